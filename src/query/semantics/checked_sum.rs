//! A sum of numerics that reports overflow, for inputs so wide that DataFusion's own could wrap.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Decimal128Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Decimal128Type, Field, FieldRef, i256};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF, Signature, Volatility,
};
use datafusion::physical_expr::NullState;

use super::decimal;
use crate::error::Error;
use crate::types;

pub fn udaf() -> Arc<AggregateUDF> {
    Arc::new(AggregateUDF::new_from_impl(CheckedSum(Signature::any(1, Volatility::Immutable))))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct CheckedSum(Signature);

impl AggregateUDFImpl for CheckedSum {
    fn name(&self) -> &str {
        "checked_sum"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arg_types: &[DataType]) -> Result<DataType> {
        match arg_types {
            [DataType::Decimal128(_, scale)] => Ok(DataType::Decimal128(38, *scale)),
            _ => Err(Error::internal("checked_sum takes one numeric").into()),
        }
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let sum = args.return_type().clone();
        let state = if args.is_distinct { types::list_of(sum) } else { sum };
        Ok(vec![Arc::new(Field::new(format!("{}[sum]", args.name), state, true))])
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let seen = args.is_distinct.then(HashSet::default);
        Ok(Box::new(Total { sum: i256::ZERO, count: 0, seen, data_type: args.return_type().clone() }))
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        !args.is_distinct
    }

    fn create_groups_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Totals { sums: Vec::new(), nulls: NullState::new(), data_type: args.return_type().clone() }))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }
}

/// One sum, in 256 bits so that only the result needs a check.
#[derive(Debug)]
struct Total {
    sum: i256,
    count: usize,
    /// The values so far, under DISTINCT.
    seen: Option<HashSet<i128>>,
    data_type: DataType,
}

impl Accumulator for Total {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in values[0].as_primitive::<Decimal128Type>().iter().flatten() {
            if self.seen.as_mut().is_none_or(|seen| seen.insert(value)) {
                self.sum = self.sum.wrapping_add(i256::from_i128(value));
                self.count += 1;
            }
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in values[0].as_primitive::<Decimal128Type>().iter().flatten() {
            self.sum = self.sum.wrapping_sub(i256::from_i128(value));
            self.count -= 1;
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        self.seen.is_none()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        match states[0].as_list_opt::<i32>() {
            Some(lists) => lists.iter().flatten().try_for_each(|values| self.update_batch(&[values])),
            None => self.update_batch(states),
        }
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let Some(seen) = &self.seen else { return Ok(vec![self.evaluate()?]) };
        let values =
            seen.iter().map(|value| ScalarValue::new_primitive::<Decimal128Type>(Some(*value), &self.data_type));
        Ok(vec![ScalarValue::List(ScalarValue::new_list_nullable(
            &values.collect::<Result<Vec<_>>>()?,
            &self.data_type,
        ))])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let sum = decimal::narrow(self.sum)?;
        ScalarValue::new_primitive::<Decimal128Type>((self.count > 0).then_some(sum), &self.data_type)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.seen.as_ref().map_or(0, |seen| seen.capacity() * size_of::<i128>())
    }
}

/// A sum for each group.
struct Totals {
    sums: Vec<i128>,
    nulls: NullState,
    data_type: DataType,
}

impl GroupsAccumulator for Totals {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.sums.resize(group_count, 0);
        let (sums, mut wrapped) = (self.sums.as_mut_slice(), false);
        let values = values[0].as_primitive::<Decimal128Type>();
        self.nulls.accumulate(groups, values, filter, group_count, |group: usize, value: i128| {
            let (sum, overflow) = sums[group].overflowing_add(value);
            sums[group] = sum;
            wrapped |= overflow;
        });
        if wrapped { Err(decimal::overflow().into()) } else { Ok(()) }
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.update_batch(states, groups, None, group_count)
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let values = values[0].as_primitive::<Decimal128Type>();
        let passed = filter.map(|filter| NullBuffer::new(filter.values().clone()));
        let nulls = NullBuffer::union_many([values.nulls(), passed.as_ref(), filter.and_then(|filter| filter.nulls())]);
        Ok(vec![Arc::new(Decimal128Array::new(values.values().clone(), nulls).with_data_type(self.data_type.clone()))])
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit_to)?])
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let sums = emit_to.take_needed(&mut self.sums);
        for sum in &sums {
            decimal::checked(*sum)?;
        }
        Ok(Arc::new(
            Decimal128Array::new(sums.into(), self.nulls.build(emit_to)).with_data_type(self.data_type.clone()),
        ))
    }

    fn size(&self) -> usize {
        self.sums.capacity() * size_of::<i128>() + self.nulls.size()
    }
}
