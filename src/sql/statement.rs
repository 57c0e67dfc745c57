//! Statements, normalized: whatever is here is honoured, and the parser refuses every other clause.
//!
//! Queries, expressions and FROM items stay in sqlparser's trees, where the less usual forms look like this:
//!
//! - `UNPIVOT (.. IN (* EXCLUDE (a, b)))`: one column, an `Expr::Function` named `*` whose unnamed arguments
//!   are the `Expr::Identifier`s excluded. A bare `*` has an empty list of arguments.
//! - `UNPIVOT ((x, y) FOR .. IN ((a, b) AS 'label'))`: `Expr::Tuple`s, and an alias quoted with `'`.
//! - `name => value`: always `FunctionArg::Named`.
//! - `$1` and `$name`: `Value::Placeholder`, with the `$`.
//! - `VERSION AS OF` and `TIMESTAMP AS OF`: the `version` of a `TableFactor::Table`.
//! - `IGNORE NULLS`: the function's `null_treatment`, or inside the call one of its arguments' `clauses`.
//! - `current_schema` and `current_role`: like `current_user`, functions with `FunctionArguments::None`.
//! - `TABLE t`: `SELECT * FROM t`.
//!
//! Every span is on line 1, and its column is the position in the whole text, as an error reports it.

use std::collections::BTreeMap;

use lakewire_catalog::Setting;
use sqlparser::ast::{Expr, Query, TableFactor, TableWithJoins, With};

use super::{CreateDataflow, DataflowChange, Name, Refresh, RoleName, RoleStatement, TableName};
use crate::types::Declared;
use crate::types::copy::CopyOptions;

#[derive(Clone, Debug)]
pub enum Statement {
    Query(Box<Query>),
    /// Explains a query, a change of rows, `CREATE TABLE AS` or a refresh.
    Explain {
        analyze: bool,
        statement: Box<Statement>,
    },

    Insert(Box<Insert>),
    Update(Box<Update>),
    Delete(Box<Delete>),
    Merge(Box<Merge>),
    Truncate(Vec<TableName>),
    /// No columns means all of them.
    CopyFrom {
        table: TableName,
        columns: Vec<Name>,
        options: CopyOptions,
    },
    /// `COPY t (a, b) TO` arrives as `SELECT a, b FROM t`.
    CopyTo {
        query: Box<Query>,
        options: CopyOptions,
    },
    CopyToFile {
        query: Box<Query>,
        path: String,
        format: FileFormat,
    },

    CreateConnection {
        name: Name,
        url: String,
        options: BTreeMap<String, Setting>,
        or_replace: bool,
    },
    DropConnection {
        names: Vec<Name>,
        if_exists: bool,
    },

    Roles(Box<RoleStatement>),

    CreateSchema {
        name: Name,
        if_not_exists: bool,
        owner: Option<RoleName>,
    },
    CreateTable(Box<CreateTable>),
    /// `CREATE TABLE ... LOCATION`.
    AttachTable {
        name: TableName,
        existing: Existing,
        location: String,
    },
    CreateView(Box<CreateView>),
    CreateIndex(Box<CreateIndex>),
    /// The names of schemas and dataflows have no `schema`.
    Drop {
        kind: ObjectKind,
        names: Vec<TableName>,
        if_exists: bool,
        cascade: bool,
    },
    /// `kind` is `Table`, or `View`, whose only actions are `Rename` and `SetSchema`.
    AlterTable {
        kind: ObjectKind,
        name: TableName,
        if_exists: bool,
        actions: Vec<AlterAction>,
    },
    /// `IS NULL` and `IS ''` both give `None`.
    Comment {
        on: CommentTarget,
        text: Option<String>,
    },

    Begin {
        read_only: bool,
    },
    /// `None` when only the isolation level is given: every transaction reads one snapshot anyway.
    SetTransaction {
        read_only: Option<bool>,
    },
    Commit,
    Rollback,
    Savepoint(Name),
    Release(Name),
    RollbackTo(Name),

