//! Numbers the groups of one integer key through an array, for as long as the keys lie close together.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::error::Result;

/// The keys may span this many values in any case, and more if they are many.
const SMALL_SPAN: u64 = 1 << 20;
const SPAN_PER_KEY: u64 = 8;
/// It also keeps a group's number within 32 bits.
const MAX_SPAN: u64 = 1 << 28;

pub struct DenseKeys {
    data_type: DataType,
    /// In the order of their groups.
    keys: Vec<i64>,
    min: i64,
    max: i64,
    /// For each value from `base` on: one more than its group, or 0.
    slots: Vec<u32>,
    base: i64,
}

impl DenseKeys {
    pub fn supports(data_type: &DataType) -> bool {
        matches!(data_type, DataType::Int16 | DataType::Int32 | DataType::Int64 | DataType::Date32)
    }

    pub fn new(data_type: DataType) -> Self {
        Self { data_type, keys: Vec::new(), min: i64::MAX, max: i64::MIN, slots: Vec::new(), base: 0 }
    }

    pub fn count(&self) -> usize {
        self.keys.len()
    }

    pub fn bytes(&self) -> usize {
        self.keys.capacity() * size_of::<i64>() + self.slots.capacity() * size_of::<u32>()
    }

    /// The group of each row. `None`, with nothing changed, if a value is NULL or too far from the others.
    pub fn places(&mut self, column: &ArrayRef) -> Result<Option<Vec<usize>>> {
        let column = cast(column, &DataType::Int64)?;
        let values = column.as_primitive::<Int64Type>().values();
        if column.null_count() > 0 || !(values.is_empty() || self.make_room(values)) {
            return Ok(None);
        }
        let (slots, keys, base) = (self.slots.as_mut_slice(), &mut self.keys, self.base);
        let place = |key: &i64| {
            let slot = &mut slots[(*key - base) as usize];
            if *slot == 0 {
                keys.push(*key);
                *slot = keys.len() as u32;
            }
            *slot as usize - 1
        };
        Ok(Some(values.iter().map(place).collect()))
    }

    pub fn into_keys(self) -> Result<ArrayRef> {
        let keys: ArrayRef = Arc::new(Int64Array::from(self.keys));
        Ok(cast(&keys, &self.data_type)?)
    }

    fn make_room(&mut self, values: &[i64]) -> bool {
        let (min, max) = values.iter().fold((self.min, self.max), |(min, max), key| (min.min(*key), max.max(*key)));
        let span = max.abs_diff(min);
        if span >= (SPAN_PER_KEY * (self.keys.len() + values.len()) as u64).clamp(SMALL_SPAN, MAX_SPAN) {
            return false;
        }
        (self.min, self.max) = (min, max);
        if min < self.base || max.abs_diff(self.base) >= self.slots.len() as u64 {
            // Room to spare on both sides, so that keys which keep spreading are moved only a few times.
            let spare = if self.slots.is_empty() { 0 } else { span / 2 };
            self.base = min.saturating_sub_unsigned(spare);
            self.slots = vec![0; (span + 2 * spare + 1) as usize];
            for (group, key) in self.keys.iter().enumerate() {
                self.slots[(*key - self.base) as usize] = group as u32 + 1;
            }
        }
        true
    }
}
