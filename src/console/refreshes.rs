//! Refreshes that outlive the request that starts them, for orchestrators and for the page's Refresh button.
//!
//! A job is one `REFRESH DATAFLOW`, with all that it cascades to. Only the role that started it can see it, and only
//! until the server stops; `sys.refreshes` is the lasting history.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use chrono::{DateTime, Utc};
use itertools::Itertools;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::Console;
use super::failure::{Answer, describe, status_of};
use super::login::Caller;
use super::query::text_form;
use super::script::{Piece, Running, Script};
use crate::error::{Error, Result, SqlState};
use crate::sql::quote;

const JOBS_KEPT: usize = 1000;
/// How long a start waits for a first sign of progress, so that a wrong name or a missing right is its own answer.
const START_PATIENCE: Duration = Duration::from_secs(2);

/// Oldest first.
#[derive(Default)]
pub struct Jobs(Mutex<VecDeque<Arc<Job>>>);

struct Job {
    id: String,
    role: String,
    dataflow: String,
    started_at: DateTime<Utc>,
    hangup: CancellationToken,
    progress: watch::Receiver<Progress>,
}

#[derive(Default)]
struct Progress {
    notices: Vec<String>,
    /// The rows that the statement returned.
    tables: Vec<Map<String, Value>>,
    end: Option<(DateTime<Utc>, Result<()>)>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    parameters: BTreeMap<String, Value>,
    full: bool,
    cascade: bool,
    /// Whether to answer only when the refresh has ended.
    wait: bool,
}

pub async fn start(
    State(console): State<Arc<Console>>,
    caller: Caller,
    Path(dataflow): Path<String>,
    body: Bytes,
) -> Answer {
    let options = if body.is_empty() { Options::default() } else { Json::<Options>::from_bytes(&body)?.0 };
    let running = console.run(&caller, Script { sql: statement(&dataflow, &options), ..Script::default() })?;
    let (reporter, progress) = watch::channel(Progress::default());
    let (id, hangup) = (uuid::Uuid::new_v4().to_string(), running.hangup.clone());
    let job = Arc::new(Job { id, role: caller.role, dataflow, started_at: Utc::now(), hangup, progress });
    console.jobs.add(Arc::clone(&job));
    tokio::spawn(follow(running, reporter));

    if options.wait {
        job.until(|progress| progress.end.is_some()).await;
    } else {
        let _ =
            timeout(START_PATIENCE, job.until(|progress| progress.end.is_some() || !progress.notices.is_empty())).await;
    }
    let progress = job.progress.borrow();
    let status = match &progress.end {
        None => StatusCode::ACCEPTED,
        Some((_, Ok(()))) => StatusCode::OK,
        Some((_, Err(error))) => status_of(error),
    };
    Ok((status, [(LOCATION, format!("/api/jobs/{}", job.id))], job.report(&progress)).into_response())
}

pub async fn show(State(console): State<Arc<Console>>, caller: Caller, Path(id): Path<String>) -> Answer<Json<Value>> {
    let job = console.jobs.find(&id, &caller)?;
    let progress = job.progress.borrow();
    Ok(job.report(&progress))
}

/// Answers once the job has ended, which it may have done by succeeding.
pub async fn cancel(
    State(console): State<Arc<Console>>,
    caller: Caller,
    Path(id): Path<String>,
) -> Answer<Json<Value>> {
    let job = console.jobs.find(&id, &caller)?;
    job.hangup.cancel();
    job.until(|progress| progress.end.is_some()).await;
    let progress = job.progress.borrow();
    Ok(job.report(&progress))
}

fn statement(dataflow: &str, options: &Options) -> String {
    let argument = |(name, value): (&String, &Value)| match text_form(value.clone()) {
        Some(text) => format!("{} => '{}'", quote(name), text.replace('\'', "''")),
        None => format!("{} => NULL", quote(name)),
    };
    let arguments = options.parameters.iter().map(argument).join(", ");
    let arguments = if arguments.is_empty() { arguments } else { format!(" ({arguments})") };
    let (full, cascade) = (if options.full { " FULL" } else { "" }, if options.cascade { " CASCADE" } else { "" });
    format!("REFRESH DATAFLOW {}{arguments}{full}{cascade}", quote(dataflow))
}

async fn follow(mut running: Running, reporter: watch::Sender<Progress>) {
    let mut columns: Vec<String> = Vec::new();
    let outcome = loop {
        match running.next().await {
            Ok(Some(Piece::Notice { report, .. })) => {
                reporter.send_modify(|progress| progress.notices.push(report.message));
            }
            Ok(Some(Piece::Columns(schema))) => {
                columns = schema.fields().iter().map(|field| field.name().clone()).collect();
            }
            Ok(Some(Piece::Rows(rows))) => reporter.send_modify(|progress| {
                for row in rows {
                    progress.tables.push(columns.iter().cloned().zip(row.into_iter().map(Value::from)).collect());
                }
            }),
            Ok(Some(Piece::Done { .. })) => {}
            Ok(None) => break Ok(()),
            Err(error) => break Err(error),
        }
    };
    reporter.send_modify(|progress| progress.end = Some((Utc::now(), outcome)));
}

impl Jobs {
    fn add(&self, job: Arc<Job>) {
        let mut jobs = self.0.lock();
        if jobs.len() >= JOBS_KEPT
            && let Some(oldest) = jobs.iter().position(|job| job.progress.borrow().end.is_some())
        {
            jobs.remove(oldest);
        }
        jobs.push_back(job);
    }

    fn find(&self, id: &str, caller: &Caller) -> Result<Arc<Job>> {
        self.0.lock().iter().find(|job| job.id == id && job.role == caller.role).cloned().ok_or_else(|| {
            Error::new(SqlState::UNDEFINED_OBJECT, format!("job \"{id}\" does not exist"))
                .hint("Jobs are forgotten when the server stops. Look in sys.refreshes.")
        })
    }
}

impl Job {
    async fn until(&self, reached: fn(&Progress) -> bool) {
        let mut progress = self.progress.clone();
        // The reporter goes only after the end, when there is nothing more to wait for.
        drop(progress.wait_for(reached).await);
    }

    fn report(&self, progress: &Progress) -> Json<Value> {
        let (status, error) = match &progress.end {
            None => ("running", None),
            Some((_, Ok(()))) => ("succeeded", None),
            Some((_, Err(error))) if *error.code() == SqlState::QUERY_CANCELED => ("canceled", Some(error)),
            Some((_, Err(error))) => ("failed", Some(error)),
        };
        Json(json!({
            "id": self.id,
            "dataflow": self.dataflow,
            "status": status,
            "started_at": self.started_at.to_rfc3339(),
            "ended_at": progress.end.as_ref().map(|(time, _)| time.to_rfc3339()),
            "notices": progress.notices,
            "tables": progress.tables,
            "error": error.map(|error| describe(error.report())),
        }))
    }
}
