//! The page's files, which are built into the binary.

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

macro_rules! embed {
    ($($path:literal,)*) => {
        &[$(($path, include_bytes!(concat!("assets/", $path))),)*]
    };
}

const FILES: &[(&str, &[u8])] = embed![
    "index.html",
    "icon.svg",
    "styles/base.css",
    "styles/widgets.css",
    "styles/lineage.css",
    "styles/pages.css",
    "app.js",
    "api.js",
    "catalog.js",
    "dom.js",
    "format.js",
    "icons.js",
    "widgets/chart.js",
    "widgets/editor.js",
    "widgets/grid.js",
    "widgets/parts.js",
    "widgets/tabs.js",
    "lineage/canvas.js",
    "lineage/details.js",
    "lineage/graph.js",
    "lineage/layout.js",
    "dataflow/history.js",
    "dataflow/refresh.js",
    "dataflow/steps.js",
    "pages/connect.js",
    "pages/dataflow.js",
    "pages/dataflows.js",
    "pages/lineage.js",
    "pages/login.js",
    "pages/sql.js",
    "pages/table.js",
    "pages/tables.js",
    "vendor/chart.js",
    "vendor/codemirror.js",
    "vendor/dagre.js",
    "vendor/LICENSES.txt",
];

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |router, &(path, content)| {
        let address = if path == "index.html" { "/".to_owned() } else { format!("/{path}") };
        router.route(&address, get(move |headers: HeaderMap| async move { send(path, content, &headers) }))
    })
}

/// Browsers ask each time whether their copy is current, so an upgrade never mixes old files with new.
fn send(path: &str, content: &'static [u8], request: &HeaderMap) -> Response {
    let tag = format!("\"{:08x}\"", crc32fast::hash(content));
    let headers = [(ETAG, tag.as_str()), (CACHE_CONTROL, "no-cache"), (CONTENT_TYPE, media_type(path))];
    if request.get(IF_NONE_MATCH).is_some_and(|held| held.as_bytes() == tag.as_bytes()) {
        return (StatusCode::NOT_MODIFIED, headers).into_response();
    }
    (headers, content).into_response()
}

fn media_type(path: &str) -> &'static str {
    match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    }
}
