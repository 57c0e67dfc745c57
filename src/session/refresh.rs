//! What surrounds a statement that refreshes: its dataflows' turns, and further tries after a failure.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use datafusion::common::ScalarValue;
use itertools::Itertools;
use lakewire_catalog::{Dataflow, Id};
use parking_lot::Mutex;
use tokio::sync::{Mutex as Turn, OwnedMutexGuard};

use super::cancel::Interrupt;
use super::{Outcome, Session};
use crate::dataflow::{self, Attempt};
use crate::error::{Error, Result};
use crate::sql::{self, Statement};

const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// One statement at a time refreshes a dataflow.
#[derive(Default)]
pub struct Turns(Mutex<HashMap<Id, Weak<Turn<()>>>>);

impl Turns {
    /// In the order of their ids, so that no two statements wait for each other.
    async fn take(&self, dataflows: &[Arc<Dataflow>]) -> Vec<OwnedMutexGuard<()>> {
        let mut held = Vec::new();
        for id in dataflows.iter().map(|dataflow| dataflow.id).sorted() {
            held.push(self.of(id).lock_owned().await);
        }
        held
    }

    fn of(&self, dataflow: Id) -> Arc<Turn<()>> {
        let mut turns = self.0.lock();
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(&dataflow).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(dataflow, Arc::downgrade(&turn));
        turn
    }
}

impl Session {
    /// Runs a REFRESH or a CREATE DATAFLOW. Only a refresh that is a transaction by itself can be tried again.
    pub(super) async fn refresh(
        &mut self,
        statement: &Statement,
        parameters: &[ScalarValue],
        last: bool,
        trigger: &'static str,
    ) -> Result<Outcome> {
        let interrupt = self.canceller.watch(self.settings.statement_timeout());
        let dataflows = self.refreshed(statement);
        let retries = match (statement, dataflows.first()) {
            (Statement::Refresh(_), Some(first)) if last && self.block.is_none() => {
                sql::parse_dataflow(first)?.policy.retries
            }
            _ => 0,
        };
        let mut tries = 0;
        loop {
            let attempt = Attempt::new(if tries == 0 { trigger } else { "retry" }, tries == retries);
            let turns = wait(&interrupt, self.warehouse.turns.take(&dataflows)).await?;
            let error = match self.transact(statement, parameters, last, &interrupt, Some(&attempt)).await {
                Err(error) if attempt.has_failed() && !attempt.is_last => error,
                outcome => return outcome,
            };
            self.fail();
            drop(turns);
            let pause = LONGEST_PAUSE.min(Duration::from_secs(1 << tries.min(16)));
            tries += 1;
            self.warn(Error::new(error.code().clone(), format!("{error}; retry {tries} of {retries} in {pause:?}")));
            wait(&interrupt, tokio::time::sleep(pause)).await?;
        }
    }

    /// A name that finds nothing is for the statement itself to report.
    fn refreshed(&self, statement: &Statement) -> Vec<Arc<Dataflow>> {
        let named = match statement {
            Statement::Refresh(refresh) => refresh.clone(),
            Statement::CreateDataflow(create) => sql::Refresh {
                name: create.name.clone(),
                materialized_view: create.materialized_view,
                ..sql::Refresh::routine("")
            },
            _ => return Vec::new(),
        };
        dataflow::refreshed(self.current_transaction().catalog(), &self.settings.search_path(), &named)
            .unwrap_or_default()
    }
}

async fn wait<T>(interrupt: &Interrupt, event: impl Future<Output = T>) -> Result<T> {
    interrupt.token.run_until_cancelled(event).await.ok_or_else(|| interrupt.explain(Error::canceled()))
}
