//! Filters batches while their columns are still packed, and unpacks only the rows that are left.
//!
//! The cheapest tests go first: ranges and dictionaries, then the keys of joins, then the other conditions in their
//! order. A condition sees no row that an earlier one has dropped, so it raises no error that a plain filter would not.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::split_conjunction;

use super::condition::{Between, Condition};
use super::key_filter::KeyFilter;
use super::mask::Mask;
use super::packed::Packed;

/// A filter that the query does not need pays for itself if at most this share of rows passes.
const WORTHWHILE_KEYS: f64 = 0.7;
const WORTHWHILE_DYNAMIC: f64 = 0.35;
/// How many batches a filter that did not pay sits out before it is tried again.
const REST_BATCHES: u32 = 24;

/// A batch as it is stored, and which of its rows are not deleted.
pub(super) struct Stored {
    pub columns: Vec<Packed>,
    pub rows: usize,
    pub live: Mask,
    pub live_rows: usize,
}

/// What a scan is to leave out. Columns are numbered as it reads them.
#[derive(Clone, Debug, Default)]
pub(super) struct Filters {
    /// The one filter that no operator above repeats.
    pub predicate: Option<Arc<dyn PhysicalExpr>>,
    pub keys: Vec<JoinKeys>,
    pub dynamic: Vec<Arc<dyn PhysicalExpr>>,
}

impl Filters {
    pub fn is_empty(&self) -> bool {
        self.predicate.is_none() && self.keys.is_empty() && self.dynamic.is_empty()
    }
}

#[derive(Clone, Debug)]
pub struct JoinKeys {
    pub column: usize,
    pub filter: Arc<KeyFilter>,
    /// Whether the rows that share a key must all stay or all go, as they must below an aggregate.
    pub whole_groups: bool,
}

pub(super) struct Sieve {
    ranges: Vec<Between>,
    conditions: Vec<Condition>,
    keys: Vec<(JoinKeys, Record)>,
    dynamic: Vec<(Condition, Record)>,
    outputs: Vec<usize>,
    schema: SchemaRef,
}

impl Sieve {
    /// `read` describes the columns that come in, and `schema` those of them that go out, at `outputs`.
    pub fn new(filters: &Filters, read: &SchemaRef, outputs: Vec<usize>, schema: SchemaRef) -> Self {
        let (mut ranges, mut conditions) = (Vec::<Between>::new(), Vec::new());
        for expr in filters.predicate.iter().flat_map(split_conjunction) {
            let Some(range) = Between::of(expr, read) else {
                conditions.push(Condition::new(expr, read));
                continue;
            };
            match ranges.iter_mut().find(|other| other.column == range.column) {
                Some(other) => (other.low, other.high) = (other.low.max(range.low), other.high.min(range.high)),
                None => ranges.push(range),
            }
        }
        let keys = filters.keys.iter().map(|keys| (keys.clone(), Record::default())).collect();
        let dynamic = filters.dynamic.iter().map(|expr| (Condition::new(expr, read), Record::default())).collect();
        Self { ranges, conditions, keys, dynamic, outputs, schema }
    }

    /// Drops only deleted rows.
    pub fn open(schema: &SchemaRef) -> Self {
        Self::new(&Filters::default(), schema, (0..schema.fields().len()).collect(), schema.clone())
    }

    /// `None` if no row is left.
    pub fn apply(&mut self, Stored { columns, rows, live: mut mask, .. }: Stored) -> Result<Option<RecordBatch>> {
        for Between { column, low, high } in &self.ranges {
            mask.keep_between(&columns[*column], *low, *high);
        }
        let is_pending = |test: &&Condition| !mask.is_clear() && !test.apply_to_dictionary(&columns, &mut mask);
        let pending: Vec<&Condition> = self.conditions.iter().filter(is_pending).collect();
        let mut left = Left { rows: mask.into_rows().map(UInt32Array::from), all: rows };

        self.keys.sort_by(|a, b| a.1.share.total_cmp(&b.1.share));
        for (JoinKeys { column, filter, whole_groups }, record) in &mut self.keys {
            if left.count() > 0
                && (*whole_groups || record.is_due())
                && let Some(keys) = filter.keys(*whole_groups)
                && let Some(kept) = keys.select(&columns[*column], left.rows.as_ref().map(|rows| &rows.values()[..]))
            {
                record.note(kept.len(), left.count(), WORTHWHILE_KEYS);
                left.keep(kept);
            }
        }
        for condition in pending {
            if left.count() > 0 {
                left.keep(condition.select(&columns, left.rows.as_ref(), left.count())?);
            }
        }
        for (condition, record) in &mut self.dynamic {
            if left.count() > 0 && record.is_due() {
                // A failure is not the query's: a join key may be undefined on a row that a filter above will remove.
                let kept = condition.select(&columns, left.rows.as_ref(), left.count()).ok();
                record.note(kept.as_ref().map_or(left.count(), Vec::len), left.count(), WORTHWHILE_DYNAMIC);
                kept.into_iter().for_each(|kept| left.keep(kept));
            }
        }
        if left.count() == 0 {
            return Ok(None);
        }
        let outputs = self.outputs.iter().map(|position| columns[*position].unpack(left.rows.as_ref()));
        let outputs = outputs.collect::<Result<Vec<_>, _>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(left.count()));
        Ok(Some(RecordBatch::try_new_with_options(self.schema.clone(), outputs, &options)?))
    }
}

/// The rows of a batch that have passed so far.
struct Left {
    /// `None` for all.
    rows: Option<UInt32Array>,
    all: usize,
}

impl Left {
    fn count(&self) -> usize {
        self.rows.as_ref().map_or(self.all, UInt32Array::len)
    }

    fn keep(&mut self, rows: Vec<u32>) {
        if rows.len() < self.count() {
            self.rows = Some(rows.into());
        }
    }
}

/// How an optional filter has fared.
#[derive(Default)]
struct Record {
    share: f64,
    rest: u32,
}

impl Record {
    fn is_due(&mut self) -> bool {
        self.rest = self.rest.saturating_sub(1);
        self.rest == 0
    }

    fn note(&mut self, passed: usize, offered: usize, worthwhile: f64) {
        self.share = passed as f64 / offered as f64;
        self.rest = if self.share > worthwhile { REST_BATCHES } else { 0 };
    }
}
