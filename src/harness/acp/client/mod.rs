//! Our end of the protocol for one session, as a state machine.

mod asks;
mod between_runs;
mod prompt;
mod stop;

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use self::asks::AcpAsk;
use self::between_runs::BetweenRuns;
use self::prompt::FinalCheck;
use self::stop::AcpStop;
use super::run::AcpRun;
use super::session::{AcpSession, SetupAction, SetupPurpose};
use super::wire::{AgentNotice, ConfigNotification, SessionConfig, SessionNotification, SessionUpdate};
use crate::conversation::agent::{Event, ReportedCost, Tokens, UsageReport};
use crate::harness::errors::without_json;
use crate::harness::json;
use crate::harness::machine::asks::OpenAsks;
use crate::harness::machine::{Machine, MachineEffect, MachineInput, Out, PreparedPrompt};
use crate::harness::rpc::{Rpc, RpcMessage, RpcResult};
use crate::harness::translate::wording::{no_goals, no_screen};
use crate::harness::translate::{label, microdollars};

/// How long one of opencode's helpers runs before the thread hears that it may be stuck.
const HELPER_WARNING_DELAY: Duration = Duration::from_mins(3);
/// How long after its start an agent may take to list its commands.
const COMMANDS_WAIT: Duration = Duration::from_secs(3);
/// How many different warnings of one process are passed on.
const MAX_WARNINGS: usize = 10;

/// Why we made a call.
enum AcpPurpose {
    Setup(SetupPurpose),
    Prompt,
    /// See [`FinalCheck::History`].
    Replay,
    RestoreMode,
}

/// The state of our conversation with one ACP agent's process.
pub struct AcpClient {
    rpc: Rpc<AcpPurpose>,
    session: AcpSession,
    ready_at: Option<Instant>,
    /// Whether the thread waits for the catalog.
    owes_catalog: bool,
    /// Prompts that wait for the run to end, since agents differ on what a second one does.
    waiting: VecDeque<PreparedPrompt>,
    run: Option<AcpRun>,
    final_check: Option<FinalCheck>,
    between_runs: BetweenRuns,
    asks: OpenAsks<AcpAsk>,
    asks_so_far: u64,
    stop: Option<AcpStop>,
    /// The processes that the agent started before this are its own, and no Stop ends them.
    first_prompt_at: Option<Instant>,
    /// What the agent last said that the session has cost.
    cost: ReportedCost,
    has_warned_of_helper: bool,
    /// The warnings that the thread has had from [`Self::warn_once`].
    warnings: Vec<String>,
}

impl Machine for AcpClient {
    type Incoming = Value;
    type Outgoing = Value;

    fn handle(&mut self, input: MachineInput, out: &mut Out) {
        match input {
            MachineInput::Start => self.take_setup_action(self.session.begin_setup(out), out),
            MachineInput::FromAgent(frame) => self.on_frame(frame, out),
            MachineInput::Prompt(prompt) => self.waiting.push_back(prompt),
            MachineInput::Goal(_) => out.emit(no_goals(&self.session.title)),
            MachineInput::ShowScreen => out.emit(no_screen(&self.session.title)),
            MachineInput::ListCatalog => self.owes_catalog = true,
            MachineInput::Reply(id, reply) => self.on_reply(&id, &reply),
            MachineInput::SymlinksChecked { ask, found_any } => self.on_symlinks_checked(ask, found_any, out),
            MachineInput::Stop(order) => self.begin_stop(order, out),
            MachineInput::LeftoversEnded(_, count) => self.on_leftovers_ended(count, out),
            MachineInput::Stderr(stderr) => self.on_stderr(stderr, out),
            // A tool's result goes to the tools' own socket.
            MachineInput::Tick
            | MachineInput::ToolResult(..)
            | MachineInput::FileRead(..)
            | MachineInput::WritersEnded(..) => {}
        }
        self.warn_of_slow_helper(out);
        self.between_runs.flush_if_whole(out);
        self.advance_stop(out);
        if self.owes_catalog && self.knows_commands(out) {
            self.owes_catalog = false;
            out.emit(Event::Catalog(self.session.catalog.for_thread()));
        }
        while self.run.is_none()
            && self.stop.is_none()
            && self.waiting.front().is_some_and(|next| next.mode.command.is_none() || self.knows_commands(out))
            && let Some(prompt) = self.waiting.pop_front()
        {
            self.send_prompt(prompt, out);
        }
        for frame in self.rpc.take_outgoing() {
            out.send(frame);
        }
    }
}

