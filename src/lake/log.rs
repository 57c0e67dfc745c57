//! A table's `_delta_log`: loading a snapshot, following new entries, and appending one.
//!
//! delta-rs and its kernel read and write checkpoints. Only a first load lists the log; after that, the next entry
//! is found by its name.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use arrow::array::AsArray;
use bytes::Bytes;
use deltalake::kernel::transaction::TransactionError;
use deltalake::kernel::{self, Add};
use deltalake::logstore::{CommitOrBytes, LogStoreRef, StorageConfig, default_logstore};
use deltalake::{DeltaTable, checkpoints};
use futures::TryStreamExt;
use object_store::ObjectStoreExt;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use percent_encoding::percent_decode_str;
use tokio::runtime::Handle;
use uuid::Uuid;

use super::entry::{Edit, Entry, Stamp, is_plain};
use super::folder::Folder;
use super::metadata::TableMetadata;
use super::{DataFile, Snapshot, features};
use crate::error::{Error, Result, SqlState};
use crate::storage::Location;

pub(super) const LOG_FOLDER: &str = "_delta_log";

#[derive(Clone, Copy)]
pub(super) struct Log<'a>(pub &'a Arc<Folder>);

/// The files of a log, by version.
#[derive(Default)]
pub(super) struct Listing {
    pub entries: BTreeMap<u64, Stamp>,
    checkpoints: Vec<u64>,
}

impl Listing {
    /// Whether clean-up has left enough of the log to rebuild `version`.
    pub fn can_load(&self, version: u64) -> bool {
        (self.replay_start(version)..=version).all(|needed| self.entries.contains_key(&needed))
    }

    /// The first entry that `version` needs: the one after its checkpoint.
    fn replay_start(&self, version: u64) -> u64 {
        self.checkpoints.iter().filter(|at| **at <= version).max().map_or(0, |at| at.saturating_add(1))
    }
}

