//! Looks through the top of one channel for threads that have to be read.

use std::sync::Arc;
use std::time::Duration;

use super::Gap;
use super::plan::Lead;
use super::stops::{self, ChannelStops};
use crate::conversation::{ChannelId, ThreadId, Ts};
use crate::runtime::bot::Bot;
use crate::runtime::router::{LookupError, is_allowed};
use crate::slack::api::HistoryQuery;
use crate::slack::history::Pages;
use crate::slack::inbound::SlackMessage;
use crate::slack::rates::{ApiMethod, Priority};

/// How far before a gap a channel is paged back for threads that got replies in it.
const ROOTS: Duration = Duration::from_hours(24);

/// One pass over a channel, newest first, as far as it has come.
#[derive(Clone)]
pub struct Scan {
    channel: ChannelId,
    /// Anything from this moment on may have been missed.
    since: Ts,
    pages: Pages,
    stops: ChannelStops,
}

/// What one page showed.
pub struct ScannedPage {
    /// Oldest first.
    pub threads: Vec<(ThreadId, Lead)>,
    /// The rest of the pass, if there is any.
    pub rest: Option<Scan>,
}

impl Scan {
    pub fn new(bot: &Bot, gap: Gap, channel: ChannelId, since: Ts) -> Self {
        let since = gap.oldest(bot, since);
        // Older roots are not worth another call, but cost none where they fit on a page that is read anyway.
        let pages = Pages::backward(since.before(super::WINDOW), bot.slack.api.clock().now());
        Self { channel, since, pages, stops: ChannelStops::default() }
    }

    /// Reads one page. The plan has already made sure that this leaves room for live work.
    pub async fn read_page(mut self, bot: &Arc<Bot>) -> Result<ScannedPage, LookupError> {
        let slack = &bot.slack;
        let channel = &self.channel;
        let read = |window: HistoryQuery| async move {
            slack.pacer.call(ApiMethod::History, Priority::Urgent, || slack.api.history(channel, &window)).await
        };
        let Some(messages) = self.pages.next(read).await? else {
            return Ok(ScannedPage { threads: Vec::new(), rest: None });
        };
        let mut threads = Vec::new();
        for message in &messages {
            if let Some(lead) = self.examine(bot, message).await? {
                threads.push((message.thread(), lead));
            }
        }
        threads.reverse();
        let is_far_enough = messages.last().is_some_and(|oldest| oldest.ts < self.since.before(ROOTS));
        let rest = if is_far_enough || self.pages.is_complete() { None } else { Some(self) };
        Ok(ScannedPage { threads, rest })
    }

    /// Says why the message's thread has to be read, if it does.
    async fn examine(&mut self, bot: &Arc<Bot>, message: &SlackMessage) -> Result<Option<Lead>, LookupError> {
        let called = message.ts >= self.since && bot.slack.may_call(message);
        let is_unseen = called && bot.store.read().thread_of_message(&self.channel, message.ts)?.is_none();
        // A flood of mentions from someone without access was dropped unsaved, and is not worth a read each.
        if is_unseen && is_allowed(bot, message).await? {
            if let Some(stop) = stops::at_top(bot, message) {
                self.stops.apply(bot, message, stop).await?;
                return Ok(None);
            }
            self.stops.cover(bot, message).await?;
            return Ok(Some(Lead::Missed));
        }
        let Some(reply) = message.latest_reply.filter(|reply| *reply >= self.since) else { return Ok(None) };
        let database = bot.store.read();
        if !database.is_opened(&message.thread())? {
            return Ok(Some(Lead::Possible));
        }
        // If its last reply is known, the thread is read with the rest of the week's.
        Ok(database.locate(&self.channel, reply)?.is_none().then_some(Lead::Missed))
    }
}
