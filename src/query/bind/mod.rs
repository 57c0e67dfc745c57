//! Builds a logical plan from syntax.
//!
//! Users' names live only in the binder's scopes. In the plan every column has a name of its own, such as
//! `total#3`, so result names may repeat or differ only in case, and no rewrite can capture the wrong column.

mod aggregate;
mod call;
mod changes;
mod decorrelate;
mod expr;
mod from;
mod grouping;
mod insert;
mod join_condition;
mod keys;
mod membership;
mod outer;
mod pivot;
mod predicate;
mod preview;
mod query;
mod reads;
mod row;
mod runtime;
mod scope;
mod select;
mod select_list;
mod set_function;
mod set_operation;
mod step;
mod subquery;
mod summarize;
mod system;
mod table;
mod table_function;
mod target;
mod unpivot;
mod values;
mod window;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{Column as PlanColumn, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan};
use lakewire_catalog::{Id, Rights, ViewSource};
use sqlparser::ast;

pub use self::changes::{Edits, RowChanges};
use self::query::CommonTable;
pub use self::reads::{Feed, Input, Reads};
use self::scope::{Column, Output, Relation, Scope};
pub use self::step::RowTest;
pub use self::target::Target;
use super::semantics::{Semantics, Typed};
use super::{Environment, Query, plan};
use crate::error::{Error, Result};
use crate::lake::Transaction;
use crate::source::Had;
use crate::types;

pub struct Binder<'a> {
    environment: &'a Environment,
    semantics: &'a Semantics,
    transaction: &'a Transaction,
    /// Whose rights count here: the transaction's role, or inside a view that view's owner.
    role: Id,
    /// WITH queries and earlier dataflow steps in scope, innermost last.
    common_tables: Vec<CommonTable>,
    /// The columns of each enclosing query, innermost last.
    outer: Vec<Vec<Column>>,
    /// What the names meant when each view being expanded was defined, innermost last.
    views: Vec<Vec<ViewSource>>,
    in_recursive_term: bool,
    /// The names of the columns scanned so far.
    names_scanned: HashSet<String>,
    names_made: usize,
    nodes_copied: usize,
    /// The name of each scalar subquery's column, by the address of its syntax.
    subquery_names: HashMap<usize, String>,
    /// The `n` of each column that is a table's `varchar(n)` column, selected as it is.
    max_lengths: HashMap<PlanColumn, u32>,
    /// In a dataflow's step, the files that it has taken.
    taken: Option<Arc<Had>>,
    /// In a preview, the schema and name of each table that a step would write, with that step's result.
    stand_ins: Vec<(String, String, Query)>,
    is_stored: bool,
    pub reads: Reads,
}

impl<'a> Binder<'a> {
    pub fn new(environment: &'a Environment, transaction: &'a Transaction) -> Self {
        Self {
            environment,
            semantics: &environment.semantics,
            transaction,
            role: transaction.role(),
            common_tables: Vec::new(),
            outer: Vec::new(),
            views: Vec::new(),
            in_recursive_term: false,
            names_scanned: HashSet::new(),
            names_made: 0,
            nodes_copied: 0,
            subquery_names: HashMap::new(),
            max_lengths: HashMap::new(),
            taken: None,
            stand_ins: Vec::new(),
            is_stored: false,
            reads: Reads::default(),
        }
    }

