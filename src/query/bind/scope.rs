//! The names that an expression can see, and what they stand for in the plan.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::Column as PlanColumn;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;
use sqlparser::ast;

use super::Binder;
use crate::error::{Error, Result, SqlState};
use crate::query::names;
use crate::query::semantics::Typed;
use crate::sql::{Found, Name};

/// An alias is replaced by its expression, so a chain of them could double in size at each link.
const MAX_ALIAS_SIZE: usize = 20_000;

#[derive(Clone)]
pub struct Relation {
    pub plan: LogicalPlan,
    pub columns: Vec<Column>,
}

#[derive(Clone)]
pub struct Column {
    pub name: String,
    pub table: Option<Arc<TableLabel>>,
    pub id: PlanColumn,
    pub data_type: DataType,
    /// USING has merged it with another, so it needs its table's name and is not in `*`.
    pub qualified_only: bool,
    /// The bare string, NULL or parameter that it selects, which UNION and INSERT may still give a type.
    pub untyped: Option<Typed>,
    /// The columns of its table's primary key.
    pub primary_key: Option<Arc<[PlanColumn]>>,
    /// It is all that a function in FROM gives, so the table's name stands for it too.
    pub is_whole_row: bool,
}

#[derive(PartialEq)]
pub struct TableLabel {
    pub schema: Option<String>,
    pub name: String,
}

/// An item of a select list.
#[derive(Clone)]
pub struct Output {
    pub name: String,
    pub value: Typed,
}

#[derive(Clone, Copy)]
pub struct Scope<'s> {
    pub columns: &'s [Column],
    pub aliases: &'s [Output],
    pub windows: &'s [ast::NamedWindowDefinition],
}

impl Output {
    pub fn new(name: &str, value: Typed) -> Self {
        Self { name: name.into(), value }
    }
}

impl<'s> Scope<'s> {
    pub fn of(columns: &'s [Column]) -> Self {
        Self { columns, aliases: &[], windows: &[] }
    }
}

impl Column {
    pub fn new(name: &str, id: PlanColumn, data_type: DataType) -> Self {
        Self {
            name: name.into(),
            table: None,
            id,
            data_type,
            qualified_only: false,
            untyped: None,
            primary_key: None,
            is_whole_row: false,
        }
    }

    pub fn expr(&self) -> Expr {
        Expr::Column(self.id.clone())
    }

    /// As a column of a result.
    pub fn field(&self) -> Field {
        Field::new(&self.name, self.data_type.clone(), true)
    }

    pub fn value(&self) -> Typed {
        Typed::new(self.expr(), self.data_type.clone())
    }

    /// Its value for a context that decides its type.
    pub fn adaptable(&self) -> Typed {
        self.untyped.clone().unwrap_or_else(|| self.value())
    }

    pub fn output(&self) -> Output {
        Output::new(&self.name, self.value())
    }
}

impl Relation {
    /// Every column of `plan`, under the name that it has there.
    pub fn of(plan: LogicalPlan) -> Self {
        let column = |(table, field): (Option<&_>, &Arc<Field>)| {
            Column::new(field.name(), PlanColumn::from((table, field)), field.data_type().clone())
        };
        Self { columns: plan.schema().iter().map(column).collect(), plan }
    }

    pub fn labelled(mut self, schema: Option<&str>, name: &str) -> Self {
        let label = Arc::new(TableLabel { schema: schema.map(Into::into), name: name.into() });
        for column in &mut self.columns {
            column.table = Some(label.clone());
            column.untyped = None;
            column.is_whole_row = false;
        }
        self
    }

    pub fn aliased(mut self, alias: Option<&ast::TableAlias>) -> Result<Self> {
        self.columns.iter_mut().for_each(|column| column.untyped = None);
        let Some(alias) = alias else { return Ok(self) };
        super::refuse([
            (alias.at.is_some(), "AT in a table alias"),
            (alias.columns.iter().any(|column| column.data_type.is_some()), "a type in a table alias"),
        ])?;
        let name = Name::from(&alias.name).text;
        self.columns.retain(|column| !column.qualified_only);
        if alias.columns.len() > self.columns.len() {
            let (available, specified) = (self.columns.len(), alias.columns.len());
            return Err(Error::new(
                SqlState::INVALID_COLUMN_REFERENCE,
                format!("table \"{name}\" has {available} columns available but {specified} columns specified"),
            ));
        }
        for (column, given) in self.columns.iter_mut().zip(&alias.columns) {
            column.name = Name::from(&given.name).text;
        }
        Ok(self.labelled(None, &name))
    }
}

