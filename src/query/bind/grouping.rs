//! GROUP BY clauses and window calls, and the search for calls that work on several rows.

use std::collections::HashMap;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;
use sqlparser::ast;

use super::scope::Scope;
use super::select::{Selection, output_at};
use super::{Binder, refuse};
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

    /// Computes each window call, and points `selection` at the results.
    pub(super) fn windows(&mut self, input: LogicalPlan, selection: &mut Selection) -> Result<LogicalPlan> {
        let calls = find(selection, |expr| matches!(expr, Expr::WindowFunction(_)))?;
        let mut computed = calls.clone();
        let input = self.join_subqueries(input, &mut computed)?;
        let mut plan = self.with_window_keys(input, &mut computed)?;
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

    /// Makes columns of the windows' keys. The engine cannot always tell that rows are sorted by an expression.
    fn with_window_keys(&mut self, input: LogicalPlan, calls: &mut [Expr]) -> Result<LogicalPlan> {
        let mut ids = HashMap::new();
        let mut computed = Vec::new();
        for call in calls {
            let Expr::WindowFunction(function) = call else { continue };
            let params = &mut function.params;
            let keys = params.partition_by.iter_mut().chain(params.order_by.iter_mut().map(|key| &mut key.expr));
            for key in keys.filter(|key| key.try_as_col().is_none()) {
                let id = ids.entry(key.clone()).or_insert_with(|| {
                    let id = self.fresh_column("key");
                    computed.push(plan::named(key.clone(), &id));
                    id
                });
                *key = Expr::Column(id.clone());
            }
        }
        if computed.is_empty() { Ok(input) } else { plan::extend(input, computed) }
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
