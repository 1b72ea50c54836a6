//! Puts an agent's checklist in the thread's terms.

use super::label;
use crate::conversation::agent::{ChecklistItem, Event, ItemStatus};

/// How many items of a checklist are passed on.
pub const MAX_CHECKLIST_ITEMS: usize = 200;

/// An item of the checklist. `status` may be spelt in any of the agents' ways.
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
