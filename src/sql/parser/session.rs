//! Transactions and settings, each statement from its second word.

use sqlparser::tokenizer::Token;

use super::Parser;
use crate::error::Result;
use crate::sql::{Name, Statement};

/// Settings that SQL spells as a phrase.
const PHRASES: &[(&str, &str)] = &[
    ("TIME ZONE", "timezone"),
    ("TRANSACTION ISOLATION LEVEL", "transaction_isolation"),
    ("SESSION AUTHORIZATION", "session_authorization"),
];

#[derive(Default)]
struct Modes {
    read_only: Option<bool>,
    isolation: Option<&'static str>,
}

impl Parser<'_> {
    pub(super) fn begin(&mut self) -> Result<Statement> {
        self.eat_any(&["WORK", "TRANSACTION"]);
        let modes = if self.at_statement_end() { Modes::default() } else { self.modes()? };
        Ok(Statement::Begin { read_only: modes.read_only == Some(true) })
    }

    pub(super) fn commit(&mut self) -> Result<Statement> {
        self.transaction_end().map(|()| Statement::Commit)
    }

    pub(super) fn rollback(&mut self) -> Result<Statement> {
        self.transaction_end()?;
        Ok(self.after("TO", Self::savepoint_name)?.map_or(Statement::Rollback, Statement::RollbackTo))
    }

    pub(super) fn savepoint_name(&mut self) -> Result<Name> {
        if matches!(self.peek(1), Token::Word(_)) {
            self.eat("SAVEPOINT");
        }
        self.name()
    }

    fn transaction_end(&mut self) -> Result<()> {
        self.eat_any(&["WORK", "TRANSACTION"]);
        self.eat("AND NO CHAIN");
        self.refuse("", &["AND CHAIN"])
    }

    /// One snapshot for the whole transaction meets every isolation level but the highest.
    fn modes(&mut self) -> Result<Modes> {
        let mut modes = Modes::default();
        loop {
            if self.eat("ISOLATION LEVEL") {
                self.refuse("isolation level", &["SERIALIZABLE"])
                    .map_err(|error| error.hint("Use REPEATABLE READ: every transaction reads one snapshot."))?;
                let level = self.eat_any(&["read uncommitted", "read committed", "repeatable read"]);
                modes.isolation = Some(level.ok_or_else(|| self.expected("an isolation level"))?);
            } else if let Some(access) = self.eat_any(&["READ ONLY", "READ WRITE"]) {
                modes.read_only = Some(access == "READ ONLY");
            } else if self.eat_any(&["DEFERRABLE", "NOT DEFERRABLE"]).is_none() {
                // As in PostgreSQL, DEFERRABLE means nothing below SERIALIZABLE.
                return Err(self.expected("ISOLATION LEVEL, READ ONLY or READ WRITE"));
            }
            if !self.eat_token(&Token::Comma) && self.at_statement_end() {
                return Ok(modes);
            }
        }
    }

    pub(super) fn set(&mut self) -> Result<Statement> {
        if self.eat("SESSION CHARACTERISTICS AS TRANSACTION") {
            return self.set_characteristics();
        }
        if self.eat("SESSION AUTHORIZATION DEFAULT") {
            return Ok(Statement::Set { name: "session_authorization".to_owned(), values: Vec::new(), local: false });
        }
        self.refuse("SET", &["SESSION AUTHORIZATION"])?;
        let local = self.eat_any(&["LOCAL", "SESSION"]) == Some("LOCAL");
        self.refuse("SET", &["CONSTRAINTS", "SESSION AUTHORIZATION", "TRANSACTION SNAPSHOT"])?;
        self.refuse("SET", &["TIME ZONE INTERVAL"])?;
        let name = match self.eat_any(&["TRANSACTION", "TIME ZONE", "SCHEMA", "NAMES", "ROLE TO", "ROLE"]) {
            Some("TRANSACTION") => return Ok(Statement::SetTransaction { read_only: self.modes()?.read_only }),
            Some("TIME ZONE") => "timezone".to_owned(),
            Some("SCHEMA") => "search_path".to_owned(),
            Some("ROLE" | "ROLE TO") => {
                self.eat_token(&Token::Eq);
                "role".to_owned()
            }
            Some(_) => "client_encoding".to_owned(),
            None => {
                let name = self.setting()?;
                if !self.eat_token(&Token::Eq) {
                    self.expect("TO")?;
                }
                name
            }
        };
        let is_default = self.eat("DEFAULT") || (name == "timezone" && self.eat("LOCAL"));
        let values = if is_default { Vec::new() } else { self.list(Self::option_value)? };
        Ok(Statement::Set { name, values, local })
    }

    fn set_characteristics(&mut self) -> Result<Statement> {
        let Modes { read_only, isolation } = self.modes()?;
        let (name, value) = match (read_only, isolation) {
            (Some(read_only), _) => ("default_transaction_read_only", if read_only { "on" } else { "off" }),
            (None, level) => ("default_transaction_isolation", level.unwrap_or("repeatable read")),
        };
        Ok(Statement::Set { name: name.to_owned(), values: vec![value.to_owned()], local: false })
    }

    pub(super) fn reset(&mut self) -> Result<Statement> {
        self.setting_or_all().map(Statement::Reset)
    }

    pub(super) fn show(&mut self) -> Result<Statement> {
        if self.eat("DATAFLOWS") {
            return Ok(Statement::ShowDataflows);
        }
        if self.eat("CREATE") {
            self.refuse("SHOW CREATE", &["TABLE", "VIEW", "MATERIALIZED VIEW"])?;
            self.expect("DATAFLOW")?;
            return self.name().map(Statement::ShowCreateDataflow);
        }
        self.setting_or_all().map(Statement::Show)
    }

    pub(super) fn discard(&mut self) -> Result<Statement> {
        match self.eat_any(&["ALL", "PLANS", "SEQUENCES", "TEMP", "TEMPORARY"]) {
            Some("ALL") => Ok(Statement::DiscardAll),
            Some("PLANS") => Ok(Statement::DiscardNothing("DISCARD PLANS")),
            Some("SEQUENCES") => Ok(Statement::DiscardNothing("DISCARD SEQUENCES")),
            Some(_) => Ok(Statement::DiscardTemporary),
            None => Err(self.expected("ALL, PLANS, SEQUENCES or TEMP")),
        }
    }

    pub(super) fn unlisten(&mut self) -> Result<Statement> {
        if !self.eat_token(&Token::Mul) {
            self.name()?;
        }
        Ok(Statement::DiscardNothing("UNLISTEN"))
    }

    fn setting_or_all(&mut self) -> Result<Option<String>> {
        if self.eat("ALL") {
            return Ok(None);
        }
        match PHRASES.iter().find(|(phrase, _)| self.eat(phrase)) {
            Some(&(_, name)) => Ok(Some(name.to_owned())),
            None => self.setting().map(Some),
        }
    }

    fn setting(&mut self) -> Result<String> {
        let first = self.ident()?;
        Ok(self.dotted(first)?.iter().map(|part| part.value.to_ascii_lowercase()).collect::<Vec<_>>().join("."))
    }
}
