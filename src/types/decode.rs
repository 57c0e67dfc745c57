//! Builds columns from values in PostgreSQL's text or binary form.
//!
//! A column's type is examined once, to choose its `Decoder`. One that has failed must not be used again.

use std::sync::Arc;

use arrow::array::{
    ArrayBuilder, ArrayRef, BinaryBuilder, BinaryViewBuilder, BooleanBuilder, FixedSizeBinaryBuilder,
    LargeBinaryBuilder, ListArray, NullBufferBuilder, PrimitiveBuilder, StringViewBuilder,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, FieldRef, Float32Type, Float64Type, Int16Type, Int32Type,
    Int64Type, IntervalMonthDayNanoType, Time64MicrosecondType, TimestampMicrosecondType,
};

use super::forms::array::{self, Sink};
use super::forms::datetime_input::{parse_date, parse_time, parse_timestamp, parse_timestamptz};
use super::forms::decimal::Digits;
use super::forms::json::validate;
use super::forms::number::{parse_boolean, parse_float, parse_integer};
use super::forms::{datetime, exactly, interval, invalid_binary, jsonb, string, uuid};
use super::{CHAR, Format, JSON, JSONB, NUMERIC, OID, UUID, Zone, catalog, json};
use crate::error::Result;

pub trait Decoder: Send + Sync {
    /// Adds a row. `None` is NULL.
    fn push(&mut self, value: Option<&[u8]>) -> Result<()>;

    /// Takes the rows added since the last call.
    fn finish(&mut self) -> Result<ArrayRef>;
}

/// `data_type` is canonical.
pub fn decoder(data_type: &DataType, format: Format, zone: Zone) -> Box<dyn Decoder> {
    match format {
        _ if json::is_json(data_type) => json::decoder(data_type, zone),
        Format::Text => text(data_type, zone),
        Format::Binary => binary(data_type),
    }
}

/// Like `decoder`, for values to be stored: `numeric` with no precision refuses those that it would round.
pub fn column_decoder(of: &DataType, format: Format, zone: Zone) -> Box<dyn Decoder> {
    if *of != NUMERIC {
        return decoder(of, format, zone);
    }
    let mut buffer = Vec::new();
    primitive::<Decimal128Type>(of, move |bytes| match format {
        Format::Text => Digits::parse(bytes)?.unrounded(),
        Format::Binary => Digits::read_binary(bytes, &mut buffer)?.unrounded(),
    })
}

fn text(of: &DataType, zone: Zone) -> Box<dyn Decoder> {
    match *of {
        DataType::Boolean => booleans(parse_boolean),
        DataType::Int16 => primitive::<Int16Type>(of, |text| parse_integer(text, "smallint")),
        DataType::Int32 => primitive::<Int32Type>(of, |text| parse_integer(text, "integer")),
        DataType::Int64 => primitive::<Int64Type>(of, |text| parse_integer(text, "bigint")),
        DataType::Float32 => primitive::<Float32Type>(of, parse_float::<f32>),
        DataType::Float64 => primitive::<Float64Type>(of, parse_float::<f64>),
        DataType::Decimal128(precision, scale) => {
            primitive::<Decimal128Type>(of, move |text| Digits::parse(text)?.fit(precision, scale))
        }
        DataType::Binary => bytes(string::parse_bytea),
        UUID => fixed::<16>(uuid::parse),
        OID => fixed::<4>(catalog::parse_oid),
        CHAR => fixed::<1>(catalog::parse_char),
        JSON => jsons(),
        JSONB => jsonbs(&[]),
        DataType::Date32 => primitive::<Date32Type>(of, parse_date),
        DataType::Timestamp(_, None) => primitive::<TimestampMicrosecondType>(of, parse_timestamp),
        DataType::Timestamp(_, Some(_)) => {
            primitive::<TimestampMicrosecondType>(of, move |text| parse_timestamptz(text, zone))
        }
        DataType::Time64(_) => primitive::<Time64MicrosecondType>(of, parse_time),
        DataType::Interval(_) => primitive::<IntervalMonthDayNanoType>(of, interval::parse),
        DataType::List(ref item) => lists(item, text(item.data_type(), zone), array::split_text),
        _ => strings(),
    }
}

fn binary(of: &DataType) -> Box<dyn Decoder> {
    match *of {
        DataType::Boolean => booleans(|bytes| Ok(exactly::<1>(bytes)? != [0])),
        DataType::Int16 => primitive::<Int16Type>(of, |bytes| exactly(bytes).map(i16::from_be_bytes)),
        DataType::Int32 => primitive::<Int32Type>(of, |bytes| exactly(bytes).map(i32::from_be_bytes)),
        DataType::Int64 => primitive::<Int64Type>(of, |bytes| exactly(bytes).map(i64::from_be_bytes)),
        DataType::Float32 => primitive::<Float32Type>(of, |bytes| exactly(bytes).map(f32::from_be_bytes)),
        DataType::Float64 => primitive::<Float64Type>(of, |bytes| exactly(bytes).map(f64::from_be_bytes)),
        DataType::Decimal128(precision, scale) => {
            let mut buffer = Vec::new();
            primitive::<Decimal128Type>(of, move |bytes| Digits::read_binary(bytes, &mut buffer)?.fit(precision, scale))
        }
        DataType::Binary => bytes(|value, out| {
            out.extend_from_slice(value);
            Ok(())
        }),
        UUID => fixed::<16>(exactly::<16>),
        OID => fixed::<4>(exactly::<4>),
        CHAR => fixed::<1>(catalog::parse_char),
        JSON => jsons(),
        JSONB => jsonbs(&[jsonb::VERSION]),
        DataType::Date32 => primitive::<Date32Type>(of, datetime::read_binary_date),
        DataType::Timestamp(..) => primitive::<TimestampMicrosecondType>(of, datetime::read_binary_timestamp),
        DataType::Time64(_) => primitive::<Time64MicrosecondType>(of, datetime::read_binary_time),
        DataType::Interval(_) => primitive::<IntervalMonthDayNanoType>(of, interval::read_binary),
        DataType::List(ref item) => lists(item, binary(item.data_type()), array::split_binary),
        _ => strings(),
    }
}

