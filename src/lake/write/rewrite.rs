//! Changes to files that exist: removing rows, and compacting. Both only make new files; a commit swaps them in.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::execution::TaskContext;
use deltalake::kernel::Add;
use roaring::RoaringBitmap;

use super::{CORES, write_files, zorder};
use crate::error::Result;
use crate::lake::deletion_vector;
use crate::lake::file::{DataFile, FileSet};
use crate::lake::scan::{OpenFile, POSITION_BITS, RowGroup, Scan, spread};

/// Decoding is about this much faster than encoding, so one stream keeps this many cores busy.
const CORES_PER_STREAM: usize = 3;

/// Rows to remove, named by their row ids.
#[derive(Default)]
pub struct Deletions {
    /// Positions by file index.
    files: BTreeMap<usize, RoaringBitmap>,
}

impl Deletions {
    /// Returns false if the row is already there.
    pub fn insert(&mut self, row_id: i64) -> bool {
        self.files.entry((row_id >> POSITION_BITS) as usize).or_default().insert(row_id as u32)
    }
}

pub struct Rewritten {
    pub added: Vec<Arc<DataFile>>,
    pub removed: Vec<Arc<DataFile>>,
}

/// A file that loses all its rows is just removed. Others get a deletion vector, or are written again.
pub async fn remove_rows(
    table: &str,
    files: &FileSet,
    deletions: Deletions,
    deletion_vectors: bool,
) -> Result<Rewritten> {
    let scan = Scan::all_columns(files.clone());
    let indexes: Vec<_> = deletions.files.keys().copied().collect();
    let touched = scan.open(indexes).await?;
    let (mut removed, mut surviving) = (Vec::new(), Vec::new());
    for (mut file, positions) in touched.into_iter().zip(deletions.files.into_values()) {
        removed.push(file.data.clone());
        file.deleted |= positions;
        if file.deleted.len() < file.stored_rows() {
            surviving.push(file);
        }
    }
    let added = if surviving.is_empty() {
        Vec::new()
    } else if deletion_vectors {
        with_vectors(files, &surviving).await?
    } else {
        surviving.sort_by_cached_key(|file| partition_of(files, &file.data));
        let groups: Vec<_> = surviving.into_iter().flat_map(OpenFile::into_row_groups).collect();
        copy(table, files, &scan, groups).await?
    };
    Ok(Rewritten { added, removed })
}

/// Rewrites the set's files into few large ones, clustered by the columns `zorder` if there are any.
pub async fn compact(table: &str, files: &FileSet, zorder: &[usize], context: Arc<TaskContext>) -> Result<Rewritten> {
    // A partition's rows make full row groups only if they arrive together.
    let mut ordered = files.clone();
    ordered.files.sort_by_cached_key(|file| partition_of(files, file));
    let added = if zorder.is_empty() {
        let scan = Scan::all_columns(ordered);
        let groups = scan.select(None, None).await?.groups;
        copy(table, files, &scan, groups).await?
    } else {
        let clustered = zorder::cluster(ordered, zorder, context).await?;
        write_files(table, &files.location, &files.layout, vec![clustered], None).await?.files
    };
    Ok(Rewritten { added, removed: files.files.clone() })
}

/// Uses as few streams as keep the cores busy, because rows that were neighbours stay so only within a stream.
async fn copy(table: &str, files: &FileSet, scan: &Scan, groups: Vec<RowGroup>) -> Result<Vec<Arc<DataFile>>> {
    let runs = spread(groups, CORES.div_ceil(CORES_PER_STREAM));
    let streams: Vec<_> = runs.into_iter().map(|run| scan.read(run)).collect();
    Ok(write_files(table, &files.location, &files.layout, streams, None).await?.files)
}

async fn with_vectors(files: &FileSet, surviving: &[OpenFile]) -> Result<Vec<Arc<DataFile>>> {
    let deleted: Vec<_> = surviving.iter().map(|file| &file.deleted).collect();
    let vectors = deletion_vector::write(&files.location, &deleted).await?;
    let added = surviving.iter().zip(vectors).map(|(file, vector)| {
        let stats = file.data.stats().with_deletions(file.stored_rows()).to_json();
        let add = Add { deletion_vector: Some(vector), stats, data_change: true, ..file.data.add().clone() };
        Arc::new(DataFile::new(add))
    });
    Ok(added.collect())
}

fn partition_of(files: &FileSet, file: &DataFile) -> Vec<Option<String>> {
    let names = files.layout.partition_columns.iter().map(|&index| files.layout.columns[index].physical.name());
    names.map(|name| file.partition_value(name).map(str::to_owned)).collect()
}
