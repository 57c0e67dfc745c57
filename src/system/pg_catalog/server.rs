//! The server itself: its one database, its settings, its sessions and its keywords.

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::Int32;

use super::{INDEX_METHOD, TABLE_METHOD};
use crate::error::Result;
use crate::sql::{DATABASE, RESERVED};
use crate::system::Listing;
use crate::system::objects::{OWNER, Oid};
use crate::system::table::{Context, SystemTable};
use crate::types::{CHAR, OID, TEXT};

pub const DATABASE_OID: Oid = 5;
/// PostgreSQL's number for UTF8.
pub const ENCODING: i32 = 6;
const TABLESPACE: Oid = 1663;

pub fn tables() -> Vec<SystemTable> {
    vec![
        SystemTable::new("pg_database", database).numbered(1262).constant(),
        SystemTable::new("pg_tablespace", tablespace).numbered(1213).constant(),
        SystemTable::new("pg_am", access_methods).numbered(2601).constant(),
        SystemTable::new("pg_language", language).numbered(2612).constant(),
        SystemTable::new("pg_get_keywords", keywords).constant(),
        SystemTable::new("pg_settings", settings).live(),
        SystemTable::new("pg_cursors", cursors).live(),
        SystemTable::new("pg_stat_activity", activity).live(),
    ]
}

fn database(_: &Context) -> Result<RecordBatch> {
    Listing::of(&[DATABASE])
        .column("oid", OID, |_| DATABASE_OID)
        .column("datname", TEXT, |name| *name)
        .column("datdba", OID, |_| OWNER)
        .column("encoding", Int32, |_| ENCODING)
        .fixed(
            "datlocprovider char = c, datistemplate bool = f, datallowconn bool = t, datconnlimit int4 = -1,
             datfrozenxid oid = 0, datminmxid oid = 0",
        )
        .column("dattablespace", OID, |_| TABLESPACE)
        .fixed("datcollate text = C, datctype text = C.UTF-8, daticulocale text, datcollversion text, datacl _text")
        .finish()
}

fn tablespace(_: &Context) -> Result<RecordBatch> {
    Listing::of(&[TABLESPACE])
        .column("oid", OID, |oid| *oid)
        .fixed("spcname name = pg_default")
        .column("spcowner", OID, |_| OWNER)
        .fixed("spcacl _text, spcoptions _text")
        .finish()
}

/// Clients take any other names for an extension's, and write them into the DDL that they generate.
fn access_methods(_: &Context) -> Result<RecordBatch> {
    Listing::of(&[(TABLE_METHOD, "heap", "t"), (INDEX_METHOD, "btree", "i")])
        .column("oid", OID, |method| method.0)
        .column("amname", TEXT, |method| method.1)
        .fixed("amhandler regproc")
        .column("amtype", CHAR, |method| method.2)
        .finish()
}

fn language(_: &Context) -> Result<RecordBatch> {
    Listing::of(&[OWNER])
        .fixed("oid oid = 12, lanname name = internal")
        .column("lanowner", OID, |owner| *owner)
        .fixed(
            "lanispl bool = f, lanpltrusted bool = f, lanplcallfoid oid = 0, laninline oid = 0, lanvalidator oid = 0,
             lanacl _text",
        )
        .finish()
}

fn keywords(_: &Context) -> Result<RecordBatch> {
    Listing::of(RESERVED)
        .column("word", TEXT, |word| *word)
        .fixed("catcode char = R, barelabel bool = f, catdesc text = reserved, baredesc text = requires AS")
        .finish()
}

fn settings(context: &Context) -> Result<RecordBatch> {
    Listing::of(&context.environment.map(|environment| environment.client.settings()).unwrap_or_default())
        .column("name", TEXT, |(name, _)| *name)
        .column("setting", TEXT, |(_, value)| value)
        .fixed(
            "unit text, category text, short_desc text, extra_desc text, context text = user, vartype text = string,
             source text, min_val text, max_val text, enumvals _text, boot_val text, reset_val text, sourcefile text,
             sourceline int4, pending_restart bool = f",
        )
        .finish()
}

fn cursors(context: &Context) -> Result<RecordBatch> {
    Listing::of(&context.environment.map(|environment| environment.client.cursors()).unwrap_or_default())
        .column("name", TEXT, |name| name)
        .fixed("statement text, is_holdable bool, is_binary bool = f, is_scrollable bool = f")
        .fixed("creation_time timestamptz")
        .finish()
}

/// A role sees the sessions of the roles whose rights it has.
fn activity(context: &Context) -> Result<RecordBatch> {
    let rights = context.objects.rights();
    let mut sessions = context.environment.map(|environment| environment.client.activity()).unwrap_or_default();
    sessions.retain(|session| rights.includes(session.role));
    Listing::of(&sessions)
        .column("datid", OID, |_| DATABASE_OID)
        .column("datname", TEXT, |_| DATABASE)
        .column("pid", Int32, |session| session.pid)
        .fixed("leader_pid int4")
        .column("usesysid", OID, |session| session.role)
        .column("usename", TEXT, |session| &session.user)
        .column("application_name", TEXT, |session| &session.application_name)
        .column("client_addr", TEXT, |session| session.client_address.map(|address| address.ip().to_string()))
        .fixed("client_hostname text")
        .column("client_port", Int32, |session| session.client_address.map(|address| i32::from(address.port())))
        .timestamp("backend_start", |session| Some(session.backend_start.timestamp_micros()))
        .timestamp("xact_start", |session| Some(session.transaction_start?.timestamp_micros()))
        .timestamp("query_start", |session| Some(session.query_start?.timestamp_micros()))
        .fixed("state_change timestamptz, wait_event_type text, wait_event text")
        .column("state", TEXT, |session| session.state)
        .fixed("backend_xid oid, backend_xmin oid, query_id int8")
        .column("query", TEXT, |session| &session.query)
        .fixed("backend_type text = client backend")
        .finish()
}
