//! CREATE, ALTER and DROP ROLE, and membership. Only `admin` manages roles, but each may set its own password.

use base64::prelude::{BASE64_STANDARD, Engine};
use lakewire_catalog::{ADMIN, Id, Role, Secret};
use postgres_protocol::password::scram_sha_256;

use super::Tables;
use crate::error::{Error, Result, SqlState};
use crate::query::names;
use crate::sql::{Name, RoleName, RoleOption, RoleStatement};

const VERIFIER_PREFIX: &str = "SCRAM-SHA-256$";
/// The console does a verifier's rounds for whoever names its role.
const MAX_ITERATIONS: u32 = 100_000;

impl Tables<'_> {
    pub fn manage_roles(&mut self, statement: &RoleStatement) -> Result<()> {
        match statement {
            RoleStatement::Create(name, options) => {
                self.transaction.rights().require_admin("create a role")?;
                self.check_role_name(name)?;
                let id = self.transaction.new_id();
                self.transaction.put(Role { id, name: name.text.clone(), ..Role::default() });
                options.iter().try_for_each(|option| self.set_role_option(id, option))
            }
            RoleStatement::Alter(name, options) => {
                let id = self.role_id(name)?;
                let sets_password = options.iter().all(|option| matches!(option, RoleOption::Password(_)));
                if id != self.transaction.role() || !sets_password {
                    self.transaction.rights().require_admin("alter a role")?;
                }
                options.iter().try_for_each(|option| self.set_role_option(id, option))
            }
            RoleStatement::Drop { names, if_exists } => {
                self.transaction.rights().require_admin("drop a role")?;
                names.iter().try_for_each(|name| match names::role(self.catalog(), name) {
                    Ok(role) => self.drop_role(&role),
                    Err(missing) => self.skip_if(*if_exists, missing),
                })
            }
            RoleStatement::Membership { grants, roles, members } => {
                self.transaction.rights().require_admin("grant or revoke a role")?;
                for (role, member) in itertools::iproduct!(roles, members) {
                    self.set_member(self.role_id(member)?, names::role(self.catalog(), role)?.id, *grants)?;
                }
                Ok(())
            }
            RoleStatement::Database { grants, creates, roles } => self.grant_database(*grants, *creates, roles),
            RoleStatement::Privileges(change, target) => self.grant(change, target),
            RoleStatement::Defaults { change, on, creators, schemas } => {
                self.grant_by_default(change, *on, creators, schemas)
            }
            RoleStatement::Owner { kind, name, if_exists, owner } => self.set_owner(*kind, name, *if_exists, owner),
            RoleStatement::Reassign { from, to } => self.reassign(from, to),
        }
    }

    pub(super) fn role_id(&self, name: &RoleName) -> Result<Id> {
        match name {
            RoleName::Named(name) => Ok(names::role(self.catalog(), name)?.id),
            RoleName::Current => Ok(self.transaction.role()),
        }
    }

    pub(super) fn change_role(&mut self, id: Id, change: impl FnOnce(&mut Role)) {
        let Some(before) = self.catalog().role_by_id(id) else { return };
        let mut after = Role::clone(before);
        change(&mut after);
        if after != **before {
            self.transaction.put(after);
        }
    }

    fn check_role_name(&self, name: &Name) -> Result<()> {
        if name.text.is_empty() || name.text.starts_with("pg_") || ["public", "none"].contains(&name.text.as_str()) {
            return Err(Error::new(SqlState::RESERVED_NAME, format!("role name \"{name}\" is reserved")));
        }
        match self.catalog().role(&name.text) {
            Some(_) => Err(Error::new(SqlState::DUPLICATE_OBJECT, format!("role \"{name}\" already exists"))),
            None => Ok(()),
        }
    }

    fn set_role_option(&mut self, id: Id, option: &RoleOption) -> Result<()> {
        if let Some(role) = self.catalog().role_by_id(id).filter(|role| role.is_built_in())
            && !(id == ADMIN && matches!(option, RoleOption::Password(Some(Secret(text))) if !text.is_empty()))
        {
            return Err(built_in(role).hint("Only the password of admin can be changed."));
        }
        match option {
            RoleOption::Login(login) => self.change_role(id, |role| role.login = *login),
            RoleOption::Superuser(is_member) => self.set_member(id, ADMIN, *is_member)?,
            RoleOption::Password(password) => {
                let verifier = password.as_ref().filter(|password| !password.0.is_empty()).map(verifier).transpose()?;
                self.change_role(id, |role| role.verifier = verifier);
            }
            RoleOption::InRole(groups) => {
                for group in groups {
                    self.set_member(id, names::role(self.catalog(), group)?.id, true)?;
                }
            }
            RoleOption::Rename(name) => {
                self.check_role_name(name)?;
                self.change_role(id, |role| role.name = name.text.clone());
            }
        }
        Ok(())
    }

    fn set_member(&mut self, member: Id, group: Id, is_member: bool) -> Result<()> {
        if is_member && self.catalog().memberships(group).contains(&member) {
            let [member, group] = [member, group].map(|role| self.catalog().role_name(role));
            let message = format!("role \"{group}\" is a member of role \"{member}\"");
            return Err(
                Error::new(SqlState::INVALID_GRANT_OPERATION, message).hint("Membership cannot go in a circle.")
            );
        }
        self.change_role(member, |role| {
            role.member_of.remove(&group);
            role.member_of.extend(is_member.then_some(group));
        });
        Ok(())
    }

    /// Its grants and memberships go with it.
    fn drop_role(&mut self, role: &Role) -> Result<()> {
        if role.is_built_in() {
            return Err(built_in(role));
        }
        if role.id == self.transaction.role() {
            return Err(Error::new(SqlState::OBJECT_IN_USE, "the current role cannot be dropped"));
        }
        let catalog = self.catalog().clone();
        let owned = catalog.accesses().find(|(_, access)| access.owner == role.id);
        if let Some(object) = owned.and_then(|(id, _)| catalog.object(id)) {
            let message = format!("role \"{}\" cannot be dropped because some objects depend on it", role.name);
            return Err(Error::new(SqlState::DEPENDENT_OBJECTS_STILL_EXIST, message)
                .detail(format!("It owns {}.", object.describe()))
                .hint("Hand its objects to another role with REASSIGN OWNED."));
        }
        for (id, _) in catalog.accesses().filter(|(_, access)| access.grants.iter().any(|grant| grant.0 == role.id)) {
            self.transaction.change_access(id, |access| access.grants.retain(|grant| grant.0 != role.id));
        }
        for other in catalog.roles() {
            self.change_role(other.id, |other| {
                other.member_of.remove(&role.id);
                other.defaults.retain(|default| default.grant.0 != role.id);
            });
        }
        self.transaction.remove(role.id);
        Ok(())
    }
}

fn built_in(role: &Role) -> Error {
    Error::new(SqlState::RESERVED_NAME, format!("role \"{}\" is built in", role.name))
}

/// A client such as psql may send the verifier itself, so that the password never leaves its machine.
fn verifier(password: &Secret) -> Result<Secret> {
    let Some(rest) = password.0.strip_prefix(VERIFIER_PREFIX) else {
        return Ok(Secret(scram_sha_256(password.0.as_bytes())));
    };
    let length = |part: &str| BASE64_STANDARD.decode(part).map_or(0, |bytes| bytes.len());
    match rest.split(['$', ':']).collect::<Vec<_>>()[..] {
        [iterations, salt, stored_key, server_key]
            if iterations.parse::<u32>().is_ok_and(|count| (1..=MAX_ITERATIONS).contains(&count))
                && length(salt) > 0
                && [stored_key, server_key].map(length) == [32, 32] =>
        {
            Ok(password.clone())
        }
        _ => Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, "invalid SCRAM verifier")
            .hint(format!("Give the password itself, or a verifier of at most {MAX_ITERATIONS} iterations."))),
    }
}
