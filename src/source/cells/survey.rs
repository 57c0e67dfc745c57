//! Passes over the start of a file, or all of it, to learn its types and where it can be split.
//!
//! The whole pass is parallel. Each piece starts at a line break in the hope that a row starts there,
//! and is read again if the piece before it turns out to end elsewhere.

use std::num::NonZero;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::Folder;
use super::block::{BLOCK_BYTES, Block};
use super::cache::Cache;
use super::evidence::Evidence;
use super::format::{Document, Format, Hold, Outline, Rows};
use super::input::{Fault, Input};
use super::settings::Settings;
use crate::error::{Error, Result};

pub const PIECE_BYTES: u64 = 8 << 20;
/// What was loaded to survey a folder of up to this size is kept for its scan.
const MAX_HELD_BYTES: u64 = 16 << 20;
/// A small file takes less time to survey than to hand to a thread.
const MAX_FILES_PER_JOB: usize = 32;
/// Remote files are mostly waited for.
const REMOTE_JOBS: usize = 16;

#[derive(Clone)]
pub struct File {
    pub input: Input,
    pub outline: Outline,
    pub settings: Arc<Settings>,
    document: Arc<dyn Document>,
}

pub struct Survey {
    pub file: Arc<File>,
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
#[derive(Clone)]
pub struct Tally {
    /// From the start of its first row to the start of the row after its last.
    pub stretch: Range<u64>,
    pub rows: u64,
    pub names: Vec<String>,
    pub columns: Vec<Evidence>,
    pub is_irregular: bool,
    notices: Vec<String>,
    short_rows: u64,
    reaches_end: bool,
}

/// Surveys the start of each chosen file, unless the cache knows as much or more.
pub async fn sample(
    folder: &Folder,
    chosen: &[usize],
    signature: &str,
    cache: &Arc<Cache>,
) -> Result<(Vec<Arc<Survey>>, Vec<Hold>)> {
    let listing = &folder.listing;
    let is_held =
        chosen.len() == 1 || chosen.iter().map(|&file| listing.files[file].meta.size).sum::<u64>() <= MAX_HELD_BYTES;
    let is_remote = listing.files.first().is_some_and(|file| file.name.contains("://"));
    let at_once = if is_remote { REMOTE_JOBS } else { cores() + 1 };
    let mut jobs = Vec::new();
    for files in chosen.chunks((chosen.len() / (at_once * 4)).clamp(1, MAX_FILES_PER_JOB)) {
        let inputs: Vec<Input> = files.iter().map(|&file| Input::new(listing, &listing.files[file])).collect();
        let (format, settings) = (Arc::clone(&folder.format), Arc::clone(&folder.settings));
        let (signature, cache) = (signature.to_owned(), Arc::clone(cache));
        let job = move || -> Result<(Vec<Arc<Survey>>, Vec<Hold>)> {
            let (mut surveys, mut holds) = (Vec::new(), Vec::new());
            for input in inputs {
                let key = Cache::key(&signature, &input);
                surveys.push(match cache.get(&key) {
                    Some(survey) => Arc::new(survey.through(input)),
                    None => cache.put(key, sample_file(format.as_ref(), input, &settings, &mut holds)?),
                });
                if !is_held {
                    holds.clear();
                }
            }
            Ok((surveys, holds))
        };
        jobs.push(async move { spawn_blocking(job).await });
    }
    let mut jobs = stream::iter(jobs).buffered(at_once);
    let store: Hold = Arc::new(Arc::clone(&listing.location.store));
    let (mut surveys, mut holds) = (Vec::new(), vec![store]);
    while let Some(done) = jobs.try_next().await? {
        let (sampled, held) = done?;
        surveys.extend(sampled);
        holds.extend(held);
    }
    Ok((surveys, holds))
}

fn sample_file(
    format: &dyn Format,
    mut input: Input,
    settings: &Arc<Settings>,
    holds: &mut Vec<Hold>,
) -> Result<Survey> {
    let (outline, document) = format.open(&mut input, holds).map_err(|fault| {
        let line = input.line_of(&fault);
        input.explain(fault.error, line)
    })?;
    let Range { start, end } = outline.data;
    let file = Arc::new(File { input, outline, settings: Arc::clone(settings), document: document.into() });
    let tally = file.tally_from_row(start..end.min(start + BLOCK_BYTES as u64), &CancellationToken::new())?;
    let pieces = tally.reaches_end.then(|| vec![Piece { stretch: tally.stretch.clone(), rows_before: 0 }]);
    Ok(Survey { file, tally, pieces })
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
        let (mut total, mut pieces) = (Tally::empty(&file, file.outline.data.start), Vec::new());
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
        let key = Cache::key(signature, &file.input);
        *survey = cache.put(key, Survey { file, tally: total, pieces: Some(pieces) });
    }
    Ok(surveys)
}

