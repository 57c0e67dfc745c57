//! Intervals: months, days and microseconds, each with its own sign.

use arrow::datatypes::IntervalMonthDayNano;

use super::calendar::{DAY, HOUR, MINUTE, SECOND};
use super::datetime::write_time;
use super::number::write_integer;
use super::scanner::{Scanner, is_one_of};
use super::{bad_input, exactly, take};
use crate::error::{Error, Result, SqlState};

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Years(i64),
    Month,
    Days(i64),
    Micros(i64),
}

const UNITS: [(Unit, &[&str]); 12] = [
    (Unit::Days(1), &["d", "day", "days"]),
    (Unit::Month, &["mon", "mons", "month", "months"]),
    (Unit::Years(1), &["y", "yr", "yrs", "year", "years"]),
    (Unit::Micros(HOUR), &["h", "hr", "hrs", "hour", "hours"]),
    (Unit::Micros(MINUTE), &["m", "min", "mins", "minute", "minutes"]),
    (Unit::Micros(SECOND), &["s", "sec", "secs", "second", "seconds"]),
    (Unit::Days(7), &["w", "week", "weeks"]),
    (Unit::Micros(1000), &["ms", "msec", "msecs", "millisecond", "milliseconds"]),
    (Unit::Micros(1), &["us", "usec", "usecs", "microsecond", "microseconds"]),
    (Unit::Years(10), &["dec", "decs", "decade", "decades"]),
    (Unit::Years(100), &["c", "cent", "century", "centuries"]),
    (Unit::Years(1000), &["mil", "mils", "millennium", "millennia", "millenniums"]),
];

pub fn write_text(interval: IntervalMonthDayNano, out: &mut Vec<u8>) {
    let mut previous: Option<i64> = None;
    // A positive part shows its sign after a negative one.
    let mut begin_part = |value: i64, out: &mut Vec<u8>| match previous.replace(value) {
        Some(..0) if value > 0 => out.extend_from_slice(b" +"),
        Some(_) => out.push(b' '),
        None => {}
    };
    for (count, unit) in [(interval.months / 12, " year"), (interval.months % 12, " mon"), (interval.days, " day")] {
        if count != 0 {
            begin_part(count.into(), out);
            write_integer(count, out);
            out.extend_from_slice(unit.as_bytes());
            out.extend((count != 1).then_some(b's'));
        }
    }
    let micros = interval.nanoseconds / 1000;
    if micros != 0 || (interval.months == 0 && interval.days == 0) {
        begin_part(micros, out);
        out.extend((micros < 0).then_some(b'-'));
        write_time(micros, out);
    }
}

pub fn write_binary(interval: IntervalMonthDayNano, out: &mut Vec<u8>) {
    out.extend_from_slice(&(interval.nanoseconds / 1000).to_be_bytes());
    out.extend_from_slice(&interval.days.to_be_bytes());
    out.extend_from_slice(&interval.months.to_be_bytes());
}

pub fn read_binary(mut bytes: &[u8]) -> Result<IntervalMonthDayNano> {
    let nanos = i64::from_be_bytes(take(&mut bytes)?).checked_mul(1000);
    let nanos = nanos.ok_or_else(|| Error::new(SqlState::DATETIME_FIELD_OVERFLOW, "interval out of range"))?;
    let days = i32::from_be_bytes(take(&mut bytes)?);
    Ok(IntervalMonthDayNano::new(i32::from_be_bytes(exactly(bytes)?), days, nanos))
}

/// Reads `1 day 02:03:04`, `@ 1.5 hours ago`, `1-2` or ISO 8601's `P1DT2H`.
pub fn parse(text: &[u8]) -> Result<IntervalMonthDayNano> {
    let (mut scanner, mut sum) = (Scanner::new(text), Sum::default());
    let read = if scanner.eat(b'P') { sum.read_iso(&mut scanner) } else { sum.read_words(&mut scanner) };
    if read.is_none() || sum.units_seen == 0 {
        return Err(bad_input(SqlState::INVALID_DATETIME_FORMAT, "invalid input syntax for type interval", text));
    }
    match (i32::try_from(sum.months), i32::try_from(sum.days), i64::try_from(sum.micros * 1000)) {
        (Ok(months), Ok(days), Ok(nanos)) if !sum.overflowed => Ok(IntervalMonthDayNano::new(months, days, nanos)),
        _ => Err(bad_input(SqlState::INTERVAL_FIELD_OVERFLOW, "interval field value out of range", text)),
    }
}

/// A number whose two parts have the same sign.
#[derive(Clone, Copy)]
struct Quantity {
    whole: i64,
    fraction: f64,
}

impl Quantity {
    fn read(sign: i64, scanner: &mut Scanner<'_>) -> Option<Self> {
        match (scanner.number(), scanner.fraction()) {
            (None, None) => None,
            (whole, fraction) => {
                Some(Self { whole: sign * whole.unwrap_or(0), fraction: sign as f64 * fraction.unwrap_or(0.0) })
            }
        }
    }
}

