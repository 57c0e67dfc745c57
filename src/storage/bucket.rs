//! Folders in a cloud store, which has only objects whose names share a prefix.

use std::path::PathBuf;
use std::sync::Arc;

use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use sha2::{Digest, Sha256};

use super::address::{Address, Place, redact};
use super::cloud;
use super::listing::{Glob, Listed, Listing, is_hidden, matches_nothing, revision};
use super::location::Location;
use super::settings::Access;
use crate::error::{Error, Result, SqlState};

/// A folder that is opened with the credentials in the server's environment.
pub struct CloudFolder {
    pub location: Location,
    pub(super) address: Address,
}

impl CloudFolder {
    pub fn open(url: &str, use_machine_identity: bool) -> Result<Self> {
        let address = Self::parse(url)?;
        let store = cloud::open(&address, &Access::from_environment(address.provider, use_machine_identity)?)?;
        Ok(Self { location: Location::in_bucket(store, &address, address.path())?, address })
    }

    /// The one spelling of an address that has several.
    pub fn canonical(url: &str) -> Result<String> {
        let address = Self::parse(url)?;
        Ok(format!("{}/{}", address.canonical_origin(), address.path()))
    }

    fn parse(url: &str) -> Result<Address> {
        match Place::of(url)? {
            Place::Cloud(address) if address.sas.is_none() => Ok(address),
            _ => Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("invalid storage \"{}\"", redact(url)))
                .hint("Give an az://, abfss://, s3:// or gs:// address, and its credentials in the environment.")),
        }
    }
}

/// The files at the address, less those under `excluded`.
pub(super) async fn list(store: Arc<dyn ObjectStore>, address: &Address, excluded: Option<Path>) -> Result<Listing> {
    let (mut folder, mut glob, mut objects) = (address.path(), None, Vec::new());
    // A name with brackets in it is a glob only if nothing has that very name.
    if !address.key.contains('*') {
        if let Some(meta) = file_at(store.as_ref(), address).await? {
            let location = Location::in_bucket(store, address, folder.parent().unwrap_or_default())?;
            let files = vec![listed(address, &location.root, meta)];
            return Ok(Listing { location, files, is_folder: false, is_delta_table: false });
        }
        objects = objects_in(store.as_ref(), &folder).await?;
    }
    if objects.is_empty()
        && let Some((base, pattern)) = Glob::split(&address.key)
    {
        folder = Path::parse(base).map_err(Error::internal)?;
        glob = Some(Glob::new(pattern)?);
        objects = objects_in(store.as_ref(), &folder).await?;
    }

    let log = folder.clone().join("_delta_log");
    let is_delta_table = glob.is_none() && objects.iter().any(|meta| meta.location.prefix_matches(&log));
    objects.retain(|meta| excluded.as_ref().is_none_or(|excluded| !meta.location.prefix_matches(excluded)));
    let mut files: Vec<Listed> = objects.into_iter().map(|meta| listed(address, &folder, meta)).collect();
    files.retain(|file| {
        let relative = std::path::Path::new(&file.relative);
        !relative.ancestors().any(is_hidden) && glob.as_ref().is_none_or(|glob| glob.matcher.is_match(relative))
    });
    if files.is_empty() {
        return Err(matches_nothing(&format!("{}/{}", address.origin, address.key))
            .hint("In a cloud store, upper and lower case differ, and an empty file counts as none."));
    }
    files.sort_by(|one, other| one.relative.split('/').cmp(other.relative.split('/')));
    Ok(Listing { location: Location::in_bucket(store, address, folder)?, files, is_folder: true, is_delta_table })
}

async fn file_at(store: &dyn ObjectStore, address: &Address) -> Result<Option<ObjectMeta>> {
    if address.key.is_empty() || address.key.ends_with('/') {
        return Ok(None);
    }
    match store.head(&address.path()).await {
        Ok(meta) => Ok((meta.size > 0).then_some(meta)),
        // Rights to all in a folder need not cover its bare name. If none were given, the listing will say so.
        Err(object_store::Error::NotFound { .. } | object_store::Error::PermissionDenied { .. }) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Many tools make an empty object to stand for a folder, and it cannot be told from an empty file.
async fn objects_in(store: &dyn ObjectStore, folder: &Path) -> Result<Vec<ObjectMeta>> {
    let mut objects: Vec<ObjectMeta> = store.list(Some(folder)).try_collect().await?;
    objects.retain(|meta| meta.size > 0);
    Ok(objects)
}

fn listed(address: &Address, folder: &Path, meta: ObjectMeta) -> Listed {
    let parts = meta.location.prefix_match(folder).into_iter().flatten();
    let relative: PathBuf = parts.map(|part| part.as_ref().to_owned()).collect();
    // Azure quotes a tag in a header, but not in a listing.
    let tag = meta.e_tag.as_ref().map(|tag| revision(Sha256::new_with_prefix(tag.trim_matches('"'))));
    let (name, time) = (format!("{}/{}", address.origin, meta.location), meta.last_modified.timestamp_micros());
    Listed::new(meta, &relative, name, tag.unwrap_or(time))
}
