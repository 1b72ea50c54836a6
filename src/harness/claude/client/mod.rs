//! Our end of Claude Code's protocol, as a state machine.

mod asks;
mod prompts;
mod run;
mod servers;
mod stop;

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tokio::time::Instant;

use self::asks::ClaudeAsk;
use self::prompts::Planning;
use self::run::{CurrentRun, NextRun, UnpromptedRuns};
use self::servers::ToolCaller;
use self::stop::ClaudeStop;
use super::checklist::ClaudeChecklist;
use super::steps::ClaudeSteps;
use super::tasks::ClaudeTasks;
use super::usage::ClaudeUsage;
use super::wire::{
    ClaudeFrame, ControlResponse, FrameHeader, InitFrame, LifecycleState, ModelFallback, PromptLifecycle, ResultFrame,
    SessionState, SystemFrame,
};
use super::{TITLE, catalog, report};
use crate::config::Permissions;
use crate::conversation::agent::{AgentExit, Catalog, Event, PromptFate, Task};
use crate::conversation::{PromptId, SessionId};
use crate::harness::json;
use crate::harness::machine::asks::OpenAsks;
use crate::harness::machine::{Machine, MachineEffect, MachineInput, Out};
use crate::harness::open_calls::OpenCalls;
use crate::harness::slack_tools::{OpenToolCalls, SERVER};
use crate::harness::translate::label;
use crate::harness::translate::wording::{no_goals, no_screen};

/// What the id of each of our control requests begins with. A number follows.
const CONTROL_ID_PREFIX: &str = "req-";

/// Why we sent a control request.
#[derive(Debug, PartialEq)]
enum ControlPurpose {
    Initialize,
    ApplySettings,
    SetMode,
    Interrupt,
    WithdrawPrompt,
    /// Stops the task with this name.
    StopTask(String),
}

/// Whether Claude Code has answered `initialize`.
enum ClaudeReadiness {
    /// It has not answered yet. This holds the fates to report once it has.
    Starting(Vec<(PromptId, PromptFate)>),
    Ready,
}

/// What the client needs to know of how its process was started.
#[derive(Default)]
pub struct ClaudeSettings {
    pub permissions: Permissions,
    pub model: Option<String>,
    /// Text to add to the system prompt.
    pub briefing: Option<String>,
}

/// The state of our conversation with one Claude Code process.
pub struct ClaudeClient {
    session: Option<SessionId>,
    readiness: ClaudeReadiness,
    settings: ClaudeSettings,
    catalog: Catalog,
    planning: Planning,
    /// The model in use.
    model: Option<String>,
    /// The thread has been told that the model does not exist, which each run finds anew.
    has_reported_unknown_model: bool,
    controls: OpenCalls<ControlPurpose>,
    /// The prompts that were sent, and so far neither taken up nor withdrawn.
    unreceived: Vec<PromptId>,
    /// The agent's own word for whether anything is under way or about to be.
    session_state: SessionState,
    run: CurrentRun,
    next_run: NextRun,
    unprompted_runs: UnpromptedRuns,
    /// When the newest run began that the thread was shown.
    last_run_began: Option<Instant>,
    tasks: ClaudeTasks,
    /// The tasks that the thread was last told of.
    reported_tasks: Vec<Task>,
    steps: ClaudeSteps,
    checklist: ClaudeChecklist,
    usage: ClaudeUsage,
    asks: OpenAsks<ClaudeAsk>,
    tool_calls: OpenToolCalls<ToolCaller>,
    /// The MCP servers whose failure has been reported.
    failed_servers: BTreeSet<String>,
    stops: Vec<ClaudeStop>,
}

impl Machine for ClaudeClient {
    type Incoming = Value;
    type Outgoing = Value;

    fn handle(&mut self, input: MachineInput, out: &mut Out) {
        match input {
            MachineInput::Start => self.start(out),
            MachineInput::FromAgent(frame) => self.on_frame(&json::read(&frame), json::read(&frame), out),
            MachineInput::Prompt(prompt) => self.send_prompt(prompt, out),
            MachineInput::Goal(_) => out.emit(no_goals(TITLE)),
            MachineInput::ShowScreen => out.emit(no_screen(TITLE)),
            MachineInput::ListCatalog => out.emit(Event::Catalog(self.catalog.clone())),
            MachineInput::ToolResult(id, result) => self.on_tool_result(&id, result, out),
            MachineInput::Reply(id, reply) => self.on_reply(&id, &reply, out),
            MachineInput::FileRead(id, file) => self.on_file_read(&id, file, out),
            MachineInput::Stop(order) => self.begin_stop(order, out),
            MachineInput::WritersEnded(id, remains) => self.on_writers_ended(id, remains, out),
            MachineInput::LeftoversEnded(id, count) => self.on_leftovers_ended(id, count, out),
            MachineInput::Tick | MachineInput::SymlinksChecked { .. } | MachineInput::Stderr(_) => {}
        }
        self.report_tasks(out);
        self.advance_stops(out);
    }
}

