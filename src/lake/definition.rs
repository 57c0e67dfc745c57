//! Makes the Delta metadata for CREATE, REPLACE, ALTER and RESTORE.
//!
//! A table gets the lowest protocol that its content needs, and column mapping only when a name, a rename or a drop
//! needs it. Once mapped it stays so, a column keeps its physical name and id, and neither is ever given to another.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use deltalake::kernel::{DataType as DeltaType, StructField, new_metadata};
use itertools::Itertools;
use serde_json::json;
use uuid::Uuid;

use super::metadata::TableMetadata;
use super::properties::{self, MAPPING_MODE, MAX_COLUMN_ID, Properties};
use super::{features, schema};
use crate::error::{Error, Result, SqlState};

/// Spark refuses these in a column's name unless columns are mapped.
const NEEDS_MAPPING: [char; 10] = [' ', ',', ';', '{', '}', '(', ')', '\n', '\t', '='];

#[derive(Clone, Debug, Default)]
pub struct Definition {
    pub columns: Vec<NewColumn>,
    pub partition_by: Vec<String>,
    pub properties: HashMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NewColumn {
    pub name: String,
    pub data_type: DataType,
    pub nullable: bool,
    pub max_length: Option<u32>,
}

#[derive(Clone, Debug)]
pub enum Alteration {
    AddColumn(NewColumn),
    DropColumn(String),
    RenameColumn { from: String, to: String },
    SetNullable { column: String, nullable: bool },
    SetProperties(HashMap<String, String>),
}

pub(super) fn create(definition: &Definition) -> Result<Arc<TableMetadata>> {
    let no_columns = schema::struct_of(Vec::new())?;
    let blank = new_metadata(&no_columns, Vec::<String>::new(), Properties::new()).map_err(Error::internal)?;
    replace(&TableMetadata::new(features::lowest()?, blank)?, definition)
}

/// For a table none of whose files stay. Returns `old` itself if nothing differs.
pub(super) fn replace(old: &Arc<TableMetadata>, definition: &Definition) -> Result<Arc<TableMetadata>> {
    let mut draft = Draft {
        fields: definition.columns.iter().map(schema::field).collect::<Result<_>>()?,
        partition_by: definition.partition_by.clone(),
        properties: properties::validate(&definition.properties, old.properties())?,
    };
    draft.check_partitioning()?;
    if old.mapped {
        draft.continue_mapping_of(old);
        for field in &mut draft.fields {
            let Some(kept) = old.fields.iter().find(|kept| kept.name == field.name && schema::same_type(kept, field))
            else {
                continue;
            };
            field.data_type = kept.data_type.clone();
            let mapping = kept.metadata.iter().filter(|(key, _)| key.starts_with("delta.columnMapping."));
            field.metadata.extend(mapping.map(|(key, value)| (key.clone(), value.clone())));
        }
    }
    draft.succeed(old)
}

pub(super) fn alter(table: &str, old: &Arc<TableMetadata>, alteration: Alteration) -> Result<Arc<TableMetadata>> {
    let position = |column: &str| {
        old.fields.iter().position(|field| field.name == column).ok_or_else(|| {
            let message = format!("column \"{column}\" of relation \"{table}\" does not exist");
            Error::new(SqlState::UNDEFINED_COLUMN, message)
        })
    };
    let mut draft = Draft::of(old);
    match alteration {
        Alteration::AddColumn(column) => {
            let field = schema::field(&column)?;
            if needs_mapping(std::slice::from_ref(&field)) {
                draft.map_in_place(old)?;
            }
            draft.fields.push(field);
        }
        Alteration::DropColumn(column) => {
            let index = position(&column)?;
            check_unconstrained(old, &column)?;
            if old.layout.partition_columns.contains(&index) {
                let message = format!("cannot drop column \"{column}\" because it is part of the partition key");
                return Err(Error::new(SqlState::INVALID_TABLE_DEFINITION, message));
            }
            draft.map_in_place(old)?;
            draft.fields.remove(index);
        }
        Alteration::RenameColumn { from, to } => {
            let index = position(&from)?;
            check_unconstrained(old, &from)?;
            draft.map_in_place(old)?;
            if let Some(partition) = draft.partition_by.iter_mut().find(|name| **name == from) {
                partition.clone_from(&to);
            }
            draft.fields[index].name = to;
        }
        Alteration::SetNullable { column, nullable } => draft.fields[position(&column)?].nullable = nullable,
        Alteration::SetProperties(given) => {
            let given = properties::validate(&given, old.properties())?;
            match given.get(MAPPING_MODE) {
                Some(mode) if old.mapped && old.properties().get(MAPPING_MODE) != Some(mode) => {
                    return Err(Error::unsupported("changing the mode of a table's column mapping"));
                }
                Some(mode) if mode != "none" => draft.map_in_place(old)?,
                _ => {}
            }
            draft.properties.extend(given);
        }
    }
    draft.succeed(old)
}

/// The metadata of `past`, as the successor of `old`.
pub(super) fn restore(old: &Arc<TableMetadata>, past: &TableMetadata) -> Result<Arc<TableMetadata>> {
    let mut draft = Draft::of(past);
    if old.mapped {
        draft.continue_mapping_of(old);
    }
    if old.mapped || needs_mapping(&past.fields) {
        draft.map_in_place(past)?;
    }
    draft.succeed(old)
}

/// The parts of a table's metadata that can change.
#[derive(PartialEq)]
struct Draft {
    fields: Vec<StructField>,
    partition_by: Vec<String>,
    properties: Properties,
}

impl Draft {
    fn of(table: &TableMetadata) -> Self {
        let partition_by = table.layout.partition_columns.iter().map(|index| table.fields[*index].name.clone());
        let mut properties = table.properties().clone();
        if !table.mapped {
            properties.remove(MAPPING_MODE);
        }
        Self { fields: table.fields.clone(), partition_by: partition_by.collect(), properties }
    }

