//! Makes blocks of a sheet's rows. Unzipping and parsing take most of the time, so they get a thread
//! that runs ahead of whatever takes the blocks.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use super::ExcelFile;
use super::area::cell_name;
use super::head::Shape;
use super::line::{Line, as_rows};
use super::workbook::Sheet;
use crate::error::{Error, Result};
use crate::source::cells::block::{Block, Grid};
use crate::source::cells::format::Rows;
use crate::source::cells::input::Fault;
use crate::source::cells::layout::{SAMPLE_ROWS, count_footers, distinct_names};

const BLOCKS_AHEAD: usize = 8;

pub struct SheetRows {
    /// `None` once the thread has ended.
    messages: Option<Receiver<Message>>,
    labels: Vec<String>,
    known_columns: usize,
    offset: u64,
    is_at_end: bool,
}

enum Message {
    /// With the offset after it.
    Block(Block, u64),
    /// With whether the sheet has ended too.
    End(Result<bool>),
}

/// The thread's side.
struct Maker {
    shape: Shape,
    null: Option<String>,
    messages: SyncSender<Message>,
    grid: Grid,
    width: usize,
    /// The sheet's column for each of the table's. A cell outside them adds one.
    columns: Vec<usize>,
    notices: Vec<String>,
    has_reported_error: bool,
    offset: u64,
    end: u64,
}

impl SheetRows {
    pub fn start(file: &ExcelFile, mut sheet: Sheet, end: u64, width: usize) -> Result<Self> {
        let (sender, receiver) = sync_channel(BLOCKS_AHEAD);
        let (shape, shelf) = (file.shape.clone(), file.shelf.clone());
        let mut maker = Maker {
            columns: (shape.left..shape.left + shape.labels.len()).collect(),
            shape,
            null: file.options.null.clone(),
            messages: sender,
            grid: Grid::new(width),
            width,
            notices: Vec::new(),
            has_reported_error: false,
            offset: 0,
            end,
        };
        std::thread::Builder::new().name("sheet".into()).spawn(move || {
            let outcome = maker.run(&mut sheet);
            if let Some(shelf) = shelf.upgrade() {
                *shelf.lock() = Some(sheet);
            }
            // Nobody listens if the statement has ended.
            maker.messages.send(Message::End(outcome)).ok();
        })?;
        let labels = file.shape.labels.clone();
        Ok(Self { messages: Some(receiver), labels, known_columns: width, offset: 0, is_at_end: false })
    }
}

impl Rows for SheetRows {
    fn next_block(&mut self) -> Result<Option<Block>, Fault> {
        let Some(messages) = &self.messages else { return Ok(None) };
        match messages.recv().map_err(|_| Error::internal("the workbook's parser failed"))? {
            Message::Block(block, offset) => {
                self.offset = offset;
                self.labels.resize(block.width, String::new());
                Ok(Some(block))
            }
            Message::End(outcome) => {
                self.messages = None;
                self.is_at_end = outcome?;
                Ok(None)
            }
        }
    }

    fn offset(&self) -> u64 {
        self.offset
    }

    fn is_at_end_of_file(&self) -> bool {
        self.is_at_end
    }

    fn new_names(&self) -> Vec<String> {
        distinct_names(&self.labels).into_iter().skip(self.known_columns).collect()
    }
}

impl Maker {
    /// Returns whether it reached the end of the sheet.
    fn run(&mut self, sheet: &mut Sheet) -> Result<bool> {
        // The last rows wait, as only the end of the sheet shows whether they are notes.
        let mut waiting: VecDeque<Line> = VecDeque::new();
        let (mut is_whole, mut flow) = (true, ControlFlow::Continue(()));
        sheet.lines(self.shape.area, |line| {
            let oldest = if waiting.len() < SAMPLE_ROWS { None } else { waiting.pop_front() };
            if let Some(oldest) = &oldest {
                is_whole = false;
                flow = self.add(oldest);
            }
            waiting.push_back(std::mem::replace(line, oldest.unwrap_or_default()));
            flow
        })?;
        if flow.is_break() {
            return Ok(false);
        }
        let last = Vec::from(waiting);
        let Shape { left, named, is_unbounded, .. } = self.shape;
        let footers = if is_unbounded { count_footers(&as_rows(&last, left), named, is_whole) } else { 0 };
        if last[..last.len() - footers].iter().try_for_each(|line| self.add(line)).is_break() {
            return Ok(false);
        }
        if footers > 0 {
            let notice = format!("skipped {footers} row(s) of notes or totals below the table; set range to keep them");
            self.notices.push(notice);
        }
        // Only a whole pass gets its notices to the user.
        Ok(self.send(footers > 0))
    }

    fn add(&mut self, line: &Line) -> ControlFlow<()> {
        let usual = self.shape.left..self.shape.left + self.shape.labels.len();
        for column in (0..usual.start).chain(usual.end..line.width()) {
            if !line.text_of(column).trim_ascii().is_empty() && !self.columns.contains(&column) {
                self.columns.push(column);
            }
        }
        if !self.has_reported_error
            && let Some(&column) =
                line.errors.iter().find(|&&column| self.null.as_deref() != Some(line.text_of(column)))
        {
            let (cell, error) = (cell_name(line.number, column), line.text_of(column));
            self.notices
                .push(format!("cell {cell} holds the error {error}, as text; nullstr => '{error}' makes it NULL"));
            self.has_reported_error = true;
        }
        self.grid.push(line.number.into(), self.columns.iter().map(|&column| line.cell(column)));
        if !self.grid.is_full() || (self.send(false) && self.offset < self.end) {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    }

    /// Returns whether anybody took the block.
    fn send(&mut self, is_irregular: bool) -> bool {
        let grid = std::mem::replace(&mut self.grid, Grid::new(self.width.max(self.columns.len())));
        self.offset += grid.bytes() as u64;
        let block = Block { is_irregular, notices: std::mem::take(&mut self.notices), ..grid.finish() };
        self.messages.send(Message::Block(block, self.offset)).is_ok()
    }
}
