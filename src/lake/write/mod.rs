//! The one write path: streams of rows become durable Parquet files that no log names yet.
//!
//! Each stream's task checks its rows (`constraints`) and gathers them into runs. Runs are encoded on all cores
//! (`encode`), and appended in the order they were queued to files that all streams share (`output`). The queue is
//! short, which bounds memory.

mod codec;
mod constraints;
mod encode;
mod output;
mod partition;
mod rewrite;
mod run;
mod sample;
mod text_stats;
mod zorder;

use std::mem;
use std::sync::{Arc, LazyLock};

use arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use self::constraints::Constraints;
use self::encode::{EncodedGroup, Encoder};
use self::output::Output;
pub use self::rewrite::{Deletions, Rewritten, compact, remove_rows};
use self::run::Run;
use super::file::DataFile;
use super::layout::Layout;
use crate::error::{Error, Result};
use crate::storage::Location;

/// Larger batches are cut, so that a run never overshoots by much.
const SLICE_ROWS: usize = 32 << 10;

static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

pub struct Written {
    pub files: Vec<Arc<DataFile>>,
    pub rows: u64,
}

/// A further test of the rows to be written, which it sees in the layout's schema.
pub type RowCheck = Arc<dyn Fn(&RecordBatch) -> Result<()> + Send + Sync>;

/// Writes streams that hold the layout's columns in order, in any Arrow spelling. Each stream's rows keep their order.
///
/// On an error, or if the future is dropped, the streams are stopped and what was written is removed.
pub async fn write_files(
    table: &str,
    location: &Location,
    layout: &Arc<Layout>,
    streams: Vec<SendableRecordBatchStream>,
    check: Option<RowCheck>,
) -> Result<Written> {
    let encoder = Arc::new(Encoder::new(layout.clone())?);
    let mut output = Output::new(location.clone(), encoder.clone());
    let constraints = Arc::new(Constraints::new(table, layout.clone(), check));
    let (sender, mut encoding) = mpsc::channel(*CORES);
    let queue = Queue { encoder, sender, partitioned: !layout.partition_columns.is_empty() };
    let append = async {
        while let Some(task) = encoding.recv().await {
            let groups: Result<Vec<EncodedGroup>> = task.await?;
            for group in groups? {
                output.append(group).await?;
            }
        }
        Ok::<(), Error>(())
    };
    futures::try_join!(queue.fill(streams, constraints), append)?;
    output.finish().await
}

/// Runs that are being encoded, in the order in which they are to be stored.
#[derive(Clone)]
struct Queue {
    encoder: Arc<Encoder>,
    sender: mpsc::Sender<SpawnedTask<Result<Vec<EncodedGroup>>>>,
    partitioned: bool,
}

impl Queue {
    async fn fill(self, streams: Vec<SendableRecordBatchStream>, constraints: Arc<Constraints>) -> Result<()> {
        let mut remainders = Vec::new();
        remainders.resize_with(streams.len(), Run::default);
        let mut tasks = JoinSet::new();
        for (index, stream) in streams.into_iter().enumerate() {
            let draining = self.clone().drain(stream, constraints.clone());
            tasks.spawn(async move { (index, draining.await) });
        }
        while let Some(finished) = tasks.join_next().await {
            let (index, remainder) = finished?;
            remainders[index] = remainder?;
        }
        // What the streams have left over is joined, so that a small table is one row group.
        let mut run = Run::default();
        for remainder in remainders {
            run.append(remainder);
            self.submit_if_full(&mut run).await?;
        }
        if run.is_empty() { Ok(()) } else { self.submit(run).await }
    }

    /// Queues a stream's full runs, and returns the rest.
    async fn drain(self, mut stream: SendableRecordBatchStream, constraints: Arc<Constraints>) -> Result<Run> {
        let mut run = Run::default();
        while let Some(batch) = stream.try_next().await? {
            for start in (0..batch.num_rows()).step_by(SLICE_ROWS) {
                run.push(constraints.admit(&batch.slice(start, SLICE_ROWS.min(batch.num_rows() - start)))?);
                self.submit_if_full(&mut run).await?;
            }
        }
        Ok(run)
    }

    async fn submit_if_full(&self, run: &mut Run) -> Result<()> {
        if run.is_full(self.partitioned) { self.submit(mem::take(run)).await } else { Ok(()) }
    }

    async fn submit(&self, run: Run) -> Result<()> {
        let place = self.sender.reserve().await.map_err(|_| Error::canceled())?;
        let encoder = self.encoder.clone();
        place.send(SpawnedTask::spawn_blocking(move || encoder.encode(run)));
        Ok(())
    }
}