    fn succeed(mut self, old: &Arc<TableMetadata>) -> Result<Arc<TableMetadata>> {
        if self.fields.len() <= self.partition_by.len() {
            let message = "a table needs at least one column that is not a partition column";
            return Err(Error::new(SqlState::INVALID_TABLE_DEFINITION, message));
        }
        // The kernel's equality overlooks the order of a struct's members.
        if self == Self::of(old) && self.fields.iter().zip(&old.fields).all(|(new, old)| schema::same_type(new, old)) {
            return Ok(old.clone());
        }
        // Another engine's table may hold such names unmapped, and its files go by them.
        let tolerated = !old.mapped && needs_mapping(&old.fields);
        if self.is_mapped() || (needs_mapping(&self.fields) && !tolerated) {
            self.map(|field| schema::column_id(field).is_none().then(|| format!("col-{}", Uuid::new_v4())))?;
        }
        let needs = [
            (features::APPEND_ONLY, properties::is_on(&self.properties, properties::APPEND_ONLY)),
            (features::COLUMN_MAPPING, self.is_mapped()),
            (features::DELETION_VECTORS, properties::is_on(&self.properties, properties::DELETION_VECTORS)),
            (features::TIMESTAMP_NTZ, schema::all_types(&self.fields).contains(&&DeltaType::TIMESTAMP_NTZ)),
        ];
        let needed: Vec<&str> = needs.into_iter().filter_map(|(feature, needed)| needed.then_some(feature)).collect();

        let mut action = serde_json::to_value(&old.action).map_err(Error::internal)?;
        action["schemaString"] =
            serde_json::to_string(&schema::struct_of(self.fields)?).map_err(Error::internal)?.into();
        action["partitionColumns"] = json!(self.partition_by);
        action["configuration"] = json!(self.properties);
        let action = serde_json::from_value(action).map_err(Error::internal)?;
        TableMetadata::new(features::upgrade(&old.protocol, &needed)?, action)
    }

    fn is_mapped(&self) -> bool {
        self.properties.get(MAPPING_MODE).is_some_and(|mode| mode != "none")
    }

    /// Takes over the mode, and the count of ids that are used up.
    fn continue_mapping_of(&mut self, old: &TableMetadata) {
        for key in [MAPPING_MODE, MAX_COLUMN_ID] {
            self.properties.extend(old.properties().get(key).map(|value| (key.to_owned(), value.clone())));
        }
    }

    /// Turns mapping on for the columns of `source`, under the names that its files have for them.
    fn map_in_place(&mut self, source: &TableMetadata) -> Result<()> {
        if source.mapped { Ok(()) } else { self.map(|field| Some(field.name.clone())) }
    }

