//! Runs one request's SQL in a session of its own, on the query runtime, and hands back what happens as it happens.
//!
//! Dropping the [`Running`] cancels the statement. The work itself is never dropped, so a commit that has begun ends.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use futures::TryStreamExt;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;

use super::Console;
use super::login::Caller;
use crate::error::{Error, Report, Result, SqlState};
use crate::session::{Canceller, Event, Identity, Outcome, Rows, Session, Status, Tag};
use crate::sql::{self, Statement};
use crate::types::{self, Format, Zone};

/// Rows are turned into text this many at a time, so that little is done in vain beyond a cap.
const ROWS_PER_PIECE: usize = 500;
const PIECES_IN_FLIGHT: usize = 4;
/// A cancel stops only what runs at that moment, so it is repeated until the script has ended.
const CANCEL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Script {
    pub sql: String,
    /// In text form. Their types are inferred.
    pub parameters: Vec<Option<String>>,
    pub cap: Option<Cap>,
    pub read_only: bool,
}

/// The most that each statement returns.
#[derive(Clone, Copy)]
pub struct Cap {
    pub rows: usize,
    pub bytes: usize,
}

pub type Row = Vec<Option<String>>;

pub enum Piece {
    Notice { warning: bool, report: Report },
    Columns(SchemaRef),
    Rows(Vec<Row>),
    Done { tag: String, capped: bool },
}

pub struct Running {
    events: mpsc::UnboundedReceiver<Event>,
    pieces: mpsc::Receiver<Piece>,
    task: Option<JoinHandle<Result<()>>>,
    pub hangup: CancellationToken,
    _on_drop: DropGuard,
}

struct Worker {
    session: Session,
    pieces: mpsc::Sender<Piece>,
    hangup: CancellationToken,
}

impl Console {
    pub(super) fn run(&self, caller: &Caller, script: Script) -> Result<Running> {
        let mut parameters = vec![("application_name".to_owned(), "Lakewire console".to_owned())];
        if script.read_only {
            parameters.push(("default_transaction_read_only".into(), "on".into()));
        }
        let identity = Identity { user: caller.role.clone(), address: Some(caller.peer.address), parameters };
        let hangup = self.stopping.child_token();
        let (session, events) = self.warehouse.connect(&identity, hangup.clone())?;
        let watcher = AbortOnDropHandle::new(tokio::spawn(cancel_at(hangup.clone(), session.canceller())));
        let (sender, pieces) = mpsc::channel(PIECES_IN_FLIGHT);
        let mut worker = Worker { session, pieces: sender, hangup: hangup.clone() };
        let work = async move {
            let _watcher = watcher;
            let result = worker.run(&script).await;
            result.map_err(|error| sql::discreet(worker.fail(error), &script.sql))
        };
        let task = Some(self.scripts.spawn_on(work, &self.queries));
        Ok(Running { events, pieces, task, _on_drop: hangup.clone().drop_guard(), hangup })
    }
}

async fn cancel_at(hangup: CancellationToken, canceller: Canceller) {
    hangup.cancelled().await;
    loop {
        canceller.cancel();
        tokio::time::sleep(CANCEL_INTERVAL).await;
    }
}

impl Running {
    /// `None` once the script has committed. Nothing follows an error.
    pub async fn next(&mut self) -> Result<Option<Piece>> {
        let piece = tokio::select! {
            biased;
            Some(event) = self.events.recv() => Some(notice(event)?),
            piece = self.pieces.recv() => piece,
        };
        if piece.is_some() {
            return Ok(piece);
        }
        // The worker may have raised a last notice between the two looks.
        if let Ok(event) = self.events.try_recv() {
            return notice(event).map(Some);
        }
        if let Some(task) = self.task.take() {
            task.await??;
        }
        Ok(None)
    }
}

fn notice(event: Event) -> Result<Piece> {
    match event {
        Event::Notice { warning, report } => Ok(Piece::Notice { warning, report }),
        Event::CopyIn { .. } => Err(Error::internal("expected no COPY FROM STDIN")),
    }
}

