//! Data files as the log describes them. A data file never changes.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use deltalake::kernel::Add;
use roaring::RoaringBitmap;

use super::deletion_vector;
use super::layout::Layout;
use super::stats::LogStats;
use crate::storage::Location;

/// All that a scan needs, as plain data.
#[derive(Clone, Debug)]
pub struct FileSet {
    pub location: Location,
    pub layout: Arc<Layout>,
    pub files: Vec<Arc<DataFile>>,
}

/// A Parquet file with its partition values, statistics and deletion vector.
#[derive(Debug)]
pub struct DataFile {
    add: Add,
    stats: OnceLock<LogStats>,
    /// The positions of the only rows to read, in place of the deletion vector.
    pub(super) only: Option<RoaringBitmap>,
}

impl DataFile {
    pub fn new(add: Add) -> Self {
        Self { add, stats: OnceLock::new(), only: None }
    }

    pub(super) fn only(&self, positions: RoaringBitmap) -> Self {
        Self { only: Some(positions), ..Self::new(self.add.clone()) }
    }

    /// A file that no log describes.
    pub fn plain(
        path: impl Into<String>,
        size: u64,
        modified_ms: i64,
        partition_values: HashMap<String, Option<String>>,
    ) -> Self {
        let (path, size) = (path.into(), size as i64);
        Self::new(Add { path, size, modification_time: modified_ms, partition_values, ..Add::default() })
    }

    pub(super) fn add(&self) -> &Add {
        &self.add
    }

    /// Decoded, and relative to the table's folder unless it is a URL.
    pub fn path(&self) -> &str {
        &self.add.path
    }

    pub fn size(&self) -> u64 {
        self.add.size.max(0) as u64
    }

    /// The rows that are not deleted, if the log tells.
    pub fn live_rows(&self) -> Option<u64> {
        if let Some(only) = &self.only {
            return Some(only.len());
        }
        let deleted = self.add.deletion_vector.as_ref().map_or(0, |vector| vector.cardinality);
        self.stats().num_records?.checked_sub(u64::try_from(deleted).ok()?)
    }

    /// The file that holds the deletion vector, in the same form as [`Self::path`].
    pub fn deletion_vector_path(&self) -> Option<String> {
        deletion_vector::path(self.add.deletion_vector.as_ref()?)
    }

    pub(super) fn stats(&self) -> &LogStats {
        self.stats.get_or_init(|| LogStats::parse(self.add.stats.as_deref()))
    }

    /// The text of a partition column's value. The protocol reads an empty one as NULL.
    pub(super) fn partition_value(&self, physical_name: &str) -> Option<&str> {
        let values = &self.add.partition_values;
        let ignoring_case = || values.iter().find(|(name, _)| name.eq_ignore_ascii_case(physical_name));
        let (_, value) = values.get_key_value(physical_name).or_else(ignoring_case)?;
        value.as_deref().filter(|value| !value.is_empty())
    }
}
