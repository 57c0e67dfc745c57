//! Calls of scalar, aggregate and window functions.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::grouping::grouping_udaf;
use datafusion::logical_expr::expr::{
    AggregateFunction, NullTreatment, Unnest, WindowFunction, WindowFunctionDefinition, WindowFunctionParams,
};
use datafusion::logical_expr::{AggregateUDF, Expr, SortExpr, WindowFrame, WindowFrameBound, WindowFrameUnits};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments};

use super::grouping::refuse_calls;
use super::scope::Scope;
use super::select::sorted;
use super::select_list::parts;
use super::set_function::{element_type, returns_set};
use super::{Binder, refuse};
use crate::error::{Error, Result, SqlState};
use crate::query::semantics::{Semantics, Typed};
use crate::sql::Name;

/// What may stand in and around a call's parentheses, beside its arguments.
#[derive(Default)]
struct Modifiers {
    distinct: bool,
    filter: Option<Box<Expr>>,
    order_by: Vec<SortExpr>,
    null_treatment: Option<NullTreatment>,
}

impl Binder<'_> {
    pub(super) fn call(&mut self, call: &ast::Function, scope: &Scope) -> Result<Typed> {
        let name = match parts(&call.name).as_slice() {
            [name] => name.text.clone(),
            [schema, name] if schema.text == schema_of(&name.text) => name.text.clone(),
            _ => {
                return Err(Error::new(SqlState::UNDEFINED_FUNCTION, format!("function {} does not exist", call.name)));
            }
        };
        refuse([(call.parameters != FunctionArguments::None, "a call with two argument lists")])?;
        let (args, clauses) = match &call.args {
            FunctionArguments::None => (&[][..], &[][..]),
            FunctionArguments::List(list) => (list.args.as_slice(), list.clauses.as_slice()),
            FunctionArguments::Subquery(query) if name == "array" => return self.array_subquery(query, scope),
            FunctionArguments::Subquery(_) => return Err(Error::syntax("a subquery as an argument needs parentheses")),
        };
        let mut args = match args {
            [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] if name == "count" => Vec::new(),
            _ => self.arguments(args, scope)?,
        };
        let modifiers = self.modifiers(call, clauses, scope)?;
        if let [key] = call.within_group.as_slice() {
            let is_ordered_set = ["percentile_cont", "percentile_disc", "mode"].contains(&name.as_str());
            refuse([(!is_ordered_set || key.options.asc == Some(false), "this use of WITHIN GROUP")])?;
            args.insert(0, self.expr(&key.expr, scope)?);
        }
        refuse([(call.within_group.len() > 1, "WITHIN GROUP with several keys")])?;

        if let Some(over) = &call.over {
            return self.window_call(&name, args, modifiers, over, scope);
        }
        if Semantics::is_aggregate(&name) || name == "grouping" {
            return self.aggregate_call(&name, args, &modifiers);
        }
        if modifiers.distinct || modifiers.filter.is_some() || !modifiers.order_by.is_empty() {
            return Err(Error::new(SqlState::WRONG_OBJECT_TYPE, format!("{name} is not an aggregate function")));
        }
        refuse([(modifiers.null_treatment.is_some(), "IGNORE NULLS or RESPECT NULLS without OVER")])?;
        if !returns_set(&name) {
            return self.function(&name, args);
        }
        let array = self.set_as_array(&name, args)?;
        let data_type = element_type(&array)?;
        Ok(Typed::new(Expr::Unnest(Unnest::new(array.expr)), data_type))
    }

    pub(super) fn arguments(&mut self, args: &[FunctionArg], scope: &Scope) -> Result<Vec<Typed>> {
        let argument = |arg: &FunctionArg| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => self.expr(expr, scope),
            other => Err(Error::unsupported(format!("the argument {other}"))),
        };
        args.iter().map(argument).collect()
    }

    fn modifiers(
        &mut self,
        call: &ast::Function,
        clauses: &[FunctionArgumentClause],
        scope: &Scope,
    ) -> Result<Modifiers> {
        let mut modifiers = Modifiers { null_treatment: call.null_treatment.map(Into::into), ..Modifiers::default() };
        if let FunctionArguments::List(list) = &call.args {
            modifiers.distinct = list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
        }
        if let Some(filter) = &call.filter {
            modifiers.filter = Some(Box::new(self.condition(filter, scope, "FILTER")?));
        }
        for clause in clauses {
            match clause {
                FunctionArgumentClause::OrderBy(keys) => modifiers.order_by = self.sort_keys(keys, scope)?,
                FunctionArgumentClause::IgnoreOrRespectNulls(nulls) => modifiers.null_treatment = Some((*nulls).into()),
                other => return Err(Error::unsupported(format!("{other} in a call"))),
            }
        }
        Ok(modifiers)
    }

    fn sort_keys(&mut self, keys: &[ast::OrderByExpr], scope: &Scope) -> Result<Vec<SortExpr>> {
        keys.iter().map(|key| sorted(self.bound_key(&key.expr, scope)?.expr, key)).collect()
    }

    fn bound_key(&mut self, key: &ast::Expr, scope: &Scope) -> Result<Typed> {
        let value = self.expr(key, scope)?.settle();
        self.semantics.key(value)
    }

    fn aggregate_call(&mut self, name: &str, mut args: Vec<Typed>, modifiers: &Modifiers) -> Result<Typed> {
        let ignores_repeats = ["min", "max", "bit_and", "bit_or", "bool_and", "bool_or", "every"].contains(&name);
        let distinct = modifiers.distinct && !ignores_repeats;
        if distinct {
            args = args.into_iter().map(|arg| self.semantics.key(arg.settle())).collect::<Result<_>>()?;
        }
        refuse([(modifiers.null_treatment.is_some(), "IGNORE NULLS or RESPECT NULLS on an aggregate")])?;
        let keys = modifiers.order_by.iter().map(|key| &key.expr);
        let inputs: Vec<&Expr> =
            args.iter().map(|arg| &arg.expr).chain(modifiers.filter.as_deref()).chain(keys).collect();
        inputs.iter().try_for_each(|input| refuse_calls(input, "an aggregate function"))?;
        let only_outer = inputs.iter().any(|e| e.contains_outer()) && !inputs.iter().any(|e| e.any_column_refs());
        refuse([(only_outer, "an aggregate over only an enclosing query's columns")])?;
        let build = |function: Arc<AggregateUDF>, args| {
            let Modifiers { filter, order_by, .. } = modifiers;
            Expr::AggregateFunction(AggregateFunction::new_udf(
                function,
                args,
                distinct,
                filter.clone(),
                order_by.clone(),
                None,
            ))
        };
        if name == "grouping" {
            return Ok(Typed::new(
                build(grouping_udaf(), args.into_iter().map(|arg| arg.expr).collect()),
                DataType::Int32,
            ));
        }
        self.semantics.aggregate(name, args, &build)
    }

    fn window_call(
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
            self.semantics.aggregate(name, args, &|function, args| build(function.into(), args))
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
            *value = self.range_key(value.clone())?;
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

    /// The key of a RANGE with an offset. An integer is widened, or a frame at the edge of its type would be wrong.
    fn range_key(&self, key: Typed) -> Result<Typed> {
        match &key.data_type {
            DataType::Int16 | DataType::Int32 => self.semantics.convert(key, &DataType::Int64),
            DataType::Int64 => self.semantics.convert(key, &DataType::Decimal128(20, 0)),
            DataType::Date32 | DataType::Timestamp(..) => Ok(key),
            other if other.is_numeric() => Ok(key),
            other => Err(Error::unsupported(format!("RANGE with an offset on {}", crate::types::name(other)))),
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

/// `information_schema` has a few functions of its own, whose names start alike.
fn schema_of(function: &str) -> &'static str {
    if function.starts_with("_pg_") { "information_schema" } else { "pg_catalog" }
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

pub fn trim_function(side: Option<&ast::TrimWhereField>) -> &'static str {
    match side {
        Some(ast::TrimWhereField::Leading) => "ltrim",
        Some(ast::TrimWhereField::Trailing) => "rtrim",
        Some(ast::TrimWhereField::Both) | None => "btrim",
    }
}
