//! From names to OIDs and back, and whether an object is visible.
//!
//! A name that nothing has is an error. An OID that nothing has is not, since it may have been dropped meanwhile.

use postgres_types::Type;
use sqlparser::ast;

use super::{Entry, text};
use crate::error::{Error, Result, SqlState};
use crate::query::names;
use crate::sql::{self, DATABASE, TableName, quote};
use crate::system::datum::Datum;
use crate::system::inspector::Inspector;
use crate::system::objects::{Class, Oid};
use crate::system::pg_catalog::procedures;
use crate::system::pg_catalog::server::DATABASE_OID;
use crate::system::pg_catalog::types::PgType;
use crate::types;

pub const FUNCTIONS: &[Entry] = &[
    ("regclass", "o", Type::REGCLASS, regclass),
    ("regtype", "o", Type::REGTYPE, regtype),
    ("regproc", "o", Type::REGPROC, regproc),
    ("regnamespace", "o", Type::REGNAMESPACE, regnamespace),
    ("regrole", "o", Type::REGROLE, regrole),
    ("to_regclass", "t", Type::REGCLASS, |inspector, args| Ok(regclass(inspector, args).ok().into())),
    ("to_regtype", "t", Type::REGTYPE, |inspector, args| Ok(regtype(inspector, args).ok().into())),
    ("to_regproc", "t", Type::REGPROC, |inspector, args| Ok(regproc(inspector, args).ok().into())),
    ("to_regnamespace", "t", Type::REGNAMESPACE, |inspector, args| Ok(regnamespace(inspector, args).ok().into())),
    ("format_type", "iI", Type::TEXT, |_, args| {
        let modifier = args[1].integer().and_then(|modifier| i32::try_from(modifier).ok()).unwrap_or(-1);
        let unknown = if args[0].oid() == Some(0) { "-" } else { "???" };
        Ok(args[0].oid().and_then(PgType::by_oid).map_or(unknown.into(), |known| known.format(modifier).into()))
    }),
    ("pg_get_userbyid", "i", Type::TEXT, |inspector, args| {
        Ok(inspector.objects.catalog.role_name(args[0].oid().unwrap_or_default()).into())
    }),
    ("pg_table_is_visible", "i", Type::BOOL, |inspector, args| {
        Ok(class(inspector, &args[0])?.map(|class| inspector.is_visible(class)).into())
    }),
    // These are all in `pg_catalog`.
    ("pg_type_is_visible pg_function_is_visible pg_collation_is_visible", "i", Type::BOOL, |_, _| Ok(true.into())),
];

pub fn class<'a>(inspector: &'a Inspector, given: &Datum) -> Result<Option<&'a Class>> {
    match (given.oid(), given.text()) {
        (None, Some(written)) => {
            let name = parse_name(written)?;
            let found = inspector.find(&name)?;
            found.map(Some).ok_or_else(|| names::undefined_relation(&inspector.objects.catalog, &name))
        }
        (oid, _) => Ok(oid.and_then(|oid| inspector.objects.classes.get(&oid))),
    }
}

pub fn database(given: &Datum) -> Result<()> {
    if given.oid() == Some(DATABASE_OID) || given.text() == Some(DATABASE) {
        return Ok(());
    }
    let name = given.oid().map_or_else(|| text(given).to_owned(), |oid| oid.to_string());
    Err(Error::new(SqlState::INVALID_CATALOG_NAME, format!("database \"{name}\" does not exist")))
}

pub fn parse_name(written: &str) -> Result<TableName> {
    let parts = match sql::parse_expr(written) {
        Ok(ast::Expr::Identifier(name)) => vec![name],
        Ok(ast::Expr::CompoundIdentifier(parts)) => parts,
        // Here even a keyword or a name with odd characters needs no quotes.
        _ => written.split('.').map(ast::Ident::new).collect(),
    };
    TableName::try_from(&ast::ObjectName::from(parts))
}

/// What was found for `given`, as a reference. An OID of nothing shows as itself.
fn reference(given: &Datum, found: Option<(Oid, String)>, kind: &str, code: SqlState) -> Result<Datum> {
    match (found, given.oid()) {
        (Some((oid, name)), _) => Ok(Datum::Reference(oid, name)),
        (None, Some(0)) => Ok(procedures::none()),
        (None, Some(oid)) => Ok(Datum::Reference(oid, oid.to_string())),
        (None, None) if given.integer().is_some() => {
            Err(Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, "OID out of range"))
        }
        (None, None) => Err(Error::new(code, format!("{kind} \"{}\" does not exist", text(given)))),
    }
}

/// Whether `given` is this OID, or this name with or without quotes.
pub fn is(given: &Datum, oid: Oid, name: &str) -> bool {
    given.oid() == Some(oid) || given.text().is_some_and(|written| written == name || written == quote(name))
}

fn regclass(inspector: &Inspector, args: &[Datum]) -> Result<Datum> {
    let found = class(inspector, &args[0])?.map(|class| (class.oid, inspector.spelling(class)));
    reference(&args[0], found, "relation", SqlState::UNDEFINED_TABLE)
}

fn regtype(_: &Inspector, args: &[Datum]) -> Result<Datum> {
    let by_name = |written: &str| {
        let name = written.to_lowercase();
        PgType::by_name(name.trim_start_matches("pg_catalog.")).or_else(|| {
            let (_, declared) = sql::parse_column_types(&format!("value {written}")).ok()?.pop()?;
            let pg_type = declared.max_length.map_or_else(|| types::pg_type(&declared.data_type), |_| Type::VARCHAR);
            PgType::by_oid(pg_type.oid())
        })
    };
    let found = args[0].oid().map_or_else(|| by_name(text(&args[0])), PgType::by_oid);
    reference(&args[0], found.map(|found| (found.oid, found.sql_name.clone())), "type", SqlState::UNDEFINED_OBJECT)
}

fn regproc(inspector: &Inspector, args: &[Datum]) -> Result<Datum> {
    let name = text(&args[0]).trim_start_matches("pg_catalog.");
    let mut all = procedures::all(&inspector.environment).iter();
    let found = all.find(|known| args[0].oid() == Some(known.oid) || known.name == name);
    reference(&args[0], found.map(|found| (found.oid, found.name.clone())), "function", SqlState::UNDEFINED_FUNCTION)
}

pub fn regnamespace(inspector: &Inspector, args: &[Datum]) -> Result<Datum> {
    let found = inspector.objects.namespaces.iter().find(|known| is(&args[0], known.oid, &known.name));
    reference(&args[0], found.map(|found| (found.oid, quote(&found.name))), "schema", SqlState::INVALID_SCHEMA_NAME)
}

pub fn regrole(inspector: &Inspector, args: &[Datum]) -> Result<Datum> {
    let found = inspector.objects.catalog.roles().find(|known| is(&args[0], known.id, &known.name));
    reference(&args[0], found.map(|found| (found.id, quote(&found.name))), "role", SqlState::UNDEFINED_OBJECT)
}
