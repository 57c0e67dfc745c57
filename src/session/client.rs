//! The session as SQL functions see it.
//!
//! A statement's rows are computed while the session is free to do other things, so `set_config` cannot reach into
//! it. It changes the statement's own copy of the settings, and leaves a request that the session takes up next.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Session;
use super::roster::Roster;
use super::settings::Settings;
use crate::error::Result;
use crate::query::{Activity, Client};

pub type Requests = Arc<Mutex<Vec<Request>>>;

pub struct Request {
    name: String,
    value: String,
    local: bool,
}

struct StatementClient {
    pid: i32,
    roster: Arc<Roster>,
    settings: Mutex<Settings>,
    requests: Requests,
    cursors: Vec<String>,
}

impl Session {
    pub(super) fn client(&self) -> Arc<dyn Client> {
        Arc::new(StatementClient {
            pid: self.enrolment.pid,
            roster: self.warehouse.roster.clone(),
            settings: Mutex::new(self.settings.clone()),
            requests: self.requests.clone(),
            cursors: self.cursors.names(),
        })
    }

    pub(super) fn apply_requests(&mut self) -> Result<()> {
        let requests = std::mem::take(&mut *self.requests.lock());
        for Request { name, value, local } in requests {
            self.change_settings(local, |settings| settings.set_text(&name, &value))?;
        }
        Ok(())
    }
}

impl Client for StatementClient {
    fn pid(&self) -> i32 {
        self.pid
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        self.settings.lock().all().into_iter().map(|(name, value)| (name, value.to_owned())).collect()
    }

    fn set(&self, name: &str, value: &str, local: bool) -> Result<()> {
        self.settings.lock().set_text(name, value)?;
        let request = Request { name: name.to_lowercase(), value: value.to_owned(), local };
        let mut requests = self.requests.lock();
        // A call for each of a million rows must not leave a million requests.
        requests.retain(|earlier| earlier.name != request.name || earlier.local != local);
        requests.push(request);
        Ok(())
    }

    fn cursors(&self) -> Vec<String> {
        self.cursors.clone()
    }

    fn activity(&self) -> Vec<Activity> {
        self.roster.activity()
    }

    fn cancel(&self, pid: i32, terminate: bool) -> bool {
        self.roster.cancel(pid, terminate)
    }
}
