//! `text` and `bytea`.

use super::invalid_text;
use crate::error::{Error, Result, SqlState};

/// Text is UTF-8 with no NUL.
#[inline]
pub fn read_text(bytes: &[u8]) -> Result<&str> {
    let position = match (simdutf8::compat::from_utf8(bytes), memchr::memchr(0, bytes)) {
        (Ok(text), None) => return Ok(text),
        (Ok(_), Some(nul)) => nul,
        (Err(error), _) => error.valid_up_to(),
    };
    let message = format!("invalid byte sequence for encoding \"UTF8\": {:#04x}", bytes[position]);
    Err(Error::new(SqlState::CHARACTER_NOT_IN_REPERTOIRE, message))
}

pub fn write_bytea(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(b"\\x");
    out.extend(bytes.iter().flat_map(|byte| hex(*byte)));
}

pub fn hex(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)])
}

/// Appends the bytes that `text` spells, in the hex form or the escape form.
pub fn parse_bytea(mut text: &[u8], out: &mut Vec<u8>) -> Result<()> {
    if let Some(digits) = text.strip_prefix(b"\\x") {
        return parse_hex(digits, out);
    }
    loop {
        let (byte, rest) = match text {
            [] => return Ok(()),
            [b'\\', b'\\', rest @ ..] => (b'\\', rest),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                ((a - b'0') * 64 + (b - b'0') * 8 + (c - b'0'), rest)
            }
            [b'\\', ..] => return Err(invalid_text("bytea", text)),
            [byte, rest @ ..] => (*byte, rest),
        };
        out.push(byte);
        text = rest;
    }
}

fn parse_hex(text: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let invalid = |problem: String| Error::new(SqlState::INVALID_PARAMETER_VALUE, problem);
    let value = |digit: u8| {
        let value = char::from(digit).to_digit(16).map(|value| value as u8);
        value.ok_or_else(|| invalid(format!("invalid hexadecimal digit: \"{}\"", digit.escape_ascii())))
    };
    let mut digits = text.iter().copied();
    while let Some(high) = digits.find(|digit| !digit.is_ascii_whitespace()) {
        let high = value(high)?;
        let low = digits.next().ok_or_else(|| invalid("invalid hexadecimal data: odd number of digits".into()))?;
        out.push(high * 16 + value(low)?);
    }
    Ok(())
}
