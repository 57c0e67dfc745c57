//! Brings one step's table up to date, in a transaction of its own that the refresh then takes over.

use std::time::Instant;

use lakewire_catalog::{Id, Load, Node, Progress, RejectedRow};

use super::checks::Checks;
use super::destination::Destination;
use super::history::{self, Mode};
use super::incremental::{Outline, Pass, Removed, obstacle, reason_for_full};
use super::merge::{self, Ties};
use super::skipping::{Decision, Occasion, digest};
use super::steps::{BoundStep, Needs, within_step};
use super::{columns, lineage};
use crate::error::{Error, Result};
use crate::lake::FileSet;
use crate::query::{Feed, Query, Target};
use crate::sql::{self, Method};
use crate::tables::Tables;

pub struct Job {
    pub dataflow: String,
    pub written: sql::Destination,
    pub occasion: Occasion,
    pub step: BoundStep,
    pub needs: Needs,
    pub is_read_later: bool,
    /// Whether others have changed the table since the last load.
    pub is_disturbed: bool,
    /// The step's last load, and afterwards the one to remember.
    pub load: Option<Load>,
    pub rejected: Vec<RejectedRow>,
    pub lineage: Vec<lakewire_catalog::Edge>,
}

/// What went into the table.
#[derive(Default)]
struct Put {
    rows_read: u64,
    rows_written: u64,
    /// Unless it was merged.
    files: Option<FileSet>,
}

impl Job {
    /// Gives the table, and how it was written.
    pub async fn run(&mut self, tables: &mut Tables<'_>) -> Result<(Id, Option<Mode>)> {
        let (started, name, bound) = (Instant::now(), self.step.report.step.clone(), self.step.clone());
        let named = |error| within_step(error, &name, &[]);
        let decision = self.decide(tables).await.map_err(named)?;
        let (table, mode) = match decision {
            Decision::Skip(reason) => (self.skip(tables, reason).await.map_err(named)?, None),
            Decision::Run(mode, reason) => (self.recompute(tables, mode, reason).await?, Some(mode)),
            Decision::Advance => {
                let untouched = tables.transaction.clone();
                history::ran(&mut self.step.report, Mode::Incremental, "its inputs changed", 0, 0);
                match self.advance(tables).await {
                    Ok(table) => (table, Some(Mode::Incremental)),
                    Err(error) => {
                        *tables.transaction = untouched;
                        let reason =
                            reason_for_full(error).map_err(|error| within_step(error, &name, &self.needs.inlined))?;
                        (self.recompute(tables, Mode::Full, &reason).await?, Some(Mode::Full))
                    }
                }
            }
        };
        self.lineage = lineage::edges(&bound.result, &bound.origins, &Node::Table(table))?;
        self.hand_on(tables, table).await.map_err(named)?;
        self.step.report.duration_us = history::micros(started);
        Ok((table, mode))
    }

    /// As [`Self::run`] would end, without reading or writing a row. The step `follows_full` if it reads a table that
    /// an earlier one would write in full.
    pub async fn foresee(&mut self, tables: &mut Tables<'_>, follows_full: bool) -> Result<(Id, Option<Mode>)> {
        let decision = self.decide(tables).await?;
        let table = self.destination(tables)?.existing.ok_or_else(|| Error::internal("a dataflow's table is gone"))?;
        let (mode, reason) = match decision {
            Decision::Skip(reason) => (None, reason.into()),
            Decision::Run(mode, reason) => (Some(mode), reason.into()),
            Decision::Advance => {
                let checked = async {
                    let outline = self.outline()?;
                    Pass::new(tables, &outline, self.progress()).foresee().await?;
                    if follows_full { Err(obstacle("a table that it reads is written in full")) } else { Ok(()) }
                };
                match checked.await {
                    Ok(()) => (Some(Mode::Incremental), "its inputs changed".into()),
                    Err(error) => (Some(Mode::Full), reason_for_full(error)?),
                }
            }
        };
        match mode {
            Some(mode) => history::ran(&mut self.step.report, mode, &reason, 0, 0),
            None => self.step.report.reason = reason,
        }
        // A new column is not in the table yet, and later steps then read the query.
        if self.hand_on(tables, table.id).await.is_err() {
            self.step.stand_for(tables, &self.written, Node::Table(table.id))?;
        }
        Ok((table.id, mode))
    }

