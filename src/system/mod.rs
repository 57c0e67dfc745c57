//! What describes the warehouse: `pg_catalog`, `information_schema`, `sys`, and the results of SHOW and DESCRIBE.
//!
//! `objects` puts the catalog in PostgreSQL's terms, once for each state of it. An `inspector` adds one statement's
//! search path and transaction. Each `table` lists its rows from those, and the `functions` look things up in them.

pub mod dataflows;
mod datum;
mod functions;
mod information_schema;
mod inspector;
mod listing;
mod objects;
mod pg_catalog;
mod provider;
mod queries;
pub mod reports;
mod table;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use async_trait::async_trait;
use futures::{StreamExt, stream};
use lakewire_catalog::{Id, Relation};
use parking_lot::Mutex;

use self::inspector::Inspector;
pub use self::listing::Listing;
use self::objects::{Kind, Objects};
use self::provider::Provider;
pub use self::queries::{LoggedQuery, QueryLog};
use crate::error::Result;
use crate::lake::{Lake, Snapshot, Transaction};
use crate::query::{Environment, SystemFunction, SystemScan, SystemTables};
use crate::sql::TableName;

/// How many tables' logs are read side by side.
const CONCURRENT_TABLES: usize = 16;

#[derive(Clone)]
pub struct System {
    lake: Arc<Lake>,
    /// For each role, those of the catalog that it asked about last.
    objects: Arc<Mutex<HashMap<Id, Arc<Objects>>>>,
    pub queries: Arc<QueryLog>,
    is_describing_view: bool,
}

impl System {
    pub fn new(lake: Arc<Lake>) -> Self {
        Self { lake, objects: Arc::default(), queries: Arc::default(), is_describing_view: false }
    }

    fn inspector(&self, environment: &Environment, transaction: &Transaction) -> Inspector {
        let (catalog, role) = (transaction.catalog(), transaction.role());
        let known = self.objects.lock().get(&role).cloned();
        let objects = known.filter(|known| known.describes(catalog)).unwrap_or_else(|| {
            let objects = Arc::new(Objects::of(catalog, role));
            let mut all = self.objects.lock();
            all.retain(|&other, _| catalog.role_by_id(other).is_some());
            all.insert(role, objects.clone());
            objects
        });
        Inspector { system: self.clone(), objects, environment: environment.clone(), transaction: transaction.clone() }
    }
}

#[async_trait]
impl SystemTables for System {
    async fn rows(&self, name: &TableName, transaction: &Transaction) -> Result<Option<RecordBatch>> {
        if name.schema.as_ref().is_none_or(|schema| schema.text != "sys") {
            return Ok(None);
        }
        match name.name.text.as_str() {
            "tables" => tables(transaction).await.map(Some),
            "connections" => reports::connections(&transaction.rights().visible()).map(Some),
            "queries" => self.queries.rows(&transaction.rights()).map(Some),
            other => dataflows::table(other, &transaction.rights(), self.lake.store()).transpose(),
        }
    }

    fn table(
        &self,
        name: &TableName,
        environment: &Environment,
        transaction: &Transaction,
    ) -> Result<Option<SystemScan>> {
        if !table::all().iter().any(|table| table.name == name.name.text) {
            return Ok(None);
        }
        let inspector = self.inspector(environment, transaction);
        let Some(&Kind::System(table)) = inspector.find(name)?.map(|class| &class.kind) else { return Ok(None) };
        let scan: SystemScan = (table.namespace.1, Arc::new(Provider::new(table, inspector)?));
        Ok(Some(scan))
    }

    fn function(
        &self,
        name: &str,
        args: &[DataType],
        environment: &Environment,
        transaction: &Transaction,
    ) -> Option<SystemFunction> {
        functions::find(name, args, || self.inspector(environment, transaction))
    }
}

/// A table whose log cannot be read is still listed, with no version.
async fn tables(transaction: &Transaction) -> Result<RecordBatch> {
    let visible = transaction.rights().visible();
    let tables: Vec<_> = visible.named_relations().filter(|relation| relation.as_table().is_some()).cloned().collect();
    let load = |table: Arc<Relation>| async move { (transaction.snapshot(table.id).await.ok(), table) };
    let tables: Vec<(Option<Arc<Snapshot>>, Arc<Relation>)> =
        stream::iter(tables).map(load).buffered(CONCURRENT_TABLES).collect().await;
    Listing::of(&tables)
        .text("schema_name", |(_, table)| Some(&table.schema))
        .text("table_name", |(_, table)| Some(&table.name))
        .text("location", |(snapshot, _)| Some(snapshot.as_ref()?.location().display()))
        .bigint("version", |(snapshot, _)| Some(snapshot.as_ref()?.version() as i64))
        .bigint("row_count", |(snapshot, _)| Some(snapshot.as_ref()?.row_count()? as i64))
        .text("dataflow", |(_, table)| table.as_table()?.origin.as_ref()?.dataflow.as_ref())
        .text("comment", |(_, table)| table.comment.as_ref())
        .finish()
}
