//! Operators that give a boolean: comparisons of values and rows, IS, IN, BETWEEN, LIKE, ANY and ALL.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, Like, Operator, binary_expr, lit, not};
use sqlparser::ast::{self, BinaryOperator};

use super::Binder;
use super::scope::Scope;
use crate::error::{Error, Result, SqlState};
use crate::query::semantics::Typed;
use crate::types;

impl Binder<'_> {
    pub(super) fn binary(
        &mut self,
        left: &ast::Expr,
        op: &BinaryOperator,
        right: &ast::Expr,
        scope: &Scope,
    ) -> Result<Typed> {
        if let (ast::Expr::Tuple(left), ast::Expr::Tuple(right)) = (left, right) {
            let (left, right) = (self.exprs(left, scope)?, self.exprs(right, scope)?);
            return Ok(Typed::new(self.compare_rows(left, op, right)?, DataType::Boolean));
        }
        let (left, right) = (self.expr(left, scope)?, self.expr(right, scope)?);
        self.semantics.binary(left, op, right)
    }

    pub(super) fn predicate(&mut self, expr: &ast::Expr, scope: &Scope) -> Result<Expr> {
        let negate = |negated: &bool, test: Expr| if *negated { not(test) } else { test };
        Ok(match expr {
            ast::Expr::IsNull(value) => self.expr(value, scope)?.settle().expr.is_null(),
            ast::Expr::IsNotNull(value) => self.expr(value, scope)?.settle().expr.is_not_null(),
            ast::Expr::IsTrue(value) => self.condition(value, scope, "IS TRUE")?.is_true(),
            ast::Expr::IsNotTrue(value) => self.condition(value, scope, "IS NOT TRUE")?.is_not_true(),
            ast::Expr::IsFalse(value) => self.condition(value, scope, "IS FALSE")?.is_false(),
            ast::Expr::IsNotFalse(value) => self.condition(value, scope, "IS NOT FALSE")?.is_not_false(),
            ast::Expr::IsUnknown(value) => self.condition(value, scope, "IS UNKNOWN")?.is_null(),
            ast::Expr::IsNotUnknown(value) => self.condition(value, scope, "IS NOT UNKNOWN")?.is_not_null(),
            ast::Expr::IsDistinctFrom(left, right) | ast::Expr::IsNotDistinctFrom(left, right) => {
                let (left, right) = (self.expr(left, scope)?, self.expr(right, scope)?);
                let (left, right) = self.comparable(left, right)?;
                let distinct = matches!(expr, ast::Expr::IsDistinctFrom(..));
                binary_expr(left, if distinct { Operator::IsDistinctFrom } else { Operator::IsNotDistinctFrom }, right)
            }
            ast::Expr::Between { expr, negated, low, high } => {
                let value = self.expr(expr, scope)?;
                if value.expr.is_volatile() {
                    return Err(
                        Error::unsupported("BETWEEN on a volatile value").hint("Select the value in a subquery.")
                    );
                }
                let above = self.semantics.binary(value.clone(), &BinaryOperator::GtEq, self.expr(low, scope)?)?;
                let below = self.semantics.binary(value, &BinaryOperator::LtEq, self.expr(high, scope)?)?;
                negate(negated, above.expr.and(below.expr))
            }
            ast::Expr::InList { expr, list, negated } => negate(negated, self.in_list(expr, list, scope)?),
            ast::Expr::InSubquery { expr, subquery, negated } => {
                negate(negated, self.any_row(expr, &BinaryOperator::Eq, subquery, scope)?)
            }
            ast::Expr::AnyOp { left, compare_op, right, .. } => self.any(left, compare_op, right, scope)?,
            ast::Expr::AllOp { left, compare_op, right } => {
                not(self.any(left, &opposite(compare_op)?, right, scope)?)
            }
            ast::Expr::Exists { subquery, negated } => negate(negated, self.exists(subquery, scope)?),
            ast::Expr::Like { negated, any: false, expr: text, pattern, escape_char }
            | ast::Expr::ILike { negated, any: false, expr: text, pattern, escape_char } => {
                let (text, mut pattern) = (self.text(text, scope)?, self.text(pattern, scope)?);
                if let Some(escape) = escape_char {
                    pattern = with_backslash_escapes(pattern, escape.value.clone().into_string().unwrap_or_default())?;
                }
                let ignore_case = matches!(expr, ast::Expr::ILike { .. });
                Expr::Like(Like::new(*negated, Box::new(text), Box::new(pattern), None, ignore_case))
            }
            ast::Expr::SimilarTo { negated, expr, pattern, escape_char: None } => {
                let args = self.exprs([expr.as_ref(), pattern], scope)?;
                negate(negated, self.function("similar_to", args)?.expr)
            }
            other => return Err(Error::unsupported(format!("the expression {other}"))),
        })
    }

    pub(super) fn comparable(&self, left: Typed, right: Typed) -> Result<(Expr, Expr)> {
        let pair = self.semantics.comparable(vec![left, right])?.into_iter().map(|value| value.expr);
        itertools::Itertools::collect_tuple(pair).ok_or_else(|| Error::internal("a comparison lost an operand"))
    }

    /// Rows are equal if all their fields are, and are ordered by the first field that differs.
    pub(super) fn compare_rows(&self, left: Vec<Typed>, op: &BinaryOperator, right: Vec<Typed>) -> Result<Expr> {
        if left.len() != right.len() {
            return Err(Error::syntax("unequal number of entries in row expressions"));
        }
        let last = comparison(op)?;
        let mut result: Option<Expr> = None;
        for (left, right) in left.into_iter().zip(right).rev() {
            let (left, right) = self.comparable(left, right)?;
            let test = |op| binary_expr(left.clone(), op, right.clone());
            result = Some(match (result, last) {
                (None, _) => test(last),
                (Some(rest), Operator::Eq) => test(last).and(rest),
                (Some(rest), Operator::NotEq) => test(last).or(rest),
                (Some(rest), Operator::Lt | Operator::LtEq) => test(Operator::Lt).or(test(Operator::Eq).and(rest)),
                (Some(rest), _) => test(Operator::Gt).or(test(Operator::Eq).and(rest)),
            });
        }
        result.ok_or_else(|| Error::unsupported("comparing rows of no fields"))
    }

    fn in_list(&mut self, value: &ast::Expr, list: &[ast::Expr], scope: &Scope) -> Result<Expr> {
        if let ast::Expr::Tuple(_) = value {
            let tests = list.iter().map(|row| Ok(self.binary(value, &BinaryOperator::Eq, row, scope)?.expr));
            let tests: Vec<Expr> = tests.collect::<Result<_>>()?;
            return Ok(itertools::Itertools::tree_reduce(tests.into_iter(), Expr::or).unwrap_or(lit(false)));
        }
        let values = self.exprs(std::iter::once(value).chain(list), scope)?;
        let mut values = self.semantics.comparable(values)?.into_iter().map(|value| value.expr);
        Ok(values.next().unwrap_or_default().in_list(values.collect(), false))
    }

    fn any(&mut self, value: &ast::Expr, op: &BinaryOperator, among: &ast::Expr, scope: &Scope) -> Result<Expr> {
        if let ast::Expr::Subquery(query) = among {
            return self.any_row(value, op, query, scope);
        }
        if *op != BinaryOperator::Eq {
            return Err(Error::unsupported("comparing with an array other than by = ANY or <> ALL"));
        }
        let (value, mut array) = (self.expr(value, scope)?, self.expr(among, scope)?);
        if array.is_untyped() {
            array = self.semantics.convert(array, &types::list_of(value.clone().settle().data_type))?;
        }
        Ok(self.function("array_has", vec![array, value])?.expr)
    }

    fn text(&mut self, expr: &ast::Expr, scope: &Scope) -> Result<Expr> {
        let value = self.expr(expr, scope)?.settle();
        if value.data_type != types::TEXT {
            let message = format!("operator does not exist: LIKE on {}", types::name(&value.data_type));
            return Err(Error::new(SqlState::UNDEFINED_FUNCTION, message).hint("Cast the value to text."));
        }
        Ok(value.expr)
    }
}

