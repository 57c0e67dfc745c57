//! How a table's columns lie in its files, and the conversion between the two forms.
//!
//! Queries see logical names and canonical types. Files, statistics and partition values use physical ones.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use crate::error::{Error, Result};
use crate::types::{self, INTERVAL, JSON, JSONB, TEXT, TIME, UUID, Zone};

/// The types that Delta lacks. A table stores their text form, which any reader can show and which reads back exactly.
pub(super) const STORED_AS_TEXT: [DataType; 5] = [TIME, INTERVAL, UUID, JSON, JSONB];

#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub columns: Vec<Column>,
    /// Indexes of the columns whose values are in the log rather than in the files.
    pub partition_columns: Vec<usize>,
    /// Whether a file's columns are found by field id rather than by name.
    pub match_by_id: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    pub data_type: DataType,
    pub nullable: bool,
    /// The `n` of `varchar(n)`.
    pub max_length: Option<u32>,
    /// The name, type and field id to write. It nests exactly as `data_type` does.
    pub physical: Field,
}

impl Layout {
    /// The schema that queries see. Every field is nullable, as another writer may have broken a NOT NULL.
    pub fn schema(&self) -> SchemaRef {
        let fields = self.columns.iter().map(|column| Field::new(&column.name, column.data_type.clone(), true));
        Arc::new(Schema::new(fields.collect::<Fields>()))
    }
}

/// Finds a physical field among those of a file: by id if asked, else by exact name, else ignoring case.
pub(super) fn find_field(stored: &Fields, physical: &Field, by_id: bool) -> Option<usize> {
    fn id(field: &Field) -> Option<&String> {
        field.metadata().get(PARQUET_FIELD_ID_META_KEY)
    }
    if by_id && id(physical).is_some() && stored.iter().any(|field| id(field).is_some()) {
        return stored.iter().position(|field| id(field) == id(physical));
    }
    stored.iter().position(|field| field.name() == physical.name()).or_else(|| {
        let folded = physical.name().to_lowercase();
        stored.iter().position(|field| field.name().to_lowercase() == folded)
    })
}

/// How the members of a struct are paired with those of the type it is converted to.
#[derive(Clone, Copy)]
pub(super) enum Members<'a> {
    InOrder,
    /// As [`find_field`] finds the members of this physical type. Those not found are NULL.
    Stored {
        physical: &'a DataType,
        by_id: bool,
    },
}

impl Members<'_> {
    fn find(self, index: usize, among: &Fields) -> Option<usize> {
        match self {
            Self::Stored { physical: DataType::Struct(fields), by_id } => find_field(among, fields.get(index)?, by_id),
            _ => (index < among.len()).then_some(index),
        }
    }

    /// The pairing one level down: in a struct's member, a list's item, or a map's key (0) or value (1).
    fn within(self, index: usize) -> Self {
        let Self::Stored { physical, by_id } = self else { return self };
        let child = match physical {
            DataType::Struct(fields) => fields.get(index),
            DataType::List(item) => Some(item),
            DataType::Map(entries, _) => return Self::Stored { physical: entries.data_type(), by_id }.within(index),
            _ => None,
        };
        child.map_or(Self::InOrder, |child| Self::Stored { physical: child.data_type(), by_id })
    }
}

/// Gives values another Arrow spelling or width, or takes them to or from the text that they are stored as.
/// A value that does not fit is an error.
pub(super) fn convert(array: &ArrayRef, to: &DataType, members: Members<'_>) -> Result<ArrayRef> {
    Ok(match (array.data_type(), to) {
        (from, _) if from != to && array.logical_null_count() == array.len() => new_null_array(to, array.len()),
        (DataType::Struct(stored), DataType::Struct(fields)) => {
            let array = array.as_struct();
            let children = fields.iter().enumerate().map(|(index, field)| match members.find(index, stored) {
                Some(found) => convert(array.column(found), field.data_type(), members.within(index)),
                None => Ok(new_null_array(field.data_type(), array.len())),
            });
            let children = children.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), children, array.nulls().cloned(), array.len())?)
        }
        (DataType::List(_), DataType::List(item)) => {
            let list = array.as_list::<i32>();
            let items = convert(list.values(), item.data_type(), members.within(0))?;
            Arc::new(ListArray::try_new(item.clone(), list.offsets().clone(), items, list.nulls().cloned())?)
        }
        (DataType::Map(..), DataType::Map(entry, sorted)) => {
            let DataType::Struct(fields) = entry.data_type() else {
                return Err(Error::internal("the entries of a map are not structs"));
            };
            let map = array.as_map();
            let sides = map.entries().columns().iter().zip(fields.iter()).enumerate();
            let sides = sides.map(|(index, (side, field))| convert(side, field.data_type(), members.within(index)));
            let entries = StructArray::try_new(fields.clone(), sides.collect::<Result<_>>()?, None)?;
            Arc::new(MapArray::try_new(entry.clone(), map.offsets().clone(), entries, map.nulls().cloned(), *sorted)?)
        }
        (from, _) if from == to => array.clone(),
        (from, &TEXT) if STORED_AS_TEXT.contains(&types::canonical(from)) => types::cast(array, to, Zone::UTC)?,
        (from, _) if STORED_AS_TEXT.contains(to) && types::canonical(from) != *to => {
            types::cast(&convert(array, &TEXT, members)?, to, Zone::UTC)?
        }
        _ => cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?,
    })
}