impl Worker {
    async fn run(&mut self, script: &Script) -> Result<()> {
        self.session.show_active(&script.sql);
        let statements = sql::parse(&script.sql)?;
        for (index, statement) in statements.iter().enumerate() {
            if self.hangup.is_cancelled() {
                return Err(Error::canceled());
            }
            if matches!(statement, Statement::CopyFrom { .. } | Statement::Prepare(_) | Statement::Execute { .. }) {
                return Err(Error::unsupported("COPY FROM STDIN, PREPARE or EXECUTE over HTTP").hint("Use psql."));
            }
            let parameters = self.bind(statement, &script.parameters).await?;
            let outcome = Box::pin(self.session.execute(statement, &parameters, index + 1 == statements.len())).await?;
            let done = match outcome {
                Outcome::Rows(rows) | Outcome::CopyOut(rows, _) => self.send_rows(rows, script.cap).await?,
                Outcome::Done(tag) => Piece::Done { tag, capped: false },
            };
            self.send(done).await?;
        }
        if self.session.status() != Status::Idle {
            let error =
                Error::new(SqlState::ACTIVE_SQL_TRANSACTION, "the transaction was left open, and is rolled back");
            return Err(error.hint("Each run has a session of its own, so end it with COMMIT."));
        }
        Box::pin(self.session.finish()).await?;
        self.session.show_idle();
        Ok(())
    }

    fn fail(&mut self, error: Error) -> Error {
        self.session.note_error(&error);
        self.session.fail();
        self.session.show_idle();
        error
    }

    async fn bind(&mut self, statement: &Statement, texts: &[Option<String>]) -> Result<Vec<ScalarValue>> {
        if texts.is_empty() {
            return Ok(Vec::new());
        }
        let wanted = Box::pin(self.session.describe(statement, &[])).await?.parameters;
        let zone = self.session.zone();
        let decode = |(text, data_type): (&Option<String>, _)| {
            types::decode_parameter(text.as_deref().map(str::as_bytes), Format::Text, &types::pg_type(data_type), zone)
        };
        texts.iter().zip(&wanted).map(decode).collect()
    }

    /// Returns the piece that ends the statement.
    async fn send_rows(&mut self, mut rows: Rows, cap: Option<Cap>) -> Result<Piece> {
        let cap = cap.unwrap_or(Cap { rows: usize::MAX, bytes: usize::MAX });
        let (zone, mut count, mut bytes, mut capped) = (self.session.zone(), 0_usize, 0_usize, false);
        self.send(Piece::Columns(Arc::clone(&rows.schema))).await?;
        while !capped && let Some(batch) = rows.batches.try_next().await? {
            for start in (0..batch.num_rows()).step_by(ROWS_PER_PIECE) {
                let mut texts = as_text(&batch.slice(start, ROWS_PER_PIECE.min(batch.num_rows() - start)), zone)?;
                texts.retain(|row| {
                    bytes = bytes.saturating_add(row.iter().flatten().map(String::len).sum());
                    capped |= count == cap.rows || bytes > cap.bytes;
                    count += usize::from(!capped);
                    !capped
                });
                self.send(Piece::Rows(texts)).await?;
                if capped {
                    break;
                }
            }
        }
        let tag = match rows.tag {
            Tag::Plain(tag) => tag.to_owned(),
            Tag::Counted(tag) => format!("{tag} {count}"),
        };
        Ok(Piece::Done { tag, capped })
    }

    /// After a hangup, what there is room for still goes: a statement that committed must not pass for canceled.
    async fn send(&mut self, piece: Piece) -> Result<()> {
        tokio::select! {
            biased;
            Ok(()) = tokio::task::coop::unconstrained(self.pieces.send(piece)) => Ok(()),
            () = self.hangup.cancelled() => Err(Error::canceled()),
        }
    }
}

fn as_text(batch: &RecordBatch, zone: Zone) -> Result<Vec<Row>> {
    let mut rows: Vec<Row> = vec![Vec::new(); batch.num_rows()];
    for column in batch.columns() {
        let texts = types::cast(column, &types::TEXT, zone)?;
        for (row, text) in rows.iter_mut().zip(texts.as_string_view().iter()) {
            row.push(text.map(str::to_owned));
        }
    }
    Ok(rows)
}
