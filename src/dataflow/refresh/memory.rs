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
use crate::source::Had;
use crate::sql::{self, Step};

impl Refresh<'_> {
    fn taken_before(&self, table: &str) -> Option<&Arc<Taken>> {
        self.before.taken.get(table).filter(|_| self.occasion != Occasion::Reset)
    }

    /// The files that the tables which the step feeds have had from it, or from a step that it may have been before.
    /// So steps can be renamed and cut up, and load nothing again.
    pub(super) fn taken_for(&self, index: usize) -> Arc<Had> {
        let (step, mut had) = (&self.definition[index], Had::default());
        if !takes_files(step) {
            return Arc::default();
        }
        let table = |written: &sql::Destination| match &written.connection {
            Some(connection) => Some(Elsewhere::find(self.tables.catalog(), written, connection).ok()?.place),
            None => Some(Destination::find(&self.tables, written, &self.before.name).ok()?.existing?.id.to_string()),
        };
        let tables = fed_by(&self.definition[index..]).into_iter().filter_map(|step| table(step.destination.as_ref()?));
        let is_another = |name: &str| {
            name != step.name.text && self.definition.iter().any(|other| other.name.text == name && takes_files(other))
        };
        for taken in tables.unique().filter_map(|table| self.taken_before(&table)) {
            had.columns.extend(taken.columns.clone());
            had.otherwise.extend(taken.earlier.clone());
            for (name, readers) in &taken.files {
                for (reader, files) in readers {
                    if *name == step.name.text || !had.by_reader.contains_key(reader) {
                        had.by_reader.insert(reader.clone(), files.clone());
                    }
                    if !is_another(name) {
                        had.otherwise.extend(files.clone());
                    }
                }
            }
        }
        Arc::new(had)
    }

    pub(super) fn note_taken(&mut self, table: &str, step: &BoundStep) {
        let before = self.taken_before(table).cloned();
        if before.is_none() && step.inputs.arrivals.is_empty() {
            return;
        }
        let taken = Arc::make_mut(self.taken.entry(table.into()).or_default());
        let (mut passed_over, has_run) = (0, !history::is_skipped(&step.report));
        for (name, arrivals) in &step.inputs.arrivals {
            let mut files = arrivals.had.clone();
            if !self.before.loads.contains_key(&step.report.step) && self.occasion.is_deploy() {
                passed_over += files.len();
            }
            files.extend(arrivals.files.clone().into_iter().filter(|_| has_run));
            taken.files.entry(name.clone()).or_default().insert(arrivals.reader.clone(), files);
            taken.columns.insert(arrivals.reader.clone(), arrivals.columns.clone());
        }
        if passed_over > 0 {
            let step = &step.report.step;
            self.tables
                .notify(format!("step \"{step}\" leaves out {passed_over} files that were read before it was added"));
        }
    }

    /// Keeps what was read by the readers that have gone.
    fn retire_readers(&mut self) {
        for (table, taken) in &mut self.taken {
            let Some(before) = self.before.taken.get(table).filter(|_| self.occasion != Occasion::Reset) else {
                continue;
            };
            let Taken { files, earlier, .. } = Arc::make_mut(taken);
            earlier.extend(before.earlier.clone());
            for (step, readers) in &before.files {
                let is_gone = |reader: &String| !files.get(step).is_some_and(|now| now.contains_key(reader));
                earlier.extend(readers.iter().filter(|(reader, _)| is_gone(reader)).flat_map(|(_, had)| had.clone()));
            }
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
        self.retire_readers();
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

/// It goes by the text, as it must for steps that are not bound yet.
fn takes_files(step: &Step) -> bool {
    step.query.text.to_lowercase().contains("new_files_only")
}
