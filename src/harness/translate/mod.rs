//! Plain functions with which the harnesses translate between an agent's terms and the thread's.

pub mod checklist;
pub mod command_class;
pub mod mcp_servers;
pub mod steps;
pub mod subjects;
pub mod wording;

/// The most characters of a step or a task's title.
const MAX_LABEL_CHARS: usize = 500;

/// Trims a text, and cuts it short enough to keep and show as a name.
pub fn label(text: &str) -> String {
    let text = text.trim();
    match text.char_indices().nth(MAX_LABEL_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// A cost in millionths of a dollar, unless it is zero, which is what agents say when they don't know it.
pub fn microdollars(dollars: f64) -> Option<u64> {
    Some((dollars * 1e6).round() as u64).filter(|amount| *amount > 0)
}

/// Counts in the type that a Stop's report has.
pub fn count<T>(things: impl Iterator<Item = T>) -> u32 {
    things.count().try_into().unwrap_or(u32::MAX)
}
