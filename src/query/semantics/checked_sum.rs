//! A sum that reports overflow: of floats, of intervals, and of numerics so wide that DataFusion's own could wrap.

use std::collections::{HashMap, VecDeque};
use std::fmt::Debug;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    ArrowNativeTypeOp, ArrowPrimitiveType, DataType, Decimal128Type, Field, FieldRef, Float32Type, Float64Type,
    IntervalMonthDayNano as Interval, IntervalMonthDayNanoType,
};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF, Signature, Volatility,
};
use datafusion::physical_expr::NullState;

use super::{calendar, decimal, keys, math};
use crate::error::Error;
use crate::types;

pub trait Addend: ArrowPrimitiveType + Debug + Send + Sync {
    /// Whether subtracting a value undoes adding it.
    const IS_EXACT: bool = true;

    /// The sum, and whether it overflowed.
    fn add(sum: Self::Native, value: Self::Native) -> (Self::Native, bool);

    /// What DISTINCT compares.
    fn identity(value: Self::Native) -> i128;

    fn overflow() -> Error;

    fn finish(sum: Self::Native) -> Result<Self::Native> {
        Ok(sum)
    }
}

impl Addend for Decimal128Type {
    fn add(sum: i128, value: i128) -> (i128, bool) {
        sum.overflowing_add(value)
    }

    fn identity(value: i128) -> i128 {
        value
    }

    fn overflow() -> Error {
        decimal::overflow()
    }

    fn finish(sum: i128) -> Result<i128> {
        Ok(decimal::checked(sum)?)
    }
}

macro_rules! float_addend {
    ($arrow:ty, $float:ty) => {
        impl Addend for $arrow {
            const IS_EXACT: bool = false;

            fn add(sum: $float, value: $float) -> ($float, bool) {
                let result = sum + value;
                (result, result.is_infinite() && sum.is_finite() && value.is_finite())
            }

            fn identity(value: $float) -> i128 {
                keys::of_float(f64::from(value)).to_bits().into()
            }

            fn overflow() -> Error {
                math::float_out_of_range("overflow")
            }

            fn finish(sum: $float) -> Result<$float> {
                Ok(if sum.is_nan() { <$float>::NAN } else { sum })
            }
        }
    };
}

float_addend!(Float32Type, f32);
float_addend!(Float64Type, f64);

impl Addend for IntervalMonthDayNanoType {
    fn add(sum: Interval, value: Interval) -> (Interval, bool) {
        sum.checked_add(value).map_or((sum, true), |result| (result, false))
    }

    fn identity(value: Interval) -> i128 {
        calendar::length(value)
    }

    fn overflow() -> Error {
        calendar::out_of_range("interval")
    }
}

pub fn udaf<T: Addend>() -> Arc<AggregateUDF> {
    let signature = Signature::any(1, Volatility::Immutable);
    Arc::new(AggregateUDF::new_from_impl(CheckedSum::<T>(signature, PhantomData)))
}

#[derive(Debug)]
struct CheckedSum<T>(Signature, PhantomData<T>);

/// Any two sums of one type are the same function.
impl<T> PartialEq for CheckedSum<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Eq for CheckedSum<T> {}

impl<T> Hash for CheckedSum<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl<T: Addend> AggregateUDFImpl for CheckedSum<T> {
    fn name(&self) -> &str {
        "checked_sum"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arg_types: &[DataType]) -> Result<DataType> {
        match arg_types {
            [DataType::Decimal128(_, scale)] => Ok(DataType::Decimal128(38, *scale)),
            _ => Ok(T::DATA_TYPE),
        }
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let sum = args.return_type().clone();
        let state = if args.is_distinct { types::list_of(sum) } else { sum };
        Ok(vec![Arc::new(Field::new(format!("{}[sum]", args.name), state, true))])
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Total::<T>::new(&args)))
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Total::<T> { frame: (!T::IS_EXACT).then(VecDeque::new), ..Total::new(&args) }))
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        !args.is_distinct
    }

    fn create_groups_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Totals::<T> { sums: Vec::new(), nulls: NullState::new(), data_type: args.return_type().clone() }))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }
}

