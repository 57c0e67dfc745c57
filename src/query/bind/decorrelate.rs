//! Turns "run this plan for each of those rows" into ordinary joins.
//!
//! Where the plan only filters on the outer row, those filters become the join's condition. Otherwise the
//! distinct outer values, the domain, are joined in at the bottom of the plan and carried up through every
//! operator, as in Neumann and Kemper's "Unnesting Arbitrary Queries".

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, FetchType, Join, JoinType, Limit, LogicalPlan, LogicalPlanBuilder, Operator,
    RecursiveQuery, SkipType, binary_expr, lit, when,
};
use itertools::Itertools;

use super::Binder;
use super::outer::{
    as_outer, equality, is_correlated, localized, outer_columns, reads_outer, with_outer_replaced,
    without_outer_filters,
};
use super::scope::Relation;
use super::select_list::unnest;
use crate::error::{Error, Result, SqlState};
use crate::query::plan;

/// Each level of correlation copies the levels around it, so a plan can grow exponentially.
const MAX_COPIED_NODES: usize = 20_000;

/// The outer columns that a plan reads, and their distinct values.
struct Domain {
    outer: Vec<Column>,
    values: LogicalPlan,
}

/// A plan that no longer reads the outer row, and the columns that tell which outer values each row is for.
struct Expanded {
    plan: LogicalPlan,
    domain: Vec<Column>,
}

