//! One client's message loop, and the simple query protocol.
//!
//! Every Query and every Sync is answered by exactly one ReadyForQuery, whatever fails on the way.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use bytes::BytesMut;
use datafusion::common::ScalarValue;
use pgwire::messages::PgWireFrontendMessage as Frontend;
use pgwire::messages::response::{EmptyQueryResponse, ReadyForQuery, TransactionStatus};
use pgwire::messages::startup::{BackendKeyData, ParameterStatus, SecretKey};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::client::Client;
use super::cursor::{ALL_ROWS, Cursor};
use super::extended::Portal;
use super::fault::{Fault, Flow, contain_panic, violation};
use super::inbox::{Inbox, QUERY, SYNC, TERMINATE, stopped};
use super::outbox::{Outbox, error_response};
use super::prepared::{Prepared, UNNAMED, no_such_statement};
use super::{Server, Transport};
use crate::error::{Error, SqlState};
use crate::session::{Identity, Outcome, Session, Status};
use crate::sql::{self, Statement};

pub struct Connection {
    pub client: Client,
    pub session: Session,
    pub statements: HashMap<String, Arc<Prepared>>,
    pub portals: HashMap<String, Portal>,
}

/// Serves a client that has logged in, until it leaves or the server stops.
pub async fn serve(server: Arc<Server>, transport: Box<dyn Transport>, unread: BytesMut, identity: Identity) {
    let (reader, writer) = tokio::io::split(transport);
    let hangup = server.stopping.child_token();
    let mut outbox = Outbox::new(writer, hangup.clone());
    let (session, events) = match server.warehouse.connect(&identity, hangup.clone()) {
        Ok(connected) => connected,
        Err(error) => return dismiss(&mut outbox, &error).await,
    };
    let (pid, secret) = session.cancel_key();
    let client = Client { inbox: Inbox::new(reader, unread, hangup), outbox, events };
    let mut connection = Connection { client, session, statements: HashMap::new(), portals: HashMap::new() };

    connection.report_parameters();
    connection.client.outbox.send(BackendKeyData::new(pid, SecretKey::I32(secret)));
    let Err(fault) = connection.run(&server.draining.child_token()).await;
    if let Fault::Statement(error) | Fault::Fatal(error) = fault {
        dismiss(&mut connection.client.outbox, &error).await;
    }
}

async fn dismiss(outbox: &mut Outbox, error: &Error) {
    outbox.send(error_response("FATAL", error));
    if let Err(error) = outbox.flush().await {
        tracing::debug!(%error, "a client left before its last message");
    }
}

fn idled() -> Fault {
    let message = "terminating connection due to idle-in-transaction timeout";
    let error = Error::new(SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT, message);
    Fault::Fatal(error.hint("End transactions sooner, or raise idle_in_transaction_session_timeout."))
}

impl Connection {
    async fn run(&mut self, draining: &CancellationToken) -> Flow<Infallible> {
        self.ready().await?;
        let (mut skipping_to_sync, mut was_answered) = (false, true);
        loop {
            let is_at_rest = was_answered && self.session.status() == Status::Idle;
            let kind = self.next_message(is_at_rest.then_some(draining)).await?;
            was_answered = matches!(kind, QUERY | SYNC);
            if skipping_to_sync && !matches!(kind, SYNC | TERMINATE) {
                if let Err(fault @ Fault::Fatal(_)) = self.client.inbox.take() {
                    return Err(fault);
                }
                continue;
            }
            let handled = contain_panic(self.handle_message()).await;
            let failed = self.report(handled)?;
            skipping_to_sync = failed && !matches!(kind, QUERY | SYNC);
            if was_answered {
                let finished = contain_panic(async { self.session.finish().await.map_err(Fault::from) }).await;
                self.report(finished)?;
                self.ready().await?;
            } else if failed {
                // A Flush that the client is waiting on would be skipped with the rest.
                self.client.outbox.flush().await?;
            } else {
                self.client.outbox.flush_if_full().await?;
            }
        }
    }

    /// Waits for a message, unless the server drains first or the client leaves its transaction idle for too long.
    async fn next_message(&mut self, draining: Option<&CancellationToken>) -> Flow<u8> {
        let patience = self.session.patience();
        let message = self.client.inbox.wait();
        match (draining, patience) {
            (Some(draining), _) => draining.run_until_cancelled(message).await.unwrap_or_else(|| Err(stopped())),
            (None, Some(patience)) => timeout(patience, message).await.unwrap_or_else(|_| Err(idled())),
            (None, None) => message.await,
        }
    }

