//! Chooses a column's Parquet encoding from the first values of a row group.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Int64Type};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use hashbrown::HashSet;
use itertools::Itertools;
use parquet::basic::{Encoding, Type};

use crate::error::Result;

const SAMPLE_ROWS: usize = 4096;
/// So many differences are packed to one width.
const DELTA_BLOCK: usize = 64;
/// About what Snappy spends on repeating a value.
const REPEAT_BITS: usize = 24;

/// `None` is a dictionary. `stored` is the column's type in the file.
pub(super) fn encoding(pieces: &[ArrayRef], stored: Type) -> Result<Option<Encoding>> {
    let sample = first_rows(pieces);
    let Counts { values, streaks, distinct } = Counts::of(&sample)?;
    // If values seldom come back, a dictionary costs time and saves nothing. Compression deals with short streaks.
    let suits_dictionary = distinct * 10 <= streaks * 9 || distinct * 8 <= values;
    if matches!(stored, Type::INT32 | Type::INT64)
        && values == SAMPLE_ROWS
        && let Some(bits) = delta_bits(&sample)
    {
        // Differences are much faster to write than either rival, so they may take a little more room.
        let rival_bits = if suits_dictionary {
            // A large dictionary takes room itself, and has more entries than the sample shows.
            bits_for(distinct as u64 - 1) + 1 + distinct / 1024
        } else {
            (bits + REPEAT_BITS) * streaks / values
        };
        if bits <= rival_bits {
            return Ok(Some(Encoding::DELTA_BINARY_PACKED));
        }
    }
    Ok((!suits_dictionary).then_some(Encoding::PLAIN))
}

fn first_rows(pieces: &[ArrayRef]) -> Vec<ArrayRef> {
    let mut left = SAMPLE_ROWS;
    let head = |piece: &ArrayRef| {
        let rows = piece.len().min(left);
        (left > 0).then(|| {
            left -= rows;
            piece.slice(0, rows)
        })
    };
    pieces.iter().map_while(head).collect()
}

struct Counts {
    values: usize,
    /// Stretches of one value.
    streaks: usize,
    distinct: usize,
}

impl Counts {
    fn of(sample: &[ArrayRef]) -> Result<Self> {
        let mut hashes = Vec::new();
        for piece in sample {
            let start = hashes.len();
            hashes.resize(start + piece.len(), 0);
            create_hashes([piece], &RandomState::default(), &mut hashes[start..])?;
        }
        let values = hashes.len();
        hashes.dedup();
        Ok(Self { values, streaks: hashes.len(), distinct: hashes.into_iter().collect::<HashSet<u64>>().len() })
    }
}

/// The mean width of the differences between neighbours, of values that are stored as integers.
fn delta_bits(sample: &[ArrayRef]) -> Option<usize> {
    let mut values: Vec<i64> = Vec::with_capacity(SAMPLE_ROWS);
    for piece in sample {
        match piece.as_primitive_opt::<Decimal128Type>() {
            Some(decimals) => values.extend(decimals.iter().flatten().map(|digits| digits as i64)),
            None => values.extend(cast(piece, &DataType::Int64).ok()?.as_primitive::<Int64Type>().iter().flatten()),
        }
    }
    let widths = values.chunks(DELTA_BLOCK).filter_map(|block| {
        let (least, greatest) = block.windows(2).map(|pair| pair[1].wrapping_sub(pair[0])).minmax().into_option()?;
        Some(bits_for(greatest.abs_diff(least)))
    });
    widths.sum::<usize>().checked_div(values.len().div_ceil(DELTA_BLOCK))
}

fn bits_for(value: u64) -> usize {
    (u64::BITS - value.leading_zeros()) as usize
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int64Array;

    use super::*;

    #[test]
    fn integers_get_the_encoding_that_suits_them() {
        let chosen = |value: &dyn Fn(i64) -> Option<i64>| {
            let column: ArrayRef = Arc::new((0..5000).map(value).collect::<Int64Array>());
            encoding(&[column.slice(0, 100), column.slice(100, 4900)], Type::INT64).unwrap()
        };
        let scattered = |n: i64| Some((n * n).wrapping_mul(0x5851_F42D_4C95_7F2D));
        assert_eq!(chosen(&Some), Some(Encoding::DELTA_BINARY_PACKED));
        assert_eq!(chosen(&|n| Some(n / 24)), Some(Encoding::DELTA_BINARY_PACKED));
        assert_eq!(chosen(&|n| scattered(n % 50)), None);
        assert_eq!(chosen(&|n| scattered(n / 4)), Some(Encoding::PLAIN));
        assert_eq!(chosen(&|_| None), None);
    }
}
