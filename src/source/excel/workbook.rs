//! Opens a workbook through calamine, and walks over one of its sheets or tables.

use std::fmt::Display;
use std::io::Cursor;
use std::ops::ControlFlow;

use bytes::Bytes;
use calamine::{Data, DataRef, Dimensions, Range, Reader, SheetType, SheetVisible, Sheets, Xlsx, XlsxError};
use itertools::Itertools;

use super::Excel;
use super::archive::unpacked_size;
use super::area::MAX_COLUMNS;
use super::line::Line;
use crate::error::{Error, Result, SqlState};
use crate::source::cells::block::{MAX_ROW_BYTES, row_too_long, zero_character};
use crate::source::cells::input::{Fault, Input, check_expansion};
use crate::sql::{Found, Name};

/// A workbook's file is held in memory, and so are all its distinct texts.
const MAX_FILE_BYTES: u64 = 512 << 20;
const MAX_UNPACKED_BYTES: u64 = 4 << 30;

type Workbook = Sheets<Cursor<Bytes>>;

pub struct Sheet {
    pub name: String,
    /// For a named table, its first column and its columns' names. The cells are then only its rows'.
    pub table: Option<(usize, Vec<String>)>,
    /// The sheet was taken for being the first, and others are shown too.
    pub is_guess: bool,
    cells: Cells,
}

enum Cells {
    Streamed(Box<Xlsx<Cursor<Bytes>>>),
    /// Calamine streams neither named tables nor the other formats.
    Loaded(Range<Data>),
}

/// The names of a workbook's sheets and tables, each with its kind.
pub fn contents(input: &Input) -> Result<Vec<(String, &'static str)>, Fault> {
    let mut workbook = open(input)?;
    let sheets = sheet_names(&workbook).into_iter().map(|name| (name, "sheet"));
    Ok(sheets.chain(table_names(&mut workbook, None)?.into_iter().map(|name| (name, "table"))).collect())
}

impl Sheet {
    pub fn open(input: &Input, options: &Excel) -> Result<Self, Fault> {
        let mut workbook = open(input)?;
        let chosen = options.sheet.as_deref().map(|name| find("sheet", name, &sheet_names(&workbook))).transpose()?;
        if let Some(table) = &options.table {
            let name = find("table", table, &table_names(&mut workbook, chosen.as_deref())?)?;
            if let Sheets::Xlsx(xlsx) = &mut workbook {
                let table = xlsx.table_by_name(&name).map_err(damaged)?;
                let left = table.data().start().map_or(0, |(_, column)| column as usize);
                let (name, columns) = (table.sheet_name().to_owned(), table.columns().to_vec());
                return Ok(Self {
                    name,
                    table: Some((left, columns)),
                    is_guess: false,
                    cells: Cells::Loaded(table.into()),
                });
            }
        }
        let first_shown = worksheets(&workbook).min_by_key(|sheet| sheet.visible != SheetVisible::Visible);
        let first_shown = first_shown.map(|sheet| sheet.name.clone());
        let shown = worksheets(&workbook).filter(|sheet| sheet.visible == SheetVisible::Visible).count();
        let is_guess = chosen.is_none() && shown > 1;
        let name = chosen.or(first_shown).ok_or_else(|| damaged("It has no sheet"))?;
        let cells = match workbook {
            Sheets::Xlsx(xlsx) => Cells::Streamed(Box::new(xlsx)),
            mut other => Cells::Loaded(other.worksheet_range(&name).map_err(damaged)?),
        };
        Ok(Self { name, table: None, is_guess, cells })
    }

    /// Shows `visit` each row that has something in `area`, until it breaks. It may swap the line for another.
    pub fn lines(&mut self, area: Dimensions, mut visit: impl FnMut(&mut Line) -> ControlFlow<()>) -> Result<()> {
        let mut line = Line::default();
        let mut finish = |line: &mut Line| -> Result<bool> {
            if line.text.contains('\0') {
                return Err(zero_character().within(format_args!("row {}", u64::from(line.number) + 1)));
            }
            Ok(line.text.trim_ascii().is_empty() || visit(line).is_continue())
        };
        // Returns whether to go on.
        let mut add = |line: &mut Line, (row, column): (u32, u32), value: &DataRef| -> Result<bool> {
            if row != line.number {
                if !finish(line)? {
                    return Ok(false);
                }
                line.restart(row);
            }
            if area.contains(row, column) {
                if column >= MAX_COLUMNS || line.text.len() > MAX_ROW_BYTES {
                    return Err(row_too_long().detail(format!("A sheet has at most {MAX_COLUMNS} columns.")));
                }
                line.set(column as usize, value);
            }
            Ok(row <= area.end.0)
        };
        match &mut self.cells {
            Cells::Streamed(xlsx) => {
                let mut cells = xlsx.worksheet_cells_reader(&self.name).map_err(damaged)?;
                while let Some(cell) = cells.next_cell().map_err(damaged)? {
                    if !add(&mut line, cell.get_position(), cell.get_value())? {
                        return Ok(());
                    }
                }
            }
            Cells::Loaded(range) => {
                let (top, left) = range.start().unwrap_or_default();
                for (row, column, value) in range.used_cells() {
                    if !add(&mut line, (top + row as u32, left + column as u32), &borrowed(value))? {
                        return Ok(());
                    }
                }
            }
        }
        finish(&mut line).map(drop)
    }

