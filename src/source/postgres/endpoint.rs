//! Where a connection's database is, and how to log in. No error repeats the value of an option.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use lakewire_catalog::{Catalog, Connection, Id};
use percent_encoding::percent_decode_str;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use url::Url;

use super::encryption::{Encryption, Socket};
use crate::error::{Error, Result, SqlState};
use crate::sql::{Found, Name};
use crate::storage;

const OPTIONS: [&str; 8] =
    ["user", "password", "sslmode", "sslrootcert", "connect_timeout", "lock_timeout", "application_name", "options"];
const DEFAULT_PORT: u16 = 5432;
const CONNECT_SECONDS: u16 = 10;
const LOCK_SECONDS: u16 = 60;
/// A query may be silent for hours, so only probes can tell that its server has gone.
const PROBE_INTERVAL: Duration = Duration::from_secs(15);

pub struct Endpoint {
    /// Those of the connection.
    pub id: Id,
    pub name: String,
    host: String,
    port: u16,
    encryption: Encryption,
    pub(super) login: Config,
    pub(super) connect_timeout: Duration,
    pub(super) lock_timeout: Duration,
}

impl Endpoint {
    pub fn find(catalog: &Catalog, name: &Name) -> Result<Arc<Self>> {
        let found = match name.find(catalog.connections().map(|connection| connection.name.as_str())) {
            Found::One(index) => catalog.connections().nth(index),
            Found::None | Found::Many => None,
        };
        let Some(connection) = found else {
            return Err(Error::new(SqlState::UNDEFINED_OBJECT, format!("connection \"{name}\" does not exist"))
                .hint("Make it with CREATE CONNECTION."));
        };
        let Some(url) = postgres_url(&connection.url) else {
            let message = format!("connection \"{name}\" is not for a PostgreSQL database");
            return Err(Error::new(SqlState::WRONG_OBJECT_TYPE, message));
        };
        Self::new(connection, &url).map(Arc::new).map_err(|error| error.within(format!("connection \"{name}\"")))
    }

    /// Refuses options that a PostgreSQL connection does not have. Other kinds of connection pass.
    pub fn check_options<'a>(url: &str, options: impl IntoIterator<Item = &'a String>) -> Result<()> {
        let Some(url) = postgres_url(url) else { return Ok(()) };
        let is_known = |option: &str| OPTIONS.contains(&option);
        let hint = format!("The options are {}.", OPTIONS.join(", "));
        if let Some(option) = options.into_iter().find(|option| !is_known(option)) {
            return Err(invalid(format!("a PostgreSQL connection has no option \"{option}\"")).hint(hint));
        }
        if url.query_pairs().any(|(option, _)| !is_known(&option)) {
            return Err(invalid("the address has an unknown option").hint(hint));
        }
        Ok(())
    }

    /// Tells one database from another, whoever logs in.
    pub fn address(&self) -> String {
        format!("{}:{}/{}", self.host, self.port, self.login.get_dbname().unwrap_or_default())
    }

    fn new(connection: &Connection, url: &Url) -> Result<Self> {
        let mut options: BTreeMap<String, String> = url.query_pairs().into_owned().collect();
        options.extend(
            Some(url.username()).filter(|user| !user.is_empty()).map(|user| ("user".to_owned(), decoded(user))),
        );
        options.extend(storage::resolve(connection)?);
        let option = |name: &str| options.get(name).map(String::as_str);
        let seconds = |name: &str, default: u16| match option(name).map_or(Ok(default), str::parse::<u16>) {
            Ok(seconds @ 1..) => Ok(Duration::from_secs(seconds.into())),
            _ => Err(invalid(format!("{name} must be a number of seconds from 1 to {}", u16::MAX))),
        };

        let host = url.host_str().ok_or_else(|| invalid("the address names no host"))?;
        let user = option("user").ok_or_else(|| invalid("no user is given").hint("Add WITH (user = '...')."))?;
        let database = decoded(url.path().trim_start_matches('/'));
        let mut login = Config::new();
        login.user(user).dbname(if database.is_empty() { user } else { database.as_str() });
        // The driver is handed a socket on which TLS is settled.
        login.ssl_mode(SslMode::Disable).application_name(option("application_name").unwrap_or("lakewire"));
        if let Some(password) = option("password") {
            login.password(password);
        }
        if let Some(settings) = option("options") {
            login.options(settings);
        }
        Ok(Self {
            id: connection.id,
            name: connection.name.clone(),
            host: host.trim_matches(['[', ']']).to_owned(),
            port: url.port().unwrap_or(DEFAULT_PORT),
            encryption: Encryption::new(option("sslmode"), option("sslrootcert"))?,
            login,
            connect_timeout: seconds("connect_timeout", CONNECT_SECONDS)?,
            lock_timeout: seconds("lock_timeout", LOCK_SECONDS)?,
        })
    }

    pub(super) async fn dial(&self) -> Result<Socket> {
        let addresses = storage::permitted_addresses(&self.host, self.port).await?;
        let socket = TcpStream::connect(addresses.as_slice()).await?;
        socket.set_nodelay(true)?;
        SockRef::from(&socket)
            .set_tcp_keepalive(&TcpKeepalive::new().with_time(PROBE_INTERVAL).with_interval(PROBE_INTERVAL))?;
        self.encryption.start(socket, &self.host).await
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

fn postgres_url(url: &str) -> Option<Url> {
    Url::parse(url).ok().filter(|url| matches!(url.scheme(), "postgres" | "postgresql"))
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
}
