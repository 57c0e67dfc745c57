//! Arrays, which have one dimension and count from 1.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, DynComparator, Int32Array, ListArray, UInt32Array, make_comparator,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{SortOptions, interleave, take};
use arrow::datatypes::DataType::{Boolean, Decimal128, Int32, List};
use arrow::datatypes::{DataType, Field};
use datafusion::common::ScalarValue;
use itertools::Itertools;

use super::arguments::Arguments;
use super::call::{Call, Table};
use super::cast::wider;
use super::functions::unify;
use super::{Typed, keys, text};
use crate::error::Result;
use crate::types::{NUMERIC, TEXT, is_vector, list_of};

pub const FUNCTIONS: Table = &[
    ("array", construct),
    ("array_element", element),
    ("array_has", has),
    ("array_position", position),
    ("array_positions", positions),
    ("array_remove", remove),
    ("array_replace", replace),
    ("array_slice", slice),
    ("array_ndims", |c| c.exactly::<1>().and_then(|_| bound(c.or_default(1, 1_i32), |_, _| 1))),
    ("array_cat array_append array_prepend", concatenate),
    ("cardinality", |c| {
        let list = list_of(item_type(&c, 0)?);
        c.taking(&[list])?.returning(Int32, |a| {
            let (_, items) = lists(a, 0);
            a.map(|row| Ok(items(row).len() as i32))
        })
    }),
    ("array_length", |c| bound(c, |_, length| length)),
    ("array_upper", |c| bound(c, |first, length| first + length - 1)),
    ("array_lower", |c| bound(c, |first, _| first)),
    ("array_to_string", to_string),
    ("string_to_array", from_string),
];

/// Joins arrays, or an array and an element. A NULL array counts as an empty one.
pub fn concatenate(call: Call) -> Result<Typed> {
    let semantics = call.semantics;
    let element_at = ["array_prepend", "array_append"].iter().position(|name| *name == call.name);
    let as_list = |(position, value): (usize, Typed)| {
        let is_list = value.is_untyped() || matches!(value.data_type, List(_));
        if is_list && element_at != Some(position) {
            return Ok(value);
        }
        let value =
            if value.is_untyped() { semantics.resolve(value, &item_type(&call, 1 - position)?)? } else { value };
        semantics.function("array", vec![value])
    };
    let args = call.exactly::<2>()?.into_iter().enumerate().map(as_list).collect::<Result<_>>()?;
    let call = unify(semantics.call("array_cat", args))?;
    let item = item_type(&call, 0)?;
    call.returning(list_of(item), |a| {
        let sides = [lists(a, 0), lists(a, 1)];
        let nulls = a.nulls_of(0).zip(a.nulls_of(1)).map(|(left, right)| NullBuffer::new(left.inner() | right.inner()));
        gather(a, &[sides[0].0.as_ref(), sides[1].0.as_ref()], nulls, |row, picks| {
            for (side, (_, items)) in sides.iter().enumerate() {
                picks.extend(items(row).map(|item| (side, item)));
            }
        })
    })
}

/// `@>` if `all`, and otherwise `&&`.
pub fn contains(call: Call, all: bool) -> Result<Typed> {
    let (_, common) = call.semantics.operands(call.name, call.args.clone())?;
    if !matches!(common, List(_)) {
        return Err(call.undefined());
    }
    keys::check_equality(&common)?;
    call.taking(&[common.clone(), common])?.returning(Boolean, move |a| {
        let ((haystack, items), (needles, wanted)) = (lists(a, 0), lists(a, 1));
        let order = comparator(haystack, needles)?;
        a.collect::<BooleanArray, bool>(|row| {
            let is_found =
                |needle: usize| needles.is_valid(needle) && items(row).any(|item| order(item, needle).is_eq());
            Ok(Some(if all { wanted(row).all(is_found) } else { wanted(row).any(is_found) }))
        })
    })
}

fn construct(call: Call) -> Result<Typed> {
    if call.args.is_empty() {
        return call.semantics.convert(Typed::string("{}"), &list_of(TEXT));
    }
    let call = unify(call)?;
    let returns = list_of(call.type_of(0)?);
    call.returning(returns, |a| {
        let sources = a.arrays.iter().map(|array| array.as_ref()).collect_vec();
        gather(a, &sources, None, |row, picks| picks.extend((0..sources.len()).map(|i| (i, a.position(i)(row)))))
    })
}

/// An `int2vector` or an `oidvector` counts from 0.
fn first_subscript(call: &Call) -> Result<i32> {
    Ok(i32::from(!is_vector(&call.type_of(0)?)))
}

fn element(call: Call) -> Result<Typed> {
    let (item, first) = (item_type(&call, 0)?, first_subscript(&call)?);
    let list = call.type_of(0)?;
    call.taking(&[list, Int32])?.returning(item, move |a| {
        let ((values, items), index) = (lists(a, 0), a.values::<i32>(1));
        let picks = a.collect::<UInt32Array, u32>(|row| {
            let skipped = usize::try_from(i64::from(index(row)) - i64::from(first)).ok();
            Ok(skipped.and_then(|skipped| items(row).nth(skipped)).map(|item| item as u32))
        })?;
        Ok(take(values.as_ref(), picks.as_ref(), None)?)
    })
}

