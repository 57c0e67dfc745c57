//! Casts with PostgreSQL's meaning: they round, they check the range, and text goes by PostgreSQL's forms.
//!
//! Arrow's kernel does the work wherever it means the same.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, ListArray, MapArray, PrimitiveArray, StringViewBuilder, StructArray,
    new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Fields, Float32Type, Float64Type, Int64Type,
    IntervalMonthDayNano, IntervalMonthDayNanoType, Time64MicrosecondType, TimestampMicrosecondType,
};

use super::decode::decoder;
use super::encode::{Encoder, booleans};
use super::forms::calendar::DAY;
use super::forms::datetime::check_timestamp;
use super::forms::{decimal, jsonb, out_of_range};
use super::{Format, JSON, JSONB, Json, MAX_PRECISION, TEXT, Zone, canonical, catalog, json, name};
use crate::error::{Error, Result, SqlState};

/// Whether PostgreSQL has an explicit cast between the two. Beyond those, nested values cast to JSON.
pub fn can_cast(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (&canonical(from), &canonical(to)) {
        (from, to) if catalog::is_renumbering(from, to) => true,
        (Utf8View, _) | (_, Utf8View) | (Boolean, Int32) | (Int32, Boolean) => true,
        (Date32 | Timestamp(..), Date32 | Timestamp(..)) => true,
        (Timestamp(..) | Interval(_), Time64(_)) | (Time64(_), Interval(_)) => true,
        (&JSON | &JSONB | List(_) | Struct(_) | Map(..), &JSON | &JSONB) => true,
        (&JSONB, to) => *to == Boolean || to.is_numeric(),
        (List(from), List(to)) | (Map(from, _), Map(to, _)) => can_cast(from.data_type(), to.data_type()),
        (Struct(from), Struct(to)) => field_sources(from, to).is_some_and(|sources| {
            sources.into_iter().zip(to.iter()).all(|(source, to)| can_cast(from[source].data_type(), to.data_type()))
        }),
        (from, to) => from == to || (from.is_numeric() && to.is_numeric()),
    }
}

/// Casts from any Arrow type to any other. `zone` relates instants to wall clocks.
pub fn cast(array: &ArrayRef, to: &DataType, zone: Zone) -> Result<ArrayRef> {
    use DataType::*;
    match (array.data_type(), to) {
        (from, _) if from == to => Ok(array.clone()),
        (Null, _) => Ok(new_null_array(to, array.len())),
        (from, _) if from.is_integer() && to.is_integer() => cast_integers(array, to),
        (from, _) if catalog::is_renumbering(from, to) => catalog::renumber(array, to),
        _ if catalog::is_reference(to) => {
            Err(Error::unsupported(format_args!("this conversion to {}", name(to))).hint("Cast the value itself."))
        }
        (List(_), List(item)) => {
            let lists = array.as_list::<i32>();
            let (offsets, items) = used_items(lists.offsets(), lists.values().as_ref());
            let items = cast(&items, item.data_type(), zone)?;
            Ok(Arc::new(ListArray::try_new(item.clone(), offsets, items, lists.nulls().cloned())?))
        }
        (Map(..), Map(entry, sorted)) => {
            let maps = array.as_map();
            let (offsets, entries) = used_items(maps.offsets(), maps.entries());
            let entries = cast(&entries, entry.data_type(), zone)?.as_struct().clone();
            Ok(Arc::new(MapArray::try_new(entry.clone(), offsets, entries, maps.nulls().cloned(), *sorted)?))
        }
        (Struct(from), Struct(fields)) => {
            let sources = field_sources(from, fields).ok_or_else(|| no_cast(array.data_type(), to))?;
            let structs = array.as_struct();
            let columns = sources.into_iter().zip(fields.iter());
            let columns = columns.map(|(source, field)| cast(structs.column(source), field.data_type(), zone));
            let (columns, nulls) = (columns.collect::<Result<Vec<_>>>()?, structs.nulls().cloned());
            Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls, structs.len())?))
        }
        _ => {
            let result = cast_canonical(&to_canonical(array)?, &canonical(to), zone)?;
            if result.data_type() == to { Ok(result) } else { arrow_cast(&result, to) }
        }
    }
}

/// The text of each value's JSON, as `to_json` writes it.
pub fn to_json(array: &ArrayRef, zone: Zone) -> Result<ArrayRef> {
    to_text(&json::encoder(&to_canonical(array)?, zone), array.len())
}

