//! Which rows of a batch are still wanted, as one byte each, so that the compiler can test many at once.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::ArrowPrimitiveType;

use super::packed::{Codes, Packed, with_codes};
use super::whole::{Whole, for_whole};

/// Multiplying by this gathers the low bits of eight bytes in the top byte.
const GATHER_BITS: u64 = 0x0102_0408_1020_4080;

pub(super) struct Mask {
    rows: usize,
    wanted: Wanted,
}

enum Wanted {
    All,
    Marked(Vec<u8>),
    Nothing,
}

impl Mask {
    pub fn all(rows: usize) -> Self {
        Self { rows, wanted: Wanted::All }
    }

    pub fn is_clear(&self) -> bool {
        matches!(self.wanted, Wanted::Nothing)
    }

    pub fn remove(&mut self, rows: impl Iterator<Item = usize>) {
        let mut rows = rows.peekable();
        if rows.peek().is_some()
            && let Some(marks) = self.marks()
        {
            rows.for_each(|row| marks[row] = 0);
        }
    }

    pub fn remove_nulls(&mut self, nulls: Option<&NullBuffer>) {
        if let Some(nulls) = nulls {
            self.remove((!nulls.inner()).set_indices());
        }
    }

    /// Keeps the values from `low` to `high`. The column must hold whole numbers.
    pub fn keep_between(&mut self, column: &Packed, low: i128, high: i128) {
        match column {
            Packed::Offsets(offsets) => {
                let (min, max) = (i128::from(offsets.min), i128::from(offsets.max));
                if low > max || high < min {
                    self.wanted = Wanted::Nothing;
                } else if low > min || high < max {
                    let (low, high) = (low.max(min) - min, high.min(max) - min);
                    with_codes!(&offsets.codes, codes => self.keep_range(codes, low, high));
                }
                self.remove_nulls(offsets.nulls.as_ref());
            }
            Packed::Plain(values) | Packed::Dictionary { entries: values, .. } => {
                for_whole!(values.data_type(), keep_numbers(self, values, low, high));
            }
        }
    }

    /// Keeps the rows whose code is the position of a set bit.
    pub fn keep_codes(&mut self, codes: &Codes, passes: &BooleanBuffer) {
        let mut runs = passes.set_slices();
        match (runs.next(), runs.next()) {
            (None, _) => self.wanted = Wanted::Nothing,
            (Some((0, end)), _) if end == passes.len() => {}
            (Some((start, end)), None) => {
                with_codes!(codes, codes => self.keep_range(codes, start as i128, end as i128 - 1));
            }
            _ => {
                let table: Vec<bool> = passes.iter().collect();
                with_codes!(codes, codes => self.keep(codes, |code| table[code.low() as usize]));
            }
        }
    }

    /// The wanted rows in order, or `None` for all.
    pub fn into_rows(self) -> Option<Vec<u32>> {
        let mut marks = match self.wanted {
            Wanted::All => return None,
            Wanted::Nothing => return Some(Vec::new()),
            Wanted::Marked(marks) => marks,
        };
        marks.resize(self.rows.next_multiple_of(64), 0);
        let word = |marks: &[u8; 64]| {
            let bytes = marks.as_chunks::<8>().0.iter().map(|eight| u64::from_le_bytes(*eight));
            bytes.rfold(0, |word: u64, eight| (word << 8) | (eight.wrapping_mul(GATHER_BITS) >> 56))
        };
        let words: Vec<u64> = marks.as_chunks::<64>().0.iter().map(word).collect();
        let count = words.iter().map(|word| word.count_ones() as usize).sum();
        if count == self.rows {
            return None;
        }
        let mut rows = Vec::with_capacity(count);
        for (first, mut word) in (0_u32..).step_by(64).zip(words) {
            rows.extend((0..word.count_ones()).map(|_| {
                let row = first + word.trailing_zeros();
                word &= word - 1;
                row
            }));
        }
        Some(rows)
    }

    fn keep_range<N: Whole>(&mut self, values: &[N], low: i128, high: i128) {
        let (least, most) = (N::nearest(low), N::nearest(high));
        if low > Into::<i128>::into(most) || high < Into::<i128>::into(least) {
            self.wanted = Wanted::Nothing;
        }
        self.keep(values, |value| (least <= value) & (value <= most));
    }

    fn keep<N: Whole>(&mut self, values: &[N], passes: impl Fn(N) -> bool) {
        if let Some(marks) = self.marks() {
            marks.iter_mut().zip(values).for_each(|(mark, value)| *mark &= u8::from(passes(*value)));
        }
    }

    fn marks(&mut self) -> Option<&mut [u8]> {
        if matches!(self.wanted, Wanted::All) {
            self.wanted = Wanted::Marked(vec![1; self.rows]);
        }
        match &mut self.wanted {
            Wanted::Marked(marks) => Some(marks.as_mut_slice()),
            _ => None,
        }
    }
}

fn keep_numbers<T: ArrowPrimitiveType<Native: Whole>>(mask: &mut Mask, values: &ArrayRef, low: i128, high: i128) {
    mask.keep_range::<T::Native>(values.as_primitive::<T>().values(), low, high);
    mask.remove_nulls(values.nulls());
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int16Array;

    use super::*;

    #[test]
    fn a_range_keeps_the_same_rows_packed_or_not() {
        let numbers: Vec<_> = (0..1000).map(|n: i16| (n % 9 > 0).then_some(i16::MAX - n * 7 % 300)).collect();
        let values: ArrayRef = Arc::new(Int16Array::from(numbers.clone()));
        for (low, high) in [(32_500, 32_600), (i128::MIN, 32_600), (32_768, i128::MAX), (32_600, 32_500), (0, 40_000)] {
            let passes = |row: &u32| numbers[*row as usize].is_some_and(|n| (low..=high).contains(&i128::from(n)));
            for column in [Packed::new(&values), Packed::Plain(values.clone())] {
                let mut mask = Mask::all(numbers.len());
                mask.keep_between(&column, low, high);
                assert_eq!(mask.into_rows(), Some((0..1000).filter(passes).collect()));
            }
        }
    }
}
