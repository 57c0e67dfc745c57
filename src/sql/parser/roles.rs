//! `CREATE`, `ALTER` and `DROP ROLE`, and changes of owner.

use lakewire_catalog::Secret;

use super::Parser;
use crate::error::Result;
use crate::sql::{ObjectKind, RoleName, RoleOption, RoleStatement, Statement, TableName};

/// They say what holds for every role.
const USUAL_OPTIONS: &[&str] = &["INHERIT", "NOBYPASSRLS", "NOCREATEDB", "NOCREATEROLE", "NOREPLICATION"];

#[rustfmt::skip]
const OTHER_OPTIONS: &[&str] = &[
    "ADMIN", "BYPASSRLS", "CONNECTION LIMIT", "CREATEDB", "CREATEROLE", "IN DATABASE", "NOINHERIT", "REPLICATION",
    "RESET", "ROLE", "SET", "SYSID", "VALID UNTIL",
];

impl Parser<'_> {
    /// The first word after `CREATE`, `ALTER` or `DROP`, if the statement is about a role.
    pub(super) fn eat_role(&mut self) -> Option<&'static str> {
        if self.at("USER MAPPING FOR") { None } else { self.eat_any(&["ROLE", "USER"]) }
    }

    pub(super) fn create_role(&mut self, login: bool) -> Result<Statement> {
        let name = self.name()?;
        let mut options = vec![RoleOption::Login(login)];
        options.extend(self.role_options()?);
        Ok(RoleStatement::Create(name, options).into())
    }

    pub(super) fn alter_role(&mut self) -> Result<Statement> {
        let role = self.role_name()?;
        let options = if self.eat("RENAME TO") { vec![RoleOption::Rename(self.name()?)] } else { self.role_options()? };
        Ok(RoleStatement::Alter(role, options).into())
    }

    pub(super) fn drop_role(&mut self) -> Result<Statement> {
        let if_exists = self.eat("IF EXISTS");
        Ok(RoleStatement::Drop { names: self.list(Self::name)?, if_exists }.into())
    }

    fn role_options(&mut self) -> Result<Vec<RoleOption>> {
        self.eat("WITH");
        let mut options = Vec::new();
        while !self.at_statement_end() {
            self.refuse("the role option", OTHER_OPTIONS)?;
            if self.eat_any(USUAL_OPTIONS).is_some() {
                continue;
            }
            let known = ["LOGIN", "NOLOGIN", "SUPERUSER", "NOSUPERUSER", "IN ROLE", "PASSWORD", "ENCRYPTED PASSWORD"];
            options.push(match self.eat_any(&known) {
                Some(word @ ("LOGIN" | "NOLOGIN")) => RoleOption::Login(word == "LOGIN"),
                Some(word @ ("SUPERUSER" | "NOSUPERUSER")) => RoleOption::Superuser(word == "SUPERUSER"),
                Some("IN ROLE") => RoleOption::InRole(self.list(Self::name)?),
                Some(_) => RoleOption::Password(if self.eat("NULL") { None } else { Some(Secret(self.string()?)) }),
                None => return Err(self.expected("LOGIN, NOLOGIN, PASSWORD or IN ROLE")),
            });
        }
        Ok(options)
    }

    pub(super) fn role_name(&mut self) -> Result<RoleName> {
        match self.eat_any(&["CURRENT_USER", "CURRENT_ROLE"]) {
            Some(_) => Ok(RoleName::Current),
            None => self.name().map(RoleName::Named),
        }
    }

    /// From after `OWNER TO`.
    pub(super) fn new_owner(&mut self, kind: ObjectKind, name: TableName, if_exists: bool) -> Result<Statement> {
        Ok(RoleStatement::Owner { kind, name, if_exists, owner: self.role_name()? }.into())
    }

    pub(super) fn reassign(&mut self) -> Result<Statement> {
        self.expect("OWNED BY")?;
        let from = self.list(Self::role_name)?;
        self.expect("TO")?;
        Ok(RoleStatement::Reassign { from, to: self.role_name()? }.into())
    }
}

impl From<RoleStatement> for Statement {
    fn from(statement: RoleStatement) -> Self {
        Self::Roles(Box::new(statement))
    }
}