impl File {
    /// Stretches that cover the rows and can be read side by side. They start anywhere in a line.
    pub fn stretches(&self) -> Vec<Range<u64>> {
        let Range { start, end } = self.outline.data;
        if !self.outline.is_splittable {
            return vec![self.outline.data.clone()];
        }
        (start..end).step_by(PIECE_BYTES as usize).map(|start| start..end.min(start + PIECE_BYTES)).collect()
    }

    /// `stretch` must start where a row does.
    pub fn rows_from_row(&self, stretch: Range<u64>, names: &[String]) -> Result<Box<dyn Rows>, Fault> {
        self.document.rows(&self.input, stretch, names)
    }

    /// Starts at the first line in `stretch`, which is a row unless one spans it.
    pub fn rows_from_next_line(&self, mut stretch: Range<u64>, names: &[String]) -> Result<Box<dyn Rows>, Fault> {
        if stretch.start > self.outline.data.start {
            let next_line = self.input.lines(stretch.start - 1, |line| ControlFlow::Break(line.end + 1))?;
            stretch.start = next_line.unwrap_or(stretch.end);
        }
        self.rows_from_row(stretch, names)
    }

    pub fn explain(&self, fault: Fault) -> Error {
        let place = self.document.place(&self.input, &fault);
        self.input.explain(fault.error, place)
    }

    fn tally_from_row(&self, stretch: Range<u64>, cancel: &CancellationToken) -> Result<Tally> {
        let tally = self.rows_from_row(stretch, &self.outline.names).and_then(|blocks| self.tally(blocks, cancel));
        tally.map_err(|fault| self.explain(fault))
    }

    /// An error means nothing here, as the line may lie inside a row.
    fn tally_from_next_line(&self, stretch: Range<u64>, cancel: &CancellationToken) -> Option<Tally> {
        self.tally(self.rows_from_next_line(stretch, &self.outline.names).ok()?, cancel).ok()
    }

    fn tally(&self, mut blocks: Box<dyn Rows>, cancel: &CancellationToken) -> Result<Tally, Fault> {
        let mut tally = Tally::empty(self, blocks.offset());
        while let Some(block) = blocks.next_block()? {
            if cancel.is_cancelled() {
                return Err(Error::canceled().into());
            }
            tally.columns.resize(block.width, Evidence::new(&self.settings));
            for rows in block.tiles() {
                for (column, evidence) in tally.columns.iter_mut().enumerate().filter(|(_, found)| !found.is_text()) {
                    for cell in block.cells(column, rows.clone()) {
                        evidence.observe(cell, block.dialect, &self.settings);
                    }
                }
            }
            tally.rows += block.rows as u64;
            tally.short_rows += block.short_rows;
            tally.is_irregular |= block.is_irregular;
            tally.notices.extend(block.notices);
        }
        tally.names.extend(blocks.new_names());
        tally.stretch.end = blocks.offset();
        tally.reaches_end = blocks.offset() >= self.outline.data.end || blocks.is_at_end_of_file();
        Ok(tally)
    }
}

impl Survey {
    /// The same survey, for a statement that reaches the file through `input`.
    fn through(&self, input: Input) -> Self {
        let mut file = File::clone(&self.file);
        file.input.store = input.store;
        Self { file: Arc::new(file), tally: self.tally.clone(), pieces: self.pieces.clone() }
    }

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

    /// Whether a block shows something that a sample did not foretell.
    pub fn is_belied_by(&self, block: &Block) -> bool {
        self.pieces.is_none() && (block.is_irregular || block.width > self.tally.names.len())
    }

    pub fn notices(&self) -> Vec<String> {
        let short = (self.tally.short_rows > 0).then(|| {
            let count = self.tally.short_rows;
            format!("{count} row(s) lack fields, which are read as NULL; set skip_footer to leave out closing notes")
        });
        let notices = self.file.outline.notices.iter().chain(&self.tally.notices).chain(&short);
        notices.map(|notice| format!("file \"{}\": {notice}", self.file.input.name)).collect()
    }
}

impl Tally {
    fn empty(file: &File, offset: u64) -> Self {
        Self {
            stretch: offset..offset,
            rows: 0,
            names: file.outline.names.clone(),
            columns: vec![Evidence::new(&file.settings); file.outline.names.len()],
            is_irregular: false,
            notices: Vec::new(),
            short_rows: 0,
            reaches_end: false,
        }
    }

    fn append(&mut self, next: Self) {
        self.stretch.end = next.stretch.end;
        self.rows += next.rows;
        self.short_rows += next.short_rows;
        self.is_irregular |= next.is_irregular;
        self.reaches_end = next.reaches_end;
        self.notices.extend(next.notices);
        for (position, (name, more)) in next.names.into_iter().zip(next.columns).enumerate() {
            let is_in_place = self.names.get(position) == Some(&name);
            match if is_in_place { Some(position) } else { self.names.iter().position(|known| *known == name) } {
                Some(known) => self.columns[known] = self.columns[known].merge(more),
                None => {
                    self.names.push(name);
                    self.columns.push(more);
                }
            }
        }
    }
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}
