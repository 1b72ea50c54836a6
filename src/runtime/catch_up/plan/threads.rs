//! The threads that the search has found, in the order in which they are read.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::conversation::{ThreadId, Ts};
use crate::slack::rates::Priority;

/// How many threads with a missed message are read at once.
const MISSED_AT_ONCE: usize = 4;

/// How much reason there is to read a thread, the most first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    Missed,
    PossibleInUsedChannel,
    Possible,
}

/// A thread that a scan has found.
#[derive(Debug)]
struct FoundThread {
    thread: ThreadId,
    urgency: Urgency,
    /// Anything in it from this moment on may have been missed.
    since: Ts,
}

/// The found threads that wait to be read, and those that are being read.
#[derive(Debug, Default)]
pub struct ThreadQueue {
    waiting: BTreeMap<Urgency, VecDeque<FoundThread>>,
    /// The same threads, so that a channel's next pass does not add them again.
    members: BTreeSet<(Urgency, ThreadId)>,
    in_flight: Vec<FoundThread>,
}

impl ThreadQueue {
    pub fn push(&mut self, thread: ThreadId, urgency: Urgency, since: Ts) {
        if self.members.insert((urgency, thread.clone())) {
            self.waiting.entry(urgency).or_default().push_back(FoundThread { thread, urgency, since });
        }
    }

    /// Takes the next thread whose read may begin. Those that only may hold a mention go one at a time.
    pub fn pop(&mut self) -> Option<(ThreadId, Priority)> {
        let missed = self.in_flight.iter().filter(|found| found.urgency == Urgency::Missed).count();
        let possible = self.in_flight.len() - missed;
        let found = self.waiting.iter_mut().find_map(|(urgency, queue)| {
            let has_room = if *urgency == Urgency::Missed { missed < MISSED_AT_ONCE } else { possible == 0 };
            if has_room { queue.pop_front() } else { None }
        })?;
        let thread = found.thread.clone();
        let priority = if found.urgency == Urgency::Possible { Priority::Background } else { Priority::Timely };
        self.members.remove(&(found.urgency, thread.clone()));
        self.in_flight.push(found);
        Some((thread, priority))
    }

    pub fn finish(&mut self, thread: &ThreadId) {
        if let Some(index) = self.in_flight.iter().position(|found| found.thread == *thread) {
            self.in_flight.remove(index);
        }
    }

    /// Whether a thread waits that should be read before the week's quiet ones.
    pub fn has_urgent(&self) -> bool {
        self.waiting.range(..Urgency::Possible).any(|(_, queue)| !queue.is_empty())
    }

    /// From when on each unread thread may hold something that was missed.
    pub fn unread_since(&self) -> impl Iterator<Item = Ts> {
        self.waiting.values().flatten().chain(&self.in_flight).map(|found| found.since)
    }
}
