//! Turns the paths that SQL names into files under the `--files` folder.

use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object_store::path::Path as ObjectPath;
use walkdir::WalkDir;

use super::fence::{Fence, normalize, resolve};
use super::listing::{Glob, Listed, Listing, is_hidden, matches_nothing};
use super::local::{LocalStore, object_meta};
use super::location::{Location, object_path};
use super::staged::Durability;
use crate::error::{Error, Result, SqlState};

#[derive(Clone)]
pub struct Disk {
    fence: Arc<Fence>,
}

impl Disk {
    pub fn new(root: &Path, warehouse: &Path) -> Result<Self> {
        if !root.is_dir() {
            return Err(Error::new(SqlState::UNDEFINED_FILE, format!("folder \"{}\" does not exist", root.display()))
                .hint("Give --files the folder that holds the files to read."));
        }
        Ok(Self { fence: Arc::new(Fence { root: resolve(root)?, warehouse: resolve(warehouse)? }) })
    }

    /// Its store is fenced too, since links may lie below.
    pub fn location(&self, path: &str) -> Result<Location> {
        self.location_at(&self.absolute(path)?, path)
    }

    /// `None` if the path names a folder.
    pub fn create(&self, path: &str) -> Result<Option<(Location, ObjectPath)>> {
        let file = self.fence.admit(&self.absolute(path)?, path)?;
        let Some(folder) = file.parent().filter(|_| !file.is_dir()) else { return Ok(None) };
        Ok(Some((self.location_at(folder, path)?, object_path(&file)?)))
    }

    /// It blocks.
    pub fn list(&self, written: &str) -> Result<Listing> {
        let path = self.absolute(written)?;
        // A name with brackets in it is a glob only if nothing has that very name.
        let (base, glob) = match Glob::split(written) {
            Some((base, pattern)) if !path.exists() => {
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
            return Err(matches_nothing(written));
        }
        let shown_folder =
            self.shown(if folder.starts_with(&self.fence.root) { folder } else { real_folder.as_path() });
        let listed = |(relative, metadata): (PathBuf, Metadata)| -> Result<Listed> {
            let meta = object_meta(object_path(&real_folder.join(&relative))?, &metadata);
            let revision = meta.last_modified.timestamp_micros();
            Ok(Listed::new(meta, &relative, shown_folder.join(&relative).display().to_string(), revision))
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

fn unreadable(name: &str, error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => {
            Error::new(SqlState::UNDEFINED_FILE, format!("path \"{name}\" does not exist"))
                .hint("A relative path starts at the folder that --files names.")
        }
        _ => Error::from(error).within(format_args!("could not read \"{name}\"")),
    }
}
