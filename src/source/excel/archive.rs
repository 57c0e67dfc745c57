//! The unpacked size of a zip archive, from its directory alone. calamine unpacks whatever it is given.

use memchr::memmem;

const END: &[u8] = b"PK\x05\x06";
const END_64: &[u8] = b"PK\x06\x06";
const ENTRY: &[u8] = b"PK\x01\x02";
const ENTRY_BYTES: usize = 46;
/// In place of a number that is given in 64 bits elsewhere.
const ELSEWHERE: u64 = u32::MAX as u64;

/// `None` if it is not an archive, or is damaged.
pub fn unpacked_size(archive: &[u8]) -> Option<u64> {
    if !archive.starts_with(b"PK") {
        return None;
    }
    let directory = match number(archive, memmem::rfind(archive, END)? + 16, 4)? {
        ELSEWHERE => number(archive, memmem::rfind(archive, END_64)? + 48, 8)?,
        offset => offset,
    };
    let (mut entry, mut total) = (archive.get(usize::try_from(directory).ok()?..)?, 0_u64);
    while entry.starts_with(ENTRY) {
        let length = |at: usize| number(entry, at, 2).map(|length| length as usize);
        let extras = ENTRY_BYTES + length(28)?;
        let comment = extras + length(30)?;
        let end = comment + length(32)?;
        total = total.saturating_add(match number(entry, 24, 4)? {
            ELSEWHERE => size_in_extras(entry.get(extras..comment)?).unwrap_or(ELSEWHERE),
            size => size,
        });
        entry = entry.get(end..)?;
    }
    Some(total)
}

/// Each extra has a kind and a length. That of kind 1 starts with the size.
fn size_in_extras(mut extras: &[u8]) -> Option<u64> {
    while number(extras, 0, 2)? != 1 {
        extras = extras.get(4 + number(extras, 2, 2)? as usize..)?;
    }
    number(extras, 4, 8)
}

fn number(bytes: &[u8], at: usize, width: usize) -> Option<u64> {
    Some(bytes.get(at..at + width)?.iter().rev().fold(0, |number, &byte| (number << 8) | u64::from(byte)))
}
