//! Finds schemas, relations and columns by name: as folded, else differing only in case.

use std::sync::Arc;

use lakewire_catalog::{Catalog, Dataflow, Relation, Role, Schema};

use crate::error::{Error, Result, SqlState};
use crate::lake::TEMP_SCHEMA;
use crate::sql::{Found, Name, TableName};

/// The index of `name` among `candidates`, if it is there. `kind` words the error for two matches.
pub fn position<'a>(kind: &str, name: &Name, candidates: impl IntoIterator<Item = &'a str>) -> Result<Option<usize>> {
    match name.find(candidates) {
        Found::None => Ok(None),
        Found::One(index) => Ok(Some(index)),
        Found::Many => {
            let code = if kind == "column" { SqlState::AMBIGUOUS_COLUMN } else { SqlState::AMBIGUOUS_ALIAS };
            Err(Error::new(code, format!("{kind} reference \"{name}\" is ambiguous")))
        }
    }
}

/// The index of a column that must exist.
pub fn column<'a>(name: &Name, candidates: impl IntoIterator<Item = &'a str> + Clone) -> Result<usize> {
    position("column", name, candidates.clone())?.ok_or_else(|| undefined_column(&name.text, candidates))
}

pub fn undefined_column<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Error {
    suggest(Error::new(SqlState::UNDEFINED_COLUMN, format!("column \"{name}\" does not exist")), name, candidates)
}

/// Refuses a name that is there twice.
pub fn check_distinct<'a>(columns: impl IntoIterator<Item = &'a str>) -> Result<()> {
    match itertools::Itertools::duplicates(columns.into_iter()).next() {
        Some(name) => {
            Err(Error::new(SqlState::DUPLICATE_COLUMN, format!("column \"{name}\" specified more than once")))
        }
        None => Ok(()),
    }
}

pub fn find_schema<'a>(catalog: &'a Catalog, name: &Name) -> Result<Option<&'a Arc<Schema>>> {
    let found = position("schema", name, catalog.schemas().map(|schema| schema.name.as_str()))?;
    Ok(found.and_then(|index| catalog.schemas().nth(index)))
}

pub fn schema<'a>(catalog: &'a Catalog, name: &Name) -> Result<&'a Arc<Schema>> {
    find_schema(catalog, name)?.ok_or_else(|| {
        let error = Error::new(SqlState::INVALID_SCHEMA_NAME, format!("schema \"{name}\" does not exist"));
        suggest(error, &name.text, catalog.schemas().map(|schema| schema.name.as_str()))
    })
}

/// The schema in which a new relation of this name belongs.
pub fn creation_schema(catalog: &Catalog, search_path: &[String], name: &TableName) -> Result<String> {
    match &name.schema {
        Some(given) if given.text == TEMP_SCHEMA => Ok(TEMP_SCHEMA.into()),
        Some(given) => Ok(schema(catalog, given)?.name.clone()),
        None => current_schema(catalog, search_path)
            .ok_or_else(|| Error::new(SqlState::INVALID_SCHEMA_NAME, "no schema has been selected to create in")),
    }
}

pub fn current_schema(catalog: &Catalog, search_path: &[String]) -> Option<String> {
    search_path.iter().find(|schema| catalog.schema(schema).is_some()).cloned()
}

pub fn find_relation(catalog: &Catalog, search_path: &[String], name: &TableName) -> Result<Option<Arc<Relation>>> {
    let schemas: Vec<&str> = match &name.schema {
        Some(given) if given.text == TEMP_SCHEMA => vec![TEMP_SCHEMA],
        Some(given) => find_schema(catalog, given)?.map(|schema| schema.name.as_str()).into_iter().collect(),
        None => std::iter::once(TEMP_SCHEMA).chain(search_path.iter().map(String::as_str)).collect(),
    };
    if let Some(exact) = schemas.iter().find_map(|schema| catalog.relation(schema, &name.name.text)) {
        return Ok(Some(exact.clone()));
    }
    for schema in schemas {
        let candidates = catalog.relations_in(schema).map(|relation| relation.name.as_str());
        if let Some(index) = position("table", &name.name, candidates)? {
            return Ok(catalog.relations_in(schema).nth(index).cloned());
        }
    }
    Ok(None)
}

pub fn relation(catalog: &Catalog, search_path: &[String], name: &TableName) -> Result<Arc<Relation>> {
    find_relation(catalog, search_path, name)?.ok_or_else(|| undefined_relation(catalog, name))
}

pub fn table(catalog: &Catalog, search_path: &[String], name: &TableName) -> Result<Arc<Relation>> {
    let relation = relation(catalog, search_path, name)?;
    match relation.as_table() {
        Some(_) => Ok(relation),
        None => Err(Error::new(SqlState::WRONG_OBJECT_TYPE, format!("\"{name}\" is not a table"))),
    }
}

pub fn dataflow(catalog: &Catalog, name: &Name) -> Result<Arc<Dataflow>> {
    let all = || catalog.dataflows().map(|dataflow| dataflow.name.as_str());
    let found = position("dataflow", name, all())?.and_then(|index| catalog.dataflows().nth(index));
    found.cloned().ok_or_else(|| {
        let error = Error::new(SqlState::UNDEFINED_OBJECT, format!("dataflow \"{name}\" does not exist"));
        suggest(error, &name.text, all())
    })
}

pub fn role(catalog: &Catalog, name: &Name) -> Result<Arc<Role>> {
    catalog.role(&name.text).cloned().ok_or_else(|| {
        let error = Error::new(SqlState::UNDEFINED_OBJECT, format!("role \"{name}\" does not exist"));
        suggest(error, &name.text, catalog.roles().map(|role| role.name.as_str()))
    })
}

pub fn undefined_relation(catalog: &Catalog, name: &TableName) -> Error {
    let error = Error::new(SqlState::UNDEFINED_TABLE, format!("relation \"{name}\" does not exist"));
    match closest(&name.name.text, catalog.named_relations(), |relation| &relation.name) {
        Some(relation) => error.hint(format!("Perhaps you meant \"{}\".", relation.qualified())),
        None => error,
    }
}

/// Adds a hint if one of the candidates is a near miss.
pub fn suggest<'a>(error: Error, name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Error {
    match closest(name, candidates, |candidate| candidate) {
        Some(candidate) => error.hint(format!("Perhaps you meant \"{candidate}\".")),
        None => error,
    }
}

fn closest<T>(name: &str, candidates: impl IntoIterator<Item = T>, name_of: impl Fn(&T) -> &str) -> Option<T> {
    let name = name.to_lowercase();
    candidates
        .into_iter()
        .filter(|candidate| name_of(candidate).len().abs_diff(name.len()) <= 3)
        .map(|candidate| (strsim::osa_distance(&name, &name_of(&candidate).to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= (name.len() / 3).min(3))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}
