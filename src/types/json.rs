//! Structs, maps and nested lists, which clients see as JSON in both forms.
//!
//! Values are written as `to_json` writes them. Booleans and finite numbers are JSON's own, and timestamps follow
//! ISO 8601. Any other value, and every key, is a string of its text form.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, MapArray, NullBufferBuilder, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, FieldRef, Fields};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::canonical::entry_types;
use super::decode::{self, Decoder};
use super::encode::{Encoder, booleans, items_of};
use super::forms::array::Sink;
use super::forms::{escape_from, invalid_text, string};
use super::{Format, JSON, JSONB, Zone, is_reference};
use crate::error::{Error, Result, SqlState};

pub fn is_json(canonical: &DataType) -> bool {
    match canonical {
        DataType::List(item) => item.data_type().is_nested() && !is_reference(item.data_type()),
        other => other.is_nested() && !is_reference(other),
    }
}

/// Writes any canonical array as JSON.
pub fn encoder(array: &ArrayRef, zone: Zone) -> Encoder {
    match array.data_type() {
        DataType::Boolean => booleans(array, b"false", b"true"),
        DataType::List(_) => {
            let lists = array.as_list::<i32>().clone();
            let items = encoder(lists.values(), zone);
            Encoder::from_fn(array, move |row, out| {
                write_each(*b"[]", items_of(lists.value_offsets(), row), out, |item, out| {
                    write_value(&items, item, out)
                });
            })
        }
        DataType::Struct(fields) => {
            let names: Vec<String> = fields.iter().map(|field| field.name().clone()).collect();
            let values: Vec<Encoder> = array.as_struct().columns().iter().map(|field| encoder(field, zone)).collect();
            Encoder::from_fn(array, move |row, out| {
                write_each(*b"{}", 0..names.len(), out, |field, out| {
                    write_string(out, |out| out.extend_from_slice(names[field].as_bytes()));
                    out.push(b':');
                    write_value(&values[field], row, out);
                });
            })
        }
        DataType::Map(..) => {
            let maps = array.as_map().clone();
            let (keys, values) = (Encoder::of_canonical(maps.keys(), Format::Text, zone), encoder(maps.values(), zone));
            Encoder::from_fn(array, move |row, out| {
                write_each(*b"{}", items_of(maps.value_offsets(), row), out, |entry, out| {
                    write_string(out, |out| keys.write(entry, out));
                    out.push(b':');
                    write_value(&values, entry, out);
                });
            })
        }
        &JSON | &JSONB => Encoder::of_canonical(array, Format::Text, zone),
        DataType::Timestamp(..) => {
            let text = Encoder::of_canonical(array, Format::Text, zone);
            Encoder::from_fn(array, move |row, out| {
                write_string(out, |out| {
                    let start = out.len();
                    text.write(row, out);
                    respell_as_iso(out, start);
                });
            })
        }
        other => {
            let is_number = other.is_numeric();
            let text = Encoder::of_canonical(array, Format::Text, zone);
            Encoder::from_fn(array, move |row, out| {
                let start = out.len();
                text.write(row, out);
                // NaN and the infinities end in a letter.
                if !(is_number && out.last().is_some_and(u8::is_ascii_digit)) {
                    escape_from(out, start, Some(b'"'), escape);
                }
            })
        }
    }
}

/// Turns the `2024-03-05 10:00:00+01` at `out[start..]` into `2024-03-05T10:00:00+01:00`.
fn respell_as_iso(out: &mut Vec<u8>, start: usize) {
    let Some(space) = memchr::memchr(b' ', &out[start..]) else { return };
    out[start + space] = b'T';
    let end = out.strip_suffix(b" BC").map_or(out.len(), <[u8]>::len);
    if matches!(out[..end], [.., b'+' | b'-', _, _]) {
        let era = out.split_off(end);
        out.extend_from_slice(b":00");
        out.extend(era);
    }
}

fn write_each(brackets: [u8; 2], items: Range<usize>, out: &mut Vec<u8>, write: impl Fn(usize, &mut Vec<u8>)) {
    out.push(brackets[0]);
    for (position, item) in items.enumerate() {
        out.extend((position > 0).then_some(b','));
        write(item, out);
    }
    out.push(brackets[1]);
}

fn write_value(values: &Encoder, row: usize, out: &mut Vec<u8>) {
    if values.is_null(row) { out.extend_from_slice(b"null") } else { values.write(row, out) }
}

fn write_string(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    write(out);
    escape_from(out, start, Some(b'"'), escape);
}

