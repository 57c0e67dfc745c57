//! Finds the rows of a batch that repeat an earlier row's keys, by their bits alone.
//!
//! Equal bits are equal keys. Equal keys may differ in their bits, as long text does, and are then merely not matched.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{ArrowNativeType, DataType};

/// Of one column in one batch, and of all its columns together.
const MAX_VALUES: usize = 255;
const MAX_COMBINATIONS: usize = 1 << 15;
const SLOT_BITS: u32 = 11;
const SLOTS: usize = 1 << SLOT_BITS;
const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

pub struct Repeats {
    /// The first row that has each combination of keys.
    pub firsts: Vec<u32>,
    /// For each row, its combination's place in `firsts`.
    pub places: Vec<u16>,
}

pub fn supports(data_type: &DataType) -> bool {
    use DataType::{Date32, Decimal128, Int16, Int32, Int64, Timestamp, Utf8View};
    matches!(data_type, Utf8View | Int16 | Int32 | Int64 | Date32 | Timestamp(..) | Decimal128(..))
}

/// `None` if the keys are too varied. Their types must be supported.
pub fn find(keys: &[ArrayRef]) -> Option<Repeats> {
    let (mut places, mut combinations) = (vec![0_u16; keys.first()?.len()], 1);
    for column in keys {
        let (codes, count) = codes_of(column)?;
        combinations = Some(combinations * count).filter(|all| *all <= MAX_COMBINATIONS)?;
        places.iter_mut().zip(codes).for_each(|(place, code)| *place = *place * count as u16 + u16::from(code));
    }
    let (mut seen, mut firsts) = (vec![u16::MAX; combinations], Vec::new());
    for (row, place) in places.iter_mut().enumerate() {
        let known = &mut seen[usize::from(*place)];
        if *known == u16::MAX {
            *known = firsts.len() as u16;
            firsts.push(row as u32);
        }
        *place = *known;
    }
    Some(Repeats { firsts, places })
}

/// A number for each row's value, and how many numbers there are. NULL is 0.
fn codes_of(column: &ArrayRef) -> Option<(Vec<u8>, usize)> {
    let (mut codes, count) = match (column.as_string_view_opt(), column.data_type().primitive_width()) {
        (Some(text), _) => number(text.views()),
        (_, Some(2)) => number(&bits::<u16>(column)?),
        (_, Some(4)) => number(&bits::<u32>(column)?),
        (_, Some(8)) => number(&bits::<u64>(column)?),
        (_, Some(16)) => number(&bits::<u128>(column)?),
        _ => None,
    }?;
    if let Some(nulls) = column.nulls() {
        (!nulls.inner()).set_indices().for_each(|row| codes[row] = 0);
    }
    Some((codes, count))
}

fn bits<N: ArrowNativeType>(column: &ArrayRef) -> Option<ScalarBuffer<N>> {
    let data = column.to_data();
    Some(ScalarBuffer::new(data.buffers().first()?.clone(), data.offset(), data.len()))
}

fn number<N: ArrowNativeType + Into<u128>>(values: &ScalarBuffer<N>) -> Option<(Vec<u8>, usize)> {
    let (mut slots, mut known, mut count) = ([0_u8; SLOTS], [N::default(); MAX_VALUES + 1], 0);
    let mut codes = vec![0_u8; values.len()];
    for (code, value) in codes.iter_mut().zip(values.iter()) {
        let wide: u128 = (*value).into();
        let hash = ((wide as u64).wrapping_mul(MIXER) ^ (wide >> 64) as u64).wrapping_mul(MIXER);
        let mut slot = (hash >> (u64::BITS - SLOT_BITS)) as usize;
        *code = loop {
            match slots[slot] {
                0 if count == MAX_VALUES => return None,
                0 => {
                    count += 1;
                    (slots[slot], known[count]) = (count as u8, *value);
                }
                found if known[usize::from(found)] == *value => break found,
                _ => slot = (slot + 1) % SLOTS,
            }
        };
    }
    Some((codes, count + 1))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Int32Array, StringViewArray};

    use super::*;

    #[test]
    fn null_is_a_value_of_its_own() {
        let numbers = Int32Array::from(vec![Some(9), Some(0), None, Some(0), Some(0), None]).slice(1, 5);
        let texts = StringViewArray::from(vec![Some(""), Some(""), None, Some(""), Some("")]);
        let repeats = find(&[Arc::new(numbers), Arc::new(texts)]).unwrap();
        assert_eq!((repeats.firsts, repeats.places), (vec![0, 1, 2], vec![0, 1, 2, 0, 1]));
    }
}
