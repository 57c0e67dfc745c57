//! A run: the rows that are gathered in memory and then encoded together, bounded in number and in bytes.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};

use super::CORES;
use crate::lake::memory::{self, Counted};

/// The rows of a row group: enough to compress well, few enough to prune and to spread over cores.
pub(super) const GROUP_ROWS: usize = 128 << 10;
/// A partitioned table's run is split into a row group for each partition, so it is longer.
const PARTITIONED_ROWS: usize = 8 * GROUP_ROWS;
const MIN_BYTES: usize = 4 << 20;
const MAX_BYTES: usize = 64 << 20;
/// Each core has a few runs in flight, and they leave most of the memory to the query.
const PARTS_PER_CORE: usize = 12;
/// What an array takes besides its values.
const ARRAY_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct Run {
    /// The pieces of each column, as they arrived.
    columns: Vec<Vec<ArrayRef>>,
    rows: usize,
    bytes: usize,
    counted: Counted,
}

impl Run {
    pub fn push(&mut self, columns: Vec<ArrayRef>) {
        self.rows += columns.first().map_or(0, |column| column.len());
        self.columns.resize_with(columns.len(), Vec::new);
        for (pieces, column) in self.columns.iter_mut().zip(columns) {
            let (piece, bytes) = weigh(column);
            pieces.push(piece);
            self.bytes += ARRAY_BYTES + bytes;
        }
        self.counted.set(self.bytes);
    }

    pub fn append(&mut self, other: Self) {
        self.columns.resize_with(self.columns.len().max(other.columns.len()), Vec::new);
        for (pieces, more) in self.columns.iter_mut().zip(other.columns) {
            pieces.extend(more);
        }
        self.rows += other.rows;
        self.bytes += other.bytes;
        self.counted.set(self.bytes);
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    pub fn is_full(&self, partitioned: bool) -> bool {
        let max_rows = if partitioned { PARTITIONED_ROWS } else { GROUP_ROWS };
        self.rows >= max_rows || self.bytes >= memory::share(PARTS_PER_CORE * *CORES, MIN_BYTES, MAX_BYTES)
    }

    pub fn into_columns(self) -> Vec<Vec<ArrayRef>> {
        self.columns
    }
}

/// An array with about the bytes that it holds. Strings that pin far more memory than they use are copied out.
fn weigh(array: ArrayRef) -> (ArrayRef, usize) {
    if let Some(strings) = array.as_string_view_opt() {
        let used = 16 * strings.len() + strings.total_buffer_bytes_used();
        let pinned: usize = strings.data_buffers().iter().map(|buffer| buffer.len()).sum();
        let kept: ArrayRef = if pinned > 8 * used { Arc::new(strings.gc()) } else { array };
        return (kept, used);
    }
    let bytes = if array.data_type().is_nested() {
        array.get_buffer_memory_size()
    } else {
        array.to_data().get_slice_memory_size().unwrap_or_else(|_| array.get_buffer_memory_size())
    };
    (array, bytes)
}
