//! `POST /api/sql`: runs a script, and answers with a line of JSON for each thing that happens.
//!
//! The last line is `end` or `error`, so a client can tell a whole answer from one that was cut off.

use std::convert::Infallible;
use std::sync::Arc;

use arrow::datatypes::FieldRef;
use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use futures::stream;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Console;
use super::failure::{Answer, describe};
use super::login::Caller;
use super::script::{Cap, Piece, Running, Script};
use crate::types;

const DEFAULT_ROWS: usize = 1000;
const MAX_ROWS: usize = 100_000;
const MAX_BYTES: usize = 16 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    sql: String,
    #[serde(default)]
    parameters: Vec<Value>,
    max_rows: Option<usize>,
}

pub async fn run(
    State(console): State<Arc<Console>>,
    caller: Caller,
    request: Result<Json<Request>, JsonRejection>,
) -> Answer {
    let Json(Request { sql, parameters, max_rows }) = request?;
    let cap = Some(Cap { rows: max_rows.unwrap_or(DEFAULT_ROWS).min(MAX_ROWS), bytes: MAX_BYTES });
    let parameters = parameters.into_iter().map(text_form).collect();
    let running = console.run(&caller, Script { sql, parameters, cap, read_only: false })?;
    let lines = stream::unfold(Some(running), next_line);
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response())
}

/// A JSON value as the text of an SQL value.
pub fn text_form(value: Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text),
        other => Some(other.to_string()),
    }
}

async fn next_line(running: Option<Running>) -> Option<(Result<String, Infallible>, Option<Running>)> {
    let mut running = running?;
    let (line, rest) = match running.next().await {
        Ok(Some(piece)) => (to_json(piece), Some(running)),
        Ok(None) => (json!({ "end": true }), None),
        Err(error) => (json!({ "error": describe(error.report()) }), None),
    };
    Some((Ok(format!("{line}\n")), rest))
}

fn to_json(piece: Piece) -> Value {
    match piece {
        Piece::Notice { warning, report } => json!({ "notice": describe(&report), "warning": warning }),
        Piece::Columns(schema) => {
            let column = |field: &FieldRef| json!({ "name": field.name(), "type": types::name(field.data_type()) });
            let columns: Vec<Value> = schema.fields().iter().map(column).collect();
            json!({ "columns": columns })
        }
        Piece::Rows(rows) => json!({ "rows": rows }),
        Piece::Done { tag, capped } => json!({ "done": tag, "capped": capped }),
    }
}
