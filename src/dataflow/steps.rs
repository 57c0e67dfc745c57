//! The results of a refresh's steps, as later steps read them.
//!
//! Each step is computed at most once. Later steps read a loaded step back from the files that it wrote, and one
//! that several of them read from a spool. A step with one reader and no table becomes part of that reader's plan.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use futures::TryStreamExt;
use itertools::Itertools;
use lakewire_catalog::StepRun;
use sqlparser::ast;

use super::history;
use super::skipping::Inputs;
use crate::error::{Error, Result, SqlState};
use crate::lake::FileSet;
use crate::query::{Query, Reads, Spool, rows_read};
use crate::sql::{Found, Step, TableName};
use crate::tables::Tables;

/// The steps so far, in order.
#[derive(Default)]
pub struct Steps(Vec<BoundStep>);

pub struct BoundStep {
    pub result: Query,
    pub inputs: Inputs,
    pub report: StepRun,
    /// The earlier steps that computing `result` needs.
    needs: Vec<usize>,
    rows: Rows,
}

/// Where a step's `result` gets its rows.
enum Rows {
    Computed,
    Spooled(Arc<Spool>),
    Stored,
}

impl Steps {
    /// Binds the next step. `inputs` is given what it reads, and the inputs of the steps among that.
    pub fn bind(
        &self,
        tables: &Tables<'_>,
        step: &Step,
        later: &[Step],
        inputs: impl FnOnce(&Reads, &[&Inputs]) -> Inputs,
    ) -> Result<(BoundStep, Reads)> {
        let mut binder = tables.binder();
        self.0.iter().for_each(|earlier| binder.add_step(&earlier.report.step, &earlier.result));
        let result = binder.bind(&step.query.tree).map_err(|error| explain_order(error, step, later))?;
        let reads = binder.reads;
        let needs = self.0.iter().positions(|earlier| reads.steps.contains(&earlier.report.step)).collect_vec();
        let inputs = inputs(&reads, &needs.iter().map(|&index| &self.0[index].inputs).collect_vec());
        let report = history::skipped(&step.name.text, "no step that ran reads it");
        Ok((BoundStep { result, inputs, report, needs, rows: Rows::Computed }, reads))
    }

    pub fn push(&mut self, step: BoundStep) {
        self.0.push(step);
    }

    pub fn into_report(self) -> Vec<StepRun> {
        self.0.into_iter().map(|step| step.report).collect()
    }

    /// Fills the spools that `step` needs, so that an error in one bears the name of its own step.
    /// Gives the names of the steps that are left to run inside the plan of `step`.
    pub async fn compute_for(&mut self, step: &BoundStep) -> Result<Vec<String>> {
        self.compute(&step.needs).await
    }

    async fn compute(&mut self, needs: &[usize]) -> Result<Vec<String>> {
        let mut inlined = Vec::new();
        for &index in needs {
            let started = Instant::now();
            let own_needs = std::mem::take(&mut self.0[index].needs);
            let inside = Box::pin(self.compute(&own_needs)).await?;
            let BoundStep { rows, report, .. } = &mut self.0[index];
            match rows {
                Rows::Stored => {}
                Rows::Spooled(spool) => {
                    let executed = spool.fill().await.map_err(|error| within_step(error, &report.step, &inside))?;
                    if let (Some(plan), None) = (executed, &report.destination) {
                        history::ran(report, "several steps read it", rows_read(&plan) as u64, 0);
                        report.duration_us = history::micros(started);
                    }
                }
                Rows::Computed => {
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

impl BoundStep {
    /// From here on, reading the result again does not compute it again.
    pub fn share(&mut self, tables: &Tables<'_>) -> Result<()> {
        if matches!(self.rows, Rows::Computed) {
            let (result, spool) = self.result.clone().shared(&tables.environment.engine)?;
            (self.result, self.rows) = (result, Rows::Spooled(spool));
        }
        Ok(())
    }

    /// Computes the result now, to be read at any later time. Gives the number of rows read, and of those in it.
    pub async fn hold(&mut self, tables: &Tables<'_>) -> Result<(u64, u64)> {
        self.share(tables)?;
        let Rows::Spooled(spool) = &self.rows else { return Err(Error::internal("expected a spooled step")) };
        let read = spool.fill().await?.map_or(0, |plan| rows_read(&plan));
        let engine = &tables.environment.engine;
        let (mut batches, mut held) = (engine.stream(engine.compile(&self.result.plan).await?)?, 0);
        while let Some(batch) = batches.try_next().await? {
            held += batch.num_rows() as u64;
        }
        Ok((read as u64, held))
    }

    /// From here on, the result is read from `columns` of `files`, unless a spool holds it already.
    pub fn read_from(&mut self, tables: &Tables<'_>, files: FileSet, columns: &[usize]) -> Result<()> {
        if matches!(self.rows, Rows::Computed) {
            self.result = tables.binder().retyped(&Query::stored(files, columns)?, &self.result.schema)?;
            self.rows = Rows::Stored;
            self.needs.clear();
        }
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
