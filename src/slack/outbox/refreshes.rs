//! Spreads the refreshes of placeholders evenly over the minute, and fairly over the threads.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::conversation::{ThreadId, Time};

/// The time between two refreshes, which spends half of the edits that Slack allows.
const USUAL_GAP: Duration = Duration::from_millis(2400);
/// The same when more than [`CROWD`] wait. It spends 70%, and gives each of 16 threads a refresh every 28 s.
const SHORTEST_GAP: Duration = Duration::from_millis(1750);
const CROWD: usize = 8;
/// A thread whose last refresh is older than this is like one that has had none.
const REMEMBERED_FOR: Duration = Duration::from_mins(10);

#[derive(Debug, Default)]
pub struct Refreshes {
    last_of_thread: BTreeMap<ThreadId, Time>,
    last_of_all: Time,
}

impl Refreshes {
    /// When the next may begin, given how many wait.
    pub fn next_at(&self, waiting: usize) -> Time {
        self.last_of_all + if waiting > CROWD { SHORTEST_GAP } else { USUAL_GAP }
    }

    /// When the thread's placeholder last moved. The thread with the earliest goes next.
    pub fn last_of(&self, thread: &ThreadId) -> Option<Time> {
        self.last_of_thread.get(thread).copied()
    }

    pub fn count(&mut self, thread: &ThreadId, now: Time) {
        self.last_of_thread.retain(|_, at| now.since(*at) < REMEMBERED_FOR);
        self.last_of_thread.insert(thread.clone(), now);
        self.last_of_all = now;
    }
}
