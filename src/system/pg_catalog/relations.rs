//! Schemas, tables and views, with their columns, defaults and comments.

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::{Boolean, Float32, Int16, Int32, Int64};
use lakewire_catalog::Securable;

use super::roles::acl;
use super::{INDEX_METHOD, PG_CLASS, PG_NAMESPACE, PG_REWRITE, TABLE_METHOD};
use crate::error::Result;
use crate::system::Listing;
use crate::system::objects::{Class, Kind, Oid, PG_TEMP, derived_oid};
use crate::system::table::{Context, Logs, SystemTable, own_columns};
use crate::types::{self, CHAR, OID, TEXT};

/// `relpages` counts in these.
const PAGE_BYTES: u64 = 8192;

pub fn tables() -> Vec<SystemTable> {
    vec![
        SystemTable::new("pg_namespace", namespaces).numbered(PG_NAMESPACE),
        SystemTable::new("pg_class", classes).numbered(PG_CLASS).reading(Logs {
            needed_by: &["relpages", "reltuples", "relnatts"],
            keys: ["oid", "", "relname"],
            of: own_columns,
        }),
        SystemTable::new("pg_attribute", attributes).numbered(1249).reading(Logs {
            needed_by: &[],
            keys: ["attrelid", "", ""],
            of: own_columns,
        }),
        SystemTable::new("pg_attrdef", defaults).numbered(2604).reading(Logs {
            needed_by: &[],
            keys: ["adrelid", "", ""],
            of: |class| match class.relation().and_then(|relation| relation.as_table()) {
                Some(table) if !table.defaults.is_empty() => vec![class.oid],
                _ => Vec::new(),
            },
        }),
        SystemTable::new("pg_description", descriptions).numbered(2609).reading(Logs {
            needed_by: &[],
            keys: ["objoid", "", ""],
            of: |class| match class.relation() {
                Some(relation) if !relation.column_comments.is_empty() => vec![class.oid],
                _ => Vec::new(),
            },
        }),
        SystemTable::new("pg_rewrite", rules).numbered(PG_REWRITE),
        SystemTable::new("pg_tables", listed_tables),
        SystemTable::new("pg_views", views),
        SystemTable::new("pg_matviews", materialized_views),
        SystemTable::new("pg_stat_user_tables", statistics).reading(Logs {
            needed_by: &["n_live_tup"],
            keys: ["relid", "schemaname", "relname"],
            of: |class| if is_stored(class) { vec![class.oid] } else { Vec::new() },
        }),
    ]
}

fn is_stored(class: &Class) -> bool {
    matches!(class.kind, Kind::Table(_) | Kind::MaterializedView(..))
}

fn namespaces(context: &Context) -> Result<RecordBatch> {
    Listing::of(&context.objects.namespaces)
        .column("oid", OID, |namespace| namespace.oid)
        .column("nspname", TEXT, |namespace| &namespace.name)
        .column("nspowner", OID, |namespace| namespace.access.owner)
        .column("nspacl", types::list_of(TEXT), |namespace| {
            acl(&context.objects.catalog, &namespace.access, Securable::Schema)
        })
        .finish()
}