impl Log<'_> {
    /// The given version, or the latest.
    pub async fn load(self, version: Option<u64>) -> Result<Arc<Snapshot>> {
        let listing = self.list().await?;
        let newest = listing.entries.keys().chain(&listing.checkpoints).max().copied().ok_or_else(|| {
            let message = format!("there is no Delta table at \"{}\"", self.location().display());
            Error::new(SqlState::UNDEFINED_FILE, message).detail(format!("It has no entries in \"{LOG_FOLDER}\"."))
        })?;
        let version = version.unwrap_or(newest);
        // The kernel would take an empty entry, such as a power cut leaves, for a commit that did nothing.
        let needed = listing.replay_start(version)..=version;
        if let Some((empty, _)) = listing.entries.iter().find(|(at, stamp)| needed.contains(*at) && stamp.size == 0) {
            return Err(self.damaged(format_args!("version {empty}: the entry is empty")));
        }

        let store = self.store();
        let loaded = kernel::Snapshot::try_new(store.as_ref(), Some(version)).await.map_err(|e| self.damaged(e));
        if loaded.is_err() {
            self.check_features(version).await?;
        }
        let loaded = loaded?;
        let metadata = TableMetadata::new(loaded.protocol().clone(), loaded.metadata().clone())
            .map_err(|error| self.unreadable(error))?;
        let files = live_files(&loaded, &store).await.map_err(|error| self.damaged(error))?;
        let mut snapshot = Snapshot::empty(self.0.clone(), metadata, Some(version));
        snapshot.change_files(&files);
        snapshot.stamp = listing.entries.get(&version).copied();
        // A checkpoint does not tell when a row last changed, but the entries before it do, as far as they are left.
        while let Some(changed_in) = snapshot.rows_changed_in.filter(|version| *version > 0)
            && let Ok(Some(entry)) = self.read(changed_in).await
            && !entry.edit.changes_rows
        {
            snapshot.backdate_rows(&entry.edit);
        }
        Ok(Arc::new(snapshot))
    }

    /// The kernel rejects some features in words that suggest damage. This names them, if an entry has the protocol.
    async fn check_features(self, version: u64) -> Result<()> {
        for version in (0..=version).rev() {
            let Ok(Some(entry)) = self.read(version).await else { break };
            if let Some(protocol) = &entry.edit.protocol {
                return features::check_readable(protocol).map_err(|error| self.unreadable(error));
            }
        }
        Ok(())
    }

    /// Applies the entries after `snapshot`, up to the end of the log or to the first that has `marker`.
    pub async fn follow(self, mut snapshot: Arc<Snapshot>, marker: Option<&str>) -> Result<Arc<Snapshot>> {
        while let Some(entry) = self.read(snapshot.next_version()).await? {
            if marker.is_some_and(|marker| entry.has_marker(marker)) {
                break;
            }
            snapshot = Arc::new(snapshot.after(&entry.edit, Some(entry.stamp)).map_err(|e| self.unreadable(e))?);
        }
        Ok(snapshot)
    }

    pub async fn read(self, version: u64) -> Result<Option<Entry>> {
        let found = match self.location().store.get(&self.path(version)).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            found => found?,
        };
        let stamp = Stamp::of(&found.meta);
        let text = found.bytes().await?;
        let (edit, info) = Edit::parse(&text).map_err(|e| self.damaged(format_args!("version {version}: {e}")))?;
        Ok(Some(Entry { edit, stamp, info }))
    }

    /// `None` if the entry is missing or cannot be reached.
    pub async fn stamp(self, version: u64) -> Option<Stamp> {
        self.location().store.head(&self.path(version)).await.ok().as_ref().map(Stamp::of)
    }

    /// False if another writer took the version.
    pub async fn write(self, version: u64, transaction: &str, text: &str) -> Result<bool> {
        let bytes = CommitOrBytes::LogBytes(Bytes::copy_from_slice(text.as_bytes()));
        let Err(error) = self.store().write_commit_entry(version, bytes, Uuid::new_v4()).await else { return Ok(true) };
        // No error proves that the write failed: even "already exists" may be a retry meeting its first attempt.
        if let Some(entry) = self.read(version).await? {
            let is_ours = entry.is_from(transaction);
            // A local write is never retried: its sync failed, so a power cut could still take the entry.
            if !is_ours || !self.location().is_local() {
                return Ok(is_ours);
            }
        }
        let error = match error {
            TransactionError::ObjectStore { source } => Error::from(source),
            other => Error::new(SqlState::IO_ERROR, other.to_string()),
        };
        Err(error.within(format_args!("could not write to the Delta table at \"{}\"", self.location().display())))
    }

    pub async fn list(self) -> Result<Listing> {
        let mut listing = Listing::default();
        for meta in self.location().store.list_with_delimiter(Some(&self.root())).await?.objects {
            let Some((number, kind)) = meta.location.filename().and_then(|name| name.split_once('.')) else { continue };
            match number.parse::<u64>() {
                Ok(version) if kind == "json" => {
                    listing.entries.insert(version, Stamp::of(&meta));
                }
                Ok(version) if kind.starts_with("checkpoint.") => listing.checkpoints.push(version),
                _ => {}
            }
        }
        Ok(listing)
    }

    pub async fn checkpoint(self, version: u64) -> Result<()> {
        let (mut table, runtime) = (DeltaTable::new(self.store()), Handle::current());
        // delta-rs encodes the checkpoint on the thread that polls it.
        let written = tokio::task::spawn_blocking(move || {
            runtime.block_on(async {
                table.load_version(version).await.map_err(Error::internal)?;
                checkpoints::create_checkpoint(&table, None).await.map_err(Error::internal)
            })
        });
        written.await?
    }

    /// Removes the entries from before `cutoff_us` that neither `kept_version` nor any later one needs.
    pub async fn remove_expired(self, kept_version: u64, cutoff_us: i64) -> Result<()> {
        let store = self.store();
        let removed = checkpoints::cleanup_expired_logs_for(kept_version, store.as_ref(), cutoff_us / 1000, None).await;
        removed.map(drop).map_err(Error::internal)
    }

    fn store(self) -> LogStoreRef {
        let Location { store, root, url } = self.location();
        let within_table = Arc::new(PrefixStore::new(store.clone(), root.clone()));
        default_logstore(within_table, store.clone(), url, &StorageConfig::default())
    }

    fn location(&self) -> &Location {
        &self.0.location
    }

    fn root(self) -> Path {
        self.location().root.clone().join(LOG_FOLDER)
    }

    fn path(self, version: u64) -> Path {
        self.root().join(format!("{version:020}.json"))
    }

    fn damaged(self, cause: impl Display) -> Error {
        self.unreadable(Error::new(SqlState::DATA_CORRUPTED, cause.to_string()))
    }

    fn unreadable(self, error: Error) -> Error {
        error.within(format_args!("could not read the Delta table at \"{}\"", self.location().display()))
    }
}

/// The edit that would add all of the snapshot's files.
async fn live_files(snapshot: &kernel::Snapshot, store: &LogStoreRef) -> Result<Edit> {
    let mut edit = Edit { changes_rows: true, ..Edit::default() };
    let mut views = snapshot.file_views(store.as_ref(), None);
    while let Some(view) = views.try_next().await.map_err(Error::internal)? {
        edit.added.push(Arc::new(DataFile::new(Add {
            path: view.path().into_owned(),
            partition_values: view.partition_values_map(),
            size: view.size(),
            modification_time: view.modification_time(),
            stats: view.stats(),
            deletion_vector: view.deletion_vector_descriptor(),
            ..Add::default()
        })));
    }
    // Views show only decoded paths. Their spelling takes a second pass, which plain file names can do without.
    if !snapshot.metadata().partition_columns().is_empty() || !edit.added.iter().all(|file| is_plain(file.path())) {
        let mut batches = snapshot.files(store.as_ref(), None);
        while let Some(batch) = batches.try_next().await.map_err(Error::internal)? {
            let paths = batch.column_by_name("path").and_then(|paths| paths.as_string_opt::<i32>());
            for spelling in paths.ok_or_else(|| Error::internal("the log's files have no paths"))?.iter().flatten() {
                edit.note_spelling(&percent_decode_str(spelling).decode_utf8_lossy(), spelling);
            }
        }
    }
    Ok(edit)
}
