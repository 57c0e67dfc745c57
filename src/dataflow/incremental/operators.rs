//! How changes pass through unions, joins, and operators that work on each row by itself.

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, lit};

use super::Pass;
use crate::dataflow::plans;
use crate::error::{Error, Result};
use crate::query::plan;

/// A node's rows at the last refresh and now, all under the node's own column names.
/// `new` is `old` and `added`, less `removed`. The last two may have rows in common.
#[derive(Clone)]
pub struct Versions {
    pub old: LogicalPlan,
    pub new: LogicalPlan,
    pub added: Option<LogicalPlan>,
    pub removed: Option<LogicalPlan>,
    /// Whether all the old rows are removed, and all the new ones added.
    pub is_renewed: bool,
}

impl Versions {
    pub fn unchanged(rows: LogicalPlan) -> Self {
        Self { old: rows.clone(), new: rows, added: None, removed: None, is_renewed: false }
    }

    pub fn map(self, change: impl Fn(LogicalPlan) -> Result<LogicalPlan>) -> Result<Self> {
        let (added, removed) = (self.added.map(&change).transpose()?, self.removed.map(&change).transpose()?);
        Ok(Self { old: change(self.old)?, new: change(self.new)?, added, removed, ..self })
    }

    pub fn renamed(self, like: &LogicalPlan) -> Result<Self> {
        let ids = plans::ids(like);
        self.map(|rows| plan::renamed(rows, &ids))
    }
}

/// The same operator over other inputs.
pub fn over(node: &LogicalPlan, inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    let mut inputs = inputs.into_iter();
    let node = node.clone().map_children(|own| Ok(Transformed::yes(inputs.next().unwrap_or(own))))?;
    Ok(node.data.recompute_schema()?)
}

pub fn union(node: &LogicalPlan, branches: &[Versions]) -> Result<Versions> {
    let ids = plans::ids(node);
    let all =
        |rows: fn(&Versions) -> Option<&LogicalPlan>| plans::union(branches.iter().filter_map(rows).cloned(), &ids);
    let whole = |rows| all(rows)?.ok_or_else(|| Error::internal("a union has no branch"));
    Ok(Versions {
        old: whole(|branch| Some(&branch.old))?,
        new: whole(|branch| Some(&branch.new))?,
        added: all(|branch| branch.added.as_ref())?,
        removed: all(|branch| branch.removed.as_ref())?,
        is_renewed: false,
    })
}

/// A join seen from the side that drives it: each row of that side gives its rows whatever the side's others are.
struct Driven<'a> {
    kind: JoinType,
    condition: &'a Option<Expr>,
    is_from_left: bool,
}

impl Driven<'_> {
    fn join(&self, driver: &LogicalPlan, other: &LogicalPlan) -> Result<LogicalPlan> {
        let (left, right) = if self.is_from_left { (driver, other) } else { (other, driver) };
        plan::join(left.clone(), right.clone(), self.kind, self.condition.clone())
    }
}

impl Pass<'_, '_> {
    pub(super) async fn join(&self, node: &LogicalPlan, left: &Versions, right: &Versions) -> Result<Versions> {
        let LogicalPlan::Join(join) = node else { return Err(Error::internal("expected a join")) };
        let by = |kind, is_from_left| Driven { kind, condition: &join.filter, is_from_left };
        match join.join_type {
            JoinType::Full => {
                let from_left = self.driven(by(JoinType::Left, true), left, right).await?;
                let nulls = left.new.schema().fields().iter().map(|field| ScalarValue::try_new_null(field.data_type()));
                let nulls = nulls.map(|null| Ok(lit(null?))).collect::<Result<Vec<_>>>()?;
                let padded = |rows| {
                    let own = plan::columns(&rows);
                    plans::select(rows, nulls.iter().cloned().chain(own))
                };
                let unmatched = self.driven(by(JoinType::RightAnti, false), right, left).await?;
                union(node, &[from_left, unmatched.map(padded)?])
            }
            kind @ (JoinType::Right | JoinType::RightSemi | JoinType::RightAnti) => {
                self.driven(by(kind, false), right, left).await
            }
            kind => self.driven(by(kind, true), left, right).await,
        }
    }

    /// First the other side changes under the driver's old rows, and then the driver does.
    async fn driven(&self, by: Driven<'_>, driver: &Versions, other: &Versions) -> Result<Versions> {
        let with_new = |rows: &Option<LogicalPlan>| rows.iter().map(|rows| by.join(rows, &other.new)).collect();
        let (mut added, mut removed): (Vec<_>, Vec<_>) = (with_new(&driver.added), with_new(&driver.removed));
        let changed = other.added.iter().chain(&other.removed).cloned();
        if by.kind == JoinType::Inner {
            added.extend(other.added.iter().map(|rows| by.join(&driver.old, rows)));
            removed.extend(other.removed.iter().map(|rows| by.join(&driver.old, rows)));
        } else if let Some(changed) = plans::union(changed, &plans::ids(&other.new))? {
            // Whether a row has a match depends on all of the other side, so the rows that a change touches join again.
            let touched = plan::join(changed, driver.old.clone(), JoinType::RightSemi, by.condition.clone())?;
            if let Some(touched) = self.hold(&touched).await?.unless_empty()? {
                added.push(by.join(&touched, &other.new));
                removed.push(by.join(&touched, &other.old));
            }
        }
        let (old, new) = (by.join(&driver.old, &other.old)?, by.join(&driver.new, &other.new)?);
        let all =
            |terms: Vec<Result<_>>| plans::union(terms.into_iter().collect::<Result<Vec<_>>>()?, &plans::ids(&new));
        Ok(Versions { added: all(added)?, removed: all(removed)?, old, new, is_renewed: false })
    }
}
