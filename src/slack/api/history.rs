//! Calls that read the messages of a thread or a channel.

use super::page::{PAGE_SIZE, ResultPage};
use super::{Api, ApiError, FormFields};
use crate::conversation::{ChannelId, Ts};
use crate::slack::inbound::SlackMessage;

/// Which messages to read. The default is the first page of them all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HistoryQuery {
    pub oldest: Option<Ts>,
    pub latest: Option<Ts>,
    /// Whether messages at exactly `oldest` and `latest` count.
    pub inclusive: bool,
    /// The previous page's [`ResultPage::next`].
    pub cursor: Option<String>,
    /// The page's size, 100 by default.
    pub limit: Option<u16>,
}

impl Api {
    /// `conversations.replies`: the thread that `ts` is in, oldest first. Slack may add the root whatever the query.
    pub async fn replies(
        &self,
        channel: &ChannelId,
        ts: Ts,
        query: &HistoryQuery,
    ) -> Result<ResultPage<SlackMessage>, ApiError> {
        self.messages("conversations.replies", vec![("ts", ts.to_string())], channel, query).await
    }

    /// `conversations.history`: the top of a channel. Each page is newest first.
    ///
    /// The first page is the newest, unless the query has an `oldest` and no `latest`. Then it is the oldest.
    pub async fn history(
        &self,
        channel: &ChannelId,
        query: &HistoryQuery,
    ) -> Result<ResultPage<SlackMessage>, ApiError> {
        self.messages("conversations.history", FormFields::new(), channel, query).await
    }

    async fn messages(
        &self,
        method: &str,
        mut form: FormFields<'_>,
        channel: &ChannelId,
        query: &HistoryQuery,
    ) -> Result<ResultPage<SlackMessage>, ApiError> {
        form.extend([
            ("channel", channel.to_string()),
            ("include_all_metadata", "true".into()),
            ("inclusive", query.inclusive.to_string()),
            ("limit", query.limit.unwrap_or(PAGE_SIZE).to_string()),
        ]);
        form.extend(query.oldest.map(|ts| ("oldest", ts.to_string())));
        form.extend(query.latest.map(|ts| ("latest", ts.to_string())));
        form.extend(query.cursor.clone().map(|cursor| ("cursor", cursor)));
        let page = ResultPage::of(&self.call(method, form).await?, query.cursor.as_deref(), "messages", |message| {
            SlackMessage::parse(channel, message)
        })?;
        if let Some(newest) = page.items.iter().map(|message| message.ts).max() {
            self.clock().observe(newest);
        }
        Ok(page)
    }
}
