//! Turns the paths that SQL names into files under the `--files` folder.
//!
//! A listing is made anew each time, in order of name, and is never empty.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use globset::{GlobBuilder, GlobMatcher};
use object_store::ObjectMeta;
use percent_encoding::percent_decode_str;
use walkdir::WalkDir;

use super::fence::{Fence, normalize, resolve};
use super::local::{LocalStore, object_meta};
use super::location::{Location, object_path};
use super::staged::Durability;
use crate::error::{Error, Result, SqlState};

#[derive(Clone, Debug)]
pub struct Files {
    fence: Arc<Fence>,
}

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
    /// The path as users see it, from `--files`.
    pub name: String,
    /// The `key=value` folders in `relative`.
    pub partitions: Vec<(String, Option<String>)>,
}

impl Files {
    pub fn new(root: &Path, warehouse: &Path) -> Result<Self> {
        if !root.is_dir() {
            return Err(Error::new(SqlState::UNDEFINED_FILE, format!("folder \"{}\" does not exist", root.display()))
                .hint("Give --files the folder that holds the files to read."));
        }
        Ok(Self { fence: Arc::new(Fence { root: resolve(root)?, warehouse: resolve(warehouse)? }) })
    }

    /// The folder at `path`, which need not exist. Its store is fenced too, since links may lie below.
    pub fn location(&self, path: &str) -> Result<Location> {
        self.location_at(&self.absolute(path)?, path)
    }

    /// The files that `path` means: one file, those in a folder, or those that match a glob.
    pub async fn list(&self, path: &str) -> Result<Listing> {
        let (files, path) = (self.clone(), path.to_owned());
        tokio::task::spawn_blocking(move || files.list_now(&path)).await?
    }

