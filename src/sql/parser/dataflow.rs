//! Dataflows, and materialized views, which are dataflows of one step.

use std::collections::HashSet;

use sqlparser::tokenizer::Token;

use super::Parser;
use crate::error::{Error, Result, SqlState};
use crate::sql::{
    Constraint, CreateDataflow, Destination, Existing, Method, Name, Parameter, Refresh, Rule, Statement, Step,
};

impl Parser<'_> {
    /// `start` is the index of the word `DATAFLOW`.
    pub(super) fn create_dataflow(&mut self, or_replace: bool, start: usize) -> Result<Statement> {
        self.refuse("CREATE DATAFLOW", &["IF NOT EXISTS"])?;
        let name = self.unqualified_name()?;
        let parameters = self.optional_list(Self::parameter)?;
        self.refuse("CREATE DATAFLOW ...", &["SCHEDULE", "WITH"])?;
        self.expect("AS")?;
        let steps = self.list(Self::step)?;
        check_distinct("parameter", parameters.iter().map(|parameter| &parameter.name))?;
        check_distinct("step", steps.iter().map(|step| &step.name))?;
        let definition = self.text_since(start).to_owned();
        Ok(Statement::CreateDataflow(Box::new(CreateDataflow {
            name,
            materialized_view: false,
            existing: if or_replace { Existing::Replace } else { Existing::Fail },
            parameters,
            steps,
            with_data: self.data_clause(),
            definition,
        })))
    }

    /// `start` is the index of the word `MATERIALIZED`.
    pub(super) fn create_materialized_view(&mut self, or_replace: bool, start: usize) -> Result<Statement> {
        let kind = self.text_since(start);
        let existing = self.existing(or_replace)?;
        let start = self.inner.index();
        let name = self.table_name()?;
        let constraints = self.optional_list(|parser| {
            if parser.at_constraint() {
                parser.step_constraint()
            } else {
                Err(parser.unsupported("a column list on a materialized view").hint("Name the columns in the query."))
            }
        })?;
        let partition_by = self.partitioned_by()?;
        self.refuse("CREATE MATERIALIZED VIEW ...", &["SCHEDULE", "TABLESPACE", "USING", "WITH"])?;
        self.expect("AS")?;
        let destination =
            Destination { table: name.clone(), connection: None, constraints, partition_by, method: Method::Replace };
        let step = Step { name: name.name.clone(), query: self.stored_query()?, destination: Some(destination) };
        let definition = format!("{kind} {}", self.text_since(start));
        Ok(Statement::CreateDataflow(Box::new(CreateDataflow {
            name,
            materialized_view: true,
            existing,
            parameters: Vec::new(),
            steps: vec![step],
            with_data: self.data_clause(),
            definition,
        })))
    }

    fn parameter(&mut self) -> Result<Parameter> {
        let name = self.label()?;
        let declared = self.declared()?;
        self.expect("DEFAULT")?;
        Ok(Parameter { name, declared, default: self.expr()? })
    }

    fn step(&mut self) -> Result<Step> {
        let name = self.name()?;
        self.expect("AS")?;
        let query = self.parenthesized(Self::stored_query)?;
        Ok(Step { name, query, destination: self.after("INTO", Self::destination)? })
    }

    fn destination(&mut self) -> Result<Destination> {
        let table = self.table_name()?;
        let connection = self.after("AT", Self::name)?;
        if connection.is_some() && (*self.peek(0) == Token::LParen || self.at("PARTITIONED")) {
            return Err(self
                .unsupported("a constraint or PARTITIONED BY on a table in another database")
                .hint("Create the table there first. A refresh keeps its definition."));
        }
        let constraints = self.optional_list(Self::step_constraint)?;
        let partition_by = self.partitioned_by()?;
        self.refuse("", &["MERGE ON"])?;
        let method = match self.eat_any(&["APPEND", "REPLACE"]) {
            Some("APPEND") => Method::Append,
            _ => Method::Replace,
        };
        Ok(Destination { table, connection, constraints, partition_by, method })
    }

    fn step_constraint(&mut self) -> Result<Constraint> {
        let constraint = self.table_constraint()?;
        if matches!(constraint.rule, Rule::Check(_)) && self.eat("ON MISMATCH") {
            self.refuse("ON MISMATCH", &["DROP", "WARN"])?;
            self.expect("FAIL")?;
        }
        Ok(constraint)
    }

    pub(super) fn refresh(&mut self) -> Result<Statement> {
        let materialized_view = self.eat_materialized_view();
        let (name, arguments) = if materialized_view {
            // No refresh ever blocks a reader.
            self.eat("CONCURRENTLY");
            (self.table_name()?, Vec::new())
        } else {
            self.expect("DATAFLOW")?;
            let name = self.unqualified_name()?;
            let arguments = self.optional_list(|parser| {
                let parameter = parser.label()?;
                parser.expect_token(&Token::RArrow)?;
                Ok((parameter, parser.expr()?))
            })?;
            (name, arguments)
        };
        check_distinct("parameter", arguments.iter().map(|(name, _)| name))?;
        let full = self.eat("FULL");
        self.eat("WITH DATA");
        self.refuse("REFRESH ...", &["RESET", "CASCADE", "WITH NO DATA"])?;
        Ok(Statement::Refresh(Refresh { name, materialized_view, arguments, full }))
    }
}

fn check_distinct<'a>(kind: &str, mut names: impl Iterator<Item = &'a Name>) -> Result<()> {
    let mut seen = HashSet::new();
    match names.find(|&name| !seen.insert(name.text.as_str())) {
        Some(name) => {
            Err(Error::new(SqlState::DUPLICATE_OBJECT, format!("{kind} \"{name}\" specified more than once")))
        }
        None => Ok(()),
    }
}
