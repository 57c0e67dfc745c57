//! The HTTP side of the server.
//!
//! It runs apart from queries, so `/health` answers however busy they are.

use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::error::Result;

/// Answers requests until the future is dropped.
pub async fn serve(listener: TcpListener) -> Result<()> {
    let routes = Router::new().route("/health", get(health));
    Ok(axum::serve(listener, routes).await?)
}

async fn health() -> Json<Value> {
    Json(json!({ "status": "ok", "version": env!("CARGO_PKG_VERSION") }))
}
