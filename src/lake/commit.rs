//! The one commit, over any number of tables and the catalog.
//!
//! One at a time, a commit checks for conflicts, syncs a record to the journal, appends to each table's log, and
//! swaps the state. Our readers see all of it or none; other engines see each table change atomically.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use lakewire_catalog::{Catalog, Commit, Id, LogEntry, Object, ObjectChange, Storage};
use uuid::Uuid;

use super::entry::Provenance;
use super::log::Log;
use super::pending::{Pending, conflict};
use super::staging::{Key, Staged};
use super::state::{Cell, State};
use super::{Conflicts, Snapshot, TEMP_SCHEMA, Temporary, Transaction};
use crate::error::{Error, Result, SqlState};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Committer {
    Client,
    /// Changes no row, and gives way to any client that it could make fail.
    Compaction,
}

struct Write<'a> {
    table: Id,
    storage: &'a Storage,
    staged: &'a Staged,
    pending: Pending,
}

impl Transaction {
    /// Fails with 40001 on a conflict. Once begun, it runs to its end even if the future is dropped.
    pub async fn commit(self) -> Result<Temporary> {
        self.commit_as(Committer::Client).await
    }

    pub(super) async fn commit_as(self, committer: Committer) -> Result<Temporary> {
        if self.touched.is_empty() && self.staged.is_empty() {
            return Ok(self.pin.temporary.clone());
        }
        let background = self.pin.lake.background.clone();
        let task = background.spawn(async move {
            self.publish(committer).await?;
            self.temporary_after_commit()
        });
        task.await?
    }

    async fn publish(&self, committer: Committer) -> Result<()> {
        let (changes, mut writes) = (self.catalog_changes(), self.writes()?);
        if changes.is_empty() && writes.iter().all(|write| write.pending.edit.is_empty()) {
            return Ok(());
        }
        let lake = &self.pin.lake;
        let mut unsettled = lake.commit_lock.lock().await;
        lake.settle(&mut unsettled).await?;
        let state = lake.state.load_full();

        let catalog = if changes.is_empty() {
            None
        } else {
            Some(state.catalog.merge(&changes, &self.catalog).map_err(conflict)?)
        };
        let mut closed_gates = Vec::new();
        for write in &mut writes {
            if unsettled.iter().any(|commit| commit.entries.iter().any(|entry| entry.table == write.table)) {
                return Err(blocked(&write.pending.name));
            }
            self.catch_up(write, &state).await?;
            if committer == Committer::Compaction
                && let Some(cell) = state.cells.get(&write.table)
            {
                // A client that comes to the table later finds our entry, which has no marker, and reads past it.
                closed_gates.push(cell.gate.write().await);
                if self.pin.others_would_miss_commit(write.table) {
                    return Err(conflict(format_args!("table \"{}\"", write.pending.name)));
                }
            }
        }
        writes.retain(|write| !write.pending.edit.is_empty());

        let mut commit = self.record(changes, &writes, committer)?;
        // A single log entry is atomic by itself.
        let journaled = !commit.changes.is_empty() || commit.entries.len() > 1;
        for write in &writes {
            self.pin.release(&write.pending.base, &write.pending.edit.added);
            write.pending.base.folder.keep();
        }
        if journaled {
            let (commit, next_id) = (commit.clone(), lake.next_id.load(Ordering::Relaxed));
            // A record whose sync failed may be on the disk all the same, unlike one that found no room.
            let begun = lake.with_store(move |store| store.begin_commit(&commit, next_id)).await;
            begun
                .map_err(|error| if *error.code() == SqlState::DISK_FULL { error } else { outcome_unknown(&error) })?;
        }
        match append_all(&mut writes, &commit).await {
            Ok(snapshots) => self.announce(&state, catalog, &commit, snapshots),
            Err(error) => {
                let id = commit.id.clone();
                commit.aborted = true;
                unsettled.push(commit);
                let settled = lake.settle(&mut unsettled).await.is_ok();
                let undone = settled && unsettled.iter().all(|commit| commit.id != id);
                return Err(if undone { error } else { outcome_unknown(&error) });
            }
        }
        if journaled && !commit.entries.is_empty() {
            lake.finish(&commit).await;
        }
        Ok(())
    }

    fn catalog_changes(&self) -> Vec<ObjectChange> {
        let lasting = |object: &Object| !matches!(object, Object::Relation(relation) if relation.schema == TEMP_SCHEMA);
        let change = |id: &Id| ObjectChange {
            id: *id,
            before: self.pin.state.catalog.object(*id),
            after: self.catalog.object(*id).filter(lasting),
        };
        self.touched.iter().map(change).filter(|change| change.before != change.after).collect()
    }

