//! Decoded columns of row groups, kept in bounded memory.
//!
//! A data file never changes, and deleted rows are dropped after the cache, so an entry never goes stale. A column is
//! admitted when it is read a second time, so a load or an export that reads its input once displaces nothing. A full
//! cache also asks that the two reads be close enough for the column to have lasted from one to the other. So scans
//! of a table that does not fit keep the part that is cached, and do not pack the rest in vain.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use itertools::Itertools;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::footer::FileKey;
use super::packed::Packed;

/// Guides only how much the cache sets aside for its own bookkeeping.
const TYPICAL_ENTRY_BYTES: usize = 256 << 10;
/// What an entry takes besides its values.
const ENTRY_OVERHEAD_BYTES: usize = 512;
const REMEMBERED_READS: usize = 1 << 16;
/// The cache counts as full when less than one part in this many is free.
const HEADROOM: u64 = 16;
/// A column that has missed this often is admitted anyway, or one that is read seldom could never replace a dead one.
const PATIENCE: u32 = 16;

/// One column of a row group, in the batches in which it was decoded.
pub(super) type Batches = Arc<[Packed]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub file: Arc<FileKey>,
    pub row_group: usize,
    pub root: usize,
    pub data_type: DataType,
}

pub struct ColumnCache {
    columns: Cache<Key, Batches, Bytes>,
    /// For a column that is not cached: when it was last read, and how often.
    read_before: Cache<u64, (u64, u32)>,
    /// Counts the bytes that are read, from the cache or not.
    clock: AtomicU64,
}

impl ColumnCache {
    pub fn new(bytes: usize) -> Self {
        let columns = Cache::with_weighter((bytes / TYPICAL_ENTRY_BYTES).clamp(1, 1 << 20), bytes as u64, Bytes);
        Self { columns, read_before: Cache::new(REMEMBERED_READS), clock: AtomicU64::new(0) }
    }

    /// `bytes` is about what the column takes, or would take.
    pub(super) fn get(&self, key: &Key, bytes: u64) -> Option<Batches> {
        self.clock.fetch_add(bytes, Ordering::Relaxed);
        self.columns.get(key)
    }

    /// Notes a read that missed, and tells whether to keep what it decodes.
    pub(super) fn admits(&self, key: &Key) -> bool {
        let hash = foldhash::quality::FixedState::default().hash_one(key);
        let (now, before) = (self.clock.load(Ordering::Relaxed), self.read_before.remove(&hash).map(|(_, read)| read));
        let has_room = || self.columns.weight() < self.columns.capacity() / HEADROOM * (HEADROOM - 1);
        let admitted = before.is_some_and(|(then, misses)| {
            has_room() || now.saturating_sub(then) < self.columns.capacity() / 2 || misses >= PATIENCE
        });
        if !admitted {
            self.read_before.insert(hash, (now, before.map_or(1, |(_, misses)| misses + 1)));
        }
        admitted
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
        let own = batches.iter().map(Packed::bytes);
        let texts = batches.iter().filter_map(|batch| match batch {
            Packed::Plain(values) => values.as_string_view_opt(),
            _ => None,
        });
        let pages = texts.flat_map(|text| text.data_buffers().iter());
        let pages = pages.unique_by(|page| page.as_ptr()).map(|page| page.len());
        (ENTRY_OVERHEAD_BYTES + own.sum::<usize>() + pages.sum::<usize>()) as u64
    }
}
