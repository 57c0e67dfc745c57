//! Dataflows: saved steps of SQL that a refresh turns into tables.
//!
//! A `refresh` binds the `steps`, and for each one `skipping` decides what is to be done and `load` does it, in full or
//! through `incremental`. Every table and the dataflow's own progress are staged in the caller's transaction, so they
//! are published together or not at all. Rows for other databases wait in a `delivery` until then.

mod alter;
mod checks;
mod columns;
mod delivery;
mod destination;
mod graph;
mod history;
mod incremental;
mod lineage;
mod load;
mod merge;
mod notify;
mod plans;
mod refresh;
mod skipping;
mod state;
mod steps;

use std::sync::Arc;

use lakewire_catalog::{Access, Catalog, Dataflow, EXTERNAL_ACCESS, Privilege};
use sqlparser::ast::Expr;
use tokio_util::task::AbortOnDropHandle;

pub use self::alter::alter;
pub use self::delivery::{Delivery, commit};
pub use self::history::{Attempt, Run};
use self::notify::Notifier;
use self::refresh::{Outcome, Refresh};
use self::skipping::{Arguments, Occasion};
use crate::error::{Error, Result, SqlState};
use crate::lake::{TEMP_SCHEMA, Transaction};
use crate::query::{Binder, Environment, Parameters, Semantics, as_refresh, names};
use crate::sql::{self, CreateDataflow, Existing, Name, ObjectKind};
use crate::tables::{Tables, relation_exists};

/// One dataflow, and what is asked of it.
struct Request<'a> {
    dataflow: Arc<Dataflow>,
    definition: Box<CreateDataflow>,
    arguments: &'a [(Name, Expr)],
    occasion: Occasion,
}

/// Checks, saves and refreshes a dataflow. Gives no run if it exists and is to be kept.
pub async fn create(tables: &mut Tables<'_>, create: &CreateDataflow) -> Result<Option<Run>> {
    let mut name = create.name.name.text.clone();
    let (mut taken, mut is_taken) = (already_exists(&name), false);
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
    Notifier::of(&create.policy, tables.catalog()).iter().try_for_each(Notifier::check)?;
    let access = Access { owner: tables.transaction.role(), ..Access::default() };
    let new = || Dataflow { id: tables.transaction.new_id(), access, ..Dataflow::default() };
    let previous = previous.map_or_else(new, Arc::unwrap_or_clone);
    tables.transaction.rights().require_owner(&previous)?;
    let schedule = create.schedule.as_ref().map(|schedule| schedule.text.clone());
    // A schema that is made later must not change what the steps' names mean.
    let search_path = tables.environment.search_path.iter().filter(|schema| tables.catalog().schema(schema).is_some());
    let dataflow = Arc::new(Dataflow {
        name,
        definition: create.text.whole(),
        search_path: search_path.cloned().collect(),
        materialized_view: create.materialized_view,
        scheduled_at_us: if schedule == previous.schedule {
            previous.scheduled_at_us
        } else {
            tables.environment.semantics.now_us
        },
        schedule,
        ..previous
    });
    let occasion = if create.with_data { Occasion::Deploy } else { Occasion::DeployWithNoData };
    let request = Request { dataflow, definition: Box::new(create.clone()), arguments: &[], occasion };
    request.run(tables, "create", &Attempt::new("create", true)).await.map(Some)
}

/// Gives a run for the dataflow and, with CASCADE, one for each that is downstream.
pub async fn refresh(tables: &mut Tables<'_>, refresh: &sql::Refresh, attempt: &Arc<Attempt>) -> Result<Vec<Run>> {
    let mut runs: Vec<Run> = Vec::new();
    for request in requests(tables, refresh)? {
        match request.run(tables, if runs.is_empty() { attempt.trigger } else { "cascade" }, attempt).await {
            Ok(run) => runs.push(run),
            Err(error) if runs.is_empty() => return Err(error),
            Err(error) => {
                let error = error.within(format!("dataflow \"{}\"", request.dataflow.name));
                runs.iter_mut().for_each(|run| run.finish(Err(&error)));
                return Err(error);
            }
        }
    }
    Ok(runs)
}

/// What a refresh would do. To `analyze` it is to do it, in a transaction that is then dropped.
pub async fn explain(tables: &Tables<'_>, refresh: &sql::Refresh, analyze: bool) -> Result<Outcome> {
    if refresh.cascade && !analyze {
        return Err(
            Error::unsupported("EXPLAIN of a refresh with CASCADE").hint("Use EXPLAIN ANALYZE, which commits nothing.")
        );
    }
    let (mut transaction, mut all) = (tables.transaction.clone(), Outcome::default());
    let mut trial = Tables { environment: tables.environment, transaction: &mut transaction };
    for request in requests(tables, refresh)? {
        let mut outcome = Outcome::default();
        let environment = request.environment(&trial)?;
        request.pass(&mut trial, &environment, !analyze, &mut outcome).await?;
        all.steps.append(&mut outcome.steps);
        all.updates.append(&mut outcome.updates);
    }
    Ok(all)
}

/// Binds only the arguments, so that describing the statement finds the types of its parameters.
pub fn describe_refresh(tables: &Tables<'_>, refresh: &sql::Refresh) -> Result<()> {
    requests(tables, refresh)?.iter().try_for_each(|request| request.environment(tables).map(drop))
}

/// The dataflows that the statement refreshes, in order.
pub fn refreshed(catalog: &Catalog, search_path: &[String], refresh: &sql::Refresh) -> Result<Vec<Arc<Dataflow>>> {
    let mut name = refresh.name.name.clone();
    if refresh.materialized_view {
        name = Name::exact(names::relation(catalog, search_path, &refresh.name)?.qualified());
    }
    let first = names::dataflow(catalog, &name)?;
    let others = if refresh.cascade { graph::downstream(catalog, &first) } else { Vec::new() };
    Ok([vec![first], others].concat())
}

