//! Builds a result from a list of values, a column at a time.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Int64Array, IntervalMonthDayNanoArray, RecordBatch, StringViewArray, TimestampMicrosecondArray,
    UInt32Array, new_null_array,
};
use arrow::compute::take;
use arrow::datatypes::{DataType, IntervalMonthDayNano};
use postgres_types::Type;

use super::datum::{self, Datum};
use super::pg_catalog::types::PgType;
use crate::error::{Error, Result};
use crate::sql::DATABASE;
use crate::types::{self, TEXT, Zone};

pub struct Listing<'r, R> {
    rows: &'r [R],
    columns: Vec<Result<(String, ArrayRef, bool)>>,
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

    pub fn column<D: Into<Datum>>(self, name: &str, data_type: DataType, value: impl Fn(&'r R) -> D) -> Self {
        let values: Vec<Datum> = self.rows.iter().map(|row| value(row).into()).collect();
        self.try_with(name, datum::column(&values, &data_type))
    }

    /// The three columns by which `information_schema` names an object, from its schema and its name.
    pub fn qualified(self, kind: &str, object: impl Fn(&'r R) -> (&'r String, &'r String)) -> Self {
        self.column(&format!("{kind}_catalog"), TEXT, |_| DATABASE)
            .column(&format!("{kind}_schema"), TEXT, |row| object(row).0)
            .column(&format!("{kind}_name"), TEXT, |row| object(row).1)
    }

    /// Columns that are the same in every row, as `name type = value, ...`. One with no `=` is NULL.
    pub fn fixed(self, columns: &str) -> Self {
        columns.split(',').fold(self, |listing, column| {
            let (head, value) =
                column.split_once('=').map_or((column, None), |(head, value)| (head, Some(value.trim())));
            let (name, type_name) = head.trim().split_once(' ').unwrap_or_default();
            let values = repeated(type_name, value, listing.rows.len());
            listing.try_with(name, values)
        })
    }

    fn with(self, name: &str, values: ArrayRef) -> Self {
        self.try_with(name, Ok(values))
    }

    fn try_with(mut self, name: &str, values: Result<ArrayRef>) -> Self {
        self.columns.push(values.map(|values| (name.to_owned(), values, true)));
        self
    }

    pub fn finish(self) -> Result<RecordBatch> {
        Ok(RecordBatch::try_from_iter_with_nullable(self.columns.into_iter().collect::<Result<Vec<_>>>()?)?)
    }
}

fn repeated(type_name: &str, value: Option<&str>, rows: usize) -> Result<ArrayRef> {
    let data_type = PgType::by_name(type_name).and_then(|known| types::from_pg_type(&Type::from_oid(known.oid)?));
    let data_type = data_type.ok_or_else(|| Error::internal(format_args!("no type \"{type_name}\"")))?;
    let Some(value) = value else { return Ok(new_null_array(&data_type, rows)) };
    let text: ArrayRef = Arc::new(StringViewArray::from_iter_values([value]));
    Ok(take(types::cast(&text, &data_type, Zone::UTC)?.as_ref(), &UInt32Array::from(vec![0_u32; rows]), None)?)
}
