//! From a new process to [`Event::Ready`].

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::context::{CallFailure, CodexContext, CodexPurpose, CodexResult, parse};
use super::goal::{GoalTracker, PauseReason};
use super::history::{HistoryFindings, HistorySearch};
use crate::conversation::PromptId;
use crate::conversation::agent::{AgentExit, Event, PauseOutcome};
use crate::harness::codex::settings::CodexSettings;
use crate::harness::codex::wire::{self, CodexPage, ConfigReply, HooksOfFolder, ThreadReply};
use crate::harness::machine::MachineEffect;

/// How soon a resume is tried again. The last process may need a moment to let go of the session.
const RESUME_RETRY_DELAY: Duration = Duration::from_millis(500);
const MAX_RESUME_RETRIES: u8 = 10;

/// How Codex refuses to resume a session that it does not have.
const SESSION_LOST: [&str; 4] = ["no rollout found", "thread not found", "invalid thread id", "invalid session id"];

/// The calls that the start makes.
pub enum StartupCall {
    Initialize,
    SignIn,
    ReadConfig,
    ListHooks,
    Start,
    Resume,
}

/// What the start waits for.
enum StartupPhase {
    Calling,
    PausingGoal,
    ResumeAt(Instant),
    Ready,
}

/// The start of a session, or its resume.
pub struct CodexStartup {
    phase: StartupPhase,
    is_resuming: bool,
    /// The prompts to look up in the history.
    prompts_in_doubt: Vec<PromptId>,
    /// How often the resume has been tried again.
    retries: u8,
}

impl CodexStartup {
    pub fn new(is_resuming: bool, prompts_in_doubt: Vec<PromptId>) -> Self {
        Self { phase: StartupPhase::Calling, is_resuming, prompts_in_doubt, retries: 0 }
    }

