//! A step's table: who may write it, and how it is made ready for the step's rows.

use std::sync::Arc;

use itertools::Itertools;
use lakewire_catalog::{Dataflow, Id, Origin, Relation};

use super::columns;
use super::skipping::digest;
use crate::error::{Error, Result, SqlState};
use crate::lake::{Alteration, Definition, NewColumn};
use crate::query::{Query, Target, names};
use crate::sql::{self, Method, Rule};
use crate::tables::{Tables, new_columns};

pub struct Destination<'a> {
    pub written: &'a sql::Destination,
    pub existing: Option<Arc<Relation>>,
    schema: String,
    dataflow: &'a str,
}

impl<'a> Destination<'a> {
    pub fn find(tables: &Tables<'_>, written: &'a sql::Destination, dataflow: &'a str) -> Result<Self> {
        let (schema, _) = tables.place(&written.table, false)?;
        let in_schema = sql::TableName { schema: Some(sql::Name::exact(&schema)), name: written.table.name.clone() };
        let destination = Self { written, existing: tables.find(&in_schema)?, schema, dataflow };
        // A refresh may add columns and constraints to its table, or empty it.
        destination.existing.iter().try_for_each(|table| tables.require_owner(table))?;
        destination.check_owner()?;
        Ok(destination)
    }

    pub fn qualified(&self) -> String {
        match &self.existing {
            Some(table) => table.qualified(),
            None => format!("{}.{}", self.schema, self.written.table.name),
        }
    }

    fn replaces(&self) -> bool {
        self.written.method == Method::Replace
    }

    fn check_owner(&self) -> Result<()> {
        let Some(existing) = &self.existing else { return Ok(()) };
        let name = existing.qualified();
        let Some(table) = existing.as_table() else {
            return Err(Error::new(SqlState::WRONG_OBJECT_TYPE, format!("\"{name}\" is not a table")));
        };
        let taken = |why: String| Error::new(SqlState::DUPLICATE_TABLE, format!("table \"{name}\" {why}"));
        match &table.origin {
            None if self.replaces() => Err(taken("was not made by a dataflow, so none may replace it".into())
                .hint("Drop the table, choose another, or use APPEND.")),
            Some(Origin { dataflow: Some(other), replaces })
                if other != self.dataflow && (*replaces || self.replaces()) =>
            {
                Err(taken(format!("belongs to dataflow \"{other}\""))
                    .hint("Choose another table, or drop that dataflow."))
            }
            _ => Ok(()),
        }
    }

    /// For a table that exists and is not appended to, a digest of its rows and of all but the step's inputs that shapes them.
    /// It has the client's time zone, which for an appended table must not count: another client would load it again.
    pub async fn contents(&self, tables: &Tables<'_>) -> Result<Option<String>> {
        let Some(table) = self.existing.as_ref().filter(|_| self.written.method != Method::Append) else {
            return Ok(None);
        };
        let rows = tables.target(table.id).await?.snapshot.fingerprint();
        let rule = |constraint: &sql::Constraint| match &constraint.rule {
            Rule::Check(check) => format!("{:?} {}", constraint.name, check.tree),
            _ => format!("{constraint:?}"),
        };
        let rules = self.written.constraints.iter().map(rule).collect_vec();
        let check = |check: &sql::Expectation| (check.name.clone(), check.condition.tree.to_string(), check.drops);
        let checks = self.written.expectations.iter().map(check).collect_vec();
        // Not the dataflow's name, which may change.
        let origin = table.as_table().and_then(|table| table.origin.as_ref());
        let origin = origin.map(|origin| (origin.dataflow.is_some(), origin.replaces));
        let zone = tables.environment.semantics.zone.to_string();
        Ok(Some(digest((
            rows,
            rules,
            checks,
            &self.written.partition_by,
            origin,
            zone,
            &tables.environment.semantics.user,
        ))))
    }

