//! One pass over a dataflow: binds its steps in order, loads their tables, and saves what it did.

mod memory;
mod tasks;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use lakewire_catalog::{Dataflow, Edge, Id, Load, Node, RejectedRow, StepRun, Taken};
use tokio::task::JoinSet;

use self::tasks::Done;
use super::delivery::{Delivery, Elsewhere};
use super::destination::Destination;
use super::history::{self, Mode};
use super::lineage;
use super::load::Job;
use super::skipping::{Arguments, Inputs, Occasion, OwnTables};
use super::steps::{BoundStep, Steps, readers, within_step};
use crate::error::{Error, Result, SqlState};
use crate::query::Feed;
use crate::sql::{self, Method, Name, Step};
use crate::tables::Tables;

pub struct Refresh<'a> {
    tables: Tables<'a>,
    before: &'a Dataflow,
    definition: &'a [Step],
    arguments: Arguments<'a>,
    occasion: Occasion,
    /// It then reads and writes no row.
    pub only_foresees: bool,
    steps: Steps,
    own: OwnTables,
    reads: BTreeSet<Id>,
    /// By the place of the step, as is `lineage`.
    writes: BTreeMap<usize, Id>,
    lineage: BTreeMap<usize, Vec<Edge>>,
    loads: BTreeMap<String, Load>,
    /// By table: its id, or its place in another database.
    taken: BTreeMap<String, Arc<Taken>>,
    /// The destinations in other databases so far, by a digest of where they are.
    elsewhere: BTreeMap<String, Method>,
    running: JoinSet<Done>,
    /// The places of the steps in `running`.
    in_flight: BTreeSet<usize>,
    finished: usize,
    outcome: Outcome,
}

#[derive(Default)]
pub struct Outcome {
    pub steps: Vec<StepRun>,
    pub rejected: Vec<RejectedRow>,
    pub deliveries: Vec<Delivery>,
    /// A digest for each step whose sources others have changed.
    pub updates: Vec<String>,
}

impl<'a> Refresh<'a> {
    pub fn new(
        tables: Tables<'a>,
        before: &'a Dataflow,
        definition: &'a [Step],
        arguments: Arguments<'a>,
        occasion: Occasion,
    ) -> Self {
        let (steps, own, reads, writes, lineage, loads, elsewhere, running, in_flight, outcome) = Default::default();
        let taken = BTreeMap::new();
        let (only_foresees, finished) = (false, 0);
        Self {
            tables,
            before,
            definition,
            arguments,
            occasion,
            only_foresees,
            steps,
            own,
            reads,
            writes,
            lineage,
            loads,
            taken,
            elsewhere,
            running,
            in_flight,
            finished,
            outcome,
        }
    }

    pub async fn run(&mut self) -> Result<()> {
        for (step, written) in self.definition.iter().filter_map(|step| Some((step, local_table(step)?))) {
            let named = |error| within_step(error, &step.name.text, &[]);
            let destination = Destination::find(&self.tables, written, &self.before.name).map_err(named)?;
            self.own.all.extend(destination.existing.iter().map(|table| table.id));
            if self.occasion == Occasion::Reset && !self.only_foresees {
                destination.empty(&mut self.tables).await.map_err(named)?;
            }
        }
        for index in 0..self.definition.len() {
            while self.must_wait(index) {
                self.take_over_next().await?;
            }
            self.step(index).await?;
        }
        while !self.in_flight.is_empty() {
            self.take_over_next().await?;
        }
        if self.only_foresees { Ok(()) } else { self.save().await }
    }

    pub fn finish(self) -> Outcome {
        // After a failure, nothing is known of the steps that were cut short.
        let reports = self.steps.into_report().into_iter().enumerate();
        let steps = reports.filter(|(index, _)| !self.in_flight.contains(index)).map(|(_, report)| report).collect();
        Outcome { steps, ..self.outcome }
    }

    async fn step(&mut self, index: usize) -> Result<()> {
        let (step, later) = (&self.definition[index], &self.definition[index + 1..]);
        let named = |error: Error| within_step(error, &step.name.text, &[]);
        let taken = self.taken_for(index);
        let inputs = |reads: &_, steps: &[&_]| Inputs::new(step, self.arguments, reads, steps, &self.own);
        let (bound, reads) = self.steps.bind(&self.tables, step, later, taken, inputs).map_err(named)?;
        self.reads.extend(reads.relations);
        let Some(written) = &step.destination else { return self.put(index, bound) };

        let load = self.before.loads.get(&step.name.text).filter(|_| self.occasion != Occasion::Reset).cloned();
        self.outcome.updates.extend(bound.inputs.update_since(load.as_ref()));
        if let Some(connection) = &written.connection {
            return self.deliver(index, written, connection, bound, load).await;
        }
        let destination = Destination::find(&self.tables, written, &self.before.name).map_err(named)?;
        let earlier =
            self.writes.iter().find(|(_, id)| destination.existing.as_ref().is_some_and(|table| table.id == **id));
        let earlier =
            earlier.and_then(|(&index, _)| local_table(&self.definition[index])).map(|written| written.method);
        check_method(&destination.qualified(), written.method, earlier, &bound.inputs).map_err(named)?;

        self.steps.put(index, bound.clone());
        let mut job = Job {
            dataflow: self.before.name.clone(),
            written: written.clone(),
            occasion: self.occasion,
            needs: self.steps.needs(&bound),
            step: bound,
            is_read_later: readers(step, later) > 0,
            is_disturbed: false,
            load,
            rejected: Vec::new(),
            lineage: Vec::new(),
        };
        if self.only_foresees {
            let is_rewritten =
                |feed: &Feed| matches!(feed, Feed::Table(id, ..) if self.own.foreseen.get(id) == Some(&true));
            let follows_full = job.step.feeds.iter().any(|input| is_rewritten(&input.feed));
            let (table, mode) = job.foresee(&mut self.tables, follows_full).await.map_err(named)?;
            self.own.foreseen.extend(mode.map(|mode| (table, mode == Mode::Full && written.method == Method::Replace)));
            return self.note_loaded(index, job, table, mode);
        }
        self.start(index, job);
        Ok(())
    }

