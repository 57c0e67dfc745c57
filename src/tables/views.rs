//! CREATE VIEW. A view keeps its text, and the ids that its names stood for.

use lakewire_catalog::{Kind, Relation, View};

use super::{Tables, relation_exists};
use crate::error::{Error, Result, SqlState};
use crate::lake::TEMP_SCHEMA;
use crate::query::names;
use crate::sql::{CreateView, ObjectKind};

impl Tables<'_> {
    pub async fn create_view(&mut self, create: &CreateView) -> Result<()> {
        let (query, reads) = {
            let mut binder = self.binder();
            (binder.bind_stored(&create.query.tree)?, binder.reads)
        };
        let (schema, existing) = self.place(&create.name, create.temporary || self.any_temporary(&reads.relations))?;
        self.transaction.rights().require_creation_in(&schema)?;
        let mut columns: Vec<String> = query.column_names().map(Into::into).collect();
        if create.column_names.len() > columns.len() {
            return Err(Error::syntax("CREATE VIEW specifies more column names than columns"));
        }
        columns.iter_mut().zip(&create.column_names).for_each(|(column, name)| *column = name.text.clone());
        names::check_distinct(columns.iter().map(String::as_str))?;
        let kind = Kind::View(View { sql: create.query.text.clone(), columns, sources: reads.named });

        let Some(existing) = existing else {
            let (id, name) = (self.transaction.new_id(), create.name.name.text.clone());
            self.transaction.put(Relation::new(id, schema, name, kind));
            return Ok(());
        };
        if !create.or_replace {
            return Err(relation_exists(&existing.name));
        }
        self.require_owner(&existing)?;
        self.check_kind(&existing, ObjectKind::View)?;
        if reads.relations.contains(&existing.id) {
            let message = format!("view \"{}\" would read itself, which is a cycle", existing.qualified());
            return Err(Error::new(SqlState::INVALID_OBJECT_DEFINITION, message));
        }
        self.change_relation(existing.id, |relation| relation.kind = kind);
        self.check_dependents(existing.id, false).await
    }

    pub fn any_temporary<'i>(&self, relations: impl IntoIterator<Item = &'i lakewire_catalog::Id>) -> bool {
        let mut relations = relations.into_iter().filter_map(|&id| self.catalog().relation_by_id(id));
        relations.any(|relation| relation.schema == TEMP_SCHEMA)
    }
}
