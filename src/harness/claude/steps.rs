//! Follows Claude Code's tool calls, and reports each one that ends as a step.

use super::checklist::is_checklist_call;
use super::report;
use super::tasks::MAX_TRACKED;
use super::wire::{MessageBlock, MessageBlockKind, MessageFrame, ToolInput};
use crate::conversation::agent::{Event, FinishedStep, StepKind, StepOutcome};
use crate::harness::machine::Out;
use crate::harness::translate::steps::{exit_code_in, finished_step};

/// The calls that have no result yet.
#[derive(Default)]
pub struct ClaudeSteps {
    calls: Vec<OpenStep>,
}

/// A call that will be a step.
struct OpenStep {
    id: String,
    /// The step, if the call goes well.
    step: FinishedStep,
}

impl ClaudeSteps {
    /// Takes in a message from or to the model, of the main agent or of a helper.
    pub fn follow(&mut self, frame: &MessageFrame, out: &mut Out) {
        for block in frame.message.content.iter() {
            match block.kind {
                MessageBlockKind::ToolUse if !is_checklist_call(block) => self.begin_step(block),
                MessageBlockKind::ToolResult => self.end_step(block, frame, out),
                MessageBlockKind::ToolUse | MessageBlockKind::Other => {}
            }
        }
    }

    fn begin_step(&mut self, call: &MessageBlock) {
        let Some(id) = call.id.as_deref() else { return };
        let ToolInput { command, file_path, notebook_path, .. } = &call.input;
        let step = match (call.name.as_deref(), command.as_deref(), file_path.as_deref().or(notebook_path.as_deref())) {
            (Some("Bash"), Some(command), _) if !call.input.run_in_background => {
                finished_step(StepKind::Command, command, StepOutcome::Exited(0))
            }
            (Some("Bash" | "Monitor"), Some(command), _) => {
                finished_step(StepKind::Command, command, StepOutcome::Done)
            }
            (Some("Edit" | "NotebookEdit" | "Write"), _, Some(file)) => {
                finished_step(StepKind::Edit, file, StepOutcome::Done)
            }
            _ => finished_step(StepKind::Tool, &report::step(call), StepOutcome::Done),
        };
        if self.calls.len() == MAX_TRACKED {
            self.calls.remove(0);
        }
        self.calls.push(OpenStep { id: id.to_owned(), step });
    }

    fn end_step(&mut self, result: &MessageBlock, frame: &MessageFrame, out: &mut Out) {
        let is_its_call = |open: &mut OpenStep| result.tool_use_id.as_deref() == Some(&open.id);
        let Some(OpenStep { id, mut step }) = self.calls.extract_if(.., is_its_call).next() else { return };
        if frame.tool_result_meta.iter().any(|meta| meta.id == id && meta.was_denied()) {
            step.outcome = StepOutcome::Denied;
        } else if result.is_error {
            let output = if step.kind == StepKind::Command { result.content.as_deref() } else { None };
            step.outcome = output.and_then(exit_code_in).map_or(StepOutcome::Failed, StepOutcome::Exited);
        } else if frame.tool_use_result.has_unknown_exit_code() {
            step.outcome = StepOutcome::Done;
        }
        out.emit(Event::StepFinished(step));
    }
}
