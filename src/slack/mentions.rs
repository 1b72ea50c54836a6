//! Pairs the two events of a mention.
//!
//! A mention in a channel comes as `app_mention` and as `message`, in either order, and only the second is sure to
//! have the message's files and attachments. So an `app_mention` that comes first waits for its twin, which is
//! usually right behind it.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use crate::conversation::{ChannelId, Ts};
use crate::slack::inbound::SlackMessage;

/// How long an `app_mention` waits. Whatever its twin brings later is still merged, or reported.
const PAIR_WAIT: Duration = Duration::from_millis(500);
/// How many mentions are remembered.
const REMEMBERED: usize = 256;

#[derive(Default)]
pub struct MentionPairs(Mutex<VecDeque<Pair>>);

struct Pair {
    channel: ChannelId,
    ts: Ts,
    /// The `app_mention` that waits, or nothing once the `message` has come.
    waiting: Option<oneshot::Sender<SlackMessage>>,
}

/// The twin of an `app_mention`.
pub enum MessageHalf {
    /// It came first, and is ahead on its way to the thread.
    Ahead,
    Expected {
        half: oneshot::Receiver<SlackMessage>,
        until: Instant,
    },
}

impl MentionPairs {
    /// Notes the `message` event of a mention, and hands it to the `app_mention` if that is waiting.
    pub fn message_came(&self, message: &SlackMessage) {
        if let Some(Pair { waiting: Some(waiting), .. }) = self.replace(message, None) {
            _ = waiting.send(message.clone());
        }
    }

    /// Notes the `app_mention` event of a mention.
    pub fn mention_came(&self, mention: &SlackMessage) -> MessageHalf {
        let (waiting, half) = oneshot::channel();
        match self.replace(mention, Some(waiting)) {
            Some(Pair { waiting: None, .. }) => MessageHalf::Ahead,
            _ => MessageHalf::Expected { half, until: Instant::now() + PAIR_WAIT },
        }
    }

    /// Remembers the event, and gives what was remembered of its message before.
    fn replace(&self, message: &SlackMessage, waiting: Option<oneshot::Sender<SlackMessage>>) -> Option<Pair> {
        let mut pairs = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let index = pairs.iter().position(|pair| pair.ts == message.ts && pair.channel == message.channel);
        let before = index.and_then(|index| pairs.remove(index));
        pairs.truncate(REMEMBERED - 1);
        pairs.push_front(Pair { channel: message.channel.clone(), ts: message.ts, waiting });
        before
    }
}

impl MessageHalf {
    /// The `message` event, if it is still to come and comes in time.
    pub async fn wait(self) -> Option<SlackMessage> {
        let Self::Expected { half, until } = self else { return None };
        timeout_at(until, half).await.ok()?.ok()
    }
}
