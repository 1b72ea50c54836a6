//! Gathers the chunks of the agent's newest message.

use std::time::Duration;

use tokio::time::Instant;

/// The most text that one message keeps.
pub const ANSWER_LIMIT_MIB: usize = 4;
pub const ANSWER_LIMIT: usize = ANSWER_LIMIT_MIB << 20;

/// A gap between chunks that may hide a retry. It is less than the shortest wait before one.
const PAUSE: Duration = Duration::from_millis(1500);

/// The text since the last tool call. It is the answer unless something follows it.
#[derive(Default)]
pub struct StreamedMessage {
    text: String,
    pub last_chunk_at: Option<Instant>,
    /// The text stood still for long enough that its stream may have been cut and begun again.
    pub has_paused: bool,
    /// Chunks were left out at [`ANSWER_LIMIT`].
    pub is_truncated: bool,
}

impl StreamedMessage {
    pub fn push(&mut self, chunk: &str, now: Instant) {
        self.has_paused |= self.is_paused(now);
        self.last_chunk_at = Some(now);
        if !self.is_truncated {
            let end = chunk.floor_char_boundary(ANSWER_LIMIT - self.text.len());
            self.is_truncated = end < chunk.len();
            self.text.push_str(&chunk[..end]);
        }
    }

    /// Whether the text has stood still for a while now.
    pub fn is_paused(&self, now: Instant) -> bool {
        self.last_chunk_at.is_some_and(|last| now >= last + PAUSE)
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

    /// Takes the text, unless it is blank.
    pub fn take_text(&mut self) -> Option<String> {
        let text = std::mem::take(&mut self.text);
        if text.trim().is_empty() { None } else { Some(text) }
    }
}