/// For each `jsonb` value, a `bytea` that is equal to another, and sorts, exactly as the value does.
pub fn jsonb_keys(array: &ArrayRef) -> ArrayRef {
    let keys: BinaryArray = array.as_binary_view().iter().map(|held| held.map(|held| jsonb::split(held).0)).collect();
    Arc::new(keys)
}

/// The same values in their canonical type.
pub(super) fn to_canonical(array: &ArrayRef) -> Result<ArrayRef> {
    use DataType::*;
    let to = canonical(array.data_type());
    match array.data_type() {
        from if *from == to => Ok(array.clone()),
        List(_) | Map(..) | Struct(_) => cast(array, &to, Zone::UTC),
        LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
            to_canonical(&arrow_cast(array, &List(item.clone()))?)
        }
        Dictionary(_, values) if values.is_nested() => to_canonical(&arrow_cast(array, values)?),
        _ => arrow_cast(array, &to),
    }
}

fn cast_canonical(array: &ArrayRef, to: &DataType, zone: Zone) -> Result<ArrayRef> {
    use DataType::*;
    match (array.data_type(), to) {
        (from, _) if from == to => Ok(array.clone()),
        (from, _) if !can_cast(from, to) => Err(no_cast(from, to)),
        (Boolean, Utf8View) => to_text(&booleans(array, b"false", b"true"), array.len()),
        (_, Utf8View) => to_text(&Encoder::of_canonical(array, Format::Text, zone), array.len()),
        (Utf8View, _) => {
            let mut decoder = decoder(to, Format::Text, zone);
            array.as_string_view().iter().try_for_each(|text| decoder.push(text.map(str::as_bytes)))?;
            decoder.finish()
        }
        (_, &JSON | &JSONB) => cast(&to_json(array, zone)?, to, zone),
        (&JSONB, _) => cast_jsonb(array, to),
        (List(_) | Map(..) | Struct(_), _) => cast(array, to, zone),
        (Date32 | Timestamp(..) | Time64(_) | Interval(_), _) => cast_times(array, to, zone),
        _ => cast_numbers(array, to),
    }
}

/// To a boolean or a number, which the JSON must already be.
fn cast_jsonb(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let texts = cast(array, &TEXT, Zone::UTC)?;
    let wanted = if *to == DataType::Boolean { "boolean" } else { "number" };
    for text in texts.as_string_view().iter().flatten() {
        let kind = Json::parse(text)?.kind();
        if kind != wanted {
            let message = format!("cannot cast jsonb {kind} to type {}", name(to));
            return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message));
        }
    }
    // A fraction is rounded, which the text form of an integer does not allow.
    let rounded =
        if to.is_integer() { cast(&texts, &DataType::Decimal128(MAX_PRECISION, 0), Zone::UTC)? } else { texts };
    cast(&rounded, to, Zone::UTC)
}

fn cast_numbers(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    let doubles = || arrow_cast(array, &Float64);
    match (array.data_type(), to) {
        (Int16 | Int32 | Int64, Int16 | Int32 | Int64) => cast_integers(array, to),
        (Float32 | Float64, Int16 | Int32 | Int64) => {
            let bigints = map::<Float64Type, Int64Type>(&doubles()?, &Int64, |value| {
                let rounded = value.round_ties_even();
                let fits = (i64::MIN as f64..i64::MAX as f64).contains(&rounded);
                fits.then_some(rounded as i64).ok_or_else(|| integer_overflow(to))
            })?;
            cast_integers(&bigints, to)
        }
        (&Decimal128(_, scale), Int16 | Int32 | Int64) => {
            let bigints = map::<Decimal128Type, Int64Type>(array, &Int64, |value| {
                let rounded = decimal::shift(value, -i64::from(scale));
                rounded.and_then(|rounded| i64::try_from(rounded).ok()).ok_or_else(|| integer_overflow(to))
            })?;
            cast_integers(&bigints, to)
        }
        (Float64, Float32) => map::<Float64Type, Float32Type>(array, to, |value| match value as f32 {
            real if real.is_infinite() && value.is_finite() => Err(out_of_range("value out of range: overflow")),
            real if real == 0.0 && value != 0.0 => Err(out_of_range("value out of range: underflow")),
            real => Ok(real),
        }),
        (&Decimal128(_, scale), Float32) => {
            map::<Decimal128Type, Float32Type>(array, to, |value| decimal::to_float::<f32>(value, scale))
        }
        (&Decimal128(_, scale), Float64) => {
            map::<Decimal128Type, Float64Type>(array, to, |value| decimal::to_double(value, scale))
        }
        (from @ (Float32 | Float64), &Decimal128(precision, scale)) => {
            let digits = if *from == Float32 { f32::DIGITS } else { f64::DIGITS };
            let convert = |value| decimal::from_float(value, digits as usize, precision, scale);
            map::<Float64Type, Decimal128Type>(&doubles()?, to, convert)
        }
        (_, &Decimal128(precision, scale)) => arrow_cast(array, to).map_err(|_| decimal::overflow(precision, scale)),
        _ => arrow_cast(array, to),
    }
}

