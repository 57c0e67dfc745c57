//! Looks into JSON: its parts, its keys, and whether one document contains another.

use arrow::array::{Array, AsArray, BooleanArray, StringViewArray};
use arrow::datatypes::DataType;
use arrow::datatypes::DataType::{Boolean, Int32};

use super::{invalid, named_type, on_text};
use crate::error::Result;
use crate::query::semantics::arguments::Arguments;
use crate::query::semantics::call::Call;
use crate::query::semantics::{Typed, arrays};
use crate::types::{JSONB, Json, TEXT, list_of};

pub fn kind(call: Call) -> Result<Typed> {
    on_text(of_document(call)?, TEXT, |a| {
        let json = a.text(0);
        a.collect::<StringViewArray, &str>(|row| Ok(Some(Json::parse(json(row))?.kind())))
    })
}

pub fn array_length(call: Call) -> Result<Typed> {
    on_text(of_document(call)?, Int32, |a| {
        let json = a.text(0);
        a.map(|row| Ok(items_of(json(row), "get array length of")?.len() as i32))
    })
}

pub fn elements(item: DataType, call: Call) -> Result<Typed> {
    let unquote = item == TEXT;
    on_text(of_document(call)?, list_of(item), move |a| {
        let json = a.text(0);
        a.write_lists(a.nulls(), |row, list| {
            for item in items_of(json(row), "extract elements from")? {
                list.append_option(result(Some(item), unquote)?);
            }
            Ok(true)
        })
    })
}

pub fn keys(call: Call) -> Result<Typed> {
    let name = call.name.trim_end_matches("_list").to_owned();
    on_text(of_document(call)?, list_of(TEXT), move |a| {
        let json = a.text(0);
        a.write_lists(a.nulls(), |row, list| match Json::parse(json(row))? {
            Json::Object(members) => {
                list.extend(members.into_iter().map(|(key, _)| Some(key)));
                Ok(true)
            }
            Json::Array(_) => Err(invalid(format!("cannot call {name} on an array"))),
            _ => Err(invalid(format!("cannot call {name} on a scalar"))),
        })
    })
}

/// `->` and `->>`.
pub fn child(call: Call, document: DataType, returns: DataType) -> Result<Typed> {
    let (unquote, is_jsonb) = (returns == TEXT, document == JSONB);
    if !call.type_of(1)?.is_integer() {
        return on_text(call.taking(&[document, TEXT])?, returns, move |a| {
            let (json, key) = (a.text(0), a.text(1));
            a.collect::<StringViewArray, String>(|row| result(member(&Json::parse(json(row))?, key(row)), unquote))
        });
    }
    on_text(call.taking(&[document, Int32])?, returns, move |a| {
        let (json, index) = (a.text(0), a.values::<i32>(1));
        a.collect::<StringViewArray, String>(|row| {
            let items = match Json::parse(json(row))? {
                Json::Array(items) => items,
                // PostgreSQL keeps a jsonb scalar as an array of one, and here it shows.
                scalar if is_jsonb && scalar.is_scalar() => vec![json(row)],
                _ => Vec::new(),
            };
            result(position(index(row), items.len()).map(|at| items[at]), unquote)
        })
    })
}

/// `#>` and `#>>`.
pub fn descendant(call: Call, document: DataType, returns: DataType) -> Result<Typed> {
    let unquote = returns == TEXT;
    on_text(call.taking(&[document, list_of(TEXT)])?, returns, move |a| {
        let (json, path) = (a.text(0), text_lists(a, 1));
        a.collect::<StringViewArray, String>(|row| result(follow(json(row).trim_ascii(), &path(row))?, unquote))
    })
}

pub fn extract_path(returns: DataType, call: Call) -> Result<Typed> {
    let document = named_type(&call);
    let mut parameters = vec![TEXT; call.args.len().max(2)];
    parameters[0] = document.clone();
    let mut call = call.taking(&parameters)?;
    let path = call.semantics.function("array", call.args.split_off(1))?;
    call.args.push(path);
    descendant(call, document, returns)
}

/// `@>` and `<@`, given which argument is which.
pub fn contains(call: Call, whole: usize, part: usize) -> Result<Typed> {
    on_text(call.taking(&[JSONB, JSONB])?, Boolean, move |a| {
        let (whole, part) = (a.text(whole), a.text(part));
        a.collect::<BooleanArray, bool>(|row| {
            Ok(Some(match (Json::parse(whole(row))?, Json::parse(part(row))?) {
                // Only at the top may an array contain a bare scalar.
                (array @ Json::Array(_), scalar) if scalar.is_scalar() => holds(&array, &Json::Array(vec![part(row)]))?,
                (whole, part) => holds(&whole, &part)?,
            }))
        })
    })
}

