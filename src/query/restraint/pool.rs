//! Shares out the memory of all running queries.
//!
//! Operators that can spill are refused early, because spilling itself takes memory. Merging what was spilled takes
//! all that it is given, so the few batches that any operator needs to go on may overdraw the pool. The smallest
//! requests may overdraw it most, so that a query that is too large fails alone.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::RecordBatch;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};

const SMALL_BYTES: usize = 2 << 20;
const MIN_SPILLED_BYTES: usize = 8 << 20;
const MIN_WORKING_BYTES: usize = 32 << 20;
const MIN_OVERDRAFT_BYTES: usize = 48 << 20;
/// These hold a batch or two of each partition, and cannot do with less.
const PARTITION_MERGERS: [&str; 2] = ["SortPreservingMergeExec", "RepartitionExec[Merge"];

#[derive(Debug)]
pub struct Pool {
    limit: usize,
    /// An operator that holds less would gain little by spilling.
    piece_bytes: usize,
    used: AtomicUsize,
}

impl Pool {
    pub fn new(limit: usize, piece_bytes: usize) -> Self {
        Self { limit, piece_bytes, used: AtomicUsize::new(0) }
    }

    /// How full this request may leave the pool.
    fn ceiling(&self, reservation: &MemoryReservation, additional: usize) -> usize {
        let (consumer, held) = (reservation.consumer(), reservation.size());
        let wanted = held.saturating_add(additional);
        let overdrawn = self.limit.saturating_add(MIN_OVERDRAFT_BYTES.max(self.limit / 4));
        if wanted <= SMALL_BYTES {
            overdrawn.saturating_add(self.limit / 8)
        } else if consumer.can_spill() && held > self.piece_bytes.max(MIN_SPILLED_BYTES) {
            self.limit / 5 * 2
        } else if wanted <= MIN_WORKING_BYTES.max(2 * self.piece_bytes)
            || PARTITION_MERGERS.iter().any(|name| consumer.name().starts_with(name))
        {
            overdrawn
        } else {
            self.limit / 8 * 7
        }
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "queries"
    }

    fn grow(&self, _: &MemoryReservation, additional: usize) {
        self.used.fetch_add(additional, Ordering::Relaxed);
    }

    fn shrink(&self, _: &MemoryReservation, released: usize) {
        self.used.fetch_sub(released, Ordering::Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let ceiling = self.ceiling(reservation, additional);
        let grown = |used: usize| used.checked_add(additional).filter(|total| additional == 0 || *total <= ceiling);
        self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grown).map(drop).map_err(|_| {
            let (name, held) = (reservation.consumer().name(), reservation.size());
            let refusal = format!("{name} holds {held} bytes and wants {additional} more, with {self}");
            tracing::debug!("{refusal}");
            DataFusionError::ResourcesExhausted(refusal)
        })
    }

    fn reserved(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} bytes in use", self.reserved(), self.limit)
    }
}

/// About what a join or a window takes for a batch: its buffers, a copy of its values, and an index of its rows.
pub fn working_bytes(batch: &RecordBatch, counted: &mut RecordBatchMemoryCounter) -> usize {
    counted.count_batch(batch) + batch.num_rows() * (8 * batch.num_columns() + 24)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use datafusion::execution::memory_pool::MemoryConsumer;

    use super::*;

    #[test]
    fn large_requests_leave_room_for_spilling_and_for_small_ones() {
        let pool: Arc<dyn MemoryPool> = Arc::new(Pool::new(80 << 20, 4 << 20));
        let fill = |can_spill: bool, step: usize| {
            let reservation = MemoryConsumer::new("test").with_can_spill(can_spill).register(&pool);
            while reservation.try_grow(step).is_ok() {}
            reservation
        };
        let large = [fill(true, 1 << 20), fill(false, 1 << 20), fill(false, 1 << 20), fill(false, 1 << 20)];
        assert_eq!(large.each_ref().map(|reservation| reservation.size() >> 20), [32, 38, 32, 26]);
        assert_eq!(fill(false, 1 << 10).size(), SMALL_BYTES);
    }
}
