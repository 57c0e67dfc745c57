//! `GET /metrics`, for Prometheus.
//!
//! Anyone gets the figures of the process, which name nothing. A role also gets those of the dataflows and tables that
//! it may see.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use super::failure::Answer;
use super::login::Caller;
use super::script::{Piece, Script};
use super::{Console, VERSION};
use crate::error::{Error, Result};

const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(String, String)>;

/// A name, its help and its query, whose last column is the value and whose others are labels.
const QUERIES: [(&str, &str, &str); 7] = [
    (
        "refreshes",
        "Refreshes in the history",
        "SELECT dataflow, status, count(*) FROM sys.refreshes GROUP BY dataflow, status",
    ),
    (
        "dataflow_failed",
        "1 if the last refresh that ran to its end failed",
        "SELECT DISTINCT ON (dataflow) dataflow, (status = 'failed')::int FROM sys.refreshes \
         WHERE status IN ('succeeded', 'failed') AND dataflow IN (SELECT name FROM sys.dataflows) \
         ORDER BY dataflow, id DESC",
    ),
    (
        "dataflow_last_success_timestamp_seconds",
        "When the last refresh that succeeded began",
        "SELECT dataflow, extract(epoch FROM max(started_at)) FROM sys.refreshes \
         WHERE status = 'succeeded' AND dataflow IN (SELECT name FROM sys.dataflows) GROUP BY dataflow",
    ),
    (
        "dataflow_last_success_duration_seconds",
        "How long the last refresh that succeeded took",
        "SELECT DISTINCT ON (dataflow) dataflow, extract(epoch FROM duration) FROM sys.refreshes \
         WHERE status = 'succeeded' AND dataflow IN (SELECT name FROM sys.dataflows) ORDER BY dataflow, id DESC",
    ),
    (
        "dataflow_next_refresh_timestamp_seconds",
        "When the schedule is next due",
        "SELECT name AS dataflow, extract(epoch FROM next_refresh_at) FROM sys.dataflows",
    ),
    ("table_rows", "Rows in a table", "SELECT schema_name, table_name, row_count FROM sys.tables"),
    ("table_version", "A table's Delta version", "SELECT schema_name, table_name, version FROM sys.tables"),
];

pub struct Counters {
    started_at: i64,
    responses: Family<Labels, Counter>,
}

impl Counters {
    pub fn starting_now() -> Self {
        Self { started_at: chrono::Utc::now().timestamp(), responses: Family::default() }
    }

    pub fn count_response(&self, status: StatusCode) {
        self.responses.get_or_create(&label("code", status.as_str())).inc();
    }
}

pub async fn scrape(State(console): State<Arc<Console>>, caller: Option<Caller>) -> Answer {
    let mut registry = of_process(&console);
    if let Some(caller) = caller {
        for (name, help, sql) in QUERIES {
            let gauges = measure(&console, &caller, sql).await?;
            registry.register(name, help, gauges);
        }
    }
    let mut text = String::new();
    encode(&mut text, &registry).map_err(Error::internal)?;
    Ok(([(CONTENT_TYPE, MEDIA_TYPE)], text).into_response())
}

fn of_process(console: &Console) -> Registry {
    let mut registry = Registry::with_prefix("lakewire");
    let Counters { started_at, responses } = &console.counters;
    registry.register("build", "The server's version", Info::new(label("version", VERSION)));
    registry.register("start_time_seconds", "When the server started", ConstGauge::new(*started_at));
    registry.register("http_responses", "HTTP responses", responses.clone());
    if let Some(bytes) = resident_bytes() {
        registry.register("resident_memory_bytes", "Memory that the process holds", ConstGauge::new(bytes));
    }
    let sessions = Family::<Labels, Gauge>::default();
    for state in ["active", "idle"] {
        sessions.get_or_create(&label("state", state)).set(0);
    }
    for activity in console.warehouse.roster.activity() {
        sessions.get_or_create(&label("state", activity.state)).inc();
    }
    registry.register("sessions", "Open sessions", sessions);
    registry
}

async fn measure(console: &Console, caller: &Caller, sql: &str) -> Result<Family<Labels, Gauge<f64, AtomicU64>>> {
    let gauges = Family::<Labels, Gauge<f64, AtomicU64>>::default();
    let mut running = console.run(caller, Script { sql: sql.into(), ..Script::default() })?;
    let mut names: Vec<String> = Vec::new();
    while let Some(piece) = running.next().await? {
        match piece {
            Piece::Columns(schema) => names = schema.fields().iter().map(|field| field.name().clone()).collect(),
            Piece::Rows(rows) => {
                for mut row in rows {
                    let Some(value) = row.pop().flatten().and_then(|text| text.parse::<f64>().ok()) else { continue };
                    let labels = names.iter().cloned().zip(row.into_iter().map(Option::unwrap_or_default)).collect();
                    gauges.get_or_create(&labels).set(value);
                }
            }
            Piece::Notice { .. } | Piece::Done { .. } => {}
        }
    }
    Ok(gauges)
}

fn label(name: &str, value: &str) -> Labels {
    vec![(name.to_owned(), value.to_owned())]
}

fn resident_bytes() -> Option<i64> {
    let (pid, mut system) = (sysinfo::get_current_pid().ok()?, System::new());
    let memory = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, memory);
    i64::try_from(system.process(pid)?.memory()).ok()
}
