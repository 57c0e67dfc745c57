//! VALUES lists.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan, Values};
use sqlparser::ast;

use super::scope::{Relation, Scope};
use super::{Binder, grouping};
use crate::error::{Error, Result};
use crate::query::plan;
use crate::query::semantics::Typed;

impl Binder<'_> {
    pub(super) fn values(&mut self, values: &ast::Values) -> Result<Relation> {
        let mut columns = Vec::new();
        for index in 0..width(values)? {
            let cells = values.rows.iter().map(|row| self.expr(&row.content[index], &Scope::of(&[])));
            let cells: Vec<Typed> = cells.collect::<Result<_>>()?;
            let data_type = self.semantics.common_type(&cells, "VALUES")?;
            let cells = cells.into_iter().map(|cell| Ok(self.semantics.convert(cell, &data_type)?.expr));
            columns.push((data_type.clone(), cells.collect::<Result<_>>()?));
        }
        self.rows_of(columns)
    }

    /// A relation from each column's type and cells.
    pub(super) fn rows_of(&mut self, columns: Vec<(DataType, Vec<Expr>)>) -> Result<Relation> {
        let names: Vec<String> = (1..=columns.len()).map(|number| format!("column{number}")).collect();
        let field = |(name, (data_type, _)): (&String, &(DataType, _))| {
            Field::new(self.fresh_name(name), data_type.clone(), true)
        };
        let schema = Arc::new(Schema::new(names.iter().zip(&columns).map(field).collect::<Vec<_>>()));
        let columns: Vec<Vec<Expr>> = columns.into_iter().map(|(_, cells)| cells).collect();
        let plan = if columns.iter().flatten().all(|cell| cell.as_literal().is_some()) {
            // Constants become a batch at once, which spares the optimizer a visit to each.
            let array =
                |cells: &Vec<Expr>| ScalarValue::iter_to_array(cells.iter().filter_map(Expr::as_literal).cloned());
            let rows = RecordBatch::try_new(schema, columns.iter().map(array).collect::<Result<_, _>>()?)?;
            plan::scan(self.fresh_name("values"), plan::in_memory(rows)?)?
        } else {
            self.computed_rows(&schema, &columns)?
        };
        let mut relation = Relation::of(plan);
        relation.columns.iter_mut().zip(names).for_each(|(column, name)| column.name = name);
        Ok(relation)
    }

    fn computed_rows(&mut self, schema: &Schema, columns: &[Vec<Expr>]) -> Result<LogicalPlan> {
        let row = |index: usize| columns.iter().map(|cells| cells[index].clone()).collect::<Vec<_>>();
        let rows: Vec<Vec<Expr>> = (0..columns.first().map_or(0, Vec::len)).map(row).collect();
        let mut reads_other_rows = false;
        for cell in rows.iter().flatten() {
            grouping::refuse_calls(cell, "VALUES")?;
            reads_other_rows |= cell.contains_outer() || super::subquery::has_subquery(cell);
        }
        if !reads_other_rows {
            return Ok(LogicalPlan::Values(Values {
                schema: Arc::new(DFSchema::try_from(schema.clone())?),
                values: rows,
            }));
        }
        let mut selects = Vec::with_capacity(rows.len());
        for mut row in rows {
            let input = self.join_subqueries(plan::one_row(), &mut row)?;
            selects.push(plan::project(input, row.into_iter().zip(schema.fields()).map(|(c, f)| c.alias(f.name())))?);
        }
        plan::union_all(selects)
    }
}

pub fn width(values: &ast::Values) -> Result<usize> {
    let width = values.rows.first().map_or(0, |row| row.content.len());
    if width == 0 || values.rows.iter().any(|row| row.content.len() != width) {
        return Err(Error::syntax("VALUES lists must all be the same length, and not empty"));
    }
    Ok(width)
}
