//! `sys.queries`: the latest queries of all sessions. It is kept in memory, so a restart empties it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::RecordBatch;
use lakewire_catalog::{Id, Rights};
use parking_lot::Mutex;

use super::Listing;
use crate::error::{Result, SqlState};

const KEPT: usize = 10_000;

#[derive(Default)]
pub struct QueryLog(Mutex<VecDeque<Arc<LoggedQuery>>>);

pub struct LoggedQuery {
    /// The role that logged in, and its name at the time.
    pub role: Id,
    pub role_name: Arc<str>,
    /// Without its secrets.
    pub sql: String,
    pub started_at_us: i64,
    pub duration_us: i64,
    /// It goes on counting if the client fetches the rest later.
    pub rows: Arc<AtomicU64>,
    pub sqlstate: Option<SqlState>,
}

impl QueryLog {
    pub fn add(&self, query: LoggedQuery) {
        let mut queries = self.0.lock();
        if queries.len() == KEPT {
            queries.pop_front();
        }
        queries.push_back(Arc::new(query));
    }

    pub(super) fn rows(&self, rights: &Rights<'_>) -> Result<RecordBatch> {
        let queries: Vec<_> = self.0.lock().iter().filter(|query| rights.includes(query.role)).cloned().collect();
        Listing::of(&queries)
            .text("role", |query| Some(&*query.role_name))
            .text("sql", |query| Some(&query.sql))
            .timestamp("started_at", |query| Some(query.started_at_us))
            .interval("duration", |query| Some(query.duration_us))
            .bigint("rows", |query| i64::try_from(query.rows.load(Ordering::Relaxed)).ok())
            .text("sqlstate", |query| query.sqlstate.as_ref().map(SqlState::code))
            .finish()
    }
}
