//! What one role may do under one catalog. Every decision about access is made here.

use crate::{
    ADMIN, Access, Catalog, Dataflow, EXTERNAL_ACCESS, Id, Kind, Object, PUBLIC, Privilege, Relation, Rule,
    STATE_SCHEMA, Schema, Securable,
};

pub struct Rights<'a> {
    catalog: &'a Catalog,
    role: Id,
    /// Its own id, those of the roles that it belongs to at any depth, and [`PUBLIC`]. Not worked out for `admin`.
    held: Vec<Id>,
    is_admin: bool,
}

#[derive(Debug)]
pub struct Denied {
    pub message: String,
    pub hint: String,
}

type Checked = Result<(), Denied>;

/// An object that has an owner and grants.
pub trait Secured {
    fn access(&self) -> &Access;

    /// As in `table gold.sales`.
    fn label(&self) -> String;
}

impl Catalog {
    /// A role that does not exist has none.
    pub fn rights(&self, role: Id) -> Rights<'_> {
        let mut held = if role == ADMIN { Vec::new() } else { self.memberships(role) };
        if role == PUBLIC || !held.is_empty() {
            held.push(PUBLIC);
        }
        Rights { catalog: self, role, is_admin: role == ADMIN || held.contains(&ADMIN), held }
    }

    /// The role itself, and those that it belongs to at any depth.
    pub fn memberships(&self, role: Id) -> Vec<Id> {
        let (mut found, mut pending) = (Vec::new(), vec![role]);
        while let Some(id) = pending.pop() {
            if let Some(role) = self.role_by_id(id).filter(|_| !found.contains(&id)) {
                found.push(id);
                pending.extend(&role.member_of);
            }
        }
        found
    }

    pub fn role_name(&self, role: Id) -> String {
        self.role_by_id(role).map_or_else(|| format!("unknown (OID={role})"), |role| role.name.clone())
    }

    /// What an object starts with if `creator` makes it now.
    pub fn new_access(&self, object: &Object, creator: Id) -> Access {
        let mut access = Access { owner: creator, ..Access::default() };
        let (on, schema) = match object {
            Object::Schema(_) => (Securable::Schema, None),
            Object::Dataflow(_) => (Securable::Dataflow, None),
            Object::Relation(relation) if let Some(schema) = self.schema(&relation.schema) => {
                (Securable::Relation, Some(schema.id))
            }
            _ => return access,
        };
        let defaults = self.role_by_id(creator).into_iter().flat_map(|role| &role.defaults);
        let fitting = defaults.filter(|given| given.on == on && (given.schema.is_none() || given.schema == schema));
        access.grants.extend(fitting.map(|given| given.grant));
        access
    }
}

