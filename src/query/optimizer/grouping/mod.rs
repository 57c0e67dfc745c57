//! A quicker first step for grouping by text, by an integer or by several columns.
//!
//! DataFusion hashes and compares the keys of every row. Reports group by few values, so here only the first row of a
//! batch with each combination of keys is looked up. Integers that lie close together index an array instead.

mod dense;
mod partial;
mod repeats;

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, InputOrderMode, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};

use self::dense::DenseKeys;
use self::partial::Partial;

#[derive(Debug)]
pub struct GroupRepeats;

impl PhysicalOptimizerRule for GroupRepeats {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(plan.transform_up(|node| Ok(Transformed::yes(GroupExec::in_place_of(node))))?.data)
    }

    fn name(&self) -> &str {
        "group_repeats"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn suits(aggregate: &AggregateExec) -> bool {
    let (by, schema) = (aggregate.group_expr(), aggregate.schema());
    let types = || schema.fields().iter().take(by.expr().len()).map(|field| field.data_type());
    *aggregate.mode() == AggregateMode::Partial
        && by.is_single()
        && aggregate.limit_options().is_none()
        && *aggregate.input_order_mode() == InputOrderMode::Linear
        && aggregate.properties().output_ordering().is_none()
        && aggregate.aggr_expr().iter().all(|call| call.groups_accumulator_supported() && call.order_bys().is_empty())
        && types().all(repeats::supports)
        && (by.expr().len() > 1 || types().any(|data_type| data_type.is_string() || DenseKeys::supports(data_type)))
}

#[derive(Debug)]
struct GroupExec {
    aggregate: AggregateExec,
    metrics: ExecutionPlanMetricsSet,
}

impl GroupExec {
    /// Gives `node` itself unless it is an aggregate that suits.
    fn in_place_of(node: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        match node.downcast_ref::<AggregateExec>().filter(|aggregate| suits(aggregate)).cloned() {
            Some(aggregate) => Arc::new(Self { aggregate, metrics: ExecutionPlanMetricsSet::new() }),
            None => node,
        }
    }
}

impl DisplayAs for GroupExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.aggregate.fmt_as(format, f)
    }
}

impl ExecutionPlan for GroupExec {
    fn name(&self) -> &str {
        "GroupExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.aggregate.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.aggregate.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.aggregate.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        replace_children_if_necessary(Arc::new(self.aggregate.clone()), inputs).map(Self::in_place_of)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let mut partial = Partial::new(self.aggregate.clone(), &context)?;
        let input = self.aggregate.input().execute(partition, context)?;
        let ready = input.map(Some).chain(stream::iter([None])).map(move |batch| -> Result<Vec<RecordBatch>> {
            let _timer = baseline.elapsed_compute().timer();
            let ready = match batch {
                Some(batch) => partial.add(&batch?)?,
                None => partial.flush()?,
            };
            baseline.record_output(ready.iter().map(RecordBatch::num_rows).sum());
            Ok(ready)
        });
        let batches = ready.map_ok(|ready| stream::iter(ready).map(Ok::<_, DataFusionError>)).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
