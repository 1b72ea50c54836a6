//! Conversations with the client on virtual time, in which the test plays Codex.

mod asks;
mod goals;
mod prompts;
mod recordings;
mod startup;
mod stops;
mod tasks;

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::CodexClient;
use crate::config::Permissions;
use crate::conversation::agent::{AgentExit, Event, RunEnd, StopReport, StopScope, Task};
use crate::harness::codex::settings::CodexSettings;
use crate::harness::machine::testing::MachineRig;
use crate::harness::machine::{LeftoverSearch, MachineEffect, MachineInput};
use crate::process::Leftovers;

const MAIN: &str = "main";
const LIST: &str = "thread/backgroundTerminals/list";
const TERMINATE: &str = "thread/backgroundTerminals/terminate";
const INTERRUPT: &str = "turn/interrupt";
const HISTORY: &str = "thread/turns/list";
const GET_GOAL: &str = "thread/goal/get";
const SET_GOAL: &str = "thread/goal/set";

type CodexRig = MachineRig<CodexClient>;

fn settings() -> CodexSettings {
    CodexSettings { folder: "/workspace".into(), permissions: Permissions::Edits, ..CodexSettings::default() }
}

impl CodexRig {
    fn launch(session: Option<&str>, prompts_in_doubt: &[&str]) -> Self {
        let prompts_in_doubt = prompts_in_doubt.iter().map(|&id| id.into()).collect();
        let mut rig =
            Self::new(CodexClient::new(settings(), session.map(Into::into), prompts_in_doubt, Instant::now()));
        rig.answer("initialize", json!({}));
        rig.take("initialized");
        rig
    }

    fn ready() -> Self {
        Self::ready_as(MAIN)
    }

    fn ready_as(thread: &str) -> Self {
        let mut rig = Self::launch(None, &[]);
        rig.answer("thread/start", json!({"thread": {"id": thread}}));
        rig.events.clear();
        rig
    }

    /// Turn `t1` runs, and has received prompt `p1`.
    fn running() -> Self {
        let mut rig = Self::ready();
        rig.prompt_into("p1", "t1");
        rig.start(MAIN, "t1");
        rig.echo("t1", json!("p1"));
        rig.events.clear();
        rig
    }

    fn wait_ms(&mut self, millis: u64) {
        self.wait(Duration::from_millis(millis));
    }

    fn prompt_into(&mut self, id: &str, turn: &str) {
        self.prompt(id, "Hello");
        self.answer("turn/start", json!({"turn": {"id": turn, "status": "inProgress"}}));
    }

    /// Stops the run of a session that has no goal.
    fn stop_run(&mut self, spare: &[&str]) {
        self.stop(StopScope::Run { spare: spare.iter().map(|&task| task.into()).collect() });
        self.answer(GET_GOAL, json!({"goal": null}));
    }

    fn has_called(&self, method: &str) -> bool {
        self.sent.iter().any(|frame| frame["method"] == method)
    }

    /// The oldest call of this method, which stays unanswered.
    #[track_caller]
    fn take(&mut self, method: &str) -> Value {
        let call = self.sent.extract_if(.., |frame| frame["method"] == method).next();
        call.unwrap_or_else(|| panic!("no {method} in {:#?}", self.sent))
    }

    fn reply(&mut self, call: &Value, result: Value) {
        self.receive(json!({"id": call["id"], "result": result}));
    }

    /// Returns the call's parameters.
    #[track_caller]
    fn answer(&mut self, method: &str, result: Value) -> Value {
        let mut call = self.take(method);
        self.reply(&call, result);
        call["params"].take()
    }

    #[track_caller]
    fn refuse(&mut self, method: &str, message: &str) {
        let call = self.take(method);
        self.receive(json!({"id": call["id"], "error": {"code": -32600, "message": message}}));
    }

    #[track_caller]
    fn lack(&mut self, method: &str) {
        self.refuse(method, &format!("Invalid request: unknown variant `{method}`, expected one of `initialize`"));
    }

    /// Answers every listing so far from `alive`: threads, each with a command.
    fn list(&mut self, alive: &[(&str, &str)]) {
        let calls: Vec<_> = self.sent.extract_if(.., |frame| frame["method"] == LIST).collect();
        assert!(!calls.is_empty(), "nothing was listed");
        for call in calls {
            let own = alive.iter().filter(|(thread, _)| call["params"]["threadId"] == *thread);
            let data: Vec<_> =
                own.map(|(_, id)| json!({"itemId": id, "processId": id, "command": "sleep 9"})).collect();
            self.reply(&call, json!({"data": data}));
        }
    }

