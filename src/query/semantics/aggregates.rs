//! Aggregates: DataFusion's accumulators, given inputs that cannot wrap and results of PostgreSQL's types.

use std::sync::Arc;

use arrow::array::{Array, AsArray, Float64Array};
use arrow::datatypes::DataType::{
    Boolean, Decimal128, Float32, Float64, Int16, Int32, Int64, Interval, LargeUtf8, UInt64,
};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::functions_aggregate::{
    any_value, approx_distinct, array_agg, bit_and_or_xor, bool_and_or, correlation, count, covariance, median,
    min_max, regr, stddev, string_agg, sum, variance,
};
use datafusion::logical_expr::utils::COUNT_STAR_EXPANSION;
use datafusion::logical_expr::{AggregateUDF, Expr};

use super::call::Call;
use super::functions::find;
use super::operators::Arithmetic;
use super::{Semantics, Typed, arrays, checked_sum};
use crate::error::{Error, Result, SqlState};
use crate::types::{self, TEXT};

type Build<'a> = &'a dyn Fn(Arc<AggregateUDF>, Vec<Expr>) -> Expr;
type Aggregate = fn(Call<'_>, Build<'_>) -> Result<Typed>;

/// DataFusion's sum adds ten digits to its input's, which is room for ten billion of the largest values.
const MAX_UNCHECKED_PRECISION: u8 = 28;

const AGGREGATES: &[(&str, Aggregate)] = &[
    ("count", |c, build| any(c.or_default(0, COUNT_STAR_EXPANSION), build, count::count_udaf(), Int64)),
    ("sum", total),
    ("avg", average),
    ("min", |c, build| c.semantics.pick_by_order(c, |c| same_type(c, build, min_max::min_udaf()))),
    ("max", |c, build| c.semantics.pick_by_order(c, |c| same_type(c, build, min_max::max_udaf()))),
    ("any_value", |c, build| same_type(c, build, any_value::any_value_udaf())),
    ("bool_and every", |c, build| same_type(c.taking(&[Boolean])?, build, bool_and_or::bool_and_udaf())),
    ("bool_or", |c, build| same_type(c.taking(&[Boolean])?, build, bool_and_or::bool_or_udaf())),
    ("bit_and", |c, build| bits(c, build, bit_and_or_xor::bit_and_udaf())),
    ("bit_or", |c, build| bits(c, build, bit_and_or_xor::bit_or_udaf())),
    ("array_agg", |c, build| {
        let returns = types::list_of(c.type_of(0)?);
        any(c, build, array_agg::array_agg_udaf(), returns)
    }),
    ("string_agg", |c, build| {
        let c = c.taking(&[TEXT, TEXT])?;
        c.constant(1, "a separator")?;
        Ok(Typed::from_engine(build(string_agg::string_agg_udaf(), c.into_exprs()), &LargeUtf8, TEXT))
    }),
    ("approx_distinct approx_count_distinct", |c, build| {
        let estimate = any(c, build, approx_distinct::approx_distinct_udaf(), UInt64)?;
        Ok(Typed::from_engine(estimate.expr, &UInt64, Int64))
    }),
    ("stddev stddev_samp", |c, build| statistic(c, 1, build, stddev::stddev_udaf())),
    ("stddev_pop", |c, build| statistic(c, 1, build, stddev::stddev_pop_udaf())),
    ("variance var_samp", |c, build| statistic(c, 1, build, variance::var_samp_udaf())),
    ("var_pop", |c, build| statistic(c, 1, build, variance::var_pop_udaf())),
    ("median", |c, build| statistic(c, 1, build, median::median_udaf())),
    ("corr", |c, build| statistic(c, 2, build, correlation::corr_udaf())),
    ("covar_samp", |c, build| statistic(c, 2, build, covariance::covar_samp_udaf())),
    ("covar_pop", |c, build| statistic(c, 2, build, covariance::covar_pop_udaf())),
    ("regr_slope", |c, build| statistic(c, 2, build, regr::regr_slope_udaf())),
    ("regr_intercept", |c, build| statistic(c, 2, build, regr::regr_intercept_udaf())),
    ("percentile_cont", percentile),
];

impl Semantics {
    pub fn is_aggregate(name: &str) -> bool {
        find(AGGREGATES, name).is_some()
    }

