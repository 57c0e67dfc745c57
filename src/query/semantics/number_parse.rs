//! `to_number`, in which each place of the pattern takes at most one character, whether or not it is a digit.

use arrow::array::StringViewArray;

use super::Typed;
use super::arguments::Memo;
use super::call::Call;
use super::number_format::{Token, tokenize};
use crate::error::Result;
use crate::types::TEXT;

pub fn to_number(call: Call) -> Result<Typed> {
    let semantics = call.semantics;
    let digits = call.taking(&[TEXT, TEXT])?.returning(TEXT, |a| {
        let (text, pattern, mut memo) = (a.text(0), a.text(1), Memo::empty());
        a.collect::<StringViewArray, _>(|row| {
            let tokens = memo.get(pattern(row), tokenize)?;
            Ok((!tokens.is_empty()).then(|| plain_number(text(row), tokens)))
        })
    })?;
    semantics.checked_numeric(digits)
}

/// The sign, digits and point that a pattern picks out of a text.
fn plain_number(text: &str, tokens: &[Token]) -> String {
    let has = |token: Token| tokens.contains(&token);
    let is_slot = |token: &&Token| matches!(token, Token::Digit { .. });
    let mut places_left = tokens.iter().skip_while(|token| **token != Token::Point).filter(is_slot).count();
    let is_sign = |c: &char| matches!(c, '+' | '-');
    let is_other = |c: &char| !c.is_ascii_digit() && !matches!(c, '.' | ',' | '+' | '-');
    let (mut chars, mut number, mut sign) = (text.chars().peekable(), String::new(), None);
    for token in tokens {
        match token {
            Token::Digit { .. } | Token::Point => {
                chars.next_if_eq(&' ');
                if sign.is_none() && number.is_empty() {
                    sign = chars.next_if(|c| is_sign(c) || (*c == '<' && has(Token::Brackets)));
                }
                match chars.next() {
                    Some('0'..='9') if number.contains('.') && places_left == 0 => {}
                    Some(digit @ '0'..='9') => {
                        places_left -= usize::from(number.contains('.'));
                        number.push(digit);
                    }
                    Some('.') if has(Token::Point) && !number.contains('.') => number.push('.'),
                    other => {
                        sign = sign.or(other.filter(|c| is_sign(c) && has(Token::Minus)));
                        continue;
                    }
                }
                if sign.is_none() && has(Token::AnchoredSign) {
                    sign = chars.next_if(is_sign);
                }
            }
            Token::Group => _ = chars.next_if_eq(&','),
            Token::Minus | Token::Sign => match chars.next_if(is_sign) {
                Some(found) => sign = Some(found),
                None => _ = chars.next_if(is_other),
            },
            Token::Currency => _ = chars.next_if(is_other),
            Token::Ordinal { .. } => _ = (chars.next_if(is_other), chars.next_if(is_other)),
            Token::Literal(_) => _ = chars.next(),
            Token::AnchoredSign | Token::Brackets | Token::Fill => {}
        }
    }
    if matches!(sign, Some('-' | '<')) { format!("-{number}") } else { number }
}
