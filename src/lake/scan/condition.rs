//! One condition of a filter, evaluated on only the columns that it reads and the rows that are still wanted.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, NullArray, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::cast::as_boolean_array;
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, LikeExpr, Literal};
use datafusion::physical_expr::utils::collect_columns;
use itertools::Itertools;
use memchr::memmem::Finder;

use super::mask::Mask;
use super::packed::Packed;
use super::whole::number;

/// A column of whole numbers, and the least and greatest that pass.
pub(super) struct Between {
    pub column: usize,
    pub low: i128,
    pub high: i128,
}

impl Between {
    pub fn of(expr: &Arc<dyn PhysicalExpr>, schema: &Schema) -> Option<Self> {
        let binary = expr.downcast_ref::<BinaryExpr>()?;
        let column = binary.left().downcast_ref::<Column>()?.index();
        let bound = binary.right().downcast_ref::<Literal>()?.value();
        let bound = number(bound).filter(|_| bound.data_type() == *schema.field(column).data_type())?;
        let (low, high) = match binary.op() {
            Operator::Eq => (bound, bound),
            Operator::Lt => (i128::MIN, bound.checked_sub(1)?),
            Operator::LtEq => (i128::MIN, bound),
            Operator::Gt => (bound.checked_add(1)?, i128::MAX),
            Operator::GtEq => (bound, i128::MAX),
            _ => return None,
        };
        Some(Self { column, low, high })
    }
}

pub(super) struct Condition {
    expr: Arc<dyn PhysicalExpr>,
    pieces: Option<Pieces>,
    columns: Vec<usize>,
    /// The scan's columns, of which those that are not read have no values.
    schema: SchemaRef,
}

impl Condition {
    pub fn new(expr: &Arc<dyn PhysicalExpr>, schema: &Schema) -> Self {
        let columns: Vec<usize> = collect_columns(expr).iter().map(Column::index).unique().collect();
        let fields = schema.fields().iter().enumerate().map(|(position, field)| match columns.contains(&position) {
            true => field.clone(),
            false => Arc::new(Field::new(field.name(), DataType::Null, true)),
        });
        let schema = Arc::new(Schema::new(fields.collect_vec()));
        Self { expr: expr.clone(), pieces: Pieces::of(expr), columns, schema }
    }

    /// Evaluates each distinct value once, if the column is packed that way. Tells whether it did.
    ///
    /// A failure does not count, since it may come from a value that no wanted row has.
    pub fn apply_to_dictionary(&self, columns: &[Packed], mask: &mut Mask) -> bool {
        let [position] = self.columns[..] else { return false };
        let Some((entries, codes)) = columns[position].dictionary() else { return false };
        let passes = self.evaluate(entries.len(), |_| Ok(entries.clone()));
        passes.map(|passes| mask.keep_codes(codes, &passes)).is_ok()
    }

    /// Those of `rows`, or of all `count` rows, that pass.
    pub fn select(&self, columns: &[Packed], rows: Option<&UInt32Array>, count: usize) -> Result<Vec<u32>> {
        let passes = self.evaluate(count, |position| Ok(columns[position].unpack(rows)?))?;
        let mut kept = Vec::with_capacity(passes.count_set_bits());
        match rows {
            Some(rows) => kept.extend(passes.set_indices().map(|place| rows.value(place))),
            None => kept.extend(passes.set_indices_u32()),
        }
        Ok(kept)
    }

    fn evaluate(&self, rows: usize, values: impl Fn(usize) -> Result<ArrayRef>) -> Result<BooleanBuffer> {
        let column = |position: usize| match self.columns.contains(&position) {
            true => values(position),
            false => Ok(Arc::new(NullArray::new(rows)) as ArrayRef),
        };
        let columns: Vec<ArrayRef> = (0..self.schema.fields().len()).map(column).collect::<Result<_>>()?;
        if let Some(pieces) = &self.pieces
            && let Some(text) = columns[pieces.column].as_string_view_opt()
        {
            let passes = |row: usize| text.is_valid(row) && pieces.matches(text.value(row)) != pieces.negated;
            return Ok(BooleanBuffer::collect_bool(rows, passes));
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?;
        let answers = self.expr.evaluate(&batch)?.into_array(rows)?;
        let answers = as_boolean_array(&answers)?;
        Ok(answers.nulls().map_or_else(|| answers.values().clone(), |known| answers.values() & known.inner()))
    }
}

/// A LIKE whose only wildcards are two or more `%`. Arrow would compile most of these to a regex for every batch.
struct Pieces {
    column: usize,
    negated: bool,
    start: String,
    middle: Vec<Finder<'static>>,
    end: String,
}

impl Pieces {
    fn of(expr: &Arc<dyn PhysicalExpr>) -> Option<Self> {
        let like = expr.downcast_ref::<LikeExpr>().filter(|like| !like.case_insensitive())?;
        let pattern = like.pattern().downcast_ref::<Literal>()?.value().try_as_str()??;
        let (start, rest) = pattern.split_once('%').filter(|_| !pattern.contains(['_', '\\']))?;
        let (middle, end) = rest.rsplit_once('%')?;
        Some(Self {
            column: like.expr().downcast_ref::<Column>()?.index(),
            negated: like.negated(),
            start: start.to_owned(),
            middle: middle.split('%').map(|piece| Finder::new(piece).into_owned()).collect(),
            end: end.to_owned(),
        })
    }

    fn matches(&self, text: &str) -> bool {
        let mut rest = text.as_bytes();
        if !(self.start.is_empty() && self.end.is_empty()) {
            let inner =
                rest.strip_prefix(self.start.as_bytes()).and_then(|rest| rest.strip_suffix(self.end.as_bytes()));
            let Some(inner) = inner else { return false };
            rest = inner;
        }
        self.middle
            .iter()
            .try_fold(rest, |rest, piece| Some(&rest[piece.find(rest)? + piece.needle().len()..]))
            .is_some()
    }
}