/// A decoder made of one of Arrow's builders and a function that adds to it.
fn flat<B, F>(builder: B, append: F) -> Box<dyn Decoder>
where
    B: ArrayBuilder,
    F: FnMut(&mut B, Option<&[u8]>) -> Result<()> + Send + Sync + 'static,
{
    Box::new(Flat { builder, append })
}

pub fn primitive<T: ArrowPrimitiveType>(
    data_type: &DataType,
    mut read: impl FnMut(&[u8]) -> Result<T::Native> + Send + Sync + 'static,
) -> Box<dyn Decoder> {
    flat(PrimitiveBuilder::<T>::with_capacity(0).with_data_type(data_type.clone()), move |builder, value| {
        builder.append_option(value.map(&mut read).transpose()?);
        Ok(())
    })
}

fn booleans(read: fn(&[u8]) -> Result<bool>) -> Box<dyn Decoder> {
    flat(BooleanBuilder::with_capacity(0), move |builder, value| {
        builder.append_option(value.map(read).transpose()?);
        Ok(())
    })
}

fn strings() -> Box<dyn Decoder> {
    flat(StringViewBuilder::with_capacity(0), |builder, value| {
        builder.append_option(value.map(string::read_text).transpose()?);
        Ok(())
    })
}

fn bytes(read: fn(&[u8], &mut Vec<u8>) -> Result<()>) -> Box<dyn Decoder> {
    let mut buffer = Vec::new();
    flat(BinaryBuilder::with_capacity(0, 0), move |builder, value| {
        buffer.clear();
        let present = value.map(|value| read(value, &mut buffer)).transpose()?;
        builder.append_option(present.map(|()| buffer.as_slice()));
        Ok(())
    })
}

fn fixed<const N: usize>(read: fn(&[u8]) -> Result<[u8; N]>) -> Box<dyn Decoder> {
    flat(FixedSizeBinaryBuilder::with_capacity(0, N as i32), move |builder, value| {
        match value {
            Some(value) => builder.append_value(read(value)?)?,
            None => builder.append_null(),
        }
        Ok(())
    })
}

fn jsons() -> Box<dyn Decoder> {
    flat(LargeBinaryBuilder::with_capacity(0, 0), |builder, value| {
        if let Some(text) = value {
            validate(string::read_text(text)?)?;
        }
        builder.append_option(value);
        Ok(())
    })
}

fn jsonbs(prefix: &'static [u8]) -> Box<dyn Decoder> {
    let mut held = Vec::new();
    flat(BinaryViewBuilder::with_capacity(0), move |builder, value| {
        match value {
            Some(value) => {
                held.clear();
                jsonb::parse(string::read_text(value.strip_prefix(prefix).ok_or_else(invalid_binary)?)?, &mut held)?;
                builder.try_append_value(held.as_slice())?;
            }
            None => builder.append_null(),
        }
        Ok(())
    })
}

struct Flat<B, F> {
    builder: B,
    append: F,
}

impl<B, F> Decoder for Flat<B, F>
where
    B: ArrayBuilder,
    F: FnMut(&mut B, Option<&[u8]>) -> Result<()> + Send + Sync,
{
    fn push(&mut self, value: Option<&[u8]>) -> Result<()> {
        (self.append)(&mut self.builder, value)
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        Ok(self.builder.finish())
    }
}

/// Hands each element of a list's value to a sink.
type Split = fn(&[u8], &mut Sink<'_>) -> Result<()>;

pub fn lists(field: &FieldRef, items: Box<dyn Decoder>, split: Split) -> Box<dyn Decoder> {
    Box::new(Lists { field: field.clone(), items, split, lengths: Vec::new(), nulls: NullBufferBuilder::new(0) })
}

struct Lists {
    field: FieldRef,
    items: Box<dyn Decoder>,
    split: Split,
    lengths: Vec<usize>,
    nulls: NullBufferBuilder,
}

impl Decoder for Lists {
    fn push(&mut self, value: Option<&[u8]>) -> Result<()> {
        let (split, mut length) = (self.split, 0);
        if let Some(value) = value {
            split(value, &mut |item: Option<&[u8]>| {
                length += 1;
                self.items.push(item)
            })?;
        }
        self.lengths.push(length);
        self.nulls.append(value.is_some());
        Ok(())
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        let offsets = OffsetBuffer::from_lengths(self.lengths.drain(..));
        Ok(Arc::new(ListArray::try_new(self.field.clone(), offsets, self.items.finish()?, self.nulls.finish())?))
    }
}
