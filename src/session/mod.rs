//! One client: its settings and its transaction, and the running of its statements.
//!
//! A statement goes one way: bind (which never writes), execute, commit, and hand rows to the caller as a stream.

mod cancel;
mod client;
mod copy;
mod cursors;
mod describe;
mod export;
mod logins;
mod recorder;
mod refresh;
mod results;
mod role;
mod roster;
mod run;
mod scheduler;
mod settings;
mod transaction;
mod warehouse;

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use bytes::Bytes;
use datafusion::common::ScalarValue;
use futures::StreamExt;
use futures::stream::BoxStream;
use lakewire_catalog::Id;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

pub use self::cancel::Canceller;
use self::cancel::Interrupt;
use self::client::Requests;
use self::cursors::Cursors;
use self::recorder::Recorder;
use self::roster::Enrolment;
pub use self::roster::Identity;
use self::settings::Settings;
use self::transaction::Block;
pub use self::warehouse::{Config, Warehouse};
use crate::dataflow::{Attempt, Run};
use crate::error::{Error, Report, Result, SqlState};
use crate::lake::{Temporary, Transaction};
use crate::query::{Environment, Parameters, Semantics, names};
use crate::source::Inference;
use crate::sql::Statement;
use crate::types::Zone;
use crate::types::copy::CopyOptions;

pub const DATABASE: &str = "lakehouse";

/// How often a statement that is a transaction by itself is tried before a conflict is reported.
const MAX_ATTEMPTS: u32 = 60;

pub struct Session {
    warehouse: Arc<Warehouse>,
    /// The role that logged in.
    login: Id,
    recorder: Recorder,
    settings: Settings,
    /// The settings as the client last heard of them.
    reported: Option<Settings>,
    requests: Requests,
    temporary: Temporary,
    cursors: Cursors,
    block: Option<Block>,
    canceller: Canceller,
    enrolment: Enrolment,
    events: mpsc::UnboundedSender<Event>,
}

