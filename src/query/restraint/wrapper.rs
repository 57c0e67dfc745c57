//! Plan nodes that change how an operator is run, and not which rows it gives.

use std::collections::HashMap;
use std::fmt::{self, Debug};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{Stream, stream};
use parking_lot::Mutex;

use crate::error::Error;

pub type Plan = Arc<dyn ExecutionPlan>;

pub trait Runner: Send + Sync + 'static {
    const NAME: &'static str;

    /// A copy for another execution.
    fn renewed(&self) -> Self;

    fn run(&self, plan: &Plan, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream>;

    fn metrics(&self) -> Option<MetricsSet> {
        None
    }
}

pub fn wrap(input: Plan, runner: impl Runner) -> Plan {
    Arc::new(Wrapper { input, runner })
}

pub fn rows(
    schema: SchemaRef,
    batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
) -> SendableRecordBatchStream {
    Box::pin(RecordBatchStreamAdapter::new(schema, batches))
}

pub fn held_rows(schema: SchemaRef, batches: Vec<RecordBatch>) -> SendableRecordBatchStream {
    rows(schema, stream::iter(batches.into_iter().map(Ok)))
}

/// Stands in for `plan`, and gives these rows for these of its partitions.
pub fn stand_in(plan: &Plan, partitions: impl IntoIterator<Item = (usize, SendableRecordBatchStream)>) -> Plan {
    wrap(plan.clone(), Given(Mutex::new(partitions.into_iter().collect())))
}

struct Given(Mutex<HashMap<usize, SendableRecordBatchStream>>);

impl Runner for Given {
    const NAME: &'static str = "GivenExec";

    fn renewed(&self) -> Self {
        Self(Mutex::default())
    }

    fn run(&self, _: &Plan, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.0.lock().remove(&partition).ok_or_else(|| ran_twice(partition).into())
    }
}

pub fn ran_twice(partition: usize) -> Error {
    Error::internal(format_args!("partition {partition} of a plan was run twice"))
}

struct Wrapper<R> {
    input: Plan,
    runner: R,
}

impl<R: Runner> Debug for Wrapper<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(R::NAME).field(&self.input).finish()
    }
}

impl<R: Runner> DisplayAs for Wrapper<R> {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(R::NAME)
    }
}

impl<R: Runner> ExecutionPlan for Wrapper<R> {
    fn name(&self) -> &str {
        R::NAME
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Plan>) -> Result<Plan> {
        Ok(wrap(inputs.swap_remove(0), self.runner.renewed()))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.runner.run(&self.input, partition, context)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.runner.metrics()
    }
}
