//! The session's goal: people's commands, and the pause before a Stop or a resume.

use std::time::Duration;

use serde_json::{Value, json};

use super::port::{Failure, Outcome, Port, Purpose, parse};
use crate::conversation::agent::{self, Event, GoalCommand, GoalStatus, PauseOutcome};
use crate::harness::codex::wire::{Goal, GoalReply};

const COMMAND_PATIENCE: Duration = Duration::from_secs(10);

/// Who wants the goal paused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pauser {
    /// A Stop, which reports the outcome itself, and has seconds for everything.
    Stop,
    /// Anything else that must keep the goal from going on by itself.
    Resume,
}

pub enum Call {
    Command,
    /// Clears the old goal, whose usage a new one would otherwise inherit.
    MakeRoom,
    /// The read after a command that got no answer.
    Settle,
    Pause(Pauser, Step),
}

#[derive(Clone, Copy)]
pub enum Step {
    /// Pausing a goal that is complete or blocked would hide that, so one not known to be active is read first.
    Check,
    Set,
    /// The read after a pause that got no answer.
    Confirm,
}

pub struct Goals {
    known: Option<Goal>,
    /// Whether `known` is Codex's word, or the session is new. Otherwise there may be a goal that we have not seen.
    heard: bool,
    pause_outcome: Option<PauseOutcome>,
}

impl Goals {
    pub fn new(resuming: bool) -> Self {
        Self { known: None, heard: !resuming, pause_outcome: None }
    }

    pub fn is_active(&self) -> bool {
        self.status() == Some(GoalStatus::Active)
    }

    /// Whether it is active, or a command under way may make it so.
    pub fn may_be_active(&self, port: &Port) -> bool {
        self.is_active() || port.awaits(|purpose| matches!(purpose, Purpose::Goal(Call::Command | Call::Settle)))
    }

    pub fn command(&mut self, port: &mut Port, command: GoalCommand) {
        let (method, params) = match command {
            GoalCommand::Set { objective, token_budget } => {
                forget_pause(port);
                if self.known.is_some() {
                    call(port, "clear", json!({}), Call::MakeRoom);
                }
                ("set", json!({"objective": objective, "tokenBudget": token_budget, "status": "active"}))
            }
            GoalCommand::Resume => {
                forget_pause(port);
                ("set", json!({"status": "active"}))
            }
            GoalCommand::Pause if self.known.is_some() && !self.may_be_active(port) => ("get", json!({})),
            GoalCommand::Pause => ("set", json!({"status": "paused"})),
            GoalCommand::Read => ("get", json!({})),
            GoalCommand::Clear => ("clear", json!({})),
        };
        call(port, method, params, Call::Command);
    }

    /// Leads to one outcome in [`Self::take_pause_outcome`].
    pub fn pause(&mut self, port: &mut Port, pauser: Pauser) {
        forget_pause(port);
        self.pause_outcome = None;
        take_step(port, pauser, if self.may_be_active(port) { Step::Set } else { Step::Check });
    }

    pub fn take_pause_outcome(&mut self) -> Option<PauseOutcome> {
        self.pause_outcome.take()
    }

    /// Codex repeats the goal after each command and each resume. Only a difference is news.
    pub fn changed(&mut self, port: &mut Port, goal: Option<Goal>) {
        let before = self.current();
        self.known = goal;
        self.heard = true;
        let replacing = port.awaits(|purpose| matches!(purpose, Purpose::Goal(Call::MakeRoom)));
        if self.current() != before && !replacing {
            port.emit(Event::GoalChanged(self.current()));
        }
    }