    async fn handle_message(&mut self) -> Flow<()> {
        match self.client.inbox.take()? {
            Frontend::Query(message) => self.query(&message.query).await,
            Frontend::Parse(message) => self.parse(message).await,
            Frontend::Bind(message) => self.bind(message).await,
            Frontend::Describe(message) => self.describe(message).await,
            Frontend::Execute(message) => self.execute(message, false).await,
            Frontend::Close(message) => self.close(message),
            Frontend::Flush(_) => Ok(self.client.outbox.flush().await?),
            // After a COPY has failed, the client may still be sending its data.
            Frontend::Sync(_) | Frontend::CopyData(_) | Frontend::CopyDone(_) | Frontend::CopyFail(_) => Ok(()),
            Frontend::Terminate(_) => Err(Fault::Gone),
            _ => Err(Fault::Fatal(violation("invalid frontend message type"))),
        }
    }

    async fn query(&mut self, text: &str) -> Flow<()> {
        self.session.show_active(text);
        self.statements.remove(UNNAMED);
        self.portals.remove(UNNAMED);
        let statements = sql::parse(text)?;
        if statements.is_empty() {
            self.client.outbox.send(EmptyQueryResponse::new());
        }
        for (index, statement) in statements.iter().enumerate() {
            let outcome = match self.start(statement, &[], index + 1 == statements.len()).await {
                // The line that a client would show may also hold another statement's secret.
                Err(Fault::Statement(error)) => return Err(sql::discreet(error, text).into()),
                outcome => outcome?,
            };
            if let Some(mut cursor) = self.answer(outcome).await? {
                let zone = self.session.zone();
                self.client.outbox.describe(Some(cursor.schema.as_ref()), &[])?;
                cursor.send_rows(&mut self.client, &[], zone, ALL_ROWS).await?;
            }
        }
        Ok(())
    }

    pub async fn start(&mut self, statement: &Statement, parameters: &[ScalarValue], last: bool) -> Flow<Outcome> {
        match statement {
            Statement::Execute { name, arguments } => {
                Box::pin(self.execute_prepared(&name.text, arguments, last)).await
            }
            _ => self.run_statement(statement, parameters, last).await,
        }
    }

    /// Has the session run a statement, and applies what the statement means for the protocol's own state.
    pub async fn run_statement(
        &mut self,
        statement: &Statement,
        parameters: &[ScalarValue],
        last: bool,
    ) -> Flow<Outcome> {
        let canceller = self.session.canceller();
        let outcome = self.client.supervise(canceller, self.session.execute(statement, parameters, last)).await?;
        if matches!(statement, Statement::Commit | Statement::Rollback | Statement::DiscardAll | Statement::Close(None))
        {
            self.portals.clear();
        }
        match statement {
            Statement::Prepare(prepare) => Box::pin(self.prepare(prepare)).await?,
            Statement::Deallocate(Some(name)) => {
                self.statements.remove(&name.text).ok_or_else(|| no_such_statement(&name.text))?;
            }
            Statement::Deallocate(None) | Statement::DiscardAll => self.statements.retain(|name, _| name.is_empty()),
            _ => {}
        }
        Ok(outcome)
    }

    /// Sends an outcome, unless it is plain rows: the two protocols describe and limit those differently.
    pub async fn answer(&mut self, outcome: Outcome) -> Flow<Option<Cursor>> {
        let zone = self.session.zone();
        match outcome {
            Outcome::Rows(rows) => return Ok(Some(Cursor::new(rows))),
            Outcome::CopyOut(rows, options) => Cursor::new(rows).copy_out(&mut self.client, options, zone).await?,
            Outcome::Done(tag) => self.client.outbox.complete(tag),
        }
        Ok(None)
    }

    /// Tells the client and the session of a statement's error, and says whether there was one.
    fn report(&mut self, result: Flow<()>) -> Flow<bool> {
        self.client.forward_notices();
        match result {
            Ok(()) => Ok(false),
            Err(Fault::Statement(error)) => {
                self.client.outbox.send(error_response("ERROR", &error));
                self.session.note_error(&error);
                self.session.fail();
                Ok(true)
            }
            Err(fault) => Err(fault),
        }
    }

    async fn ready(&mut self) -> Flow<()> {
        let status = match self.session.status() {
            Status::Idle => TransactionStatus::Idle,
            Status::InTransaction => TransactionStatus::Transaction,
            Status::Failed => TransactionStatus::Error,
        };
        if status == TransactionStatus::Idle {
            self.portals.clear();
        }
        self.session.show_idle();
        self.report_parameters();
        self.client.outbox.send(ReadyForQuery::new(status));
        Ok(self.client.outbox.flush().await?)
    }

    fn report_parameters(&mut self) {
        for (name, value) in self.session.changed_parameters() {
            self.client.outbox.send(ParameterStatus::new(name.to_owned(), value));
        }
    }
}
