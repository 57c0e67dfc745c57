//! The buffers of a write and of its key checks: sized by the memory limit, and counted against it.
//!
//! They are bounded and cannot spill, so they are never refused. Queries spill sooner instead.

use std::sync::{Arc, OnceLock};

use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};

/// A process serves one warehouse, under one limit.
static POOL: OnceLock<Arc<dyn MemoryPool>> = OnceLock::new();

pub fn count_writes_against(pool: &Arc<dyn MemoryPool>) {
    POOL.get_or_init(|| pool.clone());
}

/// One part in `parts` of the limit, within bounds.
pub(super) fn share(parts: usize, least: usize, most: usize) -> usize {
    match POOL.get().map(|pool| pool.memory_limit()) {
        Some(MemoryLimit::Finite(limit)) => (limit / parts).clamp(least, most),
        _ => most,
    }
}

#[derive(Default)]
pub(super) struct Counted(Option<MemoryReservation>);

impl Counted {
    pub fn set(&mut self, bytes: usize) {
        if let Some(pool) = POOL.get() {
            self.0.get_or_insert_with(|| MemoryConsumer::new("write").register(pool)).resize(bytes);
        }
    }
}
