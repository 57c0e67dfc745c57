//! Finds where cells and rows end, 64 bytes at a time.
//!
//! A quote opens only at the start of a cell, so the inch mark in `5" disk` is plain text.
//! CR and LF each end a row; callers drop the empty row between the two of a CRLF.

use std::ops::ControlFlow;

use crate::error::{Error, SqlState};
use crate::source::cells::block::Dialect;

/// What the quotes in some text were like.
#[derive(Default)]
pub struct Quoting {
    /// Where the cell starts whose quote is open at the end.
    pub open: Option<usize>,
    /// Where the cell starts that goes on after its closing quote. Splitting stopped there.
    pub malformed: Option<usize>,
    /// Some cell has a doubled quote.
    pub has_escapes: bool,
    /// Some cell holds a line break or a stray quote, so a line's start may not be a row's.
    pub is_irregular: bool,
    /// The last pair of quotes.
    closed: Option<(usize, usize)>,
}

/// Splits text that starts with a row.
///
/// For each row, `bounds` gains the row's start and then the offset past each cell's separator.
/// Then `end_row` is called, and may edit them. Those of an unfinished row are left at the end.
#[inline]
pub fn split(
    text: &[u8],
    dialect: Dialect,
    bounds: &mut Vec<u32>,
    mut end_row: impl FnMut(&mut Vec<u32>) -> ControlFlow<()>,
) -> Quoting {
    let mut quoting = Quoting::default();
    let (chunks, rest) = text.as_chunks::<64>();
    // 0xFF is not ASCII, so it is never a delimiter or a quote.
    let mut last = [0xFF; 64];
    last[..rest.len()].copy_from_slice(rest);
    bounds.push(0);
    for index in 0..=chunks.len() {
        let (chunk, base) = (chunks.get(index).unwrap_or(&last), index * 64);
        let breaks = find(chunk, b'\n') | find(chunk, b'\r');
        let mut separators = find(chunk, dialect.delimiter) | breaks;
        let quotes = dialect.quote.map_or(0, |quote| find(chunk, quote));
        if quotes != 0 || quoting.open.is_some() {
            let inside = quoting.follow(text, base, quotes, dialect);
            quoting.is_irregular |= breaks & inside != 0;
            separators &= !inside;
        }
        while separators != 0 {
            let bit = separators.trailing_zeros();
            separators &= separators - 1;
            let next = base as u32 + bit + 1;
            bounds.push(next);
            if (breaks >> bit) & 1 != 0 {
                if end_row(bounds).is_break() {
                    return Quoting { open: None, malformed: None, ..quoting };
                }
                bounds.push(next);
            }
        }
        if quoting.malformed.is_some() {
            break;
        }
    }
    quoting
}

impl Quoting {
    /// Follows the quotes of the chunk at `base`, and returns the mask of the bytes inside them.
    #[inline]
    fn follow(&mut self, text: &[u8], base: usize, mut quotes: u64, dialect: Dialect) -> u64 {
        let mut inside = if self.open.is_some() { u64::MAX } else { 0 };
        while quotes != 0 {
            let bit = quotes.trailing_zeros();
            quotes &= quotes - 1;
            let at = base + bit as usize;
            if let Some(opened) = self.open {
                if text.get(at + 1) != Some(&text[at]) && !dialect.is_edge(text[at + 1..].iter(), true) {
                    self.malformed = Some(opened);
                    break;
                }
                (self.open, self.closed) = (None, Some((opened, at)));
            } else if let Some((opened, _)) = self.closed.filter(|&(_, closed)| closed + 1 == at) {
                (self.open, self.has_escapes) = (Some(opened), true);
            } else if dialect.is_edge(text[..at].iter().rev(), dialect.is_padded) {
                self.open = Some(at);
            } else {
                self.is_irregular = true;
                continue;
            }
            inside ^= u64::MAX << bit;
        }
        inside
    }
}

