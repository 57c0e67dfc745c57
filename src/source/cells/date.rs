//! Reads dates and timestamps in their common spellings, and never guesses between day and month.

use chrono::format::{Fixed, Item, Numeric, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{Datelike, Month, NaiveDate, NaiveTime, Timelike};

use crate::types::{days_from_civil, days_in_month};

const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;

/// How to take a date such as 01/02/2024.
#[derive(Clone, Copy, Debug)]
pub enum Order {
    DayFirst,
    MonthFirst,
    /// Only dates that mean the same either way are accepted.
    Either,
}

/// A date, perhaps with a time, in each of the ways it can be taken.
#[derive(Default)]
pub struct Moment {
    /// Days since 1970.
    pub day_first: Option<i32>,
    pub month_first: Option<i32>,
    /// The century is missing, so only a [`DateFormat`] can give this date a value.
    pub has_short_year: bool,
    /// Microseconds since midnight.
    pub time: Option<i64>,
    /// Microseconds east of UTC.
    pub offset: Option<i64>,
}

/// The `dateformat` option.
pub struct DateFormat {
    items: Vec<Item<'static>>,
    is_year_first: bool,
    is_day_before_month: bool,
}

impl Moment {
    /// With a `format`, other spellings are still read where they can mean only one thing, and it does not say otherwise.
    #[inline]
    pub fn parse(cell: &[u8], format: Option<&DateFormat>) -> Option<Self> {
        match format {
            None => match cell.split_at_checked(10).and_then(|(date, rest)| Some((iso_date(date)?, rest))) {
                Some((day, [])) => Some(Self::on(day)),
                Some((day, rest)) => Self::on(day).with_time(Cursor(rest)),
                None => Self::spelled(cell),
            },
            Some(format) => format.parse(cell).or_else(|| {
                Self::spelled(cell).filter(|moment| moment.day(Order::Either).is_some() && !format.contradicts(cell))
            }),
        }
    }

    #[inline]
    pub fn date(&self, order: Order) -> Option<i32> {
        self.day(order).filter(|_| self.time.is_none())
    }

    /// Microseconds since 1970, in UTC if `zoned`. Times with a zone and without do not mix.
    #[inline]
    pub fn timestamp(&self, order: Order, zoned: bool) -> Option<i64> {
        let local = i64::from(self.day(order)?) * DAY + self.time.unwrap_or(0);
        (self.offset.is_some() == zoned).then_some(local - self.offset.unwrap_or(0))
    }

    #[inline]
    fn day(&self, order: Order) -> Option<i32> {
        match order {
            _ if self.has_short_year => None,
            Order::DayFirst => self.day_first,
            Order::MonthFirst => self.month_first,
            Order::Either => self.day_first.filter(|_| self.day_first == self.month_first),
        }
    }

    #[inline]
    fn on(day: i32) -> Self {
        Self { day_first: Some(day), month_first: Some(day), ..Self::default() }
    }

    #[inline(never)]
    fn spelled(cell: &[u8]) -> Option<Self> {
        use Part::{Digits, MonthName};
        let mut cursor = Cursor(cell);
        let (first, separator, second) = (cursor.part()?, cursor.eat(b"-/. ")?, cursor.part()?);
        if separator == b' ' {
            cursor.eat(b",");
        }
        cursor.eat(&[separator])?;
        let third = cursor.part()?;
        if separator == b' ' && !matches!((first, second), (MonthName(_), _) | (_, MonthName(_))) {
            return None;
        }
        let (year, year_digits, day_first, month_first) = match (first, second, third) {
            (Digits(year, 4), Digits(month, 1..=2) | MonthName(month), Digits(day, 1..=2)) => {
                (year, 4, (month, day), (month, day))
            }
            (Digits(day, 1..=2), MonthName(month), Digits(year, digits @ (2 | 4)))
            | (MonthName(month), Digits(day, 1..=2), Digits(year, digits @ (2 | 4))) => {
                (year, digits, (month, day), (month, day))
            }
            // Nobody writes the month first with points, and 1.2.10 is a version.
            (Digits(day, 1..=2), Digits(month, 1..=2), Digits(year, digits @ 4))
            | (Digits(day, 2), Digits(month, 2), Digits(year, digits @ 2))
                if separator == b'.' =>
            {
                (year, digits, (month, day), (month, day))
            }
            (Digits(a, 1..=2), Digits(b, 1..=2), Digits(year, digits @ (2 | 4))) if separator != b'.' => {
                (year, digits, (b, a), (a, b))
            }
            _ => return None,
        };
        let has_short_year = year_digits == 2;
        let days = |(month, day): (u32, u32)| days(if has_short_year { 2000 + year } else { year }, month, day);
        let date =
            Self { day_first: days(day_first), month_first: days(month_first), has_short_year, ..Self::default() };
        date.day_first.or(date.month_first)?;
        date.with_time(cursor)
    }

    /// Reads what follows a date.
    fn with_time(mut self, mut cursor: Cursor) -> Option<Self> {
        if cursor.eat(b"T ").is_some() {
            self.time = Some(cursor.time()?);
            if !cursor.0.is_empty() {
                self.offset = Some(cursor.offset()?);
            }
        }
        cursor.0.is_empty().then_some(self)
    }
}

impl DateFormat {
    /// Takes strftime's patterns, or PostgreSQL's for the parts of a date and time.
    pub fn new(format: &str) -> Option<Self> {
        const PATTERNS: [(&str, &str); 13] = [
            ("YYYY", "%Y"),
            ("YY", "%y"),
            ("MONTH", "%B"),
            ("MON", "%b"),
            ("HH24", "%k"),
            ("HH12", "%I"),
            ("HH", "%I"),
            ("AM", "%p"),
            ("PM", "%p"),
            ("MM", "%m"),
            ("DD", "%d"),
            ("MI", "%M"),
            ("SS", "%S"),
        ];
        let format = if format.contains('%') {
            format.to_owned()
        } else {
            PATTERNS.iter().fold(format.to_uppercase(), |format, (from, to)| format.replace(from, to))
        };
        let items = StrftimeItems::new(&format).parse_to_owned().ok().filter(|_| format.contains('%'))?;
        let year = items.iter().position(|item| matches!(item, Item::Numeric(Numeric::Year | Numeric::YearMod100, _)));
        let day = items.iter().position(|item| matches!(item, Item::Numeric(Numeric::Day, _)));
        let month = items.iter().position(|item| {
            matches!(item, Item::Numeric(Numeric::Month, _) | Item::Fixed(Fixed::ShortMonthName | Fixed::LongMonthName))
        });
        let precedes = |one: Option<usize>, other: Option<usize>| one.zip(other).is_some_and(|(a, b)| a < b);
        Some(Self { items, is_year_first: precedes(year, day), is_day_before_month: precedes(day, month) })
    }

    /// Whether `cell` has its year where this format does, and would usually be read with day and month swapped.
    pub fn contradicts(&self, cell: &[u8]) -> bool {
        if self.is_year_first {
            self.is_day_before_month && cell.iter().take(4).all(u8::is_ascii_digit)
        } else {
            !self.is_day_before_month && str::from_utf8(cell).is_ok_and(starts_with_day_and_month)
        }
    }

    #[inline(never)]
    fn parse(&self, cell: &[u8]) -> Option<Moment> {
        let mut parsed = Parsed::new();
        let rest = parse_and_remainder(&mut parsed, str::from_utf8(cell).ok()?, self.items.iter()).ok()?;
        // %Y would take the 24 of 01/02/24 for the year 24.
        let date = parsed.to_naive_date().ok().filter(|date| date.year() >= 100)?;
        let moment = Moment::on(days_since_1970(date));
        if parsed.hour_mod_12().is_none() {
            return moment.with_time(Cursor(rest.as_bytes()));
        }
        let time = micros(parsed.to_naive_time().ok()?)?;
        let offset = parsed.offset().map(|seconds| i64::from(seconds) * SECOND);
        rest.is_empty().then_some(Moment { time: Some(time), offset, ..moment })
    }
}

#[derive(Clone, Copy)]
enum Part {
    /// A value, and the number of its digits.
    Digits(u32, usize),
    MonthName(u32),
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn eat(&mut self, any_of: &[u8]) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| any_of.contains(first))?;
        self.0 = rest;
        Some(first)
    }

    fn take_while(&mut self, belongs: impl Fn(&u8) -> bool) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(self.0.iter().take_while(|&byte| belongs(byte)).count());
        self.0 = rest;
        taken
    }

    fn digits(&mut self) -> Option<(u32, usize)> {
        let digits = self.take_while(u8::is_ascii_digit);
        let value = || digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'));
        (1..=9).contains(&digits.len()).then(|| (value(), digits.len()))
    }

    fn two_digits(&mut self) -> Option<u32> {
        self.digits().and_then(|(value, count)| (count == 2).then_some(value))
    }

    fn part(&mut self) -> Option<Part> {
        match self.take_while(u8::is_ascii_alphabetic) {
            [] => self.digits().map(|(value, count)| Part::Digits(value, count)),
            name => Some(Part::MonthName(str::from_utf8(name).ok()?.parse::<Month>().ok()?.number_from_month())),
        }
    }

    fn time(&mut self) -> Option<i64> {
        let (mut hour, _) = self.digits()?;
        self.eat(b":")?;
        let minute = self.two_digits()?;
        let (mut second, mut nanosecond) = (0, 0);
        if self.eat(b":").is_some() {
            second = self.two_digits()?;
            if self.eat(b".").is_some() {
                let (fraction, count) = self.digits()?;
                nanosecond = fraction * 10_u32.pow(9 - count as u32);
            }
        }
        self.eat(b" ");
        if let Some(half) = self.eat(b"AaPp") {
            self.eat(b"Mm").filter(|_| (1..=12).contains(&hour))?;
            hour = hour % 12 + if half.eq_ignore_ascii_case(&b'p') { 12 } else { 0 };
            self.eat(b" ");
        }
        micros(NaiveTime::from_hms_nano_opt(hour, minute, second, nanosecond)?)
    }

    fn offset(&mut self) -> Option<i64> {
        let Some(sign) = self.eat(b"+-") else {
            return matches!(self.take_while(u8::is_ascii_alphabetic), b"Z" | b"UTC" | b"GMT").then_some(0);
        };
        let (hours, minutes) = match self.digits()? {
            (hours, 2) => (hours, if self.eat(b":").is_some() { self.two_digits()? } else { 0 }),
            (both, 4) => (both / 100, both % 100),
            _ => return None,
        };
        let offset = i64::from(hours * 60 + minutes) * 60 * SECOND;
        (hours < 16 && minutes < 60).then_some(if sign == b'-' { -offset } else { offset })
    }
}