impl AcpClient {
    pub fn new(session: AcpSession) -> Self {
        Self {
            rpc: Rpc::standard(),
            session,
            ready_at: None,
            owes_catalog: false,
            waiting: VecDeque::new(),
            run: None,
            final_check: None,
            between_runs: BetweenRuns::Ignored,
            asks: OpenAsks::default(),
            asks_so_far: 0,
            stop: None,
            first_prompt_at: None,
            cost: ReportedCost::Unknown,
            has_warned_of_helper: false,
            warnings: Vec::new(),
        }
    }

    fn take_setup_action(&mut self, action: SetupAction, out: &mut Out) {
        match action {
            SetupAction::Call(call, purpose) => self.rpc.call(call.method, call.params, AcpPurpose::Setup(purpose)),
            SetupAction::Ready => {
                self.ready_at = Some(out.now());
                out.emit(Event::Ready { fates: Vec::new() });
            }
            SetupAction::Exit(exit) => out.push(MachineEffect::Exit(exit)),
        }
    }

    /// Whether the agent has listed its commands, or has had its time for that.
    fn knows_commands(&self, out: &mut Out) -> bool {
        self.session.catalog.has_commands() || self.ready_at.is_some_and(|at| out.clock.passed(COMMANDS_WAIT, at))
    }

    fn on_frame(&mut self, frame: Value, out: &mut Out) {
        match self.rpc.receive(frame) {
            Some(RpcMessage::Reply(purpose, reply)) => self.on_rpc_reply(purpose, reply, out),
            Some(RpcMessage::Request(request)) if request.method == "session/request_permission" => {
                self.on_permission_request(request.id, json::read(&request.params), out);
            }
            Some(RpcMessage::Request(request)) => self.rpc.refuse(request.id, &request.method),
            Some(RpcMessage::Notification { method, params }) if method == "session/update" => {
                self.on_update(&params, out);
            }
            Some(RpcMessage::Notification { .. }) | None => {}
        }
    }

    fn on_rpc_reply(&mut self, purpose: AcpPurpose, reply: RpcResult, out: &mut Out) {
        match purpose {
            AcpPurpose::Setup(purpose) => {
                let action = self.session.continue_setup(purpose, reply, out);
                self.take_setup_action(action, out);
            }
            AcpPurpose::Prompt => self.on_prompt_returned(reply, out),
            AcpPurpose::Replay => self.on_replay_done(&reply, out),
            AcpPurpose::RestoreMode => {
                if let Err(cause) = self.session.confirm_mode(&reply, out) {
                    out.fail(cause);
                }
            }
        }
    }

    fn on_update(&mut self, params: &Value, out: &mut Out) {
        let SessionNotification { session_id, update } = json::read(params);
        if let SessionUpdate::Notice(notice) = &update {
            self.on_notice(notice, out);
        }
        // The list can come before the reply that names a new session.
        if let SessionUpdate::AvailableCommandsUpdate(listed) = &update
            && (self.session.id.is_none() || !self.session.is_other(session_id.as_deref()))
        {
            self.session.catalog.note_commands(&listed.available_commands);
        }
        if self.session.is_other(session_id.as_deref()) {
            if self.run.is_some() {
                out.progress();
            }
            return;
        }
        let ConfigNotification { update: config } = json::read(params);
        if matches!(update, SessionUpdate::ConfigOptionUpdate) {
            self.session.note_config(&config);
        }
        self.note_usage(&update, out);
        self.restore_mode(&config);
        match (&mut self.run, &self.final_check) {
            (Some(run), Some(FinalCheck::History(_))) => run.on_replayed_update(&update, out),
            (Some(run), _) => run.on_update(&update, out),
            (None, _) => self.on_update_between_runs(&update, out),
        }
    }

