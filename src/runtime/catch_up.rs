//! Reads from Slack's history what the socket missed.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, info, warn};

use super::bot::Bot;
use super::router::{Obstacle, is_allowed};
use super::slash;
use super::threads::{Mail, Reception};
use crate::conversation::{self, Aim, Audience, ChannelId, Input, Saved, Stop, ThreadId, Time, Ts, Typed, Way};
use crate::slack::api::{Failure, Page, Window};
use crate::slack::inbound::Message;
use crate::slack::rates::{Method, Priority, backoff, now};
use crate::slack::{Role, post_of};
use crate::store::{self, Entry, Happening};

/// How far back anything is read. Retention never prunes within it.
const WINDOW: Duration = Duration::from_hours(7 * 24);
/// Slack retries an event for five minutes, so one from before a gap can be lost in it. The rest is for the clocks.
const MARGIN: Duration = Duration::from_mins(10);
/// How far before a gap a channel is searched for threads that got replies in it.
const ROOTS: Duration = Duration::from_hours(24);
/// How many pages of one thread or channel are read.
const MAX_PAGES: usize = 100;
/// A thread's first message that comes this late may have been overtaken by replies, which the bot then ignored.
const LATE: Duration = Duration::from_secs(2);
/// How often a read that Slack won't answer is tried before the thread goes on without it: for some seconds if work
/// is held up by it, and otherwise for some minutes.
const HURRIED_ATTEMPTS: u32 = 3;
const ATTEMPTS: u32 = 15;

/// A time without a socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    pub since: Time,
    pub until: Time,
    /// Nothing from before it is ever run.
    pub first_start: Time,
}

