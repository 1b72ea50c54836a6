mod asks;
mod bad_input;
mod runs;
mod setup;
mod stops;
mod usage;

use std::collections::HashMap;
use std::time::Duration;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::client::AcpClient;
use super::known::known_agent;
use super::message::ANSWER_LIMIT;
use super::run::MAX_OPEN_CALLS;
use super::session::AcpSession;
use crate::config::Permissions;
use crate::conversation::StopId;
use crate::conversation::agent::{
    AgentExit, AskSubject, Event, RemainingTasks, Reply, ReportedCost, RunEnd, StopReport, Tokens,
};
use crate::harness::machine::asks::MAX_OPEN_ASKS;
use crate::harness::machine::testing::{self, answered, failed, finished, moves, seeded, unfinished};
use crate::harness::machine::{MachineEffect, MachineInput};

type AcpRig = testing::MachineRig<AcpClient>;

fn launch(session: Option<&str>, model: Option<&str>, permissions: Permissions) -> AcpRig {
    let session = AcpSession::new(
        "Agent".into(),
        "/workspace".into(),
        session.map(Into::into),
        model.map(Into::into),
        permissions,
    );
    AcpRig::new(AcpClient::new(session))
}

impl AcpRig {
    fn called(&self, method: &str) -> Vec<&Value> {
        self.sent.iter().filter(|frame| frame["method"] == method).collect()
    }

    /// Answers our newest call of `method`. `key` is `result` or `error`.
    fn answer(&mut self, method: &str, key: &str, body: Value) {
        let id = self.called(method).last().unwrap_or_else(|| panic!("{method} was not called"))["id"].clone();
        self.receive(json!({"id": id, key: body}));
    }

    fn update(&mut self, update: Value) {
        self.receive(json!({"method": "session/update", "params": {"sessionId": "s", "update": update}}));
    }

    fn say(&mut self, text: &str) {
        self.update(json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}));
    }

    fn finish(&mut self, reason: &str) {
        self.answer("session/prompt", "result", json!({"stopReason": reason}));
    }

    fn ask(&mut self, call: Value) {
        let options = ["allow_always", "allow_once", "reject_once"].map(|kind| json!({"optionId": kind, "kind": kind}));
        let params = json!({"sessionId": "s", "toolCall": call, "options": options});
        self.receive(json!({"id": 0, "method": "session/request_permission", "params": params}));
    }

    fn reply(&mut self, reply: Reply) {
        self.feed(MachineInput::Reply(self.asks().pop().unwrap().id, reply));
    }

    /// How we answered each request for approval.
    fn outcomes(&self) -> Vec<&str> {
        let outcomes = self.sent.iter().map(|frame| &frame["result"]["outcome"]);
        outcomes.filter_map(|outcome| outcome["optionId"].as_str().or(outcome["outcome"].as_str())).collect()
    }
}

/// A client in its first run.
fn working(permissions: Permissions) -> AcpRig {
    let mut rig = launch(None, None, permissions);
    rig.answer("initialize", "result", json!({"protocolVersion": 1}));
    rig.answer("session/new", "result", json!({"sessionId": "s"}));
    rig.prompt("first", "Hello");
    rig
}

/// Does what the recorded client did, and receives what the agent said.
fn replay(recording: &str, process: usize, session: Option<&str>) -> AcpRig {
    let mut rig = launch(session, None, Permissions::Ask);
    let mut methods = HashMap::new();
    rig.replay(&format!("acp/{recording}"), process, |rig, mut frame, is_ours| {
        let id = frame["id"].to_string();
        let method = frame["method"].as_str().map(str::to_owned);
        match (is_ours, method.as_deref()) {
            (true, _) if frame["params"]["sessionId"] == "nope" || frame["method"] == "nope/nope" => {}
            (true, Some("session/cancel")) => rig.stop_everything(),
            (true, Some(method)) => {
                if method == "session/prompt" {
                    // The recorded client never loaded the session after a pause in an answer.
                    if rig.sent.last().is_some_and(|frame| frame["method"] == "session/load") {
                        rig.answer("session/load", "error", json!({}));
                    }
                    rig.prompt(&id, "Hello");
                }
                methods.insert(id, method.to_owned());
            }
            (true, None) => {
                let allowed = frame["result"]["outcome"]["optionId"].as_str().is_some_and(|id| id.ends_with("once"));
                rig.reply(if allowed { Reply::Allow } else { Reply::Deny });
            }
            (false, Some(_)) => {
                if session.is_some() {
                    frame["params"]["sessionId"] = json!(session);
                }
                rig.receive(frame);
            }
            (false, None) => {
                let key = if frame["error"].is_object() { "error" } else { "result" };
                methods.get(&id).into_iter().for_each(|method| rig.answer(method, key, frame[key].take()));
            }
        }
    });
    rig.check_contract();
    rig
}

fn command(line: &str) -> Value {
    json!({"toolCallId": "call", "kind": "execute", "title": "Shell", "rawInput": {"command": line}})
}
