//! Passes over the start of a file, or all of it, to learn its types and where it can be split.
//!
//! The whole pass is parallel. Each piece starts at a line break in the hope that a row starts there,
//! and is read again if the piece before it turns out to end elsewhere.

use std::collections::{HashMap, HashSet};
use std::num::NonZero;
use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::blocks::{BLOCK_BYTES, Blocks};
use super::evidence::Evidence;
use super::head::Head;
use super::input::{Fault, Input};
use super::settings::Settings;
use crate::error::{Error, Result};
use crate::storage::{Listed, Listing};

pub const PIECE_BYTES: u64 = 8 << 20;
/// A file costs the cache its columns and pieces, and a little more. Each is under 100 bytes.
const CACHE_COST: usize = 1 << 19;
const MAX_FAILED_SOURCES: usize = 256;

pub struct CsvFile {
    pub input: Input,
    pub head: Head,
    pub settings: Arc<Settings>,
}

pub struct Survey {
    pub file: Arc<CsvFile>,
    pub tally: Tally,
    /// Known once all of the file has been read.
    pub pieces: Option<Vec<Piece>>,
}

#[derive(Clone, Debug)]
pub struct Piece {
    pub stretch: Range<u64>,
    pub rows_before: u64,
}

/// What a stretch of a file holds.
pub struct Tally {
    /// From the start of its first row to the start of the row after its last.
    pub stretch: Range<u64>,
    pub rows: u64,
    pub columns: Vec<Evidence>,
    pub is_irregular: bool,
    short_rows: u64,
    reaches_end: bool,
}

/// Surveys by file and options, and the sources whose samples have misled a scan.
#[derive(Default)]
pub struct Cache {
    surveys: Mutex<(HashMap<String, Arc<Survey>>, usize)>,
    failed: Mutex<HashSet<String>>,
}

/// Surveys the start of each file, unless the cache knows as much or more.
pub async fn sample(
    listing: &Listing,
    settings: &Arc<Settings>,
    signature: &str,
    cache: &Cache,
) -> Result<Vec<Arc<Survey>>> {
    let samples: Vec<_> =
        listing.files.iter().map(|listed| sample_file(listing, listed, settings, signature, cache)).collect();
    stream::iter(samples).buffered(cores()).try_collect().await
}

async fn sample_file(
    listing: &Listing,
    listed: &Listed,
    settings: &Arc<Settings>,
    signature: &str,
    cache: &Cache,
) -> Result<Arc<Survey>> {
    let key = Cache::key(signature, &listed.name, &listed.meta);
    if let Some(survey) = cache.get(&key) {
        return Ok(survey);
    }
    let (store, meta, name) = (Arc::clone(&listing.location.store), listed.meta.clone(), listed.name.clone());
    let settings = Arc::clone(settings);
    let survey = spawn_blocking(move || -> Result<Survey> {
        let input = Input::open(store, meta, name.clone(), settings.encoding)
            .map_err(|fault| fault.error.within(format_args!("file \"{name}\"")))?;
        let head = Head::read(&input, &settings).map_err(|fault| input.explain(fault))?;
        let Range { start, end } = head.data;
        let file = Arc::new(CsvFile { input, head, settings });
        let tally = file.tally_from_row(start..end.min(start + BLOCK_BYTES as u64), &CancellationToken::new())?;
        let pieces = tally.reaches_end.then(|| vec![Piece { stretch: tally.stretch.clone(), rows_before: 0 }]);
        Ok(Survey { file, tally, pieces })
    });
    Ok(cache.put(key, survey.await??))
}

/// Reads the whole of each file that has only been sampled.
pub async fn complete(mut surveys: Vec<Arc<Survey>>, signature: &str, cache: &Cache) -> Result<Vec<Arc<Survey>>> {
    let cancel = CancellationToken::new();
    let _cancel_if_dropped = cancel.clone().drop_guard();
    let mut attempts = Vec::new();
    for survey in surveys.iter().filter(|survey| survey.pieces.is_none()) {
        for stretch in survey.file.stretches() {
            let (file, cancel) = (Arc::clone(&survey.file), cancel.clone());
            attempts.push(async move { spawn_blocking(move || file.tally_from_next_line(stretch, &cancel)).await });
        }
    }
    let mut attempts = stream::iter(attempts).buffered(cores());

    for survey in &mut surveys {
        if survey.pieces.is_some() {
            continue;
        }
        let file = Arc::clone(&survey.file);
        let (mut total, mut pieces) = (Tally::empty(&file, file.head.data.start), Vec::new());
        for stretch in file.stretches() {
            let start = total.stretch.end;
            let tally = match attempts.try_next().await?.flatten() {
                Some(tally) if tally.stretch.start == start => tally,
                _ => {
                    let (file, cancel) = (Arc::clone(&file), cancel.clone());
                    spawn_blocking(move || file.tally_from_row(start..stretch.end, &cancel)).await??
                }
            };
            pieces.push(Piece { stretch: tally.stretch.clone(), rows_before: total.rows });
            total.append(tally);
        }
        let key = Cache::key(signature, &file.input.name, &file.input.meta);
        *survey = cache.put(key, Survey { file, tally: total, pieces: Some(pieces) });
    }
    Ok(surveys)
}

