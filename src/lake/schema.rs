//! Delta's schema types to Arrow's and back.
//!
//! A type that Delta lacks is a `string` whose field names the type in its metadata. What Delta cannot store,
//! or we cannot read, is refused with the column's name.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields};
use deltalake::kernel::{
    ArrayType, DataType as DeltaType, MapType, MetadataValue, PrimitiveType, StructField, StructType,
};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::layout::STORED_AS_TEXT;
use super::{Column, NewColumn};
use crate::error::{Error, Result, SqlState};
use crate::types;

pub(super) const COLUMN_ID: &str = "delta.columnMapping.id";
pub(super) const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";
/// Where Spark keeps `varchar(n)`; the column's own type is `string`.
const DECLARED_TEXT_TYPE: &str = "__CHAR_VARCHAR_TYPE_STRING";
/// Our type, for a `string` or an array of them that holds the text of another type.
const OWN_TYPE: &str = "lakewire.type";

/// Which of a field's two forms is wanted.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// As queries see it: its own name, and anything may be NULL.
    Logical,
    Stored {
        mapped: bool,
    },
}

pub(super) fn column(field: &StructField, mapped: bool) -> Result<Column> {
    let name = &field.name;
    let convert = |form| arrow_field(field, form).map_err(|error| error.within(format_args!("column \"{name}\"")));
    let max_length = text(field, DECLARED_TEXT_TYPE).and_then(|declared| {
        declared.trim_start_matches("var").strip_prefix("char(")?.strip_suffix(')')?.parse::<u32>().ok()
    });
    Ok(Column {
        name: name.clone(),
        data_type: types::canonical(convert(Form::Logical)?.data_type()),
        nullable: field.nullable,
        max_length,
        physical: convert(Form::Stored { mapped })?.with_nullable(true),
    })
}

pub(super) fn field(column: &NewColumn) -> Result<StructField> {
    let mut field = delta_field(&column.name, &types::canonical(&column.data_type), column.nullable)
        .map_err(|error| error.within(format_args!("column \"{}\"", column.name)))?;
    if let Some(length) = column.max_length {
        field.metadata.insert(DECLARED_TEXT_TYPE.to_owned(), format!("varchar({length})").into());
    }
    Ok(field)
}

/// Delta matches names without regard to case.
pub(super) fn struct_of(fields: Vec<StructField>) -> Result<StructType> {
    let mut seen = HashMap::new();
    for name in fields.iter().map(|field| &field.name) {
        if let Some(earlier) = seen.insert(name.to_lowercase(), name) {
            let error = Error::new(SqlState::DUPLICATE_COLUMN, format!("column \"{name}\" specified more than once"));
            return Err(if earlier == name {
                error
            } else {
                error.detail(format!("A Delta table cannot tell it from \"{earlier}\", which differs only in case."))
            });
        }
    }
    StructType::try_new(fields).map_err(|error| Error::new(SqlState::INVALID_TABLE_DEFINITION, error.to_string()))
}

/// Whether the two have the same type, leaving aside column mapping and other annotations.
pub(super) fn same_type(a: &StructField, b: &StructField) -> bool {
    let plain = |field: &StructField, form: Form| field_type(field, form).ok();
    [Form::Stored { mapped: false }, Form::Logical].into_iter().all(|form| plain(a, form) == plain(b, form))
}

/// Whether equal values of the field always have the same text, as those of a partition column must.
pub(super) fn has_one_spelling(field: &StructField) -> bool {
    !field_type(field, Form::Logical).is_ok_and(|own| [types::INTERVAL, types::JSON, types::JSONB].contains(&own))
}

pub(super) fn text<'a>(field: &'a StructField, key: &str) -> Option<&'a str> {
    match field.metadata.get(key)? {
        MetadataValue::String(text) => Some(text),
        _ => None,
    }
}

pub(super) fn column_id(field: &StructField) -> Option<i64> {
    match field.metadata.get(COLUMN_ID)? {
        MetadataValue::Number(id) => Some(*id),
        _ => None,
    }
}