    #[track_caller]
    fn leftovers(&mut self, count: u32) -> Leftovers {
        let Some(MachineEffect::EndLeftovers(stop, searches)) = self.jobs.pop() else {
            panic!("no search for leftovers")
        };
        let [LeftoverSearch { which, .. }] = searches[..] else { panic!("not one pass: {searches:?}") };
        self.feed(MachineInput::LeftoversEnded(stop, Some(count)));
        which
    }

    fn notify(&mut self, method: &str, thread: &str, mut params: Value) {
        params["threadId"] = json!(thread);
        self.receive(json!({"method": method, "params": params}));
    }

    fn start(&mut self, thread: &str, turn: &str) {
        self.notify("turn/started", thread, json!({"turn": {"id": turn, "status": "inProgress"}}));
    }

    fn end(&mut self, thread: &str, turn: &str, status: &str) {
        self.notify("turn/completed", thread, json!({"turn": {"id": turn, "status": status, "items": []}}));
    }

    fn echo(&mut self, turn: &str, id: Value) {
        for method in ["item/started", "item/completed"] {
            self.notify(method, MAIN, json!({"turnId": turn, "item": {"type": "userMessage", "clientId": id}}));
        }
    }

    fn say(&mut self, turn: &str, text: &str) {
        self.notify("item/completed", MAIN, json!({"turnId": turn, "item": said(text)}));
    }

    fn command(&mut self, thread: &str, turn: &str, id: &str) {
        let item = json!({"type": "commandExecution", "id": id, "processId": id, "command": "/bin/bash -lc 'sleep 9'"});
        self.notify("item/started", thread, json!({"turnId": turn, "item": item}));
    }

    fn announce(&mut self, parent: &str, helper: &str) {
        let path = format!("/root/{helper}");
        let item = json!({"type": "subAgentActivity", "kind": "started", "agentThreadId": helper, "agentPath": path});
        self.notify("item/started", parent, json!({"item": item}));
    }

    /// The helper's turn is called `run`.
    fn spawn(&mut self, parent: &str, helper: &str) {
        self.announce(parent, helper);
        self.start(helper, "run");
    }

    /// Takes the events that decide a message's outcome.
    fn outcomes(&mut self) -> Vec<Event> {
        use Event::{
            AskedWithoutBlocking, Dropped, InterimMessage, Passage, Picture, Received, Refused, RunEnded, RunStarted,
        };
        let decisive = |event: &mut Event| {
            matches!(
                event,
                RunStarted(_)
                    | RunEnded(..)
                    | Received(_)
                    | Dropped(_)
                    | Refused(..)
                    | InterimMessage(_)
                    | AskedWithoutBlocking(_)
                    | Passage(_)
                    | Picture(_)
            )
        };
        self.events.extract_if(.., decisive).collect()
    }

    fn last<T>(&self, pick: impl Fn(&Event) -> Option<T>) -> Option<T> {
        self.events.iter().rev().find_map(pick)
    }

    fn stop_report(&self) -> Option<StopReport> {
        self.stop_reports().pop()
    }

    fn tasks(&self) -> Vec<Task> {
        self.last(|event| if let Event::Tasks(tasks) = event { Some(tasks.clone()) } else { None }).unwrap_or_default()
    }
}

fn said(text: &str) -> Value {
    json!({"type": "agentMessage", "text": text, "phase": "final_answer"})
}

fn past_turn(id: &str, status: &str, prompts: &[Option<&str>]) -> Value {
    let echoes = prompts.iter().map(|id| json!({"type": "userMessage", "clientId": id}));
    json!({"id": id, "status": status, "items": echoes.chain([said("Done.")]).collect::<Value>()})
}

fn goal(status: &str) -> Value {
    json!({"goal": {"objective": "Tidy up", "status": status, "tokensUsed": 5, "tokenBudget": 99, "updatedAt": 1}})
}

fn answered(turn: &str, text: &str) -> Event {
    Event::RunEnded(turn.into(), RunEnd::Answered(text.into()))
}

fn interrupted(turn: &str) -> Event {
    Event::RunEnded(turn.into(), RunEnd::Interrupted)
}
