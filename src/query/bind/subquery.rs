//! Subqueries in expressions. Each becomes a join, except a scalar one that needs nothing from outside.
//!
//! An expression first holds its subqueries as they are. The clause that uses it then joins them to its input.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Spans};
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::expr_fn::{bool_or, first_value};
use datafusion::logical_expr::expr::{AggregateFunction, Exists, SetComparison, SetQuantifier};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{
    Expr, FetchType, JoinType, LogicalPlan, Operator, Subquery, binary_expr, lit, not, when,
};
use sqlparser::ast::{self, BinaryOperator};

use super::outer::{as_outer, localized};
use super::predicate::{comparison, true_or_unknown};
use super::runtime::at_most_one;
use super::scope::{Column, Relation, Scope};
use super::{Binder, grouping, row};
use crate::error::{Error, Result};
use crate::query::plan;
use crate::query::semantics::Typed;
use crate::types;

impl Binder<'_> {
    pub(super) fn scalar_subquery(&mut self, query: &ast::Query, scope: &Scope) -> Result<Typed> {
        let (rows, column) = self.one_column(query, scope)?;
        self.subquery_names.insert(std::ptr::from_ref(query).addr(), column.name);
        Ok(Typed::new(Expr::ScalarSubquery(subquery(rows)), column.data_type))
    }

    /// The name of the column of a scalar subquery that has been bound.
    pub(super) fn subquery_name(&self, query: &ast::Query) -> Option<String> {
        self.subquery_names.get(&std::ptr::from_ref(query).addr()).cloned()
    }

    pub(super) fn exists(&mut self, query: &ast::Query, scope: &Scope) -> Result<Expr> {
        Ok(exists(self.nested(scope.columns, |binder| binder.query(query))?.plan))
    }

    /// `ARRAY(query)`, in the query's order.
    pub(super) fn array_subquery(&mut self, query: &ast::Query, scope: &Scope) -> Result<Typed> {
        let (rows, column) = self.one_column(query, scope)?;
        let (rows, order) = plan::with_sort_keys(&rows)?.unwrap_or((rows, Vec::new()));
        let call = AggregateFunction::new_udf(array_agg_udaf(), vec![column.expr()], false, None, order, None);
        let array = Expr::ScalarSubquery(subquery(self.summary(rows, Expr::AggregateFunction(call))?));
        self.function("coalesce", vec![Typed::new(array, types::list_of(column.data_type)), Typed::string("{}")])
    }

    /// `value op ANY (query)`, of which IN is one case.
    pub(super) fn any_row(
        &mut self,
        value: &ast::Expr,
        op: &BinaryOperator,
        query: &ast::Query,
        scope: &Scope,
    ) -> Result<Expr> {
        if let Some(fields) = row::fields(value) {
            let (fields, rows) = self
                .nested(scope.columns, |binder| Ok((binder.exprs(fields, &Scope::of(&[]))?, binder.query(query)?)))?;
            let test = self.compare_rows(fields, op, rows.columns.iter().map(Column::value).collect())?;
            grouping::refuse_calls(&test, "a row that is compared with a subquery")?;
            let undecided = exists(plan::filter(rows.plan.clone(), [test.clone().is_null()])?);
            return Ok(true_or_unknown(exists(plan::filter(rows.plan, [test])?), undecided));
        }
        let value = self.expr(value, scope)?;
        let (rows, column) = self.one_column(query, scope)?;
        let (value, element) = self.comparable(value, column.value())?;
        let rows = plan::project(rows, [plan::named(element, &self.fresh_column(&column.name))])?;
        let op = comparison(op)?;
        Ok(Expr::SetComparison(SetComparison::new(Box::new(value), subquery(rows), op, SetQuantifier::Any)))
    }

    fn one_column(&mut self, query: &ast::Query, scope: &Scope) -> Result<(LogicalPlan, Column)> {
        let Relation { plan, mut columns } = self.nested(scope.columns, |binder| binder.query(query))?;
        match columns.pop() {
            Some(column) if columns.is_empty() => Ok((plan, column)),
            _ => Err(Error::syntax("subquery must return only one column")),
        }
    }

    /// Keeps the rows that meet `condition`. Where it asks only whether a row exists, that is a semi or anti join.
    pub(super) fn filter(&mut self, input: LogicalPlan, condition: Expr) -> Result<LogicalPlan> {
        if !has_subquery(&condition) {
            return plan::filter(input, [condition]);
        }
        let columns = plan::columns(&input);
        let (mut plain, mut joins, mut others) = (Vec::new(), Vec::new(), Vec::new());
        for conjunct in split_conjunction_owned(condition) {
            let (negated, test) = match conjunct {
                Expr::Not(test) => (true, *test),
                test => (false, test),
            };
            let kind = |negated| if negated { JoinType::LeftAnti } else { JoinType::LeftSemi };
            match test {
                Expr::Exists(exists) => {
                    joins.push((kind(negated != exists.negated), Arc::unwrap_or_clone(exists.subquery.subquery)));
                }
                Expr::SetComparison(any) if !has_subquery(&any.expr) && !any.expr.is_volatile() => {
                    let (matches, undecided) = self.any_parts(any, input.schema())?;
                    joins.push((kind(negated), matches));
                    others.extend(negated.then(|| not(undecided)));
                }
                test => {
                    let list = if has_subquery(&test) { &mut others } else { &mut plain };
                    list.push(if negated { not(test) } else { test });
                }
            }
        }
        let mut plan = plan::filter(input, plain)?;
        for (kind, rows) in joins {
            plan = self.join_plans(plan, rows, kind, Vec::new())?;
        }
        plan = self.join_subqueries(plan, &mut others)?;
        plan::project(plan::filter(plan, others)?, columns)
    }

    /// Joins the subqueries in `exprs` to `input`, and leaves columns in their place.
    pub(super) fn join_subqueries<'e>(
        &mut self,
        mut input: LogicalPlan,
        exprs: impl IntoIterator<Item = &'e mut Expr>,
    ) -> Result<LogicalPlan> {
        for expr in exprs.into_iter().filter(|expr| has_subquery(expr)) {
            let replace = |part: Expr| Ok(Transformed::yes(self.joined_value(&mut input, part)?));
            *expr = std::mem::take(expr).transform_up(replace)?.data;
        }
        Ok(input)
    }

    fn joined_value(&mut self, input: &mut LogicalPlan, part: Expr) -> Result<Expr> {
        match part {
            Expr::ScalarSubquery(rows) => self.scalar(input, Arc::unwrap_or_clone(rows.subquery)),
            Expr::Exists(exists) => {
                let has_rows = self.has_rows(input, Arc::unwrap_or_clone(exists.subquery.subquery))?;
                Ok(if exists.negated { not(has_rows) } else { has_rows })
            }
            Expr::SetComparison(mut any) => {
                if any.expr.is_volatile() {
                    let id = self.fresh_column("value");
                    let value = std::mem::replace(&mut *any.expr, Expr::Column(id.clone()));
                    *input = plan::extend(std::mem::take(input), [plan::named(value, &id)])?;
                }
                let (matches, mut undecided) = self.any_parts(any, input.schema())?;
                *input = self.join_subqueries(std::mem::take(input), [&mut undecided])?;
                Ok(true_or_unknown(self.has_rows(input, matches)?, undecided))
            }
            other => Ok(other),
        }
    }

    /// The rows that make `value op ANY (rows)` true, and when it is NULL rather than false if there are none.
    fn any_parts(&mut self, any: SetComparison, outside: &DFSchema) -> Result<(LogicalPlan, Expr)> {
        let rows = Arc::unwrap_or_clone(any.subquery.subquery);
        let element = plan::columns(&rows).next().unwrap_or_default();
        // NULL when there are no rows at all.
        let has_null = Expr::ScalarSubquery(subquery(self.summary(rows.clone(), bool_or(element.clone().is_null()))?));
        let undecided = binary_expr(has_null, Operator::GtEq, any.expr.clone().is_not_null()).is_true();
        Ok((plan::filter(rows, [binary_expr(as_outer(*any.expr, outside)?, any.op, element)])?, undecided))
    }

    fn has_rows(&mut self, input: &mut LogicalPlan, mut rows: LogicalPlan) -> Result<Expr> {
        if rows.all_out_ref_exprs().is_empty() {
            rows = plan::limit(rows, 0, Some(1))?;
        }
        let count = self.summary(rows, count_rows())?;
        Ok(self.scalar(input, count)?.gt(lit(0i64)))
    }

    fn summary(&mut self, rows: LogicalPlan, aggregate: Expr) -> Result<LogicalPlan> {
        plan::aggregate(rows, Vec::new(), vec![plan::named(aggregate, &self.fresh_column("summary"))])
    }

    /// The one value that `rows` gives for each row of `input`.
    fn scalar(&mut self, input: &mut LogicalPlan, rows: LogicalPlan) -> Result<Expr> {
        if rows.all_out_ref_exprs().is_empty() {
            if has_a_row(&rows) {
                return Ok(Expr::ScalarSubquery(subquery(rows)));
            }
            // The engine overlooks that a subquery with no rows is NULL, even if its column never is.
            let (aggregate, value) = self.only_value(plan::limit(rows, 0, Some(2))?)?;
            let row = plan::project(aggregate, [plan::named(value, &self.fresh_column("value"))])?;
            return Ok(Expr::ScalarSubquery(subquery(row)));
        }
        let mut value = plan::columns(&rows).next().unwrap_or_default();
        let mut below = &rows;
        while let LogicalPlan::Projection(projection) = below {
            let exprs = projection.expr.iter().map(|expr| expr.clone().unalias());
            grouping::replace([&mut value], &plan::columns(below).zip(exprs).collect())?;
            below = &projection.input;
        }
        let (aggregate, mut value) = match below {
            LogicalPlan::EmptyRelation(row) if row.produce_one_row => return localized(value, input.schema()),
            LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => (below.clone(), value),
            _ => self.only_value(rows)?,
        };
        let results = self.join_aggregate(input, aggregate)?;
        grouping::replace([&mut value], &results)?;
        localized(value, input.schema())
    }

    /// An aggregate of the rows, and an expression over it for their one value: NULL for none, an error for several.
    fn only_value(&mut self, rows: LogicalPlan) -> Result<(LogicalPlan, Expr)> {
        let (first, count) = (self.fresh_column("first"), self.fresh_column("count"));
        let column = plan::columns(&rows).next().unwrap_or_default();
        let calls = vec![plan::named(first_value(column, Vec::new()), &first), plan::named(count_rows(), &count)];
        let checked = when(at_most_one(Expr::Column(count)), Expr::Column(first)).end()?;
        Ok((plan::aggregate(rows, Vec::new(), calls)?, checked))
    }
}

