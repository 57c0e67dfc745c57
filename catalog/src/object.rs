//! The things that have names: schemas, tables, views, dataflows, connections and roles.
//!
//! They are stored as JSON, so a renamed field or a new one without a default needs a migration.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Access, Dataflow, Role};

/// Stable and never reused. Ids start where PostgreSQL's user OIDs do, so that they can serve as OIDs.
pub type Id = u32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Object {
    Schema(Schema),
    Relation(Relation),
    Dataflow(Dataflow),
    Connection(Connection),
    Role(Role),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    pub id: Id,
    pub name: String,
    pub comment: Option<String>,
    #[serde(default)]
    pub access: Access,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Relation {
    pub id: Id,
    pub schema: String,
    pub name: String,
    pub comment: Option<String>,
    pub column_comments: BTreeMap<String, String>,
    pub kind: Kind,
    #[serde(default)]
    pub access: Access,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Table(Table),
    View(View),
}

/// A table's columns and rows are in its Delta log; this is the rest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub storage: Storage,
    pub constraints: Vec<Constraint>,
    /// The SQL of each column's default.
    pub defaults: BTreeMap<String, String>,
    pub origin: Option<Origin>,
    /// Goes up whenever columns may have been dropped, renamed or retyped, which conflicts with a concurrent new view.
    #[serde(default)]
    pub reshaped: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Storage {
    /// A folder among the warehouse's tables, which goes when the table does.
    Owned {
        folder: String,
    },
    /// Someone else's Delta table, at the path as the user wrote it.
    External {
        path: String,
    },
    Temporary,
}

/// Marks a table that a dataflow made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// `None` once the dataflow is dropped, when another may adopt the table.
    pub dataflow: Option<String>,
    pub replaces: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Constraint {
    pub name: String,
    pub rule: Rule,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rule {
    Key { columns: Vec<String>, primary: bool, enforced: bool },
    ForeignKey { columns: Vec<String>, table: Id, referenced: Vec<String> },
    Check { sql: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    pub sql: String,
    pub columns: Vec<String>,
    pub sources: Vec<ViewSource>,
}

/// What a name in a view's text meant when the view was made, so that renames do not change its meaning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ViewSource {
    pub written: String,
    pub relation: Id,
    /// Each column's name as the view saw it, and its name today.
    pub columns: Vec<(String, String)>,
}

/// The credentials for the addresses that start with `url`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Connection {
    pub id: Id,
    pub name: String,
    /// It holds no secret.
    pub url: String,
    pub options: BTreeMap<String, Setting>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Setting {
    Text(String),
    /// Text as a connection keeps it: encrypted.
    Sealed(String),
    /// The name of a variable, which is read at each use.
    Environment(String),
}

impl fmt::Debug for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(_) | Self::Sealed(_) => f.write_str("'...'"),
            Self::Environment(variable) => write!(f, "env('{variable}')"),
        }
    }
}

impl Object {
    pub fn id(&self) -> Id {
        match self {
            Self::Schema(schema) => schema.id,
            Self::Relation(relation) => relation.id,
            Self::Dataflow(dataflow) => dataflow.id,
            Self::Connection(connection) => connection.id,
            Self::Role(role) => role.id,
        }
    }

    pub fn access_mut(&mut self) -> Option<&mut Access> {
        match self {
            Self::Schema(schema) => Some(&mut schema.access),
            Self::Relation(relation) => Some(&mut relation.access),
            Self::Dataflow(dataflow) => Some(&mut dataflow.access),
            Self::Connection(_) | Self::Role(_) => None,
        }
    }

    /// As an error message names it: `relation "gold.sales"`.
    pub fn describe(&self) -> String {
        match self {
            Self::Schema(schema) => format!("schema \"{}\"", schema.name),
            Self::Relation(relation) => format!("relation \"{}\"", relation.qualified()),
            Self::Dataflow(dataflow) => format!("dataflow \"{}\"", dataflow.name),
            Self::Connection(connection) => format!("connection \"{}\"", connection.name),
            Self::Role(role) => format!("role \"{}\"", role.name),
        }
    }
}

impl Relation {
    pub fn new(id: Id, schema: String, name: String, kind: Kind) -> Self {
        Self { id, schema, name, comment: None, column_comments: BTreeMap::new(), kind, access: Access::default() }
    }

    pub fn as_table(&self) -> Option<&Table> {
        match &self.kind {
            Kind::Table(table) => Some(table),
            Kind::View(_) => None,
        }
    }

    pub fn as_view(&self) -> Option<&View> {
        match &self.kind {
            Kind::View(view) => Some(view),
            Kind::Table(_) => None,
        }
    }

    pub fn qualified(&self) -> String {
        format!("{}.{}", self.schema, self.name)
    }

    /// Whether a view that fits one of the two also fits the other.
    pub(crate) fn has_shape_of(&self, other: &Self) -> bool {
        match (&self.kind, &other.kind) {
            (Kind::Table(one), Kind::Table(other)) => one.reshaped == other.reshaped,
            (Kind::View(one), Kind::View(other)) => one.columns == other.columns,
            _ => false,
        }
    }

    /// The relations that a view reads, or that a table's foreign keys point at.
    pub fn references(&self) -> Vec<Id> {
        match &self.kind {
            Kind::View(view) => view.sources.iter().map(|source| source.relation).collect(),
            Kind::Table(table) => table
                .constraints
                .iter()
                .filter_map(|constraint| match constraint.rule {
                    Rule::ForeignKey { table, .. } => Some(table),
                    Rule::Key { .. } | Rule::Check { .. } => None,
                })
                .collect(),
        }
    }
}

impl Table {
    pub fn new(storage: Storage) -> Self {
        Self { storage, constraints: Vec::new(), defaults: BTreeMap::new(), origin: None, reshaped: 0 }
    }
}

impl From<Schema> for Object {
    fn from(schema: Schema) -> Self {
        Self::Schema(schema)
    }
}

impl From<Relation> for Object {
    fn from(relation: Relation) -> Self {
        Self::Relation(relation)
    }
}

impl From<Dataflow> for Object {
    fn from(dataflow: Dataflow) -> Self {
        Self::Dataflow(dataflow)
    }
}

impl From<Connection> for Object {
    fn from(connection: Connection) -> Self {
        Self::Connection(connection)
    }
}

impl From<Role> for Object {
    fn from(role: Role) -> Self {
        Self::Role(role)
    }
}
