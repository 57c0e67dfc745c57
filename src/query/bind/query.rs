//! A whole query: its WITH queries, its body, and ORDER BY and LIMIT.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use sqlparser::ast;

use super::scope::{Column, Output, Relation, Scope};
use super::select::Selection;
use super::{Binder, refuse};
use crate::error::{Error, Result, SqlState};
use crate::query::spool::Spool;
use crate::query::{names, plan};
use crate::sql::{Found, Name};
use crate::types;

/// WITH queries are copied to where they are read, so a chain that reads each twice doubles at every link.
const MAX_COPIED_PLAN_NODES: usize = 2_000;

pub struct CommonTable {
    name: String,
    rows: Relation,
    is_step: bool,
    was_read: bool,
}

impl CommonTable {
    pub fn step(name: &str, rows: Relation) -> Self {
        Self { name: name.into(), rows, is_step: true, was_read: false }
    }
}

/// ORDER BY, OFFSET and LIMIT.
#[derive(Clone, Copy, Default)]
pub struct Tail<'q> {
    pub order_by: &'q [ast::OrderByExpr],
    pub skip: usize,
    pub fetch: Option<usize>,
    /// Also fetches the rows that sort the same as the last one.
    pub with_ties: bool,
}

impl Binder<'_> {
    #[recursive::recursive]
    pub(super) fn query(&mut self, query: &ast::Query) -> Result<Relation> {
        refuse([
            (!query.locks.is_empty(), "FOR UPDATE or FOR SHARE"),
            (query.for_clause.is_some(), "a FOR clause"),
            (query.settings.is_some() || query.format_clause.is_some(), "SETTINGS or FORMAT"),
            (!query.pipe_operators.is_empty(), "pipe syntax"),
        ])?;
        let in_scope = self.common_tables.len();
        self.with(query.with.as_ref())?;
        let tail = self.tail(query)?;
        let relation = match query.body.as_ref() {
            ast::SetExpr::Select(select) => self.select(select, tail),
            body => self.body(body).and_then(|rows| self.order_and_limit(rows, tail)),
        };
        self.common_tables.truncate(in_scope);
        relation
    }

    #[recursive::recursive]
    pub(super) fn body(&mut self, body: &ast::SetExpr) -> Result<Relation> {
        match body {
            ast::SetExpr::Select(select) => self.select(select, Tail::default()),
            ast::SetExpr::Query(query) => self.query(query),
            ast::SetExpr::Values(values) => self.values(values),
            ast::SetExpr::SetOperation { left, op, set_quantifier, right } => {
                let (left, right) = (self.body(left)?, self.body(right)?);
                self.set_operation(left, *op, *set_quantifier, right)
            }
            ast::SetExpr::Table(_) => Err(Error::unsupported("TABLE as a query").hint("Use SELECT * FROM.")),
            _ => Err(Error::unsupported("a statement that changes data inside a query")),
        }
    }

    fn order_and_limit(&mut self, rows: Relation, tail: Tail) -> Result<Relation> {
        if tail.order_by.is_empty() {
            return Ok(Relation { plan: plan::limit(rows.plan, tail.skip, tail.fetch)?, ..rows });
        }
        let outputs: Vec<Output> = rows.columns.iter().map(|column| column.output()).collect();
        let order = self.order_by(tail.order_by, &Scope { aliases: &outputs, ..Scope::of(&rows.columns) })?;
        self.finish_select(rows.plan, Selection { outputs, order, ..Selection::default() }, tail)
    }

    fn tail<'q>(&mut self, query: &'q ast::Query) -> Result<Tail<'q>> {
        let order_by = match query.order_by.as_ref().map(|order_by| &order_by.kind) {
            Some(ast::OrderByKind::Expressions(keys)) => keys.as_slice(),
            Some(ast::OrderByKind::All(_)) => return Err(Error::unsupported("ORDER BY ALL")),
            None => &[],
        };
        let (limit, offset) = match &query.limit_clause {
            Some(ast::LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => {
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(_) => return Err(Error::unsupported("this form of LIMIT")),
            None => (None, None),
        };
        let mut fetch = self.row_count(limit, "LIMIT", SqlState::INVALID_ROW_COUNT_IN_LIMIT_CLAUSE)?;
        if let Some(clause) = &query.fetch {
            refuse([(clause.percent, "PERCENT"), (limit.is_some(), "LIMIT with FETCH")])?;
            fetch = match &clause.quantity {
                Some(count) => self.row_count(Some(count), "LIMIT", SqlState::INVALID_ROW_COUNT_IN_LIMIT_CLAUSE)?,
                None => Some(1),
            };
        }
        let skip = self.row_count(offset, "OFFSET", SqlState::INVALID_ROW_COUNT_IN_RESULT_OFFSET_CLAUSE)?;
        let with_ties = query.fetch.as_ref().is_some_and(|clause| clause.with_ties);
        if with_ties && order_by.is_empty() {
            return Err(Error::syntax("WITH TIES cannot be specified without ORDER BY clause"));
        }
        Ok(Tail { order_by, skip: skip.unwrap_or(0), fetch, with_ties })
    }

    fn row_count(&mut self, expr: Option<&ast::Expr>, clause: &str, code: SqlState) -> Result<Option<usize>> {
        let Some(expr) = expr else { return Ok(None) };
        let ScalarValue::Int64(Some(count)) = self.evaluate(expr, Some(&DataType::Int64))? else { return Ok(None) };
        // Clients send the largest bigint for "no limit".
        let count = usize::try_from(count).map(|count| count.min(plan::MAX_ROWS));
        count.map(Some).map_err(|_| Error::new(code, format!("{clause} must not be negative")))
    }

    pub(super) fn with(&mut self, with: Option<&ast::With>) -> Result<()> {
        let Some(with) = with else { return Ok(()) };
        let first = self.common_tables.len();
        for table in &with.cte_tables {
            let name = Name::from(&table.alias.name).text;
            if self.common_tables[first..].iter().any(|earlier| earlier.name == name) {
                let message = format!("WITH query name \"{name}\" specified more than once");
                return Err(Error::new(SqlState::DUPLICATE_ALIAS, message));
            }
            let rows = if with.recursive { self.recursive(&name, table)? } else { self.query(&table.query)? };
            let mut nodes = 0..MAX_COPIED_PLAN_NODES;
            let plan = self.computed_once(rows.plan, |_| nodes.next().is_none())?;
            let rows = Relation { plan, ..rows }.aliased(Some(&table.alias))?;
            self.common_tables.push(CommonTable { name, rows, is_step: false, was_read: false });
        }
        Ok(())
    }

    /// The same plan, computed only once if any of its nodes `needs` that.
    pub(super) fn computed_once(
        &mut self,
        rows: LogicalPlan,
        mut needs: impl FnMut(&LogicalPlan) -> bool,
    ) -> Result<LogicalPlan> {
        let volatile = |node: &LogicalPlan| node.expressions().iter().any(Expr::is_volatile);
        let varies_by_context = self.in_recursive_term || !rows.all_out_ref_exprs().is_empty();
        if varies_by_context || !rows.exists(|node| Ok(needs(node) || volatile(node)))? {
            return Ok(rows);
        }
        let ids = rows.schema().columns();
        let spool = Spool::new(self.environment.engine.clone(), self.renamed(Relation::of(rows))?.plan);
        let scan = plan::scan(self.fresh_name("once"), Arc::new(spool))?;
        plan::renamed(scan, &ids)
    }

    fn recursive(&mut self, name: &str, table: &ast::Cte) -> Result<Relation> {
        let query = &table.query;
        let ast::SetExpr::SetOperation { left, op: ast::SetOperator::Union, set_quantifier, right } = &*query.body
        else {
            return self.query(query);
        };
        if query.with.is_some() || query.order_by.is_some() || query.limit_clause.is_some() || query.fetch.is_some() {
            return self.query(query);
        }
        let first = self.body(left)?.aliased(Some(&table.alias))?;
        let (label, next, is_recursive) = self.recursive_term(name, &first, right)?;
        if !is_recursive {
            return self.set_operation(first, ast::SetOperator::Union, *set_quantifier, next);
        }
        let mut columns = first.columns.clone();
        for (column, later) in columns.iter_mut().zip(&next.columns) {
            column.data_type = self.recursive_type(name, column, later)?;
            column.id = self.fresh_column(&column.name);
        }
        let (start, label, next) = if columns.iter().zip(&first.columns).all(|(a, b)| a.data_type == b.data_type) {
            (first, label, next)
        } else {
            let start = Relation { plan: self.converted(first, &columns, "UNION")?, columns };
            let (label, next, _) = self.recursive_term(name, &start, right)?;
            (start, label, next)
        };
        let next = self.converted(next, &start.columns, "UNION")?;
        let distinct = *set_quantifier != ast::SetQuantifier::All;
        let plan: LogicalPlan =
            LogicalPlanBuilder::from(start.plan).to_recursive_query(label, next, distinct)?.build()?;
        Ok(Relation { plan, columns: start.columns })
    }

    /// The label of the rows of the previous round, the rows made from them, and whether the term reads them at all.
    fn recursive_term(
        &mut self,
        name: &str,
        start: &Relation,
        term: &ast::SetExpr,
    ) -> Result<(String, Relation, bool)> {
        let fields = start.columns.iter().map(|column| Field::new(&column.id.name, column.data_type.clone(), true));
        let label = self.fresh_name(name);
        let work_table = CteWorkTable::new(&label, Arc::new(Schema::new(fields.collect::<Vec<_>>())));
        let mut previous = Relation::of(plan::scan(label.clone(), Arc::new(work_table))?);
        previous.columns.iter_mut().zip(&start.columns).for_each(|(column, first)| column.name = first.name.clone());
        self.common_tables.push(CommonTable { name: name.into(), rows: previous, is_step: false, was_read: false });
        let was_recursive = std::mem::replace(&mut self.in_recursive_term, true);
        let next = self.body(term)?;
        self.in_recursive_term = was_recursive;
        Ok((label, next, self.common_tables.pop().is_some_and(|table| table.was_read)))
    }

    /// A column keeps the type of the first term, but a numeric makes room for the digits that later rounds add.
    fn recursive_type(&self, name: &str, first: &Column, later: &Column) -> Result<DataType> {
        let overall = self.semantics.common_type(&[first.value(), later.adaptable()], "UNION")?;
        match (&first.data_type, &overall) {
            (own, overall) if own == overall || (own.is_integer() && overall.is_integer()) => Ok(own.clone()),
            (&DataType::Decimal128(_, own), &DataType::Decimal128(_, needed)) => {
                Ok(DataType::Decimal128(38, if needed > own { own.max(types::NUMERIC_SCALE) } else { own }))
            }
            (own, overall) => {
                let (column, own, overall) = (&first.name, types::name(own), types::name(overall));
                let message = format!(
                    "recursive query \"{name}\" column \"{column}\" has type {own} in non-recursive term \
                     but type {overall} overall"
                );
                Err(Error::new(SqlState::DATATYPE_MISMATCH, message)
                    .hint("Cast the output of the non-recursive term to the correct type."))
            }
        }
    }

    /// The WITH query or step of this name, if there is one.
    pub(super) fn common_table(&mut self, name: &Name) -> Result<Option<Relation>> {
        let innermost_exact = self.common_tables.iter().rposition(|table| table.name == name.text);
        let candidates = self.common_tables.iter().map(|table| table.name.as_str());
        let index = match innermost_exact {
            Some(index) => index,
            None if matches!(name.find(candidates.clone()), Found::None) => return Ok(None),
            None => names::position("table", name, candidates)?.unwrap_or_default(),
        };
        let table = &mut self.common_tables[index];
        table.was_read = true;
        if table.is_step {
            self.reads.steps.insert(table.name.clone());
        }
        let (name, rows) = (table.name.clone(), table.rows.clone());
        Ok(Some(self.renamed(rows)?.labelled(None, &name)))
    }
}
