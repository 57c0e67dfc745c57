//! GRANT and REVOKE, default privileges, and changes of owner. Only an object's owner grants it or gives it away.

use std::collections::BTreeSet;

use itertools::iproduct;
use lakewire_catalog::{Dataflow, DefaultGrant, Grant, Id, PUBLIC, Securable, Secured};

use super::Tables;
use crate::error::{Error, Result};
use crate::query::names;
use crate::sql::{GrantTarget, Grants, Name, ObjectKind, RoleName, TableName};

impl Tables<'_> {
    pub(super) fn grant(&mut self, change: &Grants, target: &GrantTarget) -> Result<()> {
        let grants = self.listed_grants(change)?;
        for id in self.owned_targets(target)? {
            self.transaction.change_access(id, |access| apply(&mut access.grants, &grants, change.grants));
        }
        Ok(())
    }

    fn owned_targets(&self, target: &GrantTarget) -> Result<Vec<Id>> {
        let (catalog, search_path) = (self.catalog(), &self.environment.search_path);
        let mut ids = Vec::new();
        match target {
            GrantTarget::Schemas(schemas) => {
                for name in schemas {
                    let schema = names::schema(catalog, name)?;
                    ids.push(self.owned(schema.id, &**schema)?);
                }
            }
            GrantTarget::Relations(relations) => {
                for name in relations {
                    let relation = names::relation(catalog, search_path, name)?;
                    ids.push(self.owned(relation.id, &*relation)?);
                }
            }
            GrantTarget::RelationsIn(schemas) => {
                for name in schemas {
                    for relation in catalog.relations_in(&names::schema(catalog, name)?.name) {
                        ids.push(self.owned(relation.id, &**relation)?);
                    }
                }
            }
            GrantTarget::Dataflows(dataflows) => {
                for name in dataflows {
                    let dataflow = self.dataflow(name)?;
                    ids.push(self.owned(dataflow.id, &*dataflow)?);
                }
            }
        }
        Ok(ids)
    }

    fn owned(&self, id: Id, object: &impl Secured) -> Result<Id> {
        self.transaction.rights().require_owner(object)?;
        Ok(id)
    }

    pub(super) fn grant_by_default(
        &mut self,
        change: &Grants,
        on: Securable,
        creators: &[RoleName],
        schemas: &[Name],
    ) -> Result<()> {
        let schema = |name: &Name| names::schema(self.catalog(), name).map(|schema| Some(schema.id));
        let mut schemas: Vec<Option<Id>> = schemas.iter().map(schema).collect::<Result<_>>()?;
        if schemas.is_empty() {
            schemas.push(None);
        }
        let defaults: Vec<DefaultGrant> = iproduct!(schemas, self.listed_grants(change)?)
            .map(|(schema, grant)| DefaultGrant { on, schema, grant })
            .collect();
        let current = [RoleName::Current];
        for creator in if creators.is_empty() { &current[..] } else { creators } {
            let creator = self.included_role(creator, "change default privileges")?;
            self.change_role(creator, |role| apply(&mut role.defaults, &defaults, change.grants));
        }
        Ok(())
    }

    pub(super) fn grant_database(&mut self, grants: bool, creates: bool, roles: &[RoleName]) -> Result<()> {
        self.transaction.rights().require_admin("grant or revoke on the database")?;
        for role in roles {
            match self.grantee(role)? {
                PUBLIC if creates && grants => {
                    return Err(Error::unsupported("granting CREATE on the database to PUBLIC"));
                }
                id if creates => self.change_role(id, |role| role.creates_schemas = grants),
                _ => {}
            }
        }
        Ok(())
    }

    fn listed_grants(&self, change: &Grants) -> Result<Vec<Grant>> {
        let grantees: Vec<Id> = change.grantees.iter().map(|name| self.grantee(name)).collect::<Result<_>>()?;
        Ok(iproduct!(grantees, change.privileges.iter().copied()).collect())
    }

    fn grantee(&self, name: &RoleName) -> Result<Id> {
        if matches!(name, RoleName::Named(name) if name.text == "public") { Ok(PUBLIC) } else { self.role_id(name) }
    }

    /// A role whose rights the current one has anyway.
    pub(super) fn included_role(&self, name: &RoleName, action: &str) -> Result<Id> {
        let role = self.role_id(name)?;
        self.transaction.rights().require_member(role, action)?;
        Ok(role)
    }

    pub(super) fn set_owner(
        &mut self,
        kind: ObjectKind,
        name: &TableName,
        if_exists: bool,
        to: &RoleName,
    ) -> Result<()> {
        // A view or a dataflow runs as its owner, so none may be handed to a role that has more rights.
        let owner = self.included_role(to, "give an object to that role")?;
        let ids = match kind {
            ObjectKind::Schema => self.owned_targets(&GrantTarget::Schemas(vec![name.name.clone()]))?,
            ObjectKind::Dataflow => self.owned_parts(&*self.dataflow(&name.name)?)?,
            _ => {
                let Some(relation) = self.find(name)? else {
                    return self.skip_if(if_exists, names::undefined_relation(self.catalog(), name));
                };
                if kind != ObjectKind::Table {
                    self.check_kind(&relation, kind)?;
                }
                match self.catalog().dataflow(&relation.qualified()).filter(|dataflow| dataflow.materialized_view) {
                    Some(dataflow) => self.owned_parts(dataflow)?,
                    None => [vec![self.owned(relation.id, &*relation)?], self.marks(relation.id)].concat(),
                }
            }
        };
        ids.into_iter().for_each(|id| self.transaction.change_access(id, |access| access.owner = owner));
        Ok(())
    }

    /// A dataflow changes hands together with the tables that it made, since it writes only its owner's tables.
    fn owned_parts(&self, dataflow: &Dataflow) -> Result<Vec<Id>> {
        let mut ids = vec![self.owned(dataflow.id, dataflow)?];
        for table in dataflow.writes.iter().filter_map(|&id| self.catalog().relation_by_id(id)) {
            let maker = table.as_table().and_then(|table| table.origin.as_ref()?.dataflow.as_ref());
            if maker == Some(&dataflow.name) {
                ids.push(self.owned(table.id, &**table)?);
                ids.extend(self.marks(table.id));
            }
        }
        ids.extend(dataflow.state_tables());
        Ok(ids)
    }

    pub(super) fn reassign(&mut self, from: &[RoleName], to: &RoleName) -> Result<()> {
        let role = |name: &RoleName| self.included_role(name, "reassign objects");
        let (from, to) = (from.iter().map(role).collect::<Result<Vec<Id>>>()?, role(to)?);
        let catalog = self.catalog().clone();
        for (id, _) in catalog.accesses().filter(|(_, access)| from.contains(&access.owner)) {
            self.transaction.change_access(id, |access| access.owner = to);
        }
        Ok(())
    }
}

fn apply<T: Copy + Ord>(held: &mut BTreeSet<T>, listed: &[T], grants: bool) {
    if grants {
        held.extend(listed.iter().copied());
    } else {
        held.retain(|item| !listed.contains(item));
    }
}
