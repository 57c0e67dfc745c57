//! Reads one JSON value as a row. Numbers and nested values stay as they are written, so no digit is lost.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::error::{Error, Result, SqlState};
use crate::source::cells::block::{Cell, zero_character};

/// Objects whose keys are data, and not names, would add columns without end.
const MAX_COLUMNS: usize = 4096;
/// The column for rows that are not objects.
const VALUE: &str = "value";

pub struct Record<'a>(Vec<(Key<'a>, &'a RawValue)>);

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// The keys seen so far, each with its column.
pub struct Keys {
    pub names: Vec<String>,
    positions: HashMap<String, usize>,
}

impl<'a> Record<'a> {
    /// The value at the start of `text`, and its length.
    pub fn parse(text: &'a str) -> serde_json::Result<(Self, usize)> {
        if text.starts_with('{') {
            return first_value(text);
        }
        let (value, length) = first_value::<&RawValue>(text)?;
        Ok((Self(vec![(Key(VALUE.into()), value)]), length))
    }

    /// Puts each value in its column of `row`. Of a key that is repeated, the last value counts.
    pub fn spread(self, keys: &mut Keys, row: &mut Vec<Cell<'a>>) -> Result<()> {
        let mut next = 0;
        for (Key(key), value) in self.0 {
            // Keys mostly come in the same order.
            let position = if keys.names.get(next).is_some_and(|name| *name == key) { next } else { keys.find(&key)? };
            next = position + 1;
            if row.len() < next {
                row.resize_with(next, Cell::default);
            }
            row[position] = cell(value.get()).map_err(|error| error.within(format_args!("column \"{key}\"")))?;
        }
        Ok(())
    }
}

impl Keys {
    pub fn new(names: &[String]) -> Self {
        Self { names: names.to_vec(), positions: names.iter().cloned().zip(0..).collect() }
    }

    fn find(&mut self, key: &str) -> Result<usize> {
        if let Some(&position) = self.positions.get(key) {
            return Ok(position);
        }
        if key.contains('\0') {
            return Err(zero_character());
        }
        if self.names.len() >= MAX_COLUMNS {
            let message = format!("the objects have more than {MAX_COLUMNS} different keys");
            return Err(Error::new(SqlState::TOO_MANY_COLUMNS, message).detail("Each key becomes a column."));
        }
        self.positions.insert(key.to_owned(), self.names.len());
        self.names.push(key.to_owned());
        Ok(self.names.len() - 1)
    }
}

#[inline]
fn cell(json: &str) -> Result<Cell<'_>> {
    Ok(match json.as_bytes() {
        b"null" => Cell::default(),
        [b'"', inner @ .., _] if !inner.contains(&b'\\') => {
            Cell { text: json[1..=inner.len()].into(), is_string: true }
        }
        [b'"', ..] => Cell { text: unescape(json)?.into(), is_string: true },
        // As a bare word, 12E34 would be taken for a code.
        number @ [b'-' | b'0'..=b'9', ..] if number.contains(&b'E') => {
            Cell { text: json.to_ascii_lowercase().into(), is_string: false }
        }
        _ => Cell { text: json.into(), is_string: false },
    })
}

fn unescape(json: &str) -> Result<String> {
    let text: String = serde_json::from_str(json).map_err(|error| invalid(&reason(&error), json))?;
    if text.contains('\0') { Err(zero_character()) } else { Ok(text) }
}

/// The error for faulty JSON, which shows the start of `text`.
pub fn invalid(reason: &str, text: &str) -> Error {
    let shown: String = text.chars().take_while(|&letter| letter != '\n' && letter != '\r').take(60).collect();
    Error::new(SqlState::INVALID_TEXT_REPRESENTATION, format!("invalid JSON: {reason}"))
        .detail(format!("The text there is: {shown}"))
}

/// The parser's message without its position, which counts from the row and not from the file.
pub fn reason(error: &serde_json::Error) -> String {
    let message = error.to_string();
    match message.split_once(" at line ") {
        _ if error.is_eof() => "the file ends inside a value".to_owned(),
        Some((reason, _)) if error.line() > 1 => format!("{reason}, {} line(s) further on", error.line() - 1),
        Some((reason, _)) => reason.to_owned(),
        None => message.clone(),
    }
}

fn first_value<'a, T: Deserialize<'a>>(text: &'a str) -> serde_json::Result<(T, usize)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<T>();
    let value = values.next().unwrap_or_else(|| Err(serde::de::Error::custom("expected a value")))?;
    Ok((value, values.byte_offset()))
}

impl<'de> Deserialize<'de> for Record<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::with_capacity(16)))
    }
}

impl<'de> Visitor<'de> for Record<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some(member) = members.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