fn cast_integers(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    arrow_cast(array, to).map_err(|_| integer_overflow(to))
}

fn cast_times(array: &ArrayRef, to: &DataType, zone: Zone) -> Result<ArrayRef> {
    use DataType::*;
    type Micros = TimestampMicrosecondType;
    let zone_of = |data_type: &DataType| if matches!(data_type, Timestamp(_, Some(_))) { zone } else { Zone::UTC };
    let (source, target) = (zone_of(array.data_type()), zone_of(to));
    match (array.data_type(), to) {
        (Date32, _) => map::<Date32Type, Micros>(array, to, |days| {
            check_timestamp(target.to_utc(i64::from(days).saturating_mul(DAY)))
        }),
        (Time64(_), _) => map::<Time64MicrosecondType, IntervalMonthDayNanoType>(array, to, |micros| {
            Ok(IntervalMonthDayNano::new(0, 0, micros.saturating_mul(1000)))
        }),
        (Interval(_), _) => map::<IntervalMonthDayNanoType, Time64MicrosecondType>(array, to, |interval| {
            Ok((interval.nanoseconds / 1000).rem_euclid(DAY))
        }),
        (_, Date32) => {
            map::<Micros, Date32Type>(array, to, |micros| Ok(source.to_local(micros).div_euclid(DAY) as i32))
        }
        (_, Time64(_)) => {
            map::<Micros, Time64MicrosecondType>(array, to, |micros| Ok(source.to_local(micros).rem_euclid(DAY)))
        }
        _ => map::<Micros, Micros>(array, to, |micros| check_timestamp(target.to_utc(source.to_local(micros)))),
    }
}

fn to_text(encoder: &Encoder, rows: usize) -> Result<ArrayRef> {
    let (mut builder, mut text) = (StringViewBuilder::with_capacity(rows), Vec::new());
    for row in 0..rows {
        if encoder.is_null(row) {
            builder.append_null();
        } else {
            text.clear();
            encoder.write(row, &mut text);
            builder.try_append_value(simdutf8::basic::from_utf8(&text).map_err(Error::internal)?)?;
        }
    }
    Ok(Arc::new(builder.finish()))
}

/// Converts each value that is not NULL.
fn map<I: ArrowPrimitiveType, O: ArrowPrimitiveType>(
    array: &ArrayRef,
    to: &DataType,
    convert: impl Fn(I::Native) -> Result<O::Native>,
) -> Result<ArrayRef> {
    let converted: PrimitiveArray<O> = array.as_primitive::<I>().try_unary(convert)?;
    Ok(Arc::new(converted.with_data_type(to.clone())))
}

fn arrow_cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array.as_ref(), to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// A slice of lists still holds the items of rows outside it, and those must not fail the cast.
fn used_items(offsets: &OffsetBuffer<i32>, items: &dyn Array) -> (OffsetBuffer<i32>, ArrayRef) {
    let (start, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    (OffsetBuffer::from_lengths(offsets.lengths()), items.slice(start, end - start))
}

/// Where each field of `to` comes from: by name if the names are the same, and otherwise by position.
fn field_sources(from: &Fields, to: &Fields) -> Option<Vec<usize>> {
    let by_name: Option<Vec<usize>> = to.iter().map(|field| Some(from.find(field.name())?.0)).collect();
    let same_order = from.iter().zip(to.iter()).all(|(from, to)| from.name() == to.name());
    (from.len() == to.len()).then(|| by_name.filter(|_| !same_order).unwrap_or_else(|| (0..to.len()).collect()))
}

fn integer_overflow(to: &DataType) -> Error {
    out_of_range(format!("{} out of range", if *to == DataType::Int8 { "tinyint".into() } else { name(to) }))
}

fn no_cast(from: &DataType, to: &DataType) -> Error {
    Error::new(SqlState::CANNOT_COERCE, format!("cannot cast type {} to {}", name(from), name(to)))
}
