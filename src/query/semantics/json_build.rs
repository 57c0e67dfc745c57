//! Builds JSON from SQL values, in one row or over many. `json` shows its spacing, so that is PostgreSQL's too.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use itertools::Itertools;

use super::read::text_lists;
use super::{invalid, is_json, named_type, on_text};
use crate::error::{Error, Result};
use crate::query::semantics::aggregates::Build;
use crate::query::semantics::arguments::Arguments;
use crate::query::semantics::call::Call;
use crate::query::semantics::{Typed, arrays};
use crate::types::{self, JSON, Json, TEXT, list_of};

pub fn value(call: Call) -> Result<Typed> {
    let [_] = call.exactly()?;
    from_values(call, |a| Ok(a.arrays[0].clone()))
}

pub fn array(call: Call) -> Result<Typed> {
    from_values(call, |a| {
        let values = (0..a.arrays.len()).map(|argument| a.nullable_text(argument)).collect_vec();
        let array = |row: usize| Json::Array(values.iter().map(|value| value(row).unwrap_or("null")).collect());
        Ok(Arc::new(StringViewArray::from_iter_values((0..a.rows).map(|row| array(row).to_string()))))
    })
}

pub fn object(call: Call) -> Result<Typed> {
    if !call.args.len().is_multiple_of(2) {
        return Err(invalid("argument list must have even number of elements")
            .hint(format!("The arguments of {}() must consist of alternating keys and values.", call.name)));
    }
    call.args.iter().step_by(2).try_for_each(check_key)?;
    from_values(call, |a| {
        let values = (0..a.arrays.len()).map(|argument| a.nullable_text(argument)).collect_vec();
        a.write_unless(None, |row, out| {
            let members = values.iter().map(|value| value(row)).tuples::<(_, _)>();
            let members: Option<Vec<String>> = members.map(|(key, value)| member(key, value)).collect();
            out.extend(["{", members.ok_or_else(null_key)?.join(", ").as_str(), "}"]);
            Ok(())
        })
    })
}

pub fn gather_array(mut call: Call<'_>, build: Build<'_>) -> Result<Typed> {
    let [value] = call.exactly()?;
    let (returns, is_nested) = (named_type(&call), value.data_type.is_nested());
    call.args = vec![gathered(value, build)];
    on_text(call, returns, move |a| {
        let (values, items) = arrays::lists(a, 0);
        let values = types::to_json(values, a.zone)?;
        let values = values.as_string_view();
        a.write(|row, out| {
            out.push('[');
            for (position, item) in items(row).enumerate() {
                if position > 0 {
                    out.push_str(if is_nested && values.is_valid(item) { ", \n " } else { ", " });
                }
                out.push_str(if values.is_valid(item) { values.value(item) } else { "null" });
            }
            out.push(']');
            Ok(())
        })
    })
}

/// A NULL key fails only once it is gathered, since a FILTER may yet leave its row out.
pub fn gather_object(mut call: Call<'_>, build: Build<'_>) -> Result<Typed> {
    let [key, value] = call.exactly()?;
    check_key(&key)?;
    let members = call.semantics.call("json_member", vec![key, value]).returning(TEXT, |a| {
        let a = as_json(a)?;
        let (key, value) = (a.nullable_text(0), a.nullable_text(1));
        let members: StringViewArray = (0..a.rows).map(|row| member(key(row), value(row))).collect();
        Ok(Arc::new(members))
    })?;
    let returns = named_type(&call);
    call.args = vec![gathered(members, build)];
    on_text(call, returns, |a| {
        let members = text_lists(a, 0);
        a.write(|row, out| {
            let members: Option<Vec<&str>> = members(row).into_iter().collect();
            out.extend(["{ ", members.ok_or_else(null_key)?.join(", ").as_str(), " }"]);
            Ok(())
        })
    })
}

fn gathered(value: Typed, build: Build<'_>) -> Typed {
    let value = value.settle();
    Typed::new(build(array_agg_udaf(), vec![value.expr]), list_of(value.data_type))
}

/// Gives the call a body that sees each argument as the text of its JSON, and gives JSON text.
fn from_values(call: Call, body: fn(&Arguments) -> Result<ArrayRef>) -> Result<Typed> {
    let returns = named_type(&call);
    call.returning(returns, move |a| types::cast(&body(&as_json(a)?)?, &a.returns, a.zone))
}

fn as_json(a: &Arguments) -> Result<Arguments> {
    let arrays = a.arrays.iter().map(|array| types::to_json(array, a.zone)).collect::<Result<_>>()?;
    Ok(Arguments { arrays, rows: a.rows, returns: JSON, zone: a.zone })
}

/// From the JSON of a key and of a value. `None` if the key is NULL.
fn member(key: Option<&str>, value: Option<&str>) -> Option<String> {
    let key = key?;
    let quote = if key.starts_with('"') { "" } else { "\"" };
    Some(format!("{quote}{key}{quote} : {}", value.unwrap_or("null")))
}

fn check_key(key: &Typed) -> Result<()> {
    if key.data_type.is_nested() || is_json(&key.data_type) {
        return Err(invalid("key value must be scalar, not array, composite, or json"));
    }
    Ok(())
}

fn null_key() -> Error {
    invalid("null value not allowed for object key")
}
