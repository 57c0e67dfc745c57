//! Moves a filter into the scan below it, which can test packed columns and unpack only the rows that pass.
//!
//! It comes after the engine's own rules, which draw conclusions from a filter that they can see.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, Partitioning};

use crate::lake::ScanExec;

#[derive(Debug)]
pub struct FilterInScan;

impl PhysicalOptimizerRule for FilterInScan {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let merge = |node: Arc<dyn ExecutionPlan>| {
            let scan = node.downcast_ref::<FilterExec>().map(merged).transpose()?.flatten();
            Ok(scan.map_or_else(|| Transformed::no(node), Transformed::yes))
        };
        Ok(plan.transform_up(merge)?.data)
    }

    fn name(&self) -> &str {
        "filter_in_scan"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// A scan with fewer partitions than there are cores has its batches dealt out before the filter. They are dealt after.
fn merged(filter: &FilterExec) -> Result<Option<Arc<dyn ExecutionPlan>>> {
    let dealer = filter.input().downcast_ref::<RepartitionExec>();
    let dealer = dealer.filter(|dealer| matches!(dealer.partitioning(), Partitioning::RoundRobinBatch(_)));
    let scan = dealer.map_or(filter.input(), RepartitionExec::input).downcast_ref::<ScanExec>();
    let Some(scan) = scan.and_then(|scan| scan.with_filter(filter)) else { return Ok(None) };
    let scan: Arc<dyn ExecutionPlan> = Arc::new(scan);
    match dealer {
        Some(_) => replace_children_if_necessary(filter.input().clone(), vec![scan]).map(Some),
        None => Ok(Some(scan)),
    }
}