    pub fn replied(&mut self, port: &mut Port, purpose: Call, outcome: Outcome) {
        let outcome = match parse::<GoalReply>(outcome) {
            Ok(reply) => Ok(reply.goal),
            Err(failure) if failure.says("no goal exists") => Ok(None),
            Err(failure) => Err(failure),
        };
        let outcome = outcome.map(|goal| self.learn(goal));
        match (purpose, outcome) {
            (Call::MakeRoom, _) => {}
            (Call::Pause(pauser, step), outcome) => self.pause_replied(port, pauser, step, outcome),
            (Call::Command, Err(Failure::Silence | Failure::Garbled)) => call(port, "get", json!({}), Call::Settle),
            (_, Ok(())) => port.emit(Event::GoalAnswer(Ok(self.current()))),
            (_, Err(Failure::Unsupported)) => {
                port.emit(Event::GoalAnswer(Err("The installed Codex does not support goals.".to_owned())));
            }
            (_, Err(failure)) => port.emit(Event::GoalAnswer(Err(failure.to_string()))),
        }
    }

    fn pause_replied(&mut self, port: &mut Port, pauser: Pauser, step: Step, outcome: Outcome<()>) {
        let outcome = match (step, outcome, self.status()) {
            (_, Err(Failure::Unsupported), _) => PauseOutcome::Unsupported,
            (Step::Check, Err(_), None) | (Step::Check, _, Some(GoalStatus::Active)) => {
                return take_step(port, pauser, Step::Set);
            }
            (Step::Check, ..) => PauseOutcome::NoActiveGoal,
            (Step::Set, Err(Failure::Silence | Failure::Garbled), _) => return take_step(port, pauser, Step::Confirm),
            (_, Err(_), None) if self.heard && !self.may_be_active(port) => PauseOutcome::NoActiveGoal,
            (Step::Set, Err(failure), _) => PauseOutcome::Failed(failure.to_string()),
            (_, _, Some(GoalStatus::Paused)) => PauseOutcome::Paused,
            (Step::Confirm, Err(_), _) => PauseOutcome::Unknown,
            (_, Ok(()), Some(GoalStatus::Active)) => PauseOutcome::Failed("Codex still shows it as active".to_owned()),
            (_, Ok(()), _) => PauseOutcome::NoActiveGoal,
        };
        // Even with nothing to pause: the goal may have ended just before the last process did.
        if pauser == Pauser::Resume && self.heard {
            port.emit(Event::GoalChanged(self.current()));
        }
        self.pause_outcome = Some(outcome);
    }

    /// A reply can be overtaken by a notification, which it must not undo.
    fn learn(&mut self, goal: Option<Goal>) {
        self.heard = true;
        if !goal.as_ref().zip(self.known.as_ref()).is_some_and(|(goal, known)| goal.is_older_than(known)) {
            self.known = goal;
        }
    }

    fn status(&self) -> Option<GoalStatus> {
        self.known.as_ref().map(|goal| goal.status)
    }

    fn current(&self) -> Option<agent::Goal> {
        self.known.as_ref().map(Into::into)
    }
}

fn take_step(port: &mut Port, pauser: Pauser, step: Step) {
    match step {
        Step::Set => call(port, "set", json!({"status": "paused"}), Call::Pause(pauser, step)),
        Step::Check | Step::Confirm => call(port, "get", json!({}), Call::Pause(pauser, step)),
    }
}

/// An earlier pause must not take its next step against a goal that is wanted now.
fn forget_pause(port: &mut Port) {
    port.rpc.abandon(|call| matches!(call.purpose, Purpose::Goal(Call::Pause(..))));
}

fn call(port: &mut Port, verb: &str, mut params: Value, purpose: Call) {
    let patience = match purpose {
        // All three steps fit in a Stop's time.
        Call::Pause(Pauser::Stop, Step::Set) => Duration::from_secs(2),
        Call::Pause(Pauser::Stop, _) => Duration::from_secs(1),
        Call::Pause(Pauser::Resume, _) => Duration::from_secs(5),
        _ => COMMAND_PATIENCE,
    };
    params["threadId"] = json!(port.main);
    port.call(&format!("thread/goal/{verb}"), params, Purpose::Goal(purpose), patience);
}
