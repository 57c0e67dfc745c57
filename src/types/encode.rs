//! Writes columns in PostgreSQL's text or binary form.
//!
//! A column's type is examined once, to choose its `Encoder`; after that a cell costs one call and no allocation.

use arrow::array::{Array, ArrayRef, AsArray, ListArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type,
    Int64Type, IntervalMonthDayNanoType, Time64MicrosecondType, TimestampMicrosecondType,
};

use super::cast::to_canonical;
use super::forms::number::{write_float, write_integer};
use super::forms::{array, datetime, decimal, interval, jsonb, length_prefixed, string, uuid};
use super::{Format, JSON, JSONB, NUMERIC, UUID, Zone, catalog, json, pg_type};
use crate::error::Result;

/// Appends a whole DataRow message for each row. `formats` has one entry for each column.
pub fn encode_data_rows(batch: &RecordBatch, formats: &[Format], zone: Zone, out: &mut Vec<u8>) -> Result<()> {
    let columns = batch.columns().iter().zip(formats).map(|(column, format)| Encoder::new(column, *format, zone));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    for row in 0..batch.num_rows() {
        write_message(b'D', out, |out| write_fields(&columns, row, out));
    }
    Ok(())
}

/// One value, for an error message.
pub fn text_of(array: &ArrayRef, row: usize) -> String {
    let mut text = Vec::new();
    match Encoder::new(&array.slice(row, 1), Format::Text, Zone::UTC) {
        Ok(encoder) if encoder.is_null(0) => return "null".into(),
        Ok(encoder) => encoder.write(0, &mut text),
        Err(error) => return format!("({error})"),
    }
    String::from_utf8_lossy(&text).into_owned()
}

#[inline]
pub(super) fn write_message(tag: u8, out: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>)) {
    out.push(tag);
    length_prefixed(out, 4, body);
}

/// A row as DataRow and binary COPY both have it: the number of fields, and then each after its length.
#[inline]
pub(super) fn write_fields(columns: &[Encoder], row: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&(columns.len() as u16).to_be_bytes());
    for column in columns {
        column.write_field(row, out);
    }
}

type WriteRow = Box<dyn Fn(usize, &mut Vec<u8>)>;

/// Writes the values of one array in one form.
pub(super) struct Encoder {
    nulls: Option<NullBuffer>,
    write: WriteRow,
}

impl Encoder {
    pub fn new(array: &ArrayRef, format: Format, zone: Zone) -> Result<Self> {
        Ok(Self::of_canonical(&to_canonical(array)?, format, zone))
    }

    pub fn of_canonical(array: &ArrayRef, format: Format, zone: Zone) -> Self {
        match format {
            _ if json::is_json(array.data_type()) => json::encoder(array, zone),
            Format::Text => Self::text(array, zone),
            Format::Binary => Self::binary(array),
        }
    }

    /// `write` is called only for rows that are not NULL.
    pub fn from_fn(array: &ArrayRef, write: impl Fn(usize, &mut Vec<u8>) + 'static) -> Self {
        Self { nulls: array.nulls().filter(|nulls| nulls.null_count() > 0).cloned(), write: Box::new(write) }
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends a value that is not NULL.
    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        (self.write)(row, out);
    }

    #[inline]
    fn write_field(&self, row: usize, out: &mut Vec<u8>) {
        if self.is_null(row) {
            out.extend_from_slice(&(-1_i32).to_be_bytes());
        } else {
            length_prefixed(out, 0, |out| self.write(row, out));
        }
    }

    fn text(array: &ArrayRef, zone: Zone) -> Self {
        if let Some(own) = catalog::encoder(array, Format::Text) {
            return own;
        }
        match array.data_type() {
            DataType::Boolean => booleans(array, b"f", b"t"),
            DataType::Int16 => primitive::<Int16Type>(array, write_integer::<i16>),
            DataType::Int32 => primitive::<Int32Type>(array, write_integer::<i32>),
            DataType::Int64 => primitive::<Int64Type>(array, write_integer::<i64>),
            DataType::Float32 => primitive::<Float32Type>(array, write_float::<f32>),
            DataType::Float64 => primitive::<Float64Type>(array, write_float::<f64>),
            DataType::Decimal128(_, scale) => decimals(array, *scale, decimal::write_text),
            DataType::Binary => bytes(array, string::write_bytea),
            &UUID => uuids(array, uuid::write_text),
            &JSON => jsons(array),
            &JSONB => jsonbs(array, &[]),
            DataType::Date32 => primitive::<Date32Type>(array, datetime::write_date),
            DataType::Timestamp(_, None) => primitive::<TimestampMicrosecondType>(array, datetime::write_timestamp),
            DataType::Timestamp(_, Some(_)) => primitive::<TimestampMicrosecondType>(array, move |micros, out| {
                datetime::write_timestamptz(micros, zone.offset_at(micros), out);
            }),
            DataType::Time64(_) => primitive::<Time64MicrosecondType>(array, datetime::write_time),
            DataType::Interval(_) => primitive::<IntervalMonthDayNanoType>(array, interval::write_text),
            DataType::List(_) => text_arrays(array, zone),
            _ => strings(array),
        }
    }

