//! The main thread's turns. Each is one run.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use super::context::{CallFailure, CodexContext, CodexResult};
use super::history::HistoryFindings;
use super::prompts::{Absence, SentPrompts, TurnClosure};
use crate::conversation::agent::{Event, PromptFate, RunEnd, Tokens, UsageReport};
use crate::conversation::{PromptId, RunId, SessionId};
use crate::harness::codex::settings::CodexSettings;
use crate::harness::codex::wire::{
    CodexEvent, CodexItem, CodexMessage, CodexSkill, CodexThreadStatus, CodexTurn, CodexTurnStatus, TokenUsage,
    TurnReply,
};
use crate::harness::draft::AnswerDraft;
use crate::harness::machine::{InlinePicture, MachineEffect, PreparedPrompt};
use crate::harness::recent::Recent;
use crate::harness::translate::checklist::{checklist, checklist_item};
use crate::harness::translate::wording::blocked_by_hook;

/// How long a thread may be idle without `turn/completed`, which normally follows within milliseconds.
pub const SETTLE: Duration = Duration::from_secs(3);

const TAKEN_EARLIER: &str = "Codex took this message into a turn that has already ended. It was not sent again.";
/// How Codex says that another process has renewed their shared sign-in first. It then picks up the new one.
const LOST_REFRESH: &str = "refresh token was already used";
/// How many helpers' tokens are followed at once.
const MAX_HELPERS: usize = 1000;

/// The main agent's runs, and the prompts that wait for one.
#[derive(Default)]
pub struct CodexRuns {
    pub model: Option<String>,
    open: Option<CodexRun>,
    prompts: SentPrompts,
    /// The last turns that ended, so that a late report of one does not bring it back.
    finished: FinishedTurns,
    /// The session's tokens at the last report, by which a repeated report is known.
    total_tokens: u64,
    /// The same for each helper that is in a turn. A helper's tokens are not among its parent's.
    helper_tokens: HashMap<SessionId, u64>,
}

/// The open run.
struct CodexRun {
    id: RunId,
    phase: CodexRunPhase,
    draft: AnswerDraft,
    /// One of its messages could be the answer, so the answer that comes with its end is not needed.
    has_written: bool,
    /// The model that Codex rerouted this turn to, or else the session's.
    model: Option<String>,
    /// The last error that Codex did not retry, unless an answer has followed it.
    error: Option<String>,
    has_named_model: bool,
    /// The model has said or done something.
    has_worked: bool,
    /// An echo had no id, so a prompt that seems to have had none may have arrived.
    has_anonymous_echo: bool,
}

/// The last few turns that have ended.
type FinishedTurns = Recent<FinishedTurn, 32>;

/// A turn that has ended.
struct FinishedTurn {
    id: RunId,
    closure: TurnClosure,
}

/// How far a run has got.
enum CodexRunPhase {
    Working,
    IdleSince(Instant),
    /// The end is held back while a prompt may still prove to be part of this run.
    Over(RunEnd),
}

impl CodexRuns {
    /// The turn that has started and not ended.
    pub fn live(&self) -> Option<&RunId> {
        self.open.as_ref().filter(|run| !matches!(run.phase, CodexRunPhase::Over(_))).map(|run| &run.id)
    }

    /// The turn that a prompt is about to start.
    pub fn promised(&self) -> Option<&RunId> {
        self.prompts.promised_turn()
    }

    /// Whether no run is open, and every prompt is accounted for.
    pub fn is_at_rest(&self) -> bool {
        self.open.is_none() && self.prompts.is_empty()
    }

    pub fn send(&mut self, cx: &mut CodexContext<'_>, settings: &mut CodexSettings, prompt: PreparedPrompt) {
        let running = self.live().cloned();
        self.prompts.send(cx, settings, prompt, running);
    }

    pub fn on_skills(
        &mut self,
        cx: &mut CodexContext<'_>,
        settings: &mut CodexSettings,
        id: &PromptId,
        listed: CodexResult<Vec<CodexSkill>>,
    ) {
        let running = self.live().cloned();
        self.prompts.on_skills(cx, settings, id, listed, running);
    }

    pub fn on_acknowledged(&mut self, cx: &mut CodexContext<'_>, id: &PromptId, reply: CodexResult<TurnReply>) {
        match reply {
            Ok(reply) => self.prompts.on_acknowledged(id, Some(reply.turn.id)),
            Err(CallFailure::TimedOut | CallFailure::Unreadable) => self.prompts.on_acknowledged(id, None),
            Err(refusal) if self.prompts.settle(id) => cx.emit(Event::Refused(id.clone(), refusal.to_string())),
            Err(_) => {}
        }
    }

