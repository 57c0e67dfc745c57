//! A file as UTF-8 text: fetched, decompressed and decoded. Offsets count bytes of that text.
//!
//! Everything here blocks, and runs on the runtime's blocking threads.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::{ControlFlow, Range};
use std::sync::{Arc, Weak};

use bytes::{Buf, Bytes};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use futures::StreamExt;
use futures::stream::BoxStream;
use object_store::{GetOptions, GetRange, GetResultPayload, ObjectMeta, ObjectStore};
use tokio::runtime::Handle;

use super::block::PADDING;
use super::format::Hold;
use crate::error::{Error, SqlState};
use crate::storage::{Listed, Listing};

/// The encoding is told from so much of a file. One that is smaller is fetched only once.
const START_BYTES: u64 = 256 << 10;

/// Past this size, what unpacks to so many times its own size is taken for a bomb.
const HARMLESS_BYTES: u64 = 256 << 20;
const MAX_EXPANSION: u64 = 500;

type Text = Box<dyn Read + Send>;

#[derive(Clone)]
pub struct Input {
    pub name: String,
    pub meta: ObjectMeta,
    pub revision: i64,
    /// The file's bytes are its text, so reading can start anywhere.
    pub is_seekable: bool,
    /// The statement's own, so that no cached file keeps old credentials or a download.
    pub store: Weak<dyn ObjectStore>,
    encoding: &'static Encoding,
    /// All of a small file, decompressed.
    held: Weak<Bytes>,
}

/// Text that is taken a block at a time.
pub struct Feed {
    text: Text,
    pub is_exhausted: bool,
}

/// An error at some place in a file. Finding its line takes a pass, so that waits until it is reported.
#[derive(Debug)]
pub struct Fault {
    /// An offset in text, or a sheet's row.
    pub place: Option<u64>,
    pub column: Option<usize>,
    pub error: Error,
}

impl Input {
    pub fn new(listing: &Listing, file: &Listed) -> Self {
        let (name, meta, store) = (file.name.clone(), file.meta.clone(), Arc::downgrade(&listing.location.store));
        Self { name, meta, revision: file.revision, is_seekable: false, store, encoding: UTF_8, held: Weak::new() }
    }

