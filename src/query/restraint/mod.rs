//! Keeps one query from taking the server's memory or its cores.
//!
//! `pool` shares out memory. The last rule of the optimizer wraps the operators that would not keep to it (`join`,
//! `window`), and puts a `gate` wherever rows enter a plan or multiply. Gates are where a query waits its `turn`.

mod buckets;
mod gate;
mod join;
mod pool;
mod turn;
mod window;
mod wrapper;

use std::path::PathBuf;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::windows::WindowAggExec;

pub use self::buckets::without_unused_text;
use self::gate::Gate;
use self::join::SpillingJoin;
pub use self::pool::Pool;
pub use self::turn::{Queue, as_refresh};
use self::window::PiecewiseWindow;
use self::wrapper::wrap;

#[derive(Clone, Debug)]
pub struct Restrain {
    pub queue: Arc<Queue>,
    pub scratch: PathBuf,
    /// What one partition of a join or a window works on at a time, once its input does not fit.
    pub piece_bytes: usize,
    /// Such a plan can only grow heavy by multiplying its rows, so the rest of it is left as it is.
    pub reads_little: bool,
}

impl PhysicalOptimizerRule for Restrain {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let turn = Arc::new(self.queue.turn());
        let restrain = |mut node: Arc<dyn ExecutionPlan>| -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
            let hashed = node.downcast_ref::<HashJoinExec>();
            let tests_pairs = node.is::<NestedLoopJoinExec>() || hashed.is_some_and(|join| join.filter().is_some());
            let may_spill = !self.reads_little && hashed.is_some_and(SpillingJoin::suits);
            let is_source = !self.reads_little && (hashed.is_some() || node.children().is_empty());
            let needs_gate = tests_pairs || is_source || node.is::<CrossJoinExec>();
            let is_window = !self.reads_little && node.is::<WindowAggExec>();
            if tests_pairs {
                let mut sides: Vec<_> = node.children().into_iter().cloned().collect();
                sides[1] = wrap(sides[1].clone(), Gate::slicing(&turn));
                node = replace_children_if_necessary(node, sides)?;
            }
            if may_spill {
                node = wrap(node, SpillingJoin::new(self.scratch.clone(), self.piece_bytes));
            }
            if is_window {
                node = wrap(node, PiecewiseWindow { piece_bytes: self.piece_bytes });
            }
            if needs_gate {
                node = wrap(node, Gate::new(&turn));
            }
            Ok(Transformed::new_transformed(node, needs_gate || is_window))
        };
        Ok(plan.transform_up(restrain)?.data)
    }

    fn name(&self) -> &str {
        "restrain"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
