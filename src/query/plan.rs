//! Constructors for plan nodes. The binder's columns are already resolved and unique, so these skip the
//! name normalization of DataFusion's builder.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::{Column, DFSchema, NullEquality, ScalarValue, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::functions_window::rank::rank_udwf;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Aggregate, Case, EmptyRelation, Expr, ExprSchemable, Filter, Join, JoinConstraint, JoinType, LogicalPlan,
    LogicalPlanBuilder, Operator, Projection, SortExpr, Union, Window, binary_expr, lit,
};
use itertools::Itertools;

use crate::error::Result;

/// More than any plan gives, yet small enough for the engine to add a LIMIT to an OFFSET.
pub const MAX_ROWS: usize = usize::MAX / 8;

pub fn one_row() -> LogicalPlan {
    LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: true, schema: Arc::new(DFSchema::empty()) })
}

pub fn scan(label: String, provider: Arc<dyn TableProvider>) -> Result<LogicalPlan> {
    Ok(LogicalPlanBuilder::scan(TableReference::bare(label), provider_as_source(provider), None)?.build()?)
}

pub fn in_memory(rows: RecordBatch) -> Result<Arc<dyn TableProvider>> {
    Ok(Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?))
}

pub fn columns(plan: &LogicalPlan) -> impl Iterator<Item = Expr> + use<> {
    plan.schema().columns().into_iter().map(Expr::Column)
}

pub fn named(expr: Expr, column: &Column) -> Expr {
    expr.alias_qualified(column.relation.clone(), &column.name)
}

/// A NULL of the type that `expr` has over `rows`.
pub fn null_like(expr: &Expr, rows: &LogicalPlan) -> Result<Expr> {
    Ok(lit(ScalarValue::try_new_null(&expr.get_type(rows.schema())?)?))
}

pub fn project(input: LogicalPlan, exprs: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Projection(Projection::try_new(exprs.into_iter().collect(), Arc::new(input))?))
}

/// Adds columns after those that the input has.
pub fn extend(input: LogicalPlan, exprs: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    let all = columns(&input).chain(exprs);
    project(input, all)
}

pub fn filter(input: LogicalPlan, conditions: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    Ok(match hashable(conditions, &[&input]) {
        Some(condition) => LogicalPlan::Filter(Filter::try_new(condition, Arc::new(input))?),
        None => input,
    })
}

/// Keeps filters above `input`. The optimizer would move one that reads no column below a total, which then still
/// gives its row.
pub fn filter_barrier(input: LogicalPlan) -> Result<LogicalPlan> {
    limit(input, 0, Some(MAX_ROWS))
}

pub fn aggregate(input: LogicalPlan, groups: Vec<Expr>, aggregates: Vec<Expr>) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(input), groups, aggregates)?))
}

pub fn distinct(input: LogicalPlan) -> Result<LogicalPlan> {
    Ok(LogicalPlanBuilder::from(input).distinct()?.build()?)
}

pub fn window(input: LogicalPlan, calls: Vec<Expr>) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Window(Window::try_new(calls, Arc::new(input))?))
}

/// Adds `column`: each row's place in its partition, from 1.
pub fn number_rows(
    input: LogicalPlan,
    partition_by: Vec<Expr>,
    order_by: Vec<SortExpr>,
    column: &Column,
) -> Result<LogicalPlan> {
    let mut call = WindowFunction::new(row_number_udwf(), Vec::new());
    call.params.partition_by = partition_by;
    call.params.order_by = order_by;
    window(input, vec![named(call.into(), column)])
}

/// Adds `column`: one more than the number of rows that sort before each row.
pub fn rank_rows(input: LogicalPlan, order_by: Vec<SortExpr>, column: &Column) -> Result<LogicalPlan> {
    let mut call = WindowFunction::new(rank_udwf(), Vec::new());
    call.params.order_by = order_by;
    window(input, vec![named(call.into(), column)])
}

pub fn sort(input: LogicalPlan, keys: Vec<SortExpr>) -> LogicalPlan {
    if keys.is_empty() {
        return input;
    }
    LogicalPlan::Sort(datafusion::logical_expr::Sort { expr: keys, input: Arc::new(input), fetch: None })
}

/// The same rows with the keys that they are sorted by, if nothing since the sort could have reordered them.
pub fn with_sort_keys(rows: &LogicalPlan) -> Result<Option<(LogicalPlan, Vec<SortExpr>)>> {
    let input = match rows {
        LogicalPlan::Sort(sort) => return Ok(Some((rows.clone(), sort.expr.clone()))),
        LogicalPlan::Projection(Projection { input, .. }) | LogicalPlan::Filter(Filter { input, .. }) => input,
        LogicalPlan::Limit(limit) => &limit.input,
        _ => return Ok(None),
    };
    let Some((input, order)) = with_sort_keys(input)? else { return Ok(None) };
    let mut exprs = rows.expressions();
    let rows = if matches!(rows, LogicalPlan::Projection(_)) {
        let missing = order.iter().flat_map(|key| key.expr.column_refs()).filter(|key| !rows.schema().has_column(key));
        exprs.extend(missing.sorted().dedup().cloned().map(Expr::Column));
        project(input, exprs)?
    } else {
        rows.with_new_exprs(exprs, vec![input])?
    };
    Ok(Some((rows, order)))
}