    /// Readies the file to be read as text. Returns the encoding if it had to be guessed.
    pub fn open_text(
        &mut self,
        stated: Option<&'static Encoding>,
        holds: &mut Vec<Hold>,
    ) -> Result<Option<&'static Encoding>, Fault> {
        let mut start = Vec::with_capacity(self.meta.size.min(START_BYTES) as usize);
        self.content_from(0)?.take(START_BYTES).read_to_end(&mut start)?;
        let is_whole = (start.len() as u64) < START_BYTES;
        let known = Encoding::for_bom(&start).map(|(marked, _)| marked).or(stated);
        self.encoding = known.unwrap_or_else(|| {
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            detector.feed(&start, is_whole);
            detector.guess(None, Utf8Detection::Allow)
        });
        self.is_seekable = self.encoding == UTF_8 && !self.is_compressed();
        if is_whole {
            let content = Arc::new(Bytes::from(start));
            self.held = Arc::downgrade(&content);
            holds.push(content);
        }
        Ok(known.is_none().then_some(self.encoding))
    }

    /// All of a file that is not text, or `None` if that is more than `limit` bytes.
    pub fn content(&self, limit: u64) -> Result<Option<Bytes>, Fault> {
        if self.meta.size > limit {
            return Ok(None);
        }
        let mut content = Vec::new();
        let length = self.content_from(0)?.take(limit + 1).read_to_end(&mut content)?;
        Ok((length as u64 <= limit).then(|| content.into()))
    }

    /// Where the text ends, or `u64::MAX` if only reading can tell.
    pub fn end(&self) -> u64 {
        if self.is_seekable { self.meta.size } else { u64::MAX }
    }

    pub fn text_from(&self, offset: u64) -> Result<Text, Fault> {
        if self.is_seekable {
            return self.content_from(offset);
        }
        // UTF-8 passes through unrepaired, so that a bad byte is an error later and not a changed value.
        let mut text = DecodeReaderBytesBuilder::new()
            .encoding((self.encoding != UTF_8).then_some(self.encoding))
            .bom_override(true)
            .utf8_passthru(self.encoding == UTF_8)
            .build(self.content_from(0)?);
        io::copy(&mut text.by_ref().take(offset), &mut io::sink())?;
        Ok(Box::new(text))
    }

    pub fn feed_from(&self, offset: u64) -> Result<Feed, Fault> {
        Ok(Feed { text: self.text_from(offset)?, is_exhausted: false })
    }

    /// The last `length` bytes or more of the text from `start` on, with a closing line break, and their offset.
    pub fn tail(&self, start: u64, length: usize) -> Result<(Vec<u8>, u64), Fault> {
        let mut offset = if self.is_seekable { start.max(self.meta.size.saturating_sub(length as u64)) } else { start };
        let (mut feed, mut tail) = (self.feed_from(offset)?, Vec::new());
        while !feed.is_exhausted {
            let surplus = tail.len().saturating_sub(length);
            tail.drain(..surplus);
            offset += surplus as u64;
            feed.fill(&mut tail, length * 2)?;
        }
        Ok((tail, offset))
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

    /// Names the file and the place in an error.
    pub fn explain(&self, mut error: Error, place: Option<String>) -> Error {
        if self.is_compressed() && *error.code() == SqlState::IO_ERROR {
            error = error.hint("The file may be cut short, or not compressed as its name says.");
        }
        match place {
            Some(place) => error.within(format_args!("file \"{}\", {place}", self.name)),
            None => error.within(format_args!("file \"{}\"", self.name)),
        }
    }

    pub fn line_of(&self, fault: &Fault) -> Option<String> {
        let (offset, mut number) = (fault.place?, 0_u64);
        let found = self.lines(0, |line| {
            number += 1;
            if line.end >= offset { ControlFlow::Break(format!("line {number}")) } else { ControlFlow::Continue(()) }
        });
        found.ok().flatten()
    }

    fn is_compressed(&self) -> bool {
        self.has_extension("gz") || self.has_extension("zst")
    }

    fn has_extension(&self, extension: &str) -> bool {
        self.meta.location.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
    }

    /// The decompressed bytes. Those of a compressed file can only be read from 0.
    fn content_from(&self, offset: u64) -> Result<Text, Fault> {
        if let Some(held) = self.held.upgrade() {
            return Ok(Box::new(held.slice(held.len().min(offset as usize)..).reader()));
        }
        let packed = self.bytes_from(offset)?;
        let bytes: Text = if self.has_extension("gz") {
            Box::new(MultiGzDecoder::new(packed))
        } else if self.has_extension("zst") {
            Box::new(zstd::Decoder::new(packed)?)
        } else {
            return Ok(packed);
        };
        Ok(Box::new(Unpacked { bytes, packed_size: self.meta.size, size: 0 }))
    }

    fn bytes_from(&self, offset: u64) -> Result<Text, Fault> {
        if offset >= self.meta.size {
            return Ok(Box::new(io::empty()));
        }
        let range = (offset > 0).then_some(GetRange::Offset(offset));
        let options = GetOptions { range, if_match: self.meta.e_tag.clone(), ..GetOptions::default() };
        let store = self.store.upgrade().ok_or_else(Error::canceled)?;
        let fetched = Handle::current().block_on(store.get_opts(&self.meta.location, options));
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

impl Feed {
    /// Reads until `text` is `wanted` bytes long. The end of the file adds a line break, which its last row may lack.
    pub fn fill(&mut self, text: &mut Vec<u8>, wanted: usize) -> Result<(), Fault> {
        if !self.is_exhausted {
            let missing = wanted.saturating_sub(text.len());
            text.reserve_exact(missing + PADDING);
            if self.text.by_ref().take(missing as u64).read_to_end(text)? < missing {
                self.is_exhausted = true;
                text.push(b'\n');
            }
        }
        Ok(())
    }
}

pub fn check_expansion(packed_size: u64, size: u64) -> Result<(), Error> {
    if size <= HARMLESS_BYTES.max(packed_size.saturating_mul(MAX_EXPANSION)) {
        return Ok(());
    }
    let message = format!("it unpacks to more than {MAX_EXPANSION} times its size");
    Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message)
        .detail(format!("That is allowed only up to {} MiB.", HARMLESS_BYTES >> 20))
        .hint("If the file is what it should be, save it uncompressed."))
}

struct Unpacked {
    bytes: Text,
    packed_size: u64,
    size: u64,
}

impl Read for Unpacked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.bytes.read(buffer)?;
        self.size += length as u64;
        check_expansion(self.packed_size, self.size).map_err(io::Error::other)?;
        Ok(length)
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
    pub fn at(place: u64, error: Error) -> Self {
        Self { place: Some(place), column: None, error }
    }

    /// Checks text that starts at `offset`. As in PostgreSQL, it may not hold a zero byte.
    pub fn unless_utf8(text: &[u8], offset: u64) -> Result<&str, Self> {
        let bad = match (simdutf8::compat::from_utf8(text), memchr::memchr(0, text)) {
            (Ok(text), None) => return Ok(text),
            (Ok(_), Some(zero)) => zero,
            (Err(error), zero) => error.valid_up_to().min(zero.unwrap_or(usize::MAX)),
        };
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
        Self { place: None, column: None, error }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        error.downcast::<Error>().unwrap_or_else(Error::from).into()
    }
}
