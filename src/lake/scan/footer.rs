//! Parquet footers: fetched, checked, and kept in a bounded cache that the whole process shares.
//!
//! A file's size and time are part of its key, so a file that is saved again is read again.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, FieldRef, Fields, Schema, TimeUnit};
use object_store::ObjectStoreExt;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::schema::types::ColumnDescPtr;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::error::{Error, Result, SqlState};
use crate::lake::file::DataFile;
use crate::lake::memory;
use crate::storage::Location;

const CACHE_SHARE: usize = 8;
const MIN_CACHE_BYTES: usize = 8 << 20;
const MAX_CACHE_BYTES: usize = 128 << 20;
const EXPECTED_FILES: usize = 16 << 10;
/// Most footers fit in this much of the end of a file, and so take one request.
const TAIL_BYTES: u64 = 64 << 10;
/// A footer's length and the magic number, which end a file.
const TRAILER_BYTES: usize = 8;

static CACHE: LazyLock<Cache<FileKey, ArrowReaderMetadata, FooterBytes>> = LazyLock::new(|| {
    let bytes = memory::share(CACHE_SHARE, MIN_CACHE_BYTES, MAX_CACHE_BYTES);
    Cache::with_weighter(EXPECTED_FILES, bytes as u64, FooterBytes)
});

/// Names one state of a file's content.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct FileKey {
    address: String,
    size: u64,
    modified: i64,
}

impl FileKey {
    pub fn of(location: &Location, file: &DataFile) -> Self {
        Self {
            address: format!("{}{}", location.url, file.path()),
            size: file.size(),
            modified: file.add().modification_time,
        }
    }
}

/// A file's footer, with the Arrow schema that its columns are decoded to.
pub async fn read_footer(location: &Location, file: &DataFile) -> Result<ArrowReaderMetadata> {
    let key = FileKey::of(location, file);
    if let Some(footer) = CACHE.get(&key) {
        return Ok(footer);
    }
    let footer = fetch(location, file).await.and_then(with_arrow_schema).map_err(|error| unreadable(file, error))?;
    CACHE.insert(key, footer.clone());
    Ok(footer)
}

/// Names the file that an error is about.
pub(super) fn unreadable(file: &DataFile, error: Error) -> Error {
    error.within(format_args!("could not read file \"{}\"", file.path()))
}

pub(super) fn damaged(problem: &str) -> Error {
    Error::new(SqlState::DATA_CORRUPTED, problem)
}

async fn fetch(location: &Location, file: &DataFile) -> Result<ParquetMetaData> {
    let not_parquet = || damaged("it is not a Parquet file, or is cut short");
    let (path, size) = (location.path(file.path())?, file.size());
    if size < TRAILER_BYTES as u64 {
        return Err(not_parquet());
    }
    let tail = location.store.get_range(&path, size.saturating_sub(TAIL_BYTES)..size).await?;
    let (rest, length) = tail.strip_suffix(b"PAR1").and_then(<[u8]>::split_last_chunk::<4>).ok_or_else(not_parquet)?;
    let length = u32::from_le_bytes(*length);
    let footer = match rest.len().checked_sub(length as usize) {
        Some(start) => tail.slice(start..rest.len()),
        None => {
            let end = size - TRAILER_BYTES as u64;
            let start = end.checked_sub(u64::from(length)).ok_or_else(not_parquet)?;
            location.store.get_range(&path, start..end).await?
        }
    };
    let footer = ParquetMetaDataReader::decode_metadata(&footer)?;
    validate(&footer, size)?;
    Ok(footer)
}

/// Checks what the rest of the scan relies on: chunks lie within the file, and a row's position fits 32 bits.
fn validate(footer: &ParquetMetaData, file_size: u64) -> Result<()> {
    let in_file = |chunk: &ColumnChunkMetaData| {
        let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
        start >= 0 && chunk.compressed_size() >= 0 && start as u64 + chunk.compressed_size() as u64 <= file_size
    };
    let mut rows = 0u64;
    for group in footer.row_groups() {
        if group.num_rows() < 0 || !group.columns().iter().all(in_file) {
            return Err(damaged("its footer is damaged"));
        }
        rows = rows.saturating_add(group.num_rows() as u64);
    }
    if rows > u64::from(u32::MAX) {
        return Err(Error::unsupported(format_args!("a file of more than {} rows", u32::MAX)));
    }
    Ok(())
}

/// The writer's own Arrow schema is ignored: it only holds preferences, such as dictionaries, that are not ours.
fn with_arrow_schema(footer: ParquetMetaData) -> Result<ArrowReaderMetadata> {
    let footer = Arc::new(footer);
    let plain = ArrowReaderMetadata::try_new(footer.clone(), ArrowReaderOptions::new().with_skip_arrow_metadata(true))?;
    let mut leaves = plain.parquet_schema().columns().iter();
    let fields: Fields = plain.schema().fields().iter().map(|field| preferred(field, &mut leaves)).collect();
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    // Where the reader declines, as it may for legacy lists, values are converted after decoding.
    Ok(ArrowReaderMetadata::try_new(footer, options).unwrap_or(plain))
}

/// Asks for strings as views, and for INT96 in microseconds, since nanoseconds end in 2262.
fn preferred(field: &FieldRef, leaves: &mut std::slice::Iter<'_, ColumnDescPtr>) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| preferred(field, leaves)).collect()),
        DataType::List(item) => DataType::List(preferred(item, leaves)),
        DataType::Map(entries, sorted) => DataType::Map(preferred(entries, leaves), *sorted),
        leaf => match (leaf, leaves.next().map(|column| column.physical_type())) {
            (DataType::Utf8, _) => DataType::Utf8View,
            (DataType::Timestamp(..), Some(PhysicalType::INT96)) => DataType::Timestamp(TimeUnit::Microsecond, None),
            _ => return field.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

#[derive(Clone)]
struct FooterBytes;

impl Weighter<FileKey, ArrowReaderMetadata> for FooterBytes {
    fn weight(&self, key: &FileKey, footer: &ArrowReaderMetadata) -> u64 {
        (key.address.len() + footer.metadata().memory_size() + footer.schema().fields().size()) as u64
    }
}
