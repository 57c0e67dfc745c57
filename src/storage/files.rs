//! Sends each path that SQL names to the local disk, a cloud store or the web, with the credentials that fit it.

use std::path::Path;
use std::sync::Arc;

use lakewire_catalog::Catalog;
use object_store::ObjectStore;
use object_store::path::Path as ObjectPath;
use quick_cache::sync::Cache;

use super::address::{Address, Place, holds_secret, redact};
use super::bucket::{self, CloudFolder};
use super::cloud;
use super::disk::Disk;
use super::listing::Listing;
use super::location::Location;
use super::settings::Access;
use super::web::Web;
use crate::error::{Error, Result, SqlState};

const OPEN_BUCKETS: usize = 256;

/// A bucket's origin, the SAS in its address, and its settings.
type BucketKey = (String, Option<String>, Access);

#[derive(Clone)]
pub struct Files {
    shared: Arc<Shared>,
    catalog: Catalog,
}

struct Shared {
    disk: Disk,
    web: Web,
    /// They are kept for their sockets and tokens.
    buckets: Cache<BucketKey, Arc<dyn ObjectStore>>,
    /// The warehouse's own cloud folder, which is no more reachable as files than its local one.
    storage: Option<Address>,
}

impl Files {
    pub fn new(root: &Path, warehouse: &Path, storage: Option<&CloudFolder>, scratch: &Path) -> Result<Self> {
        let shared = Shared {
            disk: Disk::new(root, warehouse)?,
            web: Web::new(scratch.to_owned()),
            buckets: Cache::new(OPEN_BUCKETS),
            storage: storage.map(|folder| folder.address.clone()),
        };
        Ok(Self { shared: Arc::new(shared), catalog: Catalog::default() })
    }

    pub fn with_connections(&self, catalog: &Catalog) -> Self {
        Self { shared: self.shared.clone(), catalog: catalog.clone() }
    }

    /// The files that `path` means: one file, those in a folder, or those that match a glob.
    pub async fn list(&self, path: &str) -> Result<Listing> {
        match Place::of(path)? {
            Place::Local => {
                let (disk, path) = (self.shared.disk.clone(), path.to_owned());
                tokio::task::spawn_blocking(move || disk.list(&path)).await?
            }
            Place::Web(url) => {
                let access = Access::for_web(&self.catalog, &url)?;
                self.shared.web.list(&url, &access).await
            }
            Place::Cloud(address) => {
                let store = self.bucket(&address)?;
                let storage = self.shared.storage.as_ref().filter(|storage| storage.shares_bucket(&address));
                bucket::list(store, &address, storage.map(Address::path)).await
            }
        }
    }

    /// The folder at `path`, which need not exist.
    pub fn location(&self, path: &str) -> Result<Location> {
        match Place::of(path)? {
            Place::Local => self.shared.disk.location(path),
            Place::Web(_) => Err(Error::unsupported("a Delta table at a web address")
                .hint("Give the az://, abfss://, s3:// or gs:// address of its folder.")),
            // A table's address is kept in the catalog, and shown.
            Place::Cloud(address) if address.sas.is_some() => Err(holds_secret(path)),
            Place::Cloud(address) => Location::in_bucket(self.bucket(&address)?, &address, address.path()),
        }
    }

    /// Whether `path` would be opened with the same credentials as when it gave `location`.
    pub fn still_opens(&self, path: &str, location: &Location) -> bool {
        location.is_local() || self.location(path).is_ok_and(|now| Arc::ptr_eq(&now.store, &location.store))
    }

    /// Where to write the one file `path`: its folder, and its name in that folder's store.
    pub fn create(&self, path: &str) -> Result<(Location, ObjectPath)> {
        let target = match Place::of(path)? {
            Place::Local => self.shared.disk.create(path)?,
            Place::Web(_) => return Err(Error::unsupported("writing to a web address")),
            Place::Cloud(address) => {
                let file = address.path();
                let folder = Location::in_bucket(self.bucket(&address)?, &address, file.parent().unwrap_or_default())?;
                (!file.is_root()).then_some((folder, file))
            }
        };
        target.filter(|_| !path.ends_with('/')).ok_or_else(|| {
            Error::new(SqlState::WRONG_OBJECT_TYPE, format!("\"{}\" is a folder", redact(path)))
                .hint("Add the name of the file to write.")
        })
    }

    fn bucket(&self, address: &Address) -> Result<Arc<dyn ObjectStore>> {
        if self.shared.storage.as_ref().is_some_and(|storage| storage.contains(address)) {
            let message = format!("permission denied for path \"{}/{}\"", address.origin, address.key);
            return Err(Error::new(SqlState::INSUFFICIENT_PRIVILEGE, message)
                .detail("The warehouse's storage cannot be read or written as files."));
        }
        let key = (address.origin.clone(), address.sas.clone(), Access::for_store(&self.catalog, address)?);
        self.shared.buckets.get_or_insert_with(&key, || cloud::open(address, &key.2))
    }
}
