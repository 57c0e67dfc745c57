//! Lifts aggregate calls out of a SELECT's expressions, into a plan node that groups its rows.

use std::collections::{HashMap, HashSet};

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::functions_aggregate::count::count_all;
use datafusion::functions_aggregate::expr_fn::first_value;
use datafusion::logical_expr::{Aggregate, Expr, GroupingSet, LogicalPlan, lit, when};
use itertools::Itertools;

use super::grouping::{GroupingSets, find, replace};
use super::scope::Column;
use super::select::Selection;
use super::{Binder, subquery};
use crate::error::{Error, Result, SqlState};
use crate::query::plan;

/// Rows that have the keys under their own names, and the column of each call's result.
struct Grouped {
    plan: LogicalPlan,
    results: Vec<Expr>,
}

impl Binder<'_> {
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
        check_grouping_calls(&calls, &sets)?;
        if let [keys] = sets.as_mut_slice() {
            let determined = determined_by(keys, selection, columns)?;
            keys.extend(determined);
        }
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

        let input = in_input_order(input, &mut aggregates)?;
        let mut input = self.join_subqueries(input, computed_keys.iter_mut().chain(&mut aggregates))?;
        if !computed_keys.is_empty() {
            input = plan::extend(input, computed_keys)?;
        }
        let sets = sets.into_iter().map(|set| set.into_iter().unique().collect()).collect();
        let Grouped { plan, results } = self.group_equal_values(input, sets, aggregates)?;
        replacements.extend(calls.into_iter().zip(results));
        replace(selection.exprs(), &replacements)?;
        selection.exprs().try_for_each(|expr| check_grouped(expr, &plan, columns))?;
        Ok(plan)
    }

    /// Where equal values can differ in form, groups by their key and shows the first of them.
    fn group_equal_values(
        &mut self,
        input: LogicalPlan,
        mut sets: GroupingSets,
        mut calls: Vec<Expr>,
    ) -> Result<Grouped> {
        let (mut keys, mut shown, mut stand_ins) = (Vec::new(), Vec::new(), HashMap::new());
        for id in sets.iter().flatten().filter_map(Expr::try_as_col).unique() {
            let value = Expr::Column(id.clone());
            let key = self.key(value.clone(), &input)?;
            if key != value {
                let stand_in = self.fresh_column("key");
                keys.push(plan::named(key, &stand_in));
                calls.push(first_value(value.clone(), Vec::new()));
                shown.push((id.clone(), Expr::Column(stand_in.clone())));
                stand_ins.insert(value, Expr::Column(stand_in));
            }
        }
        if keys.is_empty() {
            return self.group(input, sets, calls);
        }
        let grouping_calls = calls.iter_mut().filter(|call| grouping_arguments(call).is_some());
        replace(sets.iter_mut().flatten().chain(grouping_calls), &stand_ins)?;
        let asked_for = calls.len() - shown.len();
        let Grouped { plan, results } = self.group(plan::extend(input, keys)?, sets, calls)?;
        let mut values = Vec::new();
        for ((id, key), first) in shown.into_iter().zip(&results[asked_for..]) {
            values.push(plan::named(when(key.is_not_null(), first.clone()).end()?, &id));
        }
        Ok(Grouped { plan: plan::extend(plan, values)?, results })
    }

    fn group(&mut self, input: LogicalPlan, mut sets: GroupingSets, mut calls: Vec<Expr>) -> Result<Grouped> {
        let is_correlated = !input.all_out_ref_exprs().is_empty() || calls.iter().any(Expr::contains_outer);
        let (has_several_sets, has_total) = (sets.len() > 1, sets.iter().any(Vec::is_empty));
        if is_correlated && has_several_sets {
            return self.group_by_each_set(&input, &sets, &calls);
        }
        let keys =
            if has_several_sets { vec![Expr::GroupingSet(GroupingSet::GroupingSets(sets))] } else { sets.remove(0) };
        if keys.is_empty() && calls.is_empty() {
            calls.push(count_all());
        }
        // The optimizer's rewrite of DISTINCT aggregates looks only at calls with no alias.
        let mut taken = HashSet::new();
        for call in &mut calls {
            if !taken.insert(call.schema_name().to_string()) || call.contains_outer() {
                *call = plan::named(std::mem::take(call), &self.fresh_column("aggregate"));
            }
        }
        let count = calls.len();
        let mut plan = plan::aggregate(input, keys, calls)?;
        let results = plan::columns(&plan).skip(plan.schema().fields().len() - count).collect();
        if has_several_sets {
            // The engine's own column for telling sets apart is gone once it has resolved `grouping()`.
            let kept = plan.schema().columns().into_iter().filter(|id| id.name != Aggregate::INTERNAL_GROUPING_ID);
            plan = plan::project(plan, kept.map(Expr::Column))?;
        }
        if has_total && !is_correlated {
            plan = plan::filter_barrier(plan)?;
        }
        Ok(Grouped { plan, results })
    }

    /// Grouping sets as a union of plain groupings, which can each be decorrelated.
    fn group_by_each_set(&mut self, input: &LogicalPlan, sets: &[Vec<Expr>], calls: &[Expr]) -> Result<Grouped> {
        let keys = sets.iter().flatten().unique().collect_vec();
        let aggregates = calls.iter().filter(|call| grouping_arguments(call).is_none()).cloned().collect_vec();
        let mut branches = Vec::new();
        for set in sets {
            let Grouped { plan, results } = self.group(input.clone(), vec![set.clone()], aggregates.clone())?;
            let mut results = results.into_iter();
            let mut row = Vec::new();
            for &key in &keys {
                row.push(if set.contains(key) { key.clone() } else { plan::null_like(key, input)? });
            }
            row.extend(calls.iter().map(|call| match grouping_arguments(call) {
                Some(args) => lit(args.iter().fold(0i32, |bits, arg| (bits << 1) | i32::from(!set.contains(arg)))),
                None => results.next().unwrap_or_default(),
            }));
            branches.push((plan, row));
        }
        let results = calls.iter().map(|_| self.fresh_column("aggregate")).collect_vec();
        let ids = keys.into_iter().filter_map(Expr::try_as_col).chain(&results).cloned().collect_vec();
        Ok(Grouped { plan: self.union_as(&ids, branches)?, results: results.into_iter().map(Expr::Column).collect() })
    }
}

