//! Our end of the app-server's protocol, as a state machine.
//!
//! Each part first notes what it is told. Then its `advance` looks at the whole state and does whatever is due, so no
//! part depends on the order in which replies and notifications arrive.

mod asks;
mod catalog;
mod context;
mod goal;
mod history;
mod prompts;
mod run;
mod startup;
mod stop;
mod stops;
mod tasks;
#[cfg(test)]
mod tests;
mod tools;

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tokio::time::Instant;

use self::asks::CodexAsks;
use self::context::{CallFailure, CodexContext, CodexPurpose, CodexResult, parse};
use self::goal::GoalTracker;
use self::run::CodexRuns;
pub use self::run::SETTLE;
use self::startup::CodexStartup;
use self::stop::StopContext;
use self::stops::CodexStops;
use self::tasks::CodexTasks;
use self::tools::{CodexTools, TOOL_CALL};
use super::TITLE;
use super::settings::CodexSettings;
use super::wire::{CodexEvent, CodexNotification};
use crate::conversation::agent::{Event, GoalCommand};
use crate::conversation::{PromptId, SessionId};
use crate::harness::machine::{Machine, MachineInput, Out};
use crate::harness::rpc::{Rpc, RpcMessage};
use crate::harness::translate::mcp_servers::server_failed;
use crate::harness::translate::wording::no_screen;

/// The state of our conversation with one app-server.
pub struct CodexClient {
    rpc: Rpc<CodexPurpose>,
    /// See [`CodexContext::main`].
    main: SessionId,
    parts: CodexParts,
}

/// The parts of the client, each of which has one concern.
struct CodexParts {
    settings: CodexSettings,
    startup: CodexStartup,
    /// Codex saves a new session at its first turn or goal. Until then there is nothing to resume.
    is_session_saved: bool,
    runs: CodexRuns,
    goals: GoalTracker,
    tasks: CodexTasks,
    asks: CodexAsks,
    tools: CodexTools,
    stops: CodexStops,
    /// The MCP servers whose failure has been reported. Each helper starts them anew.
    failed_servers: BTreeSet<String>,
}

impl CodexClient {
    /// Makes a client. `prompts_in_doubt` has the prompts whose fate is wanted, and `now` is a moment before the process starts.
    pub fn new(
        settings: CodexSettings,
        session: Option<SessionId>,
        prompts_in_doubt: Vec<PromptId>,
        now: Instant,
    ) -> Self {
        let is_resuming = session.is_some();
        let parts = CodexParts {
            settings,
            startup: CodexStartup::new(is_resuming, prompts_in_doubt),
            is_session_saved: is_resuming,
            runs: CodexRuns::default(),
            goals: GoalTracker::new(is_resuming),
            tasks: CodexTasks::default(),
            asks: CodexAsks::default(),
            tools: CodexTools::default(),
            stops: CodexStops::new(now),
            failed_servers: BTreeSet::new(),
        };
        Self { rpc: Rpc::unversioned(), main: session.unwrap_or_else(|| "".into()), parts }
    }
}

impl Machine for CodexClient {
    type Incoming = Value;
    type Outgoing = Value;

    fn handle(&mut self, input: MachineInput, out: &mut Out) {
        let mut cx = CodexContext { rpc: &mut self.rpc, main: &mut self.main, out };
        self.parts.on_input(&mut cx, input);
        self.parts.advance(cx);
        for frame in self.rpc.take_outgoing() {
            out.send(frame);
        }
        if let Some(deadline) = self.rpc.calls.next_deadline() {
            out.clock.wake_at(deadline);
        }
    }
}

impl CodexParts {
    fn on_input(&mut self, cx: &mut CodexContext<'_>, input: MachineInput) {
        match input {
            MachineInput::Start => self.startup.begin(cx),
            MachineInput::FromAgent(frame) => self.on_frame(cx, frame),
            MachineInput::Prompt(prompt) => {
                self.expect_work(cx);
                self.runs.send(cx, &mut self.settings, prompt);
            }
            MachineInput::Goal(command) => {
                if matches!(command, GoalCommand::Set { .. } | GoalCommand::Resume) {
                    self.expect_work(cx);
                    self.leave_planning(cx);
                }
                self.goals.command(cx, command);
            }
            MachineInput::Reply(id, reply) => self.asks.on_reply(cx, &id, reply),
            MachineInput::Stop(order) => self.stops.on_order(cx, &mut self.goals, &self.tasks, order),
            MachineInput::ShowScreen => cx.emit(no_screen(TITLE)),
            MachineInput::ListCatalog => catalog::begin(cx),
            MachineInput::ToolResult(id, result) => self.tools.on_result(cx, &id, result),
            MachineInput::LeftoversEnded(stop, count) => self.stops.on_leftovers_ended(stop, count),
            MachineInput::Tick
            | MachineInput::WritersEnded(..)
            | MachineInput::SymlinksChecked { .. }
            | MachineInput::FileRead(..)
            | MachineInput::Stderr(_) => {}
        }
    }

