//! Dataflows, and materialized views, which are dataflows of one step.

use std::collections::HashSet;

use sqlparser::tokenizer::Token;

use super::Parser;
use crate::error::{Error, Result, SqlState};
use crate::sql::{
    CreateDataflow, DataflowChange, DataflowText, Destination, Existing, Method, Name, ObjectKind, Parameter, Policy,
    Refresh, Schedule, Sql, Statement, Step, TableName, schedule,
};

const MAX_RETRIES: u32 = 100;

impl Parser<'_> {
    /// `start` is the index of the word `DATAFLOW`.
    pub(super) fn create_dataflow(&mut self, or_replace: bool, start: usize) -> Result<Statement> {
        self.refuse("CREATE DATAFLOW", &["IF NOT EXISTS"])?;
        let name_start = self.inner.index();
        let name = self.unqualified_name()?;
        let name_end = self.end_of_last();
        let parameters = self.optional_list(Self::parameter)?;
        let schedule_start = self.end_of_last();
        let schedule = self.after("SCHEDULE", Self::schedule)?;
        let schedule_end = self.end_of_last();
        let policy = self.policy()?;
        self.expect("AS")?;
        let steps = self.list(Self::step)?;
        check_distinct("parameter", parameters.iter().map(|parameter| &parameter.name))?;
        check_distinct("step", steps.iter().map(|step| &step.name))?;
        let text = self.dataflow_text([start, name_start], [name_end, schedule_start, schedule_end]);
        Ok(Statement::CreateDataflow(Box::new(CreateDataflow {
            name,
            materialized_view: false,
            existing: if or_replace { Existing::Replace } else { Existing::Fail },
            parameters,
            schedule,
            policy,
            steps,
            with_data: self.data_clause(),
            text,
        })))
    }

    /// `start` is the index of the word `MATERIALIZED`.
    pub(super) fn create_materialized_view(&mut self, or_replace: bool, start: usize) -> Result<Statement> {
        let kind = format!("{} ", self.text_since(start));
        let existing = self.existing(or_replace)?;
        let name_start = self.inner.index();
        let name = self.table_name()?;
        let name_end = self.end_of_last();
        let (constraints, expectations) = self.step_constraints(&name, true)?;
        let partition_by = self.partitioned_by()?;
        let schedule_start = self.end_of_last();
        let schedule = self.after("SCHEDULE", Self::schedule)?;
        let schedule_end = self.end_of_last();
        self.refuse("CREATE MATERIALIZED VIEW ...", &["TABLESPACE", "USING", "WITH"])?;
        self.expect("AS")?;
        let (table, method) = (name.clone(), Method::Replace);
        let destination =
            Destination { table, connection: None, constraints, expectations, partition_by, method, merge: None };
        let step = Step { name: name.name.clone(), query: self.stored_query()?, destination: Some(destination) };
        let text = self.dataflow_text([start, name_start], [name_end, schedule_start, schedule_end]);
        Ok(Statement::CreateDataflow(Box::new(CreateDataflow {
            name,
            materialized_view: true,
            existing,
            parameters: Vec::new(),
            schedule,
            policy: Policy::default(),
            steps: vec![step],
            with_data: self.data_clause(),
            text: DataflowText { kind, ..text },
        })))
    }

    /// The byte at which the last token that was read ends.
    fn end_of_last(&self) -> usize {
        self.bytes[..self.inner.index().min(self.bytes.len())].last().map_or(0, |last| last.end)
    }

    /// `tokens` start the first two pieces, and `bytes` the other three.
    fn dataflow_text(&self, tokens: [usize; 2], bytes: [usize; 3]) -> DataflowText {
        let ([a, b], [c, d, e]) = (tokens.map(|index| self.bytes[index].start), bytes);
        let [kind, name, before_schedule, schedule, rest] =
            [a..b, b..c, c..d, d..e, e..self.end_of_last()].map(|piece| self.text[piece].to_owned());
        DataflowText { kind, name, before_schedule, schedule, rest }
    }

    fn parameter(&mut self) -> Result<Parameter> {
        let name = self.label()?;
        let declared = self.declared()?;
        self.expect("DEFAULT")?;
        Ok(Parameter { name, declared, default: self.expr()? })
    }

    pub fn schedule(&mut self) -> Result<Sql<Schedule>> {
        let (start, position) = (self.inner.index(), self.position());
        let schedule = match self.eat_any(&["EVERY", "CRON", "ON UPDATE"]) {
            Some("EVERY") => Schedule::every(&self.string()?),
            Some("CRON") => Schedule::cron(&self.string()?, self.after("AT TIME ZONE", Self::string)?.as_deref()),
            Some(_) => Ok(Schedule::OnUpdate),
            None => return Err(self.expected("EVERY, CRON or ON UPDATE")),
        };
        let tree = Box::new(schedule.map_err(|error| error.position(position))?);
        Ok(Sql { tree, text: self.text_since(start).to_owned() })
    }

    fn policy(&mut self) -> Result<Policy> {
        let mut policy = Policy::default();
        let options = self.after("WITH", |parser| parser.parenthesized_list(|parser| parser.option(&mut policy)))?;
        check_distinct("option", options.iter().flatten())?;
        Ok(policy)
    }

    fn option(&mut self, policy: &mut Policy) -> Result<Name> {
        let (position, name) = (self.position(), self.label()?);
        let invalid = |message: String| Error::new(SqlState::INVALID_PARAMETER_VALUE, message).position(position);
        self.expect_token(&Token::Eq)?;
        match name.text.as_str() {
            "retries" => {
                let retries = self.option_value()?.parse().ok().filter(|retries| *retries <= MAX_RETRIES);
                policy.retries = retries.ok_or_else(|| invalid(format!("retries must be from 0 to {MAX_RETRIES}")))?;
            }
            "timeout" => policy.timeout = Some(schedule::timeout(&self.string()?)?),
            "notify" => policy.notify = Some(self.connection_setting()?),
            "notify_on" => match self.option_value()?.to_lowercase().as_str() {
                when @ ("failure" | "completion") => policy.notifies_completion = when == "completion",
                _ => return Err(invalid("notify_on must be 'failure' or 'completion'".into())),
            },
            _ => {
                let error = invalid(format!("a dataflow has no option \"{name}\""));
                return Err(error.hint("The options are retries, timeout, notify and notify_on."));
            }
        }
        Ok(name)
    }

    fn step(&mut self) -> Result<Step> {
        let name = self.name()?;
        self.expect("AS")?;
        let query = self.parenthesized(Self::stored_query)?;
        Ok(Step { name, query, destination: self.after("INTO", Self::destination)? })
    }

    pub(super) fn alter_dataflow(&mut self) -> Result<Statement> {
        let name = self.name()?;
        if self.eat("OWNER TO") {
            return self.new_owner(ObjectKind::Dataflow, TableName { schema: None, name }, false);
        }
        let change = match self.eat_any(&["SCHEDULE", "DROP SCHEDULE", "SUSPEND", "RESUME", "RENAME TO"]) {
            Some("SCHEDULE") => DataflowChange::Schedule(Some(self.schedule()?.text)),
            Some("DROP SCHEDULE") => DataflowChange::Schedule(None),
            Some("SUSPEND") => DataflowChange::Suspend,
            Some("RESUME") => DataflowChange::Resume,
            Some(_) => DataflowChange::Rename(self.name()?),
            None => return Err(self.expected("SCHEDULE, DROP SCHEDULE, SUSPEND, RESUME or RENAME TO")),
        };
        Ok(Statement::AlterDataflow(name, change))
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
        let extent = self.eat_any(&["FULL", "RESET"]);
        let (full, reset, cascade) = (extent == Some("FULL"), extent == Some("RESET"), self.eat("CASCADE"));
        self.eat("WITH DATA");
        self.refuse("REFRESH ...", &["WITH NO DATA"])?;
        Ok(Statement::Refresh(Refresh { name, materialized_view, arguments, full, reset, cascade }))
    }
}

pub(super) fn check_distinct<'a>(kind: &str, mut names: impl Iterator<Item = &'a Name>) -> Result<()> {
    let mut seen = HashSet::new();
    match names.find(|&name| !seen.insert(name.text.as_str())) {
        Some(name) => {
            Err(Error::new(SqlState::DUPLICATE_OBJECT, format!("{kind} \"{name}\" specified more than once")))
        }
        None => Ok(()),
    }
}