    pub fn begin(&self, cx: &mut CodexContext<'_>) {
        cx.emit(Event::Stage("starting Codex".to_owned()));
        cx.call("initialize", wire::initialize_params(), CodexPurpose::Startup(StartupCall::Initialize), None);
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.phase, StartupPhase::Ready)
    }

    /// Takes the reply to one of its calls.
    pub fn on_reply(
        &mut self,
        cx: &mut CodexContext<'_>,
        settings: &mut CodexSettings,
        goals: &mut GoalTracker,
        call: StartupCall,
        result: CodexResult,
    ) {
        match (call, result) {
            (StartupCall::Initialize, Ok(_)) => {
                cx.rpc.notify("initialized", json!({}));
                if let Some(key) = &settings.api_key {
                    let params = json!({"type": "apiKey", "apiKey": key});
                    cx.call("account/login/start", params, CodexPurpose::Startup(StartupCall::SignIn), None);
                } else {
                    self.read_settings(cx, settings, goals);
                }
            }
            // A change of account makes Codex fail any reading of its settings that is under way.
            (StartupCall::SignIn, Ok(_)) => self.read_settings(cx, settings, goals),
            (call @ (StartupCall::SignIn | StartupCall::ReadConfig | StartupCall::ListHooks), result) => {
                match apply_to_settings(settings, &call, result) {
                    Ok(()) => self.open_session(cx, settings, goals),
                    Err(failure) => fail(cx, &call, &failure),
                }
            }
            (StartupCall::Resume, Err(failure)) if SESSION_LOST.iter().any(|sign| failure.says(sign)) => {
                cx.out.push(MachineEffect::Exit(AgentExit::SessionLost));
            }
            (StartupCall::Resume, Err(failure))
                if failure.says("active writer") && self.retries < MAX_RESUME_RETRIES =>
            {
                self.retries += 1;
                self.phase = StartupPhase::ResumeAt(cx.now() + RESUME_RETRY_DELAY);
            }
            (call, result) => match parse::<ThreadReply>(result) {
                Ok(reply) => {
                    *cx.main = reply.thread.id;
                    settings.has_planned = reply.opened.is_planning();
                    settings.opened = reply.opened;
                    self.read_history(cx);
                }
                Err(failure) => fail(cx, &call, &failure),
            },
        }
    }

    /// Resumes the session once its goal has been paused, or when it is time to try again.
    pub fn advance(&mut self, cx: &mut CodexContext<'_>, settings: &CodexSettings, goals: &mut GoalTracker) {
        match self.phase {
            StartupPhase::PausingGoal => match goals.take_pause_outcome() {
                None => return,
                Some(PauseOutcome::Failed(cause)) if goals.is_active() => {
                    cx.emit(Event::Warning(format!("The goal could not be paused, so it may go on: {cause}")));
                }
                Some(_) => {}
            },
            StartupPhase::ResumeAt(moment) if cx.reached(moment) => {}
            _ => return,
        }
        self.phase = StartupPhase::Calling;
        let mut params = settings.for_resume();
        params["threadId"] = json!(cx.main);
        params["excludeTurns"] = json!(true);
        cx.call("thread/resume", params, CodexPurpose::Startup(StartupCall::Resume), None);
    }

    /// Reports what the history has said, and that the session is ready.
    pub fn finish(&mut self, cx: &mut CodexContext<'_>, findings: HistoryFindings) {
        self.phase = StartupPhase::Ready;
        if !findings.passages.is_empty() {
            cx.emit(Event::PassagesFromHistory(findings.passages));
        }
        cx.emit(Event::Ready { fates: findings.fates });
    }

    /// Makes the calls whose results the session's settings depend on.
    fn read_settings(&mut self, cx: &mut CodexContext<'_>, settings: &CodexSettings, goals: &mut GoalTracker) {
        let folder = settings.folder.to_string_lossy();
        let mut call = |method, params, call| cx.call(method, params, CodexPurpose::Startup(call), None);
        if settings.extends_config() {
            call("config/read", json!({"cwd": folder}), StartupCall::ReadConfig);
        }
        if settings.session.trusts_repo {
            call("hooks/list", json!({"cwds": [folder]}), StartupCall::ListHooks);
        }
        self.open_session(cx, settings, goals);
    }

    /// Starts or resumes the session, once every call that prepares for it has been answered.
    fn open_session(&mut self, cx: &mut CodexContext<'_>, settings: &CodexSettings, goals: &mut GoalTracker) {
        if cx.awaits(|purpose| matches!(purpose, CodexPurpose::Startup(_))) {
            return;
        }
        if self.is_resuming {
            // Resuming a session restarts its goal at once.
            cx.emit(Event::Stage("resuming the session".to_owned()));
            self.phase = StartupPhase::PausingGoal;
            goals.pause(cx, PauseReason::Background);
        } else {
            cx.emit(Event::Stage("starting a session".to_owned()));
            cx.call("thread/start", settings.for_start(), CodexPurpose::Startup(StartupCall::Start), None);
        }
    }

    /// Looks the prompts up. This comes after the resume, since a turn that another process is still running reads as
    /// interrupted.
    fn read_history(&mut self, cx: &mut CodexContext<'_>) {
        let prompts_in_doubt = std::mem::take(&mut self.prompts_in_doubt);
        if self.is_resuming && !prompts_in_doubt.is_empty() {
            cx.emit(Event::Stage("reading the session's history".to_owned()));
            HistorySearch::everywhere(cx, prompts_in_doubt);
        } else {
            self.finish(cx, HistoryFindings::default());
        }
    }
}

/// Puts the result of a call that prepares the session in the settings.
///
/// A version of Codex that lacks the call has nothing to add.
fn apply_to_settings(settings: &mut CodexSettings, call: &StartupCall, result: CodexResult) -> CodexResult<()> {
    match (call, result) {
        (StartupCall::ReadConfig | StartupCall::ListHooks, Err(CallFailure::Unsupported)) => {}
        (StartupCall::ReadConfig, result) => settings.configured = parse::<ConfigReply>(result)?.config,
        (StartupCall::ListHooks, result) => {
            let hooks = parse::<CodexPage<HooksOfFolder>>(result)?.data.into_iter().flat_map(|folder| folder.hooks);
            settings.repo_hooks = hooks.filter(|hook| hook.source == "project").collect();
        }
        (_, result) => _ = result?,
    }
    Ok(())
}

fn fail(cx: &mut CodexContext<'_>, call: &StartupCall, failure: &CallFailure) {
    let what = match call {
        StartupCall::Initialize => "start",
        StartupCall::SignIn => "sign in with the key in its environment",
        StartupCall::ReadConfig => "read its settings",
        StartupCall::ListHooks => "list the repository's hooks",
        StartupCall::Start => "start a session",
        StartupCall::Resume => "resume the session",
    };
    cx.out.fail(format!("Codex could not {what}: {failure}"));
}
