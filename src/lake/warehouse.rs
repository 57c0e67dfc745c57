//! The warehouse's folder on disk.
//!
//! ```text
//! lock                  held by the one process that owns the warehouse; holds its pid
//! catalog.db
//! encryption.key        for the options of connections, unless the environment has one
//! tables/.owner         the id of the catalog that these tables belong to
//! tables/<name>-<id>/   a Delta table
//! scratch/              temporary tables, spilled rows and downloads
//! ```
//!
//! With `--storage`, what `tables/` would hold is in a `cloud` folder instead.
//! Nothing is ever removed from a folder that cannot be shown to be this catalog's.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lakewire_catalog::{Catalog, Id, Storage, Store};
use tokio::task::spawn_blocking;

use super::cloud::StorageChoice;
use super::log::LOG_FOLDER;
use crate::error::{Error, Result, SqlState};
use crate::storage::{CloudFolder, Location, keep_key_in};

const LOCK: &str = "lock";
const CATALOG: &str = "catalog.db";
const TABLES: &str = "tables";
const SCRATCH: &str = "scratch";
pub(super) const OWNER: &str = ".owner";

pub(super) struct Warehouse {
    pub home: Home,
    /// Set if the tables are not in `home`.
    pub cloud: Option<CloudFolder>,
    pub tables: Location,
    pub scratch: Location,
    pub scratch_dir: PathBuf,
    /// Above every id in the catalog and in a folder's name.
    pub first_free_id: Id,
    /// The table folders that were there at the start.
    found: Vec<String>,
}

/// The folder and its catalog, held against other processes.
pub struct Home {
    pub store: Arc<Store>,
    root: PathBuf,
    _lock: File,
}

impl Home {
    /// Creates the warehouse if need be. It blocks, and leaves the tables alone.
    pub fn open(path: &Path) -> Result<Self> {
        Self::claim(path).map_err(|error| not_opened(path, error))
    }

    fn claim(path: &Path) -> Result<Self> {
        let root = std::path::absolute(path)?;
        if !root.join(CATALOG).try_exists()? {
            adopt(&root)?;
        }
        let lock = lock(&root.join(LOCK))?;
        // SQLite gives its other files the permissions of this one.
        open_private(&root.join(CATALOG))?;
        let store = Store::open(&root.join(CATALOG))?;
        check_owner(&root, &store.warehouse_id()?)?;
        keep_key_in(&root)?;
        Ok(Self { store: Arc::new(store), root, _lock: lock })
    }
}

impl Warehouse {
    pub async fn open(path: &Path, storage: &StorageChoice) -> Result<Self> {
        let owned = path.to_owned();
        let home = spawn_blocking(move || Home::open(&owned)).await??;
        Self::survey(home, storage).await.map_err(|error| not_opened(path, error))
    }

    async fn survey(home: Home, storage: &StorageChoice) -> Result<Self> {
        let local = Location::local(&home.root.join(TABLES))?;
        let cloud = storage.attach(&home.store, &local).await?;
        let tables = cloud.as_ref().map_or(local, |cloud| cloud.location.clone());

        let next_id = home.store.next_id()?;
        let (mut found, mut first_free_id) = (Vec::new(), next_id);
        for name in tables.folders().await? {
            let Some(id) = name.rsplit_once('-').and_then(|(_, id)| id.parse::<Id>().ok()) else { continue };
            // The catalog hears of a table before its log is begun, so it must have been put back from a backup.
            let folder = tables.child(&name);
            if id >= next_id && folder.folders().await?.iter().any(|inner| inner == LOG_FOLDER) {
                return Err(refusal(format!("the table in \"{}\" is newer than the catalog", folder.display()))
                    .hint("Put back the catalog that made it, or move that folder out of the warehouse."));
            }
            first_free_id = first_free_id.max(id.saturating_add(1));
            found.push(name);
        }

        let scratch_dir = home.root.join(SCRATCH);
        if scratch_dir.try_exists()? {
            tokio::fs::remove_dir_all(&scratch_dir).await?;
        }
        create_private(&scratch_dir)?;
        Ok(Self { home, cloud, tables, scratch: Location::scratch(&scratch_dir)?, scratch_dir, first_free_id, found })
    }

