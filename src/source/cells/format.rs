//! What a file format provides. Everything here blocks, and runs on the runtime's blocking threads.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use super::block::Block;
use super::input::{Fault, Input};
use crate::error::Error;

/// Something that was costly to load and will soon be needed again. A statement may keep it alive.
/// Files refer to it weakly, so that caching what is known of them does not.
pub type Hold = Arc<dyn Any + Send + Sync>;

/// A format, with the options that are its own.
pub trait Format: Send + Sync {
    fn open(&self, input: &mut Input, holds: &mut Vec<Hold>) -> Result<(Outline, Box<dyn Document>), Fault>;

    /// The error for a file that shows no column.
    fn no_columns(&self, file: &str) -> Error;
}

/// What opening a file shows.
#[derive(Clone, Default)]
pub struct Outline {
    /// The columns so far, all different. Rows may bring more.
    pub names: Vec<String>,
    /// How many columns count even if they hold no value.
    pub named: usize,
    /// Where rows start. It ends at `u64::MAX` if only reading can tell.
    pub data: Range<u64>,
    /// Reading can start at any line.
    pub is_splittable: bool,
    pub has_semicolons: bool,
    pub notices: Vec<String>,
}

/// An opened file.
pub trait Document: Send + Sync {
    /// The rows that start in `stretch`, whose own start must be a row's. Their first columns are `names`.
    fn rows(&self, input: &Input, stretch: Range<u64>, names: &[String]) -> Result<Box<dyn Rows>, Fault>;

    /// Where a fault lies, in a person's terms.
    fn place(&self, input: &Input, fault: &Fault) -> Option<String> {
        input.line_of(fault)
    }
}

pub trait Rows: Send {
    /// No block is narrower than the one before it.
    fn next_block(&mut self) -> Result<Option<Block>, Fault>;

    /// Where the next row starts.
    fn offset(&self) -> u64;

    fn is_at_end_of_file(&self) -> bool;

    /// The columns that were found beyond those asked for.
    fn new_names(&self) -> Vec<String> {
        Vec::new()
    }
}
