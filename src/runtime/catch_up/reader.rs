//! When a thread has to read what it missed, and who waits for that.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::MARGIN;
use super::replay::Read;
use crate::clock::now;
use crate::conversation::{self, Audience, Saved, ThreadId, Ts};
use crate::runtime::bot::Bot;
use crate::slack::rates::Priority;

/// A thread's first message that comes this late may have been overtaken by replies, which the bot then ignored.
const LATE: Duration = Duration::from_secs(2);
/// How often a read that Slack won't answer is tried before the thread goes on without it: for some seconds if work
/// is held up by it, and otherwise for some minutes.
const HURRIED_ATTEMPTS: u32 = 3;
const ATTEMPTS: u32 = 15;

/// One thread's own catching up.
pub struct Reader {
    thread: ThreadId,
    /// Nothing for a thread that is not stored.
    caught_up: Option<Ts>,
    /// A late first message, from which on the thread must be read.
    late: Option<Ts>,
    /// The messages that were waiting when the bot went down, and may have been deleted since.
    expected: Vec<Ts>,
    priority: Priority,
    /// Someone has written while the thread was behind.
    addressed: bool,
    reading: Option<(Priority, Ts, AbortOnDropHandle<()>)>,
    waiting: Vec<oneshot::Sender<()>>,
}

impl Reader {
    pub fn new(thread: &ThreadId, saved: &Saved, caught_up: Option<Ts>) -> Self {
        let (thread, expected) = (thread.clone(), saved.unsent_messages().collect());
        let priority = if saved.is_unfinished() { Priority::Timely } else { Priority::Background };
        Self { thread, caught_up, late: None, expected, priority, addressed: false, reading: None, waiting: Vec::new() }
    }

    pub fn caught_up(&self, bot: &Bot) -> Ts {
        let since = bot.gap.borrow().map(|gap| super::on_slack(bot, gap.since));
        self.caught_up.unwrap_or(self.thread.root.max(since.unwrap_or_default()))
    }

    pub fn is_behind(&self, bot: &Bot) -> bool {
        let gap = *bot.gap.borrow();
        self.late.is_some() || gap.is_none_or(|gap| self.caught_up(bot) < super::on_slack(bot, gap.until))
    }

    pub fn is_busy(&self) -> bool {
        self.reading.is_some() || self.addressed || !self.waiting.is_empty()
    }

    /// A person has just written, so now someone is waiting for the read.
    pub fn heed(&mut self, bot: &Bot, message: &conversation::Message, saved: &Saved) {
        self.priority = Priority::Urgent;
        self.addressed |= saved.opened().is_some() && self.is_behind(bot);
        if saved.opened().is_none()
            && message.audience == Audience::Bot
            && now().since(bot.clocks().offset.to_ours(message.revised)) > LATE
        {
            self.late = Some(message.ts);
        }
    }

    /// `done` is dropped once the thread has been read.
    pub fn request(&mut self, bot: &Bot, priority: Priority, done: oneshot::Sender<()>) {
        if self.is_behind(bot) {
            self.waiting.push(done);
            self.priority = self.priority.min(priority);
        }
    }

    /// Starts the read if the thread is behind and has a reason to care.
    pub fn tend(&mut self, bot: &Arc<Bot>, saved: &Saved) {
        let Some(gap) = *bot.gap.borrow() else { return };
        let cares = saved.is_unfinished() || self.addressed || !self.waiting.is_empty() || self.late.is_some();
        if !cares
            || !self.is_behind(bot)
            || self.reading.as_ref().is_some_and(|(priority, ..)| *priority <= self.priority)
        {
            return;
        }
        let from = [Some(self.caught_up(bot)), self.late, saved.oldest_unfinished()].into_iter().flatten().min();
        let oldest = gap.oldest(bot, from.unwrap_or_default().before(MARGIN));
        // A newer message may not be in history yet, which must not pass for its deletion.
        let stood_before =
            |ts: &Ts| self.expected.contains(ts) || (self.late.is_none() && *ts < super::on_slack(bot, gap.since));
        let expected = saved.unsent_messages().filter(|ts| *ts >= oldest && stood_before(ts)).collect();
        let had_work = saved.oldest_unfinished().is_some_and(|ts| ts < super::on_slack(bot, gap.until));
        let began = super::on_slack(bot, now().max(gap.until));
        let (bot, thread) = (bot.clone(), self.thread.clone());
        let read = Read { bot, thread, oldest, until: gap.until, expected, had_work, priority: self.priority };
        let attempts = if saved.is_unfinished() { HURRIED_ATTEMPTS } else { ATTEMPTS };
        let task = AbortOnDropHandle::new(tokio::spawn(read.run(attempts).in_current_span()));
        self.reading = Some((self.priority, began, task));
    }

    /// Cancel safe.
    pub async fn finished(&mut self) {
        let Some((_, began, task)) = &mut self.reading else { return std::future::pending().await };
        task.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        self.caught_up = Some(*began);
        (self.reading, self.late, self.addressed, self.priority) = (None, None, false, Priority::Timely);
        self.expected.clear();
        self.waiting.clear();
    }
}
