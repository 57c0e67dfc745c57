//! Settles commits that were cut short: by a crash, a failed write, or another engine's conflicting commit.
//!
//! A journaled commit is rolled forward if it can be. Otherwise its catalog changes are undone, and each entry that
//! it wrote gets a compensating one; a log file is never deleted. Entries carry their transaction's id, so either
//! can be repeated safely.

use std::sync::Arc;

use lakewire_catalog::{Commit, LogEntry};

use super::Lake;
use super::entry::{Edit, Provenance};
use super::folder::Folder;
use super::log::Log;
use super::pending::{Pending, conflict, is_conflict};
use super::state::State;
use crate::error::{Error, Result};

impl Lake {
    /// Loads the catalog, settles the journal, and removes the folders that no table owns.
    pub(super) async fn recover(&self) -> Result<()> {
        let mut unsettled = self.commit_lock.lock().await;
        self.load_catalog().await?;
        *unsettled = self.with_store(|store| store.unfinished_commits()).await?;
        self.settle(&mut unsettled).await?;
        // An unsettled commit may yet be undone, and bring a dropped table back.
        if unsettled.is_empty() {
            for location in self.warehouse.leftovers(&self.state.load().catalog) {
                Folder::new(location, &self.background).discard();
            }
        }
        Ok(())
    }

    /// Leaves in `unsettled` the commits with a table that is out of reach, which holds up no other table.
    /// Fails only if the catalog does.
    pub(super) async fn settle(&self, unsettled: &mut Vec<Commit>) -> Result<()> {
        let mut index = 0;
        while let Some(commit) = unsettled.get_mut(index) {
            let mut outcome = Ok(());
            if !commit.aborted {
                outcome = self.settle_entries(commit).await;
                commit.aborted = outcome.as_ref().is_err_and(is_conflict);
            }
            if commit.aborted {
                let aborted = commit.clone();
                if self.with_store(move |store| store.abort_commit(&aborted)).await? {
                    self.load_catalog().await?;
                }
                outcome = self.settle_entries(commit).await;
            }
            match outcome {
                Ok(()) => self.finish(&unsettled.remove(index)).await,
                Err(error) => {
                    tracing::error!(transaction = %commit.id, %error, "could not settle an interrupted commit");
                    index += 1;
                }
            }
        }
        Ok(())
    }

    /// A record that stays behind only makes the next start look at its logs.
    pub(super) async fn finish(&self, commit: &Commit) {
        let id = commit.id.clone();
        if let Err(error) = self.with_store(move |store| store.finish_commit(&id)).await {
            tracing::warn!(%error, "could not clear a finished commit from the journal");
        }
    }

    async fn load_catalog(&self) -> Result<()> {
        let catalog = self.with_store(|store| store.catalog()).await?;
        let mut state = State::clone(&self.state.load());
        state.set_catalog(self, catalog);
        self.state.store(Arc::new(state));
        Ok(())
    }

    async fn settle_entries(&self, commit: &Commit) -> Result<()> {
        let mut state = State::clone(&self.state.load());
        for entry in &commit.entries {
            let cell = state.cells.get(&entry.table).cloned();
            // A table that is gone needs no more entries, though an external one must not keep an aborted write.
            if cell.is_none() && (!commit.aborted || entry.version == 0) {
                continue;
            }
            let folder = self.folder(&state.catalog, &entry.storage)?;
            let log = Log(&folder);
            let written = find(log, entry.version, &commit.id).await?;
            match (commit.aborted, written) {
                (true, None) => continue,
                (true, Some(version)) => compensate(log, version, &commit.id).await?,
                (false, None) => complete(log, entry, &commit.id).await?,
                (false, Some(_)) => {}
            }
            // Readers of the old cell stop short of the marked entry for good.
            if let Some(cell) = cell {
                state.cells.insert(entry.table, cell.emptied());
            }
        }
        self.state.store(Arc::new(state));
        Ok(())
    }
}

/// The version, `first` or later, that `transaction` wrote.
async fn find(log: Log<'_>, first: u64, transaction: &str) -> Result<Option<u64>> {
    let mut version = first;
    while let Some(entry) = log.read(version).await? {
        if entry.is_from(transaction) {
            return Ok(Some(version));
        }
        version += 1;
    }
    Ok(None)
}

async fn complete(log: Log<'_>, entry: &LogEntry, transaction: &str) -> Result<()> {
    let name = log.0.location.display();
    let Some(previous) = entry.version.checked_sub(1) else {
        let created = log.write(0, transaction, &entry.text).await?;
        return if created { Ok(()) } else { Err(conflict(format_args!("table \"{name}\""))) };
    };
    let (edit, _) = Edit::parse(entry.text.as_bytes()).map_err(Error::internal)?;
    let base = log.load(Some(previous)).await?;
    let mut pending = Pending { name, base, edit, exclusive: entry.exclusive, keys: Vec::new() };
    pending.append(transaction, &entry.text).await.map(drop)
}

/// Appends the inverse of the entry at `version`. A protocol is never lowered.
async fn compensate(log: Log<'_>, version: u64, transaction: &str) -> Result<()> {
    let id = format!("{transaction}-rollback");
    let Some(previous) = version.checked_sub(1) else { return Ok(()) };
    if find(log, version + 1, &id).await?.is_some() {
        return Ok(());
    }
    let (before, after) = (log.load(Some(previous)).await?, log.load(Some(version)).await?);
    let edit = Edit {
        metadata: (before.metadata.action != after.metadata.action).then(|| before.metadata.action.clone()),
        added: before.files_not_in(&after),
        removed: after.files_not_in(&before),
        changes_rows: true,
        ..Edit::default()
    };
    let provenance = Provenance { transaction: &id, marker: None, operation: "ROLLBACK", rows: 0, blind_append: false };
    let text = edit.to_text(&after, &provenance)?;
    // Files that others wrote under the aborted metadata would not fit the old.
    let (name, exclusive) = (log.0.location.display(), edit.metadata.is_some());
    let mut pending = Pending { name, base: after, edit, exclusive, keys: Vec::new() };
    match pending.append(&id, &text).await {
        Err(error) if is_conflict(&error) => {
            tracing::error!(table = %pending.name, version, "an aborted commit stays: another engine has built on it");
            Ok(())
        }
        other => other.map(drop),
    }
}
