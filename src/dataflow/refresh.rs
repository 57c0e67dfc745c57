//! One pass over a dataflow: binds its steps in order, loads the tables that need it, and saves what it did.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use itertools::Itertools;
use lakewire_catalog::{Dataflow, Id, Load, StepRun};

use super::delivery::Delivery;
use super::destination::Destination;
use super::skipping::{Arguments, Decision, Inputs, Occasion, digest};
use super::steps::{BoundStep, Steps, readers, within_step};
use super::{columns, cycles, history};
use crate::error::{Error, Result, SqlState};
use crate::query::names;
use crate::source::postgres::Endpoint;
use crate::sql::{self, Method, Name, Step};
use crate::tables::Tables;

pub struct Refresh<'a> {
    tables: Tables<'a>,
    before: &'a Dataflow,
    arguments: Arguments<'a>,
    occasion: Occasion,
    steps: Steps,
    reads: BTreeSet<Id>,
    /// The destinations so far. Those in `replaced` have the inputs of the step that replaces them.
    writes: Vec<Id>,
    replaced: BTreeMap<Id, Inputs>,
    loads: BTreeMap<String, Load>,
    /// The destinations in other databases so far, by a digest of where they are.
    elsewhere: BTreeMap<String, Method>,
    deliveries: Vec<Delivery>,
}

impl<'a> Refresh<'a> {
    pub fn new(tables: Tables<'a>, before: &'a Dataflow, arguments: Arguments<'a>, occasion: Occasion) -> Self {
        let (steps, reads, writes, replaced, loads, elsewhere, deliveries) = Default::default();
        Self { tables, before, arguments, occasion, steps, reads, writes, replaced, loads, elsewhere, deliveries }
    }

    pub async fn run(&mut self, steps: &[Step]) -> Result<()> {
        for (index, step) in steps.iter().enumerate() {
            self.step(step, &steps[index + 1..]).await?;
        }
        self.save()
    }

    pub fn finish(self) -> (Vec<StepRun>, Vec<Delivery>) {
        (self.steps.into_report(), self.deliveries)
    }

    async fn step(&mut self, step: &Step, later: &[Step]) -> Result<()> {
        let (started, readers) = (Instant::now(), readers(step, later));
        let named = |error: Error| within_step(error, &step.name.text, &[]);
        let mut bound = self.bind(step, later).map_err(named)?;
        if let Some(written @ sql::Destination { connection: Some(connection), .. }) = &step.destination {
            self.deliver(written, connection, &mut bound).await?;
            bound.report.duration_us = history::micros(started);
        } else if let Some(written) = &step.destination {
            let (table, decision) = self.prepare(written, &mut bound).await.map_err(named)?;
            match decision {
                Decision::Run(reason) => self.load(written, table, &mut bound, reason, readers > 0).await?,
                Decision::Skip(reason) => self.skip(written, table, &mut bound, reason).await.map_err(named)?,
            }
            bound.report.duration_us = history::micros(started);
            self.writes.push(table);
            if written.method == Method::Replace {
                self.replaced.insert(table, bound.inputs.clone());
            }
        }
        if readers > 1 {
            bound.share(&self.tables)?;
        }
        self.steps.push(bound);
        Ok(())
    }

    fn bind(&mut self, step: &Step, later: &[Step]) -> Result<BoundStep> {
        let (bound, reads) = self.steps.bind(&self.tables, step, later, |reads, steps| {
            Inputs::new(step, self.arguments, reads, steps, &self.replaced)
        })?;
        self.reads.extend(reads.relations);
        Ok(bound)
    }

    /// Decides whether the step runs, and makes its table ready for that.
    async fn prepare(&mut self, written: &sql::Destination, step: &mut BoundStep) -> Result<(Id, Decision)> {
        let before = self.before;
        let destination = Destination::find(&self.tables, written, &before.name)?;
        self.check_method(&destination, &step.inputs)?;
        step.report.destination = Some(destination.qualified());

        let existing = destination.existing.as_ref().map(|table| table.id);
        let last = before.loads.get(&step.report.step).filter(|last| Some(last.table) == existing);
        let contents = destination.contents(&self.tables).await?;
        let decision = step.inputs.decide(self.occasion, written.method, last, contents.as_deref());

        let is_up_to_date = matches!(decision, Decision::Skip(_)) && self.occasion != Occasion::DeployWithNoData;
        // A deploy may bring other constraints or partitions, which only a replaced table's `contents` would show.
        let is_redeployed = self.occasion.is_deploy() && written.method == Method::Append;
        if let Some(table) = existing.filter(|_| is_up_to_date && !is_redeployed) {
            return Ok((table, decision));
        }
        let required = last.filter(|_| !is_up_to_date).map(|last| last.columns.as_slice()).unwrap_or_default();
        let table = destination.prepare(&mut self.tables, &step.result, required, self.occasion.is_deploy()).await?;
        Ok((table, decision))
    }

    fn check_method(&self, destination: &Destination<'_>, inputs: &Inputs) -> Result<()> {
        let earlier = destination.existing.as_ref().filter(|table| self.writes.contains(&table.id));
        let earlier =
            earlier.map(|table| if self.replaced.contains_key(&table.id) { Method::Replace } else { Method::Append });
        check_method(&destination.qualified(), destination.written.method, earlier, inputs)
    }

