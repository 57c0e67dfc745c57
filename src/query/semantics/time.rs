//! Operators and functions on dates, times and intervals.

use arrow::array::BooleanArray;
use arrow::datatypes::DataType::{Boolean, Date32, Float64, Int16, Int32, Int64, Time64, Timestamp};
use arrow::datatypes::{DataType, IntervalMonthDayNano as Interval};
use datafusion::common::ScalarValue;

use super::arguments::{Arguments, Memo};
use super::calendar::{self, DAY, HOUR, MINUTE};
use super::call::{Call, Table};
use super::cast::wider;
use super::math::division_by_zero;
use super::operators::Arithmetic;
use super::{Semantics, Typed, date_format, date_parse, number_format, number_parse, time_fields};
use crate::error::{Error, Result};
use crate::types::{INTERVAL, TEXT, TIME, TIMESTAMP, Zone, timestamptz};

/// The functions that read the start of the transaction.
pub const CLOCKS: Table = &[
    ("now current_timestamp transaction_timestamp", |c| clock(c, &timestamptz())),
    ("localtimestamp", |c| clock(c, &TIMESTAMP)),
    ("current_date", |c| clock(c, &Date32)),
    ("localtime", |c| clock(c, &TIME)),
];

pub const FUNCTIONS: Table = &[
    ("extract", time_fields::extract),
    ("date_part", time_fields::date_part),
    ("date_trunc", time_fields::truncate),
    ("date", |c| c.exactly().and_then(|[value]| c.semantics.convert(value, &Date32))),
    ("age", age),
    ("timezone", at_time_zone),
    ("date_bin", date_bin),
    ("make_date", |c| {
        c.taking(&[Int32, Int32, Int32])?.returning(Date32, |a| {
            let day = make_day(a);
            a.map(|row| calendar::date(day(row)? / DAY))
        })
    }),
    ("make_time", |c| c.taking(&[Int32, Int32, Float64])?.returning(TIME, |a| a.map(make_time(a, 0)))),
    ("make_timestamp", make_timestamp),
    ("make_timestamptz", make_timestamptz),
    ("justify_hours", |c| justify(c, true, false)),
    ("justify_days", |c| justify(c, false, true)),
    ("justify_interval", |c| justify(c, true, true)),
    ("isfinite", is_finite),
    ("make_interval", make_interval),
    ("to_char", |c| if c.type_of(0)?.is_numeric() { number_format::to_char(c) } else { date_format::to_char(c) }),
    ("to_number", number_parse::to_number),
    ("to_date", date_parse::to_date),
    ("to_timestamp", |c| if c.args.len() == 1 { from_epoch(c) } else { date_parse::to_timestamp(c) }),
];

/// Every operator on times but the difference of two.
pub fn arithmetic(mut call: Call, op: Arithmetic) -> Result<Typed> {
    use Arithmetic::{Add, Divide, Multiply, Subtract};

    // Where the order does not matter, the operand that is moved or scaled comes first.
    let rank = |value: &Typed| match value.data_type {
        Date32 | Timestamp(..) => 0,
        Time64(_) => 1,
        DataType::Interval(_) => 2,
        _ => 3,
    };
    if matches!(op, Add | Multiply) {
        call.args.sort_by_key(rank);
    }
    let sign: i64 = if op == Subtract { -1 } else { 1 };
    let signed = move |by: Interval| if op == Subtract { calendar::negate(by) } else { Ok(by) };
    match (call.type_of(0)?, op, call.type_of(1)?) {
        (Date32, Add | Subtract, Int16 | Int32 | Int64) => call.taking(&[Date32, Int32])?.returning(Date32, move |a| {
            a.map2(|day: i32, days: i32| calendar::date(i64::from(day) + sign * i64::from(days)))
        }),
        (Date32, Add, Time64(_)) => call
            .taking(&[TIMESTAMP, TIME])?
            .returning(TIMESTAMP, |a| a.map2(|day: i64, time: i64| calendar::in_range(day.saturating_add(time)))),
        (start @ (Date32 | Timestamp(..)), Add | Subtract, DataType::Interval(_)) => {
            let returns = if start == Date32 { TIMESTAMP } else { start };
            let zone = call.semantics.zone_of(&returns);
            call.taking(&[returns.clone(), INTERVAL])?
                .returning(returns, move |a| a.map2(|time: i64, by: Interval| calendar::add(time, signed(by)?, zone)))
        }
        (Time64(_), Add | Subtract, DataType::Interval(_)) => call.returning(TIME, move |a| {
            a.map2(|time: i64, by: Interval| Ok((time + sign * calendar::time_of(by)).rem_euclid(DAY)))
        }),
        (DataType::Interval(_), Add | Subtract, DataType::Interval(_)) => {
            call.returning(INTERVAL, move |a| a.map2(|x: Interval, y: Interval| calendar::sum(x, signed(y)?)))
        }
        (DataType::Interval(_), Multiply | Divide, _) => {
            call.taking(&[INTERVAL, Float64])?.returning(INTERVAL, move |a| {
                a.map2(|value: Interval, factor: f64| match op {
                    Multiply => calendar::scale(value, |part| part * factor),
                    _ if factor == 0.0 => Err(division_by_zero()),
                    _ => calendar::scale(value, |part| part / factor),
                })
            })
        }
        _ => Err(call.undefined()),
    }
}

