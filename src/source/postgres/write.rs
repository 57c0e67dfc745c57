//! Fills tables of another database, in one transaction that shows nothing until it commits.
//!
//! Rows travel as text, so that a table which was there before reads them as its own types.

use std::pin::pin;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, SchemaRef};
use bytes::Bytes;
use datafusion::execution::SendableRecordBatchStream;
use futures::{SinkExt, TryStreamExt};
use itertools::Itertools;
use postgres_protocol::escape::escape_identifier;
use postgres_types::Type;

use super::link::{Column, Link};
use super::{Endpoint, quoted};
use crate::error::{Error, Result, SqlState};
use crate::sql::{Found, Method, Name, TableName};
use crate::types::copy::{CopyEncoder, CopyFormat, CopyOptions};
use crate::types::{self, NUMERIC, Zone};

/// The comment on the tables that were made from here. Only their types are ever changed.
const OWN_TABLE: &str = "Made by a Lakewire dataflow.";
/// PostgreSQL cuts longer names short.
const MAX_NAME_BYTES: usize = 63;

/// Whether a table exists, its comment, and a table whose rows would change if its own were deleted.
const INSPECT: &str = "
    SELECT t IS NOT NULL, obj_description(t::oid, 'pg_class'), (
        SELECT min(conrelid::regclass::text) FROM pg_constraint
        WHERE confrelid = t AND conrelid <> t AND confdeltype IN ('c', 'n', 'd'))
    FROM to_regclass($1::text) AS t";

pub struct Writer(Link);

impl Writer {
    pub async fn begin(endpoint: &Arc<Endpoint>) -> Result<Self> {
        Link::begin(endpoint, "ISOLATION LEVEL READ COMMITTED READ WRITE").await.map(Self)
    }

    /// Makes the table, or gives it the columns of `schema`, and then writes the rows.
    pub async fn load(
        &self,
        table: &TableName,
        method: Method,
        schema: &SchemaRef,
        mut rows: SendableRecordBatchStream,
    ) -> Result<()> {
        check_names(table, schema)?;
        let (link, table) = (&self.0, quoted(table));
        let columns = self.prepare(&table, method, schema).await?;
        let copy = format!("COPY {table} ({}) FROM STDIN", columns.join(", "));
        let sink = link.client.copy_in::<_, Bytes>(&copy).await.map_err(|error| link.fault(error))?;
        let mut sink = pin!(sink);
        let mut encoder = CopyEncoder::new(CopyOptions::new(CopyFormat::Text), schema.clone(), Zone::UTC);
        while let Some(batch) = rows.try_next().await? {
            let mut messages = Vec::new();
            encoder.encode(&batch, &mut messages)?;
            sink.send(copy_data(&messages)).await.map_err(|error| link.fault(error))?;
        }
        sink.finish().await.map(drop).map_err(|error| link.fault(error))
    }

    /// Runs the checks that the commit would, so that little is left for it to refuse.
    pub async fn check(&self) -> Result<()> {
        self.0.run("SET CONSTRAINTS ALL IMMEDIATE").await
    }

    pub async fn commit(self) -> Result<()> {
        self.0.end("COMMIT").await
    }

    /// Gives the table's name, in quotes, for each column of `schema`.
    async fn prepare(&self, table: &str, method: Method, schema: &SchemaRef) -> Result<Vec<String>> {
        let link = &self.0;
        let (exists, comment, dependent) = self.inspect(table).await.map_err(|error| link.fault(error))?;
        if !exists {
            let columns = schema.fields().iter().map(|field| definition(field)).join(", ");
            link.run(&format!("CREATE TABLE {table} ({columns}); COMMENT ON TABLE {table} IS '{OWN_TABLE}'")).await?;
            return Ok(schema.fields().iter().map(|field| escape_identifier(field.name())).collect());
        }
        let stored = link.columns(table).await?;
        let (columns, changes) = fit(&stored, schema, comment.as_deref() == Some(OWN_TABLE));
        if !changes.is_empty() {
            link.run(&format!("ALTER TABLE {table} {}", changes.join(", "))).await?;
        }
        if method == Method::Replace {
            if let Some(dependent) = dependent {
                return Err(Error::new(
                    SqlState::DEPENDENT_OBJECTS_STILL_EXIST,
                    format!("cannot replace table {table}"),
                )
                .detail(format!("Deleting its rows would change those of {dependent}, through a foreign key.")));
            }
            // Unlike TRUNCATE, this lets readers go on seeing the old rows until the commit.
            link.run(&format!("LOCK TABLE {table} IN EXCLUSIVE MODE; DELETE FROM {table}")).await?;
        }
        Ok(columns)
    }

    async fn inspect(&self, table: &str) -> Result<(bool, Option<String>, Option<String>), tokio_postgres::Error> {
        let row = self.0.client.query_one(INSPECT, &[&table]).await?;
        Ok((row.try_get(0_usize)?, row.try_get(1_usize)?, row.try_get(2_usize)?))
    }
}

/// What the CopyData messages of a [`CopyEncoder`] hold, without their tags and lengths.
pub fn copy_data(mut messages: &[u8]) -> Bytes {
    let mut data = Vec::with_capacity(messages.len());
    while let Some((&[_tag, length @ ..], rest)) = messages.split_first_chunk::<5>() {
        let (body, rest) = rest.split_at(u32::from_be_bytes(length) as usize - length.len());
        data.extend_from_slice(body);
        messages = rest;
    }
    data.into()
}

/// The stored column that takes each of the schema's, and the actions of an ALTER TABLE that makes room for them.
fn fit(stored: &[Column], schema: &SchemaRef, may_widen: bool) -> (Vec<String>, Vec<String>) {
    let (mut columns, mut changes) = (Vec::new(), Vec::new());
    for field in schema.fields() {
        let name = Name { text: field.name().clone(), quoted: false };
        let Found::One(index) = name.find(stored.iter().map(|column| column.name.as_str())) else {
            changes.push(format!("ADD COLUMN {}", definition(field)));
            columns.push(escape_identifier(field.name()));
            continue;
        };
        let name = escape_identifier(&stored[index].name);
        if may_widen && let Some(wider) = wider(&stored[index], field.data_type()) {
            changes.push(format!("ALTER COLUMN {name} TYPE {}", type_name(&wider)));
        }
        columns.push(name);
    }
    (columns, changes)
}

/// The type that a column needs for `incoming` values, if not the one that it has.
fn wider(column: &Column, incoming: &DataType) -> Option<DataType> {
    // Over there, a numeric with no precision holds any number, and so also takes the place of a float.
    let stored = column.data_type.as_ref().filter(|stored| **stored != NUMERIC)?;
    let wider = types::widen(stored, incoming).filter(|wider| wider != stored)?;
    Some(if wider.is_floating() && !stored.is_floating() { NUMERIC } else { wider })
}

fn definition(field: &Field) -> String {
    format!("{} {}", escape_identifier(field.name()), type_name(field.data_type()))
}

fn type_name(data_type: &DataType) -> String {
    if types::pg_type(data_type) == Type::JSON { "json".into() } else { types::name(data_type) }
}

fn check_names(table: &TableName, schema: &SchemaRef) -> Result<()> {
    let mut names = schema.fields().iter().map(|field| field.name()).chain([&table.name.text]);
    match names.find(|name| name.len() > MAX_NAME_BYTES) {
        Some(name) => Err(Error::new(SqlState::NAME_TOO_LONG, format!("name \"{name}\" is too long for PostgreSQL"))
            .detail(format!("A name there has at most {MAX_NAME_BYTES} bytes."))),
        None => Ok(()),
    }
}
