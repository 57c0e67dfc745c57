//! One version of a table, as plain data.
//!
//! A snapshot is advanced by applying an edit to a copy that shares most of its structure, so the cost of a commit
//! does not grow with the table's files or its history.

use std::collections::HashMap;
use std::sync::Arc;

use imbl::OrdMap;
use sha2::{Digest, Sha256};

use super::entry::{Edit, Stamp};
use super::folder::Folder;
use super::metadata::TableMetadata;
use super::{DataFile, FileSet, Layout};
use crate::error::Result;
use crate::storage::Location;

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub(super) folder: Arc<Folder>,
    pub(super) metadata: Arc<TableMetadata>,
    /// Of the log entry that made this version.
    pub(super) stamp: Option<Stamp>,
    /// `None` until the table's first commit.
    version: Option<u64>,
    /// No later version has changed a row.
    pub(super) rows_changed_in: Option<u64>,
    /// By path. Our own file names sort by age, so rows tend to be read in the order they came.
    files: OrdMap<String, Arc<DataFile>>,
    /// See [`Edit::spellings`].
    spellings: OrdMap<String, String>,
    /// The sum of the files' hashes.
    digest: u64,
    /// What `digest` was when a row last changed. Compaction leaves it alone.
    rows_digest: u64,
}

impl Snapshot {
    /// The last committed version. Staged changes do not count.
    pub fn version(&self) -> u64 {
        self.version.unwrap_or(0)
    }

    pub fn layout(&self) -> &Arc<Layout> {
        &self.metadata.layout
    }

    pub fn location(&self) -> &Location {
        &self.folder.location
    }

    pub fn file_set(&self) -> FileSet {
        self.set_of(self.files().cloned().collect())
    }

    /// `None` if a file lacks statistics.
    pub fn row_count(&self) -> Option<u64> {
        self.files().map(|file| file.live_rows()).sum()
    }

    pub fn properties(&self) -> &HashMap<String, String> {
        self.metadata.properties()
    }

    /// Whether rows are to be removed by deletion vectors rather than by rewriting their files.
    pub fn deletion_vectors(&self) -> bool {
        self.metadata.deletion_vectors()
    }

    /// The name and Spark SQL of each condition that another engine put on the rows.
    pub fn outside_checks(&self) -> Vec<(String, String)> {
        self.metadata.outside_checks()
    }

    /// Refuses, by name, a feature that a write would have to honour and cannot.
    pub fn check_writable(&self, table: &str, removes_rows: bool) -> Result<()> {
        self.metadata.check_writable(table, removes_rows)
    }

    /// The same until the schema or a row changes: before and after a commit, a compaction or a restart.
    pub fn fingerprint(&self) -> String {
        format!("{:016x}{:016x}", self.definition_digest(), self.rows_digest)
    }

    pub fn definition_digest(&self) -> u64 {
        let action = &self.metadata.action;
        let partitions = action.partition_columns().join(",");
        hash([action.id().as_bytes(), action.schema_string().as_bytes(), partitions.as_bytes()])
    }

    pub fn files_digest(&self) -> u64 {
        self.digest
    }

    pub(super) fn empty(folder: Arc<Folder>, metadata: Arc<TableMetadata>, version: Option<u64>) -> Self {
        let (files, spellings) = (OrdMap::new(), OrdMap::new());
        let (digest, rows_digest) = (0, 0);
        Self { folder, metadata, stamp: None, version, rows_changed_in: version, files, spellings, digest, rows_digest }
    }

    pub(super) fn is_committed(&self) -> bool {
        self.version.is_some()
    }

    pub(super) fn next_version(&self) -> u64 {
        self.version.map_or(0, |version| version + 1)
    }

    pub(super) fn rows_changed_since(&self, earlier: &Self) -> bool {
        self.rows_changed_in > earlier.version
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &Arc<DataFile>> {
        self.files.values()
    }

    pub(super) fn file(&self, path: &str) -> Option<&Arc<DataFile>> {
        self.files.get(path)
    }

    /// Whether the table has this file, with the same rows deleted from it.
    pub(super) fn holds(&self, file: &DataFile) -> bool {
        self.file(file.path()).is_some_and(|held| identity(held) == identity(file))
    }

    pub(super) fn files_not_in(&self, other: &Self) -> Vec<Arc<DataFile>> {
        self.files().filter(|file| !other.holds(file)).cloned().collect()
    }

    pub(super) fn set_of(&self, files: Vec<Arc<DataFile>>) -> FileSet {
        FileSet { location: self.location().clone(), layout: self.layout().clone(), files }
    }

    pub(super) fn spelling(&self, path: &str) -> Option<&String> {
        self.spellings.get(path)
    }

    /// The next version.
    pub(super) fn after(&self, edit: &Edit, stamp: Option<Stamp>) -> Result<Self> {
        let mut next = self.clone();
        if edit.protocol.is_some() || edit.metadata.is_some() {
            let protocol = edit.protocol.as_ref().unwrap_or(&self.metadata.protocol);
            let metadata = edit.metadata.as_ref().unwrap_or(&self.metadata.action);
            next.metadata = TableMetadata::new(protocol.clone(), metadata.clone())?;
        }
        next.change_files(edit);
        next.stamp = stamp;
        next.version = Some(self.next_version());
        if edit.changes_rows {
            next.rows_changed_in = next.version;
        }
        Ok(next)
    }

    pub(super) fn change_files(&mut self, edit: &Edit) {
        for file in &edit.removed {
            if self.holds(file) {
                self.forget(file.path());
            }
        }
        for file in &edit.added {
            self.forget(file.path());
            self.digest = self.digest.wrapping_add(hash_file(file));
            self.files.insert(file.path().to_owned(), file.clone());
        }
        self.spellings.extend(edit.spellings.iter().cloned());
        if edit.changes_rows {
            self.rows_digest = self.digest;
        }
    }

    /// Takes note that version `rows_changed_in` made `edit` and changed no row, so that the rows are older.
    pub(super) fn backdate_rows(&mut self, edit: &Edit) {
        self.rows_digest = self.rows_digest.wrapping_sub(digest_of(&edit.added)).wrapping_add(digest_of(&edit.removed));
        self.rows_changed_in = self.rows_changed_in.map(|version| version.saturating_sub(1));
    }

    fn forget(&mut self, path: &str) {
        if let Some(file) = self.files.remove(path) {
            self.digest = self.digest.wrapping_sub(hash_file(&file));
            self.spellings.remove(path);
        }
    }
}

/// The protocol tells files apart by path and deletion vector.
fn identity(file: &DataFile) -> (&str, Option<(&str, Option<i32>)>) {
    let vector = file.add().deletion_vector.as_ref();
    (file.path(), vector.map(|vector| (vector.path_or_inline_dv.as_str(), vector.offset)))
}

/// Fingerprints are saved, and one that changed with the compiler would make an APPEND step load its rows again.
fn hash(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> u64 {
    let digest = parts.into_iter().fold(Sha256::new(), |digest, part| digest.chain_update(part).chain_update([0_u8]));
    digest.finalize().iter().take(8).fold(0, |hash, &byte| (hash << 8) | u64::from(byte))
}

pub(super) fn digest_of(files: &[Arc<DataFile>]) -> u64 {
    files.iter().map(|file| hash_file(file)).fold(0, u64::wrapping_add)
}

pub(super) fn hash_file(file: &DataFile) -> u64 {
    let (path, vector) = identity(file);
    let (vector, offset) = vector.unwrap_or_default();
    hash([path.as_bytes(), vector.as_bytes(), offset.unwrap_or(0).to_le_bytes().as_slice()])
}
