//! What a button carries, since a click says little about where it was.

use serde::{Deserialize, Serialize};

use crate::conversation::{Choice, Serial, ThreadId, Ts};

/// Buttons stay in Slack for years, so this format can only grow.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Button {
    pub thread: ThreadId,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    StopTurn(Serial),
    /// For a thread that was listed with no turn running.
    StopUpTo(Ts),
    StopTask(Serial),
    Choose(Serial, Choice),
}

impl Button {
    pub fn value(&self) -> String {
        serde_json::to_string(self).expect("a button is plain data")
    }

    pub fn parse(value: &str) -> serde_json::Result<Self> {
        serde_json::from_str(value)
    }
}
