//! The scan as a node of a physical plan.
//!
//! It holds no state of an execution, so any partition can run alone, or more than once.

use std::future::ready;
use std::sync::Arc;
use std::{fmt, iter};

use arrow::array::RecordBatch;
use arrow::compute::BatchCoalescer;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{ColumnStatistics, Statistics};
use datafusion::config::ConfigOptions;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{DynamicFilterTracking, EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::filter_pushdown::{ChildPushdownResult, FilterPushdownPhase, FilterPushdownPropagation};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs, apply_expression_roots,
};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::dynamic::{is_trustworthy, row_group_test};
use super::key_filter::KeyFilter;
use super::open::{RowGroup, live_rows, spread};
use super::prune::{column_bounds, range_of};
use super::sieve::{Filters, JoinKeys, Sieve};
use super::{BATCH_ROWS, Selection, reader};
use crate::error::Error;

/// Fewer rows than this are not worth a partition of their own.
const PARTITION_ROWS: u64 = 64 << 10;
/// A batch with more rows than this is passed on as it is. Smaller ones are copied together.
const LARGE_BATCH: usize = 1024;
/// Beyond this many files, gathering each column's range costs more than the better plan saves.
const MAX_SUMMARIZED_FILES: usize = 512;

#[derive(Clone, Debug)]
pub struct ScanExec {
    /// The columns that are read, and the positions of those that are given out.
    read: SchemaRef,
    outputs: Vec<usize>,
    partitions: Arc<[Vec<RowGroup>]>,
    files: usize,
    /// The partitions hold at least this many rows, if the table does. An operator above cuts them exactly.
    limit: Option<usize>,
    filters: Filters,
    statistics: Arc<Statistics>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanExec {
    pub(super) fn new(schema: SchemaRef, selection: Selection, limit: Option<usize>, target_partitions: usize) -> Self {
        let Selection { groups, files, files_pruned, groups_pruned } = selection;
        let metrics = ExecutionPlanMetricsSet::new();
        MetricBuilder::new(&metrics).global_counter("files_pruned").add(files_pruned);
        MetricBuilder::new(&metrics).global_counter("row_groups_pruned").add(groups_pruned);
        let statistics = Arc::new(summarize(&schema, &groups, files));
        let worthwhile = live_rows(&groups).div_ceil(PARTITION_ROWS) as usize;
        let partitions = spread(groups, target_partitions.min(worthwhile));
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema.clone()),
            Partitioning::UnknownPartitioning(partitions.len()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        let properties = Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative));
        let (outputs, filters) = ((0..schema.fields().len()).collect(), Filters::default());
        Self {
            read: schema,
            outputs,
            partitions: partitions.into(),
            files,
            limit,
            filters,
            statistics,
            properties,
            metrics,
        }
    }

    /// A scan that does the work of `filter`, whose rows come from this one.
    pub fn with_filter(&self, filter: &FilterExec) -> Option<Self> {
        let is_plain = self.limit.is_none() && self.filters.predicate.is_none() && filter.fetch().is_none();
        // While its properties stay the very same, the operators above need not derive theirs again.
        let mut properties = filter.properties().clone();
        if properties.partitioning.partition_count() != self.partitions.len() {
            Arc::make_mut(&mut properties).partitioning = self.properties.partitioning.clone();
        }
        (is_plain && !is_volatile(filter.predicate())).then(|| Self {
            outputs: filter.projection().as_ref().map_or_else(|| self.outputs.clone(), |outputs| outputs.to_vec()),
            filters: Filters { predicate: Some(filter.predicate().clone()), ..self.filters.clone() },
            properties,
            ..self.clone()
        })
    }

    /// A scan that may drop the rows whose value in an output column is not among the keys.
    ///
    /// `replaces` identifies the dynamic filter that this makes needless.
    pub fn with_keys(&self, keys: JoinKeys, replaces: Option<u64>) -> Option<Self> {
        let column = *self.outputs.get(keys.column)?;
        if self.limit.is_some() || !KeyFilter::supports(self.read.field(column).data_type()) {
            return None;
        }
        let mut scan = self.clone();
        scan.filters.keys.push(JoinKeys { column, ..keys });
        scan.filters.dynamic.retain(|filter| replaces.is_none() || filter.expression_id() != replaces);
        Some(scan)
    }

    pub fn has_keys(&self) -> bool {
        !self.filters.keys.is_empty()
    }

    fn partition(&self, index: usize) -> Result<&[RowGroup]> {
        let groups = self.partitions.get(index).map(Vec::as_slice);
        groups.ok_or_else(|| Error::internal(format!("the scan has no partition {index}")).into())
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "ScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.filters.predicate.iter().chain(&self.filters.dynamic), visit)
    }

    /// What one execution learned does not hold for the next.
    fn reset_state(self: Arc<Self>) -> Result<Arc<dyn ExecutionPlan>> {
        let filters = Filters { predicate: self.filters.predicate.clone(), ..Filters::default() };
        Ok(Arc::new(Self { filters, ..Arc::unwrap_or_clone(self) }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let pruned = MetricBuilder::new(&self.metrics).counter("row_groups_pruned", partition);
        let rows_read = MetricBuilder::new(&self.metrics).counter("rows_read", partition);
        let stored = reader::read(
            self.partition(partition)?.to_vec(),
            row_group_test(&self.filters, self.read.clone(), pruned),
            self.limit.map_or(BATCH_ROWS, |limit| limit.clamp(1, BATCH_ROWS)),
            context.session_config().get_extension(),
            baseline.elapsed_compute().clone(),
        );
        let mut sieve = Sieve::new(&self.filters, &self.read, self.outputs.clone(), self.schema());
        // A top-k needs its first rows soon, to have a threshold for the rest.
        let mut gathered = (self.filters.predicate.is_some() || self.has_keys()).then(|| {
            BatchCoalescer::new(self.schema(), BATCH_ROWS).with_biggest_coalesce_batch_size(Some(LARGE_BATCH))
        });
        let nothing = RecordBatch::new_empty(self.schema());
        let batches = stored.map(Some).chain(stream::iter([None])).map(move |stored| -> Result<Vec<RecordBatch>> {
            let _timer = baseline.elapsed_compute().timer();
            let is_last = stored.is_none();
            let stored = stored.transpose()?;
            rows_read.add(stored.as_ref().map_or(0, |stored| stored.live_rows));
            let batch = stored.map(|stored| sieve.apply(stored)).transpose()?.flatten();
            baseline.record_output(batch.as_ref().map_or(0, RecordBatch::num_rows));
            let Some(gathered) = &mut gathered else { return Ok(batch.into_iter().collect()) };
            batch.map(|batch| gathered.push_batch(batch)).transpose()?;
            if is_last {
                gathered.finish_buffered_batch()?;
            }
            Ok(iter::from_fn(|| gathered.next_completed_batch()).collect())
        });
        // A batch of which nothing is left still counts towards yielding, or a selective scan could not be cancelled.
        let batches = batches.map_ok(move |mut batches| {
            if batches.is_empty() {
                batches.push(nothing.clone());
            }
            stream::iter(batches).map(Ok::<_, DataFusionError>)
        });
        let batches = cooperative(RecordBatchStreamAdapter::new(self.schema(), batches.try_flatten().boxed()));
        let batches = batches.try_filter(|batch| ready(batch.num_rows() > 0));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        if self.filters.predicate.is_some() {
            return Ok(Arc::new(Statistics::new_unknown(&self.schema())));
        }
        let statistics = match args.partition() {
            None => self.statistics.clone(),
            Some(partition) => {
                let num_rows = Precision::Exact(live_rows(self.partition(partition)?) as usize);
                Arc::new(Statistics { num_rows, ..Statistics::new_unknown(&self.schema()) })
            }
        };
        if self.filters.is_empty() {
            return Ok(statistics);
        }
        Ok(Arc::new(Arc::unwrap_or_clone(statistics).to_inexact()))
    }

    fn handle_child_pushdown_result(
        &self,
        phase: FilterPushdownPhase,
        offered: ChildPushdownResult,
        _: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn ExecutionPlan>>> {
        let filters = offered.parent_filters.iter().map(|offer| offer.filter.clone());
        let dynamic = filters.filter(|filter| DynamicFilterTracking::classify(filter).contains_dynamic_filter());
        let dynamic: Vec<_> = dynamic.filter(|filter| is_trustworthy(filter, &self.schema())).collect();
        // No filter is promised, since none is applied to every row.
        let answer = FilterPushdownPropagation::<Arc<dyn ExecutionPlan>>::all_unsupported(offered);
        if phase != FilterPushdownPhase::Post || dynamic.is_empty() || self.limit.is_some() {
            return Ok(answer);
        }
        let mut node = self.clone();
        node.filters.dynamic.extend(dynamic);
        Ok(answer.with_updated_node(Arc::new(node)))
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (title, separator) = match format {
            DisplayFormatType::TreeRender => ("", "\n"),
            DisplayFormatType::Default | DisplayFormatType::Verbose => ("ScanExec: ", ", "),
        };
        let row_groups: usize = self.partitions.iter().map(Vec::len).sum();
        let columns = self.read.fields().iter().map(|field| field.name()).join(", ");
        write!(f, "{title}files={}{separator}row_groups={row_groups}{separator}columns=[{columns}]", self.files)?;
        if let Some(limit) = self.limit {
            write!(f, "{separator}limit={limit}")?;
        }
        if let Some(predicate) = &self.filters.predicate {
            write!(f, "{separator}filter={predicate}")?;
        }
        if self.has_keys() {
            let columns = self.filters.keys.iter().map(|keys| self.read.field(keys.column).name()).join(", ");
            write!(f, "{separator}join_keys=[{columns}]")?;
        }
        if !self.filters.dynamic.is_empty() {
            write!(f, "{separator}dynamic_filters={}", self.filters.dynamic.len())?;
        }
        Ok(())
    }
}

/// Only the row count is exact: bounds may be wider than the values, and must not answer `min` or `max`.
fn summarize(schema: &SchemaRef, groups: &[RowGroup], files: usize) -> Statistics {
    let rows = live_rows(groups) as usize;
    let mut total_bytes = 0;
    let mut column_statistics = Vec::with_capacity(schema.fields().len());
    for (position, field) in schema.fields().iter().enumerate() {
        let bytes = decoded_bytes(groups, position, field.data_type(), rows);
        total_bytes += bytes;
        let mut column = ColumnStatistics { byte_size: Precision::Inexact(bytes), ..ColumnStatistics::new_unknown() };
        if files <= MAX_SUMMARIZED_FILES
            && let Some(bounds) = column_bounds(groups, position)
        {
            if let Some(nulls) = bounds.total_nulls() {
                column.null_count = Precision::Inexact(rows.min(nulls as usize));
            }
            if field.data_type().is_primitive()
                && let Some((min, max)) = range_of(&bounds, groups)
            {
                (column.min_value, column.max_value) = (Precision::Inexact(min), Precision::Inexact(max));
            }
        }
        column_statistics.push(column);
    }
    Statistics { num_rows: Precision::Exact(rows), total_byte_size: Precision::Inexact(total_bytes), column_statistics }
}

/// An estimate. Values of varying width count as a view each, and twice their compressed size.
fn decoded_bytes(groups: &[RowGroup], position: usize, data_type: &DataType, rows: usize) -> usize {
    let varying = || {
        let ranges = groups.iter().flat_map(|group| group.byte_ranges(position));
        16 * rows + 2 * ranges.map(|range| (range.end - range.start) as usize).sum::<usize>()
    };
    data_type.primitive_width().map_or_else(varying, |width| width * rows)
}
