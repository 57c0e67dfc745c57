//! Follows each query that a client sends, from its text to its last row or its error, for `sys.queries`.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use chrono::Utc;
use futures::{StreamExt, TryStreamExt};
use lakewire_catalog::Id;
use parking_lot::Mutex;

use super::{Outcome, Rows};
use crate::error::Error;
use crate::system::{LoggedQuery, QueryLog};

pub struct Recorder {
    log: Arc<QueryLog>,
    role: Id,
    role_name: Arc<str>,
    current: Mutex<Option<Current>>,
}

struct Current {
    query: LoggedQuery,
    /// One that was only prepared is not recorded, unless that failed.
    has_run: bool,
}

impl Recorder {
    pub fn new(log: Arc<QueryLog>, role: Id, role_name: &str) -> Self {
        Self { log, role, role_name: role_name.into(), current: Mutex::default() }
    }

    pub fn start(&self, sql: String, started_at_us: i64) {
        self.finish();
        let (role, role_name, rows) = (self.role, self.role_name.clone(), Arc::default());
        let query = LoggedQuery { role, role_name, sql, started_at_us, duration_us: 0, rows, sqlstate: None };
        *self.current.lock() = Some(Current { query, has_run: false });
    }

    /// The same outcome, with its rows counted as they are sent.
    pub fn count(&self, outcome: Outcome) -> Outcome {
        let mut current = self.current.lock();
        let Some(current) = current.as_mut() else { return outcome };
        current.has_run = true;
        let counted = |rows: Rows| {
            let count = current.query.rows.clone();
            let batches = rows.batches.inspect_ok(move |batch| {
                count.fetch_add(batch.num_rows() as u64, Ordering::Relaxed);
            });
            Rows { schema: rows.schema, batches: batches.boxed(), tag: rows.tag }
        };
        match outcome {
            Outcome::Rows(rows) => Outcome::Rows(counted(rows)),
            Outcome::CopyOut(rows, options) => Outcome::CopyOut(counted(rows), options),
            Outcome::Done(tag) => {
                let rows = tag.rsplit(' ').next().and_then(|count| count.parse().ok());
                current.query.rows.fetch_add(rows.unwrap_or(0), Ordering::Relaxed);
                Outcome::Done(tag)
            }
        }
    }

    pub fn fail(&self, error: &Error) {
        if let Some(current) = self.current.lock().as_mut() {
            current.query.sqlstate.get_or_insert_with(|| error.code().clone());
        }
    }

    pub fn finish(&self) {
        let current = self.current.lock().take();
        if let Some(Current { mut query, has_run }) = current
            && (has_run || query.sqlstate.is_some())
        {
            query.duration_us = (Utc::now().timestamp_micros() - query.started_at_us).max(0);
            self.log.add(query);
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.finish();
    }
}