/// The parts read so far. Each unit may come once, so these sums cannot overflow.
#[derive(Default)]
struct Sum {
    months: i128,
    days: i128,
    micros: i128,
    /// A bit for each entry of `UNITS`.
    units_seen: u16,
    overflowed: bool,
}

impl Sum {
    fn read_words(&mut self, scanner: &mut Scanner<'_>) -> Option<()> {
        scanner.eat(b'@');
        while scanner.next_field().is_some() {
            if is_one_of(scanner.rest, &["ago"]) {
                (self.months, self.days, self.micros) = (-self.months, -self.days, -self.micros);
                break;
            }
            let sign = scanner.sign();
            scanner.skip_blanks();
            let quantity = Quantity::read(sign, scanner)?;
            if quantity.fraction == 0.0 && scanner.eat(b':') {
                let micros = scanner.clock(quantity.whole.abs())?.total();
                self.overflowed |= micros.is_none();
                self.micros += i128::from(sign * micros.unwrap_or(0));
                [HOUR, MINUTE, SECOND].into_iter().try_for_each(|unit| self.claim(Unit::Micros(unit)))?;
            } else if quantity.fraction == 0.0 && scanner.eat(b'-') {
                let months = scanner.number()?;
                self.overflowed |= months > 11;
                self.add(quantity, Unit::Years(1))?;
                self.add(Quantity { whole: sign * months, fraction: 0.0 }, Unit::Month)?;
            } else {
                self.add(quantity, read_unit(scanner)?)?;
            }
        }
        Some(())
    }

    fn read_iso(&mut self, scanner: &mut Scanner<'_>) -> Option<()> {
        let mut in_time = false;
        while scanner.peek().is_some() {
            in_time |= scanner.eat(b'T');
            let sign = scanner.sign();
            let quantity = Quantity::read(sign, scanner)?;
            let unit = match (scanner.advance()?, in_time) {
                (b'Y', false) => Unit::Years(1),
                (b'M', false) => Unit::Month,
                (b'W', false) => Unit::Days(7),
                (b'D', false) => Unit::Days(1),
                (b'H', true) => Unit::Micros(HOUR),
                (b'M', true) => Unit::Micros(MINUTE),
                (b'S', true) => Unit::Micros(SECOND),
                _ => return None,
            };
            self.add(quantity, unit)?;
        }
        Some(())
    }

    /// A fraction of a year rounds to months. Other fractions spill into smaller units, with 30 days to a month.
    fn add(&mut self, quantity: Quantity, unit: Unit) -> Option<()> {
        let whole = |size: i64| i128::from(quantity.whole) * i128::from(size);
        let fraction = |size: i64| quantity.fraction * size as f64;
        let rounded = |size: i64| whole(size) + fraction(size).round_ties_even() as i128;
        let (months, days, micros, spilt_days) = match unit {
            Unit::Years(years) => (rounded(12 * years), 0, 0, 0.0),
            Unit::Month => (whole(1), 0, 0, fraction(30)),
            Unit::Days(days) => (0, whole(days), 0, fraction(days)),
            Unit::Micros(micros) => (0, 0, rounded(micros), 0.0),
        };
        self.months += months;
        self.days += days + spilt_days as i128;
        self.micros += micros + (spilt_days.fract() * DAY as f64).round_ties_even() as i128;
        self.claim(unit)
    }

    /// Fails if the unit has come before.
    fn claim(&mut self, unit: Unit) -> Option<()> {
        let bit: u16 = 1 << UNITS.iter().position(|(known, _)| *known == unit)?;
        let is_new = self.units_seen & bit == 0;
        self.units_seen |= bit;
        is_new.then_some(())
    }
}

/// A number with no unit is seconds at the end, and days before a clock.
fn read_unit(scanner: &mut Scanner<'_>) -> Option<Unit> {
    scanner.skip_blanks();
    if scanner.rest.is_empty() || is_one_of(scanner.rest, &["ago"]) {
        return Some(Unit::Micros(SECOND));
    }
    match scanner.word() {
        [] => scanner.rest.contains(&b':').then_some(Unit::Days(1)),
        word => UNITS.iter().find(|(_, spellings)| is_one_of(word, spellings)).map(|(unit, _)| *unit),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_and_writes_as_postgresql_does() {
        for (input, output) in [
            ("-1 mon 1 day -01:00", "-1 mons +1 day -01:00:00"),
            ("-1 day 2 hours ago", "1 day -02:00:00"),
            ("1.55 mon", "1 mon 16 days 12:00:00"),
            ("-1-2 3 4:05", "-1 years -2 mons +3 days 04:05:00"),
            ("P1Y2M3DT4H5M6.5S", "1 year 2 mons 3 days 04:05:06.5"),
            ("1:30.5", "00:01:30.5"),
            ("0", "00:00:00"),
        ] {
            let mut out = Vec::new();
            write_text(parse(input.as_bytes()).unwrap(), &mut out);
            assert_eq!(String::from_utf8(out).unwrap(), output, "{input}");
        }
    }
}
