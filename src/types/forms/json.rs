//! JSON text, read one level at a time.
//!
//! What lies within an array or an object stays as it was written, so numbers keep every digit and `json` its spacing.

use std::fmt;

use itertools::Itertools;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::error::{Error, Result, SqlState};

/// The outermost level of a JSON value. Each `&str` is the text of another value.
pub enum Json<'a> {
    Null,
    Boolean(bool),
    Number(&'a str),
    String(String),
    Array(Vec<&'a str>),
    /// In the order written, repeated keys included.
    Object(Vec<(String, &'a str)>),
}

impl<'a> Json<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        Ok(match text.trim_ascii_start().bytes().next() {
            Some(b'{') => {
                let Members(members) = read(text)?;
                members.iter().try_for_each(|(key, _)| check_no_nul(key))?;
                Self::Object(members)
            }
            Some(b'[') => Self::Array(read::<Vec<&RawValue>>(text)?.into_iter().map(RawValue::get).collect()),
            Some(b'"') => {
                let string: String = read(text)?;
                check_no_nul(&string)?;
                Self::String(string)
            }
            _ => match validate(text)? {
                "null" => Self::Null,
                "true" => Self::Boolean(true),
                "false" => Self::Boolean(false),
                number => Self::Number(number),
            },
        })
    }

    /// As `json_typeof` names it.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean(_) => "boolean",
            Self::Number(_) => "number",
            Self::String(_) => "string",
            Self::Array(_) => "array",
            Self::Object(_) => "object",
        }
    }

    pub fn is_scalar(&self) -> bool {
        !matches!(self, Self::Array(_) | Self::Object(_))
    }

    /// The JSON string that holds `text`.
    pub fn quote(text: &str) -> String {
        serde_json::Value::from(text).to_string()
    }
}

impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Boolean(value) => write!(f, "{value}"),
            Self::Number(digits) => f.write_str(digits),
            Self::String(text) => f.write_str(&Self::quote(text)),
            Self::Array(items) => write!(f, "[{}]", items.join(", ")),
            Self::Object(members) => {
                let mut members = members.iter().map(|(key, value)| format!("{}: {value}", Json::quote(key)));
                write!(f, "{{{}}}", members.join(", "))
            }
        }
    }
}

/// Checks the syntax at every level, without recursion, and returns the value without the space around it.
pub fn validate(text: &str) -> Result<&str> {
    read::<&RawValue>(text).map(RawValue::get)
}

fn read<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        Error::new(SqlState::INVALID_TEXT_REPRESENTATION, "invalid input syntax for type json")
            .detail(format!("The parser stopped: {error}."))
    })
}

fn check_no_nul(text: &str) -> Result<()> {
    if text.contains('\0') {
        return Err(Error::new(SqlState::UNTRANSLATABLE_CHARACTER, "unsupported Unicode escape sequence")
            .detail("\\u0000 cannot be converted to text."));
    }
    Ok(())
}

/// An object's members. Serde's maps would merge those that share a key.
struct Members<'a>(Vec<(String, &'a str)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<String, &'de RawValue>()? {
            self.0.push((key, value.get()));
        }
        Ok(self)
    }
}
