//! The session's goal: people's commands, and the pause before a Stop or a resume.

use std::time::Duration;

use serde_json::{Value, json};

use super::context::{CallFailure, CodexContext, CodexPurpose, CodexResult, parse};
use crate::conversation::agent::{self, Event, GoalCommand, GoalStatus, PauseOutcome};
use crate::harness::codex::wire::{CodexGoal, GoalReply};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(10);

/// Why the goal is paused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PauseReason {
    /// A Stop, which reports the outcome itself, and has seconds for everything.
    Stop,
    /// Anything else that must keep the goal from going on by itself.
    Background,
}

/// Why a call about the goal was made.
pub enum GoalCall {
    /// Carries out a person's command.
    Command,
    /// Clears the old goal, whose usage a new one would otherwise inherit.
    ClearOld,
    /// The read after a command that got no answer.
    ReadBack,
    Pause(PauseReason, PauseCall),
}

/// The calls that a pause may take, in their order.
#[derive(Clone, Copy)]
pub enum PauseCall {
    /// Reads a goal that is not known to be active. Pausing one that is complete or blocked would hide that.
    Check,
    Set,
    /// The read after a pause that got no answer.
    Confirm,
}

/// What is known of the session's goal.
pub struct GoalTracker {
    goal: Option<CodexGoal>,
    /// Whether `goal` is Codex's word, or the session is new. Otherwise there may be a goal that we have not seen.
    is_known: bool,
    pause_outcome: Option<PauseOutcome>,
}

impl GoalTracker {
    pub fn new(is_resuming: bool) -> Self {
        Self { goal: None, is_known: !is_resuming, pause_outcome: None }
    }

    pub fn is_active(&self) -> bool {
        self.status() == Some(GoalStatus::Active)
    }

    /// Whether the goal is active, or a command under way may make it so.
    pub fn may_be_active(&self, cx: &CodexContext<'_>) -> bool {
        self.is_active()
            || cx.awaits(|purpose| matches!(purpose, CodexPurpose::Goal(GoalCall::Command | GoalCall::ReadBack)))
    }

    pub fn command(&mut self, cx: &mut CodexContext<'_>, command: GoalCommand) {
        let (method, params) = match command {
            GoalCommand::Set { objective, token_budget } => {
                abandon_pause(cx);
                if self.goal.is_some() {
                    call(cx, "clear", json!({}), GoalCall::ClearOld);
                }
                ("set", json!({"objective": objective, "tokenBudget": token_budget, "status": "active"}))
            }
            GoalCommand::Resume => {
                abandon_pause(cx);
                ("set", json!({"status": "active"}))
            }
            GoalCommand::Pause if self.goal.is_some() && !self.may_be_active(cx) => ("get", json!({})),
            GoalCommand::Pause => ("set", json!({"status": "paused"})),
            GoalCommand::Read => ("get", json!({})),
            GoalCommand::Clear => ("clear", json!({})),
        };
        call(cx, method, params, GoalCall::Command);
    }

    /// Begins a pause, which leads to one outcome in [`Self::take_pause_outcome`].
    pub fn pause(&mut self, cx: &mut CodexContext<'_>, reason: PauseReason) {
        abandon_pause(cx);
        self.pause_outcome = None;
        make_pause_call(cx, reason, if self.may_be_active(cx) { PauseCall::Set } else { PauseCall::Check });
    }

    pub fn take_pause_outcome(&mut self) -> Option<PauseOutcome> {
        self.pause_outcome.take()
    }

    /// Takes the goal from a notification. Codex repeats it after each command and each resume, so only a difference is
    /// reported.
    pub fn on_changed(&mut self, cx: &mut CodexContext<'_>, goal: Option<CodexGoal>) {
        let before = self.current();
        self.goal = goal;
        self.is_known = true;
        let is_replacing = cx.awaits(|purpose| matches!(purpose, CodexPurpose::Goal(GoalCall::ClearOld)));
        if self.current() != before && !is_replacing {
            cx.emit(Event::GoalChanged(self.current()));
        }
    }

