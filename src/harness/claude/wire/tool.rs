//! The inputs and results of Claude Code's tools.

use serde::Deserialize;
use serde_with::apply;

use crate::harness::json::{List, Text, or_default};

/// The arguments of a tool call. Each tool has only some of them.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct ToolInput {
    pub command: Option<Text>,
    pub description: Option<Text>,
    pub file_path: Option<Text>,
    pub notebook_path: Option<Text>,
    pub pattern: Option<Text>,
    pub url: Option<Text>,
    pub query: Option<Text>,
    /// What `Write` puts in the file.
    pub content: Option<String>,
    pub old_string: Option<String>,
    pub new_string: Option<String>,
    pub replace_all: bool,
    pub questions: List<ToolQuestion>,
    pub run_in_background: bool,
    #[serde(rename = "dangerouslyDisableSandbox")]
    pub leaves_sandbox: bool,
    /// What `ExitPlanMode` proposes, as Markdown.
    pub plan: Option<Text>,
    /// The whole checklist, from `TodoWrite`.
    pub todos: List<TodoItem>,
    /// The item of the checklist that `TaskUpdate` changes, and its new status and text.
    #[serde(rename = "taskId")]
    pub task_id: String,
    pub status: String,
    pub subject: Option<Text>,
}

/// An item of the agent's checklist.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct TodoItem {
    pub id: String,
    pub status: String,
    pub content: Option<Text>,
    pub subject: Option<Text>,
}

/// A question of the `AskUserQuestion` tool.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct ToolQuestion {
    pub question: String,
    pub options: List<ToolQuestionOption>,
    #[serde(rename = "multiSelect")]
    pub multi_select: bool,
}

/// One of the answers that a [`ToolQuestion`] offers.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct ToolQuestionOption {
    pub label: Option<Text>,
    pub description: Option<Text>,
}

/// A tool's result as data. Each tool has only some of the fields.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolOutput {
    /// One item of the checklist.
    pub task: Option<TodoItem>,
    /// The whole checklist.
    pub tasks: Option<List<TodoItem>>,
    background_task_id: Option<Text>,
    /// Present if a command's exit code was not 0 and still no failure, as when `grep` finds nothing.
    return_code_interpretation: Option<Text>,
    interrupted: bool,
}

impl ToolOutput {
    /// Whether a command that did not fail may not have exited with 0.
    pub fn has_unknown_exit_code(&self) -> bool {
        self.background_task_id.is_some() || self.return_code_interpretation.is_some() || self.interrupted
    }
}

/// How a tool call was decided.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct ToolResultMeta {
    pub id: String,
    permission_decision: PermissionDecision,
}

impl ToolResultMeta {
    pub fn was_denied(&self) -> bool {
        self.permission_decision.decision == "reject"
    }
}

/// The decision in a [`ToolResultMeta`].
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct PermissionDecision {
    decision: String,
}
