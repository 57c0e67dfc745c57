//! The queue for heavy queries.
//!
//! Every query starts at once, and needs a place only when it has proved heavy. It keeps the place while its rows
//! flow, so an idle cursor or a slow client holds up nobody, and for a few seconds at a time, so nobody waits for ever.
//! Refreshes have a few places of their own, and never take those of other queries.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, Semaphore, watch};
use tokio_util::task::AbortOnDropHandle;

/// A query is heavy once it is past both of these.
const FREE_ROWS: usize = 256 << 10;
const FREE_TIME: Duration = Duration::from_millis(250);

/// A place is kept for so many ticks, as long as so many rows pass in each.
const TICK: Duration = Duration::from_millis(200);
const MAX_TICKS: usize = 25;
const ROWS_PER_TICK: usize = 32 << 10;

tokio::task_local! {
    static REFRESHING: ();
}

/// The plans that `work` compiles take the refreshes' places.
pub fn as_refresh<F: Future>(work: F) -> impl Future<Output = F::Output> {
    REFRESHING.scope((), work)
}

#[derive(Debug)]
pub struct Queue {
    queries: Arc<Semaphore>,
    refreshes: Arc<Semaphore>,
}

/// One plan's claim to a place, which ends when this is dropped.
pub struct Turn {
    places: Arc<Semaphore>,
    started: Instant,
    progress: Arc<Progress>,
    /// A task of its own does the waiting: a stream that nobody polls could be handed a place and never use it.
    keeper: OnceLock<AbortOnDropHandle<()>>,
}

struct Progress {
    rows: AtomicUsize,
    allowed_rows: watch::Sender<usize>,
    wants_more: Notify,
}

impl Queue {
    pub fn new(cores: usize) -> Self {
        Self { queries: Arc::new(Semaphore::new(2 * cores)), refreshes: Arc::new(Semaphore::new(cores.div_ceil(2))) }
    }

    pub fn turn(&self) -> Turn {
        let places = if REFRESHING.try_with(|_| ()).is_ok() { &self.refreshes } else { &self.queries };
        let progress = Progress {
            rows: AtomicUsize::new(0),
            allowed_rows: watch::Sender::new(FREE_ROWS),
            wants_more: Notify::new(),
        };
        Turn { places: places.clone(), started: Instant::now(), progress: Arc::new(progress), keeper: OnceLock::new() }
    }
}

impl Turn {
    /// Waits until so many more rows may pass, and tells whether it had to.
    pub async fn admit(&self, rows: usize) -> bool {
        let total = self.progress.rows.fetch_add(rows, Ordering::Relaxed) + rows;
        if self.progress.allows(total) || self.started.elapsed() < FREE_TIME {
            return false;
        }
        let must_wait = self.places.available_permits() == 0;
        self.keeper
            .get_or_init(|| AbortOnDropHandle::new(tokio::spawn(keep(self.places.clone(), self.progress.clone()))));
        let mut allowed_rows = self.progress.allowed_rows.subscribe();
        self.progress.wants_more.notify_one();
        allowed_rows.wait_for(|allowed| total <= *allowed).await.is_ok() && must_wait
    }
}

impl Progress {
    fn rows(&self) -> usize {
        self.rows.load(Ordering::Relaxed)
    }

    fn allows(&self, rows: usize) -> bool {
        rows <= *self.allowed_rows.borrow()
    }
}

async fn keep(places: Arc<Semaphore>, progress: Arc<Progress>) {
    loop {
        progress.wants_more.notified().await;
        if progress.allows(progress.rows()) {
            continue;
        }
        let _place = places.acquire().await;
        progress.allowed_rows.send_replace(usize::MAX);
        for _ in 0..MAX_TICKS {
            let before = progress.rows();
            tokio::time::sleep(TICK).await;
            if progress.rows() - before < ROWS_PER_TICK {
                break;
            }
        }
        progress.allowed_rows.send_replace(progress.rows() + FREE_ROWS);
    }
}
