//! The scan as a node of a physical plan.
//!
//! It holds no state of an execution, so any partition can run alone, or more than once.

use std::fmt;
use std::future::ready;
use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{ColumnStatistics, Statistics};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{DynamicFilterTracking, EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::filter_pushdown::{ChildPushdownResult, FilterPushdownPhase, FilterPushdownPropagation};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs, apply_expression_roots,
};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::dynamic::{Sieve, is_trustworthy, row_group_test};
use super::open::{RowGroup, live_rows, spread};
use super::prune::{column_bounds, range_of};
use super::{BATCH_ROWS, Selection, reader};
use crate::error::Error;

/// Fewer rows than this are not worth a partition of their own.
const PARTITION_ROWS: u64 = 64 << 10;
/// Beyond this many files, gathering each column's range costs more than the better plan saves.
const MAX_SUMMARIZED_FILES: usize = 512;

#[derive(Clone, Debug)]
pub(super) struct ScanExec {
    partitions: Arc<[Vec<RowGroup>]>,
    files: usize,
    /// The partitions hold at least this many rows, if the table does. An operator above cuts them exactly.
    limit: Option<usize>,
    dynamic_filters: Vec<Arc<dyn PhysicalExpr>>,
    statistics: Arc<Statistics>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanExec {
    pub fn new(schema: SchemaRef, selection: Selection, limit: Option<usize>, target_partitions: usize) -> Self {
        let Selection { groups, files, files_pruned, groups_pruned } = selection;
        let metrics = ExecutionPlanMetricsSet::new();
        MetricBuilder::new(&metrics).global_counter("files_pruned").add(files_pruned);
        MetricBuilder::new(&metrics).global_counter("row_groups_pruned").add(groups_pruned);
        let statistics = Arc::new(summarize(&schema, &groups, files));
        let worthwhile = live_rows(&groups).div_ceil(PARTITION_ROWS) as usize;
        let partitions = spread(groups, target_partitions.min(worthwhile));
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(partitions.len()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        let properties = Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative));
        Self { partitions: partitions.into(), files, limit, dynamic_filters: vec![], statistics, properties, metrics }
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
        apply_expression_roots(&self.dynamic_filters, visit)
    }

    /// What one execution learned does not hold for the next.
    fn reset_state(self: Arc<Self>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { dynamic_filters: Vec::new(), ..Arc::unwrap_or_clone(self) }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let pruned = MetricBuilder::new(&self.metrics).counter("row_groups_pruned", partition);
        let batches = reader::read(
            self.schema(),
            self.partition(partition)?.to_vec(),
            row_group_test(&self.dynamic_filters, self.schema(), pruned),
            self.limit.map_or(BATCH_ROWS, |limit| limit.clamp(1, BATCH_ROWS)),
            context.session_config().get_extension(),
            baseline.elapsed_compute().clone(),
        );
        let mut sieve = Sieve::new(&self.dynamic_filters);
        let batches = batches.map(move |batch| -> Result<_> {
            let _timer = baseline.elapsed_compute().timer();
            let batch = sieve.apply(batch?)?;
            baseline.record_output(batch.num_rows());
            Ok(batch)
        });
        let batches = batches.try_filter(|batch| ready(batch.num_rows() > 0));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let statistics = match args.partition() {
            None => self.statistics.clone(),
            Some(partition) => {
                let num_rows = Precision::Exact(live_rows(self.partition(partition)?) as usize);
                Arc::new(Statistics { num_rows, ..Statistics::new_unknown(&self.schema()) })
            }
        };
        if self.dynamic_filters.is_empty() {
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
        node.dynamic_filters.extend(dynamic);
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
        let columns = self.schema().fields().iter().map(|field| field.name()).join(", ");
        write!(f, "{title}files={}{separator}row_groups={row_groups}{separator}columns=[{columns}]", self.files)?;
        if let Some(limit) = self.limit {
            write!(f, "{separator}limit={limit}")?;
        }
        if !self.dynamic_filters.is_empty() {
            write!(f, "{separator}dynamic_filters={}", self.dynamic_filters.len())?;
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
