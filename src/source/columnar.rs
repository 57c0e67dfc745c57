//! `read_parquet` and `read_delta`. Both describe their files to the lake's scan, and so share its
//! pruning and caches.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Case, Expr, LogicalPlan, ident, lit};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use lakewire_catalog::Catalog;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;

use super::folder::{Matched, match_names, path_columns};
use super::options::{FILENAME, ROW_NUMBER};
use super::{Call, Options, PART, Parts, Source};
use crate::error::{Error, Result, SqlState};
use crate::lake::{Column, DataFile, FileSet, Lake, Layout, POSITION_BITS, ROW_ID, Table, read_footer};
use crate::storage::{Files, Listed, Location, redact};
use crate::types;

const FOOTERS_IN_FLIGHT: usize = 16;

pub async fn open_parquet(files: &Files, mut call: Call) -> Result<Source> {
    let extras = Options::new(&call, &[])?.extras()?;
    let listing = call.list(files).await?;
    if listing.is_delta_table {
        return Err(Error::new(
            SqlState::WRONG_OBJECT_TYPE,
            format!("folder \"{}\" is a Delta table", redact(&call.path)),
        )
        .detail("Its Parquet files may hold rows that were deleted or replaced.")
        .hint("Use read_delta, or a glob to read the files as they are."));
    }
    let reads: Vec<_> = listing.files.iter().map(|file| footer(&listing.location, file)).collect();
    let footers: Vec<ArrowReaderMetadata> = stream::iter(reads).buffered(FOOTERS_IN_FLIGHT).try_collect().await?;

    let names: Vec<Vec<&str>> =
        footers.iter().map(|footer| footer.schema().fields().iter().map(|f| f.name().as_str()).collect()).collect();
    for (file, names) in listing.files.iter().zip(&names) {
        if let Some(name) = names.iter().duplicates().next() {
            let message = format!("file \"{}\" has more than one column \"{name}\"", file.name);
            return Err(Error::new(SqlState::DUPLICATE_COLUMN, message));
        }
    }
    let stored = match_names(&names);
    let constants = path_columns(&listing.files, &stored, extras)?;
    let mut columns = Vec::new();
    for matched in &stored {
        columns.push(column(&matched.name, common_type(matched, &listing.files, &footers)?));
    }
    columns.extend(constants.iter().map(|constant| column(&constant.name, constant.data_type.clone())));

    let layout = Layout { partition_columns: (stored.len()..columns.len()).collect(), columns, match_by_id: false };
    let data_files = listing.files.iter().enumerate().map(|(index, file)| {
        let values = constants.iter().map(|constant| (constant.name.clone(), constant.values[index].clone()));
        Arc::new(data_file(file, values.chain([(PART.to_owned(), Some(file.name.clone()))])))
    });
    let set = FileSet { location: listing.location.clone(), layout: Arc::new(layout), files: data_files.collect() };
    let numbers: Vec<Expr> = extras.row_number.then(row_number).into_iter().collect();
    let whole = Source::new(plan(&call, set.clone(), numbers.clone())?, call.fingerprint(&listing));
    let reading = call.signature();
    let rows = move |places: &[usize]| some_files(&call, &set, places, &numbers);
    Ok(Source { parts: listing.is_folder.then(|| Parts::new(listing.files.iter(), reading, rows)), ..whole })
}

fn some_files(call: &Call, all: &FileSet, places: &[usize], from_row_id: &[Expr]) -> Result<LogicalPlan> {
    let Layout { mut columns, mut partition_columns, match_by_id } = Layout::clone(&all.layout);
    let own = columns.iter().map(|column| ident(&column.name));
    let shown: Vec<Expr> = own.chain(from_row_id.iter().cloned()).chain([ident(PART)]).collect();
    partition_columns.push(columns.len());
    columns.push(column(PART, types::TEXT));
    let layout = Arc::new(Layout { columns, partition_columns, match_by_id });
    let files = places.iter().map(|&place| all.files[place].clone()).collect();
    let set = FileSet { location: all.location.clone(), layout, files };
    Ok(call.scan(Arc::new(Table::with_row_id(set)))?.project(shown)?.build()?)
}

