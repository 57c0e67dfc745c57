//! An error as HTTP has it: a status, and the report in JSON.

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::error::{Error, Report, SqlState};

pub type Answer<T = Response> = Result<T, Failure>;

pub struct Failure(pub StatusCode, pub Error);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(status_of(&error), error)
    }
}

impl From<JsonRejection> for Failure {
    fn from(rejection: JsonRejection) -> Self {
        let error = Error::new(SqlState::PROTOCOL_VIOLATION, "the request's body is not the JSON that was expected");
        Self(rejection.status(), error.detail(format!("{}.", rejection.body_text())))
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": describe(self.1.report()) }))).into_response()
    }
}

pub fn status_of(error: &Error) -> StatusCode {
    match error.code().code() {
        "28000" | "28P01" => StatusCode::UNAUTHORIZED,
        "42501" => StatusCode::FORBIDDEN,
        "42704" => StatusCode::NOT_FOUND,
        "40001" | "55006" | "55P03" | "57014" => StatusCode::CONFLICT,
        "53300" => StatusCode::TOO_MANY_REQUESTS,
        "XX000" => StatusCode::INTERNAL_SERVER_ERROR,
        _ => StatusCode::UNPROCESSABLE_ENTITY,
    }
}

pub fn describe(report: &Report) -> Value {
    json!({
        "sqlstate": report.code.code(),
        "message": report.message,
        "detail": report.detail,
        "hint": report.hint,
        "context": report.context,
        "position": report.position,
    })
}
