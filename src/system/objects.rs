//! The catalog as PostgreSQL would see it: namespaces, classes and constraints, each with an OID.
//!
//! Schemas, tables and views use their catalog ids. What has no id of its own derives an OID from its table's id and
//! its name, so that it stays the same across restarts. Nothing here reads a table's log.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use arrow::array::RecordBatch;
use itertools::{EitherOrBoth, Itertools};
use lakewire_catalog::{ADMIN, Access, Catalog, Dataflow, Id, Relation, Rights, Rule};
use parking_lot::Mutex;

use super::table::{self, SystemTable};
use crate::lake::TEMP_SCHEMA;
use crate::sql::{self, Statement};

pub type Oid = u32;

/// Of everything that is the system's.
pub const OWNER: Oid = ADMIN;
pub const PG_CATALOG: (Oid, &str) = (11, "pg_catalog");
pub const INFORMATION_SCHEMA: (Oid, &str) = (13_000, "information_schema");
pub const PG_TEMP: (Oid, &str) = (13_001, TEMP_SCHEMA);

#[derive(Default)]
pub struct Objects {
    /// The part of `whole` that `role` may know of.
    pub catalog: Catalog,
    whole: Catalog,
    role: Id,
    pub namespaces: Vec<Namespace>,
    pub classes: BTreeMap<Oid, Class>,
    pub constraints: HashMap<Oid, Arc<Constraint>>,
    by_name: HashMap<String, Vec<Oid>>,
    /// The system tables that have been generated from these objects alone.
    pub generated: Mutex<HashMap<Oid, RecordBatch>>,
}

pub struct Namespace {
    pub oid: Oid,
    pub name: String,
    pub comment: Option<String>,
    pub access: Access,
}

/// Whatever has columns.
pub struct Class {
    pub oid: Oid,
    pub namespace: Oid,
    pub schema: String,
    pub name: String,
    pub kind: Kind,
    pub constraints: Vec<Arc<Constraint>>,
    /// Whether a foreign key leads from it or to it.
    pub is_related: bool,
}

pub enum Kind {
    System(&'static SystemTable),
    Table(Arc<Relation>),
    /// With the OID of the rule that stands for its query.
    View(Arc<Relation>, Oid),
    MaterializedView(Arc<Relation>, Oid, Arc<Dataflow>),
    /// Clients learn of keys through their indexes, so each key has one, though nothing is stored for it.
    Index(Arc<Constraint>),
}

pub struct Constraint {
    pub oid: Oid,
    pub namespace: Oid,
    pub name: String,
    pub table: Arc<Relation>,
    pub rule: Rule,
}

impl Objects {
    pub fn of(whole: &Catalog, role: Id) -> Self {
        let catalog = &whole.rights(role).visible();
        let mut objects = Self { catalog: catalog.clone(), whole: whole.clone(), role, ..Self::default() };
        let temporary = catalog.relations_in(TEMP_SCHEMA).next().map(|_| PG_TEMP);
        for (oid, name) in [PG_CATALOG, INFORMATION_SCHEMA].into_iter().chain(temporary) {
            let access = Access { owner: OWNER, ..Access::default() };
            objects.namespaces.push(Namespace { oid, name: name.into(), comment: None, access });
        }
        for schema in catalog.schemas() {
            objects.namespaces.push(Namespace {
                oid: schema.id,
                name: schema.name.clone(),
                comment: schema.comment.clone(),
                access: schema.access.clone(),
            });
        }
        for table in table::all() {
            objects.add(Class::new(table.oid, table.namespace, table.name, Kind::System(table)));
        }
        objects.add_relations(catalog, whole);
        objects
    }

