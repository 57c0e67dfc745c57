//! Booleans, integers and floats as text.

use std::ops::Range;

use super::decimal::Digits;
use super::scanner::{Scanner, is_one_of};
use super::{invalid_text, out_of_range};
use crate::error::Result;

pub trait Float: ryu::Float + fast_float2::FastFloat + Into<f64> + Copy {
    const NAME: &'static str;
    const PRECISION_BITS: u32;
    /// The magnitudes that are written without an exponent.
    const PLAIN: Range<f64>;
}

impl Float for f32 {
    const NAME: &'static str = "real";
    const PRECISION_BITS: u32 = f32::MANTISSA_DIGITS;
    const PLAIN: Range<f64> = (1e-4_f32 as f64)..1e6;
}

impl Float for f64 {
    const NAME: &'static str = "double precision";
    const PRECISION_BITS: u32 = f64::MANTISSA_DIGITS;
    const PLAIN: Range<f64> = 1e-4..1e15;
}

#[inline]
pub fn write_integer<I: itoa::Integer>(value: I, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// The fewest digits that read back as the same value.
pub fn write_float<F: Float>(value: F, out: &mut Vec<u8>) {
    let wide: f64 = value.into();
    let mut buffer = ryu::Buffer::new();
    let text = match buffer.format(value) {
        "inf" => "Infinity",
        "-inf" => "-Infinity",
        "NaN" => "NaN",
        shortest if wide == 0.0 || F::PLAIN.contains(&wide.abs()) => shortest.strip_suffix(".0").unwrap_or(shortest),
        shortest => return write_scientific::<F>(wide, shortest, 1, out),
    };
    out.extend_from_slice(text.as_bytes());
}

/// Rewrites `text` as `1.5e+20`. PostgreSQL never picks digits that lie halfway to the next float, as `1e23` does,
/// so those are replaced by a rounding to `places` places, or more.
fn write_scientific<F: Float>(value: f64, text: &str, places: usize, out: &mut Vec<u8>) {
    let Ok(digits) = Digits::parse(text.as_bytes()) else { return };
    if let Some(written) = digits.at_scale(0)
        && let Some(half_gap) = (value.abs() as u128).checked_ilog2().and_then(|log| log.checked_sub(F::PRECISION_BITS))
        && written.abs_diff(value as i128) >= 1_u128 << half_gap
    {
        return write_scientific::<F>(value, &format!("{value:.places$e}"), places + 1, out);
    }
    let exponent = digits.magnitude() - 1;
    let mut buffer = itoa::Buffer::new();
    let mantissa = buffer.format(digits.at_scale(17 - exponent).unwrap_or(0).unsigned_abs() as u64);
    let (first, rest) = mantissa.split_at(1);
    let rest = rest.trim_end_matches('0');
    out.extend((value < 0.0).then_some(b'-'));
    out.extend_from_slice(first.as_bytes());
    out.extend((!rest.is_empty()).then_some(b'.'));
    out.extend_from_slice(rest.as_bytes());
    out.extend_from_slice(if exponent < 0 { b"e-" } else { b"e+" });
    out.extend((exponent.abs() < 10).then_some(b'0'));
    write_integer(exponent.abs(), out);
}

pub fn parse_boolean(text: &[u8]) -> Result<bool> {
    match text.trim_ascii() {
        word if is_one_of(word, &["t", "true", "1", "y", "yes", "on", "tr", "tru", "ye"]) => Ok(true),
        word if is_one_of(word, &["f", "false", "0", "n", "no", "off", "fa", "fal", "fals", "of"]) => Ok(false),
        _ => Err(invalid_text("boolean", text)),
    }
}

pub fn parse_integer<I: TryFrom<i128>>(text: &[u8], type_name: &str) -> Result<I> {
    let mut scanner = Scanner::new(text);
    let (sign, digits) = (scanner.sign(), scanner.digits());
    if digits.is_empty() || !scanner.rest.is_empty() {
        return Err(invalid_text(type_name, text));
    }
    let size = digits.iter().try_fold(0_u64, |size, digit| size.checked_mul(10)?.checked_add(u64::from(digit - b'0')));
    size.and_then(|size| I::try_from(i128::from(sign) * i128::from(size)).ok()).ok_or_else(|| {
        out_of_range(format!("value \"{}\" is out of range for type {type_name}", String::from_utf8_lossy(text)))
    })
}

pub fn parse_float<F: Float>(text: &[u8]) -> Result<F> {
    let value = fast_float2::parse::<F, _>(text.trim_ascii()).map_err(|_| invalid_text(F::NAME, text))?;
    let wide: f64 = value.into();
    let mut mantissa = text.iter().take_while(|byte| !matches!(byte, b'e' | b'E'));
    if (wide == 0.0 || wide.is_infinite()) && mantissa.any(|byte| matches!(byte, b'1'..=b'9')) {
        let text = String::from_utf8_lossy(text);
        return Err(out_of_range(format!("\"{text}\" is out of range for type {}", F::NAME)));
    }
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(value: impl Float) -> String {
        let mut out = Vec::new();
        write_float(value, &mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn floats_look_as_they_do_in_postgresql() {
        let doubles = [1e14_f64, 1e15, 1e-4, -1e-5, -0.0, 1e23, 1.5e300].map(text);
        assert_eq!(
            doubles,
            ["100000000000000", "1e+15", "0.0001", "-1e-05", "-0", "9.999999999999999e+22", "1.5e+300"]
        );
        assert_eq!([123_456_f32, 1_234_567.0, 1e-4].map(text), ["123456", "1.234567e+06", "0.0001"]);
    }
}
