//! Another PostgreSQL database, as a source of rows and as a place to put them.
//!
//! An `endpoint` says where it is, and a `link` is one transaction there. Dropping a link rolls that back and stops
//! its statement, so a cancel or an error here leaves nothing running.

pub mod encryption;
mod endpoint;
mod link;
mod read;
mod write;

use postgres_protocol::escape::escape_identifier;

pub use self::endpoint::Endpoint;
pub use self::read::open;
pub use self::write::{Writer, copy_data};
use crate::sql::TableName;

/// Always in quotes, since each version of PostgreSQL reserves other words.
fn quoted(table: &TableName) -> String {
    let name = escape_identifier(&table.name.text);
    match &table.schema {
        Some(schema) => format!("{}.{name}", escape_identifier(&schema.text)),
        None => name,
    }
}