    pub fn bind(&mut self, query: &ast::Query) -> Result<Query> {
        let Relation { plan, columns } = self.query(query)?;
        let field = |column: &Column| types::with_max_length(column.field(), self.max_lengths.get(&column.id).copied());
        Ok(Query { plan, schema: Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>())) })
    }

    /// A query whose text is kept, to be bound again for others.
    pub fn bind_stored(&mut self, query: &ast::Query) -> Result<Query> {
        self.is_stored = true;
        self.bind(query)
    }

    /// The same rows under the names and types of `schema`.
    pub fn retyped(&mut self, query: &Query, schema: &Schema) -> Result<Query> {
        let column =
            |field: &Arc<Field>| Column::new(field.name(), self.fresh_column(field.name()), field.data_type().clone());
        let columns: Vec<Column> = schema.fields().iter().map(column).collect();
        let plan = self.converted(Relation::from_query(query), &columns, "step")?;
        Ok(Relation { plan, columns }.into_query())
    }

    /// The value of an expression that reads no column, as `data_type` if one is given.
    pub fn evaluate(&mut self, expr: &ast::Expr, data_type: Option<&DataType>) -> Result<ScalarValue> {
        let value = self.expr(expr, &Scope::of(&[]))?;
        let value = match data_type {
            Some(data_type) => self.semantics.convert(value, data_type)?,
            None => value.settle(),
        };
        self.constant(value)
    }

    fn rights(&self) -> Rights<'a> {
        self.transaction.catalog().rights(self.role)
    }

    fn constant(&mut self, value: Typed) -> Result<ScalarValue> {
        if let Expr::Literal(value, _) = value.expr {
            return Ok(value);
        }
        if value.expr.any_column_refs() || subquery::reads_outside(&value.expr) {
            return Err(Error::unsupported("a column in place of a constant"));
        }
        grouping::refuse_calls(&value.expr, "a constant")?;
        let row = self.select_outputs(plan::one_row(), vec![Output::new("value", value)])?;
        self.first_column(&row.plan)?.pop().ok_or_else(|| Error::internal("a constant gave no row"))
    }

    /// Runs a plan whose result decides the shape of the one being built.
    fn first_column(&self, plan: &LogicalPlan) -> Result<Vec<ScalarValue>> {
        let batches = self.environment.wait(self.environment.engine.collect(plan))?;
        let values = batches
            .iter()
            .flat_map(|batch| (0..batch.num_rows()).map(|row| ScalarValue::try_from_array(batch.column(0), row)));
        Ok(values.collect::<Result<_, _>>()?)
    }

    /// Points an error at a name, unless that is in a view's text and not the statement's.
    fn located(&self, error: Error, name: Option<&ast::Ident>) -> Error {
        match name.map(|name| name.span.start.column) {
            Some(position @ 1..) if self.views.is_empty() => error.position(position as usize),
            _ => error,
        }
    }

    fn fresh_name(&mut self, name: &str) -> String {
        self.names_made += 1;
        format!("{name}#{}", self.names_made)
    }

    fn fresh_column(&mut self, name: &str) -> PlanColumn {
        PlanColumn::new_unqualified(self.fresh_name(name))
    }

    /// Computes `outputs` over `input`, each as a new column.
    fn select_outputs(&mut self, input: LogicalPlan, mut outputs: Vec<Output>) -> Result<Relation> {
        let mut columns = Vec::with_capacity(outputs.len());
        for output in &mut outputs {
            let untyped = output.value.is_untyped().then(|| output.value.clone());
            output.value = output.value.clone().settle();
            let id = self.fresh_column(&output.name);
            if let Some(&length) = output.value.expr.try_as_col().and_then(|source| self.max_lengths.get(source)) {
                self.max_lengths.insert(id.clone(), length);
            }
            columns.push(Column { untyped, ..Column::new(&output.name, id, output.value.data_type.clone()) });
        }
        let input = self.join_subqueries(input, outputs.iter_mut().map(|output| &mut output.value.expr))?;
        let exprs =
            outputs.into_iter().zip(&columns).map(|(output, column)| plan::named(output.value.expr, &column.id));
        Ok(Relation { plan: plan::project(input, exprs)?, columns })
    }

    /// The same rows under new names in the plan, so that it can appear twice in one query.
    fn renamed(&mut self, relation: Relation) -> Result<Relation> {
        let outputs = relation.columns.iter().map(Column::output).collect();
        self.select_outputs(relation.plan, outputs)
    }
}

impl Relation {
    fn from_query(query: &Query) -> Self {
        let column = |(field, id): (&Arc<Field>, _)| Column::new(field.name(), id, field.data_type().clone());
        let columns = query.schema.fields().iter().zip(query.plan.schema().columns()).map(column).collect();
        Self { plan: query.plan.clone(), columns }
    }

    /// For a relation whose plan has exactly its columns.
    fn into_query(self) -> Query {
        let fields: Vec<Field> = self.columns.iter().map(Column::field).collect();
        Query { plan: self.plan, schema: Arc::new(Schema::new(fields)) }
    }
}

/// Refuses the first clause that is present.
fn refuse<const N: usize>(clauses: [(bool, &str); N]) -> Result<()> {
    clauses.iter().find(|(present, _)| *present).map_or(Ok(()), |(_, clause)| Err(Error::unsupported(clause)))
}