pub fn limit(input: LogicalPlan, skip: usize, fetch: Option<usize>) -> Result<LogicalPlan> {
    if skip == 0 && fetch.is_none() {
        return Ok(input);
    }
    // The engine does not protect a sort under an OFFSET with no LIMIT, and may drop it or swap in another.
    if let (LogicalPlan::Sort(sorted), None) = (&input, fetch) {
        let (place, kept) = (Column::new_unqualified("place#offset"), columns(&input));
        let numbered = number_rows(sorted.input.as_ref().clone(), Vec::new(), sorted.expr.clone(), &place)?;
        let rest = filter(numbered, [Expr::Column(place).gt(lit(skip as u64))])?;
        return Ok(sort(project(rest, kept)?, sorted.expr.clone()));
    }
    Ok(LogicalPlanBuilder::from(input).limit(skip, fetch)?.build()?)
}

pub fn join(
    left: LogicalPlan,
    right: LogicalPlan,
    kind: JoinType,
    conditions: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    // Only an inner join may lack a condition.
    let condition = hashable(conditions, &[&left, &right]).or((kind != JoinType::Inner).then(|| lit(true)));
    let (left, right) = (Arc::new(left), Arc::new(right));
    let nulls = NullEquality::NullEqualsNothing;
    Ok(LogicalPlan::Join(Join::try_new(left, right, Vec::new(), condition, kind, JoinConstraint::On, nulls, false)?))
}

/// Pairs values up as equal, taking NULL for a value like any other.
pub fn same_values<T: Into<Expr>>(left: Vec<T>, right: Vec<T>) -> Vec<Expr> {
    let same = |(left, right): (T, T)| binary_expr(left.into(), Operator::IsNotDistinctFrom, right.into());
    left.into_iter().zip(right).map(same).collect()
}

/// IS NOT DISTINCT FROM, as two plain equalities where it could be the key of a join.
///
/// The optimizer would make it a setting of the whole join, and then let other keys into that join, or lose the
/// setting as it reorders joins.
pub fn same(left: Expr, right: Expr, data_type: &DataType) -> Expr {
    let may_be_key = |value: &Expr| value.as_literal().is_none() && !value.is_volatile();
    match ScalarValue::new_default(data_type) {
        Ok(filler) if filler.data_type() == *data_type && may_be_key(&left) && may_be_key(&right) => {
            let filled = |value: &Expr| {
                let if_null = (Box::new(value.clone().is_null()), Box::new(lit(filler.clone())));
                Expr::Case(Case::new(None, vec![if_null], Some(Box::new(value.clone()))))
            };
            filled(&left).eq(filled(&right)).and(left.is_null().eq(right.is_null()))
        }
        _ => binary_expr(left, Operator::IsNotDistinctFrom, right),
    }
}

/// All the conditions as one, with each test for equality that lets NULL match NULL in the form of [`same`].
fn hashable(conditions: impl IntoIterator<Item = Expr>, inputs: &[&LogicalPlan]) -> Option<Expr> {
    let rewritten = |condition: &Expr| {
        let (left, right) = null_safe_operands(condition)?;
        let data_type = inputs.iter().find_map(|input| left.get_type(input.schema()).ok())?;
        Some(same(left.clone(), right.clone(), &data_type))
    };
    let conjuncts = conditions.into_iter().flat_map(split_conjunction_owned);
    conjunction(conjuncts.map(|condition| rewritten(&condition).unwrap_or(condition)))
}

/// The two sides of `a IS NOT DISTINCT FROM b`, or of `a = b OR a IS NULL AND b IS NULL` as BI tools write it.
fn null_safe_operands(condition: &Expr) -> Option<(&Expr, &Expr)> {
    let Some((first, second)) = operands(condition, Operator::Or) else {
        return operands(condition, Operator::IsNotDistinctFrom);
    };
    [(first, second), (second, first)].into_iter().find_map(|(equal, both_null)| {
        let (left, right) = operands(equal, Operator::Eq)?;
        let (Expr::IsNull(a), Expr::IsNull(b)) = operands(both_null, Operator::And)? else { return None };
        [(left, right), (right, left)].contains(&(a.as_ref(), b.as_ref())).then_some((left, right))
    })
}

fn operands(expr: &Expr, op: Operator) -> Option<(&Expr, &Expr)> {
    match expr {
        Expr::BinaryExpr(binary) if binary.op == op => Some((binary.left.as_ref(), binary.right.as_ref())),
        _ => None,
    }
}

/// The inputs must have the same column names and types.
pub fn union_all(mut inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    if inputs.len() == 1 {
        return Ok(inputs.remove(0));
    }
    Ok(LogicalPlan::Union(Union::try_new(inputs.into_iter().map(Arc::new).collect())?))
}

/// The same rows with their columns, by position, under the names `ids`.
pub fn renamed(rows: LogicalPlan, ids: &[Column]) -> Result<LogicalPlan> {
    let exprs = columns(&rows).zip(ids).map(|(column, id)| named(column, id)).collect_vec();
    project(rows, exprs)
}
