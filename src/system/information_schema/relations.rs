//! Schemas, tables, views and columns. A materialized view is listed as a table, or BI tools would not offer it.

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::Int32;
use lakewire_catalog::{Id, PUBLIC, Privilege, Securable};

use crate::error::Result;
use crate::sql::DATABASE;
use crate::system::Listing;
use crate::system::objects::{Class, Kind, PG_TEMP};
use crate::system::table::{Attribute, Context, Logs, SystemTable, own_columns};
use crate::types::TEXT;

pub fn tables() -> Vec<SystemTable> {
    vec![
        SystemTable::new("schemata", schemas),
        SystemTable::new("tables", listed_tables),
        SystemTable::new("views", views),
        SystemTable::new("view_table_usage", view_sources),
        SystemTable::new("columns", columns).reading(Logs {
            needed_by: &[],
            keys: ["", "table_schema", "table_name"],
            of: |class| if class.key().is_some() { Vec::new() } else { own_columns(class) },
        }),
        SystemTable::new("table_privileges", privileges),
        SystemTable::new("role_table_grants", privileges),
        SystemTable::new("character_sets", character_sets).constant(),
    ]
}

fn yes_or_no(yes: bool) -> &'static str {
    if yes { "YES" } else { "NO" }
}

fn is_writable(class: &Class) -> bool {
    matches!(class.kind, Kind::Table(_))
}

fn schemas(context: &Context) -> Result<RecordBatch> {
    Listing::of(&context.objects.namespaces)
        .column("catalog_name", TEXT, |_| DATABASE)
        .column("schema_name", TEXT, |schema| &schema.name)
        .column("schema_owner", TEXT, |schema| context.objects.catalog.role_name(schema.access.owner))
        .fixed(
            "default_character_set_catalog name, default_character_set_schema name, default_character_set_name name,
             sql_path text",
        )
        .finish()
}

fn listed_tables(context: &Context) -> Result<RecordBatch> {
    Listing::of(&context.classes_where(|class| class.key().is_none()))
        .qualified("table", |table| (&table.schema, &table.name))
        .column("table_type", TEXT, |table| match table.letter() {
            _ if table.namespace == PG_TEMP.0 => "LOCAL TEMPORARY",
            "v" => "VIEW",
            _ => "BASE TABLE",
        })
        .fixed(
            "self_referencing_column_name name, reference_generation text, user_defined_type_catalog name,
             user_defined_type_schema name, user_defined_type_name name",
        )
        .column("is_insertable_into", TEXT, |table| yes_or_no(is_writable(table)))
        .fixed("is_typed text = NO, commit_action text")
        .finish()
}

fn views(context: &Context) -> Result<RecordBatch> {
    Listing::of(&context.classes_where(|class| class.letter() == "v"))
        .qualified("table", |view| (&view.schema, &view.name))
        .column("view_definition", TEXT, |view| view.query())
        .fixed(
            "check_option text = NONE, is_updatable text = NO, is_insertable_into text = NO,
             is_trigger_updatable text = NO, is_trigger_deletable text = NO, is_trigger_insertable_into text = NO",
        )
        .finish()
}

fn view_sources(context: &Context) -> Result<RecordBatch> {
    let mut rows: Vec<(&Class, &Class)> = Vec::new();
    for view in context.classes_where(|class| class.letter() == "v") {
        let reads = view.rule().map(|(_, reads)| reads).unwrap_or_default();
        rows.extend(reads.iter().filter_map(|read| context.objects.classes.get(read)).map(|table| (view, table)));
    }
    Listing::of(&rows)
        .qualified("view", |(view, _)| (&view.schema, &view.name))
        .qualified("table", |(_, table)| (&table.schema, &table.name))
        .finish()
}

/// A number's precision, the base that it is counted in, and its scale.
fn precision(column: &Attribute) -> [Option<i32>; 3] {
    match column.pg_type.name.as_str() {
        "int2" | "int4" | "int8" => [Some(column.pg_type.length * 8), Some(2), Some(0)],
        "float4" => [Some(24), Some(2), None],
        "float8" => [Some(53), Some(2), None],
        "numeric" => {
            let (precision, scale) = column.pg_type.digits(column.modifier).unzip();
            [precision, Some(10), scale]
        }
        _ => [None; 3],
    }
}

