//! The one scalar function that DataFusion sees of ours: a name, exact types, and a body over arrays.

use std::fmt;
use std::hash::{Hash, Hasher};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    Cast, ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::Typed;
use super::arguments::Arguments;
use crate::error::Result;
use crate::types::{self, Zone};

type Body = dyn Fn(&Arguments) -> Result<ArrayRef> + Send + Sync;

/// The body is left out of comparisons, so it may depend only on the name, the types and constant arguments.
pub struct Function {
    name: String,
    parameters: Vec<DataType>,
    returns: DataType,
    zone: Zone,
    signature: Signature,
    becomes_cast: bool,
    body: Box<Body>,
}

impl Function {
    pub fn new(
        name: &str,
        returns: DataType,
        zone: Zone,
        body: impl Fn(&Arguments) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.into(),
            parameters: Vec::new(),
            returns,
            zone,
            signature: Signature::user_defined(Volatility::Immutable),
            becomes_cast: false,
            body: Box::new(body),
        }
    }

    pub fn volatile(self) -> Self {
        Self { signature: Signature::user_defined(Volatility::Volatile), ..self }
    }

    /// Lets the optimizer put DataFusion's own cast in its place. That one can prune files, but does not show in an
    /// expression's name, so `max(a)` and `max(a::bigint)` would collide while the plan is being built.
    pub fn becoming_cast(self) -> Self {
        Self { becomes_cast: true, ..self }
    }

    /// Constants fold at once. If that fails, the error waits until the call is reached: a CASE may never reach it.
    pub fn call(mut self, args: Vec<Typed>) -> Typed {
        self.parameters = args.iter().map(|arg| arg.data_type.clone()).collect();
        let constants: Option<Vec<_>> =
            args.iter().map(|arg| arg.constant().cloned().map(ColumnarValue::Scalar)).collect();
        if let Some(constants) = constants
            && self.signature.volatility != Volatility::Volatile
            && let Ok(ColumnarValue::Scalar(value)) = self.evaluate(constants, 1)
        {
            return Typed::literal(value);
        }
        let returns = self.returns.clone();
        let args = args.into_iter().map(|arg| arg.settle().expr).collect();
        Typed::new(ScalarUDF::new_from_impl(self).call(args), returns)
    }

    fn evaluate(&self, values: Vec<ColumnarValue>, rows: usize) -> Result<ColumnarValue> {
        let is_constant = self.signature.volatility != Volatility::Volatile
            && values.iter().all(|value| matches!(value, ColumnarValue::Scalar(_)));
        // A body relies on its parameter types; a plan rewritten to pass dictionaries must not break it.
        let arrays = values
            .into_iter()
            .zip(&self.parameters)
            .map(|(value, parameter)| types::cast(&value.into_array(1)?, parameter, self.zone))
            .collect::<Result<_>>()?;
        let rows = if is_constant { 1 } else { rows };
        let result = (self.body)(&Arguments { arrays, rows, returns: self.returns.clone(), zone: self.zone })?;
        Ok(if is_constant {
            ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?)
        } else {
            ColumnarValue::Array(result)
        })
    }

    fn identity(&self) -> (&str, &[DataType], &DataType, Zone) {
        (&self.name, &self.parameters, &self.returns, self.zone)
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, arg_types: &[DataType]) -> EngineResult<Vec<DataType>> {
        Ok(arg_types.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> EngineResult<DataType> {
        Ok(self.returns.clone())
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> EngineResult<ColumnarValue> {
        Ok(self.evaluate(args.args, args.number_rows)?)
    }

    fn simplify(&self, mut args: Vec<Expr>, _: &SimplifyContext) -> EngineResult<ExprSimplifyResult> {
        Ok(match args.pop_if(|_| self.becomes_cast) {
            Some(value) => ExprSimplifyResult::Simplified(Expr::Cast(Cast::new(Box::new(value), self.returns.clone()))),
            None => ExprSimplifyResult::Original(args),
        })
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.identity(), f)
    }
}
