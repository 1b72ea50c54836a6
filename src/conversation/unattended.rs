//! How an agent that nobody has asked says that there is nothing to say.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// What the agent is told ahead of such a request.
pub const INSTRUCTION: &str = "Nobody is waiting for this request. If you find nothing that people need to read, \
    end your answer with a line that is only [[nothing to say]], and none of the answer is posted.";

/// Matches the marker, however it is styled.
const MARKER: &str = r"(?i)[*_`]*\[\[ *nothing[ _-]to[ _-]say *\]\][*_`.]*";

static ANYWHERE: LazyLock<Regex> = LazyLock::new(|| Regex::new(MARKER).expect("the pattern is valid"));

/// Whether the answer's last line is the marker.
pub fn concludes_with_marker(answer: &str) -> bool {
    let mut lines = answer.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("```"));
    lines
        .next_back()
        .is_some_and(|last| last.contains("[[") && ANYWHERE.find(last).is_some_and(|it| it.len() == last.len()))
}

pub fn without_marker(text: &str) -> Cow<'_, str> {
    if text.contains("[[") { ANYWHERE.replace_all(text, "") } else { Cow::Borrowed(text) }
}
