//! The FROM clause: its items, and the joins between them.

use datafusion::logical_expr::{Expr, JoinType};
use itertools::Itertools;
use sqlparser::ast::{self, BinaryOperator, JoinConstraint, JoinOperator, TableFactor};

use super::scope::{self, Column, Relation, Scope};
use super::select_list::parts;
use super::{Binder, refuse};
use crate::error::{Error, Result, SqlState};
use crate::query::plan;
use crate::sql::{Found, Name};

impl Binder<'_> {
    pub(super) fn tables_in_from(&mut self, items: &[ast::TableWithJoins]) -> Result<Relation> {
        let Some((first, rest)) = items.split_first() else { return Ok(Relation::of(plan::one_row())) };
        let first = self.joined_tables(first)?;
        self.joined_with(first, rest)
    }

    /// Pairs each row with every row of the items.
    pub(super) fn joined_with(&mut self, mut rows: Relation, items: &[ast::TableWithJoins]) -> Result<Relation> {
        for item in items {
            let lateral = is_lateral(&item.relation) || item.joins.iter().any(|join| is_lateral(&join.relation));
            let visible = if lateral { rows.columns.as_slice() } else { &[] };
            let right = self.nested(visible, |binder| binder.joined_tables(item))?;
            rows = self.join(rows, right, JoinType::Inner, &JoinConstraint::None)?;
        }
        Ok(rows)
    }

    fn joined_tables(&mut self, tables: &ast::TableWithJoins) -> Result<Relation> {
        let mut rows = self.table_factor(&tables.relation)?;
        for join in &tables.joins {
            let (kind, constraint) = match &join.join_operator {
                JoinOperator::CrossJoin(JoinConstraint::None) => (JoinType::Inner, None),
                JoinOperator::Join(on) | JoinOperator::Inner(on) => (JoinType::Inner, Some(on)),
                JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (JoinType::Left, Some(on)),
                JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (JoinType::Right, Some(on)),
                JoinOperator::FullOuter(on) => (JoinType::Full, Some(on)),
                JoinOperator::Semi(on) | JoinOperator::LeftSemi(on) => (JoinType::LeftSemi, Some(on)),
                JoinOperator::Anti(on) | JoinOperator::LeftAnti(on) => (JoinType::LeftAnti, Some(on)),
                JoinOperator::RightSemi(on) => (JoinType::RightSemi, Some(on)),
                JoinOperator::RightAnti(on) => (JoinType::RightAnti, Some(on)),
                _ => return Err(Error::unsupported("this kind of join")),
            };
            if let Some(JoinConstraint::None) = constraint {
                return Err(Error::syntax("JOIN needs ON or USING").hint("Use CROSS JOIN to pair all rows."));
            }
            let visible = if is_lateral(&join.relation) { rows.columns.as_slice() } else { &[] };
            let right = self.nested(visible, |binder| binder.table_factor(&join.relation))?;
            rows = self.join(rows, right, kind, constraint.unwrap_or(&JoinConstraint::None))?;
        }
        Ok(rows)
    }

    #[recursive::recursive]
    pub(super) fn table_factor(&mut self, factor: &TableFactor) -> Result<Relation> {
        let (rows, alias) = match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_hints,
            } => {
                refuse([
                    (sample.is_some(), "TABLESAMPLE"),
                    (!with_hints.is_empty() || !index_hints.is_empty(), "a table hint"),
                    (!partitions.is_empty() || json_path.is_some(), "this form of table reference"),
                    (args.is_some() && version.is_some(), "AS OF on a function"),
                    (args.is_none() && *with_ordinality, "WITH ORDINALITY on a table"),
                ])?;
                match args {
                    Some(args) => return self.table_function(name, &args.args, *with_ordinality, alias.as_ref()),
                    None => (self.table(name, version.as_ref())?, alias),
                }
            }
            TableFactor::Function { name, args, with_ordinality, alias, .. } => {
                return self.table_function(name, args, *with_ordinality, alias.as_ref());
            }
            TableFactor::UNNEST { alias, array_exprs, with_offset: false, with_ordinality, .. } => {
                let name = ast::ObjectName::from(vec![ast::Ident::new("unnest")]);
                let argument = |array: &ast::Expr| ast::FunctionArg::Unnamed(array.clone().into());
                let args: Vec<_> = array_exprs.iter().map(argument).collect();
                return self.table_function(&name, &args, *with_ordinality, alias.as_ref());
            }
            TableFactor::Derived { subquery, alias, sample: None, .. } => (self.query(subquery)?, alias),
            TableFactor::NestedJoin { table_with_joins, alias } => (self.joined_tables(table_with_joins)?, alias),
            TableFactor::Unpivot { table, value, name, columns, null_inclusion, alias } => {
                let input = self.table_factor(table)?;
                let include_nulls = matches!(null_inclusion, Some(ast::NullInclusion::IncludeNulls));
                (self.unpivot(input, value, name, columns, include_nulls)?, alias)
            }
            TableFactor::Pivot { table, aggregate_functions, value_column, value_source, default_on_null, alias } => {
                refuse([(default_on_null.is_some(), "DEFAULT ON NULL")])?;
                let input = self.table_factor(table)?;
                (self.pivot(input, aggregate_functions, value_column, value_source)?, alias)
            }
            other => return Err(Error::unsupported(format!("the FROM item {other}"))),
        };
        rows.aliased(alias.as_ref())
    }

    pub(super) fn join(
        &mut self,
        left: Relation,
        right: Relation,
        kind: JoinType,
        on: &JoinConstraint,
    ) -> Result<Relation> {
        check_labels_differ(&left.columns, &right.columns)?;
        let split = left.columns.len();
        let mut columns = [left.columns, right.columns].concat();
        let mut shared = Vec::new();
        let mut conditions = Vec::new();
        match on {
            JoinConstraint::None => {}
            JoinConstraint::On(condition) => conditions.push(self.row_condition(condition, &columns, "JOIN/ON")?),
            JoinConstraint::Using(_) | JoinConstraint::Natural => shared = shared_columns(&columns, split, on)?,
        }
        for &(left, right) in &shared {
            conditions
                .push(self.semantics.binary(columns[left].value(), &BinaryOperator::Eq, columns[right].value())?.expr);
        }
        let mut plan = self.join_plans(left.plan, right.plan, kind, conditions)?;
        match kind {
            JoinType::LeftSemi | JoinType::LeftAnti => columns.truncate(split),
            JoinType::RightSemi | JoinType::RightAnti => columns = columns.split_off(split),
            _ if !shared.is_empty() => {
                let (merged, exprs): (Vec<_>, Vec<_>) = shared
                    .iter()
                    .map(|&(left, right)| self.merged(&columns[left], &columns[right], kind))
                    .try_collect::<_, Vec<_>, _>()?
                    .into_iter()
                    .unzip();
                shared
                    .iter()
                    .flat_map(|&(left, right)| [left, right])
                    .for_each(|index| columns[index].qualified_only = true);
                columns.splice(..0, merged);
                if exprs.iter().any(Option::is_some) {
                    plan = plan::extend(plan, exprs.into_iter().flatten())?;
                }
            }
            _ => {}
        }
        Ok(Relation { plan, columns })
    }

    /// The one column that USING makes of two, and its expression unless one of them serves as it is.
    fn merged(&mut self, left: &Column, right: &Column, kind: JoinType) -> Result<(Column, Option<Expr>)> {
        let data_type = self.semantics.common_type(&[left.value(), right.value()], "JOIN/USING")?;
        let value = match kind {
            JoinType::Full => self.semantics.function("coalesce", vec![left.value(), right.value()])?,
            JoinType::Right => right.value(),
            _ => left.value(),
        };
        Ok(match self.semantics.convert(value, &data_type)?.expr {
            Expr::Column(id) => (Column::new(&left.name, id, data_type), None),
            expr => {
                let id = self.fresh_column(&left.name);
                let expr = plan::named(expr, &id);
                (Column::new(&left.name, id, data_type), Some(expr))
            }
        })
    }

    /// A condition on single rows, as in WHERE and ON.
    pub(super) fn row_condition(&mut self, expr: &ast::Expr, columns: &[Column], clause: &str) -> Result<Expr> {
        let condition = self.condition(expr, &Scope::of(columns), clause)?;
        super::grouping::refuse_calls(&condition, clause)?;
        Ok(condition)
    }
}

