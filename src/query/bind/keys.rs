//! Values as keys for sorting, grouping and matching. `1 day` and `24 hours` are one key, though they show differently.

use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, SortExpr, lit};

use super::Binder;
use crate::error::Result;
use crate::query::plan;
use crate::query::semantics::Typed;

impl Binder<'_> {
    pub(super) fn key(&self, value: Expr, rows: &LogicalPlan) -> Result<Expr> {
        let data_type = value.get_type(rows.schema())?;
        Ok(self.semantics.key(Typed::new(value, data_type))?.expr)
    }

    pub(super) fn row_keys(&self, rows: &LogicalPlan) -> Result<Vec<Expr>> {
        plan::columns(rows).map(|column| self.key(column, rows)).collect()
    }

    pub(super) fn distinct(&mut self, rows: LogicalPlan) -> Result<LogicalPlan> {
        let keys = self.row_keys(&rows)?;
        if plan::columns(&rows).eq(keys.iter().cloned()) {
            return plan::distinct(rows);
        }
        self.first_of_each(rows, keys, Vec::new())
    }

    /// Of the rows that share their keys, the first in this order.
    pub(super) fn first_of_each(
        &mut self,
        rows: LogicalPlan,
        keys: Vec<Expr>,
        order: Vec<SortExpr>,
    ) -> Result<LogicalPlan> {
        let (columns, place) = (plan::columns(&rows), self.fresh_column("place"));
        let numbered = plan::number_rows(rows, keys, order, &place)?;
        plan::project(plan::filter(numbered, [Expr::Column(place).eq(lit(1u64))])?, columns)
    }
}
