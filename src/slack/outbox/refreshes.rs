//! Spreads the refreshes of placeholders evenly over the minute, and fairly over the threads.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::conversation::{ThreadId, Time};
use crate::slack::rates::{ApiMethod, Priority, RateLimiter};

/// The time between two refreshes, which spends half of the edits that Slack allows.
const USUAL_INTERVAL: Duration = Duration::from_millis(2400);
/// The same when more than [`MANY_WAITING`] wait. It spends 70%, and gives each of 16 threads a refresh every 28 s.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(1750);
const MANY_WAITING: usize = 8;
/// A thread whose last refresh is older than this is like one that has had none.
const REMEMBERED_FOR: Duration = Duration::from_mins(10);

/// When the latest refreshes began.
#[derive(Debug, Default)]
pub struct Refreshes {
    last_of_thread: BTreeMap<ThreadId, Time>,
    last_of_all: Option<Time>,
}

impl Refreshes {
    /// Counts a refresh for the thread, or says when there will be room for it. `waiting` is how many wait in all.
    pub fn take(&mut self, thread: &ThreadId, waiting: usize, rates: &mut RateLimiter, now: Time) -> Result<(), Time> {
        let interval = if waiting > MANY_WAITING { SHORTEST_INTERVAL } else { USUAL_INTERVAL };
        if let Some(last) = self.last_of_all
            && last + interval > now
        {
            return Err(last + interval);
        }
        // The interval keeps refreshes within a share of their own, so they need not count as background calls.
        rates.take(&ApiMethod::Update, Priority::Timely, now)?;
        self.last_of_thread.retain(|_, at| now.since(*at) < REMEMBERED_FOR);
        self.last_of_thread.insert(thread.clone(), now);
        self.last_of_all = Some(now);
        Ok(())
    }

    /// When the thread's placeholder last moved. The thread with the earliest goes next.
    pub fn last_of(&self, thread: &ThreadId) -> Option<Time> {
        self.last_of_thread.get(thread).copied()
    }
}
