//! Every object at one moment, by id and by name.
//!
//! Copies share their structure, so a transaction takes its own for nothing and no reader needs a lock.

use std::collections::BTreeSet;
use std::sync::Arc;

use imbl::OrdMap;

use crate::{Access, Connection, Dataflow, Id, Object, ObjectChange, Relation, Role, STATE_SCHEMA, Schema};

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    objects: OrdMap<Id, Shared>,
    schemas: OrdMap<String, Arc<Schema>>,
    /// By schema, then by name.
    relations: OrdMap<String, OrdMap<String, Arc<Relation>>>,
    dataflows: OrdMap<String, Arc<Dataflow>>,
    connections: OrdMap<String, Arc<Connection>>,
    roles: OrdMap<String, Arc<Role>>,
}

#[derive(Clone, Debug)]
enum Shared {
    Schema(Arc<Schema>),
    Relation(Arc<Relation>),
    Dataflow(Arc<Dataflow>),
    Connection(Arc<Connection>),
    Role(Arc<Role>),
}

impl Catalog {
    /// True only of copies that nothing has been put in or removed from since.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.objects.ptr_eq(&other.objects)
    }

    pub fn schemas(&self) -> impl Iterator<Item = &Arc<Schema>> {
        self.schemas.values()
    }

    pub fn relations(&self) -> impl Iterator<Item = &Arc<Relation>> {
        self.relations.values().flat_map(|relations| relations.values())
    }

    /// Those that users know of.
    pub fn named_relations(&self) -> impl Iterator<Item = &Arc<Relation>> {
        self.relations().filter(|relation| relation.schema != STATE_SCHEMA)
    }

    pub fn relations_in<'a>(&'a self, schema: &str) -> impl Iterator<Item = &'a Arc<Relation>> + use<'a> {
        self.relations.get(schema).map(|relations| relations.values()).into_iter().flatten()
    }

    pub fn dataflows(&self) -> impl Iterator<Item = &Arc<Dataflow>> {
        self.dataflows.values()
    }

    pub fn connections(&self) -> impl Iterator<Item = &Arc<Connection>> {
        self.connections.values()
    }

    pub fn schema(&self, name: &str) -> Option<&Arc<Schema>> {
        self.schemas.get(name)
    }

    pub fn relation(&self, schema: &str, name: &str) -> Option<&Arc<Relation>> {
        self.relations.get(schema)?.get(name)
    }

    pub fn relation_by_id(&self, id: Id) -> Option<&Arc<Relation>> {
        match self.objects.get(&id)? {
            Shared::Relation(relation) => Some(relation),
            Shared::Schema(_) | Shared::Dataflow(_) | Shared::Connection(_) | Shared::Role(_) => None,
        }
    }

    pub fn dataflow(&self, name: &str) -> Option<&Arc<Dataflow>> {
        self.dataflows.get(name)
    }

    pub fn dataflow_by_id(&self, id: Id) -> Option<&Arc<Dataflow>> {
        if let Shared::Dataflow(dataflow) = self.objects.get(&id)? { Some(dataflow) } else { None }
    }

    pub fn connection(&self, name: &str) -> Option<&Arc<Connection>> {
        self.connections.get(name)
    }

    pub fn roles(&self) -> impl Iterator<Item = &Arc<Role>> {
        self.roles.values()
    }

    pub fn role(&self, name: &str) -> Option<&Arc<Role>> {
        self.roles.get(name)
    }

    pub fn role_by_id(&self, id: Id) -> Option<&Arc<Role>> {
        if let Shared::Role(role) = self.objects.get(&id)? { Some(role) } else { None }
    }

    pub fn access(&self, id: Id) -> Option<&Access> {
        match self.objects.get(&id)? {
            Shared::Schema(schema) => Some(&schema.access),
            Shared::Relation(relation) => Some(&relation.access),
            Shared::Dataflow(dataflow) => Some(&dataflow.access),
            Shared::Connection(_) | Shared::Role(_) => None,
        }
    }

    /// Of every schema, relation and dataflow, with its id.
    pub fn accesses(&self) -> impl Iterator<Item = (Id, &Access)> {
        self.objects.keys().filter_map(|&id| Some((id, self.access(id)?)))
    }

    pub fn object(&self, id: Id) -> Option<Object> {
        Some(match self.objects.get(&id)? {
            Shared::Schema(schema) => Schema::clone(schema).into(),
            Shared::Relation(relation) => Relation::clone(relation).into(),
            Shared::Dataflow(dataflow) => Dataflow::clone(dataflow).into(),
            Shared::Connection(connection) => Connection::clone(connection).into(),
            Shared::Role(role) => Role::clone(role).into(),
        })
    }

    /// Inserts the object, or replaces the one with its id.
    pub fn put(&mut self, object: Object) {
        let id = object.id();
        self.remove(id);
        let shared = match object {
            Object::Schema(schema) => {
                let schema = Arc::new(schema);
                self.schemas.insert(schema.name.clone(), schema.clone());
                Shared::Schema(schema)
            }
            Object::Relation(relation) => {
                let relation = Arc::new(relation);
                let siblings = self.relations.entry(relation.schema.clone()).or_default();
                siblings.insert(relation.name.clone(), relation.clone());
                Shared::Relation(relation)
            }
            Object::Dataflow(dataflow) => {
                let dataflow = Arc::new(dataflow);
                self.dataflows.insert(dataflow.name.clone(), dataflow.clone());
                Shared::Dataflow(dataflow)
            }
            Object::Connection(connection) => {
                let connection = Arc::new(connection);
                self.connections.insert(connection.name.clone(), connection.clone());
                Shared::Connection(connection)
            }
            Object::Role(role) => {
                let role = Arc::new(role);
                self.roles.insert(role.name.clone(), role.clone());
                Shared::Role(role)
            }
        };
        self.objects.insert(id, shared);
    }

    pub fn remove(&mut self, id: Id) {
        match self.objects.remove(&id) {
            Some(Shared::Schema(schema)) => release_name(&mut self.schemas, &schema.name, &schema),
            Some(Shared::Dataflow(dataflow)) => release_name(&mut self.dataflows, &dataflow.name, &dataflow),
            Some(Shared::Connection(connection)) => release_name(&mut self.connections, &connection.name, &connection),
            Some(Shared::Role(role)) => release_name(&mut self.roles, &role.name, &role),
            Some(Shared::Relation(relation)) => {
                if let Some(siblings) = self.relations.get_mut(relation.schema.as_str()) {
                    release_name(siblings, &relation.name, &relation);
                }
            }
            None => {}
        }
    }

    /// Makes here the changes that led to `source` from an earlier catalog.
    ///
    /// Fails with a description of the object at fault if others have since changed the same object, taken its
    /// name, or left one side referring to what the other removed or reshaped.
    pub fn merge(&self, changes: &[ObjectChange], source: &Self) -> Result<Self, String> {
        let mut merged = self.clone();
        for change in changes {
            if let Some(before) = &change.before
                && self.object(change.id).as_ref() != Some(before)
            {
                return Err(before.describe());
            }
            merged.remove(change.id);
        }
        for object in changes.iter().filter_map(|change| change.after.as_ref()) {
            if merged.has_name_of(object) {
                return Err(object.describe());
            }
            merged.put(object.clone());
        }
        if let Some(view) = merged.view_unchecked_by([self, source]) {
            return Err(Object::from(Relation::clone(view)).describe());
        }
        let mut broken = merged.broken_references();
        if !broken.is_empty() {
            broken = &(&broken - &self.broken_references()) - &source.broken_references();
        }
        match broken.first().and_then(|(id, _)| merged.object(*id)) {
            Some(object) => Err(object.describe()),
            None => Ok(merged),
        }
    }

    fn has_name_of(&self, object: &Object) -> bool {
        match object {
            Object::Schema(schema) => self.schema(&schema.name).is_some(),
            Object::Relation(relation) => self.relation(&relation.schema, &relation.name).is_some(),
            Object::Dataflow(dataflow) => self.dataflow(&dataflow.name).is_some(),
            Object::Connection(connection) => self.connection(&connection.name).is_some(),
            Object::Role(role) => self.role(&role.name).is_some(),
        }
    }

    /// A view that neither side has seen together with the present columns of one of its sources.
    fn view_unchecked_by(&self, sides: [&Self; 2]) -> Option<&Arc<Relation>> {
        let is_checked = |view: &Relation, source: &Relation| {
            sides.iter().any(|side| {
                side.relation_by_id(view.id).is_some_and(|seen| seen.kind == view.kind)
                    && side.relation_by_id(source.id).is_some_and(|seen| seen.has_shape_of(source))
            })
        };
        self.relations().filter(|relation| relation.as_view().is_some()).find(|view| {
            view.references().into_iter().filter_map(|id| self.relation_by_id(id)).any(|read| !is_checked(view, read))
        })
    }

    /// Each object that misses a relation, or (with `None`) its schema.
    fn broken_references(&self) -> BTreeSet<(Id, Option<Id>)> {
        let of_relations =
            self.relations().flat_map(|relation| relation.references().into_iter().map(move |to| (relation.id, to)));
        let of_dataflows =
            self.dataflows().flat_map(|flow| flow.reads.iter().chain(&flow.writes).map(move |to| (flow.id, *to)));
        let homeless = self.named_relations().filter(|relation| self.schema(&relation.schema).is_none());
        of_relations
            .chain(of_dataflows)
            .filter(|(_, to)| !self.objects.contains_key(to))
            .map(|(from, to)| (from, Some(to)))
            .chain(homeless.map(|relation| (relation.id, None)))
            .collect()
    }
}

