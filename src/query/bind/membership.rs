//! IN lists, and ANY over an array.
//!
//! The optimizer merges two lists on one value as if they were sets: it takes unlike expressions for unlike values,
//! and forgets NULL. So a list in a plan holds only constants that are not NULL, and two are never left side by side.

use arrow::array::Array;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions_nested::min_max::{array_max_udf, array_min_udf};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, lit, when};
use itertools::Itertools;
use sqlparser::ast::{self, BinaryOperator};

use super::predicate::{comparison, true_or_unknown};
use super::scope::Scope;
use super::{Binder, refuse, row, runtime};
use crate::error::{Error, Result, SqlState};
use crate::query::semantics::Typed;
use crate::types;

impl Binder<'_> {
    pub(super) fn in_list(&mut self, value: &ast::Expr, list: &[ast::Expr], scope: &Scope) -> Result<Expr> {
        if row::fields(value).is_some() {
            let tests = list.iter().map(|row| Ok(self.binary(value, &BinaryOperator::Eq, row, scope)?.expr));
            return Ok(any_of(tests.collect::<Result<_>>()?));
        }
        let (value, items) = (self.expr(value, scope)?, self.exprs(list, scope)?);
        self.any_item(&value, &BinaryOperator::Eq, items)
    }

    /// `value op ANY (array)`.
    pub(super) fn any_element(&mut self, value: Typed, op: &BinaryOperator, mut array: Typed) -> Result<Expr> {
        if array.is_untyped() {
            let item = match value.clone().settle().data_type {
                DataType::Decimal128(..) => types::NUMERIC,
                other => other,
            };
            array = self.semantics.convert(array, &types::list_of(item))?;
        }
        let DataType::List(item) = &array.data_type else {
            return Err(Error::new(SqlState::WRONG_OBJECT_TYPE, "op ANY/ALL (array) requires array on right side"));
        };
        let item = item.data_type().clone();
        refuse([(item.is_nested(), "ANY or ALL over an array of arrays or rows")])?;
        let is_volatile = value.expr.is_volatile() || array.expr.is_volatile();
        refuse([(is_volatile && *op != BinaryOperator::Eq, "ANY or ALL with a volatile operand")])?;
        if let Some(ScalarValue::List(list)) = array.expr.as_literal()
            && list.is_valid(0)
        {
            let items = list.value(0);
            let items = (0..items.len()).map(|index| ScalarValue::try_from_array(&items, index).map(Typed::literal));
            return self.any_item(&value, op, items.collect::<Result<_, _>>()?);
        }

        // Some element passes if the least or the greatest does.
        let ends = match comparison(op)? {
            Operator::Eq => return Ok(self.function("array_has", vec![array, value])?.expr),
            Operator::Lt | Operator::LtEq => vec![array_max_udf()],
            Operator::Gt | Operator::GtEq => vec![array_min_udf()],
            _ => vec![array_min_udf(), array_max_udf()],
        };
        refuse([(item == types::INTERVAL, "ANY or ALL over a computed array of intervals")])?;
        let ends = ends.iter().map(|end| Typed::new(end.call(vec![array.expr.clone()]), item.clone())).collect();
        let passes = self.any_item(&value, op, ends)?;
        let has_null = self.function("array_position", vec![array.clone(), Typed::null()])?.expr.is_not_null();
        let is_empty = self.function("cardinality", vec![array])?.expr.eq(lit(0i32));
        Ok(when(is_empty, lit(false)).otherwise(true_or_unknown(passes, has_null))?)
    }

    fn any_item(&self, value: &Typed, op: &BinaryOperator, items: Vec<Typed>) -> Result<Expr> {
        // Only a list evaluates the value just once.
        let is_volatile = value.expr.is_volatile();
        let is_listed = |item: &Typed| *op == BinaryOperator::Eq && (is_volatile || item.expr.as_literal().is_some());
        let (listed, others): (Vec<_>, Vec<_>) = items.into_iter().partition(is_listed);
        let mut tests = if listed.is_empty() { Vec::new() } else { self.list_tests(value.clone(), listed)? };
        for item in others {
            tests.push(self.semantics.condition(self.semantics.binary(value.clone(), op, item)?, "ANY")?);
        }
        Ok(any_of(tests))
    }

    /// Conditions that together, joined by OR, mean `value IN (items)`.
    fn list_tests(&self, value: Typed, mut items: Vec<Typed>) -> Result<Vec<Expr>> {
        items.insert(0, value);
        let mut values = self.semantics.comparable_in_list(items)?.into_iter();
        let value = values.next().ok_or_else(|| Error::internal("a comparison lost an operand"))?;
        let is_null = |item: &Typed| item.expr.as_literal().is_some_and(ScalarValue::is_null);
        let (nulls, known): (Vec<_>, Vec<_>) = values.partition(is_null);
        let mut tests = Vec::new();
        if !known.is_empty() {
            let known = known.into_iter().map(|item| item.expr).collect();
            tests.push(value.expr.in_list(known, false));
        }
        if !nulls.is_empty() {
            tests.push(lit(ScalarValue::Boolean(None)));
        }
        Ok(tests)
    }
}

/// The right operand of AND or OR, hidden from the optimizer if that would merge it wrongly with the left.
pub fn kept_apart(left: &Expr, op: &BinaryOperator, right: Typed) -> Typed {
    let merges_wrongly = matches!(op, BinaryOperator::And | BinaryOperator::Or)
        && list_subject(&right.expr).is_some_and(|(subject, right_is_plain)| {
            list_subject(left).is_some_and(|(other, left_is_plain)| {
                subject == other && !(*op == BinaryOperator::Or && left_is_plain && right_is_plain)
            })
        });
    if merges_wrongly { Typed::new(runtime::opaque(right.expr, DataType::Boolean), DataType::Boolean) } else { right }
}

/// The one value that a test looks up, if the optimizer can make a list of it, and whether it only joins `=` by OR.
fn list_subject(test: &Expr) -> Option<(&Expr, bool)> {
    if matches!(test, Expr::BinaryExpr(test) if !matches!(test.op, Operator::And | Operator::Or)) {
        return None;
    }
    let (mut subject, mut is_plain, mut parts) = (None, true, vec![test]);
    while let Some(part) = parts.pop() {
        let tested = match part {
            Expr::Not(inner) => {
                is_plain = false;
                parts.push(inner.as_ref());
                continue;
            }
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
                is_plain &= *op == Operator::Or;
                parts.extend([left.as_ref(), right.as_ref()]);
                continue;
            }
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Eq | Operator::NotEq), right })
                if right.as_literal().is_some() =>
            {
                is_plain &= *op == Operator::Eq;
                left.as_ref()
            }
            Expr::InList(list) => {
                is_plain &= !list.negated;
                list.expr.as_ref()
            }
            _ => return None,
        };
        if *subject.get_or_insert(tested) != tested {
            return None;
        }
    }
    Some((subject?, is_plain))
}

fn any_of(tests: Vec<Expr>) -> Expr {
    tests.into_iter().tree_reduce(Expr::or).unwrap_or(lit(false))
}
