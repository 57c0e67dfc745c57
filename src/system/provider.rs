//! Scans a system table, doing no more work than the query's columns and filters call for.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::DFSchema;
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;
use lakewire_catalog::Id;

use super::Listing;
use super::inspector::{Details, Inspector};
use super::objects::Class;
use super::table::{Context, Depends, Logs, SystemTable};
use crate::error::Result;
use crate::query::plan::in_memory;
use crate::types::{OID, TEXT};

pub struct Provider {
    table: &'static SystemTable,
    schema: SchemaRef,
    inspector: Inspector,
}

impl Provider {
    pub fn new(table: &'static SystemTable, inspector: Inspector) -> Result<Self> {
        Ok(Self { table, schema: table.schema()?, inspector })
    }

    async fn rows(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
    ) -> Result<RecordBatch> {
        match &self.table.depends {
            Depends::Nothing(rows) => rows.get_or_init(|| self.list_all()).clone(),
            Depends::Session => self.list_all(),
            Depends::Logs(logs) if self.needs(logs, projection) => {
                let classes = self.matching(state, logs, filters)?;
                let relations: Vec<Id> = classes.iter().copied().flat_map(logs.of).unique().collect();
                let details = self.inspector.fetch(relations).await;
                self.list(classes, details)
            }
            Depends::Catalog | Depends::Logs(_) => self.kept(),
        }
    }

    /// The rows that follow from the catalog alone, which serve until it changes.
    fn kept(&self) -> Result<RecordBatch> {
        let generated = &self.inspector.objects.generated;
        if let Some(rows) = generated.lock().get(&self.table.oid) {
            return Ok(rows.clone());
        }
        let rows = self.list_all()?;
        generated.lock().insert(self.table.oid, rows.clone());
        Ok(rows)
    }

    fn list_all(&self) -> Result<RecordBatch> {
        self.list(self.inspector.objects.classes.values().collect(), HashMap::new())
    }

    fn list(&self, classes: Vec<&Class>, details: HashMap<Id, Details>) -> Result<RecordBatch> {
        let Inspector { objects, environment, .. } = &self.inspector;
        self.table.rows(&Context { objects, classes, details, environment: Some(environment) })
    }

    fn needs(&self, logs: &Logs, projection: Option<&Vec<usize>>) -> bool {
        let is_costly = |index: &usize| logs.needed_by.contains(&self.schema.field(*index).name().as_str());
        logs.needed_by.is_empty() || projection.is_none_or(|columns| columns.iter().any(is_costly))
    }

    /// The classes whose rows can pass the filters.
    fn matching(&self, state: &dyn Session, logs: &Logs, filters: &[Expr]) -> Result<Vec<&Class>> {
        let mut classes: Vec<&Class> = self.inspector.objects.classes.values().collect();
        for filter in filters {
            let [oid, schema, name] = logs.keys;
            let keys = Listing::of(&classes)
                .column(oid, OID, |class| class.oid)
                .column(schema, TEXT, |class| &class.schema)
                .column(name, TEXT, |class| &class.name)
                .finish()?;
            let present = (0..logs.keys.len()).filter(|&index| !logs.keys[index].is_empty());
            let keys = keys.project(&present.collect_vec())?;
            // The engine applies every filter again, so one that cannot be evaluated here can be left to it.
            let passes = DFSchema::try_from(keys.schema())
                .and_then(|schema| state.create_physical_expr(filter.clone(), &schema))
                .and_then(|test| test.evaluate(&keys)?.into_array(keys.num_rows()));
            if let Some(passes) = passes.ok().as_ref().and_then(|passes| passes.as_boolean_opt()) {
                let mut passes = passes.iter();
                classes.retain(|_| passes.next() == Some(Some(true)));
            }
        }
        Ok(classes)
    }
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> EngineResult<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match &self.table.depends {
            Depends::Logs(logs) if filter.column_refs().iter().all(|key| logs.keys.contains(&key.name.as_str())) => {
                TableProviderFilterPushDown::Inexact
            }
            _ => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let rows = in_memory(self.rows(state, projection, filters).await?)?;
        rows.scan(state, projection, &[], None).await
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.table.name)
    }
}
