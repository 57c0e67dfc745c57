//! Streams a result to the client, at the client's pace and in bounded memory.
//!
//! Rows are encoded straight into the output buffer, a slice at a time. A large result is produced by a task of its
//! own, a few batches ahead, so that producing overlaps with encoding and sending.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::task::Poll;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::stream::{self, StreamExt};
use pgwire::messages::copy::{CopyDone, CopyOutResponse};
use pgwire::messages::extendedquery::PortalSuspended;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::client::Client;
use super::fault::{Flow, panicked};
use super::outbox::{FULL_BYTES, column_count, column_formats};
use crate::error::Result;
use crate::session::{Batches, Rows, Tag};
use crate::types::copy::{CopyEncoder, CopyFormat, CopyOptions};
use crate::types::{self, Format, Zone};

pub const ALL_ROWS: usize = usize::MAX;

const FIRST_SLICE_ROWS: usize = 32;
/// A smaller result is not worth a task.
const READ_AHEAD_AFTER_ROWS: usize = 4096;
const READ_AHEAD_BATCHES: usize = 4;

pub struct Cursor {
    pub schema: SchemaRef,
    tag: Tag,
    batches: Batches,
    /// The rows of the latest batch that have not been sent.
    unsent: Option<RecordBatch>,
    /// About as many rows as fill the output buffer, going by the last slice.
    slice_rows: usize,
    fetched_rows: usize,
}

impl Cursor {
    pub fn new(Rows { schema, batches, tag }: Rows) -> Self {
        let batches = batches.fuse().boxed();
        Self { schema, tag, batches, unsent: None, slice_rows: FIRST_SLICE_ROWS, fetched_rows: 0 }
    }

    /// Sends up to `limit` rows, and then says whether there may be more.
    pub async fn send_rows(&mut self, client: &mut Client, formats: &[Format], zone: Zone, limit: usize) -> Flow<()> {
        let formats = column_formats(formats, &self.schema)?;
        let rows = self.send(client, limit, |slice, out| types::encode_data_rows(slice, &formats, zone, out)).await?;
        if rows == limit {
            client.outbox.send(PortalSuspended::new());
        } else {
            client.outbox.complete(match self.tag {
                Tag::Plain(tag) => tag.to_owned(),
                Tag::Counted(tag) => format!("{tag} {rows}"),
            });
        }
        Ok(())
    }

    pub async fn copy_out(mut self, client: &mut Client, options: CopyOptions, zone: Zone) -> Flow<()> {
        let binary = options.format == CopyFormat::Binary;
        let columns = self.schema.fields().len();
        let formats = vec![i16::from(binary); columns];
        client.outbox.send(CopyOutResponse::new(i8::from(binary), column_count(columns)?, formats));
        let mut encoder = CopyEncoder::new(options, self.schema.clone(), zone);
        let rows = self.send(client, ALL_ROWS, |slice, out| encoder.encode(slice, out)).await?;
        client.outbox.append(|out| {
            encoder.finish(out);
            Ok(())
        })?;
        client.outbox.send(CopyDone::new());
        client.outbox.complete(format!("COPY {rows}"));
        Ok(())
    }

    async fn send(
        &mut self,
        client: &mut Client,
        limit: usize,
        mut encode: impl FnMut(&RecordBatch, &mut Vec<u8>) -> Result<()>,
    ) -> Flow<usize> {
        let mut sent = 0;
        while sent < limit {
            let Some(batch) = self.next_batch(client).await? else { break };
            let rows = batch.num_rows().min(self.slice_rows).min(limit - sent);
            let bytes = client.outbox.append(|out| encode(&batch.slice(0, rows), out))?;
            self.unsent = (rows < batch.num_rows()).then(|| batch.slice(rows, batch.num_rows() - rows));
            self.slice_rows = (rows * FULL_BYTES / bytes.max(1)).clamp(1, 4 * self.slice_rows).min(FULL_BYTES);
            sent += rows;
            client.outbox.flush_if_full().await?;
        }
        Ok(sent)
    }

    /// The next batch that has rows.
    async fn next_batch(&mut self, client: &mut Client) -> Flow<Option<RecordBatch>> {
        if let Some(unsent) = self.unsent.take() {
            return Ok(Some(unsent));
        }
        while let Some(batch) = client.during(self.batches.next()).await? {
            let batch = batch?;
            let was_small = self.fetched_rows < READ_AHEAD_AFTER_ROWS;
            self.fetched_rows += batch.num_rows();
            if was_small && self.fetched_rows >= READ_AHEAD_AFTER_ROWS {
                let rest = std::mem::replace(&mut self.batches, stream::empty().boxed());
                self.batches = read_ahead(rest);
            }
            if batch.num_rows() > 0 {
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }
}

/// The same batches, produced by a task that stops when they are dropped.
fn read_ahead(batches: Batches) -> Batches {
    let (sender, receiver) = mpsc::channel::<Result<RecordBatch>>(READ_AHEAD_BATCHES);
    let producer = AbortOnDropHandle::new(tokio::spawn(async move {
        let mut batches = AssertUnwindSafe(batches).catch_unwind();
        while let Some(batch) = batches.next().await {
            let batch = batch.unwrap_or_else(|panic| Err(panicked(panic)));
            let failed = batch.is_err();
            if sender.send(batch).await.is_err() || failed {
                break;
            }
            step_aside().await;
        }
    }));
    let batches = stream::unfold((receiver, producer), |(mut receiver, producer)| async move {
        let batch = receiver.recv().await?;
        step_aside().await;
        Some((batch, (receiver, producer)))
    });
    batches.fuse().boxed()
}

/// Lets the task that was just woken run beside this one.
///
/// Tokio keeps a woken task for the worker that woke it, out of reach of idle workers, so the two ends of a channel
/// would take turns on one core. A task that wakes itself goes to a queue that idle workers do take from, which one
/// that calls `yield_now` does not.
async fn step_aside() {
    let mut yielded = false;
    poll_fn(move |context| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
