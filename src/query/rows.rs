//! A bound query, and the ways to make one from rows that exist already.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::EmptyRecordBatchStream;
use datafusion::physical_plan::streaming::PartitionStream;
use parking_lot::Mutex;

use super::{Engine, Spool, plan};
use crate::error::Result;
use crate::lake::{FileSet, Table};

/// A plan, and the names and types that users see for its columns.
#[derive(Clone)]
pub struct Query {
    pub plan: LogicalPlan,
    pub schema: SchemaRef,
}

impl Query {
    /// The given columns of these files.
    pub fn stored(files: FileSet, columns: &[usize]) -> Result<Self> {
        let schema = Arc::new(files.layout.schema().project(columns)?);
        let scan = plan::scan("stored".into(), Arc::new(Table::new(files)))?;
        let all = scan.schema().columns();
        Ok(Self { plan: plan::project(scan, columns.iter().map(|&index| Expr::Column(all[index].clone())))?, schema })
    }

    /// Rows that arrive once, as in COPY, in a stream for each partition.
    pub fn streamed(schema: SchemaRef, streams: Vec<SendableRecordBatchStream>) -> Result<Self> {
        let partition = |rows| Arc::new(Arriving { schema: schema.clone(), rows: Mutex::new(Some(rows)) }) as _;
        let table = StreamingTable::try_new(schema.clone(), streams.into_iter().map(partition).collect())?;
        Ok(Self { plan: plan::scan("copy".into(), Arc::new(table))?, schema })
    }

    /// The same rows, computed once for any number of readers.
    pub fn shared(self, engine: &Arc<Engine>) -> Result<(Self, Arc<Spool>)> {
        let spool = Arc::new(Spool::new(engine.clone(), self.plan));
        Ok((Self { plan: plan::scan("shared".into(), spool.clone())?, schema: self.schema }, spool))
    }

    pub fn column_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.schema.fields().iter().map(|field| field.name().as_str())
    }
}

struct Arriving {
    schema: SchemaRef,
    rows: Mutex<Option<SendableRecordBatchStream>>,
}

impl fmt::Debug for Arriving {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Arriving")
    }
}

impl PartitionStream for Arriving {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        self.rows.lock().take().unwrap_or_else(|| Box::pin(EmptyRecordBatchStream::new(self.schema.clone())))
    }
}