fn columns(context: &Context) -> Result<RecordBatch> {
    let mut columns = context.attributes();
    columns.retain(|column| column.class.key().is_none());
    Listing::of(&columns)
        .qualified("table", |column| (&column.class.schema, &column.class.name))
        .column("column_name", TEXT, |column| column.field.name())
        .column("ordinal_position", Int32, |column| column.number)
        .column("column_default", TEXT, |column| column.class.default_of(column.field.name()))
        .column("is_nullable", TEXT, |column| yes_or_no(column.field.is_nullable()))
        .column("data_type", TEXT, |column| match column.pg_type.element {
            0 => column.pg_type.sql_name.as_str(),
            _ => "ARRAY",
        })
        .column("character_maximum_length", Int32, |column| column.pg_type.max_length(column.modifier))
        .column("character_octet_length", Int32, |column| {
            let unlimited = (column.pg_type.name == "text").then_some(1_i32 << 30);
            column.pg_type.max_length(column.modifier).map(|length| length.saturating_mul(4)).or(unlimited)
        })
        .column("numeric_precision", Int32, |column| precision(column)[0])
        .column("numeric_precision_radix", Int32, |column| precision(column)[1])
        .column("numeric_scale", Int32, |column| precision(column)[2])
        .column("datetime_precision", Int32, |column| match column.pg_type.name.as_str() {
            "date" => Some(0_i32),
            "time" | "timestamp" | "timestamptz" | "interval" => Some(6),
            _ => None,
        })
        .fixed(
            "interval_type text, interval_precision int4, character_set_catalog name, character_set_schema name,
             character_set_name name, collation_catalog name, collation_schema name, collation_name name,
             domain_catalog name, domain_schema name, domain_name name",
        )
        .column("udt_catalog", TEXT, |_| DATABASE)
        .fixed("udt_schema name = pg_catalog")
        .column("udt_name", TEXT, |column| &column.pg_type.name)
        .fixed("scope_catalog name, scope_schema name, scope_name name, maximum_cardinality int4")
        .column("dtd_identifier", TEXT, |column| column.number.to_string())
        .fixed(
            "is_self_referencing text = NO, is_identity text = NO, identity_generation text, identity_start text,
             identity_increment text, identity_maximum text, identity_minimum text, identity_cycle text = NO,
             is_generated text = NEVER, generation_expression text",
        )
        .column("is_updatable", TEXT, |column| yes_or_no(is_writable(column.class)))
        .finish()
}

/// Those that the role has given or been given.
fn privileges(context: &Context) -> Result<RecordBatch> {
    let (catalog, rights) = (&context.objects.catalog, context.objects.rights());
    let mut rows: Vec<(&Class, Id, Privilege)> = Vec::new();
    for &class in &context.classes {
        let Some(access) = class.relation().map(|relation| &relation.access) else { continue };
        let own = Securable::Relation.privileges().iter().map(|&privilege| (access.owner, privilege));
        let all = own.chain(access.grants.iter().copied().filter(|grant| grant.0 != access.owner));
        let known = all.filter(|grant| rights.includes(access.owner) || rights.includes(grant.0));
        rows.extend(known.map(|(grantee, privilege)| (class, grantee, privilege)));
    }
    Listing::of(&rows)
        .column("grantor", TEXT, |row| context.objects.owner_of(row.0))
        .column("grantee", TEXT, |row| if row.1 == PUBLIC { "PUBLIC".to_owned() } else { catalog.role_name(row.1) })
        .qualified("table", |(table, ..)| (&table.schema, &table.name))
        .column("privilege_type", TEXT, |row| row.2.keyword())
        .column("is_grantable", TEXT, |row| yes_or_no(row.1 == row.0.owner()))
        .column("with_hierarchy", TEXT, |row| yes_or_no(row.2 == Privilege::Select))
        .finish()
}

fn character_sets(_: &Context) -> Result<RecordBatch> {
    Listing::of(&[DATABASE])
        .fixed(
            "character_set_catalog name, character_set_schema name, character_set_name name = UTF8,
             character_repertoire name = UCS, form_of_use name = UTF8",
        )
        .column("default_collate_catalog", TEXT, |database| *database)
        .fixed("default_collate_schema name = pg_catalog, default_collate_name name = C")
        .finish()
}
