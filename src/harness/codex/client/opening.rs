//! From a new process to [`Event::Ready`].

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::goal::{Goals, Pauser};
use super::history::{Findings, Search};
use super::port::{Failure, Outcome, Port, Purpose, parse};
use crate::conversation::PromptId;
use crate::conversation::agent::{AgentExit, Event, PauseOutcome};
use crate::harness::codex::settings::Settings;
use crate::harness::codex::wire::{self, ThreadReply};
use crate::harness::machine::Effect;

/// The last process may need a moment to let go of the session.
const RESUME_GAP: Duration = Duration::from_millis(500);
const RESUME_RETRIES: u8 = 10;

/// How Codex refuses to resume a session that it does not have.
const LOST: [&str; 4] = ["no rollout found", "thread not found", "invalid thread id", "invalid session id"];

pub enum Call {
    Initialize,
    Start,
    Resume,
}

enum Stage {
    Calling,
    PausingGoal,
    ResumeAt(Instant),
    Ready,
}

pub struct Opening {
    stage: Stage,
    resuming: bool,
    inquire: Vec<PromptId>,
    retries: u8,
}

impl Opening {
    pub fn begin(port: &mut Port, resuming: bool, inquire: Vec<PromptId>) -> Self {
        port.emit(Event::Stage("starting Codex".to_owned()));
        port.call("initialize", wire::initialize(), Purpose::Opening(Call::Initialize), None);
        Self { stage: Stage::Calling, resuming, inquire, retries: 0 }
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.stage, Stage::Ready)
    }

    /// Returns the session's model, once Codex names it.
    pub fn replied(
        &mut self,
        port: &mut Port,
        settings: &Settings,
        goals: &mut Goals,
        call: Call,
        outcome: Outcome,
    ) -> Option<String> {
        match (call, outcome) {
            (Call::Initialize, Ok(_)) => self.open_session(port, settings, goals),
            (Call::Resume, Err(failure)) if LOST.iter().any(|sign| failure.says(sign)) => {
                port.effects.push(Effect::Exit(AgentExit::SessionLost));
            }
            (Call::Resume, Err(failure)) if failure.says("active writer") && self.retries < RESUME_RETRIES => {
                self.retries += 1;
                self.stage = Stage::ResumeAt(port.now + RESUME_GAP);
            }
            (call, outcome) => match parse::<ThreadReply>(outcome) {
                Ok(reply) => {
                    port.main = reply.thread.id;
                    self.read_history(port);
                    return reply.model;
                }
                Err(failure) => fail(port, &call, &failure),
            },
        }
        None
    }

    pub fn advance(&mut self, port: &mut Port, settings: &Settings, goals: &mut Goals) {
        match self.stage {
            Stage::PausingGoal => match goals.take_pause_outcome() {
                None => return,
                Some(PauseOutcome::Failed(cause)) if goals.is_active() => {
                    port.emit(Event::Warning(format!("The goal could not be paused, so it may go on: {cause}")));
                }
                Some(_) => {}
            },
            Stage::ResumeAt(moment) if port.reached(moment) => {}
            _ => return,
        }
        self.stage = Stage::Calling;
        let mut params = settings.for_thread();
        params["threadId"] = json!(port.main);
        params["excludeTurns"] = json!(true);
        port.call("thread/resume", params, Purpose::Opening(Call::Resume), None);
    }

    pub fn finish(&mut self, port: &mut Port, findings: Findings) {
        self.stage = Stage::Ready;
        if !findings.passages.is_empty() {
            port.emit(Event::PassagesFromHistory(findings.passages));
        }
        port.emit(Event::Ready { fates: findings.fates });
    }

    fn open_session(&mut self, port: &mut Port, settings: &Settings, goals: &mut Goals) {
        port.rpc.notify("initialized", json!({}));
        if self.resuming {
            // Resuming a session restarts its goal at once.
            port.emit(Event::Stage("resuming the session".to_owned()));
            self.stage = Stage::PausingGoal;
            goals.pause(port, Pauser::Resume);
        } else {
            port.emit(Event::Stage("starting a session".to_owned()));
            port.call("thread/start", settings.for_thread(), Purpose::Opening(Call::Start), None);
        }
    }

    /// It comes after resuming, since a turn that another process is still running reads as interrupted.
    fn read_history(&mut self, port: &mut Port) {
        let inquire = std::mem::take(&mut self.inquire);
        if self.resuming && !inquire.is_empty() {
            port.emit(Event::Stage("reading the session's history".to_owned()));
            Search::everywhere(port, inquire);
        } else {
            self.finish(port, Findings::default());
        }
    }
}

fn fail(port: &mut Port, call: &Call, failure: &Failure) {
    let what = match call {
        Call::Initialize => "start",
        Call::Start => "start a session",
        Call::Resume => "resume the session",
    };
    port.effects.push(Effect::Exit(AgentExit::Failed(format!("Codex could not {what}: {failure}"))));
}
