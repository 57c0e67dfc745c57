//! The types that Lakewire can send or that drivers look for, under PostgreSQL's names and OIDs.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::{Boolean, Int16};
use postgres_types::{Kind, Type};

use super::procedures;
use crate::error::Result;
use crate::system::Listing;
use crate::system::objects::{OWNER, Oid, PG_CATALOG};
use crate::system::table::{Context, SystemTable};
use crate::types::{self, CHAR, OID, TEXT};

const DEFAULT_COLLATION: Oid = 100;

/// PostgreSQL's own types have OIDs below this.
const BUILT_IN: Oid = 10_000;

/// Each type with its name in SQL, its length, its category, and the stem of its I/O functions' names.
const SCALARS: &[(Type, &str, i32, &str, &str)] = &[
    (Type::BOOL, "boolean", 1, "B", "bool"),
    (Type::BYTEA, "bytea", -1, "U", "bytea"),
    (Type::CHAR, "\"char\"", 1, "Z", "char"),
    (Type::NAME, "name", 64, "S", "name"),
    (Type::INT8, "bigint", 8, "N", "int8"),
    (Type::INT2, "smallint", 2, "N", "int2"),
    (Type::INT2_VECTOR, "int2vector", -1, "A", "int2vector"),
    (Type::INT4, "integer", 4, "N", "int4"),
    (Type::REGPROC, "regproc", 4, "N", "regproc"),
    (Type::TEXT, "text", -1, "S", "text"),
    (Type::OID, "oid", 4, "N", "oid"),
    (Type::OID_VECTOR, "oidvector", -1, "A", "oidvector"),
    (Type::JSON, "json", -1, "U", "json_"),
    (Type::FLOAT4, "real", 4, "N", "float4"),
    (Type::FLOAT8, "double precision", 8, "N", "float8"),
    (Type::UNKNOWN, "unknown", -2, "X", "unknown"),
    (Type::ACLITEM, "aclitem", 12, "U", "aclitem"),
    (Type::BPCHAR, "character", -1, "S", "bpchar"),
    (Type::VARCHAR, "character varying", -1, "S", "varchar"),
    (Type::DATE, "date", 4, "D", "date_"),
    (Type::TIME, "time without time zone", 8, "D", "time_"),
    (Type::TIMESTAMP, "timestamp without time zone", 8, "D", "timestamp_"),
    (Type::TIMESTAMPTZ, "timestamp with time zone", 8, "D", "timestamptz_"),
    (Type::INTERVAL, "interval", 16, "T", "interval_"),
    (Type::NUMERIC, "numeric", -1, "N", "numeric_"),
    (Type::REGCLASS, "regclass", 4, "N", "regclass"),
    (Type::REGTYPE, "regtype", 4, "N", "regtype"),
    (Type::RECORD, "record", -1, "P", "record_"),
    (Type::VOID, "void", 4, "P", "void_"),
    (Type::UUID, "uuid", 16, "U", "uuid_"),
    (Type::JSONB, "jsonb", -1, "U", "jsonb_"),
    (Type::REGNAMESPACE, "regnamespace", 4, "N", "regnamespace"),
    (Type::REGROLE, "regrole", 4, "N", "regrole"),
];

pub struct PgType {
    pub oid: Oid,
    pub name: String,
    pub sql_name: String,
    /// Bytes in a value, or less than 0 if that varies.
    pub length: i32,
    /// 0 unless it is an array.
    pub element: Oid,
    pub collation: Oid,
    pub io_stem: &'static str,
    array: Oid,
    category: &'static str,
    is_pseudo: bool,
}

static TYPES: LazyLock<BTreeMap<Oid, PgType>> = LazyLock::new(|| {
    let known: Vec<Type> = (0..BUILT_IN).filter_map(Type::from_oid).collect();
    let mut all = BTreeMap::new();
    for &(ref pg_type, sql_name, length, category, io_stem) in SCALARS {
        let array = known.iter().find(|array| array.name().strip_prefix('_') == Some(pg_type.name()));
        let collation = if category == "S" { DEFAULT_COLLATION } else { 0 };
        let is_pseudo = matches!(category, "P" | "X");
        let scalar = PgType {
            oid: pg_type.oid(),
            name: pg_type.name().into(),
            sql_name: sql_name.into(),
            length,
            element: if let Kind::Array(element) = pg_type.kind() { element.oid() } else { 0 },
            collation,
            io_stem,
            array: array.map_or(0, Type::oid),
            category,
            is_pseudo,
        };
        let array = array.map(|array| PgType {
            oid: array.oid(),
            name: array.name().into(),
            sql_name: format!("{sql_name}[]"),
            length: -1,
            element: pg_type.oid(),
            collation,
            io_stem: "array_",
            array: 0,
            category: "A",
            is_pseudo,
        });
        all.extend(array.into_iter().chain([scalar]).map(|made| (made.oid, made)));
    }
    all
});

