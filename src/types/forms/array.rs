//! One-dimensional arrays: how elements are quoted, and how either form splits into elements.

use super::scanner::Scanner;
use super::{bad_input, escape_from, invalid_binary, take, take_field};
use crate::error::{Error, Result, SqlState};

/// Takes each element in turn, with `None` for NULL.
pub type Sink<'a> = dyn FnMut(Option<&[u8]>) -> Result<()> + 'a;

/// Quotes the element at `out[start..]`, if it could be misread.
pub fn quote_element(out: &mut Vec<u8>, start: usize) {
    let element = &out[start..];
    let special = |byte: &u8| matches!(byte, b'{' | b'}' | b',' | b'"' | b'\\' | b' ' | b'\t'..=b'\r');
    if element.is_empty() || element.eq_ignore_ascii_case(b"null") || element.iter().any(special) {
        escape_from(out, start, Some(b'"'), |byte, out| {
            out.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
            out.push(byte);
        });
    }
}

/// Splits `{a, "b c", NULL}`.
pub fn split_text(text: &[u8], sink: &mut Sink<'_>) -> Result<()> {
    let malformed =
        |detail: &str| bad_input(SqlState::INVALID_TEXT_REPRESENTATION, "malformed array literal", text).detail(detail);
    let mut scanner = Scanner::new(text);
    if !scanner.eat(b'{') {
        return Err(malformed("Array value must start with \"{\"."));
    }
    scanner.skip_blanks();
    let mut closed = scanner.eat(b'}');
    let mut element = Vec::new();
    while !closed {
        if scanner.eat(b'{') {
            return Err(many_dimensions());
        }
        element.clear();
        let is_null = read_element(&mut scanner, &mut element).map_err(malformed)?;
        closed = match scanner.advance() {
            Some(b',') => false,
            Some(b'}') => true,
            _ => return Err(malformed("Unexpected array element.")),
        };
        sink((!is_null).then_some(element.as_slice()))?;
        scanner.skip_blanks();
    }
    if scanner.rest.is_empty() { Ok(()) } else { Err(malformed("Junk after closing right brace.")) }
}

/// Unescapes one element, and tells whether it is NULL.
fn read_element(scanner: &mut Scanner<'_>, element: &mut Vec<u8>) -> Result<bool, &'static str> {
    const CUT_SHORT: &str = "Unexpected end of input.";
    let quoted = scanner.eat(b'"');
    let ends_run = |byte: &u8| matches!(byte, b'"' | b'\\') || (!quoted && matches!(byte, b',' | b'{' | b'}'));
    let mut escaped = false;
    let last_run = loop {
        let run = scanner.take_while(|byte| !ends_run(byte));
        if !scanner.eat(b'\\') {
            break run;
        }
        element.extend_from_slice(run);
        element.push(scanner.advance().ok_or(CUT_SHORT)?);
        escaped = true;
    };
    element.extend_from_slice(if quoted { last_run } else { last_run.trim_ascii_end() });
    if quoted && scanner.eat(b'"') {
        scanner.skip_blanks();
    }
    match scanner.peek() {
        None => Err(CUT_SHORT),
        Some(_) if !quoted && element.is_empty() => Err("An element is missing."),
        Some(_) => Ok(!quoted && !escaped && element.eq_ignore_ascii_case(b"null")),
    }
}

/// The binary form's header. Each element follows, after its length.
pub fn write_header(length: usize, has_nulls: bool, element_oid: u32, out: &mut Vec<u8>) {
    let header = [u32::from(length > 0), u32::from(has_nulls), element_oid, length as u32, 1].map(u32::to_be_bytes);
    out.extend_from_slice(header[..if length > 0 { 5 } else { 3 }].as_flattened());
}

pub fn split_binary(mut bytes: &[u8], sink: &mut Sink<'_>) -> Result<()> {
    let mut word = || take::<4>(&mut bytes).map(u32::from_be_bytes);
    let (dimensions, _has_nulls, _element_oid) = (word()?, word()?, word()?);
    let (length, _lower_bound) = match dimensions {
        0 => (0, 1),
        1 => (word()?, word()?),
        _ => return Err(many_dimensions()),
    };
    for _ in 0..length {
        sink(take_field(&mut bytes)?)?;
    }
    if bytes.is_empty() { Ok(()) } else { Err(invalid_binary()) }
}

fn many_dimensions() -> Error {
    Error::unsupported("an array value with more than one dimension")
}
