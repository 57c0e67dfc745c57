//! Turns the sorted rows of a merge into the rows that go and the rows that come, a batch at a time.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, UInt64Array, new_null_array};
use arrow::compute::{concat_batches, filter_record_batch, partition, take};
use arrow::datatypes::{DataType, Field, Int8Type, Int64Type, Schema, SchemaRef};
use arrow::row::Rows;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{TryStreamExt, stream};
use itertools::Itertools;
use parking_lot::Mutex;

use super::timeline::{Changes, Origin, Tie, Ties, Timelines, Written};
use crate::dataflow::plans;
use crate::error::{Error, Result, SqlState};
use crate::query::RowTest;
use crate::types;

/// What the table's columns are to the merge.
pub struct Roles {
    pub keys: Vec<usize>,
    pub sequence: Vec<usize>,
    /// The others that the step fills.
    pub values: Vec<usize>,
    /// `valid_from` and `valid_to`.
    pub period: Option<(usize, usize)>,
}

impl Roles {
    /// The columns that tell an event, which are all that a mark holds.
    pub fn marked(&self) -> Vec<usize> {
        self.keys.iter().chain(&self.sequence).copied().chain(self.period.map(|(from, _)| from)).collect()
    }
}

#[derive(Default)]
pub struct Marks {
    pub removed: Vec<i64>,
    pub added: Vec<RecordBatch>,
}

pub struct Fold {
    table: String,
    schema: SchemaRef,
    /// As [`crate::query::RowChanges`] has them.
    changes: SchemaRef,
    roles: Roles,
    deletes: Option<RowTest>,
    ties: Ties,
    /// The number of rows written so far, and the changes to the marks.
    tally: Mutex<(u64, Marks)>,
}

impl Fold {
    pub fn new(table: String, schema: SchemaRef, roles: Roles, deletes: Option<RowTest>, ties: Ties) -> Self {
        let types = [DataType::Int64, DataType::Boolean].into_iter();
        let types = types.chain(schema.fields().iter().map(|field| field.data_type().clone()));
        let changes = types.enumerate().map(|(place, data_type)| Field::new(format!("c{place}"), data_type, true));
        let changes = Arc::new(Schema::new(changes.collect_vec()));
        Self { table, schema, changes, roles, deletes, ties, tally: Mutex::default() }
    }

    pub fn finish(&self) -> (u64, Marks) {
        std::mem::take(&mut *self.tally.lock())
    }

    pub fn changes(self: Arc<Self>, sorted: SendableRecordBatchStream) -> SendableRecordBatchStream {
        let schema = self.changes.clone();
        let changes =
            stream::try_unfold((self, Some(sorted), Vec::new()), |(fold, mut sorted, mut waiting)| async move {
                let whole_keys = fold.next_keys(&mut sorted, &mut waiting).await?;
                let changes = whole_keys.map(|rows| fold.settle(&rows)).transpose()?;
                Ok::<_, Error>(changes.map(|changes| (changes, (fold, sorted, waiting))))
            });
        Box::pin(RecordBatchStreamAdapter::new(schema, changes.err_into()))
    }

    /// The rows of a batch's last key are left `waiting`, since the next batch may have more of them.
    async fn next_keys(
        &self,
        sorted: &mut Option<SendableRecordBatchStream>,
        waiting: &mut Vec<RecordBatch>,
    ) -> Result<Option<RecordBatch>> {
        let mut rest = Vec::new();
        while let Some(batches) = sorted.as_mut().filter(|_| rest.is_empty()) {
            let Some(batch) = batches.try_next().await? else {
                *sorted = None;
                break;
            };
            match partition(&columns(&batch, &self.roles.keys))?.ranges().pop().filter(|last| last.start > 0) {
                Some(last) => {
                    waiting.push(batch.slice(0, last.start));
                    rest.push(batch.slice(last.start, last.len()));
                }
                None => waiting.push(batch),
            }
        }
        let ready = std::mem::replace(waiting, rest);
        Ok(ready.first().map(|first| concat_batches(&first.schema(), &ready)).transpose()?)
    }

    fn settle(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let period = self.roles.period.map(|(from, to)| -> Result<[Rows; 3]> {
            let (from, to) = (batch.column(from).clone(), batch.column(to).clone());
            let (converter, null) =
                (plans::converter(std::slice::from_ref(&from))?, new_null_array(from.data_type(), 1));
            let [from, to, null] = [from, to, null].map(|column| converter.convert_columns(&[column]));
            Ok([from?, to?, null?])
        });
        let mut timelines = Timelines {
            origins: self.origins(batch)?,
            sequence: comparable(batch, &self.roles.sequence)?,
            values: comparable(batch, &self.roles.values)?,
            period: period.transpose()?,
            ties: self.ties,
            changes: Changes::default(),
        };
        for key in partition(&columns(batch, &self.roles.keys))?.ranges() {
            timelines.settle(key).map_err(|Tie(row)| self.tie(batch, row))?;
        }
        self.note_marks(batch, &timelines.changes)?;
        self.rows(batch, &timelines.changes)
    }

