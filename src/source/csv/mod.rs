//! `read_csv`: delimited text, read on all cores and in bounded memory.
//!
//! [`head`] and [`foot`] find how a file is laid out. [`blocks`] reads any stretch of it a megabyte
//! at a time, with [`tokenizer`] marking the cells.

mod blocks;
mod foot;
mod head;
mod tokenizer;

use encoding_rs::{Encoding, UTF_8};

use super::Options;
use super::cells::format::{Document, Format, Hold, Outline};
use super::cells::input::{Fault, Input};
use super::cells::must_differ;
use crate::error::{Error, Result, SqlState};

pub struct Csv {
    header: Option<bool>,
    delimiter: Option<u8>,
    quote: Option<u8>,
    skip: Option<u64>,
    skip_footer: Option<u64>,
    encoding: Option<&'static Encoding>,
}

impl Csv {
    pub const OPTIONS: &[&str] = &[
        "header",
        "delim",
        "quote",
        "skip",
        "skip_footer",
        "encoding",
        "nullstr",
        "dateformat",
        "decimal_separator",
        "thousands",
        "all_varchar",
        "types",
    ];

    pub fn new(options: &Options) -> Result<Self> {
        let delimiter = options.parse("delim", "one ASCII character, or '\\t'", |text| match *text.as_bytes() {
            [b'\\', b't'] => Some(b'\t'),
            [byte] if !matches!(byte, b'\r' | b'\n') => Some(byte),
            _ => None,
        })?;
        let quote = options.parse("quote", "one punctuation mark, or '' for none", |text| match *text.as_bytes() {
            [] => Some(None),
            [byte] if byte.is_ascii_punctuation() => Some(Some(byte)),
            _ => None,
        })?;
        let quote = quote.unwrap_or(Some(b'"'));
        if delimiter.is_some() && delimiter == quote {
            return Err(must_differ("delim", "quote"));
        }
        Ok(Self {
            header: options.flag("header")?,
            delimiter,
            quote,
            skip: options.count("skip")?,
            skip_footer: options.count("skip_footer")?,
            encoding: options.encoding()?,
        })
    }
}

impl Format for Csv {
    fn open(&self, input: &mut Input, holds: &mut Vec<Hold>) -> Result<(Outline, Box<dyn Document>), Fault> {
        let guessed = input.open_text(self.encoding, holds)?;
        let (mut outline, file) = head::read(input, self)?;
        if let Some(encoding) = guessed.filter(|&encoding| encoding != UTF_8) {
            outline.notices.push(format!("read as {}; set encoding if its letters look wrong", encoding.name()));
        }
        Ok((outline, Box::new(file)))
    }

    fn no_columns(&self, file: &str) -> Error {
        let rest = if self.skip.is_some_and(|lines| lines > 0) { " after the skipped lines" } else { "" };
        Error::new(SqlState::BAD_COPY_FILE_FORMAT, format!("file \"{file}\" is empty{rest}"))
            .detail("It has no header and no rows, so its columns are unknown.")
    }
}
