//! Passes between `bytea` and text: `encode`, `decode`, `convert_to` and `convert_from`.

use arrow::array::{AsArray, BinaryArray, StringViewArray};
use arrow::datatypes::DataType::Binary;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::Typed;
use super::call::{Call, Table};
use super::text;
use crate::error::{Error, Result, SqlState};
use crate::types::TEXT;

pub const FUNCTIONS: Table = &[
    ("encode", |c| write(c, encode)),
    ("decode", decode),
    ("convert_from", |c| write(c, from_utf8)),
    ("convert_to", |c| read(c, |text, encoding| check_utf8(encoding).map(|()| text.into()))),
];

/// The bytes that make one line of base64.
const LINE_BYTES: usize = 57;

fn write(call: Call, convert: fn(&[u8], &str) -> Result<String>) -> Result<Typed> {
    call.taking(&[Binary, TEXT])?.returning(TEXT, move |a| {
        let (bytes, position, encoding) = (a.arrays[0].as_binary::<i32>(), a.position(0), a.text(1));
        a.collect::<StringViewArray, _>(|row| convert(bytes.value(position(row)), encoding(row)).map(Some))
    })
}

fn read(call: Call, convert: fn(&str, &str) -> Result<Vec<u8>>) -> Result<Typed> {
    call.taking(&[TEXT, TEXT])?.returning(Binary, move |a| {
        let (text, encoding) = (a.text(0), a.text(1));
        a.collect::<BinaryArray, _>(|row| convert(text(row), encoding(row)).map(Some))
    })
}

fn encode(bytes: &[u8], encoding: &str) -> Result<String> {
    let mut out = String::new();
    match encoding.to_ascii_lowercase().as_str() {
        "hex" => out = hex::encode(bytes),
        "base64" => {
            for line in bytes.chunks(LINE_BYTES) {
                STANDARD.encode_string(line, &mut out);
                out.extend((line.len() == LINE_BYTES).then_some('\n'));
            }
        }
        "escape" => {
            for &byte in bytes {
                match byte {
                    b'\\' => out.push_str(r"\\"),
                    1..0x80 => out.push(byte.into()),
                    _ => out.push_str(&format!("\\{byte:03o}")),
                }
            }
        }
        _ => return Err(unrecognized(encoding)),
    }
    Ok(out)
}

fn decode(call: Call) -> Result<Typed> {
    let call = call.taking(&[TEXT, TEXT])?;
    // The escape format is one of the two that the type itself reads.
    if call.arg(1)?.constant_text().is_some_and(|encoding| encoding.eq_ignore_ascii_case("escape")) {
        return call.semantics.convert(call.arg(0)?.clone(), &Binary);
    }
    read(call, |encoded, encoding| {
        let mut compact = String::new();
        text::join(encoded.split_ascii_whitespace().map(Some), "", &mut compact);
        let bytes = match encoding.to_ascii_lowercase().as_str() {
            "hex" => hex::decode(compact).ok(),
            "base64" => STANDARD.decode(compact).ok(),
            "escape" => return Err(Error::unsupported("decode with an encoding that is not a constant")),
            _ => return Err(unrecognized(encoding)),
        };
        bytes.ok_or_else(|| Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("invalid {encoding} data")))
    })
}

fn from_utf8(bytes: &[u8], encoding: &str) -> Result<String> {
    check_utf8(encoding)?;
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let refuse = || Error::new(SqlState::CHARACTER_NOT_IN_REPERTOIRE, "invalid byte sequence for encoding \"UTF8\"");
    text.map(str::to_owned).ok_or_else(refuse)
}

fn check_utf8(encoding: &str) -> Result<()> {
    let is_utf8 = ["utf8", "utf-8"].iter().any(|name| name.eq_ignore_ascii_case(encoding));
    if is_utf8 { Ok(()) } else { Err(Error::unsupported(format_args!("encoding \"{encoding}\""))) }
}

fn unrecognized(encoding: &str) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("unrecognized encoding: \"{encoding}\""))
}
