//! CREATE SCHEMA and CREATE TABLE, with AS and with LOCATION.

use std::sync::Arc;

use lakewire_catalog::{Relation, Schema, Storage};

use super::{Tables, check_not_replaced, relation_exists};
use crate::error::{Error, Result, SqlState};
use crate::lake::{Definition, NewColumn, TEMP_SCHEMA};
use crate::query::{Query, names};
use crate::sql::{ColumnDefinition, CreateTable, Existing, Name, ObjectKind, RoleName, TableName};

impl Tables<'_> {
    pub fn create_schema(&mut self, name: &Name, if_not_exists: bool, owner: Option<&RoleName>) -> Result<()> {
        if name.text.starts_with("pg_") || ["sys", "information_schema"].contains(&name.text.as_str()) {
            return Err(Error::new(SqlState::RESERVED_NAME, format!("unacceptable schema name \"{name}\""))
                .detail("The names sys and information_schema, and the prefix pg_, are reserved for the system."));
        }
        if self.catalog().schema(&name.text).is_none() {
            let owner = self.included_role(owner.unwrap_or(&RoleName::Current), "create a schema for that role")?;
            let (id, name) = (self.transaction.new_id(), name.text.clone());
            let creator = self.transaction.act_as(owner);
            self.transaction.put(Schema { id, name, comment: None, access: Default::default() });
            self.transaction.act_as(creator);
        } else if if_not_exists {
            self.notify(format!("schema \"{name}\" already exists, skipping"));
        } else {
            return Err(Error::new(SqlState::DUPLICATE_SCHEMA, format!("schema \"{name}\" already exists")));
        }
        Ok(())
    }

    /// The schema for a new relation, and the relation that has its name there now.
    pub fn place(&self, name: &TableName, temporary: bool) -> Result<(String, Option<Arc<Relation>>)> {
        let schema = match &name.schema {
            None if temporary => TEMP_SCHEMA.into(),
            _ => names::creation_schema(self.catalog(), &self.environment.search_path, name)?,
        };
        if temporary && schema != TEMP_SCHEMA {
            let message = "cannot create temporary relation in non-temporary schema";
            return Err(Error::new(SqlState::INVALID_TABLE_DEFINITION, message));
        }
        let existing = self.catalog().relation(&schema, &name.name.text).cloned();
        Ok((schema, existing))
    }

    /// Whether to go on, given that `existing` has the name.
    fn may_replace(&self, existing: &Relation, choice: Existing) -> Result<bool> {
        match choice {
            Existing::Fail => return Err(relation_exists(&existing.name)),
            Existing::Keep => self.notify(format!("relation \"{}\" already exists, skipping", existing.name)),
            Existing::Replace => {
                self.check_kind(existing, ObjectKind::Table)?;
                check_not_replaced(existing)?;
            }
        }
        Ok(choice == Existing::Replace)
    }

    /// Gives the number of rows, if the table was filled from a query.
    pub async fn create_table(&mut self, create: &CreateTable) -> Result<Option<u64>> {
        let (schema, existing) = self.place(&create.name, create.temporary)?;
        if let Some(existing) = &existing {
            if !self.may_replace(existing, create.existing)? {
                return Ok(None);
            }
            check_is_ours(existing)?;
        }
        let query = create.query.as_deref().map(|query| self.binder().bind(query)).transpose()?;
        let columns = table_columns(create, query.as_ref())?;
        let partition = |name| Ok(columns[names::column(name, columns.iter().map(|c| c.name.as_str()))?].name.clone());
        let partition_by = create.partition_by.iter().map(partition).collect::<Result<_>>()?;
        let definition = Definition { columns, partition_by, properties: create.properties.iter().cloned().collect() };

        let id = match &existing {
            Some(existing) => {
                self.change_relation(existing.id, |relation| relation.column_comments.clear());
                self.change_table(existing.id, |table| {
                    table.constraints.clear();
                    table.defaults.clear();
                });
                self.transaction.replace_table(existing.id, &definition).await?;
                existing.id
            }
            None => self.transaction.create_table(&schema, &create.name.name.text, &definition)?,
        };
        for column in &create.columns {
            self.set_default(id, &column.name.text, &column.declared.data_type, column.default.as_ref())?;
        }
        self.add_constraints(id, &create.constraints).await?;
        if existing.is_some() {
            self.check_dependents(id, false).await?;
        }
        let Some(query) = query.filter(|_| create.with_data) else { return Ok(None) };
        let target = self.target(id).await?;
        Ok(Some(self.load(&target, &query, &target.listed_columns(&[])?).await?.rows_written))
    }

    pub async fn attach_table(&mut self, name: &TableName, choice: Existing, location: &str) -> Result<()> {
        let (schema, existing) = self.place(name, false)?;
        let kept = existing.as_ref().map(|existing| existing.access.clone());
        if let Some(existing) = existing {
            if !self.may_replace(&existing, choice)? {
                return Ok(());
            }
            match existing.as_table().map(|table| &table.storage) {
                Some(Storage::External { path }) if path == location => return Ok(()),
                Some(Storage::External { .. }) => self.drop_relations(vec![existing], false)?,
                _ => return Err(relation_exists(&existing.name).hint("Its rows would be lost: drop it first.")),
            }
        }
        let id = self.transaction.attach_table(&schema, &name.name.text, location).await?;
        if let Some(kept) = kept {
            self.transaction.change_access(id, |access| *access = kept);
        }
        Ok(())
    }
}

fn check_is_ours(table: &Relation) -> Result<()> {
    match table.as_table().map(|table| &table.storage) {
        Some(Storage::External { path }) => {
            Err(Error::new(SqlState::WRONG_OBJECT_TYPE, format!("cannot replace table \"{}\"", table.name))
                .detail(format!("It stands for the Delta table at \"{path}\", whose rows would be lost."))
                .hint("Drop it first, which leaves its files."))
        }
        _ => Ok(()),
    }
}

fn table_columns(create: &CreateTable, query: Option<&Query>) -> Result<Vec<NewColumn>> {
    let mut columns: Vec<NewColumn> = create.columns.iter().map(new_column).collect();
    if let Some(query) = query {
        let selected = new_columns(query);
        if create.column_names.len() > selected.len() || !(columns.is_empty() || columns.len() == selected.len()) {
            return Err(Error::syntax("the table's columns do not match its query's in number"));
        }
        if columns.is_empty() {
            columns = selected;
            columns.iter_mut().zip(&create.column_names).for_each(|(column, name)| column.name = name.text.clone());
        }
    }
    names::check_distinct(columns.iter().map(|column| column.name.as_str()))?;
    Ok(columns)
}

pub(super) fn new_column(column: &ColumnDefinition) -> NewColumn {
    NewColumn {
        name: column.name.text.clone(),
        data_type: column.declared.data_type.clone(),
        nullable: !column.not_null,
        max_length: column.declared.max_length,
    }
}

/// The columns of a table that holds this query's rows.
pub fn new_columns(query: &Query) -> Vec<NewColumn> {
    let column = |field: &arrow::datatypes::FieldRef| NewColumn {
        name: field.name().clone(),
        data_type: field.data_type().clone(),
        nullable: true,
        max_length: None,
    };
    query.schema.fields().iter().map(column).collect()
}
