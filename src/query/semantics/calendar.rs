//! PostgreSQL's arithmetic on single dates, timestamps and intervals. Times are microseconds since 1970.

use arrow::datatypes::IntervalMonthDayNano as Interval;
use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveDateTime, NaiveTime};

use crate::error::{Error, Result, SqlState};
use crate::types::Zone;

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
/// From PostgreSQL's first day, in 4714 BC, to near the last that chrono knows.
const DAYS: std::ops::Range<i64> = -2_440_588..95_000_000;

pub fn in_range(micros: i64) -> Result<i64> {
    if DAYS.contains(&micros.div_euclid(DAY)) { Ok(micros) } else { Err(out_of_range("timestamp")) }
}

pub fn date(days: i64) -> Result<i32> {
    if DAYS.contains(&days) { Ok(days as i32) } else { Err(out_of_range("date")) }
}

pub fn civil(micros: i64) -> Result<NaiveDateTime> {
    DateTime::from_timestamp_micros(micros).map(|time| time.naive_utc()).ok_or_else(|| out_of_range("timestamp"))
}

pub fn midnight(date: NaiveDate) -> i64 {
    date.and_time(NaiveTime::MIN).and_utc().timestamp_micros()
}

/// The time that a clock shows: in the zone for a timestamp with time zone, and otherwise as it is.
pub fn local(micros: i64, zone: Option<Zone>) -> Result<i64> {
    in_range(micros).map(|micros| zone.map_or(micros, |zone| zone.to_local(micros)))
}

pub fn from_local(micros: i64, zone: Option<Zone>) -> Result<i64> {
    in_range(micros).map(|micros| zone.map_or(micros, |zone| zone.to_utc(micros)))
}

pub fn make_date(year: i32, month: i32, day: i32) -> Result<NaiveDate> {
    // There is no year 0, so -1 is the year before 1.
    let date = NaiveDate::from_ymd_opt(year + i32::from(year < 0), month as u32, day as u32).filter(|_| year != 0);
    date.ok_or_else(|| field_overflow(format!("date field value out of range: {year}-{month:02}-{day:02}")))
}

pub fn make_time(hour: i32, minute: i32, second: f64) -> Result<i64> {
    let is_valid = (0..=24).contains(&hour) && (0..60).contains(&minute) && (0.0..=60.0).contains(&second);
    is_valid
        .then(|| i64::from(hour) * HOUR + i64::from(minute) * MINUTE + (second * 1e6).round_ties_even() as i64)
        .filter(|micros| *micros <= DAY)
        .ok_or_else(|| field_overflow(format!("time field value out of range: {hour}:{minute:02}:{second:02}")))
}

/// Months and days move the local calendar, and the rest is elapsed time.
pub fn add(mut micros: i64, interval: Interval, zone: Option<Zone>) -> Result<i64> {
    let overflow = || out_of_range("timestamp");
    if interval.months != 0 {
        let (time, months) = (civil(local(micros, zone)?)?, Months::new(interval.months.unsigned_abs()));
        let moved = if interval.months > 0 { time.checked_add_months(months) } else { time.checked_sub_months(months) };
        micros = from_local(moved.ok_or_else(overflow)?.and_utc().timestamp_micros(), zone)?;
    }
    if interval.days != 0 {
        let days = i64::from(interval.days).checked_mul(DAY).ok_or_else(overflow)?;
        micros = from_local(local(micros, zone)?.saturating_add(days), zone)?;
    }
    in_range(micros.saturating_add(time_of(interval)))
}

