//! The rights that a statement needs on what it changes. The binder checks those on what it reads.
//!
//! A kind of statement that is not listed here is for `admin` alone. A name that means nothing passes, so that the
//! statement itself reports or skips it.

use lakewire_catalog::Privilege::{self, Delete, Insert, Select, Truncate, Update};
use lakewire_catalog::Relation;

use super::Tables;
use crate::error::{Error, Result, SqlState};
use crate::query::names;
use crate::sql::{AlterAction, CommentTarget, Existing, MergeAction, Name, ObjectKind, Statement, TableName};

impl Tables<'_> {
    pub fn authorize(&self, statement: &Statement) -> Result<()> {
        let rights = self.transaction.rights();
        if rights.is_admin() {
            return Ok(());
        }
        match statement {
            Statement::Query(_) | Statement::CopyTo { .. } | Statement::Summarize(_) => Ok(()),
            // These check for themselves, or touch only what is the role's to see.
            Statement::Roles(_)
            | Statement::CreateView(_)
            | Statement::Refresh(_)
            | Statement::ShowDataflows
            | Statement::DiscardTemporary => Ok(()),
            Statement::Explain { statement, .. } => self.authorize(statement),

            Statement::Insert(insert) => {
                let updates = insert.on_conflict.as_ref().is_some_and(|clause| !clause.assignments.is_empty());
                self.require(&insert.target.table, if updates { &[Insert, Update, Select] } else { &[Insert] })
            }
            // Even without WHERE, an error can show the row.
            Statement::Update(update) => self.require(&update.target.table, &[Update, Select]),
            Statement::Delete(delete) => {
                let reads = delete.condition.is_some() || !delete.using.is_empty();
                self.require(&delete.target.table, if reads { &[Delete, Select] } else { &[Delete] })
            }
            Statement::Merge(merge) => merge.clauses.iter().try_for_each(|clause| {
                let privilege = match clause.action {
                    MergeAction::Update(_) | MergeAction::UpdateAll => Update,
                    MergeAction::Insert { .. } | MergeAction::InsertAll => Insert,
                    MergeAction::Delete => Delete,
                    MergeAction::Nothing => Select,
                };
                self.require(&merge.target.table, &[privilege, Select])
            }),
            Statement::Truncate(tables) => tables.iter().try_for_each(|table| self.require(table, &[Truncate])),
            Statement::CopyFrom { table, .. } => self.require(table, &[Insert]),
            Statement::DescribeHistory(table) => self.require(table, &[Select]),
            Statement::CopyToFile { .. } => Ok(rights.require_external("write a file")?),

            Statement::CreateSchema { name, if_not_exists, .. } => {
                if rights.creates_schemas() || (*if_not_exists && self.catalog().schema(&name.text).is_some()) {
                    return Ok(());
                }
                Err(Error::new(SqlState::INSUFFICIENT_PRIVILEGE, "permission denied to create a schema")
                    .hint("It takes CREATE on the database, which admin can grant."))
            }
            Statement::CreateTable(create) => self.require_place(&create.name, create.temporary, create.existing),
            Statement::AttachTable { name, existing, .. } => {
                rights.require_external("name a LOCATION")?;
                self.require_place(name, false, *existing)
            }
            Statement::CreateDataflow(create) if create.materialized_view => {
                self.require_place(&create.name, false, create.existing)
            }
            Statement::CreateDataflow(_) => self.require_some_schema(),
            Statement::AlterDataflow(name, _) => self.require_own_dataflow(name),
            Statement::ShowCreateDataflow(name) => Ok(rights.require(Select, &*self.dataflow(name)?)?),

            Statement::Drop { kind: ObjectKind::Schema, names, .. } => {
                names.iter().try_for_each(|schema| self.require_own_schema(&schema.name))
            }
            Statement::Drop { kind: ObjectKind::Dataflow, names, .. } => {
                names.iter().try_for_each(|dataflow| self.require_own_dataflow(&dataflow.name))
            }
            Statement::Drop { names, .. } => names.iter().try_for_each(|name| {
                let schema = self.find(name)?.and_then(|relation| self.catalog().schema(&relation.schema).cloned());
                if schema.is_some_and(|schema| rights.owns(&*schema)) { Ok(()) } else { self.require_own(name) }
            }),
            Statement::AlterTable { name, actions, .. } => {
                self.require_own(name)?;
                actions.iter().try_for_each(|action| match action {
                    AlterAction::SetSchema(to) => {
                        Ok(rights.require_creation_in(&names::schema(self.catalog(), to)?.name)?)
                    }
                    AlterAction::Rename(_) => {
                        self.if_found(name, |found| Ok(rights.require_creation_in(&found.schema)?))
                    }
                    _ => Ok(()),
                })
            }
            Statement::Comment { on: CommentTarget::Schema(name), .. } => self.require_own_schema(name),
            Statement::Comment { on: CommentTarget::Relation(_, table) | CommentTarget::Column(table, _), .. }
            | Statement::Restore { table, .. }
            | Statement::Optimize { table, .. }
            | Statement::Vacuum { table: Some(table), .. } => self.require_own(table),
            Statement::CreateIndex(index) => self.require_own(&index.table),

            Statement::Vacuum { table: None, .. } => Ok(rights.require_admin("vacuum every table")?),
            Statement::CreateConnection { .. } | Statement::DropConnection { .. } => {
                Ok(rights.require_admin("create or drop a connection")?)
            }
            _ => Ok(rights.require_admin("run this statement")?),
        }
    }

    fn if_found(&self, name: &TableName, check: impl FnOnce(&Relation) -> Result<()>) -> Result<()> {
        self.find(name)?.map_or(Ok(()), |relation| check(&relation))
    }

    fn require(&self, name: &TableName, privileges: &[Privilege]) -> Result<()> {
        let rights = self.transaction.rights();
        self.if_found(name, |table| Ok(privileges.iter().try_for_each(|&wanted| rights.require_on(wanted, table))?))
    }

    fn require_own(&self, name: &TableName) -> Result<()> {
        self.if_found(name, |relation| self.require_owner(relation))
    }

    pub fn require_owner(&self, relation: &Relation) -> Result<()> {
        let rights = self.transaction.rights();
        rights.require_schema_of(relation)?;
        Ok(rights.require_owner(relation)?)
    }

    fn require_own_schema(&self, name: &Name) -> Result<()> {
        let found = names::find_schema(self.catalog(), name)?;
        Ok(found.map_or(Ok(()), |schema| self.transaction.rights().require_owner(&**schema))?)
    }

    fn require_own_dataflow(&self, name: &Name) -> Result<()> {
        Ok(self.dataflow(name).map_or(Ok(()), |dataflow| self.transaction.rights().require_owner(&*dataflow))?)
    }

    fn require_place(&self, name: &TableName, temporary: bool, choice: Existing) -> Result<()> {
        let (schema, existing) = self.place(name, temporary)?;
        self.transaction.rights().require_creation_in(&schema)?;
        existing.filter(|_| choice == Existing::Replace).map_or(Ok(()), |existing| self.require_owner(&existing))
    }

    /// A dataflow is in no schema and need write no table, yet a role that only reads must not schedule work.
    fn require_some_schema(&self) -> Result<()> {
        let rights = self.transaction.rights();
        if self.catalog().schemas().any(|schema| rights.has(Privilege::Create, &**schema)) {
            return Ok(());
        }
        Err(Error::new(SqlState::INSUFFICIENT_PRIVILEGE, "permission denied to create a dataflow")
            .hint("It takes CREATE on a schema."))
    }
}
