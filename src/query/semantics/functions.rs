//! Finds a scalar function by name. Only what a table lists exists: nothing falls through to DataFusion's meaning.

use std::sync::Arc;

use arrow::array::{Int32Array, StringViewArray};
use arrow::datatypes::DataType::{Float64, Int32, List, Struct};
use datafusion::common::ScalarValue;
use datafusion::functions::core as engine;
use datafusion::logical_expr::{Case, Expr, Operator};
use itertools::Itertools;

use super::call::{Call, Table};
use super::udf::Function;
use super::{Semantics, Typed, arrays, bytes, format, integers, json, math, regexp, sleep, system, text, time};
use crate::error::{Error, Result, SqlState};
use crate::sql::DATABASE;
use crate::types::{TEXT, UUID, timestamptz};

const TABLES: [Table; 13] = [
    GENERAL,
    VOLATILE,
    math::FUNCTIONS,
    integers::FUNCTIONS,
    text::FUNCTIONS,
    format::FUNCTIONS,
    bytes::FUNCTIONS,
    regexp::FUNCTIONS,
    time::CLOCKS,
    time::FUNCTIONS,
    arrays::FUNCTIONS,
    json::FUNCTIONS,
    system::FUNCTIONS,
];

const VERSION: &str = concat!("PostgreSQL 15.0 (Lakewire ", env!("CARGO_PKG_VERSION"), ")");

const GENERAL: Table = &[
    ("coalesce", coalesce),
    ("nullif", nullif),
    ("greatest least", extreme),
    ("get_field", get_field),
    ("num_nulls", |c| count_arguments(c, true)),
    ("num_nonnulls", |c| count_arguments(c, false)),
    ("pg_typeof", type_of),
    ("version", |c| constant(&c, Some(VERSION))),
    ("current_database current_catalog", |c| constant(&c, Some(DATABASE))),
    ("current_schema", |c| constant(&c, c.semantics.schema.as_deref())),
    ("current_user current_role user", |c| constant(&c, Some(c.semantics.user.as_str()))),
];

const VOLATILE: Table = &[
    ("random", |c| {
        let [] = c.exactly()?;
        let function = Function::new(c.name, Float64, c.semantics.zone, |a| a.map(|_| Ok(rand::random::<f64>())));
        Ok(function.volatile().call(Vec::new()))
    }),
    ("gen_random_uuid", |c| {
        let [] = c.exactly()?;
        let function = Function::new(c.name, TEXT, c.semantics.zone, |a| {
            a.collect::<StringViewArray, _>(|_| Ok(Some(uuid::Uuid::new_v4().to_string())))
        });
        c.semantics.convert(function.volatile().call(Vec::new()), &UUID)
    }),
    ("clock_timestamp", |c| {
        let [] = c.exactly()?;
        let function = Function::new(c.name, timestamptz(), c.semantics.zone, |a| {
            a.map(|_| Ok(chrono::Utc::now().timestamp_micros()))
        });
        Ok(function.volatile().call(Vec::new()))
    }),
    ("pg_sleep", sleep::call),
];

/// Whether a function can answer differently next time on the same data, because it reads the clock or is random.
pub fn is_stable_only(name: &str) -> bool {
    // With one argument, `age` counts from today.
    name == "age" || find(time::CLOCKS, name).or(find(VOLATILE, name)).is_some()
}

impl Semantics {
    pub fn function(&self, name: &str, args: Vec<Typed>) -> Result<Typed> {
        let call = self.call(name, args);
        if let Some(build) = TABLES.iter().find_map(|table| find(table, name)) {
            return build(call);
        }
        Err(match names().map(|known| (strsim::damerau_levenshtein(known, name), known)).min() {
            Some((distance, near)) if distance <= 2 && distance * 3 <= name.len() => {
                call.undefined().hint(format!("Perhaps you meant the function \"{near}\"."))
            }
            _ => call.undefined(),
        })
    }
}

pub fn names() -> impl Iterator<Item = &'static str> {
    TABLES.into_iter().flatten().flat_map(|(names, _)| names.split(' '))
}

