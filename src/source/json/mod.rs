//! `read_json`: an array of objects, or one object after another. Each key is a column.
//!
//! Both are read a megabyte at a time, and a file with an object on each line is read on all cores.

mod record;
mod rows;
mod shape;

use std::io::Read;
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};

use self::rows::{Expected, Records};
use super::Options;
use super::cells::format::{Document, Format, Hold, Outline, Rows};
use super::cells::input::{Fault, Input};
use crate::error::{Error, Result, SqlState};

/// How far to look for the bracket that opens an array.
const OPENING_BYTES: u64 = 4096;

pub struct Json {
    encoding: &'static Encoding,
}

struct JsonFile {
    is_array: bool,
}

impl Json {
    pub const OPTIONS: &[&str] = &["encoding", "nullstr", "dateformat", "all_varchar", "types"];

    pub fn new(options: &Options) -> Result<Self> {
        Ok(Self { encoding: options.encoding()?.unwrap_or(UTF_8) })
    }
}

impl Format for Json {
    fn open(&self, input: &mut Input, holds: &mut Vec<Hold>) -> Result<(Outline, Box<dyn Document>), Fault> {
        input.open_text(Some(self.encoding), holds)?;
        let mut opening = Vec::new();
        input.text_from(0)?.take(OPENING_BYTES).read_to_end(&mut opening)?;
        let text = opening.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&opening).trim_ascii_start();
        let is_array = text.starts_with(b"[");
        let start = (opening.len() - text.len()) as u64 + u64::from(is_array);
        let end = if is_array { u64::MAX } else { input.end() };
        let is_splittable = input.is_seekable && !is_array;
        let outline = Outline { named: usize::MAX, data: start..end, is_splittable, ..Outline::default() };
        Ok((outline, Box::new(JsonFile { is_array })))
    }

    fn no_columns(&self, file: &str) -> Error {
        Error::new(SqlState::BAD_COPY_FILE_FORMAT, format!("file \"{file}\" is empty"))
            .detail("It has no object with a key, so its columns are unknown.")
    }
}

impl Document for JsonFile {
    fn rows(&self, input: &Input, stretch: Range<u64>, names: &[String]) -> Result<Box<dyn Rows>, Fault> {
        let expected = if self.is_array { Expected::FirstElement } else { Expected::Line };
        Ok(Box::new(Records::new(input.feed_from(stretch.start)?, stretch, expected, names)))
    }
}
