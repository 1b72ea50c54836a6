//! The calls that we have made to an agent and that it has not answered.

use std::collections::BTreeMap;

use tokio::time::Instant;

/// Numbers calls, and remembers each one's `Purpose` until its reply comes or its deadline passes.
pub struct OpenCalls<Purpose> {
    last_id: u64,
    calls: BTreeMap<u64, OpenCall<Purpose>>,
}

/// One call that waits for its reply.
struct OpenCall<Purpose> {
    purpose: Purpose,
    deadline: Option<Instant>,
}

impl<Purpose> Default for OpenCalls<Purpose> {
    fn default() -> Self {
        Self { last_id: 0, calls: BTreeMap::new() }
    }
}

impl<Purpose> OpenCalls<Purpose> {
    /// Records a call, and returns the id to send it with.
    pub fn open(&mut self, purpose: Purpose, deadline: Option<Instant>) -> u64 {
        self.last_id += 1;
        self.calls.insert(self.last_id, OpenCall { purpose, deadline });
        self.last_id
    }

    /// Closes the call that a reply names. A repeated reply, or one to an abandoned call, finds nothing.
    pub fn close(&mut self, id: u64) -> Option<Purpose> {
        self.calls.remove(&id).map(|call| call.purpose)
    }

    /// Whether a call with such a purpose is open.
    pub fn any(&self, which: impl Fn(&Purpose) -> bool) -> bool {
        self.calls.values().any(|call| which(&call.purpose))
    }

    /// Gives up on the calls with such a purpose.
    pub fn abandon(&mut self, which: impl Fn(&Purpose) -> bool) {
        self.calls.retain(|_, call| !which(&call.purpose));
    }

    /// Closes the calls whose deadline has come, and returns their purposes, oldest first.
    pub fn take_expired(&mut self, now: Instant) -> Vec<Purpose> {
        let expired = self.calls.extract_if(.., |_, call| call.deadline.is_some_and(|deadline| deadline <= now));
        expired.map(|(_, call)| call.purpose).collect()
    }

    /// The earliest deadline of any open call.
    pub fn next_deadline(&self) -> Option<Instant> {
        self.calls.values().filter_map(|call| call.deadline).min()
    }
}
