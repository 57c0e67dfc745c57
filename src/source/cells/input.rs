//! A file as UTF-8 text: fetched, decompressed and decoded. Offsets count bytes of that text.
//!
//! Everything here blocks, and runs on the runtime's blocking threads.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use futures::StreamExt;
use futures::stream::BoxStream;
use object_store::{GetOptions, GetRange, GetResultPayload, ObjectMeta, ObjectStore};
use tokio::runtime::Handle;

use crate::error::{Error, SqlState};

pub type Text = Box<dyn Read + Send>;

pub struct Input {
    pub name: String,
    pub meta: ObjectMeta,
    /// The file's bytes are its text, so reading can start anywhere.
    pub is_seekable: bool,
    store: Arc<dyn ObjectStore>,
    encoding: Option<&'static Encoding>,
}

/// An error at some place in a file. Finding its line takes a pass, so that waits for [`Input::explain`].
#[derive(Debug)]
pub struct Fault {
    pub offset: Option<u64>,
    pub error: Error,
}

impl Input {
    pub fn open(
        store: Arc<dyn ObjectStore>,
        meta: ObjectMeta,
        name: String,
        encoding: Option<&'static Encoding>,
    ) -> Result<Self, Fault> {
        let mut input = Self { name, meta, is_seekable: false, store, encoding };
        if encoding.is_none() && !input.is_compressed() {
            let mut start = Vec::new();
            input.bytes_from(0)?.take(3).read_to_end(&mut start)?;
            input.is_seekable = Encoding::for_bom(&start).is_none_or(|(marked, _)| marked == UTF_8);
        }
        Ok(input)
    }

    pub fn text_from(&self, offset: u64) -> Result<Text, Fault> {
        if self.is_seekable {
            return self.bytes_from(offset);
        }
        let mut bytes = self.bytes_from(0)?;
        if self.has_extension("gz") {
            bytes = Box::new(MultiGzDecoder::new(bytes));
        } else if self.has_extension("zst") {
            bytes = Box::new(zstd::Decoder::new(bytes)?);
        }
        // UTF-8 passes through unrepaired, so that a bad byte is an error later and not a changed value.
        let mut text = DecodeReaderBytesBuilder::new()
            .encoding(self.encoding)
            .bom_override(true)
            .utf8_passthru(self.encoding.is_none())
            .build(bytes);
        io::copy(&mut text.by_ref().take(offset), &mut io::sink())?;
        Ok(Box::new(text))
    }

    /// Shows `visit` each line from `offset` on, less its line break and regardless of quotes, until it breaks.
    pub fn lines<T>(
        &self,
        mut offset: u64,
        mut visit: impl FnMut(Range<u64>) -> ControlFlow<T>,
    ) -> Result<Option<T>, Fault> {
        let mut text = BufReader::with_capacity(64 << 10, self.text_from(offset)?);
        let (mut start, mut after_return) = (offset, None);
        loop {
            let bytes = text.fill_buf()?;
            if bytes.is_empty() {
                return Ok(visit(start..offset).break_value());
            }
            for index in memchr::memchr2_iter(b'\n', b'\r', bytes) {
                let end = offset + index as u64;
                let ends_crlf = bytes[index] == b'\n' && after_return == Some(end);
                if !ends_crlf && let ControlFlow::Break(found) = visit(start..end) {
                    return Ok(Some(found));
                }
                start = end + 1;
                after_return = (bytes[index] == b'\r').then_some(start);
            }
            let length = bytes.len();
            text.consume(length);
            offset += length as u64;
        }
    }

    /// Names the file and the line in an error.
    pub fn explain(&self, mut fault: Fault) -> Error {
        if self.is_compressed() && *fault.error.code() == SqlState::IO_ERROR {
            fault.error = fault.error.hint("The file may be cut short, or not compressed as its name says.");
        }
        match fault.offset.and_then(|offset| self.line_at(offset)) {
            Some(line) => fault.error.within(format_args!("file \"{}\", line {line}", self.name)),
            None => fault.error.within(format_args!("file \"{}\"", self.name)),
        }
    }

    fn line_at(&self, offset: u64) -> Option<u64> {
        let mut number = 0;
        let found = self.lines(0, |line| {
            number += 1;
            if line.end >= offset { ControlFlow::Break(number) } else { ControlFlow::Continue(()) }
        });
        found.ok().flatten()
    }

    fn is_compressed(&self) -> bool {
        self.has_extension("gz") || self.has_extension("zst")
    }

    fn has_extension(&self, extension: &str) -> bool {
        self.meta.location.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
    }

    fn bytes_from(&self, offset: u64) -> Result<Text, Fault> {
        if offset >= self.meta.size {
            return Ok(Box::new(io::empty()));
        }
        let range = (offset > 0).then_some(GetRange::Offset(offset));
        let options = GetOptions { range, if_match: self.meta.e_tag.clone(), ..GetOptions::default() };
        let fetched = Handle::current().block_on(self.store.get_opts(&self.meta.location, options));
        let fetched = fetched.map_err(|error| match error {
            object_store::Error::Precondition { .. } => {
                Error::new(SqlState::OBJECT_IN_USE, "it changed while it was being read")
                    .hint("Run the statement again once the file has been saved.")
            }
            other => Error::from(other),
        })?;
        match fetched.payload {
            GetResultPayload::File(mut file, _) => {
                file.seek(SeekFrom::Start(offset))?;
                Ok(Box::new(file.take(self.meta.size - offset)))
            }
            GetResultPayload::Stream(chunks) => Ok(Box::new(Download { chunks, chunk: Bytes::new() })),
        }
    }
}

struct Download {
    chunks: BoxStream<'static, object_store::Result<Bytes>>,
    chunk: Bytes,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(chunk) = Handle::current().block_on(self.chunks.next()) else { return Ok(0) };
            self.chunk = chunk.map_err(io::Error::other)?;
        }
        let length = buffer.len().min(self.chunk.len());
        self.chunk.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}

impl Fault {
    pub fn at(offset: u64, error: Error) -> Self {
        Self { offset: Some(offset), error }
    }

    /// Checks text that starts at `offset`. As in PostgreSQL, it may not hold a zero byte.
    pub fn unless_utf8(text: &[u8], offset: u64) -> Result<(), Self> {
        let invalid = simdutf8::compat::from_utf8(text).err().map(|error| error.valid_up_to());
        let Some(bad) = memchr::memchr(0, &text[..invalid.unwrap_or(text.len())]).or(invalid) else { return Ok(()) };
        let example = if text[bad] == 0 { "utf-16le" } else { "windows-1252" };
        let message = format!("invalid byte sequence for encoding \"UTF8\": {:#04x}", text[bad]);
        let error = Error::new(SqlState::CHARACTER_NOT_IN_REPERTOIRE, message).hint(format!(
            "If this is a text file, name its encoding, as in encoding => '{example}'. \
             If it is compressed, its name must end in .gz or .zst."
        ));
        Err(Self::at(offset + bad as u64, error))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { offset: None, error }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Error::from(error).into()
    }
}