impl ClaudeClient {
    pub fn new(session: Option<SessionId>, fates: Vec<(PromptId, PromptFate)>, settings: ClaudeSettings) -> Self {
        Self {
            session,
            readiness: ClaudeReadiness::Starting(fates),
            settings,
            catalog: Catalog::default(),
            planning: Planning::Off,
            model: None,
            has_reported_unknown_model: false,
            controls: OpenCalls::default(),
            unreceived: Vec::new(),
            session_state: SessionState::Idle,
            run: CurrentRun::None,
            next_run: NextRun::Ordinary,
            unprompted_runs: UnpromptedRuns::Shown,
            last_run_began: None,
            tasks: ClaudeTasks::default(),
            reported_tasks: Vec::new(),
            steps: ClaudeSteps::default(),
            checklist: ClaudeChecklist::default(),
            usage: ClaudeUsage::default(),
            asks: OpenAsks::default(),
            tool_calls: OpenToolCalls::default(),
            failed_servers: BTreeSet::new(),
            stops: Vec::new(),
        }
    }

    fn start(&mut self, out: &mut Out) {
        let stage = if self.session.is_some() { "resuming the session" } else { "waiting for Claude Code to start" };
        out.emit(Event::Stage(stage.into()));
        let mut initialize = json!({"subtype": "initialize", "sdkMcpServers": [SERVER]});
        if let Some(briefing) = &self.settings.briefing {
            initialize["appendSystemPrompt"] = json!(briefing);
        }
        self.send_control(initialize, ControlPurpose::Initialize, out);
        // Otherwise a model decides which commands may run during a plan, and nothing asks.
        let settings = json!({"subtype": "apply_flag_settings", "settings": {"useAutoModeDuringPlan": false}});
        self.send_control(settings, ControlPurpose::ApplySettings, out);
    }

    fn is_starting(&self) -> bool {
        matches!(self.readiness, ClaudeReadiness::Starting(_))
    }

    fn send_control(&mut self, request: Value, purpose: ControlPurpose, out: &mut Out) {
        // Only the newest of its kind matters, so an agent that answers none cannot make them pile up.
        self.controls.abandon(|earlier| *earlier == purpose);
        let id = format!("{CONTROL_ID_PREFIX}{}", self.controls.open(purpose, None));
        out.send(json!({"type": "control_request", "request_id": id, "request": request}));
    }

    fn report_tasks(&mut self, out: &mut Out) {
        if !self.tasks.background().eq(&self.reported_tasks) {
            self.reported_tasks = self.tasks.background().cloned().collect();
            out.emit(Event::Tasks(self.reported_tasks.clone()));
        }
    }

    fn on_frame(&mut self, header: &FrameHeader, frame: ClaudeFrame, out: &mut Out) {
        match frame {
            ClaudeFrame::ControlResponse(frame) => self.on_control_response(&frame.response, out),
            ClaudeFrame::ControlRequest(frame) => self.on_control_request(header, frame, out),
            ClaudeFrame::ControlCancelRequest(frame) => self.on_ask_withdrawn(&frame, out),
            ClaudeFrame::CommandLifecycle(lifecycle) => self.on_lifecycle(&lifecycle, out),
            ClaudeFrame::System(frame) => self.on_system(header, &frame, out),
            ClaudeFrame::StreamEvent(_) | ClaudeFrame::Assistant(_) | ClaudeFrame::User(_) => {
                self.on_content(header, &frame, out);
            }
            ClaudeFrame::Result(result) if self.is_starting() && result.is_error && result.origin.is_none() => {
                out.push(MachineEffect::Exit(failed_start(&result)));
            }
            ClaudeFrame::Result(result) => self.on_result(header, &result, out),
            ClaudeFrame::Other => {}
        }
    }

    fn on_control_response(&mut self, response: &ControlResponse, out: &mut Out) {
        let Some(Ok(id)) = response.request_id.strip_prefix(CONTROL_ID_PREFIX).map(str::parse) else { return };
        let cause = response.error.as_deref().unwrap_or("it gave no reason");
        match self.controls.close(id) {
            Some(ControlPurpose::Initialize) if response.is_error() => {
                out.fail(format!("{TITLE} refused to start: {cause}"));
            }
            // The prompt that follows might write where it must not.
            Some(ControlPurpose::SetMode) if response.is_error() => {
                out.fail(format!("{TITLE} refused to enter or leave its plan mode: {cause}"));
            }
            Some(ControlPurpose::Initialize) => {
                self.catalog = catalog::read(&response.reply, self.settings.model.as_deref());
                if let ClaudeReadiness::Starting(fates) = std::mem::replace(&mut self.readiness, ClaudeReadiness::Ready)
                {
                    out.emit(Event::Ready { fates });
                }
            }
            Some(ControlPurpose::Interrupt) => self.on_interrupt_answered(&response.reply, out),
            Some(_) | None => {}
        }
    }

