//! Finds where a file's rows end, by reading backwards from the end of its text.

use std::ops::ControlFlow;

use super::blocks::CsvFile;
use super::head::first_rows;
use super::tokenizer::split;
use crate::source::cells::block::Dialect;
use crate::source::cells::input::{Fault, Input};
use crate::source::cells::layout::{SAMPLE_ROWS, count_footers};

const TAIL_BYTES: usize = 32 << 10;
/// To reach the end of a compressed or encoded file takes a pass over it, which large exports are spared.
const MAX_DECODED_BYTES: u64 = 16 << 20;

/// Where the last `count` rows after `start` begin, empty lines not counted.
pub fn before_last_rows(input: &Input, start: u64, dialect: Dialect, count: u64) -> Result<Option<u64>, Fault> {
    let Some(before_last) = (count as usize).checked_sub(1) else { return Ok(None) };
    let mut length = TAIL_BYTES;
    loop {
        let (text, offset) = input.tail(start, length)?;
        let is_whole = offset == start;
        match row_starts(&text, dialect, is_whole, count as usize).get(before_last) {
            // Nearer the start of the text, a line may close a quote that opened out of sight.
            Some(&cut) if is_whole || cut >= text.len() / 2 => return Ok(Some(offset + cut as u64)),
            _ if is_whole => return Ok(Some(start)),
            _ => length *= 8,
        }
    }
}

/// Where the notes and totals under the table begin, if it has any.
pub fn before_notes(
    input: &Input,
    start: u64,
    file: &CsvFile,
    notices: &mut Vec<String>,
) -> Result<Option<u64>, Fault> {
    if !input.is_seekable && input.meta.size > MAX_DECODED_BYTES {
        return Ok(None);
    }
    let (text, offset) = input.tail(start, TAIL_BYTES)?;
    let starts = row_starts(&text, file.dialect, offset == start, SAMPLE_ROWS);
    let Some(&first) = starts.last() else { return Ok(None) };
    let text = &text[first..];
    let (rows, spans) = first_rows(text, file.dialect);
    // A malformed quote stops the splitting, and is for the scan to report.
    let is_filler = |&byte: &u8| byte == file.dialect.delimiter || byte.is_ascii_whitespace();
    if !spans.last().is_some_and(|last| text[last.end..].iter().all(is_filler)) {
        return Ok(None);
    }
    let count = count_footers(&rows, file.named, offset == start && starts.len() < SAMPLE_ROWS);
    if count == 0 {
        return Ok(None);
    }
    notices
        .push(format!("skipped {count} row(s) of notes or totals below the table; set skip_footer => 0 to keep them"));
    Ok(Some(offset + (first + spans[rows.len() - count].start) as u64))
}

/// Where up to `count` rows start, last first. `text` ends in a line break, and starts with a row if `is_whole`.
///
/// A note may misuse quotes, so lines are joined only where they make a well-formed row.
fn row_starts(text: &[u8], dialect: Dialect, is_whole: bool, count: usize) -> Vec<usize> {
    let has_odd_quotes =
        |line: &[u8]| dialect.quote.is_some_and(|quote| !memchr::memchr_iter(quote, line).count().is_multiple_of(2));
    let mut lines = (text.rsplit(|&byte| byte == b'\n' || byte == b'\r'))
        .map(|line| (line.as_ptr().addr() - text.as_ptr().addr(), line))
        .filter(|&(start, line)| !line.is_empty() && (is_whole || start > 0));
    let mut starts = Vec::new();
    while starts.len() < count
        && let Some((mut start, line)) = lines.next()
    {
        let mut earlier = lines.clone();
        if has_odd_quotes(line)
            && let Some((opening, _)) = earlier.find(|&(_, line)| has_odd_quotes(line))
            && is_one_row(&text[opening..=start + line.len()], dialect)
        {
            (start, lines) = (opening, earlier);
        }
        starts.push(start);
    }
    starts
}

fn is_one_row(text: &[u8], dialect: Dialect) -> bool {
    let mut end = 0;
    split(text, dialect, &mut Vec::new(), |bounds| {
        end = bounds[bounds.len() - 1] as usize;
        ControlFlow::Break(())
    });
    end == text.len()
}
