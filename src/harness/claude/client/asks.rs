//! Claude Code's asks: which ones we answer ourselves, and which go to a person.

use serde_json::{Value, json};

use super::ClaudeClient;
use crate::config::Permissions;
use crate::conversation::AskId;
use crate::conversation::agent::{Ask, AskSubject, Reply};
use crate::harness::claude::tool_request::{ToolRequest, deny};
use crate::harness::claude::wire::{ControlRequestFrame, FrameHeader};
use crate::harness::machine::{FileToEdit, MachineEffect, Out, label};

/// What the model is told of an ask that nobody answered.
const CLOSED: &str = "The request was closed before anyone answered it.";

/// What is kept of an open ask.
pub struct ClaudeAsk {
    /// The id of the control request.
    id: AskId,
    call_id: String,
    request: ToolRequest,
    /// The title of the helper that asks.
    helper: Option<String>,
}

impl ClaudeAsk {
    pub fn is_from_helper(&self) -> bool {
        self.helper.is_some()
    }

    fn for_thread(&self, subject: AskSubject) -> Ask {
        Ask {
            id: self.id.clone(),
            helper: self.helper.clone(),
            reason: self.request.reason(),
            subject,
            files: Vec::from_iter(self.request.file()),
        }
    }
}

impl ClaudeClient {
    pub(super) fn on_control_request(&mut self, header: &FrameHeader, frame: ControlRequestFrame, out: &mut Out) {
        let Some(id) = frame.request_id.as_deref().map(AskId::from) else { return };
        let request = frame.request;
        if request.subtype != "can_use_tool" {
            let error = format!("turnwatch does not support {}", request.subtype);
            return send_response(json!({"subtype": "error", "request_id": id, "error": error}), out);
        }
        if self.asks.any(|ask| ask.id == id) {
            return;
        }
        let helper = request.agent_id.as_deref();
        let is_wanted = !self.is_stopping(helper) && (helper.is_some() || self.join_run(header, out));
        if !is_wanted || self.asks.is_full() {
            return respond(&id, deny(CLOSED), out);
        }
        let ask = ClaudeAsk {
            id: id.clone(),
            call_id: label(&request.tool_use_id),
            helper: helper.map(|name| self.helper_title(name)),
            request: ToolRequest::new(request),
        };
        if self.permissions == Permissions::Full && !ask.request.is_question() {
            return respond(&id, ask.request.answer(&Reply::Allow), out);
        }
        self.tasks.set_call_blocked(&ask.call_id, true);
        match ask.request.file() {
            Some(file) => {
                out.push(MachineEffect::ReadFile(id.clone(), file));
                self.asks.open_hidden(id, ask);
            }
            None => self.asks.open(ask.for_thread(ask.request.subject()), ask, out),
        }
    }

    /// Shows an edit as a diff or, failing that, as the tool's whole input.
    pub(super) fn on_file_read(&mut self, id: &AskId, file: FileToEdit, out: &mut Out) {
        let Some(ask) = self.asks.hidden(id) else { return };
        let diff = match file {
            FileToEdit::Text(old) => ask.request.diff(Some(&old)),
            FileToEdit::Absent => ask.request.diff(None),
            FileToEdit::Unreadable => None,
        };
        let shown = ask.for_thread(diff.unwrap_or_else(|| ask.request.subject()));
        self.asks.show(shown, out);
    }

    pub(super) fn on_reply(&mut self, id: &AskId, reply: &Reply, out: &mut Out) {
        let Some(ask) = self.asks.take(id) else { return };
        let is_allowed = matches!(reply, Reply::Allow | Reply::AllowForThread);
        self.tasks.set_call_blocked(&ask.call_id, !is_allowed);
        respond(id, ask.request.answer(reply), out);
    }

    pub(super) fn on_ask_withdrawn(&mut self, frame: &ControlRequestFrame, out: &mut Out) {
        self.asks.close(|ask| frame.request_id.as_deref() == Some(ask.id.as_str()), out);
    }

    /// Closes and denies these asks, so that nothing waits for a card that is gone.
    pub(super) fn deny_asks(&mut self, which: impl Fn(&ClaudeAsk) -> bool, out: &mut Out) {
        for ask in self.asks.close(which, out) {
            respond(&ask.id, deny(CLOSED), out);
        }
    }

    fn helper_title(&self, name: &str) -> String {
        self.tasks.named(name).map_or("a helper", |live| &live.task.title).to_owned()
    }
}

fn respond(id: &AskId, answer: Value, out: &mut Out) {
    send_response(json!({"subtype": "success", "request_id": id, "response": answer}), out);
}

fn send_response(response: Value, out: &mut Out) {
    out.send(json!({"type": "control_response", "response": response}));
}
