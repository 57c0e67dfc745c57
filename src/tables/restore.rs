//! RESTORE: makes an earlier version the newest, provided that it meets today's constraints.

use lakewire_catalog::Rule;

use super::Tables;
use crate::error::Result;
use crate::sql::{PointInTime, TableName};

impl Tables<'_> {
    pub async fn restore(&mut self, name: &TableName, to: &PointInTime) -> Result<()> {
        let table = self.table(name)?;
        let as_of = self.binder().as_of(to)?;
        self.transaction.restore(table.id, as_of).await?;
        let constraints = table.as_table().iter().flat_map(|table| &table.constraints).cloned().collect::<Vec<_>>();
        for constraint in constraints.iter().filter(|constraint| !matches!(constraint.rule, Rule::ForeignKey { .. })) {
            let checked = self.check_stored_rows(table.id, constraint).await;
            checked.map_err(|error| {
                error.within(format!("that version does not meet constraint \"{}\"", constraint.name))
            })?;
        }
        let columns = self.column_names(table.id).await?;
        self.change_table(table.id, |table| table.defaults.retain(|column, _| columns.contains(column)));
        self.change_relation(table.id, |table| table.column_comments.retain(|column, _| columns.contains(column)));
        self.check_dependents(table.id, false).await
    }
}
