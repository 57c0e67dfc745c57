//! Passes the keys of a join's build side to the scans on its probe side, so that rows with no match are dropped early.
//!
//! A key is followed down through filters, projections, groupings and other joins. On its way a row may vanish, but
//! none may change or appear: an expression between the scan and the join could fail on it.

mod collect;

use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::JoinType;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;

use self::collect::CollectKeysExec;
use crate::lake::{JoinKeys, KeyFilter, ScanExec};

type Plan = Arc<dyn ExecutionPlan>;

/// These give the rows of their inputs as they are, unless they have a limit.
const TRANSPARENT: [&str; 6] =
    ["CoalescePartitionsExec", "CollectKeysExec", "CooperativeExec", "OpaqueExec", "RepartitionExec", "UnionExec"];

#[derive(Debug)]
pub struct PassKeys;

impl PhysicalOptimizerRule for PassKeys {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let pass = |node: Plan| {
            // It runs its joins again and again, with other keys.
            if node.name() == "RecursiveQueryExec" {
                return Ok(Transformed::new(node, false, TreeNodeRecursion::Jump));
            }
            match node.downcast_ref::<HashJoinExec>().map(connected_inputs).transpose()? {
                Some(inputs) => replace_children_if_necessary(node, inputs).map(Transformed::yes),
                None => Ok(Transformed::no(node)),
            }
        };
        Ok(plan.transform_down(pass)?.data)
    }

    fn name(&self) -> &str {
        "pass_keys"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn connected_inputs(join: &HashJoinExec) -> Result<Vec<Plan>> {
    let (build, mut probe) = (join.left().clone(), join.right().clone());
    let schema = build.schema();
    let is_usable = |key: &Arc<dyn PhysicalExpr>| {
        key.downcast_ref::<Column>().is_some_and(|key| KeyFilter::supports(schema.field(key.index()).data_type()))
    };
    let (_, needs_match) = join.join_type().on_lr_is_preserved();
    let mut sources = Vec::new();
    if needs_match && !join.null_aware && join.null_equality() == NullEquality::NullEqualsNothing {
        let own_filter = join.dynamic_expressions_produced().first().and_then(|filter| filter.expression_id());
        let replaces = own_filter.filter(|_| join.on().iter().all(|(key, _)| is_usable(key)));
        for (build_key, probe_key) in join.on().iter().filter(|(key, _)| is_usable(key)) {
            let (Some(source), Some(column)) = (column_of(build_key), column_of(probe_key)) else { continue };
            let filter = Arc::new(KeyFilter::default());
            let keys = JoinKeys { column, filter: filter.clone(), whole_groups: false };
            if let Some(filtered) = push(&probe, keys, replaces)? {
                probe = filtered;
                sources.push((source, filter));
            }
        }
    }
    let awaits_keys = |node: &Plan| Ok(node.downcast_ref::<ScanExec>().is_some_and(ScanExec::has_keys));
    if sources.is_empty() && !build.exists(awaits_keys)? {
        return Ok(vec![build, probe]);
    }
    Ok(vec![CollectKeysExec::over(build, sources), probe])
}

/// `None` if the keys reach no scan.
#[recursive::recursive]
fn push(node: &Plan, keys: JoinKeys, replaces: Option<u64>) -> Result<Option<Plan>> {
    if let Some(scan) = node.downcast_ref::<ScanExec>() {
        return Ok(scan.with_keys(keys, replaces).map(|scan| Arc::new(scan) as Plan));
    }
    let whole_groups = keys.whole_groups || node.is::<AggregateExec>();
    let mut inputs: Vec<Plan> = node.children().into_iter().cloned().collect();
    let mut reached = false;
    for (input, column) in origins(node, keys.column).unwrap_or_default() {
        let keys = JoinKeys { column, filter: keys.filter.clone(), whole_groups };
        if let Some(filtered) = push(&inputs[input], keys, replaces)? {
            (inputs[input], reached) = (filtered, true);
        }
    }
    reached.then(|| replace_children_if_necessary(node.clone(), inputs)).transpose()
}

/// The inputs, each with one of its columns, that can be filtered in place of a column of `node`.
fn origins(node: &Plan, column: usize) -> Option<Vec<(usize, usize)>> {
    if node.fetch().is_some() {
        return None;
    }
    if TRANSPARENT.contains(&node.name()) {
        return Some((0..node.children().len()).map(|input| (input, column)).collect());
    }
    let column = if let Some(filter) = node.downcast_ref::<FilterExec>() {
        filter.projection().as_ref().map_or(column, |projection| projection[column])
    } else if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        column_of(&projection.expr()[column].expr)?
    } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        let groups = Some(aggregate.group_expr()).filter(|by| by.is_single() && aggregate.limit_options().is_none())?;
        column_of(&groups.expr().get(column)?.0)?
    } else {
        return origins_in_join(node.downcast_ref::<HashJoinExec>()?, column);
    };
    Some(vec![(0, column)])
}

fn origins_in_join(join: &HashJoinExec, column: usize) -> Option<Vec<(usize, usize)>> {
    let column = join.projection.as_ref().map_or(column, |projection| projection[column]);
    let (input, column) = match (*join.join_type(), column.checked_sub(join.left().schema().fields().len())) {
        _ if join.null_aware => return None,
        (JoinType::RightSemi | JoinType::RightAnti, _) => (1, column),
        (JoinType::Inner | JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti, None) => (0, column),
        (JoinType::Inner | JoinType::Right, Some(column)) => (1, column),
        _ => return None,
    };
    let mut origins = vec![(input, column)];
    if matches!(join.join_type(), JoinType::Inner | JoinType::LeftSemi | JoinType::RightSemi) {
        let pairs = join.on().iter().filter_map(|(left, right)| Some([column_of(left)?, column_of(right)?]));
        origins.extend(pairs.filter(|pair| pair[input] == column).map(|pair| (1 - input, pair[1 - input])));
    }
    Some(origins)
}

/// The column that holds the same numbers as an expression. The binder leaves the engine no other cast to an integer.
fn column_of(expr: &Arc<dyn PhysicalExpr>) -> Option<usize> {
    let widened = expr.downcast_ref::<CastExpr>().filter(|cast| cast.cast_type().is_signed_integer());
    widened.map_or(expr, CastExpr::expr).downcast_ref::<Column>().map(Column::index)
}
