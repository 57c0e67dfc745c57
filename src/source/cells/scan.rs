//! The plan node that reads the files. Each partition reads one contiguous run of pieces, in order.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringViewArray};
use arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DFSchema, Statistics};
use datafusion::error::{DataFusionError, Result as EngineResult};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, ReplaceChildrenOptions,
    SendableRecordBatchStream, StatisticsArgs,
};
use futures::{TryStreamExt, stream};

use super::cache::Cache;
use super::columns::{Column, Origin};
use super::evidence::Reading;
use super::format::Hold;
use super::reader::{Reader, Task};
use super::survey::{PIECE_BYTES, Piece, Survey};
use crate::source::PART;
use crate::types::TEXT;

/// Opening a file takes about as long as reading so much of it.
const OPENING_BYTES: u64 = 16 << 10;

#[derive(Clone)]
pub struct FileTable {
    path: Arc<str>,
    schema: SchemaRef,
    pub columns: Arc<[Column]>,
    pub files: Arc<[Arc<Survey>]>,
    /// The places in `files` of those that no filter has ruled out.
    wanted: Arc<[usize]>,
    _holds: Arc<[Hold]>,
    pub cache: Arc<Cache>,
    pub fingerprint: Arc<str>,
}

impl FileTable {
    pub fn new(
        path: &str,
        columns: Vec<Column>,
        files: Vec<Arc<Survey>>,
        holds: Vec<Hold>,
        cache: Arc<Cache>,
        fingerprint: &str,
    ) -> Self {
        Self {
            path: path.into(),
            schema: schema_of(&columns),
            columns: columns.into(),
            wanted: (0..files.len()).collect(),
            files: files.into(),
            _holds: holds.into(),
            cache,
            fingerprint: fingerprint.into(),
        }
    }

    pub fn readings(&self) -> Vec<Reading> {
        let reading =
            |column: &Column| if let Origin::Field(reading, _) = column.origin { Some(reading) } else { None };
        self.columns.iter().filter_map(reading).collect()
    }

    /// Only the files at `places`, with each one's name as a last column.
    pub fn some_files(&self, places: &[usize]) -> Self {
        let names = StringViewArray::from_iter_values(self.files.iter().map(|survey| &survey.file.input.name));
        let origin = Origin::Constant(Arc::new(names));
        let name = Column { name: PART.into(), data_type: TEXT, max_length: None, origin, doubt: None };
        let columns: Arc<[Column]> = self.columns.iter().cloned().chain([name]).collect();
        Self { schema: schema_of(&columns), columns, wanted: places.into(), ..self.clone() }
    }

    fn surveys(&self) -> impl Iterator<Item = &Arc<Survey>> {
        self.wanted.iter().map(|&file| &self.files[file])
    }

    /// A row for each file with the columns that `filter` reads, if all of them come from the files' paths.
    fn paths_for(&self, filter: &Expr) -> Option<RecordBatch> {
        let read = filter.column_refs();
        let constants = self.columns.iter().filter_map(|column| match &column.origin {
            Origin::Constant(values) if read.iter().any(|read| read.name == column.name) => {
                Some((column.name.as_str(), Arc::clone(values)))
            }
            _ => None,
        });
        let paths = RecordBatch::try_from_iter(constants).ok()?;
        (paths.num_columns() == read.len() && !filter.is_volatile()).then_some(paths)
    }

    /// The files that pass. A filter that fails is applied to the rows again, and reports its error there.
    fn files_passing(&self, filter: &Expr, state: &dyn Session) -> Option<Arc<[usize]>> {
        let paths = self.paths_for(filter)?;
        let test = state.create_physical_expr(filter.clone(), &DFSchema::try_from(paths.schema()).ok()?).ok()?;
        let verdicts = test.evaluate(&paths).ok()?.into_array(paths.num_rows()).ok()?;
        let verdicts: Vec<Option<bool>> = verdicts.as_boolean_opt()?.iter().collect();
        Some(self.wanted.iter().copied().filter(|&file| verdicts[file] == Some(true)).collect())
    }

    /// Deals the pieces into at most `wanted` runs of like size. What is under one piece in all stays together.
    fn partition(&self, wanted: usize) -> Vec<Vec<Task>> {
        let mut tasks: Vec<(Task, u64)> = Vec::new();
        for (&file, survey) in self.wanted.iter().zip(self.surveys()) {
            let pieces = survey.pieces.clone().unwrap_or_else(|| {
                survey.file.stretches().into_iter().map(|stretch| Piece { stretch, rows_before: 0 }).collect()
            });
            for piece in pieces.into_iter().filter(|piece| !piece.stretch.is_empty()) {
                let bytes = (piece.stretch.end - piece.stretch.start).min(survey.bytes()) + OPENING_BYTES;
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
        let rows = self.surveys().map(|survey| survey.rows()).sum::<u64>() as usize;
        let bytes = self.surveys().map(|survey| survey.bytes()).sum::<u64>() as usize;
        let is_exact = self.surveys().all(|survey| survey.pieces.is_some());
        Statistics::new_unknown(schema)
            .with_num_rows(if is_exact { Precision::Exact(rows) } else { Precision::Inexact(rows) })
            .with_total_byte_size(Precision::Inexact(bytes / self.columns.len() * schema.fields().len()))
    }
}

fn schema_of(columns: &[Column]) -> SchemaRef {
    let fields = columns.iter().map(|column| Field::new(&column.name, column.data_type.clone(), true));
    Arc::new(Schema::new(fields.collect::<Fields>()))
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn statistics(&self) -> Option<Statistics> {
        Some(self.estimate(&self.schema))
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> EngineResult<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match self.paths_for(filter) {
            Some(_) => TableProviderFilterPushDown::Inexact,
            None => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let projection: Vec<usize> = projection.cloned().unwrap_or_else(|| (0..self.columns.len()).collect());
        let mut table = self.clone();
        for filter in filters {
            if let Some(passing) = table.files_passing(filter, state) {
                table.wanted = passing;
            }
        }
        // A limit asks for a look at the first rows.
        let partitions = table.partition(if limit.is_some() { 1 } else { state.config().target_partitions() });
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(self.schema.project(&projection)?)),
            Partitioning::UnknownPartitioning(partitions.len()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Ok(Arc::new(FileScan {
            table,
            projection,
            limit,
            partitions,
            properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)),
            metrics: ExecutionPlanMetricsSet::new(),
        }))
    }
}

impl fmt::Debug for FileTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "path={}, files={}", self.path, self.wanted.len())
    }
}

#[derive(Debug)]
struct FileScan {
    table: FileTable,
    projection: Vec<usize>,
    limit: Option<usize>,
    partitions: Vec<Vec<Task>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ExecutionPlan for FileScan {
    fn name(&self) -> &str {
        "FileScan"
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
        let (tasks, metrics) = (self.partitions[partition].clone(), BaselineMetrics::new(&self.metrics, partition));
        let reader =
            Reader::new(self.table.clone(), self.projection.clone(), self.schema(), self.limit, tasks, metrics);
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

impl DisplayAs for FileScan {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "FileScan: {:?}, partitions={}", self.table, self.partitions.len())?;
        self.limit.map_or(Ok(()), |limit| write!(f, ", limit={limit}"))
    }
}
