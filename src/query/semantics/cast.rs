//! Decides which conversions are allowed where, and which type several values share. `types::cast` does the work.

use arrow::array::{Array, ArrayRef, StringViewArray, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::DataType::{
    Boolean, Date32, Decimal128, Float32, Float64, Int16, Int32, Int64, List, Map, Struct, Time64, Timestamp, Utf8View,
};
use arrow::datatypes::{DataType, IntervalMonthDayNano};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;
use sqlparser::ast::{self, ExactNumberInfo};

use super::arguments::Arguments;
use super::call::Call;
use super::decimal::Digits;
use super::to_numeric::{self, own_digits};
use super::udf::Function;
use super::{Semantics, Typed, Untyped, calendar, text};
use crate::error::{Error, Result, SqlState};
use crate::types::{self, CHAR, Declared, INTERVAL, JSON, JSONB, NUMERIC, OID, TEXT, Zone};

const NAME_BYTES: usize = 63;

impl Semantics {
    /// `CAST`, or `TRY_CAST` if `or_null`.
    pub fn cast(&self, value: Typed, to: &ast::DataType, or_null: bool) -> Result<Typed> {
        use ast::DataType::{Char, Dec, Decimal, Numeric};

        let declared = match to {
            // One character has no room for padding.
            Char(None) => Declared { data_type: TEXT, max_length: Some(1) },
            _ => types::cast_target(to)?,
        };
        let mut target = declared.data_type;
        if let (DataType::List(from), DataType::List(to)) = (&value.data_type, &target)
            && types::is_vector(&value.data_type)
            && from.data_type() == to.data_type()
        {
            // As an array it would still count from 0, which only a vector does here.
            return Ok(value);
        }
        if matches!(to, Numeric(ExactNumberInfo::None) | Decimal(ExactNumberInfo::None) | Dec(ExactNumberInfo::None)) {
            target = own_digits(&value).map_or(target, Digits::data_type);
            let may_lose_digits =
                value.data_type.is_floating() || ([TEXT, JSONB].contains(&value.data_type) && !value.is_untyped());
            if target == NUMERIC && may_lose_digits && !or_null {
                return self.checked_numeric(value);
            }
        }
        let drops_places = matches!(target, Decimal128(_, ..16));
        let value = if drops_places { to_numeric::unchecked(value) } else { value };
        let value = if or_null && !matches!(value.untyped, Some(Untyped::Parameter(_))) {
            check_cast(&value.data_type, &target)?;
            let name = format!("try_cast<{}>", types::name(&target));
            self.call(&name, vec![value]).returning(target, |a| cast_or_null(&a.arrays[0], &a.returns, a.zone))?
        } else if is_widening(&value.data_type, &target) {
            self.cast_function(&target).becoming_cast().call(vec![value])
        } else {
            self.convert(value, &target)?
        };
        if value.data_type == TEXT && matches!(to.to_string().to_lowercase().as_str(), "name" | "pg_catalog.name") {
            return self.call("cast<name>", vec![value]).returning(TEXT, |a| {
                let value = a.text(0);
                a.collect::<StringViewArray, _>(|row| {
                    Ok(Some(&value(row)[..value(row).floor_char_boundary(NAME_BYTES)]))
                })
            });
        }
        match (types::second_digits(to), declared.max_length) {
            (_, Some(length)) if value.data_type == TEXT => {
                self.call(&format!("cast<varchar({length})>"), vec![value]).returning(TEXT, move |a| {
                    let value = a.text(0);
                    a.collect::<StringViewArray, _>(|row| Ok(Some(text::split_at(value(row), length.into()).0)))
                })
            }
            (_, Some(_)) => Err(Error::unsupported(format_args!("a cast to {to}"))),
            (Some(digits @ 0..6), _) if value.data_type.is_temporal() => {
                round_seconds(self.call(&format!("round<{digits}>"), vec![value]), 10_i64.pow(6 - digits as u32))
            }
            _ => Ok(value),
        }
    }

    /// Converts as an explicit cast does. As in PostgreSQL, a malformed string literal is an error at once.
    pub fn convert(&self, value: Typed, to: &DataType) -> Result<Typed> {
        if let Some(Untyped::Parameter(slot)) = &value.untyped {
            slot.get_or_init(|| to.clone());
        }
        if let Some(text) = to_numeric::oversized_text(&value).filter(|_| to.is_floating()) {
            return self.cast_constant(text, to).map(Typed::literal);
        }
        match value.constant() {
            Some(constant) if value.is_untyped() && constant.is_null() => return Typed::null_of(to),
            Some(constant) if value.is_untyped() => return self.cast_constant(constant, to).map(Typed::literal),
            _ if value.data_type == *to => return Ok(value),
            None if is_widening(&value.data_type, to) => {
                return Ok(Typed::from_engine(value.expr, &value.data_type, to.clone()));
            }
            _ => check_cast(&value.data_type, to)?,
        }
        Ok(self.cast_function(to).call(vec![value]))
    }

    /// Converts a value that INSERT or UPDATE stores. Unlike PostgreSQL, this also parses text.
    pub fn assign(&self, value: Typed, to: &DataType, column: &str) -> Result<Typed> {
        if *to == NUMERIC && to_numeric::is_written_out(&value) {
            return self.checked_numeric(value);
        }
        if value.is_untyped() || is_assignable(&value.data_type, to) {
            return self.convert(value, to);
        }
        let (expected, found) = (types::name(to), value.type_name());
        Err(mismatch(format!("column \"{column}\" is of type {expected} but expression is of type {found}"))
            .hint("You will need to rewrite or cast the expression."))
    }

    pub fn condition(&self, value: Typed, clause: &str) -> Result<Expr> {
        let value = self.resolve(value, &Boolean)?;
        if value.data_type != Boolean {
            return Err(mismatch(format!("argument of {clause} must be type boolean, not type {}", value.type_name())));
        }
        Ok(value.expr)
    }

    /// The type that UNION, CASE, VALUES and their like give to these values.
    pub fn common_type(&self, values: &[Typed], construct: &str) -> Result<DataType> {
        let mut typed = values.iter().filter(|value| !value.is_untyped()).map(|value| &value.data_type);
        let first = typed.next().cloned().unwrap_or(TEXT);
        let common = typed.try_fold(first, |all, next| {
            wider(&all, next).ok_or_else(|| {
                mismatch(format!("{construct} types {} and {} cannot be matched", types::name(&all), types::name(next)))
            })
        })?;
        // A string that becomes a numeric keeps its digits.
        Ok(match Digits::of(&common) {
            Some(digits) if !common.is_integer() => {
                values.iter().filter_map(own_digits).fold(digits, Digits::union).data_type()
            }
            _ => common,
        })
    }

    /// Gives an untyped value the type of what it meets.
    pub(super) fn resolve(&self, value: Typed, other: &DataType) -> Result<Typed> {
        match (other, value.constant_text()) {
            _ if !value.is_untyped() => Ok(value),
            (Decimal128(..), Some(text)) => types::parse_decimal(text).map(Typed::literal),
            _ => self.convert(value, other),
        }
    }

    pub(super) fn cast_constant(&self, value: &ScalarValue, to: &DataType) -> Result<ScalarValue> {
        Ok(ScalarValue::try_from_array(&types::cast(&value.to_array()?, to, self.zone)?, 0)?)
    }

    fn cast_function(&self, to: &DataType) -> Function {
        let body = |a: &Arguments| types::cast(&a.arrays[0], &a.returns, a.zone);
        Function::new(&format!("cast<{}>", types::name(to)), to.clone(), self.zone, body)
    }
}

/// The type to which PostgreSQL brings two types of one category.
pub fn wider(a: &DataType, b: &DataType) -> Option<DataType> {
    Some(match (a, b) {
        _ if a == b => a.clone(),
        _ if !(a.is_numeric() && b.is_numeric()) => match (a, b) {
            (Timestamp(_, Some(_)), Timestamp(..) | Date32) | (Timestamp(..), Date32) => a.clone(),
            (Timestamp(..) | Date32, Timestamp(..)) => b.clone(),
            (List(a), List(b)) => types::list_of(wider(a.data_type(), b.data_type())?),
            (&CHAR, &TEXT) | (&TEXT, &CHAR) => TEXT,
            _ if types::is_identifier(a) && types::is_identifier(b) => OID,
            _ if [a, b].iter().all(|side| side.is_integer() || types::is_identifier(side)) => Int64,
            _ => return None,
        },
        (Float64, _) | (_, Float64) => Float64,
        (Float32, _) | (_, Float32) => Float32,
        (Decimal128(..), _) | (_, Decimal128(..)) => Digits::of(a)?.union(Digits::of(b)?).data_type(),
        (Int64, _) | (_, Int64) => Int64,
        _ => Int32,
    })
}

/// Like `wider`, for the two sides of an operator, where real with another kind of number makes double precision.
pub fn operand_type(a: &DataType, b: &DataType) -> Option<DataType> {
    wider(a, b).map(|common| if common == Float32 && a != b { Float64 } else { common })
}

/// Whether a function takes `from` in place of `to`. Files give bigint for any whole number, so that may narrow too.
pub fn is_implicit(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (Int64, Int32) | (Int16 | Int32 | Int64 | Decimal128(..), Decimal128(..)) => true,
        (List(from), List(to)) => is_implicit(from.data_type(), to.data_type()),
        _ => wider(from, to).as_ref() == Some(to),
    }
}

