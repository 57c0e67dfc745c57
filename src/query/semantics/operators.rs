//! Finds the meaning of an operator from the types of its operands.

use arrow::datatypes::DataType::{Boolean, Date32, Decimal128, Float32, Float64, Interval, List, Time64, Timestamp};
use datafusion::logical_expr::{Expr, Like, Operator, binary_expr};
use sqlparser::ast::{BinaryOperator, UnaryOperator};

use super::cast::operand_type;
use super::{Semantics, Typed, arrays, calendar, decimal, math, regexp, text, time};
use crate::error::{Error, Result, SqlState};
use crate::types::{INTERVAL, TEXT};

#[derive(Clone, Copy, PartialEq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Semantics {
    pub fn binary(&self, left: Typed, op: &BinaryOperator, right: Typed) -> Result<Typed> {
        use BinaryOperator as Op;

        if let Some(result) = self.json_operator(&left, op, &right) {
            return result;
        }
        let name = op.to_string();
        let call = |left: Typed, right: Typed| self.call(&name, vec![left, right]);
        let is_list = |value: &Typed| matches!(value.data_type, List(_));
        match op {
            Op::And | Op::Or => {
                let op = if *op == Op::And { Operator::And } else { Operator::Or };
                Ok(Typed::new(binary_expr(self.condition(left, &name)?, op, self.condition(right, &name)?), Boolean))
            }
            Op::Eq => self.compare(left, Operator::Eq, right),
            Op::NotEq => self.compare(left, Operator::NotEq, right),
            Op::Lt => self.compare(left, Operator::Lt, right),
            Op::LtEq => self.compare(left, Operator::LtEq, right),
            Op::Gt => self.compare(left, Operator::Gt, right),
            Op::GtEq => self.compare(left, Operator::GtEq, right),
            Op::Plus => self.arithmetic(left, Arithmetic::Add, right),
            Op::Minus => self.arithmetic(left, Arithmetic::Subtract, right),
            Op::Multiply => self.arithmetic(left, Arithmetic::Multiply, right),
            Op::Divide => self.arithmetic(left, Arithmetic::Divide, right),
            Op::Modulo => self.arithmetic(left, Arithmetic::Remainder, right),
            Op::PGExp => math::power(call(left, right)),
            Op::BitwiseAnd | Op::BitwiseOr | Op::PGBitwiseXor => math::bitwise(call(left, right)),
            Op::PGBitwiseShiftLeft | Op::PGBitwiseShiftRight => math::shift(call(left, right)),
            Op::StringConcat if is_list(&left) || is_list(&right) => arrays::concatenate(call(left, right)),
            Op::StringConcat => text::concatenate(call(left, right)),
            Op::PGStartsWith => self.function("starts_with", vec![left, right]),
            Op::PGRegexMatch | Op::PGRegexIMatch | Op::PGRegexNotMatch | Op::PGRegexNotIMatch => {
                let flags = if name.ends_with('*') { "i" } else { "" };
                let matches = regexp::is_match(call(left, right).or_default(2, flags))?;
                if name.starts_with('!') { self.unary(&UnaryOperator::Not, matches) } else { Ok(matches) }
            }
            Op::PGLikeMatch | Op::PGILikeMatch | Op::PGNotLikeMatch | Op::PGNotILikeMatch => {
                let [value, pattern] = call(left, right).taking(&[TEXT, TEXT])?.exactly()?;
                // PostgreSQL compares in lower case. The engine's own case folding matches more letters than that.
                let fold =
                    |text: Typed| if name.ends_with('*') { self.function("lower", vec![text]) } else { Ok(text) };
                let (value, pattern) = (Box::new(fold(value)?.expr), Box::new(fold(pattern)?.expr));
                let like = Like::new(name.starts_with('!'), value, pattern, None, false);
                Ok(Typed::new(Expr::Like(like), Boolean))
            }
            Op::AtArrow | Op::PGOverlap => arrays::contains(call(left, right), *op == Op::AtArrow),
            Op::ArrowAt => self.binary(right, &Op::AtArrow, left),
            _ => Err(Error::unsupported(format_args!("operator {name}"))),
        }
    }

    pub fn unary(&self, op: &UnaryOperator, value: Typed) -> Result<Typed> {
        match op {
            UnaryOperator::Not => Ok(Typed::new(Expr::Not(Box::new(self.condition(value, "NOT")?)), Boolean)),
            UnaryOperator::Plus if value.data_type.is_numeric() => Ok(value),
            UnaryOperator::Minus if value.data_type == INTERVAL => {
                self.call("-", vec![value]).returning(INTERVAL, |a| a.map1(calendar::negate))
            }
            UnaryOperator::Minus => math::negate(self.call("-", vec![value])),
            UnaryOperator::BitwiseNot if value.data_type.is_integer() => {
                let all_ones = self.convert(Typed::string("-1"), &value.data_type)?;
                self.binary(value, &BinaryOperator::PGBitwiseXor, all_ones)
            }
            UnaryOperator::PGAbs => self.function("abs", vec![value]),
            UnaryOperator::PGSquareRoot => self.function("sqrt", vec![value]),
            UnaryOperator::PGCubeRoot => self.function("cbrt", vec![value]),
            _ => Err(self.call(&op.to_string(), vec![value]).undefined()),
        }
    }

    pub(super) fn arithmetic(&self, left: Typed, op: Arithmetic, right: Typed) -> Result<Typed> {
        let name = op.symbol();
        if left.is_untyped() && right.is_untyped() {
            let message = format!("operator is not unique: unknown {name} unknown");
            return Err(Error::new(SqlState::AMBIGUOUS_FUNCTION, message).hint("Add explicit type casts."));
        }
        let partner = |other: &Typed| match (&other.data_type, op) {
            (Timestamp(..) | Time64(_), Arithmetic::Add) => INTERVAL,
            (Interval(_), Arithmetic::Multiply | Arithmetic::Divide) => Float64,
            (same, _) => same.clone(),
        };
        let left = self.resolve(left, &partner(&right))?;
        let right = self.resolve(right, &partner(&left))?;
        let common = operand_type(&left.data_type, &right.data_type);
        let call = self.call(name, vec![left, right]);
        match common {
            Some(Decimal128(..)) => decimal::arithmetic(call, op),
            Some(Float64) => math::float_arithmetic(call, op),
            // Double precision has digits enough that rounding twice gives the same real as rounding once.
            Some(Float32) => self.convert(math::float_arithmetic(call, op)?, &Float32),
            Some(common) if common.is_integer() => math::integer_arithmetic(call, op, common),
            Some(common @ (Date32 | Timestamp(..) | Time64(_))) if op == Arithmetic::Subtract => {
                time::difference(call, common)
            }
            _ => time::arithmetic(call, op),
        }
    }
}

impl Arithmetic {
    fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
        }
    }
}
