//! What every request must pass, and the headers that every response carries.
//!
//! A page from another site can reach this port through its visitor's browser, either by sending a request here or by
//! pointing its own host name at this address. Both are refused.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{self, HeaderName};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};

use super::Console;
use super::failure::Failure;
use super::listener::Peer;
use crate::error::{Error, SqlState};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

const ALWAYS: [(&str, &str); 5] = [
    ("content-security-policy", POLICY),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

/// Browsers say here where a request comes from, and a page cannot change it.
const FETCH_SITE: &str = "sec-fetch-site";

pub async fn protect(
    State(console): State<Arc<Console>>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    request: Request,
    next: Next,
) -> Response {
    let is_browser = request.headers().contains_key(FETCH_SITE);
    let refusal = refusal(&console, peer, &request);
    let mut response = match refusal {
        Some(refusal) => refusal,
        None => next.run(request).await,
    };
    let status = response.status();
    console.counters.count_response(status);
    let headers = response.headers_mut();
    for (name, value) in ALWAYS {
        headers.insert(HeaderName::from_static(name), HeaderValue::from_static(value));
    }
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    // A browser would answer the challenge with a dialog of its own, and then remember the password.
    if status == StatusCode::UNAUTHORIZED && !is_browser {
        let challenge = HeaderValue::from_static("Basic realm=\"Lakewire\", charset=\"UTF-8\"");
        headers.insert(header::WWW_AUTHENTICATE, challenge);
    }
    response
}

fn refusal(console: &Console, peer: Peer, request: &Request) -> Option<Response> {
    let refuse = |status: StatusCode, message: &str, hint: &str| {
        let error = Error::new(SqlState::INVALID_AUTHORIZATION_SPECIFICATION, message).hint(hint);
        Some(Failure(status, error).into_response())
    };
    let (path, headers) = (request.uri().path(), request.headers());
    // Probes know neither the server's name nor its certificate, and learn nothing of the data.
    if path == "/health" {
        return None;
    }
    let Some(host) = authority(headers).filter(|authority| answers_to(console, authority.host())) else {
        let hint = "If the name in the address is this server's, start the server with --http-name NAME.";
        return refuse(StatusCode::MISDIRECTED_REQUEST, "this server does not answer to that host name", hint);
    };
    let opens_page = path == "/" && request.method() == Method::GET;
    if console.requires_tls() && !peer.secure {
        if opens_page {
            return Some(Redirect::temporary(&format!("https://{host}/")).into_response());
        }
        return refuse(StatusCode::FORBIDDEN, "this server requires TLS", "Begin the address with https://.");
    }
    if !opens_page && is_cross_site(headers, &host) {
        return refuse(StatusCode::FORBIDDEN, "requests from other sites are refused", "Open the console itself.");
    }
    None
}

fn authority(headers: &HeaderMap) -> Option<Authority> {
    headers.get(header::HOST)?.to_str().ok().filter(|host| !host.contains('@'))?.parse().ok()
}

/// An address is always safe, since only a name can be made to point elsewhere.
fn answers_to(console: &Console, host: &str) -> bool {
    host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || host.eq_ignore_ascii_case("localhost")
        || console.settings.names.iter().any(|name| name.eq_ignore_ascii_case(host))
        || console.settings.https.as_ref().is_some_and(|https| https.is_valid_for(host))
}

/// Another port of the same host counts as another site. Programs send neither header.
fn is_cross_site(headers: &HeaderMap, host: &Authority) -> bool {
    if let Some(site) = headers.get(FETCH_SITE) {
        return !matches!(site.as_bytes(), b"same-origin" | b"none");
    }
    headers.get(header::ORIGIN).is_some_and(|origin| {
        let origin = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
        !origin.is_some_and(|(_, origin)| origin.eq_ignore_ascii_case(host.as_str()))
    })
}
