//! Counts a window's input against the memory limit, and feeds it a few of its partitions at a time.
//!
//! DataFusion gathers all the input, uncounted, for a function that needs a whole partition. That input is sorted by
//! partition, so only the largest has to fit.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::common::utils::evaluate_partition_ranges;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::windows::WindowAggExec;
use futures::stream::Fuse;
use futures::{StreamExt, TryStreamExt, stream};

use super::pool::working_bytes;
use super::wrapper::{Plan, Runner, held_rows, rows, stand_in};
use crate::error::Error;

#[derive(Clone, Copy)]
pub struct PiecewiseWindow {
    pub piece_bytes: usize,
}

impl Runner for PiecewiseWindow {
    const NAME: &'static str = "PiecewiseWindowExec";

    fn renewed(&self) -> Self {
        *self
    }

    fn run(&self, plan: &Plan, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let window = plan.downcast_ref::<WindowAggExec>().ok_or_else(|| Error::internal("expected a window"))?;
        let (plan, input) = (plan.clone(), window.input().clone());
        let pieces = Pieces {
            input: input.execute(partition, context.clone())?.fuse(),
            keys: window.partition_by_sort_keys()?,
            piece_bytes: self.piece_bytes,
            memory: MemoryConsumer::new("window").register(context.memory_pool()),
            carried: None,
        };
        let pieces = stream::try_unfold(pieces, |mut pieces| async move {
            let piece = pieces.next().await?;
            Ok::<_, DataFusionError>((!piece.is_empty()).then_some((piece, pieces)))
        });
        let schema = plan.schema();
        let computed = pieces.map(move |piece| -> Result<SendableRecordBatchStream> {
            let piece = stand_in(&input, [(partition, held_rows(input.schema(), piece?))]);
            replace_children_if_necessary(plan.clone(), vec![piece])?.execute(partition, context.clone())
        });
        Ok(rows(schema, computed.try_flatten()))
    }
}

struct Pieces {
    input: Fuse<SendableRecordBatchStream>,
    keys: Vec<PhysicalSortExpr>,
    piece_bytes: usize,
    /// For the piece that is being gathered or computed.
    memory: MemoryReservation,
    /// The first rows of the next piece.
    carried: Option<RecordBatch>,
}

impl Pieces {
    /// Whole partitions, or nothing at the end.
    async fn next(&mut self) -> Result<Vec<RecordBatch>> {
        self.memory.free();
        let mut piece: Vec<RecordBatch> = self.carried.take().into_iter().collect();
        let mut counted = RecordBatchMemoryCounter::new();
        while let Some(batch) = self.input.try_next().await? {
            if batch.num_rows() == 0 {
                continue;
            }
            if self.memory.size() > self.piece_bytes
                && let Some(previous) = piece.last()
                && let Some(start) = self.last_partition_start(previous, &batch)?
            {
                piece.push(batch.slice(0, start));
                self.carried = Some(batch.slice(start, batch.num_rows() - start));
                break;
            }
            self.memory.try_grow(working_bytes(&batch, &mut counted))?;
            piece.push(batch);
        }
        Ok(piece)
    }

    /// `None` if all of `batch` belongs to the partition that `previous` ends with.
    fn last_partition_start(&self, previous: &RecordBatch, batch: &RecordBatch) -> Result<Option<usize>> {
        if self.keys.is_empty() {
            return Ok(None);
        }
        let joined = concat_batches(batch.schema_ref(), [&previous.slice(previous.num_rows() - 1, 1), batch])?;
        let keys = self.keys.iter().map(|key| key.evaluate_to_sort_column(&joined)).collect::<Result<Vec<_>>>()?;
        let partitions = evaluate_partition_ranges(joined.num_rows(), &keys)?;
        Ok(partitions.last().and_then(|last| last.start.checked_sub(1)))
    }
}
