//! From a new socket to a known role: TLS, the startup message, then SCRAM-SHA-256.
//!
//! No password crosses the wire, and the exchange does not reveal whether a role exists.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::BytesMut;
use futures::{SinkExt, StreamExt};
use pgwire::api::auth::sasl::scram::{SCRAM_ITERATIONS, ScramSecret, ScramServerAuth};
use pgwire::api::auth::sasl::{SCRAM_SHA_256_METHOD, SCRAM_SHA_256_PLUS_METHOD};
use pgwire::api::{ClientInfo, PgWireConnectionState};
use pgwire::error::PgWireError;
use pgwire::messages::startup::{Authentication, NegotiateProtocolVersion, PasswordMessageFamily, Startup};
use pgwire::messages::{PgWireBackendMessage as Backend, PgWireFrontendMessage as Frontend};
use pgwire::tokio::server::{MaybeTls, PgWireMessageServerCodec, negotiate_tls};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::codec::Framed;

use super::fault::{Fault, Flow, violation};
use super::outbox::error_response;
use super::{Server, Tls};
use crate::error::{Error, SqlState};
use crate::session::{DATABASE, Identity};

type Socket = Framed<MaybeTls, PgWireMessageServerCodec<()>>;

pub struct Admitted {
    pub transport: MaybeTls,
    /// What the client sent after its login without waiting for an answer.
    pub unread: BytesMut,
    pub identity: Identity,
    pub seat: OwnedSemaphorePermit,
}

/// `None` when the client was refused, left, or came only to cancel a statement.
pub async fn admit(server: &Server, socket: TcpStream, tls: Option<&Tls>) -> Option<Admitted> {
    let peer = socket.peer_addr().ok()?;
    let mut socket: Socket = negotiate_tls(socket, tls.map(|tls| tls.acceptor.clone()))
        .await
        .inspect_err(|error| tracing::debug!(%peer, %error, "a connection ended before its login"))
        .ok()??;
    match identify(server, &mut socket, tls).await {
        Ok((identity, seat)) => {
            let parts = socket.into_parts();
            return Some(Admitted { transport: parts.io, unread: parts.read_buf, identity, seat });
        }
        Err(Fault::Statement(error) | Fault::Fatal(error)) => {
            tracing::info!(%peer, reason = ?error.report().message, "refused a connection");
            socket.send(Backend::ErrorResponse(error_response("FATAL", &error))).await.ok()?;
        }
        Err(Fault::Gone) => {}
    }
    // Under TLS, a client takes a bare end of stream for a failure.
    socket.close().await.ok()?;
    None
}

async fn identify(server: &Server, socket: &mut Socket, tls: Option<&Tls>) -> Flow<(Identity, OwnedSemaphorePermit)> {
    let startup = match receive(socket).await? {
        Frontend::Startup(startup) => startup,
        Frontend::CancelRequest(request) => {
            server.warehouse.roster.cancel_by_secret(request.pid, request.secret_key.as_i32());
            return Err(Fault::Gone);
        }
        _ => return Err(violation("invalid startup packet").into()),
    };
    if tls.is_some_and(|tls| tls.required) && !socket.is_secure() {
        let error = Error::new(SqlState::INVALID_AUTHORIZATION_SPECIFICATION, "this server requires TLS");
        return Err(error.hint("Turn on encryption in the client, as with sslmode=require.").into());
    }
    socket.set_state(PgWireConnectionState::AuthenticationInProgress);

    let mut parameters = startup.parameters;
    let extensions: Vec<String> = parameters.keys().filter(|name| name.starts_with("_pq_.")).cloned().collect();
    parameters.retain(|name, _| !extensions.contains(name));
    if startup.protocol_number_minor > 0 || !extensions.is_empty() {
        let offer = NegotiateProtocolVersion::new(Startup::PROTOCOL_VERSION_3_0, extensions);
        socket.feed(Backend::NegotiateProtocolVersion(offer)).await?;
    }

    let user = parameters.remove("user").filter(|user| !user.is_empty()).ok_or_else(|| {
        Error::new(SqlState::INVALID_AUTHORIZATION_SPECIFICATION, "no user name specified in startup packet")
    })?;
    let database = parameters.remove("database").filter(|name| !name.is_empty()).unwrap_or_else(|| user.clone());
    let scram = tls.filter(|_| socket.is_secure()).map_or_else(ScramServerAuth::new, |tls| tls.scram.clone());
    authenticate(server, socket, &scram, &user).await?;
    if database != DATABASE {
        let error = Error::new(SqlState::INVALID_CATALOG_NAME, format!("database \"{database}\" does not exist"));
        return Err(error.hint(format!("Connect to the database \"{DATABASE}\".")).into());
    }
    let seat = Arc::clone(&server.seats).try_acquire_owned().map_err(|_| too_many_clients(server))?;
    socket.send(Backend::Authentication(Authentication::Ok)).await?;
    Ok((Identity { user, address: Some(socket.socket_addr()), parameters: parameters.into_iter().collect() }, seat))
}

