//! The lifetime of a table's folder, and the background tasks that shutdown waits for.
//!
//! Every snapshot holds its folder, so a dropped table's files go only when its last reader has.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::storage::Location;

#[derive(Debug)]
pub(super) struct Folder {
    pub location: Location,
    discarded: AtomicBool,
    background: Background,
}

impl Folder {
    pub fn new(location: Location, background: &Background) -> Arc<Self> {
        Arc::new(Self { location, discarded: AtomicBool::new(false), background: background.clone() })
    }

    /// Has the folder removed once nothing holds it.
    pub fn discard(&self) {
        self.discarded.store(true, Ordering::Relaxed);
    }

    pub fn keep(&self) {
        self.discarded.store(false, Ordering::Relaxed);
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if *self.discarded.get_mut() {
            let location = self.location.clone();
            self.background.spawn(async move {
                if let Err(error) = location.remove_all().await {
                    tracing::warn!(%error, "a table's folder is left until the next start");
                }
            });
        }
    }
}

/// Starts tasks on the lake's runtime from any thread, also from a `drop`.
#[derive(Clone, Debug)]
pub(super) struct Background {
    tasks: TaskTracker,
    runtime: Handle,
    closing: CancellationToken,
}

impl Background {
    pub fn new() -> Self {
        Self { tasks: TaskTracker::new(), runtime: Handle::current(), closing: CancellationToken::new() }
    }

    /// The task runs to its end, and [`Self::close`] waits for it.
    pub fn spawn<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        self.tasks.spawn_on(task, &self.runtime)
    }

    /// The task is dropped wherever it is when [`Self::close`] is called.
    pub fn spawn_until_closed(&self, task: impl Future<Output = ()> + Send + 'static) {
        let closing = self.closing.clone();
        self.spawn(async move { closing.run_until_cancelled(task).await });
    }

    pub fn closing(&self) -> CancellationToken {
        self.closing.clone()
    }

    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
