//! Gives literals, casts, operators and functions PostgreSQL's types and meaning.
//!
//! The promise is PostgreSQL's answer or a clear error. Every expression built here is exactly typed, so DataFusion
//! has nothing left to coerce, and equal calls build equal expressions. This module never sees a plan or a name.

mod aggregates;
mod arguments;
mod arrays;
mod bytes;
mod calendar;
mod call;
mod cast;
mod checked_sum;
mod compare;
mod date_format;
mod date_parse;
mod decimal;
mod format;
mod functions;
mod integers;
mod json;
mod keys;
mod math;
mod moving_frame;
mod number_format;
mod number_parse;
mod operators;
mod pattern;
mod pattern_groups;
mod real;
mod regexp;
mod series;
mod sleep;
mod statistics;
mod system;
mod text;
mod time;
mod time_fields;
mod to_numeric;
mod udf;
mod windows;

use std::sync::{Arc, OnceLock};

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Cast, Expr};

pub use self::functions::is_stable_only;
pub use self::moving_frame::over_moving_frame;
pub use self::system::SystemFunction;
use crate::error::Result;
use crate::types::{self, TEXT, Zone};

/// What the meaning of an expression depends on, besides its text.
#[derive(Clone)]
pub struct Semantics {
    pub zone: Zone,
    /// The start of the transaction.
    pub now_us: i64,
    pub user: String,
    /// The value of `current_schema`.
    pub schema: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Typed {
    pub expr: Expr,
    /// Exactly the type that `expr` evaluates to.
    pub data_type: DataType,
    untyped: Option<Untyped>,
}

/// A value that takes its type from where it is used, and is text until then.
#[derive(Clone, Debug)]
enum Untyped {
    Literal,
    Parameter(Arc<OnceLock<DataType>>),
}

impl Typed {
    pub fn new(expr: Expr, data_type: DataType) -> Self {
        Self { expr, data_type, untyped: None }
    }

    pub fn literal(value: ScalarValue) -> Self {
        let value = match value {
            ScalarValue::Null => return Self::null(),
            ScalarValue::Utf8(text) | ScalarValue::LargeUtf8(text) => ScalarValue::Utf8View(text),
            other => other,
        };
        let data_type = value.data_type();
        Self::new(Expr::Literal(value, None), data_type)
    }

    /// The first of integer, bigint and numeric that holds the number, which may have a sign.
    pub fn number(text: &str) -> Result<Self> {
        let integer = text.parse::<i32>().map(ScalarValue::from);
        let integer = integer.or_else(|_| text.parse::<i64>().map(ScalarValue::from));
        match integer.or_else(|_| types::parse_decimal(text)) {
            Err(_) if text.parse::<f64>().is_ok() => Ok(to_numeric::oversized(text)),
            number => number.map(Self::literal),
        }
    }

    pub fn string(text: &str) -> Self {
        Self { untyped: Some(Untyped::Literal), ..Self::literal(text.into()) }
    }

    pub fn null() -> Self {
        Self { untyped: Some(Untyped::Literal), ..Self::literal(ScalarValue::Utf8View(None)) }
    }

    /// Stands for a parameter while a statement is described: its first use records its type in `slot`.
    pub fn parameter(slot: Arc<OnceLock<DataType>>) -> Self {
        let known = slot.get().and_then(|data_type| Self::null_of(data_type).ok());
        known.unwrap_or_else(|| Self { untyped: Some(Untyped::Parameter(slot)), ..Self::null() })
    }

    pub fn is_untyped(&self) -> bool {
        self.untyped.is_some()
    }

    /// Makes an untyped value text.
    pub fn settle(self) -> Self {
        if let Some(Untyped::Parameter(slot)) = &self.untyped {
            slot.get_or_init(|| TEXT);
        }
        Self { untyped: None, ..self }
    }

    fn null_of(data_type: &DataType) -> Result<Self> {
        Ok(Self::literal(ScalarValue::try_new_null(data_type)?))
    }

    /// Takes a result of one of DataFusion's functions, such as `Utf8` or `UInt64`, to the type that we promise.
    fn from_engine(expr: Expr, actual: &DataType, promised: DataType) -> Self {
        let expr = if *actual == promised { expr } else { Expr::Cast(Cast::new(Box::new(expr), promised.clone())) };
        Self::new(expr, promised)
    }

    fn constant(&self) -> Option<&ScalarValue> {
        match &self.expr {
            Expr::Literal(value, _) => Some(value),
            _ => None,
        }
    }

    fn constant_text(&self) -> Option<&str> {
        self.constant()?.try_as_str()?
    }

    fn constant_integer(&self) -> Option<i64> {
        match self.constant()? {
            ScalarValue::Int16(value) => value.map(i64::from),
            ScalarValue::Int32(value) => value.map(i64::from),
            ScalarValue::Int64(value) => *value,
            _ => None,
        }
    }

    /// The type as error messages about operators and functions give it, without precision.
    fn type_name(&self) -> String {
        match self.data_type {
            _ if self.is_untyped() => "unknown".into(),
            DataType::Decimal128(..) => "numeric".into(),
            _ => types::name(&self.data_type),
        }
    }
}
