//! How a table's columns follow a changing source: they are added and widened, and never silently lost.

use arrow::array::RecordBatch;

use crate::error::{Error, Result, SqlState};
use crate::lake::{Column, NewColumn};
use crate::query::{Query, Target, names};
use crate::sql::Name;
use crate::tables::{Tables, new_columns};
use crate::types::{self, Zone};

const REPLACE_ADVICE: &str = "accept the change with CREATE OR REPLACE DATAFLOW";
const APPEND_ADVICE: &str = "give up the stored values with ALTER TABLE ... DROP COLUMN";

/// For each column of the result, the table's column of that name.
pub fn matching(result: &Query, table: &Target) -> Result<Vec<usize>> {
    table.listed_columns(&result.column_names().map(loosely).collect::<Vec<_>>())
}

/// Whether the table's `matching` columns have the result's types, and so keep its values as they are.
pub fn hold_exactly(result: &Query, table: &Target, matching: &[usize]) -> bool {
    let mut pairs = result.schema.fields().iter().zip(matching);
    pairs.all(|(field, &index)| *field.data_type() == table.columns()[index].data_type)
}

/// The result's columns, in its order, each at least as wide as it was.
pub fn replacing(result: &Query, table: &Target) -> Result<Vec<NewColumn>> {
    let mut columns = new_columns(result);
    for stored in table.columns() {
        let index = position(stored, result)?
            .ok_or_else(|| vanished(&stored.name, &table.relation.qualified(), REPLACE_ADVICE))?;
        columns[index] = widened(stored, &columns[index], table, REPLACE_ADVICE)?;
    }
    Ok(columns)
}

/// The table's columns, widened as needed, then the result's new ones. The result may lack those that are not
/// `required`, such as the ones that other steps fill.
pub fn appending(result: &Query, table: &Target, required: &[String]) -> Result<Vec<NewColumn>> {
    let is_users = table.relation.as_table().is_some_and(|table| table.origin.is_none());
    let mut incoming: Vec<_> = new_columns(result).into_iter().map(Some).collect();
    let mut columns = Vec::new();
    for stored in table.columns() {
        columns.push(match position(stored, result)?.and_then(|index| incoming[index].take()) {
            // The types that a user chose stand, and values are cast to them as by INSERT.
            Some(_) if is_users => unchanged(stored),
            Some(column) => widened(stored, &column, table, APPEND_ADVICE)?,
            None if required.contains(&stored.name) => {
                return Err(vanished(&stored.name, &table.relation.qualified(), APPEND_ADVICE));
            }
            None => unchanged(stored),
        });
    }
    columns.extend(incoming.into_iter().flatten());
    Ok(columns)
}

/// For a table in another database, whose columns are not known here: those that the step filled last time must stay.
pub fn check_kept(result: &Query, required: &[String], table: &str) -> Result<()> {
    for column in required {
        if names::position("column", &loosely(column), result.column_names())?.is_none() {
            return Err(vanished(column, table, REPLACE_ADVICE));
        }
    }
    Ok(())
}

/// A column of exact numbers may become a floating one only if each stored value survives that.
pub async fn check_nothing_is_lost(tables: &Tables<'_>, table: &Target, widened: &[NewColumn]) -> Result<()> {
    for (index, (old, new)) in table.columns().iter().zip(widened).enumerate() {
        if old.data_type.is_floating() || !new.data_type.is_floating() {
            continue;
        }
        let check = |rows: &RecordBatch| {
            let floats = types::cast(rows.column(0), &new.data_type, Zone::UTC)?;
            if types::cast(&floats, &old.data_type, Zone::UTC).is_ok_and(|back| back.eq(rows.column(0))) {
                return Ok(());
            }
            Err(changed_type(old, new, table).detail("Some of its stored values would lose digits."))
        };
        tables.each_batch(table, &[index], check).await?;
    }
    Ok(())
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

fn changed_type(stored: &Column, incoming: &NewColumn, table: &Target) -> Error {
    let (was, is) = (types::name(&stored.data_type), types::name(&incoming.data_type));
    let (column, table) = (&stored.name, table.relation.qualified());
    Error::new(
        SqlState::DATATYPE_MISMATCH,
        format!("column \"{column}\" of table \"{table}\" changed from {was} to {is}"),
    )
}

fn widened(stored: &Column, incoming: &NewColumn, table: &Target, advice: &str) -> Result<NewColumn> {
    let data_type = types::widen(&stored.data_type, &incoming.data_type).ok_or_else(|| {
        changed_type(stored, incoming, table)
            .hint(format!("Fix its type with a cast or the reader's types option, or {advice}."))
    })?;
    Ok(NewColumn { data_type, ..unchanged(stored) })
}

fn vanished(column: &str, table: &str, advice: &str) -> Error {
    let message = format!("column \"{column}\" of table \"{table}\" is no longer in the result");
    Error::new(SqlState::UNDEFINED_COLUMN, message)
        .detail("Reports may depend on it.")
        .hint(format!("Check the source and the reader's types option, or {advice}."))
}
