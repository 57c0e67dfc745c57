//! Dates, times and timestamps: their text output, and their binary forms.

use std::ops::Range;

use super::calendar::{BINARY_EPOCH, DATES, DAY, HOUR, MINUTE, SECOND, TIMESTAMPS, civil_from_days};
use super::exactly;
use super::number::write_integer;
use crate::error::{Error, Result, SqlState};

pub fn write_date(days: i32, out: &mut Vec<u8>) {
    write_day(days.into(), out, |_| {});
}

pub fn write_timestamp(micros: i64, out: &mut Vec<u8>) {
    write_wall_clock(micros, None, out);
}

/// `offset` is in microseconds east of UTC.
pub fn write_timestamptz(utc_micros: i64, offset: i64, out: &mut Vec<u8>) {
    write_wall_clock(utc_micros.saturating_add(offset), Some(offset), out);
}

/// `hh:mm:ss` and any fraction, without a sign. An interval may have more than 24 hours.
pub fn write_time(micros: i64, out: &mut Vec<u8>) {
    let micros = micros.saturating_abs();
    let hours = micros / HOUR;
    if hours > 99 {
        write_integer(hours / 100, out);
    }
    let (h, m, s) = (pair(hours % 100), pair(micros / MINUTE % 60), pair(micros / SECOND % 60));
    out.extend_from_slice(&[h[0], h[1], b':', m[0], m[1], b':', s[0], s[1]]);
    let fraction = micros % SECOND;
    if fraction != 0 {
        out.push(b'.');
        out.extend_from_slice([fraction / 10_000, fraction / 100 % 100, fraction % 100].map(pair).as_flattened());
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

/// `+hh`, then minutes and seconds if it has them.
pub fn write_offset(offset: i64, out: &mut Vec<u8>) {
    out.push(if offset < 0 { b'-' } else { b'+' });
    let offset = offset.abs();
    out.extend_from_slice(&pair(offset / HOUR));
    for (larger, unit) in [(HOUR, MINUTE), (MINUTE, SECOND)] {
        if offset % larger != 0 {
            out.push(b':');
            out.extend_from_slice(&pair(offset % larger / unit));
        }
    }
}

fn write_wall_clock(micros: i64, offset: Option<i64>, out: &mut Vec<u8>) {
    write_day(micros.div_euclid(DAY), out, |out| {
        out.push(b' ');
        write_time(micros.rem_euclid(DAY), out);
        if let Some(offset) = offset {
            write_offset(offset, out);
        }
    });
}

/// The date, then whatever `time` adds, then the era.
#[inline]
fn write_day(days: i64, out: &mut Vec<u8>, time: impl FnOnce(&mut Vec<u8>)) {
    let (signed_year, month, day) = civil_from_days(days);
    let year = if signed_year > 0 { signed_year } else { 1 - signed_year };
    if year > 9999 {
        write_integer(year / 10_000, out);
    }
    let (c, y, m, d) = (pair(year / 100 % 100), pair(year % 100), pair(month.into()), pair(day.into()));
    out.extend_from_slice(&[c[0], c[1], y[0], y[1], b'-', m[0], m[1], b'-', d[0], d[1]]);
    time(out);
    if signed_year <= 0 {
        out.extend_from_slice(b" BC");
    }
}

/// The two digits of a number below 100.
#[inline]
fn pair(number: i64) -> [u8; 2] {
    [b'0' + number as u8 / 10, b'0' + number as u8 % 10]
}

pub fn write_binary_date(days: i32, out: &mut Vec<u8>) {
    out.extend_from_slice(&days.saturating_sub(BINARY_EPOCH as i32).to_be_bytes());
}

pub fn write_binary_timestamp(micros: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(&micros.saturating_sub(BINARY_EPOCH * DAY).to_be_bytes());
}

pub fn read_binary_date(bytes: &[u8]) -> Result<i32> {
    let days = i64::from(i32::from_be_bytes(exactly(bytes)?)) + BINARY_EPOCH;
    within(days, DATES, "date").map(|days| days as i32)
}

pub fn read_binary_timestamp(bytes: &[u8]) -> Result<i64> {
    check_timestamp(i64::from_be_bytes(exactly(bytes)?).saturating_add(BINARY_EPOCH * DAY))
}

pub fn read_binary_time(bytes: &[u8]) -> Result<i64> {
    within(i64::from_be_bytes(exactly(bytes)?), 0..DAY + 1, "time")
}

pub fn check_timestamp(micros: i64) -> Result<i64> {
    within(micros, TIMESTAMPS, "timestamp")
}

fn within(value: i64, range: Range<i64>, type_name: &str) -> Result<i64> {
    if range.contains(&value) {
        return Ok(value);
    }
    Err(Error::new(SqlState::DATETIME_FIELD_OVERFLOW, format!("{type_name} out of range")))
}
