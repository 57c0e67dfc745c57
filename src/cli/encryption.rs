//! The `sslmode` and `sslrootcert` of `run --url`, from the URL or from libpq's variables.

use percent_encoding::percent_decode_str;
use tokio::net::TcpStream;
use tokio_postgres::config::SslMode;

use super::password::from_variable;
use crate::error::{Error, Result};
use crate::source::postgres::encryption::{self, SYSTEM};
use crate::wire::Transport;

pub struct Encryption {
    mode: Option<String>,
    root_certificates: Option<String>,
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
    pub async fn start(&self, socket: TcpStream, host: &str, driver_mode: SslMode) -> Result<Box<dyn Transport>> {
        let mode = match driver_mode {
            SslMode::Disable => Some("disable"),
            SslMode::Prefer => self.mode.as_deref(),
            _ => Some("require"),
        };
        let read = |file: &str| match file {
            SYSTEM => Ok(SYSTEM.to_owned()),
            _ => std::fs::read_to_string(file)
                .map_err(|error| Error::from(error).within(format!("could not read \"{file}\""))),
        };
        let roots = self.root_certificates.as_deref().filter(|_| mode != Some("disable")).map(read).transpose()?;
        Ok(Box::new(encryption::Encryption::new(mode, roots.as_deref())?.start(socket, host).await?))
    }
}