/// Whether a date starts with two short numbers, as 01/02/2024 does.
pub fn starts_with_day_and_month(text: &str) -> bool {
    let mut parts = text.split(['-', '/', '.', ' ']);
    let is_short = |part: &str| (1..=2).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit());
    parts.next().is_some_and(is_short) && parts.next().is_some_and(is_short)
}

/// Days since 1970, of a date such as 2024-02-01.
#[inline(always)]
pub fn iso_date(cell: &[u8]) -> Option<i32> {
    let &[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1] = cell else { return None };
    // A byte is a digit if its high half is 3 and stays 3 when 6 is added.
    let digits = u64::from_le_bytes([y0, y1, y2, y3, m0, m1, d0, d1]) ^ 0x3030_3030_3030_3030;
    if (digits | digits.wrapping_add(0x0606_0606_0606_0606)) & 0xF0F0_F0F0_F0F0_F0F0 != 0 {
        return None;
    }
    let pairs = digits * 10 + (digits >> 8);
    let pair = |index: u32| (pairs >> (16 * index)) as u32 & 0xFF;
    days(pair(0) * 100 + pair(1), pair(2), pair(3))
}

#[inline(always)]
fn days(year: u32, month: u32, day: u32) -> Option<i32> {
    let (year, month, day) = (i64::from(year), i64::from(month), i64::from(day));
    let exists = year > 0 && (1..=12).contains(&month) && day > 0 && day <= days_in_month(year, month);
    exists.then(|| days_from_civil(year, month, day) as i32)
}