/// `value = ANY (array)`: NULL if nothing is equal but something is unknown.
fn has(call: Call) -> Result<Typed> {
    let semantics = call.semantics;
    let call = search(call)?;
    let [list, value] = call.exactly()?;
    // As an IN list, a constant array is hashed and prunes files.
    if let Some(ScalarValue::List(list)) = list.constant()
        && list.is_valid(0)
        && list.value_length(0) > 0
    {
        let items = list.value(0);
        let mut values = vec![value];
        for index in 0..items.len() {
            values.push(Typed::literal(ScalarValue::try_from_array(&items, index)?));
        }
        let mut exprs = semantics.call("=", semantics.comparable(values)?).into_exprs();
        return Ok(Typed::new(exprs.remove(0).in_list(exprs, false), Boolean));
    }
    with_common_item(call)?.returning(Boolean, |a| {
        let ((values, items), needles, needle) = (lists(a, 0), &a.arrays[1], a.position(1));
        let order = comparator(values, needles)?;
        let answer = |row: usize| {
            let is_equal = |item: usize| {
                (values.is_valid(item) && needles.is_valid(needle(row))).then(|| order(item, needle(row)).is_eq())
            };
            let is_found = items(row).any(|item| is_equal(item) == Some(true));
            let is_known = is_found || items(row).all(|item| is_equal(item).is_some());
            (is_known && a.arrays[0].is_valid(a.position(0)(row))).then_some(is_found)
        };
        Ok(Arc::new((0..a.rows).map(answer).collect::<BooleanArray>()))
    })
}

/// Unlike `=`, this finds a NULL.
fn position(call: Call) -> Result<Typed> {
    let first = first_subscript(&call)?;
    with_common_item(search(call)?)?.returning(Int32, move |a| {
        let ((values, items), needle) = (lists(a, 0), a.position(1));
        let order = comparator(values, &a.arrays[1])?;
        let find =
            |row: usize| items(row).position(|item| order(item, needle(row)).is_eq()).map(|index| index as i32 + first);
        Ok(Arc::new((0..a.rows).map(find).collect::<Int32Array>()))
    })
}

fn positions(call: Call) -> Result<Typed> {
    let first = first_subscript(&call)?;
    with_common_item(search(call)?)?.returning(list_of(Int32), move |a| {
        let ((values, items), needle) = (lists(a, 0), a.position(1));
        let order = comparator(values, &a.arrays[1])?;
        let longest = (0..a.rows).map(|row| items(row).len()).max().unwrap_or(0);
        let numbers: ArrayRef = Arc::new(Int32Array::from_iter_values(first..first + longest as i32));
        gather(a, &[numbers.as_ref()], a.nulls_of(0), |row, picks| {
            picks.extend(items(row).positions(|item| order(item, needle(row)).is_eq()).map(|index| (0, index)));
        })
    })
}

fn remove(call: Call) -> Result<Typed> {
    let call = with_common_item(search(call)?)?;
    let returns = call.type_of(0)?;
    call.returning(returns, |a| {
        let ((values, items), needle) = (lists(a, 0), a.position(1));
        let order = comparator(values, &a.arrays[1])?;
        gather(a, &[values.as_ref()], a.nulls_of(0), |row, picks| {
            picks.extend(items(row).filter(|item| order(*item, needle(row)).is_ne()).map(|item| (0, item)));
        })
    })
}

fn replace(call: Call) -> Result<Typed> {
    let [_, old, new] = call.exactly()?;
    let item = call.semantics.common_type(&[Typed::null_of(&item_type(&call, 0)?)?, old, new], "ARRAY_REPLACE")?;
    keys::check_equality(&item)?;
    call.taking(&[list_of(item.clone()), item.clone(), item.clone()])?.returning(list_of(item), |a| {
        let ((values, items), old, new) = (lists(a, 0), a.position(1), a.position(2));
        let order = comparator(values, &a.arrays[1])?;
        gather(a, &[values.as_ref(), a.arrays[2].as_ref()], a.nulls_of(0), |row, picks| {
            picks.extend(items(row).map(|item| if order(item, old(row)).is_eq() { (1, new(row)) } else { (0, item) }));
        })
    })
}

/// `array[from:to]`, where either bound may lie outside the array.
fn slice(call: Call) -> Result<Typed> {
    let (list, first) = (list_of(item_type(&call, 0)?), first_subscript(&call)?);
    call.taking(&[list.clone(), Int32, Int32])?.returning(list, move |a| {
        let ((values, items), from, to) = (lists(a, 0), a.values::<i32>(1), a.values::<i32>(2));
        gather(a, &[values.as_ref()], a.nulls(), |row, picks| {
            let through = to(row).saturating_add(1 - first).max(0) as usize;
            let kept = items(row).take(through).skip((from(row).max(first) - first) as usize);
            picks.extend(kept.map(|item| (0, item)));
        })
    })
}