    /// Reports the cost or the tokens that an update tells of.
    fn note_usage(&mut self, update: &SessionUpdate, out: &mut Out) {
        match update {
            SessionUpdate::UsageUpdate(usage) if usage.cost.currency == "USD" => {
                if let Some(total) = usage.cost.amount.and_then(microdollars) {
                    self.cost = ReportedCost::SessionTotal(total);
                    self.report_usage(None, Tokens::default(), out);
                }
            }
            // A replay of the session's history has its old figures too.
            SessionUpdate::AgentMessageChunk(chunk) if chunk.tokens().total() > 0 && self.final_check.is_none() => {
                if let Some(run) = &mut self.run {
                    run.has_counted_tokens = true;
                    self.report_usage(None, chunk.tokens(), out);
                }
            }
            _ => {}
        }
    }

    /// Sets the mode again if the agent has changed it, as it can when it leaves planning.
    fn restore_mode(&mut self, update: &SessionConfig) {
        let may_set_mode = |purpose: &AcpPurpose| matches!(purpose, AcpPurpose::Setup(_) | AcpPurpose::RestoreMode);
        if let Some(mode) = &self.session.mode
            && mode.is_left_by(update)
            && !self.rpc.calls.any(may_set_mode)
        {
            let call = mode.set_call(self.session.id.as_ref());
            self.rpc.call(call.method, call.params, AcpPurpose::RestoreMode);
        }
    }

    /// Passes on each of the agent's warnings once. codex-acp repeats its warnings in every run.
    fn on_notice(&mut self, notice: &AgentNotice, out: &mut Out) {
        let parts: Vec<_> = [&notice.title, &notice.description].into_iter().filter_map(Option::as_deref).collect();
        let text = label(&without_json(&parts.join(": ")));
        if notice.severity != "info" && !text.is_empty() {
            self.warn_once(format!("{}: {text}", self.session.title), out);
        }
    }

    fn warn_once(&mut self, warning: String, out: &mut Out) {
        if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&warning) {
            out.emit(Event::Warning(warning.clone()));
            self.warnings.push(warning);
        }
    }

    fn report_usage(&self, model: Option<&str>, tokens: Tokens, out: &mut Out) {
        let model = model.map(label).or_else(|| self.session.model.clone());
        // opencode counts only its last request to the model.
        let is_incomplete = self.session.is_opencode && self.run.as_ref().is_some_and(|run| run.has_called_tool);
        let usage = UsageReport { model, tokens, cost: self.cost, is_incomplete };
        if usage != UsageReport::default() {
            out.emit(Event::Usage(usage));
        }
    }

    /// Warns once of a helper that runs long. opencode keeps a helper's ask to itself, and the helper waits for ever.
    fn warn_of_slow_helper(&mut self, out: &mut Out) {
        if !self.session.is_opencode || self.has_warned_of_helper {
            return;
        }
        let oldest_helper = self.run.iter().flat_map(|run| &run.calls).find(|call| call.runs_helper());
        if oldest_helper.is_some_and(|call| out.clock.passed(HELPER_WARNING_DELAY, call.began)) {
            self.has_warned_of_helper = true;
            let warning = "A helper has been at work for a while. opencode does not pass on a helper's requests for \
                           approval, so if this one needs one, it waits until you stop the turn.";
            out.emit(Event::Warning(warning.into()));
        }
    }
}
