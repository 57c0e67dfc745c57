//! UPDATE, DELETE and MERGE, each as one query that tells which rows go and which come.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Case, Expr, JoinType, LogicalPlan, lit};
use itertools::Itertools;
use sqlparser::ast::JoinConstraint;

use super::scope::{Column, Relation, Scope};
use super::{Binder, Target, grouping};
use crate::error::{Error, Result};
use crate::query::semantics::Typed;
use crate::query::{names, plan};
use crate::sql::{Assignment, Delete, Merge, MergeAction, MergeMatch, Name, Update};

pub struct RowChanges {
    /// Without `edits`, rows to append. With them, a row id (NULL if no row goes), then whether a row comes,
    /// then that row's columns, which are left out if none ever does.
    pub plan: LogicalPlan,
    pub edits: Option<Edits>,
}

#[derive(Default)]
pub struct Edits {
    /// The error for changing one row twice. Without one, the first change stands.
    pub twice: Option<&'static str>,
    /// Keys on which the inserted rows count as changing one row twice.
    pub inserted_keys: Vec<Vec<usize>>,
    pub changes_keys: bool,
}

/// What happens to a row that meets the condition and no earlier one.
pub(super) struct Arm {
    pub condition: Option<Expr>,
    pub effect: Effect,
}

pub(super) enum Effect {
    Nothing,
    Delete,
    Write(Vec<Typed>),
}