fn requests<'a>(tables: &Tables<'_>, refresh: &'a sql::Refresh) -> Result<Vec<Request<'a>>> {
    let (catalog, search_path) = (tables.catalog(), &tables.environment.search_path);
    if refresh.materialized_view {
        tables.check_kind(&*names::relation(catalog, search_path, &refresh.name)?, ObjectKind::MaterializedView)?;
    }
    let request = |(place, dataflow): (usize, Arc<Dataflow>)| {
        let (arguments, occasion) = match place {
            0 if refresh.reset => (refresh.arguments.as_slice(), Occasion::Reset),
            0 if refresh.full => (refresh.arguments.as_slice(), Occasion::Full),
            0 => (refresh.arguments.as_slice(), Occasion::Routine),
            _ => (&[][..], Occasion::Routine),
        };
        let rights = tables.transaction.rights();
        rights.require(Privilege::Execute, &*dataflow)?;
        // An argument could point the owner's rights at other files, and RESET empties tables.
        if !arguments.is_empty() || occasion == Occasion::Reset {
            rights.require_owner(&*dataflow)?;
        }
        if !rights.owns(&*dataflow) && catalog.relations_in(TEMP_SCHEMA).next().is_some() {
            let message = format!("only its owner may refresh \"{}\" while having temporary tables", dataflow.name);
            return Err(Error::new(SqlState::INSUFFICIENT_PRIVILEGE, message)
                .detail("They could stand in for the tables that it names.")
                .hint("Run DISCARD TEMP, or use another session."));
        }
        Ok(Request { definition: sql::parse_dataflow(&dataflow)?, dataflow, arguments, occasion })
    };
    refreshed(catalog, search_path, refresh)?.into_iter().enumerate().map(request).collect()
}

impl Request<'_> {
    /// A copy of the caller's transaction, with the rights of the dataflow's owner in place of the caller's.
    fn as_owner(&self, tables: &Tables<'_>) -> Transaction {
        let mut transaction = Transaction::clone(tables.transaction);
        transaction.act_as(self.dataflow.access.owner);
        transaction
    }

    fn environment(&self, tables: &Tables<'_>) -> Result<Environment> {
        let transaction = self.as_owner(tables);
        let user = tables.catalog().role_name(transaction.role());
        let own = Environment {
            semantics: Arc::new(Semantics { user, ..Semantics::clone(&tables.environment.semantics) }),
            search_path: self.dataflow.search_path.as_slice().into(),
            cancel: tables.environment.cancel.child_token(),
            ..tables.environment.clone()
        };
        let values = Binder::new(&own, &transaction).parameter_values(&self.definition, self.arguments)?;
        Ok(Environment { parameters: Arc::new(Parameters::Named(values)), ..own })
    }

    /// A pass that the history knows of, within the dataflow's time.
    async fn run(&self, tables: &mut Tables<'_>, trigger: &str, attempt: &Arc<Attempt>) -> Result<Run> {
        let (environment, policy) = (self.environment(tables)?, &self.definition.policy);
        let mut run = Run::start(&environment, &self.dataflow, trigger, attempt)?;
        let may_notify = tables.catalog().rights(self.dataflow.access.owner).includes(EXTERNAL_ACCESS);
        run.notifier = Notifier::of(policy, tables.catalog()).filter(|_| may_notify && !self.occasion.is_deploy());
        let _timer = policy.timeout.map(|timeout| {
            let cancel = environment.cancel.clone();
            AbortOnDropHandle::new(tokio::spawn(async move {
                tokio::time::sleep(timeout).await;
                cancel.cancel();
            }))
        });
        let Err(mut error) = self.pass(tables, &environment, false, &mut run.outcome).await else { return Ok(run) };
        run.timed_out = environment.cancel.is_cancelled() && !tables.environment.cancel.is_cancelled();
        if let Some(timeout) = policy.timeout.filter(|_| run.timed_out).map(humantime::format_duration) {
            let message =
                format!("the refresh of dataflow \"{}\" ran past its timeout of {timeout}", self.dataflow.name);
            error = Error::new(SqlState::QUERY_CANCELED, message);
        }
        run.finish(Err(&error));
        Err(error)
    }

    /// Tries again for as long as types that were only guessed turn out wrong.
    async fn pass(
        &self,
        tables: &mut Tables<'_>,
        environment: &Environment,
        only_foresees: bool,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let Parameters::Named(values) = &*environment.parameters else {
            return Err(Error::internal("expected named parameters"));
        };
        let arguments = Arguments { declared: &self.definition.parameters, values };
        if self.definition.policy.notify.is_some() {
            tables.catalog().rights(self.dataflow.access.owner).require_external("set notify")?;
        }
        loop {
            let mut transaction = self.as_owner(tables);
            let staged = Tables { environment, transaction: &mut transaction };
            let mut refresh = Refresh::new(staged, &self.dataflow, &self.definition.steps, arguments, self.occasion);
            refresh.only_foresees = only_foresees;
            let passed = environment.cancelable(Box::pin(as_refresh(refresh.run()))).await;
            *outcome = refresh.finish();
            transaction.act_as(tables.transaction.role());
            match passed.map_err(|error| environment.doubt(error)) {
                Err(error) if error.report().replan => {}
                passed => return passed.map(|()| *tables.transaction = transaction),
            }
        }
    }
}

fn already_exists(dataflow: &str) -> Error {
    Error::new(SqlState::DUPLICATE_OBJECT, format!("dataflow \"{dataflow}\" already exists"))
}
