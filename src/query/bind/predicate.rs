//! Operators that give a boolean: comparisons, IS, IN, BETWEEN, LIKE, ANY and ALL.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, Operator, lit, not};
use sqlparser::ast::{self, BinaryOperator};

use super::scope::Scope;
use super::{Binder, membership, row, runtime};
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
        if let (Some(left), Some(right)) = (row::fields(left), row::fields(right)) {
            let (left, right) = (self.exprs(left, scope)?, self.exprs(right, scope)?);
            return Ok(Typed::new(self.compare_rows(left, op, right)?, DataType::Boolean));
        }
        let (left, right) = (self.expr(left, scope)?, self.expr(right, scope)?);
        let right = membership::kept_apart(&left.expr, op, right);
        self.semantics.binary(left, op, right)
    }

    pub(super) fn predicate(&mut self, expr: &ast::Expr, scope: &Scope) -> Result<Expr> {
        let negate = |negated: &bool, test: Expr| if *negated { not(test) } else { test };
        Ok(match expr {
            ast::Expr::IsNull(value) => self.each_field(value, Expr::is_null, scope)?,
            ast::Expr::IsNotNull(value) => self.each_field(value, Expr::is_not_null, scope)?,
            ast::Expr::IsTrue(value) => self.condition(value, scope, "IS TRUE")?.is_true(),
            ast::Expr::IsNotTrue(value) => self.condition(value, scope, "IS NOT TRUE")?.is_not_true(),
            ast::Expr::IsFalse(value) => self.condition(value, scope, "IS FALSE")?.is_false(),
            ast::Expr::IsNotFalse(value) => self.condition(value, scope, "IS NOT FALSE")?.is_not_false(),
            ast::Expr::IsUnknown(value) => self.condition(value, scope, "IS UNKNOWN")?.is_null(),
            ast::Expr::IsNotUnknown(value) => self.condition(value, scope, "IS NOT UNKNOWN")?.is_not_null(),
            ast::Expr::IsDistinctFrom(left, right) => not(self.not_distinct(left, right, scope)?),
            ast::Expr::IsNotDistinctFrom(left, right) => self.not_distinct(left, right, scope)?,
            ast::Expr::Between { expr, negated, low, high } => negate(negated, self.between(expr, low, high, scope)?),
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
                let ignores_case = matches!(expr, ast::Expr::ILike { .. });
                let op = if ignores_case { BinaryOperator::PGILikeMatch } else { BinaryOperator::PGLikeMatch };
                let (text, pattern) = (Typed::new(text, types::TEXT), Typed::new(pattern, types::TEXT));
                negate(negated, self.semantics.binary(text, &op, pattern)?.expr)
            }
            ast::Expr::Like { negated, any: true, expr: text, pattern, escape_char: None }
            | ast::Expr::ILike { negated, any: true, expr: text, pattern, escape_char: None } => {
                let op = match (matches!(expr, ast::Expr::ILike { .. }), *negated) {
                    (false, false) => BinaryOperator::PGLikeMatch,
                    (false, true) => BinaryOperator::PGNotLikeMatch,
                    (true, false) => BinaryOperator::PGILikeMatch,
                    (true, true) => BinaryOperator::PGNotILikeMatch,
                };
                self.any(text, &op, pattern, scope)?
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

    fn between(&mut self, value: &ast::Expr, low: &ast::Expr, high: &ast::Expr, scope: &Scope) -> Result<Expr> {
        let (value, low, high) = (self.expr(value, scope)?, self.expr(low, scope)?, self.expr(high, scope)?);
        if value.expr.is_volatile() {
            let operands = self.semantics.comparable(vec![value, low, high])?;
            let data_type = operands[0].data_type.clone();
            return Ok(runtime::between(operands.into_iter().map(|operand| operand.expr).collect(), data_type));
        }
        let above = self.semantics.binary(value.clone(), &BinaryOperator::GtEq, low)?;
        Ok(above.expr.and(self.semantics.binary(value, &BinaryOperator::LtEq, high)?.expr))
    }

    fn any(&mut self, value: &ast::Expr, op: &BinaryOperator, among: &ast::Expr, scope: &Scope) -> Result<Expr> {
        if let ast::Expr::Subquery(query) = among {
            return self.any_row(value, op, query, scope);
        }
        let (value, array) = (self.expr(value, scope)?, self.expr(among, scope)?);
        self.any_element(value, op, array)
    }

    fn text(&mut self, expr: &ast::Expr, scope: &Scope) -> Result<Expr> {
        let value = self.expr(expr, scope)?.settle();
        if value.data_type == types::CHAR {
            return Ok(self.semantics.convert(value, &types::TEXT)?.expr);
        }
        if value.data_type != types::TEXT {
            let message = format!("operator does not exist: LIKE on {}", types::name(&value.data_type));
            return Err(Error::new(SqlState::UNDEFINED_FUNCTION, message).hint("Cast the value to text."));
        }
        Ok(value.expr)
    }
}

pub fn true_or_unknown(is_true: Expr, is_unknown: Expr) -> Expr {
    is_true.or(is_unknown.and(lit(ScalarValue::Boolean(None))))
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
