//! Calls with OVER: their partitions, their order and their frames.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::{WindowFunction, WindowFunctionDefinition, WindowFunctionParams};
use datafusion::logical_expr::{Expr, SortExpr, WindowFrame, WindowFrameBound, WindowFrameUnits};
use sqlparser::ast;

use super::call::Modifiers;
use super::scope::Scope;
use super::select::sorted;
use super::set_function::is_elapsed_time;
use super::{Binder, refuse};
use crate::error::{Error, Result, SqlState};
use crate::query::semantics::{Semantics, Typed, over_moving_frame};
use crate::sql::Name;
use crate::types::{self, INTERVAL, TIMESTAMP, Zone};

impl Binder<'_> {
    pub(super) fn window_call(
        &mut self,
        name: &str,
        args: Vec<Typed>,
        modifiers: Modifiers,
        over: &ast::WindowType,
        scope: &Scope,
    ) -> Result<Typed> {
        let is_aggregate = Semantics::is_aggregate(name);
        let skips_nulls = ["lag", "lead", "first_value", "last_value", "nth_value"].contains(&name);
        refuse([
            (modifiers.distinct, "DISTINCT in a window function"),
            (!modifiers.order_by.is_empty(), "ORDER BY inside a window function"),
            (modifiers.filter.is_some() && !is_aggregate, "FILTER on a window function that is no aggregate"),
            (modifiers.null_treatment.is_some() && !skips_nulls, "IGNORE NULLS or RESPECT NULLS on this function"),
        ])?;
        let window = match over {
            ast::WindowType::WindowSpec(window) => inherited(window.clone(), scope.windows)?,
            ast::WindowType::NamedWindow(name) => named_window(name, scope.windows)?,
        };
        let partition_by = window.partition_by.iter().map(|key| Ok(self.bound_key(key, scope)?.expr));
        let partition_by: Vec<Expr> = partition_by.collect::<Result<_>>()?;
        let (order_by, window_frame) = self.order_and_frame(&window.order_by, window.window_frame, scope)?;
        let inputs = args.iter().map(|arg| &arg.expr).chain(&partition_by).chain(order_by.iter().map(|key| &key.expr));
        if !datafusion::logical_expr::utils::find_window_exprs(inputs).is_empty() {
            return Err(Error::new(SqlState::WINDOWING_ERROR, "window function calls cannot be nested"));
        }
        let Modifiers { filter, null_treatment, .. } = modifiers;
        let params = WindowFunctionParams {
            args: Vec::new(),
            partition_by,
            order_by,
            window_frame,
            filter,
            null_treatment,
            distinct: false,
        };
        let build = |fun: WindowFunctionDefinition, args| {
            Expr::from(WindowFunction { fun, params: WindowFunctionParams { args, ..params.clone() } })
        };
        if is_aggregate {
            let start_moves = !params.window_frame.start_bound.is_unbounded();
            self.semantics.aggregate(name, args, &|function, args| {
                let function = if start_moves { over_moving_frame(function) } else { function };
                build(function.into(), args)
            })
        } else {
            self.semantics.window(name, args, &|function, args| build(function.into(), args))
        }
    }

    fn order_and_frame(
        &mut self,
        keys: &[ast::OrderByExpr],
        frame: Option<ast::WindowFrame>,
        scope: &Scope,
    ) -> Result<(Vec<SortExpr>, WindowFrame)> {
        let invalid = |message: &str| Error::new(SqlState::WINDOWING_ERROR, message);
        let mut frame = match frame {
            Some(frame) => WindowFrame::try_from(self.with_constant_offsets(frame)?)
                .map_err(|_| invalid("a window frame cannot have these bounds"))?,
            None => WindowFrame::new((!keys.is_empty()).then_some(false)),
        };
        let mut values: Vec<Typed> = keys.iter().map(|key| self.bound_key(&key.expr, scope)).collect::<Result<_>>()?;
        let is_offset = |bound: &WindowFrameBound| !bound.is_unbounded() && *bound != WindowFrameBound::CurrentRow;
        if frame.units == WindowFrameUnits::Range && (is_offset(&frame.start_bound) || is_offset(&frame.end_bound)) {
            let [value] = values.as_mut_slice() else {
                return Err(invalid("RANGE with offset PRECEDING/FOLLOWING requires exactly one ORDER BY column"));
            };
            *value = self.range_key(value.clone(), &frame)?;
        } else if frame.units == WindowFrameUnits::Range
            && values.first().is_some_and(|key| !has_ranges(&key.data_type))
        {
            // With no offsets, the two units mean the same.
            frame.units = WindowFrameUnits::Groups;
        }
        let mut order: Vec<SortExpr> =
            values.into_iter().zip(keys).map(|(value, key)| sorted(value.expr, key)).collect::<Result<_>>()?;
        frame.regularize_order_bys(&mut order).map_err(|_| invalid("GROUPS mode requires an ORDER BY clause"))?;
        Ok((order, frame))
    }

    /// The key of a RANGE with an offset, in a type that holds the offsets and the edges of every frame.
    fn range_key(&self, key: Typed, frame: &WindowFrame) -> Result<Typed> {
        let offsets = [&frame.start_bound, &frame.end_bound].into_iter().filter_map(|bound| match bound {
            WindowFrameBound::Preceding(offset) | WindowFrameBound::Following(offset) => offset.try_as_str().flatten(),
            WindowFrameBound::CurrentRow => None,
        });
        match &key.data_type {
            DataType::Int16 | DataType::Int32 => self.semantics.convert(key, &DataType::Int64),
            DataType::Int64 => self.semantics.convert(key, &DataType::Decimal128(20, 0)),
            DataType::Decimal128(..) => {
                let values: Vec<Typed> = offsets.map(Typed::string).chain([key.clone()]).collect();
                self.semantics.convert(key, &self.semantics.common_type(&values, "RANGE")?)
            }
            DataType::Date32 => self.semantics.convert(key, &TIMESTAMP),
            DataType::Timestamp(_, Some(_)) if self.semantics.zone != Zone::UTC => {
                for offset in offsets {
                    if !is_elapsed_time(&self.semantics.convert(Typed::string(offset), &INTERVAL)?) {
                        return Err(Error::unsupported("RANGE with days or months on a timestamptz outside UTC")
                            .hint("Order by the value cast to timestamp, or give the offset in hours."));
                    }
                }
                Ok(key)
            }
            DataType::Timestamp(..) | DataType::Float32 | DataType::Float64 => Ok(key),
            other => Err(Error::unsupported(format!("RANGE with an offset on {}", types::name(other)))),
        }
    }

    /// The engine reads only literals as the offsets of a frame.
    fn with_constant_offsets(&mut self, mut frame: ast::WindowFrame) -> Result<ast::WindowFrame> {
        for bound in std::iter::once(&mut frame.start_bound).chain(&mut frame.end_bound) {
            if let ast::WindowFrameBound::Preceding(Some(offset)) | ast::WindowFrameBound::Following(Some(offset)) =
                bound
                && frame.units != ast::WindowFrameUnits::Range
            {
                let count = match self.evaluate(offset, Some(&DataType::Int64))? {
                    ScalarValue::Int64(Some(count @ 0..)) => count,
                    ScalarValue::Int64(None) if self.environment.is_describing() => 0,
                    _ => {
                        let message = "a frame offset must not be null or negative";
                        return Err(Error::new(SqlState::INVALID_PRECEDING_OR_FOLLOWING_SIZE, message));
                    }
                };
                **offset = ast::Expr::value(ast::Value::Number(count.to_string(), false));
            }
        }
        Ok(frame)
    }
}