/// `?`.
pub fn has_key(call: Call) -> Result<Typed> {
    on_text(call.taking(&[JSONB, TEXT])?, Boolean, |a| {
        let (json, key) = (a.text(0), a.text(1));
        a.collect::<BooleanArray, bool>(|row| Ok(Some(mentions(&Json::parse(json(row))?, key(row)))))
    })
}

/// `?&` if `all`, and otherwise `?|`.
pub fn has_keys(call: Call, all: bool) -> Result<Typed> {
    on_text(call.taking(&[JSONB, list_of(TEXT)])?, Boolean, move |a| {
        let (json, keys) = (a.text(0), text_lists(a, 1));
        a.collect::<BooleanArray, bool>(|row| {
            let json = Json::parse(json(row))?;
            let mut keys = keys(row).into_iter().flatten();
            let is_there = |key: &str| mentions(&json, key);
            Ok(Some(if all { keys.all(is_there) } else { keys.any(is_there) }))
        })
    })
}

/// Reads a `text[]` argument.
pub fn text_lists<'a>(a: &'a Arguments, argument: usize) -> impl Fn(usize) -> Vec<Option<&'a str>> {
    let (values, items) = arrays::lists(a, argument);
    let values = values.as_string_view();
    move |row| items(row).map(|item| values.is_valid(item).then(|| values.value(item))).collect()
}

/// Where an index points in an array. A negative one counts from the end.
pub fn position(index: i32, length: usize) -> Option<usize> {
    let distance = index.unsigned_abs() as usize;
    if index < 0 { length.checked_sub(distance) } else { (distance < length).then_some(distance) }
}

/// A step of a path, as an index.
pub fn index_of(step: &str) -> Option<i32> {
    step.trim_ascii_start().parse().ok()
}

fn of_document(call: Call<'_>) -> Result<Call<'_>> {
    let document = named_type(&call);
    call.taking(&[document])
}

fn items_of<'a>(json: &'a str, action: &str) -> Result<Vec<&'a str>> {
    match Json::parse(json)? {
        Json::Array(items) => Ok(items),
        Json::Object(_) => Err(invalid(format!("cannot {action} a non-array"))),
        _ => Err(invalid(format!("cannot {action} a scalar"))),
    }
}

/// A part that was found, as JSON or else as text, where a string loses its quotes and `null` is NULL.
fn result(found: Option<&str>, unquote: bool) -> Result<Option<String>> {
    Ok(match found {
        Some(json) if unquote && json.starts_with(['"', 'n']) => match Json::parse(json)? {
            Json::String(text) => Some(text),
            _ => None,
        },
        _ => found.map(str::to_owned),
    })
}

/// Of the members that share a key, the last one counts.
fn member<'a>(json: &Json<'a>, key: &str) -> Option<&'a str> {
    let Json::Object(members) = json else { return None };
    members.iter().rfind(|(name, _)| name == key).map(|(_, value)| *value)
}

fn follow<'a>(mut json: &'a str, path: &[Option<&str>]) -> Result<Option<&'a str>> {
    for step in path {
        let Some(step) = *step else { return Ok(None) };
        let next = match Json::parse(json)? {
            Json::Array(items) => index_of(step).and_then(|index| position(index, items.len())).map(|at| items[at]),
            other => member(&other, step),
        };
        let Some(next) = next else { return Ok(None) };
        json = next;
    }
    Ok(Some(json))
}

/// Whether a `jsonb` value has this key, has this string among its elements, or is this string.
fn mentions(json: &Json, key: &str) -> bool {
    match json {
        Json::Array(items) => items.contains(&Json::quote(key).as_str()),
        Json::String(text) => text == key,
        _ => member(json, key).is_some(),
    }
}

/// Containment among `jsonb` values, which are spelt alike if equal, but for the zeros that end a fraction.
fn holds(whole: &Json, part: &Json) -> Result<bool> {
    fn trimmed(number: &str) -> &str {
        if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number }
    }
    match (whole, part) {
        (Json::Object(_), Json::Object(wanted)) => {
            for (key, value) in wanted {
                let Some(found) = member(whole, key) else { return Ok(false) };
                if !holds(&Json::parse(found)?, &Json::parse(value)?)? {
                    return Ok(false);
                }
            }
            Ok(true)
        }
        (Json::Array(items), Json::Array(wanted)) => {
            let items = items.iter().copied().map(Json::parse).collect::<Result<Vec<_>>>()?;
            'wanted: for value in wanted {
                let value = Json::parse(value)?;
                for item in &items {
                    if holds(item, &value)? {
                        continue 'wanted;
                    }
                }
                return Ok(false);
            }
            Ok(true)
        }
        (Json::Number(a), Json::Number(b)) => Ok(trimmed(a) == trimmed(b)),
        (Json::String(a), Json::String(b)) => Ok(a == b),
        (Json::Boolean(a), Json::Boolean(b)) => Ok(a == b),
        (Json::Null, Json::Null) => Ok(true),
        _ => Ok(false),
    }
}
