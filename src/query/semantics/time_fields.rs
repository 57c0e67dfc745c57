//! `extract`, `date_part` and `date_trunc`: the named fields of dates, times and intervals.

use arrow::datatypes::DataType::{Date32, Decimal128, Float64, Time64, Timestamp};
use arrow::datatypes::{ArrowNativeType, DataType, IntervalMonthDayNano as Interval};
use chrono::{Datelike, NaiveDate};

use super::Typed;
use super::calendar::{self, DAY, HOUR, MINUTE, SECOND};
use super::call::Call;
use super::time::timestamp_type;
use crate::error::{Error, Result, SqlState};
use crate::types::{self, INTERVAL, NUMERIC, TEXT, TIME, TIMESTAMP, Zone, timestamptz};

const DAYS_FROM_YEAR_1_TO_1970: i32 = 719_163;

pub fn extract(call: Call) -> Result<Typed> {
    let from = call.type_of(1)?;
    if !from.is_temporal() {
        return Err(call.undefined());
    }
    let call = call.taking(&[TEXT, from.clone()])?;
    let Some(unit) = unit_of(&call)? else { return Typed::null_of(&NUMERIC) };
    // Seconds and milliseconds are microseconds with the point moved.
    let returns = match unit {
        "epoch" => Decimal128(24, if from == Date32 { 0 } else { 6 }),
        "second" => Decimal128(8, 6),
        "millisecond" => Decimal128(8, 3),
        _ => Decimal128(10, 0),
    };
    let zone = call.semantics.zone_of(&from);
    let (of_date, of_time) = (date_field(unit), time_field(unit));
    match (&from, unit, of_date, of_time, zone) {
        (Date32, "epoch", ..) => field(call, returns, |days: i32| Ok(i64::from(calendar::date(days.into())?) * 86_400)),
        (Date32, _, Some(of_date), ..) => field(call, returns, move |days: i32| day(days.into()).map(of_date)),
        (Timestamp(..) | Time64(_), "epoch", ..) => field(call, returns, calendar::in_range),
        (Timestamp(..), _, Some(of_date), ..) => {
            field(call, returns, move |time: i64| day(calendar::local(time, zone)?.div_euclid(DAY)).map(of_date))
        }
        (Timestamp(..), _, _, Some(of_time), _) => {
            field(call, returns, move |time: i64| Ok(of_time(calendar::local(time, zone)?.rem_euclid(DAY))))
        }
        (_, "timezone" | "timezone_hour" | "timezone_minute", _, _, Some(_)) => {
            let of_offset = time_field(unit.trim_start_matches("timezone_")).unwrap_or(|offset| offset / SECOND);
            field(call, returns, move |time: i64| Ok(of_offset(calendar::local(time, zone)? - time)))
        }
        (Time64(_), _, _, Some(of_time), _) => field(call, returns, move |time: i64| Ok(of_time(time))),
        (DataType::Interval(_), "epoch", ..) => field(call, returns, |value: Interval| {
            // Here a whole year has 365.25 days rather than 360.
            Ok(calendar::length(value) + i128::from(value.months / 12) * i128::from(5 * DAY + 6 * HOUR))
        }),
        (DataType::Interval(_), _, _, Some(of_time), _) => {
            field(call, returns, move |value: Interval| Ok(of_time(calendar::time_of(value))))
        }
        (DataType::Interval(_), ..) => {
            let of_interval = interval_field(unit).ok_or_else(|| unsupported(unit, &from))?;
            field(call, returns, move |value: Interval| Ok(of_interval(value)))
        }
        _ => Err(unsupported(unit, &from)),
    }
}

pub fn date_part(mut call: Call) -> Result<Typed> {
    let semantics = call.semantics;
    if call.type_of(1)? == Date32 && unit_of(&call)?.and_then(date_field).is_none() {
        call = call.taking(&[TEXT, TIMESTAMP])?;
    }
    semantics.convert(extract(call)?, &Float64)
}

