//! Where runs begin and end. Claude Code calls them turns.

use super::ClaudeClient;
use super::prompts::Planning;
use crate::conversation::RunId;
use crate::conversation::agent::{Event, ReportedCost, RunEnd};
use crate::harness::claude::activity::activities;
use crate::harness::claude::checklist::is_checklist_call;
use crate::harness::claude::report;
use crate::harness::claude::wire::{
    ClaudeFrame, FrameHeader, MessageBlockKind, MessageFrame, ModelMessage, ResultFrame, SessionState,
};
use crate::harness::draft::AnswerDraft;
use crate::harness::machine::Out;
use crate::harness::translate::label;

/// The run that is under way.
pub enum CurrentRun {
    None,
    /// The agent began a run by itself after a Stop. It is being interrupted, and the thread never hears of it.
    Hidden,
    Shown(ClaudeRun),
}

impl CurrentRun {
    pub fn is_shown(&self) -> bool {
        matches!(self, Self::Shown(_))
    }

    fn forget_hidden(&mut self) {
        if matches!(self, Self::Hidden) {
            *self = Self::None;
        }
    }
}

/// What the next run to begin is expected to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NextRun {
    Ordinary,
    /// After a resume, the agent reports the tasks that died with its last process, in a run that has nothing to say.
    ReportsLostTasks,
}

/// What becomes of a run that the agent begins by itself, as when a background task ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UnpromptedRuns {
    Shown,
    /// Nothing has been asked of the agent since a Stop, so any such run is interrupted.
    Suppressed,
}

/// A run that the thread has been told of.
pub struct ClaudeRun {
    id: RunId,
    has_prompt: bool,
    /// How the run ended, if no result should come.
    end_so_far: RunEnd,
    /// The agent went idle with no result, so the thread may have taken the run for over.
    is_idle: bool,
    draft: AnswerDraft,
}

impl ClaudeRun {
    /// Notes how the run ends if this message of the main agent is its last.
    fn note_possible_end(&mut self, frame: &MessageFrame) {
        let calls_tool = frame.message.content.iter().any(|block| block.kind == MessageBlockKind::ToolUse);
        self.end_so_far = match frame.message.last_text() {
            _ if frame.aborted => RunEnd::Interrupted,
            _ if calls_tool => RunEnd::Silent,
            Some(text) if frame.is_api_error() => RunEnd::Failed(text.to_owned()),
            Some(text) => RunEnd::Answered(self.draft.text().unwrap_or(text).to_owned()),
            None => RunEnd::Silent,
        };
    }
}

impl ClaudeClient {
    /// The agent has begun on a prompt: in a new run, or in the open one when a tool returned.
    pub(super) fn on_prompt_taken_up(&mut self, id: &str, out: &mut Out) {
        let Some(prompt) = self.take_unreceived(id) else { return };
        self.end_idle_run(out);
        if !self.run.is_shown() {
            self.open_run(prompt.as_str().into(), out);
        }
        if let CurrentRun::Shown(run) = &mut self.run {
            run.has_prompt = true;
            out.passage(run.draft.take_as_finished());
        }
        out.emit(Event::Received(prompt));
    }

    /// Handles the `init` that every run has, also one that the end of a background task starts.
    pub(super) fn on_run_began(&mut self, header: &FrameHeader, out: &mut Out) {
        self.end_idle_run(out);
        if self.unprompted_runs == UnpromptedRuns::Suppressed {
            if !self.run.is_shown() {
                self.run = CurrentRun::Hidden;
            }
            self.interrupt(out);
        } else if self.next_run == NextRun::ReportsLostTasks {
            self.next_run = NextRun::Ordinary;
        } else {
            self.join_run(header, out);
        }
    }

    /// Counts a frame of the main agent as part of a run that the thread is shown, and opens that run if need be.
    ///
    /// Returns `false` for a helper's frame, and for one that the thread is not to hear of.
    pub(super) fn join_run(&mut self, header: &FrameHeader, out: &mut Out) -> bool {
        if header.helper().is_some() {
            return false;
        }
        let may_open = self.unprompted_runs == UnpromptedRuns::Shown && !self.is_starting();
        match &mut self.run {
            CurrentRun::Shown(run) => {
                if run.is_idle {
                    run.is_idle = false;
                    out.emit(Event::Busy);
                }
                true
            }
            CurrentRun::None if may_open => {
                let id = header.uuid.as_deref().map_or_else(|| uuid::Uuid::new_v4().to_string(), label);
                self.open_run(id.into(), out);
                true
            }
            CurrentRun::None | CurrentRun::Hidden => false,
        }
    }

