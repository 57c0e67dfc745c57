//! The functions that SQL can call, each in one of its forms, and the I/O functions that drivers know types by.

use std::sync::OnceLock;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::{self, Int16};
use itertools::Itertools;
use postgres_types::Type;

use super::types::PgType;
use crate::error::Result;
use crate::query::{Environment, Semantics};
use crate::system::datum::Datum;
use crate::system::objects::{OWNER, Oid, PG_CATALOG, derived_oid};
use crate::system::table::{Context, SystemTable};
use crate::system::{Listing, functions};
use crate::types::{self, CHAR, OID, TEXT, vector_of};

pub struct Procedure {
    pub oid: Oid,
    pub name: String,
    pub parameters: Vec<Oid>,
    pub returns: Oid,
}

pub fn tables() -> Vec<SystemTable> {
    vec![SystemTable::new("pg_proc", list).numbered(1255).constant()]
}

pub fn all(environment: &Environment) -> &'static [Procedure] {
    static ALL: OnceLock<Vec<Procedure>> = OnceLock::new();
    ALL.get_or_init(|| {
        let oid = |data_type: &DataType| types::pg_type(data_type).oid();
        let mut all = Vec::new();
        let mut add = |name: String, parameters: Vec<Oid>, returns: Oid| {
            all.push(Procedure { oid: oid_of(&name), name, parameters, returns });
        };
        for (name, parameters, returns) in environment.semantics.signatures().into_iter().chain(functions::signatures())
        {
            add(name.into(), parameters.iter().map(oid).collect(), oid(&returns));
        }
        for of in PgType::all() {
            for (read, write, form) in [("in", "out", Type::TEXT.oid()), ("recv", "send", Type::BYTEA.oid())] {
                add(format!("{}{read}", of.io_stem), vec![form], of.oid);
                add(format!("{}{write}", of.io_stem), vec![of.oid], form);
            }
        }
        all.into_iter().unique_by(|procedure| procedure.oid).collect()
    })
}

/// The `regproc` of this name.
pub fn reference(name: &str) -> Datum {
    Datum::Reference(oid_of(name), name.into())
}

/// The `regproc` that stands for no function.
pub fn none() -> Datum {
    Datum::Reference(0, "-".into())
}

fn oid_of(name: &str) -> Oid {
    derived_oid(&format!("function {name}"))
}

fn list(context: &Context) -> Result<RecordBatch> {
    Listing::of(context.environment.map_or(&[][..], all))
        .column("oid", OID, |procedure| procedure.oid)
        .column("proname", TEXT, |procedure| &procedure.name)
        .column("pronamespace", OID, |_| PG_CATALOG.0)
        .column("proowner", OID, |_| OWNER)
        .fixed("prolang oid = 12, procost float4 = 1, prorows float4 = 0, provariadic oid = 0")
        .column("prosupport", types::reference_type(&Type::REGPROC), |_| none())
        .column("prokind", CHAR, |procedure| if Semantics::is_aggregate(&procedure.name) { "a" } else { "f" })
        .fixed(
            "prosecdef bool = f, proleakproof bool = f, proisstrict bool, proretset bool = f, provolatile char,
             proparallel char",
        )
        .column("pronargs", Int16, |procedure| procedure.parameters.len())
        .fixed("pronargdefaults int2 = 0")
        .column("prorettype", OID, |procedure| procedure.returns)
        .column("proargtypes", vector_of(OID), |procedure| procedure.parameters.clone())
        .fixed("proallargtypes _oid, proargmodes _char, proargnames _text, proargdefaults text, protrftypes _oid")
        .column("prosrc", TEXT, |procedure| &procedure.name)
        .fixed("probin text, prosqlbody text, proconfig _text, proacl _text")
        .finish()
}
