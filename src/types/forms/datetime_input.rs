//! Reads dates, times and timestamps from text.
//!
//! One pass gathers the fields, in any order, and each type takes those it needs. A date that does not start with
//! its year is month first, as under PostgreSQL's default `DateStyle`.

use super::bad_input;
use super::calendar::{DATES, DAY, HOUR, TIMESTAMPS, days_from_civil, days_in_month};
use super::scanner::{Clock, Scanner, is_one_of, value_of};
use crate::error::{Error, Result, SqlState};
use crate::types::Zone;

#[rustfmt::skip]
const MONTHS: [&str; 12] = [
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
];
const WEEKDAYS: [&str; 7] = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];

pub fn parse_date(text: &[u8]) -> Result<i32> {
    let fields = Fields::read(text, "date")?;
    let days = fields.days()?;
    if DATES.contains(&days) { Ok(days as i32) } else { Err(fields.overflow("date")) }
}

pub fn parse_time(text: &[u8]) -> Result<i64> {
    let fields = Fields::read(text, "time")?;
    if fields.count > 0 {
        fields.days()?;
    }
    fields.time()?.ok_or_else(|| fields.invalid())
}

/// A zone in the text is ignored.
pub fn parse_timestamp(text: &[u8]) -> Result<i64> {
    Fields::read(text, "timestamp")?.instant(Zone::UTC)
}

/// `zone` applies unless the text names its own.
pub fn parse_timestamptz(text: &[u8], zone: Zone) -> Result<i64> {
    let fields = Fields::read(text, "timestamp with time zone")?;
    fields.instant(fields.zone.unwrap_or(zone))
}

#[derive(Default)]
struct Fields<'a> {
    text: &'a [u8],
    type_name: &'static str,
    /// The first `count` are the digits of the date's numbers, in the order written.
    numbers: [&'a [u8]; 3],
    count: usize,
    named_month: Option<i64>,
    before_christ: bool,
    clock: Option<Clock>,
    afternoon: Option<bool>,
    zone: Option<Zone>,
}

impl<'a> Fields<'a> {
    fn read(text: &'a [u8], type_name: &'static str) -> Result<Self> {
        let mut fields = Self { text, type_name, ..Self::default() };
        let mut scanner = Scanner::new(text);
        while let Some(first) = scanner.next_field() {
            match first {
                b'0'..=b'9' => fields.read_number(&mut scanner).ok_or_else(|| fields.invalid())?,
                b'+' | b'-' => fields.read_offset(&mut scanner)?,
                _ => fields.read_word(&mut scanner)?,
            }
        }
        Ok(fields)
    }

    /// Reads a clock, a date, or one number of a date.
    fn read_number(&mut self, scanner: &mut Scanner<'a>) -> Option<()> {
        let digits = scanner.digits();
        if scanner.eat(b':') {
            return set_once(&mut self.clock, scanner.clock(value_of(digits))?);
        }
        if self.count == 0
            && let Some(separator @ (b'-' | b'/')) = scanner.peek()
        {
            return self.read_date(digits, separator, scanner);
        }
        let has_date = self.count + usize::from(self.named_month.is_some()) == 3;
        match digits.len() {
            4 | 6 if has_date || (self.type_name == "time" && self.count == 0) => {
                let part = |start: usize| digits.get(start..start + 2).map_or(0, value_of);
                let micros = scanner.micros().unwrap_or(0);
                set_once(&mut self.clock, Clock { hours: part(0), minutes: part(2), seconds: part(4), micros })
            }
            8 if self.count == 0 => self.set_numbers([&digits[..4], &digits[4..6], &digits[6..]]),
            // `yymmdd` has a short year, and those come last.
            6 if self.count == 0 => self.set_numbers([&digits[2..4], &digits[4..], &digits[..2]]),
            _ if self.count == 0 && scanner.peek() == Some(b'.') => self.read_date(digits, b'.', scanner),
            _ => self.push_number(digits),
        }
    }

