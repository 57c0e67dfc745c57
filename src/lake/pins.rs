//! What each open transaction can see and has written, so that vacuum and compaction leave it alone.
//!
//! A transaction and its savepoints share one [`Pin`]. When the last of them goes, so do the files that it wrote and
//! did not commit.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use lakewire_catalog::Id;
use object_store::ObjectStoreExt;
use object_store::path::Path;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::folder::Folder;
use super::state::State;
use super::{DataFile, Lake, Snapshot, Temporary, now_us};
use crate::error::{Error, Result};
use crate::storage::Location;

#[derive(Default)]
pub(super) struct OpenTransactions {
    serial: AtomicU64,
    pins: Mutex<HashMap<u64, Weak<Pin>>>,
}

pub(super) struct Pin {
    pub lake: Arc<Lake>,
    pub state: Arc<State>,
    pub temporary: Temporary,
    serial: u64,
    uses: Mutex<HashMap<Id, Arc<Use>>>,
    /// By URL, the oldest version of each table that was read by its path while the transaction was open.
    read_by_path: Mutex<HashMap<String, u64>>,
    uncommitted: Mutex<HashMap<Path, Arc<Folder>>>,
}

/// A transaction's hold on one table.
struct Use {
    since_us: i64,
    snapshot: OnceCell<Arc<Snapshot>>,
    /// The oldest version reached by time travel.
    travelled_to: AtomicU64,
}

impl OpenTransactions {
    /// A read by path belongs to no transaction in particular, so vacuum spares `version` until all have ended.
    pub fn note_read_by_path(&self, folder: &Location, version: u64) {
        for pin in self.all() {
            let mut versions = pin.read_by_path.lock();
            let oldest = versions.entry(folder.url.to_string()).or_insert(version);
            *oldest = version.min(*oldest);
        }
    }

    fn all(&self) -> Vec<Arc<Pin>> {
        self.pins.lock().values().filter_map(Weak::upgrade).collect()
    }
}

impl Pin {
    pub fn new(lake: &Arc<Lake>, temporary: &Temporary) -> Arc<Self> {
        let serial = lake.open.serial.fetch_add(1, Ordering::Relaxed);
        // The state is taken under the lock, so whoever does not see this pin knows that its state is no older.
        let mut pins = lake.open.pins.lock();
        let pin = Arc::new(Self {
            lake: lake.clone(),
            state: lake.state.load_full(),
            temporary: temporary.clone(),
            serial,
            uses: Mutex::default(),
            read_by_path: Mutex::default(),
            uncommitted: Mutex::default(),
        });
        pins.insert(serial, Arc::downgrade(&pin));
        pin
    }

    /// The committed snapshot that the transaction reads. It is fixed at the first call.
    pub async fn snapshot(&self, table: Id) -> Result<Arc<Snapshot>> {
        if let Some(snapshot) = self.temporary.snapshot(table) {
            return Ok(snapshot.clone());
        }
        let hold = self.hold(table);
        hold.snapshot.get_or_try_init(|| self.read(table)).await.cloned()
    }

    async fn read(&self, table: Id) -> Result<Arc<Snapshot>> {
        let cell = self.state.cells.get(&table).ok_or_else(|| Error::internal(format_args!("no table {table}")))?;
        drop(cell.gate.read().await);
        cell.read(&self.lake, &self.state.catalog).await
    }

    /// Fixes the snapshot of a table that the pinned state does not have.
    pub fn attach(&self, table: Id, snapshot: Arc<Snapshot>) {
        self.uses.lock().insert(table, Use::new(Some(snapshot)));
    }

    /// From here on, vacuum spares the files of `version`.
    pub async fn reach_back(&self, table: Id, version: u64) {
        let _no_vacuum = self.lake.vacuum_lock.lock().await;
        self.hold(table).travelled_to.fetch_min(version, Ordering::Relaxed);
    }

    /// The oldest version that any open transaction can still read, under any name that it has for the table's folder.
    pub fn oldest_visible_version(&self, table: Id, folder: &Location) -> u64 {
        let own = self.oldest_version(table, folder);
        self.others().iter().map(|pin| pin.oldest_version(table, folder)).fold(own, u64::min)
    }

    /// When the first of the other open transactions that use the folder began to. They may be writing files.
    pub fn used_by_others_since_us(&self, table: Id, folder: &Location) -> Option<i64> {
        self.others().iter().flat_map(|pin| pin.holds_on(table, folder)).map(|hold| hold.since_us).min()
    }

