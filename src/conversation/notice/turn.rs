//! What a thread is told of a turn: its progress, the figures under its answer, and why it has failed.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Omission;
use crate::conversation::TaskRowId;
use crate::conversation::agent::{ChecklistItem, Task};

/// What a placeholder shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TurnProgress {
    /// How many whole minutes the turn has run.
    #[serde(rename = "minutes")]
    pub minutes: u64,
    #[serde(rename = "activity")]
    pub activity: TurnActivity,
    /// What the agent last said of its work.
    #[serde(rename = "narration", default)]
    pub narration: Option<String>,
    #[serde(rename = "checklist", default)]
    pub checklist: Option<ShownChecklist>,
}

/// As much of the agent's checklist as a placeholder has room for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShownChecklist {
    /// How many of all its items are done.
    #[serde(rename = "done")]
    pub done: usize,
    #[serde(rename = "total")]
    pub total: usize,
    /// How many items come before those that are shown.
    #[serde(rename = "skipped")]
    pub skipped: usize,
    #[serde(rename = "items")]
    pub items: Vec<ChecklistItem>,
}

/// What a turn is doing or waiting for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TurnActivity {
    /// The agent is at work, on this step if it has named one.
    #[serde(rename = "working")]
    Working(Option<String>),
    /// The agent is trying its model again, for this cause.
    #[serde(rename = "retrying")]
    Retrying(String),
    /// Nothing has been heard for this long.
    #[serde(rename = "quiet")]
    Quiet(Duration),
    #[serde(rename = "waiting_for_person")]
    WaitingForPerson,
    #[serde(rename = "waiting_for_slot")]
    WaitingForSlot,
    /// This keeps the agent's place from starting.
    #[serde(rename = "waiting_for_place")]
    WaitingForPlace(String),
    /// The agent's host can't be reached, for this cause.
    #[serde(rename = "out_of_contact")]
    OutOfContact(String),
    #[serde(rename = "recovering")]
    Recovering,
    #[serde(rename = "stopping")]
    Stopping,
}

/// One row of the task list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskRow {
    #[serde(rename = "id")]
    pub id: TaskRowId,
    #[serde(rename = "task")]
    pub task: Task,
    /// Whether a Stop is ending the task.
    #[serde(rename = "stopping")]
    pub stopping: bool,
}

/// The figures under a turn's answer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Footer {
    /// How long the turn took. That is unknown if it ended while the bot was down.
    #[serde(rename = "took")]
    pub took: Option<Duration>,
    #[serde(rename = "usage")]
    pub usage: Usage,
    #[serde(rename = "steps", default)]
    pub steps: StepCounts,
}

/// What a run has used, as far as that is known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    #[serde(rename = "model")]
    pub model: Option<String>,
    #[serde(rename = "tokens")]
    pub tokens: Option<u64>,
    /// The cost, in millionths of a US dollar.
    #[serde(rename = "cost")]
    pub cost: Option<u64>,
}

/// How many commands a run has run, and how many files it has edited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepCounts {
    #[serde(rename = "commands")]
    pub commands: u32,
    #[serde(rename = "files")]
    pub files: u32,
    /// Whether the count of files has reached its limit.
    #[serde(rename = "has_more_files")]
    pub has_more_files: bool,
}

/// Why a turn ended without an answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TurnFailure {
    /// An error, in the harness's words.
    #[serde(rename = "error")]
    Error(String),
    /// The session no longer fits the model's context, in the harness's words.
    #[serde(rename = "overflow")]
    Overflow(String),
    /// The run ended with no message and no error.
    #[serde(rename = "empty")]
    Empty,
    /// Something other than a Stop interrupted the run.
    #[serde(rename = "interrupted")]
    Interrupted,
    /// The agent gave up its turn when one of its asks was denied.
    #[serde(rename = "denied")]
    Denied,
    /// The agent never got past this stage.
    #[serde(rename = "hung")]
    Hung(AgentStage),
    /// The agent did nothing but retry for as long as `limit` allows.
    #[serde(rename = "only_retried")]
    OnlyRetried {
        #[serde(rename = "limit")]
        limit: Duration,
        #[serde(rename = "cause")]
        cause: String,
    },
    /// The agent exited and gave no cause.
    #[serde(rename = "agent_exited")]
    AgentExited,
    /// The agent dropped the prompt each time that it was sent.
    #[serde(rename = "prompt_dropped")]
    PromptDropped {
        #[serde(rename = "times")]
        times: u8,
    },
    /// The message was only files, and none of them could be fetched.
    #[serde(rename = "nothing_to_pass_on")]
    NothingToPassOn(Vec<Omission>),
    /// Slack would not say whether the requester still has access.
    #[serde(rename = "access_unknown")]
    AccessUnknown,
    /// The bot ran into a bug of its own.
    #[serde(rename = "panic")]
    Panic,
}

/// What an agent has to get past before a run begins.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AgentStage {
    #[serde(rename = "starting")]
    Starting,
    #[serde(rename = "receiving_prompt")]
    ReceivingPrompt,
    #[serde(rename = "continuing_goal")]
    ContinuingGoal,
    /// A stage of its start, in the harness's words.
    #[serde(rename = "reported")]
    Reported(String),
}
