//! The answers of a goal's runs, which are posted together so that they don't flood the thread.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::conversation::Time;

/// The least time between two posts of a goal's answers.
const INTERVAL: Duration = Duration::from_secs(60);
/// Answers that add up to more bytes than this are posted at once.
const MAX_BYTES: usize = 256 << 10;

/// A goal's answers that are waiting to be posted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GoalDigest {
    #[serde(rename = "answers")]
    answers: Vec<String>,
    #[serde(rename = "last_posted")]
    last_posted: Option<Time>,
}

impl GoalDigest {
    /// Adds an answer, unless it repeats the one before it.
    pub fn add(&mut self, answer: String) {
        if self.answers.last() != Some(&answer) {
            self.answers.push(answer);
        }
    }

    /// When the answers are to be posted, if there are any.
    pub fn due_at(&self, now: Time) -> Option<Time> {
        let bytes: usize = self.answers.iter().map(String::len).sum();
        match self.last_posted {
            _ if bytes == 0 => None,
            Some(last_posted) if bytes <= MAX_BYTES => Some(last_posted + INTERVAL),
            _ => Some(now),
        }
    }

    /// Takes the answers as one Markdown text to post now, if there are any.
    pub fn take(&mut self, now: Time) -> Option<String> {
        if self.answers.is_empty() {
            return None;
        }
        self.last_posted = Some(now);
        Some(std::mem::take(&mut self.answers).join("\n\n---\n\n"))
    }
}