/// Functions may always read the items before them. Subqueries must ask.
fn is_lateral(factor: &TableFactor) -> bool {
    matches!(
        factor,
        TableFactor::Derived { lateral: true, .. }
            | TableFactor::Table { args: Some(_), .. }
            | TableFactor::Function { .. }
            | TableFactor::UNNEST { .. }
    )
}

/// The pairs of columns that USING or NATURAL makes equal. The right side's columns start at `split`.
fn shared_columns(columns: &[Column], split: usize, on: &JoinConstraint) -> Result<Vec<(usize, usize)>> {
    let (left, right) = columns.split_at(split);
    let side = |columns| scope::visible(columns, &[]).map(Option::unwrap_or_default);
    let (left, right) = (side(left)?, side(right)?);
    let names: Vec<Name> = match on {
        JoinConstraint::Using(names) => names.iter().flat_map(parts).collect(),
        _ => (left.iter().map(|column| Name { text: column.name.clone(), quoted: false }))
            .filter(|name| !matches!(name.find(right.iter().map(|column| column.name.as_str())), Found::None))
            .collect(),
    };
    crate::query::names::check_distinct(names.iter().map(|name| name.text.as_str()))?;
    let index = |among: &[&Column], name: &Name, which: &str| {
        let found = scope::find(among, name)?;
        found.and_then(|found| columns.iter().position(|column| std::ptr::eq(column, found))).ok_or_else(|| {
            let message = format!("column \"{name}\" specified in USING clause does not exist in {which} table");
            Error::new(SqlState::UNDEFINED_COLUMN, message)
        })
    };
    names.iter().map(|name| Ok((index(&left, name, "left")?, index(&right, name, "right")?))).collect()
}

pub fn check_labels_differ(left: &[Column], right: &[Column]) -> Result<()> {
    let labels = |columns: &'_ [Column]| columns.iter().filter_map(|column| column.table.clone()).dedup().collect_vec();
    for (a, b) in labels(left).iter().cartesian_product(&labels(right)) {
        if a.name == b.name && (a.schema == b.schema || a.schema.is_none() || b.schema.is_none()) {
            let message = format!("table name \"{}\" specified more than once", a.name);
            return Err(Error::new(SqlState::DUPLICATE_ALIAS, message).hint("Give each an alias."));
        }
    }
    Ok(())
}
