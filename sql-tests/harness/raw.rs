//! A client that sends exactly the messages that a test names, and reports the replies in a short notation.

use bytes::{BufMut, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_postgres::NoTls;

use crate::Result;
use crate::server::{HOST, Server};

pub struct Raw {
    socket: TcpStream,
    queued: BytesMut,
}

impl Raw {
    pub async fn log_in(server: &Server) -> Result<Self> {
        let mut socket = TcpStream::connect((HOST, server.process.port)).await?;
        drop(server.process.config().connect_raw(&mut socket, NoTls).await?);
        Ok(Self { socket, queued: BytesMut::new() })
    }

    pub fn query(&mut self, sql: &str) -> &mut Self {
        self.message(b'Q', format!("{sql}\0").as_bytes())
    }

    /// Declares no parameter types.
    pub fn parse(&mut self, statement: &str, sql: &str) -> &mut Self {
        self.message(b'P', format!("{statement}\0{sql}\0\0\0").as_bytes())
    }

    /// Parameters and results are text.
    pub fn bind(&mut self, portal: &str, statement: &str, parameters: &[&str]) -> &mut Self {
        let mut body = format!("{portal}\0{statement}\0\0\0").into_bytes();
        body.put_u16(parameters.len() as u16);
        for parameter in parameters {
            body.put_u32(parameter.len() as u32);
            body.put_slice(parameter.as_bytes());
        }
        body.put_u16(0);
        self.message(b'B', &body)
    }

    pub fn execute(&mut self, portal: &str, limit: u32) -> &mut Self {
        self.message(b'E', &[portal.as_bytes(), &[0][..], &limit.to_be_bytes()[..]].concat())
    }

    /// Parse, Bind, Describe and Execute, all unnamed, as most drivers send a statement.
    pub fn statement(&mut self, sql: &str) -> &mut Self {
        self.parse("", sql).bind("", "", &[]).message(b'D', b"P\0").execute("", 0)
    }

    pub fn sync(&mut self) -> &mut Self {
        self.message(b'S', b"")
    }

    pub fn message(&mut self, kind: u8, body: &[u8]) -> &mut Self {
        self.bytes(&[kind]).bytes(&(body.len() as u32 + 4).to_be_bytes()).bytes(body)
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.queued.put_slice(bytes);
        self
    }

    /// The replies up to ReadyForQuery, or to the end of the connection.
    pub async fn replies(&mut self) -> Result<String> {
        self.replies_until(b'Z').await
    }

    /// Sends what is queued, in one write. Each reply is its type's letter, with the gist of some in brackets.
    pub async fn replies_until(&mut self, last: u8) -> Result<String> {
        self.socket.write_all(&self.queued.split()).await?;
        let mut replies = Vec::new();
        while let Ok(kind) = self.socket.read_u8().await {
            let mut body = vec![0; self.socket.read_u32().await? as usize - 4];
            self.socket.read_exact(&mut body).await?;
            let text = String::from_utf8_lossy(&body);
            replies.push(match kind {
                b'C' | b'Z' => format!("{}({})", kind as char, text.trim_end_matches('\0')),
                // The value of a row with one column, after the count and the length.
                b'D' => format!("D({})", String::from_utf8_lossy(&body[6..])),
                b'E' => format!("E({})", text.split('\0').find_map(|field| field.strip_prefix('C')).unwrap_or("")),
                _ => (kind as char).to_string(),
            });
            if kind == last {
                break;
            }
        }
        Ok(replies.join(" "))
    }
}
