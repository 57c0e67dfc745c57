//! `read_csv`: delimited text to Arrow, on all cores and in bounded memory.
//!
//! A column's type holds for every row of every file, and never changes a value.
//!
//! [`head`] finds how a file is laid out. [`blocks`] reads any stretch of it a megabyte at a time,
//! with [`tokenizer`] marking the cells. A [`survey`] passes over the start of a file or all of it
//! and gathers [`evidence`] about each column, from which [`columns`] settles the table.
//! The [`scan`] then has [`convert`] turn blocks into batches. Evidence and conversion read cells
//! with the same parsers, [`number`] and [`date`], so a scan checks a guess as it goes.

mod blocks;
mod columns;
mod convert;
mod date;
mod evidence;
mod head;
mod input;
mod number;
mod scan;
mod settings;
mod survey;
mod tokenizer;

use std::sync::Arc;

use self::columns::Columns;
use self::scan::CsvTable;
use self::settings::Settings;
pub use self::survey::Cache;
use super::{Call, Guess, Inference, Options, Source};
use crate::error::Result;
use crate::storage::Files;

/// A folder can have something to say about each of its files.
const MAX_NOTICES: usize = 10;

pub async fn open(files: &Files, call: &Call, inference: Inference, cache: &Arc<Cache>) -> Result<Source> {
    let options = Options::new(call, Settings::OPTIONS)?;
    let (settings, extras) = (Arc::new(Settings::new(&options, call.zone)?), options.extras()?);
    let listing = files.list(&call.path).await?;
    // A cached survey carries its settings, and the zone is one of them.
    let signature = format!("{} {}", call.signature(), call.zone);
    let fingerprint = call.fingerprint(&listing);

    let mut surveys = survey::sample(&listing, &settings, &signature, cache).await?;
    let mut columns = Columns::settle(&listing, &surveys, &settings, extras)?;
    // Only a whole pass counts the rows before each piece, which numbering them needs.
    let needs_whole = inference == Inference::Whole
        || extras.row_number
        || columns.is_unsettled
        || surveys.iter().any(|survey| survey.pieces.is_none() && survey.tally.is_irregular)
        || cache.has_failed(&fingerprint);
    if needs_whole && surveys.iter().any(|survey| survey.pieces.is_none()) {
        surveys = survey::complete(surveys, &signature, cache).await?;
        columns = Columns::settle(&listing, &surveys, &settings, extras)?;
    }

    let of_files = surveys.iter().flat_map(|survey| survey.notices()).take(MAX_NOTICES);
    let notices = of_files.chain(columns.notices).collect();
    let is_guess = surveys.iter().any(|survey| survey.pieces.is_none());
    let guess = is_guess.then(|| Guess { cache: Arc::clone(cache), fingerprint: fingerprint.clone() });
    let table = CsvTable::new(&call.path, columns.columns, surveys, Arc::clone(cache), &fingerprint);
    Ok(Source { plan: call.scan(Arc::new(table))?.build()?, fingerprint, is_folder: listing.is_folder, notices, guess })
}
