//! A transaction: one state of the warehouse, and the changes made on top of it.
//!
//! Nothing that it does is visible to others before `commit`. A clone is a savepoint, and dropping is rollback.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use imbl::{OrdMap, OrdSet};
use lakewire_catalog::{Catalog, Id, Kind, NOBODY, Object, Relation, STATE_SCHEMA, Storage, Table};

use super::folder::Folder;
use super::log::Log;
use super::pins::Pin;
use super::staging::Staged;
use super::warehouse::folder_name;
use super::{Definition, Lake, Snapshot, definition};
use crate::error::{Error, Result, SqlState};

pub const TEMP_SCHEMA: &str = "pg_temp";

/// While it or a clone lives, vacuum spares all that it can see.
#[derive(Clone)]
pub struct Transaction {
    pub(super) pin: Arc<Pin>,
    pub(super) catalog: Catalog,
    pub(super) role: Id,
    /// The objects that were put or removed.
    pub(super) touched: OrdSet<Id>,
    pub(super) staged: OrdMap<Id, Staged>,
}

/// One client's temporary tables and views. They have no log, and their files go when the last clone does.
#[derive(Clone, Default)]
pub struct Temporary {
    relations: Vec<Arc<Relation>>,
    snapshots: OrdMap<Id, Arc<Snapshot>>,
}

impl Temporary {
    pub(super) fn snapshot(&self, table: Id) -> Option<&Arc<Snapshot>> {
        self.snapshots.get(&table)
    }
}

impl Lake {
    /// As the last commit left it.
    pub fn catalog(&self) -> Catalog {
        self.state.load().catalog.clone()
    }

    /// Does no I/O. The transaction has no rights until it is told for which role it acts.
    pub fn begin(self: &Arc<Self>, temporary: &Temporary) -> Transaction {
        let pin = Pin::new(self, temporary);
        let mut catalog = pin.state.catalog.clone();
        for relation in &temporary.relations {
            catalog.put(Relation::clone(relation).into());
        }
        Transaction { pin, catalog, role: NOBODY, touched: OrdSet::new(), staged: OrdMap::new() }
    }
}

