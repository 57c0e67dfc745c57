//! Column statistics: read from the log and from Parquet footers, and written to the log.
//!
//! Writers cut timestamps and strings, pass decimals through floats and overlook NaN. A bound that is read is
//! widened until it is surely true, and one that cannot be written truthfully is left out.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, StringViewArray, TimestampMicrosecondArray, UInt64Array, new_null_array,
};
use arrow::compute::{SortOptions, cast, sort_limit};
use arrow::datatypes::{DataType, Field, Fields, Float64Type, TimestampMicrosecondType};
use arrow::util::display::array_value_to_string;
use chrono::{DateTime, Datelike};
use datafusion::common::ScalarValue;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::file::DataFile;
use super::layout::Column;

/// Delta's default for `delta.dataSkippingNumIndexedCols`.
const INDEXED_COLUMNS: usize = 32;

/// The `stats` of an add action. Values stay as JSON text until a column's type gives them meaning.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct LogStats {
    /// Deleted rows included.
    pub num_records: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    min_values: Option<Values>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_values: Option<Values>,
    #[serde(skip_serializing_if = "Option::is_none")]
    null_count: Option<Values>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tight_bounds: Option<bool>,
}

/// By physical column name.
type Values = BTreeMap<String, Box<RawValue>>;

impl LogStats {
    /// Statistics are optional, so unreadable ones count as none.
    pub fn parse(json: Option<&str>) -> Self {
        json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    /// Describes a file just written with `fields`. `has_nan` has an entry for each.
    pub fn of_file(footer: &ParquetMetaData, fields: &Fields, has_nan: &[bool]) -> Self {
        let groups: Vec<_> = footer.row_groups().iter().collect();
        let rows: Vec<_> = groups.iter().map(|group| group.num_rows() as u64).collect();
        let schema = footer.file_metadata().schema_descr();
        let (mut min_values, mut max_values, mut null_count) = (Values::new(), Values::new(), Values::new());
        for leaf in 0..schema.num_columns().min(INDEXED_COLUMNS) {
            let root = schema.get_column_root_idx(leaf);
            let Some(bounds) = Bounds::from_footer(&groups, &fields[root], leaf) else { continue };
            let name = fields[root].name();
            if let Some(nulls) = bounds.total_nulls().and_then(|nulls| to_raw_value(&nulls).ok()) {
                null_count.insert(name.clone(), nulls);
            }
            if !has_nan[root]
                && let Some((min, max)) = bounds.extremes(&rows)
                && let (Some(min), Some(max)) = (write_bound(&min, Side::Min), write_bound(&max, Side::Max))
            {
                min_values.insert(name.clone(), min);
                max_values.insert(name.clone(), max);
            }
        }
        Self {
            num_records: Some(rows.iter().sum()),
            min_values: Some(min_values),
            max_values: Some(max_values),
            null_count: Some(null_count),
            tight_bounds: None,
        }
    }

    /// The statistics of the same file under a deletion vector, which may have removed the extremes.
    pub fn with_deletions(&self, stored_rows: u64) -> Self {
        Self { num_records: Some(stored_rows), tight_bounds: Some(false), ..self.clone() }
    }

    pub fn to_json(&self) -> Option<String> {
        serde_json::to_string(self).ok()
    }
}

/// What is known of one column in a number of files or row groups: an entry for each, NULL where unknown.
pub(super) struct Bounds {
    pub min: ArrayRef,
    pub max: ArrayRef,
    pub nulls: UInt64Array,
}

impl Bounds {
    pub fn unknown(data_type: &DataType, count: usize) -> Self {
        let unknown = new_null_array(data_type, count);
        Self { min: unknown.clone(), max: unknown, nulls: UInt64Array::new_null(count) }
    }

