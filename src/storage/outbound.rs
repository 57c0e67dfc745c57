//! Messages that the server sends of its own accord: a POST to a webhook, or an e-mail. Neither goes to a metadata address.

use std::time::Duration;

use lakewire_catalog::{Catalog, Connection};
use lettre::message::header::ContentType;
use lettre::message::{Mailbox, Mailboxes};
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Tls, TlsParameters};
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use url::Url;

use super::address::parse_url;
use super::settings::{Settings, invalid_value, resolve};
use super::transport::{self, Transport};
use crate::error::{Error, Result, SqlState};

pub const SMTP: &str = "smtp://";
pub const MAIL_OPTIONS: [&str; 3] = ["from", "user", "password"];

const TIMEOUT: Duration = Duration::from_secs(15);
const SUBMISSION_PORT: u16 = 587;
/// The one at which TLS comes before the greeting.
const TLS_PORT: u16 = 465;

pub fn webhook_url(address: &str) -> Result<Url> {
    let url = parse_url(address)?;
    transport::refuse_metadata(&url).map(|()| url)
}

pub async fn post_json(address: &str, body: String) -> Result<()> {
    let status = Transport::new(&Settings::new())?.post_json(&webhook_url(address)?, body, TIMEOUT).await?.status();
    if status.is_success() {
        Ok(())
    } else {
        Err(Error::new(SqlState::IO_ERROR, format!("the webhook answered {status}")))
    }
}

pub struct Mail<'a> {
    connection: &'a Connection,
    to: Mailboxes,
}

impl<'a> Mail<'a> {
    /// `to` has one address, or several with commas between them.
    pub fn new(catalog: &'a Catalog, to: &str) -> Result<Self> {
        let connection = catalog.connections().find(|connection| connection.url.starts_with(SMTP)).ok_or_else(|| {
            Error::new(SqlState::UNDEFINED_OBJECT, "there is no SMTP connection to send e-mail through")
                .hint("Run CREATE CONNECTION mail FOR 'smtp://host:587' WITH (from = '...', user = '...', password = '...').")
        })?;
        let to = to.parse().ok().filter(|to: &Mailboxes| to.iter().next().is_some());
        Ok(Self { connection, to: to.ok_or_else(|| invalid_value("notify", "mailto: and e-mail addresses"))? })
    }

    /// Only a server on this machine is spoken to without TLS.
    pub async fn send(self, subject: &str, text: String) -> Result<()> {
        let (url, settings) = (parse_url(&self.connection.url)?, resolve(self.connection)?);
        let from = settings.get("from").and_then(|from| from.parse::<Mailbox>().ok());
        let message = Message::builder().from(from.ok_or_else(|| invalid_value("from", "an e-mail address"))?);
        let message = self.to.into_iter().fold(message, |message, to| message.to(to));
        let message = message.subject(subject).header(ContentType::TEXT_PLAIN).body(text).map_err(failure)?;

        let (host, port) =
            (url.host_str().unwrap_or_default().trim_matches(['[', ']']), url.port().unwrap_or(SUBMISSION_PORT));
        let address = transport::permitted_addresses(host, port).await?.into_iter().min_by_key(|found| found.is_ipv6());
        let address = address.ok_or_else(|| failure(format!("\"{host}\" has no address")))?.ip();
        let tls = match port {
            _ if address.is_loopback() => Tls::None,
            TLS_PORT => Tls::Wrapper(TlsParameters::new(host.into()).map_err(failure)?),
            _ => Tls::Required(TlsParameters::new(host.into()).map_err(failure)?),
        };
        let mut server =
            AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(address.to_string()).port(port).tls(tls);
        if let (Some(user), Some(password)) = (settings.get("user"), settings.get("password")) {
            server = server.credentials(Credentials::new(user.clone(), password.clone()));
        }
        let server = server.build::<Tokio1Executor>();
        tokio::time::timeout(TIMEOUT, server.send(message)).await.map_err(failure)?.map(drop).map_err(failure)
    }
}

fn failure(cause: impl std::fmt::Display) -> Error {
    Error::new(SqlState::IO_ERROR, format!("could not send e-mail: {cause}"))
}
