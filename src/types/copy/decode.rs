//! `COPY ... FROM`: chunks of data, cut anywhere, become batches. An error gives its line and column.

use std::mem;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::lines::{Fields, Lines, bad_format};
use super::{CopyFormat, CopyOptions, END_MARKER, SIGNATURE};
use crate::error::{Error, Result, SqlState};
use crate::types::decode::{Decoder, column_decoder};
use crate::types::forms::{take, take_field};
use crate::types::{Zone, canonical, cast};

const BATCH_ROWS: usize = 8192;
/// Wide rows end a batch sooner.
const BATCH_BYTES: usize = 32 << 20;
/// PostgreSQL's limit too.
const MAX_ROW_BYTES: usize = 1 << 30;
/// How much of a bad value an error shows.
const EXCERPT_CHARACTERS: usize = 100;

pub struct CopyDecoder {
    options: CopyOptions,
    table: String,
    schema: SchemaRef,
    zone: Zone,
    stage: Stage,
    /// The start of a row whose end has not come.
    pending: Vec<u8>,
    lines: Lines,
    /// The number of the line being read, from 1.
    line: u64,
    field_buffer: Vec<u8>,
    columns: Vec<Box<dyn Decoder>>,
    rows_in_batch: usize,
    bytes_in_batch: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Header,
    Rows,
    Ended,
}

impl CopyDecoder {
    pub fn new(options: CopyOptions, table: &str, schema: SchemaRef, zone: Zone) -> Self {
        let format = options.value_format();
        let columns =
            schema.fields().iter().map(|field| column_decoder(&canonical(field.data_type()), format, zone)).collect();
        Self {
            stage: if options.header || options.format == CopyFormat::Binary { Stage::Header } else { Stage::Rows },
            options,
            table: table.into(),
            schema,
            zone,
            pending: Vec::new(),
            lines: Lines::default(),
            line: 1,
            field_buffer: Vec::new(),
            columns,
            rows_in_batch: 0,
            bytes_in_batch: 0,
        }
    }

    /// Returns the batches that this chunk completes.
    pub fn push(&mut self, chunk: &[u8]) -> Result<Vec<RecordBatch>> {
        if self.pending.len() + chunk.len() > MAX_ROW_BYTES {
            let error = Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, "a row of COPY data is longer than 1 GB");
            return Err(self.at_line(error));
        }
        self.pending.extend_from_slice(chunk);
        self.read_pending(false)
    }

    pub fn finish(mut self) -> Result<Vec<RecordBatch>> {
        let mut batches = self.read_pending(true)?;
        if self.options.format == CopyFormat::Binary && self.stage == Stage::Header {
            return Err(bad_signature());
        }
        if !self.pending.is_empty() {
            return Err(self.at_line(bad_format("unexpected EOF in COPY data")));
        }
        if self.rows_in_batch > 0 {
            batches.push(self.take_batch()?);
        }
        Ok(batches)
    }

    fn read_pending(&mut self, at_end: bool) -> Result<Vec<RecordBatch>> {
        let mut pending = mem::take(&mut self.pending);
        let (mut rest, mut batches) = (pending.as_slice(), Vec::new());
        while !rest.is_empty() {
            let before = rest.len();
            rest = match self.options.format {
                CopyFormat::Binary => self.read_binary(rest)?,
                CopyFormat::Text | CopyFormat::Csv => self.read_line(rest, at_end)?,
            };
            if rest.len() == before {
                break;
            }
            self.bytes_in_batch += before - rest.len();
            if self.rows_in_batch >= BATCH_ROWS || (self.rows_in_batch > 0 && self.bytes_in_batch >= BATCH_BYTES) {
                batches.push(self.take_batch()?);
            }
        }
        let consumed = pending.len() - rest.len();
        pending.drain(..consumed);
        self.pending = pending;
        Ok(batches)
    }

    /// Reads one line, if all of it has come, and returns what is left.
    fn read_line<'a>(&mut self, mut data: &'a [u8], at_end: bool) -> Result<&'a [u8]> {
        if self.stage == Stage::Ended {
            return Ok(&[]);
        }
        match self.lines.take(&mut data, &self.options, at_end).map_err(|error| self.at_line(error))? {
            None => return Ok(data),
            Some(END_MARKER) => self.stage = Stage::Ended,
            Some(_) if self.stage == Stage::Header => self.stage = Stage::Rows,
            Some(line) => self.read_fields(line)?,
        }
        self.line += 1;
        Ok(data)
    }

    fn read_fields(&mut self, line: &[u8]) -> Result<()> {
        let place = || format!("COPY {}, line {}", self.table, self.line);
        let misshapen = |problem: String| bad_format(problem).context(format!("{}: \"{}\"", place(), excerpt(line)));
        let mut fields = Fields::new(line, &self.options, &mut self.field_buffer);
        for (column, field) in self.columns.iter_mut().zip(self.schema.fields().iter()) {
            let name = field.name();
            let value = fields.take().ok_or_else(|| misshapen(format!("missing data for column \"{name}\"")))?;
            column.push(value).map_err(|error| {
                error.context(format!("{}, column {name}: \"{}\"", place(), excerpt(value.unwrap_or_default())))
            })?;
        }
        if fields.take().is_some() {
            return Err(misshapen("extra data after last expected column".into()));
        }
        self.rows_in_batch += 1;
        Ok(())
    }

    /// Reads the header, one row or the trailer, if all of it has come, and returns what is left.
    fn read_binary<'a>(&mut self, data: &'a [u8]) -> Result<&'a [u8]> {
        match self.stage {
            Stage::Header => return self.read_binary_header(data),
            Stage::Ended => return Err(bad_format("received copy data after EOF marker")),
            Stage::Rows => {}
        }
        let Some((count, mut rest)) = data.split_first_chunk::<2>() else { return Ok(data) };
        let (count, expected) = (i16::from_be_bytes(*count), self.columns.len());
        if count == -1 {
            self.stage = Stage::Ended;
            return Ok(rest);
        }
        if usize::try_from(count) != Ok(expected) {
            return Err(self.at_line(bad_format(format!("row field count is {count}, expected {expected}"))));
        }
        if !has_fields(rest, expected).map_err(|error| self.at_line(error))? {
            return Ok(data);
        }
        for (column, field) in self.columns.iter_mut().zip(self.schema.fields().iter()) {
            let place = || format!("COPY {}, line {}, column {}", self.table, self.line, field.name());
            column.push(take_field(&mut rest)?).map_err(|error| error.context(place()))?;
        }
        self.rows_in_batch += 1;
        self.line += 1;
        Ok(rest)
    }

    fn read_binary_header<'a>(&mut self, data: &'a [u8]) -> Result<&'a [u8]> {
        if data.len() < SIGNATURE.len() + 8 {
            return Ok(data);
        }
        let mut rest = data.strip_prefix(SIGNATURE.as_slice()).ok_or_else(bad_signature)?;
        if u32::from_be_bytes(take(&mut rest)?) >> 16 != 0 {
            return Err(bad_format("unrecognized critical flags in COPY file header"));
        }
        let extension = u32::from_be_bytes(take(&mut rest)?) as usize;
        let Some(rows) = rest.get(extension..) else { return Ok(data) };
        self.stage = Stage::Rows;
        Ok(rows)
    }

    fn take_batch(&mut self) -> Result<RecordBatch> {
        (self.rows_in_batch, self.bytes_in_batch) = (0, 0);
        let zone = self.zone;
        let columns = self.columns.iter_mut().zip(self.schema.fields().iter());
        let columns = columns.map(|(column, field)| cast(&column.finish()?, field.data_type(), zone));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }

    fn at_line(&self, error: Error) -> Error {
        error.context(format!("COPY {}, line {}", self.table, self.line))
    }
}

