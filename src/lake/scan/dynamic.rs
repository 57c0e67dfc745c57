//! Filters that take shape while a query runs: the keys of a join's other side, or the threshold of a top-k.
//!
//! The operator that made a filter enforces it anyway, so the scan applies one only where that saves work.

use std::slice;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::conjunction;
use datafusion::physical_expr_common::physical_expr::snapshot_generation;
use datafusion::physical_plan::metrics::Count;

use super::open::RowGroup;
use super::prune::Pruner;

/// A filter pays for itself if at most one row in this many passes.
const WORTHWHILE: usize = 3;
/// How many batches a filter that did not pay sits out before it is tried again.
const REST_BATCHES: u32 = 24;

/// A join's filter compares floats and nested values by their bits, which the join itself does not.
pub(super) fn is_trustworthy(filter: &Arc<dyn PhysicalExpr>, schema: &Schema) -> bool {
    let compares_by_bits =
        |part: &Arc<dyn PhysicalExpr>| part.data_type(schema).map(|t| t.is_floating() || t.is_nested());
    !filter.exists(compares_by_bits).unwrap_or(true)
}

/// Tells whether a row group may hold a row that passes the filters as they stand when it is asked.
pub(super) fn row_group_test(
    filters: &[Arc<dyn PhysicalExpr>],
    schema: SchemaRef,
    pruned: Count,
) -> impl FnMut(&RowGroup) -> bool + Send + use<> {
    let filter = conjunction(filters.iter().cloned());
    let (mut generation, mut pruner) = (0, None);
    move |group: &RowGroup| {
        let current = snapshot_generation(&filter);
        if current != generation {
            (generation, pruner) = (current, Pruner::new(filter.clone(), &schema));
        }
        let wanted = pruner.as_ref().is_none_or(|pruner: &Pruner| pruner.row_groups(slice::from_ref(group))[0]);
        pruned.add(usize::from(!wanted));
        wanted
    }
}

/// Drops rows with those filters that prove selective.
pub(super) struct Sieve {
    /// Each filter, and the number of batches that it still sits out.
    filters: Vec<(Arc<dyn PhysicalExpr>, u32)>,
}

impl Sieve {
    pub fn new(filters: &[Arc<dyn PhysicalExpr>]) -> Self {
        Self { filters: filters.iter().map(|filter| (filter.clone(), 0)).collect() }
    }

    pub fn apply(&mut self, mut batch: RecordBatch) -> Result<RecordBatch> {
        for (filter, rest) in &mut self.filters {
            if batch.num_rows() == 0 {
                break;
            }
            if *rest > 0 {
                *rest -= 1;
                continue;
            }
            match evaluate(filter.as_ref(), &batch) {
                Some(passes) if passes.true_count() * WORTHWHILE <= batch.num_rows() => {
                    batch = filter_record_batch(&batch, &passes)?;
                }
                _ => *rest = REST_BATCHES,
            }
        }
        Ok(batch)
    }
}

/// A failure is not the query's: a join key may be undefined on a row that a filter above will remove.
fn evaluate(filter: &dyn PhysicalExpr, batch: &RecordBatch) -> Option<BooleanArray> {
    filter.evaluate(batch).ok()?.into_array(batch.num_rows()).ok()?.as_boolean_opt().cloned()
}
