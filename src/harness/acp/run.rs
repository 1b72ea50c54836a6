//! Folds the updates of one prompt into steps, open tool calls and an answer.

use super::content::DisplayContent;
use super::message::{ANSWER_LIMIT_MIB, StreamedMessage};
use super::tool_call::{CallApproval, OpenToolCall};
use super::wire::{ContentChunk, PromptStopReason, SessionUpdate, ToolCallStatus, ToolCallUpdate, ToolKind};
use crate::conversation::RunId;
use crate::conversation::agent::{Event, Passage, RunEnd, StopReport};
use crate::harness::errors::without_json;
use crate::harness::json::Text;
use crate::harness::machine::{InlinePicture, MAX_INLINE_PICTURES, MachineEffect, Out};
use crate::harness::translate::{count, label};

/// How many open tool calls are remembered. Beyond it the oldest is forgotten.
pub const MAX_OPEN_CALLS: usize = 64;
/// How many kinds of content that cannot be shown are named in one run.
const MAX_UNSUPPORTED_TYPES: usize = 3;

/// The run that a prompt has started.
pub struct AcpRun {
    pub id: RunId,
    pub message: StreamedMessage,
    /// The agent's id for the newest message.
    message_id: Option<Text>,
    /// codex-acp has said that the run failed. It sends the error as the last message, and then `end_turn`.
    has_failed: bool,
    pictures_so_far: usize,
    /// The media types that the thread has been told it cannot be shown.
    unsupported_types: Vec<String>,
    pub calls: Vec<OpenToolCall>,
    /// Why the newest tool call to finish failed, if it did.
    tool_failure: Option<String>,
    /// Whether the model has called a tool, and so been asked more than once.
    pub has_called_tool: bool,
    /// The agent has told of its tokens request by request.
    pub has_counted_tokens: bool,
    /// Whether the prompt was a compaction.
    pub is_compaction: bool,
    /// The step that the thread was last told of.
    step: Option<String>,
}

impl AcpRun {
    pub fn new(id: RunId) -> Self {
        Self {
            id,
            message: StreamedMessage::default(),
            message_id: None,
            has_failed: false,
            pictures_so_far: 0,
            unsupported_types: Vec::new(),
            calls: Vec::new(),
            tool_failure: None,
            has_called_tool: false,
            has_counted_tokens: false,
            is_compaction: false,
            step: None,
        }
    }

    pub fn on_update(&mut self, update: &SessionUpdate, out: &mut Out) {
        match update {
            SessionUpdate::AgentMessageChunk(chunk) | SessionUpdate::AgentThoughtChunk(chunk)
                if !chunk.is_from_main_agent() =>
            {
                out.progress();
            }
            SessionUpdate::AgentMessageChunk(chunk) => self.on_message_chunk(chunk, out),
            SessionUpdate::AgentThoughtChunk(chunk) => self.on_thought(chunk.text(), out),
            SessionUpdate::ToolCall(call) => {
                if call.meta.is_from_main_agent() {
                    self.report_unfinished_passage(out);
                }
                self.has_called_tool = true;
                self.open_call(call, out);
                self.on_call_update(call, out);
            }
            // A late update of a call that has finished does not open it again.
            SessionUpdate::ToolCallUpdate(update) => self.on_call_update(update, out),
            SessionUpdate::Plan(plan) => out.emit(plan.entries.checklist()),
            SessionUpdate::SessionInfoUpdate(info) if info.meta.reports_failure() && !self.has_failed => {
                self.has_failed = true;
                self.report_finished_passage(out);
            }
            _ => {}
        }
    }

    /// Takes the last message again from a replay of the session, after [`Self::end`].
    pub fn on_replayed_update(&mut self, update: &SessionUpdate, out: &mut Out) {
        if let SessionUpdate::AgentMessageChunk(chunk) = update
            && chunk.message_id == self.message_id
            && let DisplayContent::Markdown(text) = DisplayContent::read(&chunk.content)
        {
            self.message.push(&text, out.now());
        }
    }

    /// Counts what a Stop would end now.
    pub fn count_running(&self) -> StopReport {
        StopReport {
            commands: count(self.calls.iter().filter(|call| call.runs_command())),
            helpers: count(self.calls.iter().filter(|call| call.runs_helper())),
            ..StopReport::default()
        }
    }

    pub fn call(&mut self, id: &str) -> Option<&mut OpenToolCall> {
        self.calls.iter_mut().find(|call| call.id == id)
    }

    /// How the run ended, given why its prompt returned. This takes the message, unless the run was cancelled.
    pub fn end(&mut self, reason: PromptStopReason, title: &str, out: &mut Out) -> RunEnd {
        let cut_short = match reason {
            PromptStopReason::Cancelled => return RunEnd::Interrupted,
            PromptStopReason::MaxTokens => Some(format!("{title} reached its limit of tokens.")),
            PromptStopReason::MaxTurnRequests => {
                Some(format!("{title} reached its limit of model requests in one turn."))
            }
            PromptStopReason::Refusal => Some(format!("{title} refused to go on.")),
            PromptStopReason::EndTurn if self.has_failed => {
                return RunEnd::Failed(match self.message.take_text() {
                    Some(error) => error.trim().to_owned(),
                    None => format!("{title} said that the turn failed, but not why."),
                });
            }
            PromptStopReason::EndTurn if self.message.is_truncated => Some(truncation_warning()),
            PromptStopReason::EndTurn => None,
        };
        let Some(text) = self.message.take_text() else {
            return cut_short.or(self.tool_failure.take()).map_or(RunEnd::Silent, RunEnd::Failed);
        };
        if let Some(warning) = cut_short {
            out.emit(Event::Warning(warning));
        }
        RunEnd::Answered(text)
    }

