//! The `system` frames, which report on Claude Code's own state and on its tasks.

use serde::Deserialize;
use serde_with::apply;

use crate::harness::json::{List, Text, TextList, or_default};

/// A report on Claude Code's own state.
#[derive(Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub enum SystemFrame {
    /// Opens every run.
    Init(InitFrame),
    ModelFallback(ModelFallback),
    SessionStateChanged(SessionStateFrame),
    ApiRetry(ApiRetry),
    Status(StatusFrame),
    BackgroundTasksChanged(BackgroundTasks),
    TaskStarted(TaskReport),
    TaskUpdated(TaskReport),
    /// A task has ended.
    TaskNotification(TaskReport),
    #[serde(other)]
    Other,
}

/// The session and the model with which a run begins.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct InitFrame {
    pub session_id: Option<Text>,
    pub model: Option<Text>,
    #[serde(rename = "permissionMode")]
    pub permission_mode: Option<Text>,
    pub mcp_servers: List<ServerStatus>,
    capabilities: TextList,
}

impl InitFrame {
    /// Whether this version sends `PromptLifecycle` frames.
    pub fn has_lifecycles(&self) -> bool {
        self.capabilities.texts().any(|capability| capability == "msg_lifecycle_v1")
    }
}

/// How the start of an MCP server has gone.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct ServerStatus {
    pub name: String,
    pub status: String,
}

/// Claude Code has gone over to another model.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct ModelFallback {
    pub trigger: String,
    /// The cause, as a sentence.
    pub content: Option<Text>,
}

/// Whether anything is under way or about to be.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct SessionStateFrame {
    pub state: SessionState,
}

/// The states of a [`SessionStateFrame`].
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionState {
    Idle,
    #[default]
    #[serde(other)]
    Busy,
}

/// Claude Code is about to try its model again.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct ApiRetry {
    /// The kind of error, such as `rate_limit`.
    pub error: Option<Text>,
    pub error_status: Option<u64>,
    pub attempt: Option<u64>,
    pub max_retries: Option<u64>,
}

/// What Claude Code is busy with apart from its model and tools.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct StatusFrame {
    pub status: String,
    /// Present when the mode has changed.
    #[serde(rename = "permissionMode")]
    pub permission_mode: Option<Text>,
}

/// Every live background task.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct BackgroundTasks {
    pub tasks: List<TaskReport>,
}

/// What one frame says of one task. Each kind of frame fills in only some of the fields.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct TaskReport {
    /// The id of the task, which a helper keeps when it starts again.
    pub task_id: Option<Text>,
    /// The id of this one start of the task.
    pub run_id: Option<Text>,
    task_type: String,
    pub description: Option<Text>,
    pub parent_task_id: Option<Text>,
    /// The tool call that started the task.
    pub tool_use_id: Option<Text>,
    pub is_backgrounded: bool,
    patch: TaskPatch,
    reason: String,
}

impl TaskReport {
    pub fn is_command(&self) -> bool {
        self.task_type.contains("bash") || self.task_type.contains("monitor")
    }

    /// Whether this update says that the task is over.
    pub fn is_final_update(&self) -> bool {
        matches!(self.patch.status.as_str(), "completed" | "failed" | "killed")
    }

    /// Whether the task died with an earlier process of the session.
    pub fn was_unfinished_at_resume(&self) -> bool {
        self.reason == "unfinished_at_resume"
    }
}

/// What a `task_updated` frame changes.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct TaskPatch {
    status: String,
}