    fn list_now(&self, written: &str) -> Result<Listing> {
        let path = self.absolute(written)?;
        // A name with brackets in it is a glob only if nothing has that very name.
        let (base, glob) = match written.find(['*', '?', '[', '{']) {
            Some(wildcard) if !path.exists() => {
                let (base, pattern) = written.split_at(written[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
                (normalize(&self.fence.root.join(base)), Some(Glob::new(pattern)?))
            }
            _ => (path, None),
        };
        let metadata = self.fence.admit(&base, written)?.metadata().map_err(|error| unreadable(written, error))?;
        let is_folder = metadata.is_dir();
        let folder = base.parent().filter(|_| !is_folder).unwrap_or(&base);
        let real_folder = self.fence.admit(folder, written)?;
        let found = match base.file_name() {
            _ if is_folder => self.walk(&real_folder, glob.as_ref())?,
            Some(name) if metadata.is_file() && glob.is_none() => vec![(PathBuf::from(name), metadata)],
            _ => Vec::new(),
        };
        if found.is_empty() {
            return Err(Error::new(SqlState::UNDEFINED_FILE, format!("path \"{written}\" matches no file"))
                .detail("In a folder, names that start with \".\", \"_\" or \"~$\" are skipped."));
        }
        let shown_folder =
            self.shown(if folder.starts_with(&self.fence.root) { folder } else { real_folder.as_path() });
        let listed = |(relative, metadata): (PathBuf, Metadata)| -> Result<Listed> {
            Ok(Listed {
                meta: object_meta(object_path(&real_folder.join(&relative))?, &metadata),
                name: shown_folder.join(&relative).display().to_string(),
                partitions: relative.parent().into_iter().flat_map(Path::iter).filter_map(partition).collect(),
                relative: relative.display().to_string(),
            })
        };
        let files = found.into_iter().map(listed).collect::<Result<_>>()?;
        let is_delta_table = is_folder && glob.is_none() && real_folder.join("_delta_log").is_dir();
        Ok(Listing { location: self.location_at(&real_folder, written)?, files, is_folder, is_delta_table })
    }

    /// The files below `folder`, by their paths from it.
    fn walk(&self, folder: &Path, glob: Option<&Glob>) -> Result<Vec<(PathBuf, Metadata)>> {
        let failed = |error: walkdir::Error| {
            let name = self.shown(error.path().unwrap_or(folder)).display().to_string();
            unreadable(&name, error.into_io_error().unwrap_or_else(|| io::Error::other("its links form a loop")))
        };
        let depth = glob.map_or(usize::MAX, |glob| glob.depth);
        let mut entries = WalkDir::new(folder).follow_links(true).max_depth(depth).sort_by_file_name().into_iter();
        let relative = |path: &Path| path.strip_prefix(folder).unwrap_or(path).to_owned();
        let is_wanted = |path: &Path| glob.is_none_or(|glob| glob.matcher.is_match(relative(path)));
        let mut found = Vec::new();
        while let Some(entry) = entries.next() {
            let entry = match entry {
                Ok(entry) if entry.depth() == 0 => continue,
                Ok(entry) => entry,
                // A broken link matters only if it would have been read.
                Err(error)
                    if error.path().is_some_and(|path| !path.exists() && (is_hidden(path) || !is_wanted(path))) =>
                {
                    continue;
                }
                Err(error) => return Err(failed(error)),
            };
            let path = entry.path();
            let may_lead_away = entry.path_is_symlink() || entry.file_type().is_dir();
            let real = if may_lead_away { resolve(path)? } else { path.to_owned() };
            let is_skipped = is_hidden(path) || real.starts_with(&self.fence.warehouse);
            if !is_skipped && entry.path_is_symlink() && is_wanted(path) {
                self.fence.admit(path, &self.shown(path).to_string_lossy())?;
            }
            if is_skipped || !real.starts_with(&self.fence.root) {
                if entry.file_type().is_dir() {
                    entries.skip_current_dir();
                }
            } else if entry.file_type().is_file() && is_wanted(path) {
                found.push((relative(path), entry.metadata().map_err(failed)?));
            }
        }
        Ok(found)
    }

    fn absolute(&self, path: &str) -> Result<PathBuf> {
        if let Some((scheme, _)) = path.split_once("://")
            && !scheme.contains('/')
        {
            // The rest of the address may hold a secret, so it is not repeated.
            return Err(Error::unsupported(format_args!("a path that starts with \"{scheme}://\""))
                .hint("Copy the files into the folder that --files names, and give their path from there."));
        }
        if path.is_empty() {
            return Err(Error::new(SqlState::UNDEFINED_FILE, "path must not be empty"));
        }
        Ok(normalize(&self.fence.root.join(path)))
    }

    fn location_at(&self, folder: &Path, written: &str) -> Result<Location> {
        let store = LocalStore::new(Durability::Synced, Some(Arc::clone(&self.fence)));
        Location::in_store(store, &self.fence.admit(folder, written)?)
    }

    fn shown<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.fence.root).unwrap_or(path)
    }
}

struct Glob {
    matcher: GlobMatcher,
    /// How far down a match can lie.
    depth: usize,
}

impl Glob {
    fn new(pattern: &str) -> Result<Self> {
        let glob = GlobBuilder::new(pattern).literal_separator(true).build().map_err(|error| {
            Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("invalid glob \"{pattern}\": {}", error.kind()))
        })?;
        let depth = if pattern.contains("**") { usize::MAX } else { pattern.split('/').count() };
        Ok(Self { matcher: glob.compile_matcher(), depth })
    }
}

/// Hidden files, the markers of Spark and Hadoop, and the lock files of Office.
fn is_hidden(path: &Path) -> bool {
    matches!(path.file_name().map(OsStr::as_encoded_bytes), Some([b'.' | b'_', ..] | [b'~', b'$', ..]))
}

/// Reads a folder's name as Hive writes it.
fn partition(folder: &OsStr) -> Option<(String, Option<String>)> {
    let (key, value) = folder.to_str()?.split_once('=').filter(|(key, _)| !key.is_empty())?;
    let decode = |text: &str| percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), String::from);
    let is_null = matches!(value, "" | "__HIVE_DEFAULT_PARTITION__");
    Some((decode(key), (!is_null).then(|| decode(value))))
}

fn unreadable(name: &str, error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => {
            Error::new(SqlState::UNDEFINED_FILE, format!("path \"{name}\" does not exist"))
                .hint("A relative path starts at the folder that --files names.")
        }
        _ => Error::from(error).within(format_args!("could not read \"{name}\"")),
    }
}
