//! DataFusion, set up once for all clients: it optimizes and executes the plans that the binder builds.

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::error::DataFusionError;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{self, ExecutionPlan};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionConfig;

use super::optimizer;
use super::restraint::{Pool, Queue, Restrain};
use super::unpivot::UnpivotPlanner;
use crate::error::Result;
use crate::lake::{ColumnCache, Lake, count_writes_against};
use crate::source::Sources;

/// The column cache gets one part in this many of the memory limit, and running queries get the rest.
const CACHE_SHARE: usize = 3;
/// Up to this size a join's hash table is built once and shared, which spares repartitioning the larger side.
const SHARED_JOIN_BYTES: usize = 64 << 20;
const SHARED_JOIN_ROWS: usize = 2 << 20;
/// An operator that spills works on one part in this many of the queries' memory at a time, over all cores.
const PIECE_SHARE: usize = 8;
/// About what it takes to read one sorted run back, while merging it with others.
const MERGED_RUN_BYTES: usize = 2 << 20;

pub struct Engine {
    pub lake: Arc<Lake>,
    pub(super) sources: Sources,
    pub(super) state: SessionState,
    /// For plans whose input is too small to be worth spreading over cores.
    serial_state: SessionState,
    task_context: Arc<TaskContext>,
}

impl Engine {
    pub fn new(lake: Arc<Lake>, memory_limit: usize) -> Result<Self> {
        let cache_bytes = memory_limit / CACHE_SHARE;
        let query_bytes = memory_limit - cache_bytes;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let piece_bytes = query_bytes / (PIECE_SHARE * cores);
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(Pool::new(query_bytes, piece_bytes)))
            .with_max_spill_merge_fan_in((piece_bytes / MERGED_RUN_BYTES).clamp(3, 64))
            .with_temp_file_path(lake.scratch_dir())
            .build_arc()?;
        count_writes_against(&runtime.memory_pool);
        let mut config = SessionConfig::new()
            .with_create_default_catalog_and_schema(false)
            .with_extension(Arc::new(ColumnCache::new(cache_bytes)));
        let options = config.options_mut();
        options.execution.time_zone = Some("UTC".into());
        // It compares nullability, which the optimizer's own rewrites change.
        options.execution.skip_physical_aggregate_schema_check = true;
        // Interleaving repartitioned branches can deadlock.
        options.optimizer.prefer_existing_union = true;
        // It fails on an input that happens to be sorted.
        options.optimizer.enable_distinct_aggregation_soft_limit = false;
        // The pool keeps room for merging. A reserve for each sort would make small ones fail when memory is short.
        options.execution.sort_spill_reservation_bytes = 0;
        // A shared hash table spills less well than one for each core.
        let shared_join_bytes = SHARED_JOIN_BYTES.min(query_bytes / (2 * PIECE_SHARE));
        options.optimizer.hash_join_single_partition_threshold = shared_join_bytes;
        options.optimizer.hash_join_single_partition_threshold_rows =
            shared_join_bytes / (SHARED_JOIN_BYTES / SHARED_JOIN_ROWS);
        let (queue, scratch) = (Arc::new(Queue::new(cores)), lake.scratch_dir().to_owned());
        let state_with = |config, reads_little| {
            let mut rules = optimizer::physical_rules();
            rules.push(Arc::new(Restrain {
                queue: queue.clone(),
                scratch: scratch.clone(),
                piece_bytes,
                reads_little,
            }));
            SessionStateBuilder::new()
                .with_config(config)
                .with_runtime_env(runtime.clone())
                .with_optimizer_rules(optimizer::logical_rules())
                .with_physical_optimizer_rules(rules)
                .with_query_planner(Arc::new(Planner))
                .build()
        };
        let (state, serial_state) =
            (state_with(config.clone(), false), state_with(config.with_target_partitions(1), true));
        Ok(Self { lake, sources: Sources::default(), task_context: state.task_ctx(), state, serial_state })
    }

    pub fn task_context(&self) -> Arc<TaskContext> {
        self.task_context.clone()
    }

    pub async fn compile(&self, plan: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        if !optimizer::reads_little(plan) {
            // The engine now and then rejects its own way of spreading a plan over cores.
            match optimizer::compile(&self.state, plan).await {
                Err(error) if matches!(error.find_root(), DataFusionError::Plan(_)) => {}
                compiled => return Ok(compiled?),
            }
        }
        Ok(self.serial_state.create_physical_plan(plan).await?)
    }

    /// All rows as one stream, in the plan's order if it has one.
    pub fn stream(&self, plan: Arc<dyn ExecutionPlan>) -> Result<SendableRecordBatchStream> {
        Ok(physical_plan::execute_stream(plan, self.task_context())?)
    }

    /// One stream for each partition, for a consumer that works on all cores.
    pub fn partitions(&self, plan: Arc<dyn ExecutionPlan>) -> Result<Vec<SendableRecordBatchStream>> {
        Ok(physical_plan::execute_stream_partitioned(plan, self.task_context())?)
    }

    pub async fn collect(&self, plan: &LogicalPlan) -> Result<Vec<RecordBatch>> {
        Ok(physical_plan::collect(self.compile(plan).await?, self.task_context()).await?)
    }
}

/// The rows that an executed plan took from its tables and files.
pub fn rows_read(plan: &Arc<dyn ExecutionPlan>) -> usize {
    match plan.children().as_slice() {
        [] => plan.metrics().map_or(0, |metrics| {
            metrics.sum_by_name("rows_read").map(|rows| rows.as_usize()).or(metrics.output_rows()).unwrap_or(0)
        }),
        children => children.iter().map(|child| rows_read(child)).sum(),
    }
}

#[derive(Debug)]
struct Planner;

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(UnpivotPlanner)])
            .create_physical_plan(plan, session)
            .await
    }
}
