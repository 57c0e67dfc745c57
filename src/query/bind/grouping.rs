//! Lifts aggregate and window calls out of a SELECT's expressions, into plan nodes of their own.

use std::collections::{HashMap, HashSet};

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, GroupingSet, LogicalPlan};
use itertools::Itertools;
use sqlparser::ast;

use super::scope::{Column, Scope};
use super::select::{Selection, output_at};
use super::{Binder, refuse, subquery};
use crate::error::{Error, Result, SqlState};
use crate::query::plan;

/// PostgreSQL's limit.
const MAX_GROUPING_SETS: usize = 4096;

/// One set of keys for a plain GROUP BY, and several for ROLLUP, CUBE and GROUPING SETS.
pub type GroupingSets = Vec<Vec<Expr>>;

impl Binder<'_> {
    /// None when there is no GROUP BY.
    pub(super) fn group_by(&mut self, clause: &ast::GroupByExpr, scope: &Scope) -> Result<Option<GroupingSets>> {
        let items = match clause {
            ast::GroupByExpr::Expressions(items, modifiers) => {
                refuse([(!modifiers.is_empty(), "GROUP BY ... WITH")])?;
                items
            }
            ast::GroupByExpr::All(modifiers) => {
                refuse([(!modifiers.is_empty(), "GROUP BY ... WITH")])?;
                let keys = scope.aliases.iter().map(|output| &output.value.expr);
                let keys = keys.filter(|expr| expr.any_column_refs() && refuse_calls(expr, "GROUP BY").is_ok());
                return Ok(Some(vec![keys.cloned().collect()]).filter(|sets: &GroupingSets| !sets[0].is_empty()));
            }
        };
        let mut sets: GroupingSets = vec![Vec::new()];
        for item in items {
            let mut lists = |lists: &[Vec<ast::Expr>]| -> Result<GroupingSets> {
                lists.iter().map(|list| list.iter().map(|key| self.group_key(key, scope)).collect()).collect()
            };
            let choices: GroupingSets = match item {
                ast::Expr::GroupingSets(given) => lists(given)?,
                ast::Expr::Tuple(keys) => lists(std::slice::from_ref(keys))?,
                ast::Expr::Rollup(given) => {
                    let levels = lists(given)?;
                    (0..=levels.len()).rev().map(|depth| levels[..depth].concat()).collect()
                }
                ast::Expr::Cube(given) => {
                    lists(given)?.into_iter().powerset().take(MAX_GROUPING_SETS + 1).map(|set| set.concat()).collect()
                }
                key => vec![vec![self.group_key(key, scope)?]],
            };
            if sets.len() * choices.len() > MAX_GROUPING_SETS {
                let message = format!("too many grouping sets present (maximum {MAX_GROUPING_SETS})");
                return Err(Error::new(SqlState::STATEMENT_TOO_COMPLEX, message));
            }
            sets = sets.iter().cartesian_product(&choices).map(|(set, more)| [&set[..], more].concat()).collect();
        }
        Ok((!items.is_empty()).then_some(sets))
    }

    fn group_key(&mut self, key: &ast::Expr, scope: &Scope) -> Result<Expr> {
        let expr = match output_at(key, scope.aliases, "GROUP BY")? {
            Some(output) => output.value.expr.clone(),
            None => self.expr(key, scope)?.settle().expr,
        };
        refuse_calls(&expr, "GROUP BY")?;
        Ok(expr)
    }

    /// Groups `input` if the query calls for it, and points `selection` at the keys and aggregates.
    pub(super) fn aggregate(
        &mut self,
        input: LogicalPlan,
        sets: Option<GroupingSets>,
        selection: &mut Selection,
        columns: &[Column],
    ) -> Result<LogicalPlan> {
        let calls = find(selection, |expr| matches!(expr, Expr::AggregateFunction(_)))?;
        if sets.is_none() && calls.is_empty() && selection.having.is_none() {
            return Ok(input);
        }
        let mut sets = sets.unwrap_or_else(|| vec![Vec::new()]);
        let mut replacements = HashMap::new();
        let mut computed_keys = Vec::new();
        for key in sets.iter().flatten().unique().filter(|key| !matches!(key, Expr::Column(_))) {
            let id = self.fresh_column("key");
            computed_keys.push(plan::named(key.clone(), &id));
            replacements.insert(key.clone(), Expr::Column(id));
        }
        let mut aggregates = calls.clone();
        replace(sets.iter_mut().flatten().chain(&mut aggregates), &replacements)?;
        // Without grouping sets, a constant key has the same value in every group and may stay a constant.
        replacements.retain(|key, _| sets.len() > 1 || key.as_literal().is_none());

        let mut input = self.join_subqueries(input, computed_keys.iter_mut().chain(&mut aggregates))?;
        if !computed_keys.is_empty() {
            input = plan::extend(input, computed_keys)?;
        }
        let mut keys: Vec<Vec<Expr>> = sets.into_iter().map(|set| set.into_iter().unique().collect()).collect();
        let keys = match keys.len() {
            1 => keys.remove(0),
            _ => vec![Expr::GroupingSet(GroupingSet::GroupingSets(keys))],
        };
        if keys.is_empty() && aggregates.is_empty() {
            aggregates.push(datafusion::functions_aggregate::count::count_all());
        }
        // The optimizer's rewrite of DISTINCT aggregates looks only at calls with no alias.
        let mut taken = HashSet::new();
        for aggregate in &mut aggregates {
            if !taken.insert(aggregate.schema_name().to_string()) || aggregate.contains_outer() {
                *aggregate = plan::named(std::mem::take(aggregate), &self.fresh_column("aggregate"));
            }
        }
        let count = aggregates.len();
        let grouped = plan::aggregate(input, keys, aggregates)?;
        let results = plan::columns(&grouped).skip(grouped.schema().fields().len() - count);
        replacements.extend(calls.into_iter().zip(results));
        replace(selection.exprs(), &replacements)?;
        selection.exprs().try_for_each(|expr| check_grouped(expr, &grouped, columns))?;
        Ok(grouped)
    }

    /// Computes each window call, and points `selection` at the results.
    pub(super) fn windows(&mut self, input: LogicalPlan, selection: &mut Selection) -> Result<LogicalPlan> {
        let calls = find(selection, |expr| matches!(expr, Expr::WindowFunction(_)))?;
        let mut computed = calls.clone();
        let mut plan = self.join_subqueries(input, &mut computed)?;
        let mut replacements = HashMap::new();
        let mut by_window: Vec<(_, Vec<Expr>)> = Vec::new();
        for (call, computed) in calls.into_iter().zip(computed) {
            let Expr::WindowFunction(function) = &computed else { continue };
            let window = (function.params.partition_by.clone(), function.params.order_by.clone());
            let id = self.fresh_column(function.fun.name());
            let computed = plan::named(computed, &id);
            match by_window.iter_mut().find(|(other, _)| *other == window) {
                Some((_, calls)) => calls.push(computed),
                None => by_window.push((window, vec![computed])),
            }
            replacements.insert(call, Expr::Column(id));
        }
        for (_, calls) in by_window {
            plan = plan::window(plan, calls)?;
        }
        replace(selection.exprs(), &replacements)?;
        Ok(plan)
    }
}

