//! A batch of one column in the compact form that the cache keeps, and that filters read without unpacking it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray, StringViewArray, UInt32Array};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::compute::take;
use arrow::datatypes::{ArrowNativeType, ArrowPrimitiveType, DataType};
use arrow::error::ArrowError;
use hashbrown::HashMap;

use super::whole::{Whole, for_whole};

/// A dictionary is kept if it has at most one entry for this many rows.
const ROWS_PER_ENTRY: usize = 4;

#[derive(Clone)]
pub(super) enum Packed {
    Plain(ArrayRef),
    Offsets(Offsets),
    /// NULL is an entry like any other.
    Dictionary {
        entries: ArrayRef,
        codes: Codes,
    },
}

/// Whole numbers, each as its distance from the least.
#[derive(Clone)]
pub(super) struct Offsets {
    pub min: i64,
    pub max: i64,
    pub codes: Codes,
    pub nulls: Option<NullBuffer>,
    data_type: DataType,
}

#[derive(Clone)]
pub(super) enum Codes {
    One(ScalarBuffer<u8>),
    Two(ScalarBuffer<u16>),
    Four(ScalarBuffer<u32>),
}

/// Evaluates `$body` with `$slice` bound to the codes, whatever their width.
macro_rules! with_codes {
    ($codes:expr, $slice:ident => $body:expr) => {
        match $codes {
            Codes::One($slice) => $body,
            Codes::Two($slice) => $body,
            Codes::Four($slice) => $body,
        }
    };
}

pub(super) use with_codes;

impl Codes {
    fn new(codes: impl Iterator<Item = u32>, largest: u32) -> Self {
        match largest {
            0..=0xff => Self::One(codes.map(|code| code as u8).collect()),
            0x100..=0xffff => Self::Two(codes.map(|code| code as u16).collect()),
            _ => Self::Four(codes.collect()),
        }
    }

    fn count(&self) -> usize {
        with_codes!(self, codes => codes.len())
    }

    fn bytes(&self) -> usize {
        with_codes!(self, codes => codes.inner().capacity())
    }
}

impl Packed {
    pub fn new(values: &ArrayRef) -> Self {
        let packed = match values.as_string_view_opt() {
            Some(text) => pack_text(text),
            None => for_whole!(values.data_type(), pack_numbers(values)).flatten(),
        };
        packed.unwrap_or_else(|| Self::Plain(values.clone()))
    }

    /// The values at `rows`, or all.
    pub fn unpack(&self, rows: Option<&UInt32Array>) -> Result<ArrayRef, ArrowError> {
        let positions = rows.map(|rows| &rows.values()[..]);
        match self {
            Self::Plain(values) => rows.map_or_else(|| Ok(values.clone()), |rows| take(values, rows, None)),
            Self::Offsets(offsets) => for_whole!(&offsets.data_type, unpack_numbers(offsets, positions))
                .ok_or_else(|| ArrowError::ComputeError("only whole numbers have offsets".into())),
            Self::Dictionary { entries, codes } => {
                let codes: Vec<u32> = with_codes!(codes, codes => gather(codes, positions, |code| code.low() as u32));
                take(entries, &UInt32Array::from(codes), None)
            }
        }
    }

    /// The value of each code, if there are far fewer codes than rows. Some may be the value of no row.
    pub fn dictionary(&self) -> Option<(ArrayRef, &Codes)> {
        match self {
            Self::Dictionary { entries, codes } => Some((entries.clone(), codes)),
            Self::Offsets(offsets @ Offsets { min, max, codes, nulls: None, .. })
                if max.abs_diff(*min) < codes.count() as u64 / 2 =>
            {
                Some((for_whole!(&offsets.data_type, every_number(offsets))?, codes))
            }
            _ => None,
        }
    }

    /// Leaves out the pages of plain text, which batches share.
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Plain(values) => match values.as_string_view_opt() {
                    Some(text) => text.views().inner().capacity(),
                    None => values.get_array_memory_size(),
                },
                Self::Offsets(Offsets { codes, nulls, .. }) => {
                    codes.bytes() + nulls.as_ref().map_or(0, |nulls| nulls.buffer().capacity())
                }
                Self::Dictionary { entries, codes } => entries.get_array_memory_size() + codes.bytes(),
            }
    }
}

