//! A thread's goal.

use serde::Deserialize;

use crate::conversation::agent;

/// The goal of a thread.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CodexGoal {
    objective: String,
    #[serde(with = "CodexGoalStatus")]
    pub status: agent::GoalStatus,
    #[serde(default)]
    tokens_used: u64,
    token_budget: Option<u64>,
    #[serde(default)]
    updated_at: i64,
}

impl CodexGoal {
    /// Whether this is an earlier state of the same goal.
    pub fn is_older_than(&self, other: &Self) -> bool {
        self.objective == other.objective
            && self.updated_at <= other.updated_at
            && (self.updated_at < other.updated_at || self.tokens_used < other.tokens_used)
    }
}

impl From<&CodexGoal> for agent::Goal {
    fn from(goal: &CodexGoal) -> Self {
        Self {
            objective: goal.objective.clone(),
            status: goal.status,
            tokens_used: goal.tokens_used,
            token_budget: goal.token_budget,
        }
    }
}

/// Codex's spelling of a goal's status.
#[derive(Deserialize)]
#[serde(remote = "agent::GoalStatus", rename_all = "camelCase")]
enum CodexGoalStatus {
    Active,
    Paused,
    Complete,
    BudgetLimited,
    UsageLimited,
    #[serde(other)]
    Blocked,
}

/// The reply to any call about the goal.
#[derive(Deserialize)]
pub struct GoalReply {
    pub goal: Option<CodexGoal>,
}
