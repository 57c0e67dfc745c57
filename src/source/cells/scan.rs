//! The plan node that reads CSV files. Each partition reads one contiguous run of pieces, in order.
//!
//! A file that was only sampled is read on trust: that its types hold, and that its lines are its rows.
//! Anything else fails the scan with [`Error::replan`], and the next plan rests on a whole pass.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{ScalarValue, Statistics};
use datafusion::error::{DataFusionError, Result as EngineResult};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, ReplaceChildrenOptions,
    SendableRecordBatchStream, StatisticsArgs,
};
use futures::{TryStreamExt, stream};

use super::blocks::{Block, Blocks};
use super::columns::{Column, Origin};
use super::convert::{Wanted, convert};
use super::input::Fault;
use super::survey::{Cache, PIECE_BYTES, Piece, Survey};
use crate::error::{Error, Result, SqlState};

#[derive(Clone)]
pub struct CsvTable {
    path: Arc<str>,
    schema: SchemaRef,
    columns: Arc<[Column]>,
    files: Arc<[Arc<Survey>]>,
    cache: Arc<Cache>,
    fingerprint: Arc<str>,
}

/// A piece of the file at some index.
type Task = (usize, Piece);

impl CsvTable {
    pub fn new(
        path: &str,
        columns: Vec<Column>,
        files: Vec<Arc<Survey>>,
        cache: Arc<Cache>,
        fingerprint: &str,
    ) -> Self {
        let fields: Fields =
            columns.iter().map(|column| Field::new(&column.name, column.data_type.clone(), true)).collect();
        let schema = Arc::new(Schema::new(fields));
        Self {
            path: path.into(),
            schema,
            columns: columns.into(),
            files: files.into(),
            cache,
            fingerprint: fingerprint.into(),
        }
    }

    /// Deals the pieces into at most `wanted` runs of like size. What is under one piece in all stays together.
    fn partition(&self, wanted: usize) -> Vec<Vec<Task>> {
        let mut tasks: Vec<(Task, u64)> = Vec::new();
        for (file, survey) in self.files.iter().enumerate() {
            let pieces = survey.pieces.clone().unwrap_or_else(|| {
                survey.file.stretches().into_iter().map(|stretch| Piece { stretch, rows_before: 0 }).collect()
            });
            for piece in pieces.into_iter().filter(|piece| !piece.stretch.is_empty()) {
                let bytes = (piece.stretch.end - piece.stretch.start).min(survey.bytes());
                tasks.push(((file, piece), bytes));
            }
        }
        let total: u64 = tasks.iter().map(|(_, bytes)| bytes).sum();
        let count = total.div_ceil(PIECE_BYTES).clamp(1, wanted.max(1) as u64);
        let mut partitions = vec![Vec::new(); count as usize];
        let mut before = 0_u64;
        for (task, bytes) in tasks {
            partitions[((before + bytes / 2) * count / (total + 1)) as usize].push(task);
            before += bytes;
        }
        partitions
    }

    fn estimate(&self, schema: &Schema) -> Statistics {
        let rows = self.files.iter().map(|survey| survey.rows()).sum::<u64>() as usize;
        let bytes = self.files.iter().map(|survey| survey.bytes()).sum::<u64>() as usize;
        let is_exact = self.files.iter().all(|survey| survey.pieces.is_some());
        Statistics::new_unknown(schema)
            .with_num_rows(if is_exact { Precision::Exact(rows) } else { Precision::Inexact(rows) })
            .with_total_byte_size(Precision::Inexact(bytes / self.columns.len() * schema.fields().len()))
    }
}

#[async_trait]
impl TableProvider for CsvTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn statistics(&self) -> Option<Statistics> {
        Some(self.estimate(&self.schema))
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let projection: Vec<usize> = projection.cloned().unwrap_or_else(|| (0..self.columns.len()).collect());
        // A limit asks for a look at the first rows.
        let partitions = self.partition(if limit.is_some() { 1 } else { state.config().target_partitions() });
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(self.schema.project(&projection)?)),
            Partitioning::UnknownPartitioning(partitions.len()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Ok(Arc::new(CsvScan {
            table: self.clone(),
            projection,
            limit,
            partitions,
            properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)),
            metrics: ExecutionPlanMetricsSet::new(),
        }))
    }
}

impl fmt::Debug for CsvTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "path={}, files={}", self.path, self.files.len())
    }
}

