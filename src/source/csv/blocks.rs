//! Reads a stretch of a file as blocks of whole rows, each valid UTF-8 and cut into cells.
//!
//! A row belongs to the stretch in which it starts. Blank rows are dropped, short ones are filled
//! with empty cells, and a value beyond the last column is an error.

use std::io::Read;
use std::ops::{ControlFlow, Range};

use arrow::buffer::Buffer;

use super::head::Head;
use super::input::{Fault, Input, Text};
use super::tokenizer::{Dialect, Quoting, split, unclosed_quote};
use crate::error::{Error, SqlState};

/// Small enough to stay in a core's cache from the read to the conversion, and to make one batch.
pub const BLOCK_BYTES: usize = 1 << 20;
/// Sixteen bytes can be loaded from the start of any cell.
const PADDING: usize = 16;
/// Bounds a block's memory when its rows are much shorter than the header.
const MAX_BLOCK_CELLS: usize = 1 << 21;
const MAX_ROW_BYTES: usize = 64 << 20;
/// So many rows stay in the first-level cache while each of their columns is visited.
const TILE_ROWS: usize = 128;

pub struct Blocks {
    /// Where the next row starts.
    pub offset: u64,
    end: u64,
    text: Text,
    /// What has been read from `offset` on.
    carried: Vec<u8>,
    is_exhausted: bool,
    dialect: Dialect,
    width: usize,
    named: usize,
}

pub struct Block {
    pub text: Buffer,
    pub dialect: Dialect,
    pub rows: usize,
    pub short_rows: u64,
    pub quoting: Quoting,
    offset: u64,
    /// For each row, its start and then the offset past each cell's separator.
    bounds: Vec<u32>,
    stride: usize,
}

impl Blocks {
    /// `stretch` must start where a row does.
    pub fn new(input: &Input, head: &Head, stretch: Range<u64>) -> Result<Self, Fault> {
        Ok(Self {
            offset: stretch.start,
            end: stretch.end,
            text: input.text_from(stretch.start)?,
            carried: Vec::new(),
            is_exhausted: false,
            dialect: head.dialect,
            width: head.names.len(),
            named: head.named,
        })
    }

    /// Starts at the first line in `stretch`, which is a row unless a quoted cell spans it.
    pub fn from_next_line(input: &Input, head: &Head, mut stretch: Range<u64>) -> Result<Self, Fault> {
        if stretch.start > head.data.start {
            let next_line = input.lines(stretch.start - 1, |line| ControlFlow::Break(line.end + 1))?;
            stretch.start = next_line.unwrap_or(stretch.end);
        }
        Self::new(input, head, stretch)
    }

    /// Whether the file has no more text.
    pub fn is_at_end_of_file(&self) -> bool {
        self.is_exhausted && self.carried.is_empty()
    }

