//! What the `!` commands show.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{RepoStatus, TurnActivity};
use crate::conversation::SpooledFile;
use crate::conversation::agent::{FinishedStep, Goal};

/// What `!status` shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadStatus {
    #[serde(rename = "turn")]
    pub turn: Option<RunningTurnStatus>,
    /// How many requests wait.
    #[serde(rename = "waiting")]
    pub waiting: usize,
    #[serde(rename = "draining")]
    pub draining: bool,
    /// How many tasks run.
    #[serde(rename = "tasks")]
    pub tasks: usize,
    #[serde(rename = "goal")]
    pub goal: Option<Goal>,
    #[serde(rename = "agent")]
    pub agent: String,
    #[serde(rename = "agent_running")]
    pub agent_running: bool,
    #[serde(rename = "model")]
    pub model: Option<String>,
    #[serde(rename = "effort", default)]
    pub effort: Option<String>,
    #[serde(rename = "planning", default)]
    pub planning: bool,
    #[serde(rename = "muted")]
    pub muted: bool,
    #[serde(rename = "repo", default)]
    pub repo: Option<Box<RepoStatus>>,
}

/// What `!status` shows of the running turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunningTurnStatus {
    #[serde(rename = "age")]
    pub age: Duration,
    #[serde(rename = "activity")]
    pub activity: TurnActivity,
}

/// What `!log` shows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepLog {
    /// The turn's latest steps, oldest first.
    #[serde(rename = "steps")]
    pub steps: Vec<FinishedStep>,
    /// How many came before them, and are no longer stored.
    #[serde(rename = "earlier")]
    pub earlier: u32,
}

/// What `!diff` found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DiffOutcome {
    #[serde(rename = "no_repository")]
    NoRepository,
    #[serde(rename = "unchanged")]
    Unchanged,
    #[serde(rename = "patch")]
    Patch {
        #[serde(rename = "summary")]
        summary: String,
        #[serde(rename = "patch")]
        patch: SpooledFile,
    },
    /// The patch is over the size limit, or, in format 1, it is here.
    #[serde(rename = "changed")]
    Changed {
        #[serde(rename = "summary")]
        summary: String,
        #[serde(rename = "patch")]
        patch: Option<String>,
    },
}

/// What a command has changed about the thread.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SettingChange {
    #[serde(rename = "new_session")]
    NewSession,
    #[serde(rename = "agent")]
    Agent(String),
    /// The new model, or nothing for the agent's own choice.
    #[serde(rename = "model")]
    Model(Option<String>),
    #[serde(rename = "effort")]
    Effort(Option<String>),
    /// The agent no longer has to plan first.
    #[serde(rename = "planning_off")]
    PlanningOff,
    #[serde(rename = "muted")]
    Muted(bool),
}

/// A setting whose values the agent lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ListedSetting {
    #[serde(rename = "model")]
    Model,
    #[serde(rename = "effort")]
    Effort,
}

/// Something that not every agent can do, or that not every channel is set up for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Feature {
    #[serde(rename = "goals")]
    Goals,
    #[serde(rename = "screen")]
    Screen,
    #[serde(rename = "models")]
    Models,
    #[serde(rename = "effort")]
    Effort,
    #[serde(rename = "skills")]
    Skills,
    #[serde(rename = "compact")]
    Compact,
    #[serde(rename = "plans")]
    Plans,
    #[serde(rename = "steps")]
    Steps,
    #[serde(rename = "repos")]
    Repos,
    #[serde(rename = "pull_requests")]
    PullRequests,
}
