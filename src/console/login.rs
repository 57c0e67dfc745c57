//! Who is calling. A browser trades its password for a cookie, and a program sends its password each time.
//!
//! A login ends with the process, with its lifetime, and when its role's password changes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::extract::{ConnectInfo, FromRequestParts, OptionalFromRequestParts, State};
use axum::http::header::{AUTHORIZATION, COOKIE, SET_COOKIE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::failure::{Answer, Failure};
use super::listener::Peer;
use super::{Console, VERSION};
use crate::error::{Error, SqlState};
use crate::session::DATABASE;

const LIFETIME: Duration = Duration::from_secs(12 * 60 * 60);
/// A role's oldest login gives way to one more.
const LOGINS_PER_ROLE: usize = 100;

/// By the cookie's secret.
#[derive(Default)]
pub struct Logins(Mutex<HashMap<String, Login>>);

#[derive(Clone)]
struct Login {
    role: String,
    verifier: String,
    since: Instant,
}

#[derive(Deserialize)]
pub struct Credentials {
    user: String,
    password: String,
}

/// A request that has proved its role.
pub struct Caller {
    pub role: String,
    pub peer: Peer,
}

pub async fn log_in(
    State(console): State<Arc<Console>>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    credentials: Result<Json<Credentials>, JsonRejection>,
) -> Answer {
    let Json(Credentials { user, password }) = credentials?;
    let verifier = authenticate(&console, peer, &user, password).await?;
    let profile = profile(&console, Some(&user));
    let secret = console.logins.add(Login { role: user, verifier, since: Instant::now() });
    Ok(([(SET_COOKIE, cookie(&console, peer, &secret, LIFETIME))], profile).into_response())
}

pub async fn log_out(
    State(console): State<Arc<Console>>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    headers: HeaderMap,
) -> Response {
    if let Some(secret) = secret(&console, &headers) {
        console.logins.0.lock().remove(&secret);
    }
    (StatusCode::NO_CONTENT, [(SET_COOKIE, cookie(&console, peer, "", Duration::ZERO))]).into_response()
}

pub async fn show(State(console): State<Arc<Console>>, caller: Option<Caller>) -> Json<Value> {
    profile(&console, caller.as_ref().map(|caller| caller.role.as_str()))
}

fn profile(console: &Console, role: Option<&str>) -> Json<Value> {
    let Some(role) = role else { return Json(json!({ "user": null })) };
    Json(json!({
        "user": role,
        "version": VERSION,
        "database": DATABASE,
        "port": console.settings.postgres_port,
        "tls": console.settings.https.is_some(),
    }))
}

async fn authenticate(console: &Console, peer: Peer, role: &str, password: String) -> Answer<String> {
    let checked = console.check_password(peer.address.ip(), role, password).await;
    Ok(checked.inspect_err(|error| {
        tracing::info!(peer = %peer.address, reason = ?error.report().message, "refused an HTTP login");
    })?)
}

impl Logins {
    fn add(&self, login: Login) -> String {
        let mut logins = self.0.lock();
        logins.retain(|_, held| held.since.elapsed() < LIFETIME);
        let same_role = logins.iter().filter(|(_, held)| held.role == login.role);
        let is_full = same_role.clone().count() >= LOGINS_PER_ROLE;
        let oldest = same_role.min_by_key(|(_, held)| held.since).map(|(secret, _)| secret.clone());
        if let Some(oldest) = oldest.filter(|_| is_full) {
            logins.remove(&oldest);
        }
        let secret = hex::encode(rand::random::<[u8; 32]>());
        logins.insert(secret.clone(), login);
        secret
    }

    fn get(&self, secret: &str) -> Option<Login> {
        self.0.lock().get(secret).filter(|login| login.since.elapsed() < LIFETIME).cloned()
    }
}

impl OptionalFromRequestParts<Arc<Console>> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, console: &Arc<Console>) -> Answer<Option<Self>> {
        let peer = parts.extensions.get::<ConnectInfo<Peer>>().ok_or_else(|| Error::internal("expected a peer"))?.0;
        if let Some(authorization) = parts.headers.get(AUTHORIZATION) {
            let Credentials { user, password } = basic(authorization).ok_or_else(not_logged_in)?;
            authenticate(console, peer, &user, password).await?;
            return Ok(Some(Self { role: user, peer }));
        }
        let Some(login) = secret(console, &parts.headers).and_then(|secret| console.logins.get(&secret)) else {
            return Ok(None);
        };
        let is_current = console.warehouse.password_verifier(&login.role) == Some(login.verifier);
        Ok(is_current.then_some(Self { role: login.role, peer }))
    }
}

impl FromRequestParts<Arc<Console>> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, console: &Arc<Console>) -> Answer<Self> {
        let caller = <Self as OptionalFromRequestParts<Arc<Console>>>::from_request_parts(parts, console).await?;
        Ok(caller.ok_or_else(not_logged_in)?)
    }
}

fn not_logged_in() -> Error {
    Error::new(SqlState::INVALID_AUTHORIZATION_SPECIFICATION, "not logged in")
        .hint("Log in, or send a role and its password by HTTP Basic authentication.")
}

fn basic(authorization: &HeaderValue) -> Option<Credentials> {
    let (scheme, encoded) = authorization.to_str().ok()?.split_once(' ')?;
    let decoded = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let (user, password) = decoded.split_once(':')?;
    scheme.eq_ignore_ascii_case("basic").then(|| Credentials { user: user.into(), password: password.into() })
}

/// Browsers share cookies among a host's ports, so each server has a name of its own.
fn cookie_prefix(console: &Console) -> String {
    format!("lakewire_{}=", console.settings.http_port)
}

fn cookie(console: &Console, peer: Peer, secret: &str, lifetime: Duration) -> String {
    let (prefix, secure) = (cookie_prefix(console), if peer.secure { "; Secure" } else { "" });
    format!("{prefix}{secret}; Path=/api; Max-Age={}; HttpOnly; SameSite=Strict{secure}", lifetime.as_secs())
}

fn secret(console: &Console, headers: &HeaderMap) -> Option<String> {
    let (prefix, cookies) = (cookie_prefix(console), String::from_utf8_lossy(headers.get(COOKIE)?.as_bytes()));
    cookies.split(';').find_map(|cookie| cookie.trim().strip_prefix(prefix.as_str())).map(str::to_owned)
}
