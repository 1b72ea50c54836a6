//! Gathers the chunks of the agent's newest message.

use std::time::Duration;

use tokio::time::Instant;

use crate::conversation::agent::Passage;

pub const ANSWER_LIMIT_MIB: usize = 4;
pub const ANSWER_LIMIT: usize = ANSWER_LIMIT_MIB << 20;

/// Less than the shortest wait before a retry.
const PAUSE: Duration = Duration::from_millis(1500);

/// The text since the last tool call. It is the answer unless something follows it.
#[derive(Default)]
pub struct StreamedMessage {
    text: String,
    /// When the newest chunk came.
    heard: Option<Instant>,
    /// The text stood still for long enough that its stream may have been cut and begun again.
    pub paused: bool,
    /// Chunks were left out at [`ANSWER_LIMIT`].
    pub is_truncated: bool,
}

impl StreamedMessage {
    pub fn push(&mut self, chunk: &str, now: Instant) {
        self.paused |= self.has_stood_still(now);
        self.heard = Some(now);
        if !self.is_truncated {
            let end = chunk.floor_char_boundary(ANSWER_LIMIT - self.text.len());
            self.is_truncated = end < chunk.len();
            self.text.push_str(&chunk[..end]);
        }
    }

    pub fn has_stood_still(&self, now: Instant) -> bool {
        self.heard.is_some_and(|last| now >= last + PAUSE)
    }

    /// Whether a new message that begins with `chunk` picks this one up in mid-sentence. The protocol has no other sign
    /// that the output limit cut a message off.
    pub fn is_continued_by(&self, chunk: &str) -> bool {
        let ends_in_mid_sentence = self.text.ends_with(|last: char| last.is_alphanumeric() || ",;-_( ".contains(last));
        let starts_a_sentence = chunk.starts_with(|first: char| first.is_uppercase() || "#*`[{>|".contains(first));
        ends_in_mid_sentence && !starts_a_sentence
    }

    /// Whether this is the summary with which opencode compacts a session, which it streams like any message.
    pub fn is_summary(&self) -> bool {
        let has_its_sections =
            ["\n## Work State\n", "\n## Next Move\n"].iter().all(|heading| self.text.contains(heading));
        self.text.trim_start().starts_with("## Objective\n") && has_its_sections
    }

    pub fn take_text(&mut self) -> Option<String> {
        let text = std::mem::take(&mut self.text);
        if text.trim().is_empty() { None } else { Some(text) }
    }

    pub fn into_passage(mut self, finished: bool) -> Option<Passage> {
        Some(Passage { text: self.take_text()?, finished })
    }
}
