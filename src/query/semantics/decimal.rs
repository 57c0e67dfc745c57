//! Exact numeric arithmetic within 38 digits.
//!
//! Sums and differences are exact or an error, and so are products of up to 24 places. Longer products, and quotients,
//! are rounded half away from zero, as a rule to 16 places; one too small to keep six digits there is an error.
//! Each batch first tries a branch-free loop, and only values too large for it go through 256 bits.

use arrow::array::ArrayRef;
use arrow::datatypes::{ArrowNativeTypeOp, DataType, i256};

use super::Typed;
use super::arguments::Arguments;
use super::call::Call;
use super::math::division_by_zero;
use super::operators::Arithmetic;
use crate::error::{Error, Result, SqlState};
use crate::types::NUMERIC;

const MAX_DIGITS: u32 = 38;
const LIMIT: u128 = 10_u128.pow(MAX_DIGITS);
pub const QUOTIENT_SCALE: u32 = 16;
/// The most places that a product keeps exactly when its type has no room for all of its digits.
const MAX_PRODUCT_SCALE: u32 = 24;
/// The least number with six digits.
const LEAST_SIGNIFICANT: u128 = 100_000;

/// How many digits a number can have before and after the point.
#[derive(Clone, Copy, PartialEq)]
pub struct Digits {
    pub whole: u32,
    pub scale: u32,
}

impl Digits {
    pub fn of(data_type: &DataType) -> Option<Self> {
        let (precision, scale): (u32, u32) = match *data_type {
            DataType::Int16 => (5, 0),
            DataType::Int32 => (10, 0),
            DataType::Int64 => (19, 0),
            DataType::Decimal128(precision, scale) => (precision.into(), scale.unsigned_abs().into()),
            _ => return None,
        };
        Some(Self { whole: precision.saturating_sub(scale), scale })
    }

    /// Like `of`, but an integer constant counts only the digits that it has.
    fn of_value(value: &Typed) -> Option<Self> {
        match value.constant_integer() {
            Some(integer) => Some(Self { whole: integer.unsigned_abs().checked_ilog10().unwrap_or(0) + 1, scale: 0 }),
            None => Self::of(&value.data_type),
        }
    }

    pub fn union(self, other: Self) -> Self {
        Self { whole: self.whole.max(other.whole), scale: self.scale.max(other.scale) }
    }

    /// Gives up whole digits beyond the limit, so whatever makes a value of this type must check it, unless it `fits`.
    pub fn data_type(self) -> DataType {
        DataType::Decimal128((self.whole + self.scale).clamp(1, MAX_DIGITS) as u8, self.scale as i8)
    }

    pub fn fits(self) -> bool {
        self.whole + self.scale <= MAX_DIGITS
    }
}

pub fn arithmetic(call: Call, op: Arithmetic) -> Result<Typed> {
    let digits =
        |position: usize| -> Result<Digits> { Digits::of_value(call.arg(position)?).ok_or_else(|| call.undefined()) };
    let (mut left, mut right) = (digits(0)?, digits(1)?);
    let both = left.union(right);
    if matches!(op, Arithmetic::Add | Arithmetic::Subtract) {
        // A constant is scaled now rather than in every row.
        for (arg, digits) in call.args.iter().zip([&mut left, &mut right]) {
            if arg.constant().is_some() && both.fits() {
                digits.scale = both.scale;
            }
        }
    }
    let call = call.converting([left.data_type(), right.data_type()].iter())?;
    let shifts = (both.scale - left.scale, both.scale - right.scale);
    match op {
        Arithmetic::Add | Arithmetic::Subtract => {
            let result = Digits { whole: both.whole + 1, ..both };
            call.returning(result.data_type(), move |a| add(a, shifts, op == Arithmetic::Subtract, result.fits()))
        }
        Arithmetic::Multiply => {
            let exact = Digits { whole: left.whole + right.whole, scale: left.scale + right.scale };
            let scale = match both.scale {
                _ if exact.fits() || exact.scale <= MAX_PRODUCT_SCALE => exact.scale,
                // A factor is probably a quotient, so further places would be noise, and would crowd out whole digits.
                QUOTIENT_SCALE.. => both.scale,
                _ => MAX_PRODUCT_SCALE,
            };
            call.returning(Digits { scale, ..exact }.data_type(), move |a| multiply(a, exact.scale - scale))
        }
        Arithmetic::Divide => {
            // A dividend that is known to be small gets its 16 places after its own.
            let is_small = left.whole == 0 && left.scale > 4;
            let places = if is_small { (left.scale + QUOTIENT_SCALE).min(MAX_DIGITS - right.scale) } else { 0 };
            let result = Digits { whole: MAX_DIGITS, scale: places.max(both.scale).max(QUOTIENT_SCALE) };
            call.returning(result.data_type(), move |a| divide(a, result.scale + right.scale - left.scale))
        }
        Arithmetic::Remainder => call.returning(both.data_type(), move |a| {
            let factors = (wide_power(shifts.0), wide_power(shifts.1));
            a.map2(|x: i128, y: i128| {
                narrow((wide(x) * factors.0).checked_rem(wide(y) * factors.1).ok_or_else(division_by_zero)?)
            })
        }),
    }
}

