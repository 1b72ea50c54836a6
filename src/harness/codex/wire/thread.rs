//! The replies about a thread and its running commands.

use serde::Deserialize;
use serde_json::Value;
use serde_with::apply;

use crate::conversation::SessionId;
use crate::harness::json::or_default;

/// The reply to a call that starts, resumes or reads a thread.
#[derive(Deserialize)]
pub struct ThreadReply {
    pub thread: CodexThread,
    #[serde(flatten)]
    pub opened: OpenedThread,
}

/// A thread, with its parent and its name if it is a helper.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CodexThread {
    pub id: SessionId,
    pub parent_thread_id: Option<SessionId>,
    pub agent_nickname: Option<String>,
}

/// The settings with which Codex has opened a thread.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenedThread {
    pub model: Option<String>,
    pub model_provider: Option<String>,
    pub reasoning_effort: Option<String>,
    /// Kept as it came, since it is sent back after a plan.
    pub sandbox: Value,
    collaboration_mode: CollaborationMode,
}

impl OpenedThread {
    pub fn is_planning(&self) -> bool {
        self.collaboration_mode.mode == "plan"
    }
}

/// Whether a thread plans or works.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct CollaborationMode {
    mode: String,
}

/// A command that is running.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BackgroundTerminal {
    pub item_id: String,
    pub process_id: String,
    #[serde(default)]
    pub command: String,
}

/// The reply to a call that terminates a command.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct TerminateReply {
    /// `Some(false)` if the command had ended by itself.
    pub terminated: Option<bool>,
}
