//! Aggregates, whose groups are kept in a table of their own: the keys, each call's value, and the counts that tell
//! when a sum has become NULL and when a group has gone.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::functions_aggregate::count::{count_all, count_udaf};
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Aggregate, AggregateUDF, Expr, ExprSchemable, LogicalPlan, cast, lit, when};

use super::held::Held;
use super::operators::Versions;
use super::{Pass, obstacle};
use crate::dataflow::{plans, state};
use crate::error::{Error, Result};
use crate::query::plan;
use crate::types;

pub struct Grouping {
    keys: Vec<Column>,
    /// The node's own, then the counts of its sums' values, then the count of rows.
    calls: Vec<Call>,
    outputs: Vec<Column>,
}

struct Call {
    expr: Expr,
    data_type: DataType,
    /// Gives the value of several parts of a group from the value of each.
    combine: Arc<AggregateUDF>,
    /// Whether a part's value can be taken out again.
    subtracts: bool,
    /// For a sum, the call that counts its values.
    counted_by: Option<usize>,
}

impl Call {
    fn count(expr: Expr) -> Self {
        Self { expr, data_type: DataType::Int64, combine: sum_udaf(), subtracts: true, counted_by: None }
    }
}

impl Grouping {
    pub fn of(node: &Aggregate) -> Result<Self> {
        let keys = node.group_expr.iter().map(|key| key.try_as_col().cloned()).collect::<Option<_>>();
        let keys = keys.ok_or_else(|| obstacle("it has grouping sets or a correlated subquery"))?;
        let (mut calls, mut counts) = (Vec::new(), Vec::new());
        for expr in &node.aggr_expr {
            let (expr, data_type) = (expr.clone().unalias(), expr.get_type(node.input.schema())?);
            let Expr::AggregateFunction(call) = &expr else { return Err(Error::internal("expected an aggregate")) };
            let (combine, is_exact) = (call.func.clone(), data_type.is_integer() || data_type.is_decimal());
            calls.push(match combine.name() {
                _ if call.params.distinct => return Err(obstacle("it has an aggregate with DISTINCT")),
                _ if !call.params.order_by.is_empty() => return Err(obstacle("it has an aggregate with ORDER BY")),
                "count" => Call::count(expr),
                "sum" | "checked_sum" if is_exact => {
                    let counted_by = Some(node.aggr_expr.len() + counts.len());
                    let count = AggregateFunction { func: count_udaf(), params: call.params.clone() };
                    counts.push(Call::count(Expr::AggregateFunction(count)));
                    Call { expr, data_type, combine, subtracts: true, counted_by }
                }
                "sum" | "checked_sum" | "min" | "max" | "bool_and" | "bool_or" | "first_value" => {
                    Call { expr, data_type, combine, subtracts: false, counted_by: None }
                }
                _ => return Err(obstacle("it has an aggregate other than sum, count, avg, min and max")),
            });
        }
        let is_stored = |data_type: &DataType| !data_type.is_null() && types::canonical(data_type) == *data_type;
        if !node.schema.fields().iter().all(|field| is_stored(field.data_type())) {
            return Err(obstacle("its groups have a type that no table holds"));
        }
        calls.extend(counts.into_iter().chain([Call::count(count_all().unalias())]));
        Ok(Self { keys, calls, outputs: node.schema.columns() })
    }

    /// The groups of these rows of the node's input.
    fn groups_of(&self, rows: LogicalPlan) -> Result<LogicalPlan> {
        grouped(rows, &self.keys, self.calls.iter().map(|call| call.expr.clone()).collect())
    }

    fn negated(&self, groups: LogicalPlan) -> Result<LogicalPlan> {
        let negates = |place: usize| place.checked_sub(self.keys.len()).is_some_and(|call| self.calls[call].subtracts);
        let columns = plan::columns(&groups).enumerate();
        plans::select(groups, columns.map(|(place, column)| if negates(place) { -column } else { column }))
    }

    /// The `groups` with their changes, less those that have no rows left.
    fn combined(&self, groups: LogicalPlan, changes: &Held) -> Result<LogicalPlan> {
        let ids = plans::fresh_columns(self.keys.len() + self.calls.len());
        let parts = plans::union([groups, changes.plan()?], &ids)?.ok_or_else(|| Error::internal("no groups"))?;
        let (keys, values) = ids.split_at(self.keys.len());
        let combine = |(call, value): (&Call, &Column)| call.combine.call(vec![Expr::Column(value.clone())]);
        let mut groups = grouped(parts, keys, self.calls.iter().zip(values).map(combine).collect())?;
        let mut columns: Vec<Expr> = plan::columns(&groups).collect();
        let values = columns.split_off(keys.len());
        for (call, value) in self.calls.iter().zip(&values) {
            let value = cast(value.clone(), call.data_type.clone());
            columns.push(match call.counted_by {
                Some(count) => when(values[count].clone().gt(lit(0_i64)), value).end()?,
                None => value,
            });
        }
        if !keys.is_empty() {
            groups = plan::filter(groups, values.last().map(|rows| rows.clone().gt(lit(0_i64))))?;
        }
        plans::select(groups, columns)
    }