    /// Gives a new id to each field for which `physical_name` has a name.
    fn map(&mut self, physical_name: impl Fn(&StructField) -> Option<String>) -> Result<()> {
        if !self.is_mapped() {
            self.properties.insert(MAPPING_MODE.to_owned(), "name".to_owned());
        }
        let recorded = self.properties.get(MAX_COLUMN_ID).and_then(|id| id.parse::<i64>().ok());
        let in_use = schema::all_fields(&self.fields).into_iter().filter_map(schema::column_id);
        let mut last_id = in_use.chain(recorded).max().unwrap_or(0);
        schema::edit_all(&mut self.fields, &mut |field: &mut StructField| {
            if let Some(name) = physical_name(field) {
                last_id += 1;
                field.metadata.insert(schema::COLUMN_ID.to_owned(), last_id.into());
                field.metadata.insert(schema::PHYSICAL_NAME.to_owned(), name.into());
            }
        })?;
        self.properties.insert(MAX_COLUMN_ID.to_owned(), last_id.to_string());
        Ok(())
    }

    fn check_partitioning(&self) -> Result<()> {
        if let Some(name) = self.partition_by.iter().duplicates().next() {
            let message = format!("column \"{name}\" appears twice in the partition key");
            return Err(Error::new(SqlState::DUPLICATE_COLUMN, message));
        }
        for name in &self.partition_by {
            let field = self.fields.iter().find(|field| field.name == *name).ok_or_else(|| {
                let message = format!("column \"{name}\" named in partition key does not exist");
                Error::new(SqlState::UNDEFINED_COLUMN, message)
            })?;
            let is_plain = matches!(field.data_type, DeltaType::Primitive(_)) && field.data_type != DeltaType::BINARY;
            if !is_plain || !schema::has_one_spelling(field) {
                let message = format!("cannot partition by column \"{name}\"");
                return Err(Error::new(SqlState::INVALID_TABLE_DEFINITION, message).detail(
                    "A partition column cannot be an array, a struct, a map, bytea, interval, json or jsonb.",
                ));
            }
        }
        Ok(())
    }
}

fn needs_mapping(fields: &[StructField]) -> bool {
    schema::all_fields(fields).iter().any(|field| field.name.contains(NEEDS_MAPPING))
}

/// We do not rewrite another engine's SQL, so a column that it may mention has to stay as it is.
fn check_unconstrained(table: &TableMetadata, column: &str) -> Result<()> {
    let words = |text: &str| {
        let text = text.to_lowercase();
        format!(
            " {} ",
            text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).join(" ")
        )
    };
    match table.outside_checks().into_iter().find(|(_, sql)| words(sql).contains(&words(column))) {
        Some((name, _)) => Err(Error::new(
            SqlState::DEPENDENT_OBJECTS_STILL_EXIST,
            format!("cannot drop or rename column \"{column}\" because Delta constraint \"{name}\" uses it"),
        )
        .hint("Drop the constraint with the engine that made it.")),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn column(name: &str) -> NewColumn {
        NewColumn { name: name.to_owned(), data_type: DataType::Int32, nullable: true, max_length: None }
    }

    fn table_of(names: &[&str]) -> Definition {
        Definition { columns: names.iter().copied().map(column).collect(), ..Definition::default() }
    }

    #[test]
    fn a_dropped_column_leaves_nothing_to_its_namesake() {
        let plain = create(&table_of(&["a", "b"])).unwrap();
        assert!(!plain.mapped);
        let dropped = alter("t", &plain, Alteration::DropColumn("b".into())).unwrap();
        let added = alter("t", &dropped, Alteration::AddColumn(column("b"))).unwrap();
        assert_eq!(added.layout.columns[0].physical.name(), "a");
        assert_ne!(added.layout.columns[1].physical.name(), "b");
        assert_eq!(schema::column_id(&added.fields[1]), Some(3));

        let restored = restore(&added, &plain).unwrap();
        assert_eq!(restored.layout.columns[1].physical.name(), "b");
    }

    #[test]
    fn replacing_with_the_same_definition_changes_nothing() {
        let definition = table_of(&["Unit Price", "b"]);
        let mapped = create(&definition).unwrap();
        assert!(mapped.mapped);
        assert!(Arc::ptr_eq(&replace(&mapped, &definition).unwrap(), &mapped));
    }
}
