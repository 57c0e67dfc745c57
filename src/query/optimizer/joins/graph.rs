//! The relations of a tree of joins, and the conditions that apply where two sets of them meet.

use datafusion::logical_expr::{Expr, JoinType, LogicalPlan};
use itertools::Itertools;

use super::estimate::{Domain, Estimate, guess_selectivity};
use super::flatten::{Conditions, Flattened};

/// Relations, one bit for each.
pub type Set = u64;

pub struct Graph {
    pub relations: Vec<Relation>,
    inner: Edges,
}

pub struct Relation {
    pub plan: LogicalPlan,
    pub rows: f64,
    /// Anything but an inner join takes this relation alone as its right side, and on its own conditions.
    kind: JoinType,
    own: Edges,
    /// What the left side of such a join must hold.
    needs: Set,
}

#[derive(Default)]
struct Edges {
    /// Values that must all be equal, each from other relations.
    classes: Vec<Vec<Operand>>,
    tests: Vec<Test>,
}

#[derive(Clone)]
pub struct Operand {
    pub expr: Expr,
    pub domain: Domain,
    reads: Set,
}

pub struct Test {
    pub expr: Expr,
    pub selectivity: f64,
    reads: Set,
}

/// How to join two sets.
pub struct Link<'a> {
    pub kind: JoinType,
    pub on: Terms<'a>,
    /// What filters the result of an outer, semi or anti join.
    pub after: Terms<'a>,
}

#[derive(Default)]
pub struct Terms<'a> {
    /// A value of the left set, and one of the right.
    pub keys: Vec<[&'a Operand; 2]>,
    pub tests: Vec<&'a Test>,
}

impl Graph {
    pub fn new(joins: Flattened, estimates: &[Estimate]) -> Self {
        let (plans, attachments): (Vec<_>, Vec<_>) = joins.relations.into_iter().unzip();
        let reader = Reader { plans: &plans, estimates };
        let mut relations = Vec::new();
        for (index, attachment) in attachments.into_iter().enumerate() {
            let (kind, own) = match attachment {
                Some(attachment) => (attachment.kind, reader.edges(attachment.conditions, attachment.kind)),
                None => (JoinType::Inner, Edges::default()),
            };
            let operands = own.classes.iter().flatten().map(|operand| operand.reads);
            let reads = operands.chain(own.tests.iter().map(|test| test.reads)).fold(0, |all: Set, reads| all | reads);
            let (plan, rows) = (plans[index].clone(), estimates[index].rows);
            relations.push(Relation { plan, rows, kind, own, needs: reads & !(1 << index) });
        }
        Self { relations, inner: reader.edges(joins.conditions, JoinType::Inner) }
    }

    /// The first of a set.
    pub fn relation(&self, set: Set) -> &Relation {
        &self.relations[set.trailing_zeros() as usize]
    }

    pub fn may_join(&self, left: Set, right: Set) -> bool {
        self.attached(left).is_none() && self.attached(right).is_none_or(|relation| within(relation.needs, left))
    }

    pub fn link(&self, left: Set, right: Set) -> Link<'_> {
        let inner = self.inner.terms(left, right);
        let Some(relation) = self.attached(right) else {
            return Link { kind: JoinType::Inner, on: inner, after: Terms::default() };
        };
        let on = Terms { keys: relation.own.keys(left, right), tests: relation.own.tests.iter().collect() };
        Link { kind: relation.kind, on, after: inner }
    }

    fn attached(&self, set: Set) -> Option<&Relation> {
        Some(self.relation(set)).filter(|relation| set.is_power_of_two() && relation.kind != JoinType::Inner)
    }
}

impl Edges {
    /// A test applies at the first join that has all that it reads.
    fn terms(&self, left: Set, right: Set) -> Terms<'_> {
        let is_done = |test: &Test, side: Set| !side.is_power_of_two() && within(test.reads, side);
        let is_due = |test: &&Test| within(test.reads, left | right) && !is_done(test, left) && !is_done(test, right);
        Terms { keys: self.keys(left, right), tests: self.tests.iter().filter(is_due).collect() }
    }

    /// One pair for each class is enough, since earlier joins have made its members on each side equal.
    fn keys(&self, left: Set, right: Set) -> Vec<[&Operand; 2]> {
        self.classes.iter().filter_map(|class| Some([member(class, left)?, member(class, right)?])).collect()
    }

    /// Joins the classes of two values, unless that would equate two values of one relation, which no join checks.
    fn equate(&mut self, pair: [Operand; 2]) {
        let has_either =
            |class: &[Operand]| class.iter().any(|member| pair.iter().any(|operand| operand.expr == member.expr));
        let related = self.classes.iter().filter(|class| has_either(class)).flatten();
        let merged: Vec<_> = related.chain(&pair).unique_by(|member| member.expr.clone()).cloned().collect();
        let mut reads = merged.iter().map(|member| member.reads);
        if reads.clone().all(Set::is_power_of_two) && reads.all_unique() {
            self.classes.retain(|class| !has_either(class));
            self.classes.push(merged);
        } else {
            self.classes.push(pair.into());
        }
    }
}

impl Terms<'_> {
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.tests.is_empty()
    }

    pub fn exprs(&self) -> Vec<Expr> {
        let equalities = self.keys.iter().map(|[left, right]| left.expr.clone().eq(right.expr.clone()));
        equalities.chain(self.tests.iter().map(|test| test.expr.clone())).collect()
    }
}

fn member(class: &[Operand], side: Set) -> Option<&Operand> {
    let present = class.iter().filter(|member| member.reads != 0 && within(member.reads, side));
    present.min_by(|a, b| a.domain.distinct.total_cmp(&b.domain.distinct))
}

fn within(part: Set, whole: Set) -> bool {
    part & !whole == 0
}

/// Finds the relations that expressions read.
struct Reader<'a> {
    plans: &'a [LogicalPlan],
    estimates: &'a [Estimate],
}

impl Reader<'_> {
    fn edges(&self, conditions: Conditions, kind: JoinType) -> Edges {
        let test = |expr: Expr| Test { selectivity: guess_selectivity(&expr), reads: self.reads(&expr), expr };
        let mut edges = Edges { classes: Vec::new(), tests: conditions.tests.into_iter().map(test).collect() };
        for pair in conditions.equalities {
            let [left, right] = pair.map(|expr| self.operand(expr));
            // A value made of several relations is a key only in some orders.
            if !(left.reads.is_power_of_two() && right.reads.is_power_of_two()) {
                let expr = left.expr.clone().eq(right.expr.clone());
                edges.tests.push(Test { expr, selectivity: 1.0, reads: left.reads | right.reads });
            }
            match kind {
                JoinType::Inner => edges.equate([left, right]),
                _ => edges.classes.push(vec![left, right]),
            }
        }
        edges
    }

    fn operand(&self, expr: Expr) -> Operand {
        let reads = self.reads(&expr);
        let estimate = self.estimates.get(reads.trailing_zeros() as usize);
        Operand { domain: estimate.map_or(Domain::CONSTANT, |estimate| estimate.domain(&expr)), reads, expr }
    }

    fn reads(&self, expr: &Expr) -> Set {
        let columns = expr.column_refs();
        let is_read = |plan: &LogicalPlan| columns.iter().any(|column| plan.schema().has_column(column));
        self.plans.iter().positions(is_read).fold(0, |set: Set, index| set | (1 << index))
    }
}