/// Has the calls that list their values follow a sorted input, as in `array_agg(x) FROM (... ORDER BY y)`.
fn in_input_order(input: LogicalPlan, calls: &mut [Expr]) -> Result<LogicalPlan> {
    let lists = calls.iter_mut().filter_map(|call| match call {
        Expr::AggregateFunction(call) if ["array_agg", "string_agg"].contains(&call.func.name()) => {
            Some(&mut call.params)
        }
        _ => None,
    });
    let unordered = lists.filter(|call| call.order_by.is_empty() && !call.distinct).collect_vec();
    if unordered.is_empty() {
        return Ok(input);
    }
    let Some((sorted, order)) = plan::with_sort_keys(&input)? else { return Ok(input) };
    unordered.into_iter().for_each(|call| call.order_by = order.clone());
    Ok(sorted)
}

/// None unless this is a call of `grouping`.
fn grouping_arguments(call: &Expr) -> Option<&[Expr]> {
    match call {
        Expr::AggregateFunction(call) if call.func.name() == "grouping" => Some(&call.params.args),
        _ => None,
    }
}

fn check_grouping_calls(calls: &[Expr], sets: &[Vec<Expr>]) -> Result<()> {
    for args in calls.iter().filter_map(grouping_arguments) {
        if !(1..32).contains(&args.len()) {
            return Err(Error::new(SqlState::TOO_MANY_ARGUMENTS, "GROUPING must have from 1 to 31 arguments"));
        }
        if !args.iter().all(|arg| sets.iter().any(|set| set.contains(arg))) {
            let message = "arguments to GROUPING must be grouping expressions of the associated query level";
            return Err(Error::new(SqlState::GROUPING_ERROR, message));
        }
    }
    Ok(())
}

/// The selected columns that have one value in each group, because their table's primary key is among the keys.
fn determined_by(keys: &[Expr], selection: &mut Selection, columns: &[Column]) -> Result<Vec<Expr>> {
    let used = find(selection, |expr| matches!(expr, Expr::Column(_) | Expr::AggregateFunction(_)))?;
    let is_determined = |column: &&Column| {
        let primary_key = column.primary_key.as_deref();
        primary_key.is_some_and(|ids| ids.iter().all(|id| keys.iter().any(|key| key.try_as_col() == Some(id))))
    };
    Ok(columns.iter().filter(is_determined).map(Column::expr).filter(|column| used.contains(column)).collect())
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