    /// For a column that has one value throughout each file or row group.
    pub fn constant(values: ArrayRef, rows: &[u64]) -> Self {
        let nulls = rows.iter().enumerate().map(|(index, &rows)| if values.is_null(index) { rows } else { 0 });
        Self { nulls: UInt64Array::from_iter_values(nulls), min: values.clone(), max: values }
    }

    pub fn from_log(files: &[Arc<DataFile>], column: &Column) -> Option<Self> {
        let entries = |pick: fn(&LogStats) -> &Option<Values>| -> Vec<Option<&str>> {
            let name = column.physical.name();
            files.iter().map(|file| Some(pick(file.stats()).as_ref()?.get(name)?.get())).collect()
        };
        Some(Self {
            min: read_bounds(&entries(|stats| &stats.min_values), &column.data_type, Side::Min)?,
            max: read_bounds(&entries(|stats| &stats.max_values), &column.data_type, Side::Max)?,
            nulls: entries(|stats| &stats.null_count).into_iter().map(|json| json?.parse::<u64>().ok()).collect(),
        })
    }

    /// In the stored type of `field`, whose Parquet column is `leaf`. The row groups are of one file.
    pub fn from_footer(groups: &[&RowGroupMetaData], field: &Field, leaf: usize) -> Option<Self> {
        // Old writers compared all values as signed, bytes included.
        let misordered = |group: &&RowGroupMetaData| {
            let stats = group.column(leaf).statistics();
            stats.is_some_and(|stats| stats.is_min_max_deprecated() && stats.min_bytes_opt().is_some())
        };
        if field.data_type().is_nested() || groups.iter().any(misordered) {
            return None;
        }
        let converter = StatisticsConverter::from_column_index(leaf, field, groups.first()?.schema_descr()).ok()?;
        let converter = converter.with_missing_null_counts_as_zero(false);
        Some(Self {
            min: converter.row_group_mins(groups.iter().copied()).ok()?,
            max: converter.row_group_maxes(groups.iter().copied()).ok()?,
            nulls: converter.row_group_null_counts(groups.iter().copied()).ok()?,
        })
    }

    /// Makes the bounds of floats true. Any maximum may hide a NaN, which is greater still, and a minimum may be
    /// a zero of the wrong sign, or have been recorded before the column was widened.
    pub fn allowing_for_floats(self) -> Option<Self> {
        let data_type = self.min.data_type();
        if !data_type.is_floating() {
            return Some(self);
        }
        let lower = |min: f64| Some(min - min.abs() * 1e-6 - 1e-30).filter(|min| !min.is_nan());
        let min = cast(&self.min, &DataType::Float64).ok()?;
        let min = min.as_primitive::<Float64Type>().unary_opt::<_, Float64Type>(lower);
        Some(Self { min: cast(&min, data_type).ok()?, max: new_null_array(data_type, min.len()), nulls: self.nulls })
    }

    /// The least minimum and the greatest maximum, as arrays of one value, if they bound every entry's values.
    pub fn extremes(&self, rows: &[u64]) -> Option<(ArrayRef, ArrayRef)> {
        let bounded = |(index, (nulls, &rows)): (usize, (Option<u64>, &u64))| {
            nulls == Some(rows) || (self.min.is_valid(index) && self.max.is_valid(index))
        };
        let first = |values: &ArrayRef, descending| {
            let first = sort_limit(values, Some(SortOptions { descending, nulls_first: false }), Some(1)).ok()?;
            (first.len() > first.logical_null_count()).then_some(first)
        };
        if !self.nulls.iter().zip(rows).enumerate().all(bounded) {
            return None;
        }
        Some((first(&self.min, false)?, first(&self.max, true)?))
    }

