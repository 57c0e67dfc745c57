//! A step's plan as operators whose changes follow from those of their inputs.

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, FetchType, JoinType, LogicalPlan, SkipType};

use super::groups::Grouping;
use super::obstacle;
use crate::dataflow::skipping::digest;
use crate::error::Result;
use crate::query::{Feed, Input, Query, Spool, Unpivot, plan};

const MAX_DEPTH: usize = 200;

pub struct Outline {
    pub(super) root: Part,
    /// Each with its node of the plan.
    pub(super) inputs: Vec<(Input, LogicalPlan)>,
    /// While this stays the same, so does the result for the same rows of the inputs.
    pub(super) shape: String,
}

pub(super) enum Part {
    Input(usize),
    Fixed(LogicalPlan),
    /// Its rows are those that each row of its input gives by itself.
    EachRow(LogicalPlan, Box<Self>),
    /// The scan of a spool, and the query behind that.
    Shared(LogicalPlan, Box<Self>),
    Union(LogicalPlan, Vec<Self>),
    Join(LogicalPlan, Vec<Self>),
    Groups(Grouping, Box<Self>),
}

impl Part {
    pub fn children(&self) -> &[Self] {
        match self {
            Self::Input(_) | Self::Fixed(_) => &[],
            Self::EachRow(_, input) | Self::Shared(_, input) | Self::Groups(_, input) => std::slice::from_ref(input),
            Self::Union(_, inputs) | Self::Join(_, inputs) => inputs,
        }
    }
}

struct Walk<'a> {
    known: &'a [Input],
    inputs: Vec<(Input, LogicalPlan)>,
    plans: Vec<String>,
}

impl Outline {
    /// `known` are the inputs that binding met, and `views` the text of the views.
    pub fn of(result: &Query, known: &[Input], views: &[String]) -> Result<Self> {
        let mut walk = Walk { known, inputs: Vec::new(), plans: vec![result.plan.display_indent().to_string()] };
        let root = walk.part(&result.plan, 0, false)?;
        let describe = |input: &Input| match (&input.feed, walk.inputs.iter().find(|(_, node)| input.is(node))) {
            (Feed::Table(id, snapshot, columns), Some(_)) => digest((id, snapshot.definition_digest(), columns)),
            (Feed::Folder(parts), Some((_, node))) => digest((&input.node, &parts.reading, node.schema().fields())),
            (Feed::Whole(_), Some(_)) => String::new(),
            // Binding read it, as PIVOT does for its labels, so its rows are part of the plan.
            (Feed::Table(_, snapshot, _), None) => snapshot.fingerprint(),
            (Feed::Folder(parts), None) => digest(&parts.files),
            (Feed::Whole(fingerprint), None) => fingerprint.clone(),
        };
        let described: Vec<String> = known.iter().map(describe).collect();
        let shape = digest((&walk.plans, described, views, result.schema.fields()));
        Ok(Self { root, inputs: walk.inputs, shape })
    }
}

impl Walk<'_> {
    fn part(&mut self, node: &LogicalPlan, depth: usize, is_shared: bool) -> Result<Part> {
        let has = |what: &str| Err(obstacle(format!("it has {what}")));
        if let Some(input) = self.known.iter().find(|input| input.is(node)) {
            let place = self.inputs.iter().position(|(other, _)| other.is(node)).unwrap_or(self.inputs.len());
            if place == self.inputs.len() {
                self.inputs.push((input.clone(), node.clone()));
            }
            return Ok(Part::Input(place));
        }
        if depth == MAX_DEPTH {
            return has("too many levels of operators");
        }
        if let Some(behind) = Spool::behind(node) {
            self.plans.push(behind.display_indent().to_string());
            return Ok(Part::Shared(node.clone(), Box::new(self.part(&behind, depth + 1, true)?)));
        }
        let is_subquery = |expr: &Expr| {
            Ok(matches!(expr, Expr::ScalarSubquery(_) | Expr::Exists(_) | Expr::InSubquery(_) | Expr::SetComparison(_)))
        };
        for expr in node.expressions() {
            if expr.exists(is_subquery)? {
                return has("a subquery that is no join");
            }
        }
        let mut below = || {
            node.inputs().into_iter().map(|input| self.part(input, depth + 1, is_shared)).collect::<Result<Vec<_>>>()
        };
        let each_row = |mut below: Vec<Part>| Ok(Part::EachRow(node.clone(), Box::new(below.remove(0))));
        match node {
            LogicalPlan::Values(_) | LogicalPlan::EmptyRelation(_) => Ok(Part::Fixed(node.clone())),
            LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Unnest(_) => each_row(below()?),
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => each_row(below()?),
            LogicalPlan::Extension(extension) if extension.node.as_any().is::<Unpivot>() => each_row(below()?),
            LogicalPlan::Limit(limit) => match (limit.get_skip_type()?, limit.get_fetch_type()?) {
                (SkipType::Literal(0), FetchType::Literal(Some(plan::MAX_ROWS))) => each_row(below()?),
                _ => has("LIMIT or OFFSET"),
            },
            LogicalPlan::Union(_) => Ok(Part::Union(node.clone(), below()?)),
            LogicalPlan::Join(join) if !matches!(join.join_type, JoinType::LeftMark | JoinType::RightMark) => {
                Ok(Part::Join(node.clone(), below()?))
            }
            LogicalPlan::Aggregate(_) if is_shared => {
                has("an aggregate in a step that several read and no table holds")
            }
            LogicalPlan::Aggregate(aggregate) => {
                Ok(Part::Groups(Grouping::of(aggregate)?, Box::new(below()?.remove(0))))
            }
            LogicalPlan::Distinct(_) => has("DISTINCT, UNION without ALL, or a lateral join"),
            LogicalPlan::Window(_) => has("a window function, or an operator that numbers rows"),
            LogicalPlan::RecursiveQuery(_) => has("a recursive query"),
            _ => has("an input or an operator whose changes cannot be followed"),
        }
    }
}
