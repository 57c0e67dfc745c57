//! `uuid`.

use uuid::Uuid;

use super::invalid_text;
use crate::error::Result;

pub fn write_text(bytes: &[u8], out: &mut Vec<u8>) {
    let uuid = Uuid::from_slice(bytes).unwrap_or_default();
    out.extend_from_slice(uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()).as_bytes());
}

/// Reads 32 hexadecimal digits, perhaps in braces, where a hyphen may follow any group of four but the last.
pub fn parse(text: &[u8]) -> Result<[u8; 16]> {
    let digits = text.strip_prefix(b"{").and_then(|rest| rest.strip_suffix(b"}")).unwrap_or(text);
    let groups = || digits.split(|byte| *byte == b'-');
    let is_grouped = groups().all(|group| !group.is_empty() && group.len().is_multiple_of(4));
    let joined: Vec<u8> = groups().flatten().copied().collect();
    match Uuid::try_parse_ascii(&joined) {
        Ok(uuid) if is_grouped && joined.len() == 32 => Ok(uuid.into_bytes()),
        _ => Err(invalid_text("uuid", text)),
    }
}
