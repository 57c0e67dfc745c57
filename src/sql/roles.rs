//! The statements about roles and their rights.

use lakewire_catalog::{Privilege, Secret, Securable};

use super::{Name, ObjectKind, TableName};

#[derive(Clone, Debug)]
pub enum RoleStatement {
    Create(Name, Vec<RoleOption>),
    Alter(RoleName, Vec<RoleOption>),
    Drop {
        names: Vec<Name>,
        if_exists: bool,
    },
    /// `GRANT role TO member`, or its `REVOKE`.
    Membership {
        grants: bool,
        roles: Vec<Name>,
        members: Vec<RoleName>,
    },
    Privileges(Grants, GrantTarget),
    /// `CREATE` on the database, if `creates`, besides what every role has.
    Database {
        grants: bool,
        creates: bool,
        roles: Vec<RoleName>,
    },
    /// No `creators` means the current role, and no `schemas` all of them.
    Defaults {
        change: Grants,
        on: Securable,
        creators: Vec<RoleName>,
        schemas: Vec<Name>,
    },
    /// The names of schemas and dataflows have no `schema`.
    Owner {
        kind: ObjectKind,
        name: TableName,
        if_exists: bool,
        owner: RoleName,
    },
    Reassign {
        from: Vec<RoleName>,
        to: RoleName,
    },
}

#[derive(Clone, Debug)]
pub enum RoleName {
    Named(Name),
    /// `CURRENT_USER` or `CURRENT_ROLE`.
    Current,
}

#[derive(Clone, Debug)]
pub enum RoleOption {
    Login(bool),
    /// Membership of `admin`.
    Superuser(bool),
    Password(Option<Secret>),
    InRole(Vec<Name>),
    Rename(Name),
}

#[derive(Clone, Debug)]
pub struct Grants {
    /// Else it revokes.
    pub grants: bool,
    /// All are privileges of the kind of object that is named.
    pub privileges: Vec<Privilege>,
    pub grantees: Vec<RoleName>,
}

#[derive(Clone, Debug)]
pub enum GrantTarget {
    Schemas(Vec<Name>),
    Relations(Vec<TableName>),
    /// `ALL TABLES IN SCHEMA`.
    RelationsIn(Vec<Name>),
    Dataflows(Vec<Name>),
}

impl RoleStatement {
    pub fn tag(&self) -> &'static str {
        match self {
            Self::Create(..) => "CREATE ROLE",
            Self::Alter(..) => "ALTER ROLE",
            Self::Drop { .. } => "DROP ROLE",
            Self::Membership { grants: true, .. } => "GRANT ROLE",
            Self::Membership { .. } => "REVOKE ROLE",
            Self::Privileges(Grants { grants: true, .. }, _) | Self::Database { grants: true, .. } => "GRANT",
            Self::Privileges(..) | Self::Database { .. } => "REVOKE",
            Self::Defaults { .. } => "ALTER DEFAULT PRIVILEGES",
            Self::Owner { kind, .. } => match kind {
                ObjectKind::Schema => "ALTER SCHEMA",
                ObjectKind::Table => "ALTER TABLE",
                ObjectKind::View => "ALTER VIEW",
                ObjectKind::MaterializedView => "ALTER MATERIALIZED VIEW",
                ObjectKind::Dataflow => "ALTER DATAFLOW",
            },
            Self::Reassign { .. } => "REASSIGN OWNED",
        }
    }
}
