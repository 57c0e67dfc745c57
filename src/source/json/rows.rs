//! Reads a stretch of a JSON file as blocks of rows. A row belongs to the stretch in which it starts.

use std::ops::Range;

use super::record::{Keys, Record, invalid, reason};
use super::shape::Shape;
use crate::source::cells::block::{BLOCK_BYTES, Block, Grid, MAX_ROW_BYTES, row_too_long};
use crate::source::cells::format::Rows;
use crate::source::cells::input::{Fault, Feed};

/// What may come next.
#[derive(Clone, Copy, PartialEq)]
pub enum Expected {
    /// A row that is in no array.
    Line,
    FirstElement,
    Element,
    Comma,
    Nothing,
}

pub struct Records {
    feed: Feed,
    /// What has been read from the parser's offset on.
    carried: Vec<u8>,
    parser: Parser,
    known_columns: usize,
}

struct Parser {
    offset: u64,
    end: u64,
    expected: Expected,
    keys: Keys,
    shape: Shape,
    is_at_start_of_line: bool,
    /// Some line is not a row, so the file cannot be split at just any line.
    is_irregular: bool,
    /// A row starts at `offset`, and belongs to the next stretch.
    is_past_end: bool,
}

impl Records {
    pub fn new(feed: Feed, stretch: Range<u64>, expected: Expected, names: &[String]) -> Self {
        let parser = Parser {
            offset: stretch.start,
            end: stretch.end,
            expected,
            keys: Keys::new(names),
            shape: Shape::default(),
            is_at_start_of_line: true,
            is_irregular: false,
            is_past_end: false,
        };
        Self { feed, carried: Vec::new(), parser, known_columns: names.len() }
    }
}

impl Rows for Records {
    fn next_block(&mut self) -> Result<Option<Block>, Fault> {
        let left = usize::try_from(self.parser.end.saturating_sub(self.parser.offset)).unwrap_or(usize::MAX);
        let mut wanted = left.saturating_add(4096).min(BLOCK_BYTES);
        while !self.parser.is_past_end && !self.is_at_end_of_file() {
            self.feed.fill(&mut self.carried, wanted)?;
            // Stopping at one of these splits neither a character nor a number.
            let last = self.carried.iter().rposition(|byte| matches!(byte, b'\n' | b',' | b'}' | b']'));
            let text = Fault::unless_utf8(&self.carried[..last.map_or(0, |last| last + 1)], self.parser.offset)?;
            let mut grid = Grid::new(self.parser.keys.names.len());
            let length = self.parser.parse(text, self.feed.is_exhausted, &mut grid)?;
            if length > 0 || self.parser.is_past_end {
                self.carried.drain(..length);
                self.parser.offset += length as u64;
                return Ok(Some(Block { is_irregular: self.parser.is_irregular, ..grid.finish() }));
            }
            if self.carried.len() >= MAX_ROW_BYTES {
                let hint = "Save the rows as one array, or one to a line, without an object around them.";
                return Err(Fault::at(self.parser.offset, row_too_long().hint(hint)));
            }
            wanted = self.carried.len() * 2;
        }
        Ok(None)
    }

    fn offset(&self) -> u64 {
        self.parser.offset
    }

    fn is_at_end_of_file(&self) -> bool {
        self.feed.is_exhausted && self.carried.is_empty()
    }

    fn new_names(&self) -> Vec<String> {
        self.parser.keys.names[self.known_columns..].to_vec()
    }
}

impl Parser {
    /// Moves whole rows from `text` to the grid, and returns how much of the text that took.
    fn parse(&mut self, text: &str, ends_file: bool, grid: &mut Grid) -> Result<usize, Fault> {
        let (mut rest, mut row, mut values) = (text, Vec::new(), Vec::new());
        loop {
            let gap = rest.len() - rest.trim_ascii_start().len();
            if gap > 0 {
                self.is_at_start_of_line = rest.as_bytes()[gap - 1] == b'\n';
                rest = &rest[gap..];
            }
            let taken = text.len() - rest.len();
            let place = self.offset + taken as u64;
            let (expected, length) = match (self.expected, rest.as_bytes().first()) {
                (Expected::Line | Expected::Nothing, None) => return Ok(taken),
                (_, None) if !ends_file => return Ok(taken),
                (_, None) => {
                    let error = invalid("the file ends before its array does", "").detail("It may be cut short.");
                    return Err(error.into());
                }
                (Expected::FirstElement | Expected::Comma, Some(b']')) => (Expected::Nothing, 1),
                (Expected::Comma, Some(b',')) => (Expected::Element, 1),
                (Expected::Comma, _) => return Err(Fault::at(place, invalid("expected `,` or `]`", rest))),
                (Expected::Nothing, _) => return Err(Fault::at(place, invalid("text follows the array", rest))),
                (expected, _) => {
                    let is_line = expected == Expected::Line;
                    self.is_irregular |= is_line && !self.is_at_start_of_line;
                    self.is_past_end = place >= self.end;
                    if self.is_past_end || grid.is_full() {
                        return Ok(taken);
                    }
                    let length = if let Some(length) = self.shape.cut(rest.as_bytes(), &mut values) {
                        grid.push_written(place, rest.as_bytes(), &values);
                        length
                    } else {
                        let (record, length) = match Record::parse(rest) {
                            Ok(parsed) => parsed,
                            Err(error) if error.is_eof() && !ends_file => return Ok(taken),
                            Err(error) => return Err(Fault::at(place, invalid(&reason(&error), rest))),
                        };
                        record.spread(&mut self.keys, &mut row).map_err(|error| Fault::at(place, error))?;
                        self.shape.learn(&self.keys.names);
                        grid.push(place, row.drain(..));
                        let written = &rest.as_bytes()[..length];
                        self.is_irregular |= is_line && memchr::memchr2(b'\n', b'\r', written).is_some();
                        length
                    };
                    (if is_line { Expected::Line } else { Expected::Comma }, length)
                }
            };
            (self.expected, self.is_at_start_of_line) = (expected, false);
            rest = &rest[length..];
        }
    }
}
