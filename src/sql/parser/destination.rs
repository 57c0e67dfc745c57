//! What follows a step's `INTO`: the table, its constraints, and how it is written.

use std::ops::ControlFlow;

use sqlparser::ast::{Expr, Value, visit_expressions};
use sqlparser::tokenizer::Token;

use super::Parser;
use super::dataflow::check_distinct;
use crate::error::{Error, Result};
use crate::sql::{Constraint, Destination, Expectation, MergeOn, Method, Rule, TableName};

impl Parser<'_> {
    pub(super) fn destination(&mut self) -> Result<Destination> {
        let table = self.table_name()?;
        let connection = self.after("AT", Self::name)?;
        if connection.is_some() {
            if *self.peek(0) == Token::LParen || self.at("PARTITIONED") {
                return Err(self
                    .unsupported("a constraint or PARTITIONED BY on a table in another database")
                    .hint("Create the table there first. A refresh keeps its definition."));
            }
            if self.at("MERGE") {
                return Err(self
                    .unsupported("MERGE ON for a table in another database")
                    .hint("Merge into a table here, and have a later step replace the other with it."));
            }
        }
        let (constraints, expectations) = self.step_constraints(&table, false)?;
        let partition_by = self.partitioned_by()?;
        let (method, merge) = match self.eat_any(&["APPEND", "REPLACE", "MERGE ON"]) {
            Some("APPEND") => (Method::Append, None),
            Some("MERGE ON") => (Method::Merge, Some(self.merge_on()?)),
            _ => (Method::Replace, None),
        };
        Ok(Destination { table, connection, constraints, expectations, partition_by, method, merge })
    }

    fn merge_on(&mut self) -> Result<MergeOn> {
        let keys = self.names()?;
        let sequence = self.after("SEQUENCE BY", Self::names)?.unwrap_or_default();
        check_distinct("column", keys.iter().chain(&sequence))?;
        let delete_when = self.after("DELETE WHEN", |parser| parser.parenthesized(Self::stored_expr))?;
        Ok(MergeOn { keys, sequence, delete_when, keeps_history: self.eat("KEEP HISTORY") })
    }

    pub(super) fn step_constraints(
        &mut self,
        table: &TableName,
        is_view: bool,
    ) -> Result<(Vec<Constraint>, Vec<Expectation>)> {
        let written = self.optional_list(|parser| {
            if is_view && !parser.at_constraint() {
                let error = parser.unsupported("a column list on a materialized view");
                return Err(error.hint("Name the columns in the query."));
            }
            let constraint = parser.table_constraint()?;
            if !(matches!(constraint.rule, Rule::Check(_)) && parser.eat("ON MISMATCH")) {
                return Ok((constraint, "FAIL"));
            }
            let action = parser.eat_any(&["FAIL", "DROP", "WARN"]);
            Ok((constraint, action.ok_or_else(|| parser.expected("FAIL, DROP or WARN"))?))
        })?;
        check_distinct("constraint", written.iter().filter_map(|(constraint, _)| constraint.name.as_ref()))?;
        let (mut constraints, mut expectations) = (Vec::new(), Vec::new());
        for (constraint, action) in written {
            match constraint {
                Constraint { name, rule: Rule::Check(condition) } if action != "FAIL" => {
                    let numbered = || format!("{}_check{}", table.name, expectations.len() + 1);
                    let name = name.map_or_else(numbered, |name| name.text);
                    expectations.push(Expectation { name, condition, drops: action == "DROP" });
                }
                Constraint { rule: Rule::Check(condition), .. } if has_parameter(&condition.tree) => {
                    return Err(Error::unsupported("a parameter in a CHECK that becomes the table's own")
                        .hint("Give the check ON MISMATCH DROP or WARN."));
                }
                constraint => constraints.push(constraint),
            }
        }
        Ok((constraints, expectations))
    }
}

fn has_parameter(condition: &Expr) -> bool {
    let found = visit_expressions(condition, |part| match part {
        Expr::Value(value) if matches!(value.value, Value::Placeholder(_)) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    found.is_break()
}
