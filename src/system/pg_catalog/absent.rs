//! The tables of things that Lakewire does not have. Clients join them all the same, so they are here, and empty.

use crate::system::objects::Oid;
use crate::system::table::SystemTable;

/// Each one's name, its OID or 0 if it is a view, and its columns.
const TABLES: &[(&str, Oid, &str)] = &[
    ("pg_db_role_setting", 2964, "setdatabase oid, setrole oid, setconfig _text"),
    ("pg_enum", 3501, "oid oid, enumtypid oid, enumsortorder float4, enumlabel name"),
    (
        "pg_event_trigger",
        3466,
        "oid oid, evtname name, evtevent name, evtowner oid, evtfoid oid, evtenabled char, evttags _text",
    ),
    (
        "pg_extension",
        3079,
        "oid oid, extname name, extowner oid, extnamespace oid, extrelocatable bool, extversion text,
         extconfig _oid, extcondition _text",
    ),
    (
        "pg_foreign_data_wrapper",
        2328,
        "oid oid, fdwname name, fdwowner oid, fdwhandler oid, fdwvalidator oid, fdwacl _text, fdwoptions _text",
    ),
    (
        "pg_foreign_server",
        1417,
        "oid oid, srvname name, srvowner oid, srvfdw oid, srvtype text, srvversion text, srvacl _text,
         srvoptions _text",
    ),
    ("pg_foreign_table", 3118, "ftrelid oid, ftserver oid, ftoptions _text"),
    ("pg_inherits", 2611, "inhrelid oid, inhparent oid, inhseqno int4, inhdetachpending bool"),
    (
        "pg_opclass",
        2616,
        "oid oid, opcmethod oid, opcname name, opcnamespace oid, opcowner oid, opcfamily oid, opcintype oid,
         opcdefault bool, opckeytype oid",
    ),
    (
        "pg_partitioned_table",
        3350,
        "partrelid oid, partstrat char, partnatts int2, partdefid oid, partattrs int2vector, partclass oidvector,
         partcollation oidvector, partexprs text",
    ),
    (
        "pg_policy",
        3256,
        "oid oid, polname name, polrelid oid, polcmd char, polpermissive bool, polroles _oid, polqual text,
         polwithcheck text",
    ),
    (
        "pg_publication",
        6104,
        "oid oid, pubname name, pubowner oid, puballtables bool, pubinsert bool, pubupdate bool, pubdelete bool,
         pubtruncate bool, pubviaroot bool",
    ),
    ("pg_publication_namespace", 6237, "oid oid, pnpubid oid, pnnspid oid"),
    ("pg_publication_rel", 6106, "oid oid, prpubid oid, prrelid oid, prqual text, prattrs int2vector"),
    (
        "pg_range",
        3541,
        "rngtypid oid, rngsubtype oid, rngmultitypid oid, rngcollation oid, rngsubopc oid, rngcanonical regproc,
         rngsubdiff regproc",
    ),
    (
        "pg_sequence",
        2224,
        "seqrelid oid, seqtypid oid, seqstart int8, seqincrement int8, seqmax int8, seqmin int8, seqcache int8,
         seqcycle bool",
    ),
    ("pg_shdescription", 2396, "objoid oid, classoid oid, description text"),
    (
        "pg_statistic_ext",
        3381,
        "oid oid, stxrelid oid, stxname name, stxnamespace oid, stxowner oid, stxstattarget int4,
         stxkeys int2vector, stxkind _char, stxexprs text",
    ),
    (
        "pg_trigger",
        2620,
        "oid oid, tgrelid oid, tgparentid oid, tgname name, tgfoid oid, tgtype int2, tgenabled char,
         tgisinternal bool, tgconstrrelid oid, tgconstrindid oid, tgconstraint oid, tgdeferrable bool,
         tginitdeferred bool, tgnargs int2, tgattr int2vector, tgargs bytea, tgqual text, tgoldtable name,
         tgnewtable name",
    ),
    ("pg_available_extensions", 0, "name name, default_version text, installed_version text, comment text"),
    (
        "pg_locks",
        0,
        "locktype text, database oid, relation oid, page int4, tuple int2, virtualxid text, transactionid oid,
         classid oid, objid oid, objsubid int2, virtualtransaction text, pid int4, mode text, granted bool,
         fastpath bool, waitstart timestamptz",
    ),
    (
        "pg_policies",
        0,
        "schemaname name, tablename name, policyname name, permissive text, roles _name, cmd text, qual text,
         with_check text",
    ),
    ("pg_rules", 0, "schemaname name, tablename name, rulename name, definition text"),
    (
        "pg_sequences",
        0,
        "schemaname name, sequencename name, sequenceowner name, data_type regtype, start_value int8,
         min_value int8, max_value int8, increment_by int8, cycle bool, cache_size int8, last_value int8",
    ),
];

pub fn tables() -> Vec<SystemTable> {
    TABLES.iter().map(|&(name, oid, columns)| SystemTable::empty(name, columns).numbered(oid)).collect()
}
