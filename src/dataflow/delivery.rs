//! Rows bound for a table in another database. They wait in a spool until their transaction commits.
//!
//! So a refresh that fails, is rolled back or is only explained sends nothing, and no lock is held over there while
//! steps compute. The other databases commit first, and the warehouse last: a failure in between leaves rows that
//! the next refresh sends again, and never a record of rows that did not arrive.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::EmptyRecordBatchStream;
use lakewire_catalog::Catalog;
use parking_lot::Mutex;
use tokio::sync::{Mutex as Turn, OwnedMutexGuard};
use tokio_util::sync::CancellationToken;

use super::steps::within_step;
use crate::error::{Error, Result, SqlState};
use crate::lake::{Temporary, Transaction};
use crate::query::{Engine, Query};
use crate::source::postgres::{Endpoint, Writer};
use crate::sql::{Method, TableName};

/// By dataflow. Of two refreshes at once only one can commit here, so the other must not commit elsewhere.
static TURNS: Mutex<BTreeMap<String, Arc<Turn<()>>>> = Mutex::new(BTreeMap::new());

pub struct Delivery {
    pub(super) dataflow: String,
    pub(super) step: String,
    pub(super) endpoint: Arc<Endpoint>,
    pub(super) table: TableName,
    /// `None` only makes the table.
    pub(super) method: Option<Method>,
    pub(super) result: Query,
}

/// Commits the deliveries and then the transaction, which began with the catalog `base`.
/// `cancel` counts only until the first commit.
pub async fn commit(
    engine: &Engine,
    transaction: Transaction,
    base: &Catalog,
    deliveries: &[Delivery],
    cancel: &CancellationToken,
) -> Result<Temporary> {
    let sending =
        async { Ok::<_, Error>((take_turns(engine, base, deliveries).await?, send(engine, deliveries).await?)) };
    let (_turns, writers) = cancel.run_until_cancelled(sending).await.ok_or_else(Error::canceled)??;
    let mut committed = Vec::new();
    for (connection, writer) in writers {
        writer.commit().await.map_err(|error| partly_done(error, &committed))?;
        committed.push(format!("\"{connection}\""));
    }
    transaction.commit().await.map_err(|error| partly_done(error, &committed))
}

/// Waits for other deliveries of these dataflows, and fails if one has overtaken this transaction.
async fn take_turns(engine: &Engine, base: &Catalog, deliveries: &[Delivery]) -> Result<Vec<OwnedMutexGuard<()>>> {
    let mut dataflows: Vec<&str> = deliveries.iter().map(|delivery| delivery.dataflow.as_str()).collect();
    dataflows.sort_unstable();
    dataflows.dedup();
    let mut turns = Vec::new();
    for dataflow in dataflows {
        let turn = TURNS.lock().entry(dataflow.to_owned()).or_default().clone();
        turns.push(turn.lock_owned().await);
        if engine.lake.begin(&Temporary::default()).catalog().dataflow(dataflow) != base.dataflow(dataflow) {
            let message = format!("could not serialize access due to a concurrent change of dataflow \"{dataflow}\"");
            return Err(Error::new(SqlState::T_R_SERIALIZATION_FAILURE, message));
        }
    }
    Ok(turns)
}

/// One open transaction for each connection, by its name.
async fn send(engine: &Engine, deliveries: &[Delivery]) -> Result<BTreeMap<String, Writer>> {
    let mut writers = BTreeMap::new();
    for delivery in deliveries {
        delivery.send(engine, &mut writers).await.map_err(|error| within_step(error, &delivery.step, &[]))?;
    }
    for writer in writers.values() {
        writer.check().await?;
    }
    Ok(writers)
}

impl Delivery {
    async fn send(&self, engine: &Engine, writers: &mut BTreeMap<String, Writer>) -> Result<()> {
        let writer = match writers.entry(self.endpoint.name.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Writer::begin(&self.endpoint).await?),
        };
        let rows: SendableRecordBatchStream = match self.method {
            Some(_) => engine.stream(engine.compile(&self.result.plan).await?)?,
            None => Box::pin(EmptyRecordBatchStream::new(self.result.schema.clone())),
        };
        writer.load(&self.table, self.method.unwrap_or(Method::Append), &self.result.schema, rows).await
    }
}

/// Once anything has committed, the error must not be one that has the statement tried again.
fn partly_done(error: Error, committed: &[String]) -> Error {
    if committed.is_empty() {
        return error;
    }
    Error::new(SqlState::T_R_STATEMENT_COMPLETION_UNKNOWN, format!("the refresh was committed only in part: {error}"))
        .detail(format!("The tables at {} have their new rows, and the warehouse's do not.", committed.join(", ")))
        .hint("Refreshing again mends replaced tables, but adds the same rows to appended ones again.")
}