/// `later - earlier` in whole months, then days, then time. Days are borrowed from the earlier one's month.
pub fn age(later: i64, earlier: i64) -> Result<Interval> {
    if later < earlier {
        return negate(age(earlier, later)?);
    }
    let (to, from) = (civil(later)?, civil(earlier)?);
    let time = later.rem_euclid(DAY) - earlier.rem_euclid(DAY);
    let days = i64::from(to.day()) - i64::from(from.day()) - i64::from(time < 0);
    let months = i64::from(to.year() - from.year()) * 12 + i64::from(to.month()) - i64::from(from.month());
    let borrowed = i64::from(days < 0);
    interval(months - borrowed, days + borrowed * i64::from(from.date().num_days_in_month()), time.rem_euclid(DAY))
}

pub fn interval(months: i64, days: i64, micros: i64) -> Result<Interval> {
    match (i32::try_from(months), i32::try_from(days), micros.checked_mul(1000)) {
        (Ok(months), Ok(days), Some(nanoseconds)) => Ok(Interval::new(months, days, nanoseconds)),
        _ => Err(out_of_range("interval")),
    }
}

/// Months, days and microseconds.
pub fn parts(interval: Interval) -> (i64, i64, i64) {
    (interval.months.into(), interval.days.into(), time_of(interval))
}

pub fn time_of(interval: Interval) -> i64 {
    interval.nanoseconds / 1000
}

pub fn negate(value: Interval) -> Result<Interval> {
    let (months, days, micros) = parts(value);
    interval(-months, -days, -micros)
}

pub fn sum(a: Interval, b: Interval) -> Result<Interval> {
    let (a, b) = (parts(a), parts(b));
    interval(a.0 + b.0, a.1 + b.1, a.2 + b.2)
}

/// Multiplies or divides each part. Fractions of months spill into days, and fractions of days into time.
pub fn scale(value: Interval, apply: impl Fn(f64) -> f64) -> Result<Interval> {
    let round = |x: f64| (x * 1e6).round_ties_even() / 1e6;
    let (months, days) = (apply(value.months.into()), apply(value.days.into()));
    let spilled_days = round(months.fract() * 30.0);
    let spilled_seconds = round((days.fract() + spilled_days.fract()) * 86_400.0);
    let micros = (apply(time_of(value) as f64) + spilled_seconds % 86_400.0 * 1e6).round_ties_even();
    if micros.is_nan() {
        return Err(out_of_range("interval"));
    }
    let days = days.trunc() + spilled_days.trunc() + (spilled_seconds / 86_400.0).trunc();
    interval(months as i64, days as i64, micros as i64)
}

/// Carries whole days out of the time, whole months out of the days, or both, and leaves those parts of one sign.
pub fn justify(value: Interval, hours: bool, days: bool) -> Result<Interval> {
    let (month_count, day_count, micros) = parts(value);
    match (hours, days) {
        (true, true) => {
            let (days, micros) = (length(value) / i128::from(DAY), length(value) % i128::from(DAY));
            interval(days as i64 / 30, days as i64 % 30, micros as i64)
        }
        (true, false) => {
            let total = i128::from(day_count) * i128::from(DAY) + i128::from(micros);
            interval(month_count, (total / i128::from(DAY)) as i64, (total % i128::from(DAY)) as i64)
        }
        (false, _) => interval((month_count * 30 + day_count) / 30, (month_count * 30 + day_count) % 30, micros),
    }
}

/// The microseconds by which intervals compare: a month is 30 days, and a day 24 hours.
pub fn length(value: Interval) -> i128 {
    let (months, days, micros) = parts(value);
    i128::from(months * 30 + days) * i128::from(DAY) + i128::from(micros)
}

/// The one spelling of an interval's length that Arrow orders rightly: days, and less than a day.
pub fn normalize(value: Interval) -> Result<Interval> {
    let (months, days, micros) = parts(value);
    interval(0, months * 30 + days + micros.div_euclid(DAY), micros.rem_euclid(DAY))
}

pub fn out_of_range(what: &str) -> Error {
    field_overflow(format!("{what} out of range"))
}

pub fn field_overflow(message: String) -> Error {
    Error::new(SqlState::DATETIME_FIELD_OVERFLOW, message)
}
