//! The turn that is under way.

use serde::{Deserialize, Serialize};

use super::request::RequestId;
use super::tool_calls::ToolCallCounts;
use crate::conversation::notice::TurnProgress;
use crate::conversation::{Actor, RunId, Time, TurnId};

/// The work that one placeholder stands for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turn {
    #[serde(rename = "id")]
    pub id: TurnId,
    /// The oldest request that the turn serves. A Stop from before that is not aimed at it.
    #[serde(rename = "oldest_request")]
    pub oldest_request: RequestId,
    #[serde(rename = "began")]
    pub began: Time,
    /// Who made the request that it was given last.
    #[serde(rename = "requester")]
    pub requester: Actor,
    /// Who made the request that it began with. The agent reads Slack for them, whoever speaks later.
    #[serde(rename = "authority", default)]
    pub authority: Actor,
    #[serde(rename = "phase")]
    pub phase: TurnPhase,
    #[serde(rename = "has_placeholder")]
    pub has_placeholder: bool,
    /// Whether the turn is in line for an agent slot.
    #[serde(rename = "waits_for_slot", default)]
    pub waits_for_slot: bool,
    /// Whether the turn has posted something that will do as an answer, such as a question or a picture.
    #[serde(rename = "has_responded")]
    pub has_responded: bool,
    /// Whether an approver has allowed whatever it asks to do.
    #[serde(rename = "is_allowed", default)]
    pub is_allowed: bool,
    #[serde(rename = "tool_calls", default)]
    pub tool_calls: ToolCallCounts,
}

/// How far a turn has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TurnPhase {
    /// The turn waits for the agent, or for the agent to take its first request.
    #[serde(rename = "starting")]
    Starting,
    #[serde(rename = "running")]
    Running(RunId),
    /// One run of a goal has ended, and the next has not begun.
    #[serde(rename = "between_runs")]
    BetweenRuns,
    /// A restart cut the turn off, and the agent's history may tell how far it got.
    #[serde(rename = "recovering")]
    Recovering,
    #[serde(rename = "stopping")]
    Stopping,
}

/// The turn that a run or a task came of. This outlives the turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TurnOrigin {
    #[serde(rename = "turn")]
    pub turn: TurnId,
    #[serde(rename = "oldest_request")]
    pub oldest_request: RequestId,
    #[serde(rename = "requester")]
    pub requester: Actor,
    #[serde(rename = "authority", default)]
    pub authority: Actor,
}

/// What the placeholder was last made to show, and when.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShownPlaceholder {
    #[serde(rename = "progress")]
    pub progress: TurnProgress,
    #[serde(rename = "at")]
    pub at: Time,
}

impl Turn {
    pub fn new(id: TurnId, oldest_request: RequestId, requester: Actor, now: Time) -> Self {
        Self {
            id,
            oldest_request,
            began: now,
            authority: requester.clone(),
            requester,
            phase: TurnPhase::Starting,
            has_placeholder: false,
            waits_for_slot: false,
            has_responded: false,
            is_allowed: false,
            tool_calls: ToolCallCounts::default(),
        }
    }

    /// The run that is open, if one is.
    pub fn run(&self) -> Option<&RunId> {
        match &self.phase {
            TurnPhase::Running(run) => Some(run),
            _ => None,
        }
    }

    pub fn origin(&self) -> TurnOrigin {
        let Self { id, oldest_request, requester, authority, .. } = self.clone();
        TurnOrigin { turn: id, oldest_request, requester, authority }
    }
}
