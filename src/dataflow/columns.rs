//! How a table's columns follow a changing source: they are added and widened, and never silently lost.

use crate::error::{Error, Result, SqlState};
use crate::lake::{Column, NewColumn};
use crate::query::{Query, Target, names};
use crate::sql::Name;
use crate::tables::new_columns;
use crate::types;

/// For each column of the result, the table's column of that name.
pub fn matching(result: &Query, table: &Target) -> Result<Vec<usize>> {
    table.listed_columns(&result.column_names().map(loosely).collect::<Vec<_>>())
}

/// The result's columns, in its order, each at least as wide as it was.
pub fn replacing(result: &Query, table: &Target) -> Result<Vec<NewColumn>> {
    let mut columns = new_columns(result);
    for stored in table.columns() {
        let index = position(stored, result)?.ok_or_else(|| vanished(stored, table))?;
        columns[index] = widened(stored, &columns[index], table)?;
    }
    Ok(columns)
}

/// The table's columns, widened as needed, then the result's new ones.
pub fn appending(result: &Query, table: &Target) -> Result<Vec<NewColumn>> {
    let definition = table.relation.as_table();
    let is_users = definition.is_some_and(|table| table.origin.is_none());
    let mut incoming: Vec<_> = new_columns(result).into_iter().map(Some).collect();
    let mut columns = Vec::new();
    for stored in table.columns() {
        let has_default = definition.is_some_and(|table| table.defaults.contains_key(&stored.name));
        columns.push(match position(stored, result)?.and_then(|index| incoming[index].take()) {
            // The types that a user chose stand, and values are cast to them as by INSERT.
            _ if is_users => unchanged(stored),
            Some(column) => widened(stored, &column, table)?,
            None if has_default => unchanged(stored),
            None => return Err(vanished(stored, table)),
        });
    }
    columns.extend(incoming.into_iter().flatten());
    Ok(columns)
}

fn loosely(name: &str) -> Name {
    Name { text: name.into(), quoted: false }
}

fn position(stored: &Column, result: &Query) -> Result<Option<usize>> {
    names::position("column", &loosely(&stored.name), result.column_names())
}

fn unchanged(stored: &Column) -> NewColumn {
    let Column { name, data_type, nullable, max_length, .. } = stored.clone();
    NewColumn { name, data_type, nullable, max_length }
}

fn widened(stored: &Column, incoming: &NewColumn, table: &Target) -> Result<NewColumn> {
    let data_type = types::widen(&stored.data_type, &incoming.data_type).ok_or_else(|| {
        let (was, is) = (types::name(&stored.data_type), types::name(&incoming.data_type));
        let message = format!("column \"{}\" of table \"{}\" changed from {was} to {is}", stored.name, table.relation.qualified());
        Error::new(SqlState::DATATYPE_MISMATCH, message).hint(
            "Fix its type with a cast or the reader's types option, or accept the change with CREATE OR REPLACE DATAFLOW.",
        )
    })?;
    Ok(NewColumn { data_type, ..unchanged(stored) })
}

fn vanished(stored: &Column, table: &Target) -> Error {
    let message =
        format!("column \"{}\" of table \"{}\" is no longer in the result", stored.name, table.relation.qualified());
    Error::new(SqlState::UNDEFINED_COLUMN, message)
        .detail("Reports may depend on it.")
        .hint("Check the source and the reader's types option, or accept the change with CREATE OR REPLACE DATAFLOW.")
}