    /// Whether another open transaction would miss a commit made to the table now, and so could conflict with it.
    pub fn others_would_miss_commit(&self, table: Id) -> bool {
        let state = self.lake.state.load();
        let Some(current) = state.cells.get(&table) else { return false };
        self.others().iter().any(|pin| {
            pin.uses.lock().contains_key(&table)
                || pin.state.cells.get(&table).is_some_and(|cell| !Arc::ptr_eq(cell, current))
        })
    }

    /// Takes charge of the new objects among `added`: its data files that `before` lacks, and its deletion vectors.
    pub fn note_written(&self, before: &Snapshot, added: &[Arc<DataFile>]) -> Result<()> {
        let mut uncommitted = self.uncommitted.lock();
        for file in added.iter().filter(|file| !before.holds(file)) {
            let data = before.file(file.path()).is_none().then(|| file.path().to_owned());
            for name in data.into_iter().chain(file.deletion_vector_path()) {
                uncommitted.insert(before.location().path(&name)?, before.folder.clone());
            }
        }
        Ok(())
    }

    /// Gives up files that a log is about to name.
    pub fn release(&self, table: &Snapshot, files: &[Arc<DataFile>]) {
        let mut uncommitted = self.uncommitted.lock();
        for path in files.iter().flat_map(|file| objects_of(table, file)).flatten() {
            uncommitted.remove(&path);
        }
    }

    pub fn has_written(&self, path: &Path) -> bool {
        self.uncommitted.lock().contains_key(path)
    }

    fn hold(&self, table: Id) -> Arc<Use> {
        self.uses.lock().entry(table).or_insert_with(|| Use::new(None)).clone()
    }

    /// Several tables of the catalog may stand for one external folder.
    fn holds_on(&self, table: Id, folder: &Location) -> Vec<Arc<Use>> {
        let is_in_folder = |hold: &Use| hold.snapshot.get().is_some_and(|read| read.location().url == folder.url);
        let uses = self.uses.lock();
        uses.iter().filter(|(id, hold)| **id == table || is_in_folder(hold)).map(|(_, hold)| hold.clone()).collect()
    }

    fn oldest_version(&self, table: Id, folder: &Location) -> u64 {
        let mut oldest = self.read_by_path.lock().get(folder.url.as_str()).copied().unwrap_or(u64::MAX);
        // A table that is yet to be read starts from its cell. Only a cell that a commit replaced stops short of the
        // end of the log.
        let latest = self.lake.state.load();
        for (id, cell) in &self.state.cells {
            let is_replaced = latest.cells.get(id).is_none_or(|current| !Arc::ptr_eq(cell, current));
            if (*id == table || is_replaced)
                && !self.uses.lock().contains_key(id)
                && let Some(known) = cell.known().filter(|known| known.location().url == folder.url)
            {
                oldest = oldest.min(known.version());
            }
        }
        self.holds_on(table, folder).iter().map(|hold| hold.oldest_version()).fold(oldest, u64::min)
    }

    fn others(&self) -> Vec<Arc<Self>> {
        self.lake.open.all().into_iter().filter(|pin| pin.serial != self.serial).collect()
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        self.lake.open.pins.lock().remove(&self.serial);
        let abandoned = std::mem::take(self.uncommitted.get_mut());
        if abandoned.is_empty() {
            return;
        }
        self.lake.background.spawn(async move {
            for (path, folder) in abandoned {
                if let Err(error) = folder.location.store.delete(&path).await {
                    tracing::debug!(%error, "an uncommitted file is left for vacuum");
                }
            }
        });
    }
}

impl Use {
    fn new(snapshot: Option<Arc<Snapshot>>) -> Arc<Self> {
        let (snapshot, travelled_to) = (OnceCell::new_with(snapshot), AtomicU64::new(u64::MAX));
        Arc::new(Self { since_us: now_us(), snapshot, travelled_to })
    }

    /// A first read that is still under way could end at any version.
    fn oldest_version(&self) -> u64 {
        self.snapshot.get().map_or(0, |read| read.version().min(self.travelled_to.load(Ordering::Relaxed)))
    }
}

/// The objects that hold a file's rows: the file, and its deletion vector if that is stored apart.
pub(super) fn objects_of(table: &Snapshot, file: &DataFile) -> Vec<Result<Path>> {
    let names = std::iter::once(file.path().to_owned()).chain(file.deletion_vector_path());
    names.map(|name| table.location().path(&name)).collect()
}
