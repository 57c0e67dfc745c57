//! Decoded columns of row groups, kept in bounded memory.
//!
//! A data file never changes, and deleted rows are dropped after the cache, so an entry never goes stale. A column is
//! admitted when it is read a second time, so a load or an export that reads its input once displaces nothing.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType;
use itertools::Itertools;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::footer::FileKey;

/// Guides only how much the cache sets aside for its own bookkeeping.
const TYPICAL_ENTRY_BYTES: usize = 1 << 20;
/// What an entry takes besides its values.
const ENTRY_OVERHEAD_BYTES: usize = 512;
const REMEMBERED_READS: usize = 1 << 16;

/// One column of a row group, in the batches in which it was decoded.
pub(super) type Batches = Arc<[ArrayRef]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub file: Arc<FileKey>,
    pub row_group: usize,
    pub root: usize,
    pub data_type: DataType,
}

pub struct ColumnCache {
    columns: Cache<Key, Batches, Bytes>,
    read_before: Cache<u64, ()>,
}

impl ColumnCache {
    pub fn new(bytes: usize) -> Self {
        let columns = Cache::with_weighter((bytes / TYPICAL_ENTRY_BYTES).clamp(1, 1 << 20), bytes as u64, Bytes);
        Self { columns, read_before: Cache::new(REMEMBERED_READS) }
    }

    pub(super) fn get(&self, key: &Key) -> Option<Batches> {
        self.columns.get(key)
    }

    /// Notes a read that missed, and tells whether to keep what it decodes.
    pub(super) fn admits(&self, key: &Key) -> bool {
        let hash = foldhash::quality::FixedState::default().hash_one(key);
        let was_read = self.read_before.remove(&hash).is_some();
        if !was_read {
            self.read_before.insert(hash, ());
        }
        was_read
    }

    pub(super) fn insert(&self, key: Key, batches: Batches) {
        self.columns.insert(key, batches);
    }
}

#[derive(Clone)]
struct Bytes;

impl Weighter<Key, Batches> for Bytes {
    /// Batches of text share their pages, each of which counts once.
    fn weight(&self, _: &Key, batches: &Batches) -> u64 {
        let own = batches.iter().map(|batch| match batch.as_string_view_opt() {
            Some(text) => text.views().inner().capacity(),
            None => batch.get_array_memory_size(),
        });
        let pages =
            batches.iter().filter_map(|batch| batch.as_string_view_opt()).flat_map(|text| text.data_buffers().iter());
        let pages = pages.unique_by(|page| page.as_ptr()).map(|page| page.len());
        (ENTRY_OVERHEAD_BYTES + own.sum::<usize>() + pages.sum::<usize>()) as u64
    }
}
