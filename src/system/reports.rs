//! The results of statements that are not queries. Given no rows, each tells its columns.

use arrow::array::RecordBatch;
use lakewire_catalog::{Catalog, StepRun};

use super::Listing;
use crate::error::Result;
use crate::lake::HistoryEntry;

/// A connection whose address holds a secret is never made.
pub fn connections(catalog: &Catalog) -> Result<RecordBatch> {
    Listing::of(&catalog.connections().collect::<Vec<_>>())
        .text("name", |connection| Some(&connection.name))
        .text("address", |connection| Some(&connection.url))
        .finish()
}

pub fn refresh(steps: &[StepRun]) -> Result<RecordBatch> {
    Listing::of(&steps.iter().filter(|step| step.destination.is_some()).collect::<Vec<_>>())
        .text("destination", |step| step.destination.as_ref())
        .text("step", |step| Some(&step.step))
        .text("mode", |step| Some(&step.mode))
        .bigint("rows_written", |step| Some(step.rows_written))
        .interval("duration", |step| Some(step.duration_us))
        .finish()
}

pub fn explained_refresh(steps: &[StepRun], analyzed: bool) -> Result<RecordBatch> {
    let line = |run: &StepRun| {
        let StepRun { step, mode, reason, rows_read, rows_written, .. } = run;
        let into = run.destination.as_ref().map(|table| format!(" into {table}")).unwrap_or_default();
        let time = run.duration_us as f64 / 1000.0;
        let measured = format!(" (read={rows_read} written={rows_written} time={time:.3} ms)");
        format!("{step}{into}: {mode}, {reason}{}", if analyzed { &measured } else { "" })
    };
    lines("QUERY PLAN", &steps.iter().map(line).collect::<Vec<_>>())
}

pub fn history(entries: &[HistoryEntry]) -> Result<RecordBatch> {
    Listing::of(entries)
        .bigint("version", |entry| Some(entry.version as i64))
        .timestamp("timestamp", |entry| Some(entry.timestamp_us))
        .text("operation", |entry| entry.operation.as_ref())
        .text("parameters", |entry| entry.parameters.as_ref())
        .text("metrics", |entry| entry.metrics.as_ref())
        .text("engine", |entry| entry.engine.as_ref())
        .finish()
}

/// Files removed, and files added.
pub fn optimized(counts: &[(usize, usize)]) -> Result<RecordBatch> {
    Listing::of(counts)
        .bigint("files_removed", |(removed, _)| Some(*removed as i64))
        .bigint("files_added", |(_, added)| Some(*added as i64))
        .finish()
}

/// One column of text.
pub fn lines(name: &str, lines: &[impl AsRef<str>]) -> Result<RecordBatch> {
    Listing::of(lines).text(name, Some).finish()
}
