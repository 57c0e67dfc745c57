//! The server's side of TLS.

use std::sync::Arc;

use pgwire::api::auth::sasl::scram::ScramServerAuth;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::error::{Error, Result, SqlState};

/// Clients that open with a TLS handshake, and not with a request for one, must name this protocol.
const ALPN_NAME: &[u8] = b"postgresql";

#[derive(Clone)]
pub struct Tls {
    pub acceptor: TlsAcceptor,
    /// Binds a login to the certificate, so that a man in the middle cannot pass it on.
    pub(super) scram: ScramServerAuth,
    /// Whether a client without TLS is refused.
    pub required: bool,
}

impl Tls {
    pub fn from_pem(certificates: &[u8], key: &[u8], required: bool) -> Result<Self> {
        let invalid = |message: &str| Error::new(SqlState::CONFIG_FILE_ERROR, message);
        let mut scram = ScramServerAuth::new();
        scram.configure_certificate(certificates).map_err(|_| invalid("the certificate is not X.509 in PEM form"))?;
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(certificates).collect();
        let chain = chain.map_err(|_| invalid("the chain of certificates is not in PEM form"))?;
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| invalid("the key is not an unencrypted private key in PEM form"))?;
        let mut config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|error| invalid("the key cannot be used with the certificate").detail(format!("{error}.")))?;
        config.alpn_protocols = vec![ALPN_NAME.to_vec()];
        Ok(Self { acceptor: TlsAcceptor::from(Arc::new(config)), scram, required })
    }
}
