//! Functions in FROM: the file readers, `generate_series` and `unnest`.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::catalog::TableFunctionArgs;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, cast, lit};
use datafusion::{functions_nested, functions_table};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr};

use super::Binder;
use super::scope::{Column, Output, Relation, Scope};
use super::select_list::{parts, unnest};
use crate::error::{Error, Result, SqlState};
use crate::query::semantics::Typed;
use crate::query::{names, plan};
use crate::source::Sources;
use crate::sql::Name;
use crate::types;

const FUNCTIONS: [&str; 5] = ["read_csv", "read_parquet", "read_delta", "generate_series", "unnest"];

impl Binder<'_> {
    pub(super) fn table_function(
        &mut self,
        name: &ast::ObjectName,
        args: &[FunctionArg],
        with_ordinality: bool,
        alias: Option<&ast::TableAlias>,
    ) -> Result<Relation> {
        let function = parts(name).pop().map(|name| name.text).unwrap_or_default();
        if Sources::is_reader(&function) {
            if with_ordinality {
                return Err(Error::unsupported("WITH ORDINALITY on a file").hint("Use row_number => true."));
            }
            return self.reader(&function, args)?.labelled(None, &function).aliased(alias);
        }
        if !FUNCTIONS.contains(&function.as_str()) {
            let error = Error::new(SqlState::UNDEFINED_FUNCTION, format!("table function {function} does not exist"));
            return Err(names::suggest(error, &function, FUNCTIONS));
        }
        let args = self.arguments(args, &Scope::of(&[]))?;
        let mut rows = match function.as_str() {
            "unnest" => self.elements(args, with_ordinality)?,
            _ => self.series(args, with_ordinality)?,
        };
        // A function with one column gives it the name of the table.
        let values = rows.columns.len() - usize::from(with_ordinality);
        let name = alias.filter(|_| values == 1).map_or(function.clone(), |alias| Name::from(&alias.name).text);
        rows.columns[..values].iter_mut().for_each(|column| column.name = name.clone());
        rows.labelled(None, &function).aliased(alias)
    }

    fn reader(&mut self, function: &str, args: &[FunctionArg]) -> Result<Relation> {
        let invalid = |message: &str| Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("{function} {message}"));
        let Some((FunctionArg::Unnamed(FunctionArgExpr::Expr(path)), rest)) = args.split_first() else {
            return Err(invalid("needs a path as its first argument"));
        };
        let ScalarValue::Utf8View(Some(path)) = self.evaluate(path, None)? else {
            return Err(invalid("needs a path that is text, and known when the statement is prepared"));
        };
        let mut options = Vec::new();
        for option in rest {
            let (FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. }
            | FunctionArg::ExprNamed {
                name: ast::Expr::Identifier(name), arg: FunctionArgExpr::Expr(value), ..
            }) = option
            else {
                return Err(invalid("takes its options by name").hint("Write them as header => true."));
            };
            options.push((name.value.to_lowercase(), self.evaluate(value, None)?));
        }
        let source = self.environment.open(function, path, options)?;
        self.reads.fingerprints.insert((None, source.fingerprint));
        self.reads.folder |= source.is_folder;
        self.renamed(Relation::of(source.plan))
    }

    /// The arrays side by side, a row for each place.
    fn elements(&mut self, arrays: Vec<Typed>, with_ordinality: bool) -> Result<Relation> {
        let mut outputs = Vec::new();
        for array in arrays {
            element_type(&array)?;
            outputs.push(Output::new("unnest", array));
        }
        if outputs.is_empty() {
            return Err(Error::new(SqlState::UNDEFINED_FUNCTION, "function unnest() does not exist"));
        }
        if with_ordinality {
            let lengths = outputs.iter().map(|array| self.semantics.function("cardinality", vec![array.value.clone()]));
            let longest = self.semantics.function("greatest", lengths.collect::<Result<_>>()?)?;
            outputs.push(Output::new("ordinality", series_array(vec![lit(1i64), cast(longest.expr, DataType::Int64)])));
        }
        let Relation { plan, mut columns } = self.select_outputs(plan::one_row(), outputs)?;
        for column in &mut columns {
            column.data_type = element_type(&column.value())?;
        }
        Ok(Relation { plan: unnest(plan, columns.iter().map(|column| column.id.clone()).collect())?, columns })
    }

    fn series(&mut self, mut args: Vec<Typed>, with_ordinality: bool) -> Result<Relation> {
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
            DataType::Timestamp(..) if args.len() == 3 => (types::TIMESTAMP, types::INTERVAL),
            _ => return Err(undefined()),
        };
        for (arg, to) in args.iter_mut().zip([&bound_type, &bound_type, &step_type]) {
            *arg = self.semantics.convert(arg.clone(), to)?;
        }
        let mut rows = if with_ordinality || args.iter().any(|arg| arg.expr.contains_outer()) {
            super::refuse([(step_type == types::INTERVAL, "a series of timestamps that is lateral or numbered")])?;
            self.elements(vec![series_array(args.into_iter().map(|arg| arg.expr).collect())], with_ordinality)?
        } else {
            self.streamed_series(args, &bound_type)?
        };
        let mut outputs: Vec<Output> = rows.columns.iter().map(Column::output).collect();
        outputs[0].value = self.semantics.convert(outputs[0].value.clone(), &data_type)?;
        rows = self.select_outputs(rows.plan, outputs)?;
        Ok(rows)
    }

    fn streamed_series(&mut self, args: Vec<Typed>, data_type: &DataType) -> Result<Relation> {
        let mut literals = Vec::new();
        for arg in args {
            let value = self.constant(arg)?;
            literals.push(lit(match value.data_type() {
                DataType::Timestamp(..) => value.cast_to(&DataType::Timestamp(TimeUnit::Nanosecond, None))?,
                _ => value,
            }));
        }
        let call = TableFunctionArgs::new(&literals, &self.environment.engine.state);
        let rows = self.scan("series", functions_table::generate_series().create_table_provider_with_args(call)?)?;
        let value = Typed::new(cast(rows.columns[0].expr(), data_type.clone()), data_type.clone());
        self.select_outputs(rows.plan, vec![Output::new("series", value)])
    }
}

fn series_array(args: Vec<Expr>) -> Typed {
    Typed::new(functions_nested::range::gen_series_udf().call(args), types::list_of(DataType::Int64))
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
