//! PostgreSQL's patterns for numbers, as in the C locale, and `to_char` with them.

use arrow::datatypes::DataType::Float64;

use super::Typed;
use super::arguments::Memo;
use super::call::Call;
use super::date_format::ordinal_suffix;
use super::decimal::{self, Digits, Rounding};
use crate::error::{Error, Result, SqlState};
use crate::types::TEXT;

/// PostgreSQL drops the digits of a double precision beyond these.
const FLOAT_DIGITS: usize = 15;

#[derive(Clone, Copy, PartialEq)]
pub enum Token {
    /// `0` shows a leading or trailing zero, and `9` does not.
    Digit {
        shows_zero: bool,
    },
    Point,
    Group,
    /// `S`, which keeps next to the digits.
    AnchoredSign,
    /// `SG`
    Sign,
    /// `MI`
    Minus,
    /// `PR`
    Brackets,
    Currency,
    Ordinal {
        is_upper: bool,
    },
    /// `FM`
    Fill,
    Literal(char),
}

const KEYWORDS: [(&str, Token); 14] = [
    ("9", Token::Digit { shows_zero: false }),
    ("0", Token::Digit { shows_zero: true }),
    (".", Token::Point),
    ("D", Token::Point),
    (",", Token::Group),
    ("G", Token::Group),
    ("SG", Token::Sign),
    ("S", Token::AnchoredSign),
    ("MI", Token::Minus),
    ("PR", Token::Brackets),
    ("L", Token::Currency),
    ("th", Token::Ordinal { is_upper: false }),
    ("TH", Token::Ordinal { is_upper: true }),
    ("FM", Token::Fill),
];

/// A pattern whose digits stand together.
struct Pattern {
    /// False with `FM`.
    padded: bool,
    prefix: Vec<Token>,
    whole: Vec<Token>,
    /// Whether each place after the point shows a trailing zero.
    fraction: Option<Vec<bool>>,
    suffix: Vec<Token>,
}

pub fn to_char(call: Call) -> Result<Typed> {
    let Some(digits) = Digits::of(&call.type_of(0)?) else {
        return call.taking(&[Float64, TEXT])?.returning(TEXT, |a| {
            let (value, pattern, mut memo) = (a.values::<f64>(0), a.text(1), Memo::empty());
            a.write(|row, out| {
                let pattern = memo.get(pattern(row), Pattern::parse)?;
                let digits = format!("{:.*}", pattern.places(), value(row).abs()).replace('.', "");
                if digits.len() > FLOAT_DIGITS || !value(row).is_finite() {
                    let message = "number has too many digits for double precision";
                    return Err(Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, message).hint("Cast it to numeric."));
                }
                pattern.write(value(row).is_sign_negative(), &digits, out);
                Ok(())
            })
        });
    };
    call.taking(&[digits.data_type(), TEXT])?.returning(TEXT, move |a| {
        let (value, pattern, mut memo) = (a.values::<i128>(0), a.text(1), Memo::empty());
        a.write(|row, out| {
            let pattern = memo.get(pattern(row), Pattern::parse)?;
            let places = pattern.places();
            let rounded =
                decimal::round_value(value(row), digits.scale, places as i32, places as u32, Rounding::Nearest)?;
            pattern.write(rounded < 0, &format!("{:0places$}", rounded.unsigned_abs()), out);
            Ok(())
        })
    })
}

pub fn tokenize(pattern: &str) -> Result<Vec<Token>> {
    let (mut tokens, mut rest) = (Vec::new(), pattern);
    while let Some(first) = rest.chars().next() {
        let is_next = |word: &str| rest.starts_with(word) || rest.starts_with(&word.to_lowercase());
        if let Some((word, token)) = KEYWORDS.into_iter().find(|(word, _)| is_next(word)) {
            tokens.push(token);
            rest = &rest[word.len()..];
        } else if first == '"' && !rest.contains('\\') {
            let (quoted, after) = rest[1..].split_once('"').unwrap_or((&rest[1..], ""));
            tokens.extend(quoted.chars().map(Token::Literal));
            rest = after;
        } else if first.is_ascii_alphabetic() || matches!(first, '"' | '\\') {
            return Err(unknown(pattern));
        } else {
            tokens.push(Token::Literal(first));
            rest = &rest[first.len_utf8()..];
        }
    }
    Ok(tokens)
}

impl Token {
    fn is_digit(&self) -> bool {
        matches!(self, Self::Digit { .. })
    }

    fn is_sign(&self) -> bool {
        matches!(self, Self::AnchoredSign | Self::Sign | Self::Minus | Self::Brackets)
    }
}

