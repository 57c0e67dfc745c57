//! The results of a refresh's steps, as later steps read them.
//!
//! Each step is computed at most once. Later steps read a loaded step back from the files that it wrote, and one
//! that several of them read from a spool. A step with one reader and no table becomes part of that reader's plan.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use futures::TryStreamExt;
use itertools::Itertools;
use lakewire_catalog::{Node, StepRun};
use sqlparser::ast;

use super::history::{self, Mode};
use super::skipping::Inputs;
use crate::error::{Error, Result, SqlState};
use crate::lake::FileSet;
use crate::query::{Feed, Input, Query, Reads, Spool, Target, plan};
use crate::source::Had;
use crate::sql::{Destination, Found, Step, TableName};
use crate::tables::Tables;

/// The steps so far, in order.
#[derive(Default)]
pub struct Steps(Vec<BoundStep>);

#[derive(Clone)]
pub struct BoundStep {
    pub result: Query,
    pub inputs: Inputs,
    pub report: StepRun,
    /// Where rows enter `result`, and the text of the views in it.
    pub feeds: Vec<Input>,
    pub views: Vec<String>,
    /// Like `feeds`, but a step that has a table stands for that table.
    pub origins: Vec<Input>,
    /// The earlier steps that computing `result` needs.
    needs: Vec<usize>,
    rows: Rows,
}

/// Where a step's `result` gets its rows.
#[derive(Clone)]
enum Rows {
    Computed,
    Spooled(Arc<Spool>),
    Stored,
}

/// The earlier steps that are computed when one step is.
#[derive(Default)]
pub struct Needs {
    steps: Vec<usize>,
    /// In the order in which they can be filled.
    spools: Vec<SpooledStep>,
    /// The names of those that run inside the step's own plan.
    pub inlined: Vec<String>,
}

struct SpooledStep {
    index: usize,
    name: String,
    spool: Arc<Spool>,
    inlined: Vec<String>,
    /// The rows that filling it read, and the time that it took.
    filled: Option<(u64, i64)>,
}

impl Steps {
    /// Binds the next step. `inputs` is given what it reads, and the inputs of the steps among that.
    pub fn bind(
        &self,
        tables: &Tables<'_>,
        step: &Step,
        later: &[Step],
        taken: Arc<Had>,
        inputs: impl FnOnce(&Reads, &[&Inputs]) -> Inputs,
    ) -> Result<(BoundStep, Reads)> {
        let mut binder = tables.binder();
        self.0.iter().for_each(|earlier| binder.add_step(&earlier.report.step, &earlier.result));
        let result = binder.bind_step(&step.query.tree, taken).map_err(|error| explain_order(error, step, later))?;
        let is_volatile = std::mem::take(&mut binder.reads.volatile);
        if let Some(written) = &step.destination {
            for condition in written.filters() {
                binder.row_test(&condition.tree, &result.schema, &written.table.name.text)?;
            }
        }
        let filters_vary = std::mem::replace(&mut binder.reads.volatile, is_volatile);
        let reads = binder.reads;
        let needs = self.0.iter().positions(|earlier| reads.steps.contains(&earlier.report.step)).collect_vec();
        let read = || needs.iter().map(|&index| &self.0[index]);
        let with_own = |theirs: fn(&BoundStep) -> &Vec<Input>| {
            reads.inputs.iter().chain(read().flat_map(theirs)).unique_by(|input| input.identity()).cloned().collect()
        };
        let bound = BoundStep {
            result,
            inputs: inputs(&reads, &read().map(|step| &step.inputs).collect_vec()).with_filters(step, filters_vary),
            report: history::skipped(&step.name.text, "no step that ran reads it"),
            feeds: with_own(|step| &step.feeds),
            origins: with_own(|step| &step.origins),
            views: reads.views.iter().chain(read().flat_map(|step| &step.views)).unique().cloned().collect(),
            needs,
            rows: Rows::Computed,
        };
        Ok((bound, reads))
    }

    /// Takes the next step, or one again that has been loaded since.
    pub fn put(&mut self, index: usize, step: BoundStep) {
        match self.0.get_mut(index) {
            Some(earlier) => *earlier = step,
            None => self.0.push(step),
        }
    }

    pub fn into_report(self) -> Vec<StepRun> {
        self.0.into_iter().map(|step| step.report).collect()
    }

    pub fn needs(&self, step: &BoundStep) -> Needs {
        let mut needs = Needs::default();
        needs.inlined = self.gather(step, &mut needs);
        needs
    }

    #[recursive::recursive]
    fn gather(&self, reader: &BoundStep, needs: &mut Needs) -> Vec<String> {
        let mut inlined = Vec::new();
        for &index in &reader.needs {
            let (step, name) = (&self.0[index], self.0[index].report.step.clone());
            if needs.steps.contains(&index) {
                continue;
            }
            needs.steps.push(index);
            let inside = self.gather(step, needs);
            match step.rows.clone() {
                Rows::Stored => {}
                Rows::Spooled(spool) => {
                    needs.spools.push(SpooledStep { index, name, spool, inlined: inside, filled: None })
                }
                Rows::Computed => inlined.extend(inside.into_iter().chain([name])),
            }
        }
        inlined
    }

