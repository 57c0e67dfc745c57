//! A few thousand rows of a table, from which the optimizer judges filters and keys.
//!
//! They are short runs, spread over a few of the row groups that a scan would read. The whole process shares a bounded
//! cache of them.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::compute::{concat_batches, interleave};
use arrow::datatypes::DataType;
use datafusion::catalog::Session;
use datafusion::logical_expr::Expr;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::footer::FileKey;
use super::open::{RowGroup, live_rows};
use super::prune::value_range;
use super::whole::number;
use super::{Scan, Table, pruning_filter};
use crate::error::Result;

const CACHE_BYTES: u64 = 32 << 20;
const EXPECTED_COLUMNS: usize = 1024;
/// One row group in this many is sampled, up to a limit.
const GROUP_STRIDE: usize = 8;
const MAX_GROUPS: usize = 3;
/// How much of a row group is decoded, and how much of that is kept.
const MAX_BATCHES: usize = 16;
const RUNS: usize = 64;
const RUN_ROWS: usize = 32;

static CACHE: LazyLock<Cache<Key, ArrayRef, SampleBytes>> =
    LazyLock::new(|| Cache::with_weighter(EXPECTED_COLUMNS, CACHE_BYTES, SampleBytes));

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    file: Arc<FileKey>,
    row_group: usize,
    live_rows: u64,
    column: Option<String>,
    data_type: DataType,
}

pub struct Sample {
    pub rows: RecordBatch,
    /// The rows that are left after pruning, for which the sample stands.
    pub table_rows: u64,
    groups: Vec<RowGroup>,
}

impl Sample {
    /// How many values lie within the bounds of a column of whole numbers.
    pub fn span(&self, position: usize) -> Option<f64> {
        let (min, max) = value_range(&self.groups, position)?;
        Some(number(&max)? as f64 - number(&min)? as f64 + 1.0)
    }
}

impl Table {
    /// Some `columns` of the row groups that `filters` do not rule out. The rows themselves are not filtered.
    pub async fn sample(&self, session: &dyn Session, columns: Vec<usize>, filters: &[Expr]) -> Result<Sample> {
        let scan = Scan::new(self.files.clone(), columns);
        let filter = pruning_filter(session, filters, &scan.schema)?;
        let groups = scan.select(filter, None).await?.groups;
        let count = groups.len().div_ceil(GROUP_STRIDE).min(MAX_GROUPS);
        let chosen: Vec<_> =
            (0..count).map(|part| groups[(2 * part + 1) * groups.len() / (2 * count)].clone()).collect();
        let parts = try_join_all(chosen.into_iter().map(sample_of)).await?;
        Ok(Sample { rows: concat_batches(&scan.schema, &parts)?, table_rows: live_rows(&groups), groups })
    }
}

async fn sample_of(group: RowGroup) -> Result<RecordBatch> {
    let scan = group.file.scan.clone();
    let key = |position: usize| Key {
        file: group.file.key.clone(),
        row_group: group.index,
        live_rows: group.live_rows(),
        column: scan.column(position).map(|(column, _)| column.physical.name().clone()),
        data_type: scan.schema.field(position).data_type().clone(),
    };
    let keys: Vec<Key> = (0..scan.columns.len()).map(key).collect();
    let cached: Option<Vec<ArrayRef>> = keys.iter().map(|key| CACHE.get(key)).collect();
    // Columns that were sampled under different deletion vectors may differ in length.
    let columns = match cached.filter(|columns| columns.windows(2).all(|pair| pair[0].len() == pair[1].len())) {
        Some(columns) => columns,
        None => {
            let batches: Vec<RecordBatch> = scan.read(vec![group]).take(MAX_BATCHES).try_collect().await?;
            let columns = thin_out(&batches, keys.len())?;
            keys.into_iter().zip(&columns).for_each(|(key, column)| CACHE.insert(key, column.clone()));
            columns
        }
    };
    let options = RecordBatchOptions::new().with_row_count(Some(columns.first().map_or(1, |column| column.len())));
    Ok(RecordBatch::try_new_with_options(scan.schema.clone(), columns, &options)?)
}

fn thin_out(batches: &[RecordBatch], columns: usize) -> Result<Vec<ArrayRef>> {
    let stride = batches.iter().map(RecordBatch::num_rows).sum::<usize>().div_ceil(RUNS).max(RUN_ROWS);
    let rows = batches.iter().enumerate().flat_map(|(index, batch)| (0..batch.num_rows()).map(move |row| (index, row)));
    let kept: Vec<_> = rows.enumerate().filter(|(place, _)| place % stride < RUN_ROWS).map(|(_, row)| row).collect();
    let column = |position: usize| -> Result<ArrayRef> {
        let arrays: Vec<&dyn Array> = batches.iter().map(|batch| batch.column(position).as_ref()).collect();
        let values = interleave(&arrays, &kept)?;
        // Text would otherwise keep all of its pages alive.
        Ok(values.as_string_view_opt().map(|text| Arc::new(text.gc()) as ArrayRef).unwrap_or(values))
    };
    (0..columns).map(column).collect()
}

#[derive(Clone)]
struct SampleBytes;

impl Weighter<Key, ArrayRef> for SampleBytes {
    fn weight(&self, _: &Key, values: &ArrayRef) -> u64 {
        (size_of::<Key>() + values.get_array_memory_size()) as u64
    }
}
