//! The functions that look into the catalog or the session. Each is computed a row at a time.

mod definitions;
mod names;
mod privileges;
mod session;
mod sizes;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use postgres_types::Type;

pub use self::definitions::index_definition;
use super::datum::{self, Datum};
use super::inspector::Inspector;
use crate::error::Result;
use crate::query::SystemFunction;
use crate::types::{self, CHAR, TEXT};

/// Names, forms, the result's type and the body. Names that share an entry are separated by spaces, and so are forms.
///
/// A form has a letter for each parameter: `b`oolean, `i`nteger or OID, `t`ext, or an `o`bject by its OID or its name.
/// `-` is the form with none. A NULL argument gives NULL without a call, unless its letter is a capital.
type Entry = (&'static str, &'static str, Type, fn(&Inspector, &[Datum]) -> Result<Datum>);

const TABLES: [&[Entry]; 6] = [
    names::FUNCTIONS,
    privileges::FUNCTIONS,
    definitions::FUNCTIONS,
    sizes::FUNCTIONS,
    session::FUNCTIONS,
    session::ACTIONS,
];

/// The function of this name, in the form that suits arguments of these types. An untyped argument counts as text.
pub fn find(name: &str, args: &[DataType], inspector: impl FnOnce() -> Inspector) -> Option<SystemFunction> {
    let is_named = |entry: &&Entry| entry.0.split(' ').any(|known| known == name);
    let (_, forms, returns, body) = TABLES.into_iter().flatten().find(is_named)?.clone();
    let mut forms = forms.split(' ').map(|form| form.trim_matches('-'));
    let first = forms.clone().next();
    let form = forms.find(|form| form.len() == args.len()).or(first)?;
    let returns = types::from_pg_type(&returns)?;
    let (inspector, result_type) = (inspector(), returns.clone());
    let body = move |arrays: &[ArrayRef], rows: usize| -> Result<ArrayRef> {
        let mut results = Vec::with_capacity(rows);
        for row in 0..rows {
            let args: Vec<Datum> = arrays.iter().map(|array| Datum::at(array, row)).collect();
            let is_null =
                args.iter().zip(form.chars()).any(|(arg, letter)| *arg == Datum::Null && letter.is_lowercase());
            results.push(if is_null { Datum::Null } else { body(&inspector, &args)? });
        }
        datum::column(&results, &result_type)
    };
    let has_effects = session::ACTIONS.iter().any(|entry| is_named(&entry));
    Some(SystemFunction { parameters: parameters(form, args), returns, has_effects, body: Box::new(body) })
}

/// Each function in its first form.
pub fn signatures() -> Vec<(&'static str, Vec<DataType>, DataType)> {
    let mut all = Vec::new();
    for &(names, forms, ref returns, _) in TABLES.into_iter().flatten() {
        let form = forms.split(' ').next().unwrap_or_default().trim_matches('-');
        let returns = types::from_pg_type(returns).unwrap_or(TEXT);
        all.extend(names.split(' ').map(|name| (name, parameters(form, &[]), returns.clone())));
    }
    all
}

fn parameters(form: &str, args: &[DataType]) -> Vec<DataType> {
    let parameter = |(index, letter): (usize, char)| match (letter.to_ascii_lowercase(), args.get(index)) {
        ('b', _) => DataType::Boolean,
        ('t', _) | ('o', Some(&TEXT | &CHAR)) => TEXT,
        _ => DataType::Int64,
    };
    form.chars().enumerate().map(parameter).collect()
}

/// An argument that its form makes text.
fn text(arg: &Datum) -> &str {
    arg.text().unwrap_or_default()
}
