//! Ties a warehouse to the cloud folder that holds its tables.
//!
//! The catalog remembers the folder, and the folder's marker names the catalog. Clean-up trusts that, so a folder
//! is taken only while it is empty, and a start is refused if the two ever disagree.

use lakewire_catalog::Store;
use object_store::path::Path;
use object_store::{ObjectStoreExt, PutMode};

use super::warehouse::{OWNER, refusal};
use crate::error::Result;
use crate::storage::{CloudFolder, Location};

/// What the command line says about where the tables are.
pub struct StorageChoice {
    /// `None` leaves them where they are.
    pub url: Option<String>,
    pub use_machine_identity: bool,
}

impl StorageChoice {
    /// `None` if the tables are in `local`.
    pub(super) async fn attach(&self, store: &Store, local: &Location) -> Result<Option<CloudFolder>> {
        let (remembered, given) = (store.storage()?, self.url.as_deref().map(CloudFolder::canonical).transpose()?);
        let Some(url) = given.as_ref().or(remembered.as_ref()) else { return Ok(None) };
        let elsewhere = match &remembered {
            Some(remembered) => (remembered != url).then(|| remembered.clone()),
            None => (!local.folders().await?.is_empty()).then(|| local.display()),
        };
        if let Some(place) = elsewhere {
            return Err(refusal(format!("its tables are in \"{place}\", and cannot move to \"{url}\""))
                .hint("Leave out --storage, or give --warehouse a new folder."));
        }

        let folder = CloudFolder::open(url, self.use_machine_identity)?;
        let id = store.warehouse_id()?;
        if remembered.is_none() {
            mark_if_empty(&folder.location, &id).await?;
        }
        if owner(&folder.location).await?.as_ref() != Some(&id) {
            let (reason, hint) = match remembered {
                Some(_) => ("does not belong to its catalog", "Check the storage's account and endpoint."),
                None => ("is not empty", "Give --storage a new folder, or --warehouse the one that it belongs to."),
            };
            return Err(refusal(format!("the storage \"{url}\" {reason}"))
                .detail(format!("Its file \"{OWNER}\" does not hold this warehouse's id, \"{id}\"."))
                .hint(hint));
        }
        if remembered.is_none() {
            store.set_storage(url)?;
        }
        Ok(Some(folder))
    }
}

/// Of two warehouses that start at once, one wins. Being conditional, the write also tests that the store can commit.
async fn mark_if_empty(folder: &Location, id: &str) -> Result<()> {
    let listing = folder.store.list_with_delimiter(Some(&folder.root)).await?;
    if !listing.common_prefixes.is_empty() || listing.objects.iter().any(|meta| meta.size > 0) {
        return Ok(());
    }
    match folder.store.put_opts(&marker(folder), format!("{id}\n").into(), PutMode::Create.into()).await {
        Ok(_) | Err(object_store::Error::AlreadyExists { .. }) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

async fn owner(folder: &Location) -> Result<Option<String>> {
    let found = match folder.store.get(&marker(folder)).await {
        Err(object_store::Error::NotFound { .. }) => return Ok(None),
        found => found?,
    };
    Ok(Some(String::from_utf8_lossy(&found.bytes().await?).trim().to_owned()))
}

fn marker(folder: &Location) -> Path {
    folder.root.clone().join(OWNER)
}
