//! `numeric`: its two forms, and the passage to and from floats.
//!
//! A value is an `i128` and a scale, the number of its digits that follow the point. Ties round away from zero.

use super::number::Float;
use super::scanner::{Scanner, is_one_of};
use super::{invalid_binary, invalid_text, out_of_range, take};
use crate::error::{Error, Result};
use crate::types::{MAX_PRECISION, NUMERIC_SCALE};

const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// The powers of ten that a double holds exactly.
const EXACT_POWERS: [f64; 23] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20,
    1e21, 1e22,
];

/// The binary form's sign for a negative number. Larger signs are NaN and the infinities.
const NEGATIVE: u16 = 0x4000;

/// `trim` drops the zeros that end the fraction.
#[inline]
pub fn write_text(value: i128, scale: usize, trim: bool, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let (digits, scale) = digits_of(value, scale, trim, &mut buffer);
    if value < 0 {
        out.push(b'-');
    }
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    out.extend_from_slice(if whole.is_empty() { b"0".as_slice() } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

/// Digits in base 10,000, aligned on the point, after their count, the weight of the first, the sign and the scale.
pub fn write_binary(value: i128, scale: usize, trim: bool, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let (digits, scale) = digits_of(value, scale, trim, &mut buffer);
    let padding = scale.next_multiple_of(4) - scale;
    let total = (digits.len() + padding).div_ceil(4);
    let mut groups = [0_u16; 11];
    for (place, digit) in (total * 4 - padding - digits.len()..).zip(digits) {
        groups[place / 4] += u16::from(digit - b'0') * [1000, 100, 10, 1][place % 4];
    }
    let count = groups[..total].iter().rposition(|group| *group != 0).map_or(0, |last| last + 1);
    let weight = if count == 0 { 0 } else { total as i16 - scale.div_ceil(4) as i16 - 1 };
    let header = [count as u16, weight as u16, if value < 0 { NEGATIVE } else { 0 }, scale as u16];
    out.extend_from_slice(header.map(u16::to_be_bytes).as_flattened());
    for group in &groups[..count] {
        out.extend_from_slice(&group.to_be_bytes());
    }
}

#[inline]
fn digits_of(value: i128, mut scale: usize, trim: bool, buffer: &mut itoa::Buffer) -> (&[u8], usize) {
    let mut digits = match u64::try_from(value.unsigned_abs()) {
        Ok(0) if trim => return (b"0".as_slice(), 0),
        Ok(small) => buffer.format(small).as_bytes(),
        Err(_) => buffer.format(value.unsigned_abs()).as_bytes(),
    };
    while trim
        && scale > 0
        && let [rest @ .., b'0'] = digits
    {
        (digits, scale) = (rest, scale - 1);
    }
    (digits, scale)
}

/// A number as it was written, of any size: `whole.fraction` times ten to the `exponent`.
pub struct Digits<'a> {
    negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i64,
    /// How many digits it shows after the point.
    pub scale: i64,
}

impl<'a> Digits<'a> {
    pub fn parse(text: &'a [u8]) -> Result<Self> {
        let mut scanner = Scanner::new(text);
        let negative = scanner.sign() < 0;
        if is_one_of(scanner.rest, &["nan", "inf", "infinity"]) {
            return Err(not_finite());
        }
        let whole = scanner.digits();
        let fraction = if scanner.eat(b'.') { scanner.digits() } else { b"".as_slice() };
        let exponent = if scanner.eat(b'e') {
            let sign = scanner.sign();
            scanner.number().map(|size| sign * size.min(i32::MAX.into()))
        } else {
            Some(0)
        };
        match exponent {
            Some(exponent) if scanner.rest.is_empty() && whole.len() + fraction.len() > 0 => {
                Ok(Self { negative, whole, fraction, exponent, scale: (fraction.len() as i64 - exponent).max(0) })
            }
            _ => Err(invalid_text("numeric", text)),
        }
    }

    /// Reads the binary form, spelling its digits into `buffer`.
    pub fn read_binary(mut bytes: &[u8], buffer: &'a mut Vec<u8>) -> Result<Self> {
        let mut word = || take::<2>(&mut bytes).map(u16::from_be_bytes);
        let (count, weight, sign, scale) = (word()?, word()? as i16, word()?, word()?);
        if sign != 0 && sign != NEGATIVE {
            return Err(not_finite());
        }
        buffer.clear();
        for _ in 0..count {
            let group = word()?;
            if group > 9999 {
                return Err(invalid_binary());
            }
            buffer.extend([1000_u16, 100, 10, 1].map(|place| b'0' + (group / place % 10) as u8));
        }
        if !bytes.is_empty() {
            return Err(invalid_binary());
        }
        let exponent = 4 * (i64::from(weight) + 1 - i64::from(count));
        Ok(Self { negative: sign == NEGATIVE, whole: buffer.as_slice(), fraction: &[], exponent, scale: scale.into() })
    }

    /// The value rounded to fit `numeric(precision, scale)`.
    pub fn fit(&self, precision: u8, scale: i8) -> Result<i128> {
        check_precision(self.at_scale(scale.into()), precision, scale)
    }

    /// The value as a `numeric` with no precision, which must hold all of its digits.
    pub fn unrounded(&self) -> Result<i128> {
        let kept = (self.whole.len() as i64 + self.exponent + i64::from(NUMERIC_SCALE)).max(0) as usize;
        if self.whole.iter().chain(self.fraction).skip(kept).any(|digit| *digit != b'0') {
            return Err(out_of_range(format!("value has more than {NUMERIC_SCALE} digits after the decimal point"))
                .hint("Give a scale, as in numeric(38,24)."));
        }
        self.fit(MAX_PRECISION, NUMERIC_SCALE)
    }

    /// The value rounded to `scale` places, unless that takes more than 38 digits.
    pub fn at_scale(&self, scale: i64) -> Option<i128> {
        let Ok(kept) = usize::try_from(self.whole.len() as i64 + self.exponent + scale) else { return Some(0) };
        let mut digits = self.whole.iter().chain(self.fraction);
        let mut value: i128 = 0;
        for digit in digits.by_ref().take(kept) {
            value = (value < POWERS_OF_TEN[37]).then(|| value * 10 + i128::from(digit - b'0'))?;
        }
        let value = match digits.next() {
            Some(dropped) => value + i128::from(*dropped >= b'5'),
            None => shift(value, (kept - self.whole.len() - self.fraction.len()) as i64)?,
        };
        (value < POWERS_OF_TEN[38]).then_some(if self.negative { -value } else { value })
    }

    /// The `n` for which the first digit that is not zero counts tens to the `n - 1`.
    pub fn magnitude(&self) -> i64 {
        let zeros = self.whole.iter().chain(self.fraction).take_while(|digit| **digit == b'0').count();
        self.whole.len() as i64 - zeros as i64 + self.exponent
    }
}

/// Multiplies by ten to the `places`, rounding if that is negative.
#[inline]
pub fn shift(value: i128, places: i64) -> Option<i128> {
    if places == 0 || value == 0 {
        return Some(value);
    }
    let Some(&power) = POWERS_OF_TEN.get(places.unsigned_abs() as usize) else { return (places < 0).then_some(0) };
    if places > 0 {
        return value.checked_mul(power);
    }
    let nudged = value.checked_add(value.signum() * (power / 2))?;
    Some(match (i64::try_from(nudged), i64::try_from(power)) {
        (Ok(nudged), Ok(power)) => i128::from(nudged / power),
        _ => nudged / power,
    })
}

/// Rounds to `significant` digits, which drops the noise of binary fractions, and then to the scale.
pub fn from_float(value: f64, significant: usize, precision: u8, scale: i8) -> Result<i128> {
    if !value.is_finite() {
        return Err(not_finite());
    }
    // Most floats were short decimals to begin with, and scaling finds those.
    if let Some(power) = EXACT_POWERS.get(scale as usize) {
        let scaled = (value * power + 0.5_f64.copysign(value)) as i64;
        if (scaled as f64).abs() < EXACT_POWERS[significant] && scaled as f64 / power == value {
            return check_precision(Some(scaled.into()), precision, scale);
        }
    }
    let mut buffer = ryu::Buffer::new();
    let shortest = Digits::parse(buffer.format_finite(value).as_bytes())?;
    let places = significant as i64 - shortest.magnitude();
    // The shortest digits round as the exact ones do, unless they end in a tie.
    if shortest.at_scale(places + 3).is_some_and(|longer| (longer as i64 % 1000).abs() == 500) {
        return Digits::parse(format!("{:.*e}", significant - 1, value).as_bytes())?.fit(precision, scale);
    }
    let rounded = shortest.at_scale(places).and_then(|rounded| shift(rounded, i64::from(scale) - places));
    check_precision(rounded, precision, scale)
}

/// The nearest double.
#[inline]
pub fn to_double(value: i128, scale: i8) -> Result<f64> {
    match EXACT_POWERS.get(scale as usize) {
        // Both sides are exact, so the division rounds once.
        Some(power) if value.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS => Ok(value as i64 as f64 / power),
        _ => to_float(value, scale),
    }
}

/// The nearest float of either size, by way of its digits.
pub fn to_float<F: Float>(value: i128, scale: i8) -> Result<F> {
    let mut buffer = itoa::Buffer::new();
    let (digits, scale) = digits_of(value, scale as usize, true, &mut buffer);
    let (mut text, end) = ([0_u8; 44], 1 + digits.len());
    text[0] = if value < 0 { b'-' } else { b'+' };
    text[1..end].copy_from_slice(digits);
    text[end..end + 4].copy_from_slice(&[b'e', b'-', b'0' + scale as u8 / 10, b'0' + scale as u8 % 10]);
    fast_float2::parse::<F, _>(&text[..end + 4]).map_err(Error::internal)
}

pub fn overflow(precision: u8, scale: i8) -> Error {
    let limit = match precision as i8 - scale {
        0 => "1".to_owned(),
        digits => format!("10^{digits}"),
    };
    out_of_range("numeric field overflow").detail(format!(
        "A field with precision {precision}, scale {scale} must round to an absolute value less than {limit}."
    ))
}

fn check_precision(value: Option<i128>, precision: u8, scale: i8) -> Result<i128> {
    let limit = POWERS_OF_TEN[usize::from(precision)].unsigned_abs();
    value.filter(|value| value.unsigned_abs() < limit).ok_or_else(|| overflow(precision, scale))
}

fn not_finite() -> Error {
    Error::unsupported("NaN or infinity as a numeric").hint("Use double precision.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_binary_form_is_aligned_on_the_point() {
        for (value, scale, words) in [
            (10_000, 0, vec![1_u16, 1, 0, 0, 1]),
            (100_000_000, 0, vec![1, 2, 0, 0, 1]),
            (1, 4, vec![1, 0xffff, 0, 4, 1]),
            (-5, 1, vec![1, 0xffff, NEGATIVE, 1, 5000]),
            (1_234_567, 2, vec![3, 1, 0, 2, 1, 2345, 6700]),
            (0, 2, vec![0, 0, 0, 2]),
        ] {
            let mut out = Vec::new();
            write_binary(value, scale, false, &mut out);
            assert_eq!(out, words.into_iter().flat_map(u16::to_be_bytes).collect::<Vec<_>>());
            assert_eq!(Digits::read_binary(&out, &mut Vec::new()).unwrap().at_scale(scale as i64), Some(value));
        }
    }

    #[test]
    fn floats_lose_their_noise_before_they_round() {
        assert_eq!(from_float(1.005, 15, 10, 2).unwrap(), 101);
        assert_eq!(from_float(0.1 + 0.2, 15, 38, 17).unwrap(), 30_000_000_000_000_000);
        assert_eq!(from_float((-0.1_f32).into(), 6, 38, 10).unwrap(), -1_000_000_000);
    }
}
