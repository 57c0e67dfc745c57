//! One entry of a Delta log, to and from its JSON.
//!
//! Actions that do not bear on a table's rows are skipped, as the protocol asks. A damaged entry is an error.

use std::sync::Arc;

use deltalake::kernel::{Action, Add, Metadata, Protocol, Remove};
use object_store::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{DataFile, Snapshot, now_us};
use crate::error::{Error, Result};

/// What one entry does to a table.
#[derive(Default)]
pub(super) struct Edit {
    pub protocol: Option<Protocol>,
    pub metadata: Option<Metadata>,
    pub added: Vec<Arc<DataFile>>,
    pub removed: Vec<Arc<DataFile>>,
    /// Decoded paths with their text in the log, where engines could differ in how they escape it.
    /// Readers match a remove to its add by that text, so a remove must repeat it exactly.
    pub spellings: Vec<(String, String)>,
    pub changes_rows: bool,
}

pub(super) struct Entry {
    pub edit: Edit,
    pub stamp: Stamp,
    /// The `commitInfo` action, whose content is up to each engine.
    pub info: Value,
}

/// Tells a log file from another that later took its name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Stamp {
    pub modified_us: i64,
    pub size: u64,
}

/// What we record about a commit, beside its edit.
pub(super) struct Provenance<'a> {
    pub transaction: &'a str,
    /// Stops readers of an earlier state; see `state`.
    pub marker: Option<String>,
    pub operation: &'a str,
    pub rows: u64,
    pub blind_append: bool,
}

impl Edit {
    pub fn is_empty(&self) -> bool {
        self.protocol.is_none() && self.metadata.is_none() && self.added.is_empty() && self.removed.is_empty()
    }

    /// The edit, and the `commitInfo` if there is one.
    pub fn parse(text: &[u8]) -> serde_json::Result<(Self, Value)> {
        if text.trim_ascii().is_empty() {
            return Err(serde::de::Error::custom("the entry is empty"));
        }
        let (mut edit, mut info) = (Self::default(), Value::Null);
        for line in serde_json::Deserializer::from_slice(text).into_iter::<serde_json::Map<String, Value>>() {
            for (kind, body) in line?.into_iter().filter(|(_, body)| !body.is_null()) {
                match kind.as_str() {
                    "add" => {
                        let add = Add::deserialize(&body)?;
                        edit.note_spelling(&add.path, body["path"].as_str().unwrap_or_default());
                        edit.changes_rows |= add.data_change;
                        edit.added.push(Arc::new(DataFile::new(add)));
                    }
                    "remove" => {
                        let Remove { path, deletion_vector, data_change, .. } = serde_json::from_value(body)?;
                        edit.changes_rows |= data_change;
                        edit.removed.push(Arc::new(DataFile::new(Add { path, deletion_vector, ..Add::default() })));
                    }
                    "metaData" => edit.metadata = Some(serde_json::from_value(body)?),
                    "protocol" => edit.protocol = Some(serde_json::from_value(body)?),
                    "commitInfo" => info = body,
                    _ => {}
                }
            }
        }
        Ok((edit, info))
    }

    pub fn note_spelling(&mut self, path: &str, spelling: &str) {
        if !is_plain(spelling) {
            self.spellings.push((path.to_owned(), spelling.to_owned()));
        }
    }

    /// The entry that follows `base`. It names no version, so it can be tried at one after another.
    pub fn to_text(&self, base: &Snapshot, provenance: &Provenance<'_>) -> Result<String> {
        let (now_us, data_change) = (now_us(), self.changes_rows);
        let mode = if self.removed.is_empty() { "Append" } else { "Overwrite" };
        let parameters = if provenance.operation == "WRITE" { json!({ "mode": mode }) } else { json!({}) };
        let mut lines = vec![json!({ "commitInfo": {
            "timestamp": now_us / 1000,
            "operation": provenance.operation,
            "operationParameters": parameters,
            "operationMetrics": {
                "numAddedFiles": self.added.len().to_string(),
                "numRemovedFiles": self.removed.len().to_string(),
                "numOutputRows": provenance.rows.to_string(),
            },
            "isBlindAppend": provenance.blind_append,
            "engineInfo": concat!("Lakewire/", env!("CARGO_PKG_VERSION")),
            "txnId": provenance.transaction,
            "lakewire": { "marker": provenance.marker, "timestampMicros": now_us },
        }})];
        let line = |action: Action| serde_json::to_value(action).map_err(Error::internal);
        if let Some(protocol) = &self.protocol {
            lines.push(line(Action::Protocol(protocol.clone()))?);
        }
        if let Some(metadata) = &self.metadata {
            lines.push(line(Action::Metadata(metadata.clone()))?);
        }
        for file in &self.removed {
            let add = file.add();
            let mut remove = line(Action::Remove(Remove {
                path: add.path.clone(),
                data_change,
                deletion_timestamp: Some(now_us / 1000),
                extended_file_metadata: Some(true),
                partition_values: Some(add.partition_values.clone()),
                size: Some(add.size),
                deletion_vector: add.deletion_vector.clone(),
                ..Remove::default()
            }))?;
            if let Some(spelling) = base.spelling(&add.path) {
                remove["remove"]["path"] = json!(spelling);
            }
            lines.push(remove);
        }
        for file in &self.added {
            lines.push(line(Action::Add(Add { data_change, ..file.add().clone() }))?);
        }
        Ok(lines.iter().map(|line| line.to_string() + "\n").collect())
    }
}

impl Entry {
    pub fn is_from(&self, transaction: &str) -> bool {
        self.info["txnId"].as_str() == Some(transaction)
    }

    pub fn has_marker(&self, marker: &str) -> bool {
        self.info["lakewire"]["marker"].as_str() == Some(marker)
    }

    /// The writer's word is preferred to the file's time, which copying a table changes.
    pub fn timestamp_us(&self) -> i64 {
        let millis = |key: &str| self.info[key].as_i64()?.checked_mul(1000);
        let ours = self.info["lakewire"]["timestampMicros"].as_i64();
        ours.or(millis("inCommitTimestamp")).or(millis("timestamp")).unwrap_or(self.stamp.modified_us)
    }
}

impl Stamp {
    pub fn of(meta: &ObjectMeta) -> Self {
        Self { modified_us: meta.last_modified.timestamp_micros(), size: meta.size }
    }
}

/// Whether the path holds nothing that we would escape, and no escape.
pub(super) fn is_plain(path: &str) -> bool {
    path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./=".contains(&byte))
}
