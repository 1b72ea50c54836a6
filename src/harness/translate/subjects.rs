//! Builds the subject of an ask: a diff, or a tool with its input.

use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use similar::TextDiff;

use crate::conversation::agent::AskSubject;

/// The largest file whose change is shown as a diff.
pub const MAX_DIFFED_BYTES: u64 = 4 << 20;
/// How long the search for the shortest diff may take. It blocks the async OS thread.
///
/// After that the diff is still correct, but may be longer.
const DIFF_TIMEOUT: Duration = Duration::from_millis(50);

/// A unified diff. Without `old` the file is new.
pub fn diff(path: &Path, old: Option<&str>, new: &str) -> String {
    let path = path.to_string_lossy();
    let old_path = if old.is_some() { &path } else { "/dev/null" };
    let changes = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(old.unwrap_or_default(), new);
    format!("--- {old_path}\n+++ {path}\n{}", changes.unified_diff())
}

/// The subject for a tool that is neither a command nor an edit, with all of its input.
pub fn tool(name: &str, input: &Value) -> AskSubject {
    let input = if input.is_null() { String::new() } else { format!("{input:#}") };
    AskSubject::Tool { name: name.to_owned(), input }
}
