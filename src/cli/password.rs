//! The password of the role `admin`. Only its SCRAM verifier is stored, so a generated one is shown just once.

use std::path::Path;

use lakewire_catalog::Store;
use postgres_protocol::password::scram_sha_256;
use rand::distr::{Alphanumeric, SampleString};

use super::{ADMIN, print};
use crate::error::{Error, Result, SqlState};
use crate::lake::Home;

pub const VARIABLE: &str = "LAKEWIRE_PASSWORD";

const GENERATED_LENGTH: usize = 24;

/// Makes sure that `admin` has a password: the environment's, else the stored one, else a new one.
pub fn ensure(store: &Store) -> Result<()> {
    match from_variable(VARIABLE) {
        Some(password) => set(store, &password),
        None if store.password_verifier(ADMIN)?.is_some() => Ok(()),
        None => generate(store),
    }
}

/// It needs only the catalog, and so no access to the tables' storage.
pub fn reset(folder: &Path) -> Result<()> {
    if !folder.is_dir() {
        return Err(Error::new(SqlState::UNDEFINED_FILE, format!("warehouse \"{}\" does not exist", folder.display()))
            .hint("Name its folder with --warehouse."));
    }
    let home = Home::open(folder)?;
    generate(&home.store)
}

/// An empty variable counts as unset, since that is how compose files and CI systems pass on a missing one.
pub fn from_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|password| !password.is_empty())
}

fn generate(store: &Store) -> Result<()> {
    let password = Alphanumeric.sample_string(&mut rand::rng(), GENERATED_LENGTH);
    set(store, &password)?;
    print::announce(&format!(
        "Password for {ADMIN}: {password}\nIt is not shown again. `lakewire reset-password` makes a new one.\n"
    ));
    Ok(())
}

fn set(store: &Store, password: &str) -> Result<()> {
    Ok(store.set_password_verifier(ADMIN, &scram_sha_256(password.as_bytes()))?)
}
