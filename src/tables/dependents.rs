//! The views, foreign keys and dataflows that rely on a relation, and what a change to it means for them.

use std::sync::Arc;

use lakewire_catalog::{Constraint, Dataflow, Id, Kind, Relation, Rule};

use super::Tables;
use crate::error::{Error, Result, SqlState};

impl Tables<'_> {
    pub(super) fn relations_using(&self, id: Id) -> Vec<Arc<Relation>> {
        self.catalog().relations().filter(|relation| relation.references().contains(&id)).cloned().collect()
    }

    pub(super) fn dataflows_using(&self, id: Id) -> Vec<Arc<Dataflow>> {
        let uses = |dataflow: &&Arc<Dataflow>| dataflow.reads.contains(&id) || dataflow.writes.contains(&id);
        self.catalog().dataflows().filter(uses).cloned().collect()
    }

    /// After a relation's columns have changed: refuses that if it broke a view or a foreign key, or drops those.
    pub async fn check_dependents(&mut self, id: Id, cascade: bool) -> Result<()> {
        let columns = self.column_names(id).await?;
        self.change_table(id, |table| table.reshaped += 1);
        self.drop_foreign_keys(id, cascade, |referenced| referenced.iter().any(|column| !columns.contains(column)))?;
        for dependent in self.relations_using(id) {
            let Some(view) = dependent.as_view().filter(|_| self.catalog().relation_by_id(dependent.id).is_some())
            else {
                continue;
            };
            let checked = self.binder().check_view(view, dependent.access.owner);
            match checked {
                Ok(()) => self.change_relation(dependent.id, |relation| {
                    if let Kind::View(view) = &mut relation.kind {
                        let sources = view.sources.iter_mut().filter(|source| source.relation == id);
                        sources.for_each(|source| source.columns.retain(|(_, today)| columns.contains(today)));
                    }
                }),
                Err(cause) if *cause.code() == SqlState::QUERY_CANCELED => return Err(cause),
                // Its owner cannot read it now, which must not hold up the owner of the table.
                Err(cause) if *cause.code() == SqlState::INSUFFICIENT_PRIVILEGE => {}
                Err(_) if cascade => {
                    self.notify(format!("drop cascades to view {}", dependent.qualified()));
                    self.drop_relations(vec![dependent], true)?;
                }
                Err(cause) => {
                    return Err(self.still_needed(id, format!("View {} would break: {cause}.", dependent.qualified())));
                }
            }
        }
        Ok(())
    }

    /// Drops the foreign keys to `table` whose referenced columns are `affected`, or refuses if there are any.
    pub(super) fn drop_foreign_keys(
        &mut self,
        table: Id,
        cascade: bool,
        affected: impl Fn(&[String]) -> bool,
    ) -> Result<()> {
        let is_affected = |constraint: &Constraint| matches!(&constraint.rule, Rule::ForeignKey { table: to, referenced, .. } if *to == table && affected(referenced));
        for owner in self.relations_using(table) {
            for key in owner.as_table().iter().flat_map(|owner| &owner.constraints).filter(|key| is_affected(key)) {
                let key = format!("{} on table {}", key.name, owner.qualified());
                if !cascade {
                    return Err(self.still_needed(table, format!("Constraint {key} depends on it.")));
                }
                self.notify(format!("drop cascades to constraint {key}"));
            }
            self.change_table(owner.id, |owner| owner.constraints.retain(|key| !is_affected(key)));
        }
        Ok(())
    }

    fn still_needed(&self, id: Id, detail: String) -> Error {
        let name = self.catalog().relation_by_id(id).map(|relation| relation.qualified()).unwrap_or_default();
        Error::new(
            SqlState::DEPENDENT_OBJECTS_STILL_EXIST,
            format!("cannot change \"{name}\" because other objects depend on it"),
        )
        .detail(detail)
        .hint("Drop the dependent objects first, or use DROP ... CASCADE.")
    }
}
