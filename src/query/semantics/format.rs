//! `format`, and the functions that quote a value for use in a statement.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};

use super::arguments::Arguments;
use super::call::Table;
use super::text;
use crate::error::{Error, Result, SqlState};
use crate::sql;
use crate::types::TEXT;

pub const FUNCTIONS: Table = &[
    ("format", |c| text::with_any_values(c)?.returning(TEXT, format)),
    ("quote_ident", |c| c.taking(&[TEXT])?.returning(TEXT, |a| rewrite(a, sql::quote))),
    ("quote_literal", |c| {
        c.exactly::<1>()?;
        c.converting([TEXT].iter())?.returning(TEXT, |a| rewrite(a, quote_literal))
    }),
    ("quote_nullable", |c| {
        c.exactly::<1>()?;
        c.converting([TEXT].iter())?.returning(TEXT, |a| {
            let value = a.nullable_text(0);
            Ok(Arc::new(StringViewArray::from_iter_values((0..a.rows).map(|row| quote_nullable(value(row))))))
        })
    }),
];

/// A specifier is `%[position$][-][width]type`.
fn format(a: &Arguments) -> Result<ArrayRef> {
    let (template, shown) = (a.text(0), text::shown_values(a)?);
    let values: Vec<_> = (0..shown.arrays.len()).map(|value| shown.nullable_text(value)).collect();
    a.write_unless(a.nulls_of(0), |row, out| {
        let (mut rest, mut position) = (template(row), 0_usize);
        while let Some((before, specifier)) = rest.split_once('%') {
            out.push_str(before);
            if let Some(after) = specifier.strip_prefix('%') {
                out.push('%');
                rest = after;
                continue;
            }
            let (number, after) = leading_number(specifier);
            (position, rest) = after.strip_prefix('$').map_or((position + 1, specifier), |after| (number, after));
            let is_left_aligned = rest.starts_with('-');
            let (width, after) = leading_number(rest.trim_start_matches('-'));
            let value = || match position.checked_sub(1).and_then(|index| values.get(index)) {
                Some(value) => Ok(value(row)),
                None => Err(invalid("too few arguments for format()")),
            };
            let piece = match after.chars().next() {
                Some('s') => value()?.unwrap_or("").to_owned(),
                Some('L') => quote_nullable(value()?),
                Some('I') => sql::quote(value()?.ok_or_else(null_identifier)?),
                Some('*') => return Err(Error::unsupported("a width given by * in format()")),
                Some(other) => return Err(invalid(format!("unrecognized format() type specifier \"{other}\""))),
                None => return Err(invalid("unterminated format() type specifier")),
            };
            let padding = " ".repeat(text::check_size(width)?.saturating_sub(piece.chars().count()));
            out.extend(if is_left_aligned { [piece, padding] } else { [padding, piece] });
            rest = &after[1..];
        }
        out.push_str(rest);
        Ok(())
    })
}

/// Zero if there are no digits.
fn leading_number(text: &str) -> (usize, &str) {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    (if digits.is_empty() { 0 } else { digits.parse().unwrap_or(usize::MAX) }, rest)
}

fn rewrite(a: &Arguments, change: fn(&str) -> String) -> Result<ArrayRef> {
    let text = a.text(0);
    a.collect::<StringViewArray, _>(|row| Ok(Some(change(text(row)))))
}

fn quote_literal(text: &str) -> String {
    let prefix = if text.contains('\\') { "E" } else { "" };
    format!("{prefix}'{}'", text.replace('\'', "''").replace('\\', "\\\\"))
}

fn quote_nullable(text: Option<&str>) -> String {
    text.map_or_else(|| "NULL".to_owned(), quote_literal)
}

fn null_identifier() -> Error {
    Error::new(SqlState::NULL_VALUE_NOT_ALLOWED, "null values cannot be formatted as an SQL identifier")
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
}
