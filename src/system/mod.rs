//! Tables that describe the warehouse: the `sys` schema, and the results of SHOW and DESCRIBE.

mod listing;
pub mod reports;

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use futures::{StreamExt, stream};
use lakewire_catalog::Relation;

pub use self::listing::Listing;
use crate::error::Result;
use crate::lake::{Lake, Snapshot, Transaction};
use crate::query::SystemTables;
use crate::sql::TableName;

/// How many tables' logs are read side by side.
const CONCURRENT_TABLES: usize = 16;

pub struct System(pub Arc<Lake>);

#[async_trait]
impl SystemTables for System {
    async fn rows(&self, name: &TableName, transaction: &Transaction) -> Result<Option<RecordBatch>> {
        if name.schema.as_ref().is_none_or(|schema| schema.text != "sys") {
            return Ok(None);
        }
        let rows = match name.name.text.as_str() {
            "tables" => tables(transaction).await,
            "dataflows" => reports::dataflows(transaction.catalog()),
            "refreshes" => Listing::of(&self.0.store().refreshes()?)
                .bigint("id", |refresh| Some(refresh.id))
                .text("dataflow", |refresh| Some(&refresh.dataflow))
                .text("trigger", |refresh| Some(&refresh.trigger))
                .text("status", |refresh| Some(&refresh.status))
                .timestamp("started_at", |refresh| Some(refresh.started_at_us))
                .interval("duration", |refresh| refresh.duration_us)
                .text("error", |refresh| refresh.error.as_ref())
                .finish(),
            "refresh_steps" => Listing::of(&self.0.store().refresh_steps()?)
                .bigint("refresh_id", |(id, _)| Some(*id))
                .text("step", |(_, step)| Some(&step.step))
                .text("destination", |(_, step)| step.destination.as_ref())
                .text("mode", |(_, step)| Some(&step.mode))
                .text("reason", |(_, step)| Some(&step.reason))
                .bigint("rows_read", |(_, step)| Some(step.rows_read))
                .bigint("rows_written", |(_, step)| Some(step.rows_written))
                .interval("duration", |(_, step)| Some(step.duration_us))
                .finish(),
            _ => return Ok(None),
        };
        rows.map(Some)
    }
}

/// A table whose log cannot be read is still listed, with no version.
async fn tables(transaction: &Transaction) -> Result<RecordBatch> {
    let tables: Vec<_> =
        transaction.catalog().relations().filter(|relation| relation.as_table().is_some()).cloned().collect();
    let load = |table: Arc<Relation>| async move { (transaction.snapshot(table.id).await.ok(), table) };
    let tables: Vec<(Option<Arc<Snapshot>>, Arc<Relation>)> =
        stream::iter(tables).map(load).buffered(CONCURRENT_TABLES).collect().await;
    Listing::of(&tables)
        .text("schema_name", |(_, table)| Some(&table.schema))
        .text("table_name", |(_, table)| Some(&table.name))
        .text("location", |(snapshot, _)| Some(snapshot.as_ref()?.location().display()))
        .bigint("version", |(snapshot, _)| Some(snapshot.as_ref()?.version() as i64))
        .bigint("row_count", |(snapshot, _)| Some(snapshot.as_ref()?.row_count()? as i64))
        .text("dataflow", |(_, table)| table.as_table()?.origin.as_ref()?.dataflow.as_ref())
        .text("comment", |(_, table)| table.comment.as_ref())
        .finish()
}