    fn add_relations(&mut self, catalog: &Catalog, whole: &Catalog) {
        let tables = catalog.named_relations().filter(|relation| relation.as_table().is_some());
        let referenced: HashSet<Id> = tables.flat_map(|table| table.references()).collect();
        let materializing = whole.dataflows().filter(|dataflow| dataflow.materialized_view);
        let materialized: HashMap<Id, &Arc<Dataflow>> =
            materializing.filter_map(|dataflow| Some((*dataflow.writes.first()?, dataflow))).collect();
        let mut taken = HashSet::new();
        // Oldest first, so that a new table never takes the derived OID of an old one.
        for relation in catalog.named_relations().sorted_by_key(|relation| relation.id) {
            let mut derive = |kind: &str, name: &str| {
                let first = derived_oid(&format!("{kind} {} {name}", relation.id));
                (first..=Oid::MAX).find(|oid| taken.insert(*oid)).unwrap_or(first)
            };
            let namespace = catalog.schema(&relation.schema).map_or(PG_TEMP.0, |schema| schema.id);
            let place = (namespace, relation.schema.as_str());
            let kind = match materialized.get(&relation.id) {
                Some(&dataflow) => Kind::MaterializedView(relation.clone(), derive("rule", ""), dataflow.clone()),
                None if relation.as_view().is_some() => Kind::View(relation.clone(), derive("rule", "")),
                None => Kind::Table(relation.clone()),
            };
            let mut class = Class::new(relation.id, place, &relation.name, kind);
            class.is_related = referenced.contains(&relation.id);
            for own in relation.as_table().iter().flat_map(|table| &table.constraints) {
                let (oid, name) = (derive("constraint", &own.name), own.name.clone());
                let constraint =
                    Arc::new(Constraint { oid, namespace, name, table: relation.clone(), rule: own.rule.clone() });
                if constraint.is_key() {
                    self.add(Class::new(derive("index", &own.name), place, &own.name, Kind::Index(constraint.clone())));
                }
                class.is_related |= constraint.target().is_some();
                class.constraints.push(constraint.clone());
                self.constraints.insert(oid, constraint);
            }
            self.add(class);
        }
    }

    fn add(&mut self, class: Class) {
        self.by_name.entry(class.name.clone()).or_default().push(class.oid);
        self.classes.insert(class.oid, class);
    }

    /// Whether these are still the objects of `catalog`.
    pub fn describes(&self, catalog: &Catalog) -> bool {
        self.whole.is_same_as(catalog)
            || (same(self.whole.schemas(), catalog.schemas())
                && same(self.whole.named_relations(), catalog.named_relations())
                && same(self.whole.dataflows(), catalog.dataflows())
                && same(self.whole.roles(), catalog.roles()))
    }

    pub fn rights(&self) -> Rights<'_> {
        self.whole.rights(self.role)
    }

    pub fn owner_of(&self, class: &Class) -> String {
        self.whole.role_name(class.owner())
    }

    /// The classes of this name, in any schema.
    pub fn named(&self, name: &str) -> Vec<&Class> {
        self.by_name.get(name).into_iter().flatten().filter_map(|oid| self.classes.get(oid)).collect()
    }

    /// The index of a key, or of the key that a foreign key refers to.
    pub fn index_of(&self, constraint: &Constraint) -> Option<&Class> {
        let key = match constraint.target() {
            Some((table, columns)) => {
                let is_match =
                    |key: &&Arc<Constraint>| key.is_key() && key.columns().iter().sorted().eq(columns.iter().sorted());
                self.classes.get(&table)?.constraints.iter().find(is_match)?.as_ref()
            }
            None => constraint,
        };
        self.named(&key.name).into_iter().find(|class| class.key().is_some_and(|own| own.oid == key.oid))
    }
}

impl Class {
    fn new(oid: Oid, (namespace, schema): (Oid, &str), name: &str, kind: Kind) -> Self {
        let (schema, name) = (schema.into(), name.into());
        Self { oid, namespace, schema, name, kind, constraints: Vec::new(), is_related: false }
    }

