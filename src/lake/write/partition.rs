//! Sorts rows into partitions, and spells a partition's values for the log and for its folder.
//!
//! A value that would not read back as itself is refused.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use foldhash::fast::RandomState;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::error::{Error, Result, SqlState};
use crate::lake::layout::{Column, Layout};
use crate::lake::scan::parse_partition_values;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";
/// File systems limit a name to 255 bytes. Readers take values from the log, so a folder's name can be cut.
const MAX_FOLDER_BYTES: usize = 200;

/// The physical name and the value of each partition column. Empty if the table has none.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Partition(Vec<(String, Option<String>)>);

impl Partition {
    /// Hive's `name=value/` for each column.
    pub fn folder(&self) -> String {
        let mut path = String::new();
        for (name, value) in &self.0 {
            let value = utf8_percent_encode(value.as_deref().unwrap_or(NULL_FOLDER), ESCAPED);
            let mut folder = format!("{}={value}", utf8_percent_encode(name, ESCAPED));
            if folder.len() > MAX_FOLDER_BYTES {
                let split_escape = folder[MAX_FOLDER_BYTES - 2..MAX_FOLDER_BYTES].find('%');
                folder.truncate(split_escape.map_or(MAX_FOLDER_BYTES, |at| MAX_FOLDER_BYTES - 2 + at));
            }
            path.extend([folder.as_str(), "/"]);
        }
        path
    }

    pub fn into_values(self) -> HashMap<String, Option<String>> {
        self.0.into_iter().collect()
    }
}

/// The partitions among `columns`, which are all the layout's, each with its rows in order.
pub(super) fn split(layout: &Layout, columns: &[ArrayRef]) -> Result<Vec<(Partition, Vec<u32>)>> {
    let keys: Vec<_> = layout.partition_columns.iter().map(|&index| columns[index].clone()).collect();
    let converter = RowConverter::new(keys.iter().map(|key| SortField::new(key.data_type().clone())).collect())?;
    let keys = converter.convert_columns(&keys)?;
    let mut members: HashMap<_, Vec<u32>, RandomState> = HashMap::default();
    for (row, key) in keys.iter().enumerate() {
        members.entry(key).or_default().push(row as u32);
    }
    let mut partitions = Vec::with_capacity(members.len());
    for rows in members.into_values() {
        let mut values = Vec::new();
        for &index in &layout.partition_columns {
            let column = &layout.columns[index];
            values.push((column.physical.name().clone(), spell(&columns[index], rows[0] as usize, column)?));
        }
        partitions.push((Partition(values), rows));
    }
    partitions.sort_unstable();
    Ok(partitions)
}

/// A value as the Delta protocol writes it.
fn spell(array: &ArrayRef, row: usize, column: &Column) -> Result<Option<String>> {
    let refuse = |what: &str| {
        Error::new(
            SqlState::INVALID_PARAMETER_VALUE,
            format!("partition column \"{}\" cannot hold {what}", column.name),
        )
    };
    if array.is_null(row) {
        return Ok(None);
    }
    let text = if array.data_type() == &DataType::Binary {
        let bytes = array.as_binary::<i32>().value(row);
        String::from_utf8(bytes.to_vec()).map_err(|_| refuse("bytes that are not UTF-8"))?
    } else {
        let options = FormatOptions::new()
            .with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.6f"))
            .with_timestamp_tz_format(Some("%Y-%m-%dT%H:%M:%S%.6fZ"));
        let text = ArrayFormatter::try_new(array, &options)?.value(row).try_to_string();
        let text = text.map_err(|_| refuse("a value this far out of range"))?;
        if array.data_type().is_floating() { text.replace("inf", "Infinity") } else { text }
    };
    if text.is_empty() {
        return Err(refuse("an empty string")
            .detail("Delta Lake reads an empty partition value as NULL.")
            .hint("Store NULL or a placeholder instead, for example with nullif()."));
    }
    parse_partition_values([Some(text.as_str())], column).map_err(|_| refuse(&format!("the value \"{text}\"")))?;
    Ok(Some(text))
}
