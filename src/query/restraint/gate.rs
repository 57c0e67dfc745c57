//! Where a running query waits its turn, lets other tasks run, and so can be stopped.
//!
//! A join that tests pairs of rows takes a whole batch in one go, however long that is, and gives no rows if it rejects
//! them all. So its gate hands it slices, as large as it gets through in a moment.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use futures::{TryStreamExt, stream};

use super::turn::Turn;
use super::wrapper::{Plan, Runner, rows};

const YIELD_PERIOD: Duration = Duration::from_millis(10);

const FIRST_SLICE_ROWS: usize = 16;
const SLICE_GROWTH: usize = 4;
const QUICK_SLICE: Duration = Duration::from_millis(40);
const SLOW_SLICE: Duration = Duration::from_millis(200);

pub struct Gate {
    turn: Arc<Turn>,
    slices: bool,
    metrics: ExecutionPlanMetricsSet,
}

impl Gate {
    pub fn new(turn: &Arc<Turn>) -> Self {
        Self { turn: turn.clone(), slices: false, metrics: ExecutionPlanMetricsSet::new() }
    }

    pub fn slicing(turn: &Arc<Turn>) -> Self {
        Self { slices: true, ..Self::new(turn) }
    }
}

impl Runner for Gate {
    const NAME: &'static str = "GateExec";

    fn renewed(&self) -> Self {
        Self { slices: self.slices, ..Self::new(&self.turn) }
    }

    fn run(&self, plan: &Plan, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let passage = Passage {
            input: plan.execute(partition, context)?,
            gate: Self { turn: self.turn.clone(), slices: self.slices, metrics: self.metrics.clone() },
            partition,
            yielded_at: Instant::now(),
            rest: None,
            slice_rows: FIRST_SLICE_ROWS,
            last_slice: None,
        };
        let batches = stream::try_unfold(passage, |mut passage| async move {
            Ok::<_, DataFusionError>(passage.next().await?.map(|batch| (batch, passage)))
        });
        Ok(rows(plan.schema(), batches))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

struct Passage {
    input: SendableRecordBatchStream,
    gate: Gate,
    partition: usize,
    yielded_at: Instant,
    /// What is left of a batch that is being sliced.
    rest: Option<RecordBatch>,
    slice_rows: usize,
    /// When it was handed on, and its rows.
    last_slice: Option<(Instant, usize)>,
}

impl Passage {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        self.fit_slice();
        if self.yielded_at.elapsed() > YIELD_PERIOD {
            tokio::task::yield_now().await;
            self.yielded_at = Instant::now();
        }
        let batch = match self.rest.take() {
            Some(rest) => rest,
            None => {
                let Some(batch) = self.input.try_next().await? else { return Ok(None) };
                let asked_at = Instant::now();
                if self.gate.turn.admit(batch.num_rows()).await {
                    MetricBuilder::new(&self.gate.metrics).subset_time("queued", self.partition).add_elapsed(asked_at);
                }
                batch
            }
        };
        if !self.gate.slices {
            return Ok(Some(batch));
        }
        let count = batch.num_rows().min(self.slice_rows);
        self.rest = (count < batch.num_rows()).then(|| batch.slice(count, batch.num_rows() - count));
        self.last_slice = Some((Instant::now(), count));
        Ok(Some(batch.slice(0, count)))
    }

    fn fit_slice(&mut self) {
        let Some((handed_at, count)) = self.last_slice.take() else { return };
        let taken = handed_at.elapsed();
        if taken < QUICK_SLICE {
            self.slice_rows = self.slice_rows.max(count * SLICE_GROWTH);
        } else if taken > SLOW_SLICE {
            self.slice_rows = (count / 2).max(1);
        }
    }
}
