//! Turns a run of pieces into batches.
//!
//! A file that was only sampled is read on trust: that its types hold, and that its lines are its rows.
//! Anything else fails the scan with [`Error::replan`], and the next plan rests on a whole pass.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::physical_plan::metrics::{BaselineMetrics, RecordOutput};

use super::block::{BLOCK_BYTES, Block};
use super::columns::{Column, Origin};
use super::convert::{Wanted, convert};
use super::format::Rows;
use super::input::Fault;
use super::scan::FileTable;
use super::survey::{File, Piece, Survey};
use crate::error::{Error, Result, SqlState};

/// A piece of the file at some index.
pub type Task = (usize, Piece);

/// The work of one partition.
pub struct Reader {
    table: FileTable,
    projection: Vec<usize>,
    schema: SchemaRef,
    rows_left: usize,
    tasks: std::vec::IntoIter<Task>,
    metrics: BaselineMetrics,
    file: usize,
    blocks: Option<Box<dyn Rows>>,
    /// The rows of `file` that come before the next block.
    rows_before: u64,
}

impl Reader {
    pub fn new(
        table: FileTable,
        projection: Vec<usize>,
        schema: SchemaRef,
        limit: Option<usize>,
        tasks: Vec<Task>,
        metrics: BaselineMetrics,
    ) -> Self {
        let (rows_left, tasks) = (limit.unwrap_or(usize::MAX), tasks.into_iter());
        Self { table, projection, schema, rows_left, tasks, metrics, file: 0, blocks: None, rows_before: 0 }
    }

    /// Reads and converts a block on one blocking thread, so that it stays in one core's cache.
    pub async fn advance(mut self) -> Result<Option<(RecordBatch, Self)>> {
        tokio::task::spawn_blocking(move || {
            let compute = self.metrics.elapsed_compute().clone();
            let _timer = compute.timer();
            match self.next_batch() {
                Ok(batch) => Ok(batch.map(|batch| (batch.record_output(&self.metrics), self))),
                Err(fault) => Err(self.failure(fault)),
            }
        })
        .await?
    }

    /// A block's rows, or those of as many small files as would fill one.
    fn next_batch(&mut self) -> Result<Option<RecordBatch>, Fault> {
        let (mut batches, mut bytes) = (Vec::new(), 0);
        while bytes < BLOCK_BYTES / 4
            && let Some(block) = self.next_block()?
        {
            bytes += block.text.len();
            batches.push(self.batch(block)?);
        }
        if batches.len() < 2 {
            return Ok(batches.pop());
        }
        Ok(Some(concat_batches(&self.schema, &batches).map_err(Error::from)?))
    }

    fn next_block(&mut self) -> Result<Option<Block>, Fault> {
        while self.rows_left > 0 {
            match self.blocks.as_mut().map(|blocks| blocks.next_block()).transpose()?.flatten() {
                Some(block) if self.survey().is_belied_by(&block) => {
                    let message = "its later rows are laid out unlike its first";
                    return Err(Error::new(SqlState::BAD_COPY_FILE_FORMAT, message).into());
                }
                Some(block) if block.rows == 0 => {}
                Some(block) => return Ok(Some(block)),
                None => {
                    self.blocks = None;
                    let Some((file, Piece { stretch, rows_before })) = self.tasks.next() else { break };
                    (self.file, self.rows_before) = (file, rows_before);
                    let survey = self.survey();
                    let open = if survey.pieces.is_some() { File::rows_from_row } else { File::rows_from_next_line };
                    self.blocks = Some(open(&survey.file, stretch, &survey.tally.names)?);
                }
            }
        }
        Ok(None)
    }

    fn batch(&mut self, mut block: Block) -> Result<RecordBatch, Fault> {
        block.rows = block.rows.min(self.rows_left);
        let columns: Vec<&Column> = self.projection.iter().map(|&index| &self.table.columns[index]).collect();
        let wanted: Vec<Wanted> = (columns.iter())
            .filter_map(|&column| match &column.origin {
                Origin::Field(reading, positions) => {
                    Some(Wanted { column, reading: *reading, position: positions[self.file]? })
                }
                _ => None,
            })
            .collect();
        let mut converted = convert(&block, &wanted, &self.survey().file.settings)?.into_iter();

        let first = self.rows_before as i64 + 1;
        let mut arrays: Vec<ArrayRef> = Vec::with_capacity(columns.len());
        for column in columns {
            match &column.origin {
                Origin::Field(_, positions) if positions[self.file].is_some() => arrays.extend(converted.next()),
                Origin::Field(..) => arrays.push(new_null_array(&column.data_type, block.rows)),
                Origin::Constant(values) => {
                    let value = ScalarValue::try_from_array(values, self.file);
                    arrays.push(value.and_then(|value| value.to_array_of_size(block.rows)).map_err(Error::from)?);
                }
                Origin::RowNumber => {
                    arrays.push(Arc::new(Int64Array::from_iter_values(first..first + block.rows as i64)));
                }
            }
        }
        self.rows_left -= block.rows;
        self.rows_before += block.rows as u64;
        let options = RecordBatchOptions::new().with_row_count(Some(block.rows));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.schema), arrays, &options).map_err(Error::from)?)
    }

    fn survey(&self) -> &Survey {
        &self.table.files[self.file]
    }

    fn failure(&self, fault: Fault) -> Error {
        let file = &self.survey().file;
        if self.table.files.iter().all(|survey| survey.pieces.is_some()) {
            return file.explain(fault);
        }
        // If the fault is real, the next attempt reports it with its line.
        self.table.cache.note_failure(&self.table.fingerprint);
        file.explain(fault.error.into()).hint("Run the statement again, and the whole file will be examined.").replan()
    }
}
