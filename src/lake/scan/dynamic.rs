//! Filters that take shape while a query runs: the keys of a join's other side, or the threshold of a top-k.
//!
//! The operator that made a filter enforces it anyway, so the scan applies one only where that saves work.

use std::slice;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::tree_node::TreeNode;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::conjunction;
use datafusion::physical_expr_common::physical_expr::snapshot_generation;
use datafusion::physical_plan::metrics::Count;

use super::open::RowGroup;
use super::prune::{Pruner, value_range};
use super::sieve::{Filters, JoinKeys};
use super::whole::number;

/// A join's filter compares floats and nested values by their bits, which the join itself does not.
pub(super) fn is_trustworthy(filter: &Arc<dyn PhysicalExpr>, schema: &Schema) -> bool {
    let compares_by_bits =
        |part: &Arc<dyn PhysicalExpr>| part.data_type(schema).map(|t| t.is_floating() || t.is_nested());
    !filter.exists(compares_by_bits).unwrap_or(true)
}

/// Tells whether a row group may hold a row that passes the filters as they stand when it is asked.
pub(super) fn row_group_test(
    filters: &Filters,
    schema: SchemaRef,
    pruned: Count,
) -> impl FnMut(&RowGroup) -> bool + Send + use<> {
    let (filter, keys) = (conjunction(filters.dynamic.iter().cloned()), filters.keys.clone());
    let (mut generation, mut pruner) = (0, None);
    move |group: &RowGroup| {
        let current = snapshot_generation(&filter);
        if current != generation {
            (generation, pruner) = (current, Pruner::new(filter.clone(), &schema));
        }
        let wanted = keys.iter().all(|keys| may_hold_key(group, keys))
            && pruner.as_ref().is_none_or(|pruner: &Pruner| pruner.row_groups(slice::from_ref(group))[0]);
        pruned.add(usize::from(!wanted));
        wanted
    }
}

fn may_hold_key(group: &RowGroup, keys: &JoinKeys) -> bool {
    let overlaps = || {
        let set = keys.filter.keys(keys.whole_groups)?;
        let (min, max) = value_range(slice::from_ref(group), keys.column)?;
        Some(set.overlaps(number(&min)?.try_into().ok()?, number(&max)?.try_into().ok()?))
    };
    overlaps().unwrap_or(true)
}
