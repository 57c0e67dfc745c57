//! Keeps the text of CREATE CONNECTION, which may hold a secret, from being shown again.
//!
//! It goes by the look of the text, since a statement that does not parse holds its secret all the same.

use std::sync::LazyLock;

use regex::bytes::Regex;
use sqlparser::tokenizer::Token;

use super::dialect::Lakewire;
use super::tokens::Tokens;
use crate::error::Error;

/// The statement's first words or, in case those are misspelt, the start of its address.
static OPENING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?is-u)\b(?:create|replace|alter)(?:\s|--[^\n]*\n|/\*.*?\*/)+connection\b|\bfor\s*'[a-z0-9]+://")
        .expect("the pattern is valid")
});

/// The text as others may see it.
pub fn without_secrets(text: &str) -> String {
    match OPENING.find(text.as_bytes()) {
        Some(opening) => format!("{} ...", &text[..opening.end()]),
        None => text.to_owned(),
    }
}

/// An error in `text`, without the words that it quotes and the position by which clients show the line.
pub fn discreet(error: Error, text: &str) -> Error {
    if !OPENING.is_match(text.as_bytes()) {
        return error;
    }
    if !error.report().message.starts_with("syntax error at or near") {
        return error.without_position();
    }
    let silent = Error::syntax("syntax error").hint("The text is not quoted, since a connection's may hold a secret.");
    error.report().detail.iter().fold(silent, Error::detail)
}

/// The text with each string as `mask` gives it, which is also told the name of the option that the string sets.
pub fn masking_strings(text: &str, mask: impl Fn(&str, Option<&str>) -> String) -> String {
    let Ok(tokens) = Tokens::new(text, &Lakewire::default()) else { return String::new() };
    let (mut masked, mut copied) = (String::new(), 0);
    for (place, (token, bytes)) in tokens.list.iter().zip(&tokens.bytes).enumerate() {
        let string = match &token.token {
            Token::SingleQuotedString(string)
            | Token::EscapedStringLiteral(string)
            | Token::UnicodeStringLiteral(string) => string,
            Token::DollarQuotedString(string) => &string.value,
            _ => continue,
        };
        let option = match &tokens.list[..place] {
            [.., name, equals]
                if equals.token == Token::Eq
                    && let Token::Word(name) = &name.token =>
            {
                Some(name.value.to_lowercase())
            }
            _ => None,
        };
        let shown = mask(string, option.as_deref());
        if !shown.eq_ignore_ascii_case(string) {
            masked += &format!("{}'{}'", &text[copied..bytes.start], shown.replace('\'', "''"));
            copied = bytes.end;
        }
    }
    masked + &text[copied..]
}