fn too_many_clients(server: &Server) -> Error {
    Error::new(SqlState::TOO_MANY_CONNECTIONS, "sorry, too many clients already")
        .detail(format!("The server allows {} connections.", server.limits.connections))
        .hint("Close some, or raise --max-connections.")
}

async fn authenticate(server: &Server, socket: &mut Socket, scram: &ScramServerAuth, user: &str) -> Flow<()> {
    let verifier = server.warehouse.password_verifier(user);
    let secret = verifier.as_deref().and_then(parse_verifier).unwrap_or_else(|| mock_secret(user));
    let bound = scram.supports_channel_binding().then_some(SCRAM_SHA_256_PLUS_METHOD);
    let methods: Vec<String> = bound.into_iter().chain([SCRAM_SHA_256_METHOD]).map(String::from).collect();
    let first = ask(socket, Authentication::SASL(methods.clone())).await?.into_sasl_initial_response()?;
    if !methods.contains(&first.auth_method) {
        return Err(violation("client selected an invalid SASL authentication mechanism").into());
    }
    let first = first.data.unwrap_or_default();
    let (challenge, exchange) = scram.on_client_first_message_with_secret(&first, secret)?;
    let proof = ask(socket, Authentication::SASLContinue(challenge.into())).await?.into_sasl_response()?;
    let signature = exchange.on_client_final_message(&proof.data).ok();
    let peer = socket.socket_addr().ip();
    let signature = server.warehouse.judge_login(peer, user, signature).await?;
    Ok(socket.feed(Backend::Authentication(Authentication::SASLFinal(signature.into()))).await?)
}

async fn ask(socket: &mut Socket, question: Authentication) -> Flow<PasswordMessageFamily> {
    socket.send(Backend::Authentication(question)).await?;
    match receive(socket).await? {
        Frontend::PasswordMessageFamily(answer) => Ok(answer),
        Frontend::Terminate(_) => Err(Fault::Gone),
        _ => Err(violation("expected SASL response").into()),
    }
}

async fn receive(socket: &mut Socket) -> Flow<Frontend> {
    match socket.next().await {
        None | Some(Err(PgWireError::IoError(_))) => Err(Fault::Gone),
        Some(message) => Ok(message?),
    }
}

/// Reads PostgreSQL's `SCRAM-SHA-256$iterations:salt$stored_key:server_key`.
fn parse_verifier(verifier: &str) -> Option<ScramSecret> {
    let mut parts = verifier.strip_prefix("SCRAM-SHA-256$")?.split(['$', ':']);
    let iterations = parts.next()?.parse().ok()?;
    let mut bytes = || BASE64_STANDARD.decode(parts.next()?).ok();
    Some(ScramSecret::Verifier { iterations, salt: bytes()?, stored_key: bytes()?, server_key: bytes()? })
}

/// A secret that no password fits. Like a real role's, its salt is the same at every attempt.
fn mock_secret(user: &str) -> ScramSecret {
    static SALTER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    let key = || rand::random::<[u8; 32]>().to_vec();
    ScramSecret::Verifier {
        iterations: SCRAM_ITERATIONS,
        salt: [0_u8, 1].map(|half| SALTER.hash_one((half, user)).to_be_bytes()).concat(),
        stored_key: key(),
        server_key: key(),
    }
}