    /// Reads the second and third parts of `2024-03-05` or `5-Mar-2024`.
    fn read_date(&mut self, first: &'a [u8], separator: u8, scanner: &mut Scanner<'a>) -> Option<()> {
        self.push_number(first)?;
        for _ in 0..2 {
            scanner.eat(separator).then_some(())?;
            match scanner.digits() {
                [] => set_once(&mut self.named_month, position_of(scanner.word(), &MONTHS)?)?,
                digits => self.push_number(digits)?,
            }
        }
        (scanner.peek() != Some(b'-')).then_some(())
    }

    /// Reads `+hh`, `+hhmm` or `+hh:mm[:ss]`.
    fn read_offset(&mut self, scanner: &mut Scanner<'a>) -> Result<()> {
        let sign = scanner.sign();
        scanner.skip_blanks();
        let (hours, minutes, seconds) = match scanner.digits() {
            [] if is_one_of(scanner.rest, &["infinity"]) => return Err(self.unsupported()),
            [] => return Err(self.invalid()),
            digits if scanner.eat(b':') => {
                let clock = scanner.clock(value_of(digits)).ok_or_else(|| self.invalid())?;
                (clock.hours, clock.minutes, clock.seconds)
            }
            digits if digits.len() > 2 => (value_of(digits) / 100, value_of(digits) % 100, 0),
            digits => (value_of(digits), 0, 0),
        };
        if hours > 15 || minutes > 59 || seconds > 59 {
            let code = SqlState::INVALID_TIME_ZONE_DISPLACEMENT_VALUE;
            return Err(bad_input(code, "time zone displacement out of range", self.text));
        }
        let zone = Zone::fixed((sign * (hours * 3600 + minutes * 60 + seconds)) as i32);
        set_once(&mut self.zone, zone).ok_or_else(|| self.invalid())
    }

    fn read_word(&mut self, scanner: &mut Scanner<'a>) -> Result<()> {
        let start = scanner.rest;
        let word = scanner.word();
        let accepted = if is_one_of(word, &["t", "ad", "at", "on"]) || position_of(word, &WEEKDAYS).is_some() {
            Some(())
        } else if is_one_of(word, &["am", "pm"]) {
            set_once(&mut self.afternoon, is_one_of(word, &["pm"]))
        } else if is_one_of(word, &["bc"]) {
            self.before_christ = true;
            Some(())
        } else if let Some(month) = position_of(word, &MONTHS) {
            // The hyphens of `Mar-05-2024` do not start an offset.
            while scanner.eat(b'-') {
                self.push_number(scanner.digits()).ok_or_else(|| self.invalid())?;
            }
            set_once(&mut self.named_month, month)
        } else if is_one_of(word, &["epoch"]) {
            self.set_numbers(["1970", "1", "1"].map(str::as_bytes)).and(set_once(&mut self.zone, Zone::UTC))
        } else if is_one_of(word, &["infinity", "now", "today", "tomorrow", "yesterday"]) {
            return Err(self.unsupported());
        } else {
            let length = word.len() + scanner.take_while(|byte| !byte.is_ascii_whitespace()).len();
            let name = String::from_utf8_lossy(&start[..length]);
            match Zone::lookup(&name) {
                Ok(zone) => set_once(&mut self.zone, zone),
                Err(error) if self.count > 0 && name.contains('/') => return Err(error),
                Err(_) => None,
            }
        };
        accepted.ok_or_else(|| self.invalid())
    }

    fn push_number(&mut self, digits: &'a [u8]) -> Option<()> {
        *self.numbers.get_mut(self.count).filter(|_| !digits.is_empty())? = digits;
        self.count += 1;
        Some(())
    }

