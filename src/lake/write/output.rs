//! Appends encoded row groups to one open file for each partition, and streams the files to storage.
//!
//! Memory is bounded however many partitions there are. Unless the whole write finishes, its files are removed.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::Arc;

use chrono::Utc;
use deltalake::kernel::Add;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;
use parquet::file::writer::SerializedFileWriter;
use tokio::io::AsyncWriteExt;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::Written;
use super::encode::{EncodedGroup, Encoder};
use super::partition::Partition;
use crate::error::{Error, Result};
use crate::lake::file::DataFile;
use crate::lake::memory::{self, Counted};
use crate::lake::stats::LogStats;
use crate::storage::Location;

const FILE_BYTES: usize = 128 << 20;
const FILE_ROW_GROUPS: usize = 1024;
/// A smaller file is stored with one request, and a larger one in parts of this size.
const PART_BYTES: usize = 8 << 20;
/// When the open files hold more than their share of memory, the heavier half of them is closed.
const OPEN_SHARE: usize = 4;
const MAX_OPEN_BYTES: usize = 192 << 20;
const CONCURRENT_CLOSES: usize = 16;

pub(super) struct Output {
    location: Location,
    encoder: Arc<Encoder>,
    drafts: Arc<Drafts>,
    open: BTreeMap<Partition, Draft>,
    open_bytes: usize,
    counted: Counted,
    /// Making a file durable takes a while, so it happens beside the writing of the next.
    closing: VecDeque<JoinHandle<Result<DataFile>>>,
    closed: Vec<Arc<DataFile>>,
}

impl Output {
    pub fn new(location: Location, encoder: Arc<Encoder>) -> Self {
        let drafts = Arc::new(Drafts { store: location.store.clone(), paths: Mutex::default() });
        let (open, closing) = (BTreeMap::new(), VecDeque::new());
        Self {
            location,
            encoder,
            drafts,
            open,
            open_bytes: 0,
            counted: Counted::default(),
            closing,
            closed: Vec::new(),
        }
    }

