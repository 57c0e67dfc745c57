//! `preview(dataflow, step)`: a step's rows as a refresh would compute them now, with nothing written.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use lakewire_catalog::Privilege;
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr};

use super::Binder;
use super::scope::Relation;
use crate::error::{Error, Result, SqlState};
use crate::query::{Environment, Parameters, Query, names};
use crate::sql::{self, CreateDataflow, Method, Name, Statement};

const USAGE: &str = "Give it a dataflow's name or the text of a CREATE DATAFLOW, and then a step's name.";

impl Binder<'_> {
    pub(super) fn preview(&mut self, args: &[FunctionArg], alias: Option<&ast::TableAlias>) -> Result<Relation> {
        // A view would keep no record of what the steps read, and a step could preview itself.
        if self.taken.is_some() || !self.views.is_empty() || self.is_stored {
            return Err(Error::unsupported("preview in a dataflow or a view"));
        }
        let [dataflow, step] = args else { return Err(misused()) };
        let (dataflow, step) = (self.text_argument(dataflow)?, self.text_argument(step)?);
        let (definition, search_path) = self.previewed(&dataflow)?;
        let all = || definition.steps.iter().map(|step| step.name.text.as_str());
        let last = names::position("step", &Name { text: step.clone(), quoted: false }, all())?.ok_or_else(|| {
            let message = format!("dataflow \"{}\" has no step \"{step}\"", definition.name);
            names::suggest(Error::new(SqlState::UNDEFINED_OBJECT, message), &step, all())
        })?;
        let parameters = Arc::new(Parameters::Named(self.parameter_values(&definition, &[])?));
        let environment = Environment { search_path, parameters, ..self.environment.clone() };
        let mut binder = Binder::new(&environment, self.transaction);
        (binder.names_made, binder.names_scanned) = (self.names_made, self.names_scanned.clone());
        let result = binder.steps_up_to(&definition, last).map_err(Error::without_position)?;
        self.names_made = binder.names_made;
        self.reads.volatile = true;
        self.renamed(Relation::from_query(&result))?.labelled(None, "preview").aliased(alias)
    }

    fn text_argument(&mut self, argument: &FunctionArg) -> Result<String> {
        let FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) = argument else { return Err(misused()) };
        match self.evaluate(value, None)? {
            ScalarValue::Utf8View(Some(text)) => Ok(text),
            _ => Err(misused()),
        }
    }

    fn previewed(&self, dataflow: &str) -> Result<(Box<CreateDataflow>, Arc<[String]>)> {
        let name = Name { text: dataflow.into(), quoted: false };
        match names::dataflow(self.transaction.catalog(), &name) {
            Ok(saved) => {
                self.rights().require(Privilege::Select, &*saved)?;
                Ok((sql::parse_dataflow(&saved)?, saved.search_path.as_slice().into()))
            }
            Err(missing) if !dataflow.to_lowercase().split_whitespace().any(|word| word == "create") => Err(missing),
            Err(_) => match <[Statement; 1]>::try_from(sql::parse(dataflow).map_err(Error::without_position)?) {
                Ok([Statement::CreateDataflow(draft)]) => Ok((draft, self.environment.search_path.clone())),
                _ => Err(misused()),
            },
        }
    }

    /// A step's result stands in for the table that it would replace or create.
    fn steps_up_to(&mut self, definition: &CreateDataflow, last: usize) -> Result<Query> {
        self.taken = Some(Arc::default());
        for step in &definition.steps[..last] {
            let result = self.previewed_step(step)?;
            self.add_step(&step.name.text, &result);
            let Some(written) = step.destination.as_ref().filter(|written| written.connection.is_none()) else {
                continue;
            };
            let (catalog, search_path) = (self.transaction.catalog(), &self.environment.search_path);
            if written.method == Method::Replace
                || names::find_relation(catalog, search_path, &written.table)?.is_none()
            {
                let schema = names::creation_schema(catalog, search_path, &written.table)?;
                self.stand_ins.push((schema, written.table.name.text.clone(), result));
            }
        }
        self.previewed_step(&definition.steps[last])
    }

    fn previewed_step(&mut self, step: &sql::Step) -> Result<Query> {
        let rows = self.bind(&step.query.tree).and_then(|rows| match &step.destination {
            Some(written) => self.without_dropped(&rows, written),
            None => Ok(rows),
        });
        rows.map_err(|error| error.within(format!("step \"{}\"", step.name)))
    }

    pub(super) fn stand_in(&mut self, name: &sql::TableName) -> Result<Option<Relation>> {
        // Made-up rows must not steer a view that reads more than the previewing role may.
        if self.stand_ins.is_empty() || !self.transaction.rights().includes(self.role) {
            return Ok(None);
        }
        let is_meant = |(schema, table, _): &&(String, String, Query)| {
            let in_reach = match &name.schema {
                Some(given) => given.text == *schema,
                None => self.environment.search_path.contains(schema),
            };
            in_reach && name.name.find([table.as_str()]) != sql::Found::None
        };
        let Some((schema, table, rows)) = self.stand_ins.iter().rfind(is_meant).cloned() else { return Ok(None) };
        Ok(Some(self.renamed(Relation::from_query(&rows))?.labelled(Some(&schema), &table)))
    }
}

fn misused() -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, "invalid arguments for preview").hint(USAGE)
}
