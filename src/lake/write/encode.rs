//! Encodes a run as Parquet row groups, apart from any file, so that runs can be encoded side by side.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, Fields, Float32Type, Float64Type, Schema, SchemaRef};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnPath, TypePtr};

use super::partition::{self, Partition};
use super::run::{GROUP_ROWS, Run};
use crate::error::{Error, Result, SqlState};
use crate::lake::layout::{Column, Layout, Members, convert};

/// How many of a row group's first values decide whether a column gets a dictionary.
const SAMPLE_ROWS: usize = 4096;

pub(super) struct Encoder {
    layout: Arc<Layout>,
    /// The layout's columns that are stored in files, which partition columns are not.
    stored: Vec<usize>,
    schema: SchemaRef,
    parquet_schema: TypePtr,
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
        let parquet_schema = ArrowSchemaConverter::new().with_coerce_types(true).convert(&schema)?.root_schema_ptr();
        Ok(Self { layout, stored, schema, parquet_schema })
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
        for (field, pieces) in self.fields().iter().zip(columns) {
            if !field.data_type().is_nested() && mostly_distinct(pieces)? {
                let path = ColumnPath::new(vec![field.name().clone()]);
                properties = properties.set_column_dictionary_enabled(path, false);
            }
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
        let has_nan = columns.iter().map(|pieces| pieces.iter().any(has_nan)).collect();
        Ok(EncodedGroup { partition, chunks, has_nan })
    }

    fn file_writer<W: Write + Send>(
        &self,
        to: W,
        properties: WriterPropertiesBuilder,
    ) -> Result<SerializedFileWriter<W>> {
        Ok(SerializedFileWriter::new(to, self.parquet_schema.clone(), Arc::new(properties.build()))?)
    }
}

fn properties() -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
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

/// Whether the first values seldom come back, in which case a dictionary costs time and saves nothing.
/// Short streaks of one value do not count as coming back: compression deals with those.
fn mostly_distinct(pieces: &[ArrayRef]) -> Result<bool> {
    let mut hashes = Vec::with_capacity(SAMPLE_ROWS);
    for piece in pieces {
        let start = hashes.len();
        if start == SAMPLE_ROWS {
            break;
        }
        let sample = piece.slice(0, piece.len().min(SAMPLE_ROWS - start));
        hashes.resize(start + sample.len(), 0);
        create_hashes([sample], &RandomState::default(), &mut hashes[start..])?;
    }
    let values = hashes.len();
    hashes.dedup();
    let streaks = hashes.len();
    hashes.sort_unstable();
    hashes.dedup();
    Ok(hashes.len() * 10 > streaks * 9 && hashes.len() * 8 > values)
}

fn has_nan(array: &ArrayRef) -> bool {
    match array.data_type() {
        DataType::Float32 => array.as_primitive::<Float32Type>().values().iter().any(|value| value.is_nan()),
        DataType::Float64 => array.as_primitive::<Float64Type>().values().iter().any(|value| value.is_nan()),
        _ => false,
    }
}
