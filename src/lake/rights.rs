//! The role for which a transaction acts. It owns what the transaction creates, and its rights are the ones checked.

use lakewire_catalog::{ADMIN, Access, Id, Object, Rights};

use super::Transaction;
use crate::error::{Error, Result, SqlState};

impl Transaction {
    pub fn role(&self) -> Id {
        self.role
    }

    /// Gives the role for which it acted until now.
    pub fn act_as(&mut self, role: Id) -> Id {
        std::mem::replace(&mut self.role, role)
    }

    pub fn rights(&self) -> Rights<'_> {
        self.catalog.rights(self.role)
    }

    /// The only way in which an object's owner or grants change.
    pub fn change_access(&mut self, id: Id, change: impl FnOnce(&mut Access)) {
        if let Some(mut object) = self.catalog.object(id)
            && let Some(access) = object.access_mut()
        {
            change(access);
            self.put_as_it_is(object);
        }
    }

    /// An object that replaces another keeps that one's owner and grants.
    pub(super) fn with_access(&self, mut object: Object) -> Object {
        let kept = self.catalog.access(object.id()).cloned();
        let given = kept.unwrap_or_else(|| self.catalog.new_access(&object, self.role));
        if let Some(access) = object.access_mut() {
            *access = given;
        }
        object
    }

    /// A transaction's catalog is a snapshot, which must not let `role` go on using a right that it has since lost.
    pub fn check_rights_are_kept(&self, role: Id) -> Result<()> {
        if role == ADMIN || self.pin.state.catalog.rights(role).are_kept_in(&self.pin.lake.state.load().catalog) {
            return Ok(());
        }
        let message = format!("role \"{}\" has lost rights since the transaction began", self.catalog.role_name(role));
        Err(Error::new(SqlState::T_R_SERIALIZATION_FAILURE, message).hint("Roll back, and run the transaction again."))
    }
}
