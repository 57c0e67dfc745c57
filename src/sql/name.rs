//! Names as the user wrote them, and the one rule by which they are looked up.
//!
//! An unquoted name folds to lower case, as in PostgreSQL. Where that finds nothing, a name that differs
//! only in case is used, so that `ProductKey` reads a file's column without quotes.

use std::fmt;

use sqlparser::ast::{Ident, ObjectName};

use super::reserved::is_reserved;
use crate::error::{Error, Result};

/// The only database, which may stand in front of any table's name.
pub const DATABASE: &str = "lakehouse";

#[derive(Clone, Debug, PartialEq)]
pub struct Name {
    /// Folded to lower case unless quoted.
    pub text: String,
    pub quoted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Found {
    None,
    One(usize),
    Many,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TableName {
    pub schema: Option<Name>,
    pub name: Name,
}

impl Name {
    /// A name that matches only this spelling.
    pub fn exact(text: impl Into<String>) -> Self {
        Self { text: text.into(), quoted: true }
    }

    /// The exact match; else, if unquoted, the one candidate that differs only in case.
    pub fn find<'a>(&self, candidates: impl IntoIterator<Item = &'a str>) -> Found {
        let (mut exact, mut folded) = (Found::None, Found::None);
        for (index, candidate) in candidates.into_iter().enumerate() {
            if candidate == self.text {
                exact.add(index);
            } else if !self.quoted && lower_case(candidate).eq(lower_case(&self.text)) {
                folded.add(index);
            }
        }
        if exact == Found::None { folded } else { exact }
    }
}

impl Found {
    fn add(&mut self, index: usize) {
        *self = if *self == Self::None { Self::One(index) } else { Self::Many };
    }
}

fn lower_case(text: &str) -> impl Iterator<Item = char> {
    text.chars().flat_map(char::to_lowercase)
}

/// `name` as an SQL identifier, quoted only where needed.
pub fn quote(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase() || c == '_')
        && name.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'_')
        && !is_reserved(name);
    if is_plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

impl From<&Ident> for Name {
    fn from(ident: &Ident) -> Self {
        match ident.quote_style {
            Some(_) => Self::exact(&ident.value),
            // Like PostgreSQL, fold only ASCII letters; `find` is lenient about the rest.
            None => Self { text: ident.value.to_ascii_lowercase(), quoted: false },
        }
    }
}

impl TryFrom<&ObjectName> for TableName {
    type Error = Error;

    fn try_from(written: &ObjectName) -> Result<Self> {
        let parts: Option<Vec<Name>> = written.0.iter().map(|part| part.as_ident().map(Name::from)).collect();
        let (schema, name) = match parts.as_deref() {
            Some([name]) => (None, name),
            Some([schema, name]) => (Some(schema), name),
            Some([database, schema, name]) if database.text == DATABASE => (Some(schema), name),
            Some([_, _, _]) => return Err(Error::unsupported(format!("a cross-database reference ({written})"))),
            _ => return Err(Error::syntax(format!("improper qualified name (too many dotted names): {written}"))),
        };
        Ok(Self { schema: schema.cloned(), name: name.clone() })
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.schema {
            Some(schema) => write!(f, "{schema}.{}", self.name),
            None => self.name.fmt(f),
        }
    }
}
