//! Messages to the client, gathered so that a round trip costs one write.
//!
//! The buffer holds only whole messages, and a flush may be dropped and taken up again.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::datatypes::{Field, Schema};
use bytes::BytesMut;
use pgwire::messages::Message;
use pgwire::messages::data::{FieldDescription, NoData, RowDescription};
use pgwire::messages::response::{CommandComplete, ErrorResponse, NoticeResponse};
use tokio::io::{AsyncWriteExt, WriteHalf};
use tokio_util::sync::CancellationToken;

use super::Transport;
use super::fault::panicked;
use crate::error::{Error, Report, Result, SqlState};
use crate::types::{self, Format};

/// The buffer is sent without being asked for once it holds this much.
pub const FULL_BYTES: usize = 128 << 10;

pub const RESULT_TYPE_CHANGED: &str = "cached plan must not change result type";

pub struct Outbox {
    writer: WriteHalf<Box<dyn Transport>>,
    buffer: Vec<u8>,
    /// How much of `buffer` has been written.
    written: usize,
    scratch: BytesMut,
    hangup: CancellationToken,
}

impl Outbox {
    pub fn new(writer: WriteHalf<Box<dyn Transport>>, hangup: CancellationToken) -> Self {
        Self { writer, buffer: Vec::new(), written: 0, scratch: BytesMut::new(), hangup }
    }

    pub fn send(&mut self, message: impl Message) {
        self.scratch.clear();
        match message.encode(&mut self.scratch) {
            Ok(()) => self.buffer.extend_from_slice(&self.scratch),
            Err(error) => tracing::warn!(%error, "left out a message too long for clients to read"),
        }
    }

    /// Lets `encode` write messages straight into the buffer, and gives their size. If it fails, none is kept.
    pub fn append(&mut self, encode: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<usize> {
        let start = self.buffer.len();
        catch_unwind(AssertUnwindSafe(|| encode(&mut self.buffer)))
            .unwrap_or_else(|panic| Err(panicked(panic)))
            .inspect_err(|_| self.buffer.truncate(start))?;
        Ok(self.buffer.len() - start)
    }

    pub fn complete(&mut self, tag: String) {
        self.send(CommandComplete::new(tag));
    }

    pub fn notice(&mut self, warning: bool, report: &Report) {
        self.send(NoticeResponse::new(report_fields(if warning { "WARNING" } else { "NOTICE" }, report)));
    }

    /// Says which columns a statement returns, if any. `formats` is as the client gave it.
    pub fn describe(&mut self, columns: Option<&Schema>, formats: &[Format]) -> Result<()> {
        let Some(columns) = columns else {
            self.send(NoData::new());
            return Ok(());
        };
        let formats = column_formats(formats, columns)?;
        let fields = columns.fields().iter().zip(formats).map(|(field, format)| describe_field(field, format));
        self.send(RowDescription::new(fields.collect()));
        Ok(())
    }

    pub async fn flush_if_full(&mut self) -> io::Result<()> {
        if self.buffer.len() >= FULL_BYTES { self.flush().await } else { Ok(()) }
    }

    /// Once the connection is to end, this no longer waits for a client that has stopped reading.
    pub async fn flush(&mut self) -> io::Result<()> {
        let hangup = self.hangup.clone();
        tokio::select! {
            biased;
            written = self.write_buffer() => written,
            () = hangup.cancelled() => Err(io::ErrorKind::ConnectionAborted.into()),
        }
    }

    async fn write_buffer(&mut self) -> io::Result<()> {
        while self.written < self.buffer.len() {
            match self.writer.write(&self.buffer[self.written..]).await? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                bytes => self.written += bytes,
            }
        }
        self.written = 0;
        self.buffer.clear();
        self.buffer.shrink_to(4 * FULL_BYTES);
        self.writer.flush().await
    }
}

pub fn error_response(severity: &str, error: &Error) -> ErrorResponse {
    ErrorResponse::new(report_fields(severity, error.report()))
}

/// A format for each value, from the protocol's shorthand: none means all text, and one stands for all.
pub fn spread_formats(formats: &[Format], count: usize) -> Option<Vec<Format>> {
    match formats {
        [] => Some(vec![Format::Text; count]),
        [format] => Some(vec![*format; count]),
        _ => (formats.len() == count).then(|| formats.to_vec()),
    }
}

pub fn column_formats(formats: &[Format], columns: &Schema) -> Result<Vec<Format>> {
    let count = column_count(columns.fields().len())?;
    spread_formats(formats, count as usize).ok_or_else(|| {
        let message = format!("bind message has {} result formats but query has {count} columns", formats.len());
        Error::new(SqlState::PROTOCOL_VIOLATION, message)
    })
}

/// The protocol counts columns in 16 bits.
pub fn column_count(count: usize) -> Result<i16> {
    i16::try_from(count)
        .map_err(|_| Error::new(SqlState::TOO_MANY_COLUMNS, format!("a row can have at most {} columns", i16::MAX)))
}

fn describe_field(field: &Field, format: Format) -> FieldDescription {
    let (pg_type, modifier) = types::field_type(field);
    FieldDescription::new(
        without_zeros(field.name()),
        0,
        0,
        pg_type.oid(),
        types::type_size(field.data_type()),
        modifier,
        i16::from(format == Format::Binary),
    )
}

fn report_fields(severity: &str, report: &Report) -> Vec<(u8, String)> {
    let position = report.position.map(|position| position.to_string());
    // pgJDBC and asyncpg prepare a statement again when this routine of PostgreSQL's is named.
    let routine = (report.message == RESULT_TYPE_CHANGED).then_some("RevalidateCachedQuery");
    let fields = [
        (b'S', Some(severity)),
        (b'V', Some(severity)),
        (b'C', Some(report.code.code())),
        (b'M', Some(report.message.as_str())),
        (b'D', report.detail.as_deref()),
        (b'H', report.hint.as_deref()),
        (b'P', position.as_deref()),
        (b'W', report.context.as_deref()),
        (b'R', routine),
    ];
    fields.into_iter().filter_map(|(key, value)| Some((key, without_zeros(value?)))).collect()
}

/// Text from a file may hold a zero byte, which would end a string early and put the client out of step.
fn without_zeros(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
