//! The journal that makes a commit over several Delta logs and the catalog atomic.
//!
//! A record is synced, together with its catalog changes, before any log is written, and stays until every log
//! has its entry or has had it undone.

use rusqlite::{OptionalExtension, Transaction, params};
use serde::{Deserialize, Serialize};

use crate::store::Durability;
use crate::{Id, Object, Result, Storage, Store};

#[derive(Clone, Debug)]
pub struct Commit {
    /// The transaction's id, which each of its log entries carries.
    pub id: String,
    pub changes: Vec<ObjectChange>,
    pub entries: Vec<LogEntry>,
    /// The entries are to be undone rather than completed.
    pub aborted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObjectChange {
    pub id: Id,
    pub before: Option<Object>,
    pub after: Option<Object>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogEntry {
    pub table: Id,
    pub storage: Storage,
    /// The version first tried. Other engines' commits may push the entry to a later one.
    pub version: u64,
    /// Any other change to the table's rows conflicts with this one.
    pub exclusive: bool,
    pub text: String,
}

impl Store {
    /// The point of no return: after a crash, the commit is rolled forward.
    pub fn begin_commit(&self, commit: &Commit, next_id: Id) -> Result<()> {
        self.write(Durability::Synced, |transaction| {
            transaction.execute("UPDATE warehouse SET next_id = max(next_id, ?1)", [next_id])?;
            for change in &commit.changes {
                set_object(transaction, change.id, change.after.as_ref())?;
            }
            if !commit.entries.is_empty() {
                transaction.execute(
                    "INSERT INTO journal (id, changes, entries) VALUES (?1, ?2, ?3)",
                    [&commit.id, &serde_json::to_string(&commit.changes)?, &serde_json::to_string(&commit.entries)?],
                )?;
            }
            Ok(())
        })
    }

    /// Turns the commit around and undoes its catalog changes. False if that was done before, or never needed.
    pub fn abort_commit(&self, commit: &Commit) -> Result<bool> {
        self.write(Durability::Synced, |transaction| {
            if transaction.execute("UPDATE journal SET aborted = 1 WHERE id = ?1 AND NOT aborted", [&commit.id])? == 0 {
                return Ok(false);
            }
            for change in &commit.changes {
                if object(transaction, change.id)? == change.after {
                    set_object(transaction, change.id, change.before.as_ref())?;
                }
            }
            Ok(true)
        })
    }

    /// Not synced: a record that comes back after a power cut finds its work done.
    pub fn finish_commit(&self, id: &str) -> Result<()> {
        self.write(Durability::Lazy, |transaction| {
            transaction.execute("DELETE FROM journal WHERE id = ?1", [id])?;
            Ok(())
        })
    }

    /// Oldest first.
    pub fn unfinished_commits(&self) -> Result<Vec<Commit>> {
        let records: Vec<(String, String, String, bool)> = self
            .select("SELECT id, changes, entries, aborted FROM journal ORDER BY rowid", |row| {
                Ok((row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?))
            })?;
        let mut commits = Vec::new();
        for (id, changes, entries, aborted) in records {
            let (changes, entries) = (serde_json::from_str(&changes)?, serde_json::from_str(&entries)?);
            commits.push(Commit { id, changes, entries, aborted });
        }
        Ok(commits)
    }
}

fn object(transaction: &Transaction<'_>, id: Id) -> Result<Option<Object>> {
    let definition: Option<String> =
        transaction.query_row("SELECT definition FROM objects WHERE id = ?1", [id], |row| row.get(0)).optional()?;
    Ok(definition.map(|definition| serde_json::from_str(&definition)).transpose()?)
}

fn set_object(transaction: &Transaction<'_>, id: Id, object: Option<&Object>) -> Result<()> {
    match object {
        Some(object) => {
            transaction.execute("REPLACE INTO objects VALUES (?1, ?2)", params![id, serde_json::to_string(object)?])?
        }
        None => transaction.execute("DELETE FROM objects WHERE id = ?1", [id])?,
    };
    Ok(())
}