    /// The merged cells of an xlsx sheet. They are stored after its rows, so this takes a pass.
    pub fn merges(&mut self) -> Result<Vec<Dimensions>> {
        match &mut self.cells {
            Cells::Streamed(xlsx) => xlsx.merge_cells_by_sheet_name(&self.name).map_err(damaged),
            Cells::Loaded(_) => Ok(Vec::new()),
        }
    }
}

/// The format is told from the content, since a web address may have no extension.
fn open(input: &Input) -> Result<Workbook, Fault> {
    let content = input.content(MAX_FILE_BYTES)?.ok_or_else(too_large)?;
    let size = unpacked_size(&content).unwrap_or(0);
    check_expansion(input.meta.size, size)?;
    if size > MAX_UNPACKED_BYTES {
        return Err(too_large().into());
    }
    let content = Cursor::new(content);
    let workbook = calamine::open_workbook_auto_from_rs(content.clone()).map_err(|_| match Xlsx::new(content) {
        Err(XlsxError::Password) => {
            Error::unsupported("a workbook with a password").hint("Save a copy without the password.")
        }
        _ => Error::new(SqlState::DATA_CORRUPTED, "it is not an xlsx, xls or ods workbook, or is cut short")
            .hint("If it is text under a workbook's name, use read_csv."),
    });
    Ok(workbook?)
}

/// The sheets that have cells, unlike those that are a chart.
fn worksheets(workbook: &Workbook) -> impl Iterator<Item = &calamine::Sheet> {
    workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet)
}

fn sheet_names(workbook: &Workbook) -> Vec<String> {
    worksheets(workbook).map(|sheet| sheet.name.clone()).collect()
}

fn table_names(workbook: &mut Workbook, sheet: Option<&str>) -> Result<Vec<String>> {
    let Sheets::Xlsx(xlsx) = workbook else { return Ok(Vec::new()) };
    xlsx.load_tables().map_err(damaged)?;
    let names = match sheet {
        Some(sheet) => xlsx.table_names_in_sheet(sheet),
        None => xlsx.table_names(),
    };
    Ok(names.into_iter().cloned().collect())
}

/// As in Excel, case does not matter.
fn find(kind: &str, wanted: &str, names: &[String]) -> Result<String> {
    let name = Name { text: wanted.to_owned(), quoted: false };
    if let Found::One(index) = name.find(names.iter().map(String::as_str)) {
        return Ok(names[index].clone());
    }
    let known =
        if names.is_empty() { "none".to_owned() } else { names.iter().map(|name| format!("\"{name}\"")).join(", ") };
    Err(Error::new(SqlState::UNDEFINED_OBJECT, format!("{kind} \"{wanted}\" does not exist"))
        .detail(format!("The {kind}s are: {known}."))
        .hint("list_sheets shows which names go with sheet, and which with table."))
}

fn borrowed(value: &Data) -> DataRef<'_> {
    match value {
        Data::Int(number) => DataRef::Int(*number),
        Data::Float(number) => DataRef::Float(*number),
        Data::String(text) => DataRef::SharedString(text),
        Data::Bool(truth) => DataRef::Bool(*truth),
        Data::DateTime(moment) => DataRef::DateTime(*moment),
        Data::DateTimeIso(text) => DataRef::DateTimeIso(text.clone()),
        Data::DurationIso(text) => DataRef::DurationIso(text.clone()),
        Data::Error(error) => DataRef::Error(error.clone()),
        Data::Empty => DataRef::Empty,
    }
}

fn too_large() -> Error {
    Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, "the workbook is too large")
        .detail(format!(
            "A workbook may have {} MiB, and {} GiB unpacked.",
            MAX_FILE_BYTES >> 20,
            MAX_UNPACKED_BYTES >> 30
        ))
        .hint("Save the sheet as CSV, and use read_csv.")
}

fn damaged(cause: impl Display) -> Error {
    Error::new(SqlState::DATA_CORRUPTED, "the workbook cannot be read").detail(format!("{cause}."))
}
