//! Stops a running statement, on request or when its time is up.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::Batches;
use crate::error::{Error, SqlState};

#[derive(Clone, Default)]
pub struct Canceller(Arc<Mutex<CancellationToken>>);

/// One statement's view of it.
#[derive(Clone)]
pub struct Interrupt {
    pub token: CancellationToken,
    timer: Option<(Instant, Arc<AbortOnDropHandle<()>>)>,
}

impl Canceller {
    /// Stops what is running now, and nothing that starts later.
    pub fn cancel(&self) {
        std::mem::take(&mut *self.0.lock()).cancel();
    }

    pub(super) fn watch(&self, timeout: Option<Duration>) -> Interrupt {
        let token = self.0.lock().child_token();
        let timer = timeout.map(|timeout| {
            let (deadline, token) = (Instant::now() + timeout, token.clone());
            let task = tokio::spawn(async move {
                tokio::time::sleep_until(deadline.into()).await;
                token.cancel();
            });
            (deadline, Arc::new(AbortOnDropHandle::new(task)))
        });
        Interrupt { token, timer }
    }
}

impl Interrupt {
    /// The same batches, until the statement is stopped.
    pub fn guard(&self, batches: Batches) -> Batches {
        let batches = stream::try_unfold((batches, self.clone()), |(mut batches, interrupt)| async move {
            match interrupt.token.run_until_cancelled(batches.try_next()).await {
                Some(batch) => Ok(batch?.map(|batch| (batch, (batches, interrupt)))),
                None => Err(interrupt.explain(Error::canceled())),
            }
        });
        batches.fuse().boxed()
    }

    /// For work that outlives its statement: an interrupt that follows this one only while the handle is kept.
    pub fn lend(&self) -> (Self, AbortOnDropHandle<()>) {
        let (statement, token) = (self.token.clone(), CancellationToken::new());
        let lent = Self { token: token.clone(), timer: None };
        let task = tokio::spawn(async move {
            statement.cancelled().await;
            token.cancel();
        });
        (lent, AbortOnDropHandle::new(task))
    }

    pub fn explain(&self, error: Error) -> Error {
        let timed_out = self.timer.as_ref().is_some_and(|(deadline, _)| Instant::now() >= *deadline);
        if timed_out && *error.code() == SqlState::QUERY_CANCELED {
            return Error::new(SqlState::QUERY_CANCELED, "canceling statement due to statement timeout");
        }
        error
    }
}
