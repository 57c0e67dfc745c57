//! Building blocks for the plans that a refresh derives from its steps' own.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::ArrayRef;
use arrow::row::{RowConverter, SortField};
use datafusion::common::Column;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan};

use crate::error::Result;
use crate::lake::Table;
use crate::query::{Target, plan};

/// Names that no other column of any plan has.
pub fn fresh_columns(count: usize) -> Vec<Column> {
    static MADE: AtomicU64 = AtomicU64::new(0);
    let made = MADE.fetch_add(1, Ordering::Relaxed);
    (0..count).map(|place| Column::new_unqualified(format!("derived#{made}#{place}"))).collect()
}

pub fn ids(rows: &LogicalPlan) -> Vec<Column> {
    rows.schema().columns()
}

/// A projection whose columns have fresh names.
pub fn select(rows: LogicalPlan, exprs: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    let exprs: Vec<Expr> = exprs.into_iter().collect();
    let names = fresh_columns(exprs.len());
    plan::project(rows, exprs.into_iter().zip(&names).map(|(expr, name)| plan::named(expr, name)))
}

pub fn pick(rows: LogicalPlan, places: impl IntoIterator<Item = usize>) -> Result<LogicalPlan> {
    let all = ids(&rows);
    select(rows, places.into_iter().map(|place| Expr::Column(all[place].clone())))
}

/// The table's columns, and then each row's id.
pub fn with_row_ids(table: &Target) -> Result<LogicalPlan> {
    let rows = plan::scan("stored".into(), Arc::new(Table::with_row_id(table.snapshot.file_set())))?;
    pick(rows, 0..=table.columns().len())
}

/// The rows of all the branches, whose columns match by position, under the names `ids`. `None` if there is no branch.
pub fn union(branches: impl IntoIterator<Item = LogicalPlan>, ids: &[Column]) -> Result<Option<LogicalPlan>> {
    let common = fresh_columns(ids.len());
    let branches = branches.into_iter().map(|branch| plan::renamed(branch, &common)).collect::<Result<Vec<_>>>()?;
    (!branches.is_empty()).then(|| plan::renamed(plan::union_all(branches)?, ids)).transpose()
}

/// The `rows` whose `keys` have the values of some row of `wanted`.
/// A key that is known to be never NULL there lets the scan skip files.
pub fn among(
    rows: LogicalPlan,
    keys: &[Column],
    wanted: LogicalPlan,
    may_be_null: impl Fn(usize) -> bool,
) -> Result<LogicalPlan> {
    if keys.is_empty() {
        return Ok(rows);
    }
    let wanted = pick(wanted, 0..keys.len())?;
    let pairs = ids(&wanted).into_iter().zip(keys.iter().cloned()).enumerate();
    let conditions = pairs.flat_map(|(place, (value, key))| match may_be_null(place) {
        true => plan::same_values(vec![value], vec![key]),
        false => vec![Expr::Column(value).eq(Expr::Column(key))],
    });
    plan::join(wanted, rows, JoinType::RightSemi, conditions.collect::<Vec<_>>())
}

/// Turns rows of such columns into bytes that compare as they do, with NULL as the least value.
pub fn converter(columns: &[ArrayRef]) -> Result<RowConverter> {
    Ok(RowConverter::new(columns.iter().map(|column| SortField::new(column.data_type().clone())).collect())?)
}
