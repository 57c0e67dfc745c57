//! The UNPIVOT operator: each input row becomes one row per label, in one pass and in the input's order.
//!
//! The input holds the kept columns, then the first value's column for each label, then the second value's,
//! and so on. The output holds the kept columns, the label, and the values.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StringViewArray, UInt32Array};
use arrow::compute::{interleave, take};
use arrow::datatypes::{Field, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::stats::Statistics;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput};
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use futures::{TryStreamExt, stream};

use crate::types;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub struct Shape {
    pub labels: Vec<String>,
    /// The plan's names for the label column and then for each value column.
    pub outputs: Vec<String>,
    pub include_nulls: bool,
}

impl Shape {
    fn kept(&self, input_columns: usize) -> usize {
        input_columns - self.labels.len() * (self.outputs.len() - 1)
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Unpivot {
    input: LogicalPlan,
    shape: Arc<Shape>,
    schema: DFSchemaRef,
}

impl Unpivot {
    pub fn new(input: LogicalPlan, shape: Arc<Shape>) -> Result<Self> {
        let inputs = input.schema();
        let kept = shape.kept(inputs.fields().len());
        let value_types = inputs.fields()[kept..].iter().step_by(shape.labels.len()).map(|f| f.data_type().clone());
        let made = shape.outputs.iter().zip(std::iter::once(types::TEXT).chain(value_types));
        let fields = (inputs.iter().take(kept).map(|(table, field)| (table.cloned(), field.clone())))
            .chain(made.map(|(name, data_type)| (None, Arc::new(Field::new(name, data_type, true)))));
        let schema = Arc::new(DFSchema::new_with_metadata(fields.collect(), Default::default())?);
        Ok(Self { input, shape, schema })
    }

    /// The columns of the input that a column of the output comes from.
    pub fn sources_of(&self, output: usize) -> std::ops::Range<usize> {
        let (width, labels) = (self.input.schema().fields().len(), self.shape.labels.len());
        let kept = self.shape.kept(width);
        match output.checked_sub(kept) {
            None => output..output + 1,
            Some(0) => kept..width,
            Some(value) => kept + (value - 1) * labels..kept + value * labels,
        }
    }
}

impl PartialOrd for Unpivot {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (&self.input, &self.shape).partial_cmp(&(&other.input, &other.shape))
    }
}

impl UserDefinedLogicalNodeCore for Unpivot {
    fn name(&self) -> &str {
        "Unpivot"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        self.shape.outputs.iter().cloned().collect()
    }

    fn necessary_children_exprs(&self, wanted: &[usize]) -> Option<Vec<Vec<usize>>> {
        let width = self.input.schema().fields().len();
        let kept = self.shape.kept(width);
        Some(vec![wanted.iter().copied().filter(|&index| index < kept).chain(kept..width).collect()])
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Unpivot: labels={}", self.shape.labels.len())
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Self::new(inputs.swap_remove(0), self.shape.clone())
    }
}

pub struct UnpivotPlanner;

#[async_trait]
impl ExtensionPlanner for UnpivotPlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let node = node.as_any().downcast_ref::<Unpivot>();
        Ok(node.map(|node| UnpivotExec::plan(inputs[0].clone(), node.shape.clone(), node.schema.inner().clone())))
    }
}

#[derive(Debug)]
struct UnpivotExec {
    input: Arc<dyn ExecutionPlan>,
    shape: Arc<Shape>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl UnpivotExec {
    fn plan(input: Arc<dyn ExecutionPlan>, shape: Arc<Shape>, schema: SchemaRef) -> Arc<dyn ExecutionPlan> {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            input.pipeline_behavior(),
            input.boundedness(),
        ));
        Arc::new(Self { input, shape, properties, metrics: ExecutionPlanMetricsSet::new() })
    }
}

impl DisplayAs for UnpivotExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "UnpivotExec: labels={}", self.shape.labels.len())
    }
}

impl ExecutionPlan for UnpivotExec {
    fn name(&self) -> &str {
        "UnpivotExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::plan(inputs.swap_remove(0), self.shape.clone(), self.schema()))
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(&self, inputs: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let rows = inputs[0].num_rows.map(|rows| rows.saturating_mul(self.shape.labels.len())).to_inexact();
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let rows_per_slice = (context.session_config().batch_size() / self.shape.labels.len()).max(1);
        let labels = StringViewArray::from_iter_values(&self.shape.labels);
        let every_cell = (0..rows_per_slice).flat_map(|row| (0..labels.len()).map(move |label| (label, row)));
        let every_cell = Picks::new(every_cell.collect(), &labels)?;
        let (shape, schema) = (self.shape.clone(), self.schema());
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let slices = move |batch: RecordBatch| {
            let rows = batch.num_rows();
            let slice = move |start| Ok(batch.slice(start, rows_per_slice.min(rows - start)));
            stream::iter((0..rows).step_by(rows_per_slice).map(slice))
        };
        let rows = self.input.execute(partition, context)?.map_ok(slices).try_flatten().and_then(move |slice| {
            let _timer = metrics.elapsed_compute().timer();
            std::future::ready(unpivot(&slice, &shape, &every_cell, &schema).record_output(&metrics))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}

/// Where each row of an output batch comes from.
struct Picks {
    /// A label's index and an input row.
    cells: Vec<(usize, usize)>,
    rows: UInt32Array,
    labels: ArrayRef,
}

impl Picks {
    /// `labels` starts with each label, in order.
    fn new(cells: Vec<(usize, usize)>, labels: &dyn Array) -> Result<Self> {
        let rows = UInt32Array::from_iter_values(cells.iter().map(|&(_, row)| row as u32));
        let indexes = UInt32Array::from_iter_values(cells.iter().map(|&(label, _)| label as u32));
        Ok(Self { labels: take(labels, &indexes, None)?, rows, cells })
    }
}

/// `every_cell` is for at least as many rows as `input` has, and serves as it is unless nulls are dropped.
fn unpivot(input: &RecordBatch, shape: &Shape, every_cell: &Picks, schema: &SchemaRef) -> Result<RecordBatch> {
    let (kept, values) = input.columns().split_at(shape.kept(input.num_columns()));
    let width = shape.labels.len();
    let (mut picks, mut count) = (every_cell, input.num_rows() * width);
    let filled;
    if !shape.include_nulls && values.iter().any(|column| column.null_count() > 0) {
        let nulls: Vec<_> = values.iter().map(|column| column.nulls()).collect();
        let has_value = |&(label, row): &(usize, usize)| {
            nulls[label..].iter().step_by(width).any(|nulls| nulls.is_none_or(|nulls| nulls.is_valid(row)))
        };
        let cells = every_cell.cells[..count].iter().copied().filter(has_value).collect();
        filled = Picks::new(cells, every_cell.labels.as_ref())?;
        (picks, count) = (&filled, filled.cells.len());
    }
    let rows = picks.rows.slice(0, count);
    let mut columns: Vec<ArrayRef> = kept.iter().map(|column| take(column, &rows, None)).collect::<Result<_, _>>()?;
    columns.push(picks.labels.slice(0, count));
    for value in values.chunks(width) {
        columns.push(interleave(&value.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &picks.cells[..count])?);
    }
    Ok(RecordBatch::try_new(schema.clone(), columns)?)
}
