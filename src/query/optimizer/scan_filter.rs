//! Moves a filter into the scan below it, which can test packed columns and unpack only the rows that pass.
//!
//! It comes after the engine's own rules, which draw conclusions from a filter that they can see.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExec;

use crate::lake::ScanExec;

#[derive(Debug)]
pub struct FilterInScan;

impl PhysicalOptimizerRule for FilterInScan {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let merge = |node: Arc<dyn ExecutionPlan>| {
            let filter = node.downcast_ref::<FilterExec>();
            Ok(match filter.and_then(|filter| filter.input().downcast_ref::<ScanExec>()?.with_filter(filter)) {
                Some(scan) => Transformed::yes(Arc::new(scan) as Arc<dyn ExecutionPlan>),
                None => Transformed::no(node),
            })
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
