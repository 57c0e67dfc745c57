//! Types as they are written in SQL, in any of PostgreSQL's spellings.

use arrow::datatypes::DataType;
use postgres_types::Type;
use sqlparser::ast::{self, ArrayElemTypeDef, CharacterLength, ExactNumberInfo, ObjectName, TimezoneInfo};

use super::{
    INTERVAL, JSON, JSONB, MAX_PRECISION, NUMERIC, TEXT, TIME, TIMESTAMP, UUID, catalog, list_of, timestamptz,
};
use crate::error::{Error, Result, SqlState};

/// PostgreSQL's limit on the `n` of `varchar(n)`.
const MAX_LENGTH: u64 = 10_485_760;

#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    pub data_type: DataType,
    /// The `n` of `varchar(n)`, in characters.
    pub max_length: Option<u32>,
}

/// The type of a column or an element, which cannot promise to round its times.
pub fn from_sql(written: &ast::DataType) -> Result<Declared> {
    let declared = cast_target(written)?;
    if declared.data_type.is_temporal() && second_digits(written).is_some_and(|digits| digits < 6) {
        return Err(Error::unsupported(format_args!("type {} outside a cast", written.to_string().to_lowercase()))
            .hint("Leave out the precision: times are stored in microseconds."));
    }
    Ok(declared)
}

/// The `p` of `timestamp(p)` and its like.
pub fn second_digits(written: &ast::DataType) -> Option<u64> {
    use ast::DataType as Sql;
    match written {
        Sql::Timestamp(digits, _) | Sql::Time(digits, _) | Sql::Interval { precision: digits, .. } => *digits,
        Sql::Custom(_, modifiers) => modifiers.first()?.parse().ok(),
        _ => None,
    }
}

