//! What all clients share: the lake, the query engine and the roster of sessions.

use std::path::PathBuf;
use std::sync::Arc;

use lakewire_catalog::Store;
use sysinfo::{MemoryRefreshKind, RefreshKind};
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::logins::Failures;
use super::recorder::Recorder;
use super::refresh::Turns;
use super::results::{self, Results};
use super::roster::Roster;
use super::settings::Settings;
use super::{Canceller, Event, Identity, Session};
use crate::error::{Error, Result, SqlState};
use crate::lake::{Lake, StorageChoice};
use crate::query::Engine;
use crate::system::System;

/// Half-used huge pages take a few hundred MiB, which a small limit has no room for.
#[cfg(target_os = "linux")]
const MIN_LIMIT_FOR_HUGE_PAGES: usize = 1 << 30;

pub struct Config {
    pub warehouse: PathBuf,
    pub storage: StorageChoice,
    pub files: PathBuf,
    pub memory_limit: Option<u64>,
}

pub struct Warehouse {
    pub(super) engine: Arc<Engine>,
    pub(super) system: Arc<System>,
    pub roster: Arc<Roster>,
    pub(super) results: Arc<Results>,
    pub(super) failures: Failures,
    pub(super) turns: Turns,
    pub(super) schedules: TaskTracker,
    pub(super) closing: CancellationToken,
}

impl Warehouse {
    pub async fn open(config: Config) -> Result<Arc<Self>> {
        let lake = Lake::open(&config.warehouse, &config.storage, &config.files).await?;
        let memory_limit = config.memory_limit.unwrap_or_else(default_memory_limit);
        let memory_limit = usize::try_from(memory_limit).unwrap_or(usize::MAX);
        #[cfg(target_os = "linux")]
        if memory_limit < MIN_LIMIT_FOR_HUGE_PAGES {
            forgo_huge_pages();
        }
        let result_bytes = memory_limit / results::MEMORY_SHARE;
        let engine = Arc::new(Engine::new(lake.clone(), memory_limit - result_bytes)?);
        let results = Arc::new(Results::new(result_bytes));
        let (roster, failures, turns, schedules, closing) = Default::default();
        Ok(Arc::new(Self {
            engine,
            system: Arc::new(System::new(lake)),
            roster,
            results,
            failures,
            turns,
            schedules,
            closing,
        }))
    }

    pub fn store(&self) -> &Store {
        self.engine.lake.store()
    }

    pub fn start_maintenance(&self) {
        self.engine.lake.start_maintenance(self.engine.task_context());
    }

    /// Cancels the scheduled refreshes that are running.
    pub async fn close(&self) {
        self.closing.cancel();
        self.schedules.close();
        self.schedules.wait().await;
        self.engine.lake.close().await;
    }

    /// `hangup` is cancelled when another session terminates this one.
    pub fn connect(
        self: &Arc<Self>,
        identity: &Identity,
        hangup: CancellationToken,
    ) -> Result<(Session, UnboundedReceiver<Event>)> {
        let catalog = self.engine.lake.catalog();
        let login = catalog.role(&identity.user).map(|role| role.id).ok_or_else(|| {
            let message = format!("role \"{}\" does not exist", identity.user);
            Error::new(SqlState::INVALID_AUTHORIZATION_SPECIFICATION, message)
        })?;
        let (events, receiver) = mpsc::unbounded_channel();
        let canceller = Canceller::default();
        let session = Session {
            warehouse: self.clone(),
            login,
            recorder: Recorder::new(self.system.queries.clone(), login, &identity.user),
            settings: Settings::at_startup(&identity.user, catalog.rights(login).is_admin(), &identity.parameters)?,
            reported: None,
            requests: Default::default(),
            temporary: Default::default(),
            cursors: Default::default(),
            block: None,
            enrolment: self.roster.enrol(identity, login, canceller.clone(), hangup),
            canceller,
            events,
        };
        Ok((session, receiver))
    }
}

/// Half of the machine's or the container's memory, since the limit does not count buffers in flight.
fn default_memory_limit() -> u64 {
    let machine = sysinfo::System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    );
    machine.cgroup_limits().map_or(machine.total_memory(), |limits| limits.total_memory) / 2
}

#[cfg(target_os = "linux")]
fn forgo_huge_pages() {
    use std::ffi::{c_int, c_ulong};

    const PR_SET_THP_DISABLE: c_int = 41;
    unsafe extern "C" {
        fn prctl(option: c_int, ...) -> c_int;
    }
    let (on, unused): (c_ulong, c_ulong) = (1, 0);
    // SAFETY: it takes no pointer, and only sets a flag of this process.
    unsafe { prctl(PR_SET_THP_DISABLE, on, unused, unused, unused) };
}