/// The subquery that this very node holds.
pub fn of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery)
        | Expr::Exists(Exists { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) => Some(subquery),
        _ => None,
    }
}

pub fn has_subquery(expr: &Expr) -> bool {
    expr.exists(|part| Ok(of(part).is_some())).unwrap_or(true)
}

/// Whether it reads a column of an enclosing query, itself or in a subquery.
pub fn reads_outside(expr: &Expr) -> bool {
    let is_correlated = |part: &Expr| of(part).is_some_and(|rows| !rows.outer_ref_columns.is_empty());
    expr.contains_outer() || expr.exists(|part| Ok(is_correlated(part))).unwrap_or(true)
}

fn subquery(rows: LogicalPlan) -> Subquery {
    Subquery { outer_ref_columns: rows.all_out_ref_exprs(), subquery: Arc::new(rows), spans: Spans::new() }
}

fn exists(rows: LogicalPlan) -> Expr {
    Expr::Exists(Exists::new(subquery(rows), false))
}

fn count_rows() -> Expr {
    count_udaf().call(vec![lit(1i64)])
}

/// False if it cannot be told from the plan.
fn has_a_row(mut rows: &LogicalPlan) -> bool {
    loop {
        rows = match rows {
            LogicalPlan::Projection(projection) => projection.input.as_ref(),
            LogicalPlan::Limit(limit)
                if limit.skip.is_none() && matches!(limit.get_fetch_type(), Ok(FetchType::Literal(Some(1..)))) =>
            {
                limit.input.as_ref()
            }
            LogicalPlan::Aggregate(aggregate) => return aggregate.group_expr.is_empty(),
            LogicalPlan::EmptyRelation(empty) => return empty.produce_one_row,
            _ => return false,
        };
    }
}
