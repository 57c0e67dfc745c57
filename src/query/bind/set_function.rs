//! Functions that return a set. Each is the elements of an array, in FROM and in the select list alike.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::functions_nested::range::gen_series_udf;
use datafusion::logical_expr::cast;

use super::Binder;
use crate::error::{Error, Result, SqlState};
use crate::query::semantics::Typed;
use crate::types;

/// The engine's series of timestamps are in nanoseconds.
pub const SERIES_TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Nanosecond, None);

/// Each function, and the scalar function that gives its rows as an array.
const ARRAY_FUNCTIONS: [(&str, &str); 10] = [
    ("_pg_expandarray", "_pg_expandarray_list"),
    ("pg_partition_ancestors", "pg_partition_ancestors_list"),
    ("regexp_split_to_table", "regexp_split_to_array"),
    ("string_to_table", "string_to_array"),
    ("json_array_elements", "json_array_elements_list"),
    ("json_array_elements_text", "json_array_elements_text_list"),
    ("json_object_keys", "json_object_keys_list"),
    ("jsonb_array_elements", "jsonb_array_elements_list"),
    ("jsonb_array_elements_text", "jsonb_array_elements_text_list"),
    ("jsonb_object_keys", "jsonb_object_keys_list"),
];

pub fn returns_set(name: &str) -> bool {
    ["unnest", "generate_series", "generate_subscripts"].contains(&name) || array_function(name).is_some()
}

fn array_function(name: &str) -> Option<&'static str> {
    ARRAY_FUNCTIONS.iter().find(|(known, _)| *known == name).map(|(_, function)| *function)
}

impl Binder<'_> {
    /// The rows of a function that [`returns_set`].
    pub(super) fn set_as_array(&mut self, name: &str, args: Vec<Typed>) -> Result<Typed> {
        match (name, args.as_slice()) {
            ("unnest", [array]) => Ok(array.clone()),
            ("generate_series", _) => self.series_array(args),
            ("generate_subscripts", [_, _]) => {
                let first = self.function("array_lower", args.clone())?;
                let last = self.function("array_upper", args)?;
                self.series_array(vec![first, last])
            }
            _ => self.function(array_function(name).unwrap_or(name), args),
        }
    }

    pub(super) fn series_array(&self, mut args: Vec<Typed>) -> Result<Typed> {
        let data_type = self.series_type(&mut args)?;
        if follows_calendar(&args) {
            return Ok(self.semantics.calendar_series(args));
        }
        let computed_as = types::list_of(args[0].data_type.clone());
        let for_engine = |arg: Typed| match arg.data_type {
            DataType::Timestamp(..) => cast(arg.expr, SERIES_TIMESTAMP),
            _ => arg.expr,
        };
        let array = cast(gen_series_udf().call(args.into_iter().map(for_engine).collect()), computed_as.clone());
        self.semantics.convert(Typed::new(array, computed_as), &types::list_of(data_type))
    }

    /// The type of the values of `generate_series`. Converts its arguments to the types that it is computed in.
    pub(super) fn series_type(&self, args: &mut [Typed]) -> Result<DataType> {
        let undefined = || {
            Error::new(SqlState::UNDEFINED_FUNCTION, "no form of generate_series takes these arguments")
                .hint("It takes two or three integers, or two timestamps and an interval.")
        };
        let bounds = args.get(..2).filter(|_| args.len() <= 3).ok_or_else(undefined)?;
        let data_type = match self.semantics.common_type(bounds, "generate_series")? {
            DataType::Int16 => DataType::Int32,
            DataType::Date32 => types::timestamptz(),
            _ if bounds.iter().all(Typed::is_untyped) => DataType::Int64,
            other => other,
        };
        let (bound_type, step_type) = match data_type {
            DataType::Int32 | DataType::Int64 => (DataType::Int64, DataType::Int64),
            DataType::Timestamp(_, Some(_)) if args.len() == 3 && self.semantics.zone != types::Zone::UTC => {
                (types::timestamptz(), types::INTERVAL)
            }
            DataType::Timestamp(..) if args.len() == 3 => (types::TIMESTAMP, types::INTERVAL),
            _ => return Err(undefined()),
        };
        for (arg, to) in args.iter_mut().zip([&bound_type, &bound_type, &step_type]) {
            *arg = self.semantics.convert(arg.clone(), to)?;
        }
        Ok(data_type)
    }
}

/// Hours step through instants, and days and months along the wall clock. The two part when the clocks change.
pub fn follows_calendar(series_args: &[Typed]) -> bool {
    matches!(series_args, [first, _, step] if first.data_type == types::timestamptz() && !is_elapsed_time(step))
}

/// Whether an interval is a constant without days or months.
pub fn is_elapsed_time(interval: &Typed) -> bool {
    let Some(ScalarValue::IntervalMonthDayNano(Some(by))) = interval.expr.as_literal() else { return false };
    by.months == 0 && by.days == 0
}

pub fn element_type(array: &Typed) -> Result<DataType> {
    match &array.data_type {
        DataType::List(element) => Ok(element.data_type().clone()),
        other => {
            let message = format!("function unnest({}) does not exist", types::name(other));
            Err(Error::new(SqlState::UNDEFINED_FUNCTION, message))
        }
    }
}
