//! One table's share of a commit, on its way into the log.
//!
//! It moves past whatever others committed first, unless that would lose an update or break a key.

use std::fmt::Display;
use std::sync::Arc;

use super::Snapshot;
use super::entry::Edit;
use super::log::Log;
use super::staging::Key;
use crate::error::{Error, Result, SqlState};

/// A lost race means that another writer got through, so only a flood of outside commits uses these up.
const ATTEMPTS: usize = 1_000;

pub(super) struct Pending {
    pub name: String,
    /// The version that the edit is known to fit.
    pub base: Arc<Snapshot>,
    pub edit: Edit,
    /// Any other change of rows conflicts, not only one to the files that the edit removes.
    pub exclusive: bool,
    pub keys: Vec<Key>,
}

impl Pending {
    /// Moves onto `head`, a later version of the table.
    pub async fn rebase(&mut self, head: Arc<Snapshot>) -> Result<()> {
        if Arc::ptr_eq(&head, &self.base) {
            return Ok(());
        }
        let name = &self.name;
        if !self.base.is_committed() || !head.metadata.same_as(&self.base.metadata) {
            return Err(conflict(format_args!("the definition of table \"{name}\"")));
        }
        if (self.exclusive && head.rows_changed_since(&self.base))
            || !self.edit.removed.iter().all(|file| head.holds(file))
        {
            return Err(conflict(format_args!("table \"{name}\"")));
        }
        if !self.keys.is_empty() && head.rows_changed_since(&self.base) {
            let (added_meanwhile, merged) = (head.files_not_in(&self.base), head.after(&self.edit, None)?);
            Key::check_all(&self.keys, &merged, self.edit.added.clone(), &added_meanwhile).await?;
        }
        self.base = head;
        Ok(())
    }

    /// Writes `text`, the edit's entry, at the end of the log, and returns the version that it makes.
    pub async fn append(&mut self, transaction: &str, text: &str) -> Result<Arc<Snapshot>> {
        let folder = self.base.folder.clone();
        let log = Log(&folder);
        for _ in 0..ATTEMPTS {
            let version = self.base.next_version();
            if log.write(version, transaction, text).await? {
                let stamp = log.stamp(version).await;
                return Ok(Arc::new(self.base.after(&self.edit, stamp)?));
            }
            let head = log.follow(self.base.clone(), None).await?;
            self.rebase(head).await?;
        }
        Err(conflict(format_args!("table \"{}\"", self.name)))
    }
}

pub(super) fn conflict(changed: impl Display) -> Error {
    Error::new(SqlState::T_R_SERIALIZATION_FAILURE, "could not serialize access due to concurrent update")
        .detail(format!("Another transaction made a change that affects {changed}."))
        .hint("The transaction might succeed if retried.")
}

pub(super) fn is_conflict(error: &Error) -> bool {
    *error.code() == SqlState::T_R_SERIALIZATION_FAILURE
}