    pub fn on_reply(&mut self, cx: &mut CodexContext<'_>, purpose: GoalCall, result: CodexResult) {
        let result = match parse::<GoalReply>(result) {
            Ok(reply) => Ok(reply.goal),
            Err(failure) if failure.says("no goal exists") => Ok(None),
            Err(failure) => Err(failure),
        };
        let result = result.map(|goal| self.note_reply(goal));
        match (purpose, result) {
            (GoalCall::ClearOld, _) => {}
            (GoalCall::Pause(reason, which), result) => self.on_pause_reply(cx, reason, which, result),
            (GoalCall::Command, Err(CallFailure::TimedOut | CallFailure::Unreadable)) => {
                call(cx, "get", json!({}), GoalCall::ReadBack)
            }
            (_, Ok(())) => cx.emit(Event::GoalAnswer(Ok(self.current()))),
            (_, Err(CallFailure::Unsupported)) => {
                cx.emit(Event::GoalAnswer(Err("The installed Codex does not support goals.".to_owned())));
            }
            (_, Err(failure)) => cx.emit(Event::GoalAnswer(Err(failure.to_string()))),
        }
    }

    fn on_pause_reply(
        &mut self,
        cx: &mut CodexContext<'_>,
        reason: PauseReason,
        which: PauseCall,
        result: CodexResult<()>,
    ) {
        let outcome = match (which, result, self.status()) {
            (_, Err(CallFailure::Unsupported), _) => PauseOutcome::Unsupported,
            (PauseCall::Check, Err(_), None) | (PauseCall::Check, _, Some(GoalStatus::Active)) => {
                return make_pause_call(cx, reason, PauseCall::Set);
            }
            (PauseCall::Check, ..) => PauseOutcome::NoActiveGoal,
            (PauseCall::Set, Err(CallFailure::TimedOut | CallFailure::Unreadable), _) => {
                return make_pause_call(cx, reason, PauseCall::Confirm);
            }
            (_, Err(_), None) if self.is_known && !self.may_be_active(cx) => PauseOutcome::NoActiveGoal,
            (PauseCall::Set, Err(failure), _) => PauseOutcome::Failed(failure.to_string()),
            (_, _, Some(GoalStatus::Paused)) => PauseOutcome::Paused,
            (PauseCall::Confirm, Err(_), _) => PauseOutcome::Unknown,
            (_, Ok(()), Some(GoalStatus::Active)) => PauseOutcome::Failed("Codex still shows it as active".to_owned()),
            (_, Ok(()), _) => PauseOutcome::NoActiveGoal,
        };
        // Even with nothing to pause: the goal may have ended just before the last process did.
        if reason == PauseReason::Background && self.is_known {
            cx.emit(Event::GoalChanged(self.current()));
        }
        self.pause_outcome = Some(outcome);
    }

    /// Takes the goal from a reply. A reply can be overtaken by a notification, which it must not undo.
    fn note_reply(&mut self, goal: Option<CodexGoal>) {
        self.is_known = true;
        let is_outdated = matches!((&goal, &self.goal), (Some(replied), Some(known)) if replied.is_older_than(known));
        if !is_outdated {
            self.goal = goal;
        }
    }

    fn status(&self) -> Option<GoalStatus> {
        self.goal.as_ref().map(|goal| goal.status)
    }

    fn current(&self) -> Option<agent::Goal> {
        self.goal.as_ref().map(Into::into)
    }
}

fn make_pause_call(cx: &mut CodexContext<'_>, reason: PauseReason, which: PauseCall) {
    match which {
        PauseCall::Set => call(cx, "set", json!({"status": "paused"}), GoalCall::Pause(reason, which)),
        PauseCall::Check | PauseCall::Confirm => call(cx, "get", json!({}), GoalCall::Pause(reason, which)),
    }
}

/// Gives up on a pause under way, which must not make its next call against a goal that is wanted now.
fn abandon_pause(cx: &mut CodexContext<'_>) {
    cx.rpc.calls.abandon(|purpose| matches!(purpose, CodexPurpose::Goal(GoalCall::Pause(..))));
}

fn call(cx: &mut CodexContext<'_>, verb: &str, mut params: Value, purpose: GoalCall) {
    let timeout = match purpose {
        // All three calls fit in a Stop's time.
        GoalCall::Pause(PauseReason::Stop, PauseCall::Set) => Duration::from_secs(2),
        GoalCall::Pause(PauseReason::Stop, _) => Duration::from_secs(1),
        GoalCall::Pause(PauseReason::Background, _) => Duration::from_secs(5),
        _ => COMMAND_TIMEOUT,
    };
    params["threadId"] = json!(cx.main);
    cx.call(&format!("thread/goal/{verb}"), params, CodexPurpose::Goal(purpose), Some(timeout));
}