    /// Tracks a prompt. Nothing else can: prompts and results are not one to one, and a prompt's echo is late.
    fn on_lifecycle(&mut self, lifecycle: &PromptLifecycle, out: &mut Out) {
        let id = &lifecycle.command_uuid;
        match lifecycle.state {
            LifecycleState::Started => self.on_prompt_taken_up(id, out),
            LifecycleState::Cancelled => self.on_prompt_dropped(id, out),
            LifecycleState::Completed => self.on_prompt_skipped(id, "completed", out),
            LifecycleState::Discarded => self.on_prompt_skipped(id, "discarded", out),
            LifecycleState::Refused => self.on_prompt_skipped(id, "refused", out),
            LifecycleState::Other => {}
        }
    }

    fn on_prompt_dropped(&mut self, id: &str, out: &mut Out) {
        if let Some(prompt) = self.take_unreceived(id) {
            out.emit(Event::Dropped(prompt));
        }
    }

    /// Refuses a prompt that has reached a final `state` without having started.
    fn on_prompt_skipped(&mut self, id: &str, state: &str, out: &mut Out) {
        if let Some(prompt) = self.take_unreceived(id) {
            out.emit(Event::Refused(prompt, format!("{TITLE} marked the message {state} without running it.")));
        }
    }

    /// Takes a prompt off the list of those that are not accounted for.
    fn take_unreceived(&mut self, id: &str) -> Option<PromptId> {
        let index = self.unreceived.iter().position(|prompt| prompt.as_str() == id)?;
        Some(self.unreceived.remove(index))
    }

    fn on_system(&mut self, header: &FrameHeader, frame: &SystemFrame, out: &mut Out) {
        match frame {
            SystemFrame::Init(init) => self.on_init(header, init, out),
            SystemFrame::ModelFallback(fallback) => self.on_model_fallback(fallback, out),
            SystemFrame::SessionStateChanged(frame) => self.on_session_state(frame.state, out),
            SystemFrame::ApiRetry(retry) => {
                if self.join_run(header, out) {
                    out.emit(Event::Retrying(report::retry_cause(retry)));
                }
            }
            SystemFrame::Status(frame) => {
                self.note_mode(frame.permission_mode.as_deref());
                if frame.status == "compacting" && self.join_run(header, out) {
                    out.emit(Event::Step("Compacting the conversation".into()));
                }
            }
            SystemFrame::BackgroundTasksChanged(frame) => self.tasks.background_listed(&frame.tasks),
            SystemFrame::TaskStarted(report) => self.tasks.task_started(report),
            SystemFrame::TaskUpdated(report) if !report.is_final_update() => {}
            SystemFrame::TaskUpdated(report) | SystemFrame::TaskNotification(report) => {
                if report.was_unfinished_at_resume() {
                    self.next_run = NextRun::ReportsLostTasks;
                }
                self.tasks.task_ended(report);
            }
            SystemFrame::Other => {}
        }
    }

    fn on_init(&mut self, header: &FrameHeader, init: &InitFrame, out: &mut Out) {
        // The session is not reported at the launch: it is saved with its first prompt, and cannot be resumed before.
        if let Some(session) = init.session_id.as_deref().map(SessionId::from)
            && self.session.as_ref() != Some(&session)
        {
            self.session = Some(session.clone());
            out.emit(Event::Session(session));
        }
        self.model = init.model.as_deref().map(label);
        self.note_mode(init.permission_mode.as_deref());
        self.report_failed_servers(init, out);
        // A version without lifecycles starts a run for each prompt, in order.
        if !init.has_lifecycles()
            && !self.run.is_shown()
            && let Some(oldest) = self.unreceived.first().cloned()
        {
            self.on_prompt_taken_up(oldest.as_str(), out);
        }
        self.on_run_began(header, out);
    }

    /// Reports a model that does not exist. One that is overloaded is tried again in the next run, so only the
    /// answer's footer tells of that.
    fn on_model_fallback(&mut self, fallback: &ModelFallback, out: &mut Out) {
        if fallback.trigger == "model_not_found"
            && !self.has_reported_unknown_model
            && let Some(cause) = &fallback.content
        {
            self.has_reported_unknown_model = true;
            out.emit(Event::ModelDeclined(format!("{TITLE}: {}", label(cause))));
        }
    }
}

/// The exit for an error that came before Claude Code was ready.
fn failed_start(result: &ResultFrame) -> AgentExit {
    if result.startup_failure_reason == "resume_target_not_found" {
        AgentExit::SessionLost
    } else {
        AgentExit::Failed(format!("{TITLE} could not start: {}", report::failure(result)))
    }
}
