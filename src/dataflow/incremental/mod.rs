//! Works out how a step's result has changed from how its inputs have.
//!
//! The step's plan is cut into an `outline` of operators whose changes follow from their inputs'. `inputs` finds the
//! rows that came to each table or folder and went from it, and `operators` and `groups` carry them up the plan. What
//! stands in the way is an [`obstacle`], and the step then runs in full.

mod groups;
mod held;
mod inputs;
mod operators;
mod outline;

use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::logical_expr::LogicalPlan;
use futures::FutureExt;
use futures::future::BoxFuture;
use lakewire_catalog::{Id, Progress};

use self::operators::Versions;
pub use self::outline::Outline;
use self::outline::Part;
use crate::error::{Error, Result, SqlState};
use crate::query::{Query, Target};
use crate::tables::Tables;

/// One step's pass over its outline.
pub struct Pass<'a, 'b> {
    pub tables: &'a mut Tables<'b>,
    outline: &'a Outline,
    last: Option<&'a Progress>,
    /// Covers the rows that are held in memory.
    memory: MemoryReservation,
    groups: Vec<Id>,
    /// From the step's own inputs. After [`Self::advance`], only those that changed.
    pub rows_read: i64,
}

/// What came to a result and went from it.
pub struct Changes {
    pub added: Option<LogicalPlan>,
    pub removed: Removed,
}

pub enum Removed {
    None,
    /// None of them is among the added ones.
    Rows(LogicalPlan),
    All,
}

/// `reason` is for the history.
pub fn obstacle(reason: impl Into<String>) -> Error {
    Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, reason)
}

/// Why the step runs in full, unless that would end the same way.
pub fn reason_for_full(error: Error) -> Result<String> {
    match error.code() {
        code if error.report().replan || *code == SqlState::QUERY_CANCELED || code.code().starts_with("23") => {
            Err(error)
        }
        &SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE => Ok(error.report().message.clone()),
        &SqlState::UNDEFINED_FILE => Ok("a version that it last read has expired".into()),
        _ => Ok(format!("its changes could not be worked out: {}", error.report().message)),
    }
}

impl<'a, 'b> Pass<'a, 'b> {
    pub fn new(tables: &'a mut Tables<'b>, outline: &'a Outline, last: Option<&'a Progress>) -> Self {
        let context = tables.environment.engine.task_context();
        let memory = MemoryConsumer::new("incremental refresh").register(context.memory_pool());
        Self { tables, outline, last, memory, groups: Vec::new(), rows_read: 0 }
    }

    /// Stores what later refreshes go on from, and gives a plan of the whole result that makes use of it.
    pub async fn start(&mut self) -> Result<(LogicalPlan, Progress)> {
        let (mut inputs, mut seen) = (Vec::new(), Vec::new());
        for place in 0..self.outline.inputs.len() {
            let (rows, input) = self.start_input(place).await?;
            inputs.push(rows);
            seen.push(input);
        }
        let rows = self.whole(&self.outline.root, &inputs).await?;
        Ok((rows, Progress { shape: self.outline.shape.clone(), inputs: seen, groups: self.groups.clone() }))
    }

    fn whole<'s>(&'s mut self, part: &'s Part, inputs: &'s [LogicalPlan]) -> BoxFuture<'s, Result<LogicalPlan>> {
        async move {
            let mut below = Vec::new();
            for child in part.children() {
                below.push(self.whole(child, inputs).await?);
            }
            match part {
                Part::Input(place) => Ok(inputs[*place].clone()),
                Part::Fixed(node) | Part::Shared(node, _) => Ok(node.clone()),
                Part::Groups(grouping, _) => self.start_groups(grouping, below.remove(0)).await,
                Part::EachRow(node, _) | Part::Union(node, _) | Part::Join(node, _) => operators::over(node, below),
            }
        }
        .boxed()
    }

    /// Fails as [`Self::advance`] would, as far as can be told without reading a row.
    pub async fn foresee(&self) -> Result<()> {
        self.check_shape()?;
        for place in 0..self.outline.inputs.len() {
            self.difference(place).await?;
        }
        Ok(())
    }

    pub async fn advance(&mut self) -> Result<(Changes, Progress)> {
        self.check_shape()?;
        let (mut inputs, mut seen) = (Vec::new(), Vec::new());
        for place in 0..self.outline.inputs.len() {
            let (versions, input) = self.advance_input(place).await?;
            inputs.push(versions);
            seen.push(input);
        }
        let Versions { added, removed, is_renewed, .. } = self.versions(&self.outline.root, &inputs).await?;
        let (added, removed) = match (added, removed) {
            (Some(added), Some(removed)) if !is_renewed => {
                let (added, removed) = self.net(&added, &removed).await?;
                (added.unless_empty()?, removed.unless_empty()?)
            }
            both => both,
        };
        let removed = if is_renewed { Removed::All } else { removed.map_or(Removed::None, Removed::Rows) };
        let changes = Changes { added, removed };
        Ok((changes, Progress { shape: self.outline.shape.clone(), inputs: seen, groups: self.groups.clone() }))
    }

    fn check_shape(&self) -> Result<()> {
        match self.last {
            Some(last) if last.shape == self.outline.shape => Ok(()),
            Some(_) => Err(obstacle("a view that it reads, or the columns of an input, changed")),
            None => Err(obstacle("its last run kept nothing to go on from")),
        }
    }

    fn versions<'s>(&'s mut self, part: &'s Part, inputs: &'s [Versions]) -> BoxFuture<'s, Result<Versions>> {
        async move {
            let mut below = Vec::new();
            for child in part.children() {
                below.push(self.versions(child, inputs).await?);
            }
            match part {
                Part::Input(place) => Ok(inputs[*place].clone()),
                Part::Fixed(node) => Ok(Versions::unchanged(node.clone())),
                Part::Shared(node, _) => below.remove(0).renamed(node),
                Part::EachRow(node, _) => below.remove(0).map(|rows| operators::over(node, vec![rows])),
                Part::Union(node, _) => operators::union(node, &below),
                Part::Join(node, _) => self.join(node, &below[0], &below[1]).await,
                Part::Groups(grouping, _) => self.advance_groups(grouping, below.remove(0)).await,
            }
        }
        .boxed()
    }

    /// Takes `rows`, which fill its `columns`, out of the table, each as often as it is there.
    pub async fn remove(&mut self, table: &Target, rows: &Query, columns: &[usize]) -> Result<()> {
        let rows = self.tables.binder().stored_as(rows, table, columns)?;
        let ids = self.locate(table, &self.hold(&rows).await?).await?;
        self.tables.delete(table, &ids, table.snapshot.deletion_vectors()).await
    }
}
