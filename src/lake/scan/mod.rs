//! The one scan: Parquet files, read row group by row group.
//!
//! Planning prunes files by the log and row groups by their footers (`prune`), and leaves a list of row groups.
//! `exec` spreads them over partitions, `dynamic` skips those that a join or a top-k turns out not to need, and `reader`
//! decodes the rest, or takes it `packed` from `cache`. `sieve` then picks the rows to unpack.

mod cache;
mod condition;
mod dynamic;
mod exec;
mod footer;
mod key_filter;
mod mask;
mod open;
mod packed;
mod prune;
mod reader;
mod sample;
mod sieve;
mod whole;

use std::future::ready;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{DFSchema, Statistics};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::{DataFusionError, Result as EngineResult};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::conjunction_opt;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt, stream};

pub use self::cache::ColumnCache;
pub use self::exec::ScanExec;
pub use self::footer::read_footer;
pub use self::key_filter::KeyFilter;
pub(super) use self::open::{OpenFile, RowGroup, live_rows, parse_partition_values, spread};
use self::prune::Pruner;
pub(super) use self::prune::value_range;
pub use self::sieve::JoinKeys;
use self::sieve::Sieve;
use super::file::FileSet;
use super::layout::Column;
use crate::error::Result;

/// A column that names each row: its file's index in the [`FileSet`], above its position in that file.
pub const ROW_ID: &str = "_lakewire_row";
/// The low bits of a [`ROW_ID`], which hold the position.
pub const POSITION_BITS: u32 = 40;

const CONCURRENT_FOOTERS: usize = 32;
/// Unless a limit asks for fewer. The cache holds batches of this size only.
const BATCH_ROWS: usize = 8192;

/// A set of files as a table that queries can read.
#[derive(Debug)]
pub struct Table {
    files: FileSet,
    schema: SchemaRef,
}

impl Table {
    pub fn new(files: FileSet) -> Self {
        Self { schema: files.layout.schema(), files }
    }

    /// The table with [`ROW_ID`] as its last column.
    pub fn with_row_id(files: FileSet) -> Self {
        Self { schema: schema_of(&files, 0..=files.layout.columns.len()), files }
    }
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn statistics(&self) -> Option<Statistics> {
        let rows = self.files.files.iter().map(|file| file.live_rows()).sum::<Option<u64>>()?;
        Some(Statistics::new_unknown(&self.schema).with_num_rows(Precision::Exact(rows as usize)))
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> EngineResult<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let scan = Scan::new(self.files.clone(), columns);
        if let Some(counted) = scan.count_from_log()? {
            return Ok(counted);
        }
        let filter = pruning_filter(session, filters, &scan.schema)?;
        let limit = limit.filter(|_| filters.is_empty());
        let selection = scan.select(filter, limit).await?;
        Ok(Arc::new(ScanExec::new(scan.schema.clone(), selection, limit, session.config().target_partitions())))
    }
}

/// Some columns of a set of files.
#[derive(Debug)]
pub(super) struct Scan {
    files: FileSet,
    /// Indexes into the layout. The one past its end is [`ROW_ID`].
    columns: Vec<usize>,
    pub schema: SchemaRef,
}

/// What is left to read after pruning.
pub(super) struct Selection {
    pub groups: Vec<RowGroup>,
    files: usize,
    files_pruned: usize,
    groups_pruned: usize,
}

impl Scan {
    pub fn new(files: FileSet, columns: Vec<usize>) -> Arc<Self> {
        Arc::new(Self { schema: schema_of(&files, columns.iter().copied()), files, columns })
    }

    pub fn all_columns(files: FileSet) -> Arc<Self> {
        let columns = (0..files.layout.columns.len()).collect();
        Self::new(files, columns)
    }

