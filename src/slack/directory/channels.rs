//! What channels are called, which ones the bot is in, and who else is in them.

use tracing::warn;

use super::KEPT_FOR;
use crate::conversation::{ChannelId, UserId};
use crate::slack::Slack;
use crate::slack::api::{ApiError, ChannelInfo, MAX_PAGES};
use crate::slack::rates::{ApiMethod, Priority};

impl Slack {
    /// A channel's name. Gives nothing if Slack won't say, as for a private channel that the bot is not in.
    pub async fn channel_name(&self, channel: &ChannelId) -> Option<String> {
        let fetch = || {
            let slack = self.clone();
            let channel = channel.clone();
            async move { Ok(slack.channel_info(&channel, Priority::Urgent).await?.name) }
        };
        self.directory.channel_names.get(channel, KEPT_FOR, fetch).await.ok()?
    }

    /// What Slack says of a channel now. It is not remembered, since a channel can be made private at any time.
    pub(in crate::slack) async fn channel_info(
        &self,
        channel: &ChannelId,
        priority: Priority,
    ) -> Result<ChannelInfo, ApiError> {
        self.pacer.call(ApiMethod::ChannelInfo, priority, || self.api.channel(channel)).await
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
    pub(in crate::slack) async fn is_in_channel(&self, channel: &ChannelId, user: &UserId) -> Result<bool, ApiError> {
        let mut cursor = None;
        for _ in 0..MAX_PAGES {
            let read = || self.api.channel_members(channel, cursor.as_deref());
            let page = self.pacer.call(ApiMethod::Members, Priority::Timely, read).await?;
            let is_member = page.items.contains(user);
            if is_member || page.next.is_none() {
                return Ok(is_member);
            }
            cursor = page.next;
        }
        Ok(false)
    }
}
