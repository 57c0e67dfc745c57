//! Who may log in, and how fast a password can be guessed. The SQL port and the console share both.
//!
//! Answers for one role to one address take turns, and each failure holds up the next answer, right or wrong. So
//! neither parallel attempts nor hanging up early tells a guesser anything sooner.

use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use lakewire_catalog::{ADMIN, Role, Secret};
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use tokio::time::{Instant, sleep_until};

use super::Warehouse;
use crate::error::{Error, Result, SqlState};

/// It doubles with each failure in a row.
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(3);
/// An attempt that would wait longer for its turn is refused, whatever its password.
const LONGEST_QUEUE: Duration = Duration::from_secs(10);
const REMEMBERED: usize = 16_384;

pub struct Failures {
    /// By a hash of the address and the role's name, which may be of any length.
    streaks: Cache<u64, Arc<Mutex<Streak>>>,
    hasher: RandomState,
}

struct Streak {
    delay: Duration,
    next_turn: Instant,
}

impl Default for Failures {
    fn default() -> Self {
        Self { streaks: Cache::new(REMEMBERED), hasher: RandomState::new() }
    }
}

impl Streak {
    /// When to answer, unless too many are waiting.
    fn take_turn(&mut self, now: Instant, is_right: bool) -> Option<Instant> {
        if self.next_turn > now + LONGEST_QUEUE {
            return None;
        }
        self.delay = if is_right { Duration::ZERO } else { (self.delay * 2).clamp(FIRST_DELAY, LONGEST_DELAY) };
        self.next_turn = self.next_turn.max(now) + self.delay;
        Some(self.next_turn)
    }
}

impl Warehouse {
    /// `None` for a role that does not exist, may not log in, or has no password.
    pub fn password_verifier(&self, role: &str) -> Option<String> {
        let role = self.engine.lake.catalog().role(role).filter(|role| role.login)?.clone();
        role.verifier.as_ref().map(|verifier| verifier.0.clone())
    }

    pub async fn set_admin_verifier(&self, verifier: Secret) -> Result<()> {
        let mut transaction = self.engine.lake.begin(&Default::default());
        let admin = transaction.catalog().role_by_id(ADMIN).ok_or_else(|| Error::internal("there is no admin"))?;
        let admin = Role { verifier: Some(verifier), ..Role::clone(admin) };
        transaction.put(admin);
        transaction.commit().await.map(drop)
    }

    /// Every check of a password ends here, before its client learns anything. Only a right one gives a `proof`.
    pub async fn judge_login<T>(&self, peer: IpAddr, role: &str, proof: Option<T>) -> Result<T> {
        let is_right = proof.is_some();
        let Failures { streaks, hasher } = &self.failures;
        let (key, now) = (hasher.hash_one((peer, role)), Instant::now());
        let first = || Ok::<_, Infallible>(Arc::new(Mutex::new(Streak { delay: Duration::ZERO, next_turn: now })));
        let streak = if is_right { streaks.get(&key) } else { streaks.get_or_insert_with(&key, first).ok() };
        let turn = streak.map_or(Some(now), |streak| streak.lock().take_turn(now, is_right)).ok_or_else(|| {
            let message = format!("too many failed logins for user \"{role}\"");
            Error::new(SqlState::INVALID_PASSWORD, message).hint("Wait a few seconds, and try again.")
        })?;
        if turn > now {
            sleep_until(turn).await;
        }
        proof.ok_or_else(|| {
            Error::new(SqlState::INVALID_PASSWORD, format!("password authentication failed for user \"{role}\""))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn simultaneous_guesses_queue_and_a_right_one_waits_behind_them() {
        let now = Instant::now();
        let mut streak = Streak { delay: Duration::ZERO, next_turn: now };
        let mut wait = |is_right| streak.take_turn(now, is_right).map(|turn| (turn - now).as_millis());
        assert_eq!([false, false, false, true].map(&mut wait), [100, 300, 700, 700].map(Some));
        assert_eq!(std::iter::from_fn(|| wait(false)).count(), 8);
        assert_eq!(wait(true), None);
    }
}
