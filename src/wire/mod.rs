//! The Postgres wire protocol. No other module imports pgwire.
//!
//! pgwire supplies the messages and SCRAM. The message loop is ours, so that results stream and each round trip
//! costs one write. A connection logs in on the runtime that accepted it and then moves to the query runtime:
//! however busy the queries are, a cancel request gets through.

mod client;
mod connection;
mod cursor;
mod extended;
mod fault;
mod inbox;
mod login;
mod outbox;
mod prepared;
mod tls;

use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use pgwire::tokio::server::MaybeTls;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::login::Admitted;
pub use self::tls::Tls;
use crate::session::{Identity, Warehouse};

/// Beyond the limit on connections, so many may be logging in, being refused, or asking for a cancel.
const SPARE_SOCKETS: usize = 128;
/// How long a shutdown waits for statements to stop, and for clients to take their last message.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);
/// A failed accept usually means that no file descriptor is free, which trying again at once would not change.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const PIPE_BYTES: usize = 256 << 10;

/// Serves one warehouse to any number of clients.
pub struct Server {
    warehouse: Arc<Warehouse>,
    queries: Handle,
    limits: Limits,
    sockets: Arc<Semaphore>,
    seats: Arc<Semaphore>,
    connections: TaskTracker,
    /// Connections end as soon as they are between transactions.
    draining: CancellationToken,
    stopping: CancellationToken,
}

#[derive(Clone, Copy)]
pub struct Limits {
    /// Of clients that have logged in over the network.
    pub connections: usize,
    pub login: Duration,
    /// How long a shutdown lets transactions go on.
    pub drain: Duration,
}

/// What a connection runs over: TCP, TLS or a pipe within the process.
pub trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

impl Server {
    /// A server for this process alone.
    pub fn new(warehouse: Arc<Warehouse>, queries: Handle) -> Arc<Self> {
        Self::with_limits(warehouse, queries, Limits { connections: 0, login: Duration::ZERO, drain: Duration::ZERO })
    }

    pub fn with_limits(warehouse: Arc<Warehouse>, queries: Handle, limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            warehouse,
            queries,
            limits,
            sockets: Arc::new(Semaphore::new(limits.connections + SPARE_SOCKETS)),
            seats: Arc::new(Semaphore::new(limits.connections)),
            connections: TaskTracker::new(),
            draining: CancellationToken::new(),
            stopping: CancellationToken::new(),
        })
    }

    /// Accepts clients until the future is dropped.
    pub async fn listen(self: &Arc<Self>, listener: TcpListener, tls: Option<Tls>) {
        // Further clients wait in the system's backlog, so a flood cannot take the file descriptors that commits need.
        while let Ok(counted) = Arc::clone(&self.sockets).acquire_owned().await {
            match listener.accept().await {
                Ok((socket, _)) => drop(tokio::spawn(Arc::clone(self).admit(socket, tls.clone(), counted))),
                Err(error) => {
                    tracing::warn!(%error, "could not accept a connection");
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    /// A connection for this process itself, which owns the warehouse and so needs no password.
    /// It begins where a login ends: the server speaks first, up to its first ReadyForQuery.
    pub fn attach(self: &Arc<Self>, user: &str) -> DuplexStream {
        let (near, far) = tokio::io::duplex(PIPE_BYTES);
        let identity = Identity { user: user.to_owned(), address: None, parameters: Vec::new() };
        let connection = connection::serve(Arc::clone(self), Box::new(far), BytesMut::new(), identity);
        self.connections.spawn_on(connection, &self.queries);
        near
    }

    /// Lets transactions end for a while, cancels those that remain, and closes the warehouse.
    pub async fn shut_down(&self) {
        self.draining.cancel();
        self.connections.close();
        if timeout(self.limits.drain, self.connections.wait()).await.is_err() {
            tracing::info!(connections = self.connections.len(), "cancelling what still runs");
        }
        self.stopping.cancel();
        if timeout(SHUTDOWN_GRACE, self.connections.wait()).await.is_err() {
            tracing::warn!(connections = self.connections.len(), "some connections did not end in time");
        }
        self.warehouse.close().await;
    }

    async fn admit(self: Arc<Self>, socket: TcpStream, tls: Option<Tls>, counted: OwnedSemaphorePermit) {
        let Ok(Some(Admitted { transport, unread, identity, seat })) =
            timeout(self.limits.login, login::admit(&self, socket, tls.as_ref())).await
        else {
            return;
        };
        let server = Arc::clone(&self);
        let connection = async move {
            match move_to_this_runtime(transport) {
                Ok(transport) => connection::serve(server, transport, unread, identity).await,
                Err(error) => tracing::warn!(%error, "could not take over a connection"),
            }
            drop((seat, counted));
        };
        self.connections.spawn_on(connection, &self.queries);
    }
}

/// A socket is watched by the runtime that registered it. Registering it anew saves each message a hop between threads.
fn move_to_this_runtime(transport: MaybeTls) -> std::io::Result<Box<dyn Transport>> {
    match transport {
        MaybeTls::Plain(socket) => Ok(Box::new(TcpStream::from_std(socket.into_std()?)?)),
        MaybeTls::Tls(mut stream) => {
            let (socket, _) = stream.get_mut();
            *socket = TcpStream::from_std(socket.as_fd().try_clone_to_owned()?.into())?;
            Ok(stream)
        }
        other => Ok(Box::new(other)),
    }
}
