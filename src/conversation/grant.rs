//! What "Allow for this thread" covers: no more than the card showed.
//!
//! The thread remembers it, because an agent's own "always" may write to settings that other threads read.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::agent::AskSubject;
use super::notice::Card;

/// The most text of one grant, in bytes, since a thread saves its grants with every commit.
const MAX_BYTES: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Grant {
    /// This very command line.
    Command(String),
    /// Any change to just these files.
    Edit(Vec<PathBuf>),
    /// This tool with this input.
    Tool { name: String, input: String },
}

impl Card {
    /// Nothing if the request could not be recognised again. The same screen need not mean the same thing next time.
    pub fn grant(&self) -> Option<Grant> {
        let (bytes, grant) = match &self.subject {
            _ if !self.files.is_empty() => {
                (self.files.iter().map(|file| file.as_os_str().len()).sum(), Grant::Edit(self.files.clone()))
            }
            AskSubject::Command(command) => (command.len(), Grant::Command(command.clone())),
            AskSubject::Tool { name, input } => {
                (name.len() + input.len(), Grant::Tool { name: name.clone(), input: input.clone() })
            }
            AskSubject::Diff(_) | AskSubject::Screen(_) | AskSubject::Questions(_) => return None,
        };
        (bytes <= MAX_BYTES).then_some(grant)
    }
}