    pub fn total_nulls(&self) -> Option<u64> {
        self.nulls.iter().try_fold(0, |total: u64, nulls| total.checked_add(nulls?))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Min,
    Max,
}

/// Parses one bound of each file from its JSON, and widens it by what its writer may have cut off.
fn read_bounds(json: &[Option<&str>], data_type: &DataType, side: Side) -> Option<ArrayRef> {
    let outward: i8 = if side == Side::Max { 1 } else { -1 };
    let unquoted = || json.iter().map(|json| json.map(|json| json.trim_matches('"')));
    let parsed = || cast(&unquoted().collect::<StringViewArray>(), data_type).ok();
    match data_type {
        DataType::Utf8View => {
            let bound = |json: &Option<&str>| {
                let mut text: String = serde_json::from_str((*json)?).ok()?;
                text.extend((side == Side::Max).then_some(char::MAX));
                Some(text)
            };
            Some(Arc::new(json.iter().map(bound).collect::<StringViewArray>()))
        }
        DataType::Decimal128(_, scale) => {
            let bound = |text: Option<&str>| {
                let units = text?.parse::<f64>().ok()? * 10f64.powi(i32::from(*scale));
                units.is_finite().then(|| (units + f64::from(outward) * (units.abs() * 1e-14 + 1.0)) as i128)
            };
            Some(Arc::new(unquoted().map(bound).collect::<Decimal128Array>().with_data_type(data_type.clone())))
        }
        DataType::Timestamp(..) => {
            let widen = |micros: i64| micros.saturating_add(i64::from(outward) * 1000);
            let widened: TimestampMicrosecondArray =
                parsed()?.as_primitive_opt::<TimestampMicrosecondType>()?.unary(widen);
            Some(Arc::new(widened.with_data_type(data_type.clone())))
        }
        DataType::Boolean | DataType::Date32 => parsed(),
        _ if data_type.is_numeric() => parsed(),
        _ => None,
    }
}

/// The JSON for a bound, unless some reader could misread it.
fn write_bound(value: &ArrayRef, side: Side) -> Option<Box<RawValue>> {
    let float = |value: f64| to_raw_value(&value).ok().filter(|_| value.is_finite());
    let instant = |millis: i64, format: &str| {
        let instant = DateTime::from_timestamp_millis(millis).filter(|instant| (1..=9999).contains(&instant.year()))?;
        to_raw_value(&instant.format(format).to_string()).ok()
    };
    match ScalarValue::try_from_array(value, 0).ok()? {
        ScalarValue::Utf8View(text) => to_raw_value(&text?).ok(),
        ScalarValue::Float32(value) => float(f64::from(value?)),
        ScalarValue::Float64(value) => float(value?),
        ScalarValue::Date32(days) => instant(i64::from(days?) * 86_400_000, "%Y-%m-%d"),
        ScalarValue::TimestampMicrosecond(micros, zone) => {
            let millis = micros?.checked_add(if side == Side::Max { 999 } else { 0 })?.div_euclid(1000);
            instant(millis, if zone.is_some() { "%Y-%m-%dT%H:%M:%S%.3fZ" } else { "%Y-%m-%dT%H:%M:%S%.3f" })
        }
        _ if value.data_type().is_numeric() => RawValue::from_string(array_value_to_string(value, 0).ok()?).ok(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::Decimal128Type;

    use super::*;

    #[test]
    fn a_decimal_that_passed_through_a_float_is_still_bounded() {
        let bound = |side| {
            let bounds = read_bounds(&[Some("1e18")], &DataType::Decimal128(20, 0), side).unwrap();
            bounds.as_primitive::<Decimal128Type>().value(0)
        };
        assert!(bound(Side::Min) <= 999_999_999_999_999_999);
        assert!(bound(Side::Max) >= 1_000_000_000_000_000_001);
    }

    #[test]
    fn timestamps_are_rounded_outward() {
        let value: ArrayRef = Arc::new(TimestampMicrosecondArray::from(vec![-100]));
        assert_eq!(write_bound(&value, Side::Min).unwrap().get(), r#""1969-12-31T23:59:59.999""#);
        assert_eq!(write_bound(&value, Side::Max).unwrap().get(), r#""1970-01-01T00:00:00.000""#);
    }
}
