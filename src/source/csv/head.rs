//! Finds how a file is laid out: its delimiter, its column names, and where its rows start and end.
//!
//! Whatever is passed over or assumed without an option saying so is reported in a notice.

use std::collections::{HashSet, VecDeque};
use std::io::Read;
use std::ops::{ControlFlow, Range};

use super::evidence::is_number_or_date;
use super::input::{Fault, Input};
use super::settings::Settings;
use super::tokenizer::{Dialect, split, unclosed_quote};
use crate::error::{Error, SqlState};

/// In order of preference. Commas are the likeliest to occur inside values.
const DELIMITERS: [u8; 4] = *b"\t;|,";
const HEAD_BYTES: u64 = 256 << 10;
const HEAD_ROWS: usize = 50;

pub struct Head {
    pub dialect: Dialect,
    /// One for each field, distinct even if case is ignored.
    pub names: Vec<String>,
    /// How many fields there are, not counting nameless ones after the last name.
    pub named: usize,
    /// Where rows start. It ends at `u64::MAX` if only reading can tell.
    pub data: Range<u64>,
    pub notices: Vec<String>,
}

/// A row that is not blank.
struct Row<'a> {
    cells: Vec<&'a [u8]>,
    span: Range<usize>,
    follows_blank: bool,
}

/// The first rows, as one delimiter splits them.
struct Trial<'a> {
    dialect: Dialect,
    rows: Vec<Row<'a>>,
    /// How many of the rows stand above the table.
    titles: usize,
}

impl Head {
    pub fn read(input: &Input, settings: &Settings) -> Result<Self, Fault> {
        let mut offset = start_of_line(input, settings.skip.unwrap_or(0))?;
        let mut buffer = Vec::new();
        if (input.text_from(offset)?.take(HEAD_BYTES).read_to_end(&mut buffer)? as u64) < HEAD_BYTES {
            buffer.push(b'\n');
        }
        let (text, stated) = strip_preamble(&buffer);
        offset += (buffer.len() - text.len()) as u64;

        let trial = |delimiter| Trial::new(text, delimiter, settings);
        let Trial { dialect, rows, titles } = match settings.delimiter.or(stated) {
            Some(delimiter) => trial(delimiter),
            None => (DELIMITERS.into_iter().rev().filter(|&delimiter| Some(delimiter) != settings.quote).map(trial))
                .filter(|trial| trial.agreement() > 0)
                .max_by_key(Trial::agreement)
                .unwrap_or_else(|| trial(b',')),
        };
        let Some(first) = rows.get(titles) else {
            check_empty(text, dialect, offset)?;
            return Ok(Self { dialect, names: Vec::new(), named: 0, data: 0..0, notices: Vec::new() });
        };
        Fault::unless_utf8(&text[..first.span.end], offset)?;

        let mut notices = Vec::new();
        if titles > 0 {
            notices.push(format!("skipped {titles} title row(s) above the header; set skip to choose otherwise"));
        }
        let has_header = settings.header.unwrap_or_else(|| !first.is_data(rows.get(titles + 1)));
        if settings.header.is_none() && first.resembles(rows.get(titles + 1)) {
            notices.push(if has_header {
                "the header holds numbers or dates; set header => false if it is a row of data".to_owned()
            } else {
                "the first row looks like data; set header => true if it holds the column names".to_owned()
            });
        }
        let labels: Vec<String> =
            first.cells.iter().map(|cell| if has_header { label(cell, dialect) } else { String::new() }).collect();
        let start = offset + (if has_header { first.span.end } else { first.span.start }) as u64;
        let data = start..end_of_data(input, start, settings.skip_footer)?;
        Ok(Self { dialect, names: distinct_names(&labels), named: first.used(), data, notices })
    }
}

impl<'a> Trial<'a> {
    fn new(text: &'a [u8], delimiter: u8, settings: &Settings) -> Self {
        let finds_titles = settings.skip.is_none() && settings.header != Some(false);
        let attempt = |is_padded| {
            let dialect = Dialect { delimiter, quote: settings.quote, is_padded };
            let rows = first_rows(text, dialect);
            Self { dialect, titles: if finds_titles { count_titles(&rows) } else { 0 }, rows }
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

impl Row<'_> {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim_ascii().is_empty()).count()
    }

    /// The number of cells up to the last that is filled.
    fn used(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.trim_ascii().is_empty()).map_or(0, |last| last + 1)
    }

    /// A row that starts with a word may well be the header of a wide table, as in `region,1,2,3`.
    fn is_data(&self, next: Option<&Self>) -> bool {
        self.cells.first().is_some_and(|cell| is_number_or_date(cell)) && self.resembles(next)
    }

