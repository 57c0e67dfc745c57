//! `to_date` and `to_timestamp`, which read a text by a pattern as leniently as PostgreSQL does.

use arrow::datatypes::DataType::Date32;
use chrono::{Datelike, NaiveDate, TimeDelta};

use super::Typed;
use super::arguments::Memo;
use super::calendar::{self, DAY, HOUR, MINUTE, SECOND};
use super::call::Call;
use super::date_format::{DAYS, Field, MONTHS, Token, fraction_digits, tokenize, unknown};
use crate::error::{Error, Result, SqlState};
use crate::types::{TEXT, timestamptz};

pub fn to_date(call: Call) -> Result<Typed> {
    call.taking(&[TEXT, TEXT])?.returning(Date32, |a| {
        let (text, pattern, mut memo) = (a.text(0), a.text(1), Memo::empty());
        a.map(|row| calendar::date(parse(text(row), memo.get(pattern(row), tokenize)?)?.0.div_euclid(DAY)))
    })
}

pub fn to_timestamp(call: Call) -> Result<Typed> {
    call.taking(&[TEXT, TEXT])?.returning(timestamptz(), |a| {
        let (text, pattern, mut memo) = (a.text(0), a.text(1), Memo::empty());
        a.map(|row| match parse(text(row), memo.get(pattern(row), tokenize)?)? {
            (local, Some(offset)) => calendar::in_range(local - offset),
            (local, None) => calendar::from_local(local, Some(a.zone)),
        })
    })
}

/// The local time that a text spells, and its offset from UTC if it gives one. Missing fields are at their least.
fn parse(text: &str, tokens: &[Token]) -> Result<(i64, Option<i64>)> {
    let (mut year, mut month, mut day, mut hour, mut minute, mut second, mut micros) = (0, 1, 1, 0, 0, 0, 0);
    let (mut afternoon, mut offset, mut offset_sign) = (None, None, 1);
    let (mut day_of_year, mut iso_year, mut iso_week, mut iso_day) = (None, None, None, None);
    let mut rest = text.trim_start();
    for (index, token) in tokens.iter().enumerate() {
        let next = match tokens.get(index + 1) {
            Some(Token::Field(next)) => Some(next.key.as_str()),
            _ => None,
        };
        let field = match token {
            Token::Literal(c) if c.is_alphanumeric() || !c.is_ascii() => {
                rest = rest.strip_prefix(|_: char| true).unwrap_or(rest);
                continue;
            }
            // A separator stands for any one separator, or for none.
            Token::Literal(_) => {
                let is_separator = |c: char| c.is_ascii() && !c.is_alphanumeric() && !(next == Some("TZH") && c == '-');
                rest = rest.strip_prefix(is_separator).unwrap_or(rest);
                continue;
            }
            Token::Field(_) if rest.trim_start().is_empty() => break,
            Token::Field(field) => field,
        };
        rest = rest.trim_start();
        let key = field.key.as_str();
        let abuts_digits = match tokens.get(index + 1) {
            Some(Token::Literal(c)) => c.is_ascii_digit(),
            _ => next.is_some_and(|next| !matches!(next, "MONTH" | "MON" | "DAY" | "DY" | "AM" | "PM" | "TZH")),
        };
        let mut input = Input { rest, field, is_fixed: abuts_digits && field.padded && field.ordinal.is_none() };
        match key {
            "YYYY" => year = input.number(4)?.0,
            "YY" => {
                year = match input.number(2)? {
                    (year @ ..70, ..4) => year + 2000,
                    (year @ ..100, ..4) => year + 1900,
                    (year, 4..) => year,
                    _ => return Err(input.invalid()),
                }
            }
            "MM" => month = input.number(2)?.0.max(1),
            "MONTH" => month = input.name(MONTHS, usize::MAX)? + 1,
            "MON" => month = input.name(MONTHS, 3)? + 1,
            "DD" => day = input.number(2)?.0.max(1),
            "DDD" => day_of_year = Some(input.number(3)?.0),
            "IYYY" => iso_year = Some(input.number(4)?.0),
            "IW" => iso_week = Some(input.number(2)?.0),
            "ID" => iso_day = Some(input.number(1)?.0),
            "DAY" => _ = input.name(DAYS, usize::MAX)?,
            "DY" => _ = input.name(DAYS, 3)?,
            "HH24" => hour = input.number(2)?.0,
            "HH12" | "HH" => (hour, afternoon) = (input.number(2)?.0, afternoon.or(Some(false))),
            "AM" | "PM" => afternoon = Some(input.name("AM PM", 2)? == 1),
            "MI" => minute = input.number(2)?.0,
            "SS" => second = input.number(2)?.0,
            "MS" | "US" | "FF1" | "FF2" | "FF3" | "FF4" | "FF5" | "FF6" => {
                let width = fraction_digits(key).unwrap_or(6);
                let (value, digits) = input.number(width)?;
                if digits > width {
                    return Err(input.invalid());
                }
                micros = i64::from(value) * 10_i64.pow(6 - digits as u32);
            }
            "TZH" => {
                offset_sign = if rest.starts_with('-') { -1 } else { 1 };
                input.rest = rest.strip_prefix(['+', '-']).unwrap_or(rest);
                offset = Some(i64::from(input.number(2)?.0) * HOUR);
            }
            "TZM" => offset = Some(offset.unwrap_or(0) + i64::from(input.number(2)?.0) * MINUTE),
            _ => return Err(unknown(field.written)),
        }
        rest = input.rest.get(field.ordinal.map_or(0, str::len)..).unwrap_or("").trim_start();
    }
    let out_of_range = || calendar::field_overflow(format!("date/time field value out of range: \"{text}\""));
    if let Some(is_afternoon) = afternoon {
        if !(1..=12).contains(&hour) {
            return Err(invalid_format(format!("hour \"{hour}\" is invalid for the 12-hour clock"))
                .hint("Use the 24-hour clock, or give an hour between 1 and 12."));
        }
        hour = hour % 12 + 12 * i32::from(is_afternoon);
    }
    if hour > 23 || minute > 59 || second > 59 || offset.is_some_and(|offset| offset >= 16 * HOUR) {
        return Err(out_of_range());
    }
    let date = calendar::make_date(if year == 0 { -1 } else { year }, month, day).map_err(|_| out_of_range())?;
    let uses = |keys: &[&str]| tokens.iter().any(|token| matches!(token, Token::Field(f) if keys.contains(&&*f.key)));
    let date = match (day_of_year, iso_year, iso_week, iso_day) {
        (None, None, None, None) => Some(date),
        (Some(day), None, None, None) if year != 0 && !uses(&["MM", "MON", "MONTH", "DD"]) => {
            date.with_ordinal(day as u32)
        }
        (None, Some(year), Some(week), day) if !uses(&["YYYY", "YY", "MM", "MON", "MONTH", "DD", "DAY", "DY"]) => {
            iso_date(year, week, day.unwrap_or(1))
        }
        _ => return Err(invalid_format("invalid combination of date conventions".into())),
    };
    let date = date.ok_or_else(out_of_range)?;
    let time = i64::from((hour * 60 + minute) * 60 + second) * SECOND + micros;
    Ok((calendar::midnight(date) + time, offset.map(|offset| offset * offset_sign)))
}

