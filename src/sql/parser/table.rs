//! `CREATE TABLE` and the actions of `ALTER TABLE`: columns, constraints and properties.

use sqlparser::tokenizer::Token;

use super::Parser;
use crate::error::{Error, Result};
use crate::sql::{AlterAction, ColumnDefinition, Constraint, CreateTable, Name, Rule, Statement};

const CONSTRAINT_STARTS: &[&str] = &["CONSTRAINT", "PRIMARY KEY", "UNIQUE", "FOREIGN KEY", "CHECK", "EXCLUDE USING"];

#[rustfmt::skip]
const OTHER_ACTIONS: &[&str] = &[
    "ALTER CONSTRAINT", "ATTACH", "CLUSTER", "DETACH", "DISABLE", "ENABLE", "FORCE", "INHERIT", "NO FORCE",
    "NO INHERIT", "OWNER TO", "RENAME CONSTRAINT", "REPLICA IDENTITY", "RESET", "SET ACCESS METHOD", "SET LOGGED",
    "SET TABLESPACE", "SET UNLOGGED", "SET WITHOUT", "VALIDATE CONSTRAINT",
];

impl Parser<'_> {
    pub(super) fn create_table(&mut self, or_replace: bool, temporary: bool) -> Result<Statement> {
        let existing = self.existing(or_replace)?;
        let name = self.table_name()?;
        if !temporary && self.eat("LOCATION") {
            return Ok(Statement::AttachTable { name, existing, location: self.string()? });
        }
        self.refuse("CREATE TABLE ...", &["OF", "PARTITION OF", "LIKE"])?;

        let (mut columns, mut column_names, mut constraints) = (Vec::new(), Vec::new(), Vec::new());
        match (self.peek(0), self.peek(1), self.peek(2)) {
            (Token::LParen, Token::RParen, _) => return Err(self.unsupported("a table with no columns")),
            (Token::LParen, _, Token::Comma | Token::RParen) => column_names = self.names()?,
            _ => {
                self.optional_list(|parser| {
                    parser.refuse("CREATE TABLE ...", &["LIKE"])?;
                    if parser.at_constraint() {
                        constraints.push(parser.table_constraint()?);
                    } else {
                        columns.push(parser.column_definition(&mut constraints)?);
                    }
                    Ok(())
                })?;
            }
        }

        let partition_by = self.partitioned_by()?;
        let properties = self.after("WITH", Self::properties)?.unwrap_or_default();
        if temporary {
            self.eat("ON COMMIT PRESERVE ROWS");
        }
        self.refuse("CREATE TABLE ...", &["INHERITS", "USING", "ON COMMIT", "TABLESPACE"])?;
        if self.at("LOCATION") {
            return Err(self
                .unsupported("LOCATION with other clauses")
                .hint("Attach an existing Delta table with CREATE TABLE name LOCATION 'path'."));
        }
        let query = self.after("AS", Self::query)?;
        if query.is_none() && columns.is_empty() {
            return Err(self.expected("columns with their types, or AS and a query"));
        }
        let with_data = query.is_none() || self.data_clause();
        Ok(Statement::CreateTable(Box::new(CreateTable {
            name,
            existing,
            temporary,
            columns,
            column_names,
            constraints,
            partition_by,
            properties,
            query,
            with_data,
        })))
    }

    pub(super) fn partitioned_by(&mut self) -> Result<Vec<Name>> {
        if self.at("PARTITION BY") {
            return Err(self.unsupported("PARTITION BY").hint("Use PARTITIONED BY (columns)."));
        }
        Ok(self.after("PARTITIONED BY", Self::names)?.unwrap_or_default())
    }

    /// Delta's keys are case-sensitive, so they keep their case even without quotes.
    fn properties(&mut self) -> Result<Vec<(String, String)>> {
        self.parenthesized_list(|parser| {
            let key = if matches!(parser.peek(0), Token::Word(_)) {
                let first = parser.word()?;
                parser.dotted(first)?.into_iter().map(|part| part.value).collect::<Vec<_>>().join(".")
            } else {
                parser.string()?
            };
            parser.expect_token(&Token::Eq)?;
            Ok((key, parser.option_value()?))
        })
    }

    /// The constraints written on the column join `constraints`.
    fn column_definition(&mut self, constraints: &mut Vec<Constraint>) -> Result<ColumnDefinition> {
        let name = self.name()?;
        let declared = self.declared()?;
        let (mut not_null, mut default) = (None, None);
        loop {
            let constraint_name = self.after("CONSTRAINT", Self::name)?;
            self.refuse("a column with", &["GENERATED", "COLLATE", "COMPRESSION", "STORAGE"])?;
            let position = self.position();
            let fault = |what: &str| Error::syntax(format!("{what} for column \"{name}\"")).position(position);
            if let Some(phrase) = self.eat_any(&["NOT NULL", "NULL"]) {
                if not_null.replace(phrase).is_some_and(|earlier| earlier != phrase) {
                    return Err(fault("conflicting NULL/NOT NULL declarations"));
                }
            } else if self.eat("DEFAULT") {
                if default.replace(self.stored_expr()?).is_some() {
                    return Err(fault("multiple default values specified"));
                }
            } else if constraint_name.is_some() || self.at_constraint() || self.at("REFERENCES") {
                constraints.push(Constraint { name: constraint_name, rule: self.rule(Some(&name))? });
            } else {
                break;
            }
        }
        Ok(ColumnDefinition { name, declared, not_null: not_null == Some("NOT NULL"), default })
    }

    pub(super) fn at_constraint(&self) -> bool {
        self.at_any(CONSTRAINT_STARTS).is_some()
    }

    pub(super) fn table_constraint(&mut self) -> Result<Constraint> {
        Ok(Constraint { name: self.after("CONSTRAINT", Self::name)?, rule: self.rule(None)? })
    }

    /// A rule written on a `column` lists no columns of its own.
    fn rule(&mut self, column: Option<&Name>) -> Result<Rule> {
        let columns = |parser: &mut Self| column.map_or_else(|| parser.names(), |column| Ok(vec![column.clone()]));
        let rule = if self.eat("CHECK") {
            let condition = self.parenthesized(Self::stored_expr)?;
            self.refuse("CHECK ...", &["NOT ENFORCED", "NOT VALID", "NO INHERIT"])?;
            Rule::Check(condition)
        } else if let Some(kind) = self.eat_any(&["PRIMARY KEY", "UNIQUE NULLS DISTINCT", "UNIQUE"]) {
            self.refuse(kind, &["NULLS NOT DISTINCT", "USING INDEX"])?;
            let columns = columns(self)?;
            self.refuse("a key with", &["INCLUDE", "WITH", "USING INDEX"])?;
            Rule::Key { columns, primary: kind == "PRIMARY KEY", enforced: !self.eat("NOT ENFORCED") }
        } else if (column.is_some() && self.at("REFERENCES")) || (column.is_none() && self.eat("FOREIGN KEY")) {
            let columns = columns(self)?;
            self.references(columns)?
        } else {
            self.refuse("", &["EXCLUDE"])?;
            return Err(self.expected("PRIMARY KEY, UNIQUE, CHECK or a foreign key"));
        };
        while self.eat_any(&["NOT DEFERRABLE", "INITIALLY IMMEDIATE"]).is_some() {}
        self.refuse("", &["DEFERRABLE", "INITIALLY DEFERRED"])?;
        Ok(rule)
    }

    /// A foreign key only informs, so it takes just the clauses that ask for nothing to be done.
    fn references(&mut self, columns: Vec<Name>) -> Result<Rule> {
        self.expect("REFERENCES")?;
        let table = self.table_name()?;
        let referenced = self.optional_list(Self::name)?;
        let idle = ["MATCH SIMPLE", "ON DELETE NO ACTION", "ON UPDATE NO ACTION", "NOT ENFORCED", "NOT VALID"];
        while self.eat_any(&idle).is_some() {}
        self.refuse("a foreign key with", &["MATCH", "ON DELETE", "ON UPDATE", "ENFORCED"])
            .map_err(|error| error.detail("Foreign keys inform BI tools, and are not enforced."))?;
        Ok(Rule::ForeignKey { columns, table, referenced })
    }

    pub(super) fn alter_action(&mut self) -> Result<AlterAction> {
        self.refuse("ALTER TABLE ...", OTHER_ACTIONS)?;
        match self.eat_any(&["ADD", "DROP CONSTRAINT", "DROP", "RENAME", "ALTER", "SET"]) {
            Some("ADD") if self.at_constraint() => Ok(AlterAction::AddConstraint(self.table_constraint()?)),
            Some("ADD") => {
                self.eat("COLUMN");
                let if_not_exists = self.eat("IF NOT EXISTS");
                let mut constraints = Vec::new();
                let column = self.column_definition(&mut constraints)?;
                Ok(AlterAction::AddColumn { column, constraints, if_not_exists })
            }
            Some("DROP CONSTRAINT") => {
                let if_exists = self.eat("IF EXISTS");
                Ok(AlterAction::DropConstraint { name: self.name()?, if_exists, cascade: self.cascade() })
            }
            Some("DROP") => {
                self.eat("COLUMN");
                let if_exists = self.eat("IF EXISTS");
                Ok(AlterAction::DropColumn { column: self.name()?, if_exists, cascade: self.cascade() })
            }
            Some("RENAME") => {
                self.eat("COLUMN");
                let from = self.name()?;
                self.expect("TO")?;
                Ok(AlterAction::RenameColumn { from, to: self.name()? })
            }
            Some("ALTER") => self.alter_column(),
            Some(_) => {
                self.eat("TBLPROPERTIES");
                Ok(AlterAction::SetProperties(self.properties()?))
            }
            None => Err(self.expected("ADD, DROP, RENAME, ALTER or SET")),
        }
    }

    fn alter_column(&mut self) -> Result<AlterAction> {
        self.eat("COLUMN");
        let column = self.name()?;
        match self.eat_any(&["SET DEFAULT", "DROP DEFAULT", "SET NOT NULL", "DROP NOT NULL"]) {
            Some("SET DEFAULT") => Ok(AlterAction::SetDefault { column, default: Some(self.stored_expr()?) }),
            Some("DROP DEFAULT") => Ok(AlterAction::SetDefault { column, default: None }),
            Some(phrase) => Ok(AlterAction::SetNotNull { column, not_null: phrase == "SET NOT NULL" }),
            None if self.at_any(&["TYPE", "SET DATA TYPE"]).is_some() => Err(self
                .unsupported("changing the type of a column")
                .hint("Use CREATE OR REPLACE TABLE ... AS with a cast.")),
            None => {
                let others = ["ADD GENERATED", "DROP EXPRESSION", "DROP IDENTITY", "SET STATISTICS", "SET STORAGE"];
                self.refuse("ALTER COLUMN ...", &others)?;
                Err(self.expected("SET or DROP, and then DEFAULT or NOT NULL"))
            }
        }
    }
}
