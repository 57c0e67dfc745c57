//! Accepts connections. As on the SQL port, one port takes clients with TLS and without; `guard` refuses the latter.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::connect_info::Connected;
use axum::serve::{self, IncomingStream};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::client::verify_server_name;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::server::ParsedCertificate;

use crate::wire::{Tls, Transport};

/// The first byte of a TLS handshake, with which no HTTP request begins.
const HANDSHAKE: u8 = 0x16;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

type Connection = (Box<dyn Transport>, Peer);

pub struct Https {
    acceptor: TlsAcceptor,
    certificate: CertificateDer<'static>,
    pub(super) required: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Peer {
    pub address: SocketAddr,
    pub secure: bool,
}

pub struct Listener {
    socket: TcpListener,
    acceptor: Option<TlsAcceptor>,
    /// Each has a task of its own, so that a silent client keeps no other waiting.
    handshakes: JoinSet<Option<Connection>>,
}

impl Https {
    /// The SQL port's TLS, for another protocol.
    pub fn like(postgres: &Tls, certificate: CertificateDer<'static>) -> Self {
        let mut config = ServerConfig::clone(postgres.acceptor.config());
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Self { acceptor: TlsAcceptor::from(Arc::new(config)), certificate, required: postgres.required }
    }

    pub(super) fn is_valid_for(&self, host: &str) -> bool {
        match (ParsedCertificate::try_from(&self.certificate), ServerName::try_from(host)) {
            (Ok(certificate), Ok(name)) => verify_server_name(&certificate, &name).is_ok(),
            _ => false,
        }
    }
}

impl Listener {
    pub fn new(socket: TcpListener, https: Option<&Https>) -> Self {
        Self { socket, acceptor: https.map(|https| https.acceptor.clone()), handshakes: JoinSet::new() }
    }
}

impl serve::Listener for Listener {
    type Io = Box<dyn Transport>;
    type Addr = Peer;

    async fn accept(&mut self) -> Connection {
        loop {
            tokio::select! {
                (socket, address) = serve::Listener::accept(&mut self.socket) => {
                    let opening = timeout(HANDSHAKE_TIMEOUT, open(socket, address, self.acceptor.clone()));
                    self.handshakes.spawn(async move { opening.await.ok()?.ok() });
                }
                Some(opened) = self.handshakes.join_next() => {
                    if let Ok(Some(connection)) = opened {
                        return connection;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<Peer> {
        Ok(Peer { address: self.socket.local_addr()?, secure: self.acceptor.is_some() })
    }
}

impl Connected<IncomingStream<'_, Listener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, Listener>) -> Self {
        *stream.remote_addr()
    }
}

async fn open(socket: TcpStream, address: SocketAddr, acceptor: Option<TlsAcceptor>) -> io::Result<Connection> {
    socket.set_nodelay(true)?;
    let mut first = [0];
    socket.peek(&mut first).await?;
    let acceptor = acceptor.filter(|_| first == [HANDSHAKE]);
    let peer = Peer { address, secure: acceptor.is_some() };
    let transport: Box<dyn Transport> = match acceptor {
        Some(acceptor) => Box::new(acceptor.accept(socket).await?),
        None => Box::new(socket),
    };
    Ok((transport, peer))
}
