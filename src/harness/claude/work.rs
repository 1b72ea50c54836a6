//! Follows Claude Code's tool calls for the thread's account: the checklist, and each step that ends.

use super::report;
use super::tasks::MAX_TRACKED;
use super::wire::{MessageBlock, MessageBlockKind, MessageFrame, TodoItem, ToolInput};
use crate::conversation::agent::{ChecklistItem, Event, FinishedStep, ItemStatus, StepKind, StepOutcome};
use crate::harness::machine::Out;
use crate::harness::machine::work::{MAX_CHECKLIST_ITEMS, checklist, checklist_item, exit_code_in, finished_step};

/// The tools with which the model keeps its checklist. Their calls are no steps.
const CHECKLIST_TOOLS: [&str; 5] = ["TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TodoWrite"];

pub fn is_checklist_call(call: &MessageBlock) -> bool {
    call.name.as_deref().is_some_and(|name| CHECKLIST_TOOLS.contains(&name))
}

/// The calls that have no result yet, and the checklist.
#[derive(Default)]
pub struct ClaudeWork {
    calls: Vec<OpenStep>,
    items: Vec<NumberedItem>,
}

/// A call that will be a step.
struct OpenStep {
    id: String,
    /// The step, if the call goes well.
    step: FinishedStep,
}

/// An item of the checklist, with the id by which the model changes it.
struct NumberedItem {
    id: String,
    item: ChecklistItem,
}

impl ClaudeWork {
    /// Takes in a message from or to the model. Only the main agent's can change the checklist.
    pub fn follow(&mut self, frame: &MessageFrame, is_main: bool, out: &mut Out) {
        let mut has_changed = false;
        for block in frame.message.content.iter() {
            match block.kind {
                MessageBlockKind::ToolUse if is_checklist_call(block) => has_changed |= is_main && self.edit(block),
                MessageBlockKind::ToolUse => self.begin_step(block),
                MessageBlockKind::ToolResult => self.end_step(block, frame, out),
                MessageBlockKind::Other => {}
            }
        }
        if is_main && (self.take_in_result(frame) || has_changed) {
            self.items.truncate(MAX_CHECKLIST_ITEMS);
            out.emit(checklist(self.items.iter().map(|numbered| numbered.item.clone())));
        }
    }

    /// Forgets a checklist that is done, so that the next task's does not begin with it.
    pub fn run_ended(&mut self) {
        if self.items.iter().all(|numbered| numbered.item.status == ItemStatus::Done) {
            self.items.clear();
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
        let exit_code = result.content.as_deref().filter(|_| step.kind == StepKind::Command).and_then(exit_code_in);
        if frame.tool_result_meta.iter().any(|meta| meta.id == id && meta.was_denied()) {
            step.outcome = StepOutcome::Denied;
        } else if result.is_error {
            step.outcome = exit_code.map_or(StepOutcome::Failed, StepOutcome::Exited);
        } else if frame.tool_use_result.has_unknown_exit_code() {
            step.outcome = StepOutcome::Done;
        }
        out.emit(Event::StepFinished(step));
    }

    /// Applies a call that changes the checklist, and says whether it has.
    fn edit(&mut self, call: &MessageBlock) -> bool {
        let input = &call.input;
        if call.name.as_deref() == Some("TodoWrite") {
            self.items = input.todos.iter().filter_map(numbered).collect();
            return true;
        }
        let index = self.items.iter().position(|numbered| numbered.id == input.task_id);
        let Some(index) = index.filter(|_| call.name.as_deref() == Some("TaskUpdate")) else { return false };
        let item = &mut self.items[index].item;
        let updated = checklist_item(input.subject.as_deref().unwrap_or(&item.text), &input.status);
        match input.status.as_str() {
            "deleted" => _ = self.items.remove(index),
            "" => item.text = updated.text,
            _ => *item = updated,
        }
        true
    }

    /// Takes the id of a new item, or the whole list, from a result that has one. Says whether it had.
    fn take_in_result(&mut self, frame: &MessageFrame) -> bool {
        let result = &frame.tool_use_result;
        if let Some(listed) = &result.tasks {
            self.items = listed.iter().filter_map(numbered).collect();
            return true;
        }
        let created = result.task.as_ref().and_then(numbered).filter(|new| self.items.iter().all(|it| it.id != new.id));
        created.map(|new| self.items.push(new)).is_some()
    }
}

fn numbered(item: &TodoItem) -> Option<NumberedItem> {
    let text = item.content.as_deref().or(item.subject.as_deref())?;
    Some(NumberedItem { id: item.id.clone(), item: checklist_item(text, &item.status) })
}
