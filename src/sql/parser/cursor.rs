//! Cursors and prepared statements, each statement from its second word.

use sqlparser::tokenizer::Token;

use super::Parser;
use crate::error::{Error, Result};
use crate::sql::{Declare, Fetch, Prepare, Statement};

/// The directions that need a cursor to know its place, or to go back.
const SCROLLING: &[&str] = &["ABSOLUTE", "BACKWARD", "FIRST", "LAST", "PRIOR", "RELATIVE"];

impl Parser<'_> {
    pub(super) fn declare(&mut self) -> Result<Statement> {
        let name = self.name()?;
        // Every cursor is all of these.
        while self.eat_any(&["ASENSITIVE", "INSENSITIVE", "NO SCROLL"]).is_some() {}
        self.refuse("DECLARE ...", &["BINARY", "SCROLL"])?;
        self.expect("CURSOR")?;
        let hold = self.eat_any(&["WITH HOLD", "WITHOUT HOLD"]) == Some("WITH HOLD");
        self.expect("FOR")?;
        Ok(Statement::Declare(Declare { name, hold, query: self.query()? }))
    }

    pub(super) fn fetch(&mut self, discards: bool) -> Result<Statement> {
        // A lone word is the cursor's name, even if it is also a direction.
        let is_bare = matches!(self.peek(1), Token::SemiColon | Token::EOF);
        let count = if is_bare || self.eat("NEXT") { 1 } else { self.row_count()? };
        self.eat_any(&["FROM", "IN"]);
        Ok(Statement::Fetch(Fetch { cursor: self.name()?, count, discards }))
    }

    fn row_count(&mut self) -> Result<usize> {
        let forward_only = |error: Error| error.hint("A cursor only goes forward, by one row or more.");
        self.refuse("the direction", SCROLLING).map_err(forward_only)?;
        self.eat("FORWARD");
        if self.eat("ALL") {
            return Ok(usize::MAX);
        }
        if !matches!(self.peek(0), Token::Number(..) | Token::Minus | Token::Plus) {
            return Ok(1);
        }
        let start = self.inner.index();
        let count = self.option_value()?.parse::<i64>().map_err(|_| self.syntax_error_at(start))?;
        usize::try_from(count).ok().filter(|&count| count > 0).ok_or_else(|| {
            forward_only(Error::unsupported(format!("a count of {count}")).position(self.position_of(start)))
        })
    }

    pub(super) fn close(&mut self) -> Result<Statement> {
        Ok(Statement::Close(if self.eat("ALL") { None } else { Some(self.name()?) }))
    }

    pub(super) fn prepare(&mut self) -> Result<Statement> {
        let name = self.name()?;
        let parameters = self.optional_list(Self::declared)?;
        self.expect("AS")?;
        if !self.at_row_statement() {
            return Err(self.expected("a query, INSERT, UPDATE, DELETE or MERGE"));
        }
        let start = self.inner.index();
        let statement = Box::new(self.row_statement()?);
        Ok(Statement::Prepare(Prepare { name, parameters, statement, text: self.text_since(start).to_owned() }))
    }

    pub(super) fn execute(&mut self) -> Result<Statement> {
        Ok(Statement::Execute { name: self.name()?, arguments: self.optional_list(Self::expr)? })
    }

    pub(super) fn deallocate(&mut self) -> Result<Statement> {
        self.eat("PREPARE");
        Ok(Statement::Deallocate(if self.eat("ALL") { None } else { Some(self.name()?) }))
    }
}
