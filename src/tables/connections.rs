//! `CREATE CONNECTION` and `DROP CONNECTION`. Neither contacts the address.

use std::collections::BTreeMap;
use std::sync::Arc;

use lakewire_catalog::{Connection, Setting};

use super::Tables;
use crate::error::{Error, Result, SqlState};
use crate::query::names;
use crate::sql::Name;
use crate::storage::{SMTP, check_connection, seal};

impl Tables<'_> {
    pub fn create_connection(
        &mut self,
        name: &Name,
        url: &str,
        options: BTreeMap<String, Setting>,
        or_replace: bool,
    ) -> Result<()> {
        check_connection(url, &options)?;
        let (id, name) = match self.find_connection(name)? {
            Some(existing) if or_replace => (existing.id, existing.name.clone()),
            Some(_) => {
                return Err(Error::new(SqlState::DUPLICATE_OBJECT, format!("connection \"{name}\" already exists")));
            }
            None => (self.transaction.new_id(), name.text.clone()),
        };
        // A database's connection is chosen by name, but any other by its address, which must leave no doubt.
        let is_rival = |other: &Connection| {
            let both_send_mail = other.url.starts_with(SMTP) && url.starts_with(SMTP);
            other.id != id && (both_send_mail || other.url.trim_end_matches('/') == url.trim_end_matches('/'))
        };
        if !url.starts_with("postgres")
            && let Some(rival) = self.catalog().connections().find(|other| is_rival(other))
        {
            let message = format!("connection \"{}\" is already for \"{}\"", rival.name, rival.url);
            return Err(Error::new(SqlState::DUPLICATE_OBJECT, message).hint("Replace or drop that connection."));
        }
        let mut connection = Connection { id, name, url: url.to_owned(), options };
        seal(&mut connection)?;
        self.transaction.put(connection);
        Ok(())
    }

    pub fn drop_connection(&mut self, name: &Name) -> Result<()> {
        let connection = self.find_connection(name)?.ok_or_else(|| {
            let error = Error::new(SqlState::UNDEFINED_OBJECT, format!("connection \"{name}\" does not exist"));
            names::suggest(error, &name.text, self.catalog().connections().map(|other| other.name.as_str()))
        })?;
        self.transaction.remove(connection.id);
        Ok(())
    }

    fn find_connection(&self, name: &Name) -> Result<Option<Arc<Connection>>> {
        let all = || self.catalog().connections();
        let found = names::position("connection", name, all().map(|connection| connection.name.as_str()))?;
        Ok(found.and_then(|index| all().nth(index)).cloned())
    }
}
