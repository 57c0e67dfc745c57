//! Messages from the client, with a look at the next one before it is taken.
//!
//! The buffer grows with the bytes that arrive, never with the length that a header claims.
//! Every future here may be dropped without losing a byte.

use bytes::{Buf, BytesMut};
use pgwire::messages::{DecodeContext, PgWireFrontendMessage as Frontend};
use tokio::io::{AsyncReadExt, ReadHalf};
use tokio_util::sync::CancellationToken;

use super::Transport;
use super::fault::{Fault, Flow, violation};
use crate::error::{Error, SqlState};

pub const QUERY: u8 = b'Q';
pub const SYNC: u8 = b'S';
pub const TERMINATE: u8 = b'X';
const PARSE: u8 = b'P';
const BIND: u8 = b'B';
const EXECUTE: u8 = b'E';

const MAX_MESSAGE_BYTES: usize = 256 << 20;
const READ_BYTES: usize = 64 << 10;
/// A buffer that one message has stretched beyond this is given back.
const RETAINED_BYTES: usize = 1 << 20;
/// A message's type and length.
const HEADER_BYTES: usize = 5;

pub struct Inbox {
    reader: ReadHalf<Box<dyn Transport>>,
    buffer: BytesMut,
    context: DecodeContext,
    stopping: CancellationToken,
}

impl Inbox {
    pub fn new(reader: ReadHalf<Box<dyn Transport>>, unread: BytesMut, stopping: CancellationToken) -> Self {
        let mut context = DecodeContext::default();
        context.awaiting_frontend_ssl = false;
        context.awaiting_frontend_startup = false;
        Self { reader, buffer: unread, context, stopping }
    }

    /// Waits until a whole message is here, and gives its type.
    pub async fn wait(&mut self) -> Flow<u8> {
        loop {
            if let Some((kind, _)) = self.front()? {
                return Ok(kind);
            }
            self.fill().await?;
        }
    }

    /// Removes the message that has been waited for or seen.
    pub fn take(&mut self) -> Flow<Frontend> {
        let (kind, body) = self.front()?.ok_or(Fault::Gone)?;
        let size = HEADER_BYTES + body.len();
        // pgwire would replace bad bytes, and so quietly change the user's data.
        if matches!(kind, QUERY | PARSE) && strings(body).take(2).any(|text| str::from_utf8(text).is_err()) {
            self.buffer.advance(size);
            let message = "invalid byte sequence for encoding \"UTF8\"";
            return Err(Error::new(SqlState::CHARACTER_NOT_IN_REPERTOIRE, message).into());
        }
        let message = Frontend::decode(&mut self.buffer, &self.context)?;
        if size > RETAINED_BYTES {
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        message.ok_or(Fault::Gone)
    }

    pub fn sync_is_next(&self) -> bool {
        self.peek(SYNC).is_some()
    }

    pub fn bind_is_next(&self, statement: &str) -> bool {
        self.peek(BIND).is_some_and(|body| strings(body).nth(1) == Some(statement.as_bytes()))
    }

    pub fn execute_is_next(&self, portal: &str) -> bool {
        self.peek(EXECUTE).is_some_and(|body| strings(body).next() == Some(portal.as_bytes()))
    }

    /// Ends when the client leaves or the server stops. What the client sends meanwhile is kept for later.
    pub async fn hangup(&mut self) -> Fault {
        while self.buffer.len() < RETAINED_BYTES {
            if let Err(fault) = self.fill().await {
                return fault;
            }
        }
        self.stopping.cancelled().await;
        stopped()
    }

    async fn fill(&mut self) -> Flow<()> {
        self.buffer.reserve(READ_BYTES);
        tokio::select! {
            biased;
            () = self.stopping.cancelled() => Err(stopped()),
            read = self.reader.read_buf(&mut self.buffer) => if read? == 0 { Err(Fault::Gone) } else { Ok(()) },
        }
    }

    fn peek(&self, wanted: u8) -> Option<&[u8]> {
        let (kind, body) = self.front().ok()??;
        (kind == wanted).then_some(body)
    }

    /// The type and body of the first message, if all of it has arrived.
    fn front(&self) -> Flow<Option<(u8, &[u8])>> {
        let Some((&[kind, a, b, c, d], rest)) = self.buffer.split_first_chunk::<HEADER_BYTES>() else {
            return Ok(None);
        };
        // The length counts its own four bytes.
        match (u32::from_be_bytes([a, b, c, d]) as usize).checked_sub(4) {
            Some(size) if size <= MAX_MESSAGE_BYTES => Ok(rest.get(..size).map(|body| (kind, body))),
            _ => Err(Fault::Fatal(
                violation("invalid message length")
                    .detail(format!("A message holds at most {} MiB.", MAX_MESSAGE_BYTES >> 20)),
            )),
        }
    }
}

/// The zero-terminated strings that a message's body starts with.
fn strings(body: &[u8]) -> impl Iterator<Item = &[u8]> {
    body.split(|&byte| byte == 0)
}

pub fn stopped() -> Fault {
    Fault::Fatal(Error::new(SqlState::ADMIN_SHUTDOWN, "terminating connection due to administrator command"))
}
