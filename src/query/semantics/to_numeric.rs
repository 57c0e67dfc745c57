//! Numbers on their way to `numeric` with no precision, which in PostgreSQL keeps every digit and here may not.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;

use super::decimal::{self, Digits, QUOTIENT_SCALE};
use super::udf::Function;
use super::{Semantics, Typed};
use crate::error::Result;
use crate::types::{self, NUMERIC, TEXT, Zone};

const OVERSIZED: &str = "oversized_numeric";
const CHECKED: &str = "check_digits_kept";

impl Semantics {
    /// Casts a value, and refuses one that 16 places cannot stand for.
    pub(super) fn checked_numeric(&self, value: Typed) -> Result<Typed> {
        let rounded = self.convert(value.clone(), &NUMERIC)?;
        if !value.data_type.is_floating() {
            return self.call(CHECKED, vec![rounded, self.convert(value, &TEXT)?]).returning(NUMERIC, |a| {
                let (rounded, text) = (a.values::<i128>(0), a.text(1));
                a.map(|row| types::check_places(text(row)).map(|()| rounded(row)))
            });
        }
        self.call(CHECKED, vec![rounded, self.convert(value, &DataType::Float64)?]).returning(NUMERIC, |a| {
            let unit = 10_f64.powi(QUOTIENT_SCALE as i32);
            a.map2(|rounded: i128, float: f64| decimal::significant(rounded, || rounded as f64 / unit == float))
        })
    }
}

/// Takes off the check of `checked_numeric`, for a value whose last places are about to be rounded away.
pub fn unchecked(value: Typed) -> Typed {
    argument_of(&value, CHECKED).cloned().map_or(value, |rounded| Typed::new(rounded, NUMERIC))
}

/// A literal such as `1e300`, which is an error unless it is converted to a float first.
pub fn oversized(text: &str) -> Typed {
    Function::new(OVERSIZED, NUMERIC, Zone::UTC, |a| a.map::<i128>(|_| Err(decimal::overflow())))
        .call(vec![Typed::string(text)])
}

pub fn oversized_text(value: &Typed) -> Option<&ScalarValue> {
    match argument_of(value, OVERSIZED)? {
        Expr::Literal(text, _) => Some(text),
        _ => None,
    }
}

/// The digits that a value brings with it when it becomes a numeric.
pub fn own_digits(value: &Typed) -> Option<Digits> {
    let of_text = |text: &str| Digits::of(&types::parse_decimal(text).ok()?.data_type());
    let of_float = |float: f64, digits: u32| {
        let rounded: f64 = format!("{:.*e}", digits as usize - 1, float).parse().ok()?;
        of_text(&format!("{rounded:e}"))
    };
    match value.constant() {
        Some(ScalarValue::Float32(Some(float))) => of_float((*float).into(), f32::DIGITS),
        Some(ScalarValue::Float64(Some(float))) => of_float(*float, f64::DIGITS),
        _ => value.constant_text().map_or_else(|| Digits::of(&value.data_type), of_text),
    }
}

fn argument_of<'a>(value: &'a Typed, function: &str) -> Option<&'a Expr> {
    match &value.expr {
        Expr::ScalarFunction(call) if call.name() == function => call.args.first(),
        _ => None,
    }
}

/// Whether every digit of a value was given as such, so that none may be rounded away unasked.
pub fn is_written_out(value: &Typed) -> bool {
    match value.constant() {
        Some(ScalarValue::Decimal128(_, _, scale)) => *scale as u32 > QUOTIENT_SCALE,
        Some(_) => value.constant_text().is_some(),
        None => value.data_type == TEXT,
    }
}