#[derive(Debug)]
struct CsvScan {
    table: CsvTable,
    projection: Vec<usize>,
    limit: Option<usize>,
    partitions: Vec<Vec<Task>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ExecutionPlan for CsvScan {
    fn name(&self) -> &str {
        "CsvScan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> EngineResult<TreeNodeRecursion>,
    ) -> EngineResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn replace_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
        _: ReplaceChildrenOptions,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> EngineResult<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> EngineResult<SendableRecordBatchStream> {
        let reader = Reader {
            table: self.table.clone(),
            projection: self.projection.clone(),
            schema: self.schema(),
            rows_left: self.limit.unwrap_or(usize::MAX),
            tasks: self.partitions[partition].clone().into_iter(),
            metrics: BaselineMetrics::new(&self.metrics, partition),
            file: 0,
            blocks: None,
            rows_before: 0,
        };
        let batches = stream::try_unfold(reader, Reader::advance).map_err(DataFusionError::from);
        Ok(Box::pin(cooperative(RecordBatchStreamAdapter::new(self.schema(), Box::pin(batches)))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], args: &StatisticsArgs) -> EngineResult<Arc<Statistics>> {
        let mut statistics = self.table.estimate(&self.schema());
        statistics.num_rows = statistics.num_rows.map(|rows| rows.min(self.limit.unwrap_or(usize::MAX)));
        let count = self.partitions.len();
        if args.partition().is_some() && count > 1 {
            statistics.num_rows = statistics.num_rows.map(|rows| rows / count).to_inexact();
            statistics.total_byte_size = statistics.total_byte_size.map(|bytes| bytes / count);
        }
        Ok(Arc::new(statistics))
    }
}

impl DisplayAs for CsvScan {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "CsvScan: {:?}, partitions={}", self.table, self.partitions.len())?;
        self.limit.map_or(Ok(()), |limit| write!(f, ", limit={limit}"))
    }
}

/// The work of one partition.
struct Reader {
    table: CsvTable,
    projection: Vec<usize>,
    schema: SchemaRef,
    rows_left: usize,
    tasks: std::vec::IntoIter<Task>,
    metrics: BaselineMetrics,
    file: usize,
    blocks: Option<Blocks>,
    /// The rows of `file` that come before the next block.
    rows_before: u64,
}

impl Reader {
    /// Reads and converts a block on one blocking thread, so that it stays in one core's cache.
    async fn advance(mut self) -> Result<Option<(RecordBatch, Self)>> {
        tokio::task::spawn_blocking(move || {
            let compute = self.metrics.elapsed_compute().clone();
            let _timer = compute.timer();
            match self.next_batch() {
                Ok(batch) => Ok(batch.map(|batch| (batch.record_output(&self.metrics), self))),
                Err(fault) => Err(self.failure(fault)),
            }
        })
        .await?
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>, Fault> {
        while self.rows_left > 0 {
            match self.blocks.as_mut().map(Blocks::next_block).transpose()?.flatten() {
                Some(block) if block.is_irregular() && self.survey().pieces.is_none() => {
                    let message = "it has short rows, or line breaks or quotes inside fields, after its first rows";
                    return Err(Error::new(SqlState::BAD_COPY_FILE_FORMAT, message).into());
                }
                Some(block) if block.rows == 0 => {}
                Some(block) => return self.batch(block).map(Some),
                None => {
                    let Some((file, Piece { stretch, rows_before })) = self.tasks.next() else { break };
                    (self.file, self.rows_before) = (file, rows_before);
                    let survey = self.survey();
                    let open = if survey.pieces.is_some() { Blocks::new } else { Blocks::from_next_line };
                    self.blocks = Some(open(&survey.file.input, &survey.file.head, stretch)?);
                }
            }
        }
        Ok(None)
    }

    fn batch(&mut self, mut block: Block) -> Result<RecordBatch, Fault> {
        block.rows = block.rows.min(self.rows_left);
        let columns: Vec<&Column> = self.projection.iter().map(|&index| &self.table.columns[index]).collect();
        let wanted: Vec<Wanted> = (columns.iter())
            .filter_map(|&column| match &column.origin {
                Origin::Field(reading, positions) => {
                    Some(Wanted { column, reading: *reading, position: positions[self.file]? })
                }
                _ => None,
            })
            .collect();
        let mut converted = convert(&block, &wanted, &self.survey().file.settings)?.into_iter();

        let first = self.rows_before as i64 + 1;
        let mut arrays: Vec<ArrayRef> = Vec::with_capacity(columns.len());
        for column in columns {
            match &column.origin {
                Origin::Field(_, positions) if positions[self.file].is_some() => arrays.extend(converted.next()),
                Origin::Field(..) => arrays.push(new_null_array(&column.data_type, block.rows)),
                Origin::Constant(values) => {
                    let value = ScalarValue::try_from_array(values, self.file);
                    arrays.push(value.and_then(|value| value.to_array_of_size(block.rows)).map_err(Error::from)?);
                }
                Origin::RowNumber => {
                    arrays.push(Arc::new(Int64Array::from_iter_values(first..first + block.rows as i64)));
                }
            }
        }
        self.rows_left -= block.rows;
        self.rows_before += block.rows as u64;
        let options = RecordBatchOptions::new().with_row_count(Some(block.rows));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.schema), arrays, &options).map_err(Error::from)?)
    }

    fn survey(&self) -> &Survey {
        &self.table.files[self.file]
    }

    fn failure(&self, fault: Fault) -> Error {
        let input = &self.survey().file.input;
        if self.table.files.iter().all(|survey| survey.pieces.is_some()) {
            return input.explain(fault);
        }
        // If the fault is real, the next attempt reports it with its line.
        self.table.cache.note_failure(&self.table.fingerprint);
        input.explain(fault.error.into()).hint("Run the statement again, and the whole file will be examined.").replan()
    }
}
