//! Objects' definitions as SQL, and their comments. Clients parse the former, so the spelling is PostgreSQL's.

use itertools::Itertools;
use lakewire_catalog::Rule;
use postgres_types::Type;

use super::names::class;
use super::{Entry, text};
use crate::error::Result;
use crate::sql::quote;
use crate::system::datum::Datum;
use crate::system::inspector::{Inspector, qualified};
use crate::system::objects::{Constraint, Oid};
use crate::system::pg_catalog::procedures::{self, Procedure};
use crate::system::pg_catalog::types::PgType;

pub const FUNCTIONS: &[Entry] = &[
    ("pg_get_constraintdef", "i ib", Type::TEXT, |inspector, args| {
        let constraint = args[0].oid().and_then(|oid| inspector.objects.constraints.get(&oid));
        let pretty = args.get(1).is_some_and(Datum::is_true);
        Ok(constraint.and_then(|constraint| constraint_definition(inspector, constraint, pretty)).into())
    }),
    ("pg_get_indexdef", "i iib", Type::TEXT, |inspector, args| {
        let Some(key) = class(inspector, &args[0])?.and_then(|index| index.key()) else { return Ok(Datum::Null) };
        Ok(match args.get(1).and_then(position) {
            Some(index) => key.columns().get(index).map(|column| quote(column)).unwrap_or_default().into(),
            None => index_definition(key).into(),
        })
    }),
    ("pg_get_viewdef", "o ob", Type::TEXT, view_definition),
    // Expressions are kept as SQL.
    ("pg_get_expr", "ti tib", Type::TEXT, |_, args| Ok(args[0].clone())),
    ("pg_get_function_result", "i", Type::TEXT, |inspector, args| {
        Ok(procedure(inspector, &args[0]).map(|found| type_names(&[found.returns])).into())
    }),
    ("pg_get_function_arguments pg_get_function_identity_arguments", "i", Type::TEXT, |inspector, args| {
        Ok(procedure(inspector, &args[0]).map(|found| type_names(&found.parameters)).into())
    }),
    ("obj_description", "i it", Type::TEXT, object_comment),
    ("col_description", "ii", Type::TEXT, column_comment),
    // No OID is that of such an object, and PostgreSQL answers NULL for an OID that is not.
    ("pg_get_triggerdef pg_get_ruledef", "i ib", Type::TEXT, |_, _| Ok(Datum::Null)),
    ("pg_get_partkeydef pg_get_statisticsobjdef pg_get_statisticsobjdef_columns", "i", Type::TEXT, |_, _| {
        Ok(Datum::Null)
    }),
    ("pg_get_serial_sequence", "tt", Type::TEXT, |_, _| Ok(Datum::Null)),
    ("shobj_description", "it", Type::TEXT, |_, _| Ok(Datum::Null)),
    ("pg_relation_is_publishable", "o", Type::BOOL, |_, _| Ok(false.into())),
];

pub fn index_definition(key: &Constraint) -> String {
    let table = qualified(&key.table.schema, &key.table.name);
    format!("CREATE UNIQUE INDEX {} ON {table} USING btree ({})", quote(&key.name), listed(key.columns()))
}

fn constraint_definition(inspector: &Inspector, constraint: &Constraint, pretty: bool) -> Option<String> {
    Some(match &constraint.rule {
        Rule::Key { columns, primary: true, .. } => format!("PRIMARY KEY ({})", listed(columns)),
        Rule::Key { columns, .. } => format!("UNIQUE ({})", listed(columns)),
        Rule::ForeignKey { columns, table, referenced } => {
            let table = inspector.spelling(inspector.objects.classes.get(table)?);
            format!("FOREIGN KEY ({}) REFERENCES {table}({})", listed(columns), listed(referenced))
        }
        Rule::Check { sql } if pretty => format!("CHECK ({sql})"),
        Rule::Check { sql } => format!("CHECK (({sql}))"),
    })
}

fn view_definition(inspector: &Inspector, args: &[Datum]) -> Result<Datum> {
    Ok(class(inspector, &args[0])?.and_then(|view| view.query()).into())
}

fn object_comment(inspector: &Inspector, args: &[Datum]) -> Result<Datum> {
    let is_in = |catalog: &str| args.get(1).is_none_or(|asked| text(asked) == catalog);
    let relation = class(inspector, &args[0])?.and_then(|class| class.relation()).filter(|_| is_in("pg_class"));
    let mut schemas = inspector.objects.namespaces.iter();
    let schema = schemas.find(|schema| args[0].oid() == Some(schema.oid) && is_in("pg_namespace"));
    let comment = relation.map(|relation| &relation.comment).or(schema.map(|schema| &schema.comment));
    Ok(comment.and_then(Option::as_ref).into())
}

fn column_comment(inspector: &Inspector, args: &[Datum]) -> Result<Datum> {
    let relation = class(inspector, &args[0])?.and_then(|class| class.relation());
    let Some(relation) = relation.filter(|relation| !relation.column_comments.is_empty()) else {
        return Ok(Datum::Null);
    };
    let details = inspector.fetch_now(vec![relation.id])?.remove(&relation.id).unwrap_or_default();
    let column = position(&args[1]).and_then(|index| details.columns.get(index));
    Ok(column.and_then(|column| relation.column_comments.get(column.name())).into())
}

/// The index of what SQL numbers from 1.
fn position(number: &Datum) -> Option<usize> {
    usize::try_from(number.integer()?).ok()?.checked_sub(1)
}

fn listed(columns: &[String]) -> String {
    columns.iter().map(|column| quote(column)).join(", ")
}

fn procedure(inspector: &Inspector, oid: &Datum) -> Option<&'static Procedure> {
    procedures::all(&inspector.environment).iter().find(|known| oid.oid() == Some(known.oid))
}

fn type_names(oids: &[Oid]) -> String {
    oids.iter().filter_map(|oid| PgType::by_oid(*oid)).map(|known| &known.sql_name).join(", ")
}