impl Binder<'_> {
    pub(super) fn dependent_join(
        &mut self,
        left: LogicalPlan,
        right: LogicalPlan,
        kind: JoinType,
        mut conditions: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        if !is_correlated(&right, left.schema()) {
            return plan::join(left, right, kind, conditions);
        }
        if !matches!(kind, JoinType::Inner | JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti) {
            return Err(Error::unsupported("LATERAL in a RIGHT or FULL join"));
        }
        if let Some((right, filters)) = without_outer_filters(&right, left.schema())? {
            for filter in filters {
                conditions.push(localized(filter, left.schema())?);
            }
            return plan::join(left, right, kind, conditions);
        }
        let (left, domain) = self.domain(left, &right)?;
        let right = self.expand(right, &domain)?;
        conditions.extend(plan::same_values(domain.outer, right.domain));
        plan::join(left, right.plan, kind, conditions)
    }

    /// Joins an aggregate with no keys to each row of `input`. Gives what stands for each of its columns.
    pub(super) fn join_aggregate(&mut self, input: &mut LogicalPlan, rows: LogicalPlan) -> Result<HashMap<Expr, Expr>> {
        let LogicalPlan::Aggregate(aggregate) = &rows else { return Err(Error::internal("expected an aggregate")) };
        let mut left = std::mem::take(input);
        let mut calls = aggregate.aggr_expr.clone();
        let by_equalities = match calls.iter().any(|call| reads_outer(call, left.schema())) {
            true => None,
            false => without_outer_filters(&aggregate.input, left.schema())?,
        };
        let by_equalities = by_equalities.and_then(|(source, filters)| {
            Some((
                source,
                filters.into_iter().map(|filter| equality(filter, left.schema())).collect::<Option<Vec<_>>>()?,
            ))
        });
        let (mut keys, mut conditions) = (Vec::new(), Vec::new());
        let source = match by_equalities {
            Some((source, equalities)) => {
                for (inner, op, outer) in equalities {
                    let key = self.fresh_column("key");
                    keys.push(plan::named(inner, &key));
                    conditions.push(binary_expr(localized(outer, left.schema())?, op, Expr::Column(key)));
                }
                source
            }
            None => {
                let (stable, domain) = self.domain(left, &rows)?;
                left = stable;
                let source = self.expand(aggregate.input.as_ref().clone(), &domain)?;
                calls = substituted(calls, &domain, &source)?;
                keys.extend(source.domain.iter().cloned().map(Expr::Column));
                conditions = plan::same_values(domain.outer, source.domain);
                source.plan
            }
        };
        let (calls, results) = self.nullable_aggregates(calls);
        *input = plan::join(left, plan::aggregate(source, keys, calls)?, JoinType::Left, conditions)?;
        Ok(plan::columns(&rows).zip(results).collect())
    }

    /// Names each call anew, and gives its value after an outer join: a count of no rows is 0, not NULL.
    fn nullable_aggregates(&mut self, calls: Vec<Expr>) -> (Vec<Expr>, Vec<Expr>) {
        let rename = |call: Expr| {
            let (call, id) = (call.unalias(), self.fresh_column("aggregate"));
            let mut result = Expr::Column(id.clone());
            if let Some(zero) = result_for_no_rows(&call) {
                result = when(result.clone().is_null(), zero).otherwise(result.clone()).unwrap_or(result);
            }
            (plan::named(call, &id), result)
        };
        calls.into_iter().map(rename).unzip()
    }

    /// The same plan, made to give the same rows each time it is read.
    pub(super) fn repeatable(&mut self, rows: LogicalPlan) -> Result<LogicalPlan> {
        let may_vary = |node: &LogicalPlan| {
            matches!(node, LogicalPlan::Limit(_) | LogicalPlan::Window(_) | LogicalPlan::Aggregate(_))
        };
        self.computed_once(rows, may_vary)
    }

    fn domain(&mut self, left: LogicalPlan, right: &LogicalPlan) -> Result<(LogicalPlan, Domain)> {
        let left = self.repeatable(left)?;
        let outer = outer_columns(right, left.schema());
        let values = plan::distinct(plan::project(left.clone(), outer.iter().cloned().map(Expr::Column))?)?;
        Ok((left, Domain { outer, values }))
    }

    fn domain_copy(&mut self, domain: &Domain) -> Result<Expanded> {
        let is_too_large = |_: &LogicalPlan| {
            self.nodes_copied += 1;
            Ok(self.nodes_copied > MAX_COPIED_NODES)
        };
        if domain.values.exists(is_too_large)? {
            return Err(Error::new(SqlState::STATEMENT_TOO_COMPLEX, "correlated subqueries are nested too deeply")
                .hint("Compute an inner one in a WITH query, and join it."));
        }
        let plan = self.renamed(Relation::of(domain.values.clone()))?.plan;
        Ok(Expanded { domain: plan.schema().columns(), plan })
    }

    #[recursive::recursive]
    fn expand(&mut self, rows: LogicalPlan, domain: &Domain) -> Result<Expanded> {
        if !is_correlated(&rows, domain.values.schema()) {
            let copy = self.domain_copy(domain)?;
            return Ok(Expanded { plan: plan::join(copy.plan, rows, JoinType::Inner, [])?, ..copy });
        }
        let outputs = rows.schema().columns();
        let mut input = match &rows {
            LogicalPlan::Join(join) => return self.expand_join(join, domain),
            LogicalPlan::Limit(limit) => return self.expand_limit(limit, domain),
            LogicalPlan::Union(union) => return self.expand_union(&union.inputs, &outputs, domain),
            LogicalPlan::RecursiveQuery(query) => return self.expand_recursion(query, &outputs, domain),
            other => match other.inputs().as_slice() {
                [input] => self.expand((*input).clone(), domain)?,
                _ => return Err(Error::unsupported("this kind of correlated subquery")),
            },
        };
        let carried = input.domain.iter().cloned().map(Expr::Column).collect_vec();
        let own = |exprs: Vec<Expr>| substituted(exprs, domain, &input);
        input.plan = match rows {
            LogicalPlan::Filter(filter) => plan::filter(input.plan.clone(), own(vec![filter.predicate])?)?,
            LogicalPlan::Projection(projection) => {
                plan::project(input.plan.clone(), own(projection.expr)?.into_iter().chain(carried))?
            }
            LogicalPlan::Aggregate(aggregate) => return self.expand_aggregate(aggregate, input, domain),
            LogicalPlan::Window(window) => {
                let mut calls = own(window.window_expr)?;
                for call in &mut calls {
                    if let Expr::Alias(alias) = call
                        && let Expr::WindowFunction(function) = alias.expr.as_mut()
                    {
                        function.params.partition_by.extend(carried.iter().cloned());
                    }
                }
                plan::window(input.plan, calls)?
            }
            LogicalPlan::Distinct(Distinct::All(_)) => plan::distinct(input.plan)?,
            LogicalPlan::Sort(_) => input.plan,
            LogicalPlan::Unnest(node) => unnest(input.plan, node.exec_columns)?,
            _ => return Err(Error::unsupported("this kind of correlated subquery")),
        };
        Ok(input)
    }

    fn expand_aggregate(&mut self, aggregate: Aggregate, input: Expanded, domain: &Domain) -> Result<Expanded> {
        let outputs = aggregate.schema.columns();
        let is_total = aggregate.group_expr.is_empty();
        let (calls, results) = self.nullable_aggregates(substituted(aggregate.aggr_expr, domain, &input)?);
        let mut keys = substituted(aggregate.group_expr, domain, &input)?;
        let values = outputs[..keys.len()].iter().cloned().map(Expr::Column).chain(results);
        let values = values.zip(&outputs).map(|(value, id)| plan::named(value, id)).collect_vec();
        keys.extend(input.domain.iter().cloned().map(Expr::Column));
        let mut grouped = Expanded { plan: plan::aggregate(input.plan, keys, calls)?, domain: input.domain };
        if is_total {
            // A total has a row even for an outer value that matched nothing.
            let all = self.domain_copy(domain)?;
            let same = plan::same_values(all.domain.clone(), grouped.domain);
            grouped = Expanded { plan: plan::join(all.plan, grouped.plan, JoinType::Left, same)?, ..all };
        }
        let carried = grouped.domain.iter().cloned().map(Expr::Column);
        Ok(Expanded { plan: plan::project(grouped.plan, values.into_iter().chain(carried))?, domain: grouped.domain })
    }

    fn expand_limit(&mut self, limit: &Limit, domain: &Domain) -> Result<Expanded> {
        let (SkipType::Literal(skip), FetchType::Literal(fetch)) = (limit.get_skip_type()?, limit.get_fetch_type()?)
        else {
            return Err(Error::internal("expected a constant limit"));
        };
        let order = match limit.input.as_ref() {
            LogicalPlan::Sort(sort) => sort.expr.clone(),
            LogicalPlan::Limit(_) => return Err(Error::unsupported("a second LIMIT in a correlated subquery")),
            LogicalPlan::Projection(over) if matches!(*over.input, LogicalPlan::Sort(_)) => {
                return Err(Error::unsupported("LIMIT apart from its ORDER BY in a correlated subquery"));
            }
            _ => Vec::new(),
        };
        let input = self.expand(limit.input.as_ref().clone(), domain)?;
        let columns = plan::columns(&input.plan);
        let place = self.fresh_column("place");
        let numbered =
            plan::number_rows(input.plan, input.domain.iter().cloned().map(Expr::Column).collect(), order, &place)?;
        let place = Expr::Column(place);
        let bounds =
            [Some(place.clone().gt(lit(skip as u64))), fetch.map(|fetch| place.lt_eq(lit((skip + fetch) as u64)))];
        Ok(Expanded { plan: plan::project(plan::filter(numbered, bounds.into_iter().flatten())?, columns)?, ..input })
    }

    fn expand_union(&mut self, inputs: &[Arc<LogicalPlan>], outputs: &[Column], domain: &Domain) -> Result<Expanded> {
        let carried = domain.outer.iter().map(|column| self.fresh_column(&column.name)).collect_vec();
        let mut branches = Vec::new();
        for input in inputs {
            let branch = self.expand(input.as_ref().clone(), domain)?;
            let values = plan::columns(input).chain(branch.domain.into_iter().map(Expr::Column));
            let named = values.zip(outputs.iter().chain(&carried)).map(|(value, id)| plan::named(value, id));
            branches.push(plan::project(branch.plan, named)?);
        }
        Ok(Expanded { plan: plan::union_all(branches)?, domain: carried })
    }

    /// One recursion serves all outer values, since each row that it makes carries the values that it is for.
    fn expand_recursion(&mut self, query: &RecursiveQuery, outputs: &[Column], domain: &Domain) -> Result<Expanded> {
        let start = self.expand_union(std::slice::from_ref(&query.static_term), outputs, domain)?;
        let fields = start.plan.schema().fields().iter();
        let fields = fields.map(|field| Field::new(field.name(), field.data_type().clone(), true)).collect_vec();
        let label = self.fresh_name("previous");
        let previous = plan::scan(label.clone(), Arc::new(CteWorkTable::new(&label, Arc::new(Schema::new(fields)))))?;
        let mut for_this_row = Vec::new();
        for (carried, outer) in plan::columns(&previous).skip(outputs.len()).zip(&domain.outer) {
            let outer = as_outer(Expr::Column(outer.clone()), domain.values.schema())?;
            for_this_row.push(binary_expr(carried, Operator::IsNotDistinctFrom, outer));
        }
        let previous = plan::filter(previous, for_this_row)?;
        let step = query.recursive_term.as_ref().clone().transform_up(|node| match &node {
            LogicalPlan::TableScan(scan) if scan.table_name.table() == query.name => {
                Ok(Transformed::yes(under_names_of(previous.clone(), &node)?))
            }
            _ => Ok(Transformed::no(node)),
        })?;
        let next = self.expand_union(&[Arc::new(step.data)], outputs, domain)?;
        let next = under_names_of(next.plan, &start.plan)?;
        let plan = LogicalPlanBuilder::from(start.plan).to_recursive_query(label, next, query.is_distinct)?.build()?;
        Ok(Expanded { plan, domain: start.domain })
    }

    fn expand_join(&mut self, join: &Join, domain: &Domain) -> Result<Expanded> {
        let (left, right, kind) = (join.left.as_ref().clone(), join.right.as_ref().clone(), join.join_type);
        let follows_left = matches!(kind, JoinType::Inner | JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti);
        let left = self.expand(left, domain)?;
        let mut conditions = substituted(join.filter.clone().into_iter().collect(), domain, &left)?;
        if follows_left && !is_correlated(&right, domain.values.schema()) {
            return Ok(Expanded { plan: plan::join(left.plan, right, kind, conditions)?, ..left });
        }
        let right = self.expand(right, domain)?;
        conditions.extend(plan::same_values(left.domain.clone(), right.domain.clone()));
        let plan = plan::join(left.plan, right.plan, kind, conditions)?;
        if kind != JoinType::Full {
            return Ok(Expanded { plan, domain: if follows_left { left.domain } else { right.domain } });
        }
        let carried = domain.outer.iter().map(|column| self.fresh_column(&column.name)).collect_vec();
        let mut either = Vec::new();
        for ((left, right), id) in left.domain.into_iter().zip(right.domain).zip(&carried) {
            let (left, right) = (Expr::Column(left), Expr::Column(right));
            either.push(plan::named(when(left.clone().is_null(), right).otherwise(left)?, id));
        }
        Ok(Expanded { plan: plan::extend(plan, either)?, domain: carried })
    }
}

/// The first columns of `rows`, named as those of `model` are.
fn under_names_of(rows: LogicalPlan, model: &LogicalPlan) -> Result<LogicalPlan> {
    let named = plan::columns(&rows).zip(model.schema().columns()).map(|(value, id)| plan::named(value, &id));
    plan::project(rows, named)
}

/// None where that is NULL.
fn result_for_no_rows(call: &Expr) -> Option<Expr> {
    let Expr::AggregateFunction(call) = call else { return None };
    match call.func.name() {
        "count" => Some(lit(0i64)),
        "approx_distinct" | "regr_count" => Some(lit(0u64)),
        _ => None,
    }
}

fn substituted(exprs: Vec<Expr>, domain: &Domain, input: &Expanded) -> Result<Vec<Expr>> {
    let carried = |column: &Column| Some(input.domain[domain.outer.iter().position(|outer| outer == column)?].clone());
    exprs.into_iter().map(|expr| with_outer_replaced(expr, carried)).collect()
}
