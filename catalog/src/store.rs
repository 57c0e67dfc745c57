//! The SQLite file: its format, its migrations, and the objects in it.
//!
//! Every call blocks. A file of a newer format is refused before anything in it changes.

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rusqlite::{Connection, Transaction, params};

use crate::{ADMIN, Catalog, Error, Id, Result, Secret};

/// Entry `n` takes the file from format `n` to `n + 1`. Entries are only ever added.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
    include_str!("migrations/3.sql"),
    include_str!("migrations/4.sql"),
];

pub struct Store {
    connection: Mutex<Connection>,
}

/// Whether a write must survive a power cut. Either kind survives the death of the process.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Durability {
    Synced,
    Lazy,
}

impl Store {
    /// Opens or creates the file. The caller must be its only user.
    pub fn open(path: &Path) -> Result<Self> {
        let connection = Connection::open(path)?;
        let found: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        let supported = MIGRATIONS.len() as u32;
        if found > supported {
            return Err(Error::NewerFormat { found, supported });
        }
        connection.pragma_update_and_check(None, "journal_mode", "WAL", |_| Ok(()))?;
        connection.pragma_update(None, "foreign_keys", true)?;

        let store = Self { connection: Mutex::new(connection) };
        for (format, migration) in (1..=supported).zip(MIGRATIONS).skip(found as usize) {
            store.write(Durability::Synced, |transaction| {
                transaction.execute_batch(migration)?;
                Ok(transaction.pragma_update(None, "user_version", format)?)
            })?;
        }
        store.fail_interrupted_refreshes()?;
        Ok(store)
    }

    /// A random name that ties the warehouse's storage to this catalog.
    pub fn warehouse_id(&self) -> Result<String> {
        Ok(self.lock().query_row("SELECT id FROM warehouse", [], |row| row.get(0))?)
    }

    /// The address of the tables, unless they are beside the catalog.
    pub fn storage(&self) -> Result<Option<String>> {
        Ok(self.lock().query_row("SELECT storage FROM warehouse", [], |row| row.get(0))?)
    }

    pub fn set_storage(&self, address: &str) -> Result<()> {
        self.write(Durability::Synced, |transaction| {
            transaction.execute("UPDATE warehouse SET storage = ?1", [address])?;
            Ok(())
        })
    }

    /// An id above that of every object ever committed.
    pub fn next_id(&self) -> Result<Id> {
        Ok(self.lock().query_row("SELECT next_id FROM warehouse", [], |row| row.get(0))?)
    }

    pub fn catalog(&self) -> Result<Catalog> {
        let mut catalog = Catalog::default();
        for definition in self.select("SELECT definition FROM objects", |row| row.get::<_, String>(0))? {
            catalog.put(serde_json::from_str(&definition)?);
        }
        Ok(catalog)
    }

    /// For a warehouse that is not being served.
    pub fn set_admin_verifier(&self, verifier: &Secret) -> Result<()> {
        self.write(Durability::Synced, |transaction| {
            transaction.execute(
                "UPDATE objects SET definition = json_set(definition, '$.Role.verifier', ?2) WHERE id = ?1",
                params![ADMIN, verifier.0],
            )?;
            Ok(())
        })
    }

    pub(crate) fn select<T>(
        &self,
        sql: &str,
        read: impl FnMut(&rusqlite::Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let connection = self.lock();
        let mut statement = connection.prepare_cached(sql)?;
        let rows = statement.query_map([], read)?.collect::<rusqlite::Result<Vec<T>>>()?;
        Ok(rows)
    }

    pub(crate) fn write<T>(
        &self,
        durability: Durability,
        work: impl FnOnce(&Transaction<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut connection = self.lock();
        let level = if durability == Durability::Synced { "FULL" } else { "NORMAL" };
        connection.pragma_update(None, "synchronous", level)?;
        let transaction = connection.transaction()?;
        let result = work(&transaction)?;
        transaction.commit()?;
        Ok(result)
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Connection> {
        // A panic rolls its transaction back, so the connection is still sound.
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_format_is_refused_untouched() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("catalog.db");
        assert_eq!(Store::open(&path).unwrap().catalog().unwrap().schemas().count(), 4);
        Connection::open(&path).unwrap().pragma_update(None, "user_version", 999).unwrap();

        let before = std::fs::read(&path).unwrap();
        assert!(matches!(Store::open(&path), Err(Error::NewerFormat { found: 999, .. })));
        assert_eq!(std::fs::read(&path).unwrap(), before);
    }
}
