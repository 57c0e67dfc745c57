//! The rows that came to a table and went from it since an earlier state, as two sets of files.
//!
//! A file that was written again is in both, with mostly the same rows. A compaction is in neither.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use lakewire_catalog::Id;
use roaring::RoaringBitmap;

use super::entry::Edit;
use super::history::load_version;
use super::log::Log;
use super::snapshot::{digest_of, hash_file};
use super::{DataFile, FileSet, Snapshot, Transaction, deletion_vector};
use crate::error::Result;

pub struct FileChanges {
    pub before: FileSet,
    pub added: FileSet,
    pub removed: FileSet,
}

impl Transaction {
    /// From the state whose [`Snapshot::files_digest`] was `digest`, in `version` or later, to `now`.
    /// `None` if the log does not lead back to such a state.
    pub async fn changes_since(
        &self,
        table: Id,
        now: &Snapshot,
        version: u64,
        digest: u64,
    ) -> Result<Option<FileChanges>> {
        let committed = self.logged(table, "an incremental refresh").await?;
        self.pin.reach_back(table, version).await;
        let Some(edits) = edits_since(&committed, version, digest).await? else { return Ok(None) };
        let mut live: HashMap<u64, Arc<DataFile>> = HashMap::new();
        // The log names a removed file, but need not describe it.
        if edits.iter().any(|edit| !edit.removed.is_empty()) {
            let version = committed.version() - edits.len() as u64;
            let past = load_version(self.table(table)?.0, &committed, version).await?;
            live.extend(past.files().map(|file| (hash_file(file), file.clone())));
        } else {
            live.extend(committed.files().map(|file| (hash_file(file), file.clone())));
            edits.iter().flat_map(|edit| &edit.added).for_each(|file| drop(live.remove(&hash_file(file))));
        }
        let mut before: Vec<_> = live.values().cloned().collect();
        before.sort_by(|a, b| a.path().cmp(b.path()));

        let (added, removed) = (now.files_not_in(&committed), committed.files_not_in(now));
        let staged = Edit { added, removed, changes_rows: true, ..Edit::default() };
        let mut net: BTreeMap<(String, u64), (Arc<DataFile>, isize)> = BTreeMap::new();
        for edit in edits.iter().chain([&staged]) {
            let gone: Vec<_> = edit.removed.iter().filter_map(|file| live.remove(&hash_file(file))).collect();
            live.extend(edit.added.iter().map(|file| (hash_file(file), file.clone())));
            let signed = gone.iter().map(|file| (file, -1)).chain(edit.added.iter().map(|file| (file, 1)));
            for (file, sign) in signed.filter(|_| edit.changes_rows) {
                net.entry((file.path().to_owned(), hash_file(file))).or_insert_with(|| (file.clone(), 0)).1 += sign;
            }
        }
        let with_sign = |sign: isize| -> Vec<_> {
            let repeated = |(file, count): &(Arc<DataFile>, isize)| vec![file.clone(); (count * sign).max(0) as usize];
            net.values().flat_map(repeated).collect()
        };
        let (mut added, mut removed) = (now.set_of(with_sign(1)), now.set_of(with_sign(-1)));
        narrow_to_vectors(&mut added, &mut removed).await?;
        Ok(Some(FileChanges { before: now.set_of(before), added, removed }))
    }
}

/// Oldest first.
async fn edits_since(latest: &Snapshot, oldest: u64, wanted: u64) -> Result<Option<Vec<Edit>>> {
    let (mut edits, mut digest, mut version) = (Vec::new(), latest.files_digest(), latest.version());
    while digest != wanted {
        let entry = if version > oldest { Log(&latest.folder).read(version).await? } else { None };
        let Some(entry) = entry else { return Ok(None) };
        digest = digest.wrapping_sub(digest_of(&entry.edit.added)).wrapping_add(digest_of(&entry.edit.removed));
        edits.push(entry.edit);
        version -= 1;
    }
    edits.reverse();
    Ok(Some(edits))
}

/// A file in both sets has only had its deletion vector changed, which tells just the rows that came and went.
async fn narrow_to_vectors(added: &mut FileSet, removed: &mut FileSet) -> Result<()> {
    let location = added.location.clone();
    let deleted = async |file: &DataFile| match &file.add().deletion_vector {
        Some(vector) => deletion_vector::read(&location, vector).await,
        None => Ok(RoaringBitmap::new()),
    };
    let mut places: HashMap<String, usize> =
        removed.files.iter().enumerate().map(|(place, file)| (file.path().to_owned(), place)).collect();
    for new in &mut added.files {
        let Some(old) = places.remove(new.path()).map(|place| &mut removed.files[place]) else { continue };
        let (was, is) = (deleted(old).await?, deleted(new).await?);
        (*new, *old) = (Arc::new(new.only(&was - &is)), Arc::new(old.only(&is - &was)));
    }
    for set in [added, removed] {
        set.files.retain(|file| file.live_rows() != Some(0));
    }
    Ok(())
}
