//! INSERT, and its ON CONFLICT clause.

use datafusion::logical_expr::{Expr, JoinType};
use itertools::Itertools;
use sqlparser::ast;

use super::changes::{Arm, Effect};
use super::scope::{Column, Relation, Scope};
use super::{Binder, Edits, RowChanges, Target, values};
use crate::error::{Error, Result, SqlState};
use crate::query::plan;
use crate::sql::{ConflictKey, Insert, Name, OnConflict};

impl Binder<'_> {
    pub fn insert(&mut self, insert: &Insert, target: &Target) -> Result<RowChanges> {
        self.with(insert.with.as_ref())?;
        let (rows, columns) = match insert.source.as_deref() {
            None => (Relation::of(plan::one_row()), Vec::new()),
            Some(query) if let Some(values) = bare_values(query) => {
                let columns = filled_columns(target, &insert.columns, values::width(values)?)?;
                (self.inserted_values(values, target, &columns)?, columns)
            }
            Some(query) => {
                let rows = self.query(query)?;
                let columns = filled_columns(target, &insert.columns, rows.columns.len())?;
                (rows, columns)
            }
        };
        let rows = self.table_rows(rows, target, &columns)?;
        match &insert.on_conflict {
            Some(clause) => self.on_conflict(rows, clause, target, insert.target.alias.as_ref()),
            None => Ok(RowChanges { plan: rows.plan, edits: None }),
        }
    }

    /// Each cell takes its column's type by itself, and may be DEFAULT.
    fn inserted_values(&mut self, values: &ast::Values, target: &Target, columns: &[usize]) -> Result<Relation> {
        let mut cells_by_column = Vec::new();
        for (place, &index) in columns.iter().enumerate() {
            let mut cells = Vec::with_capacity(values.rows.len());
            for row in &values.rows {
                let value = match &row.content[place] {
                    ast::Expr::Identifier(word)
                        if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default") =>
                    {
                        None
                    }
                    value => Some(self.expr(value, &Scope::of(&[]))?),
                };
                cells.push(self.cell(target, index, value)?.expr);
            }
            cells_by_column.push((target.columns()[index].data_type.clone(), cells));
        }
        self.rows_of(cells_by_column)
    }

    fn on_conflict(
        &mut self,
        proposed: Relation,
        clause: &OnConflict,
        target: &Target,
        alias: Option<&Name>,
    ) -> Result<RowChanges> {
        let keys = conflict_keys(&clause.key, target)?;
        let Relation { mut plan, columns: mut excluded } = proposed.labelled(None, "excluded");
        let same_key = |key: &[usize], stored: &[Column]| {
            key.iter().map(|&index| excluded[index].expr().eq(stored[index].expr())).collect_vec()
        };
        let insert = Effect::Write(excluded.iter().map(Column::value).collect());
        let mut edits = Edits { inserted_keys: keys.clone(), changes_keys: true, twice: None };
        if clause.assignments.is_empty() {
            for key in &keys {
                let (stored, _) = self.target_rows(target, alias)?;
                plan = plan::join(plan, stored.plan, JoinType::LeftAnti, same_key(key, &stored.columns))?;
            }
            let no_row = datafusion::prelude::lit(datafusion::common::ScalarValue::Int64(None));
            return self.edit(plan, no_row, vec![Arm { condition: None, effect: insert }], edits);
        }

        let (stored, row_id) = self.target_rows(target, alias)?;
        let conditions: Vec<Expr> = keys.iter().flat_map(|key| same_key(key, &stored.columns)).collect();
        plan = plan::join(plan, stored.plan, JoinType::Left, conditions)?;
        excluded.iter_mut().for_each(|column| column.qualified_only = true);
        let visible = [stored.columns.as_slice(), &excluded].concat();
        let update = Arm {
            condition: clause.condition.as_ref().map(|own| self.row_condition(own, &visible, "WHERE")).transpose()?,
            effect: Effect::Write(self.assigned(&clause.assignments, target, &stored.columns, &visible)?),
        };
        edits.twice = Some("ON CONFLICT DO UPDATE command cannot affect row a second time");
        self.edit(plan, row_id.clone(), vec![Arm { condition: Some(row_id.is_null()), effect: insert }, update], edits)
    }
}

fn bare_values(query: &ast::Query) -> Option<&ast::Values> {
    let bare =
        query.with.is_none() && query.order_by.is_none() && query.limit_clause.is_none() && query.fetch.is_none();
    match query.body.as_ref() {
        ast::SetExpr::Values(values) if bare => Some(values),
        _ => None,
    }
}

/// The columns that `count` values go to. With no list, values may stop short of the table's last columns.
pub fn filled_columns(target: &Target, listed: &[Name], count: usize) -> Result<Vec<usize>> {
    let mut columns = target.listed_columns(listed)?;
    if count > columns.len() {
        return Err(Error::syntax("INSERT has more expressions than target columns"));
    }
    if count < listed.len() {
        return Err(Error::syntax("INSERT has more target columns than expressions"));
    }
    columns.truncate(count);
    Ok(columns)
}

fn conflict_keys(given: &ConflictKey, target: &Target) -> Result<Vec<Vec<usize>>> {
    let mut keys = target.keys().into_iter();
    let key = match given {
        ConflictKey::Any => return Ok(keys.map(|(_, columns)| columns).collect()),
        ConflictKey::Columns(names) => {
            let wanted = target.listed_columns(names)?;
            keys.find(|(_, columns)| columns.iter().sorted().eq(wanted.iter().sorted())).ok_or_else(|| {
                let message = "there is no unique or exclusion constraint matching the ON CONFLICT specification";
                Error::new(SqlState::INVALID_COLUMN_REFERENCE, message)
            })
        }
        ConflictKey::Constraint(name) => keys.find(|(key, _)| *key == name.text).ok_or_else(|| {
            let message = format!("constraint \"{name}\" for table \"{}\" does not exist", target.relation.name);
            Error::new(SqlState::UNDEFINED_OBJECT, message)
        }),
    };
    Ok(vec![key?.1])
}
