//! The extended query protocol: its messages, and portals.
//!
//! Drivers send Parse, Bind, Describe, Execute and Sync in one write. By looking at the message that follows, such a
//! statement is planned once, when it runs, unless the types of its parameters have to be inferred first.

use std::sync::Arc;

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
use super::outbox::spread_formats;
use super::prepared::{Prepared, UNNAMED};
use crate::error::{Error, Result, SqlState};
use crate::session::Status;
use crate::sql;
use crate::types::{self, Format};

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
        }
        self.session.show_active(&message.query);
        self.check_name_is_free(&name)?;
        let mut statements = sql::parse(&message.query)?;
        if statements.len() > 1 {
            return Err(Error::syntax("cannot insert multiple commands into a prepared statement").into());
        }
        let declared: Vec<_> = message.type_oids.into_iter().map(declared_type).collect::<Result<_>>()?;
        let prepared = Prepared::new(statements.pop(), message.query, declared);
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
                    // A cursor is a portal too, and drivers describe one this way.
                    None => {
                        let columns = self.session.cursor_columns(&name).map_err(|_| no_such_portal(&name))?;
                        return Ok(self.client.outbox.describe(Some(columns.as_ref()), &[])?);
                    }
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
        self.session.show_active(&portal.prepared.text);
        portal.progress = match portal.progress {
            Progress::Bound(values) => {
                let last = self.client.inbox.sync_is_next();
                let outcome = self.start(statement, &values, last).await?;
                let columns = outcome.columns().cloned();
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
            PORTAL => {
                self.portals.remove(&name);
                self.session.close_cursor(&name);
            }
            other => return Err(violation(format!("invalid CLOSE message subtype {other}")).into()),
        }
        self.client.outbox.send(CloseComplete::new());
        Ok(())
    }
}

fn no_such_portal(name: &str) -> Error {
    Error::new(SqlState::INVALID_CURSOR_NAME, format!("portal \"{name}\" does not exist"))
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
