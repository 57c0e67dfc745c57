//! What a table of `pg_catalog` or `information_schema` is: a way to list its rows, and what those depend on.

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, SchemaRef};
use lakewire_catalog::Id;

use super::inspector::Details;
use super::objects::{Class, Constraint, INFORMATION_SCHEMA, Kind, Objects, Oid, PG_CATALOG};
use super::pg_catalog::types::PgType;
use super::{Listing, information_schema, pg_catalog};
use crate::error::Result;
use crate::query::Environment;
use crate::types;

/// PostgreSQL fixes the OIDs of its tables, and numbers its views from here.
const FIRST_VIEW: Oid = 12_000;

pub struct SystemTable {
    pub oid: Oid,
    pub namespace: (Oid, &'static str),
    pub name: &'static str,
    pub depends: Depends,
    rows: Rows,
    schema: OnceLock<Result<SchemaRef>>,
}

enum Rows {
    Listed(fn(&Context) -> Result<RecordBatch>),
    /// The columns of a table of things that Lakewire does not have.
    None(&'static str),
}

/// Decides how long a table's rows can be kept.
pub enum Depends {
    Nothing(OnceLock<Result<RecordBatch>>),
    Catalog,
    Session,
    Logs(Logs),
}

/// A table's columns are in its log and a view's come from binding it, so they are fetched only where needed.
pub struct Logs {
    /// The columns that need them, or none if the rows themselves do.
    pub needed_by: &'static [&'static str],
    /// The columns that give the OID, the schema and the name of the class that a row is about, or "" for none.
    pub keys: [&'static str; 3],
    /// The relations that a class's rows need.
    pub of: fn(&Class) -> Vec<Id>,
}

/// What a table's rows are listed from.
pub struct Context<'a> {
    pub objects: &'a Objects,
    /// Those that the query may want.
    pub classes: Vec<&'a Class>,
    pub details: HashMap<Id, Details>,
    /// Absent when only the table's columns are wanted.
    pub environment: Option<&'a Environment>,
}

/// A column of a class.
pub struct Attribute<'a> {
    pub class: &'a Class,
    /// From 1.
    pub number: usize,
    pub field: FieldRef,
    pub pg_type: &'static PgType,
    pub modifier: i32,
}

pub fn all() -> &'static [SystemTable] {
    static ALL: LazyLock<Vec<SystemTable>> = LazyLock::new(|| {
        let standard = information_schema::tables().into_iter();
        let standard = standard.map(|table| SystemTable { namespace: INFORMATION_SCHEMA, ..table });
        let number = |(table, next): (SystemTable, Oid)| match table.oid {
            0 => SystemTable { oid: next, ..table },
            _ => table,
        };
        pg_catalog::tables().into_iter().chain(standard).zip(FIRST_VIEW..).map(number).collect()
    });
    &ALL
}

impl SystemTable {
    pub fn new(name: &'static str, rows: fn(&Context) -> Result<RecordBatch>) -> Self {
        Self::of(name, Rows::Listed(rows))
    }

    /// `columns` is as for [`Listing::fixed`].
    pub fn empty(name: &'static str, columns: &'static str) -> Self {
        Self::of(name, Rows::None(columns)).constant()
    }

    fn of(name: &'static str, rows: Rows) -> Self {
        Self { oid: 0, namespace: PG_CATALOG, name, depends: Depends::Catalog, rows, schema: OnceLock::new() }
    }

    pub fn numbered(self, oid: Oid) -> Self {
        Self { oid, ..self }
    }

    pub fn constant(self) -> Self {
        Self { depends: Depends::Nothing(OnceLock::new()), ..self }
    }

    pub fn live(self) -> Self {
        Self { depends: Depends::Session, ..self }
    }

    pub fn reading(self, logs: Logs) -> Self {
        Self { depends: Depends::Logs(logs), ..self }
    }

    pub fn is_view(&self) -> bool {
        self.oid >= FIRST_VIEW
    }

    pub fn schema(&self) -> Result<SchemaRef> {
        let of_no_objects = || {
            let objects = Objects::default();
            let context =
                Context { objects: &objects, classes: Vec::new(), details: HashMap::new(), environment: None };
            self.rows(&context).map(|rows| rows.schema())
        };
        self.schema.get_or_init(of_no_objects).clone()
    }

    pub fn rows(&self, context: &Context) -> Result<RecordBatch> {
        match self.rows {
            Rows::Listed(list) => list(context),
            Rows::None(columns) => Listing::<()>::of(&[]).fixed(columns).finish(),
        }
    }
}

impl<'a> Context<'a> {
    pub fn classes_where(&self, wanted: impl Fn(&Class) -> bool) -> Vec<&'a Class> {
        self.classes.iter().copied().filter(|class| wanted(class)).collect()
    }

    pub fn constraints(&self) -> Vec<&'a Constraint> {
        self.classes.iter().copied().flat_map(|class| &class.constraints).map(|constraint| &**constraint).collect()
    }

    pub fn attributes(&self) -> Vec<Attribute<'a>> {
        let mut attributes = Vec::new();
        for &class in &self.classes {
            for (index, field) in self.columns(class).into_iter().enumerate() {
                let (pg_type, modifier) = types::field_type(&field);
                let attribute = |pg_type| Attribute { class, number: index + 1, field, pg_type, modifier };
                attributes.extend(PgType::by_oid(pg_type.oid()).map(attribute));
            }
        }
        attributes
    }

    /// None if they were not fetched, or the table's log cannot be read.
    pub fn columns(&self, class: &Class) -> Vec<FieldRef> {
        let all = class.source().map_or(&[][..], |relation| self.columns_of(relation));
        match &class.kind {
            Kind::System(table) => table.schema().map(|schema| schema.fields().to_vec()).unwrap_or_default(),
            Kind::Index(key) => {
                key.columns().iter().filter_map(|name| all.iter().find(|field| field.name() == name)).cloned().collect()
            }
            _ => all.to_vec(),
        }
    }

    /// The numbers of a relation's columns, from 1.
    pub fn numbers(&self, relation: Id, names: &[String]) -> Vec<usize> {
        let all = self.columns_of(relation);
        names.iter().filter_map(|name| Some(all.iter().position(|field| field.name() == name)? + 1)).collect()
    }

    fn columns_of(&self, relation: Id) -> &[FieldRef] {
        self.details.get(&relation).map_or(&[][..], |details| details.columns.as_slice())
    }
}

/// For [`Logs::of`]: every class needs its own columns.
pub fn own_columns(class: &Class) -> Vec<Id> {
    class.source().into_iter().collect()
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn every_table_has_its_own_oid_and_columns_of_known_types() {
        assert!(all().iter().map(|table| table.oid).all_unique());
        for table in all() {
            let schema = table.schema().unwrap_or_else(|error| panic!("{}: {error}", table.name));
            assert!(schema.fields().iter().map(|field| field.name()).all_unique(), "{}", table.name);
            let is_known = |field: &FieldRef| PgType::by_oid(types::field_type(field).0.oid()).is_some();
            assert!(schema.fields().iter().all(is_known), "{}", table.name);
        }
    }
}
