//! PostgreSQL's patterns for dates and times, and `to_char` with them. A pattern that we do not know is an error.

use chrono::{Datelike, NaiveDateTime, Timelike};

use super::Typed;
use super::arguments::Memo;
use super::calendar::{self, HOUR, MINUTE};
use super::call::Call;
use super::time::timestamp_type;
use crate::error::{Error, Result};
use crate::types::{TEXT, Zone};

/// Longer patterns come before their prefixes. Each may also be written in lower case.
const PATTERNS: &str = "MONTH Month MON Mon DAY Day DY Dy DDD DD D HH24 HH12 HH MI MM MS US SSSSS SSSS SS FF1 FF2 FF3 \
    FF4 FF5 FF6 Y,YYY YYYY YYY YY Y IYYY IYY IY IW IDDD ID I WW W Q J AM PM A.M. P.M. AD BC TZH TZM TZ OF";
pub const MONTHS: &str = "January February March April May June July August September October November December";
pub const DAYS: &str = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday";

pub enum Token<'a> {
    Literal(char),
    Field(Field<'a>),
}

pub struct Field<'a> {
    /// The pattern in upper case.
    pub key: String,
    pub written: &'a str,
    /// False after `FM`.
    pub padded: bool,
    /// `TH` or `th`, as written.
    pub ordinal: Option<&'a str>,
}

pub fn to_char(call: Call) -> Result<Typed> {
    let from = timestamp_type(std::slice::from_ref(call.arg(0)?));
    let zone = call.semantics.zone_of(&from);
    call.taking(&[from, TEXT])?.returning(TEXT, move |a| {
        let (time, pattern, mut memo) = (a.values::<i64>(0), a.text(1), Memo::empty());
        let nulls = a.nulls();
        // An empty pattern gives NULL.
        let present =
            (0..a.rows).map(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) && !pattern(row).is_empty());
        a.write_unless(Some(present.collect()), |row, out| {
            let local = calendar::local(time(row), zone)?;
            let civil = calendar::civil(local)?;
            for token in memo.get(pattern(row), tokenize)? {
                match token {
                    Token::Literal(c) => out.push(*c),
                    Token::Field(field) => field.write(civil, local - time(row), zone, out)?,
                }
            }
            Ok(())
        })
    })
}

pub fn tokenize(pattern: &str) -> Result<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    let mut rest = pattern;
    while let Some(first) = rest.chars().next() {
        let after_fill = rest.strip_prefix("FM").or(rest.strip_prefix("fm"));
        let start = after_fill.unwrap_or(rest);
        let known = PATTERNS.split(' ').find(|key| start.starts_with(*key) || start.starts_with(&key.to_lowercase()));
        if let Some(key) = known {
            let (written, after) = start.split_at(key.len());
            let ordinal = ["TH", "th"].into_iter().find(|suffix| after.starts_with(*suffix));
            rest = &after[ordinal.map_or(0, str::len)..];
            tokens.push(Token::Field(Field {
                key: key.to_uppercase(),
                written,
                padded: after_fill.is_none(),
                ordinal,
            }));
        } else if first == '"' && !rest.contains('\\') {
            let (quoted, after) = rest[1..].split_once('"').unwrap_or((&rest[1..], ""));
            tokens.extend(quoted.chars().map(Token::Literal));
            rest = after;
        } else if first.is_ascii_alphabetic() || matches!(first, '"' | '\\') {
            return Err(unknown(rest).hint("Put text that is not a pattern in double quotes."));
        } else {
            tokens.push(Token::Literal(first));
            rest = &rest[first.len_utf8()..];
        }
    }
    Ok(tokens)
}

