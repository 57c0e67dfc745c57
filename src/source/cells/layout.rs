//! Tells a table from what people write around it: titles above, and notes or totals below.
//!
//! A row is passed over only on clear signs, and the caller says so in a notice.

use std::collections::HashSet;

use super::evidence::is_number_or_date;
use super::number::Marks;

/// How many rows are looked at, at each end of a file.
pub const SAMPLE_ROWS: usize = 50;
const MAX_FOOTER_ROWS: usize = 20;
const TOTALS: [&str; 9] =
    ["total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale", "total général"];
const NOTE_OPENINGS: [&str; 8] = ["*", "#", "(", "©", "copyright ", "exported ", "generated ", "printed "];
const SENTENCE_WORDS: usize = 8;
/// The rows may have been rounded one by one.
const TOTAL_TOLERANCE: f64 = 0.005;

/// A row that is not blank.
pub struct Row<'a> {
    pub cells: Vec<&'a [u8]>,
    pub follows_blank: bool,
}

impl Row<'_> {
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim_ascii().is_empty()).count()
    }

    /// The number of cells up to the last that is filled.
    pub fn used(&self) -> usize {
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

    pub fn has_values(&self) -> bool {
        self.cells.iter().any(|cell| is_number_or_date(cell))
    }

    fn cell(&self, column: usize) -> &[u8] {
        self.cells.get(column).map(|cell| cell.trim_ascii()).unwrap_or_default()
    }

    /// The cells that are filled, with their columns.
    fn entries(&self) -> impl Iterator<Item = (usize, &[u8])> {
        self.cells.iter().map(|cell| cell.trim_ascii()).enumerate().filter(|(_, cell)| !cell.is_empty())
    }

    /// The first cell that is filled, in lower case.
    fn label(&self) -> String {
        self.entries().next().map(|(_, cell)| String::from_utf8_lossy(cell).to_lowercase()).unwrap_or_default()
    }

    /// As in `Total,,12,7.5`.
    fn is_labelled_total(&self) -> bool {
        self.filled() > 1
            && TOTALS.contains(&self.label().trim_end_matches([':', ' ']))
            && self.entries().skip(1).all(|(_, cell)| is_number_or_date(cell))
    }

    /// As in `Source: census` or `* provisional`.
    fn is_labelled_note(&self) -> bool {
        let label = self.label();
        label.split(' ').next().is_some_and(|word| word.ends_with(':'))
            || (label.contains(' ') && NOTE_OPENINGS.iter().any(|opening| label.starts_with(opening)))
    }

    /// Whether it has only a few words, where a row of the table has `width` cells.
    fn is_aside(&self, width: usize) -> bool {
        self.filled() * 2 <= width && (!self.has_values() || self.is_labelled_note())
    }

    /// Whether one of its numbers is the sum of `rows`, or exceeds it if they are only some of the table's.
    fn adds_up(&self, rows: &[Self], is_whole: bool) -> bool {
        let spellings = [(b'.', b','), (b',', b'.')].map(|(decimal, other)| Marks { decimal, thousands: Some(other) });
        let is_sum = |column: usize, cell: &[u8], marks: &Marks| {
            let sum: f64 = rows.iter().filter_map(|row| marks.double(row.cell(column))).sum();
            let fits =
                |total: f64| if is_whole { (total / sum - 1.0).abs() < TOTAL_TOLERANCE } else { total / sum > 1.0 };
            sum != 0.0 && marks.double(cell).is_some_and(fits)
        };
        self.entries().any(|(column, cell)| spellings.iter().any(|marks| is_sum(column, cell, marks)))
    }
}

