//! A call on its way to becoming an expression: its arguments are checked and coerced, then it is given a body.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, ReturnFieldArgs, ScalarUDF};
use itertools::Itertools;

use super::arguments::Arguments;
use super::cast::is_implicit;
use super::udf::Function;
use super::{Semantics, Typed};
use crate::error::{Error, Result, SqlState};
use crate::types;

/// Functions by name. Names that share an entry are separated by spaces.
pub type Table = &'static [(&'static str, fn(Call<'_>) -> Result<Typed>)];

pub struct Call<'a> {
    pub semantics: &'a Semantics,
    pub name: &'a str,
    pub args: Vec<Typed>,
    /// The arguments as written, for the error that says that no such function exists.
    written: Vec<String>,
}

impl Semantics {
    pub(super) fn call<'a>(&'a self, name: &'a str, args: Vec<Typed>) -> Call<'a> {
        Call { semantics: self, name, written: args.iter().map(Typed::type_name).collect(), args }
    }
}

impl Call<'_> {
    /// Coerces the arguments to these types, as far as PostgreSQL does so unasked.
    pub fn taking(self, parameters: &[DataType]) -> Result<Self> {
        let fits = |(arg, to): (&Typed, &DataType)| arg.is_untyped() || is_implicit(&arg.data_type, to);
        if self.args.len() != parameters.len() || !self.args.iter().zip(parameters).all(fits) {
            return Err(self.undefined());
        }
        self.converting(parameters.iter())
    }

    /// Casts each argument to the type in its place.
    pub fn converting<'t>(mut self, parameters: impl Iterator<Item = &'t DataType>) -> Result<Self> {
        let semantics = self.semantics;
        self.args = self.args.into_iter().zip(parameters).map(|(arg, to)| semantics.convert(arg, to)).try_collect()?;
        Ok(self)
    }

    /// Supplies the argument at this position if the call stops just short of it.
    pub fn or_default(mut self, position: usize, value: impl Into<ScalarValue>) -> Self {
        if self.args.len() == position {
            self.args.push(Typed::literal(value.into()));
        }
        self
    }

    pub fn arg(&self, position: usize) -> Result<&Typed> {
        self.args.get(position).ok_or_else(|| self.undefined())
    }

    pub fn type_of(&self, position: usize) -> Result<DataType> {
        Ok(self.arg(position)?.data_type.clone())
    }

    pub fn exactly<const N: usize>(&self) -> Result<[Typed; N]> {
        self.args.clone().try_into().map_err(|_| self.undefined())
    }

    /// An argument that has to be known while planning.
    pub fn constant(&self, position: usize, what: &str) -> Result<&ScalarValue> {
        let refuse = || Error::unsupported(format_args!("{} with {what} that is not a constant", self.name));
        self.arg(position)?.constant().ok_or_else(refuse)
    }

    pub fn returning(
        self,
        returns: DataType,
        body: impl Fn(&Arguments) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<Typed> {
        Ok(Function::new(self.name, returns, self.semantics.zone, body).call(self.args))
    }

    /// Hands the call to one of DataFusion's functions. The arguments must already have the types that it takes.
    pub fn engine(self, function: Arc<ScalarUDF>) -> Result<Typed> {
        let fields = self.args.iter().map(|arg| Arc::new(Field::new("", arg.data_type.clone(), true))).collect_vec();
        let constants = self.args.iter().map(Typed::constant).collect_vec();
        let result =
            function.return_field_from_args(ReturnFieldArgs { arg_fields: &fields, scalar_arguments: &constants })?;
        let actual = result.data_type();
        Ok(Typed::from_engine(function.call(self.into_exprs()), actual, types::canonical(actual)))
    }

    pub fn into_exprs(self) -> Vec<Expr> {
        self.args.into_iter().map(|arg| arg.settle().expr).collect()
    }

    pub fn undefined(&self) -> Error {
        let name = self.name;
        let is_function = name.starts_with(|c: char| c.is_alphanumeric() || c == '_');
        let (kind, message) = match self.written.as_slice() {
            [left, right] if !is_function => ("operator", format!("operator does not exist: {left} {name} {right}")),
            [value] if !is_function => ("operator", format!("operator does not exist: {name} {value}")),
            args => ("function", format!("function {name}({}) does not exist", args.join(", "))),
        };
        Error::new(SqlState::UNDEFINED_FUNCTION, message).hint(format!(
            "No {kind} matches the given name and argument types. You might need to add explicit type casts."
        ))
    }
}