#[inline(always)]
fn days_since_1970(date: NaiveDate) -> i32 {
    date.num_days_from_ce() - 719_163
}

/// `None` if a digit would be lost.
fn micros(time: NaiveTime) -> Option<i64> {
    let micros = i64::from(time.num_seconds_from_midnight()) * SECOND + i64::from(time.nanosecond() / 1000);
    time.nanosecond().is_multiple_of(1000).then_some(micros)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn date(cell: &str, order: Order) -> Option<i32> {
        Moment::parse(cell.as_bytes(), None)?.date(order)
    }

    #[test]
    fn spellings_agree() {
        for cell in ["2024-02-01", "2024/2/1", "01.02.2024", "1-Feb-2024", "February 1, 2024"] {
            assert_eq!(date(cell, Order::Either), Some(19_754), "{cell}");
        }
        assert_eq!(date("02/01/2024", Order::MonthFirst), Some(19_754));
        for cell in ["01/02/2024", "1-Feb-24", "2023-02-29", "2024-0:-01", "2024-02-01 10:00"] {
            assert_eq!(date(cell, Order::Either), None, "{cell}");
        }
    }

    #[test]
    fn the_calendar_is_chronos() {
        for year in [1, 1900, 1970, 2000, 2023, 2024, 9999] {
            for (month, day) in (0..14).flat_map(|month| (0..33).map(move |day| (month, day))) {
                let expected = NaiveDate::from_ymd_opt(year as i32, month, day).map(days_since_1970);
                assert_eq!(days(year, month, day), expected, "{year}-{month}-{day}");
            }
        }
    }

    #[test]
    fn times_keep_their_zone_and_digits() {
        let timestamp = |cell: &str, zoned| Moment::parse(cell.as_bytes(), None)?.timestamp(Order::Either, zoned);
        assert_eq!(timestamp("1970-01-01T05:30:00.25+05:30", true), Some(SECOND / 4));
        assert_eq!(timestamp("1/1/1970 12:01 AM", false), Some(60 * SECOND));
        assert_eq!(timestamp("1970-01-01 00:00:00.0000001", false), None);
    }
}
