//! Claude Code's asks: which ones we answer ourselves, and which go to a person.

use serde_json::{Value, json};

use super::ClaudeClient;
use super::prompts::Planning;
use crate::config::Permissions;
use crate::conversation::AskId;
use crate::conversation::agent::{Ask, Reply};
use crate::harness::claude::tool_request::{ToolRequest, deny};
use crate::harness::claude::wire::{ControlRequest, ControlRequestFrame, FrameHeader};
use crate::harness::machine::{FileToEdit, MachineEffect, Out};
use crate::harness::translate::label;
use crate::harness::translate::mcp_servers::{Confirmation, cancelled, declined, form_declined};

/// What the model is told of an ask that nobody answered.
const CLOSED: &str = "The request was closed before anyone answered it.";
/// What the model is told of a write or a command while it plans.
const NOT_WHILE_PLANNING: &str = "Until the plan is allowed, nothing may be written, and only commands that are known \
                                  to be read-only may run. Put this step in the plan.";

/// What is kept of an open ask.
pub struct ClaudeAsk {
    /// The id of the control request.
    id: AskId,
    call_id: String,
    request: AskedFor,
    /// The title of the helper that asks.
    helper: Option<String>,
}

/// What an ask is for: the use of a tool, or a yes to an MCP server's question.
enum AskedFor {
    Tool(Box<ToolRequest>),
    Confirmation(Confirmation),
}

impl ClaudeAsk {
    pub fn is_from_helper(&self) -> bool {
        self.helper.is_some()
    }

    fn for_thread(&self) -> Ask {
        let id = self.id.clone();
        let helper = self.helper.clone();
        match &self.request {
            AskedFor::Confirmation(confirmation) => Ask { helper, ..Ask::new(id, confirmation.subject.clone()) },
            AskedFor::Tool(tool) => Ask {
                helper,
                reason: tool.reason(),
                files: Vec::from_iter(tool.file()),
                class: tool.class(),
                ..Ask::new(id, tool.subject())
            },
        }
    }

    /// The answer if nobody decides it.
    fn unanswered(&self) -> Value {
        match self.request {
            AskedFor::Tool(_) => deny(CLOSED),
            AskedFor::Confirmation(_) => cancelled(),
        }
    }
}

impl ClaudeClient {
    pub(super) fn on_control_request(&mut self, header: &FrameHeader, frame: ControlRequestFrame, out: &mut Out) {
        let Some(id) = frame.request_id.as_deref().map(AskId::from) else { return };
        let request = *frame.request;
        if self.asks.any(|ask| ask.id == id) {
            return;
        }
        let helper = request.agent_id.clone();
        let call_id = label(&request.tool_use_id);
        let request = match request.subtype.as_str() {
            Some("mcp_message") => return self.on_mcp_message(id, &request.message, out),
            Some("can_use_tool") => AskedFor::Tool(Box::new(ToolRequest::new(request))),
            Some("elicitation") => match read_confirmation(&request, out) {
                Some(confirmation) => AskedFor::Confirmation(confirmation),
                None => return respond(&id, declined(), out),
            },
            _ => {
                let error = format!("turnwatch does not support {}", request.subtype);
                return send_response(json!({"subtype": "error", "request_id": id, "error": error}), out);
            }
        };
        let helper = helper.as_deref();
        let ask = ClaudeAsk { id: id.clone(), call_id, request, helper: helper.map(|name| self.helper_title(name)) };
        // A server does not say for whom it asks, so its question starts no run.
        let needs_no_run = helper.is_some() || matches!(ask.request, AskedFor::Confirmation(_));
        let is_wanted = !self.is_stopping(helper) && (needs_no_run || self.join_run(header, out));
        if !is_wanted || self.asks.is_full() {
            return respond(&id, ask.unanswered(), out);
        }
        self.open_ask(ask, out);
    }

    /// Answers an ask that needs no person, and shows any other.
    fn open_ask(&mut self, ask: ClaudeAsk, out: &mut Out) {
        let AskedFor::Tool(tool) = &ask.request else { return self.asks.open(ask.for_thread(), ask, out) };
        let is_planning = self.planning == Planning::On;
        let needs_person = tool.is_question() || tool.is_plan() || (is_planning && !tool.only_reads());
        if tool.is_own_tool() || (self.settings.permissions == Permissions::Full && !needs_person) {
            return respond(&ask.id, tool.answer(&Reply::Allow), out);
        }
        self.tasks.set_call_blocked(&ask.call_id, true);
        match tool.file() {
            _ if is_planning && tool.may_write() => respond(&ask.id, deny(NOT_WHILE_PLANNING), out),
            Some(file) => {
                out.push(MachineEffect::ReadFile(ask.id.clone(), file));
                self.asks.open_hidden(ask.id.clone(), ask);
            }
            None => self.asks.open(ask.for_thread(), ask, out),
        }
    }

    /// Shows an edit as a diff or, failing that, as the tool's whole input.
    pub(super) fn on_file_read(&mut self, id: &AskId, file: FileToEdit, out: &mut Out) {
        let Some(ask @ ClaudeAsk { request: AskedFor::Tool(tool), .. }) = self.asks.hidden(id) else { return };
        let diff = match file {
            FileToEdit::Text(old) => tool.diff(Some(&old)),
            FileToEdit::Absent => tool.diff(None),
            FileToEdit::Unreadable => None,
        };
        let mut shown = ask.for_thread();
        shown.subject = diff.unwrap_or(shown.subject);
        self.asks.show(shown, out);
    }

    pub(super) fn on_reply(&mut self, id: &AskId, reply: &Reply, out: &mut Out) {
        let Some(ask) = self.asks.take(id) else { return };
        let is_allowed = matches!(reply, Reply::Allow | Reply::AllowForThread);
        self.tasks.set_call_blocked(&ask.call_id, !is_allowed);
        match ask.request {
            AskedFor::Confirmation(confirmation) => respond(id, confirmation.result_for(reply), out),
            AskedFor::Tool(tool) => {
                if is_allowed && tool.is_plan() {
                    self.planning = Planning::JustAllowed;
                }
                respond(id, tool.answer(reply), out);
            }
        }
    }

    pub(super) fn on_ask_withdrawn(&mut self, frame: &ControlRequestFrame, out: &mut Out) {
        self.asks.close(|ask| frame.request_id.as_deref() == Some(ask.id.as_str()), out);
    }

    /// Closes and denies these asks, so that nothing waits for a card that is gone.
    pub(super) fn deny_asks(&mut self, which: impl Fn(&ClaudeAsk) -> bool, out: &mut Out) {
        for ask in self.asks.close(which, out) {
            respond(&ask.id, ask.unanswered(), out);
        }
    }

    fn helper_title(&self, name: &str) -> String {
        self.tasks.named(name).map_or("a helper", |live| &live.task.title).to_owned()
    }
}

/// Reads an MCP server's question. If a yes or a no won't do, the thread is told.
fn read_confirmation(request: &ControlRequest, out: &mut Out) -> Option<Confirmation> {
    let server = &request.mcp_server_name;
    let message = request.message.as_str().unwrap_or_default();
    let confirmation = request.requested_schema.as_ref().and_then(|form| Confirmation::read(server, message, form));
    if confirmation.is_none() {
        out.emit(form_declined(server, message));
    }
    confirmation
}

pub(super) fn respond(id: &AskId, answer: Value, out: &mut Out) {
    send_response(json!({"subtype": "success", "request_id": id, "response": answer}), out);
}

fn send_response(response: Value, out: &mut Out) {
    out.send(json!({"type": "control_response", "response": response}));
}
