//! A folder in an object store.

use std::borrow::Cow;
use std::io::ErrorKind;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use object_store::ObjectStore;
use object_store::path::Path;
use percent_encoding::percent_decode_str;
use url::Url;

use super::address::Address;
use super::fence::resolve;
use super::local::{LocalStore, local_path};
use super::staged::Durability;
use crate::error::{Error, Result, SqlState};

#[derive(Clone, Debug)]
pub struct Location {
    /// Rooted at `/` or at the bucket.
    pub store: Arc<dyn ObjectStore>,
    pub root: Path,
    /// The address of `root`. It ends in `/`.
    pub url: Url,
}

impl Location {
    /// A local folder, which need not exist yet, whose writes survive a power cut.
    pub fn local(dir: &std::path::Path) -> Result<Self> {
        Self::in_store(LocalStore::new(Durability::Synced, None), &resolve(dir)?)
    }

    /// A local folder for files that nobody needs after a restart.
    pub fn scratch(dir: &std::path::Path) -> Result<Self> {
        Self::in_store(LocalStore::new(Durability::Unsynced, None), &resolve(dir)?)
    }

    pub(super) fn in_store(store: LocalStore, dir: &std::path::Path) -> Result<Self> {
        let url = Url::from_directory_path(dir).map_err(|()| invalid_path(dir))?;
        Ok(Self { store: Arc::new(store), root: object_path(dir)?, url })
    }

    pub(super) fn in_bucket(store: Arc<dyn ObjectStore>, address: &Address, root: Path) -> Result<Self> {
        Ok(Self { store, url: address.url_of(&root)?, root })
    }

    pub fn is_local(&self) -> bool {
        self.url.scheme() == "file"
    }

    /// The names of the folders directly inside.
    pub async fn folders(&self) -> Result<Vec<String>> {
        let listing = self.store.list_with_delimiter(Some(&self.root)).await?;
        Ok(listing.common_prefixes.iter().filter_map(Path::filename).map(String::from).collect())
    }

    /// A folder inside this one. Characters that object stores dislike are escaped.
    pub fn child(&self, folder: &str) -> Self {
        let folder = Path::from(folder);
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(folder.parts()).push("");
        }
        Self { store: Arc::clone(&self.store), root: self.root.parts().chain(folder.parts()).collect(), url }
    }

    /// The object that a decoded path from a Delta log names. It must lie in this folder.
    pub fn path(&self, relative_or_url: &str) -> Result<Path> {
        let full = match relative_or_url.strip_prefix("file:").unwrap_or(relative_or_url) {
            absolute if absolute.starts_with('/') => absolute.trim_start_matches('/').to_owned(),
            url if url.contains("://") => match url.strip_prefix(&*self.decoded_url()) {
                Some(relative) => format!("{}/{relative}", self.root),
                None => url.to_owned(),
            },
            relative => format!("{}/{}", self.root, relative.trim_start_matches("./")),
        };
        // Parsing refuses `..`, and the empty segment of any other `scheme://`.
        Path::parse(full).ok().filter(|path| path.prefix_matches(&self.root)).ok_or_else(|| {
            Error::new(SqlState::INSUFFICIENT_PRIVILEGE, format!("file \"{relative_or_url}\" is outside its table"))
                .detail(format!("A table's files must lie in its folder, \"{}\".", self.display()))
        })
    }

    fn decoded_url(&self) -> Cow<'_, str> {
        percent_decode_str(self.url.as_str()).decode_utf8_lossy()
    }

    /// Removes the folder and all in it, if it exists.
    pub async fn remove_all(&self) -> Result<()> {
        if !self.is_local() {
            let objects = self.store.list(Some(&self.root)).map_ok(|meta| meta.location).boxed();
            let mut deletions = self.store.delete_stream(objects);
            while let Some(deleted) = deletions.next().await {
                if !matches!(deleted, Err(object_store::Error::NotFound { .. })) {
                    deleted?;
                }
            }
            return Ok(());
        }
        match tokio::fs::remove_dir_all(local_path(&self.root)).await {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(Error::from(error).within(format_args!("could not remove folder \"{}\"", self.display())))
            }
            _ => Ok(()),
        }
    }

    /// What any Delta reader opens.
    pub fn display(&self) -> String {
        if self.is_local() {
            local_path(&self.root).display().to_string()
        } else {
            self.url.as_str().trim_end_matches('/').to_owned()
        }
    }
}

/// The name of an absolute local path in a store that is rooted at `/`.
pub(super) fn object_path(path: &std::path::Path) -> Result<Path> {
    path.to_str().and_then(|text| Path::parse(text).ok()).ok_or_else(|| invalid_path(path))
}

fn invalid_path(path: &std::path::Path) -> Error {
    Error::new(SqlState::INVALID_NAME, format!("invalid path {path:?}"))
        .detail("A path must be UTF-8 text without control characters.")
}
