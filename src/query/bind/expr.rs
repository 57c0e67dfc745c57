//! Expressions: walks their syntax and hands each operation to `semantics` to be typed.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Case, Expr};
use sqlparser::ast::{self, AccessExpr, CastKind, CeilFloorKind, Subscript, UnaryOperator, Value};

use super::scope::Scope;
use super::{Binder, call};
use crate::error::{Error, Result, SqlState};
use crate::query::semantics::Typed;
use crate::sql::Name;
use crate::types;

impl Binder<'_> {
    #[recursive::recursive]
    pub(super) fn expr(&mut self, expr: &ast::Expr, scope: &Scope) -> Result<Typed> {
        match expr {
            ast::Expr::Identifier(name) => self.column_or_keyword(name, scope),
            ast::Expr::CompoundIdentifier(parts) => self.column_or_field(parts, scope),
            ast::Expr::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain, scope),
            ast::Expr::Value(value) => self.literal(&value.value),
            ast::Expr::Nested(inner) => self.expr(inner, scope),
            ast::Expr::BinaryOp { left, op, right } => self.binary(left, op, right, scope),
            ast::Expr::UnaryOp { op, expr } => match (op, expr.as_ref()) {
                // The sign belongs to the literal, or the smallest integer would be a bigint.
                (
                    UnaryOperator::Minus,
                    ast::Expr::Value(ast::ValueWithSpan { value: Value::Number(digits, _), .. }),
                ) => Typed::number(&format!("-{digits}")),
                _ => self.semantics.unary(op, self.expr(expr, scope)?),
            },
            ast::Expr::Cast { kind, expr, data_type, array: false, format: None } => {
                let value = match (expr.as_ref(), types::from_sql(data_type).map(|declared| declared.data_type)) {
                    (ast::Expr::Array(array), Ok(to)) if array.elem.is_empty() => {
                        self.semantics.convert(Typed::string("{}"), &to)?
                    }
                    (_, Ok(to))
                        if types::is_reference(&to) && matches!(kind, CastKind::Cast | CastKind::DoubleColon) =>
                    {
                        let value = self.expr(expr, scope)?;
                        return self.cast_to_reference(value, &to);
                    }
                    _ => self.expr(expr, scope)?,
                };
                self.semantics.cast(value, data_type, matches!(kind, CastKind::TryCast | CastKind::SafeCast))
            }
            ast::Expr::TypedString(typed) => {
                self.semantics.cast(self.literal(&typed.value.value)?, &typed.data_type, false)
            }
            ast::Expr::Interval(interval) => self.interval(interval, scope),
            ast::Expr::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref(), scope)
            }
            ast::Expr::Function(function) => self.call(function, scope),
            ast::Expr::Subquery(query) => self.scalar_subquery(query, scope),
            ast::Expr::Collate { expr, collation } => {
                let name = super::select_list::parts(collation).pop().map(|name| name.text).unwrap_or_default();
                if !["C", "POSIX", "default", "ucs_basic"].contains(&name.as_str()) {
                    return Err(Error::unsupported(format!("collation \"{name}\"")).hint("Text sorts as in \"C\"."));
                }
                self.expr(expr, scope)
            }
            _ => match self.function_syntax(expr, scope)? {
                Some(value) => Ok(value),
                None => Ok(Typed::new(self.predicate(expr, scope)?, DataType::Boolean)),
            },
        }
    }

    pub(super) fn exprs<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e ast::Expr>,
        scope: &Scope,
    ) -> Result<Vec<Typed>> {
        exprs.into_iter().map(|expr| self.expr(expr, scope)).collect()
    }

    pub(super) fn condition(&mut self, expr: &ast::Expr, scope: &Scope, clause: &str) -> Result<Expr> {
        self.semantics.condition(self.expr(expr, scope)?, clause)
    }

    fn literal(&self, value: &Value) -> Result<Typed> {
        Ok(match value {
            Value::Number(digits, _) => Typed::number(digits)?,
            Value::SingleQuotedString(text)
            | Value::EscapedStringLiteral(text)
            | Value::UnicodeStringLiteral(text)
            | Value::NationalStringLiteral(text) => Typed::string(text),
            Value::DollarQuotedString(text) => Typed::string(&text.value),
            Value::Boolean(value) => Typed::literal(ScalarValue::from(*value)),
            Value::Null => Typed::null(),
            Value::Placeholder(name) => self.environment.parameters.get(name)?,
            other => return Err(Error::unsupported(format!("the literal {other}"))),
        })
    }

    fn column_or_keyword(&mut self, name: &ast::Ident, scope: &Scope) -> Result<Typed> {
        let folded = Name::from(name);
        match folded.text.as_str() {
            "default" if !folded.quoted => Err(Error::syntax("DEFAULT is not allowed in this context")),
            "current_schema" | "current_role" if !folded.quoted => self.function(&folded.text, Vec::new()),
            _ => Ok(self.reference(std::slice::from_ref(name), scope)?.value),
        }
    }

    /// `a.b` is a table's column or, if there is no table `a`, a field of the column `a`.
    fn column_or_field(&mut self, parts: &[ast::Ident], scope: &Scope) -> Result<Typed> {
        match self.reference(parts, scope) {
            Ok(column) => Ok(column.value),
            Err(error) if *error.code() == SqlState::UNDEFINED_TABLE => {
                let Some((field, rest)) = parts.split_last() else { return Err(error) };
                match self.column_or_field(rest, scope) {
                    Ok(value) if matches!(value.data_type, DataType::Struct(_)) => self.field(value, field),
                    _ => Err(error),
                }
            }
            Err(error) => Err(error),
        }
    }

    fn field(&mut self, value: Typed, field: &ast::Ident) -> Result<Typed> {
        let mut name = Name::from(field);
        if let DataType::Struct(fields) = &value.data_type {
            let index = crate::query::names::column(&name, fields.iter().map(|field| field.name().as_str()))?;
            name.text = fields[index].name().clone();
        }
        self.function("get_field", vec![value, Typed::string(&name.text)])
    }

    fn access(&mut self, root: &ast::Expr, mut chain: &[AccessExpr], scope: &Scope) -> Result<Typed> {
        let mut value = match root {
            ast::Expr::Identifier(first) => {
                let mut parts = vec![first.clone()];
                while let [AccessExpr::Dot(ast::Expr::Identifier(part)), rest @ ..] = chain {
                    parts.push(part.clone());
                    chain = rest;
                }
                self.column_or_field(&parts, scope)?
            }
            _ => self.expr(root, scope)?,
        };
        for access in chain {
            value = match access {
                AccessExpr::Dot(ast::Expr::Identifier(field)) => self.field(value, field)?,
                AccessExpr::Subscript(Subscript::Index { index }) => {
                    let index = self.expr(index, scope)?;
                    self.function("array_element", vec![value, index])?
                }
                AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride: None }) => {
                    let mut args = vec![value];
                    for (bound, open) in [(lower_bound, 0), (upper_bound, i32::MAX)] {
                        args.push(match bound {
                            Some(bound) => self.expr(bound, scope)?,
                            None => Typed::literal(ScalarValue::Int32(Some(open))),
                        });
                    }
                    self.function("array_slice", args)?
                }
                other => return Err(Error::unsupported(format!("the subscript {other}"))),
            };
        }
        Ok(value)
    }

    fn interval(&mut self, interval: &ast::Interval, scope: &Scope) -> Result<Typed> {
        let value = match (&interval.leading_field, &interval.last_field, interval.value.as_ref()) {
            (None, None, value) => self.expr(value, scope)?,
            (Some(unit), None, ast::Expr::Value(count))
                if let Value::SingleQuotedString(count) | Value::Number(count, _) = &count.value
                    && count.trim().parse::<i64>().is_ok() =>
            {
                Typed::string(&format!("{count} {unit}"))
            }
            _ => {
                return Err(Error::unsupported(interval).hint("Put the units in the string: INTERVAL '1 day 2 hours'."));
            }
        };
        self.semantics.convert(value, &types::INTERVAL)
    }

    fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        arms: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
        scope: &Scope,
    ) -> Result<Typed> {
        let (operand, tests) = match operand {
            Some(operand) => {
                let values =
                    self.exprs(std::iter::once(operand).chain(arms.iter().map(|arm| &arm.condition)), scope)?;
                let mut values = self.semantics.comparable(values)?;
                let operand = values.remove(0);
                let values = values.into_iter().map(|value| value.expr);
                match operand.data_type {
                    // The engine's look-up table for such constants panics.
                    DataType::FixedSizeBinary(_) => {
                        (None, values.map(|value| operand.expr.clone().eq(value)).collect())
                    }
                    _ => (Some(Box::new(operand.expr)), values.collect()),
                }
            }
            None => {
                let tests = arms.iter().map(|arm| self.condition(&arm.condition, scope, "CASE/WHEN"));
                (None, tests.collect::<Result<Vec<_>>>()?)
            }
        };
        let results = self.exprs(arms.iter().map(|arm| &arm.result).chain(otherwise), scope)?;
        let data_type = self.semantics.common_type(&results, "CASE")?;
        let convert = |result| Ok(Box::new(self.semantics.convert(result, &data_type)?.expr));
        let mut results: Vec<_> = results.into_iter().map(convert).collect::<Result<_>>()?;
        let otherwise = otherwise.and_then(|_| results.pop());
        let arms = tests.into_iter().map(Box::new).zip(results).collect();
        Ok(Typed::new(Expr::Case(Case::new(operand, arms, otherwise)), data_type))
    }

    /// The functions that SQL spells with keywords, as plain calls.
    fn function_syntax(&mut self, expr: &ast::Expr, scope: &Scope) -> Result<Option<Typed>> {
        let whole = CeilFloorKind::DateTimeField(ast::DateTimeField::NoDateTime);
        let (name, args): (&str, Vec<&ast::Expr>) = match expr {
            ast::Expr::Extract { field, expr, .. } => {
                let field = Typed::string(field.to_string().to_lowercase().trim_matches(['\'', '"']));
                let value = self.expr(expr, scope)?;
                return self.function("extract", vec![field, value]).map(Some);
            }
            ast::Expr::Substring { expr, substring_from: None, substring_for: Some(count), .. } => {
                let mut args = self.exprs([expr.as_ref(), count], scope)?;
                args.insert(1, Typed::number("1")?);
                return self.function("substring", args).map(Some);
            }
            ast::Expr::Substring { expr, substring_from, substring_for, .. } => (
                "substring",
                [Some(expr), substring_from.as_ref(), substring_for.as_ref()]
                    .into_iter()
                    .flatten()
                    .map(AsRef::as_ref)
                    .collect(),
            ),
            ast::Expr::Trim { trim_where, trim_what, expr, trim_characters } => {
                let characters = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                (call::trim_function(trim_where.as_ref()), std::iter::once(expr.as_ref()).chain(characters).collect())
            }
            ast::Expr::Overlay { expr, overlay_what, overlay_from, overlay_for } => (
                "overlay",
                [expr, overlay_what, overlay_from].into_iter().chain(overlay_for).map(AsRef::as_ref).collect(),
            ),
            ast::Expr::AtTimeZone { timestamp, time_zone } => ("timezone", vec![time_zone, timestamp]),
            ast::Expr::Position { expr, r#in } => ("strpos", vec![r#in, expr]),
            ast::Expr::Ceil { expr, field } if *field == whole => ("ceil", vec![expr]),
            ast::Expr::Floor { expr, field } if *field == whole => ("floor", vec![expr]),
            ast::Expr::Array(array) => ("array", array.elem.iter().collect()),
            _ => return Ok(None),
        };
        let args = self.exprs(args, scope)?;
        self.function(name, args).map(Some)
    }
}