    fn binary(array: &ArrayRef) -> Self {
        if let Some(own) = catalog::encoder(array, Format::Binary) {
            return own;
        }
        macro_rules! big_endian {
            ($arrow:ty) => {
                primitive::<$arrow>(array, |value, out| out.extend_from_slice(&value.to_be_bytes()))
            };
        }
        match array.data_type() {
            DataType::Boolean => booleans(array, &[0], &[1]),
            DataType::Int16 => big_endian!(Int16Type),
            DataType::Int32 => big_endian!(Int32Type),
            DataType::Int64 => big_endian!(Int64Type),
            DataType::Float32 => big_endian!(Float32Type),
            DataType::Float64 => big_endian!(Float64Type),
            DataType::Decimal128(_, scale) => decimals(array, *scale, decimal::write_binary),
            DataType::Binary => bytes(array, |value, out| out.extend_from_slice(value)),
            &UUID => uuids(array, |value, out| out.extend_from_slice(value)),
            &JSON => jsons(array),
            &JSONB => jsonbs(array, &[jsonb::VERSION]),
            DataType::Date32 => primitive::<Date32Type>(array, datetime::write_binary_date),
            DataType::Timestamp(..) => primitive::<TimestampMicrosecondType>(array, datetime::write_binary_timestamp),
            DataType::Time64(_) => big_endian!(Time64MicrosecondType),
            DataType::Interval(_) => primitive::<IntervalMonthDayNanoType>(array, interval::write_binary),
            DataType::List(_) => binary_arrays(array),
            _ => strings(array),
        }
    }
}

pub(super) fn booleans(array: &ArrayRef, no: &'static [u8], yes: &'static [u8]) -> Encoder {
    let values = array.as_boolean().values().clone();
    Encoder::from_fn(array, move |row, out| out.extend_from_slice(if values.value(row) { yes } else { no }))
}

/// The rows of a list's or a map's children that belong to `row`.
pub(super) fn items_of(offsets: &[i32], row: usize) -> std::ops::Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

fn primitive<T: ArrowPrimitiveType>(array: &ArrayRef, write: impl Fn(T::Native, &mut Vec<u8>) + 'static) -> Encoder {
    let values = array.as_primitive::<T>().values().clone();
    Encoder::from_fn(array, move |row, out| write(values[row], out))
}

fn decimals(array: &ArrayRef, scale: i8, write: impl Fn(i128, usize, bool, &mut Vec<u8>) + 'static) -> Encoder {
    let trim = *array.data_type() == NUMERIC;
    primitive::<Decimal128Type>(array, move |value, out| write(value, scale as usize, trim, out))
}

fn strings(array: &ArrayRef) -> Encoder {
    let values = array.as_string_view().clone();
    Encoder::from_fn(array, move |row, out| out.extend_from_slice(values.value(row).as_bytes()))
}

fn bytes(array: &ArrayRef, write: impl Fn(&[u8], &mut Vec<u8>) + 'static) -> Encoder {
    let values = array.as_binary::<i32>().clone();
    Encoder::from_fn(array, move |row, out| write(values.value(row), out))
}

fn uuids(array: &ArrayRef, write: fn(&[u8], &mut Vec<u8>)) -> Encoder {
    let values = array.as_fixed_size_binary().clone();
    Encoder::from_fn(array, move |row, out| write(values.value(row), out))
}

fn jsons(array: &ArrayRef) -> Encoder {
    let values = array.as_binary::<i64>().clone();
    Encoder::from_fn(array, move |row, out| out.extend_from_slice(values.value(row)))
}

fn jsonbs(array: &ArrayRef, prefix: &'static [u8]) -> Encoder {
    let values = array.as_binary_view().clone();
    Encoder::from_fn(array, move |row, out| {
        out.extend_from_slice(prefix);
        out.extend_from_slice(jsonb::split(values.value(row)).1);
    })
}

fn text_arrays(column: &ArrayRef, zone: Zone) -> Encoder {
    let lists: ListArray = column.as_list::<i32>().clone();
    let elements = Encoder::text(lists.values(), zone);
    Encoder::from_fn(column, move |row, out| {
        out.push(b'{');
        for (position, item) in items_of(lists.value_offsets(), row).enumerate() {
            out.extend((position > 0).then_some(b','));
            if elements.is_null(item) {
                out.extend_from_slice(b"NULL");
            } else {
                let start = out.len();
                elements.write(item, out);
                array::quote_element(out, start);
            }
        }
        out.push(b'}');
    })
}

fn binary_arrays(column: &ArrayRef) -> Encoder {
    let lists: ListArray = column.as_list::<i32>().clone();
    let elements = Encoder::binary(lists.values());
    let oid = pg_type(&lists.value_type()).oid();
    Encoder::from_fn(column, move |row, out| {
        let items = items_of(lists.value_offsets(), row);
        array::write_header(items.len(), items.clone().any(|item| elements.is_null(item)), oid, out);
        for item in items {
            elements.write_field(item, out);
        }
    })
}
