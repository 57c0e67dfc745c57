//! The tables of `sys` that tell of dataflows, their lineage and their refreshes.

use std::collections::{HashMap, HashSet};

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use itertools::Itertools;
use lakewire_catalog::{Catalog, Dataflow, Edge, Node, Refresh, Rights, Store};

use super::Listing;
use crate::error::Result;
use crate::sql::{self, Step};
use crate::storage::redact;
use crate::types;

pub fn table(name: &str, rights: &Rights<'_>, store: &Store) -> Option<Result<RecordBatch>> {
    let catalog = &rights.visible();
    let history = History { rights, catalog, store };
    Some(match name {
        "dataflows" => dataflows(catalog, store),
        "dataflow_steps" => steps(catalog),
        "lineage" => lineage(catalog),
        "column_lineage" => column_lineage(catalog),
        "refreshes" => refreshes(&history),
        "refresh_steps" => refresh_steps(&history),
        "rejected_rows" => rejected_rows(&history),
        _ => return None,
    })
}

/// The script that creates the dataflow, without the secrets in its addresses.
pub fn template(dataflow: &Dataflow) -> String {
    let statement = discreet(&dataflow.statement());
    if dataflow.search_path.iter().all(|schema| schema == "public") {
        return statement;
    }
    format!(
        "SET search_path = {};\n{statement}",
        dataflow.search_path.iter().map(|schema| sql::quote(schema)).join(", ")
    )
}

/// A webhook's whole path is its secret.
fn discreet(text: &str) -> String {
    sql::masking_strings(text, |string, option| {
        let shown = redact(string);
        match shown.match_indices('/').nth(2) {
            Some((path, _)) if option == Some("notify") => format!("{}/...", &shown[..path]),
            _ => shown,
        }
    })
}

pub fn dataflows(catalog: &Catalog, store: &Store) -> Result<RecordBatch> {
    let next_us = |dataflow: &Dataflow| {
        let schedule = sql::parse_schedule(dataflow.schedule.as_ref().filter(|_| !dataflow.suspended)?).ok()?;
        schedule.next(dataflow.scheduled_at_us, store.last_scheduled_us(dataflow.id).ok()?)
    };
    Listing::of(&catalog.dataflows().collect_vec())
        .text("name", |dataflow| Some(&dataflow.name))
        .text("definition", |dataflow| Some(template(dataflow)))
        .text("schedule", |dataflow| dataflow.schedule.as_ref())
        .timestamp("next_refresh_at", |dataflow| next_us(dataflow))
        .column("suspended", DataType::Boolean, |dataflow| dataflow.suspended)
        .text("owner", |dataflow| Some(catalog.role_name(dataflow.access.owner)))
        .finish()
}

fn steps(catalog: &Catalog) -> Result<RecordBatch> {
    let mut steps: Vec<(&Dataflow, usize, Step)> = Vec::new();
    for dataflow in catalog.dataflows() {
        let own = sql::parse_dataflow(dataflow)?.steps.into_iter().enumerate();
        steps.extend(own.map(|(place, step)| (dataflow.as_ref(), place, step)));
    }
    let destination = |dataflow: &Dataflow, written: &sql::Destination| match &written.connection {
        Some(connection) => format!("{} at {connection}", written.table),
        None => crate::query::names::relation(catalog, &dataflow.search_path, &written.table)
            .map_or_else(|_| written.table.to_string(), |table| table.qualified()),
    };
    Listing::of(&steps)
        .text("dataflow", |(dataflow, ..)| Some(&dataflow.name))
        .bigint("position", |(_, place, _)| Some(*place as i64 + 1))
        .text("step", |(.., step)| Some(&step.name.text))
        .text("sql", |(.., step)| Some(discreet(&step.query.text)))
        .text("destination", |(dataflow, _, step)| Some(destination(dataflow, step.destination.as_ref()?)))
        .text("method", |(.., step)| Some(step.destination.as_ref()?.method.keyword()))
        .finish()
}

/// Each with its dataflow and the names of its two ends.
fn edges(catalog: &Catalog) -> impl Iterator<Item = (&str, String, String, &Edge)> {
    let name = |node: &Node| match node {
        Node::Table(id) => catalog.relation_by_id(*id).map(|table| table.qualified()),
        Node::File(name) | Node::Database(name) => Some(name.clone()),
    };
    catalog.dataflows().flat_map(move |dataflow| {
        let edges = dataflow.lineage.iter();
        edges.filter_map(move |edge| Some((dataflow.name.as_str(), name(&edge.source)?, name(&edge.target)?, edge)))
    })
}