    fn on_message_chunk(&mut self, chunk: &ContentChunk, out: &mut Out) {
        out.progress();
        match DisplayContent::read(&chunk.content) {
            DisplayContent::Markdown(text) if text.is_empty() => {}
            DisplayContent::Markdown(text) => {
                if chunk.message_id.is_some() && chunk.message_id != self.message_id {
                    self.message_id.clone_from(&chunk.message_id);
                    if !self.message.is_continued_by(&text) {
                        self.report_finished_passage(out);
                    }
                }
                self.message.push(&text, out.now());
            }
            DisplayContent::Picture(picture) => self.show_picture(picture, out),
            DisplayContent::Unsupported(media_type) => {
                let reported = &mut self.unsupported_types;
                if reported.len() < MAX_UNSUPPORTED_TYPES && !reported.contains(&media_type) {
                    out.emit(Event::Warning(format!("The agent sent content that can't be shown here: {media_type}")));
                    reported.push(media_type);
                }
            }
        }
    }

    /// Gemini CLI announces its retries as thoughts, and then streams the answer again from its start.
    fn on_thought(&mut self, thought: &str, out: &mut Out) {
        if thought.starts_with("[Retry ") {
            self.message = StreamedMessage::default();
            out.emit(Event::Retrying(label(&without_json(thought))));
        } else if thought.starts_with("_[Stream interrupted") {
            self.message = StreamedMessage::default();
        } else {
            out.progress();
        }
    }

    /// Begins to track a call, unless it is tracked already.
    fn open_call(&mut self, call: &ToolCallUpdate, out: &Out) {
        let id = label(&call.tool_call_id);
        if self.call(&id).is_some() {
            return;
        }
        if self.calls.len() == MAX_OPEN_CALLS {
            self.calls.remove(0);
        }
        self.calls.push(OpenToolCall::new(id, out.now()));
    }

    fn on_call_update(&mut self, update: &ToolCallUpdate, out: &mut Out) {
        let id = label(&update.tool_call_id);
        if update.status != ToolCallStatus::Unfinished {
            return self.on_call_finished(&id, update, out);
        }
        if let Some(call) = self.call(&id) {
            call.remember(update);
        }
        match update.input().todos {
            Some(todos) if update.meta.is_from_main_agent() => out.emit(todos.checklist()),
            _ => self.show_step(update.title(), out),
        }
    }

    fn on_call_finished(&mut self, id: &str, update: &ToolCallUpdate, out: &mut Out) {
        let call = self.calls.extract_if(.., |call| call.id == id).next();
        let known = call.as_ref().map(|call| &call.known);
        let kind = update.kind.or_else(|| known?.kind);
        let title = update.title().or_else(|| known?.title()).unwrap_or_default();
        // Images that a tool generates are for people. Those that it reads or captures are for the model.
        if kind != Some(ToolKind::Read) && title.to_lowercase().contains("generat") {
            for part in update.content() {
                if let DisplayContent::Picture(picture) = DisplayContent::read(&part.content) {
                    self.show_picture(picture, out);
                }
            }
        }
        // A denial is no failure, though it ends opencode's run.
        let was_denied = call.as_ref().is_some_and(|call| call.approval == CallApproval::Blocked);
        let has_failed = update.status == ToolCallStatus::Failed && !was_denied;
        self.tool_failure = if has_failed { update.text().as_deref().map(label) } else { None };
        call.into_iter().flat_map(|call| call.into_steps(update)).for_each(|step| out.emit(Event::StepFinished(step)));
        out.progress();
    }

    fn show_picture(&mut self, picture: InlinePicture, out: &mut Out) {
        self.pictures_so_far += 1;
        if self.pictures_so_far <= MAX_INLINE_PICTURES {
            out.push(MachineEffect::SavePicture(picture));
        } else if self.pictures_so_far == MAX_INLINE_PICTURES + 1 {
            out.emit(Event::Warning(format!("Only the first {MAX_INLINE_PICTURES} images of a turn are shown.")));
        }
    }

    /// Reports a new step. Anything else is mere progress.
    fn show_step(&mut self, step: Option<&str>, out: &mut Out) {
        match step.map(label) {
            Some(step) if self.step.as_ref() != Some(&step) => {
                self.step = Some(step.clone());
                out.emit(Event::Step(step));
            }
            _ => out.progress(),
        }
    }

    /// Reports the text so far as narration, because the agent has gone on to something else.
    pub fn report_unfinished_passage(&mut self, out: &mut Out) {
        if let Some(text) = self.take_passage_text(out) {
            out.emit(Event::Passage(Passage { text, finished: false }));
        }
    }

    /// Reports the text so far as a whole message, because another one follows it.
    fn report_finished_passage(&mut self, out: &mut Out) {
        if let Some(text) = self.take_passage_text(out) {
            out.emit(Event::Passage(Passage { text, finished: true }));
        }
    }

    /// Starts a new message, and returns the old one if people are to see it.
    fn take_passage_text(&mut self, out: &mut Out) -> Option<String> {
        let mut message = std::mem::take(&mut self.message);
        if message.is_truncated {
            out.emit(Event::Warning(truncation_warning()));
        }
        if message.is_summary() { None } else { message.take_text() }
    }
}

fn truncation_warning() -> String {
    format!("The answer is cut off at the limit of {ANSWER_LIMIT_MIB} MiB.")
}
