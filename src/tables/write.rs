//! Adds rows to a table, and empties one.

use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::LogicalPlan;
use lakewire_catalog::{Origin, Relation};

use super::Tables;
use crate::error::{Error, Result, SqlState};
use crate::lake::{self, Change, Conflicts, Deletions, FileSet, Rewritten, Written};
use crate::query::{Query, Target, rows_read};
use crate::sql::TableName;

/// What one append did.
pub struct Loaded {
    pub files: FileSet,
    pub rows_read: u64,
    pub rows_written: u64,
}

impl Tables<'_> {
    /// The table that a user's statement is about to change.
    pub async fn writable(&self, name: &TableName) -> Result<Target> {
        let table = self.table(name)?;
        check_not_replaced(&table)?;
        let target = self.target(table.id).await?;
        target.snapshot.check_writable(&table.name, false)?;
        Ok(target)
    }

    /// Appends a query's rows. Its columns fill `columns` in order, and the others take their defaults.
    pub async fn load(&mut self, target: &Target, query: &Query, columns: &[usize]) -> Result<Loaded> {
        let plan = self.binder().stored_as(query, target, columns)?;
        self.append(target, &plan).await
    }

    pub async fn append(&mut self, target: &Target, rows: &LogicalPlan) -> Result<Loaded> {
        let engine = &self.environment.engine;
        let plan = engine.compile(rows).await?;
        let Written { files, rows } = self.write(target, engine.partitions(plan.clone())?).await?;
        let loaded = Loaded {
            files: FileSet {
                files: files.clone(),
                location: target.snapshot.location().clone(),
                layout: target.snapshot.layout().clone(),
            },
            rows_read: rows_read(&plan) as u64,
            rows_written: rows,
        };
        if rows > 0 {
            let change = Change {
                operation: "WRITE",
                added: files,
                removed: Vec::new(),
                conflicts: Conflicts::None,
                changes_rows: true,
                changes_keys: true,
                rows,
            };
            self.transaction.stage(target.relation.id, change).await?;
        }
        Ok(loaded)
    }

    pub(super) async fn write(&self, target: &Target, rows: Vec<SendableRecordBatchStream>) -> Result<Written> {
        let check = self.binder().row_check(target)?;
        lake::write_files(&target.relation.name, target.snapshot.location(), target.snapshot.layout(), rows, check)
            .await
    }

    /// Removes rows by their ids in the target's snapshot.
    pub async fn delete(&mut self, target: &Target, ids: &[i64], deletion_vectors: bool) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let mut deletions = Deletions::default();
        let rows = ids.iter().filter(|&&id| deletions.insert(id)).count() as u64;
        let Rewritten { added, removed } =
            lake::remove_rows(&target.relation.name, &target.snapshot.file_set(), deletions, deletion_vectors).await?;
        let (operation, conflicts) = ("DELETE", Conflicts::Files);
        let change = Change { operation, added, removed, conflicts, changes_rows: true, changes_keys: false, rows };
        self.transaction.stage(target.relation.id, change).await
    }

    pub async fn truncate(&mut self, name: &TableName) -> Result<()> {
        self.empty(&self.writable(name).await?, "TRUNCATE").await
    }

    pub async fn empty(&mut self, target: &Target, operation: &'static str) -> Result<()> {
        let change = Change {
            operation,
            added: Vec::new(),
            removed: target.snapshot.file_set().files,
            conflicts: Conflicts::Table,
            changes_rows: true,
            changes_keys: false,
            rows: target.snapshot.row_count().unwrap_or(0),
        };
        self.transaction.stage(target.relation.id, change).await
    }
}

/// The next refresh would undo any other change to a table that a dataflow replaces.
pub fn check_not_replaced(table: &Relation) -> Result<()> {
    match table.as_table().and_then(|table| table.origin.as_ref()) {
        Some(Origin { dataflow: Some(dataflow), replaces: true }) => {
            Err(Error::new(SqlState::WRONG_OBJECT_TYPE, format!("cannot change table \"{}\"", table.qualified()))
                .detail(format!("Dataflow \"{dataflow}\" replaces it at each refresh."))
                .hint("Change the dataflow or its sources, or drop the dataflow to keep the table as your own."))
        }
        _ => Ok(()),
    }
}