fn classes(context: &Context) -> Result<RecordBatch> {
    let details = |class: &Class| context.details.get(&class.oid);
    Listing::of(&context.classes)
        .column("oid", OID, |class| class.oid)
        .column("relname", TEXT, |class| &class.name)
        .column("relnamespace", OID, |class| class.namespace)
        .fixed("reltype oid = 0, reloftype oid = 0")
        .column("relowner", OID, |class| class.owner())
        .column("relam", OID, |class| match class.letter() {
            "v" => 0,
            "i" => INDEX_METHOD,
            _ => TABLE_METHOD,
        })
        .fixed("relfilenode oid = 0, reltablespace oid = 0")
        .column("relpages", Int32, |class| {
            details(class).map_or(0, |details| details.bytes().div_ceil(PAGE_BYTES).min(i32::MAX as u64))
        })
        .column("reltuples", Float32, |class| {
            details(class).and_then(|details| details.rows()).map_or(-1, |rows| rows as i64)
        })
        .fixed("relallvisible int4 = 0, reltoastrelid oid = 0")
        .column("relhasindex", Boolean, |class| class.has_index())
        .fixed("relisshared bool = f")
        .column("relpersistence", CHAR, |class| if class.namespace == PG_TEMP.0 { "t" } else { "p" })
        .column("relkind", CHAR, |class| class.letter())
        .column("relnatts", Int16, |class| context.columns(class).len())
        .column("relchecks", Int16, |class| class.constraints.iter().filter_map(|own| own.check()).count())
        .column("relhasrules", Boolean, |class| class.rule().is_some())
        // PostgreSQL keeps foreign keys by triggers, and psql looks for them only in a table that has some.
        .column("relhastriggers", Boolean, |class| class.is_related)
        .fixed(
            "relhassubclass bool = f, relrowsecurity bool = f, relforcerowsecurity bool = f, relispopulated bool = t,
             relreplident char = d, relispartition bool = f, relrewrite oid = 0, relfrozenxid oid = 0,
             relminmxid oid = 0",
        )
        .column("relacl", types::list_of(TEXT), |class| {
            class.relation().and_then(|relation| acl(&context.objects.catalog, &relation.access, Securable::Relation))
        })
        .fixed("reloptions _text, relpartbound text")
        .finish()
}

fn attributes(context: &Context) -> Result<RecordBatch> {
    Listing::of(&context.attributes())
        .column("attrelid", OID, |attribute| attribute.class.oid)
        .column("attname", TEXT, |attribute| attribute.field.name())
        .column("atttypid", OID, |attribute| attribute.pg_type.oid)
        .fixed("attstattarget int4 = -1")
        .column("attlen", Int16, |attribute| attribute.pg_type.length)
        .column("attnum", Int16, |attribute| attribute.number)
        .column("attndims", Int32, |attribute| i32::from(attribute.pg_type.element != 0))
        .fixed("attcacheoff int4 = -1")
        .column("atttypmod", Int32, |attribute| attribute.modifier)
        .column("attbyval", Boolean, |attribute| attribute.pg_type.is_by_value())
        .column("attalign", CHAR, |attribute| attribute.pg_type.alignment())
        .column("attstorage", CHAR, |attribute| attribute.pg_type.storage())
        .fixed("attcompression char =")
        .column("attnotnull", Boolean, |attribute| !attribute.field.is_nullable())
        .column("atthasdef", Boolean, |attribute| attribute.class.default_of(attribute.field.name()).is_some())
        .fixed(
            "atthasmissing bool = f, attidentity char =, attgenerated char =, attisdropped bool = f,
             attislocal bool = t, attinhcount int4 = 0",
        )
        .column("attcollation", OID, |attribute| attribute.pg_type.collation)
        .fixed("attacl _text, attoptions _text, attfdwoptions _text, attmissingval _text")
        .finish()
}

/// `adbin` holds the SQL itself, which `pg_get_expr` then has only to hand back.
fn defaults(context: &Context) -> Result<RecordBatch> {
    let mut attributes = context.attributes();
    attributes.retain(|attribute| attribute.class.default_of(attribute.field.name()).is_some());
    Listing::of(&attributes)
        .column("oid", OID, |of| derived_oid(&format!("default {} {}", of.class.oid, of.field.name())))
        .column("adrelid", OID, |of| of.class.oid)
        .column("adnum", Int16, |of| of.number)
        .column("adbin", TEXT, |of| of.class.default_of(of.field.name()))
        .finish()
}

