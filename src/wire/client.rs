//! Looks after the client while a statement runs: forwards notices, feeds `COPY FROM`, and notices when it leaves.

use std::convert::Infallible;
use std::pin::pin;

use bytes::Bytes;
use pgwire::messages::PgWireFrontendMessage as Frontend;
use pgwire::messages::copy::CopyInResponse;
use tokio::sync::mpsc::{Sender, UnboundedReceiver};
use tokio::task::coop::unconstrained;

use super::fault::{Fault, Flow, violation};
use super::inbox::Inbox;
use super::outbox::{Outbox, column_count};
use crate::error::{Error, Result, SqlState};
use crate::session::{Canceller, Event};

pub struct Client {
    pub inbox: Inbox,
    pub outbox: Outbox,
    pub events: UnboundedReceiver<Event>,
}

impl Client {
    /// Runs work that must not be dropped halfway. If the client leaves, it is cancelled and given time to unwind.
    pub async fn supervise<T>(&mut self, canceller: Canceller, work: impl Future<Output = Result<T>>) -> Flow<T> {
        let mut work = pin!(work);
        let fault = match self.during(work.as_mut()).await {
            Ok(result) => return Ok(result?),
            Err(fault) => fault,
        };
        canceller.cancel();
        drop(work.await);
        Err(fault)
    }

    /// Runs `work`, and drops it if the client leaves.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> Flow<T> {
        let output = tokio::select! {
            biased;
            output = work => output,
            // Busy work yields by using up the task's budget, which would leave none for the socket.
            attended = unconstrained(self.attend()) => {
                let Err(fault) = attended;
                return Err(fault);
            }
        };
        self.forward_notices();
        Ok(output)
    }

    /// Queues the notices raised so far, so that they precede the statement's result.
    pub fn forward_notices(&mut self) {
        while let Ok(event) = self.events.try_recv() {
            if let Event::Notice { warning, report } = event {
                self.outbox.notice(warning, &report);
            }
        }
    }

    async fn attend(&mut self) -> Flow<Infallible> {
        loop {
            let event = tokio::select! {
                biased;
                Some(event) = self.events.recv() => event,
                fault = self.inbox.hangup() => return Err(fault),
            };
            match event {
                Event::Notice { warning, report } => {
                    self.outbox.notice(warning, &report);
                    self.outbox.flush().await?;
                }
                Event::CopyIn { binary, columns, data } => {
                    let formats = vec![i16::from(binary); columns];
                    self.outbox.send(CopyInResponse::new(i8::from(binary), column_count(columns)?, formats));
                    self.outbox.flush().await?;
                    self.copy_in(data).await?;
                }
            }
        }
    }

    /// Passes data on until it ends, or the statement fails and wants no more.
    async fn copy_in(&mut self, data: Sender<Result<Option<Bytes>>>) -> Flow<()> {
        loop {
            let kind = self.inbox.wait().await?;
            let piece = match self.inbox.take()? {
                Frontend::CopyData(message) => Ok(Some(message.data)),
                Frontend::CopyDone(_) => Ok(None),
                Frontend::CopyFail(failure) => {
                    Err(Error::new(SqlState::QUERY_CANCELED, format!("COPY from stdin failed: {}", failure.message)))
                }
                // Drivers send these after every Execute, before they can know that it starts a COPY.
                Frontend::Flush(_) | Frontend::Sync(_) => continue,
                Frontend::Terminate(_) => return Err(Fault::Gone),
                _ => Err(violation(format!("unexpected message type 0x{kind:02X} during COPY from stdin"))),
            };
            let ended = !matches!(piece, Ok(Some(_)));
            if data.send(piece).await.is_err() || ended {
                return Ok(());
            }
        }
    }
}