/// The distinct outermost parts of `selection` that are `wanted`.
pub fn find(selection: &mut Selection, wanted: impl Fn(&Expr) -> bool) -> Result<Vec<Expr>> {
    let mut found = Vec::new();
    for expr in selection.exprs() {
        expr.apply(|part| {
            if !wanted(part) {
                return Ok(TreeNodeRecursion::Continue);
            }
            found.push(part.clone());
            Ok(TreeNodeRecursion::Jump)
        })?;
    }
    Ok(found.into_iter().unique().collect())
}

pub fn replace<'e>(exprs: impl IntoIterator<Item = &'e mut Expr>, replacements: &HashMap<Expr, Expr>) -> Result<()> {
    if replacements.is_empty() {
        return Ok(());
    }
    for expr in exprs {
        let replaced = std::mem::take(expr).transform_down(|part| {
            Ok(match replacements.get(&part) {
                Some(replacement) => Transformed::new(replacement.clone(), true, TreeNodeRecursion::Jump),
                None => Transformed::no(part),
            })
        })?;
        *expr = replaced.data;
    }
    Ok(())
}

/// Refuses the calls that work on several rows, in a clause that sees one row at a time.
pub fn refuse_calls(expr: &Expr, clause: &str) -> Result<()> {
    expr.apply(|part| {
        let (code, kind) = match part {
            Expr::AggregateFunction(_) => (SqlState::GROUPING_ERROR, "aggregate"),
            Expr::WindowFunction(_) => (SqlState::WINDOWING_ERROR, "window"),
            Expr::Unnest(_) => (SqlState::FEATURE_NOT_SUPPORTED, "set-returning"),
            _ => return Ok(TreeNodeRecursion::Continue),
        };
        Err(Error::new(code, format!("{kind} functions are not allowed in {clause}")).into())
    })?;
    Ok(())
}

fn check_grouped(expr: &Expr, grouped: &LogicalPlan, input: &[Column]) -> Result<()> {
    expr.apply(|part| {
        let uses = subquery::of(part).map_or(std::slice::from_ref(part), |subquery| &subquery.outer_ref_columns);
        for used in uses {
            let (Expr::Column(id) | Expr::OuterReferenceColumn(_, id)) = used else { continue };
            if !grouped.schema().has_column(id)
                && let Some(column) = input.iter().find(|column| column.id == *id)
            {
                let name = &column.name;
                let message =
                    format!("column \"{name}\" must appear in the GROUP BY clause or be used in an aggregate function");
                return Err(Error::new(SqlState::GROUPING_ERROR, message).into());
            }
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(())
}
