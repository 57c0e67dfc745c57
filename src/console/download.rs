//! `POST /api/csv`: the whole result of one query, as a file in which a spreadsheet finds no formula.
//!
//! The session is read-only, since a download runs its statement a second time. An error after the first rows breaks
//! the connection, so that part of a result cannot pass for all of it.

use std::borrow::Cow;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use csv::{QuoteStyle, Terminator, WriterBuilder};
use futures::{StreamExt, stream};
use serde::Deserialize;

use super::Console;
use super::failure::Answer;
use super::login::Caller;
use super::script::{Piece, Row, Running, Script};
use crate::error::{Error, Result, SqlState};

/// Without it, Excel reads the file in the system's legacy encoding.
const BYTE_ORDER_MARK: &str = "\u{feff}";
/// Some spreadsheets take the full-width forms too.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '\u{ff1d}', '\u{ff0b}', '\u{ff0d}', '\u{ff20}'];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    sql: String,
}

struct Download {
    running: Running,
    /// For each column, whether it holds numbers, whose minus signs must stay. `None` before the header.
    numeric: Option<Vec<bool>>,
}

pub async fn csv(
    State(console): State<Arc<Console>>,
    caller: Caller,
    request: Result<Json<Request>, JsonRejection>,
) -> Answer {
    let Json(Request { sql }) = request?;
    let running = console.run(&caller, Script { sql, read_only: true, ..Script::default() })?;
    let mut download = Download { running, numeric: None };
    let header = download.next().await?.ok_or_else(not_one_result)?;
    // Most errors come before the first rows, while the status can still tell of them.
    let start = [Vec::from(BYTE_ORDER_MARK), header, download.next().await?.unwrap_or_default()].concat();
    let rest = stream::try_unfold(download, |mut download| async move {
        Ok::<_, Error>(download.next().await?.map(|lines| (lines, download)))
    });
    let headers = [(CONTENT_TYPE, "text/csv; charset=utf-8"), (CONTENT_DISPOSITION, "attachment")];
    Ok((headers, Body::from_stream(stream::iter([Ok(start)]).chain(rest))).into_response())
}

impl Download {
    async fn next(&mut self) -> Result<Option<Vec<u8>>> {
        while let Some(piece) = self.running.next().await? {
            match piece {
                Piece::Columns(_) if self.numeric.is_some() => return Err(not_one_result()),
                Piece::Columns(schema) => {
                    self.numeric = Some(schema.fields().iter().map(|field| field.data_type().is_numeric()).collect());
                    let names: Row = schema.fields().iter().map(|field| Some(field.name().clone())).collect();
                    return lines(&[names], &[]).map(Some);
                }
                Piece::Rows(rows) => return lines(&rows, self.numeric.as_deref().unwrap_or_default()).map(Some),
                Piece::Notice { .. } | Piece::Done { .. } => {}
            }
        }
        Ok(None)
    }
}

fn not_one_result() -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, "a download takes exactly one statement that returns rows")
}

fn lines(rows: &[Row], numeric: &[bool]) -> Result<Vec<u8>> {
    let mut writer =
        WriterBuilder::new().quote_style(QuoteStyle::NonNumeric).terminator(Terminator::CRLF).from_writer(Vec::new());
    for row in rows {
        for (index, value) in row.iter().enumerate() {
            let value = value.as_deref().unwrap_or_default();
            let cell = if numeric.get(index) == Some(&true) { Cow::Borrowed(value) } else { as_text(value) };
            writer.write_field(cell.as_bytes()).map_err(Error::internal)?;
        }
        writer.write_record(None::<&[u8]>).map_err(Error::internal)?;
    }
    writer.into_inner().map_err(Error::internal)
}

/// An apostrophe in front makes a spreadsheet take the rest as text.
fn as_text(value: &str) -> Cow<'_, str> {
    if value.starts_with(['\t', '\r', '\n']) || value.trim_start().starts_with(FORMULA_STARTS) {
        return Cow::Owned(format!("'{value}"));
    }
    Cow::Borrowed(value)
}
