//! DROP of schemas, tables, views and dataflows, with CASCADE.

use std::sync::Arc;

use lakewire_catalog::{Dataflow, Id, Relation, Rule, STATE_SCHEMA};

use super::{Tables, noun};
use crate::error::{Error, Result, SqlState};
use crate::lake::TEMP_SCHEMA;
use crate::query::names;
use crate::sql::{Name, ObjectKind, TableName};

impl Tables<'_> {
    pub fn drop_objects(
        &mut self,
        kind: ObjectKind,
        objects: &[TableName],
        if_exists: bool,
        cascade: bool,
    ) -> Result<()> {
        let mut relations = Vec::new();
        for object in objects {
            let dropped = match kind {
                ObjectKind::Schema => self.drop_schema(&object.name, cascade),
                ObjectKind::Dataflow => self.dataflow(&object.name).map(|dataflow| self.drop_dataflow(&dataflow)),
                _ => match self.find(object)? {
                    Some(relation) => self.check_kind(&relation, kind).map(|()| relations.push(relation)),
                    None => Err(Error::new(
                        SqlState::UNDEFINED_TABLE,
                        format!("{} \"{object}\" does not exist", noun(kind)),
                    )),
                },
            };
            if let Err(error) = dropped {
                let missing = [SqlState::INVALID_SCHEMA_NAME, SqlState::UNDEFINED_OBJECT, SqlState::UNDEFINED_TABLE];
                self.skip_if(if_exists && missing.contains(error.code()), error)?;
            }
        }
        self.drop_relations(relations, cascade)
    }

    pub fn drop_temporary(&mut self) -> Result<()> {
        let relations = self.catalog().relations_in(TEMP_SCHEMA).cloned().collect();
        self.drop_relations(relations, true)
    }

    pub fn dataflow(&self, name: &Name) -> Result<Arc<Dataflow>> {
        names::dataflow(self.catalog(), name)
    }

    fn drop_schema(&mut self, name: &Name, cascade: bool) -> Result<()> {
        let schema = names::schema(self.catalog(), name)?.clone();
        let relations: Vec<_> = self.catalog().relations_in(&schema.name).cloned().collect();
        for relation in &relations {
            let dependent = format!("{} {}", noun(self.kind_of(relation)), relation.qualified());
            self.cascade_to(cascade, &dependent, &format!("schema {}", schema.name))?;
        }
        self.drop_relations(relations, cascade)?;
        self.transaction.remove(schema.id);
        Ok(())
    }

    /// Its tables stay, and another dataflow may adopt them.
    fn drop_dataflow(&mut self, dataflow: &Dataflow) {
        dataflow.writes.iter().for_each(|&table| self.release(table, &dataflow.name));
        dataflow.state_tables().chain([dataflow.id]).for_each(|id| self.transaction.remove(id));
    }

    pub fn release(&mut self, table: Id, dataflow: &str) {
        self.change_table(table, |table| {
            if let Some(origin) = &mut table.origin {
                origin.dataflow.take_if(|owner| owner == dataflow);
            }
        });
    }

    pub(super) fn drop_relations(&mut self, mut doomed: Vec<Arc<Relation>>, cascade: bool) -> Result<()> {
        let mut next = 0;
        while let Some(relation) = doomed.get(next).cloned() {
            next += 1;
            let dropped = format!("{} {}", noun(self.kind_of(&relation)), relation.qualified());
            for dataflow in self.dataflows_using(relation.id) {
                let mut results = dataflow.writes.iter().filter_map(|&id| self.catalog().relation_by_id(id));
                match results.next().cloned().filter(|_| dataflow.materialized_view) {
                    Some(result) if doomed.iter().any(|other| other.id == result.id) => {}
                    Some(result) => {
                        self.cascade_to(cascade, &format!("materialized view {}", dataflow.name), &dropped)?;
                        doomed.push(result);
                    }
                    None => self.cascade_to(cascade, &format!("dataflow {}", dataflow.name), &dropped)?,
                }
                self.drop_dataflow(&dataflow);
            }
            for user in self.relations_using(relation.id) {
                if doomed.iter().any(|other| other.id == user.id) {
                    continue;
                }
                if user.as_view().is_some() {
                    self.cascade_to(cascade, &format!("view {}", user.qualified()), &dropped)?;
                    doomed.push(user);
                } else {
                    self.cascade_to(cascade, &format!("a foreign key of table {}", user.qualified()), &dropped)?;
                    let points_here =
                        |rule: &Rule| matches!(rule, Rule::ForeignKey { table, .. } if *table == relation.id);
                    self.change_table(user.id, |table| table.constraints.retain(|key| !points_here(&key.rule)));
                }
            }
        }
        for relation in doomed {
            self.drop_marks(relation.id);
            self.transaction.remove(relation.id);
        }
        Ok(())
    }

    pub fn drop_marks(&mut self, table: Id) {
        self.marks(table).into_iter().for_each(|id| self.transaction.remove(id));
    }

    /// Where `MERGE ON` remembers the table's deleted and unchanged rows.
    pub(super) fn marks(&self, table: Id) -> Vec<Id> {
        let prefix = marks_prefix(table);
        let marks = self.catalog().relations_in(STATE_SCHEMA).filter(|state| state.name.starts_with(&prefix));
        marks.map(|state| state.id).collect()
    }

    fn cascade_to(&self, cascade: bool, dependent: &str, dropped: &str) -> Result<()> {
        if cascade {
            self.notify(format!("drop cascades to {dependent}"));
            return Ok(());
        }
        let message = format!("cannot drop {dropped} because other objects depend on it");
        Err(Error::new(SqlState::DEPENDENT_OBJECTS_STILL_EXIST, message)
            .detail(format!("It is needed by {dependent}."))
            .hint("Use DROP ... CASCADE to drop the dependent objects too."))
    }
}

/// How the names of those tables start.
pub fn marks_prefix(table: Id) -> String {
    format!("marks-{table}-")
}
