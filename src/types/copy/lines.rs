//! Splits text and CSV data into lines, and lines into fields.

use memchr::{memchr2, memchr3};

use super::{CopyFormat, CopyOptions, ESCAPES};
use crate::error::{Error, Result, SqlState};

/// Finds where lines end. It remembers how far it got in an unfinished line, so no byte is searched twice.
#[derive(Default)]
pub struct Lines {
    searched: usize,
    in_quotes: bool,
    /// Whether the first line ended in a carriage return alone.
    bare_returns: Option<bool>,
}

impl Lines {
    /// Takes the first line of `data`, without its ending, if all of it has come. `at_end` says that no more will.
    pub fn take<'a>(&mut self, data: &mut &'a [u8], options: &CopyOptions, at_end: bool) -> Result<Option<&'a [u8]>> {
        let whole = *data;
        let (length, ending) = match self.find_end(whole, options, at_end) {
            Some(length) => (length, self.check_ending(&whole[length..], options)?),
            None if !at_end || whole.is_empty() => return Ok(None),
            None if self.in_quotes => return Err(bad_format("unterminated CSV quoted field")),
            None => (whole.len(), 0),
        };
        self.searched = 0;
        *data = &whole[length + ending..];
        Ok(Some(&whole[..length]))
    }

    fn find_end(&mut self, data: &[u8], options: &CopyOptions, at_end: bool) -> Option<usize> {
        let is_csv = options.format == CopyFormat::Csv;
        loop {
            let rest = data.get(self.searched..)?;
            let found = if self.in_quotes {
                memchr2(options.quote, options.escape, rest)
            } else {
                memchr3(b'\n', b'\r', if is_csv { options.quote } else { b'\\' }, rest)
            };
            self.searched += found.unwrap_or(rest.len());
            let (byte, next) = (rest[found?], data.get(self.searched + 1).copied());
            self.searched += match byte {
                b'\n' if !self.in_quotes => return Some(self.searched),
                // The meaning of anything else depends on what follows it.
                _ if next.is_none() && !at_end => return None,
                b'\r' if !self.in_quotes => return Some(self.searched),
                _ if !is_csv => 2,
                _ if self.in_quotes && is_escape(byte, next, options) => 2,
                _ => {
                    self.in_quotes ^= byte == options.quote;
                    1
                }
            };
        }
    }

    /// The length of the line ending that `rest` starts with. A stray one would silently split a row in two.
    fn check_ending(&mut self, rest: &[u8], options: &CopyOptions) -> Result<usize> {
        let length = if rest.starts_with(b"\r\n") { 2 } else { 1 };
        let is_bare_return = length == 1 && rest.starts_with(b"\r");
        if *self.bare_returns.get_or_insert(is_bare_return) == is_bare_return {
            return Ok(length);
        }
        let (what, escape) = if is_bare_return { ("carriage return", "\\r") } else { ("newline", "\\n") };
        Err(if options.format == CopyFormat::Csv {
            bad_format(format!("unquoted {what} found in data"))
                .hint(format!("Use quoted CSV field to represent {what}."))
        } else {
            bad_format(format!("literal {what} found in data")).hint(format!("Use \"{escape}\" to represent {what}."))
        })
    }
}

/// The fields of one line.
pub struct Fields<'a> {
    /// What follows the last delimiter taken, or `None` after the last field.
    rest: Option<&'a [u8]>,
    options: &'a CopyOptions,
    /// Holds a field that had escapes or quotes. Others are not copied.
    buffer: &'a mut Vec<u8>,
}

impl<'a> Fields<'a> {
    pub fn new(line: &'a [u8], options: &'a CopyOptions, buffer: &'a mut Vec<u8>) -> Self {
        Self { rest: Some(line), options, buffer }
    }

    /// The next field if there is one, and within that, its value unless it is NULL.
    #[inline]
    pub fn take(&mut self) -> Option<Option<&[u8]>> {
        let (line, options) = (self.rest?, self.options);
        let is_csv = options.format == CopyFormat::Csv;
        let special = if is_csv { options.quote } else { b'\\' };
        let plain = memchr2(options.delimiter, special, line).unwrap_or(line.len());
        let (length, value) = if line.get(plain) == Some(&special) {
            self.buffer.clear();
            let read = if is_csv { unquote } else { unescape };
            (read(line, options, self.buffer), self.buffer.as_slice())
        } else {
            (plain, &line[..plain])
        };
        self.rest = line.get(length + 1..);
        // NULL is matched as it was written, so quotes or escapes make the same characters a value.
        Some((&line[..length] != options.null.as_bytes()).then_some(value))
    }
}

/// Copies the value of the CSV field that starts `line`, and returns the field's length.
fn unquote(line: &[u8], options: &CopyOptions, out: &mut Vec<u8>) -> usize {
    let (mut position, mut in_quotes) = (0, false);
    loop {
        let rest = &line[position..];
        let stop = if in_quotes { options.escape } else { options.delimiter };
        let run = memchr2(options.quote, stop, rest).unwrap_or(rest.len());
        out.extend_from_slice(&rest[..run]);
        position += run;
        match rest[run..] {
            [] => return position,
            [byte, next, ..] if in_quotes && is_escape(byte, Some(next), options) => {
                out.push(next);
                position += 1;
            }
            [byte, ..] if byte == options.quote => in_quotes = !in_quotes,
            [byte, ..] if in_quotes => out.push(byte),
            _ => return position,
        }
        position += 1;
    }
}

fn is_escape(byte: u8, next: Option<u8>, options: &CopyOptions) -> bool {
    byte == options.escape && next.is_some_and(|next| next == options.quote || next == options.escape)
}

/// Copies the value of the text field that starts `line`, and returns the field's length.
fn unescape(line: &[u8], options: &CopyOptions, out: &mut Vec<u8>) -> usize {
    let mut rest = line;
    loop {
        let (byte, length) = match *rest {
            [] | [b'\\'] => return line.len(),
            [byte, ..] if byte == options.delimiter => return line.len() - rest.len(),
            [b'\\', b'0'..=b'7', ..] => numbered_byte(rest, 1, 8),
            [b'\\', b'x', digit, ..] if digit.is_ascii_hexdigit() => numbered_byte(rest, 2, 16),
            [b'\\', byte, ..] => (ESCAPES.iter().find(|escape| escape.1 == byte).map_or(byte, |escape| escape.0), 2),
            [byte, ..] => (byte, 1),
        };
        out.push(byte);
        rest = &rest[length..];
    }
}

/// The value and length of `\101` or `\x41`, whose digits begin at `start`. Either has four characters at most.
fn numbered_byte(escape: &[u8], start: usize, radix: u32) -> (u8, usize) {
    let digits = escape.iter().take(4).skip(start).map_while(|digit| char::from(*digit).to_digit(radix));
    digits.fold((0, start), |(value, length), digit| ((u32::from(value) * radix + digit) as u8, length + 1))
}

pub fn bad_format(message: impl Into<String>) -> Error {
    Error::new(SqlState::BAD_COPY_FILE_FORMAT, message)
}
