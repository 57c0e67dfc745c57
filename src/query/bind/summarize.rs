//! SUMMARIZE: a row of statistics for each column, from one pass over the query.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::logical_expr::{AggregateUDF, Expr};
use sqlparser::ast::{self, BinaryOperator};

use super::scope::{Column, Output, Relation};
use super::select::Selection;
use super::{Binder, Query};
use crate::error::Result;
use crate::query::semantics::Typed;
use crate::types;

const STATISTICS: [&str; 8] = ["column_type", "min", "max", "approx_unique", "avg", "std", "count", "null_percentage"];

impl Binder<'_> {
    pub fn summarize(&mut self, query: &ast::Query) -> Result<Query> {
        let input = self.query(query)?;
        let mut selection = Selection::default();
        for column in &input.columns {
            selection.outputs.extend(self.statistics(column)?.map(|value| Output::new("statistic", value)));
        }
        let totals = self.aggregate(input.plan, None, &mut selection, &input.columns)?;
        let across_columns = |(index, name): (usize, &&str)| {
            let cells = selection.outputs[index..].iter().step_by(STATISTICS.len());
            (name.to_string(), cells.map(|cell| cell.value.clone()).collect())
        };
        let values = STATISTICS.iter().enumerate().map(across_columns).collect();
        let labels = input.columns.into_iter().map(|column| column.name).collect();
        let totals = Relation { plan: totals, columns: Vec::new() };
        Ok(self.unpivoted(totals, "column_name", labels, values, true)?.into_query())
    }

    fn statistics(&self, column: &Column) -> Result<[Typed; STATISTICS.len()]> {
        let semantics = self.semantics;
        let call = |function: Arc<AggregateUDF>, args: Vec<Expr>| function.call(args);
        let of = |name: &str, value: Typed| semantics.aggregate(name, vec![value], &call);
        let text = |value: Typed| semantics.convert(value, &types::TEXT);
        let float = |value: Typed| semantics.convert(value, &DataType::Float64);
        let ordered = if column.data_type.is_numeric() || column.data_type.is_temporal() {
            column.value()
        } else {
            text(column.value())?
        };
        let if_numeric =
            |name| if column.data_type.is_numeric() { of(name, float(column.value())?) } else { float(Typed::null()) };

        let rows = semantics.aggregate("count", Vec::new(), &call)?;
        let nulls = semantics.binary(rows.clone(), &BinaryOperator::Minus, of("count", column.value())?)?;
        let share = semantics.binary(
            semantics.binary(nulls, &BinaryOperator::Multiply, Typed::number("100.0")?)?,
            &BinaryOperator::Divide,
            semantics.function("nullif", vec![rows.clone(), Typed::number("0")?])?,
        )?;
        Ok([
            Typed::string(&types::name(&column.data_type)).settle(),
            text(of("min", ordered.clone())?)?,
            text(of("max", ordered)?)?,
            of("approx_distinct", text(column.value())?)?,
            if_numeric("avg")?,
            if_numeric("stddev")?,
            rows,
            semantics.convert(share, &DataType::Decimal128(5, 2))?,
        ])
    }
}
