//! UNPIVOT: which columns become rows, under which labels and as which type.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::logical_expr::{Extension, LogicalPlan};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::Binder;
use super::scope::{Column, Output, Relation};
use crate::error::{Error, Result, SqlState};
use crate::query::semantics::Typed;
use crate::query::unpivot::{Shape, Unpivot};
use crate::query::{names, plan};
use crate::sql::Name;
use crate::types;

impl Binder<'_> {
    pub(super) fn unpivot(
        &mut self,
        input: Relation,
        value_names: &ast::Expr,
        label_name: &ast::Ident,
        items: &[ast::ExprWithAlias],
        include_nulls: bool,
    ) -> Result<Relation> {
        let columns: Vec<Column> = input.columns.into_iter().filter(|column| !column.qualified_only).collect();
        let value_names = identifiers(value_names)?;
        let groups = groups(items, &columns)?;
        if let Some((label, group)) = groups.iter().find(|(_, group)| group.len() != value_names.len()) {
            let (given, wanted) = (group.len(), value_names.len());
            return Err(Error::syntax(format!("UNPIVOT makes {wanted} value columns, but \"{label}\" has {given}")));
        }
        let mut values = Vec::new();
        for (place, name) in value_names.iter().enumerate() {
            let sources: Vec<&Column> = groups.iter().map(|(_, group)| &columns[group[place]]).collect();
            let data_type = self.unpivoted_type(&sources)?;
            let converted = sources.iter().map(|column| self.semantics.convert(column.value(), &data_type));
            values.push((name.text.clone(), converted.collect::<Result<_>>()?));
        }
        let mut is_kept = vec![true; columns.len()];
        groups.iter().flat_map(|(_, group)| group).for_each(|&index| is_kept[index] = false);
        let kept = columns.into_iter().zip(is_kept).filter_map(|(column, kept)| kept.then_some(column)).collect();
        let labels = groups.into_iter().map(|(label, _)| label).collect();
        self.unpivoted(
            Relation { plan: input.plan, columns: kept },
            &Name::from(label_name).text,
            labels,
            values,
            include_nulls,
        )
    }

    /// Keeps the columns of `input`, and adds a label and the values. Each value has an expression for each label.
    pub(super) fn unpivoted(
        &mut self,
        input: Relation,
        label_name: &str,
        labels: Vec<String>,
        values: Vec<(String, Vec<Typed>)>,
        include_nulls: bool,
    ) -> Result<Relation> {
        let mut made = vec![Column::new(label_name, self.fresh_column(label_name), types::TEXT)];
        let mut inputs: Vec<Output> = input.columns.iter().map(Column::output).collect();
        for (name, cells) in values {
            let data_type = cells.first().map_or(types::TEXT, |cell| cell.data_type.clone());
            made.push(Column::new(&name, self.fresh_column(&name), data_type));
            inputs.extend(cells.into_iter().map(|cell| Output::new("cell", cell)));
        }
        names::check_distinct(made.iter().map(|column| column.name.as_str()))?;
        if let Some(taken) = input.columns.iter().find(|kept| made.iter().any(|column| column.name == kept.name)) {
            let message = format!("UNPIVOT makes column \"{}\", which its input already has", taken.name);
            return Err(Error::new(SqlState::DUPLICATE_COLUMN, message));
        }
        let wide = self.select_outputs(input.plan, inputs)?;
        let kept = input.columns.into_iter().zip(wide.columns).map(|(old, new)| Column { id: new.id, ..old });
        let shape =
            Shape { labels, outputs: made.iter().map(|column| column.id.name.clone()).collect(), include_nulls };
        let plan = LogicalPlan::Extension(Extension { node: Arc::new(Unpivot::new(wide.plan, Arc::new(shape))?) });
        let columns: Vec<Column> = kept.chain(made).collect();
        Ok(Relation { plan: plan::project(plan, columns.iter().map(Column::expr))?, columns })
    }

    fn unpivoted_type(&self, columns: &[&Column]) -> Result<DataType> {
        let common = |columns: &[&Column]| {
            self.semantics.common_type(&columns.iter().map(|column| column.value()).collect::<Vec<_>>(), "UNPIVOT")
        };
        common(columns).map_err(|error| {
            let Some(other) = columns.iter().find(|other| common(&[columns[0], other]).is_err()) else { return error };
            let [first, other] = [columns[0], other].map(|c| format!("\"{}\" ({})", c.name, types::name(&c.data_type)));
            Error::new(SqlState::DATATYPE_MISMATCH, format!("UNPIVOT cannot put {first} and {other} in one column"))
                .hint("Cast them to one type, or leave one of them out.")
        })
    }
}

/// Each label, with the indexes of its columns.
fn groups(items: &[ast::ExprWithAlias], columns: &[Column]) -> Result<Vec<(String, Vec<usize>)>> {
    let indexes = |names: Vec<Name>| -> Result<Vec<usize>> {
        names.iter().map(|name| names::column(name, columns.iter().map(|column| column.name.as_str()))).collect()
    };
    let mut groups = Vec::new();
    for item in items {
        if let Some(excluded) = all_except(&item.expr)? {
            let excluded = indexes(excluded)?;
            let others = columns.iter().enumerate().filter(|(index, _)| !excluded.contains(index));
            groups.extend(others.map(|(index, column)| (column.name.clone(), vec![index])));
            continue;
        }
        let group = indexes(identifiers(&item.expr)?)?;
        let label = match &item.alias {
            Some(alias) => Name::from(alias).text,
            None => group.iter().map(|&index| columns[index].name.as_str()).collect::<Vec<_>>().join("_"),
        };
        groups.push((label, group));
    }
    if groups.is_empty() {
        return Err(Error::syntax("UNPIVOT has no column left to unpivot"));
    }
    Ok(groups)
}

/// The names after `* EXCLUDE`, which the parser gives as the arguments of a function `*`.
fn all_except(item: &ast::Expr) -> Result<Option<Vec<Name>>> {
    let ast::Expr::Function(ast::Function { name, args: FunctionArguments::List(list), .. }) = item else {
        return Ok(None);
    };
    if super::select_list::parts(name).iter().any(|part| part.text != "*") {
        return Ok(None);
    }
    let name = |arg: &FunctionArg| match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Identifier(name))) => Ok(Name::from(name)),
        other => Err(Error::syntax(format!("EXCLUDE takes column names, not {other}"))),
    };
    list.args.iter().map(name).collect::<Result<_>>().map(Some)
}

fn identifiers(expr: &ast::Expr) -> Result<Vec<Name>> {
    match expr {
        ast::Expr::Identifier(name) => Ok(vec![name.into()]),
        ast::Expr::Nested(inner) => identifiers(inner),
        ast::Expr::Tuple(items) => itertools::Itertools::flatten_ok(items.iter().map(identifiers)).collect(),
        other => {
            Err(Error::syntax(format!("UNPIVOT takes column names, not {other}")).hint("Compute it in a subquery."))
        }
    }
}
