//! DataFusion's rewrite of a DISTINCT aggregate into two groupings, made to keep its result's types.
//!
//! It turns a sum beside that aggregate into a sum of sums, which for a numeric has ten more digits.

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, cast};
use datafusion::optimizer::single_distinct_to_groupby::SingleDistinctToGroupBy;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::query::plan;

#[derive(Debug, Default)]
pub struct SplitDistinct(SingleDistinctToGroupBy);

impl OptimizerRule for SplitDistinct {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, node: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let before = node.schema().clone();
        let rewritten = self.0.rewrite(node, config)?;
        let mut fields = rewritten.data.schema().fields().iter().zip(before.fields());
        if fields.all(|(is, was)| is.data_type() == was.data_type()) {
            return Ok(rewritten);
        }
        let columns = before.columns().into_iter().zip(before.fields());
        let restored =
            columns.map(|(id, field)| plan::named(cast(Expr::Column(id.clone()), field.data_type().clone()), &id));
        Ok(Transformed::yes(plan::project(rewritten.data, restored)?))
    }
}
