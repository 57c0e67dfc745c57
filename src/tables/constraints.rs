//! Adds constraints and defaults to a table, after checking them against the rows that it has.

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use futures::TryStreamExt;
use lakewire_catalog::{Constraint, Id, Privilege, Rule};
use sqlparser::ast::Expr;

use super::Tables;
use crate::error::{Error, Result, SqlState};
use crate::lake::{self, Alteration, TEMP_SCHEMA};
use crate::query::{Query, Target};
use crate::sql::{self, Name, Sql, TableName};

impl Tables<'_> {
    pub async fn add_constraints(&mut self, table: Id, written: &[sql::Constraint]) -> Result<()> {
        // A foreign key may point at a key of its own table that is written after it.
        let is_foreign = |constraint: &&sql::Constraint| matches!(constraint.rule, sql::Rule::ForeignKey { .. });
        let (foreign, own): (Vec<_>, Vec<_>) = written.iter().partition(is_foreign);
        for constraint in own.into_iter().chain(foreign) {
            let target = self.target(table).await?;
            let (rule, default_name) = self.rule(&target, &constraint.rule).await?;
            let name = self.constraint_name(&target, &rule, constraint.name.as_ref(), &default_name)?;
            let constraint = Constraint { name, rule };
            self.change_table(table, |table| table.constraints.push(constraint.clone()));
            self.check_stored_rows(table, &constraint).await?;
        }
        Ok(())
    }

    /// The rule with its names resolved, and what PostgreSQL would call it.
    pub async fn rule(&self, target: &Target, rule: &sql::Rule) -> Result<(Rule, String)> {
        let table = &target.relation.name;
        let (rule, columns, suffix) = match rule {
            sql::Rule::Key { columns, primary, enforced } => {
                let columns = column_names(target, columns)?;
                let rule = Rule::Key { columns: columns.clone(), primary: *primary, enforced: *enforced };
                if *primary { (rule, Vec::new(), "pkey") } else { (rule, columns, "key") }
            }
            sql::Rule::ForeignKey { columns, table, referenced } => {
                let columns = column_names(target, columns)?;
                (self.foreign_key(target, columns.clone(), table, referenced).await?, columns, "fkey")
            }
            sql::Rule::Check(check) => {
                let mut columns = self.binder().checked_columns(&check.tree, target)?;
                columns.truncate(usize::from(columns.len() == 1));
                (Rule::Check { sql: check.text.clone() }, columns, "check")
            }
        };
        Ok((rule, [vec![table.clone()], columns, vec![suffix.into()]].concat().join("_")))
    }

    async fn foreign_key(
        &self,
        from: &Target,
        columns: Vec<String>,
        table: &TableName,
        referenced: &[Name],
    ) -> Result<Rule> {
        let invalid = |message: String| Error::new(SqlState::INVALID_FOREIGN_KEY, message);
        let to = self.target(self.table(table)?.id).await?;
        self.transaction.rights().require_on(Privilege::References, &to.relation)?;
        if to.relation.schema == TEMP_SCHEMA && from.relation.schema != TEMP_SCHEMA {
            let message = "constraints on permanent tables may reference only permanent tables";
            return Err(Error::new(SqlState::INVALID_TABLE_DEFINITION, message));
        }
        let referenced = match referenced {
            [] => primary_key(&to)
                .ok_or_else(|| invalid(format!("there is no primary key for referenced table \"{table}\"")))?
                .to_vec(),
            names => column_names(&to, names)?,
        };
        if referenced.len() != columns.len() {
            return Err(invalid("number of referencing and referenced columns for foreign key disagree".into()));
        }
        Ok(Rule::ForeignKey { columns, table: to.relation.id, referenced })
    }

    /// BI tools tell keys apart by schema and name alone, so a made-up name is unique in its schema.
    fn constraint_name(&self, target: &Target, rule: &Rule, given: Option<&Name>, default: &str) -> Result<String> {
        let in_schema = || {
            let tables =
                self.catalog().relations_in(&target.relation.schema).filter_map(|relation| relation.as_table());
            tables.flat_map(|table| &table.constraints)
        };
        if let Some(given) = given {
            if target.constraints().iter().any(|other| other.name == given.text) {
                let message =
                    format!("constraint \"{given}\" for relation \"{}\" already exists", target.relation.name);
                return Err(Error::new(SqlState::DUPLICATE_OBJECT, message));
            }
            // A key shows as an index of its name.
            let is_key = |rule: &Rule| matches!(rule, Rule::Key { .. });
            if is_key(rule) && in_schema().any(|other| other.name == given.text && is_key(&other.rule)) {
                return Err(super::relation_exists(&given.text));
            }
            return Ok(given.text.clone());
        }
        let is_taken = |name: &str| in_schema().any(|other| other.name == name);
        let mut candidates =
            std::iter::once(default.to_owned()).chain((1..).map(|number| format!("{default}{number}")));
        Ok(candidates.find(|name| !is_taken(name)).unwrap_or_default())
    }

    pub(super) async fn check_stored_rows(&mut self, table: Id, added: &Constraint) -> Result<()> {
        let target = self.target(table).await?;
        match &added.rule {
            Rule::Key { columns, primary, enforced } => {
                let is_primary = |other: &&Constraint| matches!(other.rule, Rule::Key { primary: true, .. });
                if target.constraints().iter().filter(is_primary).count() > 1 {
                    let message =
                        format!("multiple primary keys for table \"{}\" are not allowed", target.relation.name);
                    return Err(Error::new(SqlState::INVALID_TABLE_DEFINITION, message));
                }
                if !enforced {
                    return Ok(());
                }
                for column in columns.iter().filter(|_| *primary) {
                    self.set_not_null(table, &Name::exact(column)).await?;
                }
                let indexes = target.listed_columns(&columns.iter().map(Name::exact).collect::<Vec<_>>())?;
                lake::check_key(&added.name, &indexes, &target.snapshot.file_set(), &[]).await?;
            }
            Rule::ForeignKey { .. } => {
                self.notify(format!("foreign key \"{}\" informs BI tools, and is not enforced", added.name));
                return Ok(());
            }
            Rule::Check { .. } => {
                let Some(check) = self.binder().row_check(&target)? else { return Ok(()) };
                self.each_batch(&target, &target.listed_columns(&[])?, |rows| check(rows)).await?;
            }
        }
        self.transaction.guard(table).await
    }

    pub(super) async fn set_not_null(&mut self, table: Id, name: &Name) -> Result<()> {
        let target = self.target(table).await?;
        let index = target.column(name)?;
        let column = &target.columns()[index];
        if !column.nullable {
            return Ok(());
        }
        self.each_batch(&target, &[index], |rows| match rows.column(0).null_count() {
            0 => Ok(()),
            _ => Err(contains_nulls(&target, &column.name)),
        })
        .await?;
        self.transaction.guard(table).await?;
        self.transaction
            .alter_table(table, Alteration::SetNullable { column: column.name.clone(), nullable: false })
            .await
    }

    pub async fn each_batch(
        &self,
        target: &Target,
        columns: &[usize],
        check: impl Fn(&RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let engine = &self.environment.engine;
        let mut rows =
            engine.stream(engine.compile(&Query::stored(target.snapshot.file_set(), columns)?.plan).await?)?;
        while let Some(batch) = rows.try_next().await? {
            check(&batch)?;
        }
        Ok(())
    }

    pub(super) fn set_default(
        &mut self,
        table: Id,
        column: &str,
        data_type: &DataType,
        default: Option<&Sql<Expr>>,
    ) -> Result<()> {
        if let Some(default) = default {
            self.binder().check_default(&default.tree, column, data_type)?;
        }
        self.change_table(table, |table| {
            table.defaults.remove(column);
            table.defaults.extend(default.map(|default| (column.to_owned(), default.text.clone())));
        });
        Ok(())
    }
}

pub(super) fn primary_key(target: &Target) -> Option<&[String]> {
    target.constraints().iter().find_map(|constraint| match &constraint.rule {
        Rule::Key { columns, primary: true, .. } => Some(columns.as_slice()),
        _ => None,
    })
}

fn column_names(target: &Target, names: &[Name]) -> Result<Vec<String>> {
    Ok(target.listed_columns(names)?.into_iter().map(|index| target.columns()[index].name.clone()).collect())
}

fn contains_nulls(target: &Target, column: &str) -> Error {
    let message = format!("column \"{column}\" of relation \"{}\" contains null values", target.relation.name);
    Error::new(SqlState::NOT_NULL_VIOLATION, message)
}
