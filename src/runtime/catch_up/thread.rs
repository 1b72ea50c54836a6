//! When a thread has to read what it missed, and who waits for that.

use std::time::Duration;

use tokio::sync::{oneshot, watch};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::Gap;
use super::replay::{ReadPlan, ThreadReader};
use crate::conversation::{Audience, Message, SavedState, Ts};
use crate::slack::rates::Priority;
use crate::store::StoredThread;

/// A thread's first message that comes this late may have been overtaken by replies, which the bot then ignored.
const LATE: Duration = Duration::from_secs(2);

/// One thread's own catching up.
pub struct ThreadCatchUp {
    reader: ThreadReader,
    /// The latest gap, once the first socket is open.
    gap: watch::Receiver<Option<Gap>>,
    position: ReadPosition,
    /// How urgent the next read is.
    priority: Priority,
    /// The messages that were waiting when the bot went down, and may have been deleted since.
    unsent_at_load: Vec<Ts>,
    /// The read that someone has asked for. Without one, the thread still reads if it is behind and has work.
    requested: Option<RequestedRead>,
    running: Option<RunningRead>,
}

/// How far a thread has been read.
#[derive(Clone, Copy)]
enum ReadPosition {
    /// The thread was not stored, and has not been read since it came into memory.
    New,
    /// The thread was last read for the gap with this [`Gap::until`].
    ReadUntil(Ts),
}

/// A read that has been asked for, and that has not yet brought the thread up to date.
struct RequestedRead {
    scope: ReadScope,
    /// Each is dropped with the request, which tells the search that the thread has been read.
    waiters: Vec<oneshot::Sender<()>>,
}

/// What a read has to cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ReadScope {
    /// The gaps that the thread has not been read for.
    Gaps,
    /// Everything from this moment on, gap or no gap, since the thread is new to the bot.
    From(Ts),
}

/// A read that is under way.
struct RunningRead {
    scope: ReadScope,
    priority: Priority,
    /// The [`Gap::until`] of the gap that it is for.
    until: Ts,
    task: AbortOnDropHandle<()>,
}

impl ThreadCatchUp {
    pub fn new(reader: ThreadReader, gap: watch::Receiver<Option<Gap>>, stored: Option<&StoredThread>) -> Self {
        let is_unfinished = stored.is_some_and(|stored| stored.saved.is_unfinished());
        Self {
            reader,
            gap,
            position: stored.map_or(ReadPosition::New, |stored| ReadPosition::ReadUntil(stored.caught_up)),
            priority: if is_unfinished { Priority::Timely } else { Priority::Background },
            unsent_at_load: stored.iter().flat_map(|stored| stored.saved.unsent_messages()).collect(),
            requested: None,
            running: None,
        }
    }

    /// The moment before which the thread has missed nothing. It is stored with the thread.
    pub fn caught_up_to(&self) -> Ts {
        let root = self.reader.thread.root;
        match (self.position, self.gap()) {
            (ReadPosition::ReadUntil(until), _) => until,
            // A thread that began after the gap has missed nothing in it.
            (ReadPosition::New, Some(gap)) if root > gap.until => gap.until,
            (ReadPosition::New, Some(gap)) => gap.since,
            (ReadPosition::New, None) => root,
        }
    }

    /// Whether the thread may have missed something that it has not read yet.
    pub fn is_behind(&self) -> bool {
        self.scope() != ReadScope::Gaps || self.gap().is_none_or(|gap| self.caught_up_to() != gap.until)
    }

    /// Whether a read is wanted or under way, so that the thread has to stay in memory.
    pub fn is_busy(&self) -> bool {
        self.requested.is_some() || self.running.is_some()
    }

    /// Notes that a person has just written, so that from now on someone is waiting for any read.
    pub fn note_message(&mut self, message: &Message, saved: &SavedState) {
        self.priority = Priority::Urgent;
        let has_session = saved.opened().is_some();
        let calls_bot = message.audience == Audience::Bot;
        let is_late = message.revised + LATE < self.reader.slack.clock().now();
        if !has_session && calls_bot && is_late {
            self.require(ReadScope::From(message.ts));
        } else if (has_session || calls_bot) && self.is_behind() {
            self.require(ReadScope::Gaps);
        }
    }

