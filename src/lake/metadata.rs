//! A table's protocol and metadata, parsed once: its columns, and what it demands of a writer.

use std::collections::BTreeSet;
use std::sync::Arc;

use deltalake::kernel::{DataType as DeltaType, Metadata, Protocol, StructField};
use serde_json::Value;

use super::properties::{self, Properties};
use super::{Layout, features, schema};
use crate::error::{Error, Result, SqlState};

#[derive(Debug)]
pub(super) struct TableMetadata {
    pub protocol: Protocol,
    pub action: Metadata,
    pub fields: Vec<StructField>,
    pub layout: Arc<Layout>,
    /// Whether columns have physical names of their own.
    pub mapped: bool,
    features: BTreeSet<String>,
}

impl TableMetadata {
    /// Refuses a table that we cannot read.
    pub fn new(protocol: Protocol, action: Metadata) -> Result<Arc<Self>> {
        features::check_readable(&protocol)?;
        let features = features::of(&protocol);
        let damaged = |message: String| Error::new(SqlState::DATA_CORRUPTED, message);
        let parsed = action.parse_schema().map_err(|error| damaged(format!("invalid schema: {error}")))?;
        let fields: Vec<StructField> = parsed.into_fields().collect();

        let mode = action.configuration().get(properties::MAPPING_MODE).map(|mode| mode.to_ascii_lowercase());
        let can_map = protocol.min_reader_version() == 2 || features.contains(features::COLUMN_MAPPING);
        let mapped = can_map && matches!(mode.as_deref(), Some("name" | "id"));
        let position = |name: &String| {
            let found = fields.iter().position(|field| field.name.to_lowercase() == name.to_lowercase());
            found.ok_or_else(|| damaged(format!("partition column \"{name}\" is not in the schema")))
        };
        let layout = Layout {
            columns: fields.iter().map(|field| schema::column(field, mapped)).collect::<Result<_>>()?,
            partition_columns: action.partition_columns().iter().map(position).collect::<Result<_>>()?,
            match_by_id: mapped && mode.as_deref() == Some("id"),
        };
        Ok(Arc::new(Self { protocol, action, fields, layout: Arc::new(layout), mapped, features }))
    }

    pub fn properties(&self) -> &Properties {
        self.action.configuration()
    }

    pub fn same_as(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || (self.protocol == other.protocol && self.action == other.action)
    }

    pub fn deletion_vectors(&self) -> bool {
        self.is_on(properties::DELETION_VECTORS) && self.features.contains(features::DELETION_VECTORS)
    }

    /// The name and Spark SQL of each condition that another engine put on the rows, in name order.
    pub fn outside_checks(&self) -> Vec<(String, String)> {
        let constraints = self
            .properties()
            .iter()
            .filter_map(|(key, sql)| Some((key.strip_prefix("delta.constraints.")?.to_owned(), sql.clone())));
        let invariants = schema::all_fields(&self.fields).into_iter().filter_map(|field| {
            let invariant: Value = serde_json::from_str(schema::text(field, "delta.invariants")?).ok()?;
            Some((format!("{}_invariant", field.name), invariant["expression"]["expression"].as_str()?.to_owned()))
        });
        let mut checks: Vec<_> = constraints.chain(invariants).collect();
        checks.sort();
        checks
    }

    pub fn check_writable(&self, table: &str, removes_rows: bool) -> Result<()> {
        if removes_rows && self.is_on(properties::APPEND_ONLY) {
            let message = format!("cannot change or remove rows of table \"{table}\" because it is append-only");
            return Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
                .detail(format!("Its property {} is true.", properties::APPEND_ONLY)));
        }
        if removes_rows && self.is_on(properties::CHANGE_DATA_FEED) {
            return Err(unwritable(table, "changeDataFeed").hint("Rows can be read and appended."));
        }
        if schema::all_types(&self.fields).contains(&&DeltaType::VOID) {
            return Err(unwritable(table, "void type"));
        }
        match self.features.iter().find(|feature| !self.can_write_with(feature)) {
            Some(feature) => Err(unwritable(table, feature)),
            None => Ok(()),
        }
    }

    /// A protocol often lists a feature that the table makes no use of, and that then asks nothing of us.
    fn can_write_with(&self, feature: &str) -> bool {
        let no_column_has =
            |prefix: &str| !self.fields.iter().any(|field| field.metadata.keys().any(|key| key.starts_with(prefix)));
        match feature {
            "appendOnly" | "changeDataFeed" | "checkConstraints" | "domainMetadata" | "invariants" => true,
            "allowColumnDefaults" => no_column_has("CURRENT_DEFAULT"),
            "generatedColumns" => no_column_has("delta.generationExpression"),
            "identityColumns" => no_column_has("delta.identity."),
            "inCommitTimestamp" => !self.is_on("delta.enableInCommitTimestamps"),
            other => features::READ_AND_WRITTEN.contains(&other),
        }
    }

    fn is_on(&self, key: &str) -> bool {
        properties::is_on(self.properties(), key)
    }
}

fn unwritable(table: &str, feature: &str) -> Error {
    let message = format!("cannot write to table \"{table}\" because Delta feature \"{feature}\" is not supported");
    Error::new(SqlState::FEATURE_NOT_SUPPORTED, message)
}
