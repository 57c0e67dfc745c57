//! The server's open sessions: what each is doing, and the means to stop it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use lakewire_catalog::Id;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::transaction::Block;
use super::{Canceller, Session, Status};
use crate::query::Activity;
use crate::sql;

/// How much of a statement's text is shown, as in PostgreSQL.
const QUERY_BYTES: usize = 1024;

/// By what the protocol calls their process id.
#[derive(Default)]
pub struct Roster(Mutex<BTreeMap<i32, Entry>>);

struct Entry {
    secret: i32,
    canceller: Canceller,
    hangup: CancellationToken,
    activity: Activity,
}

/// Who a new session is for.
pub struct Identity {
    pub user: String,
    /// `None` for this process itself.
    pub address: Option<SocketAddr>,
    /// The settings that the client asked for.
    pub parameters: Vec<(String, String)>,
}

/// One session's entry, which goes when this is dropped.
pub struct Enrolment {
    pub pid: i32,
    secret: i32,
    roster: Arc<Roster>,
}

impl Roster {
    pub fn enrol(
        self: &Arc<Self>,
        identity: &Identity,
        role: Id,
        canceller: Canceller,
        hangup: CancellationToken,
    ) -> Enrolment {
        let mut entries = self.0.lock();
        let pid = loop {
            let pid = rand::random_range(1..=i32::MAX);
            if !entries.contains_key(&pid) {
                break pid;
            }
        };
        let activity = Activity {
            pid,
            role,
            user: identity.user.clone(),
            application_name: String::new(),
            client_address: identity.address,
            backend_start: Utc::now(),
            transaction_start: None,
            query_start: None,
            state: "idle",
            query: String::new(),
        };
        let secret: i32 = rand::random();
        entries.insert(pid, Entry { secret, canceller, hangup, activity });
        Enrolment { pid, secret, roster: self.clone() }
    }

    pub fn activity(&self) -> Vec<Activity> {
        self.0.lock().values().map(|entry| entry.activity.clone()).collect()
    }

    /// Returns whether there is such a session.
    pub fn cancel(&self, pid: i32, terminate: bool) -> bool {
        let entries = self.0.lock();
        let Some(entry) = entries.get(&pid) else { return false };
        if terminate {
            entry.hangup.cancel();
        }
        entry.canceller.cancel();
        true
    }

    /// For a sender who has not logged in. As in PostgreSQL, it never learns whether the secret was right.
    pub fn cancel_by_secret(&self, pid: i32, secret: Option<i32>) {
        if let Some(entry) = self.0.lock().get(&pid)
            && secret == Some(entry.secret)
        {
            entry.canceller.cancel();
        }
    }
}

impl Drop for Enrolment {
    fn drop(&mut self) {
        self.roster.0.lock().remove(&self.pid);
    }
}

impl Session {
    /// The process id and the secret with which the client can cancel its statements.
    pub fn cancel_key(&self) -> (i32, i32) {
        (self.enrolment.pid, self.enrolment.secret)
    }

    /// Shows other sessions that this one is running `query`.
    pub fn show_active(&self, query: &str) {
        let (now, query) = (Utc::now(), sql::without_secrets(&query[..query.floor_char_boundary(QUERY_BYTES)]));
        self.recorder.start(query.clone(), now.timestamp_micros());
        self.show_activity(|activity| {
            activity.state = "active";
            activity.query = query;
            activity.query_start = Some(now);
            activity.transaction_start.get_or_insert(now);
        });
    }

    /// Shows other sessions that this one is waiting for its client.
    pub fn show_idle(&self) {
        self.recorder.finish();
        self.show_activity(|activity| {
            activity.state = match self.status() {
                Status::Idle => "idle",
                Status::InTransaction => "idle in transaction",
                Status::Failed => "idle in transaction (aborted)",
            };
        });
    }

    fn show_activity(&self, change: impl FnOnce(&mut Activity)) {
        if let Some(Entry { activity, .. }) = self.enrolment.roster.0.lock().get_mut(&self.enrolment.pid) {
            self.settings.application_name().clone_into(&mut activity.application_name);
            activity.transaction_start =
                self.block.as_ref().map(Block::started_at_us).and_then(DateTime::from_timestamp_micros);
            change(activity);
        }
    }
}