    pub fn on_looked_up(&mut self, cx: &mut CodexContext<'_>, findings: HistoryFindings) {
        for (id, fate) in findings.fates {
            match fate {
                PromptFate::NeverReceived => self.prompts.on_not_found(cx, &id, Absence::Certain),
                PromptFate::Ran(..) => self.on_received(cx, &id),
            }
        }
        for id in findings.unsettled {
            self.prompts.on_not_found(cx, &id, Absence::Uncertain);
        }
    }

    /// Takes a notification about the main thread.
    pub fn on_event(&mut self, cx: &mut CodexContext<'_>, turn: Option<&RunId>, event: &CodexEvent) {
        match event {
            CodexEvent::TurnStarted { turn } => self.start(cx, &turn.id),
            CodexEvent::HookCompleted { run } => {
                if let Some(said) = run.prompt_refusal()
                    && let Some(id) = self.prompts.next_in(turn)
                {
                    self.prompts.settle(&id);
                    cx.emit(Event::Refused(id, blocked_by_hook(&said)));
                }
            }
            CodexEvent::TurnCompleted { turn } => self.on_completed(cx, turn),
            CodexEvent::ItemStarted { item: CodexItem::UserMessage { client_id } }
            | CodexEvent::ItemCompleted { item: CodexItem::UserMessage { client_id } } => {
                self.on_echo(cx, turn, client_id.as_ref())
            }
            CodexEvent::Rerouted { to_model } => {
                if let Some(run) = self.live_run(turn) {
                    run.model = Some(to_model.clone());
                    self.report_usage(cx, Tokens::default());
                }
            }
            CodexEvent::Usage { token_usage } => self.on_usage(cx, turn, token_usage),
            event => {
                // A command that outlives its turn goes on reporting under that turn's id.
                if let Some(run) = self.live_run(turn) {
                    run.on_event(cx, event);
                }
            }
        }
    }

    /// Counts a helper's tokens, and its progress as that of the run, which may be waiting for it.
    pub fn on_helper_event(&mut self, cx: &mut CodexContext<'_>, helper: &SessionId, event: &CodexEvent) {
        match event {
            CodexEvent::TurnStarted { .. } if self.helper_tokens.len() < MAX_HELPERS => {
                self.helper_tokens.insert(helper.clone(), 0);
            }
            CodexEvent::TurnCompleted { .. } => _ = self.helper_tokens.remove(helper),
            CodexEvent::Usage { token_usage: TokenUsage { total, last } } => {
                let known = self.helper_tokens.get_mut(helper);
                let is_new =
                    known.is_some_and(|known| std::mem::replace(known, total.total_tokens) != total.total_tokens);
                if is_new {
                    self.report_usage(cx, last.spent());
                }
            }
            _ => {}
        }
        if self.open.as_ref().is_some_and(|run| matches!(run.phase, CodexRunPhase::Working))
            && let Some(event) = progress_event(event)
        {
            cx.emit(event);
        }
    }

    /// Ends a run that has stayed idle, and reports the end of one once its prompts are accounted for.
    pub fn advance(&mut self, cx: &mut CodexContext<'_>, is_stopping: bool) {
        if is_stopping {
            self.prompts.drop_unsent(cx);
        }
        if let Some(run) = &self.open
            && let CodexRunPhase::IdleSince(since) = run.phase
            && cx.reached(since + SETTLE)
        {
            self.end(cx, if is_stopping { RunEnd::Interrupted } else { run.end_so_far() }, TurnClosure::Other);
        }
        let running = self.live().cloned();
        self.prompts.advance(cx, running.as_ref(), |turn| closure_of(&self.finished, turn));
        if !self.prompts.any_overdue() {
            self.announce_end(cx);
        }
    }

    /// The run that has not ended, if it is `turn` or no turn is named.
    fn live_run(&mut self, turn: Option<&RunId>) -> Option<&mut CodexRun> {
        self.open
            .as_mut()
            .filter(|run| !matches!(run.phase, CodexRunPhase::Over(_)) && turn.is_none_or(|turn| *turn == run.id))
    }

