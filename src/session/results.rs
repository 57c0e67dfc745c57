//! The result cache: the rows of small results, for as long as nothing that they came from has changed.
//!
//! Nothing is ever invalidated. Each use compares the entry with the asking transaction's own catalog, which holds all
//! names and rights, and with its own snapshot of each table.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use futures::{StreamExt, TryStreamExt, stream};
use lakewire_catalog::{Catalog, Id};
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use sqlparser::ast;

use super::{Batches, Rows, Tag};
use crate::error::Error;
use crate::lake::Transaction;
use crate::query::{Environment, Parameters, Reads, without_unused_text};

/// It gets one part in this many of the memory limit.
pub const MEMORY_SHARE: usize = 32;
const MAX_ROWS: usize = 50_000;
const MAX_BATCHES: usize = 256;
/// For what an entry holds besides its rows, and for each character of its query.
const ENTRY_BYTES: usize = 4 << 10;
const SYNTAX_BYTES: usize = 64;

pub struct Results(Cache<u64, Arc<Entry>, Weight>);

/// All that a query's rows depend on, besides the warehouse.
pub struct Question<'a> {
    query: &'a ast::Query,
    context: Context,
    hash: u64,
}

#[derive(PartialEq, Hash)]
struct Context {
    parameters: Vec<ScalarValue>,
    role: String,
    zone: String,
    search_path: Arc<[String]>,
}

struct Entry {
    query: ast::Query,
    context: Context,
    catalog: Catalog,
    tables: Vec<(Id, String)>,
    schema: SchemaRef,
    rows: Option<RecordBatch>,
    bytes: usize,
}

#[derive(Clone)]
struct Weight;

impl Weighter<u64, Arc<Entry>> for Weight {
    fn weight(&self, _: &u64, entry: &Arc<Entry>) -> u64 {
        entry.bytes as u64
    }
}

impl<'a> Question<'a> {
    pub fn new(query: &'a ast::Query, environment: &Environment) -> Option<Self> {
        let Parameters::Values(parameters) = &*environment.parameters else { return None };
        let context = Context {
            parameters: parameters.clone(),
            role: environment.semantics.user.clone(),
            zone: environment.semantics.zone.to_string(),
            search_path: environment.search_path.clone(),
        };
        let hash = std::hash::BuildHasher::hash_one(&foldhash::quality::FixedState::default(), (query, &context));
        Some(Self { query, context, hash })
    }
}

impl Results {
    pub fn new(bytes: usize) -> Self {
        Self(Cache::with_weighter(1024, bytes as u64, Weight))
    }

    pub async fn find(&self, question: &Question<'_>, transaction: &Transaction) -> Option<Rows> {
        let entry = self.0.get(&question.hash)?;
        if !entry.catalog.is_same_as(transaction.catalog())
            || entry.context != question.context
            || entry.query != *question.query
        {
            return None;
        }
        for (table, fingerprint) in &entry.tables {
            if transaction.snapshot(*table).await.ok()?.fingerprint() != *fingerprint {
                return None;
            }
        }
        let batches = stream::iter(entry.rows.clone().map(Ok)).boxed();
        Some(Rows { schema: entry.schema.clone(), batches, tag: Tag::Counted("SELECT") })
    }

    /// The same rows, which are kept once the last has passed.
    pub fn keeping(self: &Arc<Self>, question: Question<'_>, reads: Reads, catalog: &Catalog, rows: Rows) -> Rows {
        if reads.volatile || reads.has_sources {
            return rows;
        }
        let entry = Entry {
            query: question.query.clone(),
            context: question.context,
            catalog: catalog.clone(),
            tables: reads.fingerprints.into_iter().filter_map(|(table, state)| Some((table?, state))).collect(),
            schema: rows.schema.clone(),
            rows: None,
            bytes: ENTRY_BYTES,
        };
        let keeper = Keeper { results: self.clone(), hash: question.hash, entry, batches: Vec::new(), rows: 0 };
        let batches: Batches =
            stream::try_unfold((rows.batches, Some(keeper)), |(mut batches, mut keeper)| async move {
                let Some(batch) = batches.try_next().await? else {
                    keeper.and_then(Keeper::finish);
                    return Ok::<_, Error>(None);
                };
                keeper.take_if(|keeper| !keeper.takes(&batch));
                Ok(Some((batch, (batches, keeper))))
            })
            .boxed();
        Rows { batches, ..rows }
    }
}

struct Keeper {
    results: Arc<Results>,
    hash: u64,
    entry: Entry,
    batches: Vec<RecordBatch>,
    rows: usize,
}

impl Keeper {
    fn takes(&mut self, batch: &RecordBatch) -> bool {
        self.rows += batch.num_rows();
        self.batches.push(batch.clone());
        self.rows <= MAX_ROWS && self.batches.len() <= MAX_BATCHES
    }

    fn finish(mut self) -> Option<()> {
        if let Some(first) = self.batches.first() {
            let rows = without_unused_text(concat_batches(&first.schema(), &self.batches).ok()?).ok()?;
            self.entry.bytes += rows.get_array_memory_size();
            self.entry.rows = Some(rows);
        }
        let parameters: usize = self.entry.context.parameters.iter().map(ScalarValue::size).sum();
        self.entry.bytes += parameters + SYNTAX_BYTES * self.entry.query.to_string().len();
        self.results.0.insert(self.hash, Arc::new(self.entry));
        Some(())
    }
}
