//! Finds the cheapest tree of joins: among all that need no cross product if the relations are few, else greedily.

use std::rc::Rc;

use datafusion::error::Result;
use datafusion::logical_expr::JoinType;

use super::graph::{Graph, Link, Set, Terms};
use crate::error::Error;

const MAX_EXHAUSTIVE: usize = 10;
/// Costs of a row that enters a hash table and of one that is looked up, where a row of the result costs 1.
const BUILD_COST: f64 = 2.0;
const PROBE_COST: f64 = 0.25;
/// An anti join keeps at least this share, since having a match on average does not mean that every row has one.
const MIN_UNMATCHED: f64 = 0.2;

pub struct Tree {
    pub set: Set,
    pub rows: f64,
    cost: f64,
    pub inputs: Option<(Rc<Tree>, Rc<Tree>)>,
}

pub fn cheapest(graph: &Graph) -> Result<Rc<Tree>> {
    let leaves = graph.relations.iter().enumerate();
    let leaves: Vec<_> = leaves
        .map(|(index, relation)| Rc::new(Tree { set: 1 << index, rows: relation.rows, cost: 0.0, inputs: None }))
        .collect();
    let best = if leaves.len() <= MAX_EXHAUSTIVE { exhaustive(graph, &leaves) } else { None };
    best.or_else(|| greedy(graph, leaves)).ok_or_else(|| Error::internal("the joins have no valid order").into())
}

fn exhaustive(graph: &Graph, leaves: &[Rc<Tree>]) -> Option<Rc<Tree>> {
    let mut best: Vec<Option<Rc<Tree>>> = vec![None; 1 << leaves.len()];
    for leaf in leaves {
        best[leaf.set as usize] = Some(leaf.clone());
    }
    for set in (1..best.len()).filter(|set| !set.is_power_of_two()) {
        let subsets = std::iter::successors(Some((set - 1) & set), |part: &usize| Some(part.checked_sub(1)? & set));
        let trees = subsets.take_while(|part| *part != 0).filter_map(|part| {
            let (tree, is_product) = join(graph, best[part].as_ref()?, best[set ^ part].as_ref()?)?;
            (!is_product).then_some(tree)
        });
        let cheapest = trees.min_by(|a, b| a.cost.total_cmp(&b.cost));
        best[set] = cheapest.map(Rc::new);
    }
    best.pop().flatten()
}

/// Makes the join with the smallest result until one tree is left. Cross products come last.
fn greedy(graph: &Graph, mut trees: Vec<Rc<Tree>>) -> Option<Rc<Tree>> {
    while trees.len() > 1 {
        let pairs = trees.iter().flat_map(|left| trees.iter().map(move |right| (left, right)));
        let joins = pairs.filter(|(left, right)| left.set != right.set).filter_map(|(l, r)| join(graph, l, r));
        let (next, _) = joins.min_by(|a, b| a.1.cmp(&b.1).then(a.0.rows.total_cmp(&b.0.rows)))?;
        trees.retain(|tree| tree.set & next.set == 0);
        trees.push(Rc::new(next));
    }
    trees.pop()
}

/// The join of two trees if it is allowed, and whether it is a cross product.
fn join(graph: &Graph, left: &Rc<Tree>, right: &Rc<Tree>) -> Option<(Tree, bool)> {
    if !graph.may_join(left.set, right.set) {
        return None;
    }
    let Link { kind, on, after } = graph.link(left.set, right.set);
    let matches = right.rows * selectivity(&on);
    let rows = match kind {
        JoinType::Inner => left.rows * matches,
        JoinType::LeftSemi => left.rows * matches.min(1.0),
        JoinType::LeftAnti => left.rows * (1.0 - matches).max(MIN_UNMATCHED),
        JoinType::Full => right.rows.max(left.rows * matches.max(1.0)),
        _ => left.rows * matches.max(1.0),
    };
    let rows = (rows * selectivity(&after)).max(1.0);
    let compared = if on.tests.is_empty() { 0.0 } else { left.rows * right.rows * key_selectivity(&on) };
    let work = BUILD_COST * left.rows.min(right.rows) + PROBE_COST * left.rows.max(right.rows) + compared + rows;
    let (set, cost) = (left.set | right.set, left.cost + right.cost + work);
    let tree = Tree { set, rows, cost, inputs: Some((left.clone(), right.clone())) };
    Some((tree, kind == JoinType::Inner && on.is_empty()))
}

fn selectivity(terms: &Terms) -> f64 {
    key_selectivity(terms) * terms.tests.iter().map(|test| test.selectivity).product::<f64>()
}

/// The parts of a composite key are seldom independent: together they are taken to identify a row of the smaller table.
fn key_selectivity(terms: &Terms) -> f64 {
    let values = || terms.keys.iter().map(|[left, right]| left.domain.distinct.max(right.domain.distinct));
    let table_rows = |side: usize| terms.keys.iter().map(|key| key[side].domain.table_rows).fold(1.0, f64::max);
    let combinations = values().product::<f64>().min(table_rows(0).min(table_rows(1)));
    1.0 / values().fold(combinations, f64::max)
}
