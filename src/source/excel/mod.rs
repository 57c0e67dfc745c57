//! `read_xlsx`: a sheet, a range or a named table of an xlsx, xls or ods workbook.
//!
//! [`workbook`] gives a sheet's cells as [`line`]s of text. [`head`] finds the table among them, and
//! [`rows`] makes blocks of it on a thread of its own, while earlier blocks are converted and written.

mod archive;
mod area;
mod head;
mod line;
mod rows;
mod workbook;

use std::ops::Range;
use std::sync::{Arc, Weak};

use calamine::Dimensions;
use parking_lot::Mutex;

use self::head::Shape;
use self::rows::SheetRows;
use self::workbook::Sheet;
pub use self::workbook::contents;
use super::Options;
use super::cells::Settings;
use super::cells::format::{Document, Format, Hold, Outline, Rows};
use super::cells::input::{Fault, Input};
use super::cells::layout::distinct_names;
use crate::error::{Error, Result, SqlState};

/// Where an opened sheet waits between passes, since opening it again would parse all its strings again.
type Shelf = Mutex<Option<Sheet>>;

#[derive(Clone)]
pub struct Excel {
    sheet: Option<String>,
    table: Option<String>,
    range: Option<Dimensions>,
    header: Option<bool>,
    null: Option<String>,
}

struct ExcelFile {
    options: Excel,
    sheet_name: String,
    shape: Shape,
    shelf: Weak<Shelf>,
}

impl Excel {
    pub const OPTIONS: &[&str] =
        &["sheet", "table", "range", "header", "nullstr", "dateformat", "all_varchar", "types"];

    pub fn new(options: &Options, settings: &Settings) -> Result<Self> {
        let excel = Self {
            sheet: options.text("sheet")?,
            table: options.text("table")?,
            range: options.parse("range", "a range such as 'B2:F40', 'B2:F', 'B:F' or 'B2'", area::parse)?,
            header: options.flag("header")?,
            null: options.text("nullstr")?,
        };
        if excel.table.is_some() && (excel.range.is_some() || excel.header == Some(false)) {
            let message = "option \"table\" cannot be combined with \"range\" or header => false";
            return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
                .detail("A table has its own range and column names."));
        }
        // Date cells travel as year, month and day, and would be read back with the last two swapped.
        if settings.overrides_iso_dates() {
            return Err(Error::unsupported("in read_xlsx, a dateformat of year, day and month")
                .hint("Read the column as text, and use to_date."));
        }
        Ok(excel)
    }
}

impl Format for Excel {
    fn open(&self, input: &mut Input, holds: &mut Vec<Hold>) -> Result<(Outline, Box<dyn Document>), Fault> {
        let (mut sheet, mut notices) = (Sheet::open(input, self)?, Vec::new());
        if sheet.is_guess {
            notices.push(format!("reading \"{}\", the first of several sheets; set sheet to choose", sheet.name));
        }
        let shape = Shape::find(&mut sheet, self, &mut notices)?;
        let names = distinct_names(&shape.labels);
        let outline = Outline { names, named: shape.named, data: 0..u64::MAX, notices, ..Outline::default() };
        let sheet_name = sheet.name.clone();
        let shelf = Arc::new(Mutex::new(Some(sheet)));
        let file = ExcelFile { options: self.clone(), sheet_name, shape, shelf: Arc::downgrade(&shelf) };
        holds.push(shelf);
        Ok((outline, Box::new(file)))
    }

    fn no_columns(&self, file: &str) -> Error {
        let part = if self.range.is_some() { "range" } else { "sheet" };
        Error::new(SqlState::BAD_COPY_FILE_FORMAT, format!("file \"{file}\": the {part} is empty"))
            .hint("Choose another with sheet, table or range; list_sheets shows what the workbook has.")
    }
}

impl Document for ExcelFile {
    /// A sheet is always read from its start. Its offsets count the text of the rows.
    fn rows(&self, input: &Input, stretch: Range<u64>, names: &[String]) -> Result<Box<dyn Rows>, Fault> {
        let shelved = self.shelf.upgrade().and_then(|shelf| shelf.lock().take());
        let sheet = shelved.map_or_else(|| Sheet::open(input, &self.options), Ok)?;
        Ok(Box::new(SheetRows::start(self, sheet, stretch.end, names.len())?))
    }

    fn place(&self, _: &Input, fault: &Fault) -> Option<String> {
        let row = fault.place? as u32;
        let place = match fault.column.filter(|&column| column < self.shape.labels.len()) {
            Some(column) => format!("cell {}", area::cell_name(row, self.shape.left + column)),
            None => format!("row {}", u64::from(row) + 1),
        };
        Some(format!("sheet \"{}\", {place}", self.sheet_name))
    }
}
