//! Bounds the depth of a statement's tree from its tokens, before the tree is built.
//!
//! Whatever walks, clones or drops a tree recurses, and `1 + 1 + ...` is as deep as it is long.
//! Lists are flat, so a long `VALUES`, `IN` or `CASE` costs nothing.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::tokens::keyword_of;
use crate::error::{Error, Result, SqlState};

pub const MAX_DEPTH: usize = 2_000;
const MAX_BRACKETS: usize = 500;

pub fn check(tokens: &[TokenWithSpan]) -> Result<()> {
    let mut level = Level::default();
    let mut outer: Vec<Level> = Vec::new();
    for TokenWithSpan { token, .. } in tokens {
        match (token, keyword_of(token)) {
            (Token::SemiColon, _) => {
                level = Level::default();
                outer.clear();
            }
            (Token::LParen | Token::LBracket, _) | (_, Keyword::CASE) => {
                if *token == Token::LBracket {
                    level.operators.extend();
                }
                let inner = Level { is_case: matches!(token, Token::Word(_)), ..Level::default() };
                outer.push(std::mem::replace(&mut level, inner));
            }
            (Token::RParen | Token::RBracket, _) => level.close(&mut outer),
            (_, Keyword::END) if level.is_case => level.close(&mut outer),
            (_, keyword) => level.count(token, keyword),
        }
        if outer.len() > MAX_BRACKETS || level.depth() > MAX_DEPTH {
            return Err(too_complex());
        }
    }
    Ok(())
}

pub fn too_complex() -> Error {
    Error::new(SqlState::STATEMENT_TOO_COMPLEX, "statement is too complex")
        .detail(format!("A statement may nest {MAX_BRACKETS} parentheses and chain {MAX_DEPTH} operators."))
        .hint("Write a long chain of OR as IN, and one of UNION ALL as VALUES.")
}

/// What stands between a pair of brackets, or between `CASE` and `END`.
#[derive(Default)]
struct Level {
    is_case: bool,
    /// Set operations, joins and pivots.
    relations: usize,
    /// `AND` and `OR`.
    connectives: Chain,
    operators: Chain,
    /// How many of the next `AND`s belong to a `BETWEEN`.
    open_betweens: usize,
    deepest_inner: usize,
}

impl Level {
    fn depth(&self) -> usize {
        1 + self.relations + self.connectives.longest + self.operators.longest + self.deepest_inner
    }

    fn close(&mut self, outer: &mut Vec<Self>) {
        if let Some(parent) = outer.pop() {
            let inner = std::mem::replace(self, parent);
            self.deepest_inner = self.deepest_inner.max(inner.depth());
        }
    }

    fn count(&mut self, token: &Token, keyword: Keyword) {
        use Keyword::*;
        match (token, keyword) {
            (Token::Comma, _) | (_, WHEN) => self.end_expression(),
            (_, UNION | INTERSECT | EXCEPT | JOIN) => {
                self.relations += 1;
                self.end_expression();
            }
            (_, PIVOT | UNPIVOT) => self.relations += 1,
            (_, BETWEEN) => {
                self.open_betweens += 1;
                self.operators.extend();
            }
            (_, AND) if self.open_betweens > 0 => self.open_betweens -= 1,
            (_, AND | OR) => {
                self.connectives.extend();
                self.operators.current = 0;
            }
            (_, AT | COLLATE | ILIKE | IN | IS | LIKE | NOT | NOTNULL | OPERATOR | OVERLAPS | SIMILAR) => {
                self.operators.extend();
            }
            (Token::Word(_) | Token::Number(..) | Token::SingleQuotedString(_) | Token::Placeholder(_), _) => {}
            (Token::Period, _) => {}
            _ => self.operators.extend(),
        }
    }

    fn end_expression(&mut self) {
        self.connectives.current = 0;
        self.operators.current = 0;
    }
}

#[derive(Default)]
struct Chain {
    current: usize,
    longest: usize,
}

impl Chain {
    fn extend(&mut self) {
        self.current += 1;
        self.longest = self.longest.max(self.current);
    }
}
