//! The client's side of TLS, by libpq's `sslmode` and `sslrootcert`.

use std::sync::Arc;

use bytes::BytesMut;
use percent_encoding::percent_decode_str;
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_postgres::config::SslMode;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms, aws_lc_rs};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{self, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::password::from_variable;
use crate::error::{Error, Result, SqlState};
use crate::wire::Transport;

/// The `sslrootcert` that stands for the operating system's authorities.
const SYSTEM: &str = "system";

pub struct Encryption {
    mode: Option<String>,
    root_certificates: Option<String>,
}

#[derive(Debug)]
struct Verifier {
    /// `None` trusts any certificate.
    trusted: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Encryption {
    /// Takes the options out of a URL, since the driver knows only some of them, and gives the rest of it.
    pub fn split_from(url: &str) -> (Self, String) {
        let mut options = Self { mode: from_variable("PGSSLMODE"), root_certificates: from_variable("PGSSLROOTCERT") };
        let Some((address, query)) = url.rsplit_once('?') else { return (options, url.to_owned()) };
        let decoded = |value: &str| Some(percent_decode_str(value).decode_utf8_lossy().into_owned());
        let mut others = Vec::new();
        for option in query.split('&') {
            match option.split_once('=') {
                Some(("sslmode", value)) => options.mode = decoded(value),
                Some(("sslrootcert", value)) => options.root_certificates = decoded(value),
                _ => others.push(option),
            }
        }
        (options, if others.is_empty() { address.to_owned() } else { format!("{address}?{}", others.join("&")) })
    }

    /// `driver_mode` is the mode of a connection string that is not a URL.
    pub async fn start(&self, mut socket: TcpStream, host: &str, driver_mode: SslMode) -> Result<Box<dyn Transport>> {
        let mode = match (driver_mode, self.mode.as_deref()) {
            (SslMode::Disable, _) | (SslMode::Prefer, Some("disable")) => return Ok(Box::new(socket)),
            (SslMode::Prefer, Some(mode)) => mode,
            (SslMode::Prefer, None) if self.root_certificates.as_deref() == Some(SYSTEM) => "verify-full",
            (SslMode::Prefer, None) => "prefer",
            _ => "require",
        };
        let verifier = self.verifier(mode)?;
        let mut request = BytesMut::new();
        frontend::ssl_request(&mut request);
        socket.write_all(&request).await?;
        match socket.read_u8().await? {
            b'S' => {}
            b'N' if matches!(mode, "allow" | "prefer") => return Ok(Box::new(socket)),
            _ => {
                let message = format!("the server does not offer TLS, and sslmode is {mode}");
                return Err(Error::new(SqlState::CONNECTION_EXCEPTION, message));
            }
        }
        let config = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(Error::internal)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        let name =
            ServerName::try_from(host.to_owned()).map_err(|_| invalid(format!("invalid host name \"{host}\"")))?;
        Ok(Box::new(TlsConnector::from(Arc::new(config)).connect(name, socket).await?))
    }

    fn verifier(&self, mode: &str) -> Result<Verifier> {
        if !matches!(mode, "allow" | "prefer" | "require" | "verify-ca" | "verify-full") {
            return Err(invalid(format!("invalid sslmode \"{mode}\""))
                .hint("Use disable, allow, prefer, require, verify-ca or verify-full."));
        }
        let trusted = match (mode, self.root_certificates.as_deref()) {
            ("verify-full", None | Some(SYSTEM)) => Some(rustls_native_certs::load_native_certs().certs),
            // A public authority signs for anyone, so its word is worth nothing without the name.
            ("verify-ca", None) | (_, Some(SYSTEM)) => {
                return Err(invalid(format!("sslmode {mode} cannot use the system's certificates"))
                    .hint("Use verify-full, or name a file with sslrootcert."));
            }
            (_, Some(file)) => Some(read_certificates(file)?),
            (_, None) => None,
        };
        let algorithms = aws_lc_rs::default_provider().signature_verification_algorithms;
        Ok(Verifier { trusted, checks_name: mode == "verify-full", algorithms })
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

fn read_certificates(file: &str) -> Result<Vec<CertificateDer<'static>>> {
    let text = std::fs::read(file).map_err(|error| Error::from(error).within(format!("could not read \"{file}\"")))?;
    let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&text).collect();
    let certificates = certificates.ok().filter(|certificates| !certificates.is_empty());
    certificates.ok_or_else(|| invalid(format!("\"{file}\" holds no certificates in PEM form")))
}

fn invalid(message: String) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
}
