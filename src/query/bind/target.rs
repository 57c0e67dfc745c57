//! The table that a statement writes to: its defaults, its types and its CHECK constraints.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;
use lakewire_catalog::{self as catalog, Constraint, Id, Rule};
use sqlparser::ast;

use super::scope::{Column, Relation, Scope};
use super::subquery::has_subquery;
use super::{Binder, Query, grouping, refuse};
use crate::error::{Error, Result, SqlState};
use crate::lake::{self, RowCheck, Snapshot, Transaction};
use crate::query::semantics::Typed;
use crate::query::{names, plan};
use crate::sql::{self, Name};
use crate::types;

#[derive(Clone)]
pub struct Target {
    pub relation: Arc<catalog::Relation>,
    pub snapshot: Arc<Snapshot>,
}

impl Target {
    pub async fn load(transaction: &Transaction, table: Id) -> Result<Self> {
        let relation = transaction.catalog().relation_by_id(table).cloned();
        let relation = relation.ok_or_else(|| Error::internal(format!("table {table} is not in the catalog")))?;
        Ok(Self { relation, snapshot: transaction.snapshot(table).await? })
    }

    pub fn columns(&self) -> &[lake::Column] {
        &self.snapshot.layout().columns
    }

    pub fn column_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.columns().iter().map(|column| column.name.as_str())
    }

    pub fn constraints(&self) -> &[Constraint] {
        self.relation.as_table().map_or(&[], |table| &table.constraints)
    }

    pub fn column(&self, name: &Name) -> Result<usize> {
        names::position("column", name, self.column_names())?.ok_or_else(|| {
            let message = format!("column \"{name}\" of relation \"{}\" does not exist", self.relation.name);
            names::suggest(Error::new(SqlState::UNDEFINED_COLUMN, message), &name.text, self.column_names())
        })
    }

    /// The named columns, or all of them if none is named.
    pub fn listed_columns(&self, listed: &[Name]) -> Result<Vec<usize>> {
        if listed.is_empty() {
            return Ok((0..self.columns().len()).collect());
        }
        let indexes: Vec<usize> = listed.iter().map(|name| self.column(name)).try_collect()?;
        names::check_distinct(indexes.iter().map(|&index| self.columns()[index].name.as_str()))?;
        Ok(indexes)
    }

    /// The name and columns of each key that is enforced.
    pub fn keys(&self) -> Vec<(&str, Vec<usize>)> {
        let position = |name: &String| self.column_names().position(|column| column == name);
        let keys = self.constraints().iter().filter_map(|constraint| match &constraint.rule {
            Rule::Key { columns, enforced: true, .. } => {
                Some((constraint.name.as_str(), columns.iter().filter_map(position).collect()))
            }
            _ => None,
        });
        keys.collect()
    }
}

