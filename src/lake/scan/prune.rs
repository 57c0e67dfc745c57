//! Decides from statistics which files and row groups cannot hold a wanted row.
//!
//! Whatever is unknown or goes wrong here keeps the data: pruning never loses a row and never fails a query.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, UInt64Array, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{Column, ScalarValue};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder, PruningStatistics};

use super::Scan;
use super::open::{RowGroup, Source, parse_partition_values};
use crate::lake::layout::{Members, convert};
use crate::lake::stats::Bounds;

pub(super) struct Pruner {
    predicate: Arc<PruningPredicate>,
    /// The names and positions of the scan's columns that the predicate reads.
    columns: Vec<(String, usize)>,
}

impl Pruner {
    /// `None` if statistics can say nothing about the filter. A dynamic filter is taken as it stands now.
    pub fn new(filter: Arc<dyn PhysicalExpr>, schema: &SchemaRef) -> Option<Self> {
        let predicate = PruningPredicateBuilder::new().with_file_schema(schema.clone()).build(filter)?;
        let columns = collect_columns(predicate.orig_expr())
            .iter()
            .filter_map(|column| Some((column.name().to_owned(), schema.index_of(column.name()).ok()?)))
            .collect();
        Some(Self { predicate, columns })
    }

    /// Whether to keep each file of the scan, judging by the log.
    pub fn files(&self, scan: &Scan) -> Vec<bool> {
        let files = &scan.files.files;
        // A row count is only ever compared with a count of NULLs, so an impossible one can stand for unknown.
        let rows: Vec<_> = files.iter().map(|file| file.stats().num_records.unwrap_or(u64::MAX)).collect();
        self.keep(&rows, |position| {
            let bounds = match scan.column(position)? {
                (column, false) => Bounds::from_log(files, column)?,
                (column, true) => {
                    let texts = files.iter().map(|file| file.partition_value(column.physical.name()));
                    Bounds::constant(parse_partition_values(texts, column).ok()?, &rows)
                }
            };
            bounds.allowing_for_floats()
        })
    }

    /// Whether to keep each row group, judging by its footer.
    pub fn row_groups(&self, groups: &[RowGroup]) -> Vec<bool> {
        self.keep(&stored_rows(groups), |position| column_bounds(groups, position))
    }

    fn keep(&self, rows: &[u64], bounds: impl Fn(usize) -> Option<Bounds>) -> Vec<bool> {
        let columns = self.columns.iter().filter_map(|(name, position)| Some((name.as_str(), bounds(*position)?)));
        let known = Known { rows, columns: columns.collect() };
        self.predicate.prune(&known).unwrap_or_else(|_| vec![true; rows.len()])
    }
}

/// Two values between which all those of the scan's column at `position` surely lie.
pub(in crate::lake) fn value_range(groups: &[RowGroup], position: usize) -> Option<(ScalarValue, ScalarValue)> {
    range_of(&column_bounds(groups, position)?, groups)
}

pub(super) fn range_of(bounds: &Bounds, groups: &[RowGroup]) -> Option<(ScalarValue, ScalarValue)> {
    let (min, max) = bounds.extremes(&stored_rows(groups))?;
    Some((ScalarValue::try_from_array(&min, 0).ok()?, ScalarValue::try_from_array(&max, 0).ok()?))
}

/// The bounds of the scan's column at `position`, in each row group.
pub(super) fn column_bounds(groups: &[RowGroup], position: usize) -> Option<Bounds> {
    let data_type = groups.first()?.file.scan.schema.field(position).data_type();
    if data_type.is_nested() {
        return None;
    }
    let files: Vec<_> = groups
        .chunk_by(RowGroup::shares_file)
        .map(|run| bounds_in_file(run, position, data_type).unwrap_or_else(|| Bounds::unknown(data_type, run.len())))
        .collect();
    let joined = |side: fn(&Bounds) -> &ArrayRef| {
        concat(&files.iter().map(|bounds| side(bounds).as_ref()).collect::<Vec<&dyn Array>>()).ok()
    };
    let nulls = files.iter().flat_map(|bounds| bounds.nulls.iter()).collect();
    Bounds { min: joined(|bounds| &bounds.min)?, max: joined(|bounds| &bounds.max)?, nulls }.allowing_for_floats()
}

fn bounds_in_file(groups: &[RowGroup], position: usize, data_type: &DataType) -> Option<Bounds> {
    let file = &groups.first()?.file;
    let constant = |values| Some(Bounds::constant(values, &stored_rows(groups)));
    match &file.sources[position] {
        Source::Stored { root, leaves } => {
            let field = file.footer.schema().field(*root);
            // Text, even if its file calls it bytes, does not sort as the values that it may spell.
            let order = |data_type: &DataType| (data_type.is_string(), *data_type == DataType::Binary);
            if order(field.data_type()) != order(data_type) {
                return None;
            }
            let metadata: Vec<_> = groups.iter().map(RowGroup::metadata).collect();
            let Bounds { min, max, nulls } = Bounds::from_footer(&metadata, field, leaves.clone().next()?)?;
            let logical = |values: &ArrayRef| convert(values, data_type, Members::InOrder).ok();
            Some(Bounds { min: logical(&min)?, max: logical(&max)?, nulls })
        }
        Source::Partition(value) => constant(value.to_array_of_size(groups.len()).ok()?),
        Source::Missing => constant(new_null_array(data_type, groups.len())),
        Source::RowId => None,
    }
}

fn stored_rows(groups: &[RowGroup]) -> Vec<u64> {
    groups.iter().map(RowGroup::stored_rows).collect()
}

struct Known<'a> {
    rows: &'a [u64],
    columns: HashMap<&'a str, Bounds>,
}

impl PruningStatistics for Known<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(self.columns.get(column.name())?.min.clone())
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(self.columns.get(column.name())?.max.clone())
    }

    fn num_containers(&self) -> usize {
        self.rows.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::new(self.columns.get(column.name())?.nulls.clone()))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(UInt64Array::from(self.rows.to_vec())))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
