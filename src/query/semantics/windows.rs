//! Window functions: DataFusion's own, with PostgreSQL's types.

use std::sync::Arc;

use arrow::datatypes::DataType;
use arrow::datatypes::DataType::{Float64, Int32, Int64, UInt64};
use datafusion::common::ScalarValue;
use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::{Expr, WindowUDF};

use super::call::Call;
use super::{Semantics, Typed};
use crate::error::{Error, Result, SqlState};

type Build<'a> = &'a dyn Fn(Arc<WindowUDF>, Vec<Expr>) -> Expr;

impl Semantics {
    /// `build` makes an expression of a DataFusion window function and its arguments.
    pub fn window(&self, name: &str, args: Vec<Typed>, build: Build<'_>) -> Result<Typed> {
        let call = self.call(name, args);
        let of_row = |call: Call, function: Arc<WindowUDF>, actual: DataType, promised: DataType| -> Result<Typed> {
            Ok(Typed::from_engine(build(function, call.taking(&[])?.into_exprs()), &actual, promised))
        };
        match name {
            "row_number" => of_row(call, row_number::row_number_udwf(), UInt64, Int64),
            "rank" => of_row(call, rank::rank_udwf(), UInt64, Int64),
            "dense_rank" => of_row(call, rank::dense_rank_udwf(), UInt64, Int64),
            "percent_rank" => of_row(call, rank::percent_rank_udwf(), Float64, Float64),
            "cume_dist" => of_row(call, cume_dist::cume_dist_udwf(), Float64, Float64),
            "lag" => shift(call, lead_lag::lag_udwf(), build),
            "lead" => shift(call, lead_lag::lead_udwf(), build),
            "first_value" | "last_value" => {
                let function =
                    if name == "first_value" { nth_value::first_value_udwf } else { nth_value::last_value_udwf };
                let [value] = call.exactly()?.map(Typed::settle);
                Ok(Typed::new(build(function(), vec![value.expr]), value.data_type))
            }
            "nth_value" => {
                let returns = call.type_of(0)?;
                let call = call.taking(&[returns.clone(), Int64])?;
                if !is_positive(&call, 1, SqlState::INVALID_ARGUMENT_FOR_NTH_VALUE)? {
                    return Typed::null_of(&returns);
                }
                Ok(Typed::new(build(nth_value::nth_value_udwf(), call.into_exprs()), returns))
            }
            "ntile" => {
                let call = call.taking(&[Int32])?;
                if !is_positive(&call, 0, SqlState::INVALID_ARGUMENT_FOR_NTILE)? {
                    return Typed::null_of(&Int32);
                }
                Ok(Typed::from_engine(build(ntile::ntile_udwf(), call.into_exprs()), &UInt64, Int32))
            }
            _ => Err(call.undefined()),
        }
    }
}

fn shift(call: Call, function: Arc<WindowUDF>, build: Build) -> Result<Typed> {
    let call = call.or_default(1, 1_i32).or_default(2, ScalarValue::Null);
    let [value, _, default] = call.exactly()?;
    let returns = call.semantics.common_type(&[value, default], &call.name.to_uppercase())?;
    let call = call.taking(&[returns.clone(), Int64, returns.clone()])?;
    call.constant(2, "a default")?;
    if call.constant(1, "an offset")?.is_null() {
        return Typed::null_of(&returns);
    }
    Ok(Typed::new(build(function, call.into_exprs()), returns))
}

/// False for NULL, and an error for zero or less.
fn is_positive(call: &Call, position: usize, code: SqlState) -> Result<bool> {
    call.constant(position, "an argument")?;
    match call.arg(position)?.constant_integer() {
        Some(..=0) => Err(Error::new(code, format!("argument of {} must be greater than zero", call.name))),
        count => Ok(count.is_some()),
    }
}