    /// Opens a run for `turn`, unless that is open or over already.
    fn start(&mut self, cx: &mut CodexContext<'_>, turn: &RunId) {
        if self.live() == Some(turn) || closure_of(&self.finished, turn).is_some() {
            return;
        }
        if let Some(unfinished) = self.live_run(None) {
            let end = unfinished.end_so_far();
            self.end(cx, end, TurnClosure::Other);
        }
        self.announce_end(cx);
        cx.emit(Event::RunStarted(turn.clone()));
        self.open = Some(CodexRun {
            id: turn.clone(),
            phase: CodexRunPhase::Working,
            draft: AnswerDraft::default(),
            has_written: false,
            model: self.model.clone(),
            error: None,
            has_named_model: false,
            has_worked: false,
            has_anonymous_echo: false,
        });
        if let Some(compaction) = self.prompts.compaction() {
            self.on_received(cx, &compaction);
        }
    }

    /// Takes the echo of a prompt, which shows that its turn has it.
    fn on_echo(&mut self, cx: &mut CodexContext<'_>, turn: Option<&RunId>, id: Option<&PromptId>) {
        if let Some(turn) = turn {
            self.start(cx, turn);
        }
        match (id, &mut self.open) {
            (Some(id), _) => self.on_received(cx, id),
            (None, Some(run)) => run.has_anonymous_echo = true,
            (None, None) => {}
        }
    }

    fn on_received(&mut self, cx: &mut CodexContext<'_>, id: &PromptId) {
        if !self.prompts.settle(id) {
            return;
        }
        let Some(run) = &mut self.open else {
            return cx.emit(Event::Refused(id.clone(), TAKEN_EARLIER.to_owned()));
        };
        cx.out.passage(run.draft.take_as_finished());
        cx.emit(Event::Received(id.clone()));
    }

    fn on_usage(&mut self, cx: &mut CodexContext<'_>, turn: Option<&RunId>, usage: &TokenUsage) {
        if usage.total.total_tokens == self.total_tokens {
            return;
        }
        self.total_tokens = usage.total.total_tokens;
        // After a resume, the figures of an earlier process's turn come once more.
        let has_just_ended = turn.is_some_and(|turn| closure_of(&self.finished, turn).is_some());
        if has_just_ended || self.live_run(turn).is_some() {
            self.report_usage(cx, usage.last.spent());
        }
    }

    fn report_usage(&mut self, cx: &mut CodexContext<'_>, tokens: Tokens) {
        if let Some(run) = &mut self.open {
            run.has_named_model = true;
        }
        let model = self.open.as_ref().map_or(&self.model, |run| &run.model).clone();
        cx.emit(Event::Usage(UsageReport { model, tokens, ..UsageReport::default() }));
    }

    fn on_completed(&mut self, cx: &mut CodexContext<'_>, turn: &CodexTurn) {
        // A turn that is interrupted at once can end without having been seen to start.
        if self.live().is_none() {
            self.start(cx, &turn.id);
        }
        let Some(run) = self.live_run(Some(&turn.id)) else {
            return self.finished.add(FinishedTurn { id: turn.id.clone(), closure: TurnClosure::Other });
        };
        if !run.has_named_model && run.model.is_some() {
            cx.emit(Event::Usage(UsageReport { model: run.model.clone(), ..UsageReport::default() }));
        }
        let answer = if run.has_written { run.draft.text() } else { turn.last_answer() };
        let end = match (turn.end(answer), &turn.error, run.error.take()) {
            (RunEnd::Failed(_) | RunEnd::Silent, None, Some(error)) => RunEnd::Failed(error),
            (end, ..) => end,
        };
        let end = match end {
            RunEnd::Failed(error) if !run.has_worked && error.contains(LOST_REFRESH) => RunEnd::FailedToBegin(error),
            end => end,
        };
        let is_interrupted = turn.status == CodexTurnStatus::Interrupted && !run.has_anonymous_echo;
        self.end(cx, end, if is_interrupted { TurnClosure::Interrupted } else { TurnClosure::Other });
    }

    /// Ends the open run, without telling the thread yet.
    fn end(&mut self, cx: &mut CodexContext<'_>, end: RunEnd, closure: TurnClosure) {
        let Some(run) = &mut self.open else { return };
        let (passage, end) = run.draft.end(end);
        cx.out.passage(passage);
        run.phase = CodexRunPhase::Over(end);
        self.finished.add(FinishedTurn { id: run.id.clone(), closure });
    }

    /// Tells the thread of a run that has ended.
    fn announce_end(&mut self, cx: &mut CodexContext<'_>) {
        let over = self.open.take_if(|run| matches!(run.phase, CodexRunPhase::Over(_)));
        if let Some(CodexRun { id, phase: CodexRunPhase::Over(end), .. }) = over {
            cx.emit(Event::RunEnded(id, end));
        }
    }
}

