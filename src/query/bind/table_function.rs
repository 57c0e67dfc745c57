//! Functions in FROM: the file readers, those that return a set, and any other as one row.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::catalog::TableFunctionArgs;
use datafusion::common::ScalarValue;
use datafusion::functions_table;
use datafusion::logical_expr::{cast, lit};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, TableFactor};

use super::scope::{Output, Relation, Scope};
use super::select_list::{parts, unnest};
use super::set_function::{SERIES_TIMESTAMP, element_type, follows_calendar, returns_set};
use super::{Binder, Feed, grouping, subquery};
use crate::error::{Error, Result, SqlState};
use crate::query::semantics::Typed;
use crate::query::{names, plan};
use crate::source::{Call, Choice, Sources};
use crate::sql::{Name, TableName};

/// What a misspelt name is likely to mean here, besides a reader.
const FUNCTIONS: [&str; 3] = ["generate_series", "preview", "unnest"];

impl Binder<'_> {
    pub(super) fn table_function(
        &mut self,
        name: &ast::ObjectName,
        args: &[FunctionArg],
        with_ordinality: bool,
        alias: Option<&ast::TableAlias>,
    ) -> Result<Relation> {
        let function = parts(name).pop().map(|name| name.text).unwrap_or_default();
        if Sources::FUNCTIONS.contains(&function.as_str()) {
            if with_ordinality {
                return Err(Error::unsupported("WITH ORDINALITY on a file").hint("Use row_number => true."));
            }
            let call = self.reader_call(function, args)?;
            return self.reader(call, alias);
        }
        if function == "preview" && !with_ordinality {
            return self.preview(args, alias);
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
        let known = Sources::FUNCTIONS.into_iter().chain(FUNCTIONS);
        let value = self.function(function, args).map_err(|error| names::suggest(error, function, known))?;
        let mut outputs = vec![Output::new(function, value)];
        if with_ordinality {
            outputs.push(Output::new("ordinality", Typed::literal(ScalarValue::Int64(Some(1)))));
        }
        self.select_outputs(plan::one_row(), outputs)
    }

    fn reader_call(&mut self, function: String, args: &[FunctionArg]) -> Result<Call> {
        self.rights().require_external(&format!("use {function}"))?;
        let invalid = |message: &str| Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("{function} {message}"));
        let mut rest = args.iter();
        let mut text = |what: &str, place: &str| {
            let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(value))) = rest.next() else {
                return Err(invalid(&format!("needs {what} as its {place} argument")));
            };
            match self.evaluate(value, None)? {
                ScalarValue::Utf8View(Some(text)) => Ok(text),
                _ => Err(invalid(&format!("needs {what} that is text, and known when the statement is prepared"))),
            }
        };
        let (path, query) = match function.as_str() {
            "read_postgres" => (text("a connection's name", "first")?, Some(text("a table or query", "second")?)),
            _ => (text("a path", "first")?, None),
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
        Ok(Call::new(function, path, query, options, self.semantics.zone))
    }

    fn reader(&mut self, call: Call, alias: Option<&ast::TableAlias>) -> Result<Relation> {
        let (function, node) = (call.function.clone(), call.node());
        let source = if call.wants_new_files_only()? {
            let taken = self.taken.as_ref().filter(|_| self.views.is_empty()).ok_or_else(|| {
                Error::unsupported("new_files_only outside a dataflow's step")
                    .detail("Only a dataflow remembers which files it has read.")
            })?;
            let (source, arrivals) = self.environment.open_new_files(self.transaction.catalog(), call, taken)?;
            self.reads.arrivals.push(arrivals);
            source
        } else {
            let source = self.environment.open(self.transaction.catalog(), call)?;
            self.reads.fingerprints.insert((None, source.fingerprint.clone()));
            self.reads.folder |= source.parts.is_some();
            source
        };
        self.reads.volatile |= source.volatile;
        self.reads.has_sources = true;
        let rows = self.renamed(Relation::of(source.plan))?;
        self.note_input(&rows, Some(node), source.parts.map_or(Feed::Whole(source.fingerprint), Feed::Folder));
        rows.labelled(None, &function).aliased(alias)
    }

    /// The FROM clause of a SELECT. A reader that stands alone there opens only the files that WHERE leaves.
    pub(super) fn tables_of(&mut self, select: &ast::Select) -> Result<Relation> {
        if let ([from], Some(condition)) = (select.from.as_slice(), &select.selection)
            && let TableFactor::Table {
                name,
                alias,
                args: Some(args),
                with_hints,
                version: None,
                with_ordinality: false,
                sample: None,
                ..
            } = &from.relation
            && from.joins.is_empty()
            && with_hints.is_empty()
            && alias.as_ref().is_none_or(|alias| alias.columns.is_empty())
            && let Some(function) = parts(name).pop()
            && Sources::FUNCTIONS.contains(&function.text.as_str())
        {
            let mut call = self.reader_call(function.text, &args.args)?;
            if call.wants_new_files_only()? {
                return self.reader(call, alias.as_ref());
            }
            let listing = Sources::list(&self.environment.engine.lake, self.transaction.catalog(), &mut call);
            let mut folder = self.environment.wait(listing)?;
            if let Some(folder) = &mut folder
                && let Some(paths) = folder.paths()
            {
                // If the condition is at fault, that shows when it is applied to the rows.
                folder.choice = self.choose_files(&paths, &call.function, alias.as_ref(), condition).ok().flatten();
            }
            call.folder = folder;
            return self.reader(call, alias.as_ref());
        }
        self.tables_in_from(&select.from)
    }

    /// Applies to `paths`, which has a row for each file, the parts of a condition that need nothing more.
    fn choose_files(
        &mut self,
        paths: &RecordBatch,
        function: &str,
        alias: Option<&ast::TableAlias>,
        condition: &ast::Expr,
    ) -> Result<Option<Choice>> {
        let places: ArrayRef = Arc::new(Int64Array::from_iter_values(0..paths.num_rows() as i64));
        let names = paths.schema_ref().fields().iter().map(|field| field.name().as_str());
        // No folder has this name.
        let table = [("/", places)].into_iter().chain(names.zip(paths.columns().iter().cloned()));
        let files = self.scan("files", plan::in_memory(RecordBatch::try_from_iter(table)?)?)?;
        let files = self.renamed(files)?.labelled(None, function).aliased(alias)?;
        let place = &files.columns[0];

        let mut tests = Vec::new();
        for part in conjuncts(condition).into_iter().filter(|part| is_self_contained(part)) {
            if let Ok(test) = self.condition(part, &Scope::of(&files.columns), "WHERE")
                && !test.is_volatile()
                && !test.column_refs().contains(&place.id)
                && !subquery::reads_outside(&test)
            {
                tests.push(test);
            }
        }
        let read =
            files.columns.iter().filter(|column| tests.iter().any(|test| test.column_refs().contains(&column.id)));
        let columns: Vec<String> = read.map(|column| column.name.clone()).collect();
        if columns.is_empty() {
            return Ok(None);
        }
        let passing = self.first_column(&plan::filter(files.plan, tests)?)?;
        let mut files: Vec<usize> =
            passing.into_iter().filter_map(|place| usize::try_from(i64::try_from(place).ok()?).ok()).collect();
        files.sort_unstable();
        Ok(Some(Choice { files, columns }))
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
        if follows_calendar(&args) {
            return self.elements(vec![self.semantics.calendar_series(args)], false);
        }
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
        self.note_input(&rows, None, Feed::Whole(format!("{literals:?}")));
        let value = Typed::new(cast(rows.columns[0].expr(), computed_as.clone()), computed_as);
        let value = self.semantics.convert(value, &data_type)?;
        self.select_outputs(rows.plan, vec![Output::new("series", value)])
    }
}

/// The conditions that must all hold.
fn conjuncts(condition: &ast::Expr) -> Vec<&ast::Expr> {
    let (mut pending, mut found) = (vec![condition], Vec::new());
    while let Some(expr) = pending.pop() {
        match expr {
            ast::Expr::BinaryOp { left, op: ast::BinaryOperator::And, right } => {
                pending.extend([right.as_ref(), left.as_ref()]);
            }
            ast::Expr::Nested(inner) => pending.push(inner.as_ref()),
            other => found.push(other),
        }
    }
    found
}

/// Whether it has no subquery, and no `$1`: a prepared statement's columns must not change with its parameters.
fn is_self_contained(condition: &ast::Expr) -> bool {
    struct Finder;

    impl ast::Visitor for Finder {
        type Break = ();

        fn pre_visit_query(&mut self, _: &ast::Query) -> ControlFlow<()> {
            ControlFlow::Break(())
        }

        fn pre_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<()> {
            match expr {
                ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(name), .. })
                    if name.trim_start_matches('$').parse::<usize>().is_ok() =>
                {
                    ControlFlow::Break(())
                }
                _ => ControlFlow::Continue(()),
            }
        }
    }

    ast::Visit::visit(condition, &mut Finder).is_continue()
}
