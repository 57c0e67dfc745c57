//! Runs a dataflow's steps in order, skipping those whose tables are already right.
//!
//! Each step is computed at most once. Later steps read a loaded step back from the files that it wrote, and one
//! that several of them read from a spool. A step with one reader and no table becomes part of that reader's plan.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use itertools::Itertools;
use lakewire_catalog::{Dataflow, Id, StepRun};
use sha2::{Digest, Sha256};
use sqlparser::ast;

use super::destination::Destination;
use super::{cycles, history};
use crate::error::{Error, Result, SqlState};
use crate::query::{Query, Reads, Spool, rows_read};
use crate::sql::{self, CreateDataflow, Found, Method, Step, TableName};
use crate::tables::Tables;

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    Deploy { with_data: bool },
    Routine,
    Full,
}

pub struct Refresh<'a> {
    tables: Tables<'a>,
    before: &'a Dataflow,
    definition: &'a CreateDataflow,
    arguments: &'a str,
    occasion: Occasion,
    done: Vec<Done>,
    reads: BTreeSet<Id>,
    /// Each table written so far, with how, and with the inputs of the step that did it.
    writes: Vec<(Id, Method, String)>,
    fingerprints: BTreeMap<String, String>,
}

/// A step that later ones may read.
struct Done {
    result: Query,
    inputs: Inputs,
    /// The earlier steps that computing `result` needs.
    needs: Vec<usize>,
    spool: Option<Arc<Spool>>,
    /// Whether `result` reads the files that the step wrote.
    is_stored: bool,
    report: StepRun,
}

/// All that a step's result depends on, through earlier steps too.
struct Inputs {
    fingerprint: String,
    volatile: bool,
    folder: bool,
}

impl<'a> Refresh<'a> {
    pub fn new(
        tables: Tables<'a>,
        before: &'a Dataflow,
        definition: &'a CreateDataflow,
        arguments: &'a str,
        occasion: Occasion,
    ) -> Self {
        let (done, reads, writes, fingerprints) = Default::default();
        Self { tables, before, definition, arguments, occasion, done, reads, writes, fingerprints }
    }

    pub async fn run(&mut self) -> Result<()> {
        for (index, step) in self.definition.steps.iter().enumerate() {
            self.step(step, &self.definition.steps[index + 1..]).await?;
        }
        let writes: Vec<Id> = self.writes.iter().map(|(table, ..)| *table).unique().collect();
        for &table in self.before.writes.iter().filter(|table| !writes.contains(table)) {
            self.tables.release(table, &self.before.name);
        }
        if self.tables.any_temporary(self.reads.iter().chain(&writes)) {
            return Err(Error::unsupported("a temporary table or view in a dataflow"));
        }
        let (reads, fingerprints) = (self.reads.iter().copied().collect(), self.fingerprints.clone());
        let after = Dataflow { reads, writes, fingerprints, ..self.before.clone() };
        cycles::check(self.tables.catalog(), &after)?;
        if self.tables.catalog().dataflow(&after.name).is_none_or(|saved| **saved != after) {
            self.tables.transaction.put(after);
        }
        Ok(())
    }

    pub fn into_report(self) -> Vec<StepRun> {
        self.done.into_iter().map(|step| step.report).collect()
    }

    async fn step(&mut self, step: &Step, later: &[Step]) -> Result<()> {
        let started = Instant::now();
        let named = |error: Error| error.within(format!("step \"{}\"", step.name));
        let (result, reads) = self.bind(step).map_err(|error| named(explain_order(error, step, later)))?;
        let needs = self.done.iter().positions(|earlier| reads.steps.contains(&earlier.report.step)).collect_vec();
        let inputs = self.inputs(step, &reads, &needs);
        self.reads.extend(reads.relations);
        let report = history::skipped(&step.name.text, "no step that ran reads it");
        let mut done = Done { result, inputs, needs, spool: None, is_stored: false, report };
        if let Some(destination) = &step.destination {
            self.load(step, destination, &mut done).await?;
            done.report.duration_us = history::micros(started);
        }
        if readers(step, later) > 1 && !done.is_stored {
            let (result, spool) = done.result.shared(&self.tables.environment.engine)?;
            (done.result, done.spool) = (result, Some(spool));
        }
        self.done.push(done);
        Ok(())
    }

