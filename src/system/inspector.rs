//! The objects as one statement sees them: along its search path, and with what their logs hold in its transaction.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{Field, FieldRef};
use futures::{StreamExt, stream};
use lakewire_catalog::{Id, Relation};

use super::objects::{Class, Objects, PG_CATALOG, PG_TEMP};
use super::{CONCURRENT_TABLES, System};
use crate::error::Result;
use crate::lake::{Column, Snapshot, Transaction};
use crate::query::{Binder, Environment, names};
use crate::sql::{self, TableName, quote};
use crate::types;

#[derive(Clone)]
pub struct Inspector {
    pub system: System,
    pub objects: Arc<Objects>,
    pub environment: Environment,
    pub transaction: Transaction,
}

/// What the catalog does not know of a relation.
#[derive(Default)]
pub struct Details {
    pub columns: Vec<FieldRef>,
    snapshot: Option<Arc<Snapshot>>,
}

impl Details {
    pub fn rows(&self) -> Option<u64> {
        self.snapshot.as_ref()?.row_count()
    }

    /// The size of the files that hold the current version.
    pub fn bytes(&self) -> u64 {
        self.snapshot.as_ref().map_or(0, |snapshot| snapshot.file_set().files.iter().map(|file| file.size()).sum())
    }
}

impl Inspector {
    /// The schemas that are searched, with or without those that the search path need not name.
    pub fn path(&self, implicit: bool) -> Vec<&str> {
        let named = self.environment.search_path.iter().map(String::as_str);
        let unnamed = [PG_TEMP.1, PG_CATALOG.1].into_iter();
        let unnamed = unnamed.filter(|schema| implicit && !self.environment.search_path.iter().any(|on| on == schema));
        let exists = |schema: &&str| self.objects.namespaces.iter().any(|namespace| namespace.name == *schema);
        unnamed.chain(named).filter(exists).collect()
    }

    pub fn find(&self, name: &TableName) -> Result<Option<&Class>> {
        let exact = match &name.schema {
            Some(schema) => self.objects.named(&name.name.text).into_iter().find(|class| class.schema == schema.text),
            None => self.first_on_path(&name.name.text),
        };
        if exact.is_some() {
            return Ok(exact);
        }
        let alike = names::find_relation(&self.objects.catalog, &self.environment.search_path, name)?;
        Ok(alike.and_then(|relation| self.objects.classes.get(&relation.id)))
    }

    /// Whether its name alone finds it.
    pub fn is_visible(&self, class: &Class) -> bool {
        self.first_on_path(&class.name).is_some_and(|found| found.oid == class.oid)
    }

    /// The shortest way to write its name.
    pub fn spelling(&self, class: &Class) -> String {
        if self.is_visible(class) { quote(&class.name) } else { qualified(&class.schema, &class.name) }
    }

    fn first_on_path(&self, name: &str) -> Option<&Class> {
        let candidates = self.objects.named(name);
        self.path(true).into_iter().find_map(|schema| candidates.iter().copied().find(|class| class.schema == schema))
    }

    pub async fn fetch(&self, relations: Vec<Id>) -> HashMap<Id, Details> {
        let fetch = |relation: Id| async move { (relation, self.details(relation).await) };
        stream::iter(relations).map(fetch).buffer_unordered(CONCURRENT_TABLES).collect().await
    }

    /// As [`Self::fetch`], for the functions, which are synchronous.
    pub fn fetch_now(&self, relations: Vec<Id>) -> Result<HashMap<Id, Details>> {
        self.environment.wait(async { Ok(self.fetch(relations).await) })
    }

    /// One broken table or view must not hide all the others from a client, so it only lacks its columns.
    async fn details(&self, id: Id) -> Details {
        let Some(relation) = self.objects.catalog.relation_by_id(id) else { return Details::default() };
        if relation.as_view().is_some() {
            // Binding blocks while it waits for a table, which this very task may be in the middle of loading.
            let (inspector, view) = (self.clone(), relation.clone());
            let columns = tokio::task::spawn_blocking(move || inspector.view_columns(&view).ok()).await;
            return Details { columns: columns.ok().flatten().unwrap_or_default(), snapshot: None };
        }
        let Ok(snapshot) = self.transaction.snapshot(id).await else { return Details::default() };
        let field = |column: &Column| {
            let field = Field::new(&column.name, column.data_type.clone(), column.nullable);
            Arc::new(types::with_max_length(field, column.max_length))
        };
        let columns = snapshot.layout().columns.iter().map(field).collect();
        Details { columns, snapshot: Some(snapshot) }
    }

    fn view_columns(&self, view: &Relation) -> Result<Vec<FieldRef>> {
        // Binding a view can run a query, as PIVOT does, and that query could ask for the view's own columns.
        if self.system.is_describing_view {
            return Ok(Vec::new());
        }
        let environment = Environment {
            system: Arc::new(System { is_describing_view: true, ..self.system.clone() }),
            notify: Arc::new(drop::<String>),
            ..self.environment.clone()
        };
        let query = sql::parse_query(&format!("SELECT * FROM {}", qualified(&view.schema, &view.name)))?;
        let bound = Binder::new(&environment, &self.transaction).bind(&query)?;
        Ok(bound.schema.fields().to_vec())
    }
}

pub fn qualified(schema: &str, name: &str) -> String {
    format!("{}.{}", quote(schema), quote(name))
}