pub fn difference(call: Call, common: DataType) -> Result<Typed> {
    let call = call.taking(&[common.clone(), common.clone()])?;
    match common {
        Date32 => call
            .returning(Int32, |a| a.map2(|x: i32, y: i32| Ok(calendar::date(x.into())? - calendar::date(y.into())?))),
        Time64(_) => call.returning(INTERVAL, |a| a.map2(|x: i64, y: i64| calendar::interval(0, 0, x - y))),
        _ => call.returning(INTERVAL, |a| {
            a.map2(|x: i64, y: i64| {
                let micros = calendar::in_range(x)? - calendar::in_range(y)?;
                calendar::interval(0, micros / DAY, micros % DAY)
            })
        }),
    }
}

impl Semantics {
    /// The zone in which values of this type show their fields, if they have one.
    pub(super) fn zone_of(&self, data_type: &DataType) -> Option<Zone> {
        matches!(data_type, Timestamp(_, Some(_))).then_some(self.zone)
    }

    fn now_as(&self, data_type: &DataType) -> Result<Typed> {
        let now = ScalarValue::TimestampMicrosecond(Some(self.now_us), Some("UTC".into()));
        self.convert(Typed::literal(now), data_type)
    }
}

/// The kind of timestamp that a function takes these arguments as. PostgreSQL prefers the one with a time zone.
pub fn timestamp_type(args: &[Typed]) -> DataType {
    let mut typed = args.iter().filter(|arg| !arg.is_untyped()).map(|arg| &arg.data_type);
    match typed.try_fold(Date32, |all, next| wider(&all, next)) {
        Some(Timestamp(_, None)) => TIMESTAMP,
        _ => timestamptz(),
    }
}

fn clock(call: Call, returns: &DataType) -> Result<Typed> {
    call.taking(&[])?.semantics.now_as(returns)
}

fn age(mut call: Call) -> Result<Typed> {
    let common = timestamp_type(&call.args);
    if call.args.len() == 1 {
        let today = call.semantics.now_as(&Date32)?;
        call.args.insert(0, today);
    }
    let zone = call.semantics.zone_of(&common);
    call.taking(&[common.clone(), common])?.returning(INTERVAL, move |a| {
        a.map2(|x: i64, y: i64| calendar::age(calendar::local(x, zone)?, calendar::local(y, zone)?))
    })
}

fn at_time_zone(call: Call) -> Result<Typed> {
    let from = timestamp_type(std::slice::from_ref(call.arg(1)?));
    let is_local = from == TIMESTAMP;
    call.taking(&[TEXT, from])?.returning(if is_local { timestamptz() } else { TIMESTAMP }, move |a| {
        let (name, time, mut zones) = (a.text(0), a.values::<i64>(1), Memo::empty());
        a.map(|row| {
            let zone = Some(*zones.get(name(row), Zone::lookup)?);
            if is_local { calendar::from_local(time(row), zone) } else { calendar::local(time(row), zone) }
        })
    })
}

