//! The functions, aggregates and operators of `json` and `jsonb`.
//!
//! Their bodies take and give JSON as text, so that one body serves both types.

#[path = "json_build.rs"]
mod build;
#[path = "json_edit.rs"]
mod edit;
#[path = "json_read.rs"]
mod read;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use arrow::datatypes::DataType::Binary;
use sqlparser::ast::BinaryOperator;

use super::aggregates::Aggregate;
use super::arguments::Arguments;
use super::call::{Call, Table};
use super::{Semantics, Typed};
use crate::error::{Error, Result, SqlState};
use crate::types::{self, JSON, JSONB, TEXT};

pub(super) const FUNCTIONS: Table = &[
    ("json_typeof jsonb_typeof", read::kind),
    ("json_array_length jsonb_array_length", read::array_length),
    ("json_extract_path jsonb_extract_path", |c| read::extract_path(named_type(&c), c)),
    ("json_extract_path_text jsonb_extract_path_text", |c| read::extract_path(TEXT, c)),
    ("json_array_elements_list jsonb_array_elements_list", |c| read::elements(named_type(&c), c)),
    ("json_array_elements_text_list jsonb_array_elements_text_list", |c| read::elements(TEXT, c)),
    ("json_object_keys_list jsonb_object_keys_list", read::keys),
    ("to_json to_jsonb", build::value),
    ("json_build_array jsonb_build_array", build::array),
    ("json_build_object jsonb_build_object", build::object),
    ("jsonb_set", edit::set),
    ("jsonb_strip_nulls", |c| edit::rewrite(c, JSONB, edit::without_nulls)),
    ("jsonb_pretty", |c| edit::rewrite(c, TEXT, |json| edit::indented(json, ""))),
];

pub(super) const AGGREGATES: &[(&str, Aggregate)] =
    &[("json_agg jsonb_agg", build::gather_array), ("json_object_agg jsonb_object_agg", build::gather_object)];

impl Semantics {
    /// `None` if this is not an operation on JSON.
    pub(super) fn json_operator(&self, left: &Typed, op: &BinaryOperator, right: &Typed) -> Option<Result<Typed>> {
        use BinaryOperator as Op;

        if !is_json(&left.data_type) && !is_json(&right.data_type) {
            return None;
        }
        let name = op.to_string();
        let call = self.call(&name, vec![left.clone(), right.clone()]);
        let may_be_jsonb = |value: &Typed| value.is_untyped() || value.data_type == JSONB;
        let document = if left.data_type == JSON { JSON } else { JSONB };
        Some(match op {
            Op::Arrow => read::child(call, document.clone(), document),
            Op::LongArrow => read::child(call, document, TEXT),
            Op::HashArrow => read::descendant(call, document.clone(), document),
            Op::HashLongArrow => read::descendant(call, document, TEXT),
            Op::AtArrow => read::contains(call, 0, 1),
            Op::ArrowAt => read::contains(call, 1, 0),
            Op::Question => read::has_key(call),
            Op::QuestionPipe | Op::QuestionAnd => read::has_keys(call, *op == Op::QuestionAnd),
            Op::StringConcat if may_be_jsonb(left) && may_be_jsonb(right) => edit::concatenate(call),
            Op::Minus => edit::remove(call),
            Op::HashMinus => edit::remove_path(call),
            Op::Eq | Op::NotEq | Op::Lt | Op::LtEq | Op::Gt | Op::GtEq => self.compare_jsonb(call, op),
            _ => return None,
        })
    }

    /// Bytes that are equal, and sort, exactly as the `jsonb` values do.
    pub(super) fn jsonb_key(&self, value: Typed) -> Result<Typed> {
        self.call("jsonb_key", vec![value]).returning(Binary, |a| Ok(types::jsonb_keys(&a.arrays[0])))
    }

    fn compare_jsonb(&self, call: Call, op: &BinaryOperator) -> Result<Typed> {
        let [left, right] = call.taking(&[JSONB, JSONB])?.exactly()?;
        self.binary(self.jsonb_key(left)?, op, self.jsonb_key(right)?)
    }
}

fn is_json(data_type: &DataType) -> bool {
    *data_type == JSON || *data_type == JSONB
}

/// Which of the two types a function is named for.
fn named_type(call: &Call) -> DataType {
    if call.name.contains("jsonb") { JSONB } else { JSON }
}

/// Gives the call a body that sees its JSON arguments as text, and whose result is cast to `returns`.
fn on_text(
    call: Call,
    returns: DataType,
    body: impl Fn(&Arguments) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Result<Typed> {
    call.returning(returns, move |a| {
        let as_text = |array: &ArrayRef| {
            if is_json(array.data_type()) { types::cast(array, &TEXT, a.zone) } else { Ok(array.clone()) }
        };
        let arrays = a.arrays.iter().map(as_text).collect::<Result<_>>()?;
        let result = body(&Arguments { arrays, rows: a.rows, returns: a.returns.clone(), zone: a.zone })?;
        types::cast(&result, &a.returns, a.zone)
    })
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
}