impl CodexRun {
    fn on_event(&mut self, cx: &mut CodexContext<'_>, event: &CodexEvent) {
        self.has_worked |= matches!(event, CodexEvent::ItemStarted { .. } | CodexEvent::ItemCompleted { .. });
        match event {
            CodexEvent::Plan { plan } => cx.emit(checklist(plan.iter().map(|it| checklist_item(&it.step, &it.status)))),
            CodexEvent::ItemCompleted { item: CodexItem::Plan { text } } if !text.trim().is_empty() => {
                cx.emit(Event::PlanProposed(text.clone()));
            }
            CodexEvent::Status { status: CodexThreadStatus::Active } => self.resume(cx),
            CodexEvent::Status { .. } | CodexEvent::Closed {} => {
                if matches!(self.phase, CodexRunPhase::Working) {
                    self.phase = CodexRunPhase::IdleSince(cx.now());
                }
            }
            CodexEvent::Error { error, will_retry: false } => self.error = Some(error.in_full()),
            CodexEvent::ItemStarted { item: CodexItem::SubAgentActivity { .. } } => {}
            CodexEvent::ItemStarted { item: CodexItem::AgentMessage(_) } => self.resume(cx),
            CodexEvent::ItemStarted { item } => {
                self.resume(cx);
                self.follow(cx, item);
            }
            CodexEvent::ItemCompleted { item: item @ CodexItem::AgentMessage(message) } => {
                self.follow(cx, item);
                self.on_message(cx, message);
            }
            CodexEvent::ItemCompleted { item: CodexItem::ImageGeneration { saved_path: Some(path), .. } } => {
                cx.emit(Event::Picture(path.clone()));
            }
            CodexEvent::ItemCompleted { item: CodexItem::ImageGeneration { result: Some(base64), .. } }
                if !base64.is_empty() =>
            {
                let picture = InlinePicture { media_type: "image/png".into(), base64: base64.clone() };
                cx.out.push(MachineEffect::SavePicture(picture));
            }
            _ => {}
        }
        let event = match (&self.phase, event) {
            (CodexRunPhase::Working, _) => progress_event(event),
            (_, CodexEvent::Delta) => None,
            _ => Some(Event::Idle(self.end_so_far())),
        };
        if let Some(event) = event {
            cx.emit(event);
        }
    }

    /// Takes back an idleness that has turned out not to be the end.
    fn resume(&mut self, cx: &mut CodexContext<'_>) {
        if matches!(std::mem::replace(&mut self.phase, CodexRunPhase::Working), CodexRunPhase::IdleSince(_)) {
            cx.emit(Event::Busy);
        }
    }

    fn follow(&mut self, cx: &mut CodexContext<'_>, item: &CodexItem) {
        for activity in item.activities() {
            cx.out.passage(self.draft.follow(activity));
        }
    }

    fn on_message(&mut self, cx: &mut CodexContext<'_>, message: &CodexMessage) {
        let questions = message.questions();
        if message.is_answer() {
            self.has_written = true;
            self.error = None;
        } else if !questions.is_empty() {
            cx.emit(Event::AskedWithoutBlocking(questions));
        } else if message.is_async() && !message.text.trim().is_empty() {
            cx.emit(Event::InterimMessage(message.text.clone()));
        }
    }

    /// How the run ended, should Codex never announce it.
    fn end_so_far(&self) -> RunEnd {
        match (&self.error, self.draft.text()) {
            (Some(error), _) => RunEnd::Failed(error.clone()),
            (None, Some(answer)) => RunEnd::Answered(answer.to_owned()),
            (None, None) => RunEnd::Silent,
        }
    }
}

fn closure_of(finished: &FinishedTurns, turn: &RunId) -> Option<TurnClosure> {
    finished.iter().find(|finished| finished.id == *turn).map(|finished| finished.closure)
}

/// What the placeholder should know of this event.
fn progress_event(event: &CodexEvent) -> Option<Event> {
    let step = match event {
        CodexEvent::Error { error, will_retry: true } => return Some(Event::Retrying(error.cause().to_owned())),
        CodexEvent::ItemStarted { item } => item.step(),
        CodexEvent::ItemCompleted { .. } | CodexEvent::PatchUpdated { .. } | CodexEvent::Delta => None,
        _ => return None,
    };
    Some(step.map_or(Event::Progress, Event::Step))
}
