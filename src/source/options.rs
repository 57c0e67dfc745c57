//! The named arguments of a reader. An option that is unknown, repeated or of the wrong type is an error.

use encoding_rs::Encoding;

use super::Call;
use crate::error::{Error, Result, SqlState};

pub const FILENAME: &str = "filename";
pub const ROW_NUMBER: &str = "row_number";
pub const NEW_FILES_ONLY: &str = "new_files_only";

pub struct Options<'a> {
    call: &'a Call,
}

/// The columns that every reader adds on request. They come last.
#[derive(Clone, Copy)]
pub struct Extras {
    pub filename: bool,
    pub row_number: bool,
}

impl<'a> Options<'a> {
    /// Checks the call against the reader's `own` options and those that all readers have.
    pub fn new(call: &'a Call, own: &[&str]) -> Result<Self> {
        let known = [own, &[FILENAME, ROW_NUMBER, NEW_FILES_ONLY]].concat();
        for (index, (name, _)) in call.options.iter().enumerate() {
            if !known.contains(&name.as_str()) {
                return Err(unknown(&call.function, name, &known));
            }
            if call.options[..index].iter().any(|(earlier, _)| earlier == name) {
                return Err(Error::syntax(format!("argument name \"{name}\" used more than once")));
            }
        }
        Ok(Self { call })
    }

    pub fn unchecked(call: &'a Call) -> Self {
        Self { call }
    }

    pub fn extras(&self) -> Result<Extras> {
        Ok(Extras { filename: self.flag(FILENAME)? == Some(true), row_number: self.flag(ROW_NUMBER)? == Some(true) })
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.parse(name, "true or false", |text| text.to_lowercase().parse().ok())
    }

    pub fn count(&self, name: &str) -> Result<Option<u64>> {
        self.parse(name, "a whole number that is not negative", |text| text.parse().ok())
    }

    pub fn text(&self, name: &str) -> Result<Option<String>> {
        self.parse(name, "text", |text| Some(text.to_owned()))
    }

    pub fn encoding(&self) -> Result<Option<&'static Encoding>> {
        self.parse("encoding", "a name such as 'utf-8', 'windows-1252' or 'utf-16'", |text| {
            let named = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
            named(text).or_else(|| named(&text.replace('-', "")))
        })
    }

    /// Reads an option from its text form. `expected` completes the sentence "The value must be ...".
    pub fn parse<T>(&self, name: &str, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>> {
        let Some((_, value)) = self.call.options.iter().find(|(given, _)| given == name) else { return Ok(None) };
        let text = value.to_string();
        match parse(&text) {
            Some(parsed) if !value.is_null() && !value.data_type().is_nested() => Ok(Some(parsed)),
            _ => Err(Error::new(
                SqlState::INVALID_PARAMETER_VALUE,
                format!("invalid value for option \"{name}\" of {}: \"{text}\"", self.call.function),
            )
            .detail(format!("The value must be {expected}."))),
        }
    }
}

impl Extras {
    /// Refuses to add a column whose name the source already uses.
    pub fn check_against<'a>(self, columns: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let clashes = |name: &&str| {
            (self.filename && name.eq_ignore_ascii_case(FILENAME))
                || (self.row_number && name.eq_ignore_ascii_case(ROW_NUMBER))
        };
        columns.into_iter().find(clashes).map_or(Ok(()), |name| {
            Err(Error::new(SqlState::DUPLICATE_COLUMN, format!("the source already has a column \"{name}\""))
                .hint(format!("Leave out the option {}.", name.to_lowercase())))
        })
    }
}

fn unknown(function: &str, name: &str, known: &[&str]) -> Error {
    let error = Error::new(SqlState::UNDEFINED_FUNCTION, format!("{function} has no option \"{name}\""));
    let all = format!("Its options are {}.", known.join(", "));
    let scored = known.iter().map(|option| (strsim::jaro_winkler(name, option), option));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((likeness, nearest)) if likeness > 0.8 => error.hint(format!("Perhaps you meant {nearest}. {all}")),
        _ => error.hint(all),
    }
}