fn escape(byte: u8, out: &mut Vec<u8>) {
    match byte {
        b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
        0x08 => out.extend_from_slice(b"\\b"),
        0x0c => out.extend_from_slice(b"\\f"),
        b'\n' => out.extend_from_slice(b"\\n"),
        b'\r' => out.extend_from_slice(b"\\r"),
        b'\t' => out.extend_from_slice(b"\\t"),
        0..0x20 => out.extend(b"\\u00".iter().copied().chain(string::hex(byte))),
        _ => out.push(byte),
    }
}

/// Reads JSON into any canonical type.
pub fn decoder(data_type: &DataType, zone: Zone) -> Box<dyn Decoder> {
    match data_type {
        DataType::List(item) => decode::lists(item, decoder(item.data_type(), zone), split_array),
        DataType::Struct(fields) => {
            let values = fields.iter().map(|field| decoder(field.data_type(), zone)).collect();
            Box::new(Structs { fields: fields.clone(), values, nulls: NullBufferBuilder::new(0) })
        }
        DataType::Map(entries, _) => {
            let (key, value) = entry_types(entries);
            let (keys, values) = (decode::decoder(key, Format::Text, zone), decoder(value, zone));
            let (lengths, nulls) = (Vec::new(), NullBufferBuilder::new(0));
            Box::new(Maps { entries: entries.clone(), keys, values, lengths, nulls })
        }
        &JSON | &JSONB => decode::decoder(data_type, Format::Text, zone),
        other => Box::new(Scalars(decode::decoder(other, Format::Text, zone))),
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|_| invalid_text("json", json))
}

/// An object's members as they were written, so that numbers keep every digit.
fn members(json: Option<&[u8]>) -> Result<BTreeMap<String, Option<&RawValue>>> {
    json.map_or_else(|| Ok(BTreeMap::new()), parse)
}

fn bytes_of(value: Option<&RawValue>) -> Option<&[u8]> {
    value.map(|value| value.get().as_bytes())
}

fn split_array(json: &[u8], sink: &mut Sink<'_>) -> Result<()> {
    parse::<Vec<Option<&RawValue>>>(json)?.into_iter().try_for_each(|item| sink(bytes_of(item)))
}

struct Scalars(Box<dyn Decoder>);

impl Decoder for Scalars {
    fn push(&mut self, value: Option<&[u8]>) -> Result<()> {
        match value {
            Some(quoted @ [b'"', ..]) => self.0.push(Some(parse::<String>(quoted)?.as_bytes())),
            _ => self.0.push(value),
        }
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        self.0.finish()
    }
}

struct Structs {
    fields: Fields,
    values: Vec<Box<dyn Decoder>>,
    nulls: NullBufferBuilder,
}

impl Decoder for Structs {
    fn push(&mut self, value: Option<&[u8]>) -> Result<()> {
        let mut members = members(value)?;
        for (field, values) in self.fields.iter().zip(&mut self.values) {
            values.push(bytes_of(members.remove(field.name()).flatten()))?;
        }
        if let Some(extra) = members.keys().next() {
            return Err(Error::new(SqlState::INVALID_TEXT_REPRESENTATION, format!("struct has no field \"{extra}\"")));
        }
        self.nulls.append(value.is_some());
        Ok(())
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        let rows = self.nulls.len();
        let columns = self.values.iter_mut().map(|values| values.finish()).collect::<Result<_>>()?;
        Ok(Arc::new(StructArray::try_new_with_length(self.fields.clone(), columns, self.nulls.finish(), rows)?))
    }
}

struct Maps {
    entries: FieldRef,
    keys: Box<dyn Decoder>,
    values: Box<dyn Decoder>,
    lengths: Vec<usize>,
    nulls: NullBufferBuilder,
}

impl Decoder for Maps {
    fn push(&mut self, value: Option<&[u8]>) -> Result<()> {
        let members = members(value)?;
        self.lengths.push(members.len());
        self.nulls.append(value.is_some());
        members.into_iter().try_for_each(|(key, value)| {
            self.keys.push(Some(key.as_bytes()))?;
            self.values.push(bytes_of(value))
        })
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        let DataType::Struct(fields) = self.entries.data_type() else {
            return Err(Error::internal("the entries of a map are not structs"));
        };
        let entries = StructArray::try_new(fields.clone(), vec![self.keys.finish()?, self.values.finish()?], None)?;
        let offsets = OffsetBuffer::from_lengths(self.lengths.drain(..));
        Ok(Arc::new(MapArray::try_new(self.entries.clone(), offsets, entries, self.nulls.finish(), false)?))
    }
}
