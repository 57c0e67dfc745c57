//! A series of `timestamptz` that steps along a zone's calendar. The engine's series know only elapsed time.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListBuilder, TimestampMicrosecondBuilder};
use arrow::datatypes::IntervalMonthDayNano as Interval;

use super::arguments::Arguments;
use super::udf::Function;
use super::{Semantics, Typed, calendar};
use crate::error::{Error, Result, SqlState};
use crate::types::{list_of, timestamptz};

/// The values are held at once, and a step of days less hours may never arrive.
const MAX_VALUES: usize = 10_000_000;

impl Semantics {
    /// The series as an array, from two `timestamptz` and an interval.
    pub fn calendar_series(&self, args: Vec<Typed>) -> Typed {
        Function::new("calendar_series", list_of(timestamptz()), self.zone, series).call(args)
    }
}

fn series(a: &Arguments) -> Result<ArrayRef> {
    let (first, last, step, nulls) = (a.values::<i64>(0), a.values::<i64>(1), a.values::<Interval>(2), a.nulls());
    let mut lists = ListBuilder::new(TimestampMicrosecondBuilder::new().with_data_type(timestamptz()));
    let mut count = 0;
    for row in 0..a.rows {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            lists.append_null();
            continue;
        }
        let past_the_end = calendar::length(step(row)).cmp(&0);
        if past_the_end == Ordering::Equal {
            return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, "step size cannot equal zero"));
        }
        let mut value = first(row);
        while value.cmp(&last(row)) != past_the_end {
            count += 1;
            if count > MAX_VALUES {
                let message = format!("generate_series makes more than {MAX_VALUES} values of timestamptz at once");
                return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message).hint("Use a series of timestamp."));
            }
            lists.values().append_value(value);
            value = calendar::add(value, step(row), Some(a.zone))?;
        }
        lists.append(true);
    }
    Ok(Arc::new(lists.finish()))
}
