//! COPY's three formats, text, CSV and binary, in both directions.

mod decode;
mod encode;
mod lines;

pub use decode::CopyDecoder;
pub use encode::CopyEncoder;

use super::Format;

/// What binary data starts with. Flags follow, and then the length of any more header.
const SIGNATURE: &[u8; 11] = b"PGCOPY\n\xff\r\n\0";
/// A line that ends text or CSV data.
const END_MARKER: &[u8] = b"\\.";
/// The control characters that the text format writes as a backslash and a letter.
const ESCAPES: [(u8, u8); 6] = [(8, b'b'), (b'\t', b't'), (b'\n', b'n'), (11, b'v'), (12, b'f'), (b'\r', b'r')];

#[derive(Clone, Debug, PartialEq)]
pub enum CopyFormat {
    Text,
    Csv,
    Binary,
}

#[derive(Clone, Debug)]
pub struct CopyOptions {
    pub format: CopyFormat,
    pub delimiter: u8,
    pub null: String,
    pub header: bool,
    pub quote: u8,
    pub escape: u8,
}

impl CopyOptions {
    /// PostgreSQL's defaults for the format.
    pub fn new(format: CopyFormat) -> Self {
        let (delimiter, null) = if format == CopyFormat::Csv { (b',', "") } else { (b'\t', "\\N") };
        Self { format, delimiter, null: null.into(), header: false, quote: b'"', escape: b'"' }
    }

    fn value_format(&self) -> Format {
        if self.format == CopyFormat::Binary { Format::Binary } else { Format::Text }
    }
}
