//! Encrypts the options of connections with AES-256-GCM, so that the catalog and its copies hold no secret.
//!
//! The key is in the environment, or else in a private file beside the catalog that is made when first needed.
//! A process has one warehouse, and so one key.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs};

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use lakewire_catalog::{Connection, Setting};
use tempfile::NamedTempFile;

use crate::error::{Error, Result, SqlState};

const VARIABLE: &str = "LAKEWIRE_ENCRYPTION_KEY";
const FILE: &str = "encryption.key";

static FOLDER: OnceLock<PathBuf> = OnceLock::new();
static KEY: OnceLock<Key> = OnceLock::new();

type Key = [u8; 32];

/// Names the warehouse's folder, and fails if the variable holds no key.
pub fn keep_key_in(folder: &Path) -> Result<()> {
    FOLDER.get_or_init(|| folder.to_owned());
    if let Some(text) = env::var_os(VARIABLE).filter(|text| !text.is_empty()) {
        let key = parse(&text.to_string_lossy(), VARIABLE)?;
        KEY.get_or_init(|| key);
    }
    Ok(())
}

/// Each value is bound to its option and its address, so it cannot be moved to a connection that leads elsewhere.
pub fn seal(connection: &mut Connection) -> Result<()> {
    for (option, setting) in &mut connection.options {
        let Setting::Text(text) = setting else { continue };
        let key = stored_key()?.map_or_else(new_key, Ok)?;
        let mut bytes = text.as_bytes().to_vec();
        let nonce = RandomizedNonceKey::new(&AES_256_GCM, &key)
            .and_then(|key| key.seal_in_place_append_tag(purpose(&connection.url, option), &mut bytes))
            .map_err(|_| Error::internal("could not encrypt an option"))?;
        let nonce: &[u8; NONCE_LEN] = nonce.as_ref();
        *setting = Setting::Sealed(hex::encode([nonce.as_slice(), bytes.as_slice()].concat()));
    }
    Ok(())
}

pub(super) fn unseal(connection: &Connection, option: &str, sealed: &str) -> Result<String> {
    let open = |key: Key| {
        let mut bytes = hex::decode(sealed).ok()?;
        let (nonce, rest) = bytes.split_at_mut_checked(NONCE_LEN)?;
        let nonce = Nonce::try_assume_unique_for_key(nonce).ok()?;
        let key = RandomizedNonceKey::new(&AES_256_GCM, &key).ok()?;
        String::from_utf8(key.open_in_place(nonce, purpose(&connection.url, option), rest).ok()?.to_vec()).ok()
    };
    stored_key()?.and_then(open).ok_or_else(|| {
        let message = format!("the options of connection \"{}\" cannot be decrypted", connection.name);
        Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message).hint(format!(
            "Start with the {VARIABLE} or the file {FILE} that it was made under, or create the connection again."
        ))
    })
}

fn purpose(url: &str, option: &str) -> Aad<String> {
    Aad::from(format!("{url}\0{option}"))
}

fn folder() -> Result<&'static PathBuf> {
    FOLDER.get().ok_or_else(|| Error::internal("no warehouse is open"))
}

fn stored_key() -> Result<Option<Key>> {
    if let Some(key) = KEY.get() {
        return Ok(Some(*key));
    }
    let key = match fs::read_to_string(folder()?.join(FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        text => parse(&text?, FILE)?,
    };
    Ok(Some(*KEY.get_or_init(|| key)))
}

/// It is on disk before anything is sealed with it. Of two that are made at once, the first stays.
fn new_key() -> Result<Key> {
    let folder = folder()?;
    // A temporary file is private from the start.
    let mut file = NamedTempFile::new_in(folder)?;
    writeln!(file, "{}", hex::encode(rand::random::<Key>()))?;
    file.as_file().sync_all()?;
    if let Err(failure) = file.persist_noclobber(folder.join(FILE))
        && failure.error.kind() != ErrorKind::AlreadyExists
    {
        return Err(failure.error.into());
    }
    fs::File::open(folder)?.sync_all()?;
    stored_key()?.ok_or_else(|| Error::internal("the new key has gone"))
}

fn parse(text: &str, place: &str) -> Result<Key> {
    let mut key = Key::default();
    hex::decode_to_slice(text.trim(), &mut key).map_err(|_| {
        Error::new(SqlState::CONFIG_FILE_ERROR, format!("{place} must hold 64 hexadecimal digits"))
            .hint("`openssl rand -hex 32` makes a new key.")
    })?;
    Ok(key)
}
