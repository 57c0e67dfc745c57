//! The types whose values are whole numbers underneath: integers, dates, timestamps and numerics.

use arrow::datatypes::{ArrowNativeType, DataType};
use datafusion::common::ScalarValue;

pub(super) trait Whole: ArrowNativeType + Ord + Into<i128> {
    /// The number must fit.
    fn narrow(number: i64) -> Self;

    fn nearest(number: i128) -> Self;

    /// The low 64 bits.
    fn low(self) -> i64 {
        Into::<i128>::into(self) as i64
    }
}

macro_rules! whole {
    ($($native:ty),*) => {$(
        impl Whole for $native {
            fn narrow(number: i64) -> Self {
                number as Self
            }

            fn nearest(number: i128) -> Self {
                number.clamp(Self::MIN as i128, Self::MAX as i128) as Self
            }
        }
    )*};
}

whole!(u8, u16, u32, i16, i32, i64, i128);

/// Calls a function that is generic over the Arrow type for `$data_type`. `None` if that is not whole.
macro_rules! for_whole {
    ($data_type:expr, $function:ident($($argument:expr),*)) => {{
        use arrow::datatypes::{self as types, DataType as Type, TimeUnit::Microsecond};
        match $data_type {
            Type::Int16 => Some($function::<types::Int16Type>($($argument),*)),
            Type::Int32 => Some($function::<types::Int32Type>($($argument),*)),
            Type::Int64 => Some($function::<types::Int64Type>($($argument),*)),
            Type::Date32 => Some($function::<types::Date32Type>($($argument),*)),
            Type::Timestamp(Microsecond, _) => Some($function::<types::TimestampMicrosecondType>($($argument),*)),
            Type::Decimal128(..) => Some($function::<types::Decimal128Type>($($argument),*)),
            _ => None,
        }
    }};
}

pub(super) use for_whole;

/// Whether a type is whole, and every value of it fits 64 bits.
pub(super) fn fits_64_bits(data_type: &DataType) -> bool {
    for_whole!(data_type, size_of_value()).is_some_and(|bytes| bytes <= size_of::<i64>())
}

fn size_of_value<T: arrow::datatypes::ArrowPrimitiveType>() -> usize {
    size_of::<T::Native>()
}

/// `None` for NULL and for other types.
pub(super) fn number(value: &ScalarValue) -> Option<i128> {
    match value {
        ScalarValue::Int16(value) => value.map(i128::from),
        ScalarValue::Int32(value) | ScalarValue::Date32(value) => value.map(i128::from),
        ScalarValue::Int64(value) | ScalarValue::TimestampMicrosecond(value, _) => value.map(i128::from),
        ScalarValue::Decimal128(value, ..) => *value,
        _ => None,
    }
}