#[derive(Debug)]
struct Total<T: Addend> {
    sum: T::Native,
    count: usize,
    /// The values so far, under DISTINCT.
    seen: Option<HashMap<i128, T::Native>>,
    /// The values in a moving window, if they must be added afresh when one leaves.
    frame: Option<VecDeque<T::Native>>,
    data_type: DataType,
}

impl<T: Addend> Total<T> {
    fn new(args: &AccumulatorArgs) -> Self {
        let (seen, data_type) = (args.is_distinct.then(HashMap::new), args.return_type().clone());
        Self { sum: T::default_value(), count: 0, seen, frame: None, data_type }
    }

    fn plus(sum: T::Native, value: T::Native) -> Result<T::Native> {
        let (sum, overflowed) = T::add(sum, value);
        if overflowed { Err(T::overflow().into()) } else { Ok(sum) }
    }
}

impl<T: Addend> Accumulator for Total<T> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let values = values[0].as_primitive::<T>();
        if let Some(frame) = &mut self.frame {
            frame.extend(values.iter().flatten());
        }
        let (mut sum, mut count) = (self.sum, self.count);
        for value in values.iter().flatten() {
            if self.seen.as_mut().is_none_or(|seen| seen.insert(T::identity(value), value).is_none()) {
                sum = Self::plus(sum, value)?;
                count += 1;
            }
        }
        (self.sum, self.count) = (sum, count);
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let values = values[0].as_primitive::<T>();
        let leaving = values.len() - values.null_count();
        self.count -= leaving;
        self.sum = match &mut self.frame {
            Some(frame) => {
                frame.drain(..leaving);
                frame.iter().copied().try_fold(T::default_value(), Self::plus)?
            }
            None => values.iter().flatten().try_fold(self.sum, ArrowNativeTypeOp::sub_checked)?,
        };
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
        let values = seen.values().map(|value| ScalarValue::new_primitive::<T>(Some(*value), &self.data_type));
        Ok(vec![ScalarValue::List(ScalarValue::new_list_nullable(
            &values.collect::<Result<Vec<_>>>()?,
            &self.data_type,
        ))])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let sum = T::finish(self.sum)?;
        ScalarValue::new_primitive::<T>((self.count > 0).then_some(sum), &self.data_type)
    }

    fn size(&self) -> usize {
        let seen = self.seen.as_ref().map_or(0, |seen| seen.capacity() * size_of::<(i128, T::Native)>());
        size_of_val(self) + seen + self.frame.as_ref().map_or(0, |frame| frame.capacity() * size_of::<T::Native>())
    }
}

/// A sum for each group.
struct Totals<T: Addend> {
    sums: Vec<T::Native>,
    nulls: NullState,
    data_type: DataType,
}

impl<T: Addend> GroupsAccumulator for Totals<T> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.sums.resize(group_count, T::default_value());
        let (sums, mut wrapped) = (self.sums.as_mut_slice(), false);
        let values = values[0].as_primitive::<T>();
        self.nulls.accumulate(groups, values, filter, group_count, |group: usize, value: T::Native| {
            let (sum, overflow) = T::add(sums[group], value);
            sums[group] = sum;
            wrapped |= overflow;
        });
        if wrapped { Err(T::overflow().into()) } else { Ok(()) }
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.update_batch(states, groups, None, group_count)
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let values = values[0].as_primitive::<T>();
        let passed = filter.map(|filter| NullBuffer::new(filter.values().clone()));
        let nulls = NullBuffer::union_many([values.nulls(), passed.as_ref(), filter.and_then(|filter| filter.nulls())]);
        Ok(vec![Arc::new(
            PrimitiveArray::<T>::new(values.values().clone(), nulls).with_data_type(self.data_type.clone()),
        )])
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit_to)?])
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let mut sums = emit_to.take_needed(&mut self.sums);
        for sum in &mut sums {
            *sum = T::finish(*sum)?;
        }
        Ok(Arc::new(
            PrimitiveArray::<T>::new(sums.into(), self.nulls.build(emit_to)).with_data_type(self.data_type.clone()),
        ))
    }

    fn size(&self) -> usize {
        self.sums.capacity() * size_of::<T::Native>() + self.nulls.size()
    }
}
