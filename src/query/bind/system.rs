//! What comes from the system rather than from the user: its tables, its functions, and casts that look up a name.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::catalog::TableProvider;

use super::Binder;
use super::scope::Relation;
use crate::error::Result;
use crate::query::semantics::{Typed, is_stable_only};
use crate::query::{names, plan};
use crate::sql::TableName;
use crate::types;

impl Binder<'_> {
    /// The table of `pg_catalog` or `information_schema` that the name means, if it means one.
    pub(super) fn catalog_table(&mut self, name: &TableName) -> Result<Option<Relation>> {
        let found = self.environment.system.table(name, self.environment, self.transaction)?;
        found.map(|(schema, rows)| self.system_scan(Some(schema), name, rows)).transpose()
    }

    /// A table of `sys`, which is where the search for a name ends.
    pub(super) fn system_table(&mut self, name: &TableName) -> Result<Relation> {
        let rows = self.environment.wait(self.environment.system.rows(name, self.transaction))?;
        let rows = rows.ok_or_else(|| names::undefined_relation(&self.transaction.rights().visible(), name))?;
        self.system_scan(name.schema.as_ref().map(|schema| schema.text.as_str()), name, plan::in_memory(rows)?)
    }

    fn system_scan(
        &mut self,
        schema: Option<&str>,
        name: &TableName,
        rows: Arc<dyn TableProvider>,
    ) -> Result<Relation> {
        self.reads.volatile = true;
        Ok(self.scan(&name.name.text, rows)?.labelled(schema, &name.name.text))
    }

    pub(super) fn function(&mut self, name: &str, args: Vec<Typed>) -> Result<Typed> {
        let given: Vec<DataType> = args.iter().map(|arg| arg.data_type.clone()).collect();
        let system = self.environment.system.function(name, &given, self.environment, self.transaction);
        self.reads.volatile |= system.is_some() || is_stable_only(name);
        match system {
            Some(function) => self.semantics.system_function(name, function, args),
            None => self.semantics.function(name, args),
        }
    }

    /// A cast to `regclass` or one of its kin is a call of the function that has the type's name.
    pub(super) fn cast_to_reference(&mut self, value: Typed, to: &DataType) -> Result<Typed> {
        self.function(types::pg_type(to).name(), vec![value])
    }
}
