//! What the system catalogs need of functions: a way to call their own, and a list of ours.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int32Array, ListArray, StructArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::DataType::{Boolean, Float64, Int32, Int64, Struct};
use arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::Column;
use datafusion::logical_expr::{AggregateUDF, Expr};

use super::arrays::{item_type, lists};
use super::call::{Call, Table};
use super::udf::Function;
use super::{Semantics, Typed, aggregates, functions};
use crate::error::Result;
use crate::types::{JSON, JSONB, OID, TEXT, TIMESTAMP, list_of};

/// A function that looks into the catalog or the session.
pub struct SystemFunction {
    pub parameters: Vec<DataType>,
    pub returns: DataType,
    pub has_effects: bool,
    pub body: Box<SystemBody>,
}

/// Takes the arguments, each with one value or with one for each row, and the number of rows.
type SystemBody = dyn Fn(&[ArrayRef], usize) -> Result<ArrayRef> + Send + Sync;

/// The rows of functions that return a set, as arrays.
pub const FUNCTIONS: Table = &[
    ("_pg_expandarray_list", numbered_elements),
    // Partitions are folders of one table, so no table is another's partition.
    ("pg_partition_ancestors_list", |c| {
        let [_] = c.exactly()?;
        c.semantics.convert(Typed::string("{}"), &list_of(OID))
    }),
];

impl Semantics {
    pub fn system_function(&self, name: &str, function: SystemFunction, mut args: Vec<Typed>) -> Result<Typed> {
        let SystemFunction { parameters, returns, has_effects, body } = function;
        // A sum of sizes is a numeric.
        for (arg, to) in args.iter_mut().zip(&parameters) {
            if *to == Int64 && matches!(arg.data_type, DataType::Decimal128(_, 0)) {
                *arg = self.convert(arg.clone(), to)?;
            }
        }
        let args = self.call(name, args).taking(&parameters)?.args;
        let function = Function::new(name, returns, self.zone, move |a| body(&a.arrays, a.rows));
        Ok(if has_effects { function.volatile().call(args) } else { function.call(args) })
    }

    /// Each function with one list of parameters that it takes, and its result. A function's forms are code and not
    /// data, so this tries the usual ones.
    pub fn signatures(&self) -> Vec<(&'static str, Vec<DataType>, DataType)> {
        let singles = [TEXT, Float64, Int32, Boolean, TIMESTAMP, list_of(TEXT), JSONB, JSON].map(|only| vec![only]);
        let pairs = [TEXT, Float64, Int32, TIMESTAMP, list_of(TEXT)]
            .into_iter()
            .flat_map(|first| [TEXT, Int32, Float64, TIMESTAMP].map(|second| vec![first.clone(), second]));
        let others = [vec![TEXT; 3], vec![TEXT, TEXT, Int32], vec![Int32; 3], Vec::new()];
        let forms: Vec<Vec<DataType>> = singles.into_iter().chain(pairs).chain(others).collect();
        let argument = |of: &DataType| Typed::new(Expr::Column(Column::new_unqualified("value")), of.clone());
        let build = |function: Arc<AggregateUDF>, args: Vec<Expr>| function.call(args);
        let first_form = |name: &'static str| {
            forms.iter().find_map(|form| {
                let args = form.iter().map(argument).collect();
                let call = if Self::is_aggregate(name) {
                    self.aggregate(name, args, &build)
                } else {
                    self.function(name, args)
                };
                Some((name, form.clone(), call.ok()?.data_type))
            })
        };
        // A name that ends in `_list` is only the inside of a function that returns a set.
        let names = functions::names().filter(|name| !name.ends_with("_list"));
        names.chain(aggregates::names()).filter_map(first_form).collect()
    }
}

/// Each element `x` with its place `n`, from 1.
fn numbered_elements(call: Call) -> Result<Typed> {
    let item = item_type(&call, 0)?;
    let fields = Fields::from(vec![Field::new("x", item.clone(), true), Field::new("n", Int32, true)]);
    call.taking(&[list_of(item)])?.returning(list_of(Struct(fields.clone())), move |a| {
        let (values, items) = lists(a, 0);
        let picks = UInt32Array::from_iter_values((0..a.rows).flat_map(&items).map(|item| item as u32));
        let places = Int32Array::from_iter_values((0..a.rows).flat_map(|row| 1..=items(row).len() as i32));
        let columns: Vec<ArrayRef> = vec![take(values.as_ref(), &picks, None)?, Arc::new(places)];
        let elements = StructArray::try_new(fields.clone(), columns, None)?;
        let offsets = OffsetBuffer::<i32>::from_lengths((0..a.rows).map(|row| items(row).len()));
        let element = Arc::new(Field::new_list_field(elements.data_type().clone(), true));
        Ok(Arc::new(ListArray::try_new(element, offsets, Arc::new(elements), a.nulls_of(0))?))
    })
}