fn is_assignable(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (List(from), List(to)) => is_assignable(from.data_type(), to.data_type()),
        (Utf8View, _) | (_, Utf8View) | (Timestamp(..), Time64(_)) | (Struct(_), Struct(_)) | (Map(..), Map(..)) => {
            true
        }
        _ => wider(from, to).is_some() || [from, to].iter().all(|side| [JSON, JSONB].contains(side)),
    }
}

/// Whether Arrow's cast is sure to keep every value.
fn is_widening(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (Int16, Int32 | Int64 | Float64) | (Int32, Int64 | Float64) | (Float32, Float64) => true,
        (_, Decimal128(..)) if from != to => {
            Digits::of(from).zip(Digits::of(to)).is_some_and(|(from, to)| to.union(from) == to)
        }
        _ => false,
    }
}

fn check_cast(from: &DataType, to: &DataType) -> Result<()> {
    if types::can_cast(from, to) {
        return Ok(());
    }
    Err(Error::new(SqlState::CANNOT_COERCE, format!("cannot cast type {} to {}", types::name(from), types::name(to))))
}

/// Halves the array until each failure stands alone, so that a few bad values cost little.
fn cast_or_null(array: &ArrayRef, to: &DataType, zone: Zone) -> Result<ArrayRef> {
    types::cast(array, to, zone).or_else(|_| {
        let half = array.len() / 2;
        if half == 0 {
            return Ok(new_null_array(to, array.len()));
        }
        let first = cast_or_null(&array.slice(0, half), to, zone)?;
        let second = cast_or_null(&array.slice(half, array.len() - half), to, zone)?;
        Ok(concat(&[first.as_ref(), second.as_ref()])?)
    })
}

/// Rounds to a number of microseconds. Halves go away from where PostgreSQL counts from: midnight, or the year 2000.
fn round_seconds(call: Call, unit: i64) -> Result<Typed> {
    let returns = call.type_of(0)?;
    let round = move |micros: i64| (micros + micros.signum() * unit / 2) / unit * unit;
    if returns == INTERVAL {
        return call.returning(returns, move |a| {
            a.map1(|value: IntervalMonthDayNano| {
                let (months, days, micros) = calendar::parts(value);
                calendar::interval(months, days, round(micros))
            })
        });
    }
    let origin = if matches!(returns, Time64(_)) { 0 } else { 10_957 * calendar::DAY };
    call.returning(returns, move |a| a.map1(|micros: i64| Ok(origin + round(calendar::in_range(micros)? - origin))))
}

fn mismatch(message: String) -> Error {
    Error::new(SqlState::DATATYPE_MISMATCH, message)
}
