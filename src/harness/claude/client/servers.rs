//! Claude Code and MCP: our own server for the tools that give it Slack, and news of the other servers.

use serde_json::{Value, json};

use super::ClaudeClient;
use super::asks::respond;
use crate::conversation::{AskId, ToolCallId};
use crate::harness::claude::wire::InitFrame;
use crate::harness::machine::Out;
use crate::harness::slack_tools::mcp::{self, McpAction};
use crate::harness::translate::mcp_servers::server_failed;

/// Who waits for a tool's result.
pub struct ToolCaller {
    /// The id of the control request.
    request: AskId,
    /// The id of the MCP message in it.
    message: Value,
}

impl ClaudeClient {
    pub(super) fn on_mcp_message(&mut self, request: AskId, message: &Value, out: &mut Out) {
        match mcp::handle(message) {
            McpAction::Reply(reply) => respond_with(&request, &reply, out),
            McpAction::Call(message, call) => out.emit(self.tool_calls.open(call, ToolCaller { request, message })),
            // The control request needs a response, even though its notification has none.
            McpAction::Nothing => respond_with(&request, &json!({"jsonrpc": "2.0", "id": 0, "result": {}}), out),
        }
    }

    pub(super) fn on_tool_result(&mut self, id: &ToolCallId, result: Result<String, String>, out: &mut Out) {
        if let Some(ToolCaller { request, message }) = self.tool_calls.close(id) {
            respond_with(&request, &mcp::tool_result(&message, result), out);
        }
    }

    /// Tells the thread of each server that has failed, once. Every run lists them anew.
    pub(super) fn report_failed_servers(&mut self, init: &InitFrame, out: &mut Out) {
        for server in init.mcp_servers.iter() {
            let cause = match server.status.as_str() {
                "failed" => None,
                "needs-auth" => Some("It needs a sign-in."),
                _ => continue,
            };
            if self.failed_servers.insert(server.name.clone()) {
                out.emit(server_failed(&server.name, cause));
            }
        }
    }
}

fn respond_with(request: &AskId, reply: &Value, out: &mut Out) {
    respond(request, json!({"mcp_response": reply}), out);
}
