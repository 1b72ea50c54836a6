//! Recognises the bot's own posts in Slack, which is how it finds out whether a call with no reply has landed.

use std::time::Duration;

use super::Slack;
use super::inbound::SlackMessage;
use crate::conversation::PostId;

/// A call that got no reply has surely landed after this long, if it ever does.
pub(super) const SURELY_LANDED_AFTER: Duration = Duration::from_secs(30);
/// How far the offset to Slack's clock may be wrong, when looking for a post.
pub(super) const CLOCK_SKEW: Duration = Duration::from_mins(10);

/// What is known of the calls that have been made for a post.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PriorCalls {
    /// The post is new.
    None,
    /// Any call may have reached Slack, as for a post that was owed when the bot started.
    Unknown,
}

/// The id that one part of a post carries in its metadata, by which it is found in its thread.
pub(super) fn post_id(post: PostId, part: u32) -> String {
    format!("{post}-{part}")
}

/// The post and the part that a message's metadata names. Any app can write such metadata.
pub(super) fn part_of(message: &SlackMessage) -> Option<(PostId, u32)> {
    let (post, part) = message.post_id.as_ref()?.split_once('-')?;
    Some((PostId(post.parse().ok()?), part.parse().ok()?))
}

impl Slack {
    /// Whether the bot itself posted the message.
    pub fn is_own(&self, message: &SlackMessage) -> bool {
        let is_own_bot = |bot| message.user.is_none() && message.app_ids.contains(bot);
        message.user.as_ref() == Some(&self.identity.user) || self.identity.bot_id.as_ref().is_some_and(is_own_bot)
    }

    /// Which of the bot's posts a message belongs to, if it is one of the bot's own.
    pub fn own_post(&self, message: &SlackMessage) -> Option<PostId> {
        if self.is_own(message) { part_of(message).map(|(post, _)| post) } else { None }
    }

    /// Whether the bot itself posted the message, with this id in its metadata.
    pub(super) fn is_own_with_id(&self, message: &SlackMessage, id: &str) -> bool {
        self.is_own(message) && message.post_id.as_deref() == Some(id)
    }
}
