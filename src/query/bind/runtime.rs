//! Functions that no user can name, with which the binder controls how an expression is evaluated.

use std::sync::{Arc, LazyLock};

use arrow::compute::kernels::cmp::{gt_eq, lt_eq};
use arrow::compute::{and_kleene, max};
use arrow::datatypes::DataType;
use datafusion::common::cast::as_int64_array;
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarUDF, Volatility, create_udf};

use crate::error::{Error, SqlState};

type Body = fn(&[ColumnarValue]) -> EngineResult<ColumnarValue>;

/// The same value, of which the optimizer can assume nothing.
pub fn opaque(value: Expr, data_type: DataType) -> Expr {
    // Calls are equal only if they share their function, and GROUP BY has to recognize a condition that is repeated.
    static CONDITION: LazyLock<ScalarUDF> = LazyLock::new(|| identity(DataType::Boolean));
    if data_type == DataType::Boolean { CONDITION.call(vec![value]) } else { identity(data_type).call(vec![value]) }
}

/// True, or an error.
pub fn at_most_one(count: Expr) -> Expr {
    let check: Body = |args| {
        let counts = args[0].to_array(1)?;
        if max(as_int64_array(&counts)?).is_some_and(|count| count > 1) {
            let message = "more than one row returned by a subquery used as an expression";
            return Err(Error::new(SqlState::CARDINALITY_VIOLATION, message).into());
        }
        Ok(ColumnarValue::Scalar(true.into()))
    };
    function("at_most_one", vec![DataType::Int64], DataType::Boolean, check).call(vec![count])
}

/// BETWEEN that evaluates its value once. The operands are the value and its two bounds.
pub fn between(operands: Vec<Expr>, data_type: DataType) -> Expr {
    let test: Body = |args| {
        let arrays = ColumnarValue::values_to_arrays(args)?;
        let within = and_kleene(&gt_eq(&arrays[0], &arrays[1])?, &lt_eq(&arrays[0], &arrays[2])?)?;
        Ok(ColumnarValue::Array(Arc::new(within)))
    };
    function("between", vec![data_type; 3], DataType::Boolean, test).call(operands)
}

fn identity(data_type: DataType) -> ScalarUDF {
    function("opaque", vec![data_type.clone()], data_type, |args| Ok(args[0].clone()))
}

fn function(name: &str, parameters: Vec<DataType>, returns: DataType, body: Body) -> ScalarUDF {
    create_udf(name, parameters, returns, Volatility::Immutable, Arc::new(body))
}
