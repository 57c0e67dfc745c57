//! A table's history, upkeep and profile, each statement from its second word.

use std::time::Duration;

use sqlparser::tokenizer::Token;

use super::Parser;
use crate::error::{Error, Result, SqlState};
use crate::sql::{PointInTime, Statement, parse_query};

impl Parser<'_> {
    pub(super) fn describe(&mut self) -> Result<Statement> {
        if !self.eat("HISTORY") {
            return Err(self.unsupported("DESCRIBE without HISTORY").hint("SUMMARIZE lists the columns of a table."));
        }
        self.table_name().map(Statement::DescribeHistory)
    }

    pub(super) fn restore(&mut self) -> Result<Statement> {
        self.eat("TABLE");
        let table = self.table_name()?;
        self.eat("TO");
        let to = if self.eat("VERSION AS OF") {
            PointInTime::Version(Box::new(self.expr()?))
        } else if self.eat("TIMESTAMP AS OF") {
            PointInTime::Timestamp(Box::new(self.expr()?))
        } else {
            return Err(self.expected("VERSION AS OF or TIMESTAMP AS OF"));
        };
        Ok(Statement::Restore { table, to })
    }

    pub(super) fn optimize(&mut self) -> Result<Statement> {
        self.eat("TABLE");
        let table = self.table_name()?;
        self.refuse("OPTIMIZE ...", &["WHERE", "FULL", "VORDER"])?;
        let zorder = self.after("ZORDER BY", |parser| match parser.peek(0) {
            Token::LParen => parser.names(),
            _ => parser.list(Self::name),
        })?;
        Ok(Statement::Optimize { table, zorder: zorder.unwrap_or_default() })
    }

    pub(super) fn vacuum(&mut self) -> Result<Statement> {
        self.refuse("VACUUM", &["FULL", "FREEZE", "VERBOSE", "ANALYZE"])?;
        if *self.peek(0) == Token::LParen {
            return Err(self.unsupported("VACUUM with options in parentheses"));
        }
        let at_retain = self.at("RETAIN") && matches!(self.peek(1), Token::Number(..));
        let has_table = !(self.at_statement_end() || at_retain || self.at("DRY RUN"));
        let table = if has_table { Some(self.table_name()?) } else { None };
        let retain = self.after("RETAIN", Self::hours)?;
        Ok(Statement::Vacuum { table, retain, dry_run: self.eat("DRY RUN") })
    }

    fn hours(&mut self) -> Result<Duration> {
        /// Keeps arithmetic on times from overflowing.
        const MAX_HOURS: f64 = 1e6;
        let position = self.position();
        let written = self.option_value()?;
        self.expect("HOURS")?;
        match written.parse::<f64>() {
            Ok(hours) if (0.0..=MAX_HOURS).contains(&hours) => Ok(Duration::from_secs_f64(hours.abs() * 3600.0)),
            _ => {
                let message = format!("RETAIN must be between 0 and {MAX_HOURS} hours, not {written}");
                Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message).position(position))
            }
        }
    }

    pub(super) fn summarize(&mut self) -> Result<Statement> {
        if *self.peek(0) == Token::LParen || self.at_any(&["SELECT", "WITH", "VALUES"]).is_some() {
            return self.query().map(Statement::Summarize);
        }
        self.eat("TABLE");
        // Anything that can stand in FROM: a table, one of its versions, or a file.
        let start = self.inner.index();
        self.delegate(|inner| inner.parse_table_factor())?;
        Ok(Statement::Summarize(Box::new(parse_query(&format!("SELECT * FROM {}", self.text_since(start)))?)))
    }
}