/// A week past the year's last runs on into the next year.
fn iso_date(year: i32, week: i32, day: i32) -> Option<NaiveDate> {
    let is_valid = year > 0 && (1..=53).contains(&week) && (1..=7).contains(&day);
    let first = NaiveDate::from_isoywd_opt(year, 1, chrono::Weekday::Mon).filter(|_| is_valid)?;
    first.checked_add_signed(TimeDelta::days(i64::from((week - 1) * 7 + day - 1)))
}

/// The text at one field.
struct Input<'a, 'f> {
    rest: &'a str,
    field: &'f Field<'f>,
    /// Whether more digits follow the field's own, as in `YYYYMMDD`.
    is_fixed: bool,
}

impl Input<'_, '_> {
    /// The value and its number of digits.
    fn number(&mut self, width: usize) -> Result<(i32, usize)> {
        let digits =
            self.rest.bytes().take(if self.is_fixed { width } else { 8 }).take_while(u8::is_ascii_digit).count();
        let (number, rest) = self.rest.split_at(digits);
        let is_whole = if self.is_fixed { digits == width } else { !rest.starts_with(|c: char| c.is_ascii_digit()) };
        let value = number.parse::<i32>().ok().filter(|_| is_whole).ok_or_else(|| self.invalid())?;
        self.rest = rest;
        Ok((value, digits))
    }

    /// The position of the name whose first `length` letters come next.
    fn name(&mut self, names: &str, length: usize) -> Result<i32> {
        for (index, name) in (0..).zip(names.split(' ')) {
            let name = &name[..length.min(name.len())];
            if let Some((word, rest)) = self.rest.split_at_checked(name.len())
                && word.eq_ignore_ascii_case(name)
            {
                self.rest = rest;
                return Ok(index);
            }
        }
        Err(self.invalid())
    }

    fn invalid(&self) -> Error {
        invalid_format(format!("invalid value \"{}\" for \"{}\"", self.rest, self.field.written))
    }
}

fn invalid_format(message: String) -> Error {
    Error::new(SqlState::INVALID_DATETIME_FORMAT, message)
}
