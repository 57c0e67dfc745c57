//! The options that say how cells become values, checked. Each reader offers those that suit it.

use super::date::DateFormat;
use super::number::Marks;
use crate::error::{Error, Result, SqlState};
use crate::source::Options;
use crate::sql::{self, Name};
use crate::types::{Declared, Zone};

pub struct Settings {
    pub null: Option<Vec<u8>>,
    pub date_format: Option<DateFormat>,
    /// How numbers may be written: with a decimal point, and with a decimal comma.
    pub marks: [Option<Marks>; 2],
    pub all_varchar: bool,
    pub types: Vec<(Name, Declared)>,
    /// For times without a zone in a column that is declared to have one.
    pub zone: Zone,
}

impl Settings {
    pub fn new(options: &Options, zone: Zone) -> Result<Self> {
        let types = options.text("types")?.map(|text| sql::parse_column_types(&text)).transpose();
        Ok(Self {
            null: options.text("nullstr")?.map(String::into_bytes),
            date_format: options.parse("dateformat", "a format such as '%d/%m/%Y' or 'DD/MM/YYYY'", DateFormat::new)?,
            marks: marks(options)?,
            all_varchar: options.flag("all_varchar")? == Some(true),
            types: types.map_err(|error| error.within("option \"types\""))?.unwrap_or_default(),
            zone,
        })
    }

    /// Whether `dateformat` gives another meaning to a date such as 2024-02-01.
    pub fn overrides_iso_dates(&self) -> bool {
        self.date_format.as_ref().is_some_and(|format| format.contradicts(b"2024-02-01"))
    }

    /// The marks for numbers, if the options leave no choice.
    pub fn stated_marks(&self) -> Option<Marks> {
        self.marks[0].xor(self.marks[1])
    }

    /// A cell of a column that is not text, without the spaces around it. `None` is NULL.
    #[inline]
    pub fn value<'a>(&self, cell: &'a [u8]) -> Option<&'a [u8]> {
        let cell = cell.trim_ascii();
        let is_null =
            self.null.as_ref().map_or_else(|| cell.eq_ignore_ascii_case(b"null"), |null| cell == null.as_slice());
        (!cell.is_empty() && !is_null).then_some(cell)
    }

    /// A filled cell of a text column. `None` is NULL: a bare `NULL` as databases export it, but not the name `Null`.
    #[inline]
    pub fn text<'a>(&self, cell: &'a [u8], is_quoted: bool) -> Option<&'a [u8]> {
        let is_null = match &self.null {
            Some(null) => cell == null.as_slice(),
            None => cell == b"NULL" && !is_quoted && !self.all_varchar,
        };
        (!is_null).then_some(cell)
    }
}

fn marks(options: &Options) -> Result<[Option<Marks>; 2]> {
    let decimal = options.parse("decimal_separator", "'.' or ','", |text| match *text.as_bytes() {
        [byte @ (b'.' | b',')] => Some(byte),
        _ => None,
    })?;
    let expected = "a comma, a point, a space, an apostrophe, an underscore, or '' for none";
    let thousands = options.parse("thousands", expected, |text| match *text.as_bytes() {
        [] => Some(None),
        [byte @ (b',' | b'.' | b' ' | b'\'' | b'_')] => Some(Some(byte)),
        _ => None,
    })?;
    let marks = [(b'.', b','), (b',', b'.')].map(|(mark, usual)| {
        let marks = Marks { decimal: mark, thousands: thousands.unwrap_or(Some(usual)) };
        (decimal.is_none_or(|decimal| decimal == mark) && marks.thousands != Some(mark)).then_some(marks)
    });
    if marks == [None, None] { Err(must_differ("decimal_separator", "thousands")) } else { Ok(marks) }
}

pub fn must_differ(one: &str, other: &str) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("options \"{one}\" and \"{other}\" must be different"))
}
