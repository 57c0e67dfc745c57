//! Integer and floating-point arithmetic that reports overflow, and the mathematical functions.

use std::f64::consts::PI;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use arrow::datatypes::DataType::{Decimal128, Float32, Float64, Int16, Int32, Int64};

use super::arguments::Arguments;
use super::call::{Call, Table};
use super::decimal::{self, Rounding};
use super::operators::Arithmetic;
use super::{Typed, real, to_numeric};
use crate::error::{Error, Result, SqlState};
use crate::types::{self, NUMERIC};

pub const FUNCTIONS: Table = &[
    ("abs", abs),
    ("sign", sign),
    ("round", |c| round(c, Rounding::Nearest, f64::round_ties_even)),
    ("trunc", |c| round(c, Rounding::TowardZero, f64::trunc)),
    ("floor", |c| c.exactly::<1>().and_then(|_| round(c, Rounding::Down, f64::floor))),
    ("ceil ceiling", |c| c.exactly::<1>().and_then(|_| round(c, Rounding::Up, f64::ceil))),
    ("mod", |c| c.exactly().and_then(|[x, y]| c.semantics.arithmetic(x, Arithmetic::Remainder, y))),
    ("power pow", power),
    ("sqrt", |c| float_or_numeric(c, |x| check_root(x).map(|()| x.sqrt()), real::sqrt)),
    ("ln", |c| float_or_numeric(c, |x| logarithm(x, f64::ln), real::ln)),
    ("log log10", log),
    ("exp", |c| float_or_numeric(c, |x| in_range(x.exp(), [x, 1.0], x.is_finite()), real::exp)),
    ("cbrt", |c| float(c, f64::cbrt)),
    ("degrees", |c| float(c, |x| x / (PI / 180.0))),
    ("radians", |c| float(c, f64::to_radians)),
    ("pi", |c| c.taking(&[]).map(|_| Typed::literal(PI.into()))),
    ("sin", |c| float(c, f64::sin)),
    ("cos", |c| float(c, f64::cos)),
    ("tan", |c| float(c, f64::tan)),
    ("cot", |c| float(c, |x| 1.0 / x.tan())),
    ("asin", |c| float(c, f64::asin)),
    ("acos", |c| float(c, f64::acos)),
    ("atan", |c| float(c, f64::atan)),
    ("sinh", |c| float(c, f64::sinh)),
    ("cosh", |c| float(c, f64::cosh)),
    ("tanh", |c| float(c, f64::tanh)),
    ("asinh", |c| float(c, f64::asinh)),
    ("acosh", |c| float(c, f64::acosh)),
    ("atanh", |c| float(c, f64::atanh)),
    ("atan2", |c| c.taking(&[Float64, Float64])?.returning(Float64, |a| a.map2(|y: f64, x: f64| Ok(y.atan2(x))))),
];

/// Compiles the body once for each width of integer, with `$int` as its type.
macro_rules! for_integer {
    ($data_type:expr, $int:ident => $body:expr) => {
        match $data_type {
            Int16 => {
                type $int = i16;
                $body
            }
            Int32 => {
                type $int = i32;
                $body
            }
            _ => {
                type $int = i64;
                $body
            }
        }
    };
}

pub fn integer_arithmetic(call: Call, op: Arithmetic, common: DataType) -> Result<Typed> {
    call.taking(&[common.clone(), common.clone()])?.returning(common, move |a| {
        let overflow = || out_of_range(&a.returns);
        for_integer!(a.returns, N => match op {
            Arithmetic::Add => a.vectorized(N::overflowing_add, |x: N, y: N| x.checked_add(y).ok_or_else(overflow)),
            Arithmetic::Subtract => {
                a.vectorized(N::overflowing_sub, |x: N, y: N| x.checked_sub(y).ok_or_else(overflow))
            }
            Arithmetic::Multiply => {
                a.vectorized(N::overflowing_mul, |x: N, y: N| x.checked_mul(y).ok_or_else(overflow))
            }
            Arithmetic::Divide => a.map2(|x: N, y: N| {
                if y == 0 { Err(division_by_zero()) } else { x.checked_div(y).ok_or_else(overflow) }
            }),
            Arithmetic::Remainder => {
                a.map2(|x: N, y: N| if y == 0 { Err(division_by_zero()) } else { Ok(x.wrapping_rem(y)) })
            }
        })
    })
}

