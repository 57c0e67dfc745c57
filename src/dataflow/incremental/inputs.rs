//! The rows that came to each table and folder of a step, and went from it.
//!
//! A table's log tells both. A folder cannot tell what a changed or removed file held, so a copy of its rows is kept:
//! from the start if it is small, and otherwise once that has happened.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use itertools::{Either, Itertools};
use lakewire_catalog::{Id, Node, Revisions, Seen};

use super::operators::Versions;
use super::{Pass, obstacle};
use crate::dataflow::{plans, state};
use crate::error::{Error, Result};
use crate::lake::{FileChanges, FileSet};
use crate::query::{Feed, Query, plan};
use crate::source::Parts;

const COPIED_BYTES: u64 = 8 << 20;
/// Up to this many rows of files that were written again are compared, however large a share they are.
const COMPARED_ROWS: u64 = 100_000;

pub(super) enum Difference {
    None,
    Table(Box<FileChanges>, Vec<usize>),
    Folder(Arc<Parts>, FolderChanges),
}

pub(super) struct FolderChanges {
    /// The places of the files that are as they were, and of the others.
    kept: Vec<usize>,
    arrived: Vec<usize>,
    /// The files that were changed or removed.
    gone: Vec<String>,
    copy: Option<Id>,
}

impl FolderChanges {
    fn new(parts: &Parts, revisions: &Revisions, copy: Option<Id>) -> Self {
        let mut unseen = revisions.clone();
        let (kept, arrived) = parts.files.iter().enumerate().partition_map(|(place, (name, revision))| {
            if unseen.get(name) != Some(revision) {
                return Either::Right(place);
            }
            unseen.remove(name);
            Either::Left(place)
        });
        Self { kept, arrived, gone: unseen.into_keys().collect(), copy }
    }
}

fn seen(feed: &Feed, copy: Option<Id>) -> Seen {
    match feed {
        Feed::Table(_, snapshot, _) => Seen::Table { version: snapshot.version(), files: snapshot.files_digest() },
        Feed::Folder(parts) => Seen::Folder { revisions: parts.files.iter().cloned().collect(), copy },
        Feed::Whole(fingerprint) => Seen::Whole(crate::dataflow::skipping::digest(fingerprint)),
    }
}

impl Pass<'_, '_> {
    pub(super) async fn start_input(&mut self, place: usize) -> Result<(LogicalPlan, Seen)> {
        let (input, node) = &self.outline.inputs[place];
        let Feed::Folder(parts) = &input.feed else { return Ok((node.clone(), seen(&input.feed, None))) };
        let (earlier, has_lost_files) = match self.last.and_then(|last| last.inputs.get(place)) {
            Some(Seen::Folder { revisions, copy }) => {
                (*copy, !FolderChanges::new(parts, revisions, None).gone.is_empty())
            }
            _ => (None, false),
        };
        if parts.bytes > COPIED_BYTES && earlier.is_none() && !has_lost_files {
            return Ok((node.clone(), seen(&input.feed, None)));
        }
        let rows = (parts.rows)(&(0..parts.files.len()).collect_vec())?;
        let name = format!("files-{}", self.tables.transaction.new_id());
        let copy = state::make(self.tables, earlier, &name, state::types_of(&rows)).await?;
        self.tables.append(&copy, &rows).await?;
        let rows = state::rows(&self.tables.target(copy.relation.id).await?)?;
        Ok((plan::renamed(rows, &plans::ids(node))?, seen(&input.feed, Some(copy.relation.id))))
    }

    /// As far as logs and listings tell.
    pub(super) async fn difference(&self, place: usize) -> Result<Difference> {
        let (feed, name) = (&self.outline.inputs[place].0.feed, self.name(place));
        let last = self.last.and_then(|last| last.inputs.get(place));
        match (feed, last.ok_or_else(|| Error::internal("an input has no record"))?) {
            (Feed::Table(_, now, _), Seen::Table { files, .. }) if now.files_digest() == *files => Ok(Difference::None),
            (Feed::Table(id, now, columns), &Seen::Table { version, files }) => {
                let changes = self.tables.transaction.changes_since(*id, now, version, files).await?;
                let changes =
                    changes.ok_or_else(|| obstacle(format!("the version of {name} that it last read has expired")))?;
                let [before, added, removed] = [&changes.before, &changes.added, &changes.removed].map(count);
                // Rows in both sets cancel out, so only the surplus is certain to have changed.
                self.check_share(place, added.abs_diff(removed), before.max((before + added).saturating_sub(removed)))?;
                if added.min(removed) > COMPARED_ROWS.max(before / 4) {
                    return Err(obstacle(format!("a large share of the files of {name} was written again")));
                }
                Ok(Difference::Table(Box::new(changes), columns.clone()))
            }
            (Feed::Folder(parts), Seen::Folder { revisions, copy }) => {
                let changes = FolderChanges::new(parts, revisions, *copy);
                if changes.arrived.len().max(changes.gone.len()) * 2 > parts.files.len().max(revisions.len()) {
                    return Err(obstacle(format!("more than half of the files of {name} changed")));
                }
                if copy.is_none() && !changes.gone.is_empty() {
                    return Err(obstacle(format!("a file of {name} was changed or removed for the first time")));
                }
                let is_same = changes.arrived.is_empty() && changes.gone.is_empty();
                Ok(if is_same { Difference::None } else { Difference::Folder(parts.clone(), changes) })
            }
            (_, last) if seen(feed, None) == *last => Ok(Difference::None),
            _ => Err(obstacle(format!("{name} changed as a whole"))),
        }
    }

