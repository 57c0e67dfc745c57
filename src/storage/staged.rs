//! Writes a local file so that it appears whole or not at all, also after a power cut.
//!
//! The bytes go to a temporary file beside the target. That is synced and given its name, and then
//! the folder is synced. Temporary names start with a dot, which Delta readers pass over.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use object_store::PutPayload;
use tempfile::NamedTempFile;

const PREFIX: &str = ".lakewire-";
const SUFFIX: &str = ".tmp";
static OWN_PREFIX: LazyLock<String> = LazyLock::new(|| format!("{PREFIX}{:08x}-", rand::random::<u32>()));

/// Whether a file of this name was being written by an earlier process.
pub fn is_abandoned(name: &str) -> bool {
    name.starts_with(PREFIX) && name.ends_with(SUFFIX) && !name.starts_with(OWN_PREFIX.as_str())
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Durability {
    Synced,
    Unsynced,
}

/// A file that has no name yet. Dropping it removes it.
#[derive(Debug)]
pub struct Staged {
    file: NamedTempFile,
    target: PathBuf,
    durability: Durability,
}

impl Staged {
    pub fn create(target: PathBuf, durability: Durability) -> io::Result<Self> {
        let folder = folder_of(&target);
        durability.create_folder(folder)?;
        // The umask decides, as for any file: other engines read these tables.
        let permissions = Permissions::from_mode(0o666);
        let file = tempfile::Builder::new()
            .prefix(OWN_PREFIX.as_str())
            .suffix(SUFFIX)
            .permissions(permissions)
            .tempfile_in(folder)?;
        Ok(Self { file, target, durability })
    }

    pub fn write_at(&self, mut offset: u64, payload: &PutPayload) -> io::Result<()> {
        for bytes in payload {
            self.file.as_file().write_all_at(bytes, offset)?;
            offset += bytes.len() as u64;
        }
        Ok(())
    }

    pub fn copy_from(&mut self, mut source: File) -> io::Result<()> {
        io::copy(&mut source, self.file.as_file_mut()).map(drop)
    }

    /// Gives the file its name. Without `overwrite`, exactly one of several rivals succeeds.
    pub fn publish(self, overwrite: bool) -> io::Result<Metadata> {
        if self.durability == Durability::Synced {
            self.file.as_file().sync_data()?;
        }
        let metadata = self.file.as_file().metadata()?;
        if overwrite {
            self.file.persist(&self.target)?;
        } else {
            fs::hard_link(self.file.path(), &self.target)?;
            drop(self.file);
        }
        self.durability.sync_folder(folder_of(&self.target))?;
        Ok(metadata)
    }
}

impl Durability {
    fn create_folder(self, folder: &Path) -> io::Result<()> {
        if folder.is_dir() {
            return Ok(());
        }
        let parent = folder_of(folder);
        self.create_folder(parent)?;
        match fs::create_dir(folder) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ => self.sync_folder(parent),
        }
    }

    fn sync_folder(self, folder: &Path) -> io::Result<()> {
        match self {
            Self::Synced => File::open(folder)?.sync_all(),
            Self::Unsynced => Ok(()),
        }
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("/"))
}
