//! A refresh's entry in the history. It counts as succeeded only once its transaction has committed.

use std::sync::Arc;
use std::time::Instant;

use lakewire_catalog::StepRun;

use super::Delivery;
use crate::error::{Error, Result, SqlState};
use crate::lake::Lake;

/// A refresh that shows as running. Dropping it, as a cancel or a rollback does, marks it canceled.
pub struct Run {
    lake: Arc<Lake>,
    /// None once the outcome is recorded.
    id: Option<i64>,
    started: Instant,
    pub steps: Vec<StepRun>,
    /// For whoever commits the transaction to take.
    pub deliveries: Vec<Delivery>,
}

impl Run {
    pub(super) fn start(lake: Arc<Lake>, dataflow: &str, trigger: &str) -> Result<Self> {
        let id = lake.store().start_refresh(dataflow, trigger, chrono::Utc::now().timestamp_micros())?;
        Ok(Self { lake, id: Some(id), started: Instant::now(), steps: Vec::new(), deliveries: Vec::new() })
    }

    pub fn finish(&mut self, outcome: Result<(), &Error>) {
        let Some(id) = self.id.take() else { return };
        let status = match outcome {
            Ok(()) => "succeeded",
            Err(error) if *error.code() == SqlState::QUERY_CANCELED => "canceled",
            Err(_) => "failed",
        };
        let error = outcome.err().map(ToString::to_string);
        if let Err(error) =
            self.lake.store().finish_refresh(id, status, micros(self.started), error.as_deref(), &self.steps)
        {
            tracing::warn!(refresh = id, %error, "could not record the end of a refresh");
        }
    }

    /// Takes the refresh out of the history, because another attempt stands for it.
    pub fn forget(mut self) {
        if let Some(id) = self.id.take()
            && let Err(error) = self.lake.store().forget_refresh(id)
        {
            tracing::warn!(refresh = id, %error, "could not remove a refresh from the history");
        }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.finish(Err(&Error::new(SqlState::QUERY_CANCELED, "the refresh was canceled or rolled back")));
    }
}

pub(super) fn micros(since: Instant) -> i64 {
    since.elapsed().as_micros() as i64
}

pub(super) fn skipped(step: &str, reason: &str) -> StepRun {
    StepRun {
        step: step.into(),
        destination: None,
        mode: "skipped".into(),
        reason: reason.into(),
        rows_read: 0,
        rows_written: 0,
        duration_us: 0,
    }
}

pub(super) fn ran(step: &mut StepRun, reason: &str, rows_read: u64, rows_written: u64) {
    (step.mode, step.reason) = ("full".into(), reason.into());
    (step.rows_read, step.rows_written) = (rows_read as i64, rows_written as i64);
}
