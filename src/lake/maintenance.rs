//! Upkeep that no statement waits for: checkpoints, and for owned tables compaction, vacuum and log clean-up.
//!
//! A failure is logged and tried again later. It never fails a client's transaction.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::execution::TaskContext;
use lakewire_catalog::{Id, Relation, Storage};
use parking_lot::Mutex;

use super::log::Log;
use super::{Lake, Snapshot, Temporary, properties};
use crate::error::Result;

const PERIOD_VARIABLE: &str = "LAKEWIRE_MAINTENANCE_SECONDS";
const DEFAULT_PERIOD: Duration = Duration::from_secs(60);
/// A vacuum lists the table's folder, so it comes only this often unless the table's retention is shorter.
const VACUUM_PERIOD: Duration = Duration::from_secs(60 * 60);

/// A checkpoint costs as much as its table has files, so the next waits this many times as long as it took.
const CHECKPOINT_REST: u32 = 20;

/// Checkpoints are written one at a time. When commits outrun them, only a table's newest is written.
#[derive(Default)]
pub(super) struct Checkpoints {
    due: Mutex<HashMap<Id, u64>>,
    /// Holds the time before which the next one should not start.
    turn: tokio::sync::Mutex<Option<Instant>>,
}

impl Lake {
    pub fn start_maintenance(self: &Arc<Self>, context: Arc<TaskContext>) {
        let (lake, period) = (self.clone(), period());
        self.background.spawn_until_closed(async move {
            let mut vacuumed = HashMap::new();
            loop {
                tokio::time::sleep(period).await;
                let tables = lake.owned_tables();
                for table in &tables {
                    if let Err(error) = lake.maintain(table.id, &context, &mut vacuumed).await {
                        tracing::warn!(table = %table.qualified(), %error, "maintenance failed");
                    }
                }
                let state = lake.state.load_full();
                vacuumed.retain(|table, _| state.cells.contains_key(table));
            }
        });
    }

    pub(super) fn checkpoint_if_due(&self, table: Id, snapshot: &Snapshot) {
        let version = snapshot.version();
        if version == 0 || !version.is_multiple_of(properties::checkpoint_interval(snapshot.properties())) {
            return;
        }
        let (checkpoints, folder) = (self.checkpoints.clone(), snapshot.folder.clone());
        checkpoints.due.lock().insert(table, version);
        let closing = self.background.closing();
        self.background.spawn(async move {
            let mut rested_at = checkpoints.turn.lock().await;
            if !checkpoints.due.lock().contains_key(&table) {
                return;
            }
            if let Some(rested_at) = *rested_at {
                closing.run_until_cancelled(tokio::time::sleep_until(rested_at.into())).await;
            }
            let (started, newest) = (Instant::now(), checkpoints.due.lock().remove(&table).unwrap_or(version));
            if let Err(error) = Log(&folder).checkpoint(newest).await {
                tracing::warn!(table = %folder.location.display(), version = newest, %error, "could not write a checkpoint");
            }
            *rested_at = Some(Instant::now() + started.elapsed() * CHECKPOINT_REST);
        });
    }

    fn owned_tables(&self) -> Vec<Arc<Relation>> {
        let state = self.state.load_full();
        let is_owned = |relation: &&Arc<Relation>| {
            relation.as_table().is_some_and(|table| matches!(table.storage, Storage::Owned { .. }))
        };
        state.catalog.relations().filter(is_owned).cloned().collect()
    }

    async fn maintain(
        self: &Arc<Self>,
        table: Id,
        context: &Arc<TaskContext>,
        vacuumed: &mut HashMap<Id, Instant>,
    ) -> Result<()> {
        let transaction = self.begin(&Temporary::default());
        if transaction.catalog().relation_by_id(table).is_none() {
            return Ok(());
        }
        let retention = properties::file_retention(transaction.snapshot(table).await?.properties());
        if vacuumed.get(&table).is_none_or(|last| last.elapsed() >= retention.min(VACUUM_PERIOD)) {
            let is_first_visit = vacuumed.insert(table, Instant::now()).is_none();
            if is_first_visit {
                transaction.remove_abandoned_files(table).await?;
            }
            transaction.vacuum(table, None, false).await?;
            transaction.remove_expired_log_entries(table).await?;
        }
        transaction.compact_in_background(table, context.clone()).await
    }
}

fn period() -> Duration {
    let Ok(value) = std::env::var(PERIOD_VARIABLE) else { return DEFAULT_PERIOD };
    let period = value.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    period.filter(|period| !period.is_zero()).unwrap_or_else(|| {
        tracing::warn!("ignoring {PERIOD_VARIABLE}={value}: it must be a positive number");
        DEFAULT_PERIOD
    })
}
