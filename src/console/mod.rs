//! The HTTP port: the web console, and the calls for monitors and orchestrators.
//!
//! It is one more client. Whatever it shows comes from SQL that a session runs as the caller's role. Requests are
//! answered apart from queries, so `/health` answers however busy they are.

mod assets;
mod download;
mod failure;
mod guard;
mod listener;
mod login;
mod metrics;
mod password;
mod query;
mod refreshes;
mod script;

use std::sync::Arc;
use std::time::Duration;

use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::listener::Https;
use self::listener::{Listener, Peer};
use crate::error::Result;
use crate::session::Warehouse;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// How long a shutdown waits for statements to stop.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

pub struct Settings {
    pub https: Option<Https>,
    /// Host names to answer to, besides `localhost`, addresses and the certificate's names.
    pub names: Vec<String>,
    pub http_port: u16,
    pub postgres_port: u16,
}

pub struct Console {
    warehouse: Arc<Warehouse>,
    queries: Handle,
    settings: Settings,
    logins: login::Logins,
    jobs: refreshes::Jobs,
    counters: metrics::Counters,
    scripts: TaskTracker,
    stopping: CancellationToken,
}

impl Console {
    pub fn new(warehouse: Arc<Warehouse>, queries: Handle, settings: Settings) -> Arc<Self> {
        Arc::new(Self {
            warehouse,
            queries,
            settings,
            logins: Default::default(),
            jobs: Default::default(),
            counters: metrics::Counters::starting_now(),
            scripts: TaskTracker::new(),
            stopping: CancellationToken::new(),
        })
    }

    /// Accepts clients until the future is dropped.
    pub async fn listen(self: &Arc<Self>, socket: TcpListener) -> Result<()> {
        let routes = Router::new()
            .route("/health", get(health))
            .route("/metrics", get(metrics::scrape))
            .route("/api/login", get(login::show).post(login::log_in).delete(login::log_out))
            .route("/api/sql", post(query::run))
            .route("/api/csv", post(download::csv))
            .route("/api/dataflows/{name}/refresh", post(refreshes::start))
            .route("/api/jobs/{id}", get(refreshes::show).delete(refreshes::cancel))
            .merge(assets::routes())
            .layer(middleware::from_fn_with_state(Arc::clone(self), guard::protect))
            .with_state(Arc::clone(self));
        let listener = Listener::new(socket, self.settings.https.as_ref());
        Ok(axum::serve(listener, routes.into_make_service_with_connect_info::<Peer>()).await?)
    }

    /// Cancels every statement and waits for its session to end. It must come before the warehouse is closed.
    pub async fn shut_down(&self) {
        self.stopping.cancel();
        self.scripts.close();
        if timeout(SHUTDOWN_GRACE, self.scripts.wait()).await.is_err() {
            tracing::warn!(requests = self.scripts.len(), "some HTTP requests did not end in time");
        }
    }

    fn requires_tls(&self) -> bool {
        self.settings.https.as_ref().is_some_and(|https| https.required)
    }
}

async fn health() -> Json<Value> {
    Json(json!({ "status": "ok", "version": VERSION }))
}
