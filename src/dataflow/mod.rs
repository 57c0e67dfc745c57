//! Dataflows: saved steps of SQL that a refresh turns into tables.
//!
//! A refresh stages every table and the dataflow's own progress in the caller's transaction, so they are
//! published together or not at all. Rows for other databases wait in a `delivery` until then.

mod columns;
mod cycles;
mod delivery;
mod destination;
mod history;
mod refresh;
mod skipping;
mod steps;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use lakewire_catalog::Dataflow;
use sqlparser::ast::Expr;

pub use self::delivery::{Delivery, commit};
pub use self::history::Run;
use self::refresh::Refresh;
use self::skipping::{Arguments, Occasion};
use crate::error::{Error, Result, SqlState};
use crate::query::{Environment, Parameters, names};
use crate::sql::{self, CreateDataflow, Existing, Name, ObjectKind, Statement};
use crate::tables::{Tables, relation_exists};

/// Checks, saves and refreshes a dataflow. Gives no run if it exists and is to be kept.
pub async fn create(tables: &mut Tables<'_>, create: &CreateDataflow) -> Result<Option<Run>> {
    let mut name = create.name.name.text.clone();
    let mut taken = Error::new(SqlState::DUPLICATE_OBJECT, format!("dataflow \"{name}\" already exists"));
    let mut is_taken = false;
    if create.materialized_view {
        let (schema, table) = tables.place(&create.name, false)?;
        if let (Some(table), Existing::Replace) = (&table, create.existing) {
            tables.check_kind(table, ObjectKind::MaterializedView)?;
        }
        (taken, is_taken) = (relation_exists(&name), table.is_some());
        name = format!("{schema}.{name}");
    }
    let previous = tables.catalog().dataflow(&name).cloned();
    if (is_taken || previous.is_some()) && create.existing != Existing::Replace {
        return tables.skip_if(create.existing == Existing::Keep, taken).map(|()| None);
    }
    let dataflow = Dataflow {
        id: previous.as_ref().map_or_else(|| tables.transaction.new_id(), |previous| previous.id),
        name,
        definition: create.definition.clone(),
        search_path: tables.environment.search_path.to_vec(),
        materialized_view: create.materialized_view,
        reads: Vec::new(),
        writes: previous.as_ref().map_or_else(Vec::new, |previous| previous.writes.clone()),
        loads: previous.map_or_else(BTreeMap::new, |previous| previous.loads.clone()),
    };
    let occasion = if create.with_data { Occasion::Deploy } else { Occasion::DeployWithNoData };
    run(tables, &dataflow, create, &[], occasion).await.map(Some)
}

pub async fn refresh(tables: &mut Tables<'_>, refresh: &sql::Refresh) -> Result<Run> {
    let (dataflow, definition) = saved(tables, refresh)?;
    let occasion = if refresh.full { Occasion::Full } else { Occasion::Routine };
    run(tables, &dataflow, &definition, &refresh.arguments, occasion).await
}

/// Binds only the arguments, so that describing the statement finds the types of its parameters.
pub fn describe_refresh(tables: &Tables<'_>, refresh: &sql::Refresh) -> Result<()> {
    parameters(tables, &saved(tables, refresh)?.1, &refresh.arguments).map(drop)
}

fn saved(tables: &Tables<'_>, refresh: &sql::Refresh) -> Result<(Arc<Dataflow>, Box<CreateDataflow>)> {
    let mut name = refresh.name.name.clone();
    if refresh.materialized_view {
        let view = names::relation(tables.catalog(), &tables.environment.search_path, &refresh.name)?;
        tables.check_kind(&view, ObjectKind::MaterializedView)?;
        name = Name::exact(view.qualified());
    }
    let dataflow = tables.dataflow(&name)?;
    match sql::parse(&dataflow.statement())?.pop() {
        Some(Statement::CreateDataflow(definition)) => Ok((dataflow, definition)),
        _ => Err(Error::internal(format!("the definition of dataflow \"{name}\" is damaged"))),
    }
}

async fn run(
    tables: &mut Tables<'_>,
    dataflow: &Dataflow,
    definition: &CreateDataflow,
    arguments: &[(Name, Expr)],
    occasion: Occasion,
) -> Result<Run> {
    let values = parameters(tables, definition, arguments)?;
    let arguments = Arguments { declared: &definition.parameters, values: &values };
    let environment = Environment {
        search_path: dataflow.search_path.as_slice().into(),
        parameters: Arc::new(Parameters::Named(values.clone())),
        ..tables.environment.clone()
    };
    let trigger = if occasion.is_deploy() { "create" } else { "manual" };
    let mut run = Run::start(environment.engine.lake.clone(), &dataflow.name, trigger)?;
    loop {
        let mut transaction = tables.transaction.clone();
        let staged = Tables { environment: &environment, transaction: &mut transaction };
        let mut refresh = Refresh::new(staged, dataflow, arguments, occasion);
        let outcome = refresh.run(&definition.steps).await.map_err(|error| environment.doubt(error));
        (run.steps, run.deliveries) = refresh.finish();
        match outcome {
            Ok(()) => {
                *tables.transaction = transaction;
                return Ok(run);
            }
            Err(error) if error.report().replan => {}
            Err(error) => {
                run.finish(Err(&error));
                return Err(error);
            }
        }
    }
}

fn parameters(
    tables: &Tables<'_>,
    definition: &CreateDataflow,
    arguments: &[(Name, Expr)],
) -> Result<HashMap<String, datafusion::common::ScalarValue>> {
    let declared = || definition.parameters.iter().map(|parameter| parameter.name.text.as_str());
    let mut exprs: Vec<&Expr> = definition.parameters.iter().map(|parameter| &parameter.default).collect();
    for (name, value) in arguments {
        let index = names::position("parameter", name, declared())?.ok_or_else(|| {
            let message = format!("dataflow \"{}\" has no parameter \"{name}\"", definition.name);
            names::suggest(Error::new(SqlState::UNDEFINED_PARAMETER, message), &name.text, declared())
        })?;
        exprs[index] = value;
    }
    let mut binder = tables.binder();
    let value = |(parameter, expr): (&sql::Parameter, &Expr)| {
        let value = binder.evaluate(expr, Some(&parameter.declared.data_type));
        Ok((
            parameter.name.text.clone(),
            value.map_err(|error| error.within(format!("parameter \"{}\"", parameter.name)))?,
        ))
    };
    definition.parameters.iter().zip(exprs).map(value).collect()
}
