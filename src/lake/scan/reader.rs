//! Fetches and decodes row groups into batches of the table's own types, without their deleted rows.

use std::iter;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, BooleanBufferBuilder, Int64Array, RecordBatch, RecordBatchOptions, new_null_array,
};
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use bytes::buf::Reader;
use bytes::{Buf, Bytes};
use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt, stream};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::POSITION_BITS;
use super::footer::{damaged, unreadable};
use super::open::{OpenFile, RowGroup, Source};
use crate::error::Result;
use crate::lake::layout::{Members, convert};

/// Small row groups are fetched many at a time, to hide the wait for each.
const READ_AHEAD_BYTES: i64 = 8 << 20;
const MAX_READ_AHEAD: i64 = 16;

/// Reads `groups` in order. `wanted` is asked about each just before it would be fetched.
pub(super) fn read(
    schema: SchemaRef,
    groups: Vec<RowGroup>,
    wanted: impl FnMut(&RowGroup) -> bool + Send + 'static,
    batch_rows: usize,
    decoding_time: Time,
) -> SendableRecordBatchStream {
    let largest = groups.iter().map(|group| group.metadata().compressed_size()).max().unwrap_or(0);
    let read_ahead = (READ_AHEAD_BYTES / largest.max(1)).clamp(2, MAX_READ_AHEAD) as usize;
    let batches = stream::iter(groups.into_iter().filter(wanted))
        .map(move |group| Decoder::fetch(group, batch_rows))
        .buffered(read_ahead)
        .map_ok(move |mut decoder| {
            let time = decoding_time.clone();
            stream::iter(iter::from_fn(move || {
                let _timer = time.timer();
                decoder.next_batch()
            }))
        })
        .try_flatten()
        .map_err(DataFusionError::from);
    make_cooperative(Box::pin(RecordBatchStreamAdapter::new(schema, batches)))
}

struct Decoder {
    /// Its positions shrink to the rows not yet decoded.
    group: RowGroup,
    /// `None` if the scan needs none of the file's columns.
    reader: Option<ParquetRecordBatchReader>,
    batch_rows: usize,
}

impl Decoder {
    async fn fetch(group: RowGroup, batch_rows: usize) -> Result<Self> {
        let mut reader = None;
        if !group.file.roots.is_empty() {
            let opened = open_reader(&group, batch_rows).await;
            reader = Some(opened.map_err(|error| unreadable(&group.file.data, error))?);
        }
        Ok(Self { group, reader, batch_rows })
    }

    fn next_batch(&mut self) -> Option<Result<RecordBatch>> {
        if self.group.positions.is_empty() {
            return None;
        }
        Some(self.decode().map_err(|error| {
            self.group.positions = 0..0;
            unreadable(&self.group.file.data, error)
        }))
    }

    fn decode(&mut self) -> Result<RecordBatch> {
        let remaining = self.group.positions.len();
        let (stored, rows) = match &mut self.reader {
            None => (Vec::new(), remaining.min(self.batch_rows)),
            // The Parquet decoders panic on some damaged pages.
            Some(reader) => match catch_unwind(AssertUnwindSafe(|| reader.next())) {
                Ok(Some(Ok(batch))) if batch.num_rows() <= remaining => (batch.columns().to_vec(), batch.num_rows()),
                Ok(Some(Err(error))) => return Err(error.into()),
                _ => return Err(damaged("its pages are damaged")),
            },
        };
        let first = self.group.positions.start;
        self.group.positions.start += rows as u32;
        let batch = assemble(&self.group.file, &stored, first, rows)?;
        without_deleted(&self.group.file, batch, first)
    }
}

async fn open_reader(group: &RowGroup, batch_rows: usize) -> Result<ParquetRecordBatchReader> {
    let (file, location) = (&group.file, &group.file.scan.files.location);
    let mut ranges: Vec<_> = (0..file.sources.len()).flat_map(|position| group.byte_ranges(position)).collect();
    ranges.sort_unstable_by_key(|range| range.start);
    let buffers = location.store.get_ranges(&location.path(file.data.path())?, &ranges).await?;
    let chunks = Chunks(ranges.iter().map(|range| range.start).zip(buffers).collect());
    Ok(ParquetRecordBatchReaderBuilder::new_with_metadata(chunks, file.footer.clone())
        .with_row_groups(vec![group.index])
        .with_projection(ProjectionMask::roots(file.footer.parquet_schema(), file.roots.iter().copied()))
        .with_batch_size(batch_rows)
        .build()?)
}

/// Builds the scan's columns for the rows from position `first`, given the file's decoded columns.
fn assemble(file: &OpenFile, stored: &[ArrayRef], first: u32, rows: usize) -> Result<RecordBatch> {
    let scan = &file.scan;
    let column = |(position, source): (usize, &Source)| -> Result<ArrayRef> {
        match (source, scan.column(position)) {
            (Source::Stored { root, .. }, Some((column, _))) => {
                let array = stored.get(file.roots.partition_point(|other| other < root));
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
    };
    let columns = file.sources.iter().enumerate().map(column).collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(scan.schema.clone(), columns, &options)?)
}

fn without_deleted(file: &OpenFile, batch: RecordBatch, first: u32) -> Result<RecordBatch> {
    let positions = first..first + batch.num_rows() as u32;
    if file.deleted.range_cardinality(positions.clone()) == 0 {
        return Ok(batch);
    }
    let mut live = BooleanBufferBuilder::new(batch.num_rows());
    live.append_n(batch.num_rows(), true);
    for position in file.deleted.range(positions) {
        live.set_bit((position - first) as usize, false);
    }
    Ok(filter_record_batch(&batch, &BooleanArray::new(live.finish(), None))?)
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
