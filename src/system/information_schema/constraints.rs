//! Keys and checks. Power BI finds a model's relationships here.

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::Int32;
use lakewire_catalog::Relation;

use crate::error::Result;
use crate::sql::DATABASE;
use crate::system::Listing;
use crate::system::objects::Constraint;
use crate::system::table::{Context, SystemTable};
use crate::types::TEXT;

pub fn tables() -> Vec<SystemTable> {
    vec![
        SystemTable::new("table_constraints", constraints),
        SystemTable::new("key_column_usage", key_columns),
        SystemTable::new("referential_constraints", foreign_keys),
        SystemTable::new("constraint_column_usage", used_columns),
        SystemTable::new("check_constraints", checks),
    ]
}

fn constraints(context: &Context) -> Result<RecordBatch> {
    Listing::of(&context.constraints())
        .qualified("constraint", |own| (&own.table.schema, &own.name))
        .qualified("table", |own| (&own.table.schema, &own.table.name))
        .column("constraint_type", TEXT, |own| match own.letter() {
            "p" => "PRIMARY KEY",
            "u" => "UNIQUE",
            "f" => "FOREIGN KEY",
            _ => "CHECK",
        })
        .fixed("is_deferrable text = NO, initially_deferred text = NO")
        .column("enforced", TEXT, |own| if own.is_enforced() { "YES" } else { "NO" })
        .column("nulls_distinct", TEXT, |own| (own.letter() == "u").then_some("YES"))
        .finish()
}

fn key_columns(context: &Context) -> Result<RecordBatch> {
    let mut rows: Vec<(&Constraint, usize)> = Vec::new();
    for own in context.constraints() {
        rows.extend((0..own.columns().len()).map(|index| (own, index)));
    }
    let place_in_key = |own: &Constraint, index: usize| {
        let referenced = own.target()?.1.get(index)?;
        let key = context.objects.index_of(own)?.key()?;
        Some(key.columns().iter().position(|column| column == referenced)? + 1)
    };
    Listing::of(&rows)
        .qualified("constraint", |(own, _)| (&own.table.schema, &own.name))
        .qualified("table", |(own, _)| (&own.table.schema, &own.table.name))
        .column("column_name", TEXT, |(own, index)| own.columns().get(*index))
        .column("ordinal_position", Int32, |(_, index)| *index + 1)
        .column("position_in_unique_constraint", Int32, |(own, index)| place_in_key(own, *index))
        .finish()
}

fn foreign_keys(context: &Context) -> Result<RecordBatch> {
    let mut foreign = context.constraints();
    foreign.retain(|own| own.target().is_some());
    Listing::of(&foreign)
        .qualified("constraint", |own| (&own.table.schema, &own.name))
        .column("unique_constraint_catalog", TEXT, |_| DATABASE)
        .column("unique_constraint_schema", TEXT, |own| context.objects.index_of(own).map(|key| &key.schema))
        .column("unique_constraint_name", TEXT, |own| context.objects.index_of(own).map(|key| &key.name))
        .fixed("match_option text = NONE, update_rule text = NO ACTION, delete_rule text = NO ACTION")
        .finish()
}

/// A key's own columns, and those that a foreign key refers to.
fn used_columns(context: &Context) -> Result<RecordBatch> {
    let mut rows: Vec<(&Constraint, &Relation, &String)> = Vec::new();
    for own in context.constraints() {
        let (table, columns) = own.target().unwrap_or((own.table.id, own.columns()));
        if let Some(table) = context.objects.catalog.relation_by_id(table) {
            rows.extend(columns.iter().map(|column| (own, &**table, column)));
        }
    }
    Listing::of(&rows)
        .qualified("table", |(_, table, _)| (&table.schema, &table.name))
        .column("column_name", TEXT, |(.., column)| *column)
        .qualified("constraint", |(own, ..)| (&own.table.schema, &own.name))
        .finish()
}

fn checks(context: &Context) -> Result<RecordBatch> {
    let mut checks = context.constraints();
    checks.retain(|own| own.check().is_some());
    Listing::of(&checks)
        .qualified("constraint", |own| (&own.table.schema, &own.name))
        .column("check_clause", TEXT, |own| own.check().map(|sql| format!("({sql})")))
        .finish()
}
