//! The parser's place in the tokens, and the small steps that every rule of the grammar is made of.
//!
//! A phrase such as `"IF NOT EXISTS"` is matched word by word, whatever the case. SQL that is valid elsewhere
//! but not honoured here is refused by name (0A000); anything else unexpected is a syntax error (42601).

mod connection;
mod copy;
mod cursor;
mod dataflow;
mod definition;
mod destination;
mod dispatch;
mod grants;
mod maintenance;
mod roles;
mod rows;
mod session;
mod table;

use std::fmt::Display;
use std::ops::Range;

use sqlparser::ast::{Expr, Ident, ObjectName, Query};
use sqlparser::parser::{Parser as Inner, ParserError};
use sqlparser::tokenizer::Token;

use super::dialect::Lakewire;
use super::tokens::{Tokens, is_name};
use super::{Name, Sql, TableName, nesting};
use crate::error::{Error, Result};
use crate::types::{self, Declared};

pub struct Parser<'a> {
    inner: Inner<'a>,
    dialect: &'a Lakewire,
    text: &'a str,
    /// The bytes of `text` that each token covers.
    bytes: Vec<Range<usize>>,
}

impl<'a> Parser<'a> {
    pub fn new(tokens: Tokens<'a>, dialect: &'a Lakewire) -> Self {
        // sqlparser counts a subquery as up to three levels.
        let inner = Inner::new(dialect).with_recursion_limit(2 * nesting::MAX_DEPTH);
        Self { inner: inner.with_tokens_with_locations(tokens.list), dialect, text: tokens.text, bytes: tokens.bytes }
    }

    pub fn query(&mut self) -> Result<Box<Query>> {
        self.delegate(|inner| inner.parse_query())
    }

    pub fn expr(&mut self) -> Result<Expr> {
        self.delegate(|inner| inner.parse_expr())
    }

    pub fn declared(&mut self) -> Result<Declared> {
        let position = self.position();
        let written = self.delegate(|inner| inner.parse_data_type())?;
        types::from_sql(&written).map_err(|error| error.position(position))
    }

    /// A name in a place where even a reserved word can only be a name.
    pub fn label(&mut self) -> Result<Name> {
        Ok(Name::from(&self.word()?))
    }

    /// A table's name in such a place.
    pub fn table_label(&mut self) -> Result<TableName> {
        let first = self.word()?;
        TableName::try_from(&ObjectName::from(self.dotted(first)?))
    }

