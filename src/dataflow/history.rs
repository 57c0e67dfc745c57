//! A refresh's entry in the history. It counts as succeeded only once its transaction has committed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use lakewire_catalog::{Dataflow, Refresh, StepRun};

use super::notify::Notifier;
use super::refresh::Outcome;
use crate::error::{Error, Result, SqlState};
use crate::lake::Lake;
use crate::query::Environment;

/// One try at a statement that refreshes.
pub struct Attempt {
    pub trigger: &'static str,
    /// Nobody is told of a failure that another try follows.
    pub is_last: bool,
    has_failed: AtomicBool,
}

impl Attempt {
    pub fn new(trigger: &'static str, is_last: bool) -> Arc<Self> {
        Arc::new(Self { trigger, is_last, has_failed: AtomicBool::new(false) })
    }

    /// Whether a refresh began and failed. One that was canceled has not.
    pub fn has_failed(&self) -> bool {
        self.has_failed.load(Ordering::Relaxed)
    }
}

/// A refresh that shows as running. Dropping it, as a cancel or a rollback does, marks it canceled.
pub struct Run {
    lake: Arc<Lake>,
    /// None once the outcome is recorded.
    entry: Option<Refresh>,
    started: Instant,
    attempt: Arc<Attempt>,
    pub(super) notifier: Option<Notifier>,
    pub(super) timed_out: bool,
    /// Its deliveries are for whoever commits the transaction to take.
    pub outcome: Outcome,
}

impl Run {
    pub(super) fn start(
        environment: &Environment,
        dataflow: &Dataflow,
        trigger: &str,
        attempt: &Arc<Attempt>,
    ) -> Result<Self> {
        let lake = environment.engine.lake.clone();
        let mut entry = Refresh {
            dataflow_id: dataflow.id,
            dataflow: dataflow.name.clone(),
            trigger: trigger.into(),
            pid: environment.client.pid(),
            started_at_us: chrono::Utc::now().timestamp_micros(),
            ..Refresh::default()
        };
        let started = Instant::now();
        entry.id = lake.store().start_refresh(&entry)?;
        let (attempt, outcome) = (attempt.clone(), Outcome::default());
        Ok(Self { lake, entry: Some(entry), started, attempt, notifier: None, timed_out: false, outcome })
    }

    pub fn finish(&mut self, outcome: Result<(), &Error>) {
        let Some(mut entry) = self.entry.take() else { return };
        let is_canceled = outcome.is_err_and(|error| *error.code() == SqlState::QUERY_CANCELED && !self.timed_out);
        let has_failed = outcome.is_err() && !is_canceled;
        entry.status = if is_canceled {
            "canceled"
        } else if has_failed {
            "failed"
        } else {
            "succeeded"
        }
        .into();
        (entry.duration_us, entry.error) = (Some(micros(self.started)), outcome.err().map(ToString::to_string));
        if let Err(error) = self.lake.store().finish_refresh(&entry, &self.outcome.steps, &self.outcome.rejected) {
            tracing::warn!(refresh = entry.id, %error, "could not record the end of a refresh");
        }
        self.attempt.has_failed.fetch_or(has_failed, Ordering::Relaxed);
        let is_told = |notifier: &Notifier| {
            if has_failed { self.attempt.is_last } else { !is_canceled && notifier.tells_success }
        };
        if let Some(notifier) = self.notifier.take().filter(is_told) {
            self.lake.spawn(notifier.tell(entry));
        }
    }

    /// Takes the refresh out of the history, because another attempt stands for it.
    pub fn forget(mut self) {
        if let Some(entry) = self.entry.take()
            && let Err(error) = self.lake.store().forget_refresh(entry.id)
        {
            tracing::warn!(refresh = entry.id, %error, "could not remove a refresh from the history");
        }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.finish(Err(&Error::new(SqlState::QUERY_CANCELED, "the refresh was canceled or rolled back")));
    }
}

/// How a step that was not skipped ran.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Incremental,
    Full,
}

const SKIPPED: &str = "skipped";

pub(super) fn micros(since: Instant) -> i64 {
    since.elapsed().as_micros() as i64
}

pub(super) fn skipped(step: &str, reason: &str) -> StepRun {
    StepRun { step: step.into(), mode: SKIPPED.into(), reason: reason.into(), ..StepRun::default() }
}

pub(super) fn is_skipped(step: &StepRun) -> bool {
    step.mode == SKIPPED
}

pub(super) fn ran(step: &mut StepRun, mode: Mode, reason: &str, rows_read: u64, rows_written: u64) {
    step.mode = if mode == Mode::Full { "full" } else { "incremental" }.into();
    (step.reason, step.rows_read, step.rows_written) = (reason.into(), rows_read as i64, rows_written as i64);
}

/// Rows for another database are not written before the commit.
pub(super) fn notice(report: &StepRun, is_local: bool) -> String {
    let StepRun { step, reason, rows_written: rows, .. } = report;
    let table = report.destination.as_deref().unwrap_or_default();
    match is_local {
        _ if is_skipped(report) => format!("step \"{step}\" skipped {table}: {reason}"),
        true => format!("step \"{step}\" wrote {rows} rows to {table}"),
        false => format!("step \"{step}\" has {rows} rows for {table}"),
    }
}