    fn bind(&self, step: &Step) -> Result<(Query, Reads)> {
        let mut binder = self.tables.binder();
        self.done.iter().for_each(|earlier| binder.add_step(&earlier.report.step, &earlier.result));
        Ok((binder.bind(&step.query.tree)?, binder.reads))
    }

    fn inputs(&self, step: &Step, reads: &Reads, needs: &[usize]) -> Inputs {
        let earlier = || needs.iter().map(|&index| &self.done[index].inputs);
        // A table that this refresh replaced is as new as its inputs are, whatever its files are called now.
        let sources = reads.fingerprints.iter().map(|(table, state)| {
            let replaced = self.writes.iter().find(|(id, method, _)| Some(*id) == *table && *method == Method::Replace);
            (table, replaced.map_or(state, |(.., inputs)| inputs))
        });
        let everything = format!(
            "{:?}",
            (
                step.query.tree.to_string(),
                self.arguments,
                self.tables.environment.semantics.zone.to_string(),
                sources.collect_vec(),
                earlier().map(|inputs| &inputs.fingerprint).collect_vec(),
            )
        );
        let rewritten_volatile = |(table, _): &(Option<Id>, String)| {
            self.done.iter().any(|done| done.inputs.volatile && self.wrote(done, *table))
        };
        Inputs {
            fingerprint: digest(&everything),
            volatile: reads.volatile
                || earlier().any(|inputs| inputs.volatile)
                || reads.fingerprints.iter().any(rewritten_volatile),
            folder: reads.folder || earlier().any(|inputs| inputs.folder),
        }
    }

    fn wrote(&self, step: &Done, table: Option<Id>) -> bool {
        self.writes.iter().any(|(id, _, inputs)| Some(*id) == table && *inputs == step.inputs.fingerprint)
    }

    async fn load(&mut self, step: &Step, written: &sql::Destination, done: &mut Done) -> Result<()> {
        let named = |error: Error| error.within(format!("step \"{}\"", step.name));
        let destination = Destination::find(&self.tables, written, &self.before.name).map_err(named)?;
        self.check_method(&destination, &done.inputs).map_err(named)?;
        done.report.destination = Some(destination.qualified());
        let previous = self.before.fingerprints.get(&step.name.text);
        let state = destination.state(&self.tables, &done.inputs.fingerprint).await.map_err(named)?;
        let reason = self.reason_to_run(written.method, &done.inputs, previous, state.as_ref());
        let with_data = self.occasion != Occasion::Deploy { with_data: false };
        let is_deploy = matches!(self.occasion, Occasion::Deploy { .. });

        let mut kept = previous.cloned().filter(|_| written.method == Method::Append);
        let table = match (&destination.existing, reason) {
            (Some(table), None) if with_data && !(is_deploy && written.method == Method::Append) => table.id,
            _ => destination.prepare(&mut self.tables, &done.result, is_deploy).await.map_err(named)?,
        };
        let target = self.tables.target(table).await?;
        let columns = super::columns::matching(&done.result, &target).map_err(named)?;
        let mut stored = (written.method == Method::Replace).then(|| target.snapshot.file_set());
        done.report.reason = if with_data { "nothing has changed" } else { "WITH NO DATA" }.into();
        if let Some(reason) = reason.filter(|_| with_data) {
            let inlined = self.compute_shared(&done.needs).await?;
            let loaded = self.tables.load(&target, &done.result, &columns).await;
            let loaded = loaded.map_err(|error| error.within(place(&step.name.text, &inlined)))?;
            history::ran(&mut done.report, reason, loaded.rows_read, loaded.rows_written);
            self.tables.notify(format!(
                "step \"{}\" wrote {} rows to {}",
                step.name,
                loaded.rows_written,
                destination.qualified()
            ));
            stored = Some(loaded.files);
        }
        if with_data {
            let destination = Destination::find(&self.tables, written, &self.before.name)?;
            kept = destination.state(&self.tables, &done.inputs.fingerprint).await?;
        }
        self.fingerprints.extend(kept.map(|state| (step.name.text.clone(), state)));
        self.writes.push((table, written.method, done.inputs.fingerprint.clone()));
        if let Some(files) = stored {
            done.result = self.tables.binder().retyped(&Query::stored(files, &columns)?, &done.result.schema)?;
            done.needs.clear();
            done.is_stored = true;
        }
        Ok(())
    }

