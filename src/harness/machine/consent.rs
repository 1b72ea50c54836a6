//! What a request for approval shows.

use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use similar::TextDiff;

use crate::conversation::agent::AskSubject;

/// How many requests may be open at once. Further ones are denied.
pub const OPEN_LIMIT: usize = 64;
/// The largest file whose change is shown as a diff.
pub const FILE_LIMIT: u64 = 4 << 20;
/// After this a diff is still exact, but no longer the shortest. The whole bot waits for it.
const DIFF_PATIENCE: Duration = Duration::from_millis(50);

/// A unified diff. Without `old` the file is new.
pub fn diff(path: &Path, old: Option<&str>, new: &str) -> String {
    let path = path.to_string_lossy();
    let changes = TextDiff::configure().timeout(DIFF_PATIENCE).diff_lines(old.unwrap_or_default(), new);
    format!("--- {}\n+++ {path}\n{}", if old.is_some() { &path } else { "/dev/null" }, changes.unified_diff())
}

/// A tool that is neither a command nor an edit, with all of its input.
pub fn tool(name: &str, input: &Value) -> AskSubject {
    AskSubject::Tool {
        name: name.to_owned(),
        input: if input.is_null() { String::new() } else { format!("{input:#}") },
    }
}