fn pack_numbers<T: ArrowPrimitiveType<Native: Whole>>(values: &ArrayRef) -> Option<Packed> {
    let values = values.as_primitive::<T>();
    let nulls = values.nulls().filter(|nulls| nulls.null_count() > 0).cloned();
    let (min, max) = match &nulls {
        None => extremes(values.values().iter().copied()),
        Some(_) => extremes(values.iter().flatten()),
    }?;
    let largest = u32::try_from(max.abs_diff(min)).ok()?;
    // What lies under a NULL is arbitrary, yet its code must be in range.
    let codes = values.values().iter().map(|value| (value.low().wrapping_sub(min) as u32).min(largest));
    let (codes, data_type) = (Codes::new(codes, largest), values.data_type().clone());
    Some(Packed::Offsets(Offsets { min, max, codes, nulls, data_type }))
}

/// `None` if there are no values, or they do not fit.
fn extremes<N: Whole>(mut values: impl Iterator<Item = N>) -> Option<(i64, i64)> {
    let first = values.next()?;
    let (min, max) = values.fold((first, first), |(min, max), value| (min.min(value), max.max(value)));
    let fitted = |value: N| i64::try_from(Into::<i128>::into(value)).ok();
    fitted(min).zip(fitted(max))
}

fn unpack_numbers<T: ArrowPrimitiveType<Native: Whole>>(offsets: &Offsets, rows: Option<&[u32]>) -> ArrayRef {
    let min = offsets.min;
    let values = with_codes!(&offsets.codes, codes => gather(codes, rows, |code| T::Native::narrow(min + code.low())));
    let nulls = offsets.nulls.as_ref().map(|nulls| match rows {
        Some(rows) => rows.iter().map(|row| nulls.is_valid(row.as_usize())).collect(),
        None => nulls.clone(),
    });
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(offsets.data_type.clone()))
}

fn every_number<T: ArrowPrimitiveType<Native: Whole>>(offsets: &Offsets) -> ArrayRef {
    let values = (0..offsets.max - offsets.min + 1).map(|code| T::Native::narrow(offsets.min + code));
    Arc::new(PrimitiveArray::<T>::from_iter_values(values).with_data_type(offsets.data_type.clone()))
}

fn gather<C: Whole, V>(codes: &[C], rows: Option<&[u32]>, value: impl Fn(C) -> V) -> Vec<V> {
    match rows {
        Some(rows) => rows.iter().map(|row| value(codes[row.as_usize()])).collect(),
        None => codes.iter().map(|code| value(*code)).collect(),
    }
}

fn pack_text(text: &StringViewArray) -> Option<Packed> {
    let (mut by_view, mut by_text) = (HashMap::<u128, u32>::new(), HashMap::<Option<&str>, u32>::new());
    let (mut entries, mut codes) = (Vec::new(), Vec::with_capacity(text.len()));
    for (row, view) in text.views().iter().enumerate() {
        let is_valid = text.is_valid(row);
        let mut code_of_text = || {
            let value = is_valid.then(|| text.value(row));
            *by_text.entry(value).or_insert_with(|| {
                entries.push(value);
                entries.len() as u32 - 1
            })
        };
        // Equal views are equal text, and they are what a Parquet dictionary decodes to.
        codes.push(if is_valid { *by_view.entry(*view).or_insert_with(code_of_text) } else { code_of_text() });
        if entries.len() * ROWS_PER_ENTRY > text.len() {
            return None;
        }
    }
    let codes = Codes::new(codes.into_iter(), entries.len().saturating_sub(1) as u32);
    Some(Packed::Dictionary { entries: Arc::new(entries.into_iter().collect::<StringViewArray>().gc()), codes })
}

#[cfg(test)]
mod tests {
    use arrow::array::{Decimal128Array, Int64Array};

    use super::*;

    #[test]
    fn unpacking_gives_the_values_back() {
        let texts = [Some("a"), None, Some("longer than a view can hold")];
        let columns: [(ArrayRef, bool); 5] = [
            (Arc::new(Int64Array::from_iter((0..300).map(|n: i64| (n % 7 > 0).then_some(n - 150)))), true),
            (Arc::new(Int64Array::from_iter_values((0..300).map(|n| i64::MAX - n * 1000))), true),
            (Arc::new(Int64Array::from(vec![i64::MIN, 0, i64::MAX])), false),
            (Arc::new(Decimal128Array::from(vec![1_i128 << 70; 3])), false),
            (Arc::new(texts.into_iter().cycle().take(300).collect::<StringViewArray>()), true),
        ];
        let rows = UInt32Array::from(vec![0, 2]);
        for (values, is_packed) in columns {
            let packed = Packed::new(&values);
            assert_eq!(!matches!(packed, Packed::Plain(_)), is_packed);
            assert_eq!(&packed.unpack(None).unwrap(), &values);
            assert_eq!(&packed.unpack(Some(&rows)).unwrap(), &take(&values, &rows, None).unwrap());
        }
    }
}
