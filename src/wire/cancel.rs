//! Finds the session that a cancel request names. Only the holder of a connection's secret can cancel its statements.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::session::Canceller;

/// The open connections' secrets and cancellers, by what the protocol calls their process id.
#[derive(Default)]
pub struct Cancellers(Mutex<HashMap<i32, (i32, Canceller)>>);

/// One connection's entry, which goes when this is dropped.
pub struct CancelKey<'a> {
    pub id: i32,
    pub secret: i32,
    cancellers: &'a Cancellers,
}

impl Cancellers {
    pub fn register(&self, canceller: Canceller) -> CancelKey<'_> {
        let mut entries = self.0.lock();
        let id = loop {
            let id = rand::random_range(1..=i32::MAX);
            if !entries.contains_key(&id) {
                break id;
            }
        };
        let secret: i32 = rand::random();
        entries.insert(id, (secret, canceller));
        CancelKey { id, secret, cancellers: self }
    }

    /// As in PostgreSQL, the sender never learns whether the key was right.
    pub fn cancel(&self, id: i32, secret: Option<i32>) {
        if let Some((expected, canceller)) = self.0.lock().get(&id)
            && secret == Some(*expected)
        {
            canceller.cancel();
        }
    }
}

impl Drop for CancelKey<'_> {
    fn drop(&mut self) {
        self.cancellers.0.lock().remove(&self.id);
    }
}
