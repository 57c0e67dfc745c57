//! `read_postgres`: a table or a query of another database, streamed as binary COPY.
//!
//! Each scan is a read-only transaction of its own, and asks only for the columns and the number of rows it needs.

use std::pin::Pin;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::TableReference;
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{TryStreamExt, stream};
use itertools::Itertools;
use lakewire_catalog::Catalog;
use tokio_postgres::CopyOutStream;

use super::link::{Column, Link};
use super::{Endpoint, quoted};
use crate::error::{Error, Result, SqlState};
use crate::source::Source;
use crate::sql::{self, Name};
use crate::types::copy::{CopyDecoder, CopyFormat, CopyOptions};
use crate::types::{self, NUMERIC, TEXT, Zone};

const FUNCTION: &str = "read_postgres";
const READ_ONLY: &str = "READ ONLY";

pub async fn open(catalog: &Catalog, connection: &str, table_or_query: &str) -> Result<Source> {
    let endpoint = Endpoint::find(catalog, &Name { text: connection.into(), quoted: false })?;
    let from = match sql::parse_table_name(table_or_query) {
        Ok(table) => quoted(&table),
        // The line break ends any comment that the query ends in.
        Err(_) => format!("({}\n)", table_or_query.trim_end().trim_end_matches(';')),
    };
    let link = Link::begin(&endpoint, READ_ONLY).await?;
    let columns = link.columns(&format!("{from} AS source")).await?;
    link.end("ROLLBACK").await?;

    if let Some(name) = columns.iter().map(|column| &column.name).duplicates().next() {
        return Err(Error::new(SqlState::DUPLICATE_COLUMN, format!("column \"{name}\" specified more than once"))
            .hint("Give the query's columns different names with AS."));
    }
    if columns.is_empty() {
        return Err(Error::unsupported("reading a table or a query with no columns"));
    }
    let unbounded = columns.iter().filter(|column| column.data_type == Some(NUMERIC));
    let notices = unbounded.map(|column| format!("column \"{}\" is read to 16 decimal places", column.name)).collect();
    let fingerprint = format!("{FUNCTION}({}, {from})", endpoint.address());
    let table: Arc<dyn TableProvider> = Arc::new(Table::new(endpoint, from, columns));
    let plan = LogicalPlanBuilder::scan(TableReference::bare(FUNCTION), provider_as_source(table), None)?.build()?;
    Ok(Source { volatile: true, notices, ..Source::new(plan, fingerprint) })
}

#[derive(Debug)]
struct Table {
    endpoint: Arc<Endpoint>,
    from: String,
    columns: Vec<Column>,
    schema: SchemaRef,
}

impl Table {
    fn new(endpoint: Arc<Endpoint>, from: String, columns: Vec<Column>) -> Self {
        let field = |column: &Column| Field::new(&column.name, column.data_type.clone().unwrap_or(TEXT), true);
        let schema = Arc::new(Schema::new(columns.iter().map(field).collect_vec()));
        Self { endpoint, from, columns, schema }
    }

    fn scan_of(&self, wanted: &[usize], limit: Option<usize>) -> Result<Scan> {
        // With no columns, the rows must still be counted.
        let (values, schema) = match wanted {
            [] => ("true".to_owned(), Schema::new(vec![Field::new("row", DataType::Boolean, true)])),
            _ => (wanted.iter().map(|&index| value(&self.columns[index])).join(", "), self.schema.project(wanted)?),
        };
        let limit = limit.and_then(|rows| i64::try_from(rows).ok()).map_or("ALL".into(), |rows| rows.to_string());
        let copy =
            format!("COPY (SELECT {values} FROM {} AS source LIMIT {limit}) TO STDOUT (FORMAT binary)", self.from);
        Ok(Scan { endpoint: self.endpoint.clone(), copy, schema: Arc::new(schema) })
    }
}

/// Binary data does not tell its type, so a cast guards against one that has changed since it was described.
fn value(column: &Column) -> String {
    let name = postgres_protocol::escape::escape_identifier(&column.name);
    match &column.data_type {
        Some(data_type) => format!("{name}::{}", types::name(data_type)),
        // Unlike a cast, this is always the text that psql shows.
        None => format!("CASE WHEN num_nulls({name}) = 0 THEN concat({name}) END"),
    }
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let wanted = projection.cloned().unwrap_or_else(|| (0..self.columns.len()).collect());
        let scan: Arc<dyn PartitionStream> = Arc::new(self.scan_of(&wanted, limit)?);
        let (schema, kept) = (scan.schema().clone(), (0..wanted.len()).collect_vec());
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![scan], Some(&kept), None, false, None)?))
    }
}

#[derive(Clone, Debug)]
struct Scan {
    endpoint: Arc<Endpoint>,
    copy: String,
    schema: SchemaRef,
}

impl PartitionStream for Scan {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = stream::once(Transfer::start(self.clone()))
            .map_ok(|transfer| stream::try_unfold(Some(transfer), Transfer::advance))
            .try_flatten()
            .map_ok(|batches| stream::iter(batches.into_iter().map(Ok::<_, Error>)))
            .try_flatten()
            .err_into();
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}

/// A COPY that is under way.
struct Transfer {
    link: Link,
    data: Pin<Box<CopyOutStream>>,
    decoder: CopyDecoder,
}

impl Transfer {
    async fn start(scan: Scan) -> Result<Self> {
        let link = Link::begin(&scan.endpoint, READ_ONLY).await?;
        let data = link.client.copy_out(&scan.copy).await.map_err(|error| link.fault(error))?;
        let decoder = CopyDecoder::new(CopyOptions::new(CopyFormat::Binary), FUNCTION, scan.schema, Zone::UTC);
        Ok(Self { link, data: Box::pin(data), decoder })
    }

    /// The next batches, and the transfer unless they are the last.
    async fn advance(transfer: Option<Self>) -> Result<Option<(Vec<RecordBatch>, Option<Self>)>> {
        let Some(mut transfer) = transfer else { return Ok(None) };
        while let Some(row) = transfer.data.try_next().await.map_err(|error| transfer.link.fault(error))? {
            let batches = transfer.decoder.push(&row).map_err(unreadable)?;
            if !batches.is_empty() {
                return Ok(Some((batches, Some(transfer))));
            }
        }
        let Self { link, data, decoder } = transfer;
        drop(data);
        link.end("ROLLBACK").await?;
        Ok(Some((decoder.finish().map_err(unreadable)?, None)))
    }
}

fn unreadable(error: Error) -> Error {
    error.within(FUNCTION).hint("Read a query that casts the column, to text if nothing else holds it.")
}
