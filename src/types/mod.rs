//! PostgreSQL's types on Arrow, with their text and binary forms.
//!
//! Each PostgreSQL type has one canonical Arrow type, and any other Arrow type is first cast to one of those.
//! `forms` reads and writes single values. `encode` and `decode` choose among those forms once per column, and
//! results, parameters, casts and COPY all go through them, so a value looks the same wherever it appears.

mod canonical;
mod cast;
mod catalog;
pub mod copy;
mod declared;
mod decode;
mod encode;
mod forms;
mod json;
mod parameter;
mod postgres;
mod zone;

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};

pub use canonical::{canonical, from_file, widen};
pub use cast::{can_cast, cast, jsonb_keys, to_json};
pub use catalog::{CHAR, OID, is_identifier, is_reference, is_vector, reference_type, references, vector_of};
pub use declared::{Declared, cast_target, from_sql, second_digits};
pub use encode::{encode_data_rows, text_of};
pub use forms::calendar::{days_from_civil, days_in_month};
pub use forms::interval::parse as parse_interval;
pub use forms::json::Json;
pub use parameter::{check_places, decode_parameter, parse_decimal};
pub use postgres::{field_type, from_pg_type, name, pg_type, type_size, with_max_length};
pub use zone::Zone;

pub const TEXT: DataType = DataType::Utf8View;
pub const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub const TIME: DataType = DataType::Time64(TimeUnit::Microsecond);
pub const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
pub const UUID: DataType = DataType::FixedSizeBinary(16);
/// Holds the text as it was written. `bytea` is always `Binary`, which leaves Arrow's other spellings free.
pub const JSON: DataType = DataType::LargeBinary;
/// Holds a sort key and then the normalized text. Make and read its values with [`cast`].
pub const JSONB: DataType = DataType::BinaryView;
/// `numeric` with no precision, and quotients. Its text and binary forms drop trailing zeros.
pub const NUMERIC: DataType = DataType::Decimal128(MAX_PRECISION, NUMERIC_SCALE);

/// The most digits that a `numeric` holds.
const MAX_PRECISION: u8 = 38;
/// The places of a [`NUMERIC`].
pub const NUMERIC_SCALE: i8 = 16;

pub fn timestamptz() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

pub fn list_of(item: DataType) -> DataType {
    DataType::new_list(item, true)
}

/// The two forms that a value has on the wire.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Text,
    Binary,
}