    fn set_numbers(&mut self, numbers: [&'a [u8]; 3]) -> Option<()> {
        numbers.into_iter().try_for_each(|digits| self.push_number(digits))
    }

    fn days(&self) -> Result<i64> {
        let (year, month, day) = match (&self.numbers[..self.count], self.named_month) {
            (&[year, month, day], None) if year.len() > 2 => (year, value_of(month), day),
            (&[month, day, year], None) => (year, value_of(month), day),
            (&[year, day], Some(month)) if year.len() > 2 => (year, month, day),
            (&[day, year], Some(month)) => (year, month, day),
            _ => return Err(self.invalid()),
        };
        let year = match value_of(year) {
            short @ 0..70 if year.len() <= 2 && !self.before_christ => 2000 + short,
            short if year.len() <= 2 && !self.before_christ => 1900 + short,
            0 | 0x8000_0000.. => return Err(self.overflow("date/time field value")),
            year if self.before_christ => 1 - year,
            year => year,
        };
        let day = value_of(day);
        if !(1..=12).contains(&month) || !(1..=days_in_month(year, month)).contains(&day) {
            return Err(self.overflow("date/time field value"));
        }
        Ok(days_from_civil(year, month, day))
    }

    /// Microseconds since midnight, up to and including 24:00.
    fn time(&self) -> Result<Option<i64>> {
        let Some(clock) = &self.clock else { return Ok(None) };
        let micros = clock.total().and_then(|micros| match self.afternoon {
            None => (micros <= DAY).then_some(micros),
            Some(afternoon) => (clock.hours <= 12).then(|| micros % (12 * HOUR) + i64::from(afternoon) * 12 * HOUR),
        });
        micros.map(Some).ok_or_else(|| self.overflow("date/time field value"))
    }

    fn instant(&self, zone: Zone) -> Result<i64> {
        let local = self.days()?.saturating_mul(DAY).saturating_add(self.time()?.unwrap_or(0));
        Some(zone.to_utc(local)).filter(|micros| TIMESTAMPS.contains(micros)).ok_or_else(|| self.overflow("timestamp"))
    }

    fn invalid(&self) -> Error {
        let problem = format!("invalid input syntax for type {}", self.type_name);
        bad_input(SqlState::INVALID_DATETIME_FORMAT, &problem, self.text)
    }

    fn overflow(&self, what: &str) -> Error {
        bad_input(SqlState::DATETIME_FIELD_OVERFLOW, &format!("{what} out of range"), self.text)
    }

    fn unsupported(&self) -> Error {
        Error::unsupported(format_args!("{} value \"{}\"", self.type_name, String::from_utf8_lossy(self.text)))
            .hint("Use now() or current_date for the present, and a distant date for infinity.")
    }
}

fn set_once<T>(field: &mut Option<T>, value: T) -> Option<()> {
    field.replace(value).is_none().then_some(())
}

/// Which name, counting from 1, starts with `word`. Three letters are enough.
fn position_of(word: &[u8], names: &[&str]) -> Option<i64> {
    let starts = |name: &str| name.as_bytes().get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    names.iter().position(|name| word.len() >= 3 && starts(name)).map(|index| index as i64 + 1)
}

#[cfg(test)]
mod tests {
    use super::super::datetime::write_timestamptz;
    use super::*;

    #[test]
    fn reads_and_writes_as_postgresql_does() {
        let oslo = Zone::parse("europe/oslo").unwrap();
        for (input, output) in [
            ("2024-03-31 02:30", "2024-03-31 03:30:00+02"),
            ("2024-10-27 02:30", "2024-10-27 02:30:00+01"),
            ("2024-07-01T12:00:00.250Z", "2024-07-01 14:00:00.25+02"),
            ("2024-07-01 12:00 CET", "2024-07-01 13:00:00+02"),
            ("Mar-05-2024 1:02 pm -0530", "2024-03-05 19:32:00+01"),
            ("March 5, 2024", "2024-03-05 00:00:00+01"),
            ("240305", "2024-03-05 00:00:00+01"),
            ("3/5/24 24:00", "2024-03-06 00:00:00+01"),
            ("9999-07-01", "9999-07-01 00:00:00+02"),
            ("epoch", "1970-01-01 01:00:00+01"),
        ] {
            let (micros, mut out) = (parse_timestamptz(input.as_bytes(), oslo).unwrap(), Vec::new());
            write_timestamptz(micros, oslo.offset_at(micros), &mut out);
            assert_eq!(String::from_utf8(out).unwrap(), output, "{input}");
        }
    }
}
