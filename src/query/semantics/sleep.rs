//! `pg_sleep`, which waits without holding a thread, so that cancelling the query ends it.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Float64Type};
use async_trait::async_trait;
use datafusion::common::ScalarValue;
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::async_udf::{AsyncScalarUDF, AsyncScalarUDFImpl};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility};

use super::Typed;
use super::call::Call;
use crate::error::{Error, Result};
use crate::types::TEXT;

pub fn call(call: Call) -> Result<Typed> {
    let sleep = Sleep(Signature::exact(vec![DataType::Float64], Volatility::Volatile));
    call.taking(&[DataType::Float64])?.engine(Arc::new(AsyncScalarUDF::new(Arc::new(sleep)).into_scalar_udf()))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Sleep(Signature);

impl ScalarUDFImpl for Sleep {
    fn name(&self) -> &str {
        "pg_sleep"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> EngineResult<DataType> {
        Ok(TEXT)
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> EngineResult<ColumnarValue> {
        Err(Error::unsupported("pg_sleep in this place").into())
    }
}

#[async_trait]
impl AsyncScalarUDFImpl for Sleep {
    async fn invoke_async_with_args(&self, args: ScalarFunctionArgs) -> EngineResult<ColumnarValue> {
        let waits = args.args[0].to_array(args.number_rows)?;
        let seconds: f64 = waits.as_primitive::<Float64Type>().iter().flatten().map(|wait| wait.max(0.0)).sum();
        tokio::time::sleep(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)).await;
        Ok(ColumnarValue::Array(ScalarValue::Utf8View(Some(String::new())).to_array_of_size(args.number_rows)?))
    }
}