    /// The row groups that may hold a row that passes `filter`, in file order, until they hold `limit` rows.
    pub async fn select(
        self: &Arc<Self>,
        filter: Option<Arc<dyn PhysicalExpr>>,
        limit: Option<usize>,
    ) -> Result<Selection> {
        let pruner = filter.and_then(|filter| Pruner::new(filter, &self.schema));
        let mut indexes: Vec<_> = (0..self.files.files.len()).collect();
        if let Some(pruner) = &pruner {
            retain_marked(&mut indexes, pruner.files(self));
        }
        keep_enough(&mut indexes, limit, |&index| self.files.files[index].live_rows().unwrap_or(0));

        let mut groups: Vec<_> = self.open(indexes).await?.into_iter().flat_map(OpenFile::into_row_groups).collect();
        let candidates = groups.len();
        if let Some(pruner) = &pruner {
            let marks = pruner.row_groups(&groups);
            retain_marked(&mut groups, marks);
        }
        keep_enough(&mut groups, limit, RowGroup::live_rows);

        let files = groups.chunk_by(RowGroup::shares_file).count();
        let (files_pruned, groups_pruned) = (self.files.files.len() - files, candidates - groups.len());
        Ok(Selection { groups, files, files_pruned, groups_pruned })
    }

    /// Opens the files at `indexes`, and returns them in that order.
    pub async fn open(self: &Arc<Self>, indexes: Vec<usize>) -> Result<Vec<OpenFile>> {
        let scan = self.clone();
        let opening = stream::iter(indexes).map(move |index| OpenFile::open(scan.clone(), index));
        opening.buffered(CONCURRENT_FOOTERS).boxed().try_collect().await
    }

    /// Every live row of `groups`, in order.
    pub fn read(&self, groups: Vec<RowGroup>) -> SendableRecordBatchStream {
        let mut sieve = Sieve::open(&self.schema);
        let stored = reader::read(groups, |_| true, BATCH_ROWS, None, Time::new()).map_err(DataFusionError::from);
        let batches = stored.try_filter_map(move |stored| ready(sieve.apply(stored)));
        make_cooperative(Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches)))
    }

    /// The column at a position of the output, unless that is [`ROW_ID`], and whether it partitions the table.
    fn column(&self, position: usize) -> Option<(&Column, bool)> {
        let (layout, index) = (&self.files.layout, self.columns.get(position)?);
        Some((layout.columns.get(*index)?, layout.partition_columns.contains(index)))
    }

    /// A scan of no columns, as for `count(*)`, opens no file if the log has every row count.
    fn count_from_log(&self) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let count = || self.files.files.iter().map(|file| file.live_rows()).sum::<Option<u64>>();
        let Some(rows) = self.columns.is_empty().then(count).flatten() else { return Ok(None) };
        let options = RecordBatchOptions::new().with_row_count(Some(rows as usize));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), Vec::new(), &options)?;
        let plan: Arc<dyn ExecutionPlan> = MemorySourceConfig::try_new_exec(&[vec![batch]], self.schema.clone(), None)?;
        Ok(Some(plan))
    }
}

fn schema_of(files: &FileSet, columns: impl Iterator<Item = usize>) -> SchemaRef {
    let fields = columns.map(|index| match files.layout.columns.get(index) {
        Some(column) => Field::new(&column.name, column.data_type.clone(), true),
        None => Field::new(ROW_ID, DataType::Int64, true),
    });
    Arc::new(Schema::new(fields.collect::<Fields>()))
}

/// The conjunction of those filters that can be evaluated on the scan's own columns.
fn pruning_filter(
    session: &dyn Session,
    filters: &[Expr],
    schema: &SchemaRef,
) -> Result<Option<Arc<dyn PhysicalExpr>>> {
    if filters.is_empty() {
        return Ok(None);
    }
    let schema = DFSchema::try_from(schema.clone())?;
    Ok(conjunction_opt(filters.iter().filter_map(|filter| session.create_physical_expr(filter.clone(), &schema).ok())))
}

fn retain_marked<T>(items: &mut Vec<T>, marks: Vec<bool>) {
    let mut marks = marks.into_iter();
    items.retain(|_| marks.next().unwrap_or(true));
}

/// Keeps the first items that together hold `limit` rows.
fn keep_enough<T>(items: &mut Vec<T>, limit: Option<usize>, rows: impl Fn(&T) -> u64) {
    let Some(limit) = limit else { return };
    let mut missing = limit as u64;
    items.retain(|item| {
        let needed = missing > 0;
        if needed {
            missing = missing.saturating_sub(rows(item));
        }
        needed
    });
}
