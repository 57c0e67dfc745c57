//! The extended query protocol: prepared statements and portals.
//!
//! Drivers send Parse, Bind, Describe, Execute and Sync in one write. By looking at the message that follows, such a
//! statement is planned once, when it runs, unless the types of its parameters have to be inferred first.

use std::sync::{Arc, OnceLock};

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::ScalarValue;
use pgwire::messages::PgWireFrontendMessage as Frontend;
use pgwire::messages::data::{FORMAT_CODE_BINARY, FORMAT_CODE_TEXT, ParameterDescription};
use pgwire::messages::extendedquery::{
    Bind, BindComplete, Close, CloseComplete, Describe, Execute, Parse, ParseComplete,
    TARGET_TYPE_BYTE_PORTAL as PORTAL, TARGET_TYPE_BYTE_STATEMENT as STATEMENT,
};
use pgwire::messages::response::EmptyQueryResponse;
use postgres_types::Type;

use super::connection::Connection;
use super::cursor::{ALL_ROWS, Cursor};
use super::fault::{Flow, violation};
use super::outbox::{RESULT_TYPE_CHANGED, spread_formats};
use crate::error::{Error, Result, SqlState};
use crate::session::{Description, Outcome, Status};
use crate::sql::{self, Statement};
use crate::types::{self, Format};

pub const UNNAMED: &str = "";

pub struct Prepared {
    /// `None` for the empty query.
    statement: Option<Statement>,
    /// The parameter types that the client gave.
    declared: Vec<Option<Type>>,
    /// Set when the statement is first described or run. Clients rely on it from then on.
    signature: OnceLock<Signature>,
}

struct Signature {
    parameters: Vec<Type>,
    columns: Option<SchemaRef>,
}

pub struct Portal {
    prepared: Arc<Prepared>,
    formats: Vec<Format>,
    progress: Progress,
}

enum Progress {
    Bound(Vec<ScalarValue>),
    Sending(Cursor),
    Over,
}

impl Connection {
    pub async fn parse(&mut self, message: Parse) -> Flow<()> {
        let name = message.name.unwrap_or_default();
        if name.is_empty() {
            self.statements.remove(UNNAMED);
        } else if self.statements.contains_key(&name) {
            let message = format!("prepared statement \"{name}\" already exists");
            return Err(Error::new(SqlState::DUPLICATE_PSTATEMENT, message).into());
        }
        let mut statements = sql::parse(&message.query)?;
        if statements.len() > 1 {
            return Err(Error::syntax("cannot insert multiple commands into a prepared statement").into());
        }
        let declared: Vec<_> = message.type_oids.into_iter().map(declared_type).collect::<Result<_>>()?;
        let prepared = Prepared { statement: statements.pop(), declared, signature: OnceLock::new() };
        // With a Bind on its way, the statement is about to be planned, and its errors surface then.
        if !self.client.inbox.bind_is_next(&name) {
            self.signature(&prepared).await?;
        }
        self.statements.insert(name, Arc::new(prepared));
        self.client.outbox.send(ParseComplete::new());
        Ok(())
    }

    pub async fn bind(&mut self, message: Bind) -> Flow<()> {
        let name = message.portal_name.unwrap_or_default();
        if !name.is_empty() && self.portals.contains_key(&name) {
            return Err(Error::new(SqlState::DUPLICATE_CURSOR, format!("portal \"{name}\" already exists")).into());
        }
        let statement_name = message.statement_name.unwrap_or_default();
        let prepared = self.prepared(&statement_name)?;
        let supplied = message.parameters.len();
        let parameter_types = match prepared.complete_declaration(supplied) {
            Some(declared) => declared,
            None => self.signature(&prepared).await?.parameters.clone(),
        };
        if parameter_types.len() != supplied {
            let required = parameter_types.len();
            return Err(violation(format!(
                "bind message supplies {supplied} parameters, but prepared statement \"{statement_name}\" requires {required}"
            ))
            .into());
        }
        let given = formats_of(&message.parameter_format_codes)?;
        let formats = spread_formats(&given, supplied).ok_or_else(|| {
            violation(format!("bind message has {} parameter formats but {supplied} parameters", given.len()))
        })?;

        let zone = self.session.zone();
        let mut values = Vec::with_capacity(supplied);
        for ((bytes, format), pg_type) in message.parameters.iter().zip(formats).zip(&parameter_types) {
            let value = types::decode_parameter(bytes.as_deref(), format, pg_type, zone)
                .map_err(|error| error.context(format!("parameter ${}", values.len() + 1)))?;
            values.push(value);
        }
        let formats = formats_of(&message.result_column_format_codes)?;
        self.portals.insert(name, Portal { prepared, formats, progress: Progress::Bound(values) });
        self.client.outbox.send(BindComplete::new());
        Ok(())
    }

