//! Cuts the usual row without building it: a flat object on one line, with every known key in order.
//!
//! It accepts only rows that [`super::record`] reads in the same way, and leaves all others, and all errors, to it.

use std::ops::Range;

/// Each column's `"key":`, in order.
#[derive(Default)]
pub struct Shape(Vec<Label>);

struct Label {
    /// Eight bytes at a time, each with the mask of those that count.
    words: Vec<(u64, u64)>,
    length: usize,
}

impl Shape {
    /// Adds the columns at the end of `names` that it does not have yet.
    pub fn learn(&mut self, names: &[String]) {
        let known = self.0.len();
        self.0.extend(names[known..].iter().map(|name| Label::new(name)));
    }

    /// Finds the values of the row at the start of `text`, and returns its length. A null is an empty range.
    #[inline]
    pub fn cut(&self, text: &[u8], values: &mut Vec<Range<usize>>) -> Option<usize> {
        values.clear();
        let (mut at, mut separator) = (0, b'{');
        for label in &self.0 {
            if *text.get(at)? != separator {
                return None;
            }
            let start = past_space(text, label.end(text, past_space(text, at + 1))?);
            at = value_end(text, start)?;
            values.push(start..if text[start] == b'n' { start } else { at });
            separator = b',';
        }
        (at > 0 && *text.get(at)? == b'}').then_some(at + 1)
    }
}

impl Label {
    fn new(name: &str) -> Self {
        let label = format!("{}:", serde_json::Value::from(name));
        let words = label.as_bytes().chunks(8).map(|chunk| {
            let word = chunk.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
            (word, u64::MAX >> (64 - 8 * chunk.len()))
        });
        Self { words: words.collect(), length: label.len() }
    }

    #[inline]
    fn end(&self, text: &[u8], start: usize) -> Option<usize> {
        for (index, &(word, mask)) in self.words.iter().enumerate() {
            if word_at(text, start + 8 * index)? & mask != word {
                return None;
            }
        }
        Some(start + self.length)
    }
}

#[inline]
fn word_at(text: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*text.get(at..)?.first_chunk()?))
}

#[inline]
fn past_space(text: &[u8], at: usize) -> usize {
    if text.get(at) == Some(&b' ') { at + 1 } else { at }
}

#[inline]
fn value_end(text: &[u8], start: usize) -> Option<usize> {
    match text.get(start..)? {
        [b'"', ..] => string_end(text, start + 1),
        [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => Some(start + 4),
        [b'f', b'a', b'l', b's', b'e', ..] => Some(start + 5),
        [b'-', ..] => number_end(text, start + 1),
        _ => number_end(text, start),
    }
}

/// The end of a string that has no escape and no control character.
#[inline]
fn string_end(text: &[u8], mut at: usize) -> Option<usize> {
    const EACH: u64 = u64::MAX / 255;
    // The lowest bit that this sets is in the first byte under `limit`.
    let under = |word: u64, limit: u8| word.wrapping_sub(EACH * u64::from(limit)) & !word & (EACH << 7);
    loop {
        let word = word_at(text, at)?;
        let equal = |byte: u8| under(word ^ (EACH * u64::from(byte)), 1);
        let stops = equal(b'"') | equal(b'\\') | under(word, b' ');
        if stops != 0 {
            at += stops.trailing_zeros() as usize / 8;
            return (text[at] == b'"').then_some(at + 1);
        }
        at += 8;
    }
}

/// The end of an unsigned number, before any exponent.
#[inline]
fn number_end(text: &[u8], start: usize) -> Option<usize> {
    let digits_end = |from: usize| match text.get(from..)?.iter().position(|byte| !byte.is_ascii_digit())? {
        0 => None,
        count => Some(from + count),
    };
    let whole = if *text.get(start)? == b'0' { start + 1 } else { digits_end(start)? };
    if *text.get(whole)? == b'.' { digits_end(whole + 1) } else { Some(whole) }
}

#[cfg(test)]
mod tests {
    use super::super::record::{Keys, Record};
    use super::*;

    const ROW: &str = r#"{"id":-10.5, "a long \"key\"": "größer als acht","n":null,"t":true,"f":false,"z":0,"e":""}"#;
    const NAMES: [&str; 7] = ["id", "a long \"key\"", "n", "t", "f", "z", "e"];

    /// Whether the shape took the row. If it did, the parser must read the same.
    fn cuts_as_the_parser(row: &str) -> bool {
        let (names, text) = (NAMES.map(String::from), format!("{row}\n        "));
        let (mut shape, mut values) = (Shape::default(), Vec::new());
        shape.learn(&names);
        let Some(length) = shape.cut(text.as_bytes(), &mut values) else { return false };
        let (record, parsed_length) = Record::parse(&text).expect(row);
        let mut cells = Vec::new();
        record.spread(&mut Keys::new(&names), &mut cells).expect(row);
        let written = cells.iter().map(|cell| format!("{0}{1}{0}", if cell.is_string { "\"" } else { "" }, cell.text));
        assert_eq!(length, parsed_length, "{row}");
        assert!(written.eq(values.into_iter().map(|value| &text[value])), "{row}");
        true
    }

    #[test]
    fn every_edit_of_a_row_is_declined_or_read_as_the_parser_reads_it() {
        assert!(cuts_as_the_parser(ROW));
        for (at, letter) in ROW.char_indices() {
            let (before, after) = (&ROW[..at], &ROW[at + letter.len_utf8()..]);
            cuts_as_the_parser(&format!("{before}{after}"));
            for other in ('\0'..='\u{7f}').chain(['é', '€']) {
                cuts_as_the_parser(&format!("{before}{other}{after}"));
                cuts_as_the_parser(&format!("{before}{other}{letter}{after}"));
            }
        }
    }
}
