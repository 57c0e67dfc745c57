//! Makes a table of files that do not declare their columns' types: CSV, JSON and workbooks.
//!
//! A column's type holds for every row that is read, and never changes a value.
//!
//! A [`Format`] only cuts a file into [`block`]s of cells, with [`layout`] telling titles, header and
//! footnotes from rows. A [`survey`] passes over the start of a file or all of it and gathers
//! [`evidence`] about each column, from which [`columns`] settles the table. The [`scan`] then has
//! [`convert`] turn blocks into batches. Evidence and conversion read cells with the same parsers,
//! [`number`] and [`date`], so a scan checks a guess as it goes.

pub mod block;
mod cache;
mod columns;
mod convert;
mod date;
mod evidence;
pub mod format;
pub mod input;
pub mod layout;
mod number;
mod reader;
mod scan;
mod settings;
mod survey;

use std::sync::Arc;

use arrow::array::RecordBatch;

pub use self::cache::Cache;
use self::columns::Columns;
use self::format::Format;
use self::scan::FileTable;
pub use self::settings::{Settings, must_differ};
use super::options::Extras;
use super::{Call, Guess, Inference, Parts, Source};
use crate::error::Result;
use crate::storage::{Listing, redact};

/// A folder can have something to say about each of its files.
const MAX_NOTICES: usize = 10;

/// Files that are listed, and not yet opened.
pub struct Folder {
    pub(super) format: Arc<dyn Format>,
    pub(super) settings: Arc<Settings>,
    pub(super) extras: Extras,
    pub(super) listing: Listing,
    pub choice: Option<Choice>,
}

/// The files that a filter on [`Folder::paths`] leaves.
pub struct Choice {
    /// Their places in the listing, in order.
    pub files: Vec<usize>,
    /// The columns that the filter reads.
    pub columns: Vec<String>,
}

impl Folder {
    /// A row for each file, with the columns that its path gives. `None` if there is nothing to choose by.
    pub fn paths(&self) -> Option<RecordBatch> {
        self.listing.is_folder.then(|| columns::of_paths(self)).flatten()
    }

    pub(super) async fn open(mut self, call: &Call, inference: Inference, cache: &Arc<Cache>) -> Result<Source> {
        // A cached survey carries its settings, and the zone is one of them.
        let signature = format!("{} {}", call.signature(), call.zone);
        let fingerprint = call.fingerprint(&self.listing);
        let (chosen, mut surveys, mut columns, holds) = loop {
            let (chosen, filtered) = match self.choice.take() {
                // Even a table without rows needs columns.
                Some(choice) if choice.files.is_empty() => (vec![0], choice.columns),
                Some(choice) => (choice.files, choice.columns),
                None => ((0..self.listing.files.len()).collect(), Vec::new()),
            };
            let (surveys, holds) = survey::sample(&self, &chosen, &signature, cache).await?;
            let columns = Columns::settle(&self, &chosen, &surveys, &call.earlier_columns);
            // The choice is void if its filter turns out to mean a column in the files, or if they are all empty.
            let is_void = match &columns {
                Ok(columns) => !filtered.iter().all(|name| columns.is_from_paths(name)),
                Err(_) => !filtered.is_empty(),
            };
            if !is_void {
                break (chosen, surveys, columns?, holds);
            }
        };
        // Only a whole pass counts the rows before each piece, which numbering them needs.
        let needs_whole = inference == Inference::Whole
            || self.extras.row_number
            || columns.is_unsettled
            || surveys.iter().any(|survey| survey.pieces.is_none() && survey.tally.is_irregular)
            || cache.has_failed(&fingerprint);
        if needs_whole && surveys.iter().any(|survey| survey.pieces.is_none()) {
            surveys = survey::complete(surveys, &signature, cache).await?;
            columns = Columns::settle(&self, &chosen, &surveys, &call.earlier_columns)?;
        }

        let of_files = surveys.iter().flat_map(|survey| survey.notices()).take(MAX_NOTICES);
        let notices = of_files.chain(columns.notices).collect();
        let is_guess = surveys.iter().any(|survey| survey.pieces.is_none());
        let guess = is_guess.then(|| Guess { cache: Arc::clone(cache), fingerprint: fingerprint.clone() });
        let table =
            FileTable::new(&redact(&call.path), columns.columns, surveys, holds, Arc::clone(cache), &fingerprint);
        let parts = self.listing.is_folder.then(|| {
            let (table, call, reading) = (table.clone(), call.alike(), format!("{signature} {:?}", table.readings()));
            let rows = move |places: &[usize]| Ok(call.scan(Arc::new(table.some_files(places)))?.build()?);
            Parts::new(chosen.iter().map(|&place| &self.listing.files[place]), reading, rows)
        });
        Ok(Source { parts, notices, guess, ..Source::new(call.scan(Arc::new(table))?.build()?, fingerprint) })
    }
}
