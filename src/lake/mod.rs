//! Delta tables: their snapshots, the one scan, the one write path and the one commit.
//!
//! A [`Transaction`] pins an immutable `state`: the catalog and a [`Snapshot`] of each table. Statements `write`
//! files and stage them. `commit` checks for conflicts, journals, appends to each `log` and swaps the state;
//! `recovery` completes or undoes a commit that was cut short. Only this module imports `deltalake`.

mod changes;
mod cloud;
mod commit;
mod definition;
mod deletion_vector;
mod entry;
mod features;
mod file;
mod folder;
mod history;
mod keys;
mod layout;
mod log;
mod maintenance;
mod memory;
mod metadata;
mod optimize;
mod pending;
mod pins;
mod properties;
mod recovery;
mod rights;
mod scan;
mod schema;
mod snapshot;
mod staging;
mod state;
mod stats;
mod transaction;
mod vacuum;
mod warehouse;
mod write;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use arc_swap::ArcSwap;
use lakewire_catalog::{Catalog, Commit, Storage, Store};
use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use uuid::Uuid;

pub use self::changes::FileChanges;
pub use self::cloud::StorageChoice;
pub use self::definition::{Alteration, Definition, NewColumn};
pub use self::file::{DataFile, FileSet};
use self::folder::{Background, Folder};
pub use self::history::{AsOf, HistoryEntry};
pub use self::keys::check_key;
pub use self::layout::{Column, Layout};
use self::maintenance::Checkpoints;
pub use self::memory::count_writes_against;
use self::pins::OpenTransactions;
pub use self::scan::{ColumnCache, JoinKeys, KeyFilter, POSITION_BITS, ROW_ID, ScanExec, Table, read_footer};
pub use self::snapshot::Snapshot;
pub use self::staging::{Change, Conflicts};
use self::state::{Cell, State};
pub use self::transaction::{TEMP_SCHEMA, Temporary, Transaction};
pub use self::warehouse::Home;
use self::warehouse::Warehouse;
pub use self::write::{Deletions, Rewritten, RowCheck, Written, compact, remove_rows, write_files};
use crate::error::{Error, Result};
use crate::storage::{Files, redact};

/// How many tables read by path keep their snapshots between queries.
const CACHED_BY_PATH: usize = 64;

/// The tables of one warehouse.
pub struct Lake {
    warehouse: Warehouse,
    files: Files,
    /// Tells this process's log entries from everyone else's.
    process: Uuid,
    next_id: AtomicU32,
    state: ArcSwap<State>,
    /// Held by whoever commits or swaps `state`. It lists the commits that failed halfway and are not settled yet.
    commit_lock: tokio::sync::Mutex<Vec<Commit>>,
    /// Held while a vacuum chooses and deletes files, so that no old version is pinned behind its back.
    vacuum_lock: tokio::sync::Mutex<()>,
    open: OpenTransactions,
    by_path: Mutex<HashMap<String, Arc<Cell>>>,
    checkpoints: Arc<Checkpoints>,
    background: Background,
}

impl Lake {
    /// Creates the warehouse if need be, locks it, and settles whatever a crash left half done.
    pub async fn open(warehouse: &Path, storage: &StorageChoice, files_root: &Path) -> Result<Arc<Self>> {
        let opened = Warehouse::open(warehouse, storage).await?;
        let lake = Arc::new(Self {
            files: Files::new(files_root, warehouse, opened.cloud.as_ref(), &opened.scratch_dir)?,
            process: Uuid::new_v4(),
            next_id: AtomicU32::new(opened.first_free_id),
            warehouse: opened,
            state: ArcSwap::default(),
            commit_lock: Default::default(),
            vacuum_lock: Default::default(),
            open: Default::default(),
            by_path: Default::default(),
            checkpoints: Default::default(),
            background: Background::new(),
        });
        lake.recover().await?;
        Ok(lake)
    }

    pub fn store(&self) -> &Store {
        &self.warehouse.home.store
    }

    /// The user's files, with the credentials that the catalog's connections give.
    pub fn files(&self, catalog: &Catalog) -> Files {
        self.files.with_connections(catalog)
    }

    /// A folder for files that no restart needs. It is emptied at each start.
    pub fn scratch_dir(&self) -> &Path {
        &self.warehouse.scratch_dir
    }

    /// A Delta table among the user's files that the catalog does not know.
    pub async fn read_external(&self, catalog: &Catalog, path: &str, version: Option<u64>) -> Result<Arc<Snapshot>> {
        let cell = {
            let mut cells = self.by_path.lock();
            if cells.len() >= CACHED_BY_PATH && !cells.contains_key(path) {
                cells.clear();
            }
            cells.entry(path.to_owned()).or_insert_with(|| Cell::for_path(path)).clone()
        };
        let latest = cell.read(self, catalog).await?;
        self.open.note_read_by_path(latest.location(), version.unwrap_or(latest.version()));
        match version {
            Some(version) => history::load_version(&redact(path), &latest, version).await,
            None => Ok(latest),
        }
    }

    /// Runs a task that closing the lake waits for.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.background.spawn(task);
    }

    /// Stops maintenance, and waits for the commits, checkpoints and clean-up in flight.
    pub async fn close(&self) {
        self.background.close().await;
    }

    fn folder(&self, catalog: &Catalog, storage: &Storage) -> Result<Arc<Folder>> {
        let location = match storage {
            Storage::Owned { folder } => self.warehouse.tables.child(folder),
            Storage::External { path } => self.files(catalog).location(path)?,
            Storage::Temporary => return Err(Error::internal("a temporary table has no lasting folder")),
        };
        Ok(Folder::new(location, &self.background))
    }

    /// Runs a blocking call on the catalog's store.
    async fn with_store<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Store) -> lakewire_catalog::Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.warehouse.home.store.clone();
        Ok(spawn_blocking(move || call(&store)).await??)
    }
}

fn now_us() -> i64 {
    chrono::Utc::now().timestamp_micros()
}
