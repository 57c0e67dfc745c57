//! Refreshes dataflows when they are due. Each has a task, which refreshes it through a session like any client's.
//!
//! Nothing is kept here: the catalog has the schedules and the history has their last runs, so a restart loses nothing.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;
use lakewire_catalog::{Dataflow, Id};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::{Identity, Session, Warehouse};
use crate::dataflow;
use crate::error::Result;
use crate::query::Parameters;
use crate::source::Inference;
use crate::sql::{self, Schedule, Statement};
use crate::tables::Tables;

/// How soon a change to a schedule or a source is seen.
const TICK: Duration = Duration::from_millis(500);
/// Looking for updates takes no more than one part in this many of the time, unless they would then wait too long.
const LOOKING_SHARE: u32 = 30;
const LONGEST_LOOK_AWAY: Duration = Duration::from_secs(60);
/// Sources that never come to rest are read after this long.
const LONGEST_UNREST: Duration = Duration::from_secs(10);

impl Warehouse {
    pub fn start_schedules(self: &Arc<Self>) {
        let warehouse = self.clone();
        self.schedules.spawn(async move {
            let mut tasks: HashMap<Id, JoinHandle<()>> = HashMap::new();
            loop {
                tasks.retain(|_, task| !task.is_finished());
                let catalog = warehouse.engine.lake.catalog();
                for id in catalog.dataflows().filter(|dataflow| is_scheduled(dataflow)).map(|dataflow| dataflow.id) {
                    tasks
                        .entry(id)
                        .or_insert_with(|| warehouse.schedules.spawn(Follower::new(&warehouse, id).follow()));
                }
                if warehouse.closing.run_until_cancelled(tokio::time::sleep(TICK)).await.is_none() {
                    return;
                }
            }
        });
    }
}

fn is_scheduled(dataflow: &Dataflow) -> bool {
    dataflow.schedule.is_some() && !dataflow.suspended
}

struct Follower {
    warehouse: Arc<Warehouse>,
    id: Id,
    last_us: Option<i64>,
    /// The state of the sources at the last look, and since when they have differed from what was loaded.
    seen: Option<(Vec<String>, Instant)>,
    /// The state that last set off a refresh. If that failed, it would fail again.
    tried: Vec<String>,
}

impl Follower {
    fn new(warehouse: &Arc<Warehouse>, id: Id) -> Self {
        let last_us = warehouse.store().last_scheduled_us(id).ok().flatten();
        Self { warehouse: warehouse.clone(), id, last_us, seen: None, tried: Vec::new() }
    }

    async fn follow(mut self) {
        loop {
            let saved = self.warehouse.engine.lake.catalog().dataflow_by_id(self.id).cloned();
            let Some(dataflow) = saved.filter(|dataflow| is_scheduled(dataflow)) else { return };
            let pause = self.tend(&dataflow).await.unwrap_or_else(|error| {
                tracing::warn!(dataflow = dataflow.name, %error, "could not follow a schedule");
                LONGEST_LOOK_AWAY
            });
            if self.warehouse.closing.run_until_cancelled(tokio::time::sleep(pause)).await.is_none() {
                return;
            }
        }
    }

    /// Refreshes the dataflow if it is due. Gives the time until it may be.
    async fn tend(&mut self, dataflow: &Dataflow) -> Result<Duration> {
        let schedule = sql::parse_schedule(dataflow.schedule.as_deref().unwrap_or_default())?;
        if matches!(schedule, Schedule::OnUpdate) {
            return self.look(dataflow).await;
        }
        let (due_us, now_us) = (schedule.next(dataflow.scheduled_at_us, self.last_us), Utc::now().timestamp_micros());
        match due_us.map(|due_us| u64::try_from(due_us - now_us)) {
            None => Ok(TICK),
            Some(Ok(left @ 1..)) => Ok(TICK.min(Duration::from_micros(left))),
            Some(_) => {
                self.last_us = Some(now_us);
                self.refresh(dataflow, "schedule").await.map(|()| Duration::ZERO)
            }
        }
    }

    /// A change counts once two looks agree on it, so that a file is not read while it is being written.
    async fn look(&mut self, dataflow: &Dataflow) -> Result<Duration> {
        let (started, session) = (Instant::now(), self.connect(dataflow)?);
        let updates = session.updates(dataflow, self.warehouse.closing.child_token()).await;
        drop(session);
        // A source that cannot be read sets off one refresh, which reports that.
        let state = updates.unwrap_or_else(|error| vec![error.to_string()]);
        let pause = (started.elapsed() * LOOKING_SHARE).clamp(TICK, LONGEST_LOOK_AWAY);
        match self.seen.take() {
            _ if state.is_empty() => self.tried.clear(),
            _ if state == self.tried => {}
            Some((seen, since)) if seen == state || since.elapsed() > LONGEST_UNREST => {
                self.tried = state;
                self.refresh(dataflow, "update").await?;
            }
            earlier => {
                self.seen = Some((state, earlier.map_or(started, |(_, since)| since)));
                return Ok(TICK);
            }
        }
        Ok(pause)
    }

    fn connect(&self, dataflow: &Dataflow) -> Result<Session> {
        let parameters = vec![("application_name".into(), "lakewire scheduler".into())];
        let user = self.warehouse.engine.lake.catalog().role_name(dataflow.access.owner);
        Ok(self.warehouse.connect(&Identity { user, address: None, parameters }, CancellationToken::new())?.0)
    }

    /// A failure is in the history, and stops no schedule.
    async fn refresh(&self, dataflow: &Dataflow, trigger: &'static str) -> Result<()> {
        let mut session = self.connect(dataflow)?;
        session.show_active(&format!("REFRESH DATAFLOW {}", sql::quote(&dataflow.name)));
        let (statement, canceller) = (Statement::Refresh(sql::Refresh::routine(&dataflow.name)), session.canceller());
        let mut refreshing = Box::pin(session.refresh(&statement, &[], true, trigger));
        let outcome = tokio::select! {
            biased;
            outcome = &mut refreshing => outcome,
            () = self.warehouse.closing.cancelled() => {
                canceller.cancel();
                refreshing.await
            }
        };
        if let Err(error) = outcome {
            tracing::warn!(dataflow = dataflow.name, %error, "a scheduled refresh failed");
        }
        Ok(())
    }
}

impl Session {
    /// A digest for each step whose sources have changed since it was loaded.
    async fn updates(&self, dataflow: &Dataflow, cancel: CancellationToken) -> Result<Vec<String>> {
        let mut transaction = self.current_transaction();
        self.act_in(&mut transaction)?;
        let environment =
            self.environment(&transaction, Arc::new(Parameters::Values(Vec::new())), Inference::Sample, cancel);
        let tables = Tables { environment: &environment, transaction: &mut transaction };
        Ok(dataflow::explain(&tables, &sql::Refresh::routine(&dataflow.name), false).await?.updates)
    }
}
