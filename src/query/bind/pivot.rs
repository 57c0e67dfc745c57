//! PIVOT: one filtered aggregate for each value, grouped by every column that it does not use.

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, Operator, binary_expr};
use sqlparser::ast::{self, PivotValueSource};

use super::query::Tail;
use super::scope::{Column, Output, Relation, Scope};
use super::select::Selection;
use super::{Binder, refuse};
use crate::error::{Error, Result, SqlState};
use crate::query::plan;
use crate::query::semantics::Typed;
use crate::sql::Name;
use crate::types;

/// As many as a PostgreSQL table may have.
const MAX_PIVOT_COLUMNS: usize = 1600;

impl Binder<'_> {
    pub(super) fn pivot(
        &mut self,
        input: Relation,
        aggregates: &[ast::ExprWithAlias],
        keys: &[ast::Expr],
        source: &PivotValueSource,
    ) -> Result<Relation> {
        let [key] = keys else { return Err(Error::unsupported("PIVOT on several columns")) };
        let scope = Scope::of(&input.columns);
        let key = self.expr(key, &scope)?.settle();
        let calls = self.exprs(aggregates.iter().map(|aggregate| &aggregate.expr), &scope)?;
        if calls.iter().any(|call| datafusion::logical_expr::utils::find_aggregate_exprs([&call.expr]).is_empty()) {
            return Err(Error::new(SqlState::GROUPING_ERROR, "PIVOT needs an aggregate, such as sum(value)"));
        }
        let values = self.pivot_values(&input, &key, source)?;
        if values.len() * calls.len() > MAX_PIVOT_COLUMNS {
            let message = format!("PIVOT would make more than {MAX_PIVOT_COLUMNS} columns");
            return Err(Error::new(SqlState::TOO_MANY_COLUMNS, message).hint("List the values that you need."));
        }

        let used: Vec<_> = calls.iter().chain([&key]).flat_map(|value| value.expr.column_refs()).collect();
        let kept = input.columns.iter().filter(|column| !column.qualified_only && !used.contains(&&column.id));
        let mut outputs: Vec<Output> = kept.map(Column::output).collect();
        let groups = outputs.iter().map(|output| output.value.expr.clone()).collect();
        for Output { name, value } in values {
            let (key, value) = self.comparable(key.clone(), value)?;
            let matches = binary_expr(key, Operator::IsNotDistinctFrom, value);
            for (call, written) in calls.iter().zip(aggregates) {
                let name = match &written.alias {
                    Some(alias) => format!("{name}_{}", Name::from(alias)),
                    None if calls.len() > 1 => format!("{name}_{}", written.expr),
                    None => name.clone(),
                };
                outputs.push(Output::new(
                    &name,
                    Typed::new(filtered(call.expr.clone(), &matches)?, call.data_type.clone()),
                ));
            }
        }
        refuse([(outputs.is_empty(), "a PIVOT that gives no columns")])?;
        let mut selection = Selection { outputs, ..Selection::default() };
        let grouped = self.aggregate(input.plan, Some(vec![groups]), &mut selection, &input.columns)?;
        self.finish_select(grouped, selection, Tail::default())
    }

    /// Each value that gets a column, and that column's name.
    fn pivot_values(&mut self, input: &Relation, key: &Typed, source: &PivotValueSource) -> Result<Vec<Output>> {
        let candidates = match source {
            PivotValueSource::List(listed) => {
                let value = |item: &ast::ExprWithAlias| {
                    let value = self.expr(&item.expr, &Scope::of(&[]))?;
                    let name = match &item.alias {
                        Some(alias) => Name::from(alias).text,
                        None => self.label(value.clone())?,
                    };
                    Ok(Output { name, value })
                };
                return listed.iter().map(value).collect();
            }
            PivotValueSource::Any(order) => {
                refuse([(!order.is_empty(), "ORDER BY after ANY")])?;
                self.select_outputs(input.plan.clone(), vec![Output::new("value", key.clone())])?
            }
            PivotValueSource::Subquery(query) => self.query(query)?,
        };
        let [column] = candidates.columns.as_slice() else {
            return Err(Error::syntax("subquery must return only one column"));
        };
        refuse([(!candidates.plan.all_out_ref_exprs().is_empty(), "finding PIVOT's values in a correlated subquery")])?;
        let rows = match source {
            PivotValueSource::Subquery(query) if query.order_by.is_some() => candidates.plan,
            _ => plan::sort(plan::distinct(candidates.plan)?, vec![column.expr().sort(true, false)]),
        };
        let values = self.first_column(&plan::limit(rows, 0, Some(MAX_PIVOT_COLUMNS + 1))?)?;
        let values: Vec<_> = match values.len() > MAX_PIVOT_COLUMNS {
            true => values,
            false => itertools::Itertools::unique(values.into_iter()).collect(),
        };
        let output = |value: Typed| Ok(Output { name: self.label(value.clone())?, value });
        values.into_iter().map(Typed::literal).map(output).collect()
    }

    fn label(&mut self, value: Typed) -> Result<String> {
        Ok(match self.constant(self.semantics.convert(value, &types::TEXT)?)? {
            ScalarValue::Utf8View(Some(text)) => text,
            _ => "NULL".into(),
        })
    }
}

fn filtered(call: Expr, condition: &Expr) -> Result<Expr> {
    let filtered = call.transform(|mut part| {
        if let Expr::AggregateFunction(aggregate) = &mut part {
            let own = aggregate.params.filter.take();
            aggregate.params.filter = Some(Box::new(own.map_or(condition.clone(), |own| own.and(condition.clone()))));
        }
        Ok(Transformed::yes(part))
    })?;
    Ok(filtered.data)
}
