//! PostgreSQL's patterns for dates and times, and `to_char` with them. A pattern that we do not know is an error.

use arrow::array::ArrayRef;
use arrow::datatypes::IntervalMonthDayNano as Interval;
use chrono::{Datelike, NaiveDateTime, Timelike};

use super::Typed;
use super::arguments::{Arguments, Memo};
use super::calendar::{self, HOUR, MINUTE, SECOND};
use super::call::Call;
use super::time::timestamp_type;
use crate::error::{Error, Result, SqlState};
use crate::types::{INTERVAL, TEXT, TIME, Zone};

/// Longer patterns come before their prefixes. Each may also be written in lower case.
const PATTERNS: &str = "MONTH Month MON Mon DAY Day DY Dy DDD DD D HH24 HH12 HH MI MM MS US SSSSS SSSS SS FF1 FF2 FF3 \
    FF4 FF5 FF6 Y,YYY YYYY YYY YY Y IYYY IYY IY IW IDDD ID I WW W Q J AM PM A.M. P.M. AD BC A.D. B.C. CC RM \
    TZH TZM TZ OF FX";
const ROMAN_MONTHS: &str = "I II III IV V VI VII VIII IX X XI XII";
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

pub fn to_char(mut call: Call) -> Result<Typed> {
    if [INTERVAL, TIME].contains(&call.type_of(0)?) {
        call.args[0] = call.semantics.convert(call.args[0].clone(), &INTERVAL)?;
        return call.taking(&[INTERVAL, TEXT])?.returning(TEXT, |a| {
            let value = a.values::<Interval>(0);
            fill_in(a, |row, field, out| field.write_elapsed(value(row), out))
        });
    }
    let from = timestamp_type(std::slice::from_ref(call.arg(0)?));
    let zone = call.semantics.zone_of(&from);
    call.taking(&[from, TEXT])?.returning(TEXT, move |a| {
        let (time, mut memo) = (a.values::<i64>(0), Memo::empty());
        fill_in(a, |row, field, out| {
            let &(civil, offset) = memo.get(time(row), |time| {
                let local = calendar::local(time, zone)?;
                Ok((calendar::civil(local)?, local - time))
            })?;
            field.write(civil, offset, zone, out)
        })
    })
}

/// Writes each row's pattern, which is the second argument. An empty one gives NULL.
fn fill_in(a: &Arguments, mut write: impl FnMut(usize, &Field, &mut String) -> Result<()>) -> Result<ArrayRef> {
    let (pattern, nulls, mut memo) = (a.text(1), a.nulls(), Memo::empty());
    let present =
        (0..a.rows).map(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) && !pattern(row).is_empty());
    a.write_unless(Some(present.collect()), |row, out| {
        for token in memo.get(pattern(row), tokenize)? {
            match token {
                Token::Literal(c) => out.push(*c),
                Token::Field(field) => write(row, field, out)?,
            }
        }
        Ok(())
    })
}

pub fn tokenize(pattern: &str) -> Result<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    let mut rest = pattern;
    while let Some(first) = rest.chars().next() {
        // `TM` translates a name, which in English only drops its padding.
        let is_name = |after: &&str| ["mon", "day", "dy"].iter().any(|name| after.to_lowercase().starts_with(name));
        let after_fill =
            rest.strip_prefix("FM").or(rest.strip_prefix("fm")).or(rest.strip_prefix("TM").filter(is_name));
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
        } else if (first.is_ascii_alphabetic() && !is_iso_mark(rest)) || matches!(first, '"' | '\\') {
            return Err(unknown(rest).hint("Put text that is not a pattern in double quotes."));
        } else {
            tokens.push(Token::Literal(first));
            rest = &rest[first.len_utf8()..];
        }
    }
    Ok(tokens)
}

/// The `T` and `Z` of ISO 8601, which are often left unquoted.
fn is_iso_mark(rest: &str) -> bool {
    rest.starts_with(['T', 'Z']) && !rest.starts_with("TM")
}

impl Field<'_> {
    /// Each field of a negative interval has its own sign.
    fn write_elapsed(&self, value: Interval, out: &mut String) -> Result<()> {
        let (months, days, micros) = calendar::parts(value);
        let (key, hours) = (self.key.as_str(), micros / HOUR);
        let (value, width) = match (key, fraction_digits(key)) {
            (_, Some(digits)) => {
                out.push_str(&format!("{:0digits$}", micros % SECOND / 10_i64.pow(6 - digits as u32)));
                return Ok(());
            }
            ("AM" | "PM" | "A.M." | "P.M.", _) => {
                return self.write(calendar::civil((hours % 24).max(0) * HOUR)?, 0, None, out);
            }
            ("YYYY", _) => (months / 12, 4),
            ("MM", _) => (months % 12, 2),
            ("DD", _) => (days, if days < 0 { 1 } else { 2 }),
            ("HH24", _) => (hours, 2),
            ("HH12" | "HH", _) if hours >= 0 => ((hours + 11) % 12 + 1, 2),
            ("MI", _) => (micros / MINUTE % 60, 2),
            ("SS", _) => (micros / SECOND % 60, 2),
            ("SSSS" | "SSSSS", _) => (micros / SECOND, 1),
            _ => {
                let message = format!("invalid format specification for an interval value: \"{}\"", self.written);
                return Err(Error::new(SqlState::INVALID_DATETIME_FORMAT, message));
            }
        };
        out.extend((value < 0).then_some('-'));
        self.push(u32::try_from(value.abs()).map_err(|_| calendar::out_of_range("interval"))?, width, out);
        Ok(())
    }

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
            ("A.D." | "B.C.", _) => (if time.year() > 0 { "A.D." } else { "B.C." }, 0),
            ("RM", _) => (name(ROMAN_MONTHS, time.month0()), 4),
            ("FX", _) => ("", 0),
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
            "Y,YYY" if time.year() > 0 && self.ordinal.is_none() => {
                out.push_str(&format!("{},{:03}", time.year() / 1000, time.year() % 1000));
                return Ok(());
            }
            "CC" if time.year() > 0 => (time.year().unsigned_abs().div_ceil(100), 2),
            "IDDD" => (time.iso_week().week0() * 7 + time.weekday().number_from_monday(), 3),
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
        self.push(value, width, out);
        Ok(())
    }

    fn push(&self, value: u32, width: usize, out: &mut String) {
        push_number(value, if self.padded { width } else { 0 }, out);
        out.extend(self.ordinal.map(|written| ordinal_suffix(value, written == "TH")));
    }
}

pub fn ordinal_suffix(value: u32, is_upper: bool) -> String {
    let suffix = match (value / 10 % 10, value % 10) {
        (1, _) | (_, 0 | 4..) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, _) => "rd",
    };
    if is_upper { suffix.to_uppercase() } else { suffix.to_owned() }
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
