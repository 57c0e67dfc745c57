//! Chooses the files that are worth compacting, and stages their replacement.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::execution::TaskContext;
use lakewire_catalog::Id;

use super::commit::Committer;
use super::pending::is_conflict;
use super::{Change, Conflicts, DataFile, Rewritten, Snapshot, Transaction, compact};
use crate::error::Result;

const MIB: u64 = 1 << 20;
/// OPTIMIZE leaves larger files as they are, unless rows were deleted from them.
const SMALL_FILE: u64 = 64 * MIB;
/// Background compaction waits until a partition has this many files, each below this size.
const MANY_FILES: usize = 16;
const TINY_FILE: u64 = 8 * MIB;
/// The most that one round of it rewrites in a table.
const ROUND_BUDGET: u64 = 1024 * MIB;

impl Transaction {
    /// Returns how many files were removed, and how many added.
    pub async fn optimize(&mut self, table: Id, zorder: &[usize], context: Arc<TaskContext>) -> Result<(usize, usize)> {
        let snapshot = self.snapshot(table).await?;
        let files = if zorder.is_empty() { fragmented(&snapshot) } else { snapshot.file_set().files };
        self.rewrite(table, files, zorder, context).await
    }

    /// Merges the table's tiny files and commits, unless a client's transaction could suffer from it.
    pub(super) async fn compact_in_background(mut self, table: Id, context: Arc<TaskContext>) -> Result<()> {
        let snapshot = self.snapshot(table).await?;
        let files = crowded(&snapshot);
        if files.is_empty() || self.pin.others_would_miss_commit(table) {
            return Ok(());
        }
        let (removed, added) = self.rewrite(table, files, &[], context).await?;
        if added >= removed {
            return Ok(());
        }
        match self.commit_as(Committer::Compaction).await {
            Err(error) if !is_conflict(&error) => Err(error),
            _ => Ok(()),
        }
    }

    async fn rewrite(
        &mut self,
        table: Id,
        files: Vec<Arc<DataFile>>,
        zorder: &[usize],
        context: Arc<TaskContext>,
    ) -> Result<(usize, usize)> {
        let snapshot = self.snapshot(table).await?;
        let (name, _) = self.table(table)?;
        snapshot.check_writable(name, false)?;
        if files.is_empty() {
            return Ok((0, 0));
        }
        let Rewritten { added, removed } = compact(name, &snapshot.set_of(files), zorder, context).await?;
        let counts = (removed.len(), added.len());
        let rows = added.iter().filter_map(|file| file.live_rows()).sum();
        let (operation, conflicts) = ("OPTIMIZE", Conflicts::Files);
        let change = Change { operation, added, removed, conflicts, changes_rows: false, changes_keys: false, rows };
        self.stage(table, change).await?;
        Ok(counts)
    }
}

/// Files with deleted rows, and small files that have another to be merged with.
fn fragmented(snapshot: &Snapshot) -> Vec<Arc<DataFile>> {
    let has_deletions = |file: &DataFile| file.add().deletion_vector.is_some();
    by_partition(snapshot, |file| file.size() < SMALL_FILE || has_deletions(file))
        .into_iter()
        .filter(|files| files.len() > 1 || files.iter().any(|file| has_deletions(file)))
        .flatten()
        .collect()
}

fn crowded(snapshot: &Snapshot) -> Vec<Arc<DataFile>> {
    let mut bytes = 0;
    by_partition(snapshot, |file| file.size() < TINY_FILE)
        .into_iter()
        .filter(|files| files.len() >= MANY_FILES)
        .flatten()
        .take_while(|file| {
            bytes += file.size();
            bytes <= ROUND_BUDGET
        })
        .collect()
}

fn by_partition(snapshot: &Snapshot, wanted: impl Fn(&DataFile) -> bool) -> Vec<Vec<Arc<DataFile>>> {
    let layout = snapshot.layout();
    let mut partitions: BTreeMap<Vec<Option<&str>>, Vec<Arc<DataFile>>> = BTreeMap::new();
    for file in snapshot.files().filter(|file| wanted(file)) {
        let columns = layout.partition_columns.iter().map(|index| layout.columns[*index].physical.name());
        partitions.entry(columns.map(|name| file.partition_value(name)).collect()).or_default().push(file.clone());
    }
    partitions.into_values().collect()
}
