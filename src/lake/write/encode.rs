//! Encodes a run as Parquet row groups, apart from any file, so that runs can be encoded side by side.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, Fields, Float32Type, Float64Type, Schema, SchemaRef};
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;

use super::codec::Codecs;
use super::partition::{self, Partition};
use super::run::{GROUP_ROWS, Run};
use super::{sample, text_stats};
use crate::error::{Error, Result, SqlState};
use crate::lake::layout::{Column, Layout, Members, convert};

/// Long pages let Zstandard find what repeats from far back.
const PAGE_ROWS: usize = 64 << 10;

pub(super) struct Encoder {
    layout: Arc<Layout>,
    /// The layout's columns that are stored in files, which partition columns are not.
    stored: Vec<usize>,
    schema: SchemaRef,
    parquet_schema: SchemaDescriptor,
    codecs: Codecs,
}

pub(super) struct EncodedGroup {
    pub partition: Partition,
    pub chunks: Vec<ArrowColumnChunk>,
    /// For each stored column. Parquet's statistics do not tell.
    pub has_nan: Vec<bool>,
}

impl Encoder {
    pub fn new(layout: Arc<Layout>) -> Result<Self> {
        let stored = (0..layout.columns.len()).filter(|index| !layout.partition_columns.contains(index));
        let stored: Vec<_> = stored.collect();
        if stored.is_empty() {
            return Err(Error::unsupported("writing a table with no column outside its partition key"));
        }
        let fields: Fields = stored.iter().map(|&index| layout.columns[index].physical.clone()).collect();
        let schema = Arc::new(Schema::new(fields));
        // Coercion gives the parts of lists and maps the names that the Parquet format asks for.
        let parquet_schema = ArrowSchemaConverter::new().with_coerce_types(true).convert(&schema)?;
        let codecs = Codecs::new(parquet_schema.num_columns());
        Ok(Self { layout, stored, schema, parquet_schema, codecs })
    }

    /// The stored columns.
    pub fn fields(&self) -> &Fields {
        self.schema.fields()
    }

    /// An empty file in memory, to append encoded row groups to.
    pub fn start_file(&self) -> Result<SerializedFileWriter<Vec<u8>>> {
        self.file_writer(Vec::new(), properties())
    }

    pub fn encode(&self, run: Run) -> Result<Vec<EncodedGroup>> {
        let columns = run.into_columns().into_iter().zip(&self.layout.columns);
        let columns = columns.map(|(pieces, column)| to_physical(&pieces, column));
        if self.layout.partition_columns.is_empty() {
            return Ok(vec![self.encode_group(Partition::default(), &columns.collect::<Result<Vec<_>>>()?)?]);
        }
        let columns = columns.map(|pieces| join(&pieces?)).collect::<Result<Vec<_>>>()?;
        let mut groups = Vec::new();
        for (partition, rows) in partition::split(&self.layout, &columns)? {
            for rows in rows.chunks(2 * GROUP_ROWS) {
                let rows = UInt32Array::from(rows.to_vec());
                let taken = self.stored.iter().map(|&index| take(&columns[index], &rows, None).map(|all| vec![all]));
                groups.push(self.encode_group(partition.clone(), &taken.collect::<Result<Vec<_>, _>>()?)?);
            }
        }
        Ok(groups)
    }

    /// `columns` has the pieces of each stored column.
    fn encode_group(&self, partition: Partition, columns: &[Vec<ArrayRef>]) -> Result<EncodedGroup> {
        let mut properties = properties();
        let mut own_stats = Vec::new();
        for (leaf, column) in self.parquet_schema.columns().iter().enumerate() {
            let root = self.parquet_schema.get_column_root_idx(leaf);
            if self.fields()[root].data_type().is_nested() {
                continue;
            }
            let path = || column.path().clone();
            if let Some(encoding) = sample::encoding(&columns[root], column.physical_type())? {
                properties =
                    properties.set_column_dictionary_enabled(path(), false).set_column_encoding(path(), encoding);
            }
            if let Some(stats) = text_stats::of(&columns[root]) {
                properties = properties.set_column_statistics_enabled(path(), EnabledStatistics::None);
                own_stats.push((leaf, stats));
            }
        }
        let rows = columns.iter().take(1).flatten().map(|piece| piece.len()).sum();
        let mut chunks = self.codecs.compress(rows, |codecs| self.write_chunks(columns, properties.clone(), codecs))?;
        for (leaf, stats) in own_stats {
            let metadata = &mut chunks[leaf].close_mut().metadata;
            *metadata = metadata.clone().into_builder().set_statistics(stats).build()?;
        }
        let has_nan = columns.iter().map(|pieces| pieces.iter().any(has_nan)).collect();
        Ok(EncodedGroup { partition, chunks, has_nan })
    }

    fn write_chunks(
        &self,
        columns: &[Vec<ArrayRef>],
        mut properties: WriterPropertiesBuilder,
        codecs: &[Compression],
    ) -> Result<Vec<ArrowColumnChunk>> {
        for (column, &codec) in self.parquet_schema.columns().iter().zip(codecs) {
            properties = properties.set_column_compression(column.path().clone(), codec);
        }
        // Column writers take their properties from a file writer. This one writes nothing.
        let factory = ArrowRowGroupWriterFactory::new(&self.file_writer(io::sink(), properties)?, self.schema.clone());
        let mut writers = factory.create_column_writers(0)?.into_iter();
        let mut chunks = Vec::with_capacity(writers.len());
        for (field, pieces) in self.fields().iter().zip(columns) {
            let mut own: Vec<ArrowColumnWriter> = Vec::new();
            for piece in pieces {
                let leaves = compute_leaves(field, piece)?;
                if own.is_empty() {
                    own.extend(writers.by_ref().take(leaves.len()));
                }
                for (writer, leaf) in own.iter_mut().zip(&leaves) {
                    writer.write(leaf)?;
                }
            }
            for writer in own {
                chunks.push(writer.close()?);
            }
        }
        Ok(chunks)
    }

    fn file_writer<W: Write + Send>(
        &self,
        to: W,
        properties: WriterPropertiesBuilder,
    ) -> Result<SerializedFileWriter<W>> {
        Ok(SerializedFileWriter::new(to, self.parquet_schema.root_schema_ptr(), Arc::new(properties.build()))?)
    }
}

fn properties() -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_data_page_row_count_limit(PAGE_ROWS)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_write_batch_size(4096)
}

fn to_physical(pieces: &[ArrayRef], column: &Column) -> Result<Vec<ArrayRef>> {
    let physical = column.physical.data_type();
    let pieces = pieces.iter().map(|piece| convert(piece, physical, Members::InOrder));
    pieces.collect::<Result<_>>().map_err(|error| {
        if physical.is_numeric() {
            let message = format!("value out of range for column \"{}\"", column.name);
            Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, message).detail(format!("{error}."))
        } else {
            error.within(format_args!("column \"{}\"", column.name))
        }
    })
}

fn join(pieces: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(concat(&pieces.iter().map(|piece| piece.as_ref()).collect::<Vec<&dyn Array>>())?)
}

fn has_nan(array: &ArrayRef) -> bool {
    match array.data_type() {
        DataType::Float32 => array.as_primitive::<Float32Type>().values().iter().any(|value| value.is_nan()),
        DataType::Float64 => array.as_primitive::<Float64Type>().values().iter().any(|value| value.is_nan()),
        _ => false,
    }
}