impl CsvFile {
    /// Stretches that cover the rows and can be read side by side. They start anywhere in a line.
    pub fn stretches(&self) -> Vec<Range<u64>> {
        let Range { start, end } = self.head.data;
        if !self.input.is_seekable {
            return vec![self.head.data.clone()];
        }
        (start..end).step_by(PIECE_BYTES as usize).map(|start| start..end.min(start + PIECE_BYTES)).collect()
    }

    fn tally_from_row(&self, stretch: Range<u64>, cancel: &CancellationToken) -> Result<Tally> {
        let tally = Blocks::new(&self.input, &self.head, stretch).and_then(|blocks| self.tally(blocks, cancel));
        tally.map_err(|fault| self.input.explain(fault))
    }

    /// An error means nothing here, as the line may lie inside a quoted cell.
    fn tally_from_next_line(&self, stretch: Range<u64>, cancel: &CancellationToken) -> Option<Tally> {
        self.tally(Blocks::from_next_line(&self.input, &self.head, stretch).ok()?, cancel).ok()
    }

    fn tally(&self, mut blocks: Blocks, cancel: &CancellationToken) -> Result<Tally, Fault> {
        let mut tally = Tally::empty(self, blocks.offset);
        while let Some(block) = blocks.next_block()? {
            if cancel.is_cancelled() {
                return Err(Error::canceled().into());
            }
            for rows in block.tiles() {
                for (column, evidence) in tally.columns.iter_mut().enumerate().filter(|(_, found)| !found.is_text()) {
                    for cell in block.cells(column, rows.clone()) {
                        if let Some(value) = self.settings.value(block.dialect.unquote(cell).0) {
                            evidence.observe(value, &self.settings);
                        }
                    }
                }
            }
            tally.rows += block.rows as u64;
            tally.short_rows += block.short_rows;
            tally.is_irregular |= block.is_irregular();
        }
        tally.stretch.end = blocks.offset;
        tally.reaches_end = blocks.offset >= self.head.data.end || blocks.is_at_end_of_file();
        Ok(tally)
    }
}

impl Survey {
    /// About how long the file's text is.
    pub fn bytes(&self) -> u64 {
        const USUAL_COMPRESSION: u64 = 4;
        let input = &self.file.input;
        match self.pieces {
            Some(_) => self.tally.stretch.end,
            None if input.is_seekable => input.meta.size,
            None => input.meta.size * USUAL_COMPRESSION,
        }
    }

    /// Exact once all of the file has been read.
    pub fn rows(&self) -> u64 {
        let read = self.tally.stretch.end.max(1);
        (u128::from(self.tally.rows) * u128::from(self.bytes().max(read)) / u128::from(read)) as u64
    }

    pub fn notices(&self) -> Vec<String> {
        let short = (self.tally.short_rows > 0).then(|| {
            let count = self.tally.short_rows;
            format!("{count} row(s) lack fields, which are read as NULL; set skip_footer to leave out closing notes")
        });
        let notices = self.file.head.notices.iter().chain(&short);
        notices.map(|notice| format!("file \"{}\": {notice}", self.file.input.name)).collect()
    }
}

impl Tally {
    fn empty(file: &CsvFile, offset: u64) -> Self {
        let columns = vec![Evidence::new(&file.settings); file.head.names.len()];
        Self { stretch: offset..offset, rows: 0, columns, is_irregular: false, short_rows: 0, reaches_end: false }
    }

    fn append(&mut self, next: Self) {
        self.stretch.end = next.stretch.end;
        self.rows += next.rows;
        self.short_rows += next.short_rows;
        self.is_irregular |= next.is_irregular;
        self.reaches_end = next.reaches_end;
        self.columns.iter_mut().zip(next.columns).for_each(|(evidence, more)| *evidence = evidence.merge(more));
    }
}

impl Cache {
    pub fn has_failed(&self, fingerprint: &str) -> bool {
        self.failed.lock().contains(fingerprint)
    }

    /// Notes that a scan of this source met something that its samples did not foretell.
    pub fn note_failure(&self, fingerprint: &str) {
        let mut failed = self.failed.lock();
        if failed.len() >= MAX_FAILED_SOURCES {
            failed.clear();
        }
        failed.insert(fingerprint.to_owned());
    }

    fn key(signature: &str, name: &str, meta: &object_store::ObjectMeta) -> String {
        format!("{signature} {name:?} {meta:?}")
    }

    fn get(&self, key: &str) -> Option<Arc<Survey>> {
        self.surveys.lock().0.get(key).cloned()
    }

    /// A full cache starts afresh, which also rids it of files that have since changed.
    fn put(&self, key: String, survey: Survey) -> Arc<Survey> {
        let survey = Arc::new(survey);
        let mut guard = self.surveys.lock();
        let (surveys, cost) = &mut *guard;
        if *cost > CACHE_COST {
            surveys.clear();
            *cost = 0;
        }
        *cost += 10 + survey.tally.columns.len() + survey.pieces.as_ref().map_or(0, Vec::len);
        surveys.insert(key, Arc::clone(&survey));
        survey
    }
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}
