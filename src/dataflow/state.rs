//! The Delta tables that refreshes keep for themselves. They commit with the dataflow's own, and no name leads to them.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use datafusion::logical_expr::LogicalPlan;
use lakewire_catalog::{Id, STATE_SCHEMA};

use super::plans;
use crate::error::Result;
use crate::lake::{Definition, NewColumn};
use crate::query::{Query, Target};
use crate::tables::Tables;

/// Up to this size a table is as quick to write again as to mark.
const REWRITTEN_ROWS: u64 = 100_000;

/// An empty table, in the place of `earlier` if there is one.
pub async fn make(tables: &mut Tables<'_>, earlier: Option<Id>, name: &str, types: Vec<DataType>) -> Result<Target> {
    let column =
        |(place, data_type)| NewColumn { name: format!("c{place}"), data_type, nullable: true, max_length: None };
    let properties =
        [("delta.enableDeletionVectors", "true"), ("delta.deletedFileRetentionDuration", "interval 1 hours")];
    let definition = Definition {
        columns: types.into_iter().enumerate().map(column).collect(),
        partition_by: Vec::new(),
        properties: HashMap::from(properties.map(|(key, value)| (key.into(), value.into()))),
    };
    let id = match earlier {
        Some(id) => tables.transaction.replace_table(id, &definition).await.map(|()| id)?,
        None => tables.transaction.create_table(STATE_SCHEMA, name, &definition)?,
    };
    tables.target(id).await
}

pub fn types_of(rows: &LogicalPlan) -> Vec<DataType> {
    rows.schema().fields().iter().map(|field| field.data_type().clone()).collect()
}

pub fn rows(table: &Target) -> Result<LogicalPlan> {
    let all: Vec<usize> = (0..table.columns().len()).collect();
    plans::pick(Query::stored(table.snapshot.file_set(), &all)?.plan, all)
}

/// Gives the table without the rows that have these ids.
pub async fn delete(tables: &mut Tables<'_>, table: &Target, ids: &[i64]) -> Result<Target> {
    let is_large = table.snapshot.row_count().is_none_or(|rows| rows > REWRITTEN_ROWS);
    tables.delete(table, ids, is_large).await?;
    tables.target(table.relation.id).await
}