    fn check_method(&self, destination: &Destination, inputs: &Inputs) -> Result<()> {
        let method = destination.written.method;
        let same_table = |id: &Id| destination.existing.as_ref().is_some_and(|table| table.id == *id);
        if self.writes.iter().any(|(id, other, _)| same_table(id) && [*other, method].contains(&Method::Replace)) {
            let message =
                format!("table \"{}\" is replaced by one step and written by another", destination.qualified());
            return Err(Error::new(SqlState::INVALID_OBJECT_DEFINITION, message).hint("Join the steps with UNION ALL."));
        }
        if method == Method::Append && inputs.folder {
            return Err(Error::new(SqlState::INVALID_OBJECT_DEFINITION, "cannot APPEND a folder")
                .detail("Each refresh would add its old files again.")
                .hint("Use REPLACE, or append one file at a time through a parameter."));
        }
        Ok(())
    }

    /// None if the table already holds what the step would write.
    fn reason_to_run(
        &self,
        method: Method,
        inputs: &Inputs,
        before: Option<&String>,
        now: Option<&String>,
    ) -> Option<&'static str> {
        match (before, now) {
            (None, _) | (_, None) => Some("it has not run before"),
            _ if before != now => Some("its definition, parameters, inputs or table changed"),
            // Deploying again and FULL never append again.
            _ if method == Method::Append && self.occasion != Occasion::Routine => None,
            _ if self.occasion == Occasion::Full => Some("FULL was asked for"),
            _ => inputs.volatile.then_some("it has a volatile function"),
        }
    }

    /// Fills the spools that these steps need, each under its own name. Gives the steps that are left to the caller's plan.
    async fn compute_shared(&mut self, needs: &[usize]) -> Result<Vec<String>> {
        let mut inlined = Vec::new();
        for &index in needs {
            let started = Instant::now();
            let own = std::mem::take(&mut self.done[index].needs);
            let inside = Box::pin(self.compute_shared(&own)).await?;
            let Done { spool, report, is_stored, .. } = &mut self.done[index];
            match spool {
                Some(spool) => {
                    let executed = spool.fill().await.map_err(|error| error.within(place(&report.step, &inside)))?;
                    if let (Some(plan), None) = (executed, &report.destination) {
                        history::ran(report, "several steps read it", rows_read(&plan) as u64, 0);
                        report.duration_us = history::micros(started);
                    }
                }
                None if *is_stored => {}
                None => {
                    if report.destination.is_none() {
                        history::ran(report, "it ran inside the step that reads it", 0, 0);
                    }
                    inlined.extend(inside.into_iter().chain([report.step.clone()]));
                }
            }
        }
        Ok(inlined)
    }
}

fn place(step: &str, inlined: &[String]) -> String {
    match inlined {
        [] => format!("step \"{step}\""),
        _ => {
            format!("step \"{step}\" (which runs {})", inlined.iter().map(|name| format!("step \"{name}\"")).join(", "))
        }
    }
}

/// How often `steps` name this one.
fn readers(step: &Step, steps: &[Step]) -> usize {
    steps.iter().map(|other| mentions(other, step)).sum()
}

fn mentions(reader: &Step, step: &Step) -> usize {
    let mut count = 0;
    let _ = ast::visit_relations(&reader.query.tree, |name| {
        if let Ok(TableName { schema: None, name }) = TableName::try_from(name) {
            count += usize::from(name.find([step.name.text.as_str()]) != Found::None);
        }
        ControlFlow::<()>::Continue(())
    });
    count
}

/// A step that is missing only because it comes too late.
fn explain_order(error: Error, step: &Step, later: &[Step]) -> Error {
    match std::iter::once(step).chain(later).find(|other| mentions(step, other) > 0) {
        Some(other) if *error.code() == SqlState::UNDEFINED_TABLE => error
            .detail(format!("Step \"{}\" is not before it, and steps cannot form a cycle.", other.name))
            .hint("A step reads only the steps above it."),
        _ => error,
    }
}

pub fn digest(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}
