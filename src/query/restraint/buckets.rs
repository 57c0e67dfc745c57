//! Rows in a scratch file, sorted into buckets by a hash of their keys. Equal keys get the same bucket in any file.

use std::fs::File;
use std::io::BufWriter;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{Array, ArrayData, RecordBatch, StringViewArray, make_array};
use arrow::compute::interleave_record_batch;
use arrow::datatypes::{DataType, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::reader::FileReader;
use arrow::ipc::writer::FileWriter;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::coop::make_cooperative;
use futures::{TryStreamExt, stream};
use tempfile::NamedTempFile;

use super::pool::working_bytes;
use super::wrapper::rows;

const BUCKET_BITS: u32 = 8;
const BUCKETS: usize = 1 << BUCKET_BITS;
/// Not the seed that spreads rows over cores, or each core would fill only some of the buckets.
const SEED: u64 = 0x5bd1_e995_9e37_79b9;
/// Carries every bit of a hash into its highest bits.
const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
const MAX_CHUNK_BYTES: usize = 32 << 20;

pub struct Buckets {
    schema: SchemaRef,
    file: NamedTempFile,
    buckets: Vec<Bucket>,
    batches: usize,
}

#[derive(Clone, Default)]
struct Bucket {
    /// By their place in the file.
    batches: Vec<usize>,
    working_bytes: usize,
}

impl Buckets {
    /// Stores all of `input`, a chunk of at most `piece_bytes` at a time.
    pub async fn fill(
        mut input: SendableRecordBatchStream,
        keys: &[Arc<dyn PhysicalExpr>],
        scratch: &Path,
        piece_bytes: usize,
    ) -> Result<Self> {
        let (schema, file) = (input.schema(), NamedTempFile::new_in(scratch)?);
        let mut writer = FileWriter::try_new_buffered(file.reopen()?, &schema)?;
        let mut filled = Self { schema, file, buckets: vec![Bucket::default(); BUCKETS], batches: 0 };
        let (mut chunk, mut chunk_bytes, mut counted) = (Vec::new(), 0, RecordBatchMemoryCounter::new());
        while let Some(batch) = input.try_next().await? {
            chunk_bytes += working_bytes(&batch, &mut counted);
            chunk.push(batch);
            if chunk_bytes >= piece_bytes.min(MAX_CHUNK_BYTES) {
                filled.scatter(&std::mem::take(&mut chunk), keys, &mut writer)?;
                (chunk_bytes, counted) = (0, RecordBatchMemoryCounter::new());
                tokio::task::yield_now().await;
            }
        }
        filled.scatter(&chunk, keys, &mut writer)?;
        writer.finish()?;
        Ok(filled)
    }

    /// All the buckets, in runs that each take about `piece_bytes` at most.
    pub fn runs(&self, piece_bytes: usize) -> Vec<Range<usize>> {
        let (mut runs, mut start, mut bytes) = (Vec::new(), 0, 0);
        for (index, bucket) in self.buckets.iter().enumerate() {
            if bytes > 0 && bytes + bucket.working_bytes > piece_bytes {
                runs.push(start..index);
                (start, bytes) = (index, 0);
            }
            bytes += bucket.working_bytes;
        }
        runs.push(start..BUCKETS);
        runs
    }

    pub fn read(&self, run: Range<usize>) -> Result<SendableRecordBatchStream> {
        let mut places: Vec<usize> = self.buckets[run].iter().flat_map(|bucket| &bucket.batches).copied().collect();
        places.sort_unstable();
        let mut reader = FileReader::try_new_buffered(self.file.reopen()?, None)?;
        let batches = places.into_iter().filter_map(move |place| match reader.set_index(place) {
            Ok(()) => reader.next(),
            Err(error) => Some(Err(error)),
        });
        Ok(make_cooperative(rows(self.schema.clone(), stream::iter(batches).err_into())))
    }

    fn scatter(
        &mut self,
        chunk: &[RecordBatch],
        keys: &[Arc<dyn PhysicalExpr>],
        writer: &mut FileWriter<BufWriter<File>>,
    ) -> Result<()> {
        let mut members: Vec<Vec<(usize, usize)>> = vec![Vec::new(); BUCKETS];
        for (index, batch) in chunk.iter().enumerate() {
            let values = keys.iter().map(|key| key.evaluate(batch)?.into_array(batch.num_rows()));
            let values = values.collect::<Result<Vec<_>>>()?;
            let mut hashes = vec![0; batch.num_rows()];
            create_hashes(&values, &RandomState::with_seed(SEED), &mut hashes)?;
            for (row, hash) in hashes.into_iter().enumerate() {
                members[(hash.wrapping_mul(MIXER) >> (u64::BITS - BUCKET_BITS)) as usize].push((index, row));
            }
        }
        let chunk: Vec<&RecordBatch> = chunk.iter().collect();
        for (bucket, members) in self.buckets.iter_mut().zip(members).filter(|(_, members)| !members.is_empty()) {
            let batch = without_unused_text(interleave_record_batch(&chunk, &members)?)?;
            writer.write(&batch)?;
            bucket.working_bytes += working_bytes(&batch, &mut RecordBatchMemoryCounter::new());
            bucket.batches.push(self.batches);
            self.batches += 1;
        }
        Ok(())
    }
}

/// Text points into whole blocks of its source, which would otherwise be written with every batch.
pub fn without_unused_text(batch: RecordBatch) -> Result<RecordBatch, ArrowError> {
    let columns = batch.columns().iter().map(|column| compact(column.to_data()).map(make_array));
    RecordBatch::try_new(batch.schema(), columns.collect::<Result<_, ArrowError>>()?)
}

fn compact(values: ArrayData) -> Result<ArrayData, ArrowError> {
    if *values.data_type() == DataType::Utf8View {
        return Ok(StringViewArray::from(values).gc().into_data());
    }
    if values.child_data().is_empty() {
        return Ok(values);
    }
    let members = values.child_data().iter().cloned().map(compact).collect::<Result<_, ArrowError>>()?;
    values.into_builder().child_data(members).build()
}
