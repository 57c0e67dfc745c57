//! The record of refreshes and their steps.
//!
//! It is bounded, and never synced: a power cut may lose its last rows, but a refresh never waits for them.

use rusqlite::params;
use serde::{Deserialize, Serialize};

use crate::store::Durability;
use crate::{Result, Store};

/// A limit for each dataflow, so that one refreshed by the minute does not push out one refreshed by the month.
const KEPT_PER_DATAFLOW: i64 = 1_000;
const KEPT_IN_ALL: i64 = 100_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refresh {
    pub id: i64,
    pub dataflow: String,
    pub trigger: String,
    pub status: String,
    pub started_at_us: i64,
    pub duration_us: Option<i64>,
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepRun {
    pub step: String,
    pub destination: Option<String>,
    pub mode: String,
    pub reason: String,
    pub rows_read: i64,
    pub rows_written: i64,
    pub duration_us: i64,
}

impl Store {
    /// Records a running refresh and returns its id.
    pub fn start_refresh(&self, dataflow: &str, trigger: &str, started_at_us: i64) -> Result<i64> {
        self.write(Durability::Lazy, |transaction| {
            transaction.execute(
                "INSERT INTO refreshes (dataflow, triggered_by, status, started_at_us) VALUES (?1, ?2, 'running', ?3)",
                params![dataflow, trigger, started_at_us],
            )?;
            let id = transaction.last_insert_rowid();
            transaction.execute(
                "DELETE FROM refreshes WHERE status <> 'running' AND id IN (
                     SELECT id FROM (SELECT id FROM refreshes WHERE dataflow = ?1 ORDER BY id DESC LIMIT -1 OFFSET ?2)
                     UNION ALL SELECT id FROM (SELECT id FROM refreshes ORDER BY id DESC LIMIT -1 OFFSET ?3))",
                params![dataflow, KEPT_PER_DATAFLOW, KEPT_IN_ALL],
            )?;
            Ok(id)
        })
    }

    pub fn finish_refresh(
        &self,
        id: i64,
        status: &str,
        duration_us: i64,
        error: Option<&str>,
        steps: &[StepRun],
    ) -> Result<()> {
        self.write(Durability::Lazy, |transaction| {
            transaction.execute(
                "UPDATE refreshes SET status = ?2, duration_us = ?3, error = ?4 WHERE id = ?1",
                params![id, status, duration_us, error],
            )?;
            let mut insert = transaction.prepare_cached("INSERT INTO refresh_steps VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?;
            for StepRun { step, destination, mode, reason, rows_read, rows_written, duration_us } in steps {
                insert.execute(params![id, step, destination, mode, reason, rows_read, rows_written, duration_us])?;
            }
            Ok(())
        })
    }

    pub fn forget_refresh(&self, id: i64) -> Result<()> {
        self.write(Durability::Lazy, |transaction| {
            transaction.execute("DELETE FROM refreshes WHERE id = ?1", [id])?;
            Ok(())
        })
    }

    /// Oldest first.
    pub fn refreshes(&self) -> Result<Vec<Refresh>> {
        self.select("SELECT * FROM refreshes ORDER BY id", |row| {
            Ok(Refresh {
                id: row.get("id")?,
                dataflow: row.get("dataflow")?,
                trigger: row.get("triggered_by")?,
                status: row.get("status")?,
                started_at_us: row.get("started_at_us")?,
                duration_us: row.get("duration_us")?,
                error: row.get("error")?,
            })
        })
    }

    /// Each step with the id of its refresh, in the order they ran.
    pub fn refresh_steps(&self) -> Result<Vec<(i64, StepRun)>> {
        self.select("SELECT * FROM refresh_steps ORDER BY refresh_id, rowid", |row| {
            let run = StepRun {
                step: row.get("step")?,
                destination: row.get("destination")?,
                mode: row.get("mode")?,
                reason: row.get("reason")?,
                rows_read: row.get("rows_read")?,
                rows_written: row.get("rows_written")?,
                duration_us: row.get("duration_us")?,
            };
            Ok((row.get("refresh_id")?, run))
        })
    }

    pub(crate) fn fail_interrupted_refreshes(&self) -> Result<()> {
        self.write(Durability::Lazy, |transaction| {
            transaction.execute(
                "UPDATE refreshes SET status = 'failed', error = 'the server stopped during the refresh'
                 WHERE status = 'running'",
                [],
            )?;
            Ok(())
        })
    }
}
