//! Control requests in both directions, and their responses.

use serde::Deserialize;
use serde_json::Value;
use serde_with::apply;

use crate::harness::json::{List, Text, TextList, or_default};
use crate::harness::translate::mcp_servers::ElicitationForm;

/// The frame around a [`ControlResponse`].
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct ControlResponseFrame {
    pub response: ControlResponse,
}

/// The reply to one of our control requests.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct ControlResponse {
    pub request_id: String,
    subtype: String,
    pub error: Option<Text>,
    #[serde(rename = "response")]
    pub reply: ControlReply,
}

impl ControlResponse {
    pub fn is_error(&self) -> bool {
        self.subtype == "error"
    }
}

/// The content of a [`ControlResponse`]: what an interrupt did to the queued prompts, or what `initialize` lists.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct ControlReply {
    pub cancelled: TextList,
    pub still_queued: TextList,
    pub commands: List<ClaudeCommand>,
    pub models: List<ClaudeModel>,
}

/// A slash command.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct ClaudeCommand {
    pub name: String,
    pub description: String,
    /// Whose files define it, such as `project`.
    pub source: Option<Text>,
    pub builtin: bool,
}

/// A model that can be chosen.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaudeModel {
    value: Option<Text>,
    resolved_model: Option<Text>,
    pub supported_effort_levels: TextList,
}

impl ClaudeModel {
    /// Its short name and its full one.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.value.as_deref().into_iter().chain(self.resolved_model.as_deref())
    }
}

/// The frame around a [`ControlRequest`].
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct ControlRequestFrame {
    pub request_id: Option<Text>,
    pub request: Box<ControlRequest>,
}

/// A control request from Claude Code, which waits for our response. Each kind has only some of the fields.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct ControlRequest {
    /// Kept as it came, since the refusal of an unknown kind quotes it.
    pub subtype: Value,
    pub tool_name: Option<Text>,
    pub tool_use_id: String,
    /// Kept whole, since it is shown and sent back. `ToolInput` reads it.
    pub input: Value,
    pub decision_reason: Option<Text>,
    pub decision_reason_type: String,
    /// The path outside the working folder that a command names.
    pub blocked_path: Option<Text>,
    /// The text of an `elicitation`, or the JSON-RPC of an `mcp_message`.
    pub message: Value,
    pub mcp_server_name: String,
    pub requested_schema: Option<ElicitationForm>,
    /// The helper that asks.
    pub agent_id: Option<Text>,
}
