//! The server's side of MCP, as far as tools need it. It does no I/O.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use serde_with::apply;

use super::{SERVER, TOOLS, parse_call};
use crate::conversation::agent::SlackToolCall;
use crate::harness::json::{self, or_default};
use crate::harness::rpc::METHOD_NOT_FOUND;

/// The version that is named to a client which names none. Listing and calling tools is the same in every version.
const PROTOCOL_VERSION: &str = "2025-06-18";
/// Some models are shown this, and not the tools' descriptions.
const INSTRUCTIONS: &str =
    "These tools read Slack threads and channels, post a note or a file in your own thread, and open its pull request.";

/// A message from the client.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct McpMessage {
    id: Value,
    method: Option<String>,
    params: McpParams,
}

/// The parameters of `initialize` or of `tools/call`.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct McpParams {
    protocol_version: Option<String>,
    name: String,
    arguments: Map<String, Value>,
}

/// What a message from the client calls for.
pub enum McpAction {
    Reply(Value),
    /// Pass the call on, and then send [`tool_result`] with this id.
    Call(Value, SlackToolCall),
    Nothing,
}

/// Decides what to do about one message from the client.
pub fn handle(message: &Value) -> McpAction {
    let McpMessage { id, method, params } = json::read(message);
    let Some(method) = method else { return McpAction::Nothing };
    if id.is_null() {
        // A notification gets no reply.
        return McpAction::Nothing;
    }
    let result = match method.as_str() {
        "initialize" => json!({
            "protocolVersion": params.protocol_version.as_deref().unwrap_or(PROTOCOL_VERSION),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": SERVER, "version": env!("CARGO_PKG_VERSION")},
            "instructions": INSTRUCTIONS,
        }),
        "ping" => json!({}),
        "tools/list" => json!({"tools": tools()}),
        "tools/call" => {
            return match parse_call(&params.name, &params.arguments) {
                Ok(call) => McpAction::Call(id, call),
                Err(problem) => McpAction::Reply(tool_result(&id, Err(problem))),
            };
        }
        _ => {
            let error = json!({"code": METHOD_NOT_FOUND, "message": "Method not found"});
            return McpAction::Reply(json!({"jsonrpc": "2.0", "id": id, "error": error}));
        }
    };
    McpAction::Reply(reply(&id, &result))
}

fn tools() -> Value {
    Value::from_iter(TOOLS.iter().map(|tool| {
        json!({
            "name": tool.name,
            "description": tool.description,
            "inputSchema": tool.schema(),
            "annotations": {"readOnlyHint": tool.only_reads(), "destructiveHint": false, "openWorldHint": false},
            // Without this, Claude Code has the model search for the tool first.
            "_meta": {"anthropic/alwaysLoad": true},
        })
    }))
}

/// The reply to the call with this id.
pub fn tool_result(id: &Value, result: Result<String, String>) -> Value {
    let is_error = result.is_err();
    let (Ok(text) | Err(text)) = result;
    reply(id, &json!({"content": [{"type": "text", "text": text}], "isError": is_error}))
}

fn reply(id: &Value, result: &Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}