impl Transaction {
    /// With this transaction's changes, and with the relations of [`TEMP_SCHEMA`], though not that schema itself.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn new_id(&self) -> Id {
        self.pin.lake.next_id.fetch_add(1, Ordering::Relaxed)
    }

    /// Inserts the object, or replaces the one with its id.
    pub fn put(&mut self, object: impl Into<Object>) {
        self.put_as_it_is(self.with_access(object.into()));
    }

    pub(super) fn put_as_it_is(&mut self, object: Object) {
        self.touched.insert(object.id());
        self.catalog.put(object);
    }

    /// An owned table's folder goes after the commit, once no reader can need it.
    pub fn remove(&mut self, id: Id) {
        self.touched.insert(id);
        self.catalog.remove(id);
        self.staged.remove(&id);
    }

    /// Takes over what `branch` has done since it was cloned from `start`. This one must have left those objects alone.
    pub fn absorb(&mut self, start: &Self, branch: &Self) {
        for &id in branch.touched.iter().filter(|&&id| branch.catalog.object(id) != start.catalog.object(id)) {
            match branch.catalog.object(id) {
                Some(object) => self.put_as_it_is(object),
                None => self.remove(id),
            }
        }
        for (id, staged) in &branch.staged {
            let is_same =
                |old: &Staged| Arc::ptr_eq(&old.current, &staged.current) && old.conflicts == staged.conflicts;
            if !start.staged.get(id).is_some_and(is_same) {
                self.staged.insert(*id, staged.clone());
            }
        }
    }

    /// With this transaction's own writes. Other engines' commits enter up to the table's first use.
    pub async fn snapshot(&self, table: Id) -> Result<Arc<Snapshot>> {
        match self.staged.get(&table) {
            Some(staged) => Ok(staged.current.clone()),
            None => self.pin.snapshot(table).await,
        }
    }

    pub fn create_table(&mut self, schema: &str, name: &str, definition: &Definition) -> Result<Id> {
        let metadata = definition::create(definition)?;
        let (id, lake) = (self.new_id(), &self.pin.lake);
        let folder = folder_name(name, id);
        let (location, storage) = if schema == TEMP_SCHEMA {
            (lake.warehouse.scratch.child(&folder), Storage::Temporary)
        } else {
            (lake.warehouse.tables.child(&folder), Storage::Owned { folder })
        };
        let folder = Folder::new(location, &lake.background);
        // Only a commit to the catalog makes it last.
        folder.discard();
        self.put_table(id, schema, name, storage)?;
        self.staged.insert(id, Staged::new(Arc::new(Snapshot::empty(folder, metadata, None))));
        Ok(id)
    }

    /// Names a Delta table that exists among the user's files.
    pub async fn attach_table(&mut self, schema: &str, name: &str, path: &str) -> Result<Id> {
        if schema == TEMP_SCHEMA {
            return Err(Error::unsupported("a temporary table with a LOCATION"));
        }
        let storage = Storage::External { path: path.to_owned() };
        let folder = self.pin.lake.folder(&self.catalog, &storage)?;
        let snapshot = Log(&folder).load(None).await?;
        let id = self.new_id();
        self.put_table(id, schema, name, storage)?;
        self.pin.attach(id, snapshot);
        Ok(id)
    }

    fn put_table(&mut self, id: Id, schema: &str, name: &str, storage: Storage) -> Result<()> {
        if ![TEMP_SCHEMA, STATE_SCHEMA].contains(&schema) && self.catalog.schema(schema).is_none() {
            return Err(Error::new(SqlState::INVALID_SCHEMA_NAME, format!("schema \"{schema}\" does not exist")));
        }
        if self.catalog.relation(schema, name).is_some() {
            return Err(Error::new(SqlState::DUPLICATE_TABLE, format!("relation \"{name}\" already exists")));
        }
        self.rights().require_creation_in(schema)?;
        self.put(Relation::new(id, schema.into(), name.into(), Kind::Table(Table::new(storage))));
        Ok(())
    }

    /// The table's name, and what the catalog knows of it.
    pub(super) fn table(&self, id: Id) -> Result<(&str, &Table)> {
        let relation = self.catalog.relation_by_id(id).ok_or_else(|| Error::internal(format_args!("no table {id}")))?;
        let name = relation.name.as_str();
        let not_a_table = || Error::new(SqlState::WRONG_OBJECT_TYPE, format!("\"{name}\" is not a table"));
        Ok((name, relation.as_table().ok_or_else(not_a_table)?))
    }

    /// The table without this transaction's writes, for a `purpose` that needs its log.
    pub(super) async fn logged(&self, table: Id, purpose: &str) -> Result<Arc<Snapshot>> {
        if self.table(table)?.1.storage == Storage::Temporary {
            return Err(Error::unsupported(format_args!("{purpose} of a temporary table")));
        }
        match self.staged.get(&table) {
            Some(staged) => Ok(staged.base.clone()),
            None => self.pin.snapshot(table).await,
        }
    }

    /// The client's temporary relations as a commit leaves them.
    pub(super) fn temporary_after_commit(&self) -> Result<Temporary> {
        let relations: Vec<_> = self.catalog.relations_in(TEMP_SCHEMA).cloned().collect();
        let mut snapshots = OrdMap::new();
        for id in relations.iter().map(|relation| relation.id) {
            if let Some(staged) = self.staged.get(&id) {
                let edit = staged.edit();
                self.pin.release(&staged.base, &edit.added);
                snapshots.insert(id, Arc::new(staged.base.after(&edit, None)?));
            } else if let Some(snapshot) = self.pin.temporary.snapshot(id) {
                snapshots.insert(id, snapshot.clone());
            }
        }
        Ok(Temporary { relations, snapshots })
    }
}