    /// Does whatever the state and the time call for.
    fn advance(&mut self, mut cx: CodexContext<'_>) {
        for purpose in cx.rpc.calls.take_expired(cx.out.now()) {
            self.on_result(&mut cx, purpose, Err(CallFailure::TimedOut));
        }
        let Self { settings, startup, runs, goals, tasks, asks, stops, .. } = self;
        startup.advance(&mut cx, settings, goals);
        runs.advance(&mut cx, stops.is_ending_the_run());
        tasks.follow_main(&mut cx, runs.live());
        asks.close_ended(&mut cx, tasks);
        tasks.report(&mut cx);
        stops.advance(&mut StopContext { cx: &mut cx, runs, goals, tasks, asks });
    }

    /// Notes that a person has asked for work, which no earlier Stop may end and with which Codex saves the session.
    fn expect_work(&mut self, cx: &mut CodexContext<'_>) {
        self.stops.stop_guarding();
        if !self.is_session_saved {
            self.is_session_saved = true;
            cx.emit(Event::Session(cx.main.clone()));
        }
    }

    /// Undoes plan mode for a goal, whose turns Codex starts with the settings of the last one.
    fn leave_planning(&mut self, cx: &mut CodexContext<'_>) {
        if self.settings.has_planned {
            let mut params = self.settings.for_turn(false);
            params["threadId"] = json!(cx.main);
            cx.call("thread/settings/update", params, CodexPurpose::LeavePlanning, None);
        }
    }

    fn on_frame(&mut self, cx: &mut CodexContext<'_>, frame: Value) {
        match cx.rpc.receive(frame) {
            Some(RpcMessage::Reply(purpose, result)) => self.on_result(cx, purpose, result.map_err(CallFailure::from)),
            Some(RpcMessage::Request(request)) if request.method == TOOL_CALL => self.tools.on_request(cx, request),
            Some(RpcMessage::Request(request)) => self.asks.on_request(cx, &self.tasks, &self.settings.folder, request),
            Some(RpcMessage::Notification { method, params }) => {
                if let Some(notification) = CodexNotification::parse(method, params) {
                    self.on_notification(cx, &notification);
                }
            }
            None => {}
        }
    }

    /// Gives the result of a call to the part that made it.
    fn on_result(&mut self, cx: &mut CodexContext<'_>, purpose: CodexPurpose, result: CodexResult) {
        match purpose {
            CodexPurpose::Startup(call) => {
                self.startup.on_reply(cx, &mut self.settings, &mut self.goals, call, result);
                self.runs.model.clone_from(&self.settings.opened.model);
            }
            CodexPurpose::FindSkill(id) => {
                self.runs.on_skills(cx, &mut self.settings, &id, catalog::read_skills(result))
            }
            CodexPurpose::Catalog(call) => catalog::on_reply(cx, &self.settings, call, result),
            CodexPurpose::LeavePlanning => {
                if let Err(failure) = result {
                    cx.emit(Event::Warning(format!("Codex is still in plan mode, where it can't write: {failure}")));
                }
            }
            CodexPurpose::Prompt(id) => self.runs.on_acknowledged(cx, &id, parse(result)),
            CodexPurpose::History(search) => match search.read_page(cx, parse(result)) {
                Some(findings) if self.startup.is_ready() => self.runs.on_looked_up(cx, findings),
                Some(findings) => self.startup.finish(cx, findings),
                None => {}
            },
            CodexPurpose::Goal(call) => self.goals.on_reply(cx, call, result),
            CodexPurpose::Describe(thread) => self.tasks.on_described(&thread, parse(result)),
            CodexPurpose::List(listing) => {
                let stop = listing.stop;
                if let Err(failure) = self.tasks.read_page(cx, listing, parse(result))
                    && let Some(stop) = stop
                {
                    self.stops.on_listing_failed(stop, failure);
                }
            }
            CodexPurpose::Stop(stop, call) => self.stops.on_reply(stop, call, result, cx.now()),
        }
    }

    fn on_notification(&mut self, cx: &mut CodexContext<'_>, notification: &CodexNotification) {
        self.asks.on_notification(cx, notification);
        self.tasks.on_notification(cx, notification);
        match &notification.event {
            CodexEvent::ItemCompleted { item } => {
                item.finished_steps().into_iter().for_each(|step| cx.emit(Event::StepFinished(step)));
            }
            CodexEvent::ServerStatus { name, status, error } => {
                if status == "failed" && self.failed_servers.insert(name.clone()) {
                    cx.emit(server_failed(name, error.as_deref()));
                }
                return;
            }
            _ => {}
        }
        if !cx.is_main(&notification.thread) {
            return self.runs.on_helper_event(cx, &notification.thread, &notification.event);
        }
        match &notification.event {
            CodexEvent::GoalUpdated { goal } => self.goals.on_changed(cx, Some(goal.clone())),
            CodexEvent::GoalCleared {} => self.goals.on_changed(cx, None),
            event => self.runs.on_event(cx, notification.turn.as_ref(), event),
        }
    }
}