    /// One or more items, with commas between them.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat_token(&Token::Comma) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn expect_end(&self) -> Result<()> {
        if *self.peek(0) == Token::EOF { Ok(()) } else { Err(self.unexpected()) }
    }

    fn peek(&self, ahead: usize) -> &Token {
        &self.inner.peek_nth_token_ref(ahead).token
    }

    fn at_statement_end(&self) -> bool {
        matches!(self.peek(0), Token::SemiColon | Token::EOF)
    }

    fn is_word(&self, ahead: usize, text: &str) -> bool {
        let Token::Word(word) = self.peek(ahead) else { return false };
        word.quote_style.is_none() && word.value.eq_ignore_ascii_case(text)
    }

    fn at(&self, phrase: &str) -> bool {
        phrase.split(' ').enumerate().all(|(ahead, word)| self.is_word(ahead, word))
    }

    fn at_any<'p>(&self, phrases: &[&'p str]) -> Option<&'p str> {
        phrases.iter().copied().find(|phrase| self.at(phrase))
    }

    fn eat(&mut self, phrase: &str) -> bool {
        let found = self.at(phrase);
        if found {
            phrase.split(' ').for_each(|_| self.inner.advance_token());
        }
        found
    }

    fn eat_any<'p>(&mut self, phrases: &[&'p str]) -> Option<&'p str> {
        phrases.iter().copied().find(|phrase| self.eat(phrase))
    }

    fn eat_token(&mut self, token: &Token) -> bool {
        self.inner.consume_token(token)
    }

    fn expect(&mut self, phrase: &str) -> Result<()> {
        if phrase.split(' ').all(|word| self.eat(word)) { Ok(()) } else { Err(self.expected(phrase)) }
    }

    fn expect_token(&mut self, token: &Token) -> Result<()> {
        if self.eat_token(token) { Ok(()) } else { Err(self.expected(format_args!("\"{token}\""))) }
    }

    /// What follows `phrase`, if that comes next.
    fn after<T>(&mut self, phrase: &str, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        if self.eat(phrase) { rule(self).map(Some) } else { Ok(None) }
    }

    fn parenthesized<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect_token(&Token::LParen)?;
        let parsed = rule(self)?;
        self.expect_token(&Token::RParen)?;
        Ok(parsed)
    }

    fn parenthesized_list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.parenthesized(|parser| parser.list(item))
    }

    /// A list in parentheses, or an empty one if none comes next.
    fn optional_list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if *self.peek(0) == Token::LParen { self.parenthesized_list(item) } else { Ok(Vec::new()) }
    }

    fn word(&mut self) -> Result<Ident> {
        match self.peek(0) {
            Token::Word(_) => self.delegate(|inner| inner.parse_identifier()),
            _ => Err(self.expected("a name")),
        }
    }

    fn ident(&mut self) -> Result<Ident> {
        match self.peek(0) {
            token @ Token::Word(_) if !is_name(token) => {
                Err(self.unexpected().hint("To use a reserved word as a name, put it in double quotes."))
            }
            _ => self.word(),
        }
    }

    fn name(&mut self) -> Result<Name> {
        Ok(Name::from(&self.ident()?))
    }

    fn names(&mut self) -> Result<Vec<Name>> {
        self.parenthesized_list(Self::name)
    }

    /// `first` and the words that dots join to it.
    fn dotted(&mut self, first: Ident) -> Result<Vec<Ident>> {
        let mut parts = vec![first];
        while self.eat_token(&Token::Period) {
            parts.push(self.word()?);
        }
        Ok(parts)
    }

    fn table_name(&mut self) -> Result<TableName> {
        let first = self.ident()?;
        TableName::try_from(&ObjectName::from(self.dotted(first)?))
    }

    /// The name of a schema or a dataflow, in the shape of a table's.
    fn unqualified_name(&mut self) -> Result<TableName> {
        Ok(TableName { schema: None, name: self.name()? })
    }

    fn string(&mut self) -> Result<String> {
        let string = match self.peek(0) {
            Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) | Token::UnicodeStringLiteral(text) => {
                text.clone()
            }
            Token::DollarQuotedString(text) => text.value.clone(),
            _ => return Err(self.expected("a string in single quotes")),
        };
        self.inner.advance_token();
        Ok(string)
    }

    /// The value of a setting or an option, as text: a string, a word or a signed number.
    fn option_value(&mut self) -> Result<String> {
        let sign = if self.eat_token(&Token::Minus) { "-" } else { "" };
        let signed = !sign.is_empty() || self.eat_token(&Token::Plus);
        match self.peek(0) {
            Token::Number(digits, _) => {
                let number = format!("{sign}{digits}");
                self.inner.advance_token();
                Ok(number)
            }
            _ if signed => Err(self.expected("a number")),
            Token::Word(_) => Ok(self.label()?.text),
            _ => self.string(),
        }
    }

    /// The value of a boolean option in a list, which is true if left out.
    fn option_flag(&mut self, option: &str) -> Result<bool> {
        if matches!(self.peek(0), Token::Comma | Token::RParen) {
            return Ok(true);
        }
        let position = self.position();
        match self.option_value()?.to_ascii_lowercase().as_str() {
            "true" | "on" | "1" => Ok(true),
            "false" | "off" | "0" => Ok(false),
            _ => Err(Error::syntax(format!("{option} requires a Boolean value")).position(position)),
        }
    }

    /// False after `WITH NO DATA`.
    fn data_clause(&mut self) -> bool {
        self.eat("WITH DATA") || !self.eat("WITH NO DATA")
    }

    fn stored_query(&mut self) -> Result<Sql<Query>> {
        let start = self.inner.index();
        Ok(Sql { tree: self.query()?, text: self.text_since(start).to_owned() })
    }

    fn stored_expr(&mut self) -> Result<Sql<Expr>> {
        let start = self.inner.index();
        Ok(Sql { tree: Box::new(self.expr()?), text: self.text_since(start).to_owned() })
    }

    /// The user's text from the token with index `start` to the last one read.
    fn text_since(&self, start: usize) -> &'a str {
        match self.bytes.get(start..self.inner.index().min(self.bytes.len())) {
            Some([only]) => &self.text[only.clone()],
            Some([first, .., last]) => &self.text[first.start..last.end],
            _ => "",
        }
    }

    /// Lets sqlparser read what comes next.
    fn delegate<T>(&mut self, rule: impl FnOnce(&mut Inner<'a>) -> Result<T, ParserError>) -> Result<T> {
        rule(&mut self.inner).map_err(|error| match error {
            ParserError::RecursionLimitExceeded => nesting::too_complex(),
            ParserError::ParserError(message) | ParserError::TokenizerError(message) => self.translate(&message),
        })
    }

    /// sqlparser's messages read `Expected: X, found: Y at Line: 1, Column: N`.
    fn translate(&self, message: &str) -> Error {
        let column = message.rsplit_once(", Column: ").and_then(|(_, column)| column.parse::<u64>().ok());
        let blamed = match column {
            Some(column) => (0..self.bytes.len()).find(|&index| self.inner.token_at(index).span.start.column >= column),
            None if message.ends_with("found: EOF") => None,
            None => Some(self.inner.index()),
        };
        let blamed = blamed.unwrap_or(self.bytes.len());
        if blamed < self.dialect.furthest() {
            return self.syntax_error_at(self.dialect.furthest());
        }
        match message.strip_prefix("Expected: ").and_then(|rest| rest.split_once(", found: ")) {
            Some((expected, _)) => self.syntax_error_at(blamed).detail(format!("Expected {expected}.")),
            None => self.syntax_error_at(blamed),
        }
    }

    fn position(&self) -> usize {
        self.position_of(self.inner.index())
    }

    fn position_of(&self, index: usize) -> usize {
        if index < self.bytes.len() {
            self.inner.token_at(index).span.start.column as usize
        } else {
            self.text.chars().count() + 1
        }
    }

    fn syntax_error_at(&self, index: usize) -> Error {
        let message = match self.bytes.get(index) {
            Some(bytes) => format!("syntax error at or near \"{}\"", &self.text[bytes.clone()]),
            None => "syntax error at end of input".to_owned(),
        };
        Error::syntax(message).position(self.position_of(index))
    }

    fn unexpected(&self) -> Error {
        self.syntax_error_at(self.inner.index())
    }

    fn expected(&self, what: impl Display) -> Error {
        self.unexpected().detail(format!("Expected {what}."))
    }

    fn unsupported(&self, what: impl Display) -> Error {
        Error::unsupported(what).position(self.position())
    }

    /// Fails if one of `phrases` comes next, naming it after `context`.
    fn refuse(&self, context: &str, phrases: &[&str]) -> Result<()> {
        match self.at_any(phrases) {
            Some(phrase) => Err(self.unsupported(format!("{context} {phrase}").trim_start())),
            None => Ok(()),
        }
    }
}