impl Field<'_> {
    fn write(&self, time: NaiveDateTime, offset: i64, zone: Option<Zone>, out: &mut String) -> Result<()> {
        let name = |names: &'static str, index: u32| names.split(' ').nth(index as usize).unwrap_or("");
        let (month, weekday) = (|| name(MONTHS, time.month0()), || name(DAYS, time.weekday().num_days_from_sunday()));
        let (word, width) = match (self.key.as_str(), time.hour() < 12) {
            ("MONTH", _) => (month(), 9),
            ("MON", _) => (&month()[..3], 0),
            ("DAY", _) => (weekday(), 9),
            ("DY", _) => (&weekday()[..3], 0),
            ("AM" | "PM", is_morning) => (if is_morning { "AM" } else { "PM" }, 0),
            ("A.M." | "P.M.", is_morning) => (if is_morning { "A.M." } else { "P.M." }, 0),
            ("AD" | "BC", _) => (if time.year() > 0 { "AD" } else { "BC" }, 0),
            ("TZ", _) if zone.is_none_or(|zone| zone == Zone::UTC) => (zone.map_or("", |_| "UTC"), 0),
            _ => return self.write_number(time, offset, out),
        };
        let start = out.len();
        out.push_str(word);
        if !self.written.contains(char::is_lowercase) {
            out[start..].make_ascii_uppercase();
        } else if self.written.starts_with(char::is_lowercase) {
            out[start..].make_ascii_lowercase();
        }
        out.extend((word.len()..width).filter(|_| self.padded).map(|_| ' '));
        Ok(())
    }

    fn write_number(&self, time: NaiveDateTime, offset: i64, out: &mut String) -> Result<()> {
        let key = self.key.as_str();
        let last_digits = |year: i32| {
            let year = (year - i32::from(year <= 0)).unsigned_abs();
            if key.len() == 4 { year } else { year % 10_u32.pow(key.len() as u32) }
        };
        let (offset_hours, offset_minutes) = ((offset.abs() / HOUR) as u32, (offset.abs() / MINUTE % 60) as u32);
        if let Some(digits) = fraction_digits(key) {
            push_number(time.nanosecond() / 10_u32.pow(9 - digits as u32), digits, out);
            return Ok(());
        }
        let (value, width) = match key {
            "YYYY" | "YYY" | "YY" | "Y" => (last_digits(time.year()), key.len()),
            "IYYY" | "IYY" | "IY" | "I" => (last_digits(time.iso_week().year()), key.len()),
            "Q" => (time.month0() / 3 + 1, 1),
            "MM" => (time.month(), 2),
            "WW" => (time.ordinal0() / 7 + 1, 2),
            "IW" => (time.iso_week().week(), 2),
            "W" => (time.day0() / 7 + 1, 1),
            "DDD" => (time.ordinal(), 3),
            "DD" => (time.day(), 2),
            "D" => (time.weekday().number_from_sunday(), 1),
            "ID" => (time.weekday().number_from_monday(), 1),
            "J" => ((time.num_days_from_ce() + 1_721_425) as u32, 1),
            "HH24" => (time.hour(), 2),
            "HH12" | "HH" => (time.hour12().1, 2),
            "MI" => (time.minute(), 2),
            "SS" => (time.second(), 2),
            "SSSS" | "SSSSS" => (time.num_seconds_from_midnight(), 1),
            "TZM" if self.padded => (offset_minutes, 2),
            "TZH" | "OF" if self.padded => {
                out.push(if offset < 0 { '-' } else { '+' });
                push_number(offset_hours, 2, out);
                if key == "TZH" || offset_minutes == 0 {
                    return Ok(());
                }
                out.push(':');
                (offset_minutes, 2)
            }
            _ => return Err(unknown(self.written)),
        };
        push_number(value, if self.padded { width } else { 0 }, out);
        if let Some(written) = self.ordinal {
            let suffix = match (value / 10 % 10, value % 10) {
                (1, _) | (_, 0 | 4..) => "th",
                (_, 1) => "st",
                (_, 2) => "nd",
                (_, _) => "rd",
            };
            out.extend(suffix.chars().map(|c| if written == "TH" { c.to_ascii_uppercase() } else { c }));
        }
        Ok(())
    }
}

pub fn fraction_digits(key: &str) -> Option<usize> {
    match key {
        "MS" => Some(3),
        "US" => Some(6),
        _ => key.strip_prefix("FF")?.parse().ok(),
    }
}

fn push_number(value: u32, width: usize, out: &mut String) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value);
    out.extend((digits.len()..width).map(|_| '0'));
    out.push_str(digits);
}

pub fn unknown(pattern: &str) -> Error {
    Error::unsupported(format_args!("date and time pattern \"{pattern}\""))
}
