//! A turn, and how it ended.

use serde::Deserialize;

use super::item::{CodexItem, message_activities};
use crate::conversation::agent::{Passage, RunEnd};
use crate::conversation::{PromptId, RunId};
use crate::harness::draft::AnswerDraft;

/// A turn, as a notification or the history gives it.
#[derive(Deserialize)]
pub struct CodexTurn {
    pub id: RunId,
    #[serde(default)]
    pub status: CodexTurnStatus,
    #[serde(default)]
    pub items: Vec<CodexItem>,
    pub error: Option<TurnError>,
}

impl CodexTurn {
    /// The last message among the turn's items that can be an answer.
    pub fn last_answer(&self) -> Option<&str> {
        self.items.iter().rev().find_map(|item| match item {
            CodexItem::AgentMessage(message) if message.is_answer() => Some(message.text.as_str()),
            _ => None,
        })
    }

    /// The passages and the end of a turn from the history, which has all of its items.
    pub fn passages_and_end(&self) -> (Vec<Passage>, RunEnd) {
        let mut draft = AnswerDraft::default();
        let activities = self.items.iter().flat_map(|item| match item {
            CodexItem::Plan { text } => message_activities(text, Some("final_answer")),
            item => item.activities(),
        });
        let mut passages: Vec<_> = activities.filter_map(|activity| draft.follow(activity)).collect();
        let (last, end) = draft.end(self.end(draft.text()));
        passages.extend(last);
        (passages, end)
    }

    /// How it ended, given its answer. One that history shows in progress was cut off with its process.
    pub fn end(&self, answer: Option<&str>) -> RunEnd {
        match (self.status, &self.error, answer) {
            (CodexTurnStatus::Interrupted | CodexTurnStatus::InProgress, ..) => RunEnd::Interrupted,
            (CodexTurnStatus::Failed, Some(error), _) | (_, Some(error), None) => RunEnd::Failed(error.in_full()),
            (CodexTurnStatus::Failed, None, _) => {
                RunEnd::Failed("Codex said that the turn failed, but not why.".to_owned())
            }
            (_, _, Some(answer)) => RunEnd::Answered(answer.to_owned()),
            (_, None, None) => RunEnd::Silent,
        }
    }

    /// The id of each prompt in the turn. One that came without an id is `None`.
    pub fn echoes(&self) -> impl Iterator<Item = Option<&PromptId>> {
        self.items.iter().filter_map(|item| match item {
            CodexItem::UserMessage { client_id } => Some(client_id.as_ref()),
            _ => None,
        })
    }
}

/// How far a turn has got. An unknown status counts as a normal end.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CodexTurnStatus {
    InProgress,
    Interrupted,
    Failed,
    #[default]
    #[serde(other)]
    Completed,
}

/// Why a turn failed, or is being retried.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TurnError {
    message: String,
    additional_details: Option<String>,
}

impl TurnError {
    /// The cause alone. While Codex retries, the message is only a count, and the details hold the cause.
    pub fn cause(&self) -> &str {
        self.additional_details.as_deref().filter(|details| !details.trim().is_empty()).unwrap_or(&self.message)
    }

    /// The message, and the cause if the message lacks it.
    pub fn in_full(&self) -> String {
        if self.message.contains(self.cause()) {
            self.message.clone()
        } else {
            format!("{}\n{}", self.message, self.cause())
        }
    }
}

/// The reply to `turn/start`.
#[derive(Deserialize)]
pub struct TurnReply {
    pub turn: CodexTurn,
}