/// The entry that has `name` among its names.
pub fn find<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|(names, _)| names.split(' ').any(|known| known == name)).map(|(_, entry)| *entry)
}

/// Brings one or more arguments to their common type.
pub fn unify(call: Call<'_>) -> Result<Call<'_>> {
    call.arg(0)?;
    let common = call.semantics.common_type(&call.args, &call.name.to_uppercase())?;
    call.converting(std::iter::repeat(&common))
}

fn extreme(call: Call) -> Result<Typed> {
    let call = unify(call)?;
    let (semantics, data_type, is_greatest) = (call.semantics, call.type_of(0)?, call.name == "greatest");
    if matches!(data_type, List(_)) {
        return semantics.pick_array(semantics.function("array", call.args)?, data_type, is_greatest);
    }
    let function = if is_greatest { engine::greatest() } else { engine::least() };
    semantics.pick_by_order(call, |call| call.engine(function))
}

fn constant(call: &Call, text: Option<&str>) -> Result<Typed> {
    let [] = call.exactly()?;
    Ok(Typed::literal(ScalarValue::Utf8View(text.map(String::from))))
}

/// The argument stays in the expression, since an aggregate in it decides how many rows the query has.
fn type_of(call: Call) -> Result<Typed> {
    let [value] = call.exactly()?;
    let name = Typed::literal(value.type_name().into());
    call.semantics.call(call.name, vec![name, value]).returning(TEXT, |a| {
        let name = a.text(0);
        Ok(Arc::new(StringViewArray::from_iter_values((0..a.rows).map(name))))
    })
}

fn count_arguments(call: Call, of_nulls: bool) -> Result<Typed> {
    call.arg(0)?;
    call.returning(Int32, move |a| {
        let count = |row: usize| {
            (0..a.arrays.len()).filter(|&i| a.arrays[i].is_null(a.position(i)(row)) == of_nulls).count() as i32
        };
        Ok(Arc::new(Int32Array::from_iter_values((0..a.rows).map(count))))
    })
}

/// A CASE, so that an argument is evaluated only in the rows that need it.
fn coalesce(call: Call) -> Result<Typed> {
    let call = unify(call)?;
    let data_type = call.type_of(0)?;
    let mut values = call.into_exprs();
    let last = values.pop();
    let arms = values.into_iter().map(|value| (Box::new(value.clone().is_not_null()), Box::new(value))).collect_vec();
    let expr = match last {
        Some(only) if arms.is_empty() => only,
        last => Expr::Case(Case::new(None, arms, last.map(Box::new))),
    };
    Ok(Typed::new(expr, data_type))
}

fn nullif(call: Call) -> Result<Typed> {
    let semantics = call.semantics;
    let (values, common) = semantics.operands("=", call.args.clone())?;
    let [value, other] = semantics.call(call.name, values).exactly()?;
    // The result is the first argument as `=` takes it, which makes `total / nullif(count, 0.0)` a numeric division.
    let is_promoted = (value.data_type.is_integer() && !common.is_integer())
        || (common.is_floating() && !value.data_type.is_floating());
    let result = if is_promoted { semantics.convert(value.clone(), &common)? } else { value.clone() };
    let is_equal = semantics.compare(value, Operator::Eq, other)?;
    let arm = (Box::new(is_equal.expr), Box::new(Typed::null_of(&result.data_type)?.expr));
    Ok(Typed::new(Expr::Case(Case::new(None, vec![arm], Some(Box::new(result.expr)))), result.data_type))
}

fn get_field(call: Call) -> Result<Typed> {
    let [value, name] = call.exactly()?;
    let (Struct(fields), Some(name)) = (&value.data_type, name.constant_text()) else { return Err(call.undefined()) };
    let Some((_, field)) = fields.find(name) else {
        let message = format!("column \"{name}\" not found in data type {}", value.type_name());
        return Err(Error::new(SqlState::UNDEFINED_COLUMN, message));
    };
    Ok(Typed::new(engine::expr_fn::get_field(value.expr.clone(), name), field.data_type().clone()))
}