/// The type that a cast gives. Rounding to its [`second_digits`] is left to the cast.
pub fn cast_target(written: &ast::DataType) -> Result<Declared> {
    use ast::DataType as Sql;
    let data_type = match written {
        Sql::Bool | Sql::Boolean => DataType::Boolean,
        Sql::SmallInt(None) | Sql::Int2(None) => DataType::Int16,
        Sql::Int(None) | Sql::Integer(None) | Sql::Int4(None) => DataType::Int32,
        Sql::BigInt(None) | Sql::Int8(None) => DataType::Int64,
        Sql::Real | Sql::Float4 | Sql::Float(ExactNumberInfo::Precision(1..=24)) => DataType::Float32,
        Sql::DoublePrecision
        | Sql::Float8
        | Sql::Double(ExactNumberInfo::None)
        | Sql::Float(ExactNumberInfo::None | ExactNumberInfo::Precision(25..=53)) => DataType::Float64,
        Sql::Float(_) => return Err(bad_modifier("precision for type float must be between 1 and 53 bits")),
        Sql::Numeric(digits) | Sql::Decimal(digits) | Sql::Dec(digits) => match *digits {
            ExactNumberInfo::None => NUMERIC,
            ExactNumberInfo::Precision(precision) => numeric(precision, 0)?,
            ExactNumberInfo::PrecisionAndScale(precision, scale) => numeric(precision, scale)?,
        },
        Sql::Char(_) | Sql::Character(_) => return Err(blank_padded()),
        Sql::Varchar(length) | Sql::CharVarying(length) | Sql::CharacterVarying(length) => match length {
            Some(CharacterLength::IntegerLength { length, .. }) => return varchar(*length),
            Some(CharacterLength::Max) | None => TEXT,
        },
        Sql::Text | Sql::String(None) => TEXT,
        Sql::Bytea => DataType::Binary,
        Sql::Uuid => UUID,
        Sql::JSON => JSON,
        Sql::JSONB => JSONB,
        Sql::Date => DataType::Date32,
        Sql::Timestamp(_, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => TIMESTAMP,
        Sql::Timestamp(_, TimezoneInfo::WithTimeZone | TimezoneInfo::Tz) => timestamptz(),
        Sql::Time(_, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => TIME,
        Sql::Interval { fields: None, .. } => INTERVAL,
        Sql::Array(ArrayElemTypeDef::SquareBracket(item, _) | ArrayElemTypeDef::AngleBracket(item)) => {
            let item = from_sql(item)?;
            if item.max_length.is_some() {
                return Err(unsupported("varchar(n)[]").hint("Use text[]."));
            }
            list_of(item.data_type)
        }
        Sql::Regclass => catalog::reference_type(&Type::REGCLASS),
        Sql::Custom(name, modifiers) => return from_catalog_name(name, modifiers),
        Sql::Time(..)
        | Sql::Interval { .. }
        | Sql::Bit(_)
        | Sql::BitVarying(_)
        | Sql::VarBit(_)
        | Sql::GeometricType(_) => return Err(unsupported(&written.to_string().to_lowercase())),
        _ => return Err(unknown(&written.to_string().to_lowercase())),
    };
    Ok(Declared { data_type, max_length: None })
}

/// A name that is not a keyword, or is quoted or qualified, as in `pg_catalog.int4`.
fn from_catalog_name(written: &ObjectName, modifiers: &[String]) -> Result<Declared> {
    let parts = written.0.iter().filter_map(|part| part.as_ident()).map(|ident| match ident.quote_style {
        Some(_) => ident.value.clone(),
        None => ident.value.to_lowercase(),
    });
    let qualified = parts.collect::<Vec<_>>().join(".");
    let name = qualified.strip_prefix("pg_catalog.").unwrap_or(&qualified);
    let modifiers: Result<Vec<u32>, _> = modifiers.iter().map(|modifier| modifier.parse()).collect();
    let modifiers = modifiers.map_err(|_| bad_modifier("type modifiers must be simple constants"))?;
    let data_type = match (name, modifiers.as_slice()) {
        ("bool", []) => DataType::Boolean,
        ("int2", []) => DataType::Int16,
        ("int4", []) => DataType::Int32,
        ("int8", []) => DataType::Int64,
        ("float4", []) => DataType::Float32,
        ("float8" | "double", []) => DataType::Float64,
        ("numeric", []) => NUMERIC,
        ("numeric", &[precision]) => numeric(precision.into(), 0)?,
        ("numeric", &[precision, scale]) => numeric(precision.into(), scale.into())?,
        ("text" | "varchar" | "name", []) => TEXT,
        ("varchar", &[length]) => return varchar(length.into()),
        ("bpchar", _) => return Err(blank_padded()),
        ("bytea", []) => DataType::Binary,
        ("uuid", []) => UUID,
        ("json", []) => JSON,
        ("jsonb", []) => JSONB,
        ("date", []) => DataType::Date32,
        ("timestamp", [] | [_]) => TIMESTAMP,
        ("timestamptz", [] | [_]) => timestamptz(),
        ("time", [] | [_]) => TIME,
        ("interval", [] | [_]) => INTERVAL,
        (_, []) if let Some(own) = catalog::by_name(name) => own,
        _ => return Err(unknown(name)),
    };
    Ok(Declared { data_type, max_length: None })
}

fn numeric(precision: u64, scale: i64) -> Result<DataType> {
    if !(1..=u64::from(MAX_PRECISION)).contains(&precision) {
        return Err(bad_modifier(format!("NUMERIC precision {precision} must be between 1 and {MAX_PRECISION}")));
    }
    if !(0..=precision as i64).contains(&scale) {
        return Err(bad_modifier(format!("NUMERIC scale {scale} must be between 0 and precision {precision}")));
    }
    Ok(DataType::Decimal128(precision as u8, scale as i8))
}

fn varchar(length: u64) -> Result<Declared> {
    match length {
        0 => Err(bad_modifier("length for type varchar must be at least 1")),
        1..=MAX_LENGTH => Ok(Declared { data_type: TEXT, max_length: Some(length as u32) }),
        _ => Err(bad_modifier(format!("length for type varchar cannot exceed {MAX_LENGTH}"))),
    }
}

/// `char(n)` pads its values and ignores the padding when it compares them, so text in its place would answer wrongly.
fn blank_padded() -> Error {
    unsupported("character(n)").hint("Use varchar(n) or text.")
}

/// Tells a type that only PostgreSQL has from one that nobody has.
fn unknown(name: &str) -> Error {
    match name {
        "serial" | "bigserial" | "smallserial" | "serial2" | "serial4" | "serial8" => {
            unsupported(name).hint("Use bigint, and number the rows with row_number().")
        }
        "xml" | "inet" | "cidr" | "macaddr" => unsupported(name).hint("Use text."),
        "money" => unsupported(name).hint("Use numeric(19,2)."),
        "timetz" | "tsvector" | "tsquery" => unsupported(name),
        _ => Error::new(SqlState::UNDEFINED_OBJECT, format!("type \"{name}\" does not exist")),
    }
}

fn unsupported(name: &str) -> Error {
    Error::unsupported(format_args!("type {name}"))
}

fn bad_modifier(message: impl Into<String>) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
}