    pub(super) async fn advance_input(&mut self, place: usize) -> Result<(Versions, Seen)> {
        let (input, node) = &self.outline.inputs[place];
        let copy = self.last.and_then(|last| last.inputs.get(place)?.copy());
        let versions = match (self.difference(place).await?, copy) {
            (Difference::None, Some(copy)) => Versions::unchanged(state::rows(&self.tables.target(copy).await?)?),
            (Difference::None, None) => Versions::unchanged(node.clone()),
            (Difference::Table(changes, columns), _) => self.table_versions(place, *changes, &columns).await?,
            (Difference::Folder(parts, changes), _) => self.folder_versions(node, &parts, changes).await?,
        };
        Ok((versions.renamed(node)?, seen(&input.feed, copy)))
    }

    async fn table_versions(&mut self, place: usize, changes: FileChanges, columns: &[usize]) -> Result<Versions> {
        let rows = |files: &FileSet| Query::stored(files.clone(), columns).map(|rows| rows.plan);
        let unless_empty = |files: &FileSet| (!files.files.is_empty()).then(|| rows(files)).transpose();
        let (mut added, mut removed) = (unless_empty(&changes.added)?, unless_empty(&changes.removed)?);
        let (before, mut came, mut went) = (count(&changes.before), count(&changes.added), count(&changes.removed));
        if let (Some(all_added), Some(all_removed)) = (&added, &removed) {
            let net = self.net(all_added, all_removed).await?;
            (added, removed, came, went) = (net.0.unless_empty()?, net.1.unless_empty()?, net.0.count(), net.1.count());
        }
        self.check_share(place, came.max(went), before.max((before + came).saturating_sub(went)))?;
        self.rows_read += (came + went) as i64;
        Ok(Versions {
            old: rows(&changes.before)?,
            new: self.outline.inputs[place].1.clone(),
            added,
            removed,
            is_renewed: false,
        })
    }

    async fn folder_versions(&mut self, node: &LogicalPlan, parts: &Parts, changes: FolderChanges) -> Result<Versions> {
        let arrived = (!changes.arrived.is_empty()).then(|| (parts.rows)(&changes.arrived)).transpose()?;
        let Some(id) = changes.copy else {
            let arrived = arrived.ok_or_else(|| Error::internal("a folder has changed in no file"))?;
            let arrived = Query { schema: arrived.schema().inner().clone(), plan: arrived };
            let (added, spool) = arrived.shared(&self.tables.environment.engine)?;
            self.rows_read += spool.fill().await?.unwrap_or(0) as i64;
            let old = (parts.rows)(&changes.kept)?;
            return Ok(Versions { old, new: node.clone(), added: Some(added.plan), removed: None, is_renewed: false });
        };
        let mut copy = self.tables.target(id).await?;
        let (old, mut added, mut removed) = (state::rows(&copy)?, None, None);
        if !changes.gone.is_empty() {
            let stored = plans::with_row_ids(&copy)?;
            let file = Expr::Column(plans::ids(&stored).swap_remove(copy.columns().len() - 1));
            let gone = changes.gone.into_iter().map(|name| lit(ScalarValue::Utf8View(Some(name)))).collect();
            let gone = self.hold(&plan::filter(stored, [file.in_list(gone, false)])?).await?;
            copy = state::delete(self.tables, &copy, gone.row_ids()).await?;
            removed = gone.unless_empty()?;
            self.rows_read += gone.count() as i64;
        }
        if let Some(arrived) = arrived {
            let loaded = self.tables.append(&copy, &arrived).await?;
            added = Some(Query::stored(loaded.files, &(0..copy.columns().len()).collect_vec())?.plan);
            self.rows_read += loaded.rows_written as i64;
        }
        Ok(Versions { old, new: state::rows(&self.tables.target(id).await?)?, added, removed, is_renewed: false })
    }

    fn check_share(&self, place: usize, changed: u64, all: u64) -> Result<()> {
        if changed * 2 > all {
            return Err(obstacle(format!("more than half of the rows of {} changed", self.name(place))));
        }
        Ok(())
    }

    fn name(&self, place: usize) -> String {
        let table = |id| self.tables.catalog().relation_by_id(id).map(|table| table.qualified());
        match &self.outline.inputs[place].0.node {
            Some(Node::Table(id)) if let Some(name) = table(*id) => name,
            Some(Node::File(name) | Node::Database(name)) => format!("'{name}'"),
            _ => "an input".into(),
        }
    }
}

/// A file without statistics counts by its size.
fn count(files: &FileSet) -> u64 {
    files.files.iter().map(|file| file.live_rows().unwrap_or(file.size() / 32)).sum()
}
