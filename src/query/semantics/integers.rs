//! Functions that count or divide without a remainder: `div`, `gcd`, `lcm`, `factorial` and `width_bucket`.

use arrow::datatypes::DataType::{Decimal128, Float64, Int32, Int64};
use num_bigint::BigInt;

use super::Typed;
use super::call::{Call, Table};
use super::decimal;
use super::math::{division_by_zero, out_of_range};
use super::real;
use crate::error::{Error, Result, SqlState};
use crate::types::TEXT;

pub const FUNCTIONS: Table = &[
    ("div", truncated_quotient),
    ("gcd", |c| of_magnitudes(c, gcd)),
    ("lcm", |c| of_magnitudes(c, |x, y| x.checked_div(gcd(x, y)).unwrap_or(0) * y)),
    ("factorial", |c| c.taking(&[Int64])?.returning(Decimal128(38, 0), |a| a.map1(factorial))),
    ("to_hex", to_hex),
    ("width_bucket", width_bucket),
];

fn truncated_quotient(call: Call) -> Result<Typed> {
    let (call, scales) = decimal::numerics::<2>(call)?;
    call.returning(Decimal128(38, 0), move |a| {
        a.map2(|x: i128, y: i128| {
            let [x, y] = aligned([x, y], scales);
            let quotient = x.checked_div(&y).ok_or_else(division_by_zero)?;
            decimal::checked(i128::try_from(quotient).map_err(|_| decimal::overflow())?)
        })
    })
}

fn of_magnitudes(call: Call, compute: fn(u128, u128) -> u128) -> Result<Typed> {
    let semantics = call.semantics;
    let returns = if call.args.iter().any(|arg| arg.data_type == Int64) { Int64 } else { Int32 };
    let result = call.taking(&[Int64, Int64])?.returning(Int64, move |a| {
        a.map2(|x: i64, y: i64| {
            i64::try_from(compute(x.unsigned_abs().into(), y.unsigned_abs().into())).map_err(|_| out_of_range(&Int64))
        })
    })?;
    semantics.convert(result, &returns)
}

fn gcd(x: u128, y: u128) -> u128 {
    x.checked_rem(y).map_or(x, |rest| gcd(y, rest))
}

fn factorial(count: i64) -> Result<i128> {
    if count < 0 {
        return Err(Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, "factorial of a negative number is undefined"));
    }
    (1..=i128::from(count)).try_fold(1_i128, i128::checked_mul).ok_or_else(decimal::overflow)
}

/// A negative number shows its two's complement, in the width of its type.
fn to_hex(call: Call) -> Result<Typed> {
    let is_wide = call.type_of(0)? == Int64;
    let name = if is_wide { "to_hex<bigint>" } else { "to_hex<integer>" };
    let mut call = call.taking(&[Int64])?;
    call.name = name;
    call.returning(TEXT, move |a| {
        let value = a.values::<i64>(0);
        a.write(|row, out| {
            out.push_str(&format!("{:x}", if is_wide { value(row) } else { value(row) & 0xffff_ffff }));
            Ok(())
        })
    })
}

fn width_bucket(mut call: Call) -> Result<Typed> {
    if !real::applies(&call) {
        return call.taking(&[Float64, Float64, Float64, Int32])?.returning(Int32, |a| {
            let (floats, count) = ([0, 1, 2].map(|argument| a.values::<f64>(argument)), a.values::<i32>(3));
            a.map(|row| {
                let ([x, first, last], count) = (floats.each_ref().map(|value| value(row)), count(row));
                if x.is_nan() || !(last - first).is_finite() {
                    return Err(bad_bucket("operand cannot be NaN, and the bounds must be finite"));
                }
                bucket([&x, &first, &last], count, || Some((f64::from(count) * (x - first) / (last - first)) as i32))
            })
        });
    }
    let [.., count] = call.exactly::<4>()?;
    call.args.truncate(3);
    let (mut call, scales) = decimal::numerics::<3>(call)?;
    call.args.extend(call.semantics.call(call.name, vec![count]).taking(&[Int32])?.args);
    call.returning(Int32, move |a| {
        let (numerics, count) = ([0, 1, 2].map(|argument| a.values::<i128>(argument)), a.values::<i32>(3));
        a.map(|row| {
            let [x, first, last] = aligned(numerics.each_ref().map(|value| value(row)), scales);
            let passed = || i32::try_from((&x - &first) * count(row) / (&last - &first)).ok();
            bucket([&x, &first, &last], count(row), passed)
        })
    })
}

/// `passed` counts the whole buckets before a value that lies within the bounds, which may descend.
fn bucket<T: PartialOrd>([x, first, last]: [&T; 3], count: i32, passed: impl FnOnce() -> Option<i32>) -> Result<i32> {
    if count <= 0 {
        return Err(bad_bucket("count must be greater than zero"));
    }
    if first == last {
        return Err(bad_bucket("lower bound cannot equal upper bound"));
    }
    let (is_before, is_after) = if first < last { (x < first, x >= last) } else { (x > first, x <= last) };
    if is_before {
        return Ok(0);
    }
    let passed = if is_after { Some(count) } else { passed() };
    passed.and_then(|passed| passed.checked_add(1)).ok_or_else(|| out_of_range(&Int32))
}

/// Numerics as integers of one scale.
fn aligned<const N: usize>(values: [i128; N], scales: [u32; N]) -> [BigInt; N] {
    let finest = scales.into_iter().max().unwrap_or(0);
    std::array::from_fn(|i| BigInt::from(values[i]) * 10_i128.pow(finest - scales[i]))
}

fn bad_bucket(message: &str) -> Error {
    Error::new(SqlState::INVALID_ARGUMENT_FOR_WIDTH_BUCKET_FUNCTION, message)
}
