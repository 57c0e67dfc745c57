//! Orders joins by cost, so that the order in which they were written does not matter.
//!
//! `tables` measures what each scan will give, and `estimate` carries that up the plan. `flatten` takes a tree of
//! joins apart, `graph` tells which conditions link any two sets of its relations, and `search` finds the cheapest
//! tree. In the result, the left input of each join is the one to keep in a hash table.

mod estimate;
mod flatten;
mod graph;
mod search;
mod tables;

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, Filter, Join, JoinConstraint, LogicalPlan, Projection};

use self::estimate::Estimate;
use self::flatten::Flattened;
use self::graph::Graph;
use self::search::Tree;
use self::tables::Tables;
use crate::query::plan;

/// What a row takes in a hash table besides its values, and a guess at a value of varying width.
const ENTRY_BYTES: usize = 24;
const TEXT_BYTES: usize = 48;

pub struct Ordered {
    pub plan: LogicalPlan,
    /// The bytes expected in the largest hash table.
    pub largest_build: f64,
}

/// `None` if the plan has no join, or joins something whose size is unknown.
pub async fn order(plan: &LogicalPlan, session: &dyn Session) -> Result<Option<Ordered>> {
    let Some(tables) = tables::measure(plan, session).await? else { return Ok(None) };
    let mut planner = Planner { tables, largest_build: 0.0 };
    let plan = planner.with_subqueries(plan.clone())?;
    Ok(Some(Ordered { plan, largest_build: planner.largest_build }))
}

struct Planner {
    tables: Tables,
    largest_build: f64,
}

impl Planner {
    /// Subqueries come last, since a scan is recognized by its filters, which may hold one.
    fn with_subqueries(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let (plan, _) = self.visit(plan, None)?;
        let order_subqueries =
            |node: LogicalPlan| node.map_subqueries(|subquery| self.with_subqueries(subquery).map(Transformed::yes));
        Ok(plan.transform_down(order_subqueries)?.data)
    }

    /// The result has the same columns, though it may lack those that are not `wanted`.
    #[recursive::recursive]
    fn visit(&mut self, plan: LogicalPlan, wanted: Option<&HashSet<Column>>) -> Result<(LogicalPlan, Estimate)> {
        if let Some(joins) = flatten::flatten(&plan)? {
            let outputs = plan.schema().columns().into_iter().zip(joins.outputs.clone());
            let outputs = outputs.filter(|(name, _)| wanted.is_none_or(|wanted| wanted.contains(name)));
            return self.reorder(joins, outputs.collect());
        }
        let read: Option<HashSet<Column>> = match &plan {
            LogicalPlan::Projection(node) => Some(node.expr.iter().flat_map(Expr::column_refs).cloned().collect()),
            _ => None,
        };
        let mut inputs = Vec::new();
        let visited = plan.map_children(|input| {
            let (input, estimate) = self.visit(input, read.as_ref())?;
            inputs.push(estimate);
            Ok(Transformed::yes(input))
        })?;
        let estimate = match &visited.data {
            LogicalPlan::TableScan(scan) => self.tables.get(scan).cloned().unwrap_or_default(),
            node => Estimate::of(node, inputs),
        };
        Ok((visited.data, estimate))
    }

    /// `outputs` pairs each column of the result with the relation's column that it stands for.
    fn reorder(&mut self, mut joins: Flattened, outputs: Vec<(Column, Column)>) -> Result<(LogicalPlan, Estimate)> {
        let mut estimates = Vec::new();
        for (relation, _) in &mut joins.relations {
            let (plan, estimate) = self.visit(std::mem::take(relation), None)?;
            *relation = plan;
            estimates.push(estimate);
        }
        let nulls = joins.nulls;
        let graph = Graph::new(joins, &estimates);
        let tree = search::cheapest(&graph)?;
        let joined = self.build(&graph, &tree, &outputs.iter().map(|(_, source)| source.clone()).collect(), nulls)?;

        let domain = |source: &Column| estimates.iter().find_map(|estimate| estimate.domains.get(source)).copied();
        let domains = outputs.iter().filter_map(|(name, source)| Some((name.clone(), domain(source)?))).collect();
        let exprs = outputs.into_iter().map(|(name, source)| match name == source {
            true => Expr::Column(source),
            false => plan::named(Expr::Column(source), &name),
        });
        Ok((project(joined, exprs.collect())?, Estimate { rows: tree.rows, domains }))
    }

    /// The result has more columns than are `wanted`, for the caller to drop.
    fn build(
        &mut self,
        graph: &Graph,
        tree: &Tree,
        wanted: &HashSet<Column>,
        nulls: NullEquality,
    ) -> Result<LogicalPlan> {
        let Some((left, right)) = &tree.inputs else { return Ok(graph.relation(tree.set).plan.clone()) };
        let link = graph.link(left.set, right.set);
        let mut keys: Vec<_> = link.on.keys.iter().map(|[a, b]| (a.expr.clone(), b.expr.clone())).collect();
        let filter = conjunction(link.on.tests.iter().map(|test| test.expr.clone()));
        let after = conjunction(link.after.exprs());

        let mut read = wanted.clone();
        let exprs = keys.iter().flat_map(|(a, b)| [a, b]).chain(&filter).chain(&after);
        read.extend(exprs.flat_map(Expr::column_refs).cloned());
        let mut input = |side: &Tree| -> Result<Arc<LogicalPlan>> {
            let plan = self.build(graph, side, &read, nulls)?;
            let columns = plan.schema().columns().into_iter().filter(|column| read.contains(column));
            Ok(Arc::new(project(plan, columns.map(Expr::Column).collect())?))
        };
        let (mut build, mut probe, mut kind) = (input(left)?, input(right)?, link.kind);
        if right.rows < left.rows {
            (build, probe, kind) = (probe, build, kind.swap());
            keys.iter_mut().for_each(|(a, b)| std::mem::swap(a, b));
        }
        self.largest_build = self.largest_build.max(left.rows.min(right.rows) * row_bytes(&build) as f64);
        let join = Join::try_new(build, probe, keys, filter, kind, JoinConstraint::On, nulls, false)?;
        Ok(match after {
            Some(test) => LogicalPlan::Filter(Filter::try_new(test, Arc::new(LogicalPlan::Join(join)))?),
            None => LogicalPlan::Join(join),
        })
    }
}

fn row_bytes(rows: &LogicalPlan) -> usize {
    let widths = rows.schema().fields().iter().map(|field| field.data_type().primitive_width().unwrap_or(TEXT_BYTES));
    ENTRY_BYTES + widths.sum::<usize>()
}

fn project(input: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    if plan::columns(&input).eq(exprs.iter().cloned()) {
        return Ok(input);
    }
    Ok(LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(input))?))
}
