//! A transaction's changes to tables, held in memory until it commits.
//!
//! However many statements change a table, they fold into one edit. A change that fails leaves nothing staged.

use std::sync::Arc;

use imbl::OrdSet;
use lakewire_catalog::{Id, Rule, Table};

use super::entry::Edit;
use super::metadata::TableMetadata;
use super::{Alteration, AsOf, DataFile, Definition, Layout, Snapshot, Transaction, check_key, definition};
use crate::error::{Error, Result, SqlState};

const CREATE: &str = "CREATE TABLE";
const REPLACE: &str = "CREATE OR REPLACE TABLE";

/// Files added and removed. The transaction takes the added files over, and deletes them if it does not commit.
pub struct Change {
    /// For the table's history: "WRITE", "MERGE" and so on.
    pub operation: &'static str,
    pub added: Vec<Arc<DataFile>>,
    pub removed: Vec<Arc<DataFile>>,
    pub conflicts: Conflicts,
    /// False if the same rows only move to other files.
    pub changes_rows: bool,
    /// False if no key can have come to repeat.
    pub changes_keys: bool,
    pub rows: u64,
}

/// Which concurrent changes of rows fail the commit. A change of metadata always does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Conflicts {
    /// None: a blind append.
    None,
    /// Those to the files that this change removes.
    Files,
    /// All.
    Table,
}

#[derive(Clone)]
pub(super) struct Staged {
    /// The table before this transaction's changes, and after them.
    pub base: Arc<Snapshot>,
    pub current: Arc<Snapshot>,
    pub operation: Option<&'static str>,
    pub conflicts: Conflicts,
    pub changes_keys: bool,
    pub rows: u64,
    changes_rows: bool,
    /// The only paths at which `base` and `current` can differ.
    paths: OrdSet<String>,
}

/// An enforced primary or unique key.
pub(super) struct Key {
    name: String,
    columns: Vec<usize>,
}

impl Transaction {
    /// Checks that the table can be written, and its enforced keys.
    pub async fn stage(&mut self, table: Id, change: Change) -> Result<()> {
        let before = self.snapshot(table).await?;
        self.pin.note_written(&before, &change.added)?;
        // A file that comes back with a larger deletion vector brings no new key.
        let new = change.added.iter().filter(|file| before.file(file.path()).is_none()).cloned().collect();
        self.apply(table, before.metadata.clone(), change, new).await
    }

    /// Makes the commit fail if the table's rows change meanwhile, as when a new constraint was checked against them.
    pub async fn guard(&mut self, table: Id) -> Result<()> {
        let mut staged = self.staged_or_new(table).await?;
        staged.conflicts = Conflicts::Table;
        self.staged.insert(table, staged);
        Ok(())
    }

    /// Removes every row and gives the table a new definition. Its history goes on.
    pub async fn replace_table(&mut self, table: Id, definition: &Definition) -> Result<()> {
        let before = self.snapshot(table).await?;
        let metadata = definition::replace(&before.metadata, definition)?;
        let change = Change { removed: before.files().cloned().collect(), ..Change::new(REPLACE, Conflicts::Table) };
        self.apply(table, metadata, change, Vec::new()).await
    }

    /// Changes the Delta metadata only. The caller brings the catalog in line, and checks rows before SET NOT NULL.
    pub async fn alter_table(&mut self, table: Id, alteration: Alteration) -> Result<()> {
        let before = self.snapshot(table).await?;
        let (name, _) = self.table(table)?;
        let change = match &alteration {
            Alteration::AddColumn(column) if column.nullable => Change::new("ADD COLUMNS", Conflicts::None),
            Alteration::AddColumn(_) if before.row_count() == Some(0) => Change::new("ADD COLUMNS", Conflicts::Table),
            Alteration::AddColumn(column) => {
                let message = format!("column \"{}\" of relation \"{name}\" contains null values", column.name);
                return Err(Error::new(SqlState::NOT_NULL_VIOLATION, message));
            }
            Alteration::DropColumn(_) => Change::new("DROP COLUMNS", Conflicts::None),
            Alteration::RenameColumn { .. } => Change::new("RENAME COLUMN", Conflicts::None),
            Alteration::SetNullable { nullable: true, .. } => Change::new("CHANGE COLUMN", Conflicts::None),
            Alteration::SetNullable { nullable: false, .. } => Change::new("CHANGE COLUMN", Conflicts::Table),
            Alteration::SetProperties(_) => Change::new("SET TBLPROPERTIES", Conflicts::None),
        };
        let metadata = definition::alter(name, &before.metadata, alteration)?;
        self.apply(table, metadata, change, Vec::new()).await
    }

    /// Makes a new version with the rows, columns and properties of an old one.
    pub async fn restore(&mut self, table: Id, as_of: AsOf) -> Result<()> {
        let (before, past) = (self.snapshot(table).await?, self.snapshot_as_of(table, as_of).await?);
        let metadata = definition::restore(&before.metadata, &past.metadata)?;
        let (name, stored) = self.table(table)?;
        past.check_writable(name, false)?;
        // The version may be older than a key, and so lack its columns or break it.
        Key::all(name, stored, &metadata.layout)?;
        let (added, removed) = (past.files_not_in(&before), before.files_not_in(&past));
        let new = added.clone();
        let change = Change { added, removed, changes_keys: true, ..Change::new("RESTORE", Conflicts::Table) };
        self.apply(table, metadata, change, new).await
    }