    /// The folders, found at the start, of tables that were dropped or never committed.
    pub fn leftovers(&self, catalog: &Catalog) -> Vec<Location> {
        let in_use: HashSet<&String> = catalog
            .relations()
            .filter_map(|relation| match &relation.as_table()?.storage {
                Storage::Owned { folder } => Some(folder),
                Storage::External { .. } | Storage::Temporary => None,
            })
            .collect();
        self.found.iter().filter(|name| !in_use.contains(name)).map(|name| self.tables.child(name)).collect()
    }
}

/// The id makes it unique; the name is only there for people who browse the folder.
pub(super) fn folder_name(table: &str, id: Id) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' };
    let name: String = table.chars().take(64).map(plain).collect();
    // Spark hides what starts with an underscore.
    match name.trim_matches('_') {
        "" => format!("table-{id}"),
        name => format!("{name}-{id}"),
    }
}

/// Makes a folder without a catalog ready to be a warehouse, unless clean-up could then harm what is in it.
fn adopt(root: &Path) -> Result<()> {
    check_unused(root, TABLES)?;
    check_unused(root, SCRATCH)?;
    if fs::read_to_string(root.join(LOCK)).is_ok_and(|text| !text.is_empty() && text.trim().parse::<u32>().is_err()) {
        return Err(refusal(format!("it is not a warehouse, and it holds a file \"{LOCK}\""))
            .hint("Give --warehouse a new or empty folder."));
    }
    create_private(root)?;
    // A folder that holds other things keeps its permissions; what we put in it is private all the same.
    if names_in(root)?.is_empty()
        && let Err(error) = fs::set_permissions(root, Permissions::from_mode(0o700))
    {
        tracing::warn!(%error, "could not make the warehouse folder private");
    }
    Ok(())
}

fn check_unused(root: &Path, folder: &str) -> Result<()> {
    if names_in(&root.join(folder))?.is_empty() {
        return Ok(());
    }
    Err(refusal(format!("it is not a warehouse, and its folder \"{folder}\" is not empty"))
        .hint(format!("Give --warehouse a new or empty folder, or put the warehouse's \"{CATALOG}\" back.")))
}

/// The system releases the lock when the process ends, however it ends.
fn lock(path: &Path) -> Result<File> {
    let mut file = open_private(path)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::Error(error)) => return Err(error.into()),
        Err(TryLockError::WouldBlock) => {
            let owner = match fs::read_to_string(path)?.trim() {
                "" => "another process".to_owned(),
                pid => format!("process {pid}"),
            };
            return Err(Error::new(SqlState::OBJECT_IN_USE, format!("it is in use by {owner}"))
                .hint("Stop that process, or send it the SQL with \"lakewire run --url\"."));
        }
    }
    file.set_len(0)?;
    writeln!(file, "{}", std::process::id())?;
    Ok(file)
}

/// Marks a new warehouse's tables as the catalog's, or checks that they are.
fn check_owner(root: &Path, warehouse_id: &str) -> Result<()> {
    let tables = root.join(TABLES);
    let marker = tables.join(OWNER);
    let owner = match fs::read_to_string(&marker) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        other => other?,
    };
    if owner.trim() == warehouse_id {
        return Ok(());
    }
    if !owner.is_empty() || names_in(&tables)?.iter().any(|name| name != OWNER) {
        return Err(refusal(format!("its folder \"{TABLES}\" does not belong to its catalog"))
            .detail(format!("The file \"{TABLES}/{OWNER}\" should hold \"{warehouse_id}\"."))
            .hint("Put back the catalog that made these tables, or give --warehouse a new folder."));
    }
    check_unused(root, SCRATCH)?;
    create_private(&tables)?;
    let mut file = open_private(&marker)?;
    writeln!(file, "{warehouse_id}")?;
    file.sync_all()?;
    for folder in [tables.as_path(), root] {
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}

fn not_opened(path: &Path, error: Error) -> Error {
    error.within(format_args!("could not open warehouse \"{}\"", path.display()))
}

pub(super) fn refusal(reason: String) -> Error {
    Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, reason)
}

fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn open_private(file: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(file)
}

/// A missing folder holds nothing.
fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    match fs::read_dir(folder) {
        Ok(entries) => entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect(),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}