    pub async fn describe(&mut self, message: Describe) -> Flow<()> {
        let name = message.name.unwrap_or_default();
        match message.target_type {
            STATEMENT => {
                let prepared = self.prepared(&name)?;
                let signature = self.signature(&prepared).await?;
                self.client
                    .outbox
                    .send(ParameterDescription::new(signature.parameters.iter().map(Type::oid).collect()));
                Ok(self.client.outbox.describe(signature.columns.as_deref(), &[])?)
            }
            PORTAL => {
                let (prepared, formats) = match self.portals.get(&name) {
                    Some(portal) => (Arc::clone(&portal.prepared), portal.formats.clone()),
                    None => return Err(no_such_portal(&name).into()),
                };
                if prepared.is_described_by_running()
                    && self.client.inbox.execute_is_next(&name)
                    && let Frontend::Execute(message) = self.client.inbox.take()?
                {
                    return self.execute(message, true).await;
                }
                let signature = self.signature(&prepared).await?;
                Ok(self.client.outbox.describe(signature.columns.as_deref(), &formats)?)
            }
            other => Err(violation(format!("invalid DESCRIBE message subtype {other}")).into()),
        }
    }

    /// With `describe`, this also answers the Describe that came just before.
    pub async fn execute(&mut self, message: Execute, describe: bool) -> Flow<()> {
        let name = message.name.unwrap_or_default();
        let limit = usize::try_from(message.max_rows).ok().filter(|&rows| rows > 0).unwrap_or(ALL_ROWS);
        // It is put back only on success: a portal that has failed cannot go on.
        let mut portal = self.portals.remove(&name).ok_or_else(|| no_such_portal(&name))?;
        let Some(statement) = &portal.prepared.statement else {
            self.client.outbox.send(EmptyQueryResponse::new());
            self.portals.insert(name, portal);
            return Ok(());
        };
        portal.progress = match portal.progress {
            Progress::Bound(values) => {
                let last = self.client.inbox.sync_is_next();
                let outcome = self.start(statement, &values, last).await?;
                let columns = if let Outcome::Rows(rows) = &outcome { Some(Arc::clone(&rows.schema)) } else { None };
                portal.prepared.confirm(columns.as_ref())?;
                if describe {
                    self.client.outbox.describe(columns.as_deref(), &portal.formats)?;
                }
                self.answer(outcome).await?.map_or(Progress::Over, Progress::Sending)
            }
            Progress::Sending(_) if matches!(self.session.status(), Status::Failed) => {
                let message = "current transaction is aborted, commands ignored until end of transaction block";
                return Err(Error::new(SqlState::IN_FAILED_SQL_TRANSACTION, message).into());
            }
            Progress::Sending(cursor) => Progress::Sending(cursor),
            Progress::Over => {
                let message = format!("portal \"{name}\" cannot be run");
                return Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message).into());
            }
        };
        if let Progress::Sending(cursor) = &mut portal.progress {
            let zone = self.session.zone();
            cursor.send_rows(&mut self.client, &portal.formats, zone, limit).await?;
        }
        self.portals.insert(name, portal);
        Ok(())
    }

    pub fn close(&mut self, message: Close) -> Flow<()> {
        let name = message.name.unwrap_or_default();
        match message.target_type {
            STATEMENT => drop(self.statements.remove(&name)),
            PORTAL => drop(self.portals.remove(&name)),
            other => return Err(violation(format!("invalid CLOSE message subtype {other}")).into()),
        }
        self.client.outbox.send(CloseComplete::new());
        Ok(())
    }

    fn prepared(&self, name: &str) -> Result<Arc<Prepared>> {
        self.statements.get(name).cloned().ok_or_else(|| no_such_statement(name))
    }

    /// Plans the statement, without running it, unless its signature is known.
    async fn signature<'a>(&mut self, prepared: &'a Prepared) -> Flow<&'a Signature> {
        if let Some(signature) = prepared.signature.get() {
            return Ok(signature);
        }
        let declared: Vec<_> = prepared.declared.iter().map(|t| t.as_ref().and_then(types::from_pg_type)).collect();
        let description = match &prepared.statement {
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
    /// The types of `count` parameters, if the client's word is enough and there is no better.
    fn complete_declaration(&self, count: usize) -> Option<Vec<Type>> {
        if self.signature.get().is_some() || self.declared.len() != count {
            return None;
        }
        self.declared.iter().cloned().collect()
    }

    /// `COPY FROM` is not: it talks to the client as it runs, and the description has to come before that.
    fn is_described_by_running(&self) -> bool {
        self.signature.get().is_none() && !matches!(self.statement, None | Some(Statement::CopyFrom { .. }))
    }

    /// Checks that a run's columns have the types that the client was told, since it will decode them as those.
    fn confirm(&self, columns: Option<&SchemaRef>) -> Result<()> {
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

fn no_such_portal(name: &str) -> Error {
    Error::new(SqlState::INVALID_CURSOR_NAME, format!("portal \"{name}\" does not exist"))
}

fn column_types(schema: &Schema) -> Vec<Type> {
    schema.fields().iter().map(|field| types::pg_type(field.data_type())).collect()
}

/// `None` asks the server to infer the type.
fn declared_type(oid: u32) -> Result<Option<Type>> {
    if oid == 0 || oid == Type::UNKNOWN.oid() {
        return Ok(None);
    }
    let unknown = || Error::new(SqlState::UNDEFINED_OBJECT, format!("type with OID {oid} does not exist"));
    Type::from_oid(oid).map(Some).ok_or_else(unknown)
}

fn formats_of(codes: &[i16]) -> Result<Vec<Format>> {
    let format = |&code: &i16| match code {
        FORMAT_CODE_TEXT => Ok(Format::Text),
        FORMAT_CODE_BINARY => Ok(Format::Binary),
        _ => Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("unsupported format code: {code}"))),
    };
    codes.iter().map(format).collect()
}
