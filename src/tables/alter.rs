//! ALTER TABLE and ALTER VIEW. Only a new column with a default rewrites any rows.

use std::ops::ControlFlow;

use lakewire_catalog::{Id, Kind, Relation, Rule};
use sqlparser::ast;

use super::constraints::primary_key;
use super::create::new_column;
use super::{Tables, check_not_replaced, relation_exists};
use crate::error::{Error, Result, SqlState};
use crate::lake::{Alteration, NewColumn, TEMP_SCHEMA};
use crate::query::{Query, Target, names};
use crate::sql::{self, AlterAction, ColumnDefinition, Name, ObjectKind, TableName};

impl Tables<'_> {
    pub async fn alter(
        &mut self,
        kind: ObjectKind,
        name: &TableName,
        if_exists: bool,
        actions: &[AlterAction],
    ) -> Result<()> {
        let Some(relation) = self.find(name)? else {
            return self.skip_if(if_exists, names::undefined_relation(self.catalog(), name));
        };
        if kind == ObjectKind::View {
            self.check_kind(&relation, kind)?;
        }
        check_not_replaced(&relation)?;
        for action in actions {
            match action {
                AlterAction::Rename(to) => self.move_relation(&relation, &relation.schema, &to.text)?,
                AlterAction::SetSchema(to) => {
                    let schema = names::schema(self.catalog(), to)?.name.clone();
                    self.move_relation(&relation, &schema, &relation.name)?;
                }
                _ => {
                    self.check_kind(&relation, ObjectKind::Table)?;
                    self.alter_table(&self.target(relation.id).await?, action).await?;
                }
            }
        }
        Ok(())
    }

    /// `IF EXISTS` and `IF NOT EXISTS` turn an error into a notice.
    pub fn skip_if(&self, skip: bool, error: Error) -> Result<()> {
        if !skip {
            return Err(error);
        }
        self.notify(format!("{error}, skipping"));
        Ok(())
    }

    fn move_relation(&mut self, relation: &Relation, schema: &str, name: &str) -> Result<()> {
        if self.catalog().relation(schema, name).is_some() {
            return Err(relation_exists(name));
        }
        if relation.schema == TEMP_SCHEMA && schema != TEMP_SCHEMA {
            return Err(Error::unsupported("moving a temporary relation to another schema"));
        }
        if let Some(dataflow) = self.dataflows_using(relation.id).first() {
            let message = format!("cannot rename \"{}\" because a dataflow names it", relation.qualified());
            return Err(Error::new(SqlState::DEPENDENT_OBJECTS_STILL_EXIST, message)
                .detail(format!("Dataflow \"{}\" depends on it.", dataflow.name))
                .hint("Drop the dataflow first, and create it again with the new name."));
        }
        self.change_relation(relation.id, |relation| (relation.schema, relation.name) = (schema.into(), name.into()));
        Ok(())
    }

    async fn alter_table(&mut self, target: &Target, action: &AlterAction) -> Result<()> {
        let id = target.relation.id;
        match action {
            AlterAction::AddColumn { column, constraints, if_not_exists } => {
                if let Err(taken) = check_name_is_free(target, &column.name) {
                    return self.skip_if(*if_not_exists, taken);
                }
                self.add_column(target, column).await?;
                self.add_constraints(id, constraints).await
            }
            AlterAction::DropColumn { column, if_exists, cascade } => match target.column(column) {
                Ok(index) => self.drop_column(target, &target.columns()[index].name, *cascade).await,
                Err(missing) => self.skip_if(*if_exists, missing),
            },
            AlterAction::RenameColumn { from, to } => {
                let index = target.column(from)?;
                check_name_is_free(target, to)?;
                self.rename_column(target, index, &to.text).await
            }
            AlterAction::AddConstraint(constraint) => self.add_constraints(id, std::slice::from_ref(constraint)).await,
            AlterAction::DropConstraint { name, if_exists, cascade } => {
                self.drop_constraint(target, name, *if_exists, *cascade)
            }
            AlterAction::SetDefault { column, default } => {
                let column = &target.columns()[target.column(column)?];
                self.set_default(id, &column.name, &column.data_type, default.as_ref())
            }
            AlterAction::SetNotNull { column, not_null: true } => self.set_not_null(id, column).await,
            AlterAction::SetNotNull { column, not_null: false } => {
                let column = target.columns()[target.column(column)?].name.clone();
                if primary_key(target).is_some_and(|key| key.contains(&column)) {
                    let message = format!("column \"{column}\" is in a primary key");
                    return Err(Error::new(SqlState::INVALID_TABLE_DEFINITION, message));
                }
                self.transaction.alter_table(id, Alteration::SetNullable { column, nullable: true }).await
            }
            AlterAction::SetProperties(properties) => {
                self.transaction.alter_table(id, Alteration::SetProperties(properties.iter().cloned().collect())).await
            }
            AlterAction::Rename(_) | AlterAction::SetSchema(_) => {
                Err(Error::internal("a rename is not a change of columns"))
            }
        }
    }

    async fn add_column(&mut self, before: &Target, column: &ColumnDefinition) -> Result<()> {
        let id = before.relation.id;
        self.transaction
            .alter_table(id, Alteration::AddColumn(NewColumn { nullable: true, ..new_column(column) }))
            .await?;
        self.set_default(id, &column.name.text, &column.declared.data_type, column.default.as_ref())?;
        if column.default.is_some() {
            // Delta has no default for rows that are already stored, so they are written again with it.
            let old_columns = before.listed_columns(&[])?;
            let rows = Query::stored(before.snapshot.file_set(), &old_columns)?;
            self.empty(&self.target(id).await?, "ADD COLUMNS").await?;
            self.load(&self.target(id).await?, &rows, &old_columns).await?;
        }
        if column.not_null {
            self.set_not_null(id, &column.name).await?;
        }
        Ok(())
    }

    async fn drop_column(&mut self, target: &Target, column: &str, cascade: bool) -> Result<()> {
        let id = target.relation.id;
        let mut kept = Vec::new();
        for constraint in target.constraints() {
            let columns = match &constraint.rule {
                Rule::Key { columns, .. } | Rule::ForeignKey { columns, .. } => columns.clone(),
                Rule::Check { sql } => self.binder().checked_columns(&sql::parse_expr(sql)?, target)?,
            };
            if !columns.iter().any(|used| used == column) {
                kept.push(constraint.clone());
            }
        }
        self.change_relation(id, |relation| drop(relation.column_comments.remove(column)));
        self.change_table(id, |table| {
            table.constraints = kept;
            table.defaults.remove(column);
        });
        self.transaction.alter_table(id, Alteration::DropColumn(column.into())).await?;
        self.check_dependents(id, cascade).await
    }

    async fn rename_column(&mut self, target: &Target, index: usize, to: &str) -> Result<()> {
        let (id, from) = (target.relation.id, &target.columns()[index].name);
        let rename = |name: &mut String| {
            if name == from {
                *name = to.into();
            }
        };
        let mut constraints = target.constraints().to_vec();
        for constraint in &mut constraints {
            match &mut constraint.rule {
                Rule::Key { columns, .. } | Rule::ForeignKey { columns, .. } => columns.iter_mut().for_each(rename),
                Rule::Check { sql } => *sql = renamed_in_check(sql, target, index, to)?,
            }
        }
        self.change_table(id, |table| {
            table.constraints = constraints;
            table.reshaped += 1;
        });
        self.change_relation(id, |relation| {
            let defaults = if let Kind::Table(table) = &mut relation.kind { Some(&mut table.defaults) } else { None };
            for by_column in defaults.into_iter().chain([&mut relation.column_comments]) {
                let moved = by_column.remove(from);
                by_column.extend(moved.map(|text| (to.to_owned(), text)));
            }
        });
        for dependent in self.relations_using(id) {
            self.change_relation(dependent.id, |relation| columns_of(relation, id).into_iter().for_each(rename));
        }
        self.transaction.alter_table(id, Alteration::RenameColumn { from: from.clone(), to: to.into() }).await
    }

    fn drop_constraint(&mut self, target: &Target, name: &Name, if_exists: bool, cascade: bool) -> Result<()> {
        let id = target.relation.id;
        let candidates = target.constraints().iter().map(|constraint| constraint.name.as_str());
        let Some(index) = names::position("constraint", name, candidates)? else {
            let message = format!("constraint \"{name}\" of relation \"{}\" does not exist", target.relation.name);
            return self.skip_if(if_exists, Error::new(SqlState::UNDEFINED_OBJECT, message));
        };
        self.change_table(id, |table| drop(table.constraints.remove(index)));
        match &target.constraints()[index].rule {
            Rule::Key { columns, .. } => self.drop_foreign_keys(id, cascade, |referenced| referenced == columns),
            _ => Ok(()),
        }
    }
}