/// Converts each argument to a numeric that holds it exactly, and gives their scales.
pub fn numerics<const N: usize>(call: Call<'_>) -> Result<(Call<'_>, [u32; N])> {
    let types = call.exactly::<N>()?.map(|arg| Digits::of(&arg.data_type).map_or(NUMERIC, Digits::data_type));
    let scales = types.each_ref().map(|data_type| Digits::of(data_type).map_or(0, |digits| digits.scale));
    Ok((call.taking(&types)?, scales))
}

fn add(a: &Arguments, shifts: (u32, u32), subtract: bool, cannot_overflow: bool) -> Result<ArrayRef> {
    let sign: i64 = if subtract { -1 } else { 1 };
    let factors = (wide_power(shifts.0), wide_power(shifts.1) * wide(sign.into()));
    let exact = |x: i128, y: i128| narrow(wide(x) * factors.0 + wide(y) * factors.1);
    let doubt = |(value, wrapped): (i128, bool)| (value, wrapped | (value.unsigned_abs() >= LIMIT));
    match (shifts, subtract, cannot_overflow) {
        ((0, 0), false, true) => a.vectorized(|x: i128, y: i128| (x.wrapping_add(y), false), exact),
        ((0, 0), true, true) => a.vectorized(|x: i128, y: i128| (x.wrapping_sub(y), false), exact),
        ((0, 0), false, false) => a.vectorized(|x: i128, y: i128| doubt(x.overflowing_add(y)), exact),
        ((0, 0), true, false) => a.vectorized(|x: i128, y: i128| doubt(x.overflowing_sub(y)), exact),
        ((0..=18, 0..=18), ..) => {
            let (left, right) = (i128::from(10_i64.pow(shifts.0)), i128::from(10_i64.pow(shifts.1) * sign));
            a.vectorized(|x: i128, y: i128| (low(x) * left + low(y) * right, is_large(x) | is_large(y)), exact)
        }
        _ => a.map2(exact),
    }
}

/// `excess` is how many of the product's last digits the result has no room for.
fn multiply(a: &Arguments, excess: u32) -> Result<ArrayRef> {
    if excess == 0 {
        // The product of two 64-bit numbers has at most 38 digits.
        let fast = |x: i128, y: i128| (low(x) * low(y), is_large(x) | is_large(y));
        return a.vectorized(fast, |x: i128, y: i128| narrow(wide(x) * wide(y)));
    }
    let divisor = wide_power(excess);
    a.map2(|x: i128, y: i128| {
        let product = wide(x) * wide(y);
        significant(narrow(quotient(product, divisor, Rounding::Nearest))?, || product % divisor == i256::ZERO)
    })
}

fn divide(a: &Arguments, shift: u32) -> Result<ArrayRef> {
    let (factor, wide_factor) = (10_i128.checked_pow(shift), wide_power(shift));
    a.map2(|x: i128, y: i128| {
        if y == 0 {
            return Err(division_by_zero());
        }
        match factor.and_then(|factor| x.checked_mul(factor)) {
            Some(dividend) => significant(checked(quotient(dividend, y, Rounding::Nearest))?, || dividend % y == 0),
            None => {
                let dividend = wide(x).checked_mul(wide_factor).ok_or_else(overflow)?;
                let rounded = narrow(quotient(dividend, wide(y), Rounding::Nearest))?;
                significant(rounded, || dividend % wide(y) == i256::ZERO)
            }
        }
    })
}

#[derive(Clone, Copy)]
pub enum Rounding {
    /// Halves go away from zero.
    Nearest,
    TowardZero,
    Down,
    Up,
}

