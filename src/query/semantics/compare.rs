//! Brings values to one type in which they compare exactly.
//!
//! Comparisons stay DataFusion's own, and a constant is converted rather than a column, so that filters prune files.

use std::cmp::Ordering;

use arrow::array::{BooleanArray, make_comparator};
use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use arrow::datatypes::DataType::{Boolean, Date32, Float32, Float64, List, Timestamp};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Operator, binary_expr};
use itertools::Itertools;

use super::call::Call;
use super::cast::operand_type;
use super::{Semantics, Typed};
use crate::error::Result;
use crate::types::{self, JSON, OID, TEXT, Zone};

impl Semantics {
    /// The results are for comparing, not for showing: an interval, for one, comes back as days and time.
    pub fn comparable(&self, values: Vec<Typed>) -> Result<Vec<Typed>> {
        let (values, common) = self.operands("=", values)?;
        let columns = values.iter().filter(|value| value.constant().is_none());
        let holds_constants = |narrow: &DataType| {
            let mut constants = values.iter().filter_map(Typed::constant);
            constants.all(|constant| matches!(self.nearest(constant, narrow, &common), Some((_, Ordering::Equal))))
        };
        let target = match columns.map(|column| &column.data_type).all_equal_value() {
            Ok(narrow) if *narrow != common && holds_constants(narrow) => narrow.clone(),
            _ => common,
        };
        let values: Vec<Typed> = values.into_iter().map(|value| self.convert(value, &target)).try_collect()?;
        // A float needs no key to be compared with constants other than zero.
        let may_be_zero = |value: &&Typed| value.constant().is_none_or(is_float_zero);
        if target.is_floating() && values.iter().filter(may_be_zero).count() < 2 {
            return Ok(values);
        }
        values.into_iter().map(|value| self.key(value)).collect()
    }

    /// Like `comparable`, for a value and then its IN list. Two or more constants there become real beside a real,
    /// whereas `=` compares in double precision.
    pub fn comparable_in_list(&self, mut values: Vec<Typed>) -> Result<Vec<Typed>> {
        if let [value, list @ ..] = values.as_mut_slice()
            && value.data_type == Float32
        {
            let constants = list.iter_mut().filter(|item| item.constant().is_some()).collect_vec();
            if constants.len() > 1 && constants.iter().all(|item| item.data_type != Float64) {
                for item in constants.into_iter().filter(|item| item.data_type.is_numeric()) {
                    *item = self.convert(item.clone(), &Float32)?;
                }
            }
        }
        self.comparable(values)
    }

    pub(super) fn compare(&self, left: Typed, mut op: Operator, right: Typed) -> Result<Typed> {
        let name = op.to_string().replace("!=", "<>");
        let (mut values, common) = self.operands(&name, vec![left, right])?;
        if common == JSON {
            return Err(self.call(&name, values).undefined());
        }
        if matches!(common, List(_)) && matches!(op, Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq) {
            return order_arrays(self.call(&name, self.comparable(values)?), op);
        }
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
            // The optimizer merges equalities into a list, which tells -0 from 0.
            && !(matches!(op, Operator::Eq | Operator::NotEq) && is_float_zero(&nearest))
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
        // A `regclass` and its kin compare as OIDs, whatever their names.
        let without_name =
            |value: Typed| if types::is_reference(&value.data_type) { self.convert(value, &OID) } else { Ok(value) };
        let values: Vec<Typed> = values.into_iter().map(without_name).try_collect()?;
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
}

fn is_float_zero(value: &ScalarValue) -> bool {
    matches!(value, ScalarValue::Float32(Some(0.0)) | ScalarValue::Float64(Some(0.0)))
}

/// DataFusion's own comparison puts a NULL element first.
fn order_arrays(call: Call, op: Operator) -> Result<Typed> {
    let holds: fn(Ordering) -> bool = match op {
        Operator::Lt => Ordering::is_lt,
        Operator::LtEq => Ordering::is_le,
        Operator::Gt => Ordering::is_gt,
        _ => Ordering::is_ge,
    };
    call.returning(Boolean, move |a| {
        let options = SortOptions { descending: false, nulls_first: false };
        let order = make_comparator(a.arrays[0].as_ref(), a.arrays[1].as_ref(), options)?;
        let (left, right) = (a.position(0), a.position(1));
        a.collect::<BooleanArray, bool>(|row| Ok(Some(holds(order(left(row), right(row))))))
    })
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
