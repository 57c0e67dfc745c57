//! The checks that every written row passes: NOT NULL, the length of a `varchar`, and the caller's own.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringViewArray};
use arrow::datatypes::SchemaRef;
use itertools::Itertools;

use super::RowCheck;
use crate::error::{Error, Result, SqlState};
use crate::lake::layout::{Column, Layout, Members, convert};
use crate::types;

pub(super) struct Constraints {
    table: String,
    layout: Arc<Layout>,
    schema: SchemaRef,
    check: Option<RowCheck>,
}

impl Constraints {
    pub fn new(table: &str, layout: Arc<Layout>, check: Option<RowCheck>) -> Self {
        Self { table: table.to_owned(), schema: layout.schema(), layout, check }
    }

    /// The batch's columns as they are to be stored. Only those that a check reads are converted here.
    pub fn admit(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        if batch.num_columns() != self.layout.columns.len() {
            return Err(Error::internal(format!("the rows do not have the columns of table \"{}\"", self.table)));
        }
        let mut admitted = Vec::with_capacity(batch.num_columns());
        for (column, array) in self.layout.columns.iter().zip(batch.columns()) {
            if !column.nullable && array.logical_null_count() > 0 {
                return Err(self.null_violation(column, array, batch));
            }
            let logical = || convert(array, &column.data_type, Members::InOrder);
            admitted.push(match column.max_length {
                Some(limit) => fit_length(logical()?, limit as usize, column)?,
                None if self.check.is_some() => logical()?,
                None => array.clone(),
            });
        }
        if let Some(check) = &self.check {
            check(&RecordBatch::try_new(self.schema.clone(), admitted.clone())?)?;
        }
        Ok(admitted)
    }

    fn null_violation(&self, column: &Column, array: &ArrayRef, batch: &RecordBatch) -> Error {
        let row = array.logical_nulls().and_then(|nulls| nulls.iter().position(|valid| !valid)).unwrap_or(0);
        let values = batch.columns().iter().map(|values| types::text_of(values, row)).join(", ");
        let (column, table) = (&column.name, &self.table);
        let message = format!("null value in column \"{column}\" of relation \"{table}\" violates not-null constraint");
        Error::new(SqlState::NOT_NULL_VIOLATION, message).detail(format!("Failing row contains ({values})."))
    }
}

/// As in PostgreSQL, a longer string is an error unless all that is too much is spaces, which are cut off.
fn fit_length(array: ArrayRef, limit: usize, column: &Column) -> Result<ArrayRef> {
    let excess = |text: &str| if text.len() <= limit { None } else { text.char_indices().nth(limit).map(|(at, _)| at) };
    let Some(strings) = array.as_string_view_opt() else { return Ok(array) };
    if strings.iter().flatten().all(|text| excess(text).is_none()) {
        return Ok(array);
    }
    let mut fitted = Vec::with_capacity(strings.len());
    for text in strings {
        let parts = text.map(|text| text.split_at(excess(text).unwrap_or(text.len())));
        if parts.is_some_and(|(_, rest)| rest.bytes().any(|byte| byte != b' ')) {
            let message = format!("value too long for type character varying({limit})");
            return Err(Error::new(SqlState::STRING_DATA_RIGHT_TRUNCATION, message)
                .detail(format!("The value is for column \"{}\".", column.name)));
        }
        fitted.push(parts.map(|(kept, _)| kept));
    }
    Ok(Arc::new(StringViewArray::from(fitted)))
}