/// The columns of `table.*`, or of `*` when there is no qualifier. None if no such table is in scope.
pub fn visible<'c>(columns: &'c [Column], qualifier: &[Name]) -> Result<Option<Vec<&'c Column>>> {
    let (schema, table) = match qualifier {
        [] => return Ok(Some(columns.iter().filter(|column| !column.qualified_only).collect())),
        [table] => (None, table),
        [.., schema, table] => (Some(schema), table),
    };
    let in_schema = |label: &&Arc<TableLabel>| {
        schema.is_none_or(|schema| matches!(schema.find(label.schema.as_deref()), Found::One(_)))
    };
    let labels = columns.iter().filter_map(|column| column.table.as_ref()).filter(in_schema);
    let labels: Vec<_> = labels.unique_by(|label| Arc::as_ptr(label)).collect();
    let found = names::position("table", table, labels.iter().map(|label| label.name.as_str()))?;
    Ok(found.map(|index| columns.iter().filter(|column| column.table.as_ref() == Some(labels[index])).collect()))
}

pub fn find<'c>(columns: &[&'c Column], name: &Name) -> Result<Option<&'c Column>> {
    Ok(names::position("column", name, columns.iter().map(|column| column.name.as_str()))?.map(|index| columns[index]))
}

pub fn missing_table(qualifier: &[Name]) -> Error {
    let table = qualifier.iter().join(".");
    Error::new(SqlState::UNDEFINED_TABLE, format!("missing FROM-clause entry for table \"{table}\""))
}

/// The select-list item called `name`. Repeats of one expression count as one.
pub fn find_output<'o>(outputs: &'o [Output], name: &Name) -> Result<Option<&'o Output>> {
    let alike = outputs.iter().filter(|output| !matches!(name.find([output.name.as_str()]), Found::None));
    let alike: Vec<_> = alike.unique_by(|output| (&output.name, &output.value.expr)).collect();
    Ok(names::position("column", name, alike.iter().map(|output| output.name.as_str()))?.map(|index| alike[index]))
}

impl Binder<'_> {
    /// Resolves `column`, `table.column` or `schema.table.column`, and keeps the column's own spelling.
    pub(super) fn reference(&self, parts: &[ast::Ident], scope: &Scope) -> Result<Output> {
        let names: Vec<Name> = parts.iter().map(Name::from).collect();
        self.resolve(&names, scope).map_err(|error| self.located(error, parts.first()))
    }

    fn resolve(&self, parts: &[Name], scope: &Scope) -> Result<Output> {
        let Some((name, qualifier)) = parts.split_last() else { return Err(Error::syntax("empty column name")) };
        let levels = std::iter::once(scope.columns).chain(self.outer.iter().rev().map(Vec::as_slice));
        let mut candidates = Vec::new();
        for (depth, level) in levels.enumerate() {
            let Some(columns) = visible(level, qualifier)? else { continue };
            let is_row = |column: &&Column| {
                column.is_whole_row && column.table.as_ref().is_some_and(|table| table.name == name.text)
            };
            let as_row = || Some((columns.iter().copied().find(is_row)?, &name.text));
            if let Some((column, spelling)) = find(&columns, name)?.map(|column| (column, &column.name)).or_else(as_row)
            {
                let field = || Arc::new(Field::new(&column.id.name, column.data_type.clone(), true));
                let expr =
                    if depth == 0 { column.expr() } else { Expr::OuterReferenceColumn(field(), column.id.clone()) };
                return Ok(Output::new(spelling, Typed::new(expr, column.data_type.clone())));
            }
            candidates.extend(columns.iter().map(|column| column.name.as_str()));
            if !qualifier.is_empty() {
                return Err(names::undefined_column(&name.text, candidates));
            }
        }
        if !qualifier.is_empty() {
            return Err(missing_table(qualifier));
        }
        match find_output(scope.aliases, name)? {
            Some(alias) => reusable(alias),
            None => Err(names::undefined_column(&name.text, candidates)),
        }
    }

    /// Binds a subquery, for which `columns` are those of the enclosing query.
    pub(super) fn nested<T>(&mut self, columns: &[Column], bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.outer.push(columns.to_vec());
        let bound = bind(self);
        self.outer.pop();
        bound
    }
}

fn reusable(alias: &Output) -> Result<Output> {
    let hint = "Select it in a subquery, and use it outside.";
    if alias.value.expr.is_volatile() {
        return Err(Error::unsupported(format!("using the volatile alias \"{}\" again", alias.name)).hint(hint));
    }
    let mut size = 0;
    alias.value.expr.apply(|_| {
        size += 1;
        Ok(TreeNodeRecursion::Continue)
    })?;
    if size > MAX_ALIAS_SIZE {
        let message = format!("alias \"{}\" is too complex to use again", alias.name);
        return Err(Error::new(SqlState::STATEMENT_TOO_COMPLEX, message).hint(hint));
    }
    Ok(alias.clone())
}
