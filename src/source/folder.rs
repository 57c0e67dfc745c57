//! Makes one table of a folder: matches its files' columns by name, and turns their paths into columns.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use chrono::NaiveDate;

use super::options::{Extras, FILENAME};
use crate::error::Result;
use crate::storage::Listed;
use crate::types::TEXT;

/// A column of the table, spelled as in the first file that has it.
pub struct Matched {
    pub name: String,
    /// Its place in each file.
    pub positions: Vec<Option<usize>>,
}

/// A column that has one value for each file.
pub struct PathColumn {
    pub name: String,
    pub data_type: DataType,
    pub values: Vec<Option<String>>,
}

/// Pairs the names in each file with those seen before: exactly where it can, else ignoring case.
pub fn match_names(files: &[Vec<&str>]) -> Vec<Matched> {
    let mut columns: Vec<Matched> = Vec::new();
    let mut by_folded_name: HashMap<String, Vec<usize>> = HashMap::new();
    for (file, names) in files.iter().enumerate() {
        for (position, &name) in names.iter().enumerate() {
            let alike = by_folded_name.entry(name.to_lowercase()).or_default();
            let free = || alike.iter().copied().filter(|&column| columns[column].positions[file].is_none());
            let found = free()
                .find(|&column| columns[column].name == name)
                .or_else(|| free().find(|&column| !names.contains(&columns[column].name.as_str())));
            let column = found.unwrap_or_else(|| {
                alike.push(columns.len());
                columns.push(Matched { name: name.to_owned(), positions: vec![None; files.len()] });
                columns.len() - 1
            });
            columns[column].positions[file] = Some(position);
        }
    }
    columns
}

/// The columns from `key=value` folders, then `filename`. A column in the files wins over a folder of its name.
pub fn path_columns(files: &[Listed], stored: &[Matched], extras: Extras) -> Result<Vec<PathColumn>> {
    let keys: Vec<Vec<&str>> =
        files.iter().map(|file| file.partitions.iter().map(|(key, _)| key.as_str()).collect()).collect();
    let mut columns: Vec<PathColumn> = Vec::new();
    for Matched { name, positions } in match_names(&keys) {
        let mut taken = stored.iter().map(|column| &column.name).chain(columns.iter().map(|column| &column.name));
        if !taken.any(|taken| taken.to_lowercase() == name.to_lowercase()) {
            let values: Vec<_> =
                files.iter().zip(positions).map(|(file, position)| file.partitions[position?].1.clone()).collect();
            columns.push(PathColumn { name, data_type: type_of(&values), values });
        }
    }
    let names = stored.iter().map(|column| column.name.as_str());
    extras.check_against(names.chain(columns.iter().map(|column| column.name.as_str())))?;
    if extras.filename {
        let values = files.iter().map(|file| Some(file.name.clone())).collect();
        columns.push(PathColumn { name: FILENAME.to_owned(), data_type: TEXT, values });
    }
    Ok(columns)
}

/// A type that prints every value as it is written, so `month=01` stays text.
fn type_of(values: &[Option<String>]) -> DataType {
    fn all_are<T: std::str::FromStr + ToString>(values: &[Option<String>]) -> bool {
        let mut present = values.iter().flatten().peekable();
        present.peek().is_some() && present.all(|text| text.parse::<T>().is_ok_and(|value| value.to_string() == *text))
    }
    if all_are::<i64>(values) {
        DataType::Int64
    } else if all_are::<NaiveDate>(values) {
        DataType::Date32
    } else {
        TEXT
    }
}
