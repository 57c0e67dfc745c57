//! An opened file: its footer, its deleted rows, and where each column of a scan comes from.
//!
//! Its row groups are the unit of all later work.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, StringViewArray};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::file::metadata::RowGroupMetaData;
use roaring::RoaringBitmap;

use super::Scan;
use super::footer::{FileKey, damaged, read_footer, unreadable};
use crate::error::{Error, Result};
use crate::lake::deletion_vector;
use crate::lake::file::DataFile;
use crate::lake::layout::{Column, find_field};
use crate::types::{self, Zone};

#[derive(Debug)]
pub(in crate::lake) struct OpenFile {
    pub data: Arc<DataFile>,
    /// The positions of the rows to leave out.
    pub deleted: RoaringBitmap,
    pub(super) scan: Arc<Scan>,
    /// In the scan's file set.
    pub(super) index: usize,
    pub(super) footer: ArrowReaderMetadata,
    /// One for each column of the scan.
    pub(super) sources: Vec<Source>,
    pub(super) key: Arc<FileKey>,
}

#[derive(Debug)]
pub(super) enum Source {
    /// A top-level column of the file, and the Parquet columns that it consists of.
    Stored {
        root: usize,
        leaves: Range<usize>,
    },
    Partition(ScalarValue),
    /// The file is older than the column.
    Missing,
    RowId,
}

impl OpenFile {
    pub(super) async fn open(scan: Arc<Scan>, index: usize) -> Result<Self> {
        let data = scan.files.files.get(index).ok_or_else(|| Error::internal("a row id names no file"))?.clone();
        let footer = read_footer(&scan.files.location, &data).await?;
        let mut deleted = RoaringBitmap::new();
        let deleted = match (&data.only, &data.add().deletion_vector) {
            (Some(only), _) => {
                deleted.insert_range(0..footer.metadata().file_metadata().num_rows() as u32);
                Ok(deleted - only)
            }
            (None, Some(vector)) => deletion_vector::read(&scan.files.location, vector).await,
            (None, None) => Ok(deleted),
        };
        let deleted = deleted.map_err(|error| unreadable(&data, error))?;
        let sources = locate(&scan, &data, &footer).map_err(|error| unreadable(&data, error))?;
        let key = Arc::new(FileKey::of(&scan.files.location, &data));
        let file = Self { data, deleted, scan, index, footer, sources, key };
        if file.deleted.max().is_some_and(|last| u64::from(last) >= file.stored_rows()) {
            return Err(unreadable(&file.data, damaged("its deletion vector names a row that it does not have")));
        }
        Ok(file)
    }

    /// Deleted rows included.
    pub fn stored_rows(&self) -> u64 {
        self.footer.metadata().row_groups().iter().map(|group| group.num_rows() as u64).sum()
    }

    /// The row groups that have a live row.
    pub fn into_row_groups(self) -> Vec<RowGroup> {
        let file = Arc::new(self);
        let mut end = 0;
        let groups = file.footer.metadata().row_groups().iter().enumerate().map(|(index, metadata)| {
            let start = end;
            end += metadata.num_rows() as u32;
            RowGroup { file: file.clone(), index, positions: start..end }
        });
        groups.filter(|group| group.live_rows() > 0).collect()
    }
}

fn locate(scan: &Scan, file: &DataFile, footer: &ArrowReaderMetadata) -> Result<Vec<Source>> {
    let schema = footer.parquet_schema();
    let leaf_roots: Vec<_> = (0..schema.num_columns()).map(|leaf| schema.get_column_root_idx(leaf)).collect();
    let first_leaf = |root: usize| leaf_roots.partition_point(|&other| other < root);
    let source = |position: usize| -> Result<Source> {
        let Some((column, is_partition)) = scan.column(position) else { return Ok(Source::RowId) };
        if is_partition {
            let value = parse_partition_values([file.partition_value(column.physical.name())], column)?;
            return Ok(Source::Partition(ScalarValue::try_from_array(&value, 0)?));
        }
        let (stored, layout) = (footer.schema().fields(), &scan.files.layout);
        // A name that differs only in case is no match if another column has that very name.
        let is_taken = |root: usize| {
            let name = stored[root].name();
            !layout.match_by_id
                && name != column.physical.name()
                && layout.columns.iter().any(|other| other.physical.name() == name)
        };
        Ok(match find_field(stored, &column.physical, layout.match_by_id).filter(|&root| !is_taken(root)) {
            Some(root) => Source::Stored { root, leaves: first_leaf(root)..first_leaf(root + 1) },
            None => Source::Missing,
        })
    };
    (0..scan.columns.len()).map(source).collect()
}

/// Reads partition values from their text in the log. A timestamp without an offset is in UTC.
pub(in crate::lake) fn parse_partition_values<'a>(
    texts: impl IntoIterator<Item = Option<&'a str>>,
    column: &Column,
) -> Result<ArrayRef> {
    if column.data_type == DataType::Binary {
        return Ok(Arc::new(texts.into_iter().map(|text| text.map(str::as_bytes)).collect::<BinaryArray>()));
    }
    let texts: ArrayRef = Arc::new(texts.into_iter().collect::<StringViewArray>());
    types::cast(&texts, &column.data_type, Zone::UTC)
        .map_err(|error| error.within(format_args!("partition column \"{}\"", column.name)))
}

#[derive(Clone, Debug)]
pub(in crate::lake) struct RowGroup {
    pub(super) file: Arc<OpenFile>,
    pub(super) index: usize,
    /// Of its rows in the file, deleted ones included.
    pub(super) positions: Range<u32>,
}

impl RowGroup {
    pub(super) fn live_rows(&self) -> u64 {
        self.stored_rows() - self.file.deleted.range_cardinality(self.positions.clone())
    }

    pub(super) fn stored_rows(&self) -> u64 {
        self.positions.len() as u64
    }

    pub(super) fn metadata(&self) -> &RowGroupMetaData {
        self.file.footer.metadata().row_group(self.index)
    }

    pub(super) fn shares_file(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.file, &other.file)
    }

    /// Where the chunks of the scan's column at `position` lie in the file.
    pub(super) fn byte_ranges(&self, position: usize) -> impl Iterator<Item = Range<u64>> {
        let leaves = match &self.file.sources[position] {
            Source::Stored { leaves, .. } => leaves.clone(),
            _ => 0..0,
        };
        let chunks = &self.metadata().columns()[leaves];
        chunks.iter().map(|chunk| chunk.byte_range()).map(|(start, length)| start..start + length)
    }
}

pub(in crate::lake) fn live_rows(groups: &[RowGroup]) -> u64 {
    groups.iter().map(RowGroup::live_rows).sum()
}

/// Cuts row groups into at most `parts` runs of about as many rows each. There is always at least one.
pub(in crate::lake) fn spread(groups: Vec<RowGroup>, parts: usize) -> Vec<Vec<RowGroup>> {
    let total: u64 = groups.iter().map(RowGroup::stored_rows).sum();
    let mut runs = vec![Vec::new(); parts.max(1)];
    let mut before = 0;
    for group in groups {
        let middle = before + group.stored_rows() / 2;
        before += group.stored_rows();
        let run = middle * runs.len() as u64 / total;
        runs[run as usize].push(group);
    }
    runs.retain(|run| !run.is_empty());
    if runs.is_empty() { vec![Vec::new()] } else { runs }
}
