//! The select list: `*` with EXCLUDE, REPLACE and RENAME, and the names of result columns.

use datafusion::common::{NullHandling, UnnestOptions};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use sqlparser::ast;

use super::scope::{self, Output, Scope};
use super::select::Selection;
use super::{Binder, grouping, refuse};
use crate::error::{Error, Result, SqlState};
use crate::query::{names, plan};
use crate::sql::Name;
use crate::types;

/// The protocol counts columns in a signed 16-bit number.
const MAX_COLUMNS: usize = i16::MAX as usize;

impl Binder<'_> {
    pub(super) fn select_list(&mut self, items: &[ast::SelectItem], scope: &Scope) -> Result<Vec<Output>> {
        let mut outputs: Vec<Output> = Vec::with_capacity(items.len());
        for item in items {
            let scope = Scope { aliases: &outputs, ..*scope };
            let made = match item {
                ast::SelectItem::UnnamedExpr(expr) => {
                    let value = self.expr(expr, &scope)?;
                    let name = self.column_name(expr, &scope).or_else(|| name_from_type(expr, &value.data_type));
                    vec![Output::new(name.as_deref().unwrap_or("?column?"), value)]
                }
                ast::SelectItem::ExprWithAlias { expr, alias } => {
                    vec![Output::new(&Name::from(alias).text, self.expr(expr, &scope)?)]
                }
                ast::SelectItem::Wildcard(options) => self.wildcard(&[], options, &scope)?,
                ast::SelectItem::QualifiedWildcard(
                    ast::SelectItemQualifiedWildcardKind::ObjectName(table),
                    options,
                ) => self.wildcard(&parts(table), options, &scope)?,
                other => return Err(Error::unsupported(format!("the select item {other}"))),
            };
            outputs.extend(made);
            if outputs.len() > MAX_COLUMNS {
                let message = format!("a select list can have at most {MAX_COLUMNS} entries");
                return Err(Error::new(SqlState::TOO_MANY_COLUMNS, message));
            }
        }
        Ok(outputs)
    }

    fn wildcard(
        &mut self,
        table: &[Name],
        options: &ast::WildcardAdditionalOptions,
        scope: &Scope,
    ) -> Result<Vec<Output>> {
        refuse([(options.opt_ilike.is_some(), "* ILIKE"), (options.opt_alias.is_some(), "an alias for *")])?;
        let mut columns = scope::visible(scope.columns, table)?.ok_or_else(|| scope::missing_table(table))?;
        let mut excluded: Vec<Vec<Name>> = match &options.opt_exclude {
            Some(ast::ExcludeSelectItem::Single(name)) => vec![parts(name)],
            Some(ast::ExcludeSelectItem::Multiple(names)) => names.iter().map(parts).collect(),
            None => Vec::new(),
        };
        if let Some(except) = &options.opt_except {
            let names = std::iter::once(&except.first_element).chain(&except.additional_elements);
            excluded.extend(names.map(|name| vec![Name::from(name)]));
        }
        for (name, qualifier) in excluded.iter().filter_map(|parts| parts.split_last()) {
            let among = match qualifier {
                [] => columns.clone(),
                _ => scope::visible(scope.columns, qualifier)?.ok_or_else(|| scope::missing_table(qualifier))?,
            };
            let column = among[names::column(name, among.iter().map(|column| column.name.as_str()))?];
            columns.retain(|kept| !std::ptr::eq(*kept, column));
        }
        if columns.is_empty() {
            return Err(Error::syntax("* selects no column here"));
        }

        let index = |name: &ast::Ident| names::column(&name.into(), columns.iter().map(|column| column.name.as_str()));
        let mut outputs: Vec<Output> = columns.iter().map(|column| column.output()).collect();
        for item in options.opt_replace.iter().flat_map(|replace| &replace.items) {
            outputs[index(&item.column_name)?].value = self.expr(&item.expr, scope)?;
        }
        let renames = match &options.opt_rename {
            Some(ast::RenameSelectItem::Single(rename)) => std::slice::from_ref(rename),
            Some(ast::RenameSelectItem::Multiple(renames)) => renames,
            None => &[],
        };
        for rename in renames {
            outputs[index(&rename.ident)?].name = Name::from(&rename.alias).text;
        }
        Ok(outputs)
    }

    /// The name that PostgreSQL gives a column with no alias, if the expression suggests one.
    fn column_name(&self, expr: &ast::Expr, scope: &Scope) -> Option<String> {
        let column = |parts: &[ast::Ident]| match self.reference(parts, scope) {
            Ok(output) => Some(output.name),
            Err(_) => parts.last().map(|last| Name::from(last).text),
        };
        let name = match expr {
            ast::Expr::Identifier(name) => return column(std::slice::from_ref(name)),
            ast::Expr::CompoundIdentifier(parts) => return column(parts),
            ast::Expr::Function(call) => return parts(&call.name).pop().map(|name| name.text),
            ast::Expr::Nested(inner) | ast::Expr::Cast { expr: inner, .. } | ast::Expr::Collate { expr: inner, .. } => {
                return self.column_name(inner, scope);
            }
            ast::Expr::CompoundFieldAccess { root, access_chain } => {
                let last_field = access_chain.iter().rev().find_map(|access| match access {
                    ast::AccessExpr::Dot(ast::Expr::Identifier(field)) => Some(Name::from(field).text),
                    _ => None,
                });
                return last_field.or_else(|| self.column_name(root, scope));
            }
            ast::Expr::Subquery(query) => return self.subquery_name(query),
            ast::Expr::Case { else_result, .. } => return self.column_name(else_result.as_ref()?, scope),
            ast::Expr::Exists { negated: false, .. } => "exists",
            ast::Expr::Array(_) => "array",
            ast::Expr::Extract { .. } => "extract",
            ast::Expr::AtTimeZone { .. } => "timezone",
            ast::Expr::Substring { shorthand: true, .. } => "substr",
            ast::Expr::Substring { .. } => "substring",
            ast::Expr::Position { .. } => "position",
            ast::Expr::Overlay { .. } => "overlay",
            ast::Expr::Ceil { .. } => "ceil",
            ast::Expr::Floor { .. } => "floor",
            ast::Expr::Trim { trim_where, .. } => super::call::trim_function(trim_where.as_ref()),
            _ => return None,
        };
        Some(name.into())
    }

    /// `SELECT unnest(a)` repeats each row for the elements of its arrays.
    pub(super) fn unnest_in_select_list(
        &mut self,
        input: LogicalPlan,
        selection: &mut Selection,
    ) -> Result<LogicalPlan> {
        let mut arrays = Vec::new();
        let mut ids = Vec::new();
        for call in grouping::find(selection, |expr| matches!(expr, Expr::Unnest(_)))? {
            let Expr::Unnest(unnest) = &call else { continue };
            grouping::refuse_calls(&unnest.expr, "a set-returning function")?;
            let id = self.fresh_column("unnest");
            arrays.push(plan::named(*unnest.expr.clone(), &id));
            grouping::replace(selection.exprs(), &[(call, Expr::Column(id.clone()))].into())?;
            ids.push(id);
        }
        if ids.is_empty() {
            return Ok(input);
        }
        let input = self.join_subqueries(input, &mut arrays)?;
        unnest(plan::extend(input, arrays)?, ids)
    }
}

pub fn unnest(input: LogicalPlan, columns: Vec<datafusion::common::Column>) -> Result<LogicalPlan> {
    let options = UnnestOptions::new().with_null_handling(NullHandling::Drop);
    Ok(LogicalPlanBuilder::from(input).unnest_columns_with_options(columns, options)?.build()?)
}

/// The weaker names, which any name from inside the expression overrides.
fn name_from_type(expr: &ast::Expr, data_type: &arrow::datatypes::DataType) -> Option<String> {
    match expr {
        ast::Expr::Nested(inner) => name_from_type(inner, data_type),
        ast::Expr::Case { .. } => Some("case".into()),
        ast::Expr::Cast { .. } | ast::Expr::TypedString(_) | ast::Expr::Interval(_) => {
            Some(types::pg_type(data_type).name().trim_start_matches('_').into())
        }
        _ => None,
    }
}

pub fn parts(name: &ast::ObjectName) -> Vec<Name> {
    name.0.iter().filter_map(ast::ObjectNamePart::as_ident).map(Name::from).collect()
}
