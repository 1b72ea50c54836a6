//! Passes on Codex's calls of the tools that give it Slack.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use serde_with::apply;

use super::context::CodexContext;
use crate::conversation::ToolCallId;
use crate::harness::json::{self, or_default};
use crate::harness::rpc::{RpcRequest, RpcRequestId};
use crate::harness::slack_tools::{OpenToolCalls, parse_call};

/// The method with which Codex calls a tool of ours.
pub const TOOL_CALL: &str = "item/tool/call";

/// The parameters of [`TOOL_CALL`].
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct ToolCallParams {
    tool: String,
    arguments: Map<String, Value>,
}

/// The calls that wait for the bot.
#[derive(Default)]
pub struct CodexTools(OpenToolCalls<RpcRequestId>);

impl CodexTools {
    pub fn on_request(&mut self, cx: &mut CodexContext<'_>, request: RpcRequest) {
        let ToolCallParams { tool, arguments } = json::read(&request.params);
        match parse_call(&tool, &arguments) {
            Ok(call) => cx.emit(self.0.open(call, request.id)),
            Err(problem) => reply(cx, request.id, Err(problem)),
        }
    }

    pub fn on_result(&mut self, cx: &mut CodexContext<'_>, id: &ToolCallId, result: Result<String, String>) {
        if let Some(request) = self.0.close(id) {
            reply(cx, request, result);
        }
    }
}

fn reply(cx: &mut CodexContext<'_>, request: RpcRequestId, result: Result<String, String>) {
    let success = result.is_ok();
    let (Ok(text) | Err(text)) = result;
    cx.rpc.reply(request, json!({"success": success, "contentItems": [{"type": "inputText", "text": text}]}));
}
