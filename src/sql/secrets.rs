//! Keeps the text of CREATE CONNECTION, and a role's password, from being shown again.
//!
//! It goes by the look of the text, since a statement that does not parse holds its secret all the same.

use std::sync::LazyLock;

use regex::bytes::Regex;
use sqlparser::tokenizer::Token;

use super::dialect::Lakewire;
use super::tokens::Tokens;
use crate::error::Error;

/// The statement's first words or, in case those are misspelt, the start of its address or its password.
static OPENING: LazyLock<Regex> = LazyLock::new(|| {
    let verb = r"\b(?:create|replace|alter)(?:\s|--[^\n]*\n|/\*.*?\*/)+";
    let values = r"\bfor\s*'[a-z0-9]+://|\bpassword\s+'";
    Regex::new(&format!(r"(?is-u){verb}(?:connection|(?:role|user)\b.*?\bpassword)\b|{values}"))
        .expect("the pattern is valid")
});

/// The parts of an address that may be secret, each with what is shown of it: a webhook's path, a login and a query.
static IN_ADDRESSES: LazyLock<[(regex::Regex, &str); 3]> = LazyLock::new(|| {
    [
        (r"(?i)(\bnotify\s*=\s*'+https?://[^/']*/)[^']*", "${1}..."),
        (r"://[^/'@:]*:[^'@]*@", "://...@"),
        (r"(://[^'?]*\?)[^']*", "${1}..."),
    ]
    .map(|(pattern, shown)| (regex::Regex::new(pattern).expect("the pattern is valid"), shown))
});

/// The text as others may see it.
pub fn without_secrets(text: &str) -> String {
    let text = match OPENING.find(text.as_bytes()) {
        Some(opening) => format!("{} ...", &text[..opening.end()]),
        None => text.to_owned(),
    };
    if !text.contains("://") {
        return text;
    }
    IN_ADDRESSES.iter().fold(text, |text, (secret, shown)| secret.replace_all(&text, *shown).into_owned())
}

/// An error in `text`, without the words that it quotes and the position by which clients show the line.
pub fn discreet(error: Error, text: &str) -> Error {
    if !OPENING.is_match(text.as_bytes()) {
        return error;
    }
    if !error.report().message.starts_with("syntax error at or near") {
        return error.without_position();
    }
    let silent = Error::syntax("syntax error").hint("The text is not quoted, since it may hold a secret.");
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