/// Rounds a numeric, the first argument, to the number of places in the second.
pub fn round(call: Call, rounding: Rounding) -> Result<Typed> {
    let input = Digits::of(&call.type_of(0)?).ok_or_else(|| call.undefined())?;
    let call = call.taking(&[input.data_type(), DataType::Int32])?;
    let scale = call.arg(1)?.constant_integer().map_or(input.scale, |places| places.clamp(0, MAX_DIGITS.into()) as u32);
    call.returning(Digits { whole: input.whole + 1, scale }.data_type(), move |a| {
        a.map2(|value: i128, places: i32| round_value(value, input.scale, places, scale, rounding))
    })
}

/// Rounds a value of scale `from` to some places, and gives it scale `to`, which has room for them.
pub fn round_value(value: i128, from: u32, places: i32, to: u32, rounding: Rounding) -> Result<i128> {
    let places = places.clamp(-100, from as i32);
    let kept = match 10_i128.checked_pow(places.abs_diff(from as i32)) {
        Some(divisor) => quotient(value, divisor, rounding),
        None => 0,
    };
    if kept == 0 {
        return Ok(0);
    }
    let factor = 10_i128.checked_pow(places.abs_diff(to as i32));
    checked(factor.and_then(|factor| kept.checked_mul(factor)).ok_or_else(overflow)?)
}

/// The divisor must not be zero.
fn quotient<N: ArrowNativeTypeOp>(dividend: N, divisor: N, rounding: Rounding) -> N {
    let magnitude = |n: N| if n.is_lt(N::ZERO) { n.neg_wrapping() } else { n };
    let whole = dividend.div_wrapping(divisor);
    let rest = magnitude(dividend.sub_wrapping(whole.mul_wrapping(divisor)));
    let is_negative = dividend.is_lt(N::ZERO) != divisor.is_lt(N::ZERO);
    let away_from_zero = match rounding {
        Rounding::Nearest => rest.is_ge(magnitude(divisor).sub_wrapping(rest)),
        Rounding::TowardZero => false,
        Rounding::Down => is_negative && !rest.is_zero(),
        Rounding::Up => !is_negative && !rest.is_zero(),
    };
    match (away_from_zero, is_negative) {
        (false, _) => whole,
        (true, false) => whole.add_wrapping(N::ONE),
        (true, true) => whole.sub_wrapping(N::ONE),
    }
}

pub fn checked(value: i128) -> Result<i128> {
    if value.unsigned_abs() < LIMIT { Ok(value) } else { Err(overflow()) }
}

pub fn narrow(value: i256) -> Result<i128> {
    checked(value.to_i128().ok_or_else(overflow)?)
}

/// Refuses a result of which rounding has left too few digits to stand for the true one.
pub fn significant(rounded: i128, is_exact: impl FnOnce() -> bool) -> Result<i128> {
    if rounded.unsigned_abs() >= LEAST_SIGNIFICANT || is_exact() { Ok(rounded) } else { Err(underflow()) }
}

pub fn underflow() -> Error {
    Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, "value underflows numeric format")
        .detail("The result is so near zero that its decimal places would hold fewer than six of its digits.")
        .hint("Calculate in double precision.")
}

pub fn overflow() -> Error {
    Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, "value overflows numeric format")
        .detail("A numeric holds 38 digits at most, counting those after the decimal point.")
        .hint("Round the operands, or cast them to double precision.")
}

fn wide(value: i128) -> i256 {
    i256::from_i128(value)
}

fn wide_power(exponent: u32) -> i256 {
    wide(10).wrapping_pow(exponent)
}

/// The low 64 bits, which the compiler multiplies with one instruction.
fn low(value: i128) -> i128 {
    (value as i64).into()
}

fn is_large(value: i128) -> bool {
    low(value) != value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_follows_the_sign() {
        let round = |value, places, to, rounding| round_value(value, 2, places, to, rounding).ok();
        assert_eq!(round(-250, 0, 0, Rounding::Nearest), Some(-3));
        assert_eq!(round(-201, 0, 0, Rounding::Down), Some(-3));
        assert_eq!(round(-299, 0, 0, Rounding::Up), Some(-2));
        assert_eq!(round(1550, -1, 0, Rounding::Nearest), Some(20));
        assert_eq!(round(150, 3, 3, Rounding::TowardZero), Some(1500));
        assert_eq!(round(150, i32::MIN, 0, Rounding::Nearest), Some(0));
    }
}
