//! Remembers what has been learnt of files that have not changed since.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::input::Input;
use super::survey::Survey;

/// A file costs the cache its columns and pieces, and a little more. Each is under 100 bytes.
const CACHE_COST: usize = 1 << 19;
const MAX_FAILED_SOURCES: usize = 256;

/// Surveys by file and options, and the sources whose samples have misled a scan.
#[derive(Default)]
pub struct Cache {
    surveys: Mutex<(HashMap<String, Arc<Survey>>, usize)>,
    failed: Mutex<HashSet<String>>,
}

impl Cache {
    pub fn has_failed(&self, fingerprint: &str) -> bool {
        self.failed.lock().contains(fingerprint)
    }

    /// Notes that a scan of this source met something that its samples did not foretell.
    pub fn note_failure(&self, fingerprint: &str) {
        let mut failed = self.failed.lock();
        if failed.len() >= MAX_FAILED_SOURCES {
            failed.clear();
        }
        failed.insert(fingerprint.to_owned());
    }

    pub fn key(signature: &str, input: &Input) -> String {
        format!("{signature} {:?} {} {:?}", input.name, input.revision, input.meta)
    }

    pub fn get(&self, key: &str) -> Option<Arc<Survey>> {
        self.surveys.lock().0.get(key).cloned()
    }

    /// A full cache starts afresh, which also rids it of files that have since changed.
    pub fn put(&self, key: String, survey: Survey) -> Arc<Survey> {
        let survey = Arc::new(survey);
        let mut guard = self.surveys.lock();
        let (surveys, cost) = &mut *guard;
        if *cost > CACHE_COST {
            surveys.clear();
            *cost = 0;
        }
        *cost += 10 + survey.tally.columns.len() + survey.pieces.as_ref().map_or(0, Vec::len);
        surveys.insert(key, Arc::clone(&survey));
        survey
    }
}
