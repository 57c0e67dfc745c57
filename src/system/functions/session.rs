//! The session's settings and search path, and what it can do to other sessions.

use postgres_types::Type;

use super::{Entry, text};
use crate::error::{Error, Result, SqlState};
use crate::system::datum::Datum;
use crate::system::inspector::Inspector;
use crate::system::objects::PG_TEMP;
use crate::system::pg_catalog::server::ENCODING;

pub const FUNCTIONS: &[Entry] = &[
    ("pg_backend_pid", "-", Type::INT4, |inspector, _| Ok(inspector.environment.client.pid().into())),
    ("session_user", "-", Type::TEXT, |inspector, _| setting(inspector, "session_authorization")),
    ("current_setting", "t tb", Type::TEXT, |inspector, args| match setting(inspector, text(&args[0])) {
        Err(_) if args.get(1).is_some_and(Datum::is_true) => Ok(Datum::Null),
        value => value,
    }),
    ("current_schemas", "b", Type::TEXT_ARRAY, |inspector, args| Ok(inspector.path(args[0].is_true()).into())),
    ("pg_my_temp_schema", "-", Type::OID, |inspector, _| {
        let exists = inspector.objects.namespaces.iter().any(|namespace| namespace.oid == PG_TEMP.0);
        Ok(Datum::from(if exists { PG_TEMP.0 } else { 0 }))
    }),
    // A session sees no other's temporary tables.
    ("pg_is_other_temp_schema", "i", Type::BOOL, |_, _| Ok(false.into())),
    ("pg_is_in_recovery", "-", Type::BOOL, |_, _| Ok(false.into())),
    ("pg_client_encoding getdatabaseencoding", "-", Type::TEXT, |_, _| Ok("UTF8".into())),
    ("pg_encoding_to_char", "i", Type::TEXT, |_, args| {
        Ok(Datum::from(if args[0] == Datum::from(ENCODING) { "UTF8" } else { "" }))
    }),
    // Pools call this on each connection that they take back. No advisory lock can be taken, so none is held.
    ("pg_advisory_unlock_all", "-", Type::TEXT, |_, _| Ok("".into())),
];

/// These change something, so they run once for each row and never while a statement is planned.
pub const ACTIONS: &[Entry] = &[
    ("set_config", "ttb", Type::TEXT, |inspector, args| {
        inspector.environment.client.set(text(&args[0]), text(&args[1]), args[2].is_true())?;
        setting(inspector, text(&args[0]))
    }),
    ("pg_cancel_backend", "i", Type::BOOL, |inspector, args| cancel(inspector, &args[0], false)),
    ("pg_terminate_backend", "i", Type::BOOL, |inspector, args| cancel(inspector, &args[0], true)),
];

fn setting(inspector: &Inspector, name: &str) -> Result<Datum> {
    let found = inspector.environment.client.settings().into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    found.map(|(_, value)| value.into()).ok_or_else(|| {
        Error::new(SqlState::UNDEFINED_OBJECT, format!("unrecognized configuration parameter \"{name}\""))
    })
}

fn cancel(inspector: &Inspector, pid: &Datum, terminate: bool) -> Result<Datum> {
    let client = &inspector.environment.client;
    let found = client.activity().into_iter().find(|session| pid.integer() == Some(i64::from(session.pid)));
    let Some(session) = found else { return Ok(false.into()) };
    inspector.transaction.rights().require_member(session.role, "stop a session of another role")?;
    Ok(client.cancel(session.pid, terminate).into())
}