    /// `new` are the added files whose keys may clash with others.
    async fn apply(
        &mut self,
        table: Id,
        metadata: Arc<TableMetadata>,
        change: Change,
        new: Vec<Arc<DataFile>>,
    ) -> Result<()> {
        let mut staged = self.staged_or_new(table).await?;
        let (name, stored) = self.table(table)?;
        let Change { operation, added, removed, conflicts, changes_rows, changes_keys, rows } = change;
        staged.current.check_writable(name, changes_rows && !removed.is_empty())?;
        if let Some(gone) = removed.iter().find(|file| !staged.current.holds(file)) {
            return Err(Error::internal(format_args!("table \"{name}\" no longer has file \"{}\"", gone.path())));
        }

        // The log gets one entry for the transaction, in which a compaction after a change of rows is part of it.
        let changes_rows = staged.changes_rows || (changes_rows && !(added.is_empty() && removed.is_empty()));
        let edit = Edit { added, removed, changes_rows, ..Edit::default() };
        if !edit.is_empty() || !metadata.same_as(&staged.current.metadata) || operation == REPLACE {
            staged.operation = Some(match staged.operation {
                Some(first @ (CREATE | REPLACE)) => first,
                Some(other) if other != operation => "TRANSACTION",
                _ => operation,
            });
        }
        let mut after = Snapshot::clone(&staged.current);
        after.metadata = metadata;
        after.change_files(&edit);

        if changes_keys && !new.is_empty() {
            let keys = Key::all(name, stored, after.layout())?;
            if !keys.is_empty() {
                let others = without(&after, &new);
                Key::check_all(&keys, &after, new, &others).await?;
            }
            staged.changes_keys = true;
        }
        for file in edit.added.iter().chain(&edit.removed) {
            staged.paths.insert(file.path().to_owned());
        }
        staged.current = Arc::new(after);
        staged.conflicts = staged.conflicts.max(conflicts);
        staged.changes_rows = changes_rows;
        staged.rows += rows;
        self.staged.insert(table, staged);
        Ok(())
    }

    async fn staged_or_new(&self, table: Id) -> Result<Staged> {
        match self.staged.get(&table) {
            Some(staged) => Ok(staged.clone()),
            None => Ok(Staged::new(self.pin.snapshot(table).await?)),
        }
    }
}

fn without(snapshot: &Snapshot, files: &[Arc<DataFile>]) -> Vec<Arc<DataFile>> {
    let paths: std::collections::HashSet<&str> = files.iter().map(|file| file.path()).collect();
    snapshot.files().filter(|file| !paths.contains(file.path())).cloned().collect()
}

impl Change {
    fn new(operation: &'static str, conflicts: Conflicts) -> Self {
        let (added, removed) = (Vec::new(), Vec::new());
        Self { operation, added, removed, conflicts, changes_rows: true, changes_keys: false, rows: 0 }
    }
}

impl Staged {
    pub fn new(base: Arc<Snapshot>) -> Self {
        Self {
            operation: (!base.is_committed()).then_some(CREATE),
            current: base.clone(),
            base,
            conflicts: Conflicts::None,
            changes_keys: false,
            rows: 0,
            changes_rows: false,
            paths: OrdSet::new(),
        }
    }

    /// The net change. A file that was added and then removed is not in it.
    pub fn edit(&self) -> Edit {
        let only_in = |one: &Snapshot, other: &Snapshot| -> Vec<Arc<DataFile>> {
            self.paths.iter().filter_map(|path| one.file(path)).filter(|file| !other.holds(file)).cloned().collect()
        };
        let (old, new, created) = (&self.base.metadata, &self.current.metadata, !self.base.is_committed());
        Edit {
            protocol: (created || old.protocol != new.protocol).then(|| new.protocol.clone()),
            metadata: (created || old.action != new.action).then(|| new.action.clone()),
            added: only_in(&self.current, &self.base),
            removed: only_in(&self.base, &self.current),
            spellings: Vec::new(),
            changes_rows: self.changes_rows,
        }
    }
}

impl Key {
    pub fn all(name: &str, table: &Table, layout: &Layout) -> Result<Vec<Self>> {
        let mut keys = Vec::new();
        for constraint in &table.constraints {
            let Rule::Key { columns, enforced: true, .. } = &constraint.rule else { continue };
            let position = |column: &String| {
                layout.columns.iter().position(|candidate| candidate.name == *column).ok_or_else(|| {
                    Error::new(SqlState::UNDEFINED_COLUMN, format!("column \"{column}\" named in key does not exist"))
                        .detail(format!("Constraint \"{}\" of table \"{name}\" needs it.", constraint.name))
                })
            };
            let columns = columns.iter().map(position).collect::<Result<_>>()?;
            keys.push(Self { name: constraint.name.clone(), columns });
        }
        Ok(keys)
    }

    /// Fails if a key repeats within `new`, or between `new` and `others`.
    pub async fn check_all(
        keys: &[Self],
        table: &Snapshot,
        new: Vec<Arc<DataFile>>,
        others: &[Arc<DataFile>],
    ) -> Result<()> {
        let new = table.set_of(new);
        for key in keys {
            check_key(&key.name, &key.columns, &new, others).await?;
        }
        Ok(())
    }
}