impl Rights<'_> {
    pub fn is_admin(&self) -> bool {
        self.is_admin
    }

    /// Whether it has every right of `role`.
    pub fn includes(&self, role: Id) -> bool {
        self.is_admin || self.held.contains(&role)
    }

    pub fn owns(&self, object: &impl Secured) -> bool {
        self.includes(object.access().owner)
    }

    pub fn has(&self, privilege: Privilege, object: &impl Secured) -> bool {
        self.owns(object) || self.held.iter().any(|&role| object.access().grants.contains(&(role, privilege)))
    }

    fn has_any(&self, object: &impl Secured) -> bool {
        self.owns(object) || object.access().grants.iter().any(|(role, _)| self.held.contains(role))
    }

    pub fn creates_schemas(&self) -> bool {
        self.is_admin || self.held.iter().filter_map(|&id| self.catalog.role_by_id(id)).any(|role| role.creates_schemas)
    }

    fn sees(&self, relation: &Relation) -> bool {
        self.has_any(relation) && self.require_schema_of(relation).is_ok()
    }

    pub fn require(&self, privilege: Privilege, object: &impl Secured) -> Checked {
        self.check(self.has(privilege, object), |role| {
            let (object, privilege) = (object.label(), privilege.keyword());
            (format!("permission denied for {object}"), format!("Its owner can grant {privilege} on it to \"{role}\"."))
        })
    }

    /// A privilege on a table or view is of no use without `USAGE` on its schema.
    pub fn require_on(&self, privilege: Privilege, relation: &Relation) -> Checked {
        self.require_schema_of(relation)?;
        self.require(privilege, relation)
    }

    pub fn require_schema_of(&self, relation: &Relation) -> Checked {
        if self.is_admin {
            return Ok(());
        }
        match self.catalog.schema(&relation.schema) {
            Some(schema) => self.require(Privilege::Usage, &**schema),
            None if relation.schema == STATE_SCHEMA => self.require_admin("read the state of a dataflow"),
            None => Ok(()),
        }
    }

    /// Any role may make what is in no schema of the catalog: temporary relations, and a dataflow's state.
    pub fn require_creation_in(&self, schema: &str) -> Checked {
        self.catalog.schema(schema).map_or(Ok(()), |schema| self.require(Privilege::Create, &**schema))
    }

    pub fn require_owner(&self, object: &impl Secured) -> Checked {
        self.check(self.owns(object), |role| {
            let owner = self.catalog.role_name(object.access().owner);
            let hint = format!("It belongs to \"{owner}\", of which \"{role}\" is not a member.");
            (format!("must be owner of {}", object.label()), hint)
        })
    }

    /// `action` follows "permission denied to", here and below.
    pub fn require_member(&self, of: Id, action: &str) -> Checked {
        self.check(self.includes(of), |role| {
            let hint = format!("Role \"{role}\" would have to be a member of \"{}\".", self.catalog.role_name(of));
            (format!("permission denied to {action}"), hint)
        })
    }

    pub fn require_admin(&self, action: &str) -> Checked {
        self.require_member(ADMIN, action)
    }

    pub fn require_external(&self, action: &str) -> Checked {
        self.require_member(EXTERNAL_ACCESS, action)
    }

    fn check(&self, passes: bool, words: impl FnOnce(&str) -> (String, String)) -> Checked {
        if passes {
            return Ok(());
        }
        let (message, hint) = words(&self.catalog.role_name(self.role));
        Err(Denied { message, hint })
    }

    /// The catalog without the objects that it may not know of, and without the foreign keys to those.
    pub fn visible(&self) -> Catalog {
        let (whole, mut visible) = (self.catalog, self.catalog.clone());
        if self.is_admin {
            return visible;
        }
        let schemas = whole.schemas().filter(|schema| !self.has_any(&***schema)).map(|schema| schema.id);
        let relations = whole.relations().filter(|relation| !self.sees(relation)).map(|relation| relation.id);
        let dataflows = whole.dataflows().filter(|flow| !self.has(Privilege::Select, &***flow)).map(|flow| flow.id);
        let connections = whole.connections().filter(|_| !self.includes(EXTERNAL_ACCESS)).map(|hidden| hidden.id);
        schemas.chain(relations).chain(dataflows).chain(connections).for_each(|id| visible.remove(id));

        let seen = visible.clone();
        let is_hidden = |id: Id| seen.relation_by_id(id).is_none();
        for relation in seen.relations().filter(|relation| relation.references().into_iter().any(is_hidden)) {
            let mut relation = Relation::clone(relation);
            if let Kind::Table(table) = &mut relation.kind {
                table.constraints.retain(|key| !matches!(key.rule, Rule::ForeignKey { table, .. } if is_hidden(table)));
                visible.put(relation.into());
            }
        }
        visible
    }

    /// Whether the role still has them all under a later catalog, as far as the objects are still there.
    pub fn are_kept_in(&self, later: &Catalog) -> bool {
        let (then, now) = (self.catalog, later.rights(self.role));
        if now.is_admin || then.is_same_as(later) {
            return true;
        }
        self.held.iter().all(|&role| now.includes(role))
            && (now.creates_schemas() || !self.creates_schemas())
            && then.accesses().all(|(id, before)| {
                let Some(after) = later.access(id).filter(|after| *after != before) else { return true };
                let is_kept = |&(role, privilege): &(Id, Privilege)| !self.includes(role) || now.has(privilege, after);
                (now.owns(after) || !self.owns(before)) && before.grants.iter().all(is_kept)
            })
    }
}

impl Secured for Access {
    fn access(&self) -> &Access {
        self
    }

    fn label(&self) -> String {
        "the object".into()
    }
}

impl Secured for Schema {
    fn access(&self) -> &Access {
        &self.access
    }

    fn label(&self) -> String {
        format!("schema {}", self.name)
    }
}

impl Secured for Relation {
    fn access(&self) -> &Access {
        &self.access
    }

    fn label(&self) -> String {
        format!("{} {}", if self.as_view().is_some() { "view" } else { "table" }, self.qualified())
    }
}

impl Secured for Dataflow {
    fn access(&self) -> &Access {
        &self.access
    }

    fn label(&self) -> String {
        format!("{} {}", if self.materialized_view { "materialized view" } else { "dataflow" }, self.name)
    }
}
