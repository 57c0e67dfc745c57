//! Finds a statement's parameter types and result columns by binding it, without running it.

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use sqlparser::ast::Expr;

use super::{Description, Session};
use crate::dataflow;
use crate::error::{Error, Result};
use crate::query::{Binder, Parameters, RowChanges, Target};
use crate::source::Inference;
use crate::sql::Statement;
use crate::system::{dataflows, reports};
use crate::tables::Tables;

impl Session {
    pub async fn describe(&mut self, statement: &Statement, declared: &[Option<DataType>]) -> Result<Description> {
        self.admit(statement)?;
        let parameters = Arc::new(Parameters::unbound(declared));
        let mut transaction = self.current_transaction();
        // A statement that needs no rights, such as ROLLBACK, can be described without any.
        let acting = self.act_in(&mut transaction);
        let gives_rows = matches!(statement, Statement::Query(_) | Statement::Summarize(_));
        let inference = if gives_rows { Inference::Whole } else { Inference::Sample };
        loop {
            let cancel = self.canceller.watch(None).token;
            let environment = self.environment(&transaction, parameters.clone(), inference, cancel);
            let tables = Tables { environment: &environment, transaction: &mut transaction };
            match self.columns(&tables, statement).await.map_err(|error| environment.doubt(error)) {
                Err(error) if error.report().replan => {}
                Err(error) => return Err(acting.err().unwrap_or(error)),
                Ok(columns) => return Ok(Description { columns, parameters: parameters.inferred_types() }),
            }
        }
    }

    /// The values of the arguments with which SQL's EXECUTE runs `statement`.
    pub fn evaluate(
        &mut self,
        statement: &Statement,
        arguments: &[Expr],
        types: &[Option<DataType>],
    ) -> Result<Vec<ScalarValue>> {
        self.admit(statement)?;
        let mut transaction = self.current_transaction();
        self.act_in(&mut transaction)?;
        let interrupt = self.canceller.watch(self.settings.statement_timeout());
        let parameters = Arc::new(Parameters::Values(Vec::new()));
        let environment = self.environment(&transaction, parameters, Inference::Whole, interrupt.token.clone());
        let mut binder = Binder::new(&environment, &transaction);
        arguments.iter().zip(types).map(|(argument, data_type)| binder.evaluate(argument, data_type.as_ref())).collect()
    }

    async fn columns(&self, tables: &Tables<'_>, statement: &Statement) -> Result<Option<SchemaRef>> {
        let no_lines: &[&str] = &[];
        let rows = match statement {
            Statement::Query(query) => return Ok(Some(tables.binder().bind(query)?.schema)),
            Statement::Summarize(query) => return Ok(Some(tables.binder().summarize(query)?.schema)),
            Statement::Explain { analyze, statement } if let Statement::Refresh(refresh) = &**statement => {
                dataflow::describe_refresh(tables, refresh)?;
                reports::explained_refresh(&[], *analyze)?
            }
            Statement::Explain { statement, .. } => {
                explained_plan(tables, statement).await?;
                reports::lines("QUERY PLAN", no_lines)?
            }
            Statement::Declare(declare) => return tables.binder().bind(&declare.query).map(|_| None),
            Statement::CopyToFile { query, .. } => return tables.binder().bind(query).map(|_| None),
            Statement::Fetch(fetch) if !fetch.discards => return self.cursor_columns(&fetch.cursor.text).map(Some),
            Statement::Show(name) => self.show(name.as_deref())?,
            Statement::ShowDataflows => dataflows::dataflows(tables.catalog(), self.warehouse.store())?,
            Statement::ShowCreateDataflow(_) => reports::lines("definition", no_lines)?,
            Statement::DescribeHistory(_) => reports::history(&[])?,
            Statement::Optimize { .. } => reports::optimized(&[])?,
            Statement::Vacuum { dry_run: true, .. } => reports::lines("path", no_lines)?,
            Statement::Refresh(refresh) if !refresh.materialized_view => {
                dataflow::describe_refresh(tables, refresh)?;
                reports::refresh(&[])?
            }
            Statement::CreateTable(create) if create.query.is_some() => {
                return explained_plan(tables, statement).await.map(|_| None);
            }
            _ => return bind_changes(tables, statement).await.map(|_| None),
        };
        Ok(Some(rows.schema()))
    }
}

/// The query that does a statement's work.
pub async fn explained_plan(tables: &Tables<'_>, statement: &Statement) -> Result<LogicalPlan> {
    match statement {
        Statement::Query(query) => Ok(tables.binder().bind(query)?.plan),
        Statement::CreateTable(create) if let Some(query) = &create.query => Ok(tables.binder().bind(query)?.plan),
        _ => match bind_changes(tables, statement).await? {
            Some((_, changes)) => Ok(changes.plan),
            None => Err(Error::unsupported("EXPLAIN of this statement")),
        },
    }
}

/// None unless the statement is an INSERT, UPDATE, DELETE or MERGE.
pub async fn bind_changes(tables: &Tables<'_>, statement: &Statement) -> Result<Option<(Target, RowChanges)>> {
    let written = match statement {
        Statement::Insert(insert) => &insert.target,
        Statement::Update(update) => &update.target,
        Statement::Delete(delete) => &delete.target,
        Statement::Merge(merge) => &merge.target,
        _ => return Ok(None),
    };
    // Describing a statement comes here too, and would tell of the table's columns.
    tables.authorize(statement)?;
    let target = tables.writable(&written.table).await?;
    let mut binder = tables.binder();
    let changes = match statement {
        Statement::Insert(insert) => binder.insert(insert, &target)?,
        Statement::Update(update) => binder.update(update, &target)?,
        Statement::Delete(delete) => binder.delete(delete, &target)?,
        Statement::Merge(merge) => binder.merge(merge, &target)?,
        _ => return Ok(None),
    };
    Ok(Some((target, changes)))
}
