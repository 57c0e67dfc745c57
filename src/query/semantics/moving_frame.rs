//! Aggregates over a window frame whose start moves, computed afresh for each frame as PostgreSQL does.
//!
//! Most of DataFusion's accumulators cannot take a row out again. Those of floats subtract it, and then the rounding
//! error of one large value spoils every later frame.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::concat;
use arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};
use datafusion::physical_expr::PhysicalExpr;

use crate::error::Error;

/// The accumulators that forget a row without a trace.
const RETRACT_EXACTLY: [&str; 6] = ["count", "sum", "checked_sum", "min", "max", "array_agg"];

pub fn over_moving_frame(function: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    if RETRACT_EXACTLY.contains(&function.name()) {
        return function;
    }
    Arc::new(AggregateUDF::new_from_impl(Afresh(function)))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Afresh(Arc<AggregateUDF>);

impl AggregateUDFImpl for Afresh {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, arg_types: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(arg_types)
    }

    fn return_type(&self, arg_types: &[DataType]) -> Result<DataType> {
        self.0.return_type(arg_types)
    }

    fn return_field(&self, arg_fields: &[FieldRef]) -> Result<FieldRef> {
        self.0.inner().return_field(arg_fields)
    }

    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        self.0.inner().default_value(data_type)
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Frame {
            function: self.0.clone(),
            return_field: args.return_field.clone(),
            schema: args.schema.clone(),
            exprs: args.exprs.to_vec(),
            expr_fields: args.expr_fields.to_vec(),
            rows: Vec::new(),
        }))
    }
}

#[derive(Debug)]
struct Frame {
    function: Arc<AggregateUDF>,
    return_field: FieldRef,
    schema: Schema,
    exprs: Vec<Arc<dyn PhysicalExpr>>,
    expr_fields: Vec<FieldRef>,
    /// Each argument's values in the frame.
    rows: Vec<ArrayRef>,
}

impl Accumulator for Frame {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        if self.rows.is_empty() {
            self.rows = values.to_vec();
            return Ok(());
        }
        for (held, entering) in self.rows.iter_mut().zip(values) {
            *held = concat(&[held.as_ref(), entering.as_ref()])?;
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for (held, leaving) in self.rows.iter_mut().zip(values) {
            *held = held.slice(leaving.len(), held.len() - leaving.len());
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut fresh = self.function.accumulator(AccumulatorArgs {
            return_field: self.return_field.clone(),
            schema: &self.schema,
            exprs: &self.exprs,
            expr_fields: &self.expr_fields,
            name: self.function.name(),
            order_bys: &[],
            ignore_nulls: false,
            is_distinct: false,
            is_reversed: false,
        })?;
        if !self.rows.is_empty() {
            fresh.update_batch(&self.rows)?;
        }
        fresh.evaluate()
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.rows.iter().map(|values| values.get_array_memory_size()).sum::<usize>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Err(Error::internal("a window frame has no partial state").into())
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        self.state().map(drop)
    }
}
