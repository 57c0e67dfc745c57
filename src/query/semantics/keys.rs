//! Stand-ins that Arrow compares as PostgreSQL compares the values themselves.
//!
//! Arrow tells `-0` from `0`, one NaN from another and `1 day` from `24 hours`, and PostgreSQL does not.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, ListArray, UInt32Array, make_comparator};
use arrow::compute::{SortOptions, take};
use arrow::datatypes::DataType::{Binary, Float32, Float64, Int64, List};
use arrow::datatypes::{
    DataType, Float32Type, Float64Type, IntervalMonthDayNano as Interval, IntervalMonthDayNanoType,
};
use itertools::Itertools;

use super::call::Call;
use super::math::positive_nan;
use super::{Semantics, Typed, arrays, calendar};
use crate::error::{Error, Result, SqlState};
use crate::types::{self, INTERVAL, JSON};

impl Semantics {
    /// What to group, sort or partition by in place of a value. It has the same type, but is not for showing.
    pub fn key(&self, value: Typed) -> Result<Typed> {
        let (value, data_type) = (value.clone().settle(), value.data_type);
        check_equality(&data_type)?;
        if data_type == crate::types::JSONB {
            return self.jsonb_key(value);
        }
        if !(innermost(&data_type).is_floating() || *innermost(&data_type) == INTERVAL) {
            return Ok(value);
        }
        self.call("key", vec![value]).returning(data_type, |a| of(&a.arrays[0]))
    }

    /// Lets `pick`, which chooses among values by Arrow's order, choose by PostgreSQL's.
    pub(super) fn pick_by_order(&self, mut call: Call, pick: impl FnOnce(Call) -> Result<Typed>) -> Result<Typed> {
        let data_type = call.type_of(0)?;
        check_equality(&data_type)?;
        if data_type.is_floating() {
            // As integers, since DataFusion's grouped min and max lose NaN and the infinities.
            let to_key = |value: Typed| {
                self.call("float_key", vec![self.convert(value, &Float64)?])
                    .returning(Int64, |a| a.map1(|x: f64| Ok(flip_negative(positive_nan(x).to_bits() as i64))))
            };
            call.args = call.args.into_iter().map(to_key).try_collect()?;
            let picked = self
                .call("float_of_key", vec![pick(call)?])
                .returning(Float64, |a| a.map1(|key: i64| Ok(f64::from_bits(flip_negative(key) as u64))))?;
            return self.convert(picked, &data_type);
        }
        if data_type != INTERVAL {
            return pick(call);
        }
        let to_key = |value: Typed| {
            self.call("interval_key", vec![value]).returning(Binary, |a| {
                let interval = a.values::<Interval>(0);
                a.collect::<BinaryArray, _>(|row| Ok(Some(sort_key(interval(row)))))
            })
        };
        call.args = call.args.into_iter().map(to_key).try_collect()?;
        self.call("interval_of_key", vec![pick(call)?]).returning(INTERVAL, |a| {
            let keys = a.arrays[0].as_binary::<i32>();
            a.map(|row| Ok(interval_of(keys.value(row))))
        })
    }

    /// The least or greatest in an array of arrays. DataFusion's own choice misplaces NULL elements and intervals.
    pub(super) fn pick_array(&self, candidates: Typed, returns: DataType, is_greatest: bool) -> Result<Typed> {
        check_equality(&returns)?;
        let name = if is_greatest { "greatest_array" } else { "least_array" };
        self.call(name, vec![candidates]).returning(returns, move |a| {
            let (values, items) = arrays::lists(a, 0);
            let (keys, options) = (of(values)?, SortOptions { descending: false, nulls_first: false });
            let order = make_comparator(keys.as_ref(), keys.as_ref(), options)?;
            let picks = a.collect::<UInt32Array, u32>(|row| {
                let present = items(row).filter(|item| values.is_valid(*item));
                let by_order = |x: &usize, y: &usize| order(*x, *y);
                let pick = if is_greatest { present.max_by(by_order) } else { present.min_by(by_order) };
                Ok(pick.map(|item| item as u32))
            })?;
            Ok(take(values.as_ref(), picks.as_ref(), None)?)
        })
    }
}

/// The key of each value.
pub fn of(values: &ArrayRef) -> Result<ArrayRef> {
    let keys: ArrayRef = match values.data_type() {
        Float32 => {
            let key = |x: f32| if x.is_nan() { f32::NAN } else { x + 0.0 };
            Arc::new(values.as_primitive::<Float32Type>().unary::<_, Float32Type>(key))
        }
        Float64 => Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(of_float)),
        DataType::Interval(_) => {
            let intervals = values.as_primitive::<IntervalMonthDayNanoType>();
            Arc::new(intervals.try_unary::<_, IntervalMonthDayNanoType, _>(calendar::normalize)?)
        }
        List(item) => {
            let lists = values.as_list::<i32>();
            let items = of(lists.values())?;
            Arc::new(ListArray::try_new(item.clone(), lists.offsets().clone(), items, lists.nulls().cloned())?)
        }
        _ => values.clone(),
    };
    Ok(keys)
}

/// Adding zero takes the sign from a zero.
pub fn of_float(value: f64) -> f64 {
    positive_nan(value + 0.0)
}

pub fn check_equality(data_type: &DataType) -> Result<()> {
    if *innermost(data_type) != JSON {
        return Ok(());
    }
    let message = format!("could not identify an equality operator for type {}", types::name(data_type));
    Err(Error::new(SqlState::UNDEFINED_FUNCTION, message).hint("Cast the value to jsonb or text."))
}

fn innermost(data_type: &DataType) -> &DataType {
    match data_type {
        List(item) => innermost(item.data_type()),
        _ => data_type,
    }
}

/// Turns a float's bits into an integer of the same order, and back.
fn flip_negative(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}

/// The interval's length, in bytes that sort as it does, and then the interval itself.
fn sort_key(interval: Interval) -> [u8; 32] {
    let mut key = [0; 32];
    key[..16].copy_from_slice(&(calendar::length(interval) ^ i128::MIN).to_be_bytes());
    key[16..20].copy_from_slice(&interval.months.to_be_bytes());
    key[20..24].copy_from_slice(&interval.days.to_be_bytes());
    key[24..].copy_from_slice(&interval.nanoseconds.to_be_bytes());
    key
}

fn interval_of(key: &[u8]) -> Interval {
    let bits = key.last_chunk::<16>().copied().map_or(0, i128::from_be_bytes);
    Interval::new((bits >> 96) as i32, (bits >> 64) as i32, bits as i64)
}
