//! The command line's connection to a server: a running one, or one inside this process.
//!
//! Both speak the wire protocol, so a script means the same and prints the same either way. tokio-postgres reads
//! the URL and logs in. Replies are read here, since its simple queries drop column types, command tags and COPY.
//! Dropping a link cancels its statement.

use std::io;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use postgres_protocol::message::backend::{DataRowBody, ErrorFields, Message, RowDescriptionBody};
use postgres_protocol::message::frontend;
use postgres_types::Type;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::fallible_iterator::FallibleIterator;
use tokio_postgres::{Config, NoTls};

use super::args::DEFAULT_PORT;
use super::encryption::Encryption;
use super::{ADMIN, password};
use crate::error::{Error, Report, Result, SqlState};
use crate::session::DATABASE;
use crate::wire::{Server, Transport};

const READ_BYTES: usize = 128 << 10;

pub struct Link {
    transport: Box<dyn Transport>,
    received: BytesMut,
}

pub enum Reply {
    Columns(Vec<Column>),
    Row(Row),
    /// A piece of the output of `COPY TO`.
    Data(Bytes),
    /// `COPY FROM` waits for `Link::copy_in` or `Link::refuse_copy`.
    WantsData,
    Done {
        tag: String,
    },
    Notice {
        warning: bool,
        report: Box<Report>,
    },
}

pub struct Column {
    pub name: String,
    pub pg_type: Type,
}

pub struct Row(DataRowBody);

impl Link {
    pub async fn local(server: &Arc<Server>) -> Result<Self> {
        let mut link = Self { transport: Box::new(server.attach(ADMIN)), received: BytesMut::new() };
        link.wait_until_ready().await?;
        Ok(link)
    }

    pub async fn remote(url: &str) -> Result<Self> {
        let (encryption, url) = Encryption::split_from(url);
        let mut config = configure(&url)?;
        let [Host::Tcp(host)] = config.get_hosts() else {
            return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, "--url must name exactly one host"));
        };
        let port = config.get_ports().first().copied().unwrap_or(DEFAULT_PORT);
        let place = format!("could not connect to port {port} of {host}");
        let socket =
            TcpStream::connect((host.as_str(), port)).await.map_err(|error| Error::from(error).within(&place))?;
        socket.set_nodelay(true)?;
        let mut transport =
            encryption.start(socket, host, config.get_ssl_mode()).await.map_err(|error| error.within(&place))?;
        config.ssl_mode(SslMode::Disable);
        // The login ends at ReadyForQuery, after which the server is silent: nothing is lost with the driver's buffer.
        drop(config.connect_raw(&mut transport, NoTls).await.map_err(|error| from_driver(error).within(&place))?);
        Ok(Self { transport, received: BytesMut::new() })
    }

    pub async fn send(&mut self, sql: &str) -> Result<()> {
        self.write(|out| frontend::query(sql, out)).await
    }

    /// The next reply to what was sent, or `None` after the last. After an error, the link is of no more use.
    pub async fn reply(&mut self) -> Result<Option<Reply>> {
        loop {
            let Some(message) = Message::parse(&mut self.received)? else {
                self.received.reserve(READ_BYTES);
                if self.transport.read_buf(&mut self.received).await? == 0 {
                    return Err(Error::new(SqlState::CONNECTION_FAILURE, "server closed the connection unexpectedly"));
                }
                continue;
            };
            return Ok(Some(match message {
                Message::RowDescription(body) => Reply::Columns(columns(&body)?),
                Message::DataRow(body) => Reply::Row(Row(body)),
                Message::CopyData(body) => Reply::Data(body.into_bytes()),
                Message::CopyInResponse(_) => Reply::WantsData,
                Message::CommandComplete(body) => Reply::Done { tag: body.tag()?.to_owned() },
                Message::NoticeResponse(body) => {
                    let warning = field(body.fields(), b'V').is_some_and(|severity| severity == "WARNING");
                    Reply::Notice {
                        warning,
                        report: Box::new(from_fields(|key| field(body.fields(), key)).report().clone()),
                    }
                }
                Message::ErrorResponse(body) => return Err(from_fields(|key| field(body.fields(), key))),
                Message::ReadyForQuery(_) => return Ok(None),
                _ => continue,
            }));
        }
    }

    /// Discards replies, but not an error.
    pub async fn wait_until_ready(&mut self) -> Result<()> {
        while self.reply().await?.is_some() {}
        Ok(())
    }

    pub async fn copy_in(&mut self, mut source: impl AsyncRead + Unpin) -> Result<()> {
        let mut piece = vec![0; READ_BYTES];
        loop {
            let size = source.read(&mut piece).await?;
            let encode = |out: &mut BytesMut| -> io::Result<()> {
                match size {
                    0 => frontend::copy_done(out),
                    _ => frontend::CopyData::new(&piece[..size])?.write(out),
                }
                Ok(())
            };
            self.write(encode).await?;
            if size == 0 {
                return Ok(());
            }
        }
    }

    pub async fn refuse_copy(&mut self, reason: &str) -> Result<()> {
        self.write(|out| frontend::copy_fail(reason, out)).await
    }

    async fn write(&mut self, encode: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result<()> {
        let mut message = BytesMut::new();
        encode(&mut message)?;
        self.transport.write_all(&message).await?;
        Ok(self.transport.flush().await?)
    }
}

