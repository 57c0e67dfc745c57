//! What a dataflow remembers from one refresh to the next: the files that it has read, and its own record.

use std::sync::Arc;

use itertools::Itertools;
use lakewire_catalog::{Dataflow, Taken};

use super::Refresh;
use crate::dataflow::delivery::Elsewhere;
use crate::dataflow::destination::Destination;
use crate::dataflow::skipping::Occasion;
use crate::dataflow::steps::{BoundStep, fed_by, within_step};
use crate::dataflow::{graph, history};
use crate::error::{Error, Result};
use crate::sql;

impl Refresh<'_> {
    fn taken_before(&self, table: &str) -> Option<&Arc<Taken>> {
        self.before.taken.get(table).filter(|_| self.occasion != Occasion::Reset)
    }

    /// The files that the tables which the step feeds have had. So steps can be renamed and cut up, and load none again.
    pub(super) fn taken_for(&self, index: usize) -> Arc<Taken> {
        if self.before.taken.is_empty() {
            return Arc::default();
        }
        let table = |written: &sql::Destination| match &written.connection {
            Some(connection) => Some(Elsewhere::find(self.tables.catalog(), written, connection).ok()?.place),
            None => Some(Destination::find(&self.tables, written, &self.before.name).ok()?.existing?.id.to_string()),
        };
        let tables = fed_by(&self.definition[index..]).into_iter().filter_map(|step| table(step.destination.as_ref()?));
        let both = |mut all: Arc<Taken>, more: Arc<Taken>| {
            let Taken { files, columns } = Arc::make_mut(&mut all);
            files.extend(more.files.clone());
            columns.extend(more.columns.clone());
            all
        };
        tables.unique().filter_map(|table| self.taken_before(&table).cloned()).reduce(both).unwrap_or_default()
    }

    pub(super) fn note_taken(&mut self, table: &str, step: &BoundStep) {
        if let Some(taken) = self.taken_before(table).cloned() {
            self.taken.entry(table.into()).or_insert(taken);
        }
        for (_, arrivals) in step.inputs.arrivals.iter().filter(|_| !history::is_skipped(&step.report)) {
            let taken = Arc::make_mut(self.taken.entry(table.into()).or_default());
            taken.files.extend(arrivals.files.clone());
            taken.columns.insert(arrivals.reader.clone(), arrivals.columns.clone());
        }
    }

    /// Stages the dataflow itself, so that its record of the loads commits with them.
    pub(super) async fn save(&mut self) -> Result<()> {
        let writes = self.writes.values().copied().unique().collect_vec();
        for &table in self.before.writes.iter().filter(|table| !writes.contains(table)) {
            self.tables.release(table, &self.before.name);
        }
        if self.tables.any_temporary(self.reads.iter().chain(&writes)) {
            return Err(Error::unsupported("a temporary table or view in a dataflow"));
        }
        for (&index, &table) in self.writes.iter().filter(|_| self.occasion.is_deploy()) {
            let checked = self.tables.check_dependents(table, false).await;
            checked.map_err(|error| within_step(error, &self.definition[index].name.text, &[]))?;
        }
        let after = Dataflow {
            reads: self.reads.iter().copied().collect(),
            writes,
            loads: self.loads.clone(),
            taken: self.taken.clone(),
            lineage: self.lineage.values().flatten().cloned().collect(),
            ..self.before.clone()
        };
        graph::check_no_cycle(self.tables.catalog(), &after)?;
        for state in self.before.state_tables().filter(|id| !after.state_tables().contains(id)) {
            self.tables.transaction.remove(state);
        }
        if self.tables.catalog().dataflow(&after.name).is_none_or(|saved| **saved != after) {
            self.tables.transaction.put(after);
        }
        Ok(())
    }
}
