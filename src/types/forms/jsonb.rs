//! `jsonb` as we hold it: a key that sorts as PostgreSQL sorts the value, a NUL, and the text that PostgreSQL prints.
//!
//! The key comes first so that the engine, which compares bytes, orders documents rightly. Equal documents have the
//! same key, and their texts differ at most in the zeros that end a number, as in `1.0` and `1`.

use super::json::Json;
use super::out_of_range;
use crate::error::{Error, Result, SqlState};

/// The byte before the text in the binary form.
pub const VERSION: u8 = 1;

const MAX_DEPTH: usize = 200;
/// PostgreSQL's limits on a document, and on the digits before and after a number's point.
const MAX_BYTES: usize = 256 << 20;
const MAX_WHOLE_DIGITS: i64 = 131_072;
const MAX_SCALE: i64 = 16_383;

/// What a value's key starts with.
enum Rank {
    /// PostgreSQL puts a document that is an empty array before all others.
    EmptyDocument,
    Null,
    String,
    Negative,
    Zero,
    Positive,
    Boolean,
    Array,
    Object,
}

/// Appends the held form of any JSON text.
pub fn parse(json: &str, out: &mut Vec<u8>) -> Result<()> {
    let mut writer = Writer { key: out, text: String::with_capacity(json.len()) };
    writer.value(json, 0)?;
    let text = writer.text;
    out.push(0);
    out.extend_from_slice(text.as_bytes());
    Ok(())
}

/// The key and the text of a held value. JSON text has no NUL.
pub fn split(held: &[u8]) -> (&[u8], &[u8]) {
    held.split_at(memchr::memrchr(0, held).map_or(0, |nul| nul + 1))
}

struct Writer<'a> {
    key: &'a mut Vec<u8>,
    text: String,
}

impl Writer<'_> {
    fn value(&mut self, json: &str, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            let message = format!("a jsonb value cannot be nested more than {MAX_DEPTH} levels deep");
            return Err(Error::new(SqlState::STATEMENT_TOO_COMPLEX, message));
        }
        if self.text.len() > MAX_BYTES {
            let message = format!("a jsonb value cannot be larger than {MAX_BYTES} bytes");
            return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message));
        }
        match Json::parse(json)? {
            Json::Null => {
                self.key.push(Rank::Null as u8);
                self.text.push_str("null");
            }
            Json::Boolean(value) => {
                self.key.extend([Rank::Boolean as u8, u8::from(value)]);
                self.text.push_str(if value { "true" } else { "false" });
            }
            Json::Number(number) => self.number(number)?,
            Json::String(string) => self.string(&string),
            Json::Array(items) => {
                let rank = if depth == 0 && items.is_empty() { Rank::EmptyDocument } else { Rank::Array };
                self.open(rank, items.len(), '[');
                for (position, item) in items.into_iter().enumerate() {
                    self.separate(position);
                    self.value(item, depth + 1)?;
                }
                self.text.push(']');
            }
            Json::Object(mut members) => {
                // Shorter keys come first, and of those that repeat, the last one written stays.
                members.reverse();
                members.sort_by(|(a, _), (b, _)| a.len().cmp(&b.len()).then_with(|| a.cmp(b)));
                members.dedup_by(|(a, _), (b, _)| a == b);
                self.open(Rank::Object, members.len(), '{');
                for (position, (key, value)) in members.into_iter().enumerate() {
                    self.separate(position);
                    self.string(&key);
                    self.text.push_str(": ");
                    self.value(value, depth + 1)?;
                }
                self.text.push('}');
            }
        }
        Ok(())
    }

    fn open(&mut self, rank: Rank, length: usize, bracket: char) {
        self.key.push(rank as u8);
        self.key.extend((length as u32).to_be_bytes());
        self.text.push(bracket);
    }

    fn separate(&mut self, position: usize) {
        if position > 0 {
            self.text.push_str(", ");
        }
    }

    fn string(&mut self, string: &str) {
        self.key.push(Rank::String as u8);
        self.key.extend_from_slice(string.as_bytes());
        self.key.push(0);
        self.text.push_str(&Json::quote(string));
    }

    /// Spells the number as a `numeric` is spelt: without an exponent, and with the scale that it was given.
    fn number(&mut self, number: &str) -> Result<()> {
        let overflow = || out_of_range("value overflows numeric format");
        let (is_negative, unsigned) = (number.starts_with('-'), number.trim_start_matches('-'));
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all_digits = [whole, fraction].concat();
        let digits = all_digits.trim_start_matches('0');
        // The number is `digits` times ten to the `shift`.
        let shift = i64::from(exponent.parse::<i32>().map_err(|_| overflow())?) - fraction.len() as i64;
        let magnitude = if digits.is_empty() { 0 } else { digits.len() as i64 + shift };
        if magnitude > MAX_WHOLE_DIGITS || -shift > MAX_SCALE {
            return Err(overflow());
        }

        let mut units = digits.to_owned();
        if digits.is_empty() {
            self.key.push(Rank::Zero as u8);
        } else {
            let (rank, flip) = if is_negative { (Rank::Negative, u8::MAX) } else { (Rank::Positive, 0) };
            let size = ((magnitude + MAX_SCALE) as u32).to_be_bytes();
            let absolute = size.into_iter().chain(digits.trim_end_matches('0').bytes()).chain([0]);
            self.key.push(rank as u8);
            self.key.extend(absolute.map(|byte| byte ^ flip));
            self.text.extend(is_negative.then_some('-'));
            units.push_str(&"0".repeat(shift.max(0) as usize));
        }
        let scale = (-shift).max(0) as usize;
        let padded = format!("{units:0>width$}", width = scale + 1);
        let (whole, fraction) = padded.split_at(padded.len() - scale);
        self.text.extend([whole, if scale > 0 { "." } else { "" }, fraction]);
        Ok(())
    }
}
