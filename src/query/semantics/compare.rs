//! Brings values to one type in which they compare exactly.
//!
//! Comparisons stay DataFusion's own, and a constant is converted rather than a column, so that filters prune files.

use std::cmp::Ordering;

use arrow::array::{AsArray, BinaryArray};
use arrow::datatypes::DataType::{Binary, Boolean, Date32, Float64, Timestamp};
use arrow::datatypes::{DataType, IntervalMonthDayNano as Interval};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Operator, binary_expr};
use itertools::Itertools;

use super::call::Call;
use super::cast::operand_type;
use super::{Semantics, Typed, calendar};
use crate::error::Result;
use crate::types::{INTERVAL, TEXT, Zone};

impl Semantics {
    /// The results are for comparing, not for showing: an interval, for one, comes back as days and time.
    pub fn comparable(&self, values: Vec<Typed>) -> Result<Vec<Typed>> {
        let (values, common) = self.operands("=", values)?;
        if common == INTERVAL {
            let normalize = |value: Typed| {
                self.call("interval_length", vec![value]).returning(INTERVAL, |a| a.map1(calendar::normalize))
            };
            return values.into_iter().map(normalize).collect();
        }
        let columns = values.iter().filter(|value| value.constant().is_none());
        let holds_constants = |narrow: &DataType| {
            let mut constants = values.iter().filter_map(Typed::constant);
            constants.all(|constant| matches!(self.nearest(constant, narrow, &common), Some((_, Ordering::Equal))))
        };
        let target = match columns.map(|column| &column.data_type).all_equal_value() {
            Ok(narrow) if *narrow != common && holds_constants(narrow) => narrow.clone(),
            _ => common,
        };
        values.into_iter().map(|value| self.convert(value, &target)).collect()
    }

    pub(super) fn compare(&self, left: Typed, mut op: Operator, right: Typed) -> Result<Typed> {
        let name = op.to_string().replace("!=", "<>");
        let (mut values, common) = self.operands(&name, vec![left, right])?;
        if let Some(swapped) = op.swap()
            && values[0].constant().is_some()
        {
            values.reverse();
            op = swapped;
        }
        // `day < '2024-03-05 10:00'` is `day <= '2024-03-05'`, which leaves the column as it is.
        if let [column, bound] = values.as_slice()
            && let (None, Some(bound)) = (column.constant(), bound.constant())
            && let Some((nearest, side)) = self.nearest(bound, &column.data_type, &common)
            && let Some(op) = against_nearest(op, side)
        {
            return Ok(Typed::new(binary_expr(column.expr.clone(), op, Typed::literal(nearest).expr), Boolean));
        }
        let [left, right] = self.call(&name, self.comparable(values)?).exactly()?;
        Ok(Typed::new(binary_expr(left.expr, op, right.expr), Boolean))
    }

    /// Types the untyped values, and finds the type in which `operator` would take them all.
    pub(super) fn operands(&self, operator: &str, values: Vec<Typed>) -> Result<(Vec<Typed>, DataType)> {
        let common = |values: &[Typed]| -> Result<DataType> {
            let mut typed = values.iter().filter(|value| !value.is_untyped());
            let Some(first) = typed.next() else { return Ok(TEXT) };
            typed.try_fold(first.data_type.clone(), |all, next| {
                operand_type(&all, &next.data_type)
                    .ok_or_else(|| self.call(operator, vec![first.clone(), next.clone()]).undefined())
            })
        };
        let known = common(&values)?;
        let values: Vec<Typed> = values.into_iter().map(|value| self.resolve(value, &known)).try_collect()?;
        let common = common(&values)?;
        Ok((values, common))
    }

    /// The value of type `narrow` next to a constant, and on which side of the constant it lies. `None` unless every
    /// value of `narrow` has its own place in the order of `common`.
    fn nearest(&self, constant: &ScalarValue, narrow: &DataType, common: &DataType) -> Option<(ScalarValue, Ordering)> {
        let keeps_order = match (narrow, common) {
            (_, Float64) => narrow.is_floating(),
            (Timestamp(_, None), Timestamp(_, Some(_))) => self.zone == Zone::UTC,
            _ => narrow.is_numeric() || *narrow == Date32,
        };
        if !keeps_order {
            return None;
        }
        let nearest = self.cast_constant(constant, narrow).ok()?;
        let side =
            self.cast_constant(&nearest, common).ok()?.partial_cmp(&self.cast_constant(constant, common).ok()?)?;
        Some((nearest, side))
    }

    /// Lets `pick`, which chooses among values by Arrow's order, choose among intervals by their length.
    pub(super) fn pick_by_order(&self, mut call: Call, pick: impl FnOnce(Call) -> Result<Typed>) -> Result<Typed> {
        if call.type_of(0)? != INTERVAL {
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
}

/// The operator that gives the same answer once the constant has moved to its nearest value, on this side of it.
fn against_nearest(op: Operator, side: Ordering) -> Option<Operator> {
    match (op, side) {
        (_, Ordering::Equal) => Some(op),
        (Operator::Lt | Operator::LtEq, Ordering::Less) => Some(Operator::LtEq),
        (Operator::Lt | Operator::LtEq, Ordering::Greater) => Some(Operator::Lt),
        (Operator::Gt | Operator::GtEq, Ordering::Less) => Some(Operator::Gt),
        (Operator::Gt | Operator::GtEq, Ordering::Greater) => Some(Operator::GtEq),
        _ => None,
    }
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
