//! The server's certificate: the one given, or a self-signed one that is made once and kept in the warehouse.

use std::fs;
use std::io::Write;
use std::net::IpAddr;
use std::path::Path;

use itertools::Itertools;
use rcgen::{CertificateParams, DnType, KeyPair};
use tempfile::NamedTempFile;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use crate::console::Https;
use crate::error::{Error, Result};
use crate::wire::Tls;

const FOLDER: &str = "tls";
const CERTIFICATE: &str = "cert.pem";
const KEY: &str = "key.pem";

/// Whether clients of a server at this address may be on other machines.
pub fn is_exposed(address: IpAddr) -> bool {
    !address.to_canonical().is_loopback()
}

/// TLS for the SQL port and for the HTTP port.
pub fn load(certificate: &Path, key: &Path, required: bool) -> Result<(Tls, Https)> {
    let read = |path: &Path| {
        fs::read(path).map_err(|error| Error::from(error).within(format!("could not read \"{}\"", path.display())))
    };
    let chain = read(certificate)?;
    let postgres = Tls::from_pem(&chain, &read(key)?, required).map_err(|error| {
        error.within(format!("could not set up TLS from \"{}\" and \"{}\"", certificate.display(), key.display()))
    })?;
    let https = Https::like(&postgres, CertificateDer::from_pem_slice(&chain).map_err(Error::internal)?);
    Ok((postgres, https))
}

/// The caller must own the warehouse. `host` is the name or address that the server listens on.
pub fn self_signed(warehouse: &Path, host: &str) -> Result<(Tls, Https)> {
    let folder = warehouse.join(FOLDER);
    let certificate = folder.join(CERTIFICATE);
    if !certificate.try_exists()? {
        generate(&folder, host).map_err(|error| error.within("could not make a TLS certificate"))?;
    }
    tracing::info!(certificate = %certificate.display(), "TLS is required, with a self-signed certificate");
    load(&certificate, &folder.join(KEY), true)
}

fn generate(folder: &Path, host: &str) -> Result<()> {
    let key = KeyPair::generate().map_err(Error::internal)?;
    let mut parameters = CertificateParams::new(names(host)).map_err(Error::internal)?;
    parameters.distinguished_name.push(DnType::CommonName, "Lakewire");
    let certificate = parameters.self_signed(&key).map_err(Error::internal)?;

    fs::create_dir_all(folder)?;
    // The certificate comes last, so that a crash leaves either both files or a reason to start over.
    for (name, text) in [(KEY, key.serialize_pem()), (CERTIFICATE, certificate.pem())] {
        // Only its owner can read a temporary file.
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(folder.join(name)).map_err(|failure| failure.error)?;
        fs::File::open(folder)?.sync_all()?;
    }
    Ok(())
}

/// The names by which clients are likely to reach this server.
fn names(host: &str) -> Vec<String> {
    let is_specific = |name: &String| !name.parse::<IpAddr>().is_ok_and(|address| address.is_unspecified());
    let names = ["localhost", "127.0.0.1", "::1", host].map(String::from).into_iter();
    names.chain(sysinfo::System::host_name()).filter(is_specific).filter(|name| name.is_ascii()).unique().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_not_exposed() {
        let exposed = |address: &str| is_exposed(address.parse().unwrap());
        assert!(["0.0.0.0", "::", "192.0.2.1"].into_iter().all(exposed));
        assert!(!["127.0.0.1", "::1", "::ffff:127.0.0.1"].into_iter().any(exposed));
    }
}
