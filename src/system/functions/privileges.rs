//! `has_table_privilege` and its kin. The role comes first, or is left out for the current one.
//!
//! They answer for objects that the asking role cannot see, too. Of several privileges, any one is enough.

use lakewire_catalog::{Id, PUBLIC, Privilege, Rights, Securable, Secured};
use postgres_types::Type;

use super::names::{class, database, is, parse_name, regnamespace, regrole};
use super::{Entry, text};
use crate::error::{Error, Result, SqlState};
use crate::query::names;
use crate::sql::Name;
use crate::system::datum::Datum;
use crate::system::inspector::Inspector;

pub const FUNCTIONS: &[Entry] = &[
    ("has_table_privilege has_any_column_privilege", "ot oot", Type::BOOL, |inspector, args| {
        let (rights, args) = split(inspector, args, 2)?;
        on_table(inspector, &rights, &args[0], &args[1])
    }),
    ("has_column_privilege", "oot ooot", Type::BOOL, |inspector, args| {
        let (rights, args) = split(inspector, args, 3)?;
        on_table(inspector, &rights, &args[0], &args[2])
    }),
    ("has_schema_privilege", "ot oot", Type::BOOL, |inspector, args| {
        let (rights, args) = split(inspector, args, 2)?;
        let asked = privileges(&args[1], Securable::Schema)?;
        match inspector.transaction.catalog().schemas().find(|schema| is(&args[0], schema.id, &schema.name)) {
            Some(schema) => Ok(holds(&rights, &asked, &**schema)),
            None => regnamespace(inspector, args).map(|_| of_the_system(&rights, &asked, Privilege::Usage)),
        }
    }),
    ("has_dataflow_privilege", "tt ott", Type::BOOL, |inspector, args| {
        let (rights, args) = split(inspector, args, 2)?;
        let dataflow = names::dataflow(inspector.transaction.catalog(), &Name::exact(text(&args[0])))?;
        Ok(holds(&rights, &privileges(&args[1], Securable::Dataflow)?, &*dataflow))
    }),
    ("has_database_privilege", "ot oot", Type::BOOL, |inspector, args| {
        let (rights, args) = split(inspector, args, 2)?;
        database(&args[0])?;
        Ok((rights.creates_schemas() || words(&args[1]).any(|word| word != "CREATE")).into())
    }),
    ("pg_has_role", "ot oot", Type::BOOL, |inspector, args| {
        let (rights, args) = split(inspector, args, 2)?;
        Ok(rights.includes(role(inspector, &args[0])?).into())
    }),
    ("has_function_privilege has_type_privilege", "ot oot", Type::BOOL, |_, _| Ok(true.into())),
];

/// The rights that are asked about, and the `count` arguments that follow the role.
fn split<'a>(inspector: &'a Inspector, args: &'a [Datum], count: usize) -> Result<(Rights<'a>, &'a [Datum])> {
    let (given, rest) = args.split_at(args.len() - count);
    let asked = given.first().map_or(Ok(inspector.transaction.role()), |given| role(inspector, given))?;
    Ok((inspector.transaction.catalog().rights(asked), rest))
}

fn role(inspector: &Inspector, given: &Datum) -> Result<Id> {
    if given.text() == Some("public") {
        return Ok(PUBLIC);
    }
    Ok(regrole(inspector, std::slice::from_ref(given))?.oid().unwrap_or(PUBLIC))
}

fn on_table(inspector: &Inspector, rights: &Rights<'_>, table: &Datum, asked: &Datum) -> Result<Datum> {
    let (catalog, asked) = (inspector.transaction.catalog(), privileges(asked, Securable::Relation)?);
    let found = match table.oid() {
        Some(oid) => catalog.relation_by_id(oid).cloned(),
        None => names::find_relation(catalog, &inspector.environment.search_path, &parse_name(text(table))?)?,
    };
    match found {
        Some(relation) => Ok(holds(rights, &asked, &*relation)),
        None => Ok(class(inspector, table)?.map(|_| of_the_system(rights, &asked, Privilege::Select)).into()),
    }
}

/// Each with whether the right to grant it is asked for, which is the owner's alone.
type Asked = Vec<(Option<Privilege>, bool)>;

fn holds(rights: &Rights<'_>, asked: &Asked, object: &impl Secured) -> Datum {
    let is_granted = |privilege: Option<Privilege>| privilege.is_some_and(|privilege| rights.has(privilege, object));
    (rights.owns(object) || asked.iter().any(|&(privilege, to_grant)| !to_grant && is_granted(privilege))).into()
}

/// Every role has one privilege on what belongs to the system.
fn of_the_system(rights: &Rights<'_>, asked: &Asked, common: Privilege) -> Datum {
    (rights.is_admin() || asked.contains(&(Some(common), false))).into()
}

fn words(list: &Datum) -> impl Iterator<Item = String> {
    text(list).split(',').map(|word| word.trim().to_uppercase())
}

fn privileges(list: &Datum, on: Securable) -> Result<Asked> {
    let privilege = |word: String| {
        let bare = word.trim_end_matches(" WITH GRANT OPTION");
        let found = on.privileges().iter().copied().find(|known| known.keyword() == bare);
        // Clients ask for TRIGGER, which cannot be granted here.
        if found.is_none() && bare != "TRIGGER" {
            let message = format!("unrecognized privilege type: \"{word}\"");
            return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message));
        }
        Ok((found, bare != word))
    };
    words(list).map(privilege).collect()
}
