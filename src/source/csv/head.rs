//! Finds how a file is laid out: its delimiter, its column names, and where its rows start and end.
//!
//! Whatever is passed over or assumed without an option saying so is reported in a notice.

use std::io::Read;
use std::ops::{ControlFlow, Range};

use super::blocks::CsvFile;
use super::tokenizer::{split, unclosed_quote};
use super::{Csv, foot};
use crate::error::{Error, SqlState};
use crate::source::cells::block::Dialect;
use crate::source::cells::format::Outline;
use crate::source::cells::input::{Fault, Input};
use crate::source::cells::layout::{self, Row, SAMPLE_ROWS, count_titles, distinct_names};

/// In order of preference. Commas are the likeliest to occur inside values.
const DELIMITERS: [u8; 4] = *b"\t;|,";
const HEAD_BYTES: u64 = 256 << 10;

/// The first rows, as one delimiter splits them.
struct Trial<'a> {
    dialect: Dialect,
    rows: Vec<Row<'a>>,
    spans: Vec<Range<usize>>,
    /// How many of the rows stand above the table.
    titles: usize,
}

pub fn read(input: &Input, options: &Csv) -> Result<(Outline, CsvFile), Fault> {
    let mut offset = start_of_line(input, options.skip.unwrap_or(0))?;
    let mut buffer = Vec::new();
    if (input.text_from(offset)?.take(HEAD_BYTES).read_to_end(&mut buffer)? as u64) < HEAD_BYTES {
        buffer.push(b'\n');
    }
    let (text, stated) = strip_preamble(&buffer);
    offset += (buffer.len() - text.len()) as u64;

    let trial = |delimiter| Trial::new(text, delimiter, options);
    let Trial { dialect, rows, spans, titles } = match options.delimiter.or(stated) {
        Some(delimiter) => trial(delimiter),
        None => (DELIMITERS.into_iter().rev().filter(|&delimiter| Some(delimiter) != options.quote).map(trial))
            .filter(|trial| trial.agreement() > 0)
            .max_by_key(Trial::agreement)
            .unwrap_or_else(|| trial(b',')),
    };
    let Some(first) = rows.get(titles) else {
        check_empty(text, dialect, offset)?;
        return Ok((Outline::default(), CsvFile { dialect, named: 0 }));
    };
    let span = &spans[titles];
    Fault::unless_utf8(&text[..span.end], offset)?;

    let mut notices = Vec::new();
    if titles > 0 {
        notices.push(format!("skipped {titles} title row(s) above the header; set skip to choose otherwise"));
    }
    let has_header = options.header.unwrap_or_else(|| layout::has_header(first, rows.get(titles + 1), &mut notices));
    if has_header {
        notices.extend(layout::second_header_notice(&rows[titles + 1..], "skip"));
    }
    let labels: Vec<String> =
        first.cells.iter().map(|cell| if has_header { label(cell, dialect) } else { String::new() }).collect();
    let start = offset + (if has_header { span.end } else { span.start }) as u64;
    let file = CsvFile { dialect, named: first.used() };
    let end = match options.skip_footer {
        Some(count) => foot::before_last_rows(input, start, dialect, count)?,
        None => foot::before_notes(input, start, &file, &mut notices)?,
    };
    let outline = Outline {
        names: distinct_names(&labels),
        named: file.named,
        data: start..end.unwrap_or(input.end()),
        is_splittable: input.is_seekable,
        has_semicolons: dialect.delimiter == b';',
        notices,
    };
    Ok((outline, file))
}

impl<'a> Trial<'a> {
    fn new(text: &'a [u8], delimiter: u8, options: &Csv) -> Self {
        let finds_titles = options.skip.is_none() && options.header != Some(false);
        let attempt = |is_padded| {
            let dialect = Dialect { delimiter, quote: options.quote, is_padded, is_typed: false };
            let (rows, spans) = first_rows(text, dialect);
            Self { dialect, titles: if finds_titles { count_titles(&rows) } else { 0 }, rows, spans }
        };
        let plain = attempt(false);
        let is_padded = plain.rows.get(plain.titles).is_some_and(|header| {
            header.used() > 1 && header.cells[1..header.used()].iter().all(|cell| cell.starts_with(b" "))
        });
        if is_padded { attempt(true) } else { plain }
    }

    /// How many rows have the header's number of fields, if the delimiter splits the header at all.
    fn agreement(&self) -> usize {
        match &self.rows[self.titles..] {
            rows @ [header, ..] if header.cells.len() > 1 => {
                rows.iter().filter(|row| row.cells.len() >= header.used() && row.used() <= header.cells.len()).count()
            }
            _ => 0,
        }
    }
}

/// Takes off a byte order mark and Excel's `sep=;` line, and returns the delimiter which that states.
fn strip_preamble(text: &[u8]) -> (&[u8], Option<u8>) {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let (line, rest) = text.split_at(memchr::memchr2(b'\n', b'\r', text).unwrap_or(0));
    match line {
        [b's', b'e', b'p', b'=', delimiter] | [b'"', b's', b'e', b'p', b'=', delimiter, b'"']
            if delimiter.is_ascii() =>
        {
            (rest, Some(*delimiter))
        }
        _ => (text, None),
    }
}

/// The first rows that are not blank, and where each lies.
pub fn first_rows(text: &[u8], dialect: Dialect) -> (Vec<Row<'_>>, Vec<Range<usize>>) {
    let (mut rows, mut spans, mut follows_blank) = (Vec::new(), Vec::new(), false);
    split(text, dialect, &mut Vec::new(), |bounds| {
        let span = bounds[0] as usize..bounds[bounds.len() - 1] as usize;
        if dialect.is_blank(&text[span.clone()]) {
            let ends_crlf = span.len() == 1 && text[..span.end].ends_with(b"\r\n");
            follows_blank |= !ends_crlf;
        } else {
            let cells = bounds.windows(2).map(|cell| dialect.unquote(&text[cell[0] as usize..cell[1] as usize - 1]).0);
            rows.push(Row { cells: cells.collect(), follows_blank: std::mem::take(&mut follows_blank) });
            spans.push(span);
        }
        bounds.clear();
        if rows.len() < SAMPLE_ROWS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    (rows, spans)
}

fn label(cell: &[u8], dialect: Dialect) -> String {
    let label = String::from_utf8_lossy(cell.trim_ascii());
    match dialect.quote.map(|quote| char::from(quote).to_string()) {
        Some(quote) => label.replace(&quote.repeat(2), &quote),
        None => label.into_owned(),
    }
}

/// Explains why text that is not blank has no first row.
fn check_empty(text: &[u8], dialect: Dialect, offset: u64) -> Result<(), Fault> {
    let quoting = split(text, dialect, &mut Vec::new(), |_| ControlFlow::Continue(()));
    if let Some(quote) = quoting.malformed.or(quoting.open) {
        return Err(Fault::at(offset + quote as u64, unclosed_quote()));
    }
    if !text.ends_with(b"\n") || text.len() as u64 >= HEAD_BYTES {
        let message = format!("no header ends within the first {} KiB", HEAD_BYTES >> 10);
        return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message).into());
    }
    Ok(())
}

/// Where the line after the first `skipped` starts, or the text ends.
fn start_of_line(input: &Input, mut skipped: u64) -> Result<u64, Fault> {
    if skipped == 0 {
        return Ok(0);
    }
    let mut end = 0;
    let start = input.lines(0, |line| {
        end = line.end;
        let Some(left) = skipped.checked_sub(1) else { return ControlFlow::Break(line.start) };
        skipped = left;
        ControlFlow::Continue(())
    })?;
    Ok(start.unwrap_or(end))
}
