//! Reads the messages that a thread or a channel already has, within the rate limits.

mod newest;
mod pages;

use tracing::{debug, warn};

pub(super) use self::newest::{NewestReplies, ThreadExcerpt};
pub use self::pages::Pages;
use super::Slack;
use super::api::{ApiError, ChannelInfo, HistoryQuery, ResultPage};
use super::inbound::SlackMessage;
use super::rates::{ApiMethod, Priority};
use crate::conversation::{ChannelId, Ts, UserId};

/// How many pages of one thread, channel or list are read.
const MAX_PAGES: usize = 100;

impl Slack {
    /// Reads one page of the thread that the message at `ts` is in.
    pub(super) async fn thread_page(
        &self,
        channel: &ChannelId,
        ts: Ts,
        query: &HistoryQuery,
        priority: Priority,
    ) -> Result<ResultPage<SlackMessage>, ApiError> {
        self.pacer.call(ApiMethod::Replies, priority, || self.api.replies(channel, ts, query)).await
    }

    /// Reads one page of a channel's top-level messages.
    pub(super) async fn channel_page(
        &self,
        channel: &ChannelId,
        query: &HistoryQuery,
        priority: Priority,
    ) -> Result<ResultPage<SlackMessage>, ApiError> {
        self.pacer.call(ApiMethod::History, priority, || self.api.history(channel, query)).await
    }

    /// Reads the message that a reaction is on. Gives nothing if it is gone, or Slack refuses to show it.
    pub async fn reacted_message(&self, channel: &ChannelId, ts: Ts) -> Result<Option<SlackMessage>, ApiError> {
        match self.message_at(channel, ts, 10, Priority::Urgent).await {
            Err(error) if error.is_refusal() => {
                debug!("a reaction is on a message that can't be read: {error}");
                Ok(None)
            }
            outcome => outcome,
        }
    }

    /// Looks for the message at `ts` on one page of its thread, which begins there.
    pub(super) async fn message_at(
        &self,
        channel: &ChannelId,
        ts: Ts,
        page_size: u16,
        priority: Priority,
    ) -> Result<Option<SlackMessage>, ApiError> {
        // With `latest` equal to `oldest`, Slack may return nothing.
        let query = HistoryQuery { oldest: Some(ts), inclusive: true, limit: Some(page_size), ..Default::default() };
        let page = self.thread_page(channel, ts, &query, priority).await?;
        Ok(page.items.into_iter().find(|message| message.ts == ts))
    }

    /// Adds the channels that the bot is in to `channels`. After an error, those of the earlier pages are there.
    pub async fn list_channels(&self, channels: &mut Vec<ChannelInfo>) -> Result<(), ApiError> {
        let mut cursor = None;
        for _ in 0..MAX_PAGES {
            let read = || self.api.conversations(cursor.as_deref());
            let page = self.pacer.call(ApiMethod::Conversations, Priority::Urgent, read).await?;
            channels.extend(page.items);
            cursor = page.next;
            if cursor.is_none() {
                return Ok(());
            }
        }
        warn!("the bot is in more than {} channels, and the rest is not searched", channels.len());
        Ok(())
    }

    /// Whether Slack lists the person among the channel's members.
    pub(super) async fn is_in_channel(&self, channel: &ChannelId, user: &UserId) -> Result<bool, ApiError> {
        let mut cursor = None;
        for _ in 0..MAX_PAGES {
            let read = || self.api.channel_members(channel, cursor.as_deref());
            let page = self.pacer.call(ApiMethod::Members, Priority::Timely, read).await?;
            if page.items.contains(user) || page.next.is_none() {
                return Ok(page.items.contains(user));
            }
            cursor = page.next;
        }
        Ok(false)
    }
}