    fn destination(&self, tables: &Tables<'_>) -> Result<Destination<'_>> {
        Destination::find(tables, &self.written, &self.dataflow)
    }

    fn progress(&self) -> Option<&Progress> {
        self.load.as_ref()?.progress.as_ref()
    }

    async fn decide(&mut self, tables: &Tables<'_>) -> Result<Decision> {
        let destination = self.destination(tables)?;
        let (name, contents) = (destination.qualified(), destination.contents(tables).await?);
        let existing = destination.existing.map(|table| table.id);
        self.step.report.destination = Some(name);
        self.load.take_if(|last| Some(last.table) != existing);
        self.is_disturbed = self.load.as_ref().is_some_and(|last| last.contents != contents);
        Ok(self.step.inputs.decide(self.occasion, self.written.method, self.load.as_ref(), contents.as_deref()))
    }

    fn outline(&self) -> Result<Outline> {
        match &self.written.merge {
            Some(merge) if merge.sequence.is_empty() => Err(obstacle("its inputs changed, and it has no SEQUENCE BY")),
            _ => Outline::of(&self.step.result, &self.step.feeds, &self.step.views),
        }
    }

    /// Creates the table, or gives it the step's columns and constraints. A replaced one is left empty.
    async fn prepare(&self, tables: &mut Tables<'_>, required: &[String]) -> Result<Target> {
        let (result, name) = (&self.step.result, &self.written.table.name.text);
        let shaped = self.written.merge.as_ref().map(|merge| merge::shaped(tables, result, merge, name)).transpose()?;
        let destination = self.destination(tables)?;
        let id =
            destination.prepare(tables, shaped.as_ref().unwrap_or(result), required, self.occasion.is_deploy()).await?;
        tables.target(id).await
    }

    async fn skip(&mut self, tables: &mut Tables<'_>, reason: &str) -> Result<Id> {
        self.step.report.reason = reason.into();
        let (replaces, has_no_data) =
            (self.written.method == Method::Replace, self.occasion == Occasion::DeployWithNoData);
        // A deploy may bring other constraints or partitions, which only a replaced table's `contents` would show.
        let is_redeployed = has_no_data || (self.occasion.is_deploy() && !replaces);
        if let Some(table) = self.destination(tables)?.existing.filter(|_| !is_redeployed) {
            return Ok(table.id);
        }
        self.load.take_if(|_| replaces);
        let required = self.load.as_ref().filter(|_| has_no_data).map(|last| last.columns.as_slice());
        Ok(self.prepare(tables, required.unwrap_or_default()).await?.relation.id)
    }

    /// Loads the step's whole result.
    async fn recompute(&mut self, tables: &mut Tables<'_>, mode: Mode, reason: &str) -> Result<Id> {
        let (name, method, inputs) = (self.step.report.step.clone(), self.written.method, &self.step.inputs);
        let named = |error| within_step(error, &name, &[]);
        history::ran(&mut self.step.report, mode, reason, 0, 0);
        if method == Method::Append {
            inputs.check_no_file_changed().map_err(named)?;
        }
        let may_advance = method != Method::Append && !inputs.volatile && inputs.arrivals.is_empty();
        let outline = may_advance.then(|| self.outline().ok()).flatten();
        let required = self.load.as_ref().map(|last| last.columns.as_slice()).unwrap_or_default();
        let table = self.prepare(tables, required).await.map_err(named)?;
        let columns = columns::matching(&self.step.result, &table).map_err(named)?;
        self.needs.fill().await?;

        let loaded = self.load_whole(tables, &table, &columns, outline.as_ref()).await;
        let (put, progress) = loaded.map_err(|error| within_step(error, &name, &self.needs.inlined))?;
        history::ran(&mut self.step.report, mode, reason, put.rows_read, put.rows_written);
        self.record(tables, &table, &columns, progress).await?;
        if let Some(files) = put.files.filter(|_| method == Method::Append && self.is_read_back(&table, &columns)) {
            let feed = Feed::Whole(digest(files.files.iter().map(|file| file.path()).collect::<Vec<_>>()));
            self.step.read_from(tables, &table, files, &columns, feed)?;
        }
        Ok(table.relation.id)
    }

    /// A user's table may round what is appended to it, and later steps must not see that.
    fn is_read_back(&self, table: &Target, columns: &[usize]) -> bool {
        match self.written.method {
            Method::Replace => true,
            Method::Append => columns::hold_exactly(&self.step.result, table, columns),
            Method::Merge => false,
        }
    }

    async fn load_whole(
        &mut self,
        tables: &mut Tables<'_>,
        table: &Target,
        columns: &[usize],
        outline: Option<&Outline>,
    ) -> Result<(Put, Option<Progress>)> {
        let (mut rows, mut progress, mut read_before, mut read_instead) = (self.step.result.clone(), None, 0, None);
        if let Some(outline) = outline {
            let mut pass = Pass::new(tables, outline, self.progress());
            let (plan, started) = pass.start().await?;
            (rows.plan, progress, read_before) = (plan, Some(started), pass.rows_read);
        } else if self.is_read_later && !self.is_read_back(table, columns) {
            read_instead = Some(self.step.fill(tables).await?);
            rows = self.step.result.clone();
        }
        let put = self.put(tables, table, rows, columns).await?;
        Ok((
            Put { rows_read: read_instead.unwrap_or(put.rows_read).saturating_add_signed(read_before), ..put },
            progress,
        ))
    }

    /// Applies only what has changed in the step's result.
    async fn advance(&mut self, tables: &mut Tables<'_>) -> Result<Id> {
        let outline = self.outline()?;
        let id = self.load.as_ref().map(|last| last.table).ok_or_else(|| Error::internal("a step has no last load"))?;
        let (table, schema) = (tables.target(id).await?, self.step.result.schema.clone());
        let last = self.progress().cloned();
        let mut pass = Pass::new(tables, &outline, last.as_ref());
        let (changes, progress) = pass.advance().await?;
        let columns = columns::matching(&self.step.result, &table)?;
        match changes.removed {
            // A merge never takes a row out because its source did.
            _ if self.written.method == Method::Merge => {}
            Removed::None => {}
            Removed::Rows(plan) => {
                let rows = Query { plan, schema: schema.clone() };
                let rows = pass.tables.binder().without_dropped(&rows, &self.written)?;
                pass.remove(&table, &rows, &columns).await?;
            }
            Removed::All => pass.tables.empty(&table, "DELETE").await?,
        }
        let put = match changes.added {
            Some(plan) => {
                let table = pass.tables.target(id).await?;
                self.put(pass.tables, &table, Query { plan, schema }, &columns).await?
            }
            None => Put::default(),
        };
        history::ran(
            &mut self.step.report,
            Mode::Incremental,
            "its inputs changed",
            pass.rows_read as u64,
            put.rows_written,
        );
        self.record(tables, &table, &columns, Some(progress)).await?;
        Ok(id)
    }

    /// Appends or merges the rows that pass the checks.
    async fn put(&mut self, tables: &mut Tables<'_>, table: &Target, rows: Query, columns: &[usize]) -> Result<Put> {
        let checks = Checks::new(tables, &self.written, &rows, table.relation.qualified())?;
        let rows = checks.screen(&tables.environment.engine, rows).await?;
        let put = match &self.written.merge {
            Some(merge) => {
                let ties =
                    match self.is_disturbed || self.step.inputs.corrects(self.load.as_ref(), &filled(table, columns)) {
                        true => Ties::Incoming,
                        false if self.step.inputs.volatile => Ties::Stored,
                        false => Ties::Refused,
                    };
                let (rows_read, rows_written) = merge::apply(tables, table, &rows, merge, ties).await?;
                Put { rows_read, rows_written, files: None }
            }
            None => {
                let loaded = tables.load(table, &rows, columns).await?;
                Put { rows_read: loaded.rows_read, rows_written: loaded.rows_written, files: Some(loaded.files) }
            }
        };
        let mismatches = checks.finish(tables);
        (self.step.report.rows_rejected, self.rejected) = (mismatches.rows as i64, mismatches.kept);
        Ok(Put { rows_read: checks.rows_read().unwrap_or(put.rows_read), ..put })
    }

    async fn record(
        &mut self,
        tables: &Tables<'_>,
        table: &Target,
        columns: &[usize],
        progress: Option<Progress>,
    ) -> Result<()> {
        let contents = self.destination(tables)?.contents(tables).await?;
        self.load =
            Some(Load { progress, ..self.step.inputs.record(table.relation.id, filled(table, columns), contents) });
        Ok(())
    }

    /// Makes the result what later steps are to read.
    async fn hand_on(&mut self, tables: &Tables<'_>, id: Id) -> Result<()> {
        if self.written.method == Method::Replace {
            let table = tables.target(id).await?;
            let columns = columns::matching(&self.step.result, &table)?;
            let feed = Feed::Table(id, table.snapshot.clone(), columns.clone());
            self.step.read_from(tables, &table, table.snapshot.file_set(), &columns, feed)?;
        }
        self.step.stand_for(tables, &self.written, Node::Table(id))
    }
}

fn filled(table: &Target, columns: &[usize]) -> Vec<String> {
    columns.iter().map(|&index| table.columns()[index].name.clone()).collect()
}