    pub async fn append(&mut self, group: EncodedGroup) -> Result<()> {
        let mut draft = match self.open.remove(&group.partition) {
            Some(draft) => {
                self.open_bytes -= draft.held_bytes();
                draft
            }
            None => self.start(group.partition.clone())?,
        };
        draft.append(group).await?;
        if draft.is_full() {
            return self.close(draft).await;
        }
        self.keep_open(draft);
        if self.open_bytes > memory::share(OPEN_SHARE, 2 * PART_BYTES, MAX_OPEN_BYTES) {
            let mut lighter: Vec<_> = mem::take(&mut self.open).into_values().collect();
            lighter.sort_by_key(Draft::held_bytes);
            let heavier = lighter.split_off(lighter.len() / 2);
            self.open_bytes = 0;
            for draft in lighter {
                self.keep_open(draft);
            }
            for draft in heavier {
                self.close(draft).await?;
            }
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<Written> {
        while let Some((_, draft)) = self.open.pop_first() {
            self.close(draft).await?;
        }
        self.await_closes(0).await?;
        self.drafts.paths.lock().clear();
        Ok(Written { rows: self.closed.iter().filter_map(|file| file.live_rows()).sum(), files: self.closed })
    }

    fn start(&self, partition: Partition) -> Result<Draft> {
        let name = partition.folder() + &file_name();
        let path = self.location.path(&name)?;
        self.drafts.paths.lock().push(path.clone());
        let upload = BufWriter::with_capacity(self.location.store.clone(), path, PART_BYTES).with_max_concurrency(2);
        let has_nan = vec![false; self.encoder.fields().len()];
        Ok(Draft { name, partition, writer: self.encoder.start_file()?, upload: Upload(Some(upload)), has_nan })
    }

    fn keep_open(&mut self, draft: Draft) {
        self.open_bytes += draft.held_bytes();
        self.counted.set(self.open_bytes);
        self.open.insert(draft.partition.clone(), draft);
    }

    async fn close(&mut self, draft: Draft) -> Result<()> {
        self.await_closes(CONCURRENT_CLOSES - 1).await?;
        let (encoder, drafts) = (self.encoder.clone(), self.drafts.clone());
        // The task outlives a failed write and holds back its clean-up, or the file could appear after that.
        self.closing.push_back(tokio::spawn(async move {
            let file = draft.close(&encoder).await;
            drop(drafts);
            file
        }));
        Ok(())
    }

    async fn await_closes(&mut self, may_remain: usize) -> Result<()> {
        while self.closing.len() > may_remain
            && let Some(task) = self.closing.pop_front()
        {
            self.closed.push(Arc::new(task.await??));
        }
        Ok(())
    }
}

/// A file that is being written.
struct Draft {
    /// Relative to the table's folder.
    name: String,
    partition: Partition,
    writer: SerializedFileWriter<Vec<u8>>,
    upload: Upload,
    has_nan: Vec<bool>,
}

impl Draft {
    async fn append(&mut self, group: EncodedGroup) -> Result<()> {
        self.write(group)?;
        self.upload.send(mem::take(self.writer.inner_mut())).await
    }

    fn write(&mut self, group: EncodedGroup) -> Result<()> {
        for (in_file, in_group) in self.has_nan.iter_mut().zip(group.has_nan) {
            *in_file |= in_group;
        }
        let bytes: u64 = group.chunks.iter().map(|chunk| chunk.close().bytes_written).sum();
        self.writer.inner_mut().reserve(bytes as usize);
        let mut row_group = self.writer.next_row_group()?;
        for chunk in group.chunks {
            chunk.append_to_row_group(&mut row_group)?;
        }
        row_group.close()?;
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.writer.bytes_written() >= FILE_BYTES || self.writer.flushed_row_groups().len() >= FILE_ROW_GROUPS
    }

    /// An estimate: the part not yet sent, the footer so far, and the writer's own buffer.
    fn held_bytes(&self) -> usize {
        let chunks = self.writer.flushed_row_groups().len() * self.has_nan.len();
        self.writer.bytes_written().min(PART_BYTES) + chunks * 512 + (16 << 10)
    }

    async fn close(mut self, encoder: &Encoder) -> Result<DataFile> {
        let stats = LogStats::of_file(&self.writer.finish()?, encoder.fields(), &self.has_nan);
        self.upload.send(mem::take(self.writer.inner_mut())).await?;
        self.upload.complete().await?;
        Ok(DataFile::new(Add {
            path: self.name,
            partition_values: self.partition.into_values(),
            size: self.writer.bytes_written() as i64,
            modification_time: Utc::now().timestamp_millis(),
            data_change: true,
            stats: stats.to_json(),
            ..Add::default()
        }))
    }
}

/// Names sort in the order they were made, even if the clock steps back.
fn file_name() -> String {
    static LAST_MICROS: Mutex<i64> = Mutex::new(0);
    let mut micros = LAST_MICROS.lock();
    *micros = Utc::now().timestamp_micros().max(*micros + 1);
    format!("part-{:014x}-{:016x}.parquet", *micros, rand::random::<u64>())
}

/// A file on its way to storage. Dropping it discards the parts already sent.
struct Upload(Option<BufWriter>);

impl Upload {
    async fn send(&mut self, bytes: Vec<u8>) -> Result<()> {
        let writer = self.0.as_mut().ok_or_else(|| Error::internal("a finished file was written to"))?;
        Ok(writer.put(bytes.into()).await?)
    }

    async fn complete(&mut self) -> Result<()> {
        if let Some(mut writer) = self.0.take() {
            writer.shutdown().await?;
        }
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(mut writer) = self.0.take() {
            clean_up(async move { writer.abort().await });
        }
    }
}

/// The files of a write that has not finished. Dropping it removes them.
struct Drafts {
    store: Arc<dyn ObjectStore>,
    paths: Mutex<Vec<Path>>,
}

impl Drop for Drafts {
    fn drop(&mut self) {
        for path in mem::take(self.paths.get_mut()) {
            let store = self.store.clone();
            clean_up(async move { store.delete(&path).await });
        }
    }
}

/// Tries in the background. No log names what is left behind, so a vacuum removes it.
fn clean_up(work: impl Future<Output = object_store::Result<()>> + Send + 'static) {
    if let Ok(runtime) = Handle::try_current() {
        runtime.spawn(work);
    }
}
