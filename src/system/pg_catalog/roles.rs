//! Roles, their members, and privileges in the form that psql shows. No table holds a password or its verifier.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::Boolean;
use itertools::Itertools;
use lakewire_catalog::{ADMIN, Access, Catalog, Grant, Id, PUBLIC, Privilege, Securable};

use crate::error::Result;
use crate::sql::quote;
use crate::system::Listing;
use crate::system::objects::derived_oid;
use crate::system::table::{Context, SystemTable};
use crate::types::{self, CHAR, OID, TEXT};

pub fn tables() -> Vec<SystemTable> {
    vec![
        SystemTable::new("pg_authid", roles).numbered(1260),
        SystemTable::new("pg_roles", roles),
        SystemTable::new("pg_user", users),
        SystemTable::new("pg_auth_members", members).numbered(1261),
        SystemTable::new("pg_default_acl", defaults).numbered(826),
    ]
}

/// As in `{admin=arwdDx/admin,bi=r/admin}`, or `None` while only the owner has privileges.
pub fn acl(catalog: &Catalog, access: &Access, on: Securable) -> Option<Vec<String>> {
    let own = on.privileges().iter().map(|&privilege| (access.owner, privilege));
    let others = access.grants.iter().copied().filter(|grant| grant.0 != access.owner);
    (!access.grants.is_empty()).then(|| acl_items(catalog, access.owner, own.chain(others)))
}

fn acl_items(catalog: &Catalog, grantor: Id, grants: impl Iterator<Item = Grant>) -> Vec<String> {
    let name = |role: Id| if role == PUBLIC { String::new() } else { quote(&catalog.role_name(role)) };
    let grants = grants.collect_vec();
    let item = |held: &[Grant]| {
        let letters: String = held.iter().map(|grant| letter(grant.1)).collect();
        format!("{}={letters}/{}", name(held[0].0), name(grantor))
    };
    grants.chunk_by(|one, next| one.0 == next.0).map(item).collect()
}

fn letter(privilege: Privilege) -> char {
    match privilege {
        Privilege::Insert => 'a',
        Privilege::Select => 'r',
        Privilege::Update => 'w',
        Privilege::Delete => 'd',
        Privilege::Truncate => 'D',
        Privilege::References => 'x',
        Privilege::Execute => 'X',
        Privilege::Usage => 'U',
        Privilege::Create => 'C',
    }
}

fn roles(context: &Context) -> Result<RecordBatch> {
    let catalog = &context.objects.catalog;
    Listing::of(&catalog.roles().collect_vec())
        .column("rolname", TEXT, |role| &role.name)
        .column("rolsuper", Boolean, |role| catalog.rights(role.id).is_admin())
        .fixed("rolinherit bool = t")
        .column("rolcreaterole", Boolean, |role| catalog.rights(role.id).is_admin())
        .fixed("rolcreatedb bool = f")
        .column("rolcanlogin", Boolean, |role| role.login)
        .fixed(
            "rolreplication bool = f, rolconnlimit int4 = -1, rolpassword text = ********, rolvaliduntil timestamptz,
             rolbypassrls bool = f, rolconfig _text",
        )
        .column("oid", OID, |role| role.id)
        .finish()
}

fn users(context: &Context) -> Result<RecordBatch> {
    let catalog = &context.objects.catalog;
    Listing::of(&catalog.roles().filter(|role| role.login).collect_vec())
        .column("usename", TEXT, |role| &role.name)
        .column("usesysid", OID, |role| role.id)
        .fixed("usecreatedb bool = f")
        .column("usesuper", Boolean, |role| catalog.rights(role.id).is_admin())
        .fixed("userepl bool = f, usebypassrls bool = f, passwd text = ********, valuntil timestamptz, useconfig _text")
        .finish()
}

fn members(context: &Context) -> Result<RecordBatch> {
    let roles = context.objects.catalog.roles();
    let pairs = roles.flat_map(|role| role.member_of.iter().map(move |&group| (group, role.id))).collect_vec();
    Listing::of(&pairs)
        .column("roleid", OID, |pair| pair.0)
        .column("member", OID, |pair| pair.1)
        .column("grantor", OID, |_| ADMIN)
        .fixed("admin_option bool = f")
        .finish()
}

fn defaults(context: &Context) -> Result<RecordBatch> {
    let catalog = &context.objects.catalog;
    let mut groups: BTreeMap<(Id, Id, Securable), Vec<Grant>> = BTreeMap::new();
    for role in catalog.roles() {
        for default in
            role.defaults.iter().filter(|default| default.schema.is_none_or(|id| catalog.access(id).is_some()))
        {
            groups.entry((role.id, default.schema.unwrap_or(0), default.on)).or_default().push(default.grant);
        }
    }
    Listing::of(&groups.into_iter().collect_vec())
        .column("oid", OID, |(key, _)| derived_oid(&format!("default privileges {key:?}")))
        .column("defaclrole", OID, |(key, _)| key.0)
        .column("defaclnamespace", OID, |(key, _)| key.1)
        .column("defaclobjtype", CHAR, |(key, _)| match key.2 {
            Securable::Schema => "n",
            Securable::Relation => "r",
            Securable::Dataflow => "D",
        })
        .column("defaclacl", types::list_of(TEXT), |(key, grants)| acl_items(catalog, key.0, grants.iter().copied()))
        .finish()
}