    fn note_loaded(&mut self, index: usize, job: Job, table: Id, mode: Option<Mode>) -> Result<()> {
        self.writes.insert(index, table);
        self.own.all.insert(table);
        if job.written.method == Method::Replace {
            self.own.replaced.insert(table, job.step.inputs.clone());
        }
        self.lineage.insert(index, job.lineage);
        self.outcome.rejected.extend(job.rejected);
        mode.into_iter().for_each(|mode| self.steps.note_ran(&job.needs, mode));
        self.note_finished(index, &table.to_string(), job.step, job.load)
    }

    async fn deliver(
        &mut self,
        index: usize,
        written: &sql::Destination,
        connection: &Name,
        mut step: BoundStep,
        last: Option<Load>,
    ) -> Result<()> {
        let (started, name) = (Instant::now(), step.report.step.clone());
        let named = |error: Error| within_step(error, &name, &[]);
        self.tables.transaction.rights().require_external("use a connection").map_err(|denied| named(denied.into()))?;
        let table = Elsewhere::find(self.tables.catalog(), written, connection).map_err(named)?;
        let earlier = self.elsewhere.insert(table.place.clone(), written.method);
        check_method(&table.name, written.method, earlier, &step.inputs).map_err(named)?;
        let node = Node::Database(table.name.clone());
        self.lineage.insert(index, lineage::edges(&step.result, &step.origins, &node)?);

        let mut load = table.decide(&mut step, self.occasion, last).map_err(named)?;
        if !history::is_skipped(&step.report) {
            let mut needs = self.steps.needs(&step);
            if !self.only_foresees {
                needs.fill().await?;
                let computed = table.compute(&self.tables, &mut step).await;
                load = Some(computed.map_err(|error| within_step(error, &name, &needs.inlined))?);
            }
            self.steps.note_ran(&needs, Mode::Full);
        }
        let place = table.place.clone();
        let empties = self.occasion == Occasion::Reset && earlier.is_none();
        self.outcome.deliveries.extend(table.delivery(&self.before.name, &step, self.occasion, empties));
        step.report.duration_us = history::micros(started);
        self.note_finished(index, &place, step, load)
    }

    fn note_finished(&mut self, index: usize, table: &str, step: BoundStep, load: Option<Load>) -> Result<()> {
        let report = &step.report;
        self.loads.extend(load.map(|load| (report.step.clone(), load)));
        self.note_taken(table, &step);
        self.finished += 1;
        if !self.only_foresees {
            let all = self.definition.iter().filter(|step| step.destination.is_some()).count();
            let is_local = local_table(&self.definition[index]).is_some();
            self.tables.notify(format!("[{}/{all}] {}", self.finished, history::notice(report, is_local)));
        }
        self.put(index, step)
    }

    fn put(&mut self, index: usize, mut step: BoundStep) -> Result<()> {
        if readers(&self.definition[index], &self.definition[index + 1..]) > 1 {
            step.share(&self.tables)?;
        }
        self.steps.put(index, step);
        Ok(())
    }
}

fn local_table(step: &Step) -> Option<&sql::Destination> {
    step.destination.as_ref().filter(|written| written.connection.is_none())
}

/// `earlier` is the method of an earlier step that has the same table.
fn check_method(table: &str, method: Method, earlier: Option<Method>, inputs: &Inputs) -> Result<()> {
    let invalid = |message: String| Error::new(SqlState::INVALID_OBJECT_DEFINITION, message);
    if earlier.is_some_and(|earlier| [earlier, method].contains(&Method::Replace)) {
        let message = format!("table \"{table}\" is replaced by one step and written by another");
        return Err(invalid(message).hint("Join the steps with UNION ALL."));
    }
    if method == Method::Replace && !inputs.arrivals.is_empty() {
        return Err(invalid(format!("new_files_only cannot feed a step that replaces table \"{table}\""))
            .detail("Each refresh would lose the rows of the earlier files.")
            .hint("Use APPEND or MERGE ON, and have later steps read that table."));
    }
    if method == Method::Append && inputs.folder {
        return Err(invalid("cannot APPEND a folder".into())
            .detail("Each refresh would add its old files again.")
            .hint("Give the reader new_files_only => true, or use REPLACE."));
    }
    Ok(())
}
