//! `CREATE`, `ALTER`, `DROP` and `COMMENT`: which kind of object is meant, and all about schemas and views.

use sqlparser::ast::ObjectName;
use sqlparser::tokenizer::Token;

use super::Parser;
use crate::error::{Error, Result};
use crate::sql::{
    AlterAction, CommentTarget, CreateIndex, CreateView, Existing, Name, ObjectKind, RoleName, Statement, TableName,
};

/// Kinds of object that cannot be defined here.
#[rustfmt::skip]
const OTHER_KINDS: &[&str] = &[
    "ACCESS METHOD", "AGGREGATE", "CAST", "COLLATION", "CONNECTION", "CONSTRAINT", "CONVERSION", "DATABASE",
    "DEFAULT PRIVILEGES", "DOMAIN", "EVENT TRIGGER", "EXTENSION", "FOREIGN DATA WRAPPER", "FOREIGN TABLE", "FUNCTION",
    "GROUP", "INDEX", "LANGUAGE", "OPERATOR", "OWNED", "POLICY", "PROCEDURE", "PUBLICATION", "RECURSIVE VIEW", "ROLE",
    "ROUTINE", "RULE", "SEQUENCE", "SERVER", "STATISTICS", "SUBSCRIPTION", "SYSTEM", "TABLESPACE", "TEXT SEARCH",
    "TRANSFORM", "TRIGGER", "TYPE", "UNLOGGED TABLE", "USER",
];

