//! Single values that come with a statement: its parameters and its numeric literals.

use datafusion::common::ScalarValue;
use postgres_types::Type;

use super::decode;
use super::forms::decimal::Digits;
use super::forms::out_of_range;
use super::{Format, MAX_PRECISION, TEXT, Zone, from_pg_type, is_reference};
use crate::error::{Error, Result};

/// A numeric keeps its own digits and scale. The text form of a type that we lack is taken as text.
pub fn decode_parameter(bytes: Option<&[u8]>, format: Format, pg_type: &Type, zone: Zone) -> Result<ScalarValue> {
    if *pg_type == Type::NUMERIC
        && let Some(bytes) = bytes
    {
        let mut buffer = Vec::new();
        return exact_decimal(&match format {
            Format::Text => Digits::parse(bytes)?,
            Format::Binary => Digits::read_binary(bytes, &mut buffer)?,
        });
    }
    let mut decoder = match (from_pg_type(pg_type).filter(|known| !is_reference(known)), format) {
        (Some(data_type), _) => decode::decoder(&data_type, format, zone),
        (None, Format::Binary) if bytes.is_some() && *pg_type != Type::UNKNOWN => {
            return Err(Error::unsupported(format_args!("a binary parameter of type {}", pg_type.name())));
        }
        (None, _) => decode::decoder(&TEXT, format, zone),
    };
    decoder.push(bytes)?;
    Ok(ScalarValue::try_from_array(decoder.finish()?.as_ref(), 0)?)
}

/// A `Decimal128` with exactly the digits and the scale written.
pub fn parse_decimal(text: &str) -> Result<ScalarValue> {
    exact_decimal(&Digits::parse(text.as_bytes())?)
}

/// Refuses a number that `numeric` with no precision would round.
pub fn check_places(text: &str) -> Result<()> {
    Digits::parse(text.as_bytes())?.unrounded().map(drop)
}

fn exact_decimal(digits: &Digits<'_>) -> Result<ScalarValue> {
    let Some(value) = digits.at_scale(digits.scale).filter(|_| digits.scale <= i64::from(MAX_PRECISION)) else {
        return Err(out_of_range("value overflows numeric format")
            .detail(format!("A numeric has at most {MAX_PRECISION} digits.")));
    };
    let length = value.checked_abs().and_then(i128::checked_ilog10).map_or(1, |log| log as u8 + 1);
    Ok(ScalarValue::Decimal128(Some(value), length.max(digits.scale as u8), digits.scale as i8))
}