pub fn comparison(op: &BinaryOperator) -> Result<Operator> {
    Ok(match op {
        BinaryOperator::Eq => Operator::Eq,
        BinaryOperator::NotEq => Operator::NotEq,
        BinaryOperator::Lt => Operator::Lt,
        BinaryOperator::LtEq => Operator::LtEq,
        BinaryOperator::Gt => Operator::Gt,
        BinaryOperator::GtEq => Operator::GtEq,
        other => return Err(Error::unsupported(format!("operator {other} on rows or with ANY"))),
    })
}

fn opposite(op: &BinaryOperator) -> Result<BinaryOperator> {
    Ok(match comparison(op)? {
        Operator::Eq => BinaryOperator::NotEq,
        Operator::NotEq => BinaryOperator::Eq,
        Operator::Lt => BinaryOperator::GtEq,
        Operator::LtEq => BinaryOperator::Gt,
        Operator::Gt => BinaryOperator::LtEq,
        _ => BinaryOperator::Lt,
    })
}

/// The engine's LIKE knows only the backslash.
fn with_backslash_escapes(pattern: Expr, escape: String) -> Result<Expr> {
    let invalid = |message| Error::new(SqlState::INVALID_ESCAPE_SEQUENCE, message);
    if escape.chars().count() > 1 {
        return Err(invalid("invalid escape string"));
    }
    let text = match &pattern {
        _ if escape == "\\" => return Ok(pattern),
        Expr::Literal(ScalarValue::Utf8View(None), _) => return Ok(pattern),
        Expr::Literal(ScalarValue::Utf8View(Some(text)), _) => text,
        _ => return Err(Error::unsupported("ESCAPE with a pattern that is not a constant")),
    };
    let mut rewritten = String::new();
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        if escape.starts_with(character) {
            let escaped =
                characters.next().ok_or_else(|| invalid("LIKE pattern must not end with escape character"))?;
            rewritten.extend(['\\', escaped]);
        } else {
            rewritten.extend(std::iter::repeat_n(character, if character == '\\' { 2 } else { 1 }));
        }
    }
    Ok(lit(ScalarValue::Utf8View(Some(rewritten))))
}
