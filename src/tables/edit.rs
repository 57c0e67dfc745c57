//! Runs INSERT, UPDATE, DELETE and MERGE in one pass: new rows stream to the writer while the ids of the rows
//! that go are collected.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Int64Type, SchemaRef};
use arrow::row::{RowConverter, SortField};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::Tables;
use crate::error::{Error, Result, SqlState};
use crate::lake::{self, Change, Conflicts, Deletions};
use crate::query::{Edits, RowChanges, Target};

/// The row id, and whether a row is written.
const LEADING_COLUMNS: usize = 2;

impl Tables<'_> {
    /// Gives the number of rows inserted, updated or deleted.
    pub async fn change_rows(&mut self, target: &Target, changes: RowChanges, operation: &'static str) -> Result<u64> {
        let Some(edits) = changes.edits else { return Ok(self.append(target, &changes.plan).await?.rows_written) };
        let (name, snapshot) = (&target.relation.name, &target.snapshot);
        // A MERGE or an upsert may turn out only to insert. Staging refuses it if it does more than the table allows.
        snapshot.check_writable(name, matches!(operation, "UPDATE" | "DELETE"))?;
        // A statement that acts on a row's absence is undone by any new row.
        let inserts = edits.twice.is_some() || !edits.inserted_keys.is_empty();
        let conflicts = if inserts { Conflicts::Table } else { Conflicts::Files };
        let changes_keys = edits.changes_keys;

        let engine = &self.environment.engine;
        let plan = engine.compile(&changes.plan).await?;
        let schema =
            Arc::new(plan.schema().project(&(LEADING_COLUMNS..plan.schema().fields().len()).collect::<Vec<_>>())?);
        let tally = Arc::new(Mutex::new(Tally::new(edits, &schema)?));
        let mut added = Vec::new();
        if schema.fields().is_empty() {
            new_rows(engine.stream(plan)?, &schema, &tally).try_for_each(|_| async { Ok(()) }).await?;
        } else {
            let streams = engine.partitions(plan)?.into_iter().map(|rows| new_rows(rows, &schema, &tally)).collect();
            added = self.write(target, streams).await?.files;
        }

        let (deletions, rows) = {
            let mut tally = tally.lock();
            (std::mem::take(&mut tally.deletions), tally.rows)
        };
        if rows > 0 {
            let rewritten =
                lake::remove_rows(name, &snapshot.file_set(), deletions, snapshot.deletion_vectors()).await?;
            added.extend(rewritten.added);
            let change = Change {
                operation,
                added,
                removed: rewritten.removed,
                conflicts,
                changes_rows: true,
                changes_keys,
                rows,
            };
            self.transaction.stage(target.relation.id, change).await?;
        }
        Ok(rows)
    }
}

fn new_rows(
    changes: SendableRecordBatchStream,
    schema: &SchemaRef,
    tally: &Arc<Mutex<Tally>>,
) -> SendableRecordBatchStream {
    let tally = tally.clone();
    let rows = changes.map(move |batch| {
        let batch = batch?;
        let rows = batch.project(&(LEADING_COLUMNS..batch.num_columns()).collect::<Vec<_>>())?;
        let written = tally.lock().take_in(&batch, &rows)?;
        Ok(filter_record_batch(&rows, &written)?)
    });
    Box::pin(RecordBatchStreamAdapter::new(schema.clone(), rows))
}

/// What the statement has changed so far.
struct Tally {
    twice: Option<&'static str>,
    keys: Vec<InsertedKeys>,
    deletions: Deletions,
    rows: u64,
}

struct InsertedKeys {
    columns: Vec<usize>,
    encoder: RowConverter,
    seen: HashSet<Box<[u8]>>,
}

impl Tally {
    fn new(edits: Edits, schema: &SchemaRef) -> Result<Self> {
        let track = |columns: Vec<usize>| {
            let fields = columns.iter().map(|&index| SortField::new(schema.field(index).data_type().clone())).collect();
            Ok(InsertedKeys { encoder: RowConverter::new(fields)?, columns, seen: HashSet::new() })
        };
        let keys = edits.inserted_keys.into_iter().map(track).collect::<Result<_>>()?;
        Ok(Self { twice: edits.twice, keys, deletions: Deletions::default(), rows: 0 })
    }

    /// Notes each change, and tells which of `rows` to write.
    fn take_in(&mut self, changes: &RecordBatch, rows: &RecordBatch) -> Result<BooleanArray> {
        let (ids, writes) = (changes.column(0).as_primitive::<Int64Type>(), changes.column(1).as_boolean());
        let encode = |key: &InsertedKeys| key.encoder.convert_columns(rows.project(&key.columns)?.columns());
        let encoded: Vec<_> = self.keys.iter().map(encode).collect::<Result<_, _>>()?;
        let mut written = Vec::with_capacity(ids.len());
        for (row, id) in ids.iter().enumerate() {
            let is_first = match id {
                Some(id) => self.deletions.insert(id),
                None => {
                    let mut keys = self.keys.iter().zip(&encoded);
                    let is_new = keys.all(|(key, values)| !key.seen.contains(values.row(row).data()));
                    for (key, values) in self.keys.iter_mut().zip(&encoded) {
                        if is_new && key.columns.iter().all(|&index| rows.column(index).is_valid(row)) {
                            key.seen.insert(values.row(row).data().into());
                        }
                    }
                    is_new
                }
            };
            if let (false, Some(message)) = (is_first, self.twice) {
                return Err(Error::new(SqlState::CARDINALITY_VIOLATION, message)
                    .hint("Ensure that not more than one source row matches any one target row."));
            }
            self.rows += u64::from(is_first);
            written.push(is_first && writes.value(row));
        }
        Ok(written.into())
    }
}