/// What a statement tells its client while it runs.
pub enum Event {
    Notice {
        warning: bool,
        report: Report,
    },
    /// Send the data here: `Ok(None)` ends it, and an error abandons it.
    CopyIn {
        binary: bool,
        columns: usize,
        data: mpsc::Sender<Result<Option<Bytes>>>,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Idle,
    InTransaction,
    Failed,
}

pub struct Description {
    pub parameters: Vec<DataType>,
    pub columns: Option<SchemaRef>,
}

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

pub struct Rows {
    pub schema: SchemaRef,
    pub batches: Batches,
    pub tag: Tag,
}

/// What the client is told after the last row.
#[derive(Clone, Copy)]
pub enum Tag {
    Plain(&'static str),
    /// Followed by the number of rows.
    Counted(&'static str),
}

pub enum Outcome {
    Rows(Rows),
    CopyOut(Rows, CopyOptions),
    Done(String),
}

impl Outcome {
    /// Those of plain rows. A COPY's are not described to the client.
    pub fn columns(&self) -> Option<&SchemaRef> {
        if let Self::Rows(rows) = self { Some(&rows.schema) } else { None }
    }

    fn done(tag: &str) -> Self {
        Self::Done(tag.into())
    }

    fn rows(rows: RecordBatch, tag: &'static str) -> Self {
        Self::Rows(Rows {
            schema: rows.schema(),
            batches: futures::stream::iter([Ok(rows)]).boxed(),
            tag: Tag::Plain(tag),
        })
    }
}

impl Session {
    /// Runs a statement. If it is the `last` of its implicit transaction it commits here, and if it is also the first
    /// it is tried again after a conflict.
    ///
    /// Cancel it through the [`Canceller`]: a commit that has begun must be waited for.
    pub async fn execute(&mut self, statement: &Statement, parameters: &[ScalarValue], last: bool) -> Result<Outcome> {
        let outcome = self.dispatch(statement, parameters, last).await?;
        Ok(self.recorder.count(outcome))
    }

    /// For the log and `sys.queries`: the error that the client is told of.
    pub fn note_error(&self, error: &Error) {
        let cause = error.report().cause.as_deref();
        if cause.is_some() || *error.code() == SqlState::INTERNAL_ERROR {
            tracing::error!(%error, cause, "a statement failed unexpectedly");
        }
        self.recorder.fail(error);
    }

    async fn dispatch(&mut self, statement: &Statement, parameters: &[ScalarValue], last: bool) -> Result<Outcome> {
        self.admit(statement)?;
        if let Some(outcome) = self.control(statement).await? {
            return Ok(outcome);
        }
        if matches!(statement, Statement::Refresh(_) | Statement::CreateDataflow(_)) {
            return Box::pin(self.refresh(statement, parameters, last, "manual")).await;
        }
        let interrupt = self.canceller.watch(self.settings.statement_timeout());
        match statement {
            Statement::Declare(declare) => {
                let parameters = Arc::new(Parameters::Values(parameters.to_vec()));
                self.declare(declare, &parameters, &interrupt).await.map_err(|error| interrupt.explain(error))
            }
            Statement::Fetch(fetch) => self.fetch(fetch, &interrupt).await,
            _ => self.transact(statement, parameters, last, &interrupt, None).await,
        }
    }

    async fn transact(
        &mut self,
        statement: &Statement,
        parameters: &[ScalarValue],
        last: bool,
        interrupt: &Interrupt,
        attempt: Option<&Arc<Attempt>>,
    ) -> Result<Outcome> {
        let is_alone = last && self.block.is_none();
        let parameters = Arc::new(Parameters::Values(parameters.to_vec()));
        let mut attempts = 0;
        loop {
            attempts += 1;
            let outcome = match self.run(statement, &parameters, interrupt, attempt).await {
                Err(error) if error.report().replan && attempts < MAX_ATTEMPTS => continue,
                outcome => outcome.map_err(|error| interrupt.explain(error))?,
            };
            // The data of a COPY cannot be read twice.
            let may_retry = is_alone && attempts < MAX_ATTEMPTS && !matches!(statement, Statement::CopyFrom { .. });
            let refreshes = if may_retry { std::mem::take(&mut self.block().refreshes) } else { Vec::new() };
            // A query may yet fail while its rows are sent, and must then undo the statements before it.
            let is_streaming = !is_alone && matches!(outcome, Outcome::Rows(_) | Outcome::CopyOut(..));
            let committed = if last && !is_streaming { self.finish().await } else { Ok(()) };
            if may_retry && committed.as_ref().is_err_and(|error| *error.code() == SqlState::T_R_SERIALIZATION_FAILURE)
            {
                refreshes.into_iter().for_each(Run::forget);
                let pause = rand::random_range(0..1000 << attempts.min(8));
                tokio::time::sleep(Duration::from_micros(pause)).await;
                continue;
            }
            refreshes.into_iter().for_each(|mut refresh| refresh.finish(committed.as_ref().copied()));
            return committed.map(|()| outcome);
        }
    }

    pub fn zone(&self) -> Zone {
        self.settings.zone()
    }

    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// The settings that clients track: all of them at first, then those that have changed.
    pub fn changed_parameters(&mut self) -> Vec<(&'static str, String)> {
        let changed = self.settings.reportable_since(self.reported.as_ref());
        self.reported = Some(self.settings.clone());
        changed
    }

    fn warn(&self, warning: Error) {
        // A client that has gone needs no warning.
        let _ = self.events.send(Event::Notice { warning: true, report: warning.report().clone() });
    }

    fn environment(
        &self,
        transaction: &Transaction,
        parameters: Arc<Parameters>,
        inference: Inference,
        cancel: CancellationToken,
    ) -> Environment {
        let search_path = self.settings.search_path();
        let semantics = Semantics {
            zone: self.zone(),
            now_us: self.block.as_ref().map_or_else(|| chrono::Utc::now().timestamp_micros(), Block::started_at_us),
            user: transaction.catalog().role_name(transaction.role()),
            schema: names::current_schema(transaction.catalog(), &search_path),
        };
        // Describing plans the statement once more than running it does, and must not repeat its notices.
        let wants_notices = self.settings.wants_notices() && !matches!(*parameters, Parameters::Unbound(_));
        let events = wants_notices.then(|| self.events.clone());
        let notify = move |message| {
            if let Some(events) = &events {
                let report = Error::new(SqlState::SUCCESSFUL_COMPLETION, message).report().clone();
                let _ = events.send(Event::Notice { warning: false, report });
            }
        };
        Environment {
            engine: self.warehouse.engine.clone(),
            system: self.warehouse.system.clone(),
            client: self.client(),
            search_path,
            semantics: Arc::new(semantics),
            parameters,
            inference,
            guesses: Arc::default(),
            cancel,
            notify: Arc::new(notify),
        }
    }
}
