//! Orders rows along a Z-order curve, so that rows that are close in several columns share row groups.
//!
//! A value counts by its rank in a sample of its column, which gives every type and distribution equal weight.
//! The sort spills to disk.

use std::slice;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, UInt64Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::row::{OwnedRow, RowConverter, SortField};
use datafusion::error::Result as EngineResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{StreamExt, TryStreamExt};

use crate::error::{Error, Result};
use crate::lake::file::FileSet;
use crate::lake::scan::{RowGroup, Scan, live_rows};

/// The resolution of a rank, and so the size of a sample.
const RANK_BITS: usize = 12;
const KEY_BITS: usize = 64;
const KEY: &str = "_lakewire_zorder";

/// The rows of `files`, partition by partition, along the curve through `columns`.
pub(super) async fn cluster(
    files: FileSet,
    columns: &[usize],
    context: Arc<TaskContext>,
) -> Result<SendableRecordBatchStream> {
    if columns.len() > KEY_BITS {
        return Err(Error::unsupported(format!("ZORDER BY more than {KEY_BITS} columns")));
    }
    let axes = sample(files.clone(), columns).await?.into();
    let partition_columns = files.layout.partition_columns.clone();
    let scan = Scan::all_columns(files);
    let groups = scan.select(None, None).await?.groups;

    let unkeyed = scan.schema.clone();
    let width = unkeyed.fields().len();
    let mut fields = unkeyed.fields().to_vec();
    fields.push(Arc::new(Field::new(KEY, DataType::UInt64, false)));
    let schema = Arc::new(Schema::new(fields));
    let ascending = |index| PhysicalSortExpr::new_default(Arc::new(Column::new(schema.field(index).name(), index)));
    let order = LexOrdering::new(partition_columns.into_iter().chain([width]).map(ascending));
    let order = order.ok_or_else(|| Error::internal("there is nothing to sort by"))?;

    let keyed: Arc<dyn PartitionStream> = Arc::new(KeyedRows { scan, groups, axes, schema: schema.clone() });
    let input = StreamingTableExec::try_new(schema, vec![keyed], None, Vec::<LexOrdering>::new(), false, None)?;
    let sorted = SortExec::new(order, Arc::new(input)).execute(0, context)?;
    let kept: Vec<_> = (0..width).collect();
    let rows = sorted.map(move |batch| -> EngineResult<RecordBatch> { Ok(batch?.project(&kept)?) });
    Ok(Box::pin(RecordBatchStreamAdapter::new(unkeyed, rows)))
}

/// One column of the curve.
#[derive(Debug)]
struct Axis {
    column: usize,
    converter: RowConverter,
    /// In ascending order.
    sample: Vec<OwnedRow>,
}

async fn sample(files: FileSet, columns: &[usize]) -> Result<Vec<Axis>> {
    let scan = Scan::new(files, columns.to_vec());
    let mut axes = Vec::new();
    for (position, &column) in columns.iter().enumerate() {
        let converter = RowConverter::new(vec![SortField::new(scan.schema.field(position).data_type().clone())])?;
        axes.push(Axis { column, converter, sample: Vec::new() });
    }
    let groups = scan.select(None, None).await?.groups;
    let stride = (live_rows(&groups) >> RANK_BITS) as usize + 1;
    let (mut batches, mut seen) = (scan.read(groups), 0usize);
    while let Some(batch) = batches.try_next().await? {
        let first = seen.next_multiple_of(stride) - seen;
        seen += batch.num_rows();
        let rows = UInt32Array::from_iter_values((first..batch.num_rows()).step_by(stride).map(|row| row as u32));
        for (axis, values) in axes.iter_mut().zip(take_record_batch(&batch, &rows)?.columns()) {
            let values = axis.converter.convert_columns(slice::from_ref(values))?;
            axis.sample.extend(values.iter().map(|value| value.owned()));
        }
    }
    for axis in &mut axes {
        axis.sample.sort_unstable();
    }
    Ok(axes)
}

/// Interleaves the bits of each row's ranks, highest first.
fn curve_keys(axes: &[Axis], batch: &RecordBatch) -> EngineResult<ArrayRef> {
    let bits = RANK_BITS.min(KEY_BITS / axes.len());
    let mut keys = vec![0u64; batch.num_rows()];
    for (lane, axis) in axes.iter().rev().enumerate() {
        let values = axis.converter.convert_columns(slice::from_ref(batch.column(axis.column)))?;
        for (key, value) in keys.iter_mut().zip(values.iter()) {
            let below = axis.sample.partition_point(|sample| sample.row() < value);
            let rank = ((below << bits) / (axis.sample.len() + 1)) as u64;
            for bit in 0..bits {
                *key |= ((rank >> bit) & 1) << (bit * axes.len() + lane);
            }
        }
    }
    Ok(Arc::new(UInt64Array::from(keys)))
}

/// The table's rows, with their place on the curve as a last column.
#[derive(Debug)]
struct KeyedRows {
    scan: Arc<Scan>,
    groups: Vec<RowGroup>,
    axes: Arc<[Axis]>,
    schema: SchemaRef,
}

impl PartitionStream for KeyedRows {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (axes, schema) = (self.axes.clone(), self.schema.clone());
        let keyed = self.scan.read(self.groups.clone()).map(move |batch| -> EngineResult<RecordBatch> {
            let batch = batch?;
            let mut columns = batch.columns().to_vec();
            columns.push(curve_keys(&axes, &batch)?);
            Ok(RecordBatch::try_new(schema.clone(), columns)?)
        });
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), keyed))
    }
}
