//! Takes a tree of joins apart into its relations and conditions.
//!
//! In another order a condition meets other rows. So a join whose condition could fail, or is volatile, stays where it
//! is, and only its two sides may change places.

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::replace_col;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan, Operator};
use itertools::Itertools;

use super::graph::Set;

pub struct Flattened {
    pub relations: Vec<(LogicalPlan, Option<Attachment>)>,
    /// What the inner joins and the filters between them ask for.
    pub conditions: Conditions,
    /// For each column of the tree, the relation's column that it stands for.
    pub outputs: Vec<Column>,
    pub nulls: NullEquality,
}

/// How a relation joins the others, unless by an inner join: as the right side of an outer, semi or anti join.
pub struct Attachment {
    pub kind: JoinType,
    pub conditions: Conditions,
}

#[derive(Default)]
pub struct Conditions {
    pub equalities: Vec<[Expr; 2]>,
    pub tests: Vec<Expr>,
}

/// `None` unless `plan` is a join, or only filters and renames one.
pub fn flatten(plan: &LogicalPlan) -> Result<Option<Flattened>> {
    if can_move(plan) {
        let mut joins = Flattened::new(NullEquality::NullEqualsNothing);
        joins.outputs = joins.add(plan)?;
        // A copy of a plan has the same names inside, and the engine tells columns apart by their bare names.
        let fields = joins.relations.iter().flat_map(|(relation, _)| relation.schema().fields().iter());
        if joins.relations.len() <= Set::BITS as usize && fields.map(|field| field.name()).all_unique() {
            return Ok(Some(joins));
        }
    }
    match plan {
        LogicalPlan::Join(join) if !join.null_aware && !is_mark(join.join_type) => {
            let mut joins = Flattened::new(join.null_equality);
            joins.outputs = joins.add_join(join, |joins, side| Ok(joins.add_relation(side)))?;
            Ok(Some(joins))
        }
        _ => Ok(None),
    }
}

impl Flattened {
    fn new(nulls: NullEquality) -> Self {
        Self { relations: Vec::new(), conditions: Conditions::default(), outputs: Vec::new(), nulls }
    }

    /// Gives what each column of `plan` stands for.
    #[recursive::recursive]
    fn add(&mut self, plan: &LogicalPlan) -> Result<Vec<Column>> {
        match plan {
            LogicalPlan::Join(join) if can_move(plan) => self.add_join(join, Self::add),
            LogicalPlan::Filter(filter) if can_move(plan) => {
                let sources = self.add(&filter.input)?;
                let test = renamed(&filter.predicate, &filter.input.schema().columns(), &sources)?;
                self.conditions.tests.extend(split_conjunction(&test).into_iter().cloned());
                Ok(sources)
            }
            LogicalPlan::Projection(projection) if can_move(plan) => {
                let sources = self.add(&projection.input)?;
                let columns = projection.expr.iter().filter_map(plain_column);
                columns.map(|column| Ok(sources[projection.input.schema().index_of_column(column)?].clone())).collect()
            }
            _ => Ok(self.add_relation(plan)),
        }
    }

    fn add_relation(&mut self, plan: &LogicalPlan) -> Vec<Column> {
        self.relations.push((plan.clone(), None));
        plan.schema().columns()
    }

    fn add_join(
        &mut self,
        join: &Join,
        add_side: fn(&mut Self, &LogicalPlan) -> Result<Vec<Column>>,
    ) -> Result<Vec<Column>> {
        let is_mirrored = matches!(join.join_type, JoinType::Right | JoinType::RightSemi | JoinType::RightAnti);
        let (first, second, kind) = match is_mirrored {
            true => (&join.right, &join.left, join.join_type.swap()),
            false => (&join.left, &join.right, join.join_type),
        };
        let mut sources = add_side(self, first)?;
        sources.extend(if kind == JoinType::Inner { add_side(self, second)? } else { self.add_relation(second) });
        let names = [first.schema().columns(), second.schema().columns()].concat();

        let mut conditions = Conditions::default();
        for (left, right) in &join.on {
            conditions.equalities.push([renamed(left, &names, &sources)?, renamed(right, &names, &sources)?]);
        }
        for test in join.filter.iter().flat_map(split_conjunction) {
            conditions.tests.push(renamed(test, &names, &sources)?);
        }
        match self.relations.last_mut() {
            Some((_, attachment)) if kind != JoinType::Inner => *attachment = Some(Attachment { kind, conditions }),
            _ => {
                self.conditions.equalities.extend(conditions.equalities);
                self.conditions.tests.extend(conditions.tests);
            }
        }
        if matches!(kind, JoinType::LeftSemi | JoinType::LeftAnti) {
            sources.truncate(first.schema().fields().len());
        } else if is_mirrored {
            sources.rotate_left(first.schema().fields().len());
        }
        Ok(sources)
    }
}

fn can_move(mut plan: &LogicalPlan) -> bool {
    loop {
        plan = match plan {
            LogicalPlan::Projection(node) if node.expr.iter().all(|expr| plain_column(expr).is_some()) => &node.input,
            LogicalPlan::Filter(node) if cannot_fail(&node.predicate) => &node.input,
            LogicalPlan::Join(join) => {
                return !(join.null_aware || is_mark(join.join_type) || join.join_type == JoinType::Full)
                    && join.null_equality == NullEquality::NullEqualsNothing
                    && join.on.iter().flat_map(|(left, right)| [left, right]).chain(&join.filter).all(cannot_fail);
            }
            _ => return false,
        };
    }
}

fn is_mark(kind: JoinType) -> bool {
    matches!(kind, JoinType::LeftMark | JoinType::RightMark)
}

fn cannot_fail(expr: &Expr) -> bool {
    use Operator::{And, Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq, Or};
    let is_safe = |part: &Expr| match part {
        Expr::BinaryExpr(binary) => {
            matches!(binary.op, And | Or | Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
        }
        // The binder leaves the engine only those casts that widen a number.
        Expr::Cast(cast) => cast.field.data_type().is_numeric(),
        Expr::Like(like) => like.pattern.as_literal().is_some(),
        Expr::Alias(_) | Expr::Column(_) | Expr::Literal(..) | Expr::ScalarSubquery(_) => true,
        Expr::Not(_) | Expr::Between(_) | Expr::InList(_) | Expr::Case(_) => true,
        Expr::IsNull(_) | Expr::IsTrue(_) | Expr::IsFalse(_) => true,
        Expr::IsNotNull(_) | Expr::IsNotTrue(_) | Expr::IsNotFalse(_) => true,
        _ => false,
    };
    !expr.exists(|part| Ok(!is_safe(part))).unwrap_or(true)
}

fn plain_column(expr: &Expr) -> Option<&Column> {
    match expr {
        Expr::Alias(alias) => alias.expr.try_as_col(),
        _ => expr.try_as_col(),
    }
}

fn renamed(expr: &Expr, names: &[Column], sources: &[Column]) -> Result<Expr> {
    replace_col(expr.clone(), &names.iter().zip(sources).filter(|(name, source)| name != source).collect())
}
