//! The `_meta` of an update, in which each agent has extensions of its own.

use serde::Deserialize;
use serde_with::apply;

use super::prompt::PromptUsage;
use super::tool_call::RawToolOutput;
use crate::harness::json::or_default;

/// The extensions with which agents say where an update comes from.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UpdateMeta {
    claude_code: ClaudeCodeMeta,
    /// In Qwen Code, the tool call that runs the helper whose update this is.
    parent_tool_call_id: Option<String>,
    source: String,
    codex: CodexMeta,
    /// In Qwen Code, what one request to the model has used.
    pub usage: PromptUsage,
    /// How a command of codex-acp has ended.
    #[serde(rename = "terminal_exit")]
    pub terminal_exit: RawToolOutput,
    /// codex-acp says so on a call's first update. It gives such a call the kind of a command.
    #[serde(rename = "is_mcp_tool_call")]
    pub is_mcp_tool_call: bool,
    #[serde(rename = "gemini-cli")]
    gemini: GeminiMeta,
}

impl UpdateMeta {
    /// Whether codex-acp says that the run has failed.
    pub fn reports_failure(&self) -> bool {
        self.codex.thread_status.kind == "systemError"
    }

    /// The MCP tool that is called, as Claude Code would name it, if the agent says so here.
    pub fn mcp_tool(&self) -> Option<String> {
        self.gemini.mcp.as_ref().map(|mcp| format!("mcp__{}__{}", mcp.server_name, mcp.tool_name))
    }

    /// Whether the update is neither a helper's nor a note from the agent's program.
    ///
    /// claude-agent-acp and Qwen Code send a helper's updates in the main session, and name the call that runs it.
    pub fn is_from_main_agent(&self) -> bool {
        let is_from_helper = self.claude_code.parent_tool_use_id.is_some() || self.parent_tool_call_id.is_some();
        !is_from_helper && self.source != "background_task_completed"
    }
}

/// The extension of Gemini CLI.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct GeminiMeta {
    mcp: Option<McpToolName>,
}

/// Which tool of which MCP server a call is for.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct McpToolName {
    server_name: String,
    tool_name: String,
}

/// The extension of claude-agent-acp.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaudeCodeMeta {
    parent_tool_use_id: Option<String>,
}

/// The extension of codex-acp.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct CodexMeta {
    thread_status: CodexMetaStatus,
}

/// The state of the Codex thread behind codex-acp.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct CodexMetaStatus {
    #[serde(rename = "type")]
    kind: String,
}
