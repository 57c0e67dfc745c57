//! The client's side of TLS, by libpq's `sslmode` and `sslrootcert`.

use std::sync::Arc;

use bytes::BytesMut;
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms, aws_lc_rs};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{self, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_util::either::Either;

use crate::error::{Error, Result, SqlState};

/// The `sslrootcert` that stands for the operating system's authorities.
pub const SYSTEM: &str = "system";

pub type Socket = Either<TcpStream, TlsStream<TcpStream>>;

pub struct Encryption {
    mode: String,
    config: Arc<ClientConfig>,
}

#[derive(Debug)]
struct Verifier {
    /// `None` trusts any certificate.
    trusted: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Encryption {
    /// `roots` is `system`, or certificates in PEM form.
    pub fn new(mode: Option<&str>, roots: Option<&str>) -> Result<Self> {
        let mode = mode.unwrap_or(if roots == Some(SYSTEM) { "verify-full" } else { "prefer" });
        let config = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(Error::internal)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier::new(mode, roots)?))
            .with_no_client_auth();
        Ok(Self { mode: mode.to_owned(), config: Arc::new(config) })
    }

    pub async fn start(&self, mut socket: TcpStream, host: &str) -> Result<Socket> {
        if self.mode == "disable" {
            return Ok(Either::Left(socket));
        }
        let mut request = BytesMut::new();
        frontend::ssl_request(&mut request);
        socket.write_all(&request).await?;
        match socket.read_u8().await? {
            b'S' => {}
            b'N' if matches!(self.mode.as_str(), "allow" | "prefer") => return Ok(Either::Left(socket)),
            _ => {
                let message = format!("the server does not offer TLS, and sslmode is {}", self.mode);
                return Err(Error::new(SqlState::CONNECTION_EXCEPTION, message));
            }
        }
        let name = ServerName::try_from(host.to_owned()).map_err(|_| invalid("invalid host name"))?;
        Ok(Either::Right(TlsConnector::from(self.config.clone()).connect(name, socket).await?))
    }
}

impl Verifier {
    fn new(mode: &str, roots: Option<&str>) -> Result<Self> {
        if !matches!(mode, "disable" | "allow" | "prefer" | "require" | "verify-ca" | "verify-full") {
            return Err(
                invalid("invalid sslmode").hint("Use disable, allow, prefer, require, verify-ca or verify-full.")
            );
        }
        let trusted = match (mode, roots) {
            ("verify-full", None | Some(SYSTEM)) => Some(rustls_native_certs::load_native_certs().certs),
            // A public authority signs for anyone, so its word is worth nothing without the name.
            ("verify-ca", None) | (_, Some(SYSTEM)) => {
                return Err(invalid(&format!("sslmode {mode} cannot use the system's certificates"))
                    .hint("Use verify-full, or give a certificate in sslrootcert."));
            }
            (_, Some(text)) => Some(certificates(text)?),
            (_, None) => None,
        };
        let algorithms = aws_lc_rs::default_provider().signature_verification_algorithms;
        Ok(Self { trusted, checks_name: mode == "verify-full", algorithms })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(trusted) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(certificate)?;
        // OpenSSL marks a self-signed certificate as an authority's, and no chain may end in one of those.
        if !trusted.iter().any(|known| known[..] == certificate[..]) {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(trusted.iter().cloned());
            verify_server_cert_signed_by_trust_anchor(&parsed, &roots, intermediates, now, self.algorithms.all)?;
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn certificates(text: &str) -> Result<Vec<CertificateDer<'static>>> {
    let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text.as_bytes()).collect();
    certificates.ok().filter(|certificates| !certificates.is_empty()).ok_or_else(|| {
        invalid("sslrootcert holds no certificates in PEM form")
            .hint("A connection takes the certificate's text, and a URL a file's name.")
    })
}

fn invalid(message: &str) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
}
