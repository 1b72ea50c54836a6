//! When a thread has to read what it missed, and who waits for that.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::replay::ThreadRead;
use crate::conversation::{self, Audience, SavedState, ThreadId, Ts};
use crate::runtime::bot::Bot;
use crate::slack::rates::Priority;

/// A thread's first message that comes this late may have been overtaken by replies, which the bot then ignored.
const LATE: Duration = Duration::from_secs(2);
/// How often a read that Slack won't answer is tried before the thread goes on without it: for some seconds if work
/// is held up by it, and otherwise for some minutes.
const HURRIED_ATTEMPTS: u32 = 3;
const ATTEMPTS: u32 = 15;

/// One thread's own catching up.
pub struct ThreadCatchUp {
    thread: ThreadId,
    /// The end of the gap that the thread was last read for. A thread that is not stored has none.
    caught_up: Option<Ts>,
    /// The messages that were waiting when the bot went down, and may have been deleted since.
    expected: Vec<Ts>,
    need: Need,
    priority: Priority,
    reading: Option<Reading>,
    /// Each is dropped once the need is met.
    waiting: Vec<oneshot::Sender<()>>,
}

/// Which read has been asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Need {
    /// None. The thread still reads itself if it is behind and has unfinished work.
    Nothing,
    /// The thread is behind, and someone has written in it or the search has come to it.
    Gap,
    /// The thread is new to the bot, and may hold missed messages from this moment on, gap or no gap.
    From(Ts),
}

/// A read that is under way.
struct Reading {
    need: Need,
    priority: Priority,
    /// The end of the gap that it is for.
    until: Ts,
    task: AbortOnDropHandle<()>,
}

impl ThreadCatchUp {
    pub fn new(thread: &ThreadId, saved: &SavedState, caught_up: Option<Ts>) -> Self {
        Self {
            thread: thread.clone(),
            caught_up,
            expected: saved.unsent_messages().collect(),
            need: Need::Nothing,
            priority: if saved.is_unfinished() { Priority::Timely } else { Priority::Background },
            reading: None,
            waiting: Vec::new(),
        }
    }

    /// The value to store: nothing before it was missed.
    pub fn caught_up(&self, bot: &Bot) -> Ts {
        match (self.caught_up, *bot.gap.borrow()) {
            (Some(caught_up), _) => caught_up,
            // A thread that began after the gap has missed nothing in it.
            (None, Some(gap)) if self.thread.root > gap.until => gap.until,
            (None, Some(gap)) => gap.since,
            (None, None) => self.thread.root,
        }
    }

    pub fn is_behind(&self, bot: &Bot) -> bool {
        let gap = *bot.gap.borrow();
        matches!(self.need, Need::From(_)) || gap.is_none_or(|gap| self.caught_up(bot) != gap.until)
    }

    pub fn is_busy(&self) -> bool {
        self.reading.is_some() || self.need != Need::Nothing
    }

    /// A person has just written, so from now on someone is waiting for any read.
    pub fn note_message(&mut self, bot: &Bot, message: &conversation::Message, saved: &SavedState) {
        self.priority = Priority::Urgent;
        let is_late = message.revised + LATE < bot.slack.api.clock().now();
        if saved.opened().is_none() && message.audience == Audience::Bot && is_late {
            self.require(Need::From(message.ts));
        } else if saved.opened().is_some() && self.is_behind(bot) {
            self.require(Need::Gap);
        }
    }

    /// `done` is dropped once the thread has been read.
    pub fn request(&mut self, bot: &Bot, priority: Priority, done: oneshot::Sender<()>) {
        let gap = *bot.gap.borrow();
        match (self.caught_up, gap) {
            // The search has seen something in it, whatever the clocks say of its age.
            (None, Some(gap)) => self.require(Need::From(gap.since)),
            _ if self.is_behind(bot) => self.require(Need::Gap),
            _ => return,
        }
        self.waiting.push(done);
        self.priority = self.priority.min(priority);
    }

    fn require(&mut self, need: Need) {
        self.need = match (self.need, need) {
            (Need::From(one), Need::From(other)) => Need::From(one.min(other)),
            (Need::From(ts), _) => Need::From(ts),
            _ => need,
        };
    }

    /// Starts the read if one is needed, or starts it again if it has become more urgent.
    pub fn reconcile(&mut self, bot: &Arc<Bot>, saved: &SavedState) {
        let Some(gap) = *bot.gap.borrow() else { return };
        let is_needed = self.need != Need::Nothing || (saved.is_unfinished() && self.is_behind(bot));
        if !is_needed || self.reading.as_ref().is_some_and(|reading| reading.priority <= self.priority) {
            return;
        }
        let asked_from = if let Need::From(ts) = self.need { Some(ts) } else { None };
        let unread_from = self.caught_up(bot).min(gap.since).max(self.thread.root);
        let from = [asked_from, saved.oldest_unfinished()].into_iter().flatten().fold(unread_from, Ts::min);
        let oldest = gap.oldest(bot, from);
        // A newer message may not be in history yet, which must not pass for its deletion.
        let stood_before = |ts: &Ts| self.expected.contains(ts) || (asked_from.is_none() && *ts < gap.since);
        let read = ThreadRead {
            bot: bot.clone(),
            thread: self.thread.clone(),
            oldest,
            gap,
            expected: saved.unsent_messages().filter(|ts| *ts >= oldest && stood_before(ts)).collect(),
            had_work: saved.oldest_unfinished().is_some_and(|ts| ts < gap.end(bot)),
            priority: self.priority,
        };
        let attempts = if saved.is_unfinished() { HURRIED_ATTEMPTS } else { ATTEMPTS };
        let task = AbortOnDropHandle::new(tokio::spawn(read.run(attempts).in_current_span()));
        self.reading = Some(Reading { need: self.need, priority: self.priority, until: gap.until, task });
    }

    /// Waits for the read that is under way to end. Cancel safe.
    pub async fn finished(&mut self, bot: &Bot) {
        let Some(reading) = &mut self.reading else { return std::future::pending().await };
        (&mut reading.task).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        self.caught_up = Some(reading.until);
        if matches!(self.need, Need::From(_)) && self.need == reading.need {
            self.need = Need::Gap;
        }
        self.reading = None;
        self.expected.clear();
        // If another gap has come meanwhile, the need stands and the thread is read again.
        if !self.is_behind(bot) {
            self.need = Need::Nothing;
            self.priority = self.priority.min(Priority::Timely);
            self.waiting.clear();
        }
    }
}
