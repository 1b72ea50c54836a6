//! The tools that give the agent Slack. Each result is a sentence for the model.

use super::Transition;
use crate::conversation::agent::{Instruction, SlackToolCall, TaskKind};
use crate::conversation::notice::Notice;
use crate::conversation::reading::AgentRead;
use crate::conversation::state::host::SavedInstruction;
use crate::conversation::state::tasks::TrackedTask;
use crate::conversation::state::tool_calls::PendingCall;
use crate::conversation::{FetchRequest, PostId, RuntimeCommand, ToolCallId};

/// The most characters of a note.
const MAX_NOTE: usize = 2000;
const NO_TURN: &str = "This works only while a turn is running.";
const TOO_MANY_FILES: &str = "Too many files are on their way. Try again in a moment.";
const CUT_OFF: &str = "The connection to the Slack bot was lost during this call. Call it again.";

impl Transition<'_> {
    pub(super) fn on_tool_call(&mut self, id: ToolCallId, call: SlackToolCall) {
        if let Err(cause) = self.begin_tool_call(&id, call) {
            self.answer_tool_call(id, Err(cause));
        }
    }

    fn begin_tool_call(&mut self, id: &ToolCallId, call: SlackToolCall) -> Result<(), String> {
        let turn = self.saved.turn.as_mut().filter(|turn| turn.run().is_some()).ok_or(NO_TURN)?;
        // A helper that outlives its turn must not read with the authority of the next.
        let is_foreign =
            |tracked: &TrackedTask| tracked.task.kind == TaskKind::Helper && tracked.origin.authority != turn.authority;
        let has_foreign_helper = self.live.tasks.iter().any(is_foreign);
        let reader = turn.authority.clone();
        let person = turn.requester.responsible().cloned();
        let over_limit = |limit| format!("A turn may make {limit} such calls, and this one has made them all.");
        turn.tool_calls.admit(&call).map_err(over_limit)?;
        let awaits = match call {
            SlackToolCall::OpenPullRequest(text) => return self.on_pull_request_call(id, text),
            SlackToolCall::PostNote(text) if text.chars().nth(MAX_NOTE).is_some() => {
                return Err(format!("A note may have {MAX_NOTE} characters. Keep the rest for your answer."));
            }
            SlackToolCall::PostNote(text) => {
                self.post(Notice::Answer { text: self.unmarked(&text).into_owned(), footer: None });
                self.answer_tool_call(id.clone(), Ok("The note is posted.".to_owned()));
                return Ok(());
            }
            SlackToolCall::Read(_) if has_foreign_helper => {
                return Err("Nothing is read while a helper that someone else asked for is running.".to_owned());
            }
            SlackToolCall::Read(target) => {
                self.command(RuntimeCommand::Read(AgentRead { call: id.clone(), reader, target }));
                PendingCall::Read
            }
            SlackToolCall::Schedule { when, prompt } => {
                self.command(RuntimeCommand::LookUpZone(id.clone(), person));
                PendingCall::Schedule { when, prompt }
            }
            SlackToolCall::SendFile(_) if self.saved.fetches.is_full() => return Err(TOO_MANY_FILES.to_owned()),
            SlackToolCall::SendFile(path) => {
                PendingCall::File(self.fetch(FetchRequest::File(path)).ok_or(TOO_MANY_FILES)?)
            }
        };
        self.live.tool_calls.open(id.clone(), awaits);
        Ok(())
    }

    /// Gives the agent what was read for it, unless it no longer waits for that.
    pub(super) fn on_read(&mut self, id: ToolCallId, result: Result<String, String>) {
        if self.live.tool_calls.close(&id) {
            // What was read is not saved. If it gets lost on the link, the agent is told to ask again.
            let saved = SavedInstruction::ToolResult { call: id.clone(), text: CUT_OFF.to_owned(), is_error: true };
            self.instruct(saved, Instruction::ToolResult(id, result));
        }
    }

    /// Tells the agent how the fetch for that post went, and says whether the agent was waiting for that.
    pub(super) fn answer_call_for_file(&mut self, post: PostId, failure: Option<&String>) -> bool {
        let Some(call) = self.live.tool_calls.take(|call| *call == PendingCall::File(post)).pop() else {
            return false;
        };
        if failure.is_none() {
            self.note_responded();
        }
        self.answer_tool_call(call, failure.cloned().map_or(Ok("The file is being posted.".to_owned()), Err));
        true
    }

    /// Gives the agent the result of a call, and says whether it was still waiting for that.
    pub(super) fn finish_tool_call(&mut self, id: &ToolCallId, result: Result<String, String>) -> bool {
        let was_open = self.live.tool_calls.close(id);
        if was_open {
            self.answer_tool_call(id.clone(), result);
        }
        was_open
    }

    /// Fails the reads and look-ups that an earlier run of the bot had begun. All other calls are taken up again.
    pub(super) fn fail_interrupted_reads(&mut self) {
        self.fail_calls(|call| matches!(call, PendingCall::Read | PendingCall::Schedule { .. }), CUT_OFF);
    }

    /// Fails the calls of a run that has ended or is being stopped. A file is still posted.
    pub(super) fn fail_needless_calls(&mut self) {
        if self.saved.active_turn().is_none() {
            self.fail_calls(|call| !matches!(call, PendingCall::File(_)), NO_TURN);
        }
    }

    fn fail_calls(&mut self, chosen: impl Fn(&PendingCall) -> bool, cause: &str) {
        for call in self.live.tool_calls.take(chosen) {
            self.answer_tool_call(call, Err(cause.to_owned()));
        }
    }

    fn answer_tool_call(&mut self, call: ToolCallId, result: Result<String, String>) {
        let (Ok(text) | Err(text)) = result.clone();
        let saved = SavedInstruction::ToolResult { call: call.clone(), text, is_error: result.is_err() };
        self.instruct(saved, Instruction::ToolResult(call, result));
    }
}
