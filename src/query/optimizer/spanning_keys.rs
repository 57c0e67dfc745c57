//! Keeps DataFusion from losing a join key that is not a value of exactly one table.
//!
//! To avoid cross products it takes inner joins apart and adds their tables one by one. It drops a key that fits no
//! step of the new order, such as `a.x = coalesce(b.x, c.x)` when `a` comes first.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, Projection};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

/// It must run just before the rule that it guards, since a later one removes its projections.
#[derive(Debug)]
pub struct KeepSpanningKeys;

impl OptimizerRule for KeepSpanningKeys {
    fn name(&self) -> &str {
        "keep_spanning_keys"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, node: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let columns = |key: &Expr| key.column_refs().len();
        let is_odd = |(left, right): &(Expr, Expr)| columns(left) != 1 || columns(right) != 1;
        let mut join = match node {
            LogicalPlan::Join(join) if join.join_type == JoinType::Inner && join.on.iter().any(is_odd) => join,
            node => return Ok(Transformed::no(node)),
        };
        let constants = join.on.extract_if(.., |(left, right)| columns(left) == 0 || columns(right) == 0);
        let constants: Vec<Expr> = constants.map(|(left, right)| left.eq(right)).collect();
        join.filter = conjunction(join.filter.take().into_iter().chain(constants));
        if join.on.iter().any(|(left, _)| columns(left) > 1) {
            join.left = as_one_table(join.left);
        }
        if join.on.iter().any(|(_, right)| columns(right) > 1) {
            join.right = as_one_table(join.right);
        }
        Ok(Transformed::yes(LogicalPlan::Join(join)))
    }
}

fn as_one_table(side: Arc<LogicalPlan>) -> Arc<LogicalPlan> {
    if !matches!(*side, LogicalPlan::Join(_)) {
        return side;
    }
    let schema = side.schema().clone();
    Arc::new(LogicalPlan::Projection(Projection::new_from_schema(side, schema)))
}
