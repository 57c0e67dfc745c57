//! Constructors for plan nodes. The binder's columns are already resolved and unique, so these skip the
//! name normalization of DataFusion's builder.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::{Column, DFSchema, NullEquality, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Aggregate, EmptyRelation, Expr, Filter, Join, JoinConstraint, JoinType, LogicalPlan, LogicalPlanBuilder, Operator,
    Projection, SortExpr, Union, Window, binary_expr,
};

use crate::error::Result;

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

pub fn project(input: LogicalPlan, exprs: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Projection(Projection::try_new(exprs.into_iter().collect(), Arc::new(input))?))
}

/// Adds columns after those that the input has.
pub fn extend(input: LogicalPlan, exprs: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    let all = columns(&input).chain(exprs);
    project(input, all)
}

pub fn filter(input: LogicalPlan, conditions: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    Ok(match conjunction(conditions) {
        Some(condition) => LogicalPlan::Filter(Filter::try_new(condition, Arc::new(input))?),
        None => input,
    })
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

pub fn sort(input: LogicalPlan, keys: Vec<SortExpr>) -> LogicalPlan {
    if keys.is_empty() {
        return input;
    }
    LogicalPlan::Sort(datafusion::logical_expr::Sort { expr: keys, input: Arc::new(input), fetch: None })
}

pub fn limit(input: LogicalPlan, skip: usize, fetch: Option<usize>) -> Result<LogicalPlan> {
    if skip == 0 && fetch.is_none() {
        return Ok(input);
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
    let condition = conjunction(conditions).or((kind != JoinType::Inner).then(|| datafusion::prelude::lit(true)));
    let (left, right) = (Arc::new(left), Arc::new(right));
    let nulls = NullEquality::NullEqualsNothing;
    Ok(LogicalPlan::Join(Join::try_new(left, right, Vec::new(), condition, kind, JoinConstraint::On, nulls, false)?))
}

/// Pairs columns up as equal, taking NULL for a value like any other.
pub fn same_values(left: impl IntoIterator<Item = Column>, right: impl IntoIterator<Item = Column>) -> Vec<Expr> {
    let same = |(left, right)| binary_expr(Expr::Column(left), Operator::IsNotDistinctFrom, Expr::Column(right));
    left.into_iter().zip(right).map(same).collect()
}

/// The inputs must have the same column names and types.
pub fn union_all(mut inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    if inputs.len() == 1 {
        return Ok(inputs.remove(0));
    }
    Ok(LogicalPlan::Union(Union::try_new(inputs.into_iter().map(Arc::new).collect())?))
}
