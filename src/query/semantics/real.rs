//! Roots, logarithms and powers of numerics, worked out in binary fixed point and rounded like a quotient.

use std::sync::LazyLock;

use arrow::datatypes::DataType::Decimal128;
use num_bigint::BigInt;

use super::Typed;
use super::call::Call;
use super::decimal::{self, QUOTIENT_SCALE};
use super::math::{check_logarithm, check_power, check_root, division_by_zero};
use crate::error::Result;
use crate::types::NUMERIC;

/// The bits after the point: 57 digits, which leaves a wide margin beyond the 38 of a result.
const BITS: u64 = 192;
/// Far more than a calculation is off by, and far less than a result's last digit, in which it is counted.
const NOISE_BITS: u64 = BITS - 40;

static LN_2: LazyLock<BigInt> = LazyLock::new(|| ln_near_one(&(one() << 1_u32)));
static LN_10: LazyLock<BigInt> = LazyLock::new(|| ln_of_integer(10));

/// A numeric's value.
#[derive(Clone, Copy)]
pub struct Number {
    digits: i128,
    scale: u32,
}

impl Number {
    fn unit(self) -> i128 {
        10_i128.pow(self.scale)
    }

    fn sign(self) -> f64 {
        self.digits.signum() as f64
    }

    fn times(self, factor: BigInt) -> BigInt {
        factor * self.digits / self.unit()
    }

    fn ln(self) -> Result<BigInt> {
        check_logarithm(self.sign())?;
        Ok(ln_of_integer(self.digits) - &*LN_10 * self.scale)
    }
}

/// Whether PostgreSQL would choose the numeric form of a function over the one for double precision.
pub fn applies(call: &Call) -> bool {
    call.args.iter().any(|arg| matches!(arg.data_type, Decimal128(..)))
        && !call.args.iter().any(|arg| arg.data_type.is_floating())
}

pub fn function<const N: usize>(call: Call, compute: fn([Number; N]) -> Result<i128>) -> Result<Typed> {
    let (call, scales) = decimal::numerics::<N>(call)?;
    call.returning(NUMERIC, move |a| {
        let values: [_; N] = std::array::from_fn(|argument| a.values::<i128>(argument));
        a.map(|row| compute(std::array::from_fn(|i| Number { digits: values[i](row), scale: scales[i] })))
    })
}

pub fn sqrt([x]: [Number; 1]) -> Result<i128> {
    check_root(x.sign())?;
    root_of_ratio(x.digits.into(), x.unit().into())
}

pub fn ln([x]: [Number; 1]) -> Result<i128> {
    rounded(x.ln()?)
}

pub fn log10([x]: [Number; 1]) -> Result<i128> {
    ratio(x.ln()?, LN_10.clone())
}

pub fn log([base, x]: [Number; 2]) -> Result<i128> {
    let (dividend, divisor) = (x.ln()?, base.ln()?);
    if base.digits == base.unit() { Err(division_by_zero()) } else { ratio(dividend, divisor) }
}

pub fn exp([x]: [Number; 1]) -> Result<i128> {
    exponential(x.times(one()))
}

pub fn power([x, y]: [Number; 2]) -> Result<i128> {
    check_power(x.sign(), y.sign(), y.digits % y.unit() != 0)?;
    if x.digits == 0 {
        return Ok(if y.digits == 0 { 10_i128.pow(QUOTIENT_SCALE) } else { 0 });
    }
    let magnitude = exponential(y.times(Number { digits: x.digits.abs(), ..x }.ln()?))?;
    Ok(if x.digits < 0 && y.digits / y.unit() % 2 != 0 { -magnitude } else { magnitude })
}

/// The divisor must not be zero.
pub fn ratio(dividend: BigInt, divisor: BigInt) -> Result<i128> {
    rounded((dividend << BITS) / divisor)
}

/// The dividend must not be negative, and the divisor must be positive.
pub fn root_of_ratio(dividend: BigInt, divisor: BigInt) -> Result<i128> {
    rounded(((dividend << (2 * BITS)) / divisor).sqrt())
}

fn one() -> BigInt {
    BigInt::from(1_u8) << BITS
}

/// Divides out a power of two, which leaves between a half and one.
fn ln_of_integer(value: i128) -> BigInt {
    let value = BigInt::from(value);
    let bits = value.bits();
    ln_near_one(&(value << (BITS - bits))) + &*LN_2 * bits
}

/// The series of `2 artanh((x - 1) / (x + 1))`.
fn ln_near_one(x: &BigInt) -> BigInt {
    let mut power: BigInt = ((x - one()) << BITS) / (x + one());
    let square: BigInt = (&power * &power) >> BITS;
    let (mut sum, mut exponent) = (BigInt::ZERO, 1_u32);
    while power.bits() > 1 {
        sum += &power / exponent;
        power = (power * &square) >> BITS;
        exponent += 2;
    }
    sum << 1_u32
}

/// Takes out a power of two, and sums Taylor's series of the rest.
fn exponential(x: BigInt) -> Result<i128> {
    let Ok(doublings) = i8::try_from(&x / &*LN_2) else {
        return Err(if x > BigInt::ZERO { decimal::overflow() } else { decimal::underflow() });
    };
    let rest: BigInt = x - &*LN_2 * doublings;
    let (mut sum, mut term, mut count) = (BigInt::ZERO, one(), 0_u32);
    while term.bits() > 1 {
        sum += &term;
        count += 1;
        term = ((term * &rest) >> BITS) / count;
    }
    let places = doublings.unsigned_abs();
    match rounded(if doublings < 0 { sum >> places } else { sum << places })? {
        0 => Err(decimal::underflow()),
        value => Ok(value),
    }
}

fn rounded(value: BigInt) -> Result<i128> {
    let sign: i128 = if value < BigInt::ZERO { -1 } else { 1 };
    let scaled: BigInt = value * (sign * 10_i128.pow(QUOTIENT_SCALE));
    // The noise is added so that a half which came out a hair short still rounds up.
    let nearest: BigInt = (&scaled + (one() >> 1_u32) + (BigInt::from(1_u8) << NOISE_BITS)) >> BITS;
    let error: BigInt = scaled - (&nearest << BITS);
    let magnitude = i128::try_from(nearest).map_err(|_| decimal::overflow())?;
    decimal::significant(decimal::checked(sign * magnitude)?, || error.bits() <= NOISE_BITS)
}