    /// The tables to write or to guard, with those first that another engine is likeliest to change under us.
    fn writes(&self) -> Result<Vec<Write<'_>>> {
        let mut writes = Vec::new();
        for (table, staged) in &self.staged {
            let (name, stored) = self.table(*table)?;
            let (edit, exclusive) = (staged.edit(), staged.conflicts == Conflicts::Table);
            if stored.storage == Storage::Temporary || (edit.is_empty() && !exclusive) {
                continue;
            }
            // Folded into one entry, a compaction and an append look like a change of rows.
            if edit.changes_rows && !edit.removed.is_empty() {
                staged.current.check_writable(name, true)?;
            }
            let keys = if staged.changes_keys { Key::all(name, stored, staged.current.layout())? } else { Vec::new() };
            let pending = Pending { name: name.to_owned(), base: staged.base.clone(), edit, exclusive, keys };
            writes.push(Write { table: *table, storage: &stored.storage, staged, pending });
        }
        writes.sort_by_key(|write| (matches!(write.storage, Storage::Owned { .. }), !write.staged.base.is_committed()));
        Ok(writes)
    }

    /// Moves the write to the end of its table's log, or finds that it conflicts.
    async fn catch_up(&self, write: &mut Write<'_>, state: &State) -> Result<()> {
        let constraints = |catalog: &Catalog| {
            catalog
                .relation_by_id(write.table)
                .and_then(|found| found.as_table())
                .map(|found| found.constraints.clone())
        };
        // The rows were checked against the constraints that we read. A dropped table has none at all.
        if constraints(&self.pin.state.catalog) != constraints(&state.catalog) {
            return Err(conflict(format_args!("the definition of table \"{}\"", write.pending.name)));
        }
        let base = &write.pending.base;
        let head = match state.cells.get(&write.table) {
            Some(cell) => cell.head(&self.pin.lake, &state.catalog).await?,
            None => Log(&base.folder).follow(base.clone(), None).await?,
        };
        write.pending.rebase(head).await
    }

    fn record(&self, changes: Vec<ObjectChange>, writes: &[Write<'_>], committer: Committer) -> Result<Commit> {
        let id = Uuid::new_v4().to_string();
        let mut entries = Vec::new();
        for Write { table, storage, staged, pending } in writes {
            let provenance = Provenance {
                transaction: &id,
                marker: (committer == Committer::Client).then(|| self.pin.lake.marker(*table)),
                operation: staged.operation.unwrap_or("WRITE"),
                rows: staged.rows,
                blind_append: staged.conflicts == Conflicts::None && pending.edit.removed.is_empty(),
            };
            entries.push(LogEntry {
                table: *table,
                storage: Storage::clone(storage),
                version: pending.base.next_version(),
                exclusive: pending.exclusive,
                text: pending.edit.to_text(&pending.base, &provenance)?,
            });
        }
        Ok(Commit { id, changes, entries, aborted: false })
    }

    /// Shows the commit to the transactions that begin from now on.
    fn announce(&self, state: &State, catalog: Option<Catalog>, commit: &Commit, snapshots: Vec<Arc<Snapshot>>) {
        let (lake, mut next) = (&self.pin.lake, state.clone());
        for (entry, snapshot) in commit.entries.iter().zip(snapshots) {
            lake.checkpoint_if_due(entry.table, &snapshot);
            next.cells.insert(entry.table, Cell::new(lake, entry.table, &entry.storage, Some(snapshot)));
        }
        if let Some(catalog) = catalog {
            next.set_catalog(lake, catalog);
        }
        lake.state.store(Arc::new(next));
    }
}

async fn append_all(writes: &mut [Write<'_>], commit: &Commit) -> Result<Vec<Arc<Snapshot>>> {
    let mut snapshots = Vec::new();
    for (write, entry) in writes.iter_mut().zip(&commit.entries) {
        snapshots.push(write.pending.append(&commit.id, &entry.text).await?);
    }
    Ok(snapshots)
}

fn blocked(table: &str) -> Error {
    let message = format!("cannot write to table \"{table}\" until an interrupted commit to it is settled");
    Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
        .hint("The server's log tells what is in the way. Every commit tries again.")
}

fn outcome_unknown(cause: &Error) -> Error {
    Error::new(SqlState::T_R_STATEMENT_COMPLETION_UNKNOWN, format!("the commit was interrupted: {cause}"))
        .detail("It could not be undone yet, and a restart before then may complete it instead.")
}