    /// Whether it has numbers and dates just where the next row has. Years make good column names, though.
    fn resembles(&self, next: Option<&Self>) -> bool {
        let is_year = |cell: &[u8]| matches!(cell, [b'1', b'9', _, _] | [b'2', b'0', _, _]);
        let is_like = |next: &Self| {
            let alike =
                |(a, b): (&&[u8], &&[u8])| a.is_empty() || b.is_empty() || is_number_or_date(a) == is_number_or_date(b);
            self.cells.iter().zip(&next.cells).all(alike)
        };
        self.cells.iter().any(|cell| is_number_or_date(cell) && !is_year(cell)) && next.is_none_or(is_like)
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

fn first_rows(text: &[u8], dialect: Dialect) -> Vec<Row<'_>> {
    let (mut rows, mut follows_blank) = (Vec::new(), false);
    split(text, dialect, &mut Vec::new(), |bounds| {
        let span = bounds[0] as usize..bounds[bounds.len() - 1] as usize;
        if dialect.is_blank(&text[span.clone()]) {
            let ends_crlf = span.len() == 1 && text[..span.end].ends_with(b"\r\n");
            follows_blank |= !ends_crlf;
        } else {
            let cells = bounds.windows(2).map(|cell| dialect.unquote(&text[cell[0] as usize..cell[1] as usize - 1]).0);
            rows.push(Row { cells: cells.collect(), span, follows_blank: std::mem::take(&mut follows_blank) });
        }
        bounds.clear();
        if rows.len() < HEAD_ROWS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    rows
}

/// Counts the rows above the header: lone cells and remarks, or narrow rows that a blank row sets apart.
///
/// A header that is merely narrower than its rows is no title, or its extra fields would pass unnoticed.
fn count_titles(rows: &[Row]) -> usize {
    let full = rows.iter().map(Row::filled).max().unwrap_or(0);
    let is_remark = |row: &Row| {
        let first = row.cells[0].trim_ascii();
        row.used() == 1 || first.starts_with(b"# ") || first.ends_with(b":")
    };
    let narrow = rows.iter().take_while(|row| row.filled() < full).count();
    let is_header = |&index: &usize| {
        let (above, header) = (&rows[..index], &rows[index]);
        let set_apart = rows[..=index].iter().rposition(|row| row.follows_blank).unwrap_or(0);
        let names = header.cells.iter().filter(|cell| !cell.is_empty() && !is_number_or_date(cell)).count();
        let is_all_names = names == header.filled();
        above[set_apart..].iter().all(is_remark)
            && above.iter().all(|row| row.filled() < header.filled())
            && header.filled() * 2 > full
            && !above.iter().any(|row| row.is_data(Some(header)))
            && (is_all_names || (names > 0 && above.iter().all(|row| row.used() == 1) && full > 2))
            && rows.get(index + 1).is_some_and(|next| next.cells.len() > 1)
    };
    (1..=narrow.min(rows.len().saturating_sub(1))).find(is_header).unwrap_or(0)
}

fn label(cell: &[u8], dialect: Dialect) -> String {
    let label = String::from_utf8_lossy(cell.trim_ascii());
    match dialect.quote.map(|quote| char::from(quote).to_string()) {
        Some(quote) => label.replace(&quote.repeat(2), &quote),
        None => label.into_owned(),
    }
}

/// A blank third label becomes `column3`, and a second `name` becomes `name_2`.
fn distinct_names(labels: &[String]) -> Vec<String> {
    let written: HashSet<String> = labels.iter().map(|label| label.to_lowercase()).collect();
    let mut taken = HashSet::new();
    let name = |(index, label): (usize, &String)| {
        let stem = if label.is_empty() { format!("column{}", index + 1) } else { label.clone() };
        let (mut name, mut copy) = (stem.clone(), 1);
        while (name != *label && written.contains(&name.to_lowercase())) || !taken.insert(name.to_lowercase()) {
            copy += 1;
            name = format!("{stem}_{copy}");
        }
        name
    };
    labels.iter().enumerate().map(name).collect()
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

/// Where the last `footer` lines start, empty ones not counted.
fn end_of_data(input: &Input, start: u64, footer: u64) -> Result<u64, Fault> {
    if footer == 0 {
        return Ok(if input.is_seekable { input.meta.size } else { u64::MAX });
    }
    let tail = if input.is_seekable { input.meta.size.saturating_sub(footer.saturating_mul(1 << 20)) } else { 0 };
    let mut last_lines = VecDeque::new();
    input.lines::<()>(start.max(tail), |line| {
        if !line.is_empty() {
            if last_lines.len() as u64 == footer {
                last_lines.pop_front();
            }
            last_lines.push_back(line.start);
        }
        ControlFlow::Continue(())
    })?;
    Ok(last_lines.front().copied().unwrap_or(start))
}
