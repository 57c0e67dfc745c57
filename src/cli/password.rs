//! The password of the role `admin`. Only its SCRAM verifier is stored, so a generated one is shown just once.

use std::path::PathBuf;

use postgres_protocol::password::scram_sha_256;
use rand::distr::{Alphanumeric, SampleString};
use tokio::runtime::Handle;

use super::{ADMIN, open_warehouse, print};
use crate::error::{Error, Result, SqlState};
use crate::session::{Config, Warehouse};

pub const VARIABLE: &str = "LAKEWIRE_PASSWORD";

const GENERATED_LENGTH: usize = 24;

/// Makes sure that `admin` has a password: the environment's, else the stored one, else a new one.
pub fn ensure(warehouse: &Warehouse) -> Result<()> {
    match from_variable(VARIABLE) {
        Some(password) => set(warehouse, &password),
        None if warehouse.store().password_verifier(ADMIN)?.is_some() => Ok(()),
        None => generate(warehouse),
    }
}

pub async fn reset(folder: PathBuf, queries: &Handle) -> Result<()> {
    if !folder.is_dir() {
        return Err(Error::new(SqlState::UNDEFINED_FILE, format!("warehouse \"{}\" does not exist", folder.display()))
            .hint("Name its folder with --warehouse."));
    }
    let warehouse =
        open_warehouse(Config { warehouse: folder, files: ".".into(), memory_limit: None }, queries).await?;
    let result = generate(&warehouse);
    warehouse.close().await;
    result
}

/// An empty variable counts as unset, since that is how compose files and CI systems pass on a missing one.
pub fn from_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|password| !password.is_empty())
}

fn generate(warehouse: &Warehouse) -> Result<()> {
    let password = Alphanumeric.sample_string(&mut rand::rng(), GENERATED_LENGTH);
    set(warehouse, &password)?;
    print::announce(&format!(
        "Password for {ADMIN}: {password}\nIt is not shown again. `lakewire reset-password` makes a new one.\n"
    ));
    Ok(())
}

fn set(warehouse: &Warehouse, password: &str) -> Result<()> {
    Ok(warehouse.store().set_password_verifier(ADMIN, &scram_sha_256(password.as_bytes()))?)
}