fn descriptions(context: &Context) -> Result<RecordBatch> {
    let mut rows: Vec<(Oid, Oid, usize, &String)> = Vec::new();
    for namespace in &context.objects.namespaces {
        rows.extend(namespace.comment.as_ref().map(|text| (namespace.oid, PG_NAMESPACE, 0, text)));
    }
    for relation in context.classes.iter().filter_map(|class| class.relation()) {
        rows.extend(relation.comment.as_ref().map(|text| (relation.id, PG_CLASS, 0, text)));
        for (column, text) in &relation.column_comments {
            let number = context.numbers(relation.id, std::slice::from_ref(column)).pop();
            rows.extend(number.map(|number| (relation.id, PG_CLASS, number, text)));
        }
    }
    Listing::of(&rows)
        .column("objoid", OID, |row| row.0)
        .column("classoid", OID, |row| row.1)
        .column("objsubid", Int32, |row| row.2)
        .column("description", TEXT, |row| row.3)
        .finish()
}

fn rules(context: &Context) -> Result<RecordBatch> {
    Listing::of(&context.classes_where(|class| class.rule().is_some()))
        .column("oid", OID, |view| view.rule().map(|(oid, _)| oid))
        .fixed("rulename name = _RETURN")
        .column("ev_class", OID, |view| view.oid)
        .fixed("ev_type char = 1, ev_enabled char = O, is_instead bool = t, ev_qual text")
        .column("ev_action", TEXT, |view| view.query())
        .finish()
}

fn listed_tables(context: &Context) -> Result<RecordBatch> {
    Listing::of(&context.classes_where(|class| class.letter() == "r"))
        .column("schemaname", TEXT, |table| &table.schema)
        .column("tablename", TEXT, |table| &table.name)
        .column("tableowner", TEXT, |class| context.objects.owner_of(class))
        .fixed("tablespace name")
        .column("hasindexes", Boolean, |table| table.has_index())
        .fixed("hasrules bool = f")
        .column("hastriggers", Boolean, |table| table.is_related)
        .fixed("rowsecurity bool = f")
        .finish()
}

fn views(context: &Context) -> Result<RecordBatch> {
    Listing::of(&context.classes_where(|class| class.letter() == "v"))
        .column("schemaname", TEXT, |view| &view.schema)
        .column("viewname", TEXT, |view| &view.name)
        .column("viewowner", TEXT, |class| context.objects.owner_of(class))
        .column("definition", TEXT, |view| view.query())
        .finish()
}

fn materialized_views(context: &Context) -> Result<RecordBatch> {
    Listing::of(&context.classes_where(|class| class.letter() == "m"))
        .column("schemaname", TEXT, |view| &view.schema)
        .column("matviewname", TEXT, |view| &view.name)
        .column("matviewowner", TEXT, |class| context.objects.owner_of(class))
        .fixed("tablespace name")
        .column("hasindexes", Boolean, |view| view.has_index())
        .fixed("ispopulated bool = t")
        .column("definition", TEXT, |view| view.query())
        .finish()
}

/// What Lakewire does not count is NULL.
fn statistics(context: &Context) -> Result<RecordBatch> {
    Listing::of(&context.classes_where(is_stored))
        .column("relid", OID, |table| table.oid)
        .column("schemaname", TEXT, |table| &table.schema)
        .column("relname", TEXT, |table| &table.name)
        .fixed(
            "seq_scan int8, seq_tup_read int8, idx_scan int8, idx_tup_fetch int8, n_tup_ins int8, n_tup_upd int8,
             n_tup_del int8, n_tup_hot_upd int8",
        )
        .column("n_live_tup", Int64, |table| context.details.get(&table.oid).and_then(|details| details.rows()))
        .fixed(
            "n_dead_tup int8, n_mod_since_analyze int8, n_ins_since_vacuum int8, last_vacuum timestamptz,
             last_autovacuum timestamptz, last_analyze timestamptz, last_autoanalyze timestamptz, vacuum_count int8,
             autovacuum_count int8, analyze_count int8, autoanalyze_count int8",
        )
        .finish()
}
