//! Changes to schemas, tables and views, staged in a transaction. Statements and dataflows share them.

mod alter;
mod authorize;
mod comment;
mod connections;
mod constraints;
mod create;
mod dependents;
mod drop;
mod edit;
mod grants;
mod index;
mod restore;
mod roles;
mod views;
mod write;

use std::sync::Arc;

use lakewire_catalog::{Catalog, Id, Kind, Relation, Table};

pub use self::create::new_columns;
pub use self::drop::marks_prefix;
pub use self::write::check_not_replaced;
use crate::error::{Error, Result, SqlState};
use crate::lake::Transaction;
use crate::query::{Binder, Environment, Target, names};
use crate::sql::{ObjectKind, TableName};

/// One statement's hold on the warehouse. Nothing that it does shows before the transaction commits.
pub struct Tables<'a> {
    pub environment: &'a Environment,
    pub transaction: &'a mut Transaction,
}

impl Tables<'_> {
    pub fn catalog(&self) -> &Catalog {
        self.transaction.catalog()
    }

    pub fn binder(&self) -> Binder<'_> {
        Binder::new(self.environment, self.transaction)
    }

    pub fn notify(&self, message: String) {
        (self.environment.notify)(message);
    }

    pub fn find(&self, name: &TableName) -> Result<Option<Arc<Relation>>> {
        names::find_relation(self.catalog(), &self.environment.search_path, name)
    }

    pub fn table(&self, name: &TableName) -> Result<Arc<Relation>> {
        names::table(self.catalog(), &self.environment.search_path, name)
    }

    pub async fn target(&self, table: Id) -> Result<Target> {
        Target::load(self.transaction, table).await
    }

    async fn column_names(&self, relation: Id) -> Result<Vec<String>> {
        match self.catalog().relation_by_id(relation).and_then(|relation| relation.as_view()) {
            Some(view) => Ok(view.columns.clone()),
            None => Ok(self.target(relation).await?.column_names().map(Into::into).collect()),
        }
    }

    /// Changes what the catalog holds about a relation.
    pub fn change_relation(&mut self, id: Id, change: impl FnOnce(&mut Relation)) {
        let Some(before) = self.catalog().relation_by_id(id) else { return };
        let mut after = Relation::clone(before);
        change(&mut after);
        if after != **before {
            self.transaction.put(after);
        }
    }

    pub fn change_table(&mut self, id: Id, change: impl FnOnce(&mut Table)) {
        self.change_relation(id, |relation| {
            if let Kind::Table(table) = &mut relation.kind {
                change(table);
            }
        });
    }

    pub fn kind_of(&self, relation: &Relation) -> ObjectKind {
        let is_materialized_view =
            self.catalog().dataflow(&relation.qualified()).is_some_and(|flow| flow.materialized_view);
        match relation.kind {
            Kind::View(_) => ObjectKind::View,
            Kind::Table(_) if is_materialized_view => ObjectKind::MaterializedView,
            Kind::Table(_) => ObjectKind::Table,
        }
    }

    pub fn check_kind(&self, relation: &Relation, expected: ObjectKind) -> Result<()> {
        let actual = self.kind_of(relation);
        if actual == expected {
            return Ok(());
        }
        Err(Error::new(SqlState::WRONG_OBJECT_TYPE, format!("\"{}\" is not a {}", relation.name, noun(expected)))
            .detail(format!("It is a {}.", noun(actual))))
    }
}

pub fn noun(kind: ObjectKind) -> &'static str {
    match kind {
        ObjectKind::Schema => "schema",
        ObjectKind::Table => "table",
        ObjectKind::View => "view",
        ObjectKind::MaterializedView => "materialized view",
        ObjectKind::Dataflow => "dataflow",
    }
}

pub fn relation_exists(name: &str) -> Error {
    Error::new(SqlState::DUPLICATE_TABLE, format!("relation \"{name}\" already exists"))
}
