//! Reads a thread or a channel one page at a time.

use std::time::Duration;

use tracing::warn;

use crate::conversation::{ChannelId, ThreadId, Ts};
use crate::slack::Slack;
use crate::slack::api::{ApiError, HistoryQuery, MAX_PAGES};
use crate::slack::inbound::SlackMessage;
use crate::slack::rates::Priority;

/// How far in the future a read ends that is to have no end. No clock is wrong by this much.
const FAR_AHEAD: Duration = Duration::from_hours(7 * 24);

/// The pages of a thread or channel from some moment on.
#[derive(Clone)]
pub struct Pages {
    channel: ChannelId,
    /// The thread to read. Without one, the channel's top-level messages are read.
    root: Option<Ts>,
    /// What to ask for next, until the last page has been read.
    query: Option<HistoryQuery>,
    pages_left: usize,
}

impl Pages {
    /// A thread's messages. The oldest page comes first.
    pub fn of_thread(thread: &ThreadId, oldest: Ts) -> Self {
        Self::new(&thread.channel, Some(thread.root), oldest, None)
    }

    /// A channel's top-level messages. The oldest page comes first.
    pub fn of_channel(channel: &ChannelId, oldest: Ts) -> Self {
        Self::new(channel, None, oldest, None)
    }

    /// A channel's top-level messages. The newest page comes first.
    pub fn of_channel_newest_first(channel: &ChannelId, oldest: Ts, now: Ts) -> Self {
        // Slack pages backward if it is given an end. That lies far ahead, so that no wrong clock hides a message.
        Self::new(channel, None, oldest, Some(now + FAR_AHEAD))
    }

    fn new(channel: &ChannelId, root: Option<Ts>, oldest: Ts, latest: Option<Ts>) -> Self {
        let query = HistoryQuery { oldest: Some(oldest), latest, inclusive: true, ..HistoryQuery::default() };
        Self { channel: channel.clone(), root, query: Some(query), pages_left: MAX_PAGES }
    }

    /// Reads the next page, if there is one. After an error, the same page is next.
    pub async fn next(&mut self, slack: &Slack, priority: Priority) -> Result<Option<Vec<SlackMessage>>, ApiError> {
        let Some(query) = self.query.clone() else { return Ok(None) };
        if self.pages_left == 0 {
            warn!("more than {MAX_PAGES} pages were missed, and the rest is left unread");
            return Ok(None);
        }
        let page = match self.root {
            Some(root) => slack.thread_page(&self.channel, root, &query, priority).await?,
            None => slack.channel_page(&self.channel, &query, priority).await?,
        };
        self.pages_left -= 1;
        self.query = page.next.map(|cursor| HistoryQuery { cursor: Some(cursor), ..query });
        Ok(Some(page.items))
    }

    /// Whether the last page has been read.
    pub fn is_complete(&self) -> bool {
        self.query.is_none()
    }
}