    /// Has the thread read for the search, unless it is up to date. `done` is dropped once it is.
    pub fn request(&mut self, priority: Priority, done: oneshot::Sender<()>) {
        let scope = match self.gap() {
            // The search has seen something in the thread, which counts for more than what the clocks say of its age.
            Some(gap) if self.may_be_unread(gap) => ReadScope::From(gap.since),
            _ if self.is_behind() => ReadScope::Gaps,
            _ => return,
        };
        self.require(scope).waiters.push(done);
        self.priority = self.priority.min(priority);
    }

    /// Whether the thread may never have been read. One that began after the gap counts as up to date without a read.
    fn may_be_unread(&self, gap: Gap) -> bool {
        matches!(self.position, ReadPosition::New) || self.reader.thread.root > gap.until
    }

    /// Starts a read if one is needed, or starts it again if it has become more urgent.
    pub fn reconcile(&mut self, saved: &SavedState) {
        let Some(gap) = self.gap() else { return };
        let is_needed = self.requested.is_some() || (saved.is_unfinished() && self.is_behind());
        if !is_needed || self.running.as_ref().is_some_and(|running| running.priority <= self.priority) {
            return;
        }
        let reading = self.reader.clone().read(self.plan(gap, saved));
        self.running = Some(RunningRead {
            scope: self.scope(),
            priority: self.priority,
            until: gap.until,
            task: AbortOnDropHandle::new(tokio::spawn(reading.in_current_span())),
        });
    }

    /// Waits for the read that is under way to end, or for ever if there is none. Cancel safe.
    pub async fn read_finished(&mut self) {
        let Some(running) = &mut self.running else { return std::future::pending().await };
        (&mut running.task).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        self.position = ReadPosition::ReadUntil(running.until);
        if let Some(requested) = &mut self.requested
            && requested.scope == running.scope
        {
            requested.scope = ReadScope::Gaps;
        }
        self.running = None;
        self.unsent_at_load.clear();
        // If another gap has come meanwhile, the request stands and the thread is read again.
        if !self.is_behind() {
            self.requested = None;
            self.priority = self.priority.min(Priority::Timely);
        }
    }

    fn plan(&self, gap: Gap, saved: &SavedState) -> ReadPlan {
        let clock = self.reader.slack.clock();
        let scope = self.scope();
        let mut from = self.caught_up_to().min(gap.since).max(self.reader.thread.root);
        if let ReadScope::From(asked_from) = scope {
            from = from.min(asked_from);
        }
        if let Some(oldest_unfinished) = saved.oldest_unfinished() {
            from = from.min(oldest_unfinished);
        }
        let oldest = gap.read_start(clock, from);
        // A newer message may not be in history yet, which must not pass for its deletion.
        let is_old_enough = |ts: &Ts| self.unsent_at_load.contains(ts) || (scope == ReadScope::Gaps && *ts < gap.since);
        ReadPlan {
            gap,
            oldest,
            expected: saved.unsent_messages().filter(|ts| *ts >= oldest && is_old_enough(ts)).collect(),
            had_work: saved.oldest_unfinished().is_some_and(|ts| ts < gap.end(clock)),
            priority: self.priority,
            holds_up_work: saved.is_unfinished(),
        }
    }

    /// Asks for a read, or widens the one that has been asked for.
    fn require(&mut self, scope: ReadScope) -> &mut RequestedRead {
        let requested = self.requested.get_or_insert(RequestedRead { scope, waiters: Vec::new() });
        requested.scope = match (requested.scope, scope) {
            (ReadScope::From(one), ReadScope::From(other)) => ReadScope::From(one.min(other)),
            (ReadScope::Gaps, wider) | (wider, ReadScope::Gaps) => wider,
        };
        requested
    }

    /// What the next read has to cover.
    fn scope(&self) -> ReadScope {
        self.requested.as_ref().map_or(ReadScope::Gaps, |requested| requested.scope)
    }

    fn gap(&self) -> Option<Gap> {
        *self.gap.borrow()
    }
}
