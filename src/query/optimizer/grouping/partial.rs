//! One partition's share of a grouping. Its result is merged with the others', so it may give a group more than once.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::take_arrays;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use super::dense::DenseKeys;
use super::repeats::{self, Repeats};

/// After a batch whose keys were too varied, this many go straight to the hash table.
const REST_BATCHES: u32 = 32;
/// Grouping is left to the final step if, after this many rows, nearly each is a group.
const TRIAL_ROWS: usize = 100_000;
const MAX_GROUPS_PER_ROW: f64 = 0.8;

pub struct Partial {
    aggregate: AggregateExec,
    groups: Groups,
    memory: MemoryReservation,
    batch_rows: usize,
    rest: u32,
    passes_through: bool,
}

struct Groups {
    /// Holds the keys in place of `keys`, until they no longer suit it.
    dense: Option<DenseKeys>,
    keys: Box<dyn GroupValues>,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    rows: usize,
}

impl Groups {
    fn new(aggregate: &AggregateExec) -> Result<Self> {
        let schema = aggregate.group_expr().group_schema(&aggregate.input().schema())?;
        let accumulators = aggregate.aggr_expr().iter().map(|call| call.create_groups_accumulator());
        let accumulators = accumulators.collect::<Result<_>>()?;
        Ok(Self { dense: None, keys: new_group_values(schema, &GroupOrdering::None)?, accumulators, rows: 0 })
    }

    fn count(&self) -> usize {
        self.dense.as_ref().map_or(self.keys.len(), DenseKeys::count)
    }

    fn bytes(&self) -> usize {
        let accumulators = self.accumulators.iter().map(|accumulator| accumulator.size());
        self.dense.as_ref().map_or(0, DenseKeys::bytes) + self.keys.size() + accumulators.sum::<usize>()
    }
}

impl Partial {
    pub fn new(aggregate: AggregateExec, context: &TaskContext) -> Result<Self> {
        let memory = MemoryConsumer::new("grouping").with_can_spill(true).register(context.memory_pool());
        let (mut groups, batch_rows) = (Groups::new(&aggregate)?, context.session_config().batch_size());
        if aggregate.group_expr().expr().len() == 1 {
            let data_type = aggregate.schema().field(0).data_type().clone();
            groups.dense = DenseKeys::supports(&data_type).then(|| DenseKeys::new(data_type));
        }
        Ok(Self { aggregate, groups, memory, batch_rows, rest: 0, passes_through: false })
    }

    /// Gives whatever is ready to be passed on.
    pub fn add(&mut self, batch: &RecordBatch) -> Result<Vec<RecordBatch>> {
        let evaluate = |expr: &Arc<dyn PhysicalExpr>| expr.evaluate(batch)?.into_array(batch.num_rows());
        let keys = self.aggregate.group_expr().expr().iter().map(|(key, _)| evaluate(key));
        let mut columns = keys.collect::<Result<Vec<_>>>()?;
        let places = if self.passes_through { None } else { Some(self.places(&columns)?) };
        let count = self.groups.count();

        let calls = self.aggregate.aggr_expr().iter().zip(self.aggregate.filter_expr());
        for ((call, filter), accumulator) in calls.zip(&mut self.groups.accumulators) {
            let filter = filter.as_ref().map(evaluate).transpose()?;
            let filter = filter.as_ref().and_then(|filter| filter.as_boolean_opt());
            let arguments = call.expressions().iter().map(evaluate).collect::<Result<Vec<_>>>()?;
            match &places {
                Some(places) => accumulator.update_batch(&arguments, places, filter, count)?,
                None => columns.extend(accumulator.convert_to_state(&arguments, filter)?),
            }
        }
        if self.passes_through {
            return Ok(vec![RecordBatch::try_new(self.aggregate.schema(), columns)?]);
        }
        self.groups.rows += batch.num_rows();
        let (rows, bytes) = (self.groups.rows, self.groups.bytes());
        self.passes_through = rows >= TRIAL_ROWS && count as f64 > rows as f64 * MAX_GROUPS_PER_ROW;
        if self.passes_through || self.memory.try_resize(bytes).is_err() { self.flush() } else { Ok(Vec::new()) }
    }

    /// Gives all groups so far, and forgets them.
    pub fn flush(&mut self) -> Result<Vec<RecordBatch>> {
        let mut groups = std::mem::replace(&mut self.groups, Groups::new(&self.aggregate)?);
        self.memory.free();
        if groups.count() == 0 {
            return Ok(Vec::new());
        }
        let mut columns = match groups.dense {
            Some(dense) => vec![dense.into_keys()?],
            None => groups.keys.emit(EmitTo::All)?,
        };
        for accumulator in &mut groups.accumulators {
            columns.extend(accumulator.state(EmitTo::All)?);
        }
        let all = RecordBatch::try_new(self.aggregate.schema(), columns)?;
        let starts = (0..all.num_rows()).step_by(self.batch_rows);
        Ok(starts.map(|start| all.slice(start, self.batch_rows.min(all.num_rows() - start))).collect())
    }

    /// The group of each row.
    fn places(&mut self, keys: &[ArrayRef]) -> Result<Vec<usize>> {
        if let Some(dense) = &mut self.groups.dense
            && let Some(places) = dense.places(&keys[0])?
        {
            return Ok(places);
        }
        let mut groups = Vec::new();
        if let Some(dense) = self.groups.dense.take() {
            // Groups are numbered as they first appear, so each keeps its number.
            self.groups.keys.intern(&[dense.into_keys()?], &mut groups)?;
        }
        self.rest = self.rest.saturating_sub(1);
        if self.rest == 0 {
            if let Some(Repeats { firsts, places }) = repeats::find(keys) {
                self.groups.keys.intern(&take_arrays(keys, &UInt32Array::from(firsts), None)?, &mut groups)?;
                return Ok(places.into_iter().map(|place| groups[usize::from(place)]).collect());
            }
            self.rest = REST_BATCHES;
        }
        self.groups.keys.intern(keys, &mut groups)?;
        Ok(groups)
    }
}
