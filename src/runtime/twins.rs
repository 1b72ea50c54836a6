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
use crate::slack::inbound::Message;

/// How long an `app_mention` waits. Whatever its twin brings later is still merged, or reported.
const TWIN_WAIT: Duration = Duration::from_millis(500);
/// How many mentions are remembered.
const REMEMBERED: usize = 256;

#[derive(Default)]
pub struct Twins(Mutex<VecDeque<Pair>>);

struct Pair {
    channel: ChannelId,
    ts: Ts,
    /// The `app_mention` that waits, or nothing once the `message` has come.
    waiting: Option<oneshot::Sender<Message>>,
}

/// The twin of an `app_mention`.
pub enum Twin {
    /// It came first, and is ahead on its way to the thread.
    Ahead,
    Expected {
        twin: oneshot::Receiver<Message>,
        until: Instant,
    },
}

impl Twins {
    /// Notes the `message` event of a mention, and hands it to the `app_mention` if that is waiting.
    pub fn message_came(&self, message: &Message) {
        if let Some(Pair { waiting: Some(waiting), .. }) = self.replace(message, None) {
            _ = waiting.send(message.clone());
        }
    }

    /// Notes the `app_mention` event of a mention.
    pub fn mention_came(&self, mention: &Message) -> Twin {
        let (waiting, twin) = oneshot::channel();
        match self.replace(mention, Some(waiting)) {
            Some(Pair { waiting: None, .. }) => Twin::Ahead,
            _ => Twin::Expected { twin, until: Instant::now() + TWIN_WAIT },
        }
    }

    /// Remembers the event, and gives what was remembered of its message before.
    fn replace(&self, message: &Message, waiting: Option<oneshot::Sender<Message>>) -> Option<Pair> {
        let mut pairs = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let index = pairs.iter().position(|pair| pair.ts == message.ts && pair.channel == message.channel);
        let before = index.and_then(|index| pairs.remove(index));
        pairs.truncate(REMEMBERED - 1);
        pairs.push_front(Pair { channel: message.channel.clone(), ts: message.ts, waiting });
        before
    }
}

impl Twin {
    /// The `message` event, if it is still to come and comes in time.
    pub async fn wait(self) -> Option<Message> {
        let Self::Expected { twin, until } = self else { return None };
        timeout_at(until, twin).await.ok()?.ok()
    }
}
