//! The statements about dataflows.

use std::time::Duration;

use lakewire_catalog::Setting;
use sqlparser::ast::{Expr, Query};

use super::{Constraint, Existing, Name, Schedule, Sql, TableName};
use crate::types::Declared;

#[derive(Clone, Debug)]
pub struct CreateDataflow {
    /// Has a `schema` only for a materialized view, whose one step is named like it and goes into it.
    pub name: TableName,
    pub materialized_view: bool,
    /// `Keep` only for a materialized view.
    pub existing: Existing,
    /// Their names differ, as do those of the steps.
    pub parameters: Vec<Parameter>,
    pub schedule: Option<Sql<Schedule>>,
    pub policy: Policy,
    pub steps: Vec<Step>,
    /// False after `WITH NO DATA`.
    pub with_data: bool,
    pub text: DataflowText,
}

/// The text after `CREATE [OR REPLACE]` and without `WITH NO DATA`, cut where ALTER DATAFLOW may change it.
#[derive(Clone, Debug)]
pub struct DataflowText {
    pub kind: String,
    pub name: String,
    pub before_schedule: String,
    /// With its keyword and the space before that, or empty.
    pub schedule: String,
    pub rest: String,
}

impl DataflowText {
    pub fn whole(&self) -> String {
        [&self.kind, &self.name, &self.before_schedule, &self.schedule, &self.rest].map(String::as_str).concat()
    }
}

/// The options after `WITH`.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub retries: u32,
    pub timeout: Option<Duration>,
    pub notify: Option<Setting>,
    /// Else only failures are notified.
    pub notifies_completion: bool,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: Name,
    pub declared: Declared,
    pub default: Expr,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub name: Name,
    pub query: Sql<Query>,
    pub destination: Option<Destination>,
}

#[derive(Clone, Debug)]
pub struct Destination {
    pub table: TableName,
    /// The table is in this connection's database. It then has no constraints, partitions or MERGE here.
    pub connection: Option<Name>,
    pub constraints: Vec<Constraint>,
    pub expectations: Vec<Expectation>,
    pub partition_by: Vec<Name>,
    pub method: Method,
    /// For [`Method::Merge`].
    pub merge: Option<MergeOn>,
}

impl Destination {
    /// The conditions that keep rows out of the table.
    pub fn filters(&self) -> impl Iterator<Item = &Sql<Expr>> {
        let dropping = self.expectations.iter().filter(|check| check.drops).map(|check| &check.condition);
        dropping.chain(self.merge.iter().filter_map(|merge| merge.delete_when.as_ref()))
    }
}

/// A CHECK whose mismatches are dropped or warned of. Unlike a constraint, it does not become the table's.
#[derive(Clone, Debug)]
pub struct Expectation {
    pub name: String,
    pub condition: Sql<Expr>,
    pub drops: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Replace,
    Append,
    Merge,
}

impl Method {
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Replace => "REPLACE",
            Self::Append => "APPEND",
            Self::Merge => "MERGE",
        }
    }
}

#[derive(Clone, Debug)]
pub struct MergeOn {
    pub keys: Vec<Name>,
    pub sequence: Vec<Name>,
    pub delete_when: Option<Sql<Expr>>,
    pub keeps_history: bool,
}

#[derive(Clone, Debug)]
pub struct Refresh {
    /// Has a `schema` only for a materialized view.
    pub name: TableName,
    pub materialized_view: bool,
    pub arguments: Vec<(Name, Expr)>,
    pub full: bool,
    pub reset: bool,
    pub cascade: bool,
}

impl Refresh {
    /// As a schedule asks for it.
    pub fn routine(dataflow: &str) -> Self {
        let name = TableName { schema: None, name: Name::exact(dataflow) };
        Self { name, materialized_view: false, arguments: Vec::new(), full: false, reset: false, cascade: false }
    }
}

#[derive(Clone, Debug)]
pub enum DataflowChange {
    /// The text after `SCHEDULE`, or `None` to drop it.
    Schedule(Option<String>),
    Suspend,
    Resume,
    Rename(Name),
}
