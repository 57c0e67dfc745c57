//! What a statement's result depends on, noted while it is bound.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::DFSchemaRef;
use datafusion::logical_expr::LogicalPlan;
use lakewire_catalog::{Id, Node, ViewSource};

use crate::lake::Snapshot;
use crate::source::{Arrivals, Parts};

#[derive(Clone, Default)]
pub struct Reads {
    /// The relations that its own text names.
    pub named: Vec<ViewSource>,
    /// Those, and the relations behind its views.
    pub relations: BTreeSet<Id>,
    pub steps: BTreeSet<String>,
    /// The state of each table (with its id), view and file. While these stay equal so does the result, unless it is
    /// volatile or has `arrivals`.
    pub fingerprints: BTreeSet<(Option<Id>, String)>,
    /// The text of each view, in the order of reading.
    pub views: Vec<String>,
    pub inputs: Vec<Input>,
    /// One for each `new_files_only` reader.
    pub arrivals: Vec<Arrivals>,
    pub volatile: bool,
    /// Whether it reads any file or other database, and any folder.
    pub has_sources: bool,
    pub folder: bool,
}

/// A node of a plan at which rows enter it.
#[derive(Clone)]
pub struct Input {
    /// Copies of a node share its schema, so that tells the node wherever it ends up.
    schema: DFSchemaRef,
    /// What lineage calls it and its columns, unless its rows are made up.
    pub node: Option<Node>,
    pub columns: Vec<String>,
    pub feed: Feed,
}

#[derive(Clone)]
pub enum Feed {
    /// These columns of the table as it is now.
    Table(Id, Arc<Snapshot>, Vec<usize>),
    Folder(Arc<Parts>),
    /// Rows that can only be told to have changed, by this fingerprint.
    Whole(String),
}

impl Input {
    /// `plan` is a scan or a projection.
    pub fn new(plan: &LogicalPlan, node: Option<Node>, columns: Vec<String>, feed: Feed) -> Self {
        Self { schema: plan.schema().clone(), node, columns, feed }
    }

    /// The same for copies of one input, while any of them lives.
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.schema).addr()
    }

    pub fn is(&self, node: &LogicalPlan) -> bool {
        // A filter, a sort or a limit has its input's schema.
        matches!(node, LogicalPlan::TableScan(_) | LogicalPlan::Projection(_))
            && Arc::ptr_eq(node.schema(), &self.schema)
    }
}