impl Parser<'_> {
    pub(super) fn create(&mut self) -> Result<Statement> {
        if let Some(kind) = self.eat_any(&["INDEX", "UNIQUE INDEX"]) {
            return self.create_index(kind == "UNIQUE INDEX");
        }
        if let Some(word) = self.eat_role() {
            return self.create_role(word == "USER");
        }
        let or_replace = self.eat("OR REPLACE");
        if self.eat("CONNECTION") {
            return self.create_connection(or_replace);
        }
        let temporary = self.eat_any(&["TEMP", "TEMPORARY", "LOCAL TEMP", "LOCAL TEMPORARY"]).is_some();
        let start = self.inner.index();
        match self.object_kind("CREATE")? {
            ObjectKind::Table => self.create_table(or_replace, temporary),
            ObjectKind::View => self.create_view(or_replace, temporary),
            _ if temporary => Err(self.syntax_error_at(start).detail("Only tables and views can be temporary.")),
            ObjectKind::MaterializedView => self.create_materialized_view(or_replace, start),
            ObjectKind::Dataflow => self.create_dataflow(or_replace, start),
            ObjectKind::Schema if or_replace => Err(self.syntax_error_at(start)),
            ObjectKind::Schema => {
                let if_not_exists = self.eat("IF NOT EXISTS");
                let is_named_for_owner = self.eat("AUTHORIZATION");
                let name = self.name()?;
                let owner = match is_named_for_owner {
                    true => Some(RoleName::Named(name.clone())),
                    false => self.after("AUTHORIZATION", Self::role_name)?,
                };
                self.refuse("CREATE SCHEMA ...", &["CREATE", "GRANT"])?;
                Ok(Statement::CreateSchema { name, if_not_exists, owner })
            }
        }
    }

    /// Reads `IF NOT EXISTS`, if it comes next.
    pub(super) fn existing(&mut self, or_replace: bool) -> Result<Existing> {
        let position = self.position();
        match (or_replace, self.eat("IF NOT EXISTS")) {
            (false, false) => Ok(Existing::Fail),
            (false, true) => Ok(Existing::Keep),
            (true, false) => Ok(Existing::Replace),
            (true, true) => Err(Error::syntax("cannot use both OR REPLACE and IF NOT EXISTS").position(position)),
        }
    }

    fn create_view(&mut self, or_replace: bool, temporary: bool) -> Result<Statement> {
        let name = self.table_name()?;
        let column_names = self.optional_list(Self::name)?;
        self.refuse("CREATE VIEW ...", &["WITH"])?;
        self.expect("AS")?;
        let query = self.stored_query()?;
        self.refuse("", &["WITH CHECK OPTION", "WITH LOCAL CHECK OPTION", "WITH CASCADED CHECK OPTION"])?;
        Ok(Statement::CreateView(Box::new(CreateView { name, or_replace, temporary, column_names, query })))
    }

    fn create_index(&mut self, unique: bool) -> Result<Statement> {
        // No statement ever blocks another's writes.
        self.eat("CONCURRENTLY");
        let if_not_exists = self.eat("IF NOT EXISTS");
        let name = if self.at("ON") && !if_not_exists { None } else { Some(self.name()?) };
        self.expect("ON")?;
        let table = self.only_table()?;
        self.after("USING", Self::name)?;
        let columns = self.parenthesized_list(Self::indexed_column)?;
        self.refuse("CREATE INDEX ...", &["INCLUDE", "NULLS", "TABLESPACE", "WHERE", "WITH"])?;
        Ok(Statement::CreateIndex(Box::new(CreateIndex { name, if_not_exists, unique, table, columns })))
    }

    fn indexed_column(&mut self) -> Result<Name> {
        if *self.peek(0) == Token::LParen || *self.peek(1) == Token::LParen {
            return Err(self.unsupported("an index on an expression"));
        }
        let column = self.name()?;
        self.eat_any(&["ASC", "DESC"]);
        self.eat_any(&["NULLS FIRST", "NULLS LAST"]);
        Ok(column)
    }

    pub(super) fn alter(&mut self) -> Result<Statement> {
        if self.eat("DATAFLOW") {
            return self.alter_dataflow();
        }
        if self.eat_role().is_some() {
            return self.alter_role();
        }
        if self.eat("DEFAULT PRIVILEGES") {
            return self.default_privileges();
        }
        let kind = self.object_kind("ALTER")?;
        let if_exists = self.eat("IF EXISTS");
        let name = if kind == ObjectKind::Schema { self.unqualified_name()? } else { self.only_table()? };
        if self.eat("OWNER TO") {
            return self.new_owner(kind, name, if_exists);
        }
        match kind {
            ObjectKind::Schema => return Err(self.unsupported("ALTER SCHEMA other than OWNER TO")),
            ObjectKind::MaterializedView => return Err(self.unsupported("ALTER MATERIALIZED VIEW other than OWNER TO")),
            _ => {}
        }
        let actions = if self.eat("RENAME TO") {
            vec![AlterAction::Rename(self.name()?)]
        } else if self.eat("SET SCHEMA") {
            vec![AlterAction::SetSchema(self.name()?)]
        } else if kind == ObjectKind::Table {
            self.list(Self::alter_action)?
        } else {
            self.refuse("ALTER VIEW ...", &["ALTER", "RENAME COLUMN", "RESET", "SET"])?;
            return Err(self.expected("OWNER TO, RENAME TO or SET SCHEMA"));
        };
        Ok(Statement::AlterTable { kind, name, if_exists, actions })
    }

    pub(super) fn drop_objects(&mut self) -> Result<Statement> {
        if self.eat("CONNECTION") {
            return self.drop_connection();
        }
        if self.eat_role().is_some() {
            return self.drop_role();
        }
        let kind = self.object_kind("DROP")?;
        let if_exists = self.eat("IF EXISTS");
        let names = match kind {
            ObjectKind::Schema | ObjectKind::Dataflow => self.list(Self::unqualified_name)?,
            _ => self.list(Self::table_name)?,
        };
        Ok(Statement::Drop { kind, names, if_exists, cascade: self.cascade() })
    }

    pub(super) fn cascade(&mut self) -> bool {
        self.eat_any(&["CASCADE", "RESTRICT"]) == Some("CASCADE")
    }

    pub(super) fn comment(&mut self) -> Result<Statement> {
        self.expect("ON")?;
        self.refuse("COMMENT ON", &["DATAFLOW"])?;
        let on = if self.eat("COLUMN") {
            self.commented_column()?
        } else {
            match self.object_kind("COMMENT ON")? {
                ObjectKind::Schema => CommentTarget::Schema(self.name()?),
                kind => CommentTarget::Relation(kind, self.table_name()?),
            }
        };
        self.expect("IS")?;
        let text = if self.eat("NULL") { None } else { Some(self.string()?).filter(|text| !text.is_empty()) };
        Ok(Statement::Comment { on, text })
    }

    fn commented_column(&mut self) -> Result<CommentTarget> {
        let mut table = vec![self.ident()?];
        loop {
            self.expect_token(&Token::Period)?;
            let part = self.word()?;
            if *self.peek(0) != Token::Period {
                return Ok(CommentTarget::Column(TableName::try_from(&ObjectName::from(table))?, Name::from(&part)));
            }
            table.push(part);
        }
    }

    pub(super) fn eat_materialized_view(&mut self) -> bool {
        self.eat_any(&["MATERIALIZED VIEW", "MATERIALIZED LAKE VIEW"]).is_some()
    }

    fn object_kind(&mut self, verb: &str) -> Result<ObjectKind> {
        if self.eat("TABLE") {
            Ok(ObjectKind::Table)
        } else if self.eat("VIEW") {
            Ok(ObjectKind::View)
        } else if self.eat("SCHEMA") {
            Ok(ObjectKind::Schema)
        } else if self.eat("DATAFLOW") {
            Ok(ObjectKind::Dataflow)
        } else if self.eat_materialized_view() {
            Ok(ObjectKind::MaterializedView)
        } else {
            self.refuse(verb, OTHER_KINDS)?;
            Err(self.expected("TABLE, VIEW, MATERIALIZED VIEW, SCHEMA or DATAFLOW"))
        }
    }
}
