//! Makes one `jsonb` value from another. The cast of each result puts its keys in order and drops repeats.

use arrow::array::{AsArray, StringViewArray};
use arrow::datatypes::DataType;
use arrow::datatypes::DataType::{Boolean, Int32, List};

use super::read::{index_of, position, text_lists};
use super::{invalid, on_text};
use crate::error::{Error, Result, SqlState};
use crate::query::semantics::Typed;
use crate::query::semantics::call::Call;
use crate::types::{JSONB, Json, TEXT, list_of};

/// A function of one document.
pub fn rewrite(call: Call, returns: DataType, change: fn(&str) -> Result<String>) -> Result<Typed> {
    on_text(call.taking(&[JSONB])?, returns, move |a| {
        let json = a.text(0);
        a.collect::<StringViewArray, String>(|row| change(json(row)).map(Some))
    })
}

/// Drops the members of objects that are `null`. Arrays keep theirs.
pub fn without_nulls(json: &str) -> Result<String> {
    Ok(match Json::parse(json)? {
        Json::Array(items) => {
            format!("[{}]", items.into_iter().map(without_nulls).collect::<Result<Vec<_>>>()?.join(","))
        }
        Json::Object(members) => {
            let mut kept = Vec::new();
            for (key, value) in members.into_iter().filter(|(_, value)| *value != "null") {
                kept.push(format!("{}:{}", Json::quote(&key), without_nulls(value)?));
            }
            format!("{{{}}}", kept.join(","))
        }
        _ => json.to_owned(),
    })
}

/// One element or member on each line, for a value whose own line starts with `margin`.
pub fn indented(json: &str, margin: &str) -> Result<String> {
    let (open, close, parts): (char, char, Vec<(String, &str)>) = match Json::parse(json)? {
        Json::Array(items) => ('[', ']', items.into_iter().map(|item| (String::new(), item)).collect()),
        Json::Object(members) => {
            ('{', '}', members.into_iter().map(|(key, value)| (Json::quote(&key) + ": ", value)).collect())
        }
        _ => return Ok(json.to_owned()),
    };
    let inner = format!("{margin}    ");
    let mut lines = Vec::new();
    for (label, value) in parts {
        lines.push(format!("\n{inner}{label}{}", indented(value, &inner)?));
    }
    Ok(format!("{open}{}\n{margin}{close}", lines.join(",")))
}

/// `||` merges two objects, and joins anything else as arrays.
pub fn concatenate(call: Call) -> Result<Typed> {
    fn items<'a>(json: Json<'a>, text: &'a str) -> Vec<&'a str> {
        if let Json::Array(items) = json { items } else { vec![text] }
    }
    on_text(call.taking(&[JSONB, JSONB])?, JSONB, |a| {
        let (left, right) = (a.text(0), a.text(1));
        a.collect::<StringViewArray, String>(|row| {
            let joined = match (Json::parse(left(row))?, Json::parse(right(row))?) {
                (Json::Object(first), Json::Object(second)) => Json::Object([first, second].concat()),
                (first, second) => Json::Array([items(first, left(row)), items(second, right(row))].concat()),
            };
            Ok(Some(joined.to_string()))
        })
    })
}

/// `-` with a key, an array of keys, or an index.
pub fn remove(call: Call) -> Result<Typed> {
    match call.type_of(1)? {
        List(_) => on_text(call.taking(&[JSONB, list_of(TEXT)])?, JSONB, |a| {
            let (json, keys) = (a.text(0), text_lists(a, 1));
            a.collect::<StringViewArray, String>(|row| without_keys(json(row), &keys(row)).map(Some))
        }),
        index if index.is_integer() => on_text(call.taking(&[JSONB, Int32])?, JSONB, |a| {
            let (json, index) = (a.text(0), a.values::<i32>(1));
            a.collect::<StringViewArray, String>(|row| without_element(json(row), index(row)).map(Some))
        }),
        _ => on_text(call.taking(&[JSONB, TEXT])?, JSONB, |a| {
            let (json, key) = (a.text(0), a.text(1));
            a.collect::<StringViewArray, String>(|row| without_keys(json(row), &[Some(key(row))]).map(Some))
        }),
    }
}

