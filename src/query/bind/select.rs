//! One SELECT, in the order in which its clauses take effect.

use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr, lit};
use sqlparser::ast;

use super::query::Tail;
use super::scope::{Output, Relation, Scope, find_output};
use super::{Binder, grouping, refuse};
use crate::error::{Error, Result, SqlState};
use crate::query::plan;
use crate::query::semantics::Typed;
use crate::sql::Name;

/// The expressions that are computed after grouping.
#[derive(Default)]
pub struct Selection {
    pub outputs: Vec<Output>,
    pub having: Option<Expr>,
    pub qualify: Option<Expr>,
    pub order: Vec<SortExpr>,
    pub distinct: bool,
    pub distinct_on: Vec<Expr>,
}

impl Selection {
    pub fn exprs(&mut self) -> impl Iterator<Item = &mut Expr> {
        (self.outputs.iter_mut().map(|output| &mut output.value.expr))
            .chain(&mut self.having)
            .chain(&mut self.qualify)
            .chain(self.order.iter_mut().map(|key| &mut key.expr))
            .chain(&mut self.distinct_on)
    }
}

impl Binder<'_> {
    pub(super) fn select(&mut self, select: &ast::Select, tail: Tail) -> Result<Relation> {
        refuse([
            (select.into.is_some(), "SELECT INTO"),
            (select.top.is_some(), "TOP"),
            (select.projection.is_empty(), "a SELECT with no columns"),
            (select.exclude.is_some(), "EXCLUDE without *"),
            (!select.lateral_views.is_empty(), "LATERAL VIEW"),
            (select.prewhere.is_some(), "PREWHERE"),
            (!select.connect_by.is_empty(), "CONNECT BY"),
            (!select.cluster_by.is_empty() || !select.distribute_by.is_empty(), "CLUSTER BY or DISTRIBUTE BY"),
            (!select.sort_by.is_empty(), "SORT BY"),
            (select.value_table_mode.is_some() || select.select_modifiers.is_some(), "this form of SELECT"),
        ])?;
        let from = self.tables_of(select)?;
        let Relation { mut plan, columns } = self.filtered(from, select.selection.as_ref())?;
        let scope = Scope { windows: &select.named_window, ..Scope::of(&columns) };
        let outputs = self.select_list(&select.projection, &scope)?;

        let scope = Scope { aliases: &outputs, ..scope };
        let groups = self.group_by(&select.group_by, &scope)?;
        let mut condition = |expr: &Option<ast::Expr>, clause| {
            expr.as_ref().map(|expr| self.condition(expr, &scope, clause)).transpose()
        };
        let (having, qualify) = (condition(&select.having, "HAVING")?, condition(&select.qualify, "QUALIFY")?);
        let order = self.order_by(tail.order_by, &scope)?;
        let distinct_on = match &select.distinct {
            Some(ast::Distinct::On(keys)) => {
                keys.iter().map(|key| self.sort_key(key, &scope)).collect::<Result<_>>()?
            }
            _ => Vec::new(),
        };
        let distinct = matches!(select.distinct, Some(ast::Distinct::Distinct));
        let mut selection = Selection { outputs, having, qualify, order, distinct, distinct_on };

        plan = self.aggregate(plan, groups, &mut selection, &columns)?;
        if let Some(having) = selection.having.take() {
            grouping::refuse_calls(&having, "HAVING")?;
            plan = self.filter(plan, having)?;
        }
        plan = self.windows(plan, &mut selection)?;
        if let Some(qualify) = selection.qualify.take() {
            plan = self.filter(plan, qualify)?;
        }
        plan = self.unnest_in_select_list(plan, &mut selection)?;
        self.finish_select(plan, selection, tail)
    }

    /// Applies a WHERE clause.
    pub(super) fn filtered(&mut self, rows: Relation, condition: Option<&ast::Expr>) -> Result<Relation> {
        let Some(condition) = condition else { return Ok(rows) };
        let condition = self.row_condition(condition, &rows.columns, "WHERE")?;
        Ok(Relation { plan: self.filter(rows.plan, condition)?, ..rows })
    }

    /// Projects, removes repeats, sorts and limits. A key that is not selected rides along until the end.
    pub(super) fn finish_select(&mut self, input: LogicalPlan, selection: Selection, tail: Tail) -> Result<Relation> {
        let Selection { mut outputs, order, distinct, distinct_on, .. } = selection;
        let selected = outputs.len();
        let mut index_of = |key: &Expr| -> Result<usize> {
            if let Some(index) = outputs.iter().position(|output| output.value.expr == *key) {
                return Ok(index);
            }
            let data_type = datafusion::logical_expr::ExprSchemable::get_type(key, input.schema())?;
            outputs.push(Output::new("key", Typed::new(key.clone(), data_type)));
            Ok(outputs.len() - 1)
        };
        let sorted: Vec<usize> = order.iter().map(|key| index_of(&key.expr)).collect::<Result<_>>()?;
        let unique: Vec<usize> = distinct_on.iter().map(index_of).collect::<Result<_>>()?;
        let misplaced = |message| Err(Error::new(SqlState::INVALID_COLUMN_REFERENCE, message));
        if distinct && outputs.len() > selected {
            return misplaced("for SELECT DISTINCT, ORDER BY expressions must appear in select list");
        }
        if sorted.iter().take(itertools::Itertools::unique(unique.iter()).count()).any(|key| !unique.contains(key)) {
            return misplaced("SELECT DISTINCT ON expressions must match initial ORDER BY expressions");
        }

        let Relation { mut plan, mut columns } = self.select_outputs(input, outputs)?;
        let key_at = |index: usize| self.key(columns[index].expr(), &plan);
        let order = order.iter().zip(sorted).map(|(key, index)| Ok(key.with_expr(key_at(index)?)));
        let order: Vec<SortExpr> = order.collect::<Result<_>>()?;
        let unique: Vec<Expr> = unique.into_iter().map(key_at).collect::<Result<_>>()?;
        if distinct {
            plan = self.distinct(plan)?;
        } else if !unique.is_empty() {
            plan = self.first_of_each(plan, unique, order.clone())?;
        }
        plan = self.sorted_and_limited(plan, order, tail)?;
        columns.truncate(selected);
        if plan.schema().fields().len() > selected {
            plan = plan::project(plan, columns.iter().map(|column| column.expr()))?;
        }
        Ok(Relation { plan, columns })
    }

    fn sorted_and_limited(&mut self, rows: LogicalPlan, order: Vec<SortExpr>, tail: Tail) -> Result<LogicalPlan> {
        match tail.fetch {
            Some(count @ 1..) if tail.with_ties => {
                let rank = self.fresh_column("rank");
                let ranked = plan::rank_rows(rows, order.clone(), &rank)?;
                let leading = plan::filter(ranked, [Expr::Column(rank).lt_eq(lit((tail.skip + count) as u64))])?;
                plan::limit(plan::sort(leading, order), tail.skip, None)
            }
            fetch => plan::limit(plan::sort(rows, order), tail.skip, fetch),
        }
    }

    pub(super) fn order_by(&mut self, keys: &[ast::OrderByExpr], scope: &Scope) -> Result<Vec<SortExpr>> {
        keys.iter().map(|key| sorted(self.sort_key(&key.expr, scope)?, key)).collect()
    }

    /// A position or a bare name means an item of the select list. Anything else is over the input.
    fn sort_key(&mut self, key: &ast::Expr, scope: &Scope) -> Result<Expr> {
        let output = match key {
            ast::Expr::Identifier(name) => find_output(scope.aliases, &Name::from(name))?,
            _ => output_at(key, scope.aliases, "ORDER BY")?,
        };
        match output {
            Some(output) => Ok(output.value.expr.clone()),
            None => Ok(self.expr(key, scope)?.settle().expr),
        }
    }
}

/// NULL sorts as the greatest value unless told otherwise.
pub fn sorted(expr: Expr, key: &ast::OrderByExpr) -> Result<SortExpr> {
    refuse([(key.with_fill.is_some(), "WITH FILL")])?;
    let ascending = key.options.asc.unwrap_or(true);
    Ok(expr.sort(ascending, key.options.nulls_first.unwrap_or(!ascending)))
}

/// The item of the select list that `key` names, if `key` is a number.
pub fn output_at<'o>(key: &ast::Expr, outputs: &'o [Output], clause: &str) -> Result<Option<&'o Output>> {
    let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(number, _), .. }) = key else {
        return Ok(None);
    };
    let output = number.parse::<usize>().ok().and_then(|position| outputs.get(position.checked_sub(1)?));
    output.map(Some).ok_or_else(|| {
        Error::new(SqlState::INVALID_COLUMN_REFERENCE, format!("{clause} position {number} is not in select list"))
    })
}
