//! The password of the role `admin`. Only its SCRAM verifier is stored, so a generated one is shown just once.

use std::path::Path;

use lakewire_catalog::Secret;
use postgres_protocol::password::scram_sha_256;
use rand::distr::{Alphanumeric, SampleString};

use super::{ADMIN, print};
use crate::error::{Error, Result, SqlState};
use crate::lake::Home;
use crate::session::Warehouse;

pub const VARIABLE: &str = "LAKEWIRE_PASSWORD";

const GENERATED_LENGTH: usize = 24;

/// Makes sure that `admin` has a password: the environment's, else the stored one, else a new one.
pub async fn ensure(warehouse: &Warehouse) -> Result<()> {
    if let Some(password) = from_variable(VARIABLE) {
        return warehouse.set_admin_verifier(verifier(&password)).await;
    }
    if warehouse.password_verifier(ADMIN).is_none() {
        let password = generate();
        warehouse.set_admin_verifier(verifier(&password)).await?;
        show(&password);
    }
    Ok(())
}

/// It needs only the catalog, and so no access to the tables' storage.
pub fn reset(folder: &Path) -> Result<()> {
    if !folder.is_dir() {
        return Err(Error::new(SqlState::UNDEFINED_FILE, format!("warehouse \"{}\" does not exist", folder.display()))
            .hint("Name its folder with --warehouse."));
    }
    let password = generate();
    Home::open(folder)?.store.set_admin_verifier(&verifier(&password))?;
    show(&password);
    Ok(())
}

/// An empty variable counts as unset, since that is how compose files and CI systems pass on a missing one.
pub fn from_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|password| !password.is_empty())
}

fn generate() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), GENERATED_LENGTH)
}

fn verifier(password: &str) -> Secret {
    Secret(scram_sha_256(password.as_bytes()))
}

fn show(password: &str) {
    print::announce(&format!(
        "Password for {ADMIN}: {password}\nIt is not shown again. `lakewire reset-password` makes a new one.\n"
    ));
}
