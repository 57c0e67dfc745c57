//! `list_files` and `list_sheets`: what there is to read.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewArray, TimestampMicrosecondArray};
use datafusion::catalog::MemTable;

use super::cells::input::Input;
use super::{Call, Source, excel};
use crate::error::{Error, Result, SqlState};
use crate::storage::Listing;

pub fn files(call: &Call, listing: &Listing) -> Result<Source> {
    let files = || listing.files.iter();
    let sizes = Int64Array::from_iter_values(files().map(|file| file.meta.size as i64));
    let times =
        TimestampMicrosecondArray::from_iter_values(files().map(|file| file.meta.last_modified.timestamp_micros()));
    let columns: Vec<(&str, ArrayRef)> = vec![
        ("name", texts(files().map(|file| file.name.rsplit('/').next().unwrap_or_default()))),
        ("path", texts(files().map(|file| file.name.as_str()))),
        ("size", Arc::new(sizes) as ArrayRef),
        ("modified", Arc::new(times.with_timezone("UTC")) as ArrayRef),
    ];
    source(call, listing, columns)
}

pub async fn sheets(call: &Call, listing: &Listing) -> Result<Source> {
    let [file] = listing.files.as_slice() else {
        let message = format!("list_sheets needs one workbook, and its path matches {} files", listing.files.len());
        return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message).hint("list_files gives their paths."));
    };
    let input = Input::new(listing, file);
    let read = move || excel::contents(&input).map_err(|fault| input.explain(fault.error, None));
    let contents = tokio::task::spawn_blocking(read).await??;
    let names = texts(contents.iter().map(|(name, _)| name.as_str()));
    source(call, listing, vec![("name", names), ("kind", texts(contents.iter().map(|&(_, kind)| kind)))])
}

fn texts<'a>(values: impl Iterator<Item = &'a str>) -> ArrayRef {
    Arc::new(StringViewArray::from_iter_values(values))
}

fn source(call: &Call, listing: &Listing, columns: Vec<(&str, ArrayRef)>) -> Result<Source> {
    let rows = RecordBatch::try_from_iter(columns)?;
    let table = MemTable::try_new(rows.schema(), vec![vec![rows]])?;
    Ok(Source::new(call.scan(Arc::new(table))?.build()?, call.fingerprint(listing)))
}