pub fn float_arithmetic(call: Call, op: Arithmetic) -> Result<Typed> {
    let body: fn(&Arguments) -> Result<ArrayRef> = match op {
        Arithmetic::Add => |a| float_operator(a, |x, y| x + y, |_, _| false),
        Arithmetic::Subtract => |a| float_operator(a, |x, y| x - y, |_, _| false),
        Arithmetic::Multiply => |a| float_operator(a, |x, y| x * y, |x, y| (x != 0.0) & (y != 0.0)),
        Arithmetic::Divide => |a| {
            a.map2(|x: f64, y: f64| {
                if y == 0.0 && !x.is_nan() {
                    return Err(division_by_zero());
                }
                in_range(x / y, [x, y], x != 0.0 && y.is_finite())
            })
        },
        Arithmetic::Remainder => return Err(call.undefined()),
    };
    call.taking(&[Float64, Float64])?.returning(Float64, body)
}

fn float_operator(
    a: &Arguments,
    apply: impl Fn(f64, f64) -> f64,
    cannot_be_zero: impl Fn(f64, f64) -> bool,
) -> Result<ArrayRef> {
    let fast = |x: f64, y: f64| {
        let result = apply(x, y);
        (result, !result.is_finite() | ((result == 0.0) & cannot_be_zero(x, y)))
    };
    a.vectorized(fast, |x: f64, y: f64| in_range(apply(x, y), [x, y], cannot_be_zero(x, y)))
}

/// Refuses an infinity or a zero that only rounding made.
fn in_range(result: f64, inputs: [f64; 2], cannot_be_zero: bool) -> Result<f64> {
    if result.is_infinite() && inputs.iter().all(|input| input.is_finite()) {
        Err(float_out_of_range("overflow"))
    } else if result == 0.0 && cannot_be_zero {
        Err(float_out_of_range("underflow"))
    } else {
        Ok(positive_nan(result))
    }
}

/// Arrow sorts a NaN with its sign bit set, which is what processors make, below every number.
pub fn positive_nan(value: f64) -> f64 {
    if value.is_nan() { f64::NAN } else { value }
}

pub fn bitwise(call: Call) -> Result<Typed> {
    let (_, common) = call.semantics.operands(call.name, call.args.clone())?;
    if !common.is_integer() {
        return Err(call.undefined());
    }
    let (is_and, is_or) = (call.name == "&", call.name == "|");
    call.taking(&[common.clone(), common.clone()])?.returning(common, move |a| {
        for_integer!(a.returns, N => {
            a.map2(|x: N, y: N| Ok(if is_and { x & y } else if is_or { x | y } else { x ^ y }))
        })
    })
}

pub fn shift(call: Call) -> Result<Typed> {
    let (returns, is_left) = (call.type_of(0)?, call.name == "<<");
    if !returns.is_integer() {
        return Err(call.undefined());
    }
    call.taking(&[returns.clone(), Int32])?.returning(returns, move |a| {
        // A smallint is shifted as an integer, and then cut.
        let mask = if a.returns == Int64 { 63 } else { 31 };
        for_integer!(a.returns, N => a.map2(|x: N, by: i32| {
            let (x, by) = (i128::from(x), by & mask);
            Ok((if is_left { x << by } else { x >> by }) as N)
        }))
    })
}

pub fn negate(call: Call) -> Result<Typed> {
    change_sign(call, false)
}

fn abs(call: Call) -> Result<Typed> {
    change_sign(call, true)
}

fn change_sign(call: Call, absolute: bool) -> Result<Typed> {
    let [value] = call.exactly()?;
    let returns = if value.data_type.is_numeric() { value.data_type } else { Float64 };
    call.taking(std::slice::from_ref(&returns))?.returning(returns, move |a| match a.returns {
        Float32 => a.map1(|x: f32| Ok(if absolute || x.is_nan() { x.abs() } else { -x })),
        Float64 => a.map1(|x: f64| Ok(if absolute || x.is_nan() { x.abs() } else { -x })),
        Decimal128(..) => a.map1(|x: i128| Ok(if absolute { x.abs() } else { -x })),
        _ => for_integer!(a.returns, N => a.map1(|x: N| {
            let result = if absolute { x.checked_abs() } else { x.checked_neg() };
            result.ok_or_else(|| out_of_range(&a.returns))
        })),
    })
}

fn sign(call: Call) -> Result<Typed> {
    match call.type_of(0)? {
        numeric @ Decimal128(..) => {
            call.taking(&[numeric])?.returning(Decimal128(1, 0), |a| a.map1(|x: i128| Ok(x.signum())))
        }
        _ => float(call, |x| if x == 0.0 || x.is_nan() { 0.0 } else { x.signum() }),
    }
}