impl PgType {
    pub fn all() -> impl Iterator<Item = &'static Self> {
        TYPES.values()
    }

    pub fn by_oid(oid: Oid) -> Option<&'static Self> {
        TYPES.get(&oid)
    }

    /// By either of its names.
    pub fn by_name(name: &str) -> Option<&'static Self> {
        Self::all().find(|known| known.name == name || known.sql_name == name)
    }

    /// Its name in SQL, with the length or the digits that `modifier` stands for.
    pub fn format(&self, modifier: i32) -> String {
        match (self.max_length(modifier), self.digits(modifier), Self::by_oid(self.element)) {
            (Some(length), ..) => format!("{}({length})", self.sql_name),
            (_, Some((precision, scale)), _) => format!("numeric({precision},{scale})"),
            (.., Some(element)) if self.name.starts_with('_') => format!("{}[]", element.format(modifier)),
            _ => self.sql_name.clone(),
        }
    }

    /// The `n` of `varchar(n)`.
    pub fn max_length(&self, modifier: i32) -> Option<i32> {
        (matches!(self.name.as_str(), "varchar" | "bpchar") && modifier >= 4).then(|| modifier - 4)
    }

    /// A numeric's precision and scale.
    pub fn digits(&self, modifier: i32) -> Option<(i32, i32)> {
        (self.name == "numeric" && modifier >= 4).then(|| ((modifier - 4) >> 16, (modifier - 4) & 0xffff))
    }

    pub fn is_by_value(&self) -> bool {
        (1..=8).contains(&self.length)
    }

    pub fn alignment(&self) -> &'static str {
        match self.length {
            1 => "c",
            2 => "s",
            8 => "d",
            _ => "i",
        }
    }

    pub fn storage(&self) -> &'static str {
        if self.length == -1 { "x" } else { "p" }
    }
}

pub fn tables() -> Vec<SystemTable> {
    vec![
        SystemTable::new("pg_type", list).numbered(1247).constant(),
        SystemTable::new("pg_collation", collations).numbered(3456).constant(),
    ]
}

fn list(_: &Context) -> Result<RecordBatch> {
    let regproc = || types::reference_type(&Type::REGPROC);
    let io = |of: &PgType, suffix: &str| procedures::reference(&format!("{}{suffix}", of.io_stem));
    let is_preferred = |of: &PgType| ["bool", "text", "oid", "float8", "timestamptz", "interval"].contains(&&*of.name);
    Listing::of(&PgType::all().collect::<Vec<_>>())
        .column("oid", OID, |of| of.oid)
        .column("typname", TEXT, |of| &of.name)
        .column("typnamespace", OID, |_| PG_CATALOG.0)
        .column("typowner", OID, |_| OWNER)
        .column("typlen", Int16, |of| of.length)
        .column("typbyval", Boolean, |of| of.is_by_value())
        .column("typtype", CHAR, |of| if of.is_pseudo { "p" } else { "b" })
        .column("typcategory", CHAR, |of| of.category)
        .column("typispreferred", Boolean, |of| is_preferred(of))
        .fixed("typisdefined bool = t")
        .column("typdelim", CHAR, |_| ",")
        .fixed("typrelid oid = 0")
        .column("typsubscript", regproc(), |_| procedures::none())
        .column("typelem", OID, |of| of.element)
        .column("typarray", OID, |of| of.array)
        .column("typinput", regproc(), |of| io(of, "in"))
        .column("typoutput", regproc(), |of| io(of, "out"))
        .column("typreceive", regproc(), |of| io(of, "recv"))
        .column("typsend", regproc(), |of| io(of, "send"))
        .column("typmodin", regproc(), |_| procedures::none())
        .column("typmodout", regproc(), |_| procedures::none())
        .column("typanalyze", regproc(), |_| procedures::none())
        .column("typalign", CHAR, |of| of.alignment())
        .column("typstorage", CHAR, |of| of.storage())
        .fixed("typnotnull bool = f, typbasetype oid = 0, typtypmod int4 = -1, typndims int4 = 0")
        .column("typcollation", OID, |of| of.collation)
        .fixed("typdefaultbin text, typdefault text, typacl _text")
        .finish()
}

fn collations(_: &Context) -> Result<RecordBatch> {
    Listing::of(&[(DEFAULT_COLLATION, "default"), (950, "C"), (951, "POSIX")])
        .column("oid", OID, |(oid, _)| *oid)
        .column("collname", TEXT, |(_, name)| *name)
        .column("collnamespace", OID, |_| PG_CATALOG.0)
        .column("collowner", OID, |_| OWNER)
        .fixed(
            "collprovider char = c, collisdeterministic bool = t, collencoding int4 = -1, collcollate text = C,
             collctype text = C, colliculocale text, collversion text",
        )
        .finish()
}
