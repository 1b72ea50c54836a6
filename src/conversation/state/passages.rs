//! The passages of the running turn that nobody has seen yet.

use serde::{Deserialize, Serialize};

use crate::conversation::agent::Passage;
use crate::conversation::fingerprint::fingerprint;

/// How many bytes of passages are kept for the turn's outcome. Beyond that they are posted at once.
const MAX_UNSEEN_BYTES: usize = 32 << 10;
/// How much of a passage's beginning tells it from others.
const FINGERPRINT_BYTES: usize = 1024;

/// The passages that are kept to go ahead of the turn's outcome.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Passages {
    #[serde(rename = "unseen")]
    unseen: Vec<String>,
    /// The fingerprint of the newest passage that was kept, whether or not it has been posted since.
    #[serde(rename = "newest_fingerprint")]
    newest_fingerprint: Option<u64>,
}

impl Passages {
    pub fn has_unseen(&self) -> bool {
        !self.unseen.is_empty()
    }

    pub fn is_over_limit(&self) -> bool {
        self.unseen.iter().map(String::len).sum::<usize>() > MAX_UNSEEN_BYTES
    }

    /// Whether this is the newest passage that was kept.
    pub fn is_newest(&self, passage: &Passage) -> bool {
        self.newest_fingerprint == Some(fingerprint_of_beginning(&passage.text))
    }

    pub fn keep(&mut self, text: String) {
        self.newest_fingerprint = Some(fingerprint_of_beginning(&text));
        self.unseen.push(text);
    }

    /// Takes the unseen passages as one text.
    pub fn take_text(&mut self) -> String {
        self.take_text_before("")
    }

    /// Takes the unseen passages and puts `last` after them. A passage that the agent went on to repeat is left out.
    pub fn take_text_before(&mut self, last: &str) -> String {
        let mut text = last.to_owned();
        for passage in self.take_unseen().into_iter().rev() {
            if text.is_empty() {
                text = passage;
            } else if !text.contains(passage.trim()) {
                text = format!("{}\n\n{text}", passage.trim_end());
            }
        }
        text
    }

    pub(super) fn take_unseen(&mut self) -> Vec<String> {
        std::mem::take(&mut self.unseen)
    }

    /// Puts back what [`Self::take_unseen`] took out.
    pub(super) fn restore_unseen(&mut self, unseen: Vec<String>) {
        self.unseen = unseen;
    }
}

fn fingerprint_of_beginning(text: &str) -> u64 {
    let text = text.trim();
    fingerprint(&text.as_bytes()[..text.len().min(FINGERPRINT_BYTES)])
}
