//! Follows the checklist that Claude Code's main agent keeps with its tools.

use super::wire::{MessageBlock, MessageBlockKind, MessageFrame, TodoItem, ToolInput};
use crate::conversation::agent::{ChecklistItem, ItemStatus};
use crate::harness::machine::Out;
use crate::harness::translate::checklist::{MAX_CHECKLIST_ITEMS, checklist, checklist_item};

/// The tools with which the model keeps its checklist. Their calls are no steps.
const CHECKLIST_TOOLS: [&str; 5] = ["TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TodoWrite"];

pub fn is_checklist_call(call: &MessageBlock) -> bool {
    call.name.as_deref().is_some_and(|name| CHECKLIST_TOOLS.contains(&name))
}

/// The main agent's checklist.
#[derive(Default)]
pub struct ClaudeChecklist {
    items: Vec<NumberedItem>,
}

/// An item of the checklist, with the id by which the model changes it.
struct NumberedItem {
    id: String,
    item: ChecklistItem,
}

impl ClaudeChecklist {
    /// Takes in a message from or to the main agent, and reports the checklist if that has changed it.
    pub fn follow(&mut self, frame: &MessageFrame, out: &mut Out) {
        let mut has_changed = false;
        for call in frame.message.content.iter().filter(|block| block.kind == MessageBlockKind::ToolUse) {
            has_changed |= self.apply_call(call);
        }
        has_changed |= self.apply_result(frame);
        if has_changed {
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

    /// Applies a tool call. Returns whether it changed the checklist.
    fn apply_call(&mut self, call: &MessageBlock) -> bool {
        match call.name.as_deref() {
            Some("TodoWrite") => {
                self.items = call.input.todos.iter().filter_map(numbered).collect();
                true
            }
            Some("TaskUpdate") => self.update_item(&call.input),
            _ => false,
        }
    }

    /// Changes or deletes the item that a `TaskUpdate` names. Returns whether there is such an item.
    fn update_item(&mut self, input: &ToolInput) -> bool {
        let Some(index) = self.items.iter().position(|numbered| numbered.id == input.task_id) else { return false };
        let item = &mut self.items[index].item;
        let updated = checklist_item(input.subject.as_deref().unwrap_or(&item.text), &input.status);
        match input.status.as_str() {
            "deleted" => _ = self.items.remove(index),
            "" => item.text = updated.text,
            _ => *item = updated,
        }
        true
    }

    /// Takes a new item, or the whole list, from a tool's result. Returns whether the result had either.
    fn apply_result(&mut self, frame: &MessageFrame) -> bool {
        let result = &frame.tool_use_result;
        if let Some(listed) = &result.tasks {
            self.items = listed.iter().filter_map(numbered).collect();
            return true;
        }
        let Some(created) = result.task.as_ref().and_then(numbered) else { return false };
        let is_new = self.items.iter().all(|known| known.id != created.id);
        if is_new {
            self.items.push(created);
        }
        is_new
    }
}

fn numbered(item: &TodoItem) -> Option<NumberedItem> {
    let text = item.content.as_deref().or(item.subject.as_deref())?;
    Some(NumberedItem { id: item.id.clone(), item: checklist_item(text, &item.status) })
}