    fn origins(&self, batch: &RecordBatch) -> Result<Vec<Origin>> {
        let width = self.schema.fields().len();
        let codes = batch.column(width + 1).as_primitive::<Int8Type>().values();
        let mut origins = codes.iter().map(|&code| Origin::ALL[code as usize]).collect_vec();
        let is_incoming = BooleanArray::from(origins.iter().map(|origin| *origin == Origin::Upsert).collect_vec());
        let mut incoming = is_incoming.values().set_indices();
        if let Some((from, _)) = self.roles.period
            && let Some(row) = is_incoming.values().set_indices().find(|&row| batch.column(from).is_null(row))
        {
            let message = format!("a row for table \"{}\" has no SEQUENCE BY value to date its history by", self.table);
            return Err(Error::new(SqlState::NOT_NULL_VIOLATION, message).detail(self.describe(batch, row)));
        }
        if let Some(deletes) = &self.deletes {
            let rows = filter_record_batch(&batch.project(&(0..width).collect_vec())?, &is_incoming)?;
            for is_deleted in &deletes(&rows)? {
                if let (Some(row), Some(true)) = (incoming.next(), is_deleted) {
                    origins[row] = Origin::Delete;
                }
            }
        }
        Ok(origins)
    }

    fn note_marks(&self, batch: &RecordBatch, changes: &Changes) -> Result<()> {
        let row_ids = batch.column(self.schema.fields().len()).as_primitive::<Int64Type>();
        let (written, marks) = &mut *self.tally.lock();
        *written += changes.written.len() as u64;
        marks.removed.extend(changes.unmarked.iter().map(|&row| row_ids.value(row)));
        if !changes.marked.is_empty() {
            let places = UInt64Array::from_iter_values(changes.marked.iter().map(|&(row, _)| row as u64));
            let mut marked = arrow::compute::take_arrays(&columns(batch, &self.roles.marked()), &places, None)?;
            marked.push(Arc::new(BooleanArray::from(changes.marked.iter().map(|&(_, deletes)| deletes).collect_vec())));
            let named = marked.into_iter().enumerate().map(|(place, column)| (format!("c{place}"), column, true));
            marks.added.push(RecordBatch::try_from_iter_with_nullable(named)?);
        }
        Ok(())
    }

    fn rows(&self, batch: &RecordBatch, Changes { removed, written, .. }: &Changes) -> Result<RecordBatch> {
        let width = self.schema.fields().len();
        let row_ids = batch.column(width).as_primitive::<Int64Type>();
        let ids = written.iter().map(|_| None).chain(removed.iter().map(|&row| Some(row_ids.value(row))));
        let writes = written.iter().map(|_| true).chain(removed.iter().map(|_| false));
        let mut changes: Vec<ArrayRef> =
            vec![Arc::new(ids.collect::<Int64Array>()), Arc::new(BooleanArray::from(writes.collect_vec()))];

        let places = |place: fn(&Written) -> Option<usize>| -> UInt64Array {
            written.iter().map(place).chain(removed.iter().map(|_| None)).map(|row| row.map(|row| row as u64)).collect()
        };
        let (values, rest) = (places(|row| Some(row.values)), places(|row| Some(row.rest)));
        let (events, marked) = (places(|row| Some(row.event)), self.roles.marked());
        for column in 0..width {
            changes.push(match self.roles.period {
                Some((from, to)) if column == to => take(batch.column(from), &places(|row| row.until), None)?,
                _ if marked.contains(&column) => take(batch.column(column), &events, None)?,
                _ if self.roles.values.contains(&column) => take(batch.column(column), &values, None)?,
                _ => take(batch.column(column), &rest, None)?,
            });
        }
        Ok(RecordBatch::try_new(self.changes.clone(), changes)?)
    }

    fn tie(&self, batch: &RecordBatch, row: usize) -> Error {
        let (same, hint) = match self.roles.sequence.is_empty() {
            true => ("key", "Add SEQUENCE BY to say which row wins."),
            false => ("key and SEQUENCE BY", "Add a column to SEQUENCE BY that tells such rows apart."),
        };
        let message = format!("rows for table \"{}\" differ, though they have the same {same}", self.table);
        Error::new(SqlState::CARDINALITY_VIOLATION, message).detail(self.describe(batch, row)).hint(hint)
    }

    fn describe(&self, batch: &RecordBatch, row: usize) -> String {
        let places = || self.roles.keys.iter().chain(&self.roles.sequence);
        let names = places().map(|&place| self.schema.field(place).name()).join(", ");
        format!("Key ({names})=({}).", places().map(|&place| types::text_of(batch.column(place), row)).join(", "))
    }
}

fn columns(batch: &RecordBatch, places: &[usize]) -> Vec<ArrayRef> {
    places.iter().map(|&place| batch.column(place).clone()).collect()
}

fn comparable(batch: &RecordBatch, places: &[usize]) -> Result<Option<Rows>> {
    let columns = columns(batch, places);
    (!columns.is_empty()).then(|| Ok(plans::converter(&columns)?.convert_columns(&columns)?)).transpose()
}
