//! The rules that DataFusion optimizes with: its own, less those that we do not need, and ours.

mod constants;
mod distinct;
mod size;
mod yielding;

use std::sync::Arc;

use datafusion::optimizer::{Optimizer, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;

pub use self::size::reads_little;

/// The binder has already turned subqueries into joins, so these rules would find nothing to do.
const IDLE_RULES: [&str; 4] =
    ["rewrite_set_comparison", "decorrelate_predicate_subquery", "scalar_subquery_to_join", "decorrelate_lateral_join"];

pub fn logical_rules() -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    let mut rules = Optimizer::new().rules;
    rules.retain(|rule| !IDLE_RULES.contains(&rule.name()));
    let split = Arc::new(distinct::SplitDistinct::default());
    rules.iter_mut().filter(|rule| rule.name() == split.name()).for_each(|rule| *rule = split.clone());
    rules
}

pub fn physical_rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let mut rules = PhysicalOptimizer::new().rules;
    rules.insert(0, Arc::new(constants::HideConstants));
    rules.push(Arc::new(yielding::YieldAfterJoins));
    rules
}
