//! Hides what is known of an input's values from outer joins, unions and windows, where DataFusion draws wrong conclusions.
//!
//! It takes a column that is constant on one side of a join for constant after it, even where the join pads that side
//! with NULLs. After a union it lets branches with different constants share one top-k threshold. Either way, sorts
//! and groupings lose a key. Under a window it shortens the sort, and then forgets why that was enough.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::JoinType;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};

#[derive(Debug)]
pub struct HideConstants;

impl PhysicalOptimizerRule for HideConstants {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let hide = |node: Arc<dyn ExecutionPlan>| {
            let inputs = node.children().into_iter().enumerate().map(|(index, input)| {
                let knows_values = !input.equivalence_properties().eq_group().is_empty();
                let may_learn_values = is_window(node.as_ref()) && reads_join(input);
                if may_learn_values || (knows_values && is_misled(node.as_ref(), index)) {
                    OpaqueExec::over(input.clone())
                } else {
                    input.clone()
                }
            });
            let inputs = inputs.collect();
            replace_children_if_necessary(node, inputs).map(Transformed::yes)
        };
        Ok(plan.transform_up(hide)?.data)
    }

    fn name(&self) -> &str {
        "hide_constants"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn is_misled(node: &dyn ExecutionPlan, input: usize) -> bool {
    let hashed = node.downcast_ref::<HashJoinExec>().map(HashJoinExec::join_type);
    match hashed.or_else(|| node.downcast_ref::<NestedLoopJoinExec>().map(NestedLoopJoinExec::join_type)) {
        Some(JoinType::Left) => input == 1,
        Some(JoinType::Right) => input == 0,
        Some(JoinType::Full) => true,
        _ => node.is::<UnionExec>() || is_window(node),
    }
}

fn is_window(node: &dyn ExecutionPlan) -> bool {
    node.is::<WindowAggExec>() || node.is::<BoundedWindowAggExec>()
}

/// What a join is known to give comes and goes as later rules swap its sides and move projections into it.
fn reads_join(node: &Arc<dyn ExecutionPlan>) -> bool {
    let inputs = node.children();
    !is_window(node.as_ref()) && (inputs.len() > 1 || inputs.into_iter().any(reads_join))
}

/// Passes its input's rows on, and tells nothing about their values.
#[derive(Debug)]
struct OpaqueExec {
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl OpaqueExec {
    fn over(input: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(input.schema()),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            input.pipeline_behavior(),
            input.boundedness(),
        ));
        Arc::new(Self { input, properties })
    }
}

impl DisplayAs for OpaqueExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for OpaqueExec {
    fn name(&self) -> &str {
        "OpaqueExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::over(inputs.swap_remove(0)))
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(&self, inputs: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        Ok(inputs[0].clone())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, context)
    }
}
