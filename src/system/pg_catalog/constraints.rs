//! Constraints, the indexes that stand for keys, and what depends on what.

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::{Boolean, Int16};

use super::{PG_CLASS, PG_CONSTRAINT, PG_REWRITE};
use crate::error::Result;
use crate::system::Listing;
use crate::system::functions::index_definition;
use crate::system::objects::{Class, Constraint, Oid};
use crate::system::table::{Context, Logs, SystemTable};
use crate::types::{CHAR, OID, TEXT, list_of, vector_of};

pub fn tables() -> Vec<SystemTable> {
    vec![
        SystemTable::new("pg_constraint", constraints).numbered(PG_CONSTRAINT).reading(Logs {
            needed_by: &["conkey", "confkey"],
            keys: ["conrelid", "", ""],
            of: |class| {
                let targets = class.constraints.iter().filter_map(|own| Some(own.target()?.0));
                targets.chain(class.constraints.first().map(|_| class.oid)).collect()
            },
        }),
        SystemTable::new("pg_index", indexes).numbered(2610).reading(Logs {
            needed_by: &["indkey"],
            keys: ["indrelid", "", ""],
            of: |class| if class.has_index() { vec![class.oid] } else { Vec::new() },
        }),
        SystemTable::new("pg_depend", dependencies).numbered(2608),
        SystemTable::new("pg_indexes", listed_indexes),
    ]
}

fn constraints(context: &Context) -> Result<RecordBatch> {
    // A foreign key takes no action and matches simply. For any other constraint these are blank.
    let of_foreign = |own: &Constraint, letter: &'static str| if own.target().is_some() { letter } else { " " };
    Listing::of(&context.constraints())
        .column("oid", OID, |own| own.oid)
        .column("conname", TEXT, |own| &own.name)
        .column("connamespace", OID, |own| own.namespace)
        .column("contype", CHAR, |own| own.letter())
        .fixed("condeferrable bool = f, condeferred bool = f, convalidated bool = t")
        .column("conrelid", OID, |own| own.table.id)
        .fixed("contypid oid = 0")
        .column("conindid", OID, |own| context.objects.index_of(own).map_or(0, |index| index.oid))
        .fixed("conparentid oid = 0")
        .column("confrelid", OID, |own| own.target().map_or(0, |(table, _)| table))
        .column("confupdtype", CHAR, |own| of_foreign(own, "a"))
        .column("confdeltype", CHAR, |own| of_foreign(own, "a"))
        .column("confmatchtype", CHAR, |own| of_foreign(own, "s"))
        .fixed("conislocal bool = t, coninhcount int4 = 0")
        .column("connoinherit", Boolean, |own| own.check().is_none())
        .column("conkey", list_of(Int16), |own| {
            own.check().is_none().then(|| context.numbers(own.table.id, own.columns()))
        })
        .column("confkey", list_of(Int16), |own| own.target().map(|(table, columns)| context.numbers(table, columns)))
        .fixed("conpfeqop _oid, conppeqop _oid, conffeqop _oid, confdelsetcols _int2, conexclop _oid")
        .column("conbin", TEXT, |own| own.check())
        .finish()
}

fn keys<'a>(context: &Context<'a>) -> Vec<(&'a Constraint, &'a Class)> {
    let objects = context.objects;
    let keys = context.constraints().into_iter().filter(|own| own.is_key());
    keys.filter_map(|key| Some((key, objects.index_of(key)?))).collect()
}

fn indexes(context: &Context) -> Result<RecordBatch> {
    let zeros = |key: &Constraint| vec![0_i32; key.columns().len()];
    Listing::of(&keys(context))
        .column("indexrelid", OID, |(_, index)| index.oid)
        .column("indrelid", OID, |(key, _)| key.table.id)
        .column("indnatts", Int16, |(key, _)| key.columns().len())
        .column("indnkeyatts", Int16, |(key, _)| key.columns().len())
        .fixed("indisunique bool = t, indnullsnotdistinct bool = f")
        .column("indisprimary", Boolean, |(key, _)| key.letter() == "p")
        .fixed(
            "indisexclusion bool = f, indimmediate bool = t, indisclustered bool = f, indisvalid bool = t,
             indcheckxmin bool = f, indisready bool = t, indislive bool = t, indisreplident bool = f",
        )
        .column("indkey", vector_of(Int16), |(key, _)| context.numbers(key.table.id, key.columns()))
        .column("indcollation", vector_of(OID), |(key, _)| zeros(key))
        .column("indclass", vector_of(OID), |(key, _)| zeros(key))
        .column("indoption", vector_of(Int16), |(key, _)| zeros(key))
        .fixed("indexprs text, indpred text")
        .finish()
}

fn listed_indexes(context: &Context) -> Result<RecordBatch> {
    Listing::of(&keys(context))
        .column("schemaname", TEXT, |(key, _)| &key.table.schema)
        .column("tablename", TEXT, |(key, _)| &key.table.name)
        .column("indexname", TEXT, |(key, _)| &key.name)
        .fixed("tablespace name")
        .column("indexdef", TEXT, |(key, _)| index_definition(key))
        .finish()
}

/// An object, by the table that lists it and its OID there.
type Listed = (Oid, Oid);

/// A dependency is `i`nternal to what it refers to, goes `a`utomatically with it, or is `n`ormal.
fn dependencies(context: &Context) -> Result<RecordBatch> {
    let mut rows: Vec<(Listed, Listed, &str)> = Vec::new();
    for view in &context.classes {
        let Some((rule, reads)) = view.rule() else { continue };
        rows.push(((PG_REWRITE, rule), (PG_CLASS, view.oid), "i"));
        rows.extend(reads.into_iter().map(|read| ((PG_REWRITE, rule), (PG_CLASS, read), "n")));
    }
    for own in context.constraints() {
        let constraint = (PG_CONSTRAINT, own.oid);
        rows.push((constraint, (PG_CLASS, own.table.id), "a"));
        rows.extend(own.target().map(|(table, _)| (constraint, (PG_CLASS, table), "n")));
        if let Some(index) = context.objects.index_of(own) {
            let index = (PG_CLASS, index.oid);
            rows.push(if own.is_key() { (index, constraint, "i") } else { (constraint, index, "n") });
        }
    }
    Listing::of(&rows)
        .column("classid", OID, |(dependent, ..)| dependent.0)
        .column("objid", OID, |(dependent, ..)| dependent.1)
        .fixed("objsubid int4 = 0")
        .column("refclassid", OID, |(_, referenced, _)| referenced.0)
        .column("refobjid", OID, |(_, referenced, _)| referenced.1)
        .fixed("refobjsubid int4 = 0")
        .column("deptype", CHAR, |(.., kind)| *kind)
        .finish()
}
