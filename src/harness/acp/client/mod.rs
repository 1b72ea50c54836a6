//! Our end of the protocol for one session, as a state machine.

mod asks;
mod between_runs;
mod stop;

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use self::asks::AcpAsk;
use self::between_runs::BetweenRuns;
use self::stop::AcpStop;
use super::failure::{failed_run, is_vague};
use super::message::StreamedMessage;
use super::run::AcpRun;
use super::session::{AcpSession, SetupAction, SetupPurpose};
use super::wire::{AgentNotice, ConfigNotification, PromptResponse, SessionConfig, SessionNotification, SessionUpdate};
use crate::conversation::agent::{AgentCommand, Event, ReportedCost, RunEnd, Tokens, UsageReport};
use crate::harness::errors::without_json;
use crate::harness::json;
use crate::harness::machine::asks::OpenAsks;
use crate::harness::machine::{
    Machine, MachineEffect, MachineInput, Out, PreparedPrompt, label, microdollars, no_goals, no_screen,
};
use crate::harness::rpc::{Rpc, RpcMessage, RpcResult};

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

/// One more look after a prompt has returned, which may find a better end for the run.
enum FinalCheck {
    /// The run ended like this, for no stated cause. Stderr may have one.
    Stderr(RunEnd),
    /// The answer as it was streamed. When opencode retries, it streams the new answer after the fragment of the old,
    /// as one message. Its history has only the new one.
    History(String),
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
        match &update {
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
            SessionUpdate::ConfigOptionUpdate => self.session.note_config(&config),
            _ => {}
        }
        self.restore_mode(&config);
        match (&mut self.run, &self.final_check) {
            (Some(run), Some(FinalCheck::History(_))) => run.on_replayed_update(&update, out),
            (Some(run), _) => run.on_update(&update, out),
            (None, _) => self.on_update_between_runs(&update, out),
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

    fn send_prompt(&mut self, mut prompt: PreparedPrompt, out: &mut Out) {
        let AcpSession { catalog, title, is_opencode, .. } = &self.session;
        prompt.text = match &prompt.mode.command {
            None => escape_command(prompt.text),
            Some(command) => match catalog.prompt_for(command, &prompt.text, title, *is_opencode) {
                Ok(text) => text,
                Err(refusal) => return out.emit(Event::Refused(prompt.id, refusal)),
            },
        };
        // The session is reported no earlier: one that never had a prompt may not be saved, and would seem lost.
        if self.first_prompt_at.is_none() {
            self.first_prompt_at = Some(out.now());
            if let Some(session) = &self.session.id {
                out.emit(Event::Session(session.clone()));
            }
        }
        self.between_runs.flush(out);
        self.between_runs = BetweenRuns::Reported(StreamedMessage::default());
        let mut blocks = Vec::new();
        for image in std::mem::take(&mut prompt.images) {
            if self.session.takes_images {
                blocks.push(json!({"type": "image", "mimeType": image.file.media_type, "data": image.content_token}));
            } else {
                let title = &self.session.title;
                out.emit(Event::Warning(format!("{title} takes no images, so it got only the path of one.")));
                prompt.mention_image(&image.file.path);
            }
        }
        blocks.insert(0, json!({"type": "text", "text": prompt.text}));
        self.rpc.call("session/prompt", json!({"sessionId": self.session.id, "prompt": blocks}), AcpPurpose::Prompt);

        // Nothing acknowledges a prompt, so one that was sent must count as received.
        let mut run = AcpRun::new(prompt.id.as_str().into());
        run.is_compaction = prompt.mode.command == Some(AgentCommand::Compact);
        out.emit(Event::RunStarted(run.id.clone()));
        out.emit(Event::Received(prompt.id));
        self.run = Some(run);
    }

    fn on_prompt_returned(&mut self, reply: RpcResult, out: &mut Out) {
        let response: PromptResponse = reply.as_ref().map(json::read).unwrap_or_default();
        self.cancel_asks(out);
        let has_counted_tokens = self.run.as_ref().is_some_and(|run| run.has_counted_tokens);
        let tokens = if has_counted_tokens { Tokens::default() } else { response.usage.tokens() };
        self.report_usage(response.model_used(), tokens, out);
        // A cancelled prompt can return as an error, or as if it had ended by itself.
        if self.stop.is_some() {
            return self.end_run(RunEnd::Interrupted, out);
        }
        let Some(run) = &mut self.run else { return };
        let end = match &reply {
            Ok(_) => run.end(response.stop_reason, &self.session.title, out),
            Err(error) => failed_run(&self.session.title, error),
        };
        if !matches!(end, RunEnd::Answered(_)) {
            run.report_unfinished_passage(out);
        }
        match end {
            RunEnd::Silent if run.is_compaction => self.end_run(end, out),
            // opencode streams its summary like an answer.
            RunEnd::Answered(_) if run.is_compaction && self.session.is_opencode => self.end_run(RunEnd::Silent, out),
            RunEnd::Answered(streamed) if run.message.has_paused && self.session.is_opencode => {
                self.final_check = Some(FinalCheck::History(streamed));
                self.rpc.call("session/load", self.session.load_params(), AcpPurpose::Replay);
            }
            RunEnd::Failed(ref error) if !is_vague(error) => self.end_run(end, out),
            RunEnd::Failed(_) | RunEnd::FailedToBegin(_) | RunEnd::Silent => {
                self.final_check = Some(FinalCheck::Stderr(end));
                out.push(MachineEffect::ReadStderr);
            }
            RunEnd::Answered(_) | RunEnd::Overflowed(_) | RunEnd::Interrupted => self.end_run(end, out),
        }
    }

    /// Ends the run with the answer from the history or, if that was not replayed whole, with the streamed one.
    fn on_replay_done(&mut self, reply: &RpcResult, out: &mut Out) {
        let Some(FinalCheck::History(streamed)) = self.final_check.take() else { return };
        let replayed = match &mut self.run {
            Some(run) if reply.is_ok() => run.message.take_text(),
            _ => None,
        };
        self.end_run(RunEnd::Answered(replayed.unwrap_or(streamed)), out);
    }

    fn on_stderr(&mut self, stderr: String, out: &mut Out) {
        let Some(FinalCheck::Stderr(end)) = self.final_check.take() else { return };
        let end = match end {
            end if stderr.is_empty() => end,
            RunEnd::Failed(error) => RunEnd::Failed(format!("{error}\n{stderr}")),
            _ => RunEnd::Failed(stderr),
        };
        self.end_run(end, out);
    }

    fn end_run(&mut self, end: RunEnd, out: &mut Out) {
        if let Some(run) = self.run.take() {
            out.emit(Event::RunEnded(run.id, end));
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

/// Puts a word before a text that starts with `/`, `$` or `!`, which agents would run as a command.
fn escape_command(text: String) -> String {
    // Agents skip more than white space to find one.
    let start = text.trim_start_matches(|c: char| !c.is_alphanumeric() && !c.is_ascii_graphic());
    if start.starts_with(['/', '$', '!']) { format!("Message: {text}") } else { text }
}
