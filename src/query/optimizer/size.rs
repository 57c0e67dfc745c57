//! Tells a plan that is quickest on one core: tasks and repartitioning would cost it more than its rows do.

use std::sync::LazyLock;

use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::LogicalPlan;

/// Tests set it to 0, so that their small tables get the plans that large ones would.
static FEW_ROWS: LazyLock<usize> =
    LazyLock::new(|| std::env::var("LAKEWIRE_SERIAL_ROWS").ok().and_then(|rows| rows.parse().ok()).unwrap_or(32 << 10));

pub fn reads_little(plan: &LogicalPlan) -> bool {
    let mut rows = 0usize;
    let walked = plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            rows = rows.saturating_add(row_count(source_as_provider(&scan.source)?.as_ref()).unwrap_or(usize::MAX));
        }
        Ok(if rows > *FEW_ROWS { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    walked.is_ok() && rows <= *FEW_ROWS
}

pub(super) fn row_count(table: &dyn TableProvider) -> Option<usize> {
    match table.downcast_ref::<MemTable>() {
        Some(table) => {
            let partitions = table.batches.iter().map(|partition| partition.try_read().ok());
            partitions.map(|batches| Some(batches?.iter().map(|batch| batch.num_rows()).sum::<usize>())).sum()
        }
        None => table.statistics()?.num_rows.get_value().copied(),
    }
}