    /// Handles model output and tool results, of the main agent or a helper.
    pub(super) fn on_content(&mut self, header: &FrameHeader, frame: &ClaudeFrame, out: &mut Out) {
        self.take_up_answered_prompts(header, out);
        let helper = header.helper();
        let is_progress = match helper {
            Some(helper) => self.run.is_shown() && self.tasks.holds_up_run(helper),
            // Notes in the user's voice also come between runs.
            None if matches!(frame, ClaudeFrame::User(_)) => self.run.is_shown(),
            None => self.join_run(header, out),
        };
        let step = match frame {
            ClaudeFrame::Assistant(frame) | ClaudeFrame::User(frame) => {
                self.steps.follow(frame, out);
                if helper.is_none() {
                    self.checklist.follow(frame, out);
                }
                self.track_tool_calls(&frame.message, helper)
            }
            _ => None,
        };
        if helper.is_none() {
            self.follow_main_agent(frame, out);
        }
        if let ClaudeFrame::Assistant(frame) = frame
            && let Some(report) = self.usage.of_message(&frame.message)
        {
            out.emit(Event::Usage(report));
        }
        if is_progress {
            match step {
                Some(step) => out.emit(Event::Step(step)),
                None => out.progress(),
            }
        }
    }

    /// Notes the tool calls that a message begins or ends. Returns the step of the last that it begins.
    fn track_tool_calls(&mut self, message: &ModelMessage, helper: Option<&str>) -> Option<String> {
        let mut step = None;
        for block in message.content.iter() {
            match (&block.kind, &block.tool_use_id) {
                (MessageBlockKind::ToolUse, _) if !is_checklist_call(block) => {
                    self.tasks.call_began(block, helper);
                    step = Some(report::step(block));
                }
                (MessageBlockKind::ToolResult, Some(id)) => self.tasks.call_ended(id),
                _ => {}
            }
        }
        step
    }

    /// Follows the main agent's text and model through one of its frames.
    fn follow_main_agent(&mut self, frame: &ClaudeFrame, out: &mut Out) {
        let CurrentRun::Shown(run) = &mut self.run else { return };
        for activity in activities(frame) {
            out.passage(run.draft.follow(activity));
        }
        let ClaudeFrame::Assistant(frame) = frame else { return };
        // After a fallback, this is not the model that the run began with.
        if let Some(model) = &frame.message.model
            && !frame.message.is_synthetic()
        {
            self.model = Some(label(model));
        }
        run.note_possible_end(frame);
    }

    pub(super) fn on_result(&mut self, header: &FrameHeader, result: &ResultFrame, out: &mut Out) {
        self.take_up_answered_prompts(header, out);
        self.next_run = NextRun::Ordinary;
        let end = report::run_end(result);
        let is_unprompted = header.user_message_uuids.is_empty()
            && result.origin.as_ref().is_some_and(|origin| origin.kind == "task-notification");
        let is_ignored = match &self.run {
            // The empty end of a run of the agent's own is no answer to a prompt that came meanwhile.
            CurrentRun::Shown(run) => run.has_prompt && is_unprompted && end == RunEnd::Silent,
            CurrentRun::None | CurrentRun::Hidden => matches!(end, RunEnd::Silent | RunEnd::Interrupted),
        };
        let ends_run = !is_ignored && self.join_run(header, out);
        // A run that the thread is not shown costs money too.
        for report in self.usage.of_result(result, self.model.as_deref()) {
            if ends_run || report.tokens.total() > 0 || report.cost != ReportedCost::Unknown {
                out.emit(Event::Usage(report));
            }
        }
        if ends_run {
            self.end_run(end, out);
        }
        self.run.forget_hidden();
    }

    pub(super) fn on_session_state(&mut self, state: SessionState, out: &mut Out) {
        self.session_state = state;
        if state == SessionState::Busy {
            return;
        }
        self.run.forget_hidden();
        let CurrentRun::Shown(run) = &mut self.run else { return };
        if self.unprompted_runs == UnpromptedRuns::Suppressed {
            self.end_run(RunEnd::Interrupted, out);
        } else {
            run.is_idle = true;
            out.emit(Event::Idle(run.end_so_far.clone()));
        }
    }

    /// Counts the prompts that a frame answers as received, whether or not their lifecycle said so.
    fn take_up_answered_prompts(&mut self, header: &FrameHeader, out: &mut Out) {
        for id in header.user_message_uuids.texts() {
            self.on_prompt_taken_up(id, out);
        }
    }

    fn open_run(&mut self, id: RunId, out: &mut Out) {
        self.last_run_began = Some(out.now());
        out.emit(Event::RunStarted(id.clone()));
        self.run = CurrentRun::Shown(ClaudeRun {
            id,
            has_prompt: false,
            end_so_far: RunEnd::Silent,
            is_idle: false,
            draft: AnswerDraft::default(),
        });
    }

    /// Ends a run that went idle with no result, before anything new begins.
    pub(super) fn end_idle_run(&mut self, out: &mut Out) {
        if let CurrentRun::Shown(run) = &self.run
            && run.is_idle
        {
            self.end_run(run.end_so_far.clone(), out);
        }
    }

    fn end_run(&mut self, end: RunEnd, out: &mut Out) {
        let CurrentRun::Shown(mut run) = std::mem::replace(&mut self.run, CurrentRun::None) else { return };
        let (passage, end) = run.draft.end(end);
        out.passage(passage);
        self.deny_asks(|ask| !ask.is_from_helper(), out);
        self.tasks.run_ended();
        self.checklist.run_ended();
        if self.planning == Planning::JustAllowed {
            self.planning = Planning::Off;
        }
        out.emit(Event::RunEnded(run.id, end));
    }
}
