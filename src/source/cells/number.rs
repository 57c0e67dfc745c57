//! Reads numbers, and refuses whatever a number would not keep: a leading zero, a plus sign, a digit.

use std::hint::select_unpredictable;

/// How numbers are punctuated. Where thousands may be set apart, a no-break space does so too.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Marks {
    pub decimal: u8,
    pub thousands: Option<u8>,
}

/// What some numbers ask of their type.
#[derive(Clone, Copy, Default)]
pub struct Shape {
    pub whole_digits: u8,
    pub scale: u8,
    pub is_grouped: bool,
    /// An exponent, an infinity or NaN.
    pub needs_double: bool,
    pub exceeds_bigint: bool,
    pub exceeds_double: bool,
}

pub const MAX_DIGITS: u8 = 38;
/// A double holds any number of so many digits.
const EXACT_DIGITS: usize = 15;
const POWERS_OF_TEN: [f64; 16] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

impl Marks {
    #[inline(always)]
    pub fn integer(self, cell: &[u8]) -> Option<i64> {
        match Short::parse(cell, self.decimal) {
            Some(short) => short.integer(),
            None => Numeral::parse(cell, self)?.integer(),
        }
    }

    #[inline(always)]
    pub fn double(self, cell: &[u8]) -> Option<f64> {
        match Short::parse(cell, self.decimal) {
            Some(short) => Some(short.double()),
            None => Numeral::parse(cell, self).map_or_else(|| special(cell), |numeral| numeral.double()),
        }
    }

    /// As [`Self::integer`], for only the shortest numbers. `head` is the cell's first bytes and what follows them.
    #[inline(always)]
    pub fn quick_integer(head: u128, length: usize) -> Option<i64> {
        Short::from_word(head, length, None)?.integer()
    }

    /// As [`Self::double`], for only the shortest numbers.
    #[inline(always)]
    pub fn quick_double(self, head: u128, length: usize) -> Option<f64> {
        Short::from_word(head, length, Some(self.decimal)).map(|short| short.double())
    }

    /// The digits of a `numeric(38, scale)`.
    pub fn decimal(self, cell: &[u8], scale: u8) -> Option<i128> {
        let numeral = Numeral::parse(cell, self).filter(|numeral| numeral.exponent.is_none())?;
        let factor = 10_i128.pow(scale.checked_sub(numeral.scale)?.into());
        (numeral.whole_digits + scale <= MAX_DIGITS).then(|| numeral.signed() * factor)
    }

    /// What `cell` asks of its type, if it is a number.
    #[inline(always)]
    pub fn shape(self, cell: &[u8]) -> Option<Shape> {
        if let Some(short) = Short::parse(cell, self.decimal) {
            return Some(Shape {
                whole_digits: short.whole_digits as u8,
                scale: short.scale as u8,
                ..Shape::default()
            });
        }
        let Some(numeral) = Numeral::parse(cell, self) else {
            return special(cell).map(|_| Shape { needs_double: true, ..Shape::default() });
        };
        Some(Shape {
            whole_digits: numeral.whole_digits,
            scale: numeral.scale,
            is_grouped: numeral.is_grouped,
            needs_double: numeral.exponent.is_some(),
            exceeds_bigint: numeral.integer().is_none(),
            exceeds_double: numeral.double().is_none(),
        })
    }

    fn strip_thousands(self, text: &[u8]) -> Option<&[u8]> {
        text.strip_prefix(&[self.thousands?])
            .or_else(|| text.strip_prefix("\u{a0}".as_bytes()))
            .or_else(|| text.strip_prefix("\u{202f}".as_bytes()))
    }

    /// Appends `cell` as SQL spells it if it is a number, and else as it is.
    /// `None` if SQL would then take a point for the decimal mark that it is not.
    pub fn respell(self, cell: &[u8], out: &mut Vec<u8>) -> Option<()> {
        // The type is declared, so a plus sign and leading zeros may go.
        let mut bare = if let [b'+' | b'-', unsigned @ ..] = cell { unsigned } else { cell };
        while let [b'0', b'0'..=b'9', ..] = bare {
            bare = &bare[1..];
        }
        if Numeral::parse(bare, self).is_none() {
            out.extend_from_slice(cell);
            return (self.decimal == b'.' || !cell.contains(&b'.')).then_some(());
        }
        out.extend(cell.iter().filter_map(|&byte| match byte {
            b'0'..=b'9' | b'-' | b'+' | b'e' | b'E' => Some(byte),
            _ => (byte == self.decimal).then_some(b'.'),
        }));
        Some(())
    }
}

impl Shape {
    #[inline]
    pub fn merge(self, other: Self) -> Self {
        Self {
            whole_digits: self.whole_digits.max(other.whole_digits),
            scale: self.scale.max(other.scale),
            is_grouped: self.is_grouped | other.is_grouped,
            needs_double: self.needs_double | other.needs_double,
            exceeds_bigint: self.exceeds_bigint | other.exceeds_bigint,
            exceeds_double: self.exceeds_double | other.exceeds_double,
        }
    }
}

