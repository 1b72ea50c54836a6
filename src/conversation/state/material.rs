//! What a thread knows of the material of recent requests: their files and quotes, to which Slack may yet add.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::push_bounded;
use crate::conversation::{Message, MissingContent, Time, Ts};

/// How long a request waits for the preview of a link to a Slack message.
const PREVIEW_WAIT: Duration = Duration::from_secs(2);
/// For how many messages a thread remembers the material.
const MAX_SEEN: usize = 20;

/// The material that the thread has had of its latest requests.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SeenMaterial(Vec<SeenMessage>);

/// The material that the thread has had of one message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SeenMessage {
    #[serde(rename = "ts")]
    pub ts: Ts,
    /// The keys of its files and quotes.
    #[serde(rename = "keys")]
    pub keys: Vec<String>,
    /// Whether the message held nothing at all, and was answered with the help text.
    #[serde(rename = "was_empty")]
    pub was_empty: bool,
}

impl SeenMaterial {
    pub fn at(&self, ts: Ts) -> Option<&SeenMessage> {
        self.0.iter().find(|seen| seen.ts == ts)
    }

    /// Remembers a message's material, in the place of what an earlier version of it held.
    pub fn remember(&mut self, seen: SeenMessage) {
        self.0.retain(|earlier| earlier.ts != seen.ts);
        push_bounded(&mut self.0, seen, MAX_SEEN);
    }

    /// Adds to the material of a message, if the message is remembered.
    pub fn add_keys(&mut self, ts: Ts, keys: Vec<String>) {
        if let Some(seen) = self.0.iter_mut().find(|seen| seen.ts == ts) {
            seen.keys.extend(keys);
        }
    }
}

/// The requests that wait for the preview of a link.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AwaitedPreviews(Vec<AwaitedPreview>);

/// A message that waits for its preview, and until when.
#[derive(Clone, Debug, PartialEq, Eq)]
struct AwaitedPreview {
    message: Ts,
    until: Time,
}

impl AwaitedPreviews {
    /// Begins the wait for a message's preview if it lacks one, and else ends that wait.
    pub fn note_message(&mut self, message: &Message, now: Time) {
        self.0.retain(|awaited| awaited.message != message.ts && awaited.until > now);
        if message.lacking == Some(MissingContent::Preview) {
            self.0.push(AwaitedPreview { message: message.ts, until: now + PREVIEW_WAIT });
        }
    }

    pub fn remove(&mut self, message: Ts) {
        self.0.retain(|awaited| awaited.message != message);
    }

    /// Until when a message waits for its preview.
    pub fn deadline(&self, message: Ts) -> Option<Time> {
        self.0.iter().find(|awaited| awaited.message == message).map(|awaited| awaited.until)
    }
}
