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
    let amount = (dollars * 1e6).round() as u64;
    if amount > 0 { Some(amount) } else { None }
}

/// Counts in the type that a Stop's report has.
pub fn count<T>(things: impl Iterator<Item = T>) -> u32 {
    things.count().try_into().unwrap_or(u32::MAX)
}

/// Puts a word before a text that starts with one of `prefixes`, which the agent would run as a command.
///
/// A space would not do, since agents skip white space and invisible characters to find a prefix.
pub fn escape_command(text: String, prefixes: &[char]) -> String {
    let first = text.chars().find(|c| c.is_ascii_graphic() || c.is_alphanumeric());
    if first.is_some_and(|first| prefixes.contains(&first)) { format!("Message: {text}") } else { text }
}