pub fn truncate(mut call: Call) -> Result<Typed> {
    if [INTERVAL, TIME].contains(&call.type_of(1)?) {
        return truncate_interval(call);
    }
    let (returns, zone) = if call.args.len() == 3 {
        call = call.taking(&[TEXT, timestamptz(), TEXT])?;
        let Some(Some(name)) = call.constant(2, "a time zone")?.try_as_str() else {
            return Typed::null_of(&timestamptz());
        };
        (timestamptz(), Some(Zone::lookup(name)?))
    } else {
        let returns = timestamp_type(std::slice::from_ref(call.arg(1)?));
        call = call.taking(&[TEXT, returns.clone()])?;
        let zone = call.semantics.zone_of(&returns);
        (returns, zone)
    };
    let Some(unit) = unit_of(&call)? else { return Typed::null_of(&returns) };
    if let Some(step) = micros_in(unit) {
        // The offset stays, so that the hour which autumn repeats is not merged with the one before it.
        return call.returning(returns, move |a| {
            let time = a.values::<i64>(1);
            a.map(|row| calendar::local(time(row), zone).map(|local| time(row) - local.rem_euclid(step)))
        });
    }
    let first_day: fn(NaiveDate) -> Option<NaiveDate> = match unit {
        "day" => Some,
        "week" => |date| date.week(chrono::Weekday::Mon).checked_first_day(),
        "month" => |date| date.with_day(1),
        "quarter" => |date| NaiveDate::from_ymd_opt(date.year(), date.month0() / 3 * 3 + 1, 1),
        "year" => |date| date.with_ordinal(1),
        "decade" => |date| NaiveDate::from_yo_opt(date.year().div_euclid(10) * 10, 1),
        "century" => |date| NaiveDate::from_yo_opt((date.year() - 1).div_euclid(100) * 100 + 1, 1),
        "millennium" => |date| NaiveDate::from_yo_opt((date.year() - 1).div_euclid(1000) * 1000 + 1, 1),
        _ => return Err(unsupported(unit, &returns)),
    };
    call.returning(returns, move |a| {
        let time = a.values::<i64>(1);
        a.map(|row| {
            let first = first_day(day(calendar::local(time(row), zone)?.div_euclid(DAY))?);
            calendar::from_local(calendar::midnight(first.ok_or_else(|| calendar::out_of_range("timestamp"))?), zone)
        })
    })
}

fn truncate_interval(mut call: Call) -> Result<Typed> {
    call.args[1] = call.semantics.convert(call.args[1].clone(), &INTERVAL)?;
    let call = call.taking(&[TEXT, INTERVAL])?;
    let Some(unit) = unit_of(&call)? else { return Typed::null_of(&INTERVAL) };
    // The steps of months, days and time. No value reaches the largest, so that one clears its part.
    let steps = match (unit, micros_in(unit)) {
        (_, Some(step)) => (1, 1, step),
        ("day", _) => (1, 1, i64::MAX),
        ("month", _) => (1, i64::MAX, i64::MAX),
        ("quarter", _) => (3, i64::MAX, i64::MAX),
        ("year", _) => (12, i64::MAX, i64::MAX),
        ("decade", _) => (120, i64::MAX, i64::MAX),
        ("century", _) => (1200, i64::MAX, i64::MAX),
        ("millennium", _) => (12_000, i64::MAX, i64::MAX),
        _ => return Err(unsupported(unit, &INTERVAL)),
    };
    call.returning(INTERVAL, move |a| {
        let value = a.values::<Interval>(1);
        a.map(|row| {
            let (months, days, micros) = calendar::parts(value(row));
            calendar::interval(months - months % steps.0, days - days % steps.1, micros - micros % steps.2)
        })
    })
}

/// For the units that are shorter than a day.
fn micros_in(unit: &str) -> Option<i64> {
    match unit {
        "microsecond" => Some(1),
        "millisecond" => Some(1000),
        "second" => Some(SECOND),
        "minute" => Some(MINUTE),
        "hour" => Some(HOUR),
        _ => None,
    }
}