/// Whether `count` binary fields have come in full.
fn has_fields(mut data: &[u8], count: usize) -> Result<bool> {
    for _ in 0..count {
        let Some((length, rest)) = data.split_first_chunk::<4>() else { return Ok(false) };
        let length = match i32::from_be_bytes(*length) {
            ..-1 => return Err(bad_format("invalid field size")),
            length => length.max(0) as usize,
        };
        let Some(rest) = rest.get(length..) else { return Ok(false) };
        data = rest;
    }
    Ok(true)
}

fn bad_signature() -> Error {
    bad_format("COPY file signature not recognized")
}

/// The start of some data, fit to go in an error message.
fn excerpt(data: &[u8]) -> String {
    let text = String::from_utf8_lossy(data);
    let mut characters = text.chars().filter(|character| *character != '\0');
    let start: String = characters.by_ref().take(EXCERPT_CHARACTERS).collect();
    if characters.next().is_some() { start + "..." } else { start }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::datatypes::{Field, Schema};

    use super::*;
    use crate::types::{TEXT, text_of};

    #[test]
    fn chunks_may_end_anywhere() {
        let schema = Arc::new(Schema::new(vec![Field::new("a", TEXT, true), Field::new("b", TEXT, true)]));
        for (format, data) in [
            (CopyFormat::Text, "x\\n\"y\t\\N\r\n\t\\101\\x42\r\n\\.\r\nignored"),
            (CopyFormat::Csv, "\"x\n\"\"y\",\r\n\"\",A\"B\""),
        ] {
            for size in 1..=data.len() {
                let mut decoder = CopyDecoder::new(CopyOptions::new(format.clone()), "t", schema.clone(), Zone::UTC);
                for chunk in data.as_bytes().chunks(size) {
                    assert!(decoder.push(chunk).unwrap().is_empty());
                }
                let batch = decoder.finish().unwrap().remove(0);
                let cells = [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(row, column)| text_of(batch.column(column), row));
                assert_eq!((batch.num_rows(), cells), (2, ["x\n\"y", "null", "", "AB"].map(String::from)));
            }
        }
    }
}
