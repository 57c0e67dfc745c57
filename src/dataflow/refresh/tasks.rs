//! Loads tables side by side, each in a task of its own. A step waits only for the tasks whose tables it may read.

use lakewire_catalog::Id;

use super::{Refresh, local_table};
use crate::dataflow::history::Mode;
use crate::dataflow::load::Job;
use crate::dataflow::steps::named_relations;
use crate::error::{Error, Result};
use crate::lake::Transaction;
use crate::query::as_refresh;
use crate::sql::{self, Name, Rule};
use crate::tables::Tables;

const TABLES_AT_ONCE: usize = 4;

pub(super) struct Done {
    index: usize,
    job: Job,
    start: Transaction,
    branch: Transaction,
    loaded: Result<(Id, Option<Mode>)>,
}

impl Refresh<'_> {
    /// It goes by names, since the step cannot be bound before the tables that it reads are written.
    pub(super) fn must_wait(&self, index: usize) -> bool {
        if self.in_flight.is_empty() || self.in_flight.len() >= TABLES_AT_ONCE {
            return !self.in_flight.is_empty();
        }
        let step = &self.definition[index];
        // A foreign key names another table, and a key's name is unique among all.
        let concerns_others = |constraint: &sql::Constraint| match constraint.rule {
            Rule::Check(_) => false,
            Rule::ForeignKey { .. } => true,
            _ => constraint.name.is_some(),
        };
        let mut names = named_relations(step);
        for name in &names {
            if self.tables.find(name).ok().flatten().is_some_and(|relation| relation.as_view().is_some()) {
                return true;
            }
        }
        if let Some(written) = local_table(step) {
            names.push(written.table.clone());
            if written.constraints.iter().any(concerns_others) {
                return true;
            }
        }
        let is_named =
            |other: &Name| names.iter().any(|name| name.name.text.to_lowercase() == other.text.to_lowercase());
        let mut earlier = self.in_flight.iter().map(|&index| &self.definition[index]);
        earlier
            .any(|step| is_named(&step.name) || local_table(step).is_some_and(|written| is_named(&written.table.name)))
    }

    pub(super) fn start(&mut self, index: usize, mut job: Job) {
        let (environment, start) = (self.tables.environment.clone(), self.tables.transaction.clone());
        self.in_flight.insert(index);
        self.running.spawn(as_refresh(async move {
            let mut branch = start.clone();
            let loaded = Box::pin(job.run(&mut Tables { environment: &environment, transaction: &mut branch })).await;
            Done { index, job, start, branch, loaded }
        }));
    }

    pub(super) async fn take_over_next(&mut self) -> Result<()> {
        let done = self.running.join_next().await.ok_or_else(|| Error::internal("no step is running"))??;
        let Done { index, job, start, branch, loaded } = done;
        self.in_flight.remove(&index);
        match loaded {
            Ok((table, mode)) => {
                self.tables.transaction.absorb(&start, &branch);
                self.note_loaded(index, job, table, mode)
            }
            Err(error) => {
                self.steps.note_ran(&job.needs, Mode::Full);
                self.steps.put(index, job.step);
                Err(error)
            }
        }
    }
}
