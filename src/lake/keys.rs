//! Enforces primary and unique keys on the files that a statement adds.
//!
//! The new keys go into a hash table, a bounded share of them at a time. Of the other files, only the row groups
//! whose ranges overlap the new keys' are read.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Float32Type, Float64Type, Schema};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, lit};
use datafusion::physical_expr::utils::conjunction_opt;
use foldhash::fast::RandomState;
use futures::TryStreamExt;
use hashbrown::HashTable;
use itertools::Itertools;

use super::file::{DataFile, FileSet};
use super::memory::{self, Counted};
use super::scan::{RowGroup, Scan, live_rows, value_range};
use crate::error::{Error, Result, SqlState};
use crate::{sql, types};

/// About what a short key takes, with its place in the hash table.
const KEY_BYTES: usize = 40;
/// A pass takes one part in this many of the queries' memory, within bounds.
const PASS_SHARE: usize = 4;
const MIN_PASS_BYTES: usize = 16 << 20;
const MAX_PASS_BYTES: usize = 320 << 20;

/// Fails if a key repeats within `new`, or between `new` and `others`. Keys with a NULL never collide.
pub async fn check_key(constraint: &str, columns: &[usize], new: &FileSet, others: &[Arc<DataFile>]) -> Result<()> {
    let scan = Scan::new(new.clone(), columns.to_vec());
    // Keys are compared by their bits, and equal values of these types, such as `1 day` and `24 hours`, can differ.
    let mut key_types = scan.schema.fields().iter().map(|field| field.data_type());
    if let Some(loose) = key_types.find(|key| [types::INTERVAL, types::JSON, types::JSONB].contains(*key)) {
        return Err(Error::unsupported(format_args!("an enforced key of type {}", types::name(loose))));
    }
    let new_groups = scan.select(None, None).await?.groups;
    let new_rows = live_rows(&new_groups);
    if new_rows == 0 {
        return Ok(());
    }
    let others = Scan::new(FileSet { files: others.to_vec(), ..new.clone() }, columns.to_vec());
    let other_groups = others.select(within_range_of(&new_groups, &scan.schema), None).await?.groups;

    let keys_per_pass = memory::share(PASS_SHARE, MIN_PASS_BYTES, MAX_PASS_BYTES) / KEY_BYTES;
    let (hasher, passes) = (RandomState::default(), new_rows.div_ceil(keys_per_pass as u64));
    let mut counted = Counted::default();
    counted.set((new_rows / passes) as usize * KEY_BYTES);
    for pass in 0..passes {
        let mut keys = Keys::new(&scan.schema, hasher.clone(), pass, passes, (new_rows / passes) as usize)?;
        for (groups, remember) in [(new_groups.clone(), true), (other_groups.clone(), false)] {
            let mut batches = scan.read(groups);
            while let Some(batch) = batches.try_next().await? {
                if let Some(row) = keys.first_repeat(&batch, remember)? {
                    return Err(violation(constraint, &batch, row));
                }
            }
        }
    }
    Ok(())
}

/// The keys seen so far, of those whose hash belongs to this pass.
struct Keys {
    converter: RowConverter,
    seen: Rows,
    /// Indexes into `seen`.
    table: HashTable<usize>,
    hasher: RandomState,
    pass: u64,
    passes: u64,
}

impl Keys {
    fn new(schema: &Schema, hasher: RandomState, pass: u64, passes: u64, capacity: usize) -> Result<Self> {
        let fields = schema.fields().iter().map(|field| SortField::new(field.data_type().clone()));
        let converter = RowConverter::new(fields.collect())?;
        let seen = converter.empty_rows(capacity, 0);
        Ok(Self { converter, seen, table: HashTable::with_capacity(capacity), hasher, pass, passes })
    }

    fn first_repeat(&mut self, batch: &RecordBatch, remember: bool) -> Result<Option<usize>> {
        let columns: Vec<_> = batch.columns().iter().map(normalize_floats).collect();
        let nulls = columns.iter().fold(None, |nulls, column| NullBuffer::union(nulls.as_ref(), column.nulls()));
        let Self { converter, seen, table, hasher, pass, passes } = self;
        for (row, key) in converter.convert_columns(&columns)?.iter().enumerate() {
            let hash = hasher.hash_one(key);
            if (hash >> 32) % *passes != *pass || nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                continue;
            }
            if table.find(hash, |&index| seen.row(index) == key).is_some() {
                return Ok(Some(row));
            }
            if remember {
                table.insert_unique(hash, seen.num_rows(), |&index| hasher.hash_one(seen.row(index)));
                seen.push(key);
            }
        }
        Ok(None)
    }
}

/// Keys are compared by their bits, but in SQL both zeros are equal, and so are all NaNs.
fn normalize_floats(column: &ArrayRef) -> ArrayRef {
    match column.data_type() {
        DataType::Float32 => {
            let normal = |value: f32| if value.is_nan() { f32::NAN } else { value + 0.0 };
            Arc::new(column.as_primitive::<Float32Type>().unary::<_, Float32Type>(normal))
        }
        DataType::Float64 => {
            let normal = |value: f64| if value.is_nan() { f64::NAN } else { value + 0.0 };
            Arc::new(column.as_primitive::<Float64Type>().unary::<_, Float64Type>(normal))
        }
        _ => column.clone(),
    }
}

/// A filter that every key in `groups` passes.
fn within_range_of(groups: &[RowGroup], schema: &Schema) -> Option<Arc<dyn PhysicalExpr>> {
    let mut limits: Vec<Arc<dyn PhysicalExpr>> = Vec::new();
    for (position, field) in schema.fields().iter().enumerate() {
        let Some((min, max)) = value_range(groups, position) else { continue };
        for (operator, bound) in [(Operator::GtEq, min), (Operator::LtEq, max)] {
            limits.push(Arc::new(BinaryExpr::new(Arc::new(Column::new(field.name(), position)), operator, lit(bound))));
        }
    }
    conjunction_opt(limits)
}

fn violation(constraint: &str, keys: &RecordBatch, row: usize) -> Error {
    let names = keys.schema_ref().fields().iter().map(|field| sql::quote(field.name())).join(", ");
    let values = keys.columns().iter().map(|column| types::text_of(column, row)).join(", ");
    Error::new(SqlState::UNIQUE_VIOLATION, format!("duplicate key value violates unique constraint \"{constraint}\""))
        .detail(format!("Key ({names})=({values}) already exists."))
}