fn field<A: ArrowNativeType, N: Into<i128> + 'static>(
    call: Call,
    returns: DataType,
    read: impl Fn(A) -> Result<N> + Send + Sync + 'static,
) -> Result<Typed> {
    call.returning(returns, move |a| {
        let value = a.values::<A>(1);
        a.map::<i128>(|row| read(value(row)).map(Into::into))
    })
}

fn date_field(unit: &str) -> Option<fn(NaiveDate) -> i32> {
    let read: fn(NaiveDate) -> i32 = match unit {
        "day" => |date| date.day() as i32,
        "week" => |date| date.iso_week().week() as i32,
        "month" => |date| date.month() as i32,
        "quarter" => |date| date.month0() as i32 / 3 + 1,
        "year" => |date| skip_zero(date.year()),
        "isoyear" => |date| skip_zero(date.iso_week().year()),
        "decade" => |date| date.year().div_euclid(10),
        "century" => |date| skip_zero((date.year() + 99).div_euclid(100)),
        "millennium" => |date| skip_zero((date.year() + 999).div_euclid(1000)),
        "dow" => |date| date.weekday().num_days_from_sunday() as i32,
        "isodow" => |date| date.weekday().number_from_monday() as i32,
        "doy" => |date| date.ordinal() as i32,
        _ => return None,
    };
    Some(read)
}

fn time_field(unit: &str) -> Option<fn(i64) -> i64> {
    let read: fn(i64) -> i64 = match unit {
        "microsecond" | "millisecond" | "second" => |time| time % MINUTE,
        "minute" => |time| time / MINUTE % 60,
        "hour" => |time| time / HOUR,
        _ => return None,
    };
    Some(read)
}

fn interval_field(unit: &str) -> Option<fn(Interval) -> i32> {
    let read: fn(Interval) -> i32 = match unit {
        "day" => |value| value.days,
        "month" => |value| value.months % 12,
        "quarter" => |value| value.months % 12 / 3 + 1,
        "year" => |value| value.months / 12,
        "decade" => |value| value.months / 120,
        "century" => |value| value.months / 1200,
        "millennium" => |value| value.months / 12_000,
        _ => return None,
    };
    Some(read)
}

/// Years, centuries and millennia go from -1 to 1.
fn skip_zero(count: i32) -> i32 {
    count - i32::from(count <= 0)
}

fn day(days: i64) -> Result<NaiveDate> {
    NaiveDate::from_num_days_from_ce_opt(calendar::date(days)? + DAYS_FROM_YEAR_1_TO_1970)
        .ok_or_else(|| calendar::out_of_range("date"))
}

/// The first argument in its usual spelling, or `None` if it is NULL.
fn unit_of(call: &Call) -> Result<Option<&'static str>> {
    const SPELLINGS: &str = "microsecond microseconds us usec usecs, millisecond milliseconds ms msec msecs, \
        second seconds s sec secs, minute minutes m min mins, hour hours h hr hrs, day days d, week weeks w, \
        month months mon mons, quarter qtr, year years y yr yrs, decade decades, century centuries, \
        millennium millennia, isoyear, dow, isodow, doy, epoch, timezone, timezone_hour, timezone_minute";
    let Some(Some(written)) = call.constant(0, "a unit")?.try_as_str() else { return Ok(None) };
    match SPELLINGS.split(", ").find(|names| names.split(' ').any(|name| name.eq_ignore_ascii_case(written))) {
        Some(names) => Ok(names.split(' ').next()),
        None => {
            let message = format!("unit \"{written}\" not recognized for type {}", call.arg(1)?.type_name());
            Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message))
        }
    }
}

fn unsupported(unit: &str, data_type: &DataType) -> Error {
    let message = format!("unit \"{unit}\" not supported for type {}", types::name(data_type));
    Error::new(SqlState::FEATURE_NOT_SUPPORTED, message)
}
