//! Builds a result from a list of values, a column at a time.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Int64Array, IntervalMonthDayNanoArray, RecordBatch, StringViewArray, TimestampMicrosecondArray,
};
use arrow::datatypes::IntervalMonthDayNano;

use crate::error::Result;

pub struct Listing<'r, R> {
    rows: &'r [R],
    columns: Vec<(String, ArrayRef, bool)>,
}

impl<'r, R> Listing<'r, R> {
    pub fn of(rows: &'r [R]) -> Self {
        Self { rows, columns: Vec::new() }
    }

    pub fn text<T: AsRef<str>>(self, name: &str, value: impl Fn(&'r R) -> Option<T>) -> Self {
        let values: StringViewArray = self.rows.iter().map(value).collect();
        self.with(name, Arc::new(values))
    }

    pub fn bigint(self, name: &str, value: impl Fn(&R) -> Option<i64>) -> Self {
        let values: Int64Array = self.rows.iter().map(value).collect();
        self.with(name, Arc::new(values))
    }

    pub fn timestamp(self, name: &str, micros: impl Fn(&R) -> Option<i64>) -> Self {
        let values: TimestampMicrosecondArray = self.rows.iter().map(micros).collect();
        self.with(name, Arc::new(values.with_timezone("UTC")))
    }

    pub fn interval(self, name: &str, micros: impl Fn(&R) -> Option<i64>) -> Self {
        let interval = |row| Some(IntervalMonthDayNano::new(0, 0, micros(row)?.saturating_mul(1000)));
        let values: IntervalMonthDayNanoArray = self.rows.iter().map(interval).collect();
        self.with(name, Arc::new(values))
    }

    fn with(mut self, name: &str, values: ArrayRef) -> Self {
        self.columns.push((name.into(), values, true));
        self
    }

    pub fn finish(self) -> Result<RecordBatch> {
        Ok(RecordBatch::try_from_iter_with_nullable(self.columns)?)
    }
}
