//! How PostgreSQL names and numbers each type: what clients see in row descriptions and in errors.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Field};
use itertools::Itertools;
use postgres_types::{Kind, Type};

use super::canonical::entry_types;
use super::{
    CHAR, INTERVAL, JSON, JSONB, NUMERIC, TEXT, TIME, TIMESTAMP, UUID, canonical, catalog, list_of, timestamptz,
};

/// Where a field keeps the `n` of `varchar(n)`.
const MAX_LENGTH_KEY: &str = "lakewire.max_length";

/// The type's name in SQL, as `format_type` spells it.
pub fn name(data_type: &DataType) -> String {
    use DataType::*;
    match canonical(data_type) {
        CHAR => "\"char\"".into(),
        _ if let Some((own, _)) = catalog::type_and_array(data_type) => own.name().into(),
        Boolean => "boolean".into(),
        Int16 => "smallint".into(),
        Int32 => "integer".into(),
        Int64 => "bigint".into(),
        Float32 => "real".into(),
        Float64 => "double precision".into(),
        numeric if numeric == NUMERIC => "numeric".into(),
        Decimal128(precision, scale) => format!("numeric({precision},{scale})"),
        Binary => "bytea".into(),
        UUID => "uuid".into(),
        JSON => "json".into(),
        JSONB => "jsonb".into(),
        Date32 => "date".into(),
        Timestamp(_, None) => "timestamp without time zone".into(),
        Timestamp(_, Some(_)) => "timestamp with time zone".into(),
        Time64(_) => "time without time zone".into(),
        Interval(_) => "interval".into(),
        List(item) => format!("{}[]", name(item.data_type())),
        Struct(fields) => {
            let fields = fields.iter().map(|field| format!("{} {}", field.name(), name(field.data_type()))).join(", ");
            format!("struct<{fields}>")
        }
        Map(entries, _) => {
            let (key, value) = entry_types(&entries);
            format!("map<{}, {}>", name(key), name(value))
        }
        _ => "text".into(),
    }
}

/// The type that clients are told. Structs, maps and nested lists are `json`.
pub fn pg_type(data_type: &DataType) -> Type {
    match canonical(data_type) {
        _ if let Some((own, _)) = catalog::type_and_array(data_type) => own,
        DataType::List(item) => type_and_array(item.data_type()).1,
        other => type_and_array(&other).0,
    }
}

/// The type and the modifier that clients are told for a column.
pub fn field_type(field: &Field) -> (Type, i32) {
    match field.metadata().get(MAX_LENGTH_KEY).and_then(|length| length.parse::<i32>().ok()) {
        Some(length) => (Type::VARCHAR, length.saturating_add(4)),
        None => (pg_type(field.data_type()), type_modifier(field.data_type())),
    }
}

/// Marks a text column as `varchar(n)`, for [`field_type`].
pub fn with_max_length(field: Field, max_length: Option<u32>) -> Field {
    match max_length.filter(|_| *field.data_type() == TEXT) {
        Some(length) => field.with_metadata(HashMap::from([(MAX_LENGTH_KEY.to_owned(), length.to_string())])),
        None => field,
    }
}

fn type_and_array(canonical: &DataType) -> (Type, Type) {
    use DataType::*;
    if let Some(own) = catalog::type_and_array(canonical).filter(|_| !catalog::is_vector(canonical)) {
        return own;
    }
    match canonical {
        Boolean => (Type::BOOL, Type::BOOL_ARRAY),
        Int16 => (Type::INT2, Type::INT2_ARRAY),
        Int32 => (Type::INT4, Type::INT4_ARRAY),
        Int64 => (Type::INT8, Type::INT8_ARRAY),
        Float32 => (Type::FLOAT4, Type::FLOAT4_ARRAY),
        Float64 => (Type::FLOAT8, Type::FLOAT8_ARRAY),
        Decimal128(..) => (Type::NUMERIC, Type::NUMERIC_ARRAY),
        Binary => (Type::BYTEA, Type::BYTEA_ARRAY),
        &UUID => (Type::UUID, Type::UUID_ARRAY),
        &JSON => (Type::JSON, Type::JSON_ARRAY),
        &JSONB => (Type::JSONB, Type::JSONB_ARRAY),
        Date32 => (Type::DATE, Type::DATE_ARRAY),
        Timestamp(_, None) => (Type::TIMESTAMP, Type::TIMESTAMP_ARRAY),
        Timestamp(_, Some(_)) => (Type::TIMESTAMPTZ, Type::TIMESTAMPTZ_ARRAY),
        Time64(_) => (Type::TIME, Type::TIME_ARRAY),
        Interval(_) => (Type::INTERVAL, Type::INTERVAL_ARRAY),
        List(_) | Struct(_) | Map(..) => (Type::JSON, Type::JSON),
        _ => (Type::TEXT, Type::TEXT_ARRAY),
    }
}

/// `pg_type.typlen`: bytes in a value, or -1 if that varies.
pub fn type_size(data_type: &DataType) -> i16 {
    use DataType::*;
    match canonical(data_type) {
        _ if catalog::is_identifier(data_type) => 4,
        Boolean | CHAR => 1,
        Int16 => 2,
        Int32 | Float32 | Date32 => 4,
        Int64 | Float64 | Timestamp(..) | Time64(_) => 8,
        Interval(_) | UUID => 16,
        _ => -1,
    }
}

/// `pg_attribute.atttypmod`: a numeric's precision and scale, or -1.
fn type_modifier(data_type: &DataType) -> i32 {
    match canonical(data_type) {
        numeric if numeric == NUMERIC => -1,
        DataType::Decimal128(precision, scale) => ((i32::from(precision) << 16) | i32::from(scale)) + 4,
        DataType::List(item) if !item.data_type().is_nested() => type_modifier(item.data_type()),
        _ => -1,
    }
}

/// The type that holds a client's values.
pub fn from_pg_type(pg_type: &Type) -> Option<DataType> {
    if let Some(own) = catalog::by_name(pg_type.name()) {
        return Some(own);
    }
    if let Kind::Array(item) = pg_type.kind() {
        return from_pg_type(item).map(list_of);
    }
    Some(match *pg_type {
        Type::BOOL => DataType::Boolean,
        Type::INT2 => DataType::Int16,
        Type::INT4 => DataType::Int32,
        Type::INT8 => DataType::Int64,
        Type::FLOAT4 => DataType::Float32,
        Type::FLOAT8 => DataType::Float64,
        Type::NUMERIC => NUMERIC,
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME => TEXT,
        Type::UUID => UUID,
        Type::JSON => JSON,
        Type::JSONB => JSONB,
        Type::BYTEA => DataType::Binary,
        Type::DATE => DataType::Date32,
        Type::TIMESTAMP => TIMESTAMP,
        Type::TIMESTAMPTZ => timestamptz(),
        Type::TIME => TIME,
        Type::INTERVAL => INTERVAL,
        _ => return None,
    })
}
