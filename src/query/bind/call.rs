//! Calls of scalar, aggregate and window functions.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::functions_aggregate::grouping::grouping_udaf;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment, Unnest};
use datafusion::logical_expr::{AggregateUDF, Expr, SortExpr};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments};

use super::grouping::refuse_calls;
use super::scope::Scope;
use super::select::sorted;
use super::select_list::parts;
use super::set_function::{element_type, returns_set};
use super::{Binder, refuse};
use crate::error::{Error, Result, SqlState};
use crate::query::semantics::{Semantics, Typed};
use crate::types::{INTERVAL, JSONB, list_of};

/// What may stand in and around a call's parentheses, beside its arguments.
#[derive(Default)]
pub struct Modifiers {
    pub distinct: bool,
    pub filter: Option<Box<Expr>>,
    pub order_by: Vec<SortExpr>,
    pub null_treatment: Option<NullTreatment>,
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

    pub(super) fn bound_key(&mut self, key: &ast::Expr, scope: &Scope) -> Result<Typed> {
        let value = self.expr(key, scope)?.settle();
        self.semantics.key(value)
    }

    fn aggregate_call(&mut self, name: &str, mut args: Vec<Typed>, modifiers: &Modifiers) -> Result<Typed> {
        let ignores_repeats = ["min", "max", "bit_and", "bit_or", "bool_and", "bool_or", "every"].contains(&name);
        let distinct = modifiers.distinct && !ignores_repeats;
        if distinct {
            args = args.into_iter().map(|arg| self.distinct_argument(name, arg.settle())).collect::<Result<_>>()?;
        }
        let mut order_by = modifiers.order_by.clone();
        // PostgreSQL finds the distinct values by sorting them, and reports rely on that order.
        if let Some(value) = args.first().filter(|value| !value.data_type.is_nested() && value.expr.any_column_refs())
            && distinct
            && order_by.is_empty()
            && ["array_agg", "string_agg", "json_agg", "jsonb_agg"].contains(&name)
        {
            order_by.push(value.expr.clone().sort(true, false));
        }
        refuse([(modifiers.null_treatment.is_some(), "IGNORE NULLS or RESPECT NULLS on an aggregate")])?;
        let keys = modifiers.order_by.iter().map(|key| &key.expr);
        let inputs: Vec<&Expr> =
            args.iter().map(|arg| &arg.expr).chain(modifiers.filter.as_deref()).chain(keys).collect();
        inputs.iter().try_for_each(|input| refuse_calls(input, "an aggregate function"))?;
        let only_outer = inputs.iter().any(|e| e.contains_outer()) && !inputs.iter().any(|e| e.any_column_refs());
        refuse([(only_outer, "an aggregate over only an enclosing query's columns")])?;
        let build = |function: Arc<AggregateUDF>, args| {
            Expr::AggregateFunction(AggregateFunction::new_udf(
                function,
                args,
                distinct,
                modifiers.filter.clone(),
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

    /// What an aggregate takes under DISTINCT. The key of an interval or of `jsonb` must not reach the result.
    fn distinct_argument(&self, name: &str, value: Typed) -> Result<Typed> {
        let has_intervals = value.data_type == INTERVAL || value.data_type == list_of(INTERVAL);
        let takes_pairs =
            name.ends_with("_object_agg") || ["corr", "covar_", "regr_"].iter().any(|of| name.starts_with(of));
        match name {
            _ if takes_pairs => Err(Error::unsupported(format!("{name} with DISTINCT"))),
            "array_agg" | "json_agg" | "jsonb_agg" if has_intervals => {
                Err(Error::unsupported(format!("{name} of DISTINCT intervals"))
                    .hint("Use SELECT DISTINCT in a subquery."))
            }
            "sum" | "avg" if has_intervals => Ok(value),
            _ if value.data_type == JSONB => Ok(value),
            _ => self.semantics.key(value),
        }
    }
}

/// `information_schema` has a few functions of its own, whose names start alike.
fn schema_of(function: &str) -> &'static str {
    if function.starts_with("_pg_") { "information_schema" } else { "pg_catalog" }
}

pub fn trim_function(side: Option<&ast::TrimWhereField>) -> &'static str {
    match side {
        Some(ast::TrimWhereField::Leading) => "ltrim",
        Some(ast::TrimWhereField::Trailing) => "rtrim",
        Some(ast::TrimWhereField::Both) | None => "btrim",
    }
}
