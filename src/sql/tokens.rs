//! Cuts text into tokens, each of which knows its place in the text.
//!
//! sqlparser knows the keywords of many databases. Here they are cut down to PostgreSQL's and ours,
//! so that `top` or `sample` is an ordinary name, and the clauses that they would start cannot be written.

use std::ops::Range;

use sqlparser::dialect::Dialect;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer};

use super::reserved::is_reserved;
use crate::error::{Error, Result};

#[rustfmt::skip]
const FOREIGN_KEYWORDS: &[Keyword] = &[
    Keyword::BEFORE, Keyword::CHANGES, Keyword::CLUSTER, Keyword::CONNECT, Keyword::DISTRIBUTE, Keyword::DIV,
    Keyword::EXPLAIN, Keyword::FORMAT, Keyword::GLOBAL, Keyword::MATCH, Keyword::MEMBER, Keyword::MINUS,
    Keyword::OPEN, Keyword::OUTPUT, Keyword::PREWHERE, Keyword::REGEXP, Keyword::RLIKE, Keyword::SAMPLE,
    Keyword::SETTINGS, Keyword::SORT, Keyword::START, Keyword::TOP, Keyword::VALUE, Keyword::VIEW, Keyword::XOR,
];

pub struct Tokens<'a> {
    pub text: &'a str,
    /// Without white space and comments. Spans are on line 1, so a column is a position in the text.
    pub list: Vec<TokenWithSpan>,
    /// The bytes of the text that each token covers.
    pub bytes: Vec<Range<usize>>,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str, spelling: &dyn Dialect) -> Result<Self> {
        let mut cursor = Cursor { text, at: Location::new(1, 1), byte: 0, position: 1 };
        let mut raw = Tokenizer::new(spelling, text).tokenize_with_location().map_err(|error| {
            cursor.advance_to(error.location);
            Error::syntax(error.message.to_lowercase()).position(cursor.position)
        })?;
        raw.retain(|token| !matches!(token.token, Token::Whitespace(_)));

        let mut tokens = Self { text, list: Vec::with_capacity(raw.len()), bytes: Vec::with_capacity(raw.len()) };
        let mut raw = raw.into_iter().peekable();
        while let Some(TokenWithSpan { token, span }) = raw.next() {
            let (first, start) = cursor.advance_to(span.start);
            let (last, end) = cursor.advance_to(span.end);
            let next = raw.peek().map_or(&Token::EOF, |next| &next.token);
            tokens.push(token, Span::new(start, end), first..last, next)?;
        }
        Ok(tokens)
    }

    /// The text between each pair of semicolons that has any tokens.
    pub fn statements(&self) -> Vec<&'a str> {
        let mut start = 0;
        let mut texts = Vec::new();
        for piece in self.list.split(|token| token.token == Token::SemiColon) {
            if !piece.is_empty() {
                texts.push(&self.text[self.bytes[start].start..self.bytes[start + piece.len() - 1].end]);
            }
            start += piece.len() + 1;
        }
        texts
    }

    fn push(&mut self, mut token: Token, span: Span, bytes: Range<usize>, next: &Token) -> Result<()> {
        let fault = |message: String| Err(Error::syntax(message).position(span.start.column as usize));
        let previous = self.list.last_mut().map(|previous| &mut previous.token);
        match (&mut token, previous) {
            (Token::Word(word), _) if word.value.is_empty() => return fault("zero-length delimited identifier".into()),
            (Token::Word(word), previous) => {
                let previous = previous.map_or(&Token::SemiColon, |previous| &*previous);
                if is_only_a_name(word.keyword, &word.value, previous, next) {
                    word.keyword = Keyword::NoKeyword;
                } else if word.keyword == Keyword::TABLE && is_table_query(previous, next) {
                    for token in [Token::make_keyword("SELECT"), Token::Mul] {
                        self.list.push(TokenWithSpan { token, span });
                        self.bytes.push(bytes.clone());
                    }
                    token = Token::make_keyword("FROM");
                }
            }
            // Strings that only a line break parts are one string. sqlparser would take the second for an alias.
            (Token::SingleQuotedString(more), Some(Token::SingleQuotedString(string))) => {
                return match self.bytes.last_mut() {
                    Some(covered) if self.text[covered.end..bytes.start].contains('\n') => {
                        string.push_str(more);
                        covered.end = bytes.end;
                        Ok(())
                    }
                    _ => fault(format!("syntax error at or near \"{}\"", &self.text[bytes])),
                };
            }
            (Token::DoubleQuotedString(string), _) => token = Token::SingleQuotedString(std::mem::take(string)),
            // sqlparser reads the `?`, `?|` and `?&` of jsonb only in dialects that have geometric types.
            (Token::Placeholder(name), _) if name.as_str() == "?" => token = Token::Question,
            (second @ (Token::Pipe | Token::Ampersand), Some(first @ Token::Question)) => {
                *first = if *second == Token::Pipe { Token::QuestionPipe } else { Token::QuestionAnd };
                return Ok(());
            }
            _ => {}
        }
        self.list.push(TokenWithSpan { token, span });
        self.bytes.push(bytes);
        Ok(())
    }
}

/// `NoKeyword` for anything but a keyword.
pub fn keyword_of(token: &Token) -> Keyword {
    match token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}

/// Whether `token` is a word that may name a table or a column.
pub fn is_name(token: &Token) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_some() || !is_reserved(&word.value))
}

/// Whether a word's neighbours, or our dialect, rule out its being a keyword.
fn is_only_a_name(keyword: Keyword, text: &str, previous: &Token, next: &Token) -> bool {
    match (previous, keyword, next) {
        (Token::Period, _, _) | (_, _, Token::RArrow) => true,
        (_, Keyword::AT, _) => keyword_of(next) != Keyword::TIME,
        // Other databases' nested types, on which sqlparser recurses without a limit.
        (_, Keyword::ARRAY, Token::Lt) | (_, Keyword::TABLE, Token::LParen) => true,
        _ if *previous == Token::DoubleColon || keyword_of(previous) == Keyword::COLLATE => {
            keyword != Keyword::BINARY && is_reserved(text)
        }
        _ => FOREIGN_KEYWORDS.contains(&keyword),
    }
}

/// Whether `TABLE` between these tokens is short for `SELECT * FROM`.
fn is_table_query(previous: &Token, next: &Token) -> bool {
    let starts_query = matches!(previous, Token::SemiColon | Token::LParen | Token::RParen)
        || matches!(
            keyword_of(previous),
            Keyword::AS | Keyword::UNION | Keyword::INTERSECT | Keyword::EXCEPT | Keyword::ALL
        );
    starts_query && is_name(next)
}

/// Walks the text once, turning the tokenizer's lines and columns into offsets.
struct Cursor<'a> {
    text: &'a str,
    at: Location,
    byte: usize,
    position: usize,
}

impl Cursor<'_> {
    /// The byte at `target`, and its location were the whole text on one line.
    fn advance_to(&mut self, target: Location) -> (usize, Location) {
        let text = self.text;
        let mut rest = text[self.byte..].chars();
        while self.at < target
            && let Some(c) = rest.next()
        {
            let Location { line, column } = self.at;
            self.at = if c == '\n' { Location::new(line + 1, 1) } else { Location::new(line, column + 1) };
            self.byte += c.len_utf8();
            self.position += 1;
        }
        (self.byte, Location::new(1, self.position as u64))
    }
}
