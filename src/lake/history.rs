//! A table's past: the list of its versions, and time travel to one of them.
//!
//! A version whose log entries or files are gone is refused before any row is read.

use std::sync::Arc;

use lakewire_catalog::Id;
use object_store::ObjectStoreExt;

use super::log::Log;
use super::pins::objects_of;
use super::{Snapshot, Transaction};
use crate::error::{Error, Result, SqlState};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AsOf {
    Version(u64),
    /// In microseconds since the epoch.
    Timestamp(i64),
}

pub struct HistoryEntry {
    pub version: u64,
    pub timestamp_us: i64,
    pub operation: Option<String>,
    pub engine: Option<String>,
    /// As JSON, like `metrics`.
    pub parameters: Option<String>,
    pub metrics: Option<String>,
}

impl Transaction {
    pub async fn snapshot_as_of(&self, table: Id, as_of: AsOf) -> Result<Arc<Snapshot>> {
        let latest = self.logged(table, "time travel").await?;
        let (name, _) = self.table(table)?;
        let version = match as_of {
            AsOf::Version(version) => version,
            AsOf::Timestamp(timestamp_us) => version_at(name, &latest, timestamp_us).await?,
        };
        self.pin.reach_back(table, version).await;
        load_version(name, &latest, version).await
    }

    /// Newest first.
    pub async fn history(&self, table: Id) -> Result<Vec<HistoryEntry>> {
        let latest = self.logged(table, "the history").await?;
        let mut history = Vec::new();
        for version in versions_up_to(&latest).await?.into_iter().rev() {
            let Some(entry) = Log(&latest.folder).read(version).await? else { break };
            let text = |key: &str| entry.info[key].as_str().map(str::to_owned);
            let json = |key: &str| entry.info.get(key).filter(|value| !value.is_null()).map(ToString::to_string);
            history.push(HistoryEntry {
                version,
                timestamp_us: entry.timestamp_us(),
                operation: text("operation"),
                engine: text("engineInfo"),
                parameters: json("operationParameters"),
                metrics: json("operationMetrics"),
            });
        }
        Ok(history)
    }
}

pub(super) async fn load_version(table: &str, latest: &Arc<Snapshot>, version: u64) -> Result<Arc<Snapshot>> {
    if version >= latest.next_version() {
        let message = format!("version {version} of table \"{table}\" does not exist");
        let error = Error::new(SqlState::INVALID_PARAMETER_VALUE, message);
        return Err(if latest.is_committed() {
            error.detail(format!("Its latest version is {}.", latest.version()))
        } else {
            error
        });
    }
    if version == latest.version() {
        return Ok(latest.clone());
    }
    let expired = |why: String| {
        let message = format!("version {version} of table \"{table}\" is no longer available");
        Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message).detail(why)
    };
    let log = Log(&latest.folder);
    if !log.list().await?.can_load(version) {
        return Err(expired("Its log entries have expired.".to_owned()));
    }
    let past = log.load(Some(version)).await?;
    for file in past.files_not_in(latest) {
        for path in objects_of(&past, &file) {
            let path = path?;
            match past.location().store.head(&path).await {
                Err(object_store::Error::NotFound { .. }) => {
                    let name = path.filename().unwrap_or_default();
                    return Err(expired(format!("Its file \"{name}\" is gone, as after a VACUUM.")));
                }
                found => found?,
            };
        }
    }
    Ok(past)
}

/// The last version committed at or before the time.
async fn version_at(table: &str, latest: &Snapshot, timestamp_us: i64) -> Result<u64> {
    let versions = versions_up_to(latest).await?;
    let (mut low, mut high) = (0_usize, versions.len());
    while low < high {
        let middle = low.midpoint(high);
        match Log(&latest.folder).read(versions[middle]).await? {
            Some(entry) if entry.timestamp_us() > timestamp_us => high = middle,
            _ => low = middle + 1,
        }
    }
    versions[..low].last().copied().ok_or_else(|| {
        Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("table \"{table}\" has no version as old as that time"))
            .hint("DESCRIBE HISTORY lists its versions.")
    })
}

/// The versions that still have a log entry, oldest first.
async fn versions_up_to(latest: &Snapshot) -> Result<Vec<u64>> {
    let listing = Log(&latest.folder).list().await?;
    Ok(listing.entries.into_keys().filter(|version| *version < latest.next_version()).collect())
}
