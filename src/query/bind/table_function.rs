//! Functions in FROM: the file readers, those that return a set, and any other as one row.

use arrow::datatypes::DataType;
use datafusion::catalog::TableFunctionArgs;
use datafusion::common::ScalarValue;
use datafusion::functions_table;
use datafusion::logical_expr::{cast, lit};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr};

use super::scope::{Output, Relation, Scope};
use super::select_list::{parts, unnest};
use super::set_function::{SERIES_TIMESTAMP, element_type, returns_set};
use super::{Binder, grouping, subquery};
use crate::error::{Error, Result, SqlState};
use crate::query::semantics::Typed;
use crate::query::{names, plan};
use crate::source::Sources;
use crate::sql::{Name, TableName};

/// What a misspelt name is likely to mean here.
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
        if function == "pg_get_keywords"
            && args.is_empty()
            && !with_ordinality
            && let Some(rows) = self.catalog_table(&TableName::try_from(name)?)?
        {
            return rows.aliased(alias);
        }
        let args = self.arguments(args, &Scope::of(&[]))?;
        args.iter().try_for_each(|arg| grouping::refuse_calls(&arg.expr, "functions in FROM"))?;
        let is_lateral = args.iter().any(|arg| subquery::reads_outside(&arg.expr));
        let mut rows = match function.as_str() {
            "unnest" => self.elements(args, with_ordinality)?,
            "generate_series" if !with_ordinality && !is_lateral => self.streamed_series(args)?,
            name if returns_set(name) => {
                let array = self.set_as_array(name, args)?;
                self.elements(vec![array], with_ordinality)?
            }
            name => self.single_value(name, args, with_ordinality)?,
        };
        // A function with one column gives it the name of the table, unless it has a name of its own.
        let values = rows.columns.len() - usize::from(with_ordinality);
        let name = match alias {
            _ if function.contains("_array_elements") => "value".into(),
            Some(alias) if values == 1 => Name::from(&alias.name).text,
            _ => function.clone(),
        };
        rows.columns[..values].iter_mut().for_each(|column| column.name = name.clone());
        let mut rows = rows.labelled(None, &function).aliased(alias)?;
        if let [only] = rows.columns.as_mut_slice() {
            only.is_whole_row = true;
        }
        Ok(rows)
    }

    fn single_value(&mut self, function: &str, args: Vec<Typed>, with_ordinality: bool) -> Result<Relation> {
        let value = self.function(function, args).map_err(|error| names::suggest(error, function, FUNCTIONS))?;
        let mut outputs = vec![Output::new(function, value)];
        if with_ordinality {
            outputs.push(Output::new("ordinality", Typed::literal(ScalarValue::Int64(Some(1)))));
        }
        self.select_outputs(plan::one_row(), outputs)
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
            let places = self.series_array(vec![Typed::literal(ScalarValue::Int64(Some(1))), longest])?;
            outputs.push(Output::new("ordinality", places));
        }
        let Relation { plan, mut columns } = self.select_outputs(plan::one_row(), outputs)?;
        for column in &mut columns {
            column.data_type = element_type(&column.value())?;
        }
        Ok(Relation { plan: unnest(plan, columns.iter().map(|column| column.id.clone()).collect())?, columns })
    }

    /// A series with constant bounds is made batch by batch, so it may be of any length.
    fn streamed_series(&mut self, mut args: Vec<Typed>) -> Result<Relation> {
        let data_type = self.series_type(&mut args)?;
        let computed_as = args[0].data_type.clone();
        let mut literals = Vec::new();
        for arg in args {
            let value = self.constant(arg)?;
            literals.push(lit(match value.data_type() {
                DataType::Int64 if value.is_null() => ScalarValue::Null,
                DataType::Timestamp(..) => value.cast_to(&SERIES_TIMESTAMP)?,
                _ => value,
            }));
        }
        let call = TableFunctionArgs::new(&literals, &self.environment.engine.state);
        let rows = self.scan("series", functions_table::generate_series().create_table_provider_with_args(call)?)?;
        let value = Typed::new(cast(rows.columns[0].expr(), computed_as.clone()), computed_as);
        let value = self.semantics.convert(value, &data_type)?;
        self.select_outputs(rows.plan, vec![Output::new("series", value)])
    }
}