/// Compares elements by position. A NULL equals a NULL.
fn comparator(left: &ArrayRef, right: &ArrayRef) -> Result<DynComparator> {
    Ok(make_comparator(keys::of(left)?.as_ref(), keys::of(right)?.as_ref(), SortOptions::default())?)
}

/// Types an array and the value to look for in it, each from the other.
fn search(mut call: Call<'_>) -> Result<Call<'_>> {
    let [list, value] = call.exactly()?;
    let item = if matches!(value.data_type, Decimal128(..)) { NUMERIC } else { value.data_type.clone() };
    call.args[0] = call.semantics.resolve(list, &list_of(item))?;
    call.args[1] = call.semantics.resolve(value, &item_type(&call, 0)?)?;
    Ok(call)
}

fn with_common_item(call: Call<'_>) -> Result<Call<'_>> {
    let common = wider(&item_type(&call, 0)?, &call.type_of(1)?).ok_or_else(|| call.undefined())?;
    keys::check_equality(&common)?;
    call.taking(&[list_of(common.clone()), common])
}

/// An empty array has no dimensions, and so no bounds.
fn bound(call: Call, pick: fn(i32, i32) -> i32) -> Result<Typed> {
    item_type(&call, 0)?;
    let (list, first) = (call.type_of(0)?, first_subscript(&call)?);
    call.taking(&[list, Int32])?.returning(Int32, move |a| {
        let ((_, items), dimension) = (lists(a, 0), a.values::<i32>(1));
        a.collect::<Int32Array, i32>(|row| {
            Ok((dimension(row) == 1 && !items(row).is_empty()).then(|| pick(first, items(row).len() as i32)))
        })
    })
}

fn to_string(call: Call) -> Result<Typed> {
    let list = list_of(item_type(&call, 0)?);
    call.or_default(2, ScalarValue::Utf8View(None)).taking(&[list, TEXT, TEXT])?.returning(TEXT, |a| {
        let ((values, items), separator, for_null) = (lists(a, 0), a.text(1), a.nullable_text(2));
        let values = text::shown(values, a.zone)?;
        a.write_unless(NullBuffer::union(a.nulls_of(0).as_ref(), a.nulls_of(1).as_ref()), |row, out| {
            let parts =
                items(row).map(|item| if values.is_valid(item) { Some(values.value(item)) } else { for_null(row) });
            text::join(parts, separator(row), out);
            Ok(())
        })
    })
}

fn from_string(call: Call) -> Result<Typed> {
    call.or_default(2, ScalarValue::Utf8View(None)).taking(&[TEXT, TEXT, TEXT])?.returning(list_of(TEXT), |a| {
        let (whole, separator, for_null) = (a.text(0), a.nullable_text(1), a.nullable_text(2));
        a.write_lists(a.nulls_of(0), |row, list| {
            let append = |part: &str| list.append_option(Some(part).filter(|part| Some(*part) != for_null(row)));
            match separator(row) {
                Some(separator) if !whole(row).is_empty() => text::split(whole(row), separator).for_each(append),
                _ => whole(row).split_inclusive(|_: char| true).for_each(append),
            }
            Ok(true)
        })
    })
}

pub fn item_type(call: &Call, position: usize) -> Result<DataType> {
    match call.type_of(position)? {
        List(item) if !matches!(item.data_type(), List(_)) || call.name == "array_element" => {
            Ok(item.data_type().clone())
        }
        _ => Err(call.undefined()),
    }
}

/// All the elements of an array argument, and which of them belong to a row. A NULL has none.
pub fn lists(a: &Arguments, argument: usize) -> (&ArrayRef, impl Fn(usize) -> Range<usize>) {
    let (lists, position) = (a.arrays[argument].as_list::<i32>(), a.position(argument));
    let items = move |row: usize| {
        let (offsets, at) = (lists.value_offsets(), position(row));
        if lists.is_valid(at) { offsets[at] as usize..offsets[at + 1] as usize } else { 0..0 }
    };
    (lists.values(), items)
}

/// Builds each row's array from the elements that `pick` names by source and position.
fn gather(
    a: &Arguments,
    sources: &[&dyn Array],
    nulls: Option<NullBuffer>,
    pick: impl Fn(usize, &mut Vec<(usize, usize)>),
) -> Result<ArrayRef> {
    let mut picks = Vec::new();
    let offsets = OffsetBuffer::<i32>::from_lengths((0..a.rows).map(|row| {
        let before = picks.len();
        pick(row, &mut picks);
        picks.len() - before
    }));
    let values = interleave(sources, &picks)?;
    let item = Arc::new(Field::new_list_field(values.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(item, offsets, values, nulls)?))
}