impl Pattern {
    fn parse(written: &str) -> Result<Self> {
        let mut tokens = tokenize(written)?;
        let padded = !tokens.contains(&Token::Fill);
        tokens.retain(|token| *token != Token::Fill);
        let first = tokens.iter().position(Token::is_digit);
        let (first, last) = first.zip(tokens.iter().rposition(Token::is_digit)).ok_or_else(|| unknown(written))?;
        let (prefix, number, suffix) = (&tokens[..first], &tokens[first..=last], &tokens[last + 1..]);
        let point = number.iter().position(|token| *token == Token::Point);
        let (whole, fraction) = (&number[..point.unwrap_or(number.len())], point.map(|point| &number[point + 1..]));
        let is_known = whole.iter().all(|token| token.is_digit() || *token == Token::Group)
            && fraction.is_none_or(|places| places.len() <= 38 && places.iter().all(Token::is_digit))
            && tokens.iter().filter(|token| token.is_sign()).count() <= 1
            && !prefix.iter().any(|token| matches!(token, Token::Brackets | Token::Ordinal { .. }))
            && !prefix.iter().chain(suffix).any(|token| matches!(token, Token::Point | Token::Group))
            && !suffix.iter().skip(1).any(|token| matches!(token, Token::AnchoredSign | Token::Brackets));
        if !is_known {
            return Err(unknown(written));
        }
        let shows_zero = |token: &Token| matches!(token, Token::Digit { shows_zero: true });
        let fraction = fraction.map(|places| places.iter().map(shows_zero).collect());
        Ok(Self { padded, prefix: prefix.to_vec(), whole: whole.to_vec(), fraction, suffix: suffix.to_vec() })
    }

    fn places(&self) -> usize {
        self.fraction.as_ref().map_or(0, Vec::len)
    }

    /// `digits` is the rounded value without its point. If it is too long, each place shows `#`.
    fn write(&self, is_negative: bool, digits: &str, out: &mut String) {
        let slots = self.whole.iter().filter(|token| token.is_digit()).count();
        let fits = digits.trim_start_matches('0').len() <= slots + self.places();
        let digits = if fits { digits.to_owned() } else { "#".repeat(slots + self.places()) };
        let (whole, fraction) = digits.split_at(digits.len() - self.places());
        let last_zero = self.fraction.as_ref().and_then(|places| places.iter().rposition(|shows_zero| *shows_zero));
        let zeros = last_zero.map_or(0, |last| last + 1);
        let kept = if self.padded { fraction.len() } else { fraction.trim_end_matches('0').len().max(zeros) };
        // A zero before the point shows only if no digit would.
        let whole = match whole.trim_start_matches('0') {
            "" if kept == 0 => "0",
            whole => whole,
        };
        let blank = self.padded.then_some(' ');
        let if_negative = |mark: char| if is_negative { Some(mark) } else { blank };
        let sign = if is_negative { '-' } else { '+' };
        let write_affix = |token: Token, out: &mut String| match token {
            Token::Literal(c) => out.push(c),
            Token::Currency => out.push(' '),
            Token::Sign | Token::AnchoredSign => out.push(sign),
            Token::Minus => out.extend(if_negative('-')),
            Token::Brackets => out.extend(if_negative('>')),
            Token::Ordinal { is_upper } if fits && !is_negative && self.fraction.is_none() => {
                let last_two = whole[whole.len().saturating_sub(2)..].parse().unwrap_or(0);
                out.push_str(&ordinal_suffix(last_two, is_upper));
            }
            _ => {}
        };
        for token in self.prefix.iter().filter(|token| **token != Token::AnchoredSign) {
            write_affix(*token, out);
        }
        let (mut unused, mut remaining, mut number) = (slots - whole.len(), whole.chars(), String::new());
        for slot in &self.whole {
            match slot {
                Token::Digit { .. } if unused == 0 => number.extend(remaining.next()),
                Token::Group if !number.is_empty() => number.push(','),
                Token::Digit { shows_zero } if *shows_zero || !number.is_empty() => number.push('0'),
                _ => out.extend(blank),
            }
            unused = unused.saturating_sub(usize::from(slot.is_digit()));
        }
        out.extend(match self.prefix.iter().chain(&self.suffix).find(|token| token.is_sign()) {
            None => if_negative('-'),
            Some(Token::Brackets) => if_negative('<'),
            Some(_) => self.prefix.contains(&Token::AnchoredSign).then_some(sign),
        });
        out.extend([number.as_str(), if self.fraction.is_some() { "." } else { "" }, &fraction[..kept]]);
        for token in &self.suffix {
            write_affix(*token, out);
        }
    }
}

fn unknown(pattern: &str) -> Error {
    Error::unsupported(format_args!("number pattern \"{pattern}\""))
}