/// Whether the engine takes a RANGE frame over this type.
fn has_ranges(key: &DataType) -> bool {
    key.is_numeric()
        || matches!(key, DataType::Utf8View | DataType::Boolean | DataType::Date32 | DataType::Timestamp(..))
}

fn named_window(name: &ast::Ident, defined: &[ast::NamedWindowDefinition]) -> Result<ast::WindowSpec> {
    let name = Name::from(name);
    let Some(index) = defined.iter().position(|window| Name::from(&window.0).text == name.text) else {
        return Err(Error::new(SqlState::UNDEFINED_OBJECT, format!("window \"{name}\" does not exist")));
    };
    match &defined[index].1 {
        ast::NamedWindowExpr::NamedWindow(other) => named_window(other, &defined[..index]),
        ast::NamedWindowExpr::WindowSpec(window) => inherited(window.clone(), &defined[..index]),
    }
}

/// A window may add an order and a frame to a named one, and change nothing else.
fn inherited(mut window: ast::WindowSpec, defined: &[ast::NamedWindowDefinition]) -> Result<ast::WindowSpec> {
    let Some(name) = window.window_name.take() else { return Ok(window) };
    let base = named_window(&name, defined)?;
    let reorders = !window.order_by.is_empty() && !base.order_by.is_empty();
    if !window.partition_by.is_empty() || reorders || base.window_frame.is_some() {
        return Err(Error::new(SqlState::WINDOWING_ERROR, format!("cannot override the clauses of window \"{name}\"")));
    }
    window.partition_by = base.partition_by;
    window.order_by.extend(base.order_by);
    Ok(window)
}
