//! Aggregates: DataFusion's accumulators, given inputs that cannot wrap and results of PostgreSQL's types.

use std::sync::Arc;

use arrow::datatypes::DataType::{
    Boolean, Decimal128, Float32, Float64, Int16, Int32, Int64, Interval, LargeUtf8, UInt64,
};
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, IntervalMonthDayNanoType};
use datafusion::functions_aggregate::{
    any_value, approx_distinct, array_agg, bit_and_or_xor, bool_and_or, count, min_max, string_agg, sum,
};
use datafusion::logical_expr::utils::COUNT_STAR_EXPANSION;
use datafusion::logical_expr::{AggregateUDF, Expr};

use super::call::Call;
use super::functions::find;
use super::operators::Arithmetic;
use super::{Semantics, Typed, checked_sum, json, statistics};
use crate::error::Result;
use crate::types::{self, TEXT};

pub(super) type Build<'a> = &'a dyn Fn(Arc<AggregateUDF>, Vec<Expr>) -> Expr;
pub(super) type Aggregate = fn(Call<'_>, Build<'_>) -> Result<Typed>;

/// DataFusion's sum adds ten digits to its input's, which is room for ten billion of the largest values.
const MAX_UNCHECKED_PRECISION: u8 = 28;

const TABLES: [&[(&str, Aggregate)]; 3] = [AGGREGATES, statistics::AGGREGATES, json::AGGREGATES];

const AGGREGATES: &[(&str, Aggregate)] = &[
    ("count", count_rows),
    ("sum", total),
    ("avg", average),
    ("min max", extreme),
    ("any_value", |c, build| same_type(c, build, any_value::any_value_udaf())),
    ("bool_and every", |c, build| same_type(c.taking(&[Boolean])?, build, bool_and_or::bool_and_udaf())),
    ("bool_or", |c, build| same_type(c.taking(&[Boolean])?, build, bool_and_or::bool_or_udaf())),
    ("bit_and", |c, build| bits(c, build, bit_and_or_xor::bit_and_udaf())),
    ("bit_or", |c, build| bits(c, build, bit_and_or_xor::bit_or_udaf())),
    ("bit_xor", |c, build| bits(c, build, bit_and_or_xor::bit_xor_udaf())),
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
];

impl Semantics {
    pub fn is_aggregate(name: &str) -> bool {
        find_aggregate(name).is_some()
    }

    /// `build` makes an expression of a DataFusion aggregate and its arguments, and may be called more than once.
    pub fn aggregate(&self, name: &str, args: Vec<Typed>, build: Build<'_>) -> Result<Typed> {
        let call = self.call(name, args);
        find_aggregate(name).ok_or_else(|| call.undefined())?(call, build)
    }
}

fn find_aggregate(name: &str) -> Option<Aggregate> {
    TABLES.into_iter().find_map(|table| find(table, name))
}

pub fn names() -> impl Iterator<Item = &'static str> {
    TABLES.into_iter().flatten().flat_map(|(names, _)| names.split(' '))
}

fn count_rows(call: Call, build: Build) -> Result<Typed> {
    let call = call.or_default(0, COUNT_STAR_EXPANSION);
    let [value] = call.exactly()?;
    let count = |value: Typed| build(count::count_udaf(), vec![value.settle().expr]);
    let expr = match count(value.clone()) {
        Expr::AggregateFunction(plain) if plain.params.distinct => count(call.semantics.key(value)?),
        plain => plain,
    };
    Ok(Typed::new(expr, Int64))
}

pub(super) fn total(call: Call, build: Build) -> Result<Typed> {
    let [value] = call.exactly()?;
    let (input, returns, function) = match value.data_type {
        Int16 | Int32 => (Int64, Int64, sum::sum_udaf()),
        Int64 => (Decimal128(19, 0), Decimal128(29, 0), sum::sum_udaf()),
        Decimal128(precision @ ..=MAX_UNCHECKED_PRECISION, scale) => {
            (value.data_type, Decimal128(precision + 10, scale), sum::sum_udaf())
        }
        Decimal128(_, scale) => (value.data_type, Decimal128(38, scale), checked_sum::udaf::<Decimal128Type>()),
        Float64 => (Float64, Float64, checked_sum::udaf::<Float64Type>()),
        Interval(_) => (value.data_type.clone(), value.data_type, checked_sum::udaf::<IntervalMonthDayNanoType>()),
        Float32 => (Float32, Float32, checked_sum::udaf::<Float32Type>()),
        _ => return Err(call.undefined()),
    };
    any(call.taking(&[input])?, build, function, returns)
}

/// The sum of no rows is NULL, so this never divides by zero.
fn average(call: Call, build: Build) -> Result<Typed> {
    let semantics = call.semantics;
    let rows = count_rows(semantics.call(call.name, call.args.clone()), build)?;
    let call = if call.type_of(0)? == Float32 { call.taking(&[Float64])? } else { call };
    let sum = total(call, build)?;
    let sum = if sum.data_type == Int64 { semantics.convert(sum, &Decimal128(19, 0))? } else { sum };
    semantics.arithmetic(sum, Arithmetic::Divide, rows)
}

fn extreme(call: Call, build: Build) -> Result<Typed> {
    let (semantics, data_type, is_greatest) = (call.semantics, call.type_of(0)?, call.name == "max");
    if matches!(data_type, DataType::List(_)) {
        let all = any(call, build, array_agg::array_agg_udaf(), types::list_of(data_type.clone()))?;
        return semantics.pick_array(all, data_type, is_greatest);
    }
    let function = if is_greatest { min_max::max_udaf() } else { min_max::min_udaf() };
    semantics.pick_by_order(call, |call| same_type(call, build, function))
}

fn bits(call: Call, build: Build, function: Arc<AggregateUDF>) -> Result<Typed> {
    if call.type_of(0)?.is_integer() { same_type(call, build, function) } else { Err(call.undefined()) }
}

fn same_type(call: Call, build: Build, function: Arc<AggregateUDF>) -> Result<Typed> {
    let returns = call.type_of(0)?;
    any(call, build, function, returns)
}

/// An aggregate of one argument, whatever its type.
pub(super) fn any(call: Call, build: Build, function: Arc<AggregateUDF>, returns: DataType) -> Result<Typed> {
    let [value] = call.exactly()?;
    Ok(Typed::new(build(function, vec![value.settle().expr]), returns))
}
