//! A card, and how it was closed.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::conversation::agent::{AskClass, AskOption, AskSubject, Reply};
use crate::conversation::{Actor, UserId};

/// An ask, as the thread sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    /// Whose work the ask came of.
    #[serde(rename = "requester")]
    pub requester: Actor,
    /// The ids of the people and user groups to notify in the requester's place, who may not answer it.
    #[serde(rename = "approvers", default)]
    pub approvers: Vec<String>,
    /// The helper that asks, if it is not the main agent.
    #[serde(rename = "helper")]
    pub helper: Option<String>,
    /// The agent's own explanation.
    #[serde(rename = "reason")]
    pub reason: Option<String>,
    #[serde(rename = "subject")]
    pub subject: AskSubject,
    /// The files that the action changes, if that is all that it does.
    #[serde(rename = "files", default)]
    pub files: Vec<PathBuf>,
    #[serde(rename = "class", default)]
    pub class: Option<AskClass>,
    #[serde(rename = "options", default)]
    pub options: Vec<AskOption>,
    /// The answers to its questions so far.
    #[serde(rename = "answers")]
    pub answers: Vec<String>,
}

/// One line of a message into which answered cards are folded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AnsweredCard {
    /// The beginning of the command, the files' names, or the tool.
    #[serde(rename = "summary")]
    pub summary: String,
    #[serde(rename = "outcome")]
    pub outcome: CardOutcome,
}

/// Why a card is closed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CardOutcome {
    #[serde(rename = "chosen")]
    Chosen {
        #[serde(rename = "by")]
        by: UserId,
        #[serde(rename = "reply")]
        reply: Reply,
    },
    /// This person allowed the ask's whole class.
    #[serde(rename = "class_allowed")]
    ClassAllowed {
        #[serde(rename = "by")]
        by: UserId,
        #[serde(rename = "class")]
        class: AskClass,
    },
    /// This person's reply asks for another plan.
    #[serde(rename = "revised")]
    Revised(UserId),
    /// Another plan has taken its place, or planning has ended.
    #[serde(rename = "replaced")]
    Replaced,
    #[serde(rename = "slot_given_up")]
    SlotGivenUp,
    /// Nobody answered for this long.
    #[serde(rename = "expired")]
    Expired(Duration),
    #[serde(rename = "stopped")]
    Stopped,
    #[serde(rename = "turn_ended")]
    TurnEnded,
    #[serde(rename = "restart")]
    Restart,
    /// The agent no longer asks.
    #[serde(rename = "dropped")]
    Dropped,
}

impl CardOutcome {
    /// Who closed the card, if a person did.
    pub fn person(&self) -> Option<&UserId> {
        match self {
            Self::Chosen { by, .. } | Self::ClassAllowed { by, .. } | Self::Revised(by) => Some(by),
            _ => None,
        }
    }
}
