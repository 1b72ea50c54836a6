//! Merges the two events of a mention.
//!
//! A mention in a channel comes as `app_mention` and as `message`, in either order, and only the `message` event is
//! sure to have the files and attachments. So an `app_mention` that comes first waits for the `message` event, which
//! is usually right behind it.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout, timeout_at};

use super::Slack;
use super::inbound::SlackMessage;
use super::rates::Priority;
use crate::conversation::{ChannelId, Message, MissingContent, Ts};

/// How long an `app_mention` waits. Whatever the `message` event brings later is still merged, or reported.
const MESSAGE_EVENT_WAIT: Duration = Duration::from_millis(500);
/// How long Slack's history gets to hand over a message whose `message` event has not come.
const READ_BACK_WAIT: Duration = Duration::from_secs(1);
/// How many mentions are remembered.
const MAX_REMEMBERED: usize = 256;

/// The kind of event in which a message came. A change has its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessageEvent {
    Message,
    Mention,
    Edit(Ts),
    Preview(Ts),
}

/// Pairs the events of the latest mentions.
pub struct MentionPairs {
    slack: Slack,
    /// Newest first.
    recent: Mutex<VecDeque<RecentMention>>,
}

/// A mention of which at least one event has come.
struct RecentMention {
    channel: ChannelId,
    ts: Ts,
    latest: LatestEvent,
}

/// Which of a mention's events came last.
enum LatestEvent {
    Message,
    /// The `app_mention`, which waits to be sent the `message` event.
    Mention(oneshot::Sender<SlackMessage>),
}

/// Whether an event is the whole of its message, and if not, where the rest is.
pub enum Pairing {
    /// The event is no `app_mention`, so it has the files and attachments.
    Whole,
    /// An `app_mention` with nothing to wait for: the `message` event came first, or an edit made Slack send it again.
    MentionAlone,
    /// An `app_mention` whose `message` event is still to come.
    MentionWaiting { message_event: oneshot::Receiver<SlackMessage>, until: Instant },
}

impl MentionPairs {
    pub fn new(slack: Slack) -> Self {
        Self { slack, recent: Mutex::default() }
    }

    /// Notes an event. Call this as soon as it comes, since an `app_mention` may be waiting for it.
    pub fn pair(&self, message: &SlackMessage, event: MessageEvent) -> Pairing {
        match event {
            MessageEvent::Mention if message.edited.is_some() => Pairing::MentionAlone,
            MessageEvent::Mention => {
                let (sender, message_event) = oneshot::channel();
                match self.remember(message, LatestEvent::Mention(sender)) {
                    Some(LatestEvent::Message) => Pairing::MentionAlone,
                    _ => Pairing::MentionWaiting { message_event, until: Instant::now() + MESSAGE_EVENT_WAIT },
                }
            }
            MessageEvent::Message if message.mentions.contains(&self.slack.identity.user) => {
                if let Some(LatestEvent::Mention(waiting)) = self.remember(message, LatestEvent::Message) {
                    _ = waiting.send(message.clone());
                }
                Pairing::Whole
            }
            MessageEvent::Message | MessageEvent::Edit(_) | MessageEvent::Preview(_) => Pairing::Whole,
        }
    }

    /// Adds to `translated` what the other event of `message` brings, and notes what it may still lack.
    pub async fn complete(&self, translated: &mut Message, message: &SlackMessage, pairing: Pairing) {
        let is_mention = !matches!(pairing, Pairing::Whole);
        let whole = self.other_event(message, pairing).await;
        if let Some(whole) = &whole {
            translated.body.merge(&self.slack.translate(whole, translated.author.clone()).body);
        }
        if message.content.lacks_preview() && whole.as_ref().is_none_or(|whole| whole.content.lacks_preview()) {
            translated.lacking = Some(MissingContent::Preview);
        } else if is_mention && whole.is_none() {
            translated.lacking = Some(MissingContent::Material);
        }
    }

    /// The whole of a message whose `app_mention` has come first.
    pub async fn other_event(&self, message: &SlackMessage, pairing: Pairing) -> Option<SlackMessage> {
        let Pairing::MentionWaiting { message_event, until } = pairing else { return None };
        match timeout_at(until, message_event).await {
            Ok(Ok(whole)) => Some(whole),
            _ => self.read_back(message).await,
        }
    }

    /// Reads a mention from Slack's history, since its `message` event is late and may never come.
    async fn read_back(&self, mention: &SlackMessage) -> Option<SlackMessage> {
        let reading = self.slack.message_at(&mention.channel, mention.ts, 2, Priority::Timely);
        timeout(READ_BACK_WAIT, reading).await.ok()?.ok()?
    }

    /// Remembers an event, and gives the one before it for the same message.
    fn remember(&self, message: &SlackMessage, latest: LatestEvent) -> Option<LatestEvent> {
        let mut recent = self.recent.lock();
        let index = recent.iter().position(|mention| mention.ts == message.ts && mention.channel == message.channel);
        let before = index.and_then(|index| recent.remove(index));
        recent.truncate(MAX_REMEMBERED - 1);
        recent.push_front(RecentMention { channel: message.channel.clone(), ts: message.ts, latest });
        before.map(|mention| mention.latest)
    }
}