/// The types of the fields, and every type within them.
pub(super) fn all_types(fields: &[StructField]) -> Vec<&DeltaType> {
    let mut unvisited: Vec<&DeltaType> = fields.iter().map(|field| &field.data_type).collect();
    let mut all = Vec::new();
    while let Some(data_type) = unvisited.pop() {
        match data_type {
            DeltaType::Array(array) => unvisited.push(&array.element_type),
            DeltaType::Map(map) => unvisited.extend([&map.key_type, &map.value_type]),
            DeltaType::Struct(members) => unvisited.extend(members.fields().map(|field| &field.data_type)),
            _ => {}
        }
        all.push(data_type);
    }
    all
}

/// The fields, and the members of every struct within them.
pub(super) fn all_fields(fields: &[StructField]) -> Vec<&StructField> {
    let mut all: Vec<&StructField> = fields.iter().collect();
    for data_type in all_types(fields) {
        if let DeltaType::Struct(members) = data_type {
            all.extend(members.fields());
        }
    }
    all
}

/// Changes each field, and the members of every struct within it.
pub(super) fn edit_all(fields: &mut [StructField], edit: &mut dyn FnMut(&mut StructField)) -> Result<()> {
    fn within(data_type: &mut DeltaType, edit: &mut dyn FnMut(&mut StructField)) -> Result<()> {
        match data_type {
            DeltaType::Array(array) => within(&mut array.element_type, edit)?,
            DeltaType::Map(map) => {
                within(&mut map.key_type, edit)?;
                within(&mut map.value_type, edit)?;
            }
            DeltaType::Struct(members) => {
                let mut fields: Vec<StructField> = members.fields().cloned().collect();
                edit_all(&mut fields, edit)?;
                **members = struct_of(fields)?;
            }
            _ => {}
        }
        Ok(())
    }
    for field in fields {
        edit(field);
        within(&mut field.data_type, edit)?;
    }
    Ok(())
}

fn arrow_field(field: &StructField, form: Form) -> Result<Field> {
    let plain = Field::new(&field.name, field_type(field, form)?, field.nullable || form == Form::Logical);
    if form != (Form::Stored { mapped: true }) {
        return Ok(plain);
    }
    let (Some(name), Some(id)) = (text(field, PHYSICAL_NAME), column_id(field)) else {
        return Err(Error::new(SqlState::DATA_CORRUPTED, "its column mapping is missing"));
    };
    Ok(plain.with_name(name).with_metadata(HashMap::from([(PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())])))
}

fn field_type(field: &StructField, form: Form) -> Result<DataType> {
    let stored = arrow_type(&field.data_type, form)?;
    match text(field, OWN_TYPE) {
        // Another engine may have changed the column's type and left its metadata.
        Some(name) if form == Form::Logical && *innermost(&stored) == types::TEXT => {
            let own = STORED_AS_TEXT.into_iter().find(|own| types::name(own) == name.trim_end_matches("[]"));
            Ok(with_innermost(&stored, own.ok_or_else(|| Error::unsupported(format_args!("type \"{name}\"")))?))
        }
        _ => Ok(stored),
    }
}

/// The type within any number of arrays.
fn innermost(data_type: &DataType) -> &DataType {
    if let DataType::List(item) = data_type { innermost(item.data_type()) } else { data_type }
}

fn with_innermost(data_type: &DataType, new: DataType) -> DataType {
    if let DataType::List(item) = data_type { types::list_of(with_innermost(item.data_type(), new)) } else { new }
}

