//! The types of the system catalogs: `oid`, `"char"`, `regclass` and its kin, and `int2vector` and `oidvector`.
//!
//! Each has an Arrow type that nothing else uses, so it keeps its identity through any query. None can be stored.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray, Int64Array, StringViewArray, StructArray};
use arrow::datatypes::{DataType, Field, Int64Type};
use postgres_types::Type;

use super::encode::{Encoder, items_of};
use super::forms::number::{parse_integer, write_integer};
use super::forms::out_of_range;
use super::{Format, TEXT, Zone};
use crate::error::{Error, Result};

/// Big-endian, which is its binary form and sorts as the number does. As in PostgreSQL, it is not for arithmetic.
pub const OID: DataType = DataType::FixedSizeBinary(4);
/// `"char"`: one byte, which is 0 for the empty string.
pub const CHAR: DataType = DataType::FixedSizeBinary(1);

const VECTOR_ITEM: &str = "vector";

/// The types that are an OID and show as a name, each with its array.
const REFERENCES: &[(Type, Type)] = &[
    (Type::REGCLASS, Type::REGCLASS_ARRAY),
    (Type::REGTYPE, Type::REGTYPE_ARRAY),
    (Type::REGPROC, Type::REGPROC_ARRAY),
    (Type::REGNAMESPACE, Type::REGNAMESPACE_ARRAY),
    (Type::REGROLE, Type::REGROLE_ARRAY),
];

/// `regclass` or one of its kin. A value carries its name along, so showing it needs no catalog.
pub fn reference_type(pg_type: &Type) -> DataType {
    DataType::Struct(vec![Field::new(pg_type.name(), OID, true), Field::new("name", TEXT, true)].into())
}

pub fn is_reference(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Struct(_)) && type_and_array(data_type).is_some()
}

/// Values of a [`reference_type`].
pub fn references(data_type: &DataType, oids: Int64Array, names: StringViewArray) -> Result<ArrayRef> {
    let DataType::Struct(fields) = data_type else { return Err(Error::internal("expected a reference type")) };
    let columns: Vec<ArrayRef> = vec![to_oids(&oids)?, Arc::new(names)];
    Ok(Arc::new(StructArray::try_new(fields.clone(), columns, oids.nulls().cloned())?))
}

/// An array that counts from 0 and is written `1 2 3`.
pub fn vector_of(item: DataType) -> DataType {
    DataType::List(Arc::new(Field::new(VECTOR_ITEM, item, true)))
}

pub fn is_vector(data_type: &DataType) -> bool {
    matches!(data_type, DataType::List(item) if item.name() == VECTOR_ITEM)
}

/// Whether it is an OID, with or without a name.
pub fn is_identifier(data_type: &DataType) -> bool {
    *data_type == OID || is_reference(data_type)
}

/// None unless it is one of these types.
pub(super) fn type_and_array(data_type: &DataType) -> Option<(Type, Type)> {
    match data_type {
        &OID => Some((Type::OID, Type::OID_ARRAY)),
        &CHAR => Some((Type::CHAR, Type::CHAR_ARRAY)),
        DataType::List(item) if is_vector(data_type) => Some(match item.data_type() {
            &OID => (Type::OID_VECTOR, Type::OID_VECTOR_ARRAY),
            _ => (Type::INT2_VECTOR, Type::INT2_VECTOR_ARRAY),
        }),
        DataType::Struct(fields) if fields.len() == 2 && *fields[0].data_type() == OID => {
            REFERENCES.iter().find(|(known, _)| known.name() == fields[0].name().as_str()).cloned()
        }
        _ => None,
    }
}

/// The type that PostgreSQL calls `name`, if it is one of these.
pub(super) fn by_name(name: &str) -> Option<DataType> {
    match name {
        "oid" => Some(OID),
        "char" => Some(CHAR),
        "int2vector" => Some(vector_of(DataType::Int16)),
        "oidvector" => Some(vector_of(OID)),
        _ => REFERENCES.iter().find(|(known, _)| known.name() == name).map(|(known, _)| reference_type(known)),
    }
}

/// Whether a cast takes an OID to or from a number. Giving an OID its name takes the catalog, so is no cast of ours.
pub(super) fn is_renumbering(from: &DataType, to: &DataType) -> bool {
    (is_identifier(from) && (to.is_integer() || *to == OID)) || (from.is_integer() && *to == OID)
}

pub(super) fn renumber(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let numbers: ArrayRef = if is_identifier(array.data_type()) {
        let oids = oids_of(array);
        let number = |row: usize| array.is_valid(row).then(|| i64::from(number_of(oids.value(row))));
        Arc::new((0..array.len()).map(number).collect::<Int64Array>())
    } else {
        super::cast(array, &DataType::Int64, Zone::UTC)?
    };
    if *to == OID { to_oids(numbers.as_primitive::<Int64Type>()) } else { super::cast(&numbers, to, Zone::UTC) }
}

pub(super) fn parse_oid(text: &[u8]) -> Result<[u8; 4]> {
    oid_bytes(parse_integer::<i64>(text, "oid")?)
}

pub(super) fn parse_char(text: &[u8]) -> Result<[u8; 1]> {
    Ok([text.first().copied().unwrap_or(0)])
}

/// None unless the array has one of these types, and that has a form of its own.
pub(super) fn encoder(array: &ArrayRef, format: Format) -> Option<Encoder> {
    let data_type = array.data_type();
    Some(match format {
        Format::Text if *data_type == OID => each(array, |oid, out| write_integer(i64::from(number_of(oid)), out)),
        Format::Text if *data_type == CHAR => each(array, |letter, out| match letter[0] {
            0 => {}
            ascii @ 1..=127 => out.push(ascii),
            other => out.extend_from_slice(format!("\\{other:o}").as_bytes()),
        }),
        Format::Text if is_reference(data_type) => {
            let names = array.as_struct().column(1).as_string_view().clone();
            Encoder::from_fn(array, move |row, out| out.extend_from_slice(names.value(row).as_bytes()))
        }
        Format::Text if is_vector(data_type) => {
            let vectors = array.as_list::<i32>().clone();
            let items = Encoder::of_canonical(vectors.values(), format, Zone::UTC);
            Encoder::from_fn(array, move |row, out| {
                for (position, item) in items_of(vectors.value_offsets(), row).enumerate() {
                    out.extend((position > 0).then_some(b' '));
                    items.write(item, out);
                }
            })
        }
        Format::Binary if *data_type == CHAR || is_identifier(data_type) => {
            each(array, |bytes, out| out.extend_from_slice(bytes))
        }
        _ => return None,
    })
}

fn each(array: &ArrayRef, write: fn(&[u8], &mut Vec<u8>)) -> Encoder {
    let values = oids_of(array).clone();
    Encoder::from_fn(array, move |row, out| write(values.value(row), out))
}

/// The array's own bytes, or the OIDs within references.
fn oids_of(array: &ArrayRef) -> &FixedSizeBinaryArray {
    array.as_struct_opt().map_or(array, |references| references.column(0)).as_fixed_size_binary()
}

fn number_of(oid: &[u8]) -> u32 {
    oid.first_chunk::<4>().copied().map_or(0, u32::from_be_bytes)
}

fn oid_bytes(number: i64) -> Result<[u8; 4]> {
    u32::try_from(number).map(u32::to_be_bytes).map_err(|_| out_of_range("OID out of range"))
}

fn to_oids(numbers: &Int64Array) -> Result<ArrayRef> {
    let oids = numbers.iter().map(|number| number.map(oid_bytes).transpose()).collect::<Result<Vec<_>>>()?;
    Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(oids.into_iter(), 4)?))
}
