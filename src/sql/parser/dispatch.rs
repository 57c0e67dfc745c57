//! Tells statements apart by their first words.

use sqlparser::ast::With;
use sqlparser::tokenizer::Token;

use super::Parser;
use crate::error::{Error, Result};
use crate::sql::Statement;

/// PostgreSQL's statements that have no counterpart here.
#[rustfmt::skip]
const UNSUPPORTED: &[&str] = &[
    "ANALYSE", "ANALYZE", "CALL", "CHECKPOINT", "CLUSTER", "COMMIT PREPARED", "DO", "IMPORT FOREIGN SCHEMA",
    "LISTEN", "LOAD", "LOCK", "NOTIFY", "PREPARE TRANSACTION", "REINDEX", "ROLLBACK PREPARED", "SECURITY LABEL",
];

/// The words that start a query or a change of rows.
const ROW_STATEMENTS: &[&str] = &["SELECT", "WITH", "VALUES", "INSERT", "UPDATE", "DELETE", "MERGE"];

impl Parser<'_> {
    pub fn statements(&mut self) -> Result<Vec<Statement>> {
        let mut statements = Vec::new();
        loop {
            while self.eat_token(&Token::SemiColon) {}
            if self.at_statement_end() {
                return Ok(statements);
            }
            statements.push(self.statement()?);
            if !self.at_statement_end() {
                return Err(self.unexpected());
            }
        }
    }

    fn statement(&mut self) -> Result<Statement> {
        if self.at_row_statement() {
            return self.row_statement();
        }
        self.refuse("", UNSUPPORTED)?;
        let verb = match self.peek(0) {
            Token::Word(word) if word.quote_style.is_none() => word.value.to_ascii_uppercase(),
            _ => return Err(self.unexpected()),
        };
        let rest: fn(&mut Self) -> Result<Statement> = match verb.as_str() {
            "ABORT" | "ROLLBACK" => Self::rollback,
            "ALTER" => Self::alter,
            "BEGIN" => Self::begin,
            "CLOSE" => Self::close,
            "COMMENT" => Self::comment,
            "COMMIT" | "END" => Self::commit,
            "COPY" => Self::copy,
            "CREATE" => Self::create,
            "DEALLOCATE" => Self::deallocate,
            "DECLARE" => Self::declare,
            "DESCRIBE" => Self::describe,
            "DISCARD" => Self::discard,
            "DROP" => Self::drop_objects,
            "EXECUTE" => Self::execute,
            "EXPLAIN" => Self::explain,
            "FETCH" => |parser| parser.fetch(false),
            "GRANT" => |parser| parser.grant(true),
            "MOVE" => |parser| parser.fetch(true),
            "OPTIMIZE" => Self::optimize,
            "PREPARE" => Self::prepare,
            "REASSIGN" => Self::reassign,
            "REFRESH" => Self::refresh,
            "RELEASE" => |parser| parser.savepoint_name().map(Statement::Release),
            "RESET" => Self::reset,
            "RESTORE" => Self::restore,
            "REVOKE" => |parser| parser.grant(false),
            "SAVEPOINT" => |parser| parser.name().map(Statement::Savepoint),
            "SET" => Self::set,
            "SHOW" => Self::show,
            "START" if self.is_word(1, "TRANSACTION") => Self::begin,
            "SUMMARIZE" => Self::summarize,
            "TRUNCATE" => Self::truncate,
            "UNLISTEN" => Self::unlisten,
            "VACUUM" => Self::vacuum,
            _ => return Err(self.unexpected()),
        };
        self.inner.advance_token();
        rest(self)
    }

    pub(super) fn at_row_statement(&self) -> bool {
        *self.peek(0) == Token::LParen || self.at_any(ROW_STATEMENTS).is_some()
    }

    pub(super) fn row_statement(&mut self) -> Result<Statement> {
        let with = self.after("WITH", Self::common_tables)?;
        let statement = match self.eat_any(&["INSERT", "UPDATE", "DELETE", "MERGE"]) {
            Some("INSERT") => self.insert(with)?,
            Some("UPDATE") => self.update(with)?,
            Some("DELETE") => self.delete(with)?,
            Some(_) => self.merge(with)?,
            None if self.at("WITH") => return Err(self.unexpected()),
            None => {
                let mut query = self.query()?;
                query.with = with;
                return Ok(Statement::Query(query));
            }
        };
        self.refuse("", &["RETURNING"])?;
        Ok(statement)
    }

    fn common_tables(&mut self) -> Result<With> {
        let with_token = self.inner.get_current_token().clone().into();
        let recursive = self.eat("RECURSIVE");
        let cte_tables = self.list(|parser| parser.delegate(|inner| inner.parse_cte()))?;
        self.refuse("WITH ...", &["SEARCH", "CYCLE"])?;
        Ok(With { with_token, recursive, cte_tables })
    }

    fn explain(&mut self) -> Result<Statement> {
        let mut analyze = self.eat_any(&["ANALYZE", "ANALYSE"]).is_some();
        self.refuse("EXPLAIN", &["VERBOSE"])?;
        if *self.peek(0) == Token::LParen && !self.at_parenthesized_query() {
            self.parenthesized_list(|parser| {
                if parser.eat_any(&["ANALYZE", "ANALYSE"]).is_some() {
                    analyze = parser.option_flag("analyze")?;
                } else if !parser.eat("FORMAT TEXT") {
                    let position = parser.position();
                    let option = parser.label()?.text.to_ascii_uppercase();
                    return Err(Error::unsupported(format!("the EXPLAIN option {option}")).position(position));
                }
                Ok(())
            })?;
        }
        if !self.at_row_statement() && self.at_any(&["CREATE", "REFRESH"]).is_none() {
            return Err(self.unexpected());
        }
        let position = self.position();
        let is_create = self.at("CREATE");
        let statement = self.statement()?;
        if is_create && !matches!(&statement, Statement::CreateTable(table) if table.query.is_some()) {
            return Err(Error::unsupported("EXPLAIN of any CREATE but CREATE TABLE AS").position(position));
        }
        Ok(Statement::Explain { analyze, statement: Box::new(statement) })
    }

    /// Whether the parenthesis that comes next opens a query, as opposed to a list of names or options.
    pub(super) fn at_parenthesized_query(&self) -> bool {
        *self.peek(0) == Token::LParen
            && (*self.peek(1) == Token::LParen
                || self.is_word(1, "SELECT")
                || self.is_word(1, "WITH")
                || (self.is_word(1, "VALUES") && *self.peek(2) == Token::LParen))
    }
}
