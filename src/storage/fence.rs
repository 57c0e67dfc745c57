//! Decides which local paths SQL may reach: those under `--files`, less the warehouse.
//!
//! The verdict rests on where a path really leads, and not on whether anything is there,
//! so an error tells nothing about files outside.

use std::io;
use std::path::{Component, Path, PathBuf};

use crate::error::{Error, Result, SqlState};

#[derive(Debug)]
pub struct Fence {
    pub root: PathBuf,
    pub warehouse: PathBuf,
}

impl Fence {
    /// Where `path` really leads, if that is in bounds. Errors call it `name`.
    pub fn admit(&self, path: &Path, name: &str) -> Result<PathBuf> {
        let real = resolve(path)?;
        let denied = || Error::new(SqlState::INSUFFICIENT_PRIVILEGE, format!("permission denied for path \"{name}\""));
        if real.starts_with(&self.warehouse) {
            Err(denied().detail("The warehouse folder cannot be read or written as files."))
        } else if real.starts_with(&self.root) {
            Ok(real)
        } else {
            Err(denied()
                .detail("The path leads outside the folder that --files names.")
                .hint("Move the file into that folder, or start the server with another --files."))
        }
    }
}

/// The absolute form of `path`, with the links followed in as much of it as exists.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    if let Ok(real) = path.canonicalize() {
        return Ok(real);
    }
    let mut real = PathBuf::new();
    for component in path.components() {
        push(&mut real, component);
        real = real.canonicalize().unwrap_or(real);
    }
    Ok(real)
}

/// Takes `.` and `..` out of an absolute path without looking at the disk.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    path.components().for_each(|component| push(&mut normal, component));
    normal
}

fn push(path: &mut PathBuf, component: Component) {
    if component == Component::ParentDir {
        path.pop();
    } else {
        path.push(component);
    }
}
