//! Notes the keys of a join's build side as its rows pass, and publishes them after the last.
//!
//! It starts its input only when asked for rows, which is after the joins above have published their own keys.

use std::fmt;
use std::sync::Arc;
use std::task::{Poll, ready};

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use parking_lot::Mutex;

use crate::lake::KeyFilter;

/// The keys are held outside the memory pool, so a larger build side publishes none.
const MAX_KEYS: usize = 2 << 20;

#[derive(Clone, Debug)]
pub struct CollectKeysExec {
    input: Arc<dyn ExecutionPlan>,
    /// Each key column, and where its values go.
    sources: Vec<(usize, Arc<KeyFilter>)>,
    finished: Arc<Mutex<Finished>>,
}

#[derive(Debug, Default)]
struct Finished {
    partitions: Vec<usize>,
    keys: Vec<Vec<i64>>,
}

impl CollectKeysExec {
    pub fn over(input: Arc<dyn ExecutionPlan>, sources: Vec<(usize, Arc<KeyFilter>)>) -> Arc<dyn ExecutionPlan> {
        Arc::new(Self { input, sources, finished: Arc::default() })
    }

    fn finish(&self, partition: usize, keys: Vec<Vec<i64>>) {
        let mut finished = self.finished.lock();
        if finished.partitions.contains(&partition) {
            return;
        }
        finished.partitions.push(partition);
        if finished.keys.is_empty() {
            finished.keys = keys;
        } else {
            finished.keys.iter_mut().zip(keys).for_each(|(all, more)| all.extend(more));
        }
        if finished.partitions.len() == self.partitions() {
            let keys = std::mem::take(&mut finished.keys);
            self.sources.iter().zip(keys).for_each(|((_, filter), keys)| filter.publish(&keys));
        }
    }

    fn partitions(&self) -> usize {
        self.input.output_partitioning().partition_count()
    }
}

impl DisplayAs for CollectKeysExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let schema = self.schema();
        let keys = self.sources.iter().map(|(column, _)| schema.field(*column).name()).join(", ");
        write!(f, "{}: keys=[{keys}]", self.name())
    }
}

impl ExecutionPlan for CollectKeysExec {
    fn name(&self) -> &str {
        "CollectKeysExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::over(inputs.swap_remove(0), self.sources.clone()))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (node, input) = (self.clone(), self.input.clone());
        let mut batches = stream::once(async move { input.execute(partition, context) }).try_flatten().boxed();
        let (mut keys, mut rows) = (Some(vec![Vec::new(); self.sources.len()]), 0);
        let batches = stream::poll_fn(move |waker| {
            let next = ready!(batches.poll_next_unpin(waker));
            match &next {
                Some(Ok(batch)) if rows + batch.num_rows() <= MAX_KEYS / node.partitions() => {
                    rows += batch.num_rows();
                    for (keys, (column, _)) in keys.iter_mut().flatten().zip(&node.sources) {
                        KeyFilter::gather(keys, batch.column(*column));
                    }
                }
                Some(_) => keys = None,
                None => keys.take().into_iter().for_each(|keys| node.finish(partition, keys)),
            }
            Poll::Ready(next)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
