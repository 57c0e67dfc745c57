//! Lets a hash join spill.
//!
//! Its build side is gathered first. If that fits, the join runs as it was planned. If not, both sides go to disk in
//! buckets by key, and the same join runs on a few buckets at a time.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::JoinType;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::limit::LimitStream;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::future::{BoxFuture, Shared, try_join_all};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::buckets::Buckets;
use super::pool::working_bytes;
use super::wrapper::{Plan, Runner, held_rows, ran_twice, rows, stand_in};
use crate::error::Error;

pub struct SpillingJoin {
    scratch: PathBuf,
    piece_bytes: usize,
    metrics: ExecutionPlanMetricsSet,
    started: Mutex<Option<Started>>,
}

/// The partitions share the filter that a join hands to its scans, so they must all take the same way.
struct Started {
    gathering: Shared<BoxFuture<'static, Result<(), Error>>>,
    /// Each partition's rows. One that nobody wants any more is dropped, or the others would wait for it.
    outputs: Vec<Option<oneshot::Receiver<SendableRecordBatchStream>>>,
}

/// What all partitions of one execution have in common.
struct Execution {
    join: HashJoinExec,
    scratch: PathBuf,
    piece_bytes: usize,
    metrics: ExecutionPlanMetricsSet,
    context: Arc<TaskContext>,
}

enum BuildSide {
    Held(SendableRecordBatchStream),
    Spilled(Buckets),
}

impl SpillingJoin {
    pub fn new(scratch: PathBuf, piece_bytes: usize) -> Self {
        Self { scratch, piece_bytes, metrics: ExecutionPlanMetricsSet::new(), started: Mutex::new(None) }
    }

    /// Each key must be a join by itself, and the rows free to come in any order.
    pub fn suits(join: &HashJoinExec) -> bool {
        !join.null_aware && join.properties().output_ordering().is_none()
    }

    fn start(&self, join: HashJoinExec, context: Arc<TaskContext>) -> Started {
        let partitions = join.right().output_partitioning().partition_count();
        let (senders, receivers): (Vec<_>, Vec<_>) = (0..partitions).map(|_| oneshot::channel()).unzip();
        let (scratch, metrics) = (self.scratch.clone(), self.metrics.clone());
        let execution = Arc::new(Execution { join, scratch, piece_bytes: self.piece_bytes, metrics, context });
        let gathering = async move {
            let gather = |partition| {
                let task = SpawnedTask::spawn(execution.clone().gather(partition));
                async move { Ok::<_, Error>(task.await??) }
            };
            let builds = execution.join.left().output_partitioning().partition_count();
            let sides = try_join_all((0..builds).map(gather)).await?;
            for (sender, output) in senders.into_iter().zip(execution.outputs(sides, partitions)?) {
                drop(sender.send(output));
            }
            Ok::<(), Error>(())
        };
        Started { gathering: gathering.boxed().shared(), outputs: receivers.into_iter().map(Some).collect() }
    }
}

impl Runner for SpillingJoin {
    const NAME: &'static str = "SpillingJoinExec";

    fn renewed(&self) -> Self {
        Self::new(self.scratch.clone(), self.piece_bytes)
    }

