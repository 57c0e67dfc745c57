//! What a statement may know of, and do to, the session that runs it and the server's other sessions.

use std::net::SocketAddr;

use chrono::{DateTime, Utc};
use lakewire_catalog::Id;

use crate::error::Result;

pub trait Client: Send + Sync {
    fn pid(&self) -> i32;

    /// Every setting, spelt as SHOW spells it, with its value at this moment.
    fn settings(&self) -> Vec<(&'static str, String)>;

    /// As SET, or as SET LOCAL if `local`.
    fn set(&self, name: &str, value: &str, local: bool) -> Result<()>;

    /// The names of the session's open cursors.
    fn cursors(&self) -> Vec<String>;

    /// Every session of the server, this one included.
    fn activity(&self) -> Vec<Activity>;

    /// Stops the statement that the session `pid` is running, and with `terminate` the session too.
    /// Returns whether there is such a session.
    fn cancel(&self, pid: i32, terminate: bool) -> bool;
}

/// A row of `pg_stat_activity`.
#[derive(Clone, Debug)]
pub struct Activity {
    pub pid: i32,
    /// The role that logged in, and its name at the time.
    pub role: Id,
    pub user: String,
    pub application_name: String,
    pub client_address: Option<SocketAddr>,
    pub backend_start: DateTime<Utc>,
    pub transaction_start: Option<DateTime<Utc>>,
    pub query_start: Option<DateTime<Utc>>,
    /// `active`, `idle`, `idle in transaction` or `idle in transaction (aborted)`.
    pub state: &'static str,
    /// The running statement, or else the last one.
    pub query: String,
}
