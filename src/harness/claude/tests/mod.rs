mod fates;
mod passages;
mod requests;
mod stops;
mod turns;

use std::collections::HashMap;
use std::time::Duration;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::client::{ClaudeClient, ClaudeSettings};
use super::{history, tasks};
use crate::config::Permissions;
use crate::conversation::PromptId;
use crate::conversation::agent::{
    AgentExit, AskSubject, Event, PromptFate, Question, RemainingTasks, Reply, ReportedCost, RunEnd, StopReport,
    StopScope, Task, TaskKind, Tokens,
};
use crate::harness::machine::asks::MAX_OPEN_ASKS;
use crate::harness::machine::testing::{self, Move, answered, failed, finished, moves, seeded, unfinished};
use crate::harness::machine::{FileToEdit, LeftoverSearch, MachineEffect, MachineInput};
use crate::process::Leftovers;

type ClaudeRig = testing::MachineRig<ClaudeClient>;

fn launch(permissions: Permissions) -> ClaudeRig {
    ClaudeRig::new(ClaudeClient::new(None, Vec::new(), ClaudeSettings { permissions, model: None, briefing: None }))
}

impl ClaudeRig {
    fn requested(&self, subtype: &str) -> Vec<&Value> {
        self.sent.iter().filter(|frame| frame["request"]["subtype"] == subtype).collect()
    }

    /// Answers our newest request of this kind, if there is one.
    fn confirm(&mut self, subtype: &str, response: Value) {
        let id = self.requested(subtype).last().map(|frame| frame["request_id"].clone());
        let response = json!({"subtype": "success", "request_id": id, "response": response});
        self.receive(json!({"type": "control_response", "response": response}));
    }

    fn system(&mut self, subtype: &str, mut frame: Value) {
        (frame["type"], frame["subtype"]) = ("system".into(), subtype.into());
        self.receive(frame);
    }

    fn lifecycle(&mut self, id: &str, state: &str) {
        self.receive(json!({"type": "command_lifecycle", "command_uuid": id, "state": state}));
    }

    fn init(&mut self) {
        self.system("init", json!({"session_id": "s", "capabilities": ["msg_lifecycle_v1"]}));
    }

    fn state(&mut self, state: &str) {
        self.system("session_state_changed", json!({"state": state}));
    }

    fn abort(&mut self) {
        self.receive(json!({"type": "result", "is_error": true, "terminal_reason": "aborted_tools"}));
    }

    fn task(&mut self, name: &str, kind: &str, parent: Option<&str>) {
        let run = format!("{name}-run");
        let task = json!({"task_id": name, "run_id": run, "task_type": kind, "is_backgrounded": true, "parent_task_id": parent});
        self.system("task_started", task);
    }

    fn task_ends(&mut self, name: &str) {
        self.system("task_notification", json!({"task_id": name, "status": "stopped"}));
    }

    fn stopped_tasks(&self) -> Vec<&Value> {
        self.requested("stop_task").into_iter().map(|frame| &frame["request"]["task_id"]).collect()
    }

    fn ask(&mut self, tool: &str, input: Value) {
        let request = json!({"subtype": "can_use_tool", "tool_name": tool, "input": input});
        let id = format!("ask-{}", self.events.len() + self.sent.len() + self.jobs.len());
        self.receive(json!({"type": "control_request", "request_id": id, "request": request}));
    }

    fn reply(&mut self, reply: Reply) {
        self.feed(MachineInput::Reply(self.asks().pop().unwrap().id, reply));
    }

    /// How we answered each request.
    fn answers(&self) -> Vec<&Value> {
        self.sent.iter().map(|frame| &frame["response"]["response"]).filter(|answer| answer.is_object()).collect()
    }

    fn lists(&self) -> Vec<Vec<Task>> {
        self.pick(|event| if let Event::Tasks(tasks) = event { Some(tasks.clone()) } else { None })
    }

    /// For each run, the last digit of the id of each prompt that it received.
    fn runs(&self) -> Vec<String> {
        let mut runs = Vec::new();
        for event in &self.events {
            match event {
                Event::RunStarted(_) => runs.push(String::new()),
                Event::Received(prompt) => runs.last_mut().unwrap().extend(prompt.as_str().chars().last()),
                _ => {}
            }
        }
        runs
    }
}

/// A client in its first run.
fn working(permissions: Permissions) -> ClaudeRig {
    let mut rig = launch(permissions);
    rig.confirm("initialize", json!({}));
    rig.prompt("p1", "Hello");
    rig.state("running");
    rig.lifecycle("p1", "started");
    rig.init();
    rig
}

/// Does what the recorded client did, and receives what the agent said.
fn replay(recording: &str, process: usize) -> ClaudeRig {
    let mut rig = launch(Permissions::Ask);
    let mut subtypes = HashMap::new();
    rig.replay(&format!("claude/{recording}"), process, |rig, frame, is_ours| {
        let response = &frame["response"];
        match (is_ours, frame["type"].as_str().unwrap()) {
            (true, "user") => rig.prompt(frame["uuid"].as_str().unwrap(), "Hello"),
            (true, "control_request") => {
                let subtype = frame["request"]["subtype"].as_str().unwrap();
                subtypes.insert(frame["request_id"].to_string(), subtype.to_owned());
                if subtype == "interrupt" {
                    rig.stop_everything();
                }
            }
            (true, _) => rig.reply(match response["response"]["updatedInput"]["answers"].as_object() {
                Some(answers) => Reply::Answers(answers.values().map(|text| text.as_str().unwrap().into()).collect()),
                None => Reply::Allow,
            }),
            (false, "control_response") => {
                let subtype = subtypes.get(&response["request_id"].to_string());
                subtype.into_iter().for_each(|subtype| rig.confirm(subtype, response["response"].clone()));
            }
            (false, _) => rig.receive(frame),
        }
    });
    rig.check_contract();
    rig
}
