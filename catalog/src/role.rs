//! Roles, and what each object records of its owner and its grants.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Id;

/// In a grant, every role.
pub const PUBLIC: Id = 0;
/// No role has this id, so it may do nothing. Whatever was not given a role has it.
pub const NOBODY: Id = 1;
/// It and its members pass every check.
pub const ADMIN: Id = 10;
/// Its members may reach outside the warehouse: files, URLs, connections and notifications.
pub const EXTERNAL_ACCESS: Id = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Role {
    pub id: Id,
    pub name: String,
    pub login: bool,
    /// In PostgreSQL's form for SCRAM-SHA-256.
    pub verifier: Option<Secret>,
    /// It has all the rights of these roles.
    pub member_of: BTreeSet<Id>,
    /// `CREATE` on the database.
    pub creates_schemas: bool,
    pub defaults: BTreeSet<DefaultGrant>,
}

/// Text that debug output leaves out.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Secret(pub String);

/// A grant that each new object of the role starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DefaultGrant {
    pub on: Securable,
    /// `None` is every schema.
    pub schema: Option<Id>,
    pub grant: Grant,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub owner: Id,
    pub grants: BTreeSet<Grant>,
}

/// To a role, or to [`PUBLIC`].
pub type Grant = (Id, Privilege);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Privilege {
    Insert,
    Select,
    Update,
    Delete,
    Truncate,
    References,
    Execute,
    Usage,
    Create,
}

/// The kinds of object that have an [`Access`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Securable {
    Schema,
    Relation,
    Dataflow,
}

impl Role {
    pub fn is_built_in(&self) -> bool {
        [ADMIN, EXTERNAL_ACCESS].contains(&self.id)
    }
}

impl Default for Access {
    fn default() -> Self {
        Self { owner: NOBODY, grants: BTreeSet::new() }
    }
}

impl Privilege {
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Insert => "INSERT",
            Self::Select => "SELECT",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Truncate => "TRUNCATE",
            Self::References => "REFERENCES",
            Self::Execute => "EXECUTE",
            Self::Usage => "USAGE",
            Self::Create => "CREATE",
        }
    }
}

impl Securable {
    pub fn privileges(self) -> &'static [Privilege] {
        use Privilege::{Create, Delete, Execute, Insert, References, Select, Truncate, Update, Usage};
        match self {
            Self::Schema => &[Usage, Create],
            Self::Relation => &[Insert, Select, Update, Delete, Truncate, References],
            Self::Dataflow => &[Select, Execute],
        }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("'...'")
    }
}
