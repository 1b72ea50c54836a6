//! What the scripted agent saw and did, and a way to hold its turns.

use std::fs;
use std::path::PathBuf;

use turnwatch::demo::agent::{JournalEntry, JournalItem, history};

use super::Bot;

/// Holds a turn of the scripted agent until it is opened. In a prompt it reads `await PATH`.
pub struct TurnGate(PathBuf);

impl TurnGate {
    pub fn open(&self) {
        fs::write(&self.0, "").unwrap();
    }
}

impl std::fmt::Display for TurnGate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "await {}", self.0.display())
    }
}

impl Bot {
    pub fn gate(&self) -> TurnGate {
        TurnGate(self.path(format!("gate-{}", uuid::Uuid::new_v4())))
    }

    pub fn agent_history(&self) -> Vec<JournalEntry> {
        history(&self.path("sessions")).unwrap()
    }

    /// Every prompt that reached the scripted agent, oldest first.
    pub fn prompts(&self) -> Vec<String> {
        let prompt = |entry: JournalEntry| if let JournalItem::Prompt(text) = entry.what { Some(text) } else { None };
        self.agent_history().into_iter().filter_map(prompt).collect()
    }

    pub fn cancels(&self) -> usize {
        self.agent_history().iter().filter(|entry| entry.what == JournalItem::Cancel).count()
    }

    /// Waits until the scripted agent has got a prompt with this text in it.
    pub async fn prompted(&self, text: &str) -> JournalEntry {
        let wanted = |entry: &JournalEntry| matches!(&entry.what, JournalItem::Prompt(prompt) if prompt.contains(text));
        self.poll(&format!("the prompt {text:?}"), || self.agent_history().into_iter().find(wanted)).await
    }
}
