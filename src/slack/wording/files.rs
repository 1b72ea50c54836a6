//! What a thread reads about files, diffs and code that is too long for a message.

use super::Words;
use crate::conversation::notice::Diff;
use crate::slack::render::Piece::{Code, Line, Note};
use crate::slack::render::{Piece, SHOWN_BYTES, Speech};

/// Comes with the file of an answer that is too long for messages.
pub const WHOLE_ANSWER: &str = "That was only the beginning. The whole answer is in this file.";

impl Words {
    pub(super) fn diff(&self, diff: &Diff) -> Speech {
        let words = match diff {
            Diff::Changed { summary, patch: Some(patch) } => {
                return self.code_or_file(vec![Line(self.inline(summary))], "changes.diff", patch, Vec::new());
            }
            Diff::Changed { summary, patch: None } => {
                format!("{}. The diff is over the size limit for files.", self.inline(summary))
            }
            Diff::Unchanged => "No changes so far.".to_owned(),
            Diff::NoRepository => "The working folder is not a git repository, so there is no diff.".to_owned(),
        };
        Speech::Short(vec![Line(words)])
    }

    pub fn file_refused(&self, name: &str, reason: &str) -> Piece {
        let (name, reason) = (self.code(name), self.inline(reason));
        Line(format!("⚠️ Slack did not take {name}: {reason}. It is kept, and tried again when the bot restarts."))
    }

    /// Code is never cut silently: what does not fit is attached whole.
    pub(super) fn code_or_file(&self, before: Vec<Piece>, name: &'static str, code: &str, after: Vec<Piece>) -> Speech {
        let shown = visible(&self.redactor.text(code));
        if shown.len() <= SHOWN_BYTES {
            return Speech::Short([before, vec![Code(shown)], after].concat());
        }
        let note = Note(format!("This is only the beginning. The whole is attached as {name}."));
        Speech::WithFile([before, vec![Code(shown), note], after].concat(), name, code.to_owned())
    }
}

/// Spells out the characters that could make code look like other code.
pub(super) fn visible(code: &str) -> String {
    let hides = |c: char| {
        (c.is_control() && !matches!(c, '\n' | '\t'))
            || matches!(c, '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let shown = |c: char| if hides(c) { c.escape_default().to_string() } else { c.to_string() };
    code.chars().take(SHOWN_BYTES + 1).map(shown).collect()
}