    fn run(&self, plan: &Plan, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let join = plan.downcast_ref::<HashJoinExec>().ok_or_else(|| Error::internal("expected a hash join"))?;
        let join = join.builder().build()?;
        let mut started = self.started.lock();
        let started = started.get_or_insert_with(|| self.start(join, context));
        let output = started.outputs.get_mut(partition).and_then(Option::take).ok_or_else(|| ran_twice(partition))?;
        let gathering = started.gathering.clone();
        let output = async move {
            gathering.await?;
            Ok::<_, DataFusionError>(output.await.map_err(Error::internal)?)
        };
        Ok(rows(plan.schema(), stream::once(output).try_flatten()))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

impl Execution {
    async fn gather(self: Arc<Self>, partition: usize) -> Result<BuildSide> {
        let mut input = self.join.left().execute(partition, self.context.clone())?;
        let memory = MemoryConsumer::new("join").with_can_spill(true).register(self.context.memory_pool());
        let (mut held, mut counted) = (Vec::new(), RecordBatchMemoryCounter::new());
        while let Some(batch) = input.try_next().await? {
            let fits = memory.try_grow(working_bytes(&batch, &mut counted)).is_ok();
            held.push(batch);
            if !fits {
                MetricBuilder::new(&self.metrics).spill_count(partition).add(1);
                let all = rows(input.schema(), self.releasing(held, memory).chain(input));
                let keys: Vec<_> = self.join.on().iter().map(|(left, _)| left.clone()).collect();
                return Ok(BuildSide::Spilled(self.spill(all, keys).await?));
            }
        }
        Ok(BuildSide::Held(self.releasing(held, memory)))
    }

    /// Rows of the build side, which stop counting here as they are taken.
    fn releasing(&self, held: Vec<RecordBatch>, memory: MemoryReservation) -> SendableRecordBatchStream {
        let (schema, share) = (self.join.left().schema(), memory.size() / held.len().max(1));
        rows(schema.clone(), held_rows(schema, held).inspect(move |_| memory.shrink(share)))
    }

    async fn spill(&self, side: SendableRecordBatchStream, keys: Vec<Arc<dyn PhysicalExpr>>) -> Result<Buckets> {
        Buckets::fill(side, &keys, &self.scratch, self.piece_bytes).await
    }

    fn outputs(self: &Arc<Self>, sides: Vec<BuildSide>, partitions: usize) -> Result<Vec<SendableRecordBatchStream>> {
        let (mut held, mut spilled) = (Vec::new(), Vec::new());
        for (partition, side) in sides.into_iter().enumerate() {
            match side {
                BuildSide::Held(left) => held.push((partition, left)),
                BuildSide::Spilled(left) => spilled.push((partition, Arc::new(left))),
            }
        }
        if spilled.is_empty() {
            let sides = vec![stand_in(self.join.left(), held), self.join.right().clone()];
            let join = self.join.builder().with_new_children(sides)?.build()?;
            return (0..partitions).map(|partition| join.execute(partition, self.context.clone())).collect();
        }
        if self.is_shared() {
            let (_, left) = &spilled[0];
            return (0..partitions).map(|partition| self.clone().share_in_pieces(partition, left.clone())).collect();
        }
        let probe = |partition| self.join.right().execute(partition, self.context.clone());
        let mut outputs = Vec::new();
        for (partition, left) in held {
            outputs.push((partition, self.join_apart(partition, left, probe(partition)?)?));
        }
        for (partition, left) in spilled {
            outputs.push((partition, self.clone().join_in_pieces(partition, left, probe(partition)?)));
        }
        outputs.sort_by_key(|(partition, _)| *partition);
        Ok(outputs.into_iter().map(|(_, output)| output).collect())
    }

    /// Whether all partitions probe one build side.
    fn is_shared(&self) -> bool {
        *self.join.partition_mode() == PartitionMode::CollectLeft
    }

    fn whole_probe_side(&self) -> Plan {
        Arc::new(CoalescePartitionsExec::new(self.join.right().clone()))
    }

    /// Where a row of the build side depends on all its matches, the first partition does the whole join.
    fn share_in_pieces(self: Arc<Self>, partition: usize, left: Arc<Buckets>) -> Result<SendableRecordBatchStream> {
        use JoinType::{Inner, Right, RightAnti, RightMark, RightSemi};
        let right = match (*self.join.join_type(), partition) {
            (Inner | Right | RightSemi | RightAnti | RightMark, _) => self.join.right().clone(),
            (_, 0) => self.whole_probe_side(),
            _ => return Ok(held_rows(self.join.schema(), Vec::new())),
        };
        let right = right.execute(partition, self.context.clone())?;
        Ok(self.join_in_pieces(partition, left, right))
    }

    fn join_in_pieces(
        self: Arc<Self>,
        partition: usize,
        left: Arc<Buckets>,
        right: SendableRecordBatchStream,
    ) -> SendableRecordBatchStream {
        let (schema, fetch, metrics) =
            (self.join.schema(), self.join.fetch(), BaselineMetrics::new(&self.metrics, partition));
        let pieces = async move {
            let keys: Vec<_> = self.join.on().iter().map(|(_, right)| right.clone()).collect();
            let right = self.spill(right, keys).await?;
            let runs = stream::iter(left.runs(self.piece_bytes));
            let joined = runs.map(move |run| -> Result<SendableRecordBatchStream> {
                self.join_apart(partition, left.read(run.clone())?, right.read(run)?)
            });
            Ok::<_, DataFusionError>(joined.try_flatten())
        };
        Box::pin(LimitStream::new(rows(schema, stream::once(pieces).try_flatten()), 0, fetch, metrics))
    }

    /// A join of just these rows, which hands no filter to any scan.
    fn join_apart(
        &self,
        partition: usize,
        left: SendableRecordBatchStream,
        right: SendableRecordBatchStream,
    ) -> Result<SendableRecordBatchStream> {
        let (probed, partition) =
            if self.is_shared() { (self.whole_probe_side(), 0) } else { (self.join.right().clone(), partition) };
        let sides = vec![stand_in(self.join.left(), [(partition, left)]), stand_in(&probed, [(partition, right)])];
        self.join.builder().reset_state().with_new_children(sides)?.build()?.execute(partition, self.context.clone())
    }
}
