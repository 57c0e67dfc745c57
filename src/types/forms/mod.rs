//! The text and binary forms of single values, exactly as PostgreSQL reads and writes them with `DateStyle` ISO,
//! `IntervalStyle` postgres and `bytea_output` hex.
//!
//! Writers append to a buffer and cannot fail. Readers take any bytes, and fail with PostgreSQL's SQLSTATE.

pub mod array;
pub mod calendar;
pub mod datetime;
pub mod datetime_input;
pub mod decimal;
pub mod interval;
pub mod json;
pub mod jsonb;
pub mod number;
mod scanner;
pub mod string;
pub mod uuid;

use crate::error::{Error, Result, SqlState};

/// Appends what `write` writes, after its length in four bytes. `extra` is added to that length.
#[inline]
pub fn length_prefixed(out: &mut Vec<u8>, extra: usize, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    write(out);
    let length = (out.len() - start - 4 + extra) as u32;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

/// Replaces `out[start..]` with what `escape` writes for each of its bytes, between quotes if one is given.
pub fn escape_from(out: &mut Vec<u8>, start: usize, quote: Option<u8>, escape: impl Fn(u8, &mut Vec<u8>)) {
    let end = out.len();
    out.extend(quote);
    for index in start..end {
        let byte = out[index];
        escape(byte, out);
    }
    out.extend(quote);
    out.drain(start..end);
}

/// A binary value of a known size.
pub fn exactly<const N: usize>(bytes: &[u8]) -> Result<[u8; N]> {
    bytes.try_into().map_err(|_| invalid_binary())
}

/// Takes the next `N` bytes of a binary value.
pub fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    let whole = *bytes;
    let (first, rest) = whole.split_first_chunk::<N>().ok_or_else(invalid_binary)?;
    *bytes = rest;
    Ok(*first)
}

/// Takes a value that follows its length, where a length of -1 is NULL.
pub fn take_field<'a>(bytes: &mut &'a [u8]) -> Result<Option<&'a [u8]>> {
    match i32::from_be_bytes(take(bytes)?) {
        -1 => Ok(None),
        length => bytes.split_off(..length as u32 as usize).map(Some).ok_or_else(invalid_binary),
    }
}

pub fn invalid_binary() -> Error {
    Error::new(SqlState::INVALID_BINARY_REPRESENTATION, "incorrect binary data format")
}

pub fn invalid_text(type_name: &str, text: &[u8]) -> Error {
    bad_input(SqlState::INVALID_TEXT_REPRESENTATION, &format!("invalid input syntax for type {type_name}"), text)
}

pub fn out_of_range(message: impl Into<String>) -> Error {
    Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, message)
}

fn bad_input(code: SqlState, problem: &str, text: &[u8]) -> Error {
    Error::new(code, format!("{problem}: \"{}\"", String::from_utf8_lossy(text)))
}
