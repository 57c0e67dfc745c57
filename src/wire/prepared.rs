//! Prepared statements. Those of the Parse message and those of SQL's PREPARE are one kind, in one namespace.

use std::sync::{Arc, OnceLock};

use arrow::datatypes::{Schema, SchemaRef};
use postgres_types::Type;
use sqlparser::ast::Expr;

use super::connection::Connection;
use super::fault::Flow;
use super::outbox::RESULT_TYPE_CHANGED;
use crate::error::{Error, Result, SqlState};
use crate::session::{Description, Outcome};
use crate::sql::{Prepare, Statement};
use crate::types;

pub const UNNAMED: &str = "";

pub struct Prepared {
    /// `None` for the empty query.
    pub statement: Option<Statement>,
    pub text: String,
    /// The parameter types that the client gave.
    declared: Vec<Option<Type>>,
    /// Set when the statement is first described or run. Clients rely on it from then on.
    signature: OnceLock<Signature>,
}

pub struct Signature {
    pub parameters: Vec<Type>,
    pub columns: Option<SchemaRef>,
}

impl Connection {
    pub async fn prepare(&mut self, prepare: &Prepare) -> Flow<()> {
        self.check_name_is_free(&prepare.name.text)?;
        let declared = prepare.parameters.iter().map(|declared| Some(types::pg_type(&declared.data_type))).collect();
        let prepared = Prepared::new(Some(Statement::clone(&prepare.statement)), prepare.text.clone(), declared);
        self.signature(&prepared).await?;
        self.statements.insert(prepare.name.text.clone(), Arc::new(prepared));
        Ok(())
    }

    pub async fn execute_prepared(&mut self, name: &str, arguments: &[Expr], last: bool) -> Flow<Outcome> {
        let prepared = self.prepared(name)?;
        let wanted: Vec<_> = self.signature(&prepared).await?.parameters.iter().map(types::from_pg_type).collect();
        if wanted.len() != arguments.len() {
            let error = Error::syntax(format!("wrong number of parameters for prepared statement \"{name}\""));
            return Err(error.detail(format!("Expected {} but got {}.", wanted.len(), arguments.len())).into());
        }
        let statement = prepared.statement.as_ref().ok_or_else(|| Error::unsupported("EXECUTE of an empty query"))?;
        let values = self.session.evaluate(statement, arguments, &wanted)?;
        let outcome = self.run_statement(statement, &values, last).await?;
        prepared.confirm(outcome.columns())?;
        Ok(outcome)
    }

    pub fn prepared(&self, name: &str) -> Result<Arc<Prepared>> {
        self.statements.get(name).cloned().ok_or_else(|| no_such_statement(name))
    }

    pub fn check_name_is_free(&self, name: &str) -> Result<()> {
        if self.statements.contains_key(name) {
            let message = format!("prepared statement \"{name}\" already exists");
            return Err(Error::new(SqlState::DUPLICATE_PSTATEMENT, message));
        }
        Ok(())
    }

    /// Plans the statement, without running it, unless its signature is known.
    pub async fn signature<'a>(&mut self, prepared: &'a Prepared) -> Flow<&'a Signature> {
        if let Some(signature) = prepared.signature.get() {
            return Ok(signature);
        }
        let declared: Vec<_> = prepared.declared.iter().map(|t| t.as_ref().and_then(types::from_pg_type)).collect();
        let description = match &prepared.statement {
            Some(Statement::Execute { name, .. }) => {
                let columns = self.prepared(&name.text)?.signature.get().and_then(|known| known.columns.clone());
                Description { parameters: Vec::new(), columns }
            }
            Some(statement) => {
                let canceller = self.session.canceller();
                self.client.supervise(canceller, self.session.describe(statement, &declared)).await?
            }
            None => Description { parameters: Vec::new(), columns: None },
        };
        let count = declared.len().max(description.parameters.len());
        let parameters = (0..count).map(|index| {
            let declared = prepared.declared.get(index).cloned().flatten();
            declared.unwrap_or_else(|| description.parameters.get(index).map_or(Type::TEXT, types::pg_type))
        });
        let signature = Signature { parameters: parameters.collect(), columns: description.columns };
        Ok(prepared.signature.get_or_init(|| signature))
    }
}

impl Prepared {
    pub fn new(statement: Option<Statement>, text: String, declared: Vec<Option<Type>>) -> Self {
        Self { statement, text, declared, signature: OnceLock::new() }
    }

    /// The types of `count` parameters, if the client's word is enough and there is no better.
    pub fn complete_declaration(&self, count: usize) -> Option<Vec<Type>> {
        if self.signature.get().is_some() || self.declared.len() != count {
            return None;
        }
        self.declared.iter().cloned().collect()
    }

    /// `COPY FROM` is not: it talks to the client as it runs, and the description has to come before that.
    pub fn is_described_by_running(&self) -> bool {
        self.signature.get().is_none() && !matches!(self.statement, None | Some(Statement::CopyFrom { .. }))
    }

    /// Checks that a run's columns have the types that the client was told, since it will decode them as those.
    pub fn confirm(&self, columns: Option<&SchemaRef>) -> Result<()> {
        let signature = self.signature.get_or_init(|| Signature {
            parameters: self.declared.iter().flatten().cloned().collect(),
            columns: columns.cloned(),
        });
        if signature.columns.as_deref().map(column_types) == columns.map(|schema| column_types(schema)) {
            return Ok(());
        }
        Err(Error::new(SqlState::FEATURE_NOT_SUPPORTED, RESULT_TYPE_CHANGED)
            .detail("The columns of this statement's result have changed since it was prepared.")
            .hint("Prepare the statement again."))
    }
}

pub fn no_such_statement(name: &str) -> Error {
    let message = match name {
        UNNAMED => "unnamed prepared statement does not exist".to_owned(),
        _ => format!("prepared statement \"{name}\" does not exist"),
    };
    Error::new(SqlState::INVALID_SQL_STATEMENT_NAME, message)
}

fn column_types(schema: &Schema) -> Vec<Type> {
    schema.fields().iter().map(|field| types::field_type(field).0).collect()
}