fn lineage(catalog: &Catalog) -> Result<RecordBatch> {
    let kind = |source: &Node| match source {
        Node::Table(_) => "table",
        Node::File(_) => "file",
        Node::Database(_) => "database",
    };
    let edges = edges(catalog).map(|(dataflow, source, target, edge)| (source, target, dataflow, kind(&edge.source)));
    Listing::of(&edges.unique().collect_vec())
        .text("source", |edge| Some(&edge.0))
        .text("target", |edge| Some(&edge.1))
        .text("dataflow", |edge| Some(edge.2))
        .text("source_kind", |edge| Some(edge.3))
        .finish()
}

fn column_lineage(catalog: &Catalog) -> Result<RecordBatch> {
    let pairs = edges(catalog).flat_map(|(dataflow, source, target, edge)| {
        edge.columns.iter().map(move |(from, to)| (source.clone(), from, target.clone(), to, dataflow))
    });
    Listing::of(&pairs.unique().collect_vec())
        .text("source", |pair| Some(&pair.0))
        .text("source_column", |pair| Some(pair.1))
        .text("target", |pair| Some(&pair.2))
        .text("target_column", |pair| Some(pair.3))
        .text("dataflow", |pair| Some(pair.4))
        .finish()
}

/// The refreshes of the dataflows in a role's `catalog`. Only `admin` sees those of a dataflow that is gone.
struct History<'a> {
    rights: &'a Rights<'a>,
    catalog: &'a Catalog,
    store: &'a Store,
}

impl History<'_> {
    fn refreshes(&self, is_shown: impl Fn(&Dataflow) -> bool) -> Result<Vec<Refresh>> {
        let mut refreshes = self.store.refreshes()?;
        refreshes.retain(|refresh| {
            self.rights.is_admin() || self.catalog.dataflow_by_id(refresh.dataflow_id).is_some_and(|own| is_shown(own))
        });
        Ok(refreshes)
    }

    /// Each row comes with the id of its refresh.
    fn shown<T>(&self, mut rows: Vec<(i64, T)>, is_shown: impl Fn(&Dataflow) -> bool) -> Result<Vec<(i64, T)>> {
        if !self.rights.is_admin() {
            let ids: HashSet<i64> = self.refreshes(is_shown)?.iter().map(|refresh| refresh.id).collect();
            rows.retain(|(id, _)| ids.contains(id));
        }
        Ok(rows)
    }
}

fn refreshes(history: &History<'_>) -> Result<RecordBatch> {
    let catalog = history.catalog;
    let names: HashMap<_, _> = catalog.dataflows().map(|dataflow| (dataflow.id, dataflow.name.as_str())).collect();
    Listing::of(&history.refreshes(|_| true)?)
        .bigint("id", |refresh| Some(refresh.id))
        .text("dataflow", |refresh| Some(names.get(&refresh.dataflow_id).copied().unwrap_or(&refresh.dataflow)))
        .text("trigger", |refresh| Some(&refresh.trigger))
        .text("status", |refresh| Some(&refresh.status))
        .timestamp("started_at", |refresh| Some(refresh.started_at_us))
        .interval("duration", |refresh| refresh.duration_us)
        .text("error", |refresh| refresh.error.as_ref())
        .column("pid", DataType::Int32, |refresh| i64::from(refresh.pid))
        .finish()
}

fn refresh_steps(history: &History<'_>) -> Result<RecordBatch> {
    Listing::of(&history.shown(history.store.refresh_steps()?, |_| true)?)
        .bigint("refresh_id", |(id, _)| Some(*id))
        .text("step", |(_, step)| Some(&step.step))
        .text("destination", |(_, step)| step.destination.as_ref())
        .text("mode", |(_, step)| Some(&step.mode))
        .text("reason", |(_, step)| Some(&step.reason))
        .bigint("rows_read", |(_, step)| Some(step.rows_read))
        .bigint("rows_written", |(_, step)| Some(step.rows_written))
        .interval("duration", |(_, step)| Some(step.duration_us))
        .bigint("rows_rejected", |(_, step)| Some(step.rows_rejected))
        .finish()
}

/// They come from sources that only the dataflow's owner need be able to read.
fn rejected_rows(history: &History<'_>) -> Result<RecordBatch> {
    Listing::of(&history.shown(history.store.rejected_rows()?, |dataflow| history.rights.owns(dataflow))?)
        .bigint("refresh_id", |(id, _)| Some(*id))
        .text("destination", |(_, row)| Some(&row.destination))
        .text("constraint_name", |(_, row)| Some(&row.constraint))
        .column("row_data", types::JSONB, |(_, row)| row.json.as_str())
        .text("action", |(_, row)| Some(if row.dropped { "drop" } else { "warn" }))
        .finish()
}
