//! Removes the files and log entries that nothing needs any more.
//!
//! Whatever the retention, it never takes a file of the latest version, of a version that an open transaction can
//! read, or one that an open transaction has written or may be writing.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use lakewire_catalog::Id;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};

use super::log::{LOG_FOLDER, Log};
use super::pins::objects_of;
use super::{DataFile, Snapshot, Transaction, now_us, properties};
use crate::error::Result;
use crate::storage::is_abandoned;

/// How far a file's time may lag behind the clock. Some file systems count in steps of two seconds.
const FILE_TIME_SLACK_US: i64 = 2_000_000;

/// Objects that may be garbage, until a version turns out to need them.
type Candidates = HashSet<Path>;

impl Transaction {
    /// Returns the files that were removed, or with `dry_run` would be, relative to the table's folder.
    pub async fn vacuum(&self, table: Id, retain: Option<Duration>, dry_run: bool) -> Result<Vec<String>> {
        let seen = self.logged(table, "VACUUM").await?;
        let (log, location) = (Log(&seen.folder), seen.location());

        // The order matters. Whoever wrote a listed file is either open at the second step or, if it committed, in
        // the log by the third.
        let listed: Vec<ObjectMeta> = location.store.list(Some(&location.root)).try_collect().await?;
        let _turn = self.pin.lake.vacuum_lock.lock().await;
        let (oldest_version, writing_since_us) =
            (self.pin.oldest_visible_version(table, location), self.pin.used_by_others_since_us(table, location));
        let head = log.follow(seen.clone(), None).await?;
        head.check_writable(self.table(table)?.0, false)?;

        let cutoff_us = cutoff_us(retain.unwrap_or_else(|| properties::file_retention(head.properties())));
        let newest_us = writing_since_us.map_or(cutoff_us, |since| cutoff_us.min(since - FILE_TIME_SLACK_US));
        let mut garbage = data_objects(&location.root, &listed, newest_us);
        garbage.retain(|path| !self.pin.has_written(path));
        spare(&mut garbage, &head, &head.file_set().files)?;
        if garbage.is_empty() {
            return Ok(Vec::new());
        }
        // What an earlier version has and the head lacks was removed by an entry in between.
        for (version, stamp) in log.list().await?.entries.into_iter().rev() {
            if (version > oldest_version || stamp.modified_us > cutoff_us)
                && let Some(entry) = log.read(version).await?
            {
                spare(&mut garbage, &head, &entry.edit.removed)?;
                spare(&mut garbage, &head, &entry.edit.added)?;
            }
        }

        let mut names = Vec::new();
        for path in garbage {
            if !dry_run {
                match location.store.delete(&path).await {
                    Err(object_store::Error::NotFound { .. }) => continue,
                    deleted => deleted?,
                }
            }
            names.push(relative(&location.root, &path).join("/"));
        }
        names.sort();
        Ok(names)
    }

    /// Removes what an earlier process left half written. No log can name such a file.
    pub(super) async fn remove_abandoned_files(&self, table: Id) -> Result<()> {
        let seen = self.snapshot(table).await?;
        let location = seen.location();
        if !location.is_local() {
            return Ok(());
        }
        let listed: Vec<ObjectMeta> = location.store.list(Some(&location.root)).try_collect().await?;
        for meta in listed {
            if meta.location.filename().is_some_and(is_abandoned) {
                location.store.delete(&meta.location).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn remove_expired_log_entries(&self, table: Id) -> Result<()> {
        let seen = self.snapshot(table).await?;
        // Vacuum learns from the log when a file was removed, so an entry must outlast the files that it removes.
        let retention = properties::log_retention(seen.properties()).max(properties::file_retention(seen.properties()));
        let _turn = self.pin.lake.vacuum_lock.lock().await;
        // Loading the table finds its fingerprint from the entries since a row last changed.
        let kept = self.pin.oldest_visible_version(table, seen.location()).min(seen.rows_changed_in.unwrap_or(0));
        Log(&seen.folder).remove_expired(kept, cutoff_us(retention)).await
    }
}

fn cutoff_us(retention: Duration) -> i64 {
    i64::try_from(retention.as_micros()).map_or(0, |retention| (now_us() - retention).max(0))
}

/// The data files and deletion vectors from before a time. Hidden folders and tables within this one are not ours.
fn data_objects(root: &Path, listed: &[ObjectMeta], before_us: i64) -> Candidates {
    let inner_tables: HashSet<Vec<String>> = listed
        .iter()
        .filter_map(|meta| {
            let mut parts = relative(root, &meta.location);
            parts.truncate(parts.iter().position(|part| part == LOG_FOLDER)?);
            (!parts.is_empty()).then_some(parts)
        })
        .collect();
    let is_data = |path: &Path| {
        let parts = relative(root, path);
        let name = path.filename().unwrap_or_default();
        (name.ends_with(".parquet") || (name.starts_with("deletion_vector_") && name.ends_with(".bin")))
            && !parts.iter().any(|part| part.starts_with(['_', '.']) && !part.contains('='))
            && !inner_tables.iter().any(|table| parts.starts_with(table))
    };
    let old = listed.iter().filter(|meta| meta.last_modified.timestamp_micros() <= before_us);
    old.map(|meta| &meta.location).filter(|path| is_data(path)).cloned().collect()
}

fn spare(candidates: &mut Candidates, table: &Snapshot, files: &[Arc<DataFile>]) -> Result<()> {
    for path in files.iter().flat_map(|file| objects_of(table, file)) {
        candidates.remove(&path?);
    }
    Ok(())
}

fn relative(root: &Path, path: &Path) -> Vec<String> {
    path.prefix_match(root).into_iter().flatten().map(|part| part.as_ref().to_owned()).collect()
}