impl Binder<'_> {
    pub fn delete(&mut self, delete: &Delete, target: &Target) -> Result<RowChanges> {
        self.with(delete.with.as_ref())?;
        let (rows, row_id) = self.target_rows(target, delete.target.alias.as_ref())?;
        let rows = self.joined_with(rows, &delete.using)?;
        let rows = self.filtered(rows, delete.condition.as_ref())?;
        self.edit(rows.plan, row_id, vec![Arm { condition: None, effect: Effect::Delete }], Edits::default())
    }

    pub fn update(&mut self, update: &Update, target: &Target) -> Result<RowChanges> {
        self.with(update.with.as_ref())?;
        let (rows, row_id) = self.target_rows(target, update.target.alias.as_ref())?;
        let old = rows.columns.clone();
        let rows = self.joined_with(rows, &update.from)?;
        let rows = self.filtered(rows, update.condition.as_ref())?;
        let new = self.assigned(&update.assignments, target, &old, &rows.columns)?;
        let changes_keys =
            target.keys().iter().flat_map(|(_, key)| key).any(|&index| new[index].expr != old[index].expr());
        let arm = Arm { condition: None, effect: Effect::Write(new) };
        self.edit(rows.plan, row_id, vec![arm], Edits { changes_keys, ..Edits::default() })
    }

    pub fn merge(&mut self, merge: &Merge, target: &Target) -> Result<RowChanges> {
        self.with(merge.with.as_ref())?;
        let (stored, row_id) = self.target_rows(target, merge.target.alias.as_ref())?;
        let mut source = self.table_factor(&merge.source)?;
        let from_source = self.fresh_column("from_source");
        source.plan = plan::extend(source.plan, [plan::named(lit(true), &from_source)])?;
        let from_source = Expr::Column(from_source);
        let (old, incoming) = (stored.columns.clone(), source.columns.clone());
        let handles = |when| merge.clauses.iter().any(|clause| clause.when == when);
        let kind = match (handles(MergeMatch::NotMatched), handles(MergeMatch::NotMatchedBySource)) {
            (false, false) => JoinType::Inner,
            (true, false) => JoinType::Left,
            (false, true) => JoinType::Right,
            (true, true) => JoinType::Full,
        };
        let Relation { plan, columns: both } =
            self.join(source, stored, kind, &JoinConstraint::On(merge.on.clone()))?;

        let mut arms = Vec::new();
        for clause in &merge.clauses {
            let (applies, visible) = match clause.when {
                MergeMatch::Matched => (row_id.clone().is_not_null().and(from_source.clone().is_not_null()), &both),
                MergeMatch::NotMatched => (row_id.clone().is_null(), &incoming),
                MergeMatch::NotMatchedBySource => (from_source.clone().is_null(), &old),
            };
            let own = clause.condition.as_ref().map(|own| self.row_condition(own, visible, "WHEN")).transpose()?;
            let effect = match &clause.action {
                MergeAction::Nothing => Effect::Nothing,
                MergeAction::Delete => Effect::Delete,
                MergeAction::Update(assignments) => Effect::Write(self.assigned(assignments, target, &old, visible)?),
                MergeAction::UpdateAll | MergeAction::InsertAll => {
                    Effect::Write(self.row(target, same_names(target, &incoming)?, None)?)
                }
                MergeAction::Insert { columns, values } => {
                    let columns = super::insert::filled_columns(target, columns, values.len())?;
                    let values = values
                        .iter()
                        .map(|value| value.as_ref().map(|value| self.expr(value, &Scope::of(visible))).transpose());
                    let values: Vec<_> = values.try_collect()?;
                    Effect::Write(self.row(target, columns.into_iter().zip(values).collect(), None)?)
                }
            };
            arms.push(Arm { condition: Some(own.into_iter().fold(applies, Expr::and)), effect });
        }
        let twice = Some("MERGE command cannot affect row a second time");
        self.edit(plan, row_id, arms, Edits { twice, changes_keys: true, ..Edits::default() })
    }

    /// The row after `SET`.
    pub(super) fn assigned(
        &mut self,
        assignments: &[Assignment],
        target: &Target,
        old: &[Column],
        visible: &[Column],
    ) -> Result<Vec<Typed>> {
        let mut given: Vec<(usize, Option<Typed>)> = Vec::new();
        for Assignment { column, value } in assignments {
            let index = target.column(column)?;
            if given.iter().any(|(earlier, _)| *earlier == index) {
                return Err(Error::syntax(format!("multiple assignments to same column \"{column}\"")));
            }
            given.push((index, value.as_ref().map(|value| self.expr(value, &Scope::of(visible))).transpose()?));
        }
        self.row(target, given, Some(old))
    }

    /// Picks each row's arm once, drops the rows that none changes, and computes the new rows.
    pub(super) fn edit(
        &mut self,
        mut rows: LogicalPlan,
        row_id: Expr,
        arms: Vec<Arm>,
        edits: Edits,
    ) -> Result<RowChanges> {
        let chosen = self.fresh_column("arm");
        let number = |index: usize| Box::new(lit(index as u32));
        let is_choice = arms.iter().any(|arm| arm.condition.is_some());
        if is_choice {
            let choice = |(index, arm): (usize, &Arm)| {
                let changes = !matches!(arm.effect, Effect::Nothing);
                let condition = Box::new(arm.condition.clone().unwrap_or(lit(true)));
                (condition, if changes { number(index) } else { Box::new(lit(ScalarValue::UInt32(None))) })
            };
            let mut choice = Expr::Case(Case::new(None, arms.iter().enumerate().map(choice).collect(), None));
            rows = self.join_subqueries(rows, [&mut choice])?;
            rows = plan::extend(rows, [plan::named(choice, &chosen)])?;
            rows = plan::filter(rows, [Expr::Column(chosen.clone()).is_not_null()])?;
        }
        let deletes = arms.iter().any(|arm| matches!(arm.effect, Effect::Delete));
        let written = arms.into_iter().enumerate().filter_map(|(index, arm)| match arm.effect {
            Effect::Write(row) => Some((index, row)),
            _ => None,
        });
        let written: Vec<(usize, Vec<Typed>)> = written.collect();
        let writes = match deletes && !written.is_empty() {
            true => {
                Expr::Column(chosen.clone()).in_list(written.iter().map(|(index, _)| *number(*index)).collect(), false)
            }
            false => lit(!deletes),
        };
        let mut values = vec![Typed::new(row_id, DataType::Int64), Typed::new(writes, DataType::Boolean)];
        for (column, first) in written.first().iter().flat_map(|(_, row)| row).enumerate() {
            // A value is computed only for the rows that take it, since for others it might fail.
            let safe_for_all = !deletes || matches!(first.expr, Expr::Column(_));
            if safe_for_all && written.iter().all(|(_, row)| row[column].expr == first.expr) {
                values.push(first.clone());
                continue;
            }
            let cases = written.iter().map(|(index, row)| (number(*index), Box::new(row[column].expr.clone())));
            let case = Case::new(Some(Box::new(Expr::Column(chosen.clone()))), cases.collect(), None);
            values.push(Typed::new(Expr::Case(case), first.data_type.clone()));
        }
        values.iter().try_for_each(|value| grouping::refuse_calls(&value.expr, "a change of rows"))?;
        let outputs = values.into_iter().map(|value| super::scope::Output::new("new", value)).collect();
        Ok(RowChanges { plan: self.select_outputs(rows, outputs)?.plan, edits: Some(edits) })
    }
}

/// For `SET *` and `INSERT *`: the source's column of the same name for each of the table's.
fn same_names(target: &Target, source: &[Column]) -> Result<Vec<(usize, Option<Typed>)>> {
    let source: Vec<&Column> = source.iter().filter(|column| !column.qualified_only).collect();
    let value = |(index, name): (usize, &str)| {
        let name = Name { text: name.into(), quoted: false };
        let found = names::column(&name, source.iter().map(|column| column.name.as_str()));
        let found = found.map_err(|error| error.detail("With *, the source must have every column of the table."))?;
        Ok((index, Some(source[found].value())))
    };
    target.column_names().enumerate().map(value).collect()
}
