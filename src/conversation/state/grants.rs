//! What people have allowed for the thread: no more than the card or its button showed.
//!
//! The thread remembers it, because an agent's own "always" may write to settings that other threads read.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::push_bounded;
use crate::conversation::agent::{AskClass, AskSubject};
use crate::conversation::notice::Card;

/// How many grants a thread remembers. The oldest are asked for again.
const MAX_GRANTS: usize = 100;
/// The most text of one grant, in bytes, since a thread saves all its grants together.
const MAX_GRANT_BYTES: usize = 16 << 10;

/// What people have allowed for this thread, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Grants(Vec<Grant>);

/// One thing that the agent may do without asking again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Grant {
    /// This very command line.
    #[serde(rename = "command")]
    Command(String),
    /// Any change to just these files.
    #[serde(rename = "edit")]
    Edit(Vec<PathBuf>),
    /// This tool with this input.
    #[serde(rename = "tool")]
    Tool {
        #[serde(rename = "name")]
        name: String,
        #[serde(rename = "input")]
        input: String,
    },
    #[serde(rename = "class")]
    Class(AskClass),
}

impl Grants {
    /// Whether what the card asks for has been allowed.
    pub fn cover(&self, card: &Card) -> bool {
        let class = card.class.clone().map(Grant::Class);
        card.is_plain_approval() && card.grant().into_iter().chain(class).any(|grant| self.0.contains(&grant))
    }

    /// Allows what the card asks for, if that can be recognised again.
    pub fn allow(&mut self, card: &Card) {
        if let Some(grant) = card.grant() {
            push_bounded(&mut self.0, grant, MAX_GRANTS);
        }
    }

    pub fn allow_class(&mut self, class: AskClass) {
        push_bounded(&mut self.0, Grant::Class(class), MAX_GRANTS);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl Grant {
    fn bytes(&self) -> usize {
        match self {
            Self::Command(text) | Self::Class(AskClass::CommandPrefix(text) | AskClass::Tool(text)) => text.len(),
            Self::Edit(files) => files.iter().map(|file| file.as_os_str().len()).sum(),
            Self::Tool { name, input } => name.len() + input.len(),
        }
    }
}

impl Card {
    /// What "Allow for this thread" would grant, unless the ask could not be recognised again.
    pub fn grant(&self) -> Option<Grant> {
        let grant = match &self.subject {
            _ if !self.is_plain_approval() => return None,
            _ if !self.files.is_empty() => Grant::Edit(self.files.clone()),
            AskSubject::Command(command) => Grant::Command(command.clone()),
            AskSubject::Tool { name, input } => Grant::Tool { name: name.clone(), input: input.clone() },
            // The same screen need not mean the same thing next time.
            _ => return None,
        };
        if grant.bytes() <= MAX_GRANT_BYTES { Some(grant) } else { None }
    }
}
