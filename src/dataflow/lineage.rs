//! Where a step's rows and each of its columns come from, as its plan tells.

use std::collections::{BTreeMap, BTreeSet};

use datafusion::common::Column;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use lakewire_catalog::{Edge, Node};

use crate::error::Result;
use crate::query::{Input, Query, Spool, Unpivot};

/// The places of an input and of one of its columns.
type Sources = BTreeSet<(usize, usize)>;

pub fn edges(result: &Query, inputs: &[Input], target: &Node) -> Result<Vec<Edge>> {
    let mut walk = Walk { inputs, met: BTreeSet::new() };
    let columns = walk.columns(&result.plan)?;
    let mut by_source: BTreeMap<&Node, BTreeSet<(String, String)>> =
        walk.met.iter().filter_map(|&input| Some((inputs[input].node.as_ref()?, BTreeSet::new()))).collect();
    for (name, sources) in result.column_names().zip(columns) {
        for (input, column) in sources {
            let pairs = inputs[input].node.as_ref().and_then(|node| by_source.get_mut(node));
            if let Some((pairs, source)) = pairs.zip(inputs[input].columns.get(column)) {
                pairs.insert((source.clone(), name.to_owned()));
            }
        }
    }
    let edge = |(source, pairs): (&Node, BTreeSet<_>)| Edge {
        source: source.clone(),
        target: target.clone(),
        columns: pairs.into_iter().collect(),
    };
    Ok(by_source.into_iter().map(edge).collect())
}

struct Walk<'a> {
    inputs: &'a [Input],
    met: BTreeSet<usize>,
}

impl Walk<'_> {
    #[recursive::recursive]
    fn columns(&mut self, node: &LogicalPlan) -> Result<Vec<Sources>> {
        let width = node.schema().fields().len();
        if let Some(input) = self.inputs.iter().position(|input| input.is(node)) {
            self.met.insert(input);
            return Ok((0..width).map(|column| Sources::from([(input, column)])).collect());
        }
        if let Some(behind) = Spool::behind(node) {
            return self.columns(&behind);
        }
        let children = node.inputs();
        let below = children.iter().map(|child| self.columns(child)).collect::<Result<Vec<_>>>()?;
        let named = |column: &Column| {
            let mut sides = children.iter().zip(&below);
            sides.find_map(|(child, sources)| sources.get(child.schema().maybe_index_of_column(column)?)).cloned()
        };
        let at = |place: usize| below.iter().filter_map(move |sources| sources.get(place)).flatten().copied();
        // An operator's own expressions give its last columns.
        let computed: &[Expr] = match node {
            LogicalPlan::Union(_) | LogicalPlan::RecursiveQuery(_) => {
                return Ok((0..width).map(|place| at(place).collect()).collect());
            }
            LogicalPlan::Extension(extension)
                if let Some(unpivot) = extension.node.as_any().downcast_ref::<Unpivot>() =>
            {
                return Ok((0..width).map(|place| unpivot.sources_of(place).flat_map(at).collect()).collect());
            }
            LogicalPlan::Projection(projection) => &projection.expr,
            LogicalPlan::Aggregate(aggregate) => &aggregate.aggr_expr,
            LogicalPlan::Window(window) => &window.window_expr,
            _ => {
                node.expressions().iter().try_for_each(|condition| self.sources(condition, &named).map(drop))?;
                &[]
            }
        };
        let passed = node.schema().columns().into_iter().take(width - computed.len());
        let passed = passed.map(|column| Ok(named(&column).unwrap_or_default()));
        passed.chain(computed.iter().map(|expr| self.sources(expr, &named))).collect()
    }

    fn sources(&mut self, expr: &Expr, named: &impl Fn(&Column) -> Option<Sources>) -> Result<Sources> {
        let mut sources = Sources::new();
        expr.apply(|part| {
            let subquery = match part {
                Expr::ScalarSubquery(subquery) => Some(subquery),
                Expr::Exists(exists) => Some(&exists.subquery),
                Expr::InSubquery(within) => Some(&within.subquery),
                _ => None,
            };
            if let Some(subquery) = subquery {
                sources.extend(self.columns(&subquery.subquery)?.into_iter().flatten());
            }
            sources.extend(part.try_as_col().and_then(named).into_iter().flatten());
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(sources)
    }
}
