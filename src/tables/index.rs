//! CREATE INDEX. Delta tables have no indexes, but pandas and dbt make them unasked or by configuration.
//!
//! A unique index is a promise about the data, and is kept as a UNIQUE constraint. Any other changes no answer:
//! it is checked, and a notice says that nothing was built.

use super::{Tables, check_not_replaced};
use crate::error::Result;
use crate::sql::{Constraint, CreateIndex, Rule};

impl Tables<'_> {
    pub async fn create_index(&mut self, index: &CreateIndex) -> Result<()> {
        let table = self.table(&index.table)?;
        self.target(table.id).await?.listed_columns(&index.columns)?;
        if !index.unique {
            self.notify(format!(
                "no index was built on \"{}\": scans skip files by their statistics, which OPTIMIZE ... ZORDER BY sharpens",
                table.name
            ));
            return Ok(());
        }
        if index.if_not_exists
            && let Some(name) = &index.name
            && table.as_table().is_some_and(|table| table.constraints.iter().any(|other| other.name == name.text))
        {
            self.notify(format!("constraint \"{name}\" already exists, skipping"));
            return Ok(());
        }
        check_not_replaced(&table)?;
        let rule = Rule::Key { columns: index.columns.clone(), primary: false, enforced: true };
        self.add_constraints(table.id, &[Constraint { name: index.name.clone(), rule }]).await
    }
}
