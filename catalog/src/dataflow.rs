//! A saved dataflow, and what it remembers from one refresh to the next. That commits together with its tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Access, Id};

/// Holds the tables that refreshes keep for themselves. It is no schema of the catalog, so no name leads there.
pub const STATE_SCHEMA: &str = "pg_state";

/// The revision of each file, by name.
pub type Revisions = BTreeMap<String, i64>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dataflow {
    pub id: Id,
    pub name: String,
    pub definition: String,
    pub search_path: Vec<String>,
    pub materialized_view: bool,
    pub reads: Vec<Id>,
    pub writes: Vec<Id>,
    /// By step.
    pub loads: BTreeMap<String, Load>,
    /// By the table that the files went to.
    pub taken: BTreeMap<String, Arc<Taken>>,
    pub lineage: Vec<Edge>,
    /// The definition's text after `SCHEDULE`.
    pub schedule: Option<String>,
    /// When the schedule was set or resumed. Nothing is due from before then.
    pub scheduled_at_us: i64,
    pub suspended: bool,
    pub access: Access,
}

/// The last time that a step wrote its table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Load {
    pub table: Id,
    /// Digests of the step's SQL, of its parameters' values, and of the tables and files that it read.
    pub definition: String,
    pub arguments: String,
    pub sources: String,
    /// Like `sources`, without the dataflow's own tables.
    pub outside: String,
    /// A digest of the conditions and keys by which rows were let into the table.
    pub filters: String,
    /// The table's columns that the step filled.
    pub columns: Vec<String>,
    /// A digest of the table as the step left it, unless the step only appends.
    pub contents: Option<String>,
    pub progress: Option<Progress>,
}

/// Where an incremental refresh of a step starts from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// A digest of the step's plan. The lists below are in that plan's order.
    pub shape: String,
    pub inputs: Vec<Seen>,
    /// For each aggregate, the table of its groups.
    pub groups: Vec<Id>,
}

/// One input as the step last read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Seen {
    /// The state with this digest of its files, which is in `version` or a later one.
    Table { version: u64, files: u64 },
    /// `copy` is a table of the files' rows, which tells what a changed or removed file used to hold.
    Folder { revisions: Revisions, copy: Option<Id> },
    /// The fingerprint of an input whose changes cannot be told apart.
    Whole(String),
}

/// What the `new_files_only` readers have given one table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Taken {
    /// By step, and then by reader. Each lists its folder at its own moment, so none can speak for another.
    pub files: BTreeMap<String, BTreeMap<String, Revisions>>,
    /// Those of readers that are no longer in the dataflow.
    pub earlier: Revisions,
    /// By reader, the name and Arrow type of each column that it gave last.
    pub columns: BTreeMap<String, Vec<(String, String)>>,
}

/// Rows go from `source` to `target`, and values from the first to the second of each pair of `columns`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    pub source: Node,
    pub target: Node,
    pub columns: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Node {
    Table(Id),
    /// The path as written, without its secrets.
    File(String),
    /// A table or query in another database.
    Database(String),
}

impl Dataflow {
    /// The statement that creates it.
    pub fn statement(&self) -> String {
        format!("CREATE OR REPLACE {}", self.definition)
    }

    /// The tables in [`STATE_SCHEMA`] that go when it does.
    pub fn state_tables(&self) -> impl Iterator<Item = Id> {
        self.loads.values().filter_map(|load| load.progress.as_ref()).flat_map(|progress| {
            let copies = progress.inputs.iter().filter_map(Seen::copy);
            progress.groups.iter().copied().chain(copies)
        })
    }
}

impl Seen {
    pub fn copy(&self) -> Option<Id> {
        if let Self::Folder { copy, .. } = self { *copy } else { None }
    }
}
