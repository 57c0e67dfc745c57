//! The tables of `pg_catalog`, with the columns that PostgreSQL 15 gives them.

mod absent;
mod constraints;
pub mod procedures;
mod relations;
mod roles;
pub mod server;
pub mod types;

use super::objects::Oid;
use super::table::SystemTable;

/// The OIDs of the tables that other tables' rows refer to.
pub const PG_CLASS: Oid = 1259;
pub const PG_NAMESPACE: Oid = 2615;
const PG_CONSTRAINT: Oid = 2606;
const PG_REWRITE: Oid = 2618;

/// The access methods of tables and of indexes.
const TABLE_METHOD: Oid = 2;
const INDEX_METHOD: Oid = 403;

pub fn tables() -> Vec<SystemTable> {
    let parts = [
        relations::tables,
        constraints::tables,
        types::tables,
        procedures::tables,
        roles::tables,
        server::tables,
        absent::tables,
    ];
    parts.into_iter().flat_map(|tables| tables()).collect()
}
