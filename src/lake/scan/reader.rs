//! Fetches and decodes row groups into batches of the table's own types, or takes them from the cache.

use std::iter;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, new_null_array};
use bytes::buf::Reader;
use bytes::{Buf, Bytes};
use datafusion::physical_plan::metrics::Time;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::cache::{Batches, ColumnCache, Key};
use super::footer::{damaged, unreadable};
use super::mask::Mask;
use super::open::{RowGroup, Source};
use super::packed::Packed;
use super::sieve::Stored;
use super::{BATCH_ROWS, POSITION_BITS};
use crate::error::Result;
use crate::lake::layout::{Members, convert};

/// Small row groups are fetched many at a time, to hide the wait for each.
const READ_AHEAD_BYTES: i64 = 8 << 20;
const MAX_READ_AHEAD: i64 = 16;

/// Reads `groups` in order. `wanted` is asked about each just before it would be fetched.
pub(super) fn read(
    groups: Vec<RowGroup>,
    wanted: impl FnMut(&RowGroup) -> bool + Send + 'static,
    batch_rows: usize,
    cache: Option<Arc<ColumnCache>>,
    decoding_time: Time,
) -> BoxStream<'static, Result<Stored>> {
    let largest = groups.iter().map(|group| group.metadata().compressed_size()).max().unwrap_or(0);
    let read_ahead = (READ_AHEAD_BYTES / largest.max(1)).clamp(2, MAX_READ_AHEAD) as usize;
    let cache = cache.filter(|_| batch_rows == BATCH_ROWS);
    stream::iter(groups.into_iter().filter(wanted))
        .map(move |group| Decoder::fetch(group, batch_rows, cache.clone()))
        .buffered(read_ahead)
        .map_ok(move |mut decoder| {
            let time = decoding_time.clone();
            stream::iter(iter::from_fn(move || {
                let _timer = time.timer();
                decoder.next_batch()
            }))
        })
        .try_flatten()
        .boxed()
}

struct Decoder {
    /// Its positions shrink to the rows not yet decoded.
    group: RowGroup,
    /// One for each column of the scan.
    feeds: Vec<Feed>,
    /// The file's top-level columns that `reader` decodes, in ascending order.
    roots: Vec<usize>,
    /// `None` if nothing needs decoding.
    reader: Option<ParquetRecordBatchReader>,
    cache: Option<Arc<ColumnCache>>,
    batch_rows: usize,
    batches_done: usize,
}

/// What the cache means for one column of a row group.
enum Feed {
    Cached(Batches),
    Filling(Key, Vec<Packed>),
    Uncached,
}

impl Feed {
    fn new(group: &RowGroup, position: usize, cache: Option<&ColumnCache>) -> Self {
        let data_type = group.file.scan.schema.field(position).data_type();
        // A nested column's values also depend on how its members are mapped.
        let (Some(cache), Source::Stored { root, leaves }, false) =
            (cache, &group.file.sources[position], data_type.is_nested())
        else {
            return Self::Uncached;
        };
        let key =
            Key { file: group.file.key.clone(), row_group: group.index, root: *root, data_type: data_type.clone() };
        let sizes = group.metadata().columns()[leaves.clone()].iter().map(|chunk| chunk.uncompressed_size() as u64);
        match cache.get(&key, sizes.fold(group.stored_rows(), u64::max)) {
            Some(batches) => Self::Cached(batches),
            None if cache.admits(&key) => Self::Filling(key, Vec::new()),
            None => Self::Uncached,
        }
    }
}

impl Decoder {
    async fn fetch(group: RowGroup, batch_rows: usize, cache: Option<Arc<ColumnCache>>) -> Result<Self> {
        let sources = &group.file.sources;
        let feeds: Vec<_> = (0..sources.len()).map(|position| Feed::new(&group, position, cache.as_deref())).collect();
        let (mut roots, mut ranges) = (Vec::new(), Vec::new());
        for (position, (source, feed)) in sources.iter().zip(&feeds).enumerate() {
            if let (Source::Stored { root, .. }, Feed::Filling(..) | Feed::Uncached) = (source, feed) {
                roots.push(*root);
                ranges.extend(group.byte_ranges(position));
            }
        }
        roots.sort_unstable();
        roots.dedup();
        let mut reader = None;
        if !roots.is_empty() {
            let opened = open_reader(&group, &roots, ranges, batch_rows).await;
            reader = Some(opened.map_err(|error| unreadable(&group.file.data, error))?);
        }
        Ok(Self { group, feeds, roots, reader, cache, batch_rows, batches_done: 0 })
    }

    fn next_batch(&mut self) -> Option<Result<Stored>> {
        if self.group.positions.is_empty() {
            return None;
        }
        Some(self.decode().map_err(|error| {
            self.group.positions = 0..0;
            unreadable(&self.group.file.data, error)
        }))
    }