impl Gap {
    fn oldest(&self, from: Time) -> Ts {
        from.max(self.first_start).max(now().before(WINDOW)).into()
    }
}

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
        let since = bot.gap.borrow().map(|gap| gap.since.into());
        self.caught_up.unwrap_or(self.thread.root.max(since.unwrap_or_default()))
    }

    pub fn is_behind(&self, bot: &Bot) -> bool {
        let gap = *bot.gap.borrow();
        self.late.is_some() || gap.is_none_or(|gap| self.caught_up(bot) < gap.until.into())
    }

    pub fn is_busy(&self) -> bool {
        self.reading.is_some() || self.addressed || !self.waiting.is_empty()
    }

    /// A person has just written, so now someone is waiting for the read.
    pub fn heed(&mut self, bot: &Bot, message: &conversation::Message, saved: &Saved) {
        self.priority = Priority::Urgent;
        self.addressed |= saved.opened().is_some() && self.is_behind(bot);
        if saved.opened().is_none() && message.audience == Audience::Bot && now().since(message.revised.into()) > LATE {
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
        let oldest = gap.oldest(Time::from(from.unwrap_or_default()).before(MARGIN));
        // A newer message may not be in history yet, which must not pass for its deletion.
        let stood_before = |ts: &Ts| self.expected.contains(ts) || (self.late.is_none() && *ts < gap.since.into());
        let expected = saved.unsent_messages().filter(|ts| *ts >= oldest && stood_before(ts)).collect();
        let had_work = saved.oldest_unfinished().is_some_and(|ts| ts < gap.until.into());
        let (bot, thread) = (bot.clone(), self.thread.clone());
        let read = Read { bot, thread, oldest, until: gap.until, expected, had_work, priority: self.priority };
        let attempts = if saved.is_unfinished() { HURRIED_ATTEMPTS } else { ATTEMPTS };
        let task = AbortOnDropHandle::new(tokio::spawn(read.run(attempts).in_current_span()));
        self.reading = Some((self.priority, now().max(gap.until).into(), task));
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

struct Read {
    bot: Arc<Bot>,
    thread: ThreadId,
    oldest: Ts,
    /// The gap's end.
    until: Time,
    expected: Vec<Ts>,
    /// From before the gap's end.
    had_work: bool,
    priority: Priority,
}

impl Read {
    async fn run(self, attempts: u32) {
        for failures in 1.. {
            match self.feed().await {
                Ok(()) => return,
                Err(Obstacle::Store(_)) => {}
                Err(Obstacle::Slack(Failure::Retry { .. } | Failure::Uncertain(_))) if failures < attempts => {}
                Err(obstacle) => return warn!("going on without what the thread may have missed: {obstacle}"),
            }
            tokio::time::sleep(backoff(failures)).await;
        }
    }

    async fn feed(&self) -> Result<(), Obstacle> {
        let (slack, ThreadId { channel, root }) = (&self.bot.slack, &self.thread);
        let read = |window: Window| async move {
            slack.pacer.call(Method::Replies, self.priority, || slack.api.replies(channel, *root, &window)).await
        };
        let (mut missing, mut pages) = (self.expected.clone(), Pages::from(self.oldest));
        loop {
            let messages = match pages.next(read).await {
                Err(failure) if failure.is("thread_not_found") && !missing.is_empty() => {
                    return self.tell(Input::Deleted(*root, None)).await;
                }
                Ok(None) => break,
                messages => messages?.unwrap_or_default(),
            };
            for message in messages {
                missing.retain(|ts| *ts != message.ts);
                if message.tombstone && self.had_work && self.is_deletion_news()? {
                    self.tell(Input::Deleted(message.ts, Some(self.until.into()))).await?;
                } else if message.ts >= self.oldest && !message.tombstone {
                    self.replay(&message).await?;
                }
            }
        }
        for ts in missing.into_iter().filter(|_| pages.is_complete()) {
            self.tell(Input::Deleted(ts, Some(self.until.into()))).await?;
        }
        if channel.is_direct() && !self.bot.threads.running(|thread| *thread == self.thread).await.is_empty() {
            self.replay_top_level_stops().await?;
        }
        Ok(())
    }

    /// Nobody can be asked any more which thread such a Stop meant, so it covers the older work in each.
    async fn replay_top_level_stops(&self) -> Result<(), Obstacle> {
        let (bot, slack, channel) = (&self.bot, &self.bot.slack, &self.thread.channel);
        let read = |window: Window| async move {
            slack.pacer.call(Method::History, self.priority, || slack.api.history(channel, &window)).await
        };
        let mut pages = Pages::from(self.oldest.max(self.thread.root));
        while let Some(messages) = pages.next(read).await? {
            for message in messages.iter().filter(|message| message.ts < self.until.into()) {
                let Some(stop) = top_level_stop(bot, message) else { continue };
                let was_heard = bot.store.read().first_receipt(&stop.key)?.is_some_and(|at| at < self.until);
                if !was_heard && is_allowed(bot, message).await? {
                    self.tell(Input::Stop(stop)).await?;
                }
            }
        }
        Ok(())
    }

    /// People can go on in a thread whose root is gone, and an old deletion must not stop what they asked for since.
    fn is_deletion_news(&self) -> store::Result<bool> {
        let database = self.bot.store.read();
        let is_its_stop = |entry: &Entry| matches!(entry.what, Happening::Stop { way: Way::Deletion, .. });
        let was_seen = database.thread_of_message(&self.thread.channel, self.thread.root)?.is_some();
        Ok(was_seen && !database.history(&self.thread)?.iter().any(is_its_stop))
    }

    async fn replay(&self, message: &Message) -> Result<(), Obstacle> {
        let (bot, settings) = (&self.bot, self.bot.settings());
        let post = post_of(message).filter(|_| bot.slack.is_own(message));
        if !bot.slack.is_own(message) {
            self.tell(Input::Said(bot.slack.heard(message, is_allowed(bot, message).await?))).await?;
        }
        // A reaction in history has no time, so it covers only the message that it is on, and that message's turn.
        let (aim, config) = (post.map_or(Aim::Message(message.ts), |post| Aim::Turn(post, None)), &settings.config);
        let stops = |name| {
            config.slack.stop_reactions.contains(name)
                || (post.is_some() && config.slack.placeholder_reactions.contains(name))
        };
        for user in message.reactions.iter().filter(|it| stops(&it.name)).flat_map(|it| &it.users) {
            if bot.slack.may(config, &message.channel, user, Role::User).await? && !bot.slack.is_bot(user).await {
                return self.tell(Input::Stop(Stop::new(Way::Reaction, user, message.ts, None, aim))).await;
            }
        }
        Ok(())
    }

    async fn tell(&self, input: Input) -> Result<(), Obstacle> {
        saved(self.bot.tell(&self.thread, input, true).await)
    }
}

fn top_level_stop(bot: &Bot, message: &Message) -> Option<Stop> {
    let is_stop = !message.is_reply() && Typed::parse(&bot.slack.heard(message, false).body.text) == Typed::Stop;
    Some(Stop::typed(message.user.as_ref().filter(|_| is_stop)?, message.ts))
}

fn saved(reception: Reception) -> Result<(), Obstacle> {
    match reception {
        Reception::Unsaved(..) => Err(store::Error::Commit("a missed message can't be saved".into()).into()),
        Reception::Saved(_) | Reception::Repeat => Ok(()),
    }
}

/// The pages of a thread or channel from some moment on.
struct Pages {
    window: Option<Window>,
    left: usize,
}

impl Pages {
    fn from(oldest: Ts) -> Self {
        Self { window: Some(Window { oldest: Some(oldest), inclusive: true, ..Window::default() }), left: MAX_PAGES }
    }

    async fn next<F>(&mut self, read: impl FnOnce(Window) -> F) -> Result<Option<Vec<Message>>, Failure>
    where
        F: Future<Output = Result<Page<Message>, Failure>>,
    {
        let Some(window) = self.window.clone() else { return Ok(None) };
        if self.left == 0 {
            warn!("more than {MAX_PAGES} pages were missed, and the rest is left unread");
            return Ok(None);
        }
        let page = read(window.clone()).await?;
        self.left -= 1;
        self.window = page.next.map(|cursor| Window { cursor: Some(cursor), ..window });
        Ok(Some(page.items))
    }

    fn is_complete(&self) -> bool {
        self.window.is_none()
    }
}

/// Looks for new threads in the bot's channels. Once it returns, no new thread from before the gap's end is missed.
pub async fn search_channels(bot: &Arc<Bot>, gap: Gap) {
    for failures in 1.. {
        match search_once(bot, gap).await {
            Ok(()) => return info!("caught up with the channels"),
            Err(obstacle @ (Obstacle::Store(_) | Obstacle::Slack(Failure::Retry { .. } | Failure::Uncertain(_)))) => {
                warn!("catching up will be tried again: {obstacle}");
            }
            Err(obstacle) => return warn!("mentions that were missed can't be looked for: {obstacle}"),
        }
        tokio::time::sleep(backoff(failures)).await;
    }
}

async fn search_once(bot: &Arc<Bot>, gap: Gap) -> Result<(), Obstacle> {
    let (slack, mut cursor, mut outcome, mut others) = (&bot.slack, None, Ok(()), Vec::new());
    loop {
        let page = slack
            .pacer
            .call(Method::Conversations, Priority::Urgent, || slack.api.conversations(cursor.as_deref()))
            .await?;
        for channel in &page.items {
            match search(bot, channel, gap, &mut others).await {
                Err(Obstacle::Slack(failure)) if !matches!(failure, Failure::Retry { .. } | Failure::Uncertain(_)) => {
                    warn!(%channel, "the channel can't be read: {failure}");
                }
                // One channel that keeps failing must not hide the others.
                searched => outcome = outcome.and(searched),
            }
        }
        cursor = page.next;
        if cursor.is_none() {
            break;
        }
    }
    for thread in others {
        read_thread(bot, &thread, Priority::Timely).await;
    }
    outcome
}

/// Reads the bot's own threads that have news. Other threads with news, where it may have been called, go in `others`.
async fn search(bot: &Arc<Bot>, channel: &ChannelId, gap: Gap, others: &mut Vec<ThreadId>) -> Result<(), Obstacle> {
    let (slack, since) = (&bot.slack, gap.oldest(gap.since.before(MARGIN)));
    let read = |window: Window| async move {
        slack.pacer.call(Method::History, Priority::Urgent, || slack.api.history(channel, &window)).await
    };
    let (mut pages, mut threads, mut stops) =
        (Pages::from(Time::from(since).before(ROOTS).into()), Vec::new(), Vec::<Stop>::new());
    // Newest first, so a Stop at the top of the channel is met before the messages that it covers.
    while let Some(messages) = pages.next(read).await? {
        for message in messages {
            let called = message.ts >= since && !message.from_bot && slack.audience(&message) == Audience::Bot;
            let is_new = called && bot.store.read().thread_of_message(channel, message.ts)?.is_none();
            if is_new && let Some(stop) = top_level_stop(bot, &message) {
                if let (Some(user), true) = (&stop.by, is_allowed(bot, &message).await?) {
                    slash::typed(bot, channel, user, message.ts).await?;
                    stops.push(stop);
                }
                continue;
            }
            if let Some(stop) = stops.iter().find(|stop| is_new && !message.is_reply() && stop.by == message.user) {
                saved(bot.tell(&message.thread(), Input::Stop(stop.clone()), true).await)?;
            }
            let (database, thread) = (bot.store.read(), message.thread());
            match message.latest_reply.filter(|ts| *ts >= since) {
                _ if is_new => threads.push(thread),
                Some(_) if !database.has_session(&thread)? => others.push(thread),
                Some(ts) if database.locate(channel, ts)?.is_none() => threads.push(thread),
                // It is read with the rest of the week's threads.
                _ => {}
            }
        }
    }
    for thread in threads.into_iter().rev() {
        read_thread(bot, &thread, Priority::Timely).await;
    }
    Ok(())
}

/// Reads the threads that were active in the last week, the latest first.
pub async fn read_recent_threads(bot: &Arc<Bot>, gap: Gap) -> store::Result<()> {
    let (mut since, mut began, mut last) = (now().before(WINDOW), now(), None);
    loop {
        let next = bot.store.read().next_unread(since, gap.until.into(), last.as_ref())?;
        match (&next, last) {
            (Some(recent), _) => read_thread(bot, &recent.thread, Priority::Background).await,
            // A thread that was active meanwhile has moved to the part that this pass had left behind.
            (None, Some(_)) => since = std::mem::replace(&mut began, now()),
            (None, None) => return Ok(()),
        }
        last = next;
    }
}

async fn read_thread(bot: &Arc<Bot>, thread: &ThreadId, priority: Priority) {
    let (done, dropped) = oneshot::channel();
    bot.send(thread, Mail::CatchUp(priority, done));
    _ = dropped.await;
}
