//! One row of a sheet, with each value spelled so that reading it back changes nothing.

use std::ops::Range;

use calamine::{DataRef, ExcelDateTime};

use crate::source::cells::block::Cell;
use crate::source::cells::layout::Row;

/// Below this, every whole number is a double.
const EXACT_INTEGERS: f64 = (1_u64 << 53) as f64;
/// The serial of the day after 9999-12-31.
const END_OF_DATES: f64 = 2_958_466.0;
const DAY_MILLIS: f64 = 86_400_000.0;

#[derive(Default)]
pub struct Line {
    /// From 0.
    pub number: u32,
    pub text: String,
    /// The columns that hold an error such as `#N/A`.
    pub errors: Vec<usize>,
    /// From column A to the last that is filled: where its text lies, and whether it is a string.
    cells: Vec<(Range<usize>, bool)>,
}

impl Line {
    pub fn restart(&mut self, number: u32) {
        self.number = number;
        self.text.clear();
        self.errors.clear();
        self.cells.clear();
    }

    #[inline]
    pub fn set(&mut self, column: usize, value: &DataRef) {
        let (start, text) = (self.text.len(), &mut self.text);
        match value {
            DataRef::Empty => {}
            DataRef::SharedString(string) => text.push_str(string),
            DataRef::String(string) => text.push_str(string),
            DataRef::Int(number) => text.push_str(itoa::Buffer::new().format(*number)),
            DataRef::Float(number) => push_number(text, *number),
            DataRef::Bool(truth) => text.push_str(if *truth { "true" } else { "false" }),
            DataRef::DateTime(moment) => push_moment(text, moment),
            DataRef::DateTimeIso(moment) => text.push_str(moment),
            // As in PT10H30M00S.
            DataRef::DurationIso(span) => text.push_str(&span.replace(['P', 'T', 'S'], "").replace(['H', 'M'], ":")),
            DataRef::Error(error) => {
                text.push_str(&error.to_string());
                self.errors.push(column);
            }
        }
        if self.text.len() > start {
            if self.cells.len() <= column {
                self.cells.resize(column + 1, (0..0, false));
            }
            let is_string = matches!(value, DataRef::SharedString(_) | DataRef::String(_) | DataRef::Error(_));
            self.cells[column] = (start..self.text.len(), is_string);
        }
    }

    #[inline]
    pub fn cell(&self, column: usize) -> Cell<'_> {
        let is_string = self.cells.get(column).is_some_and(|&(_, is_string)| is_string);
        Cell { text: self.text_of(column).into(), is_string }
    }

    #[inline]
    pub fn text_of(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", |(span, _)| &self.text[span.clone()])
    }

    /// The columns that show something.
    pub fn filled(&self) -> impl Iterator<Item = usize> {
        (0..self.cells.len()).filter(|&column| !self.text_of(column).trim_ascii().is_empty())
    }

    pub fn width(&self) -> usize {
        self.cells.len()
    }
}

/// The lines from column `left` on, for judging their layout.
pub fn as_rows(lines: &[Line], left: usize) -> Vec<Row<'_>> {
    let mut rows = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let cells = (left..line.width().max(left + 1)).map(|column| line.text_of(column).as_bytes()).collect();
        let follows_blank = index > 0 && line.number.saturating_sub(lines[index - 1].number) > 1;
        rows.push(Row { cells, follows_blank });
    }
    rows
}

#[inline]
fn push_number(text: &mut String, number: f64) {
    let whole = number as i64;
    if whole as f64 == number && number.abs() < EXACT_INTEGERS {
        text.push_str(itoa::Buffer::new().format(whole));
    } else {
        text.push_str(ryu::Buffer::new().format(number));
    }
}

fn push_moment(text: &mut String, moment: &ExcelDateTime) {
    let serial = moment.as_f64();
    if !(0.0..END_OF_DATES).contains(&serial) {
        return push_number(text, serial);
    }
    if moment.is_duration() || serial < 1.0 {
        return push_time(text, (serial * DAY_MILLIS).round() as u64);
    }
    let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
    text.push_str(itoa::Buffer::new().format(year));
    for part in [month, day] {
        text.push('-');
        push_padded(text, part.into(), 2);
    }
    let millis = ((u64::from(hour) * 60 + u64::from(minute)) * 60 + u64::from(second)) * 1000 + u64::from(milli);
    if millis > 0 {
        text.push(' ');
        push_time(text, millis);
    }
}

fn push_time(text: &mut String, millis: u64) {
    push_padded(text, millis / 3_600_000, 2);
    for part in [millis / 60_000, millis / 1000] {
        text.push(':');
        push_padded(text, part % 60, 2);
    }
    if !millis.is_multiple_of(1000) {
        text.push('.');
        push_padded(text, millis % 1000, 3);
    }
}

fn push_padded(text: &mut String, number: u64, width: usize) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    text.extend(std::iter::repeat_n('0', width.saturating_sub(digits.len())));
    text.push_str(digits);
}
