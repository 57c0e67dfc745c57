//! `CHECK ... ON MISMATCH DROP` and `WARN`: counts the rows that fail, keeps the first of them, and drops those it must.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, StructArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::StreamExt;
use lakewire_catalog::RejectedRow;
use parking_lot::Mutex;

use crate::error::Result;
use crate::query::{Engine, Query, RowTest, rows_read};
use crate::sql::{Destination, Expectation};
use crate::tables::Tables;
use crate::types::{self, Zone};

/// For each check, in each refresh.
const KEPT_ROWS: u64 = 10_000;

pub struct Checks {
    table: String,
    schema: SchemaRef,
    zone: Zone,
    tests: Vec<(Expectation, RowTest)>,
    executed: Mutex<Option<Arc<dyn ExecutionPlan>>>,
    found: Mutex<Mismatches>,
}

#[derive(Default)]
pub struct Mismatches {
    /// The rows that failed any check, and each check.
    pub rows: u64,
    by_check: Vec<u64>,
    pub kept: Vec<RejectedRow>,
}

impl Checks {
    pub fn new(tables: &Tables<'_>, written: &Destination, result: &Query, table: String) -> Result<Arc<Self>> {
        let fields = result.schema.fields().iter().map(|field| Field::clone(field).with_nullable(true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let test = |check: &Expectation| {
            Ok((check.clone(), tables.binder().row_test(&check.condition.tree, &schema, &written.table.name.text)?))
        };
        let tests = written.expectations.iter().map(test).collect::<Result<Vec<_>>>()?;
        let found = Mutex::new(Mismatches { by_check: vec![0; tests.len()], ..Mismatches::default() });
        let zone = tables.environment.semantics.zone;
        Ok(Arc::new(Self { table, schema, zone, tests, executed: Mutex::default(), found }))
    }

    /// The rows that stay. They can be read once.
    pub async fn screen(self: &Arc<Self>, engine: &Engine, rows: Query) -> Result<Query> {
        if self.tests.is_empty() {
            return Ok(rows);
        }
        let plan = engine.compile(&rows.plan).await?;
        *self.executed.lock() = Some(plan.clone());
        let screened = |batches: SendableRecordBatchStream| -> SendableRecordBatchStream {
            let checks = self.clone();
            let kept = batches.map(move |batch| Ok(checks.pass(&batch?)?));
            Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), kept))
        };
        Query::streamed(self.schema.clone(), engine.partitions(plan)?.into_iter().map(screened).collect())
    }

    fn pass(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let batch = RecordBatch::try_new(self.schema.clone(), batch.columns().to_vec())?;
        let none = BooleanBuffer::new_unset(batch.num_rows());
        let (mut failed, mut dropped) = (none.clone(), none);
        for (place, (check, test)) in self.tests.iter().enumerate() {
            let passes = test(&batch)?;
            let fails = !passes.values();
            let fails = arrow::array::Array::nulls(&passes).map_or(fails.clone(), |known| &fails & known.inner());
            self.keep(place, check, &filter_record_batch(&batch, &BooleanArray::new(fails.clone(), None))?)?;
            if check.drops {
                dropped = &dropped | &fails;
            }
            failed = &failed | &fails;
        }
        self.found.lock().rows += failed.count_set_bits() as u64;
        Ok(filter_record_batch(&batch, &BooleanArray::new(!&dropped, None))?)
    }

    fn keep(&self, place: usize, check: &Expectation, rows: &RecordBatch) -> Result<()> {
        let mut found = self.found.lock();
        let room = KEPT_ROWS.saturating_sub(found.by_check[place]) as usize;
        found.by_check[place] += rows.num_rows() as u64;
        let rows: ArrayRef = Arc::new(StructArray::from(rows.slice(0, room.min(rows.num_rows()))));
        let rejected = |json: &str| RejectedRow {
            destination: self.table.clone(),
            constraint: check.name.clone(),
            dropped: check.drops,
            json: json.into(),
        };
        found.kept.extend(types::to_json(&rows, self.zone)?.as_string_view().iter().flatten().map(rejected));
        Ok(())
    }

    /// What the screened query read, which its reader cannot see.
    pub fn rows_read(&self) -> Option<u64> {
        self.executed.lock().as_ref().map(|plan| rows_read(plan) as u64)
    }

    /// Tells the client of each check that rows failed.
    pub fn finish(&self, tables: &Tables<'_>) -> Mismatches {
        let found = std::mem::take(&mut *self.found.lock());
        for ((check, _), rows) in self.tests.iter().zip(&found.by_check).filter(|(_, rows)| **rows > 0) {
            let (name, table, fate) = (&check.name, &self.table, if check.drops { "dropped" } else { "kept" });
            tables.notify(format!(
                "{rows} rows failed check \"{name}\" of {table} and were {fate}; see sys.rejected_rows"
            ));
        }
        found
    }
}