    /// Creates the table, empties it for REPLACE, or gives it the columns that `result` needs.
    /// An appended table insists on the `required` columns.
    pub async fn prepare(
        &self,
        tables: &mut Tables<'_>,
        result: &Query,
        required: &[String],
        is_deploy: bool,
    ) -> Result<Id> {
        names::check_distinct(result.column_names())?;
        let origin = Origin { dataflow: Some(self.dataflow.into()), replaces: self.replaces() };
        let Some(existing) = &self.existing else {
            let definition = self.definition(new_columns(result), None)?;
            let id = tables.transaction.create_table(&self.schema, &self.written.table.name.text, &definition)?;
            tables.change_table(id, |table| table.origin = Some(origin));
            tables.add_constraints(id, &self.written.constraints).await?;
            return Ok(id);
        };
        let (id, before) = (existing.id, tables.target(existing.id).await?);
        before.snapshot.check_writable(&existing.name, self.replaces())?;
        let is_ours = |origin: &Origin| origin.dataflow.as_deref().is_none_or(|owner| owner == self.dataflow);
        let is_ours = existing.as_table().and_then(|table| table.origin.as_ref()).is_some_and(is_ours);
        if is_ours {
            tables.change_table(id, |table| table.origin = Some(origin));
        }
        if self.replaces() {
            let columns = if is_deploy { new_columns(result) } else { columns::replacing(result, &before)? };
            tables.transaction.replace_table(id, &self.definition(columns, Some(&before))?).await?;
        } else {
            self.make_room(tables, columns::appending(result, &before, required)?, &before).await?;
        }
        if is_deploy {
            self.deploy_constraints(tables, id, is_ours).await?;
        }
        Ok(id)
    }

    /// For RESET. A replaced table is left to its step.
    pub async fn empty(&self, tables: &mut Tables<'_>) -> Result<()> {
        let Some(table) = self.existing.as_ref().filter(|_| !self.replaces()) else { return Ok(()) };
        let is_shared = |other: &&Arc<Dataflow>| other.name != self.dataflow && other.writes.contains(&table.id);
        if let Some(other) = tables.catalog().dataflows().find(is_shared) {
            return Err(Error::new(
                SqlState::OBJECT_IN_USE,
                format!("RESET cannot empty table \"{}\"", self.qualified()),
            )
            .detail(format!("It also holds the rows of dataflow \"{}\", which would not load them again.", other.name))
            .hint("Drop that dataflow first, and create it again afterwards."));
        }
        tables.drop_marks(table.id);
        tables.empty(&tables.target(table.id).await?, "TRUNCATE").await
    }

    fn definition(&self, columns: Vec<NewColumn>, before: Option<&Target>) -> Result<Definition> {
        let name = |name| Ok(columns[names::column(name, columns.iter().map(|c| c.name.as_str()))?].name.clone());
        Ok(Definition {
            partition_by: self.written.partition_by.iter().map(name).collect::<Result<_>>()?,
            properties: before.map(|before| before.snapshot.properties().clone()).unwrap_or_default(),
            columns,
        })
    }

    /// New columns change only the log. A wider type or other partitions mean writing the stored rows again.
    async fn make_room(&self, tables: &mut Tables<'_>, columns: Vec<NewColumn>, before: &Target) -> Result<()> {
        let id = before.relation.id;
        let mut definition = self.definition(columns, Some(before))?;
        let partitions =
            before.snapshot.layout().partition_columns.iter().map(|&index| before.columns()[index].name.clone());
        let partitions = partitions.collect_vec();
        if definition.partition_by.is_empty() {
            definition.partition_by = partitions.clone();
        }
        let widens = before.columns().iter().zip(&definition.columns).any(|(old, new)| old.data_type != new.data_type);
        if widens || definition.partition_by != partitions {
            let old_columns = before.listed_columns(&[])?;
            columns::check_nothing_is_lost(tables, before, &definition.columns).await?;
            tables.transaction.replace_table(id, &definition).await?;
            let (target, rows) = (tables.target(id).await?, Query::stored(before.snapshot.file_set(), &old_columns)?);
            tables.load(&target, &rows, &old_columns).await?;
            return Ok(());
        }
        for column in definition.columns.into_iter().skip(before.columns().len()) {
            tables.transaction.alter_table(id, Alteration::AddColumn(column)).await?;
        }
        Ok(())
    }

    /// A replaced table gets exactly the definition's constraints. An appended one keeps those that others gave it,
    /// unless the definition has one of the same name.
    async fn deploy_constraints(&self, tables: &mut Tables<'_>, id: Id, is_ours: bool) -> Result<()> {
        if self.replaces() {
            tables.change_table(id, |table| table.constraints.clear());
            return tables.add_constraints(id, &self.written.constraints).await;
        }
        for constraint in &self.written.constraints {
            let target = tables.target(id).await?;
            let (rule, _) = tables.rule(&target, &constraint.rule).await?;
            if target.constraints().iter().all(|other| other.rule != rule) {
                if let Some(name) = constraint.name.as_ref().filter(|_| is_ours) {
                    tables.change_table(id, |table| table.constraints.retain(|other| other.name != name.text));
                }
                tables.add_constraints(id, std::slice::from_ref(constraint)).await?;
            }
        }
        Ok(())
    }
}
