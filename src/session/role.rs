//! The role as which a session acts: the one that logged in, or another of its roles that `SET ROLE` names.
//!
//! The setting is only a name. It is checked anew for each statement, however it came to be set.

use lakewire_catalog::{Catalog, Id, NOBODY};

use super::Session;
use crate::error::{Error, Result, SqlState};
use crate::lake::Transaction;

/// The setting's value when no role is set.
pub const NO_ROLE: &str = "none";

impl Session {
    /// Unless this succeeds, the transaction acts for no role and may do nothing.
    pub(super) fn act_in(&self, transaction: &mut Transaction) -> Result<()> {
        transaction.act_as(NOBODY);
        let role = self.role_named(transaction.catalog(), self.settings.role())?;
        transaction.check_rights_are_kept(self.login)?;
        if role != self.login {
            transaction.check_rights_are_kept(role)?;
        }
        transaction.act_as(role);
        Ok(())
    }

    pub(super) fn role_named(&self, catalog: &Catalog, name: &str) -> Result<Id> {
        if catalog.role_by_id(self.login).is_none() {
            return Err(Error::new(SqlState::INSUFFICIENT_PRIVILEGE, "the session's role has been dropped"));
        }
        if name == NO_ROLE {
            return Ok(self.login);
        }
        let missing = || Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("role \"{name}\" does not exist"));
        let role = catalog.role(name).ok_or_else(missing)?;
        catalog.rights(self.login).require_member(role.id, &format!("set role \"{name}\""))?;
        Ok(role.id)
    }
}
