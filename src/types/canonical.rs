//! Which Arrow type stands for each PostgreSQL type, and which type holds two others.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields};

use super::{INTERVAL, JSON, JSONB, MAX_PRECISION, TEXT, TIME, TIMESTAMP, UUID, catalog, list_of, timestamptz};

/// The type that the rest of the server uses for values of any Arrow type.
pub fn canonical(data_type: &DataType) -> DataType {
    canonical_of(data_type, false)
}

/// Like [`canonical`], for a type that a file gives: there, bytes are `bytea` however Arrow spells them.
pub fn from_file(data_type: &DataType) -> DataType {
    canonical_of(data_type, true)
}

fn canonical_of(data_type: &DataType, is_foreign: bool) -> DataType {
    use DataType::*;
    let canonical = |inner: &DataType| canonical_of(inner, is_foreign);
    match data_type {
        &UUID | &JSON | &JSONB if !is_foreign => data_type.clone(),
        _ if !is_foreign && catalog::type_and_array(data_type).is_some() => data_type.clone(),
        Boolean => Boolean,
        Int8 | UInt8 | Int16 => Int16,
        UInt16 | Int32 => Int32,
        UInt32 | Int64 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 | Float32 => Float32,
        Float64 => Float64,
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => {
            let precision = precision.saturating_add(scale.min(&0).unsigned_abs()).min(MAX_PRECISION);
            Decimal128(precision, (*scale).clamp(0, precision as i8))
        }
        Null | Utf8 | LargeUtf8 | Utf8View | Union(..) => TEXT,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Date32 | Date64 => Date32,
        Timestamp(_, None) => TIMESTAMP,
        Timestamp(_, Some(_)) => timestamptz(),
        Time32(_) | Time64(_) => TIME,
        Duration(_) | Interval(_) => INTERVAL,
        Dictionary(_, values) => canonical(values),
        RunEndEncoded(_, values) => canonical(values.data_type()),
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
            list_of(canonical(item.data_type()))
        }
        Struct(fields) => {
            Struct(fields.iter().map(|field| Field::new(field.name(), canonical(field.data_type()), true)).collect())
        }
        Map(entries, _) => {
            let (key, value) = entry_types(entries);
            map_of(canonical(key), canonical(value))
        }
    }
}

/// A type of the same kind that holds the values of both. `Null` widens to anything, and two of them stay `Null`.
pub fn widen(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    match (a, b) {
        (Null, Null) => Some(Null),
        (Null, other) | (other, Null) => Some(canonical(other)),
        _ => widen_canonical(&canonical(a), &canonical(b)),
    }
}

fn widen_canonical(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    match (a, b) {
        _ if a == b => Some(a.clone()),
        (Int16, Int32) | (Int32, Int16) => Some(Int32),
        _ if a.is_integer() && b.is_integer() => Some(Int64),
        (Float32 | Float64, other) | (other, Float32 | Float64) if other.is_numeric() => Some(Float64),
        (Date32, timestamp @ Timestamp(_, None)) | (timestamp @ Timestamp(_, None), Date32) => Some(timestamp.clone()),
        (List(a), List(b)) => widen_canonical(a.data_type(), b.data_type()).map(list_of),
        (Struct(a), Struct(b)) if a.len() == b.len() => {
            let fields = a.iter().map(|field| {
                let (_, other) = b.find(field.name())?;
                Some(Field::new(field.name(), widen_canonical(field.data_type(), other.data_type())?, true))
            });
            fields.collect::<Option<Fields>>().map(Struct)
        }
        (Map(a, _), Map(b, _)) => {
            let (a, b) = (entry_types(a), entry_types(b));
            Some(map_of(widen_canonical(a.0, b.0)?, widen_canonical(a.1, b.1)?))
        }
        _ => {
            let (a, b) = (exact_digits(a)?, exact_digits(b)?);
            let (whole, scale) = (a.0.max(b.0), a.1.max(b.1));
            (whole + scale <= MAX_PRECISION).then_some(Decimal128(whole + scale, scale as i8))
        }
    }
}

/// How many digits an exact number has before the point, and after it.
fn exact_digits(data_type: &DataType) -> Option<(u8, u8)> {
    match *data_type {
        DataType::Int16 => Some((5, 0)),
        DataType::Int32 => Some((10, 0)),
        DataType::Int64 => Some((19, 0)),
        DataType::Decimal128(precision, scale) => Some((precision - scale as u8, scale as u8)),
        _ => None,
    }
}

/// The types of a map's keys and values.
pub(super) fn entry_types(entries: &FieldRef) -> (&DataType, &DataType) {
    match entries.data_type() {
        DataType::Struct(fields) if fields.len() == 2 => (fields[0].data_type(), fields[1].data_type()),
        _ => (&DataType::Null, &DataType::Null),
    }
}

fn map_of(key: DataType, value: DataType) -> DataType {
    let fields = vec![Field::new("key", key, false), Field::new("value", value, true)];
    DataType::Map(Arc::new(Field::new_struct("entries", fields, false)), false)
}