impl Binder<'_> {
    /// The query's rows as rows of the table. Its columns fill `columns` in order, and the rest take their defaults.
    pub fn stored_as(&mut self, query: &Query, target: &Target, columns: &[usize]) -> Result<LogicalPlan> {
        Ok(self.table_rows(Relation::from_query(query), target, columns)?.plan)
    }

    pub(super) fn table_rows(&mut self, rows: Relation, target: &Target, columns: &[usize]) -> Result<Relation> {
        let given = columns.iter().copied().zip(rows.columns.iter().map(|column| Some(column.adaptable())));
        let values = self.row(target, given.collect(), None)?;
        let outputs = target.column_names().zip(values).map(|(name, value)| super::scope::Output::new(name, value));
        self.select_outputs(rows.plan, outputs.collect())
    }

    /// A value for every column. One that is given as None is DEFAULT. One that is not given keeps its `old` value, or is
    /// DEFAULT too.
    pub(super) fn row(
        &mut self,
        target: &Target,
        given: Vec<(usize, Option<Typed>)>,
        old: Option<&[Column]>,
    ) -> Result<Vec<Typed>> {
        let mut values: Vec<Option<Typed>> = match old {
            Some(old) => old.iter().map(|column| Some(column.value())).collect(),
            None => vec![None; target.columns().len()],
        };
        given.into_iter().for_each(|(index, value)| values[index] = value);
        values.into_iter().enumerate().map(|(index, value)| self.cell(target, index, value)).collect()
    }

    pub(super) fn cell(&mut self, target: &Target, index: usize, value: Option<Typed>) -> Result<Typed> {
        let column = &target.columns()[index];
        let default = || target.relation.as_table().and_then(|table| table.defaults.get(&column.name));
        match value {
            Some(value) => self.semantics.assign(value, &column.data_type, &column.name),
            None if let Some(default) = default() => {
                self.default_value(&sql::parse_expr(default)?, &column.name, &column.data_type)
            }
            None => self.semantics.convert(Typed::null(), &column.data_type),
        }
    }

    pub fn check_default(&mut self, default: &ast::Expr, column: &str, data_type: &DataType) -> Result<()> {
        self.default_value(default, column, data_type).map(drop)
    }

    fn default_value(&mut self, default: &ast::Expr, column: &str, data_type: &DataType) -> Result<Typed> {
        let value = self.expr(default, &Scope::of(&[]))?;
        grouping::refuse_calls(&value.expr, "DEFAULT expressions")?;
        refuse([(has_subquery(&value.expr), "a subquery in a DEFAULT")])?;
        self.semantics.assign(value, data_type, column)
    }

    /// The columns that a CHECK reads. Fails if it is not a condition on one row.
    pub fn checked_columns(&mut self, check: &ast::Expr, target: &Target) -> Result<Vec<String>> {
        let condition = self.check_condition(check, &target.snapshot.layout().schema(), &target.relation.name)?;
        Ok(condition.column_refs().into_iter().map(|column| column.name.clone()).sorted().collect())
    }

    pub(super) fn check_condition(&mut self, check: &ast::Expr, schema: &SchemaRef, table: &str) -> Result<Expr> {
        let rows = LogicalPlan::EmptyRelation(datafusion::logical_expr::EmptyRelation {
            produce_one_row: false,
            schema: Arc::new(DFSchema::try_from(schema.clone())?),
        });
        self.check_on(check, &Relation::of(rows).labelled(None, table))
    }

    pub(super) fn check_on(&mut self, check: &ast::Expr, rows: &Relation) -> Result<Expr> {
        let condition = self.row_condition(check, &rows.columns, "CHECK")?;
        refuse([(has_subquery(&condition), "a subquery in a CHECK")])?;
        Ok(condition)
    }

    /// The table's CHECK constraints, ours and those that another engine keeps in its log, ready for the writer.
    pub fn row_check(&mut self, target: &Target) -> Result<Option<RowCheck>> {
        let (table, schema) = (target.relation.name.clone(), target.snapshot.layout().schema());
        let mut compile = |check: ast::Expr| self.row_test(&check, &schema, &table);
        let mut checks = Vec::new();
        for constraint in target.constraints() {
            if let Rule::Check { sql } = &constraint.rule {
                checks.push((constraint.name.clone(), compile(sql::parse_expr(sql)?)?, false));
            }
        }
        for (name, sql) in target.snapshot.outside_checks() {
            let check = sql::parse_spark_expr(&sql).and_then(&mut compile).map_err(|cause| {
                let what = format!("writing to table \"{table}\" under its check constraint \"{name}\"");
                Error::unsupported(what).detail(format!("The constraint is {sql}: {cause}."))
            })?;
            // The Delta protocol, unlike SQL, takes NULL for a violation.
            checks.push((name, check, true));
        }
        if checks.is_empty() {
            return Ok(None);
        }
        Ok(Some(Arc::new(move |rows: &RecordBatch| {
            for (name, check, null_fails) in &checks {
                if let Some(row) = check(rows)?.iter().position(|passes| !passes.unwrap_or(!null_fails)) {
                    let values = rows.columns().iter().map(|column| types::text_of(column, row)).join(", ");
                    let message = format!("new row for relation \"{table}\" violates check constraint \"{name}\"");
                    return Err(Error::new(SqlState::CHECK_VIOLATION, message)
                        .detail(format!("Failing row contains ({values}).")));
                }
            }
            Ok(())
        })))
    }

    /// The table's rows with their row ids, which come last and have no name that users can write.
    pub(super) fn target_rows(&mut self, target: &Target, alias: Option<&Name>) -> Result<(Relation, Expr)> {
        let mut rows =
            self.scan(&target.relation.name, Arc::new(lake::Table::with_row_id(target.snapshot.file_set())))?;
        let row_id = plan::columns(&rows.plan).last().unwrap_or_default();
        rows.columns.pop();
        let rows = match alias {
            Some(alias) => rows.labelled(None, &alias.text),
            None => rows.labelled(Some(&target.relation.schema), &target.relation.name),
        };
        Ok((rows, row_id))
    }
}
