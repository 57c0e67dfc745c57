//! Joins on conditions that hold subqueries.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, lit};

use super::outer::{as_outer, is_correlated};
use super::subquery::{self, has_subquery};
use super::{Binder, refuse};
use crate::error::Result;
use crate::query::plan;

impl Binder<'_> {
    /// Joins two plans, of which the right may read the left's columns.
    pub(super) fn join_plans(
        &mut self,
        mut left: LogicalPlan,
        mut right: LogicalPlan,
        kind: JoinType,
        mut conditions: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        if !conditions.iter().any(has_subquery) {
            return self.dependent_join(left, right, kind, conditions);
        }
        if kind == JoinType::Inner {
            let pairs = self.join_plans(left, right, kind, Vec::new())?;
            return conditions.into_iter().try_fold(pairs, |rows, condition| self.filter(rows, condition));
        }
        let reads_both = |part: &Expr| subquery::of(part).is_some() && reads(part, &left) && reads(part, &right);
        if conditions.iter().any(|condition| condition.exists(|part| Ok(reads_both(part))).unwrap_or(true)) {
            return self.join_for_each_row(left, right, kind, conjunction(conditions).unwrap_or(lit(true)));
        }
        for condition in &mut conditions {
            let on_its_side = |mut part: Expr| {
                if subquery::of(&part).is_none() {
                    return Ok(Transformed::no(part));
                }
                let side = if reads(&part, &left) { &mut left } else { &mut right };
                *side = self.join_subqueries(std::mem::take(side), [&mut part])?;
                Ok(Transformed::new(part, true, TreeNodeRecursion::Jump))
            };
            *condition = std::mem::take(condition).transform_down(on_its_side)?.data;
        }
        self.dependent_join(left, right, kind, conditions)
    }

    /// Filters the inner side for each row of the outer one, as if it were lateral.
    fn join_for_each_row(
        &mut self,
        left: LogicalPlan,
        right: LogicalPlan,
        kind: JoinType,
        condition: Expr,
    ) -> Result<LogicalPlan> {
        if matches!(kind, JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti) {
            let matching = self.filter(right, as_outer(condition, left.schema())?)?;
            return self.dependent_join(left, matching, kind, Vec::new());
        }
        refuse([(is_correlated(&right, left.schema()), "LATERAL in a RIGHT or FULL join")])?;
        if kind != JoinType::Full {
            return self.join_for_each_row(right, left, kind.swap(), condition);
        }
        let (left, right) = (self.repeatable(left)?, self.repeatable(right)?);
        let ids = [left.schema().columns(), right.schema().columns()].concat();
        let nulls = plan::columns(&left).map(|column| plan::null_like(&column, &left));
        let padded: Vec<Expr> = nulls.chain(plan::columns(&right).map(Ok)).collect::<Result<_>>()?;
        let from_left = self.join_for_each_row(left.clone(), right.clone(), JoinType::Left, condition.clone())?;
        let unmatched = self.join_for_each_row(right, left, JoinType::LeftAnti, condition)?;
        self.union_as(&ids, vec![(from_left, ids.iter().cloned().map(Expr::Column).collect()), (unmatched, padded)])
    }
}

fn reads(expr: &Expr, side: &LogicalPlan) -> bool {
    let reads_side = |part: &Expr| match part {
        Expr::Column(column) => side.schema().has_column(column),
        other => subquery::of(other).is_some_and(|rows| is_correlated(&rows.subquery, side.schema())),
    };
    expr.exists(|part| Ok(reads_side(part))).unwrap_or(true)
}