    pub fn next_block(&mut self) -> Result<Option<Block>, Fault> {
        if self.offset >= self.end || self.is_at_end_of_file() {
            return Ok(None);
        }
        let left = usize::try_from(self.end - self.offset).unwrap_or(usize::MAX);
        // The last block takes the remainder too, and the rest of the row that crosses the end.
        let mut wanted = if left < BLOCK_BYTES * 3 / 2 { left + 4096 } else { BLOCK_BYTES };
        let mut text = std::mem::take(&mut self.carried);
        loop {
            self.fill(&mut text, wanted)?;
            let (mut block, length) = self.cut(&text, left)?;
            if length > 0 {
                Fault::unless_utf8(&text[..length], self.offset)?;
                self.offset += length as u64;
                self.carried = text[length..].to_vec();
                text.truncate(length);
                text.extend([0; PADDING]);
                if text.len() < text.capacity() / 2 {
                    text.shrink_to_fit();
                }
                block.text = Buffer::from_vec(text);
                return Ok(Some(block));
            }
            if self.is_exhausted || text.len() >= MAX_ROW_BYTES {
                let message = format!("row is longer than {} MiB", MAX_ROW_BYTES >> 20);
                return Err(match block.quoting.open {
                    Some(quote) => Fault::at(self.offset + quote as u64, unclosed_quote()),
                    None => Fault::at(self.offset, Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message)),
                });
            }
            wanted = text.len() * 2;
        }
    }

    fn fill(&mut self, text: &mut Vec<u8>, wanted: usize) -> Result<(), Fault> {
        if !self.is_exhausted {
            let missing = wanted.saturating_sub(text.len());
            text.reserve_exact(missing + PADDING);
            if self.text.by_ref().take(missing as u64).read_to_end(text)? < missing {
                self.is_exhausted = true;
                // The last row may lack a line break.
                text.push(b'\n');
            }
        }
        Ok(())
    }

    /// Cuts the whole rows that start before `limit`. Returns them, still without text, and their length.
    fn cut(&self, text: &[u8], limit: usize) -> Result<(Block, usize), Fault> {
        let (dialect, stride) = (self.dialect, self.width + 1);
        let mut bounds = Vec::with_capacity(text.len() / 6);
        let (mut kept, mut length, mut short_rows, mut too_wide) = (0_usize, 0_usize, 0_u64, None);
        let quoting = split(text, dialect, &mut bounds, |bounds| {
            let (start, end) = (bounds[kept] as usize, bounds[bounds.len() - 1]);
            let fields = bounds.len() - kept - 1;
            length = end as usize;
            // In a file of one column, `""` is how writers tell a missing value from a blank line.
            let is_lone_value = || self.width == 1 && Some(text[start]) == dialect.quote;
            if length - start == 1 || (dialect.is_blank(&text[start..length]) && !is_lone_value()) {
                bounds.truncate(kept);
            } else {
                if fields > self.width && !dialect.is_blank(&text[bounds[kept + self.width] as usize..length]) {
                    too_wide = Some((start, fields));
                    return ControlFlow::Break(());
                }
                short_rows += u64::from(fields < self.named);
                kept += stride;
                bounds.resize(kept, end);
            }
            if length < limit && kept < MAX_BLOCK_CELLS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        if let Some((start, fields)) = too_wide {
            let error = Error::new(SqlState::BAD_COPY_FILE_FORMAT, "extra data after last expected column")
                .detail(format!("The row has {fields} fields, and the file has {} columns.", self.width))
                .hint(format!(
                    "Quote values that hold {:?}, or set delim, skip or skip_footer.",
                    char::from(dialect.delimiter)
                ));
            return Err(Fault::at(self.offset + start as u64, error));
        }
        if let Some(quote) = quoting.malformed {
            return Err(Fault::at(self.offset + quote as u64, unclosed_quote()));
        }
        let (text, rows, offset) = (Buffer::default(), kept / stride, self.offset);
        Ok((Block { text, dialect, rows, short_rows, quoting, offset, bounds, stride }, length))
    }
}

impl Block {
    /// The rows, in runs that are best taken column by column.
    pub fn tiles(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.rows).step_by(TILE_ROWS).map(|start| start..self.rows.min(start + TILE_ROWS))
    }

    /// The cells of one column as they are written, quotes and all.
    #[inline]
    pub fn cells(&self, column: usize, rows: Range<usize>) -> impl Iterator<Item = &[u8]> {
        let text = self.text.as_slice();
        self.bounds[rows.start * self.stride..rows.end * self.stride].chunks_exact(self.stride).map(move |row| {
            let start = row[column] as usize;
            &text[start..start.max(row[column + 1] as usize - 1)]
        })
    }

    /// Where in the file a row starts.
    pub fn offset_of(&self, row: usize) -> u64 {
        self.offset + u64::from(self.bounds[row * self.stride])
    }

    /// Whether the block has something that only a whole pass over its file deals with.
    pub fn is_irregular(&self) -> bool {
        self.quoting.is_irregular || self.short_rows > 0
    }
}
