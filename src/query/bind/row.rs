//! Tests on row constructors, such as `(a, b) < ROW(1, 2)`, spelt out field by field.

use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};
use sqlparser::ast::{self, BinaryOperator, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::predicate::comparison;
use super::scope::Scope;
use super::{Binder, refuse};
use crate::error::{Error, Result};
use crate::query::plan;
use crate::query::semantics::Typed;

impl Binder<'_> {
    /// Rows are equal if all their fields are, and are ordered by the first field that differs.
    pub(super) fn compare_rows(&self, left: Vec<Typed>, op: &BinaryOperator, right: Vec<Typed>) -> Result<Expr> {
        let last = comparison(op)?;
        let is_ordering = !matches!(last, Operator::Eq | Operator::NotEq);
        let is_volatile = left.iter().chain(&right).any(|field| field.expr.is_volatile());
        refuse([(is_ordering && is_volatile, "ordering rows that have a volatile field")])?;
        let mut result: Option<Expr> = None;
        for (left, right) in paired(left, right)?.rev() {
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

    /// IS NOT DISTINCT FROM, on two values or two rows.
    pub(super) fn not_distinct(&mut self, left: &ast::Expr, right: &ast::Expr, scope: &Scope) -> Result<Expr> {
        let (left, right) = fields(left).zip(fields(right)).unwrap_or_else(|| (vec![left], vec![right]));
        let mut tests = Vec::new();
        for (left, right) in paired(self.exprs(left, scope)?, self.exprs(right, scope)?)? {
            if let [left, right] = self.semantics.comparable(vec![left, right])?.as_slice() {
                tests.push(plan::same(left.expr.clone(), right.expr.clone(), &left.data_type));
            }
        }
        Ok(conjunction(tests).unwrap_or(lit(true)))
    }

    /// Whether a value, or every field of a row, passes the test.
    pub(super) fn each_field(&mut self, value: &ast::Expr, test: fn(Expr) -> Expr, scope: &Scope) -> Result<Expr> {
        let fields = self.exprs(fields(value).unwrap_or_else(|| vec![value]), scope)?;
        Ok(conjunction(fields.into_iter().map(|field| test(field.settle().expr))).unwrap_or(lit(true)))
    }
}

/// None unless the expression is a row constructor.
pub fn fields(mut expr: &ast::Expr) -> Option<Vec<&ast::Expr>> {
    while let ast::Expr::Nested(inner) = expr {
        expr = inner;
    }
    match expr {
        ast::Expr::Tuple(fields) => Some(fields.iter().collect()),
        ast::Expr::Function(ast::Function { name, args: FunctionArguments::List(list), .. })
            if name.to_string().eq_ignore_ascii_case("row") =>
        {
            list.args
                .iter()
                .map(|arg| match arg {
                    FunctionArg::Unnamed(FunctionArgExpr::Expr(field)) => Some(field),
                    _ => None,
                })
                .collect()
        }
        _ => None,
    }
}

fn paired(left: Vec<Typed>, right: Vec<Typed>) -> Result<impl DoubleEndedIterator<Item = (Typed, Typed)>> {
    if left.len() != right.len() {
        return Err(Error::syntax("unequal number of entries in row expressions"));
    }
    Ok(left.into_iter().zip(right))
}