fn date_bin(call: Call) -> Result<Typed> {
    let common = timestamp_type(call.args.get(1..).unwrap_or_default());
    call.taking(&[INTERVAL, common.clone(), common.clone()])?.returning(common, |a| {
        let (stride, time, origin) = (a.values::<Interval>(0), a.values::<i64>(1), a.values::<i64>(2));
        a.map(|row| match i64::try_from(calendar::length(stride(row))) {
            Ok(length @ 1..) if stride(row).months == 0 => {
                let elapsed = calendar::in_range(time(row))? - calendar::in_range(origin(row))?;
                calendar::in_range(time(row).saturating_sub(elapsed.rem_euclid(length)))
            }
            _ => Err(calendar::field_overflow("stride must be greater than zero, without months or years".into())),
        })
    })
}

fn from_epoch(call: Call) -> Result<Typed> {
    call.taking(&[Float64])?.returning(timestamptz(), |a| a.map1(|seconds: f64| calendar::in_range(micros(seconds))))
}

/// Saturates, so that a range check catches whatever is too large or not a number.
fn micros(seconds: f64) -> i64 {
    if seconds.is_nan() { i64::MAX } else { (seconds * 1e6).round_ties_even() as i64 }
}

fn make_day(a: &Arguments) -> impl Fn(usize) -> Result<i64> {
    let (year, month, day) = (a.values::<i32>(0), a.values::<i32>(1), a.values::<i32>(2));
    move |row| calendar::make_date(year(row), month(row), day(row)).map(calendar::midnight)
}

fn make_time(a: &Arguments, first: usize) -> impl Fn(usize) -> Result<i64> {
    let (hour, minute, second) = (a.values::<i32>(first), a.values::<i32>(first + 1), a.values::<f64>(first + 2));
    move |row| calendar::make_time(hour(row), minute(row), second(row))
}

fn make_timestamp(call: Call) -> Result<Typed> {
    call.taking(&[Int32, Int32, Int32, Int32, Int32, Float64])?.returning(TIMESTAMP, |a| {
        let (day, time) = (make_day(a), make_time(a, 3));
        a.map(|row| calendar::in_range(day(row)? + time(row)?))
    })
}

fn make_timestamptz(mut call: Call) -> Result<Typed> {
    let semantics = call.semantics;
    let zone = if call.args.len() == 7 { call.args.pop() } else { None };
    let local = make_timestamp(call)?;
    let Some(zone) = zone else { return semantics.convert(local, &timestamptz()) };
    // A bare offset counts east here, and west in AT TIME ZONE.
    if !zone.constant_text().is_some_and(|name| name.starts_with(char::is_alphabetic)) {
        return Err(Error::unsupported("make_timestamptz with a zone that is not a constant name"));
    }
    semantics.function("timezone", vec![zone, local])
}

fn justify(call: Call, hours: bool, days: bool) -> Result<Typed> {
    call.taking(&[INTERVAL])?.returning(INTERVAL, move |a| a.map1(|value| calendar::justify(value, hours, days)))
}

/// No date or time here is infinite.
fn is_finite(call: Call) -> Result<Typed> {
    let [value] = call.exactly()?;
    if !value.data_type.is_temporal() {
        return Err(call.undefined());
    }
    call.returning(Boolean, |a| a.collect::<BooleanArray, bool>(|_| Ok(Some(true))))
}

fn make_interval(call: Call) -> Result<Typed> {
    let call = (0..7).fold(call, |call, position| call.or_default(position, 0_i32));
    call.taking(&[Int32, Int32, Int32, Int32, Int32, Int32, Float64])?.returning(INTERVAL, |a| {
        let (whole, seconds) = ([0, 1, 2, 3, 4, 5].map(|position| a.values::<i32>(position)), a.values::<f64>(6));
        a.map(|row| {
            let [years, months, weeks, days, hours, minutes] = whole.each_ref().map(|part| i64::from(part(row)));
            let time = (hours * HOUR + minutes * MINUTE).saturating_add(micros(seconds(row)));
            calendar::interval(years * 12 + months, weeks * 7 + days, time)
        })
    })
}
