//! Everything that the command line prints, but logs. A closed stream never causes a panic.
//!
//! CSV and JSON are written as the rows arrive. A table waits for the last row, to know its widths.

use std::io::{self, BufWriter, StdoutLock, Write};

use comfy_table::{CellAlignment, Table};
use postgres_types::Type;

use super::args::Format;
use super::link::Column;
use crate::error::Report;

/// psql's look, in comfy-table's notation: a rule under the header, and bars between columns.
const TABLE_STYLE: &str = "     -+ |          ";

/// Prints results to stdout.
pub struct Printer {
    format: Format,
    out: BufWriter<StdoutLock<'static>>,
    /// The result being printed, if the statement has one.
    result: Option<Printing>,
}

struct Printing {
    columns: Vec<Column>,
    rows: usize,
    table: Table,
}

impl Printer {
    pub fn new(format: Format) -> Self {
        Self { format, out: BufWriter::with_capacity(64 << 10, io::stdout().lock()), result: None }
    }

    pub fn columns(&mut self, columns: Vec<Column>) -> io::Result<()> {
        let mut table = Table::new();
        let names: Vec<_> = columns.iter().map(|column| Some(column.name.as_str())).collect();
        match self.format {
            Format::Table => {
                table.load_preset(TABLE_STYLE).set_header(cells(&names));
            }
            Format::Csv => write_csv(&mut self.out, &names)?,
            Format::Json => self.out.write_all(b"[")?,
        }
        self.result = Some(Printing { columns, rows: 0, table });
        Ok(())
    }

    pub fn row(&mut self, values: &[Option<&str>]) -> io::Result<()> {
        let result = self.result.as_mut().ok_or_else(|| io::Error::other("a row came before its columns"))?;
        result.rows += 1;
        match self.format {
            Format::Table => {
                result.table.add_row(cells(values));
                Ok(())
            }
            Format::Csv => write_csv(&mut self.out, values),
            Format::Json => {
                self.out.write_all(if result.rows == 1 { "\n" } else { ",\n" }.as_bytes())?;
                write_json(&mut self.out, &result.columns, values)
            }
        }
    }

    pub fn verbatim(&mut self, data: &[u8]) -> io::Result<()> {
        self.out.write_all(data)
    }

    /// Ends a statement's output.
    pub fn done(&mut self, tag: &str) -> io::Result<()> {
        match (self.format, self.result.take()) {
            (Format::Table, Some(result)) => write_table(&mut self.out, result)?,
            (Format::Table, None) => {
                self.out.flush()?;
                remark(&format!("{tag}\n"));
            }
            (Format::Json, Some(result)) => writeln!(self.out, "{}]", if result.rows == 0 { "" } else { "\n" })?,
            _ => {}
        }
        self.out.flush()
    }
}

/// Prints an error or a notice to stderr, as psql does.
pub fn report(severity: &str, report: &Report) {
    let mut text = format!("{severity}:  {}\n", report.message);
    for (label, line) in [("DETAIL", &report.detail), ("HINT", &report.hint), ("CONTEXT", &report.context)] {
        if let Some(line) = line {
            text += &format!("{label}:  {line}\n");
        }
    }
    remark(&text);
}

/// Prints to stdout what is worth saying, but not worth stopping for if nobody listens.
pub fn announce(text: &str) {
    let _ = io::stdout().write_all(text.as_bytes());
}

fn remark(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

fn cells<'a>(values: &[Option<&'a str>]) -> Vec<&'a str> {
    values.iter().map(|value| value.unwrap_or_default()).collect()
}

fn write_table(out: &mut impl Write, Printing { columns, rows, mut table }: Printing) -> io::Result<()> {
    for (shown, column) in table.column_iter_mut().zip(&columns) {
        if is_number(&column.pg_type) {
            shown.set_cell_alignment(CellAlignment::Right);
        }
    }
    writeln!(out, "{}\n({rows} {})\n", table.trim_fmt(), if rows == 1 { "row" } else { "rows" })
}

/// As in `COPY`, NULL is an empty field and the empty string is `""`: a difference that the csv crate cannot write.
fn write_csv(out: &mut impl Write, values: &[Option<&str>]) -> io::Result<()> {
    for (index, value) in values.iter().enumerate() {
        if index > 0 {
            out.write_all(b",")?;
        }
        match value {
            Some(text) if text.is_empty() || text.contains([',', '"', '\n', '\r']) => {
                write!(out, "\"{}\"", text.replace('"', "\"\""))?;
            }
            _ => out.write_all(value.unwrap_or_default().as_bytes())?,
        }
    }
    out.write_all(b"\n")
}

fn write_json(out: &mut impl Write, columns: &[Column], values: &[Option<&str>]) -> io::Result<()> {
    out.write_all(b"{")?;
    for (index, (Column { name, pg_type }, value)) in columns.iter().zip(values).enumerate() {
        if index > 0 {
            out.write_all(b",")?;
        }
        serde_json::to_writer(&mut *out, name)?;
        out.write_all(b":")?;
        match *value {
            None => out.write_all(b"null")?,
            Some(text) if *pg_type == Type::BOOL => write!(out, "{}", text == "t")?,
            Some(text) if matches!(*pg_type, Type::JSON | Type::JSONB) => out.write_all(text.as_bytes())?,
            // JSON has no numbers for NaN and Infinity.
            Some(text) if is_number(pg_type) && text.ends_with(|last: char| last.is_ascii_digit()) => {
                out.write_all(text.as_bytes())?;
            }
            Some(text) => serde_json::to_writer(&mut *out, text)?,
        }
    }
    out.write_all(b"}")
}

fn is_number(pg_type: &Type) -> bool {
    [Type::INT2, Type::INT4, Type::INT8, Type::FLOAT4, Type::FLOAT8, Type::NUMERIC].contains(pg_type)
}