pub async fn open_delta(lake: &Lake, catalog: &Catalog, call: &Call) -> Result<Source> {
    let options = Options::new(call, &["version"])?;
    let extras = options.extras()?;
    let snapshot = lake.read_external(catalog, &call.path, options.count("version")?).await?;
    let set = snapshot.file_set();
    extras.check_against(set.layout.columns.iter().map(|column| column.name.as_str()))?;
    let added = [extras.filename.then(|| filename(&redact(&call.path), &set)), extras.row_number.then(row_number)];
    let fingerprint = format!("{} {}", call.signature(), snapshot.fingerprint());
    Ok(Source::new(plan(call, set, added.into_iter().flatten().collect())?, fingerprint))
}

/// Scans the files, and appends columns that are computed from the row id.
fn plan(call: &Call, set: FileSet, from_row_id: Vec<Expr>) -> Result<LogicalPlan> {
    if from_row_id.is_empty() {
        return Ok(call.scan(Arc::new(Table::new(set)))?.build()?);
    }
    let columns: Vec<Expr> = set.layout.columns.iter().map(|column| ident(&column.name)).chain(from_row_id).collect();
    Ok(call.scan(Arc::new(Table::with_row_id(set)))?.project(columns)?.build()?)
}

fn row_number() -> Expr {
    ((ident(ROW_ID) & lit((1_i64 << POSITION_BITS) - 1)) + lit(1_i64)).alias(ROW_NUMBER)
}

fn filename(folder: &str, set: &FileSet) -> Expr {
    if set.files.is_empty() {
        return lit(ScalarValue::Utf8View(None)).alias(FILENAME);
    }
    let names = set.files.iter().enumerate().map(|(index, file)| {
        let name = format!("{}/{}", folder.trim_end_matches('/'), file.path());
        (Box::new(lit(index as i64)), Box::new(lit(ScalarValue::Utf8View(Some(name)))))
    });
    Expr::Case(Case::new(Some(Box::new(ident(ROW_ID) >> lit(i64::from(POSITION_BITS)))), names.collect(), None))
        .alias(FILENAME)
}

async fn footer(location: &Location, file: &Listed) -> Result<ArrowReaderMetadata> {
    read_footer(location, &data_file(file, [])).await
}

fn data_file(file: &Listed, constants: impl IntoIterator<Item = (String, Option<String>)>) -> DataFile {
    DataFile::plain(file.relative.as_str(), file.meta.size, file.revision, constants.into_iter().collect())
}

fn column(name: &str, data_type: DataType) -> Column {
    let physical = Field::new(name, data_type.clone(), true);
    Column { name: name.to_owned(), data_type, nullable: true, max_length: None, physical }
}

/// The type that holds a column of every file.
fn common_type(column: &Matched, files: &[Listed], footers: &[ArrowReaderMetadata]) -> Result<DataType> {
    let mut found: Vec<(usize, &Field, DataType)> = (column.positions.iter().enumerate())
        .filter_map(|(file, &position)| Some((file, footers[file].schema().field(position?))))
        .filter(|(_, field)| !field.data_type().is_null())
        .map(|(file, field)| (file, field, types::from_file(field.data_type())))
        .collect();
    // Writers pick any type for a column that holds only NULLs, so such files are heard last and may be overruled.
    if !found.iter().map(|(_, _, data_type)| data_type).all_equal() {
        found.sort_by_cached_key(|(file, field, _)| is_all_null(&footers[*file], field));
    }
    let Some((first_file, _, first_type)) = found.first() else { return Ok(types::TEXT) };
    let mut common = first_type.clone();
    for (file, field, data_type) in &found {
        match types::widen(&common, data_type) {
            Some(wider) => common = wider,
            None if is_all_null(&footers[*file], field) => {}
            None => {
                let place = |file: usize, data_type| format!("{} in \"{}\"", types::name(data_type), files[file].name);
                let (one, other) = (place(*first_file, first_type), place(*file, data_type));
                let message = format!("column \"{}\" is {one} but {other}", column.name);
                return Err(Error::new(SqlState::DATATYPE_MISMATCH, message)
                    .hint("Read the files separately, cast the column, and combine them with UNION ALL BY NAME."));
            }
        }
    }
    Ok(common)
}

fn is_all_null(footer: &ArrowReaderMetadata, field: &Field) -> bool {
    footer.metadata().row_groups().iter().all(|group| {
        let chunk = group.columns().iter().find(|chunk| chunk.column_path().parts() == [field.name().as_str()]);
        chunk.and_then(|chunk| chunk.statistics()?.null_count_opt()) == Some(group.num_rows() as u64)
    })
}