fn arrow_type(data_type: &DeltaType, form: Form) -> Result<DataType> {
    let child = |name: &str, data_type: &DeltaType, nullable: bool| -> Result<Field> {
        Ok(Field::new(name, arrow_type(data_type, form)?, nullable))
    };
    let logical = form == Form::Logical;
    Ok(match data_type {
        DeltaType::Primitive(primitive) => match primitive {
            // No file holds a `void` column, so it reads as NULL.
            PrimitiveType::String | PrimitiveType::Void => types::TEXT,
            PrimitiveType::Long => DataType::Int64,
            PrimitiveType::Integer => DataType::Int32,
            PrimitiveType::Short => DataType::Int16,
            PrimitiveType::Byte => DataType::Int8,
            PrimitiveType::Float => DataType::Float32,
            PrimitiveType::Double => DataType::Float64,
            PrimitiveType::Boolean => DataType::Boolean,
            PrimitiveType::Binary => DataType::Binary,
            PrimitiveType::Date => DataType::Date32,
            PrimitiveType::Timestamp => types::timestamptz(),
            PrimitiveType::TimestampNtz => types::TIMESTAMP,
            PrimitiveType::Decimal(decimal) => DataType::Decimal128(decimal.precision(), decimal.scale() as i8),
            other => return Err(Error::unsupported(format_args!("Delta type \"{other}\""))),
        },
        DeltaType::Array(array) => {
            DataType::List(Arc::new(child("element", &array.element_type, array.contains_null || logical)?))
        }
        DeltaType::Map(map) => {
            let key = child("key", &map.key_type, false)?;
            let value = child("value", &map.value_type, map.value_contains_null || logical)?;
            DataType::Map(Arc::new(Field::new_struct("key_value", vec![key, value], false)), false)
        }
        DeltaType::Struct(members) => {
            DataType::Struct(members.fields().map(|member| arrow_field(member, form)).collect::<Result<Fields>>()?)
        }
        DeltaType::Variant(_) => return Err(Error::unsupported("Delta type \"variant\"")),
    })
}

fn delta_field(name: &str, data_type: &DataType, nullable: bool) -> Result<StructField> {
    if !STORED_AS_TEXT.contains(innermost(data_type)) {
        return Ok(StructField::new(name.to_owned(), delta_type(data_type)?, nullable));
    }
    let mut field = StructField::new(name.to_owned(), delta_type(&with_innermost(data_type, types::TEXT))?, nullable);
    field.metadata.insert(OWN_TYPE.to_owned(), types::name(data_type).into());
    Ok(field)
}

fn delta_type(data_type: &DataType) -> Result<DeltaType> {
    let unstorable = || {
        let message = format!("type {} cannot be stored in a Delta table", types::name(data_type));
        Error::new(SqlState::FEATURE_NOT_SUPPORTED, message).hint("Cast the column to another type, such as text.")
    };
    Ok(match data_type {
        DataType::Utf8View => DeltaType::STRING,
        DataType::Int64 => DeltaType::LONG,
        DataType::Int32 => DeltaType::INTEGER,
        DataType::Int16 => DeltaType::SHORT,
        DataType::Float32 => DeltaType::FLOAT,
        DataType::Float64 => DeltaType::DOUBLE,
        DataType::Boolean => DeltaType::BOOLEAN,
        DataType::Binary => DeltaType::BINARY,
        DataType::Date32 => DeltaType::DATE,
        DataType::Timestamp(_, Some(_)) => DeltaType::TIMESTAMP,
        DataType::Timestamp(_, None) => DeltaType::TIMESTAMP_NTZ,
        // A negative scale wraps to more than any precision, and is refused as that.
        DataType::Decimal128(precision, scale) => {
            DeltaType::decimal(*precision, *scale as u8).map_err(|_| unstorable())?
        }
        DataType::List(item) => ArrayType::new(delta_type(item.data_type())?, true).into(),
        DataType::Map(entries, _) => {
            let DataType::Struct(sides) = entries.data_type() else { return Err(unstorable()) };
            let [key, value] = &sides[..] else { return Err(unstorable()) };
            MapType::new(delta_type(key.data_type())?, delta_type(value.data_type())?, true).into()
        }
        DataType::Struct(members) if !members.is_empty() => {
            let mut fields = Vec::new();
            for member in members.iter() {
                fields.push(delta_field(member.name(), member.data_type(), true)?);
            }
            struct_of(fields)?.into()
        }
        _ => return Err(unstorable()),
    })
}
