//! `GRANT`, `REVOKE` and `ALTER DEFAULT PRIVILEGES`.

use lakewire_catalog::{Privilege, Securable};
use sqlparser::tokenizer::Token;

use super::Parser;
use crate::error::{Error, Result, SqlState};
use crate::sql::{DATABASE, GrantTarget, Grants, Name, RoleName, RoleStatement, Statement};

#[rustfmt::skip]
const OTHER_TARGETS: &[&str] = &[
    "ALL FUNCTIONS", "ALL PROCEDURES", "ALL ROUTINES", "ALL SEQUENCES", "CONNECTION", "FUNCTION", "PROCEDURE",
    "ROUTINE", "SEQUENCE", "TABLESPACE",
];

/// The privileges on the database that every role has.
const COMMON_PRIVILEGES: [&str; 3] = ["connect", "temp", "temporary"];

impl Parser<'_> {
    pub(super) fn grant(&mut self, grants: bool) -> Result<Statement> {
        let words = self.granted()?;
        if !words.is_empty() && !self.at("ON") {
            return Ok(RoleStatement::Membership { grants, roles: words, members: self.grantees(grants)? }.into());
        }
        self.expect("ON")?;
        self.refuse("a privilege on", OTHER_TARGETS)?;
        // A table's schema may have the name of a keyword.
        let kinds = ["DATABASE", "SCHEMA", "DATAFLOW", "ALL TABLES IN SCHEMA", "TABLE"];
        let kind = if *self.peek(1) == Token::Period { None } else { self.eat_any(&kinds) };
        let (on, target) = match kind {
            Some("DATABASE") => return self.grant_on_database(grants, &words),
            Some("SCHEMA") => (Securable::Schema, GrantTarget::Schemas(self.list(Self::name)?)),
            Some("DATAFLOW") => (Securable::Dataflow, GrantTarget::Dataflows(self.list(Self::name)?)),
            Some("ALL TABLES IN SCHEMA") => (Securable::Relation, GrantTarget::RelationsIn(self.list(Self::name)?)),
            _ => (Securable::Relation, GrantTarget::Relations(self.list(Self::table_name)?)),
        };
        let change = Grants { grants, privileges: privileges(&words, on)?, grantees: self.grantees(grants)? };
        Ok(RoleStatement::Privileges(change, target).into())
    }

    pub(super) fn default_privileges(&mut self) -> Result<Statement> {
        let (mut creators, mut schemas) = (Vec::new(), Vec::new());
        let grants = loop {
            match self.eat_any(&["GRANT", "REVOKE", "IN SCHEMA", "FOR ROLE", "FOR USER"]) {
                Some(verb @ ("GRANT" | "REVOKE")) => break verb == "GRANT",
                Some("IN SCHEMA") => schemas.extend(self.list(Self::name)?),
                Some(_) => creators.extend(self.list(Self::role_name)?),
                None => return Err(self.expected("FOR ROLE, IN SCHEMA, GRANT or REVOKE")),
            }
        };
        let words = self.granted()?;
        self.expect("ON")?;
        self.refuse("a privilege on", &["FUNCTIONS", "ROUTINES", "SEQUENCES", "TYPES"])?;
        let on = match self.eat_any(&["TABLES", "SCHEMAS", "DATAFLOWS"]) {
            Some("TABLES") => Securable::Relation,
            Some("SCHEMAS") => Securable::Schema,
            Some(_) => Securable::Dataflow,
            None => return Err(self.expected("TABLES, SCHEMAS or DATAFLOWS")),
        };
        if on != Securable::Relation && !schemas.is_empty() {
            return Err(Error::new(SqlState::INVALID_GRANT_OPERATION, "IN SCHEMA goes only with ON TABLES"));
        }
        let change = Grants { grants, privileges: privileges(&words, on)?, grantees: self.grantees(grants)? };
        Ok(RoleStatement::Defaults { change, on, creators, schemas }.into())
    }

    /// Privileges or roles. None means `ALL`.
    fn granted(&mut self) -> Result<Vec<Name>> {
        self.refuse("REVOKE", &["GRANT OPTION FOR", "ADMIN OPTION FOR"])?;
        let words =
            if self.eat_any(&["ALL PRIVILEGES", "ALL"]).is_some() { Vec::new() } else { self.list(Self::label)? };
        if *self.peek(0) == Token::LParen {
            return Err(self.unsupported("a privilege on columns").hint("Grant a view of those columns."));
        }
        Ok(words)
    }

    fn grantees(&mut self, grants: bool) -> Result<Vec<RoleName>> {
        self.expect(if grants { "TO" } else { "FROM" })?;
        let grantees = self.list(|parser| {
            parser.eat("GROUP");
            parser.role_name()
        })?;
        self.refuse("", &["WITH GRANT OPTION", "WITH ADMIN OPTION", "GRANTED BY"])?;
        if !grants {
            // Only owners grant, so no grant depends on another.
            self.cascade();
        }
        Ok(grantees)
    }

    fn grant_on_database(&mut self, grants: bool, words: &[Name]) -> Result<Statement> {
        let database = self.name()?;
        if database.text != DATABASE {
            return Err(Error::new(SqlState::INVALID_CATALOG_NAME, format!("database \"{database}\" does not exist")));
        }
        let is_common = |word: &Name| COMMON_PRIVILEGES.contains(&word.text.as_str());
        if let Some(word) = words.iter().find(|word| !is_common(word) && word.text != "create") {
            return Err(invalid_privilege(word, "CONNECT, CREATE, TEMPORARY"));
        }
        if !grants && (words.is_empty() || words.iter().any(is_common)) {
            return Err(Error::unsupported("revoking CONNECT or TEMPORARY")
                .hint("Revoke CREATE by name, or shut a role out with ALTER ROLE ... NOLOGIN."));
        }
        let creates = words.is_empty() || !words.iter().all(is_common);
        Ok(RoleStatement::Database { grants, creates, roles: self.grantees(grants)? }.into())
    }
}

fn privileges(words: &[Name], on: Securable) -> Result<Vec<Privilege>> {
    let all = on.privileges();
    if words.is_empty() {
        return Ok(all.to_vec());
    }
    let privilege = |word: &Name| {
        let found = all.iter().copied().find(|known| known.keyword().eq_ignore_ascii_case(&word.text));
        found.ok_or_else(|| {
            invalid_privilege(word, &all.iter().map(|known| known.keyword()).collect::<Vec<_>>().join(", "))
        })
    };
    words.iter().map(privilege).collect()
}

fn invalid_privilege(word: &Name, known: &str) -> Error {
    let message = format!("invalid privilege type {} for this kind of object", word.text.to_uppercase());
    Error::new(SqlState::INVALID_GRANT_OPERATION, message).hint(format!("Its privileges are {known}."))
}
