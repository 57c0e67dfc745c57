//! The A1 notation. Rows and columns count from 0 here, as in calamine.

use calamine::Dimensions;

pub const MAX_COLUMNS: u32 = 16_384;
/// The end of a range that is open on that side.
pub const OPEN: u32 = u32::MAX;
pub const WHOLE: Dimensions = Dimensions { start: (0, 0), end: (OPEN, OPEN) };

/// Reads `B2:F40`. Whatever is left out, as in `B2:F`, `B:F` or `B2`, reaches to the edge of the sheet.
pub fn parse(text: &str) -> Option<Dimensions> {
    let text = text.trim().replace('$', "").to_ascii_uppercase();
    let (start, end) = match text.split_once(':') {
        Some((first, last)) => (corner(first, 0)?, corner(last, OPEN)?),
        None => (corner(&text, 0)?, WHOLE.end),
    };
    (start.0 <= end.0 && start.1 <= end.1).then_some(Dimensions { start, end })
}

fn corner(text: &str, edge: u32) -> Option<(u32, u32)> {
    let (letters, digits) = text.split_at(text.bytes().take_while(u8::is_ascii_uppercase).count());
    if text.is_empty() || letters.len() > 3 {
        return None;
    }
    let column = letters.bytes().fold(0_u32, |column, letter| column * 26 + u32::from(letter - b'A') + 1);
    let row = if digits.is_empty() { edge } else { digits.parse::<u32>().ok()?.checked_sub(1)? };
    (column <= MAX_COLUMNS).then_some((row, column.checked_sub(1).unwrap_or(edge)))
}

pub fn cell_name(row: u32, column: usize) -> String {
    let places = std::iter::successors(Some(column), |&rest| (rest / 26).checked_sub(1));
    let letters: Vec<char> = places.map(|rest| char::from(b'A' + (rest % 26) as u8)).collect();
    format!("{}{}", letters.iter().rev().collect::<String>(), u64::from(row) + 1)
}