    /// `pg_class.relkind`.
    pub fn letter(&self) -> &'static str {
        match &self.kind {
            Kind::System(table) if table.is_view() => "v",
            Kind::System(_) | Kind::Table(_) => "r",
            Kind::View(..) => "v",
            Kind::MaterializedView(..) => "m",
            Kind::Index(_) => "i",
        }
    }

    /// The table or view that it is.
    pub fn relation(&self) -> Option<&Relation> {
        match &self.kind {
            Kind::Table(relation) | Kind::View(relation, _) | Kind::MaterializedView(relation, ..) => Some(relation),
            Kind::System(_) | Kind::Index(_) => None,
        }
    }

    pub fn owner(&self) -> Oid {
        self.key().map(|key| &*key.table).or(self.relation()).map_or(OWNER, |relation| relation.access.owner)
    }

    /// The key whose index it is.
    pub fn key(&self) -> Option<&Constraint> {
        match &self.kind {
            Kind::Index(key) => Some(key),
            _ => None,
        }
    }

    /// The relation that has its columns.
    pub fn source(&self) -> Option<Id> {
        self.key().map(|key| key.table.id).or(self.relation().map(|relation| relation.id))
    }

    /// The OID of a view's rule, and the relations that its query reads.
    pub fn rule(&self) -> Option<(Oid, Vec<Id>)> {
        match &self.kind {
            Kind::View(view, rule) => Some((*rule, view.references().into_iter().unique().collect())),
            Kind::MaterializedView(_, rule, dataflow) => Some((*rule, dataflow.reads.clone())),
            _ => None,
        }
    }

    /// A view's query, as it was written.
    pub fn query(&self) -> Option<String> {
        let text = match &self.kind {
            Kind::MaterializedView(_, _, dataflow) => match sql::parse(&dataflow.statement()).ok()?.first()? {
                Statement::CreateDataflow(create) => create.steps.first()?.query.text.clone(),
                _ => return None,
            },
            _ => self.relation()?.as_view()?.sql.clone(),
        };
        Some(format!(" {text};"))
    }

    pub fn has_index(&self) -> bool {
        self.constraints.iter().any(|constraint| constraint.is_key())
    }

    pub fn default_of(&self, column: &str) -> Option<&String> {
        self.relation()?.as_table()?.defaults.get(column)
    }
}

impl Constraint {
    /// `pg_constraint.contype`.
    pub fn letter(&self) -> &'static str {
        match self.rule {
            Rule::Key { primary: true, .. } => "p",
            Rule::Key { .. } => "u",
            Rule::ForeignKey { .. } => "f",
            Rule::Check { .. } => "c",
        }
    }

    pub fn is_key(&self) -> bool {
        matches!(self.rule, Rule::Key { .. })
    }

    /// A foreign key only informs, and so does a key that is NOT ENFORCED.
    pub fn is_enforced(&self) -> bool {
        matches!(self.rule, Rule::Key { enforced: true, .. } | Rule::Check { .. })
    }

    pub fn columns(&self) -> &[String] {
        match &self.rule {
            Rule::Key { columns, .. } | Rule::ForeignKey { columns, .. } => columns,
            Rule::Check { .. } => &[],
        }
    }

    /// The table and the columns that a foreign key refers to.
    pub fn target(&self) -> Option<(Id, &[String])> {
        match &self.rule {
            Rule::ForeignKey { table, referenced, .. } => Some((*table, referenced.as_slice())),
            _ => None,
        }
    }

    pub fn check(&self) -> Option<&String> {
        match &self.rule {
            Rule::Check { sql } => Some(sql),
            _ => None,
        }
    }
}

/// Far above any catalog id, and below 2³¹, since some drivers read an OID as a signed integer.
pub fn derived_oid(identity: &str) -> Oid {
    (1 << 30) + (crc32fast::hash(identity.as_bytes()) >> 3)
}

fn same<'a, T: PartialEq + 'a>(old: impl Iterator<Item = &'a Arc<T>>, new: impl Iterator<Item = &'a Arc<T>>) -> bool {
    old.zip_longest(new).all(|pair| matches!(pair, EitherOrBoth::Both(old, new) if Arc::ptr_eq(old, new) || old == new))
}