/// The common case of a [`Numeral`]: few digits, and no marks but a minus and a decimal one.
struct Short {
    is_negative: bool,
    digits: i64,
    whole_digits: usize,
    scale: usize,
}

impl Short {
    #[inline(always)]
    fn integer(&self) -> Option<i64> {
        (self.scale == 0).then_some(if self.is_negative { -self.digits } else { self.digits })
    }

    #[inline(always)]
    fn double(&self) -> f64 {
        // Both sides are exact, so the quotient is correctly rounded.
        let value = self.digits as f64 / POWERS_OF_TEN[self.scale];
        f64::from_bits(value.to_bits() | (u64::from(self.is_negative) << 63))
    }

    /// Reads up to eight characters after the sign at once. A loop over them would mispredict its end in most cells.
    #[inline(always)]
    fn from_word(head: u128, length: usize, decimal: Option<u8>) -> Option<Self> {
        let is_negative = head as u8 == b'-';
        let body = select_unpredictable(is_negative, (head >> 8) as u64, head as u64);
        let length = length.wrapping_sub(usize::from(is_negative));
        if !(1..=8).contains(&length) {
            return None;
        }
        // A digit in each byte, the last in the highest, and zeros before the first.
        let mut word = (body ^ 0x3030_3030_3030_3030) << (64 - 8 * length);
        let others = (word | word.wrapping_add(0x0606_0606_0606_0606)) & 0xF0F0_F0F0_F0F0_F0F0;
        let (mut whole_digits, mut scale) = (length, 0);
        if others != 0 {
            let at = others.trailing_zeros() & !7;
            if (word >> at) as u8 != decimal? ^ b'0' || others >> at > 0xFF || at == 56 {
                return None;
            }
            let before = (1_u64 << at) - 1;
            word = ((word & before) << 8) | (word & (!before << 8));
            scale = 7 - at as usize / 8;
            whole_digits = length - scale - 1;
        }
        if (body as u8 == b'0') & (whole_digits > 1) {
            return None;
        }
        let pairs = (word * 10 + (word >> 8)) & 0x00FF_00FF_00FF_00FF;
        let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_FFFF_0000_FFFF;
        let digits = i64::from(fours as u32 * 10_000 + (fours >> 32) as u32);
        Some(Self { is_negative, digits, whole_digits, scale })
    }

    #[inline(always)]
    fn parse(cell: &[u8], decimal: u8) -> Option<Self> {
        let is_negative = *cell.first()? == b'-';
        let body = &cell[usize::from(is_negative)..];
        let length = body.len();
        if length > EXACT_DIGITS {
            return None;
        }
        let (mut digits, mut whole_digits) = (0, length);
        for (index, &byte) in body.iter().enumerate() {
            let digit = byte.wrapping_sub(b'0');
            if digit < 10 {
                digits = digits * 10 + i64::from(digit);
            } else if byte == decimal && whole_digits == length && index + 1 < length {
                whole_digits = index;
            } else {
                return None;
            }
        }
        let has_leading_zero = *body.first()? == b'0' && whole_digits > 1;
        let scale = length.saturating_sub(whole_digits + 1);
        (!has_leading_zero).then_some(Self { is_negative, digits, whole_digits, scale })
    }
}

/// A number of up to 38 digits, as it is written.
#[derive(Default)]
struct Numeral {
    is_negative: bool,
    digits: i128,
    whole_digits: u8,
    scale: u8,
    exponent: Option<i16>,
    is_grouped: bool,
}

impl Numeral {
    #[inline(never)]
    fn parse(cell: &[u8], marks: Marks) -> Option<Self> {
        let body = cell.strip_prefix(b"-").unwrap_or(cell);
        let mut numeral = Self { is_negative: body.len() < cell.len(), ..Self::default() };
        let mut rest = body;
        numeral.whole_digits = numeral.take_digits(&mut rest)?;
        while let Some(group) = marks.strip_thousands(rest) {
            rest = group;
            let is_placed_well = numeral.is_grouped || (1..=3).contains(&numeral.whole_digits);
            if !is_placed_well || numeral.take_digits(&mut rest)? != 3 {
                return None;
            }
            (numeral.whole_digits, numeral.is_grouped) = (numeral.whole_digits + 3, true);
        }
        if let Some(fraction) = rest.strip_prefix(&[marks.decimal]) {
            rest = fraction;
            numeral.scale = numeral.take_digits(&mut rest).filter(|&count| count > 0)?;
        }
        match rest {
            [] => {}
            // 12E34 is likelier a code than a number.
            [b'E', b'0'..=b'9', ..] if numeral.scale == 0 => return None,
            [b'e' | b'E', exponent @ ..] => numeral.exponent = Some(str::from_utf8(exponent).ok()?.parse().ok()?),
            _ => return None,
        }
        let has_leading_zero = body.starts_with(b"0") && numeral.whole_digits > 1;
        (numeral.whole_digits + numeral.scale > 0 && !has_leading_zero).then_some(numeral)
    }

