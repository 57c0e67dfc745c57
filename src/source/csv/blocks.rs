//! Reads a stretch of a file as blocks of whole rows, each valid UTF-8 and cut into cells.
//!
//! A row belongs to the stretch in which it starts. Blank rows are dropped, short ones are filled
//! with empty cells, and a value beyond the last column is an error.

use std::ops::{ControlFlow, Range};

use arrow::buffer::Buffer;

use super::tokenizer::{Quoting, split, unclosed_quote};
use crate::error::{Error, SqlState};
use crate::source::cells::block::{BLOCK_BYTES, Block, Dialect, MAX_ROW_BYTES, PADDING, Places, row_too_long};
use crate::source::cells::format::{Document, Rows};
use crate::source::cells::input::{Fault, Feed, Input};

/// Bounds a block's memory when its rows are much shorter than the header.
const MAX_BLOCK_CELLS: usize = 1 << 21;

pub struct CsvFile {
    pub dialect: Dialect,
    /// A row with fewer fields is short.
    pub named: usize,
}

struct Blocks {
    offset: u64,
    end: u64,
    feed: Feed,
    /// What has been read from `offset` on.
    carried: Vec<u8>,
    dialect: Dialect,
    width: usize,
    named: usize,
}

impl Document for CsvFile {
    fn rows(&self, input: &Input, stretch: Range<u64>, names: &[String]) -> Result<Box<dyn Rows>, Fault> {
        Ok(Box::new(Blocks {
            offset: stretch.start,
            end: stretch.end,
            feed: input.feed_from(stretch.start)?,
            carried: Vec::new(),
            dialect: self.dialect,
            width: names.len(),
            named: self.named,
        }))
    }
}

impl Rows for Blocks {
    fn next_block(&mut self) -> Result<Option<Block>, Fault> {
        if self.offset >= self.end || self.is_at_end_of_file() {
            return Ok(None);
        }
        let left = usize::try_from(self.end - self.offset).unwrap_or(usize::MAX);
        // The last block takes the remainder too, and the rest of the row that crosses the end.
        let mut wanted = if left < BLOCK_BYTES * 3 / 2 { left + 4096 } else { BLOCK_BYTES };
        let mut text = std::mem::take(&mut self.carried);
        loop {
            self.feed.fill(&mut text, wanted)?;
            let (mut block, length, quoting) = self.cut(&text, left)?;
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
            if self.feed.is_exhausted || text.len() >= MAX_ROW_BYTES {
                return Err(match quoting.open {
                    Some(quote) => Fault::at(self.offset + quote as u64, unclosed_quote()),
                    None => Fault::at(self.offset, row_too_long()),
                });
            }
            wanted = text.len() * 2;
        }
    }

    fn offset(&self) -> u64 {
        self.offset
    }

    fn is_at_end_of_file(&self) -> bool {
        self.feed.is_exhausted && self.carried.is_empty()
    }
}

impl Blocks {
    /// Cuts the whole rows that start before `limit`. Returns them, still without text, and their length.
    fn cut(&self, text: &[u8], limit: usize) -> Result<(Block, usize, Quoting), Fault> {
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
        let block = Block {
            text: Buffer::default(),
            dialect,
            rows: kept / stride,
            width: self.width,
            bounds,
            places: Places::From(self.offset),
            short_rows,
            has_escapes: quoting.has_escapes,
            is_irregular: quoting.is_irregular || short_rows > 0,
            notices: Vec::new(),
        };
        Ok((block, length, quoting))
    }
}
