//! The standard's views of the catalog. They are listed from the objects directly, which spares the joins.

mod constraints;
mod relations;

use super::table::SystemTable;

/// Things that Lakewire does not have, and that clients ask for all the same.
const ABSENT: &[(&str, &str)] = &[
    (
        "sequences",
        "sequence_catalog name, sequence_schema name, sequence_name name, data_type text, numeric_precision int4,
         numeric_precision_radix int4, numeric_scale int4, start_value text, minimum_value text,
         maximum_value text, increment text, cycle_option text",
    ),
    (
        "triggers",
        "trigger_catalog name, trigger_schema name, trigger_name name, event_manipulation text,
         event_object_catalog name, event_object_schema name, event_object_table name, action_order int4,
         action_condition text, action_statement text, action_orientation text, action_timing text,
         action_reference_old_table name, action_reference_new_table name, action_reference_old_row name,
         action_reference_new_row name, created timestamptz",
    ),
    (
        "routines",
        "specific_catalog name, specific_schema name, specific_name name, routine_catalog name, routine_schema name,
         routine_name name, routine_type text, data_type text, type_udt_name name, routine_body text,
         routine_definition text, external_language text",
    ),
    (
        "parameters",
        "specific_catalog name, specific_schema name, specific_name name, ordinal_position int4, parameter_mode text,
         parameter_name name, data_type text, udt_name name, parameter_default text",
    ),
];

pub fn tables() -> Vec<SystemTable> {
    let absent = ABSENT.iter().map(|&(name, columns)| SystemTable::empty(name, columns));
    relations::tables().into_iter().chain(constraints::tables()).chain(absent).collect()
}