    /// Notes that the steps were computed for one that ran in `mode`.
    pub fn note_ran(&mut self, needs: &Needs, mode: Mode) {
        for &index in &needs.steps {
            let filled = needs.spools.iter().find(|step| step.index == index).and_then(|step| step.filled);
            let report = &mut self.0[index].report;
            match filled {
                _ if report.destination.is_some() => {}
                Some((rows, duration_us)) => {
                    history::ran(report, Mode::Full, "several steps read it", rows, 0);
                    report.duration_us = duration_us;
                }
                None if history::is_skipped(report) => {
                    history::ran(report, mode, "it ran inside the step that reads it", 0, 0)
                }
                None => {}
            }
        }
    }
}

impl Needs {
    /// Fills the spools, so that an error in one bears the name of its own step.
    pub async fn fill(&mut self) -> Result<()> {
        for step in &mut self.spools {
            let started = Instant::now();
            let read = step.spool.fill().await.map_err(|error| within_step(error, &step.name, &step.inlined))?;
            step.filled = read.map(|rows| (rows, history::micros(started)));
        }
        Ok(())
    }
}

impl BoundStep {
    /// From here on, reading the result again does not compute it again.
    pub fn share(&mut self, tables: &Tables<'_>) -> Result<()> {
        if matches!(self.rows, Rows::Computed) {
            let (result, spool) = self.result.clone().shared(&tables.environment.engine)?;
            (self.result, self.rows) = (result, Rows::Spooled(spool));
        }
        Ok(())
    }

    /// Shares the result and computes it now. Gives the number of rows read.
    pub async fn fill(&mut self, tables: &Tables<'_>) -> Result<u64> {
        self.share(tables)?;
        let Rows::Spooled(spool) = &self.rows else { return Err(Error::internal("expected a spooled step")) };
        Ok(spool.fill().await?.unwrap_or(0))
    }

    pub async fn count(&self, tables: &Tables<'_>) -> Result<u64> {
        let engine = &tables.environment.engine;
        let batches = engine.stream(engine.compile(&self.result.plan).await?)?;
        Ok(batches.try_fold(0, |rows, batch| async move { Ok(rows + batch.num_rows() as u64) }).await?)
    }

    /// From here on, the result is read from `columns` of `files`, which are the table's.
    pub fn read_from(
        &mut self,
        tables: &Tables<'_>,
        table: &Target,
        files: FileSet,
        columns: &[usize],
        feed: Feed,
    ) -> Result<()> {
        let stored = Query::stored(files, columns)?;
        let names = stored.column_names().map(Into::into).collect();
        self.feeds = vec![Input::new(&stored.plan, Some(Node::Table(table.relation.id)), names, feed)];
        self.result = tables.binder().retyped(&stored, &self.result.schema)?;
        (self.origins, self.views, self.needs, self.rows) = (self.feeds.clone(), Vec::new(), Vec::new(), Rows::Stored);
        Ok(())
    }

    /// Makes a result that is not read from its table what later steps must see: the rows that were not dropped.
    pub fn stand_for(&mut self, tables: &Tables<'_>, written: &Destination, table: Node) -> Result<()> {
        if !matches!(self.rows, Rows::Stored) {
            let kept = tables.binder().without_dropped(&self.result, written)?.plan;
            let columns = plan::columns(&kept);
            self.result.plan = plan::project(kept, columns)?;
            let names = self.result.column_names().map(Into::into).collect();
            self.origins = vec![Input::new(&self.result.plan, Some(table), names, Feed::Whole(String::new()))];
        }
        self.inputs.note_filters();
        Ok(())
    }
}

/// Names the step, and the `inlined` ones that may be at fault instead.
pub fn within_step(error: Error, step: &str, inlined: &[String]) -> Error {
    if inlined.is_empty() {
        return error.within(format!("step \"{step}\""));
    }
    let inlined = inlined.iter().map(|name| format!("step \"{name}\"")).join(", ");
    error.within(format!("step \"{step}\" (which runs {inlined})"))
}

/// How often `steps` name this one.
pub fn readers(step: &Step, steps: &[Step]) -> usize {
    steps.iter().map(|other| mentions(other, step)).sum()
}

/// The first of `steps`, and those that read it, directly or not.
pub fn fed_by(steps: &[Step]) -> Vec<&Step> {
    let mut fed: Vec<&Step> = Vec::new();
    for step in steps {
        if fed.is_empty() || fed.iter().any(|earlier| mentions(step, earlier) > 0) {
            fed.push(step);
        }
    }
    fed
}

fn mentions(reader: &Step, step: &Step) -> usize {
    let is_step = |name: &TableName| name.schema.is_none() && name.name.find([step.name.text.as_str()]) != Found::None;
    named_relations(reader).into_iter().filter(is_step).count()
}

/// As often as its text names each.
pub fn named_relations(step: &Step) -> Vec<TableName> {
    let mut names = Vec::new();
    let _ = ast::visit_relations(&step.query.tree, |name| {
        names.extend(TableName::try_from(name));
        ControlFlow::<()>::Continue(())
    });
    names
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