impl Row {
    /// Each value's text, or `None` for NULL.
    pub fn values(&self) -> io::Result<Vec<Option<&str>>> {
        let text = |range: std::ops::Range<usize>| str::from_utf8(&self.0.buffer()[range]).map_err(io::Error::other);
        self.0.ranges().map(|range| range.map(text).transpose()).collect()
    }
}

/// The URL's settings, with this server's defaults for those that it leaves out.
fn configure(url: &str) -> Result<Config> {
    let mut config: Config =
        with_port(url).parse().map_err(|error| from_driver(error).within("could not read --url"))?;
    if config.get_user().is_none() {
        config.user(ADMIN);
    }
    if config.get_dbname().is_none() {
        config.dbname(DATABASE);
    }
    if config.get_password().is_none()
        && let Some(password) = [password::VARIABLE, "PGPASSWORD"].into_iter().find_map(password::from_variable)
    {
        config.password(password);
    }
    Ok(config)
}

/// The driver would fill in PostgreSQL's port.
fn with_port(url: &str) -> String {
    if let Ok(mut parsed) = url::Url::parse(url)
        && parsed.port().is_none()
        && parsed.set_port(Some(DEFAULT_PORT)).is_ok()
    {
        return parsed.into();
    }
    url.to_owned()
}

fn columns(description: &RowDescriptionBody) -> io::Result<Vec<Column>> {
    let fields = description.fields().map(|field| {
        Ok(Column { name: field.name().to_owned(), pg_type: Type::from_oid(field.type_oid()).unwrap_or(Type::TEXT) })
    });
    fields.collect()
}

fn field(mut fields: ErrorFields<'_>, key: u8) -> Option<String> {
    let found = fields.find(|field| Ok(field.type_() == key)).ok()??;
    Some(String::from_utf8_lossy(found.value_bytes()).into_owned())
}

fn from_fields(field: impl Fn(u8) -> Option<String>) -> Error {
    let mut error = Error::new(SqlState::from_code(&field(b'C').unwrap_or_default()), field(b'M').unwrap_or_default());
    if let Some(detail) = field(b'D') {
        error = error.detail(detail);
    }
    if let Some(hint) = field(b'H') {
        error = error.hint(hint);
    }
    if let Some(context) = field(b'W') {
        error = error.context(context);
    }
    match field(b'P').and_then(|position| position.parse().ok()) {
        Some(position) => error.position(position),
        None => error,
    }
}

fn from_driver(error: tokio_postgres::Error) -> Error {
    if let Some(refusal) = error.as_db_error() {
        return from_fields(|key| match key {
            b'C' => Some(refusal.code().code().to_owned()),
            b'M' => Some(refusal.message().to_owned()),
            b'H' => refusal.hint().map(str::to_owned),
            _ => None,
        });
    }
    let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
    Error::new(SqlState::CONNECTION_EXCEPTION, cause)
}