/// The name may have passed to a successor already, which keeps it.
fn release_name<T>(names: &mut OrdMap<String, Arc<T>>, name: &str, holder: &Arc<T>) {
    if names.get(name).is_some_and(|current| Arc::ptr_eq(current, holder)) {
        names.remove(name);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Kind, Storage, Table};

    fn table(id: Id, name: &str) -> Object {
        let kind = Kind::Table(Table::new(Storage::Temporary));
        Relation::new(id, "gold".into(), name.into(), kind).into()
    }

    fn gold() -> Catalog {
        let mut catalog = Catalog::default();
        catalog.put(Schema { id: 1, name: "gold".into(), comment: None, access: Access::default() }.into());
        catalog
    }

    /// Merges into `latest` a transaction that began at `start` and put `objects`.
    fn merge(latest: &Catalog, start: &Catalog, objects: &[Object]) -> Result<Catalog, String> {
        let mut own = start.clone();
        let mut changes = Vec::new();
        for object in objects {
            own.put(object.clone());
            let id = object.id();
            changes.push(ObjectChange { id, before: start.object(id), after: Some(object.clone()) });
        }
        latest.merge(&changes, &own)
    }

    #[test]
    fn two_tables_can_swap_names() {
        let start = merge(&gold(), &gold(), &[table(2, "a"), table(3, "b")]).unwrap();
        let swapped = merge(&start, &start, &[table(2, "b"), table(3, "a")]).unwrap();
        assert_eq!(swapped.relations().map(|relation| relation.id).collect::<Vec<_>>(), [3, 2]);
    }

    #[test]
    fn a_taken_name_or_a_dropped_schema_is_a_conflict() {
        let taken = merge(&gold(), &gold(), &[table(2, "a")]).unwrap();
        for latest in [taken, Catalog::default()] {
            assert_eq!(merge(&latest, &gold(), &[table(3, "a")]).unwrap_err(), "relation \"gold.a\"");
        }
    }
}
