//! What a warehouse knows that its Delta logs cannot hold: names, definitions, roles, refresh history and
//! the commit journal.
//!
//! A [`Catalog`] is an immutable value that is cheap to copy and change. A [`Store`] keeps it in SQLite.
//! This crate knows nothing of Arrow, Delta or SQL: definitions are text.

mod catalog;
mod dataflow;
mod history;
mod journal;
mod object;
mod rights;
mod role;
mod store;

pub use catalog::Catalog;
pub use dataflow::{Dataflow, Edge, Load, Node, Progress, Revisions, STATE_SCHEMA, Seen, Taken};
pub use history::{Refresh, RejectedRow, StepRun};
pub use journal::{Commit, LogEntry, ObjectChange};
pub use object::{
    Connection, Constraint, Id, Kind, Object, Origin, Relation, Rule, Schema, Setting, Storage, Table, View, ViewSource,
};
pub use rights::{Denied, Rights, Secured};
pub use role::{
    ADMIN, Access, DefaultGrant, EXTERNAL_ACCESS, Grant, NOBODY, PUBLIC, Privilege, Role, Secret, Securable,
};
pub use store::Store;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("could not access the catalog: {0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("the catalog holds a damaged record: {0}")]
    Damaged(#[from] serde_json::Error),
    #[error("the catalog has format {found}, which needs a newer Lakewire; this one reads up to format {supported}")]
    NewerFormat { found: u32, supported: u32 },
}

impl Error {
    pub fn is_disk_full(&self) -> bool {
        matches!(self, Self::Sqlite(error) if error.sqlite_error_code() == Some(rusqlite::ErrorCode::DiskFull))
    }
}
