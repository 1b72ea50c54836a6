//! Reads the messages that a thread or a channel already has, within the rate limits.

mod newest;
mod pages;

use tracing::debug;

pub(super) use self::newest::{NewestReplies, ThreadExcerpt};
pub use self::pages::Pages;
use super::Slack;
use super::api::{ApiError, HistoryQuery, ResultPage};
use super::inbound::SlackMessage;
use super::rates::{ApiMethod, Priority};
use crate::conversation::{ChannelId, Ts};

/// The size of the page that is read to find the message that a reaction is on.
pub(super) const REACTED_PAGE_SIZE: u16 = 10;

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
        match self.message_at(channel, ts, REACTED_PAGE_SIZE, Priority::Urgent).await {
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
}
