//! The files that a path means, and the rules for choosing them that hold in every store.
//!
//! A listing is made anew each time, in order of name, and is never empty.

use std::ffi::OsStr;
use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use object_store::ObjectMeta;
use percent_encoding::percent_decode_str;
use sha2::{Digest, Sha256};

use super::location::Location;
use crate::error::{Error, Result, SqlState};

pub struct Listing {
    pub location: Location,
    pub files: Vec<Listed>,
    /// The path named a folder or a glob, and not one file.
    pub is_folder: bool,
    /// The path named a folder that has a Delta log.
    pub is_delta_table: bool,
}

pub struct Listed {
    pub meta: ObjectMeta,
    /// The path from the listing's location.
    pub relative: String,
    /// The path as users see it, from `--files`, or the address without its secrets.
    pub name: String,
    /// The `key=value` folders in `relative`.
    pub partitions: Vec<(String, Option<String>)>,
    /// Changes whenever the content does, as a remote file's time may not.
    pub revision: i64,
}

impl Listed {
    pub(super) fn new(meta: ObjectMeta, relative: &Path, name: String, revision: i64) -> Self {
        let partitions = relative.parent().into_iter().flat_map(Path::iter).filter_map(partition).collect();
        Self { meta, relative: relative.display().to_string(), name, partitions, revision }
    }
}

pub(super) fn revision(digest: Sha256) -> i64 {
    digest.finalize().iter().take(8).fold(0_i64, |number, byte| (number << 8) | i64::from(*byte))
}

const NO_MATCH: &str = "matches no file";

/// Whether listing failed only for want of files, as opposed to a folder that is missing or out of reach.
pub fn is_empty_match(error: &Error) -> bool {
    error.report().message.ends_with(NO_MATCH)
}

pub(super) fn matches_nothing(path: &str) -> Error {
    Error::new(SqlState::UNDEFINED_FILE, format!("path \"{path}\" {NO_MATCH}"))
        .detail("In a folder, names that start with \".\", \"_\" or \"~$\" are skipped.")
}

pub(super) struct Glob {
    pub matcher: GlobMatcher,
    /// How far down a match can lie.
    pub depth: usize,
}

impl Glob {
    /// The folder before the first wildcard, and the pattern from there on. `None` if there is no wildcard.
    pub fn split(path: &str) -> Option<(&str, &str)> {
        let wildcard = path.find(['*', '?', '[', '{'])?;
        Some(path.split_at(path[..wildcard].rfind('/').map_or(0, |slash| slash + 1)))
    }

    pub fn new(pattern: &str) -> Result<Self> {
        let glob = GlobBuilder::new(pattern).literal_separator(true).build().map_err(|error| {
            Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("invalid glob \"{pattern}\": {}", error.kind()))
        })?;
        let depth = if pattern.contains("**") { usize::MAX } else { pattern.split('/').count() };
        Ok(Self { matcher: glob.compile_matcher(), depth })
    }
}

/// Hidden files, the markers of Spark and Hadoop, and the lock files of Office.
pub(super) fn is_hidden(path: &Path) -> bool {
    matches!(path.file_name().map(OsStr::as_encoded_bytes), Some([b'.' | b'_', ..] | [b'~', b'$', ..]))
}

/// Reads a folder's name as Hive writes it.
fn partition(folder: &OsStr) -> Option<(String, Option<String>)> {
    let (key, value) = folder.to_str()?.split_once('=').filter(|(key, _)| !key.is_empty())?;
    let decode = |text: &str| percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), String::from);
    let is_null = matches!(value, "" | "__HIVE_DEFAULT_PARTITION__");
    Some((decode(key), (!is_null).then(|| decode(value))))
}