    /// Takes the digits at the start of `text`, and returns their number.
    fn take_digits(&mut self, text: &mut &[u8]) -> Option<u8> {
        let count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        if usize::from(self.whole_digits) + count > usize::from(MAX_DIGITS) {
            return None;
        }
        let (digits, rest) = text.split_at(count);
        self.digits = digits.iter().fold(self.digits, |value, digit| value * 10 + i128::from(digit - b'0'));
        *text = rest;
        Some(count as u8)
    }

    fn signed(&self) -> i128 {
        if self.is_negative { -self.digits } else { self.digits }
    }

    fn integer(&self) -> Option<i64> {
        i64::try_from(self.signed()).ok().filter(|_| self.scale == 0 && self.exponent.is_none())
    }

    /// The nearest double, if printing it gives these digits back.
    fn double(&self) -> Option<f64> {
        let (mut digits_buffer, mut exponent_buffer, mut spelled) =
            (itoa::Buffer::new(), itoa::Buffer::new(), [b'e'; 48]);
        let digits = digits_buffer.format(self.digits);
        let exponent = exponent_buffer.format(i32::from(self.exponent.unwrap_or(0)) - i32::from(self.scale));
        let length = digits.len() + 1 + exponent.len();
        spelled[..digits.len()].copy_from_slice(digits.as_bytes());
        spelled[digits.len() + 1..length].copy_from_slice(exponent.as_bytes());
        let value: f64 = fast_float2::parse(&spelled[..length]).ok()?;

        let significant = digits.trim_end_matches('0');
        let is_printed_as = |printed: &str| {
            let mantissa = printed.split('e').next().unwrap_or(printed).trim_matches(['0', '.']);
            mantissa.bytes().filter(u8::is_ascii_digit).eq(significant.bytes())
        };
        let is_kept = self.digits == 0
            || (value.is_normal()
                && (significant.len() <= EXACT_DIGITS
                    || is_printed_as(ryu::Buffer::new().format_finite(value))
                    // NumPy and C write doubles with more digits than it takes to tell them apart.
                    || (self.exponent.is_some() && is_printed_as(&format!("{value:.*e}", significant.len() - 1)))));
        is_kept.then_some(if self.is_negative { -value } else { value })
    }
}

fn special(cell: &[u8]) -> Option<f64> {
    match cell {
        b"NaN" | b"nan" => Some(f64::NAN),
        b"Infinity" | b"Inf" | b"inf" => Some(f64::INFINITY),
        b"-Infinity" | b"-Inf" | b"-inf" => Some(f64::NEG_INFINITY),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POINT: Marks = Marks { decimal: b'.', thousands: Some(b',') };

    #[test]
    fn what_a_number_would_change_is_no_number() {
        for cell in ["0042", "+31", "-", "1.", "1.2.3", "12,34", "0,123", "1234,567", "12E34", "e5"] {
            assert!(POINT.shape(cell.as_bytes()).is_none(), "{cell}");
        }
    }

    #[test]
    fn the_quick_readings_agree() {
        let all = |length: u32| (0..6_usize.pow(length)).map(move |n| (length, n));
        let spell = |(length, n): (u32, usize)| (0..length).map(|at| b"-.079:"[n / 6_usize.pow(at) % 6]).collect();
        let long = ["12345678", "-99999999", "1234.567", "-.1234567", "123456789"].map(|cell| cell.as_bytes().to_vec());
        let cells: Vec<Vec<u8>> = (0..=5).flat_map(all).map(spell).chain(long).collect();
        for cell in cells {
            let mut head = [b'5'; 16];
            head[..cell.len()].copy_from_slice(&cell);
            let head = u128::from_le_bytes(head);
            let short = Short::parse(&cell, b'.').filter(|_| cell != b"123456789");
            assert_eq!(Marks::quick_integer(head, cell.len()), short.as_ref().and_then(Short::integer), "{cell:?}");
            assert_eq!(POINT.quick_double(head, cell.len()), short.as_ref().map(Short::double), "{cell:?}");
        }
    }

    #[test]
    fn a_double_keeps_every_digit() {
        for cell in ["0.1", "-.5", "0.30000000000000004", "1.0E10", "1e-7", "1.000000000000000056e-01"] {
            assert_eq!(POINT.double(cell.as_bytes()), cell.parse().ok(), "{cell}");
        }
        for cell in ["9007199254740993", "0.12345678901234567891", "1e999"] {
            assert_eq!(POINT.double(cell.as_bytes()), None, "{cell}");
        }
        assert_eq!(POINT.double(b"-1,234.5"), Some(-1234.5));
        assert_eq!(POINT.integer(b"-9223372036854775808"), Some(i64::MIN));
    }
}
