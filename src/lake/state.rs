//! What a transaction pins when it begins: the catalog, and a cell with a snapshot of each table.
//!
//! Our commits replace the state, and mark their log entries. Other engines just append to a log. So a reader
//! follows the log from its cell's snapshot and stops at the first marked entry, which belongs to a later state.
//! That shows an outside commit in the very next query, and never half of one of ours.

use std::sync::Arc;

use imbl::OrdMap;
use lakewire_catalog::{Catalog, Id, Storage};
use parking_lot::Mutex;

use super::folder::Folder;
use super::log::Log;
use super::{Lake, Snapshot};
use crate::error::Result;

#[derive(Clone, Default)]
pub(super) struct State {
    pub catalog: Catalog,
    pub cells: OrdMap<Id, Arc<Cell>>,
}

impl State {
    /// Gives each new table a cell, and has the folder of each dropped one removed after its last reader.
    pub fn set_catalog(&mut self, lake: &Lake, catalog: Catalog) {
        let mut old = std::mem::take(&mut self.cells);
        for relation in catalog.relations() {
            if let Some(table) = relation.as_table() {
                let cell =
                    old.remove(&relation.id).unwrap_or_else(|| Cell::new(lake, relation.id, &table.storage, None));
                self.cells.insert(relation.id, cell);
            }
        }
        for folder in old.values().filter_map(|dropped| dropped.owned.as_ref()) {
            folder.discard();
        }
        self.catalog = catalog;
    }
}

/// A table's snapshot, loaded at first use, and shared by every state until we commit to the table.
pub(super) struct Cell {
    storage: Storage,
    owned: Option<Arc<Folder>>,
    marker: Option<String>,
    known: Mutex<Option<Arc<Snapshot>>>,
    loading: tokio::sync::Mutex<()>,
    /// Closed for the moment that background compaction takes to write its log entry.
    pub gate: tokio::sync::RwLock<()>,
}

impl Cell {
    pub fn new(lake: &Lake, table: Id, storage: &Storage, known: Option<Arc<Snapshot>>) -> Arc<Self> {
        let owned = match (storage, &known) {
            (Storage::Owned { .. }, Some(snapshot)) => Some(snapshot.folder.clone()),
            (Storage::Owned { folder }, None) => {
                Some(Folder::new(lake.warehouse.tables.child(folder), &lake.background))
            }
            _ => None,
        };
        Self::from_parts(storage.clone(), owned, Some(lake.marker(table)), known)
    }

    /// For a table outside the catalog, to which every entry is an outside one.
    pub fn for_path(path: &str) -> Arc<Self> {
        Self::from_parts(Storage::External { path: path.to_owned() }, None, None, None)
    }

    /// A cell that will load the table anew.
    pub fn emptied(&self) -> Arc<Self> {
        Self::from_parts(self.storage.clone(), self.owned.clone(), self.marker.clone(), None)
    }

    fn from_parts(
        storage: Storage,
        owned: Option<Arc<Folder>>,
        marker: Option<String>,
        known: Option<Arc<Snapshot>>,
    ) -> Arc<Self> {
        let (loading, gate) = Default::default();
        Arc::new(Self { storage, owned, marker, known: Mutex::new(known), loading, gate })
    }

    /// No later read gives an older snapshot.
    pub fn known(&self) -> Option<Arc<Snapshot>> {
        self.known.lock().clone()
    }

    /// The table as the states that hold this cell see it now.
    pub async fn read(&self, lake: &Lake, catalog: &Catalog) -> Result<Arc<Snapshot>> {
        let start = match self.known_if_current(lake, catalog).await {
            Some(known) => known,
            None => self.load(lake, catalog).await?,
        };
        let latest = Log(&start.folder).follow(start.clone(), self.marker.as_deref()).await?;
        // Whoever else holds the cell would follow the same entries, so spare them the work.
        if let Some(known) = self.known.lock().as_mut()
            && Arc::ptr_eq(known, &start)
        {
            *known = latest.clone();
        }
        Ok(latest)
    }

    /// The end of the log, whoever wrote it.
    pub async fn head(&self, lake: &Lake, catalog: &Catalog) -> Result<Arc<Snapshot>> {
        let seen = self.read(lake, catalog).await?;
        Log(&seen.folder).follow(seen.clone(), None).await
    }

    /// The owner of an external table may have made it anew, or cleaned up the entries that we would follow.
    /// Its connection may have changed too.
    async fn known_if_current(&self, lake: &Lake, catalog: &Catalog) -> Option<Arc<Snapshot>> {
        let known = self.known()?;
        if let Storage::External { path } = &self.storage
            && (!lake.files(catalog).still_opens(path, known.location())
                || Log(&known.folder).stamp(known.version()).await != known.stamp)
        {
            return None;
        }
        Some(known)
    }

    /// A commit reads the cell before it writes, so no first load can meet an entry from a later state.
    async fn load(&self, lake: &Lake, catalog: &Catalog) -> Result<Arc<Snapshot>> {
        let _turn = self.loading.lock().await;
        if let Some(loaded_meanwhile) = self.known_if_current(lake, catalog).await {
            return Ok(loaded_meanwhile);
        }
        let folder = self.owned.clone().map_or_else(|| lake.folder(catalog, &self.storage), Ok)?;
        let snapshot = Log(&folder).load(None).await?;
        *self.known.lock() = Some(snapshot.clone());
        Ok(snapshot)
    }
}

impl Lake {
    /// It names the table too, since two tables of the catalog may share an external folder.
    pub(super) fn marker(&self, table: Id) -> String {
        format!("{}/{table}", self.process)
    }
}
