//! The rules that DataFusion optimizes with: its own, less those that we do not need, and ours.

mod constants;
mod distinct;
mod grouping;
mod joins;
mod scan_filter;
mod sideways;
mod size;
mod spanning_keys;
mod yielding;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{Optimizer, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::ExecutionPlan;

pub use self::size::reads_little;

/// The binder has already turned subqueries into joins, so these rules would find nothing to do.
const IDLE_RULES: [&str; 4] =
    ["rewrite_set_comparison", "decorrelate_predicate_subquery", "scalar_subquery_to_join", "decorrelate_lateral_join"];

/// Join keys are looked up in an array, however few they are, if it has at most one slot for this many bytes of what a
/// shared hash table may take.
const DIRECT_JOIN_SHARE: usize = 256;

/// Optimizes a plan whose input is large enough to repay ordering its joins.
pub async fn compile(state: &SessionState, plan: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
    let plan = state.optimize(plan)?;
    let Some(ordered) = joins::order(&plan, state).await? else {
        return state.query_planner().create_physical_plan(&plan, state).await;
    };
    let mut state = state.clone();
    let options = state.config_mut().options_mut();
    let shared_bytes = options.optimizer.hash_join_single_partition_threshold;
    options.execution.perfect_hash_join_small_build_threshold = shared_bytes / DIRECT_JOIN_SHARE;
    // The engine's own estimates are rougher, and must not overrule ours.
    options.optimizer.join_reordering = false;
    options.optimizer.repartition_joins = ordered.largest_build > shared_bytes as f64;
    state.query_planner().create_physical_plan(&ordered.plan, &state).await
}

pub fn logical_rules() -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    let mut rules = Optimizer::new().rules;
    rules.retain(|rule| !IDLE_RULES.contains(&rule.name()));
    let split = Arc::new(distinct::SplitDistinct::default());
    rules.iter_mut().filter(|rule| rule.name() == split.name()).for_each(|rule| *rule = split.clone());
    if let Some(place) = rules.iter().position(|rule| rule.name() == "eliminate_cross_join") {
        rules.insert(place, Arc::new(spanning_keys::KeepSpanningKeys));
    }
    rules
}

pub fn physical_rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let mut rules = PhysicalOptimizer::new().rules;
    rules.insert(0, Arc::new(constants::HideConstants));
    rules.push(Arc::new(scan_filter::FilterInScan));
    rules.push(Arc::new(sideways::PassKeys));
    rules.push(Arc::new(grouping::GroupRepeats));
    rules.push(Arc::new(yielding::YieldAfterJoins));
    rules
}
