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
use lakewire_catalog::{Catalog, Load};
use parking_lot::Mutex;
use tokio::sync::{Mutex as Turn, OwnedMutexGuard};
use tokio_util::sync::CancellationToken;

use super::columns;
use super::history::{self, Mode};
use super::skipping::{Decision, Occasion, digest};
use super::steps::{BoundStep, within_step};
use crate::error::{Error, Result, SqlState};
use crate::lake::{Temporary, Transaction};
use crate::query::{Engine, Query, names};
use crate::source::postgres::{Endpoint, Writer};
use crate::sql::{Destination, Method, Name, TableName};
use crate::tables::Tables;

/// By dataflow. Of two refreshes at once only one can commit here, so the other must not commit elsewhere.
static TURNS: Mutex<BTreeMap<String, Arc<Turn<()>>>> = Mutex::new(BTreeMap::new());

pub struct Delivery {
    dataflow: String,
    step: String,
    endpoint: Arc<Endpoint>,
    table: TableName,
    /// `None` only makes the table.
    method: Option<Method>,
    result: Query,
}

/// A step's table in another database.
pub struct Elsewhere<'a> {
    written: &'a Destination,
    endpoint: Arc<Endpoint>,
    pub name: String,
    /// Not by the connection's identity: a script that drops it and makes it again must append nothing.
    pub place: String,
}

impl<'a> Elsewhere<'a> {
    pub fn find(catalog: &Catalog, written: &'a Destination, connection: &Name) -> Result<Self> {
        let endpoint = Endpoint::find(catalog, connection)?;
        let name = format!("{} at {}", written.table, endpoint.name);
        Ok(Self { written, place: digest((endpoint.address(), written.table.to_string())), name, endpoint })
    }

    /// Notes in the step's report whether it runs. Gives the load to remember if it does not.
    pub fn decide(&self, step: &mut BoundStep, occasion: Occasion, mut last: Option<Load>) -> Result<Option<Load>> {
        names::check_distinct(step.result.column_names())?;
        step.report.destination = Some(self.name.clone());
        last.take_if(|last| last.contents.as_ref() != Some(&self.place));
        let method = self.written.method;
        let (mode, reason) = match step.inputs.decide(occasion, method, last.as_ref(), Some(&self.place)) {
            Decision::Run(mode, reason) => (mode, reason),
            Decision::Advance => (Mode::Full, "its inputs changed"),
            Decision::Skip(_) if method == Method::Replace && occasion != Occasion::DeployWithNoData => {
                (Mode::Full, "its table may have changed")
            }
            Decision::Skip(reason) => {
                step.report.reason = reason.into();
                return Ok(last);
            }
        };
        step.inputs.check_no_file_changed()?;
        if let Some(last) = last.filter(|_| !occasion.is_deploy()) {
            columns::check_kept(&step.result, &last.columns, &self.name)?;
        }
        history::ran(&mut step.report, mode, reason, 0, 0);
        Ok(None)
    }

    /// Keeps the step's rows for the commit.
    pub async fn compute(&self, tables: &Tables<'_>, step: &mut BoundStep) -> Result<Load> {
        step.report.rows_read = step.fill(tables).await? as i64;
        step.report.rows_written = step.count(tables).await? as i64;
        let filled = step.result.column_names().map(Into::into).collect();
        Ok(step.inputs.record(self.endpoint.id, filled, Some(self.place.clone())))
    }

    /// RESET `empties` a table before the first of its steps appends to it.
    pub fn delivery(self, dataflow: &str, step: &BoundStep, occasion: Occasion, empties: bool) -> Option<Delivery> {
        let has_run = !history::is_skipped(&step.report);
        (has_run || occasion == Occasion::DeployWithNoData).then(|| Delivery {
            dataflow: dataflow.into(),
            step: step.report.step.clone(),
            endpoint: self.endpoint,
            table: self.written.table.clone(),
            method: has_run.then_some(if empties { Method::Replace } else { self.written.method }),
            result: step.result.clone(),
        })
    }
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
