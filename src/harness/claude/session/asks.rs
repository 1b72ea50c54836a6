//! Requests for approval: which ones we answer ourselves, and which go to a person.

use serde_json::{Value, json};

use super::Session;
use crate::config::Permissions;
use crate::conversation::AskId;
use crate::conversation::agent::{Ask, AskSubject, Event, Reply};
use crate::harness::claude::request::{Request, deny};
use crate::harness::machine::consent::OPEN_LIMIT;
use crate::harness::machine::{Effect, FileContent, Out, label, words};

const CLOSED: &str = "The request was closed before anyone answered it.";

pub struct OpenAsk {
    id: AskId,
    call_id: String,
    request: Request,
    /// The title of the helper that asks.
    helper: Option<String>,
    /// The thread has been told of it.
    shown: bool,
}

impl OpenAsk {
    pub fn is_from_helper(&self) -> bool {
        self.helper.is_some()
    }

    fn show(&mut self, subject: AskSubject, out: &mut Out) {
        self.shown = true;
        let (id, helper, reason) = (self.id.clone(), self.helper.clone(), self.request.reason());
        let files = Vec::from_iter(self.request.file());
        out.emit(Event::Asked(Ask { id, helper, reason, subject, files }));
    }

    fn close(self, out: &mut Out) {
        if self.shown {
            out.emit(Event::AskClosed(self.id));
        }
    }
}

impl Session {
    pub(super) fn asked(&mut self, frame: &Value, out: &mut Out) {
        let Some(id) = words(&frame["request_id"]).map(AskId::from) else { return };
        let asked = &frame["request"];
        if asked["subtype"] != "can_use_tool" {
            let error = format!("turnwatch does not support {}", asked["subtype"]);
            let response = json!({"subtype": "error", "request_id": id, "error": error});
            return out.send(json!({"type": "control_response", "response": response}));
        }
        if self.asks.iter().any(|ask| ask.id == id) {
            return;
        }
        let helper = words(&asked["agent_id"]);
        let welcome = !self.is_stopping(helper) && (helper.is_some() || self.is_visible(frame, out));
        if !welcome || self.asks.len() == OPEN_LIMIT {
            return respond(&id, deny(CLOSED), out);
        }
        let request = Request::read(asked);
        if self.permissions == Permissions::Full && !request.is_question() {
            return respond(&id, request.answer(&Reply::Allow), out);
        }
        let call_id = label(asked["tool_use_id"].as_str().unwrap_or_default());
        self.work.call_asks(&call_id, true);
        let helper = helper.map(|name| self.work.named(name).map_or("a helper".into(), |live| live.task.title.clone()));
        let mut ask = OpenAsk { id, call_id, request, helper, shown: false };
        match ask.request.file() {
            Some(file) => out.push(Effect::ReadFile(ask.id.clone(), file)),
            None => ask.show(ask.request.subject(), out),
        }
        self.asks.push(ask);
    }

    /// An edit that cannot be shown as a diff is shown as the tool's whole input.
    pub(super) fn file_read(&mut self, id: &AskId, content: FileContent, out: &mut Out) {
        let Some(ask) = self.asks.iter_mut().find(|ask| ask.id == *id && !ask.shown) else { return };
        let diff = match content {
            FileContent::Text(old) => ask.request.diff(Some(&old)),
            FileContent::Absent => ask.request.diff(None),
            FileContent::Unreadable => None,
        };
        ask.show(diff.unwrap_or_else(|| ask.request.subject()), out);
    }

    pub(super) fn reply(&mut self, id: &AskId, reply: &Reply, out: &mut Out) {
        let Some(ask) = self.asks.extract_if(.., |ask| ask.id == *id).next() else { return };
        self.work.call_asks(&ask.call_id, !matches!(reply, Reply::Allow | Reply::AllowForThread));
        respond(id, ask.request.answer(reply), out);
    }

    pub(super) fn withdrawn(&mut self, id: &Value, out: &mut Out) {
        self.asks.extract_if(.., |ask| *id == ask.id.as_str()).for_each(|ask| ask.close(out));
    }

    /// Each is denied too, so that nothing waits for a card that is gone.
    pub(super) fn close_asks(&mut self, which: impl Fn(&OpenAsk) -> bool, out: &mut Out) {
        for ask in self.asks.extract_if(.., |ask| which(ask)) {
            respond(&ask.id, deny(CLOSED), out);
            ask.close(out);
        }
    }
}

fn respond(id: &AskId, answer: Value, out: &mut Out) {
    let response = json!({"subtype": "success", "request_id": id, "response": answer});
    out.send(json!({"type": "control_response", "response": response}));
}