    fn shown(&self, groups: LogicalPlan) -> Result<LogicalPlan> {
        plan::renamed(groups, &self.outputs)
    }
}

fn grouped(rows: LogicalPlan, keys: &[Column], calls: Vec<Expr>) -> Result<LogicalPlan> {
    let names = plans::fresh_columns(calls.len());
    let calls = calls.into_iter().zip(&names).map(|(call, name)| plan::named(call, name)).collect();
    let groups = plan::aggregate(rows, keys.iter().cloned().map(Expr::Column).collect(), calls)?;
    plans::pick(groups, 0..keys.len() + names.len())
}

impl Pass<'_, '_> {
    pub(super) async fn start_groups(&mut self, grouping: &Grouping, input: LogicalPlan) -> Result<LogicalPlan> {
        let groups = grouping.groups_of(input)?;
        let earlier = self.last.and_then(|last| last.groups.get(self.groups.len())).copied();
        let name = format!("groups-{}", self.tables.transaction.new_id());
        let table = state::make(self.tables, earlier, &name, state::types_of(&groups)).await?;
        let loaded = self.tables.append(&table, &groups).await?;
        self.rows_read += loaded.rows_read as i64 - loaded.rows_written as i64;
        self.groups.push(table.relation.id);
        grouping.shown(state::rows(&self.tables.target(table.relation.id).await?)?)
    }

    pub(super) async fn advance_groups(&mut self, grouping: &Grouping, input: Versions) -> Result<Versions> {
        let id = self.last.and_then(|last| last.groups.get(self.groups.len())).copied();
        let table = self.tables.target(id.ok_or_else(|| Error::internal("an aggregate has no table"))?).await?;
        self.groups.push(table.relation.id);
        let (old, width) = (state::rows(&table)?, table.columns().len());

        // The total of no rows has a row, whose NULL would pass for a first value.
        let picks = grouping.keys.is_empty() && grouping.calls.iter().any(|call| call.combine.name() == "first_value");
        let computes_again = picks || (input.removed.is_some() && !grouping.calls.iter().all(|call| call.subtracts));
        let added = input.added.map(|rows| grouping.groups_of(rows)).transpose()?;
        let removed = input.removed.map(|rows| grouping.negated(grouping.groups_of(rows)?)).transpose()?;
        let changes = match plans::union(added.into_iter().chain(removed), &plans::fresh_columns(width))? {
            Some(changes) => Some(self.hold(&changes).await?),
            None => None,
        };
        let Some(changes) = changes.filter(|changes| changes.count() > 0) else {
            return Ok(Versions::unchanged(grouping.shown(old)?));
        };

        // Finding most of the groups costs more than taking them all.
        if !computes_again && table.snapshot.row_count().is_some_and(|groups| changes.count() * 2 > groups) {
            let new = self.hold(&grouping.combined(old.clone(), &changes)?).await?.plan()?;
            self.tables.empty(&table, "DELETE").await?;
            self.tables.append(&table, &new).await?;
            let (added, removed) = (Some(new.clone()), Some(old.clone()));
            return Versions { old, new, added, removed, is_renewed: true }.map(|rows| grouping.shown(rows));
        }

        let stored = plans::with_row_ids(&table)?;
        let keys = plans::ids(&stored)[..grouping.keys.len()].to_vec();
        let before = self.hold(&changes.matches_in(stored, &keys)?).await?;
        let after = if computes_again {
            grouping.groups_of(changes.matches_in(input.new, &grouping.keys)?)?
        } else {
            grouping.combined(before.plan()?, &changes)?
        };
        let after = self.hold(&after).await?;

        let table = state::delete(self.tables, &table, before.row_ids()).await?;
        self.tables.append(&table, &after.plan()?).await?;
        let new = state::rows(&self.tables.target(table.relation.id).await?)?;
        Versions { old, new, added: after.unless_empty()?, removed: before.unless_empty()?, is_renewed: false }
            .map(|rows| grouping.shown(rows))
    }
}
