//! One value of a system table or function. These are made a row at a time, and only then become columns.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, ListArray, StringViewArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Int64Type};

use crate::error::Result;
use crate::types::{self, CHAR, TEXT, Zone};

#[derive(Clone, Debug, PartialEq)]
pub enum Datum {
    Null,
    Boolean(bool),
    Integer(i64),
    Text(String),
    /// A `regclass` or one of its kin: an OID, and the name that it shows as.
    Reference(u32, String),
    List(Vec<Datum>),
}

impl Datum {
    /// `array` holds booleans, bigints or text. If it has one value, that stands for every row.
    pub fn at(array: &ArrayRef, row: usize) -> Self {
        let row = if array.len() == 1 { 0 } else { row };
        match array.data_type() {
            _ if array.is_null(row) => Self::Null,
            DataType::Boolean => array.as_boolean().value(row).into(),
            DataType::Int64 => array.as_primitive::<Int64Type>().value(row).into(),
            _ => array.as_string_view().value(row).into(),
        }
    }

    pub fn is_true(&self) -> bool {
        *self == Self::Boolean(true)
    }

    pub fn integer(&self) -> Option<i64> {
        match self {
            Self::Integer(value) => Some(*value),
            _ => None,
        }
    }

    /// Text counts if it is all digits, as it does where PostgreSQL expects an object's name.
    pub fn oid(&self) -> Option<u32> {
        match self {
            Self::Integer(value) => u32::try_from(*value).ok(),
            Self::Text(text) => text.parse().ok(),
            Self::Reference(oid, _) => Some(*oid),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Reference(_, text) => Some(text),
            _ => None,
        }
    }

    fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            _ => &[],
        }
    }
}

/// The values as an array of type `to`.
pub fn column(values: &[Datum], to: &DataType) -> Result<ArrayRef> {
    let present = |value: &Datum| *value != Datum::Null;
    let array: ArrayRef = match to {
        _ if types::is_reference(to) => {
            let oids = values.iter().map(|value| value.oid().map(i64::from)).collect();
            return types::references(to, oids, values.iter().map(Datum::text).collect());
        }
        DataType::List(item) => {
            let offsets = OffsetBuffer::<i32>::from_lengths(values.iter().map(|value| value.items().len()));
            let items: Vec<Datum> = values.iter().flat_map(Datum::items).cloned().collect();
            let nulls: NullBuffer = values.iter().map(present).collect();
            Arc::new(ListArray::try_new(item.clone(), offsets, column(&items, item.data_type())?, Some(nulls))?)
        }
        DataType::Boolean => {
            Arc::new(values.iter().map(|value| present(value).then(|| value.is_true())).collect::<BooleanArray>())
        }
        &TEXT | &CHAR | &types::JSONB => Arc::new(values.iter().map(Datum::text).collect::<StringViewArray>()),
        _ => Arc::new(values.iter().map(Datum::integer).collect::<Int64Array>()),
    };
    types::cast(&array, to, Zone::UTC)
}

macro_rules! from_integers {
    ($($integer:ty),*) => {
        $(impl From<$integer> for Datum {
            fn from(value: $integer) -> Self {
                i64::try_from(value).map_or(Self::Null, Self::Integer)
            }
        })*
    };
}

from_integers!(u64, usize);

impl From<i64> for Datum {
    fn from(value: i64) -> Self {
        Self::Integer(value)
    }
}

impl From<i32> for Datum {
    fn from(value: i32) -> Self {
        Self::Integer(value.into())
    }
}

impl From<u32> for Datum {
    fn from(value: u32) -> Self {
        Self::Integer(value.into())
    }
}

impl From<bool> for Datum {
    fn from(value: bool) -> Self {
        Self::Boolean(value)
    }
}

impl From<String> for Datum {
    fn from(value: String) -> Self {
        Self::Text(value)
    }
}

impl From<&String> for Datum {
    fn from(value: &String) -> Self {
        Self::Text(value.clone())
    }
}

impl From<&str> for Datum {
    fn from(value: &str) -> Self {
        Self::Text(value.into())
    }
}

impl<T: Into<Datum>> From<Option<T>> for Datum {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<Datum>> From<Vec<T>> for Datum {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}
