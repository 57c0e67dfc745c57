//! The record of refreshes, their steps, and the rows that their checks rejected.
//!
//! It is bounded, and never synced: a power cut may lose its last rows, but a refresh never waits for them.

use rusqlite::params;

use crate::store::Durability;
use crate::{Id, Result, Store};

/// A limit for each dataflow, so that one refreshed by the minute does not push out one refreshed by the month.
const KEPT_PER_DATAFLOW: i64 = 1_000;
const KEPT_IN_ALL: i64 = 100_000;
const KEPT_REJECTED_ROWS: i64 = 100_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Refresh {
    pub id: i64,
    pub dataflow_id: Id,
    /// Its name at the time.
    pub dataflow: String,
    pub trigger: String,
    /// The session that runs it.
    pub pid: i32,
    pub status: String,
    pub started_at_us: i64,
    pub duration_us: Option<i64>,
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StepRun {
    pub step: String,
    pub destination: Option<String>,
    pub mode: String,
    pub reason: String,
    pub rows_read: i64,
    pub rows_written: i64,
    pub rows_rejected: i64,
    pub duration_us: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RejectedRow {
    pub destination: String,
    pub constraint: String,
    /// Else it was only warned of.
    pub dropped: bool,
    pub json: String,
}

impl Store {
    /// Records a running refresh and returns its id.
    pub fn start_refresh(&self, refresh: &Refresh) -> Result<i64> {
        let Refresh { dataflow_id, dataflow, trigger, pid, started_at_us, .. } = refresh;
        self.write(Durability::Lazy, |transaction| {
            transaction.execute(
                "INSERT INTO refreshes (dataflow_id, dataflow, triggered_by, pid, status, started_at_us)
                 VALUES (?1, ?2, ?3, ?4, 'running', ?5)",
                params![dataflow_id, dataflow, trigger, pid, started_at_us],
            )?;
            let id = transaction.last_insert_rowid();
            transaction.execute(
                "DELETE FROM refreshes WHERE status <> 'running' AND id IN (
                     SELECT id FROM (SELECT id FROM refreshes WHERE dataflow_id = ?1 ORDER BY id DESC LIMIT -1 OFFSET ?2)
                     UNION ALL SELECT id FROM (SELECT id FROM refreshes ORDER BY id DESC LIMIT -1 OFFSET ?3))",
                params![dataflow_id, KEPT_PER_DATAFLOW, KEPT_IN_ALL],
            )?;
            Ok(id)
        })
    }

    pub fn finish_refresh(&self, refresh: &Refresh, steps: &[StepRun], rejected: &[RejectedRow]) -> Result<()> {
        let Refresh { id, status, duration_us, error, .. } = refresh;
        self.write(Durability::Lazy, |transaction| {
            transaction.execute(
                "UPDATE refreshes SET status = ?2, duration_us = ?3, error = ?4 WHERE id = ?1",
                params![id, status, duration_us, error],
            )?;
            let mut insert =
                transaction.prepare_cached("INSERT INTO refresh_steps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
            for run in steps {
                let StepRun { step, destination, mode, reason, rows_read: read, rows_written: written, .. } = run;
                let (took, rejected) = (run.duration_us, run.rows_rejected);
                insert.execute(params![id, step, destination, mode, reason, read, written, took, rejected])?;
            }
            let mut insert = transaction.prepare_cached("INSERT INTO rejected_rows VALUES (NULL, ?, ?, ?, ?, ?)")?;
            for RejectedRow { destination, constraint, dropped, json } in rejected {
                insert.execute(params![id, destination, constraint, dropped, json])?;
            }
            if !rejected.is_empty() {
                let oldest_gone = transaction.last_insert_rowid() - KEPT_REJECTED_ROWS;
                transaction.execute("DELETE FROM rejected_rows WHERE id <= ?1", [oldest_gone])?;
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

    /// When the dataflow's schedule last started a refresh.
    pub fn last_scheduled_us(&self, dataflow: Id) -> Result<Option<i64>> {
        let sql = "SELECT max(started_at_us) FROM refreshes WHERE dataflow_id = ?1 AND triggered_by = 'schedule'";
        Ok(self.lock().query_row(sql, [dataflow], |row| row.get(0))?)
    }

    /// Oldest first.
    pub fn refreshes(&self) -> Result<Vec<Refresh>> {
        self.select("SELECT * FROM refreshes ORDER BY id", |row| {
            Ok(Refresh {
                id: row.get("id")?,
                dataflow_id: row.get("dataflow_id")?,
                dataflow: row.get("dataflow")?,
                trigger: row.get("triggered_by")?,
                pid: row.get("pid")?,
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
                rows_rejected: row.get("rows_rejected")?,
                duration_us: row.get("duration_us")?,
            };
            Ok((row.get("refresh_id")?, run))
        })
    }

    /// Each with the id of its refresh, oldest first.
    pub fn rejected_rows(&self) -> Result<Vec<(i64, RejectedRow)>> {
        self.select("SELECT * FROM rejected_rows ORDER BY id", |row| {
            let rejected = RejectedRow {
                destination: row.get("destination")?,
                constraint: row.get("constraint_name")?,
                dropped: row.get("dropped")?,
                json: row.get("row_data")?,
            };
            Ok((row.get("refresh_id")?, rejected))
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
