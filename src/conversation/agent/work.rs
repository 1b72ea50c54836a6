//! What an agent tells of its work: its checklist, and each step that it has finished.

use serde::{Deserialize, Serialize};

/// One item of the list by which the agent works through a task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChecklistItem {
    #[serde(rename = "text")]
    pub text: String,
    #[serde(rename = "status")]
    pub status: ItemStatus,
}

/// How far an item of a checklist has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ItemStatus {
    #[serde(rename = "pending")]
    Pending,
    #[serde(rename = "under_way")]
    UnderWay,
    #[serde(rename = "done")]
    Done,
}

/// A call of a tool that has ended. A change to several files is a step for each.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FinishedStep {
    #[serde(rename = "kind")]
    pub kind: StepKind,
    /// The command line, the file's path, or the tool and what it worked on.
    #[serde(rename = "title")]
    pub title: String,
    #[serde(rename = "outcome")]
    pub outcome: StepOutcome,
}

/// What a step did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StepKind {
    #[serde(rename = "command")]
    Command,
    #[serde(rename = "edit")]
    Edit,
    #[serde(rename = "tool")]
    Tool,
}

/// How a step ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StepOutcome {
    /// A command exited with this code.
    #[serde(rename = "exited")]
    Exited(i32),
    #[serde(rename = "done")]
    Done,
    #[serde(rename = "failed")]
    Failed,
    /// It was not allowed, so nothing of it ran.
    #[serde(rename = "denied")]
    Denied,
}
