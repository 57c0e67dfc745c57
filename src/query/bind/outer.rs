//! Finds, rewrites and lifts out a plan's references to the row of an enclosing query.

use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator};
use itertools::Itertools;

use crate::error::Result;
use crate::query::plan;

pub fn outer_columns(rows: &LogicalPlan, outside: &DFSchema) -> Vec<Column> {
    let columns = rows.all_out_ref_exprs().into_iter().filter_map(|reference| match reference {
        Expr::OuterReferenceColumn(_, column) if outside.has_column(&column) => Some(column),
        _ => None,
    });
    columns.unique().collect()
}

pub fn is_correlated(rows: &LogicalPlan, outside: &DFSchema) -> bool {
    !outer_columns(rows, outside).is_empty()
}

pub fn reads_outer(expr: &Expr, outside: &DFSchema) -> bool {
    let is_outer = |part: &Expr| matches!(part, Expr::OuterReferenceColumn(_, column) if outside.has_column(column));
    expr.exists(|part| Ok(is_outer(part))).unwrap_or(true)
}

pub fn with_outer_replaced(expr: Expr, replacement: impl Fn(&Column) -> Option<Column>) -> Result<Expr> {
    let replaced = expr.transform(|part| {
        Ok(match &part {
            Expr::OuterReferenceColumn(_, column) if let Some(column) = replacement(column) => {
                Transformed::yes(Expr::Column(column))
            }
            _ => Transformed::no(part),
        })
    })?;
    Ok(replaced.data)
}

/// For use beside the outer row, where its columns are plain columns.
pub fn localized(expr: Expr, outside: &DFSchema) -> Result<Expr> {
    with_outer_replaced(expr, |column| outside.has_column(column).then(|| column.clone()))
}

/// The reverse of [`localized`]: for use in a plan that runs for each outer row.
pub fn as_outer(expr: Expr, outside: &DFSchema) -> Result<Expr> {
    let replaced = expr.transform(|part| match &part {
        Expr::Column(column) if outside.has_column(column) => {
            let field = Arc::new(Field::new(&column.name, part.get_type(outside)?, true));
            Ok(Transformed::yes(Expr::OuterReferenceColumn(field, column.clone())))
        }
        _ => Ok(Transformed::no(part)),
    })?;
    Ok(replaced.data)
}

/// The plan less its filters on the outer row, and those filters. None if it uses that row in another way.
#[recursive::recursive]
pub fn without_outer_filters(rows: &LogicalPlan, outside: &DFSchema) -> Result<Option<(LogicalPlan, Vec<Expr>)>> {
    if !is_correlated(rows, outside) {
        return Ok(Some((rows.clone(), Vec::new())));
    }
    match rows {
        LogicalPlan::Filter(filter) => {
            let Some((input, mut lifted)) = without_outer_filters(&filter.input, outside)? else { return Ok(None) };
            let conjuncts = split_conjunction_owned(filter.predicate.clone());
            let (outer, own): (Vec<_>, Vec<_>) = conjuncts.into_iter().partition(|expr| reads_outer(expr, outside));
            lifted.extend(outer);
            Ok(Some((plan::filter(input, own)?, lifted)))
        }
        LogicalPlan::Projection(projection) if !projection.expr.iter().any(|expr| reads_outer(expr, outside)) => {
            let Some((input, lifted)) = without_outer_filters(&projection.input, outside)? else { return Ok(None) };
            let needed =
                lifted.iter().flat_map(Expr::column_refs).filter(|column| !projection.schema.has_column(column));
            let needed = needed.cloned().sorted().dedup().map(Expr::Column);
            let exprs = projection.expr.iter().cloned().chain(needed).collect_vec();
            Ok(Some((plan::project(input, exprs)?, lifted)))
        }
        _ => Ok(None),
    }
}

/// Splits `inner = outer`, in either order.
pub fn equality(filter: Expr, outside: &DFSchema) -> Option<(Expr, Operator, Expr)> {
    let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Eq | Operator::IsNotDistinctFrom), right }) = filter
    else {
        return None;
    };
    let (inner, outer) = if reads_outer(&left, outside) { (*right, *left) } else { (*left, *right) };
    (!reads_outer(&inner, outside) && !outer.any_column_refs()).then_some((inner, op, outer))
}