    /// `build` makes an expression of a DataFusion aggregate and its arguments, and may be called more than once.
    pub fn aggregate(&self, name: &str, args: Vec<Typed>, build: Build<'_>) -> Result<Typed> {
        let call = self.call(name, args);
        find(AGGREGATES, name).ok_or_else(|| call.undefined())?(call, build)
    }
}

fn total(call: Call, build: Build) -> Result<Typed> {
    let [value] = call.exactly()?;
    let (input, returns, function) = match value.data_type {
        Int16 | Int32 => (Int64, Int64, sum::sum_udaf()),
        Int64 => (Decimal128(19, 0), Decimal128(29, 0), sum::sum_udaf()),
        Decimal128(precision @ ..=MAX_UNCHECKED_PRECISION, scale) => {
            (value.data_type, Decimal128(precision + 10, scale), sum::sum_udaf())
        }
        Decimal128(_, scale) => (value.data_type, Decimal128(38, scale), checked_sum::udaf()),
        Float64 | Interval(_) => (value.data_type.clone(), value.data_type, sum::sum_udaf()),
        Float32 => {
            let semantics = call.semantics;
            return semantics.convert(total(call.taking(&[Float64])?, build)?, &Float32);
        }
        _ => return Err(call.undefined()),
    };
    any(call.taking(&[input])?, build, function, returns)
}

/// The sum of no rows is NULL, so this never divides by zero.
fn average(call: Call, build: Build) -> Result<Typed> {
    let semantics = call.semantics;
    let rows = Typed::new(build(count::count_udaf(), vec![call.arg(0)?.expr.clone()]), Int64);
    let call = if call.type_of(0)? == Float32 { call.taking(&[Float64])? } else { call };
    let sum = total(call, build)?;
    let sum = if sum.data_type == Int64 { semantics.convert(sum, &Decimal128(19, 0))? } else { sum };
    semantics.arithmetic(sum, Arithmetic::Divide, rows)
}

/// DataFusion's own cuts the weight between two neighbours to six digits, so this interpolates in the gathered values.
fn percentile(call: Call, build: Build) -> Result<Typed> {
    let mut call = call.taking(&[Float64, Float64])?;
    let gathered = build(array_agg::array_agg_udaf(), vec![call.args[0].expr.clone()]);
    call.args[0] = Typed::new(gathered, types::list_of(Float64));
    call.returning(Float64, |a| {
        let ((values, items), fraction) = (arrays::lists(a, 0), a.values::<f64>(1));
        let values = values.as_primitive::<Float64Type>();
        a.collect::<Float64Array, f64>(|row| {
            let present = items(row).filter(|item| values.is_valid(*item));
            interpolate(present.map(|item| values.value(item)).collect(), fraction(row))
        })
    })
}

fn interpolate(mut values: Vec<f64>, fraction: f64) -> Result<Option<f64>> {
    if !(0.0..=1.0).contains(&fraction) {
        let message = format!("percentile value {fraction} is not between 0 and 1");
        return Err(Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, message));
    }
    let Some(last) = values.len().checked_sub(1) else { return Ok(None) };
    let position = fraction * last as f64;
    let (_, &mut below, rest) = values.select_nth_unstable_by(position as usize, f64::total_cmp);
    let above = rest.iter().copied().min_by(f64::total_cmp).filter(|_| position.fract() > 0.0);
    Ok(Some(above.map_or(below, |above| below + (above - below) * position.fract())))
}

fn bits(call: Call, build: Build, function: Arc<AggregateUDF>) -> Result<Typed> {
    if call.type_of(0)?.is_integer() { same_type(call, build, function) } else { Err(call.undefined()) }
}

fn statistic(call: Call, arity: usize, build: Build, function: Arc<AggregateUDF>) -> Result<Typed> {
    Ok(Typed::new(build(function, call.taking(&vec![Float64; arity])?.into_exprs()), Float64))
}

fn same_type(call: Call, build: Build, function: Arc<AggregateUDF>) -> Result<Typed> {
    let returns = call.type_of(0)?;
    any(call, build, function, returns)
}

/// An aggregate of one argument, whatever its type.
fn any(call: Call, build: Build, function: Arc<AggregateUDF>, returns: DataType) -> Result<Typed> {
    let [value] = call.exactly()?;
    Ok(Typed::new(build(function, vec![value.settle().expr]), returns))
}