/// Counts the rows above the header: lone cells, remarks and prose, or narrow rows that a blank row sets apart.
///
/// A header that is merely narrower than its rows is no title, or its extra fields would pass unnoticed.
pub fn count_titles(rows: &[Row]) -> usize {
    let full = rows.iter().map(Row::filled).max().unwrap_or(0);
    let is_remark = |row: &Row| {
        let first = row.cells[0].trim_ascii();
        row.used() == 1 || (row.filled() == 1 && full > 2) || first.starts_with(b"# ") || first.ends_with(b":")
    };
    let narrow = rows.iter().take_while(|row| row.filled() < full).count();
    let is_header = |&index: &usize| {
        let (above, header) = (&rows[..index], &rows[index]);
        let set_apart = rows[..=index].iter().rposition(|row| row.follows_blank).unwrap_or(0);
        let names = header.cells.iter().filter(|cell| !cell.is_empty() && !is_number_or_date(cell)).count();
        let is_all_names = names == header.filled();
        let is_under_prose = index > 2
            && is_all_names
            && header.filled() == full
            && !above.iter().any(Row::has_values)
            && rows.get(index + 1).is_some_and(Row::has_values);
        (is_under_prose || above[set_apart..].iter().all(is_remark))
            && above.iter().all(|row| row.filled() < header.filled())
            && header.filled() * 2 > full
            && !above.iter().any(|row| row.is_data(Some(header)))
            && (is_all_names || (names > 0 && above.iter().all(|row| row.used() == 1) && full > 2))
            && rows.get(index + 1).is_some_and(|next| next.cells.len() > 1)
    };
    (1..=narrow.min(rows.len().saturating_sub(1))).find(is_header).unwrap_or(0)
}

/// Whether a table's first row holds its names.
pub fn has_header(first: &Row, next: Option<&Row>, notices: &mut Vec<String>) -> bool {
    let has_header = !first.is_data(next);
    if first.resembles(next) {
        notices.push(if has_header {
            "the header holds numbers or dates; set header => false if it is a row of data".to_owned()
        } else {
            "the first row looks like data; set header => true if it holds the column names".to_owned()
        });
    }
    has_header
}

/// A notice if the first of the `rows` under a header looks like more of it: names or units above columns of values.
pub fn second_header_notice(rows: &[Row], option: &str) -> Option<String> {
    let (first, later) = rows.split_first().filter(|(first, _)| !first.has_values())?;
    first.entries().any(|(column, _)| holds_values(later, column)).then(|| {
        format!(
            "the row under the header has text above numbers or dates, and is read as data; \
             if it holds names or units, set {option}"
        )
    })
}

fn filled_cells<'a>(rows: &'a [Row], column: usize) -> impl Iterator<Item = &'a [u8]> {
    rows.iter().map(move |row| row.cell(column)).filter(|cell| !cell.is_empty())
}

fn holds_values(rows: &[Row], column: usize) -> bool {
    filled_cells(rows, column).count() > 1 && filled_cells(rows, column).all(is_number_or_date)
}

/// Counts the notes and totals among the last `rows` of a table, which are all of its rows if `is_whole`.
pub fn count_footers(rows: &[Row], width: usize, is_whole: bool) -> usize {
    let may_close = |row: &&Row| row.is_aside(width) || row.is_labelled_total();
    let suspects = rows.iter().rev().take(MAX_FOOTER_ROWS).take_while(may_close).count();
    let (body, closing) = rows.split_at(rows.len() - suspects);
    if closing.is_empty() || body.len() < 2 {
        return 0;
    }
    // What also occurs among the rows is no sign of their end.
    let is_dense = !body.iter().any(|row| row.is_aside(width));
    let has_gaps = body[1..].iter().any(|row| row.follows_blank);
    let has_subtotals = body.iter().any(Row::is_labelled_total);
    let words = |cell: &[u8]| cell.split(|&byte| byte == b' ').count();
    let is_out_of_place = |(column, cell): (usize, &[u8])| {
        let is_sentence =
            words(cell) >= SENTENCE_WORDS && filled_cells(body, column).all(|other| words(other) * 2 < words(cell));
        is_dense && (is_sentence || (words(cell) > 1 && holds_values(body, column)))
    };
    let is_footer = |row: &Row| {
        let is_set_apart = row.follows_blank && !has_gaps;
        if row.is_labelled_total() {
            let stands_among_values = row.entries().next().is_some_and(|(column, _)| holds_values(body, column));
            !has_subtotals && (is_set_apart || stands_among_values || row.adds_up(body, is_whole))
        } else {
            is_set_apart || row.is_labelled_note() || row.entries().any(is_out_of_place)
        }
    };
    match closing.iter().position(is_footer) {
        // Prose that is scattered over the columns starts where the full rows end.
        Some(first)
            if !closing[first].follows_blank
                && closing[first].entries().any(|entry| entry.0 > 0 && is_out_of_place(entry)) =>
        {
            closing.len()
        }
        Some(first) => closing.len() - first,
        None => 0,
    }
}

/// A blank third label becomes `column3`, and a second `name` becomes `name_2`.
pub fn distinct_names(labels: &[String]) -> Vec<String> {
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
