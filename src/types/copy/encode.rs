//! `COPY ... TO`: batches become whole CopyData messages, one for each row.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::{CopyFormat, CopyOptions, END_MARKER, ESCAPES, SIGNATURE};
use crate::error::Result;
use crate::types::Zone;
use crate::types::encode::{Encoder, write_fields, write_message};
use crate::types::forms::escape_from;

const COPY_DATA: u8 = b'd';

pub struct CopyEncoder {
    options: CopyOptions,
    schema: SchemaRef,
    zone: Zone,
    /// The bytes that a value cannot hold unless it is escaped or quoted.
    special: [bool; 256],
    started: bool,
}

impl CopyEncoder {
    pub fn new(options: CopyOptions, schema: SchemaRef, zone: Zone) -> Self {
        let special = std::array::from_fn(|byte| match (byte as u8, &options.format) {
            (byte, _) if byte == options.delimiter => true,
            (byte, CopyFormat::Csv) => [options.quote, b'\n', b'\r'].contains(&byte),
            (byte, _) => byte == b'\\' || escape_letter(byte).is_some(),
        });
        Self { options, schema, zone, special, started: false }
    }

    pub fn encode(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let columns = batch.columns().iter().map(|column| Encoder::new(column, self.options.value_format(), self.zone));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        if self.options.format == CopyFormat::Binary {
            for row in 0..batch.num_rows() {
                self.write_binary(out, |out| write_fields(&columns, row, out));
            }
            return Ok(());
        }
        self.write_names(out);
        for row in 0..batch.num_rows() {
            self.write_line(&columns, out, |column, out| {
                if column.is_null(row) {
                    out.extend_from_slice(self.options.null.as_bytes());
                } else {
                    self.write_value(out, |out| column.write(row, out));
                }
            });
        }
        Ok(())
    }

    pub fn finish(&mut self, out: &mut Vec<u8>) {
        match self.options.format {
            CopyFormat::Binary => self.write_binary(out, |out| out.extend_from_slice(&(-1_i16).to_be_bytes())),
            CopyFormat::Text | CopyFormat::Csv => self.write_names(out),
        }
    }

    /// The header shares the first message, as it does from PostgreSQL. ADBC depends on that.
    fn write_binary(&mut self, out: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>)) {
        let is_first = !std::mem::replace(&mut self.started, true);
        write_message(COPY_DATA, out, |out| {
            if is_first {
                out.extend_from_slice(SIGNATURE);
                out.extend_from_slice(&[0; 8]);
            }
            body(out);
        });
    }

    /// Writes the header line, if it is wanted and still due.
    fn write_names(&mut self, out: &mut Vec<u8>) {
        if !std::mem::replace(&mut self.started, true) && self.options.header {
            self.write_line(&self.schema.fields()[..], out, |field, out| {
                self.write_value(out, |out| out.extend_from_slice(field.name().as_bytes()));
            });
        }
    }

    fn write_line<T>(&self, cells: &[T], out: &mut Vec<u8>, write: impl Fn(&T, &mut Vec<u8>)) {
        write_message(COPY_DATA, out, |out| {
            for (position, cell) in cells.iter().enumerate() {
                if position > 0 {
                    out.push(self.options.delimiter);
                }
                write(cell, out);
            }
            out.push(b'\n');
        });
    }

    /// Writes a value in place, and goes back over the few that need escapes or quotes.
    #[inline]
    fn write_value(&self, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
        let start = out.len();
        write(out);
        let (value, options) = (&out[start..], &self.options);
        let has_special = value.iter().any(|byte| self.special[usize::from(*byte)]);
        if options.format == CopyFormat::Csv {
            let looks_like_end = value == END_MARKER && self.schema.fields().len() == 1;
            if has_special || looks_like_end || value == options.null.as_bytes() {
                escape_from(out, start, Some(options.quote), |byte, out| {
                    out.extend((byte == options.quote || byte == options.escape).then_some(options.escape));
                    out.push(byte);
                });
            }
        } else if has_special {
            escape_from(out, start, None, |byte, out| {
                if self.special[usize::from(byte)] {
                    out.extend_from_slice(&[b'\\', escape_letter(byte).unwrap_or(byte)]);
                } else {
                    out.push(byte);
                }
            });
        }
    }
}

fn escape_letter(byte: u8) -> Option<u8> {
    ESCAPES.iter().find(|(control, _)| *control == byte).map(|(_, letter)| *letter)
}