fn round(mut call: Call, rounding: Rounding, round_float: fn(f64) -> f64) -> Result<Typed> {
    let value = call.arg(0)?.clone();
    if call.args.len() == 1 && !matches!(value.data_type, Decimal128(..)) {
        return float(call, round_float);
    }
    // PostgreSQL has no round(double precision, integer), and would have the user write this cast.
    if value.data_type.is_floating() || value.is_untyped() {
        call.args[0] = call.semantics.convert(value, &NUMERIC)?;
    }
    let mut call = call.or_default(1, 0_i32);
    if matches!(rounding, Rounding::Nearest) && matches!(call.arg(1)?.constant_integer(), Some(..16)) {
        call.args[0] = to_numeric::unchecked(call.args[0].clone());
    }
    decimal::round(call, rounding)
}

pub fn power(call: Call) -> Result<Typed> {
    if real::applies(&call) {
        return real::function(call, real::power);
    }
    call.taking(&[Float64, Float64])?.returning(Float64, |a| {
        a.map2(|x: f64, y: f64| {
            check_power(x, y, y.is_finite() && y.fract() != 0.0)?;
            in_range(x.powf(y), [x, y], x != 0.0 && x.is_finite() && y.is_finite())
        })
    })
}

/// Only the signs of the base and the exponent matter.
pub fn check_power(base: f64, exponent: f64, is_fractional: bool) -> Result<()> {
    let refuse = |message: &str| Err(Error::new(SqlState::INVALID_ARGUMENT_FOR_POWER_FUNCTION, message));
    if base == 0.0 && exponent < 0.0 {
        refuse("zero raised to a negative power is undefined")
    } else if base < 0.0 && is_fractional {
        refuse("a negative number raised to a non-integer power yields a complex result")
    } else {
        Ok(())
    }
}

pub fn check_root(x: f64) -> Result<()> {
    if x < 0.0 {
        let message = "cannot take square root of a negative number";
        return Err(Error::new(SqlState::INVALID_ARGUMENT_FOR_POWER_FUNCTION, message));
    }
    Ok(())
}

fn log(call: Call) -> Result<Typed> {
    if call.args.len() != 2 || call.name == "log10" {
        return float_or_numeric(call, |x| logarithm(x, f64::log10), real::log10);
    }
    if !call.args.iter().any(|arg| arg.data_type.is_floating()) {
        return real::function(call, real::log);
    }
    call.taking(&[Float64, Float64])?.returning(Float64, |a| {
        a.map2(|base: f64, x: f64| {
            // Powers of two and of ten give whole answers.
            let log: fn(f64) -> f64 = if base == 10.0 { f64::log10 } else { f64::log2 };
            if base == 1.0 { Err(division_by_zero()) } else { Ok(logarithm(x, log)? / logarithm(base, log)?) }
        })
    })
}

fn logarithm(x: f64, log: fn(f64) -> f64) -> Result<f64> {
    check_logarithm(x).map(|()| log(x))
}

pub fn check_logarithm(x: f64) -> Result<()> {
    if x <= 0.0 {
        let what = if x == 0.0 { "zero" } else { "a negative number" };
        return Err(Error::new(SqlState::INVALID_ARGUMENT_FOR_LOG, format!("cannot take logarithm of {what}")));
    }
    Ok(())
}

fn float_or_numeric(
    call: Call,
    of_float: fn(f64) -> Result<f64>,
    of_numeric: fn([real::Number; 1]) -> Result<i128>,
) -> Result<Typed> {
    if real::applies(&call) { real::function(call, of_numeric) } else { checked_float(call, of_float) }
}

/// A function that answers an input outside its domain with NaN.
fn float(call: Call, compute: impl Fn(f64) -> f64 + Send + Sync + 'static) -> Result<Typed> {
    checked_float(call, move |x| match compute(x) {
        result if result.is_nan() && !x.is_nan() => {
            Err(Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, "input is out of range"))
        }
        result => Ok(result),
    })
}

fn checked_float(call: Call, compute: impl Fn(f64) -> Result<f64> + Send + Sync + 'static) -> Result<Typed> {
    call.taking(&[Float64])?.returning(Float64, move |a| a.map1::<f64, f64>(&compute))
}

pub fn float_out_of_range(how: &str) -> Error {
    Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, format!("value out of range: {how}"))
}

pub fn division_by_zero() -> Error {
    Error::new(SqlState::DIVISION_BY_ZERO, "division by zero")
}

pub fn out_of_range(data_type: &DataType) -> Error {
    Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, format!("{} out of range", types::name(data_type)))
}
