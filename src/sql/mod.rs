//! Turns text into statements.
//!
//! `tokens` cuts the text up and `nesting` bounds its depth. `parser` then reads each statement's own clauses,
//! and hands queries and expressions to sqlparser, under `dialect`. Nothing here looks at the catalog.

mod dataflow;
mod dialect;
mod name;
mod nesting;
mod operator;
mod parser;
mod reserved;
mod roles;
mod schedule;
mod secrets;
mod statement;
mod tokens;

use sqlparser::ast::{Expr, Query};

pub use self::dataflow::*;
use self::dialect::{Lakewire, Spark};
pub use self::name::{DATABASE, Found, Name, TableName, quote};
use self::parser::Parser;
pub use self::reserved::RESERVED;
pub use self::roles::*;
pub use self::schedule::Schedule;
pub use self::secrets::{discreet, masking_strings, without_secrets};
pub use self::statement::*;
use self::tokens::Tokens;
use crate::error::{Error, Result, SqlState};
use crate::types::Declared;

const MAX_BYTES: usize = 16 << 20;

/// The statements of `text`, or the first fault in any of them.
pub fn parse(text: &str) -> Result<Vec<Statement>> {
    parse_all(text, &Lakewire::default(), |parser| parser.statements()).map_err(|error| discreet(error, text))
}

pub fn parse_dataflow(saved: &lakewire_catalog::Dataflow) -> Result<Box<CreateDataflow>> {
    match parse(&saved.statement())?.pop() {
        Some(Statement::CreateDataflow(definition)) => Ok(definition),
        _ => Err(Error::internal(format!("the definition of dataflow \"{}\" is damaged", saved.name))),
    }
}

/// The text after `SCHEDULE`.
pub fn parse_schedule(text: &str) -> Result<Schedule> {
    parse_all(text, &Lakewire::default(), |parser| parser.schedule().map(|schedule| *schedule.tree))
}

pub fn parse_query(text: &str) -> Result<Query> {
    parse_all(text, &Lakewire::default(), |parser| parser.query().map(|query| *query))
}

pub fn parse_expr(text: &str) -> Result<Expr> {
    parse_all(text, &Lakewire::default(), |parser| parser.expr())
}

/// With nothing else in the text, even a reserved word is a name.
pub fn parse_table_name(text: &str) -> Result<TableName> {
    parse_all(text, &Lakewire::default(), |parser| parser.table_label())
}

/// An expression as Delta tables store them, with names in backticks and strings in either kind of quotes.
pub fn parse_spark_expr(text: &str) -> Result<Expr> {
    parse_all(text, &Spark, |parser| parser.expr())
}

/// A list such as `"Unit Price" numeric(18,4), zip text`.
pub fn parse_column_types(text: &str) -> Result<Vec<(Name, Declared)>> {
    parse_all(text, &Lakewire::default(), |parser| parser.list(|parser| Ok((parser.label()?, parser.declared()?))))
        .map_err(Error::without_position)
}

/// The text of each statement in a script, without the semicolons and the comments between them.
pub fn split(text: &str) -> Result<Vec<&str>> {
    Ok(Tokens::new(text, &Lakewire::default()).map_err(|error| discreet(error, text))?.statements())
}

/// Reads the whole of `text` by one `rule` of the grammar. `spelling` says how names and strings are quoted.
fn parse_all<T>(
    text: &str,
    spelling: &dyn sqlparser::dialect::Dialect,
    rule: impl FnOnce(&mut Parser<'_>) -> Result<T>,
) -> Result<T> {
    if text.len() > MAX_BYTES {
        let message = format!("statement is longer than {} MiB", MAX_BYTES >> 20);
        return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message).hint("Load rows with COPY or read_csv."));
    }
    let tokens = Tokens::new(text, spelling)?;
    nesting::check(&tokens.list)?;
    let dialect = Lakewire::for_tokens(tokens.list.len());
    let mut parser = Parser::new(tokens, &dialect);
    let parsed = rule(&mut parser)?;
    parser.expect_end()?;
    Ok(parsed)
}

#[cfg(test)]
mod tests {
    use sqlparser::ast::BinaryOperator;

    use super::*;

    fn fault(text: &str) -> (String, Option<usize>) {
        let error = parse(text).unwrap_err();
        (error.code().code().to_owned(), error.report().position)
    }

    #[test]
    fn positions_count_characters_from_the_start_of_the_text() {
        assert_eq!(fault("SELECT 'é';\nSELEC 1"), ("42601".into(), Some(13)));
        assert_eq!(fault("SELECT * FROM (SELECT a, b + FROM t) x"), ("42601".into(), Some(30)));
        assert_eq!(fault("SELECT 1 +"), ("42601".into(), Some(11)));
        assert_eq!(fault("SELECT\n'open"), ("42601".into(), Some(8)));
    }

    #[test]
    fn deep_trees_are_refused_before_they_are_built() {
        for link in [" + 1", " OR true", " UNION SELECT 1", "::int", " BETWEEN 1 AND 2"] {
            assert_eq!(fault(&format!("SELECT 1{}", link.repeat(100_000))).0, "54001");
        }
        assert!(parse(&format!("VALUES (0, 0){}", ", (-1, 2 + 3)".repeat(10_000))).is_ok());
        assert!(parse(&format!("SELECT CASE {} END", "WHEN a = 1 AND b THEN 2 ".repeat(5_000))).is_ok());
    }

    #[test]
    fn backtracking_is_bounded() {
        assert!(parse(&format!("SELECT {}+{}", "floor(".repeat(60), ")".repeat(60))).is_err());
    }

    #[test]
    fn is_distinct_from_binds_tighter_than_and() {
        let parsed = parse_expr("a IS DISTINCT FROM b AND c").unwrap();
        assert!(matches!(parsed, Expr::BinaryOp { op: BinaryOperator::And, .. }));
    }

    #[test]
    fn scripts_split_only_at_bare_semicolons() {
        let pieces = split("-- é;\nSELECT ';' /* ; */ AS a;; /* alone */ ; SELECT $$;$$ -- end").unwrap();
        assert_eq!(pieces, ["SELECT ';' /* ; */ AS a", "SELECT $$;$$"]);
    }

    #[test]
    fn spark_quotes_mean_what_they_do_in_spark() {
        assert_eq!(parse_spark_expr(r#"`a b` != "x""#).unwrap().to_string(), "`a b` <> 'x'");
    }
}
