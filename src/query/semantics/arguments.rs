//! The loops behind our functions, so that each function says only what happens to one row.
//!
//! A constant is an array of one value and is never expanded. Unless a loop says otherwise, a row with a NULL argument
//! is NULL and is not computed.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, ListBuilder, StringViewBuilder, make_array};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};

use crate::error::Result;
use crate::types::Zone;

pub struct Arguments {
    pub arrays: Vec<ArrayRef>,
    pub rows: usize,
    pub returns: DataType,
    pub zone: Zone,
}

impl Arguments {
    /// Where an argument keeps its value for a row.
    pub fn position(&self, argument: usize) -> impl Fn(usize) -> usize {
        let mask = if self.arrays[argument].len() == 1 { 0 } else { usize::MAX };
        move |row| row & mask
    }

    /// Reads a fixed-width argument as it is stored: a date as `i32`, a timestamp as `i64`, a numeric as `i128`.
    pub fn values<N: ArrowNativeType>(&self, argument: usize) -> impl Fn(usize) -> N {
        let (values, position) = (self.buffer::<N>(argument), self.position(argument));
        move |row| values[position(row)]
    }

    pub fn text<'a>(&'a self, argument: usize) -> impl Fn(usize) -> &'a str {
        let (array, position) = (self.arrays[argument].as_string_view(), self.position(argument));
        move |row| array.value(position(row))
    }

    pub fn nullable_text<'a>(&'a self, argument: usize) -> impl Fn(usize) -> Option<&'a str> {
        let (array, position) = (self.arrays[argument].as_string_view(), self.position(argument));
        move |row| array.is_valid(position(row)).then(|| array.value(position(row)))
    }

    pub fn map<N: ArrowNativeType>(&self, mut compute: impl FnMut(usize) -> Result<N>) -> Result<ArrayRef> {
        let nulls = self.nulls();
        let mut values = Vec::with_capacity(self.rows);
        for row in 0..self.rows {
            values.push(if is_valid(&nulls, row) { compute(row)? } else { N::default() });
        }
        self.finish(values, nulls)
    }

    pub fn map1<A: ArrowNativeType, N: ArrowNativeType>(&self, compute: impl Fn(A) -> Result<N>) -> Result<ArrayRef> {
        let value = self.values::<A>(0);
        self.map(|row| compute(value(row)))
    }

    pub fn map2<A: ArrowNativeType, B: ArrowNativeType, N: ArrowNativeType>(
        &self,
        compute: impl Fn(A, B) -> Result<N>,
    ) -> Result<ArrayRef> {
        let (left, right) = (self.values::<A>(0), self.values::<B>(1));
        self.map(|row| compute(left(row), right(row)))
    }

    /// Runs `fast` over every slot, NULL or not, without a branch. If it doubts any result, `exact` redoes the batch.
    pub fn vectorized<N: ArrowNativeType>(
        &self,
        fast: impl Fn(N, N) -> (N, bool),
        exact: impl Fn(N, N) -> Result<N>,
    ) -> Result<ArrayRef> {
        let (left, right) = (self.buffer::<N>(0), self.buffer::<N>(1));
        let mut doubted = false;
        let mut apply = |a: N, b: N| {
            let (value, doubt) = fast(a, b);
            doubted |= doubt;
            value
        };
        let values: Vec<N> = match (&left[..], &right[..]) {
            (&[a], right) => right.iter().map(|&b| apply(a, b)).collect(),
            (left, &[b]) => left.iter().map(|&a| apply(a, b)).collect(),
            (left, right) => left.iter().zip(right).map(|(&a, &b)| apply(a, b)).collect(),
        };
        if doubted { self.map2(exact) } else { self.finish(values, self.nulls()) }
    }

    /// For results that are not of fixed width, or may be NULL.
    pub fn collect<A: Array + FromIterator<Option<T>> + 'static, T>(
        &self,
        mut compute: impl FnMut(usize) -> Result<Option<T>>,
    ) -> Result<ArrayRef> {
        let nulls = self.nulls();
        let values = (0..self.rows).map(|row| if is_valid(&nulls, row) { compute(row) } else { Ok(None) });
        Ok(Arc::new(A::from_iter(values.collect::<Result<Vec<_>>>()?)))
    }

    pub fn write(&self, compute: impl FnMut(usize, &mut String) -> Result<()>) -> Result<ArrayRef> {
        self.write_unless(self.nulls(), compute)
    }

    /// Like `write`, but only the given rows are NULL.
    pub fn write_unless(
        &self,
        nulls: Option<NullBuffer>,
        mut compute: impl FnMut(usize, &mut String) -> Result<()>,
    ) -> Result<ArrayRef> {
        let mut builder = StringViewBuilder::with_capacity(self.rows);
        let mut text = String::new();
        for row in 0..self.rows {
            if is_valid(&nulls, row) {
                text.clear();
                compute(row, &mut text)?;
                builder.try_append_value(&text)?;
            } else {
                builder.append_null();
            }
        }
        Ok(Arc::new(builder.finish()))
    }

    /// Builds `text[]`, with the given rows NULL. `compute` appends a row's elements, or returns false for NULL.
    pub fn write_lists(
        &self,
        nulls: Option<NullBuffer>,
        mut compute: impl FnMut(usize, &mut StringViewBuilder) -> Result<bool>,
    ) -> Result<ArrayRef> {
        let mut builder = ListBuilder::new(StringViewBuilder::new());
        for row in 0..self.rows {
            let is_present = is_valid(&nulls, row) && compute(row, builder.values())?;
            builder.append(is_present);
        }
        Ok(Arc::new(builder.finish()))
    }

    /// The rows in which any argument is NULL.
    pub fn nulls(&self) -> Option<NullBuffer> {
        (0..self.arrays.len()).fold(None, |all, next| NullBuffer::union(all.as_ref(), self.nulls_of(next).as_ref()))
    }

    pub fn nulls_of(&self, argument: usize) -> Option<NullBuffer> {
        let array = &self.arrays[argument];
        if array.len() == self.rows {
            array.nulls().cloned()
        } else {
            array.is_null(0).then(|| NullBuffer::new_null(self.rows))
        }
    }

    fn buffer<N: ArrowNativeType>(&self, argument: usize) -> ScalarBuffer<N> {
        let data = self.arrays[argument].to_data();
        debug_assert_eq!(data.data_type().primitive_width(), Some(size_of::<N>()));
        ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
    }

    fn finish<N: ArrowNativeType>(&self, values: Vec<N>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        debug_assert_eq!(self.returns.primitive_width(), Some(size_of::<N>()));
        let data = ArrayData::builder(self.returns.clone()).len(self.rows).add_buffer(Buffer::from_vec(values));
        Ok(make_array(data.nulls(nulls).build()?))
    }
}

fn is_valid(nulls: &Option<NullBuffer>, row: usize) -> bool {
    nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
}

/// Remembers the last pattern compiled, since rows nearly always share one.
pub struct Memo<K, T>(Option<(K, T)>);

impl<K: PartialEq + Copy, T> Memo<K, T> {
    pub fn empty() -> Self {
        Self(None)
    }

    pub fn get(&mut self, key: K, compile: impl FnOnce(K) -> Result<T>) -> Result<&T> {
        let entry = match self.0.take() {
            Some(entry) if entry.0 == key => entry,
            _ => (key, compile(key)?),
        };
        Ok(&self.0.insert(entry).1)
    }
}