/// `#-`.
pub fn remove_path(call: Call) -> Result<Typed> {
    on_text(call.taking(&[JSONB, list_of(TEXT)])?, JSONB, |a| {
        let (json, path) = (a.text(0), text_lists(a, 1));
        a.collect::<StringViewArray, String>(|row| {
            Edit { path: &path(row), value: None, create: false }.apply(json(row)).map(Some)
        })
    })
}

pub fn set(call: Call) -> Result<Typed> {
    on_text(call.or_default(3, true).taking(&[JSONB, list_of(TEXT), JSONB, Boolean])?, JSONB, |a| {
        let (json, path, value) = (a.text(0), text_lists(a, 1), a.text(2));
        let (create, at) = (a.arrays[3].as_boolean(), a.position(3));
        a.collect::<StringViewArray, String>(|row| {
            Edit { path: &path(row), value: Some(value(row)), create: create.value(at(row)) }.apply(json(row)).map(Some)
        })
    })
}

fn without_keys(json: &str, keys: &[Option<&str>]) -> Result<String> {
    let mut json = Json::parse(json)?;
    match &mut json {
        Json::Object(members) => members.retain(|(key, _)| !keys.contains(&Some(key.as_str()))),
        Json::Array(items) => {
            let quoted: Vec<String> = keys.iter().flatten().copied().map(Json::quote).collect();
            items.retain(|item| !quoted.iter().any(|key| key.as_str() == *item));
        }
        _ => return Err(invalid("cannot delete from scalar")),
    }
    Ok(json.to_string())
}

fn without_element(json: &str, index: i32) -> Result<String> {
    match Json::parse(json)? {
        Json::Array(mut items) => {
            if let Some(at) = position(index, items.len()) {
                items.remove(at);
            }
            Ok(Json::Array(items).to_string())
        }
        Json::Object(_) => Err(invalid("cannot delete from object using integer index")),
        _ => Err(invalid("cannot delete from scalar")),
    }
}

/// A change at the end of a path.
struct Edit<'a> {
    path: &'a [Option<&'a str>],
    /// `None` removes what is there.
    value: Option<&'a str>,
    /// Whether to add the value if only the last step is missing.
    create: bool,
}

impl Edit<'_> {
    fn apply(&self, json: &str) -> Result<String> {
        if !json.starts_with(['[', '{']) {
            let verb = if self.value.is_some() { "set" } else { "delete" };
            return Err(invalid(format!("cannot {verb} path in scalar")));
        }
        if self.path.is_empty() || (!self.create && matches!(json, "[]" | "{}")) {
            return Ok(json.to_owned());
        }
        Ok(self.at_level(json, 0)?.unwrap_or_default())
    }

    /// What becomes of the value that `level` steps lead to.
    fn at_level(&self, json: &str, level: usize) -> Result<Option<String>> {
        let Some(&step) = self.path.get(level) else { return Ok(self.value.map(str::to_owned)) };
        let bad_step = |code: SqlState, problem: &str| {
            Error::new(code, format!("path element at position {} is {problem}", level + 1))
        };
        let step = step.ok_or_else(|| bad_step(SqlState::NULL_VALUE_NOT_ALLOWED, "null"))?;
        let added = self.value.filter(|_| self.create && level + 1 == self.path.len());
        let changed: Option<String>;
        let edited = match Json::parse(json)? {
            Json::Object(mut members) => {
                let value = match members.iter().position(|(key, _)| key == step) {
                    Some(at) => {
                        changed = self.at_level(members.remove(at).1, level + 1)?;
                        changed.as_deref()
                    }
                    None => added,
                };
                members.extend(value.map(|value| (step.to_owned(), value)));
                Json::Object(members)
            }
            Json::Array(mut items) => {
                let index = index_of(step).ok_or_else(|| {
                    bad_step(SqlState::INVALID_TEXT_REPRESENTATION, &format!("not an integer: \"{step}\""))
                })?;
                let (at, value) = match position(index, items.len()) {
                    Some(at) => {
                        changed = self.at_level(items.remove(at), level + 1)?;
                        (at, changed.as_deref())
                    }
                    None => (if index < 0 { 0 } else { items.len() }, added),
                };
                if let Some(value) = value {
                    items.insert(at, value);
                }
                Json::Array(items)
            }
            scalar => scalar,
        };
        Ok(Some(edited.to_string()))
    }
}