fn check_name_is_free(target: &Target, name: &Name) -> Result<()> {
    if target.column_names().any(|column| column == name.text) {
        let message = format!("column \"{name}\" of relation \"{}\" already exists", target.relation.name);
        return Err(Error::new(SqlState::DUPLICATE_COLUMN, message));
    }
    Ok(())
}

/// The places where a view or a foreign key names a column of `table`.
fn columns_of(relation: &mut Relation, table: Id) -> Vec<&mut String> {
    match &mut relation.kind {
        Kind::View(view) => {
            let sources = view.sources.iter_mut().filter(|source| source.relation == table);
            sources.flat_map(|source| &mut source.columns).map(|(_, today)| today).collect()
        }
        Kind::Table(own) => {
            let keys = own.constraints.iter_mut().filter_map(|constraint| match &mut constraint.rule {
                Rule::ForeignKey { table: to, referenced, .. } if *to == table => Some(referenced),
                _ => None,
            });
            keys.flatten().collect()
        }
    }
}

fn renamed_in_check(check: &str, target: &Target, column: usize, to: &str) -> Result<String> {
    let mut tree = sql::parse_expr(check)?;
    let mut changed = false;
    let _ = ast::visit_expressions_mut(&mut tree, |expr| {
        let name = match expr {
            ast::Expr::Identifier(name) => Some(&*name),
            ast::Expr::CompoundIdentifier(parts) => parts.last(),
            _ => None,
        };
        if name.is_some_and(|name| target.column(&name.into()).is_ok_and(|index| index == column)) {
            *expr = ast::Expr::Identifier(ast::Ident::with_quote('"', to));
            changed = true;
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(if changed { tree.to_string() } else { check.into() })
}
