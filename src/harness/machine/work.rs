//! Puts an agent's checklist and steps in the thread's terms, within their limits.

use super::label;
use crate::conversation::agent::{ChecklistItem, Event, FinishedStep, ItemStatus, StepKind, StepOutcome};

/// How many items of a checklist are passed on.
pub const MAX_CHECKLIST_ITEMS: usize = 200;
/// The most characters of a step's title. The bot keeps fewer, once it has redacted them.
const MAX_TITLE_CHARS: usize = 4000;

/// An item whose status is spelt in any of the agents' ways.
pub fn checklist_item(text: &str, status: &str) -> ChecklistItem {
    let status = match status {
        "completed" => ItemStatus::Done,
        "in_progress" | "inProgress" => ItemStatus::UnderWay,
        _ => ItemStatus::Pending,
    };
    ChecklistItem { text: label(text), status }
}

pub fn checklist(items: impl Iterator<Item = ChecklistItem>) -> Event {
    Event::Checklist(items.take(MAX_CHECKLIST_ITEMS).collect())
}

pub fn finished_step(kind: StepKind, title: &str, outcome: StepOutcome) -> FinishedStep {
    FinishedStep { kind, title: title.trim().chars().take(MAX_TITLE_CHARS).collect(), outcome }
}

/// The code on a line such as "Exit code 3", with which Claude Code begins a failed command's output.
pub fn exit_code_in(output: &str) -> Option<i32> {
    output.trim_start_matches("```").trim_start().lines().next()?.strip_prefix("Exit code ")?.trim().parse().ok()
}
