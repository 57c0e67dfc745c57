//! `INSERT`, `UPDATE`, `DELETE`, `MERGE` and `TRUNCATE`, each from its second word.

use sqlparser::ast::{Expr, TableWithJoins, With};
use sqlparser::tokenizer::Token;

use super::Parser;
use crate::error::{Error, Result};
use crate::sql::tokens::is_name;
use crate::sql::{
    Assignment, ConflictKey, Delete, Insert, Merge, MergeAction, MergeClause, MergeMatch, Name, OnConflict, Statement,
    TableName, Target, Update,
};

impl Parser<'_> {
    pub(super) fn insert(&mut self, with: Option<With>) -> Result<Statement> {
        self.expect("INTO")?;
        let target = Target { table: self.table_name()?, alias: self.after("AS", Self::name)? };
        let columns = if self.at_parenthesized_query() { Vec::new() } else { self.optional_list(Self::name)? };
        self.refuse("INSERT ...", &["OVERRIDING", "BY NAME"])?;
        let source = if columns.is_empty() && self.eat("DEFAULT VALUES") { None } else { Some(self.query()?) };
        let on_conflict = self.after("ON CONFLICT", Self::on_conflict)?;
        Ok(Statement::Insert(Box::new(Insert { with, target, columns, source, on_conflict })))
    }

    fn on_conflict(&mut self) -> Result<OnConflict> {
        let key = if self.eat("ON CONSTRAINT") {
            ConflictKey::Constraint(self.name()?)
        } else if *self.peek(0) == Token::LParen {
            ConflictKey::Columns(self.names()?)
        } else {
            ConflictKey::Any
        };
        self.refuse("ON CONFLICT (...)", &["WHERE"])?;
        self.expect("DO")?;
        if self.eat("NOTHING") {
            return Ok(OnConflict { key, assignments: Vec::new(), condition: None });
        }
        if matches!(key, ConflictKey::Any) && self.at("UPDATE") {
            return Err(Error::syntax("ON CONFLICT DO UPDATE requires inference specification or constraint name")
                .hint("For example, ON CONFLICT (column_name).")
                .position(self.position()));
        }
        self.expect("UPDATE SET")?;
        Ok(OnConflict { key, assignments: self.assignments()?, condition: self.condition()? })
    }

    pub(super) fn update(&mut self, with: Option<With>) -> Result<Statement> {
        let target = self.target()?;
        self.expect("SET")?;
        let assignments = self.assignments()?;
        let from = self.other_tables("FROM")?;
        Ok(Statement::Update(Box::new(Update { with, target, assignments, from, condition: self.condition()? })))
    }

    pub(super) fn delete(&mut self, with: Option<With>) -> Result<Statement> {
        self.expect("FROM")?;
        let target = self.target()?;
        let using = self.other_tables("USING")?;
        Ok(Statement::Delete(Box::new(Delete { with, target, using, condition: self.condition()? })))
    }

    pub(super) fn merge(&mut self, with: Option<With>) -> Result<Statement> {
        self.expect("INTO")?;
        let target = self.target()?;
        self.expect("USING")?;
        let source = self.delegate(|inner| inner.parse_table_factor())?;
        if self.at_any(&["JOIN", "INNER", "LEFT", "RIGHT", "FULL", "CROSS", "NATURAL"]).is_some() {
            return Err(self.unsupported("a bare join as the source of MERGE").hint("Put the join in parentheses."));
        }
        self.expect("ON")?;
        let on = self.expr()?;

        let mut clauses: Vec<MergeClause> = Vec::new();
        while clauses.is_empty() || self.at("WHEN") {
            let position = self.position();
            let clause = self.merge_clause()?;
            if clauses.iter().any(|earlier| earlier.when == clause.when && earlier.condition.is_none()) {
                let message = "unreachable WHEN clause specified after unconditional WHEN clause";
                return Err(Error::syntax(message).position(position));
            }
            clauses.push(clause);
        }
        Ok(Statement::Merge(Box::new(Merge { with, target, source, on, clauses })))
    }

    fn merge_clause(&mut self) -> Result<MergeClause> {
        self.expect("WHEN")?;
        let when = if self.eat("NOT MATCHED BY SOURCE") {
            MergeMatch::NotMatchedBySource
        } else if self.eat_any(&["NOT MATCHED BY TARGET", "NOT MATCHED"]).is_some() {
            MergeMatch::NotMatched
        } else {
            self.expect("MATCHED")?;
            MergeMatch::Matched
        };
        let condition = self.after("AND", Self::expr)?;
        self.expect("THEN")?;
        let action = match when {
            _ if self.eat("DO NOTHING") => MergeAction::Nothing,
            MergeMatch::NotMatched if self.eat("INSERT") => self.merge_insert()?,
            MergeMatch::NotMatched => return Err(self.expected("INSERT or DO NOTHING")),
            _ if self.eat("DELETE") => MergeAction::Delete,
            _ if !self.eat("UPDATE SET") => return Err(self.expected("UPDATE SET, DELETE or DO NOTHING")),
            MergeMatch::Matched if self.eat_token(&Token::Mul) => MergeAction::UpdateAll,
            _ => MergeAction::Update(self.assignments()?),
        };
        Ok(MergeClause { when, condition, action })
    }

    fn merge_insert(&mut self) -> Result<MergeAction> {
        if self.eat_token(&Token::Mul) {
            return Ok(MergeAction::InsertAll);
        }
        if self.eat("DEFAULT VALUES") {
            return Ok(MergeAction::Insert { columns: Vec::new(), values: Vec::new() });
        }
        let columns = self.optional_list(Self::name)?;
        self.refuse("INSERT ...", &["OVERRIDING"])?;
        self.expect("VALUES")?;
        Ok(MergeAction::Insert { columns, values: self.parenthesized_list(Self::value_or_default)? })
    }

    pub(super) fn truncate(&mut self) -> Result<Statement> {
        self.eat("TABLE");
        let tables = self.list(Self::only_table)?;
        // No column has a sequence, so both spellings are true of every table.
        self.eat_any(&["RESTART IDENTITY", "CONTINUE IDENTITY"]);
        self.refuse("TRUNCATE ...", &["CASCADE"])?;
        self.eat("RESTRICT");
        Ok(Statement::Truncate(tables))
    }

    /// Tables have no descendants, so `ONLY` always holds.
    pub(super) fn only_table(&mut self) -> Result<TableName> {
        self.eat("ONLY");
        self.table_name()
    }

    fn target(&mut self) -> Result<Target> {
        let table = self.only_table()?;
        let has_alias = self.eat("AS") || (is_name(self.peek(0)) && !self.at("SET"));
        Ok(Target { table, alias: if has_alias { Some(self.name()?) } else { None } })
    }

    fn other_tables(&mut self, introduction: &str) -> Result<Vec<TableWithJoins>> {
        if !self.eat(introduction) {
            return Ok(Vec::new());
        }
        self.list(|parser| parser.delegate(|inner| inner.parse_table_and_joins()))
    }

    fn condition(&mut self) -> Result<Option<Expr>> {
        self.refuse("", &["WHERE CURRENT OF"])?;
        self.after("WHERE", Self::expr)
    }

    fn assignments(&mut self) -> Result<Vec<Assignment>> {
        Ok(self.list(Self::assignment)?.into_iter().flatten().collect())
    }

    /// `a = x`, or `(a, b) = (x, y)`.
    fn assignment(&mut self) -> Result<Vec<Assignment>> {
        if *self.peek(0) != Token::LParen {
            let column = self.assigned_column()?;
            self.expect_token(&Token::Eq)?;
            return Ok(vec![Assignment { column, value: self.value_or_default()? }]);
        }
        let columns = self.parenthesized_list(Self::assigned_column)?;
        self.expect_token(&Token::Eq)?;
        if self.is_word(1, "SELECT") || self.is_word(1, "WITH") {
            return Err(self.unsupported("setting several columns from one subquery").hint("Use UPDATE ... FROM."));
        }
        let position = self.position();
        self.eat("ROW");
        let values = self.parenthesized_list(Self::value_or_default)?;
        if values.len() != columns.len() {
            return Err(Error::syntax("number of columns does not match number of values").position(position));
        }
        Ok(columns.into_iter().zip(values).map(|(column, value)| Assignment { column, value }).collect())
    }

    fn assigned_column(&mut self) -> Result<Name> {
        let column = self.name()?;
        match self.peek(0) {
            Token::Period => Err(self
                .unsupported("a qualified name after SET")
                .hint("SET target columns cannot be qualified with the relation name.")),
            Token::LBracket => Err(self.unsupported("setting one element of an array")),
            _ => Ok(column),
        }
    }

    fn value_or_default(&mut self) -> Result<Option<Expr>> {
        if self.eat("DEFAULT") { Ok(None) } else { self.expr().map(Some) }
    }
}
