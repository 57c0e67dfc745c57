//! What a dataflow asks of the binder besides its steps' queries: parameters, and conditions on a step's rows.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan};
use sqlparser::ast;

use super::Binder;
use super::query::CommonTable;
use super::scope::Relation;
use crate::error::{Error, Result, SqlState};
use crate::query::{Query, names, plan};
use crate::source::Had;
use crate::sql::{self, CreateDataflow, Name};

pub type RowTest = Arc<dyn Fn(&RecordBatch) -> Result<BooleanArray> + Send + Sync>;

impl Binder<'_> {
    /// Lets later queries read `result` by the step's name.
    pub fn add_step(&mut self, name: &str, result: &Query) {
        self.common_tables.push(CommonTable::step(name, Relation::from_query(result)));
    }

    /// Its `new_files_only` readers leave out the files that are `taken`.
    pub fn bind_step(&mut self, query: &ast::Query, taken: Arc<Had>) -> Result<Query> {
        self.taken = Some(taken);
        self.bind(query)
    }

    /// By name: the value of each parameter's argument, or else of its default.
    pub fn parameter_values(
        &mut self,
        definition: &CreateDataflow,
        arguments: &[(Name, ast::Expr)],
    ) -> Result<HashMap<String, ScalarValue>> {
        let declared = || definition.parameters.iter().map(|parameter| parameter.name.text.as_str());
        let mut exprs: Vec<&ast::Expr> = definition.parameters.iter().map(|parameter| &parameter.default).collect();
        for (name, value) in arguments {
            let index = names::position("parameter", name, declared())?.ok_or_else(|| {
                let message = format!("dataflow \"{}\" has no parameter \"{name}\"", definition.name);
                names::suggest(Error::new(SqlState::UNDEFINED_PARAMETER, message), &name.text, declared())
            })?;
            exprs[index] = value;
        }
        let value = |(parameter, expr): (&sql::Parameter, &ast::Expr)| {
            let value = self.evaluate(expr, Some(&parameter.declared.data_type));
            let value = value.map_err(|error| error.within(format!("parameter \"{}\"", parameter.name)))?;
            Ok((parameter.name.text.clone(), value))
        };
        definition.parameters.iter().zip(exprs).map(value).collect()
    }

    /// The rows less those that a `CHECK ... ON MISMATCH DROP` of the destination rejects.
    pub fn without_dropped(&mut self, rows: &Query, destination: &sql::Destination) -> Result<Query> {
        let relation = Relation::from_query(rows).labelled(None, &destination.table.name.text);
        let mut kept = Vec::new();
        for expectation in destination.expectations.iter().filter(|expectation| expectation.drops) {
            kept.push(self.check_on(&expectation.condition.tree, &relation)?.is_not_false());
        }
        Ok(Query { plan: plan::filter(relation.plan, kept)?, schema: rows.schema.clone() })
    }

    /// The rows with one form for each value of the `keys`: `0` for `-0`, and `1 day` for `24 hours`.
    pub fn with_plain_keys(&self, rows: LogicalPlan, keys: &[usize]) -> Result<LogicalPlan> {
        let mut columns: Vec<Expr> = plan::columns(&rows).collect();
        for &key in keys.iter().filter(|&&key| *rows.schema().field(key).data_type() != crate::types::JSONB) {
            let id = Column::from(rows.schema().qualified_field(key));
            columns[key] = plan::named(self.key(columns[key].clone(), &rows)?, &id);
        }
        plan::project(rows, columns)
    }

    /// A condition on one row, ready for batches of `schema`.
    pub fn row_test(&mut self, condition: &ast::Expr, schema: &SchemaRef, table: &str) -> Result<RowTest> {
        let condition = self.check_condition(condition, schema, table)?;
        let test =
            self.environment.engine.state.create_physical_expr(condition, &DFSchema::try_from(schema.clone())?)?;
        Ok(Arc::new(move |rows| Ok(test.evaluate(rows)?.into_array(rows.num_rows())?.as_boolean().clone())))
    }
}
