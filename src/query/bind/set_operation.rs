//! UNION, INTERSECT and EXCEPT, with and without ALL and BY NAME.

use datafusion::common::Column as PlanColumn;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan};
use sqlparser::ast::{SetOperator, SetQuantifier};

use super::Binder;
use super::scope::{Column, Relation};
use crate::error::{Error, Result};
use crate::query::semantics::Typed;
use crate::query::{names, plan};
use crate::sql::Name;

impl Binder<'_> {
    pub(super) fn set_operation(
        &mut self,
        mut left: Relation,
        operator: SetOperator,
        quantifier: SetQuantifier,
        mut right: Relation,
    ) -> Result<Relation> {
        let construct = operator.to_string();
        if matches!(quantifier, SetQuantifier::ByName | SetQuantifier::AllByName | SetQuantifier::DistinctByName) {
            align_by_name(&mut left, &mut right)?;
        }
        let all = matches!(quantifier, SetQuantifier::All | SetQuantifier::AllByName);
        let mut columns = Vec::with_capacity(left.columns.len());
        for (first, second) in left.columns.iter().zip(&right.columns) {
            let data_type = self.semantics.common_type(&[first.adaptable(), second.adaptable()], &construct)?;
            columns.push(Column::new(&first.name, self.fresh_column(&first.name), data_type));
        }
        let left = self.converted(left, &columns, &construct)?;
        let right = self.converted(right, &columns, &construct)?;
        let plan = match operator {
            SetOperator::Union => plan::union_all(vec![left, right])?,
            SetOperator::Intersect => self.matched(left, right, JoinType::LeftSemi, all)?,
            SetOperator::Except | SetOperator::Minus => self.matched(left, right, JoinType::LeftAnti, all)?,
        };
        Ok(Relation { plan: if all { plan } else { self.distinct(plan)? }, columns })
    }

    /// The rows with the names and types of `columns`.
    pub(super) fn converted(&mut self, rows: Relation, columns: &[Column], construct: &str) -> Result<LogicalPlan> {
        if rows.columns.len() != columns.len() {
            return Err(Error::syntax(format!("each {construct} query must have the same number of columns")));
        }
        let convert = |(from, to): (&Column, &Column)| {
            Ok(plan::named(self.semantics.convert(from.adaptable(), &to.data_type)?.expr, &to.id))
        };
        let exprs: Vec<_> = rows.columns.iter().zip(columns).map(convert).collect::<Result<_>>()?;
        plan::project(rows.plan, exprs)
    }

    /// The rows of every branch, which is a plan and the expressions over it that give the columns `ids`.
    pub(super) fn union_as(
        &mut self,
        ids: &[PlanColumn],
        branches: Vec<(LogicalPlan, Vec<Expr>)>,
    ) -> Result<LogicalPlan> {
        // A union drops its columns' qualifiers, so they pass through it under names that have none.
        let shared: Vec<PlanColumn> = ids.iter().map(|id| self.fresh_column(&id.name)).collect();
        let mut inputs = Vec::with_capacity(branches.len());
        for (rows, values) in branches {
            inputs
                .push(plan::project(rows, values.into_iter().zip(&shared).map(|(value, id)| plan::named(value, id)))?);
        }
        let restored = shared.into_iter().zip(ids).map(|(column, id)| plan::named(Expr::Column(column), id));
        plan::project(plan::union_all(inputs)?, restored)
    }

    /// Under ALL, the copies of a row are numbered, so that each copy on the right cancels or keeps just one.
    fn matched(&mut self, left: LogicalPlan, right: LogicalPlan, kind: JoinType, all: bool) -> Result<LogicalPlan> {
        let result = plan::columns(&left);
        let mut sides = [left, self.renamed(Relation::of(right))?.plan];
        if all {
            for side in &mut sides {
                let whole_row = self.row_keys(side)?;
                *side = plan::number_rows(std::mem::take(side), whole_row, Vec::new(), &self.fresh_column("copy"))?;
            }
        }
        let [left, right] = sides;
        let same = plan::same_values(self.row_keys(&left)?, self.row_keys(&right)?);
        plan::project(plan::join(left, right, kind, same)?, result)
    }
}

/// Gives both sides the left's columns and then those that only the right has, with NULL for a missing one.
fn align_by_name(left: &mut Relation, right: &mut Relation) -> Result<()> {
    for side in [&left, &right] {
        names::check_distinct(side.columns.iter().map(|column| column.name.as_str()))?;
    }
    let absent = |like: &Column| Column { untyped: Some(Typed::null()), ..like.clone() };
    let mut unmatched = std::mem::take(&mut right.columns);
    for column in &left.columns {
        let name = Name { text: column.name.clone(), quoted: false };
        let found = names::position("column", &name, unmatched.iter().map(|column| column.name.as_str()))?;
        right.columns.push(found.map_or_else(|| absent(column), |index| unmatched.remove(index)));
    }
    left.columns.extend(unmatched.iter().map(absent));
    right.columns.append(&mut unmatched);
    Ok(())
}