    /// Settings are named in lower case. No `values` means `DEFAULT`. Unquoted words among them are folded.
    /// `TIME ZONE` is `timezone`, `SCHEMA` is `search_path`, `NAMES` is `client_encoding`, and
    /// `SESSION CHARACTERISTICS` sets `default_transaction_read_only` or `default_transaction_isolation`.
    Set {
        name: String,
        values: Vec<String>,
        local: bool,
    },
    /// `None` is `ALL`, here and in `Show`, `Deallocate` and `Close`.
    Reset(Option<String>),
    Show(Option<String>),
    DiscardAll,
    DiscardTemporary,
    /// `DISCARD PLANS`, `DISCARD SEQUENCES` or `UNLISTEN`, by its tag. No session holds any of these things.
    DiscardNothing(&'static str),

    Prepare(Prepare),
    Execute {
        name: Name,
        arguments: Vec<Expr>,
    },
    Deallocate(Option<Name>),
    Declare(Declare),
    Fetch(Fetch),
    Close(Option<Name>),

    DescribeHistory(TableName),
    Restore {
        table: TableName,
        to: PointInTime,
    },
    Optimize {
        table: TableName,
        zorder: Vec<Name>,
    },
    /// No table means every table.
    Vacuum {
        table: Option<TableName>,
        retain: Option<std::time::Duration>,
        dry_run: bool,
    },
    /// `SUMMARIZE t` arrives as `SELECT * FROM t`.
    Summarize(Box<Query>),

    CreateDataflow(Box<CreateDataflow>),
    AlterDataflow(Name, DataflowChange),
    Refresh(Refresh),
    ShowDataflows,
    ShowCreateDataflow(Name),
}

#[derive(Clone, Debug)]
pub enum FileFormat {
    /// One of COPY's own.
    Copy(CopyOptions),
    Parquet,
}

/// A tree with the text that it was parsed from, for SQL that is stored.
#[derive(Clone, Debug)]
pub struct Sql<T> {
    pub tree: Box<T>,
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct Prepare {
    pub name: Name,
    /// The types of the first parameters. Those of the others are inferred.
    pub parameters: Vec<Declared>,
    /// A query or a change of rows.
    pub statement: Box<Statement>,
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct Declare {
    pub name: Name,
    pub hold: bool,
    pub query: Box<Query>,
}

#[derive(Clone, Debug)]
pub struct Fetch {
    pub cursor: Name,
    /// At least 1. `ALL` is `usize::MAX`.
    pub count: usize,
    /// `MOVE`.
    pub discards: bool,
}

/// The table whose rows a statement changes.
#[derive(Clone, Debug)]
pub struct Target {
    pub table: TableName,
    pub alias: Option<Name>,
}

#[derive(Clone, Debug)]
pub struct Insert {
    pub with: Option<With>,
    pub target: Target,
    pub columns: Vec<Name>,
    /// `None` is `DEFAULT VALUES`. A `DEFAULT` in a `VALUES` list is an unquoted `Expr::Identifier`, in any case.
    pub source: Option<Box<Query>>,
    pub on_conflict: Option<OnConflict>,
}

#[derive(Clone, Debug)]
pub struct OnConflict {
    pub key: ConflictKey,
    /// Empty for `DO NOTHING`.
    pub assignments: Vec<Assignment>,
    pub condition: Option<Expr>,
}

#[derive(Clone, Debug)]
pub enum ConflictKey {
    /// Only with `DO NOTHING`.
    Any,
    Columns(Vec<Name>),
    Constraint(Name),
}

#[derive(Clone, Debug)]
pub struct Assignment {
    pub column: Name,
    /// `None` is `DEFAULT`.
    pub value: Option<Expr>,
}

#[derive(Clone, Debug)]
pub struct Update {
    pub with: Option<With>,
    pub target: Target,
    pub assignments: Vec<Assignment>,
    pub from: Vec<TableWithJoins>,
    pub condition: Option<Expr>,
}

#[derive(Clone, Debug)]
pub struct Delete {
    pub with: Option<With>,
    pub target: Target,
    pub using: Vec<TableWithJoins>,
    pub condition: Option<Expr>,
}

#[derive(Clone, Debug)]
pub struct Merge {
    pub with: Option<With>,
    pub target: Target,
    pub source: TableFactor,
    pub on: Expr,
    /// At least one. Each action fits its `when`, and none is unreachable.
    pub clauses: Vec<MergeClause>,
}

#[derive(Clone, Debug)]
pub struct MergeClause {
    pub when: MergeMatch,
    pub condition: Option<Expr>,
    pub action: MergeAction,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MergeMatch {
    Matched,
    NotMatched,
    NotMatchedBySource,
}

#[derive(Clone, Debug)]
pub enum MergeAction {
    Update(Vec<Assignment>),
    /// `UPDATE SET *`.
    UpdateAll,
    Delete,
    /// A value of `None` is `DEFAULT`; `DEFAULT VALUES` has neither columns nor values.
    Insert {
        columns: Vec<Name>,
        values: Vec<Option<Expr>>,
    },
    /// `INSERT *`.
    InsertAll,
    Nothing,
}

/// What `CREATE` does when the name is taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Existing {
    Fail,
    /// `IF NOT EXISTS`.
    Keep,
    /// `OR REPLACE`.
    Replace,
}

#[derive(Clone, Debug)]
pub struct CreateTable {
    pub name: TableName,
    pub existing: Existing,
    pub temporary: bool,
    /// With a query, these take its columns by position.
    pub columns: Vec<ColumnDefinition>,
    /// `CREATE TABLE t (a, b) AS`: new names for the query's first columns. Never together with `columns`.
    pub column_names: Vec<Name>,
    pub constraints: Vec<Constraint>,
    pub partition_by: Vec<Name>,
    pub properties: Vec<(String, String)>,
    pub query: Option<Box<Query>>,
    /// False after `WITH NO DATA`.
    pub with_data: bool,
}

#[derive(Clone, Debug)]
pub struct ColumnDefinition {
    pub name: Name,
    pub declared: Declared,
    /// Only what was written: a primary key does not set it.
    pub not_null: bool,
    pub default: Option<Sql<Expr>>,
}

#[derive(Clone, Debug)]
pub struct Constraint {
    pub name: Option<Name>,
    pub rule: Rule,
}

#[derive(Clone, Debug)]
pub enum Rule {
    Key {
        columns: Vec<Name>,
        primary: bool,
        enforced: bool,
    },
    /// No `referenced` columns means the table's primary key.
    ForeignKey {
        columns: Vec<Name>,
        table: TableName,
        referenced: Vec<Name>,
    },
    Check(Sql<Expr>),
}

#[derive(Clone, Debug)]
pub struct CreateView {
    pub name: TableName,
    pub or_replace: bool,
    pub temporary: bool,
    /// New names for the query's first columns.
    pub column_names: Vec<Name>,
    pub query: Sql<Query>,
}

#[derive(Clone, Debug)]
pub struct CreateIndex {
    pub name: Option<Name>,
    pub if_not_exists: bool,
    pub unique: bool,
    pub table: TableName,
    pub columns: Vec<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ObjectKind {
    Schema,
    Table,
    View,
    MaterializedView,
    Dataflow,
}

#[derive(Clone, Debug)]
pub enum AlterAction {
    /// `constraints` are those written on the column.
    AddColumn {
        column: ColumnDefinition,
        constraints: Vec<Constraint>,
        if_not_exists: bool,
    },
    DropColumn {
        column: Name,
        if_exists: bool,
        cascade: bool,
    },
    RenameColumn {
        from: Name,
        to: Name,
    },
    Rename(Name),
    SetSchema(Name),
    AddConstraint(Constraint),
    DropConstraint {
        name: Name,
        if_exists: bool,
        cascade: bool,
    },
    /// `None` is `DROP DEFAULT`.
    SetDefault {
        column: Name,
        default: Option<Sql<Expr>>,
    },
    SetNotNull {
        column: Name,
        not_null: bool,
    },
    SetProperties(Vec<(String, String)>),
}

#[derive(Clone, Debug)]
pub enum CommentTarget {
    Schema(Name),
    /// A table, a view or a materialized view, as the kind says.
    Relation(ObjectKind, TableName),
    Column(TableName, Name),
}

#[derive(Clone, Debug)]
pub enum PointInTime {
    Version(Box<Expr>),
    Timestamp(Box<Expr>),
}
