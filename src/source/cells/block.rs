//! Some rows of a file as text, cut into cells. CSV is cut where it lies; other formats fill a [`Grid`].

use std::borrow::Cow;
use std::iter::repeat_n;
use std::ops::Range;

use arrow::buffer::Buffer;

use crate::error::{Error, SqlState};

/// Small enough to stay in a core's cache from the read to the conversion, and to make one batch.
pub const BLOCK_BYTES: usize = 1 << 20;
/// Sixteen bytes can be loaded from the start of any cell.
pub const PADDING: usize = 16;
pub const MAX_ROW_BYTES: usize = 64 << 20;
/// Bounds a grid's memory when most of its cells are blank.
const MAX_GRID_CELLS: usize = 1 << 18;
/// So many rows stay in the first-level cache while each of their columns is visited.
const TILE_ROWS: usize = 128;

/// How cells are written.
#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
    /// Spaces follow the delimiters, and are no part of the values.
    pub is_padded: bool,
    /// Strings are quoted and nothing else is, so `"12"` is no number.
    pub is_typed: bool,
}

pub struct Block {
    /// Valid UTF-8, and then [`PADDING`].
    pub text: Buffer,
    pub dialect: Dialect,
    pub rows: usize,
    pub width: usize,
    /// For each row, its start and then the offset past each cell's separator.
    pub bounds: Vec<u32>,
    pub places: Places,
    pub short_rows: u64,
    /// Some cell has a doubled quote.
    pub has_escapes: bool,
    /// It has something that only a whole pass over its file deals with.
    pub is_irregular: bool,
    pub notices: Vec<String>,
}

/// Where in its file a block's rows are.
pub enum Places {
    /// The text is the file's own, from this offset on.
    From(u64),
    Each(Vec<u64>),
}

/// A block in the making.
pub struct Grid {
    text: Vec<u8>,
    bounds: Vec<u32>,
    places: Vec<u64>,
    width: usize,
}

/// The default is a blank.
#[derive(Clone, Default)]
pub struct Cell<'a> {
    pub text: Cow<'a, str>,
    pub is_string: bool,
}

impl Block {
    /// The rows, in runs that are best taken column by column.
    pub fn tiles(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.rows).step_by(TILE_ROWS).map(|start| start..self.rows.min(start + TILE_ROWS))
    }

    /// The cells of one column as they are written, quotes and all.
    #[inline]
    pub fn cells(&self, column: usize, rows: Range<usize>) -> impl Iterator<Item = &[u8]> {
        let (text, stride) = (self.text.as_slice(), self.width + 1);
        self.bounds[rows.start * stride..rows.end * stride].chunks_exact(stride).map(move |row| {
            let start = row[column] as usize;
            &text[start..start.max(row[column + 1] as usize - 1)]
        })
    }

    pub fn place_of(&self, row: usize) -> u64 {
        match &self.places {
            Places::From(offset) => offset + u64::from(self.bounds[row * (self.width + 1)]),
            Places::Each(places) => places[row],
        }
    }
}

impl Dialect {
    /// A cell without its padding and quotes, and whether it had quotes. Doubled quotes stay doubled.
    #[inline]
    pub fn unquote(self, raw: &[u8]) -> (&[u8], bool) {
        let cell = if self.is_padded { raw.trim_ascii() } else { raw };
        if let [first, rest @ ..] = cell
            && Some(*first) == self.quote
            && let [inner @ .., last] = rest.trim_ascii_end()
            && last == first
        {
            return (inner, true);
        }
        (cell, false)
    }

    /// Appends the content of a quoted cell, with each doubled quote made single.
    pub fn unescape(self, cell: &[u8], out: &mut Vec<u8>) {
        let mut bytes = cell.iter();
        while let Some(&byte) = bytes.next() {
            out.push(byte);
            if Some(byte) == self.quote {
                bytes.next();
            }
        }
    }
}

impl Grid {
    const DIALECT: Dialect = Dialect { delimiter: b',', quote: Some(b'"'), is_padded: false, is_typed: true };

    pub fn new(width: usize) -> Self {
        // Every bound must follow a separator, also the first.
        Self { text: vec![Self::DIALECT.delimiter], bounds: Vec::new(), places: Vec::new(), width }
    }

    /// The length of the rows' text.
    pub fn bytes(&self) -> usize {
        self.text.len() - 1
    }

    pub fn is_full(&self) -> bool {
        self.text.len() >= BLOCK_BYTES || self.bounds.len() >= MAX_GRID_CELLS
    }

    /// Adds a row of any width. Quotes inside a string stay single, since the bounds tell where it ends.
    #[inline]
    pub fn push<'a>(&mut self, place: u64, cells: impl ExactSizeIterator<Item = Cell<'a>>) {
        self.push_with(place, cells, |text, cell| {
            text.extend(cell.is_string.then_some(b'"'));
            text.extend_from_slice(cell.text.as_bytes());
            text.extend(cell.is_string.then_some(b'"'));
        });
    }

    /// Adds a row whose cells stand in `source` as a grid writes them, with their quotes.
    #[inline]
    pub fn push_written(&mut self, place: u64, source: &[u8], cells: &[Range<usize>]) {
        self.push_with(place, cells.iter(), |text, cell| match source[cell.start..].first_chunk::<32>() {
            // A copy of fixed length needs no call.
            Some(chunk) if cell.len() <= chunk.len() => {
                let end = text.len() + cell.len();
                text.extend_from_slice(chunk);
                text.truncate(end);
            }
            _ => text.extend_from_slice(&source[cell.clone()]),
        });
    }

    #[inline]
    fn push_with<T>(&mut self, place: u64, cells: impl ExactSizeIterator<Item = T>, write: impl Fn(&mut Vec<u8>, T)) {
        if cells.len() > self.width {
            self.widen(cells.len());
        }
        self.places.push(place);
        self.bounds.push(self.text.len() as u32);
        for cell in cells {
            write(&mut self.text, cell);
            self.text.push(Self::DIALECT.delimiter);
            self.bounds.push(self.text.len() as u32);
        }
        self.bounds.resize(self.places.len() * (self.width + 1), self.text.len() as u32);
    }

    fn widen(&mut self, width: usize) {
        let old = std::mem::replace(&mut self.width, width);
        let rows = self.bounds.chunks_exact(old + 1);
        self.bounds = rows.flat_map(|row| row.iter().copied().chain(repeat_n(row[old], width - old))).collect();
    }

    pub fn finish(mut self) -> Block {
        self.text.extend([0; PADDING]);
        self.text.shrink_to_fit();
        Block {
            text: Buffer::from_vec(self.text),
            dialect: Self::DIALECT,
            rows: self.places.len(),
            width: self.width,
            bounds: self.bounds,
            places: Places::Each(self.places),
            short_rows: 0,
            has_escapes: false,
            is_irregular: false,
            notices: Vec::new(),
        }
    }
}

pub fn row_too_long() -> Error {
    Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, format!("row is longer than {} MiB", MAX_ROW_BYTES >> 20))
}

pub fn zero_character() -> Error {
    Error::new(SqlState::UNTRANSLATABLE_CHARACTER, "text cannot hold the character U+0000")
}
