//! A query that is computed once however often it is read: a shared step, or a volatile WITH query.
//!
//! Rows stay in memory while the pool allows, and go to a scratch file after that.

use std::fmt;
use std::io::{BufReader, BufWriter};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::source_as_provider;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{StreamExt, TryStreamExt, stream};
use tempfile::NamedTempFile;
use tokio::sync::OnceCell;

use super::Engine;
use super::restraint::without_unused_text;
use crate::error::{Error, Result};

/// Past this a partition goes to disk, so that one shared step cannot crowd out the joins that read it.
const MEMORY_PER_PARTITION: usize = 128 << 20;

pub struct Spool {
    engine: Arc<Engine>,
    plan: LogicalPlan,
    schema: SchemaRef,
    partitions: OnceCell<Vec<Arc<dyn PartitionStream>>>,
}

impl Spool {
    pub fn new(engine: Arc<Engine>, plan: LogicalPlan) -> Self {
        let fields = plan.schema().fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        Self { engine, plan, schema, partitions: OnceCell::new() }
    }

    /// The query behind the node, if that scans a spool. Their columns match by position.
    pub fn behind(node: &LogicalPlan) -> Option<LogicalPlan> {
        let LogicalPlan::TableScan(scan) = node else { return None };
        Some(source_as_provider(&scan.source).ok()?.downcast_ref::<Self>()?.plan.clone())
    }

    /// Computes the rows unless that is done. Gives the number of rows read if this call did the work.
    pub async fn fill(&self) -> Result<Option<u64>> {
        let mut executed = None;
        let compute = async {
            let plan = executed.insert(self.engine.compile(&self.plan).await?).clone();
            let mut tasks = tokio::task::JoinSet::new();
            for rows in self.engine.partitions(plan)? {
                tasks.spawn(Partition::store(self.engine.clone(), self.schema.clone(), rows));
            }
            let mut partitions: Vec<Arc<dyn PartitionStream>> = Vec::new();
            while let Some(partition) = tasks.join_next().await {
                partitions.push(Arc::new(partition??));
            }
            Ok::<_, Error>(partitions)
        };
        self.partitions.get_or_try_init(|| compute).await?;
        Ok(executed.map(|plan| super::rows_read(&plan) as u64))
    }
}

impl fmt::Debug for Spool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Spool")
    }
}

#[async_trait]
impl TableProvider for Spool {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        self.fill().await?;
        let partitions = self.partitions.get().cloned().unwrap_or_default();
        Ok(Arc::new(StreamingTableExec::try_new(self.schema(), partitions, projection, [], false, limit)?))
    }
}

#[derive(Debug)]
struct Partition {
    schema: SchemaRef,
    first_rows: Vec<RecordBatch>,
    later_rows: Option<NamedTempFile>,
    _memory: MemoryReservation,
}

impl Partition {
    async fn store(engine: Arc<Engine>, schema: SchemaRef, mut rows: SendableRecordBatchStream) -> Result<Self> {
        let memory = MemoryConsumer::new("shared step").register(engine.task_context().memory_pool());
        let mut first_rows = Vec::new();
        let mut overflow = None;
        while let Some(batch) = rows.try_next().await? {
            let batch = RecordBatch::try_new(schema.clone(), batch.columns().to_vec())?;
            if overflow.is_none() {
                if memory.size() < MEMORY_PER_PARTITION && memory.try_grow(batch.get_array_memory_size()).is_ok() {
                    first_rows.push(batch);
                    continue;
                }
                let file = NamedTempFile::new_in(engine.lake.scratch_dir())?;
                overflow = Some((StreamWriter::try_new(BufWriter::new(file.reopen()?), &schema)?, file));
            }
            if let Some((writer, _)) = &mut overflow {
                writer.write(&without_unused_text(batch)?)?;
            }
        }
        let later_rows = overflow.map(|(mut writer, file)| writer.finish().map(|()| file)).transpose()?;
        Ok(Self { schema, first_rows, later_rows, _memory: memory })
    }
}

impl PartitionStream for Partition {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let open = |file: &NamedTempFile| StreamReader::try_new(BufReader::new(file.reopen()?), None);
        let later = match self.later_rows.as_ref().map(open) {
            Some(Ok(reader)) => stream::iter(reader).boxed(),
            Some(Err(error)) => stream::iter([Err(error)]).boxed(),
            None => stream::empty().boxed(),
        };
        let rows = stream::iter(self.first_rows.clone()).map(Ok).chain(later).err_into();
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), rows))
    }
}
