//! COPY TO a file: the rows are streamed into an upload, which gives the file its name only when it is complete.

use std::mem;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use bytes::Bytes;
use futures::TryStreamExt;
use object_store::{ObjectStoreExt, WriteMultipart};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use tokio::runtime::Handle;

use crate::error::Result;
use crate::query::{Query, names};
use crate::source::postgres::copy_data;
use crate::sql::FileFormat;
use crate::tables::Tables;
use crate::types::copy::CopyEncoder;
use crate::types::{self, Zone};

/// A store takes at most 10,000 parts.
const PART_BYTES: usize = 16 << 20;
const PARTS_IN_FLIGHT: usize = 4;
/// Wide rows end a row group sooner.
const ROW_GROUP_BYTES: usize = 128 << 20;

/// Gives the number of rows.
pub async fn write(tables: &Tables<'_>, query: &Query, path: &str, format: &FileFormat) -> Result<usize> {
    let engine = &tables.environment.engine;
    let (location, path) = engine.lake.files(tables.catalog()).create(path)?;
    let mut encoder = Encoder::new(query, format, tables.environment.semantics.zone)?;
    let mut batches = engine.stream(engine.compile(&query.plan).await?)?;
    let parts = WriteMultipart::new_with_chunk_size(location.store.put_multipart(&path).await?, PART_BYTES);
    let (mut upload, mut rows) = (Upload(Some(parts)), 0);
    while let Some(batch) = batches.try_next().await? {
        rows += batch.num_rows();
        upload.put(encoder.encode(&batch)?).await?;
    }
    upload.put(encoder.finish()?).await?;
    upload.finish().await?;
    Ok(rows)
}

enum Encoder {
    Copy(Box<CopyEncoder>),
    Parquet { writer: Box<ArrowWriter<Vec<u8>>>, schema: SchemaRef, zone: Zone },
}

impl Encoder {
    fn new(query: &Query, format: &FileFormat, zone: Zone) -> Result<Self> {
        if let FileFormat::Copy(options) = format {
            return Ok(Self::Copy(Box::new(CopyEncoder::new(options.clone(), query.schema.clone(), zone))));
        }
        names::check_distinct(query.column_names())?;
        let fields = query.schema.fields().iter().map(|field| {
            let data_type = types::canonical(field.data_type());
            Field::new(field.name(), if is_portable(&data_type) { data_type } else { types::TEXT }, true)
        });
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        // Arrow's own schema would name string views, which older readers refuse.
        let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
        let writer = Box::new(ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options)?);
        Ok(Self::Parquet { writer, schema, zone })
    }

    /// The bytes that this batch completes.
    fn encode(&mut self, batch: &RecordBatch) -> Result<Bytes> {
        match self {
            Self::Copy(encoder) => {
                let mut messages = Vec::new();
                encoder.encode(batch, &mut messages)?;
                Ok(copy_data(&messages))
            }
            Self::Parquet { writer, schema, zone } => {
                let columns = batch.columns().iter().zip(schema.fields().iter());
                let columns = columns.map(|(column, field)| types::cast(column, field.data_type(), *zone));
                writer.write(&RecordBatch::try_new(schema.clone(), columns.collect::<Result<Vec<_>>>()?)?)?;
                if writer.memory_size() >= ROW_GROUP_BYTES {
                    writer.flush()?;
                }
                Ok(mem::take(writer.inner_mut()).into())
            }
        }
    }

    fn finish(self) -> Result<Bytes> {
        match self {
            Self::Copy(mut encoder) => {
                let mut messages = Vec::new();
                encoder.finish(&mut messages);
                Ok(copy_data(&messages))
            }
            Self::Parquet { writer, .. } => Ok(writer.into_inner()?.into()),
        }
    }
}

/// Whether any reader of Parquet would understand the values as they are held.
fn is_portable(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(item) | DataType::Map(item, _) => is_portable(item.data_type()),
        DataType::Struct(fields) => !fields.is_empty() && fields.iter().all(|field| is_portable(field.data_type())),
        DataType::FixedSizeBinary(_) | DataType::Interval(_) => false,
        other => ![types::JSON, types::JSONB].contains(other),
    }
}

/// Dropping it discards the parts, which a cloud store would otherwise keep, and charge for.
struct Upload(Option<WriteMultipart>);

impl Upload {
    async fn put(&mut self, bytes: Bytes) -> Result<()> {
        if let Some(parts) = &mut self.0 {
            parts.wait_for_capacity(PARTS_IN_FLIGHT).await?;
            parts.put(bytes);
        }
        Ok(())
    }

    async fn finish(mut self) -> Result<()> {
        if let Some(parts) = self.0.take() {
            parts.finish().await?;
        }
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let (Some(parts), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            runtime.spawn(parts.abort());
        }
    }
}
