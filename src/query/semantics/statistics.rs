//! Aggregates that describe a distribution: its spread, its percentiles and its mode.

use std::sync::Arc;

use arrow::array::{Array, AsArray, Float64Array, UInt32Array, make_comparator};
use arrow::compute::{SortOptions, take};
use arrow::datatypes::DataType::{Decimal128, Decimal256, Float64, Int64, UInt64};
use arrow::datatypes::{DataType, Float64Type, i256};
use datafusion::functions_aggregate::{array_agg, correlation, count, covariance, median, regr, stddev, sum, variance};
use datafusion::logical_expr::AggregateUDF;
use itertools::Itertools;
use num_bigint::BigInt;

use super::aggregates::{Aggregate, Build, any, total};
use super::call::Call;
use super::decimal::{self, Digits};
use super::operators::Arithmetic;
use super::{Typed, arrays, keys, math, real};
use crate::error::{Error, Result, SqlState};
use crate::types::{self, NUMERIC};

pub const AGGREGATES: &[(&str, Aggregate)] = &[
    ("stddev stddev_samp", |c, build| spread(c, build, stddev::stddev_udaf(), real::root_of_ratio)),
    ("stddev_pop", |c, build| spread(c, build, stddev::stddev_pop_udaf(), real::root_of_ratio)),
    ("variance var_samp", |c, build| spread(c, build, variance::var_samp_udaf(), real::ratio)),
    ("var_pop", |c, build| spread(c, build, variance::var_pop_udaf(), real::ratio)),
    ("median", |c, build| any(c.taking(&[Float64])?, build, median::median_udaf(), Float64)),
    ("corr", |c, build| of_floats(c, 2, build, correlation::corr_udaf())),
    ("covar_samp", |c, build| of_floats(c, 2, build, covariance::covar_samp_udaf())),
    ("covar_pop", |c, build| of_floats(c, 2, build, covariance::covar_pop_udaf())),
    ("regr_slope", |c, build| of_floats(c, 2, build, regr::regr_slope_udaf())),
    ("regr_intercept", |c, build| of_floats(c, 2, build, regr::regr_intercept_udaf())),
    ("regr_avgx", |c, build| of_floats(c, 2, build, regr::regr_avgx_udaf())),
    ("regr_avgy", |c, build| of_floats(c, 2, build, regr::regr_avgy_udaf())),
    ("regr_r2", determination),
    ("regr_count", |c, build| {
        Ok(Typed::from_engine(of_floats(c, 2, build, regr::regr_count_udaf())?.expr, &UInt64, Int64))
    }),
    ("percentile_cont", |c, build| interpolated(c.taking(&[Float64, Float64])?, build)),
    ("percentile_disc", |c, build| {
        let value = c.type_of(0)?;
        pick_from_sorted(c.taking(&[value, Float64])?, build)
    }),
    ("mode", |c, build| c.exactly::<1>().and_then(|_| pick_from_sorted(c, build))),
];

/// Has room for the squares of a million million values below `MAX_SQUARED`.
const SQUARES: DataType = Decimal256(76, 0);
const MAX_SQUARED: u128 = 10_u128.pow(32);
/// Beyond it a sum of squares could overflow, which DataFusion's accumulators do not report.
const MAX_SQUARED_FLOAT: f64 = 1e145;

/// Integers and numerics have an exact variance, as a ratio that `finish` rounds.
fn spread(
    call: Call,
    build: Build,
    for_floats: Arc<AggregateUDF>,
    finish: fn(BigInt, BigInt) -> Result<i128>,
) -> Result<Typed> {
    let (semantics, name) = (call.semantics, call.name);
    let Some(digits) = Digits::of(&call.type_of(0)?) else { return of_floats(call, 1, build, for_floats) };
    let [value] = call.taking(&[digits.data_type()])?.exactly()?;
    // Unlike x², 2x² + x differs for any two integers, so DISTINCT drops the same rows from every sum.
    let squares = semantics.call("twice_square_and_self", vec![value.clone()]).returning(SQUARES, |a| {
        a.map1(|x: i128| {
            if x.unsigned_abs() >= MAX_SQUARED {
                return Err(decimal::overflow());
            }
            Ok(i256::from_i128(x) * i256::from_i128(2 * x + 1))
        })
    })?;
    let squares = Typed::new(build(sum::sum_udaf(), vec![squares.expr]), SQUARES);
    let rows = Typed::new(build(count::count_udaf(), vec![value.expr.clone()]), Int64);
    let freedom = if name.ends_with("_pop") {
        rows.clone()
    } else {
        let fewer = semantics.arithmetic(rows.clone(), Arithmetic::Subtract, Typed::number("1")?)?;
        semantics.function("nullif", vec![fewer, Typed::number("0")?])?
    };
    let sum = total(semantics.call(name, vec![value]), build)?;
    let sum = semantics.convert(sum, &Decimal128(38, digits.scale as i8))?;
    semantics.call(name, vec![sum, squares, rows, freedom]).returning(NUMERIC, move |a| {
        let (sum, squares) = (a.values::<i128>(0), a.values::<i256>(1));
        let (rows, freedom) = (a.values::<i64>(2), a.values::<i64>(3));
        let unit = BigInt::from(10_u8).pow(2 * digits.scale);
        a.map(|row| {
            let sum = BigInt::from(sum(row));
            let squares: BigInt = (BigInt::from_signed_bytes_le(&squares(row).to_le_bytes()) - &sum) / 2_u8;
            finish(squares * rows(row) - &sum * &sum, &unit * rows(row) * freedom(row))
        })
    })
}