    fn decode(&mut self) -> Result<Stored> {
        let rows = self.group.positions.len().min(self.batch_rows);
        let stored = match &mut self.reader {
            None => Vec::new(),
            // The Parquet decoders panic on some damaged pages.
            Some(reader) => match catch_unwind(AssertUnwindSafe(|| reader.next())) {
                Ok(Some(Ok(batch))) if batch.num_rows() == rows => batch.columns().to_vec(),
                Ok(Some(Err(error))) => return Err(error.into()),
                _ => return Err(damaged("its pages are damaged")),
            },
        };
        let first = self.group.positions.start;
        let columns = (0..self.feeds.len()).map(|position| self.column(position, &stored, first, rows));
        let columns: Vec<_> = columns.collect::<Result<_>>()?;
        self.group.positions.start += rows as u32;
        self.batches_done += 1;
        self.fill_cache(&columns);
        let (deleted, positions, mut live) = (&self.group.file.deleted, first..first + rows as u32, Mask::all(rows));
        live.remove(deleted.range(positions.clone()).map(|row| (row - first) as usize));
        Ok(Stored { columns, rows, live, live_rows: rows - deleted.range_cardinality(positions) as usize })
    }

    /// One of the scan's columns for the rows from position `first`, given the columns just decoded.
    fn column(&self, position: usize, stored: &[ArrayRef], first: u32, rows: usize) -> Result<Packed> {
        match &self.feeds[position] {
            Feed::Cached(batches) => {
                batches.get(self.batches_done).cloned().ok_or_else(|| damaged("it changed while it was read"))
            }
            _ => self.values(position, stored, first, rows).map(Packed::Plain),
        }
    }

    fn values(&self, position: usize, stored: &[ArrayRef], first: u32, rows: usize) -> Result<ArrayRef> {
        let (file, scan) = (&self.group.file, &self.group.file.scan);
        match (&file.sources[position], scan.column(position)) {
            (Source::Stored { root, .. }, Some((column, _))) => {
                let array = stored.get(self.roots.partition_point(|other| other < root));
                let array = array.ok_or_else(|| damaged("its schema is damaged"))?;
                let (physical, by_id) = (column.physical.data_type(), scan.files.layout.match_by_id);
                convert(array, &column.data_type, Members::Stored { physical, by_id })
                    .map_err(|error| error.within(format_args!("column \"{}\"", column.name)))
            }
            (Source::Partition(value), _) => Ok(value.to_array_of_size(rows)?),
            (Source::RowId, _) => {
                let first = ((file.index as i64) << POSITION_BITS) | i64::from(first);
                Ok(Arc::new(Int64Array::from_iter_values(first..first + rows as i64)))
            }
            _ => Ok(new_null_array(scan.schema.field(position).data_type(), rows)),
        }
    }

    /// A column enters the cache whole, with the row group's last batch.
    fn fill_cache(&mut self, columns: &[Packed]) {
        for (feed, column) in self.feeds.iter_mut().zip(columns) {
            if let (Feed::Filling(key, batches), Packed::Plain(values), Some(cache)) = (feed, column, &self.cache) {
                batches.push(Packed::new(values));
                if self.group.positions.is_empty() {
                    cache.insert(key.clone(), std::mem::take(batches).into());
                }
            }
        }
    }
}

async fn open_reader(
    group: &RowGroup,
    roots: &[usize],
    mut ranges: Vec<Range<u64>>,
    batch_rows: usize,
) -> Result<ParquetRecordBatchReader> {
    let (file, location) = (&group.file, &group.file.scan.files.location);
    ranges.sort_unstable_by_key(|range| range.start);
    let buffers = location.store.get_ranges(&location.path(file.data.path())?, &ranges).await?;
    let chunks = Chunks(ranges.iter().map(|range| range.start).zip(buffers).collect());
    Ok(ParquetRecordBatchReaderBuilder::new_with_metadata(chunks, file.footer.clone())
        .with_row_groups(vec![group.index])
        .with_projection(ProjectionMask::roots(file.footer.parquet_schema(), roots.iter().copied()))
        .with_batch_size(batch_rows)
        .build()?)
}

/// The fetched column chunks of a file, each with its offset, in ascending order.
struct Chunks(Vec<(u64, Bytes)>);

impl Chunks {
    /// From `start` to the end of its chunk, which must be at least `length` bytes on.
    fn rest(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let before = &self.0[..self.0.partition_point(|(offset, _)| *offset <= start)];
        match before.last().map(|(offset, chunk)| ((start - offset) as usize, chunk)) {
            Some((skip, chunk)) if skip.saturating_add(length) <= chunk.len() => Ok(chunk.slice(skip..)),
            _ => Err(ParquetError::EOF("a page lies outside its column".to_owned())),
        }
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.0.last().map_or(0, |(offset, chunk)| offset + chunk.len() as u64)
    }
}

impl ChunkReader for Chunks {
    type T = Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(self.rest(start, 0)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(self.rest(start, length)?.slice(..length))
    }
}
