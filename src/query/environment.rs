//! Everything around one statement that planning and running it depend on, except the transaction.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use futures::FutureExt;
use lakewire_catalog::Catalog;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::semantics::Typed;
use super::{Client, Engine, Semantics, SystemFunction};
use crate::error::{Error, Result, SqlState};
use crate::lake::Transaction;
use crate::source::{Arrivals, Call, Guess, Had, Inference, Source};
use crate::sql::TableName;

/// The protocol counts parameters in 16 bits.
const MAX_PARAMETERS: usize = u16::MAX as usize;

#[derive(Clone)]
pub struct Environment {
    pub engine: Arc<Engine>,
    pub system: Arc<dyn SystemTables>,
    pub client: Arc<dyn Client>,
    pub search_path: Arc<[String]>,
    pub semantics: Arc<Semantics>,
    pub parameters: Arc<Parameters>,
    pub inference: Inference,
    /// The files whose types this statement has taken from a sample.
    pub guesses: Arc<Mutex<Vec<Guess>>>,
    pub cancel: CancellationToken,
    pub notify: Arc<dyn Fn(String) + Send + Sync>,
}

/// Tables and functions that describe the warehouse itself.
#[async_trait]
pub trait SystemTables: Send + Sync {
    /// A table of `sys`.
    async fn rows(&self, name: &TableName, transaction: &Transaction) -> Result<Option<RecordBatch>>;

    /// A table of `pg_catalog` or `information_schema`, unless the search path finds one of the user's first.
    fn table(
        &self,
        name: &TableName,
        environment: &Environment,
        transaction: &Transaction,
    ) -> Result<Option<SystemScan>>;

    fn function(
        &self,
        name: &str,
        args: &[DataType],
        environment: &Environment,
        transaction: &Transaction,
    ) -> Option<SystemFunction>;
}

/// A system table's schema, and its rows.
pub type SystemScan = (&'static str, Arc<dyn TableProvider>);

impl Environment {
    /// Runs `work` until it ends or the statement is canceled.
    pub async fn cancelable<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.cancel.run_until_cancelled(work).await.unwrap_or_else(|| Err(Error::canceled()))
    }

    /// Asks for another plan if the error may come from types that were only guessed.
    pub fn doubt(&self, error: Error) -> Error {
        let is_about_types = ["22", "42"].iter().any(|class| error.code().code().starts_with(class));
        let guesses = std::mem::take(&mut *self.guesses.lock());
        if !is_about_types || guesses.is_empty() {
            return error;
        }
        guesses.into_iter().for_each(Guess::give_up);
        error.replan()
    }

    pub(super) fn open(&self, catalog: &Catalog, call: Call) -> Result<Source> {
        let source = self.wait(self.engine.sources.open(&self.engine.lake, catalog, call, self.inference))?;
        Ok(self.heed(source))
    }

    pub(super) fn open_new_files(&self, catalog: &Catalog, call: Call, taken: &Had) -> Result<(Source, Arrivals)> {
        let opening = self.engine.sources.open_new_files(&self.engine.lake, catalog, call, self.inference, taken);
        self.wait(opening).map(|(source, arrivals)| (self.heed(source), arrivals))
    }

    fn heed(&self, mut source: Source) -> Source {
        self.guesses.lock().extend(source.guess.take());
        source.notices.drain(..).for_each(|notice| (self.notify)(notice));
        source
    }

    /// Whether parameters are only stand-ins, with a type and no value.
    pub(super) fn is_describing(&self) -> bool {
        matches!(*self.parameters, Parameters::Unbound(_))
    }

    /// Lets the binder, which is synchronous, wait for I/O. Most look-ups are ready at once and cost no thread.
    pub fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = pin!(tokio::task::unconstrained(self.cancelable(work)));
        (&mut work)
            .now_or_never()
            .unwrap_or_else(|| tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(work)))
    }
}

/// What `$1` and `$name` stand for.
pub enum Parameters {
    Values(Vec<ScalarValue>),
    Named(HashMap<String, ScalarValue>),
    /// The statement is only being described: each slot learns its type from where the parameter is used.
    Unbound(Mutex<Vec<Arc<OnceLock<DataType>>>>),
}

impl Parameters {
    pub fn unbound(declared: &[Option<DataType>]) -> Self {
        let slot = |declared: &Option<DataType>| Arc::new(declared.clone().map_or_else(OnceLock::new, OnceLock::from));
        Self::Unbound(Mutex::new(declared.iter().map(slot).collect()))
    }

    /// The types that describing found. A parameter that nothing constrains is text.
    pub fn inferred_types(&self) -> Vec<DataType> {
        let Self::Unbound(slots) = self else { return Vec::new() };
        slots.lock().iter().map(|slot| slot.get().cloned().unwrap_or(crate::types::TEXT)).collect()
    }

    pub(super) fn get(&self, placeholder: &str) -> Result<Typed> {
        let name = placeholder.trim_start_matches('$');
        let index = name.parse::<usize>().ok().filter(|n| (1..=MAX_PARAMETERS).contains(n)).map(|n| n - 1);
        let value = match (self, index) {
            (Self::Named(values), _) => values.get(name).or_else(|| values.get(&name.to_lowercase())).cloned(),
            (Self::Values(values), Some(index)) => values.get(index).cloned(),
            (Self::Unbound(slots), Some(index)) => {
                let mut slots = slots.lock();
                let count = slots.len().max(index + 1);
                slots.resize_with(count, Arc::default);
                match slots[index].get() {
                    Some(data_type) => Some(ScalarValue::try_from(data_type)?),
                    None => return Ok(Typed::parameter(slots[index].clone())),
                }
            }
            _ => None,
        };
        value
            .map(Typed::literal)
            .ok_or_else(|| Error::new(SqlState::UNDEFINED_PARAMETER, format!("there is no parameter {placeholder}")))
    }
}