    async fn load(
        &mut self,
        written: &sql::Destination,
        table: Id,
        step: &mut BoundStep,
        reason: &str,
        is_read_later: bool,
    ) -> Result<()> {
        let name = step.report.step.clone();
        let target = self.tables.target(table).await?;
        let columns = columns::matching(&step.result, &target).map_err(|error| within_step(error, &name, &[]))?;
        let inlined = self.steps.compute_for(step).await?;
        // A user's table may round what is appended to it, and later steps must not see that.
        if is_read_later && written.method == Method::Append && !columns::hold_exactly(&step.result, &target, &columns)
        {
            step.share(&self.tables)?;
        }
        let loaded = self.tables.load(&target, &step.result, &columns).await;
        let loaded = loaded.map_err(|error| within_step(error, &name, &inlined))?;
        history::ran(&mut step.report, reason, loaded.rows_read, loaded.rows_written);
        let (rows, destination) = (loaded.rows_written, target.relation.qualified());
        self.tables.notify(format!("step \"{name}\" wrote {rows} rows to {destination}"));

        let destination = Destination::find(&self.tables, written, &self.before.name)?;
        let contents = destination.contents(&self.tables).await?;
        let filled = columns.iter().map(|&index| target.columns()[index].name.clone()).collect();
        self.loads.insert(name, step.inputs.record(table, filled, contents));
        step.read_from(&self.tables, loaded.files, &columns)
    }

    async fn skip(&mut self, written: &sql::Destination, table: Id, step: &mut BoundStep, reason: &str) -> Result<()> {
        step.report.reason = reason.into();
        let replaces = written.method == Method::Replace;
        let is_emptied = replaces && self.occasion == Occasion::DeployWithNoData;
        if let Some(last) = self.before.loads.get(&step.report.step).filter(|_| !is_emptied) {
            self.loads.insert(step.report.step.clone(), last.clone());
        }
        if replaces {
            let target = self.tables.target(table).await?;
            let columns = columns::matching(&step.result, &target)?;
            step.read_from(&self.tables, target.snapshot.file_set(), &columns)?;
        }
        Ok(())
    }

    /// Computes a step whose table is in another database, and keeps its rows for the commit.
    async fn deliver(&mut self, written: &sql::Destination, connection: &Name, step: &mut BoundStep) -> Result<()> {
        let (name, before) = (step.report.step.clone(), self.before);
        let named = |error: Error| within_step(error, &name, &[]);
        let endpoint = Endpoint::find(self.tables.catalog(), connection).map_err(named)?;
        let destination = format!("{} at {}", written.table, endpoint.name);
        // Not by the connection's identity: a script that drops it and makes it again must append nothing.
        let place = digest((endpoint.address(), written.table.to_string()));
        let earlier = self.elsewhere.insert(place.clone(), written.method);
        check_method(&destination, written.method, earlier, &step.inputs).map_err(named)?;
        names::check_distinct(step.result.column_names()).map_err(named)?;
        step.report.destination = Some(destination.clone());

        let last = before.loads.get(&name).filter(|last| last.contents.as_ref() == Some(&place));
        let has_no_data = self.occasion == Occasion::DeployWithNoData;
        let reason = match step.inputs.decide(self.occasion, written.method, last, Some(&place)) {
            Decision::Run(reason) => Some(reason),
            Decision::Skip(_) if written.method == Method::Replace && !has_no_data => {
                Some("its table may have changed")
            }
            Decision::Skip(reason) => {
                step.report.reason = reason.into();
                self.loads.extend(last.map(|last| (name.clone(), last.clone())));
                None
            }
        };
        if let Some(reason) = reason {
            if let Some(last) = last.filter(|_| !self.occasion.is_deploy()) {
                columns::check_kept(&step.result, &last.columns, &destination).map_err(named)?;
            }
            let inlined = self.steps.compute_for(step).await?;
            let (read, rows) = step.hold(&self.tables).await.map_err(|error| within_step(error, &name, &inlined))?;
            history::ran(&mut step.report, reason, read, rows);
            self.tables.notify(format!("step \"{name}\" has {rows} rows for {destination}"));
            let filled = step.result.column_names().map(Into::into).collect();
            self.loads.insert(name.clone(), step.inputs.record(endpoint.id, filled, Some(place)));
        }
        if reason.is_some() || has_no_data {
            self.deliveries.push(Delivery {
                dataflow: before.name.clone(),
                step: name,
                endpoint,
                table: written.table.clone(),
                method: reason.is_some().then_some(written.method),
                result: step.result.clone(),
            });
        }
        Ok(())
    }

    /// Stages the dataflow itself, so that its record of the loads commits with them.
    fn save(&mut self) -> Result<()> {
        for &table in self.before.writes.iter().filter(|table| !self.writes.contains(table)) {
            self.tables.release(table, &self.before.name);
        }
        if self.tables.any_temporary(self.reads.iter().chain(&self.writes)) {
            return Err(Error::unsupported("a temporary table or view in a dataflow"));
        }
        let after = Dataflow {
            reads: self.reads.iter().copied().collect(),
            writes: self.writes.iter().copied().unique().collect(),
            loads: self.loads.clone(),
            ..self.before.clone()
        };
        cycles::check(self.tables.catalog(), &after)?;
        if self.tables.catalog().dataflow(&after.name).is_none_or(|saved| **saved != after) {
            self.tables.transaction.put(after);
        }
        Ok(())
    }
}

/// `earlier` is the method of an earlier step that has the same table.
fn check_method(table: &str, method: Method, earlier: Option<Method>, inputs: &Inputs) -> Result<()> {
    if earlier.is_some_and(|earlier| [earlier, method].contains(&Method::Replace)) {
        let message = format!("table \"{table}\" is replaced by one step and written by another");
        return Err(Error::new(SqlState::INVALID_OBJECT_DEFINITION, message).hint("Join the steps with UNION ALL."));
    }
    if method == Method::Append && inputs.folder {
        return Err(Error::new(SqlState::INVALID_OBJECT_DEFINITION, "cannot APPEND a folder")
            .detail("Each refresh would add its old files again.")
            .hint("Use REPLACE, or append one file at a time through a parameter."));
    }
    Ok(())
}