/// DataFusion's own is NULL where every y is the same, which PostgreSQL counts as a perfect fit.
fn determination(call: Call, build: Build) -> Result<Typed> {
    let (semantics, args) = (call.semantics, call.args.clone());
    let fit = of_floats(call, 2, build, regr::regr_r2_udaf())?;
    let slope = of_floats(semantics.call("regr_r2", args), 2, build, regr::regr_slope_udaf())?;
    let perfect = semantics.call("perfect_fit", vec![slope]).returning(Float64, |a| a.map(|_| Ok(1.0_f64)))?;
    semantics.function("coalesce", vec![fit, perfect])
}

fn of_floats(call: Call, arity: usize, build: Build, function: Arc<AggregateUDF>) -> Result<Typed> {
    let semantics = call.semantics;
    let mut args = Vec::with_capacity(arity);
    for value in call.taking(&vec![Float64; arity])?.args {
        let checked = semantics.call("squarable", vec![value]).returning(Float64, |a| {
            a.map1(|x: f64| {
                if x.is_finite() && x.abs() > MAX_SQUARED_FLOAT {
                    Err(math::float_out_of_range("overflow"))
                } else {
                    Ok(x)
                }
            })
        })?;
        args.push(checked.expr);
    }
    Ok(Typed::new(build(function, args), Float64))
}

/// Replaces the first argument with an array of its values in the group.
fn gathered<'a>(mut call: Call<'a>, build: Build) -> Result<Call<'a>> {
    let value = call.arg(0)?.clone().settle();
    call.args[0] = Typed::new(build(array_agg::array_agg_udaf(), vec![value.expr]), types::list_of(value.data_type));
    Ok(call)
}

/// DataFusion's own cuts the weight between two neighbours to six digits.
fn interpolated(call: Call, build: Build) -> Result<Typed> {
    gathered(call, build)?.returning(Float64, |a| {
        let ((values, items), fraction) = (arrays::lists(a, 0), a.values::<f64>(1));
        let values = values.as_primitive::<Float64Type>();
        a.collect::<Float64Array, f64>(|row| {
            let present = items(row).filter(|item| values.is_valid(*item));
            Ok(interpolate(present.map(|item| values.value(item)).collect(), check_fraction(fraction(row))?))
        })
    })
}

fn interpolate(mut values: Vec<f64>, fraction: f64) -> Option<f64> {
    let position = fraction * values.len().checked_sub(1)? as f64;
    let (_, &mut below, rest) = values.select_nth_unstable_by(position as usize, f64::total_cmp);
    let above = rest.iter().copied().min_by(f64::total_cmp).filter(|_| position.fract() > 0.0);
    Some(above.map_or(below, |above| below + (above - below) * position.fract()))
}

/// The value at a fraction of the way or, if none is given, the first of the most frequent.
fn pick_from_sorted(call: Call, build: Build) -> Result<Typed> {
    let returns = call.type_of(0)?;
    keys::check_equality(&returns)?;
    gathered(call, build)?.returning(returns, |a| {
        let (values, items) = arrays::lists(a, 0);
        let fraction = (a.arrays.len() == 2).then(|| a.values::<f64>(1));
        let keys = keys::of(values)?;
        let order = make_comparator(keys.as_ref(), keys.as_ref(), SortOptions::default())?;
        let picks = a.collect::<UInt32Array, u32>(|row| {
            let sorted = items(row).filter(|item| values.is_valid(*item)).sorted_by(|x, y| order(*x, *y)).collect_vec();
            let pick = match &fraction {
                Some(fraction) => {
                    let rank = (check_fraction(fraction(row))? * sorted.len() as f64).ceil() as usize;
                    sorted.get(rank.saturating_sub(1))
                }
                None => {
                    let runs = sorted.chunk_by(|x, y| order(*x, *y).is_eq());
                    runs.rev().max_by_key(|run| run.len()).and_then(|run| run.first())
                }
            };
            Ok(pick.map(|item| *item as u32))
        })?;
        Ok(take(values.as_ref(), picks.as_ref(), None)?)
    })
}

fn check_fraction(fraction: f64) -> Result<f64> {
    if (0.0..=1.0).contains(&fraction) {
        return Ok(fraction);
    }
    let message = format!("percentile value {fraction} is not between 0 and 1");
    Err(Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, message))
}
