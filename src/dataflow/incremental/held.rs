//! Changed rows in memory, where those that came and went again cancel out.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch, not};
use arrow::datatypes::{Field, Int64Type, Schema};
use arrow::row::RowConverter;
use datafusion::common::Column;
use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use hashbrown::HashMap;

use super::{Pass, obstacle};
use crate::dataflow::plans;
use crate::error::Result;
use crate::query::{Target, plan};
use crate::types;

/// How many columns narrow down the search for a table's rows.
const SEARCH_COLUMNS: usize = 3;

pub struct Held {
    pub rows: RecordBatch,
    ids: Vec<Column>,
}

impl Held {
    pub fn count(&self) -> u64 {
        self.rows.num_rows() as u64
    }

    pub fn plan(&self) -> Result<LogicalPlan> {
        plan::renamed(plan::scan("changes".into(), plan::in_memory(self.rows.clone())?)?, &self.ids)
    }

    pub fn unless_empty(&self) -> Result<Option<LogicalPlan>> {
        (self.count() > 0).then(|| self.plan()).transpose()
    }

    /// The values of its last column, which holds row ids.
    pub fn row_ids(&self) -> &[i64] {
        self.rows.column(self.rows.num_columns() - 1).as_primitive::<Int64Type>().values()
    }

    /// The `rows` whose `keys` are those that one of these rows starts with.
    pub fn matches_in(&self, rows: LogicalPlan, keys: &[Column]) -> Result<LogicalPlan> {
        plans::among(rows, keys, self.plan()?, |place| self.rows.column(place).null_count() > 0)
    }

    fn filtered(&self, kept: &BooleanArray) -> Result<Self> {
        Ok(Self { rows: filter_record_batch(&self.rows, kept)?, ids: self.ids.clone() })
    }
}

/// Rows with how often each is there.
struct Bag {
    converter: RowConverter,
    counts: HashMap<Box<[u8]>, usize>,
}

impl Bag {
    fn of(columns: &[ArrayRef]) -> Result<Self> {
        let (converter, mut counts) = (plans::converter(columns)?, HashMap::new());
        for row in &converter.convert_columns(columns)? {
            *counts.entry(row.data().into()).or_default() += 1;
        }
        Ok(Self { converter, counts })
    }

    /// Tells which of the rows were there to be taken.
    fn take(&mut self, columns: &[ArrayRef]) -> Result<BooleanArray> {
        let rows = self.converter.convert_columns(columns)?;
        let take = |count: &mut usize| count.checked_sub(1).map(|left| *count = left);
        Ok(rows.iter().map(|row| self.counts.get_mut(row.data()).and_then(take).is_some()).collect::<Vec<_>>().into())
    }
}

impl Pass<'_, '_> {
    pub(super) async fn hold(&self, rows: &LogicalPlan) -> Result<Held> {
        let (engine, ids) = (&self.tables.environment.engine, plans::ids(rows));
        let fields = plans::fresh_columns(ids.len()).into_iter().zip(rows.schema().fields());
        let fields = fields.map(|(name, field)| Field::new(name.name, field.data_type().clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let (mut stream, mut batches) = (engine.stream(engine.compile(rows).await?)?, Vec::new());
        while let Some(batch) = stream.try_next().await? {
            // Once for the rows, and once for their copy as bytes.
            let grown = self.memory.try_grow(2 * batch.get_array_memory_size());
            grown.map_err(|_| obstacle("its changed rows do not fit in memory"))?;
            batches.push(RecordBatch::try_new(schema.clone(), batch.columns().to_vec())?);
        }
        Ok(Held { rows: concat_batches(&schema, &batches)?, ids })
    }

    /// Both, less the rows that they have in common.
    pub(super) async fn net(&self, added: &LogicalPlan, removed: &LogicalPlan) -> Result<(Held, Held)> {
        let (added, removed) = (self.hold(added).await?, self.hold(removed).await?);
        let mut gone = Bag::of(removed.rows.columns())?;
        let came_back = gone.take(added.rows.columns())?;
        Ok((added.filtered(&not(&came_back)?)?, removed.filtered(&gone.take(removed.rows.columns())?)?))
    }

    /// For each of the `wanted` rows, the id of another such row of the table.
    pub(super) async fn locate(&self, table: &Target, wanted: &Held) -> Result<Vec<i64>> {
        let columns = wanted.rows.columns();
        let narrows = |&place: &usize| {
            let data_type = columns[place].data_type();
            columns[place].null_count() == 0 && (data_type.is_integer() || *data_type == types::TEXT)
        };
        let places: Vec<usize> = (0..columns.len()).filter(narrows).take(SEARCH_COLUMNS).collect();
        let stored = plans::with_row_ids(table)?;
        let (all, values) = (plans::ids(&stored), plans::pick(wanted.plan()?, places.iter().copied())?);
        let keys: Vec<Column> = places.iter().map(|&place| all[place].clone()).collect();
        let candidates = plans::among(stored, &keys, values, |_| false)?;

        let engine = &self.tables.environment.engine;
        let (mut batches, mut sought, mut ids) =
            (engine.stream(engine.compile(&candidates).await?)?, Bag::of(columns)?, Vec::new());
        while let Some(batch) = batches.try_next().await? {
            let found = sought.take(&batch.columns()[..columns.len()])?;
            let row_ids = batch.column(columns.len()).as_primitive::<Int64Type>();
            ids.extend(found.values().set_indices().map(|row| row_ids.value(row)));
        }
        if ids.len() < wanted.rows.num_rows() {
            return Err(obstacle("its table lacks a row that it gave before"));
        }
        Ok(ids)
    }
}
