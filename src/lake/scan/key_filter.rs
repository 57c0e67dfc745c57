//! The keys that one side of a join turned out to have, with which a scan on its other side drops rows.
//!
//! Keys that lie close together are a bitmap, and others a Bloom filter of one hash. A row that passes may still have
//! no match, so the join decides.

use std::sync::OnceLock;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{ArrowPrimitiveType, DataType};

use super::packed::{Codes, Packed, with_codes};
use super::whole::{Whole, fits_64_bits, for_whole};

/// A bitmap may have this many bits in any case, and more if the keys are many.
const SMALL_BITMAP: u64 = 1 << 20;
const BITMAP_BITS_PER_KEY: u64 = 128;
const SMALL_BLOOM: u64 = 1 << 18;
const BLOOM_BITS_PER_KEY: u64 = 16;
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// Empty until the join has read its whole build side.
#[derive(Debug, Default)]
pub struct KeyFilter(OnceLock<Option<KeySet>>);

impl KeyFilter {
    pub fn supports(data_type: &DataType) -> bool {
        fits_64_bits(data_type)
    }

    /// Adds to `keys` the values that are not NULL. Their type must be supported.
    pub fn gather(keys: &mut Vec<i64>, values: &ArrayRef) {
        for_whole!(values.data_type(), gather_numbers(keys, values));
    }

    pub fn publish(&self, keys: &[i64]) {
        self.0.get_or_init(|| Some(KeySet::new(keys)));
    }

    /// With `now_or_never`, keys that are not ready yet are never used, so that all rows meet the same filter.
    pub(super) fn keys(&self, now_or_never: bool) -> Option<&KeySet> {
        if now_or_never { self.0.get_or_init(|| None).as_ref() } else { self.0.get()?.as_ref() }
    }
}

fn gather_numbers<T: ArrowPrimitiveType<Native: Whole>>(keys: &mut Vec<i64>, values: &ArrayRef) {
    let values = values.as_primitive::<T>();
    match values.null_count() {
        0 => keys.extend(values.values().iter().map(|value| value.low())),
        _ => keys.extend(values.iter().flatten().map(Whole::low)),
    }
}

#[derive(Debug)]
pub(super) struct KeySet {
    min: i64,
    max: i64,
    /// A bitmap has one more bit than its range, which is clear and stands for all keys outside.
    words: Vec<u64>,
    /// How many bits of a hash to drop, unless this is a bitmap.
    shift: Option<u32>,
}

impl KeySet {
    fn new(keys: &[i64]) -> Self {
        let (min, max) = (keys.iter().copied().min().unwrap_or(0), keys.iter().copied().max().unwrap_or(0));
        let (span, count) = (max.abs_diff(min), keys.len() as u64);
        let (bits, shift) = if span < SMALL_BITMAP.max(BITMAP_BITS_PER_KEY * count) {
            (span + 2, None)
        } else {
            let bits = SMALL_BLOOM.max(BLOOM_BITS_PER_KEY * count).next_power_of_two();
            (bits, Some(64 - bits.ilog2()))
        };
        let mut words = vec![0_u64; bits.div_ceil(64) as usize];
        for key in keys {
            let bit = shift.map_or(key.abs_diff(min), |shift| hash(*key) >> shift);
            words[(bit / 64) as usize] |= 1 << (bit % 64);
        }
        Self { min, max, words, shift }
    }

    /// False if no key lies from `low` to `high`.
    pub fn overlaps(&self, low: i64, high: i64) -> bool {
        let (low, high) = (low.max(self.min), high.min(self.max));
        let word = |key: i64| (key.abs_diff(self.min) / 64) as usize;
        low <= high && (self.shift.is_some() || self.words[word(low)..=word(high)].iter().any(|word| *word != 0))
    }

    /// Those of `rows`, or of all rows, whose value may be a key.
    pub fn select(&self, column: &Packed, rows: Option<&[u32]>) -> Option<Vec<u32>> {
        let (mut kept, nulls): (Vec<u32>, Option<&NullBuffer>) = match column {
            Packed::Offsets(offsets) if !self.overlaps(offsets.min, offsets.max) => return Some(Vec::new()),
            Packed::Offsets(offsets) => (
                with_codes!(&offsets.codes, codes => self.select_from(codes, offsets.min, rows)),
                offsets.nulls.as_ref(),
            ),
            Packed::Plain(values) => {
                (for_whole!(values.data_type(), select_plain(self, values, rows))?, values.nulls())
            }
            Packed::Dictionary { .. } => return None,
        };
        if let Some(nulls) = nulls {
            kept.retain(|row| nulls.is_valid(*row as usize));
        }
        Some(kept)
    }

    fn select_from<N: Whole>(&self, values: &[N], base: i64, rows: Option<&[u32]>) -> Vec<u32> {
        let (words, min, span) = (self.words.as_slice(), self.min, self.max.abs_diff(self.min));
        let is_set = |bit: u64| (words[(bit / 64) as usize] >> (bit % 64)) & 1 == 1;
        let start = base.wrapping_sub(min);
        let distance = |value: N| start.wrapping_add(value.low()) as u64;
        match self.shift {
            None => select_where(values, rows, |value| is_set(distance(value).min(span + 1))),
            Some(shift) => select_where(values, rows, |value| {
                (distance(value) <= span) & is_set(hash(base.wrapping_add(value.low())) >> shift)
            }),
        }
    }
}

fn select_plain<T: ArrowPrimitiveType<Native: Whole>>(
    keys: &KeySet,
    values: &ArrayRef,
    rows: Option<&[u32]>,
) -> Vec<u32> {
    keys.select_from::<T::Native>(values.as_primitive::<T>().values(), 0, rows)
}

/// Writes every row and counts only those that pass, since a branch here could not be predicted.
fn select_where<N: Whole>(values: &[N], rows: Option<&[u32]>, passes: impl Fn(N) -> bool) -> Vec<u32> {
    let mut kept = vec![0; rows.map_or(values.len(), <[u32]>::len)];
    let (slots, mut count) = (kept.as_mut_slice(), 0);
    let mut offer = |row: u32, value: N| {
        slots[count] = row;
        count += usize::from(passes(value));
    };
    match rows {
        Some(rows) => rows.iter().for_each(|row| offer(*row, values[*row as usize])),
        None => values.iter().enumerate().for_each(|(row, value)| offer(row as u32, *value)),
    }
    kept.truncate(count);
    kept
}

fn hash(key: i64) -> u64 {
    (key as u64).wrapping_mul(GOLDEN_RATIO)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int64Array;

    use super::*;

    #[test]
    fn every_key_passes_and_its_neighbours_do_not() {
        let probes = [i64::MIN, -70, -69, 0, 1, 64, 65, i64::MAX];
        let values: ArrayRef = Arc::new(Int64Array::from_iter(probes.into_iter().map(Some).chain([None])));
        for (keys, rows) in [(vec![-69, 0, 64], vec![2, 3, 5]), (vec![i64::MIN, 1], vec![0, 4]), (vec![], vec![])] {
            assert_eq!(KeySet::new(&keys).select(&Packed::new(&values), None), Some(rows));
        }
    }
}