impl Dialect {
    /// Whether a run of cells holds no value.
    #[inline]
    pub fn is_blank(self, cells: &[u8]) -> bool {
        cells.iter().all(|&byte| byte == self.delimiter || byte.is_ascii_whitespace() || Some(byte) == self.quote)
            && cells.split(|&byte| byte == self.delimiter).all(|cell| self.unquote(cell).0.trim_ascii().is_empty())
    }

    /// Whether the cell ends before any of `bytes`.
    #[inline]
    fn is_edge<'a>(self, mut bytes: impl Iterator<Item = &'a u8>, past_spaces: bool) -> bool {
        let next = bytes.find(|&&byte| !past_spaces || byte != b' ' || byte == self.delimiter);
        next.is_none_or(|&byte| byte == self.delimiter || byte == b'\n' || byte == b'\r')
    }
}

pub fn unclosed_quote() -> Error {
    Error::new(SqlState::BAD_COPY_FILE_FORMAT, "unterminated CSV quoted field")
        .detail("A quoted field must end in a quote, and a quote inside it must be doubled.")
        .hint("If quotes are ordinary characters in this file, use quote => ''.")
}

/// The mask of the bytes that equal `byte`.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn find(chunk: &[u8; 64], byte: u8) -> u64 {
    use std::arch::x86_64::{_mm_cmpeq_epi8, _mm_loadu_si128, _mm_movemask_epi8, _mm_set1_epi8};
    let mut mask = 0;
    for (index, lane) in chunk.as_chunks::<16>().0.iter().enumerate() {
        // SAFETY: every x86-64 has SSE2, and the unaligned load reads exactly the 16 bytes of `lane`.
        let found = unsafe {
            _mm_movemask_epi8(_mm_cmpeq_epi8(_mm_loadu_si128(lane.as_ptr().cast()), _mm_set1_epi8(byte as i8)))
        };
        mask |= u64::from(found as u16) << (index * 16);
    }
    mask
}

/// The mask of the bytes that equal `byte`.
#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn find(chunk: &[u8; 64], byte: u8) -> u64 {
    // The comparison is vectorized, and a multiplication gathers each eight results into a byte.
    let found = chunk.map(|other| u8::from(other == byte));
    let gather = |lane: &[u8; 8]| u64::from_le_bytes(*lane).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    found.as_chunks::<8>().0.iter().rev().fold(0, |mask, lane| (mask << 8) | gather(lane))
}

#[cfg(test)]
mod tests {
    use super::*;

    const DIALECT: Dialect = Dialect { delimiter: b',', quote: Some(b'"'), is_padded: false, is_typed: false };

    fn rows(text: &str) -> (Vec<Vec<&str>>, Quoting) {
        let mut rows: Vec<Vec<&str>> = Vec::new();
        let quoting = split(text.as_bytes(), DIALECT, &mut Vec::new(), |bounds| {
            rows.push(bounds.windows(2).map(|cell| &text[cell[0] as usize..cell[1] as usize - 1]).collect());
            bounds.clear();
            ControlFlow::Continue(())
        });
        (rows, quoting)
    }

    #[test]
    fn quotes_hold_at_every_chunk_boundary() {
        for length in 0..140 {
            let first = "x".repeat(length);
            let text = format!("{first},\"a,\"\"\nb\",5\" disk\n\"\",z\n");
            let (rows, quoting) = rows(&text);
            assert_eq!(rows, [vec![first.as_str(), "\"a,\"\"\nb\"", "5\" disk"], vec!["\"\"", "z"]]);
            assert!(quoting.has_escapes && quoting.is_irregular && quoting.open.is_none());
        }
    }

    #[test]
    fn an_unclosed_quote_is_found_where_it_opens() {
        assert_eq!(rows("a\n1,\"b\n2,c\n").1.open, Some(4));
        assert_eq!(rows("a\n1,\"b\n2,\"c\"\n").1.malformed, Some(4));
    }
}
