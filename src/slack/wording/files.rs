//! What a thread reads about files, diffs, long texts, and posts that could not be delivered as they were meant.

use std::io;

use super::{Wording, count};
use crate::conversation::FileContent;
use crate::conversation::notice::{DiffOutcome, Notice};
use crate::slack::document::DocumentSource;
use crate::slack::parts::MAX_INSTEAD_OF_FILE;
use crate::slack::render::Piece::{Line, Note};
use crate::slack::render::{self, Piece, PostLayout};

/// The most of a file's name that stands in a list of them, in bytes.
const LISTED_NAME_BYTES: usize = 100;

/// Something that is parked, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Undelivered {
    /// Slack refuses a file.
    File { name: String, reason: String },
    /// Slack refuses a message, even as plain text.
    Refused { reason: String },
    /// The bot can't render a message, even as a plain file.
    Unrenderable { cause: String },
    /// The bot can't prepare a file for its upload.
    UnrenderableFile { name: String, cause: String },
}

impl Wording {
    pub(super) fn diff(&self, diff: &DiffOutcome) -> PostLayout {
        let patch = |summary: &str, code| PostLayout::Code {
            before: vec![Line(self.inline(summary))],
            name: "changes.diff",
            code,
            after: Vec::new(),
        };
        let words = match diff {
            DiffOutcome::Patch { summary, patch: file } => {
                return patch(summary, DocumentSource::File(FileContent::Spooled(file.clone())));
            }
            DiffOutcome::Changed { summary, patch: Some(text) } => {
                return patch(summary, DocumentSource::Text(text.clone()));
            }
            DiffOutcome::Changed { summary, patch: None } => {
                format!("{}. The diff is over the size limit for files.", self.inline(summary))
            }
            DiffOutcome::Unchanged => "No changes so far.".to_owned(),
            DiffOutcome::NoRepository => "The working folder is not a git repository, so there is no diff.".to_owned(),
        };
        PostLayout::Short(vec![Line(words)])
    }

    /// Code between other pieces, which is attached as the file `name` if it is too long.
    pub(super) fn code_or_file(
        &self,
        before: Vec<Piece>,
        name: &'static str,
        code: &str,
        after: Vec<Piece>,
    ) -> PostLayout {
        PostLayout::Code { before, name, code: DocumentSource::Text(code.to_owned()), after }
    }

    /// The notice that stands in for a stored row that can't be read.
    pub(super) fn unreadable(&self) -> Vec<Piece> {
        let words = "⚠️ I owed this thread a message, but this version of the bot can't read how it was stored. \
                     It is parked, where `turnwatch status` shows it.";
        vec![Line(words.to_owned())]
    }

    /// A notice that can't be rendered, as a file with all that it holds.
    pub fn unformatted(&self, notice: &Notice) -> PostLayout {
        let text = match notice {
            Notice::Answer { text, .. }
            | Notice::Screen(text)
            | Notice::Diff(DiffOutcome::Changed { patch: Some(text), .. }) => DocumentSource::Text(text.clone()),
            Notice::LongAnswer { text: file, .. } | Notice::Diff(DiffOutcome::Patch { patch: file, .. }) => {
                DocumentSource::File(FileContent::Spooled(file.clone()))
            }
            notice => DocumentSource::Text(serde_json::to_string_pretty(notice).expect("a notice is plain data")),
        };
        let lead = Line("⚠️ I could not format this message, so it follows as a plain file.".to_owned());
        PostLayout::Attached { pieces: vec![lead], name: "message.txt", text }
    }

    /// The comment above a file.
    pub fn file_label(&self, name: &str) -> String {
        format!("📎 {}", self.inline(name))
    }

    /// The comment above the file of an answer that is too long for messages.
    pub fn whole_answer(&self) -> String {
        "That was only the beginning. The whole answer is in this file.".to_owned()
    }

    pub fn only_the_beginning(&self, name: &str) -> Piece {
        Note(format!("This is only the beginning. The whole is attached as {name}."))
    }

    /// The warning beside a file or a patch, if redaction has changed it.
    pub fn redaction_warning(&self, redactions: usize) -> Option<String> {
        if redactions == 0 {
            return None;
        }
        Some(format!("⚠️ This differs from the original: I redacted {}.", count(redactions as u64, "secret")))
    }

    /// The line above the messages that replace a file which Slack has refused.
    pub fn instead_of_file(&self, name: &str, reason: &str) -> Piece {
        Line(format!(
            "Slack did not take {} as a file ({}), so here is its text:",
            self.code(name),
            self.inline(reason)
        ))
    }

    /// The line below the messages that replace a file, if they hold only its beginning.
    pub fn rest_left_out(&self, name: &str, bytes: u64, reason: &str) -> Piece {
        Line(format!(
            "⚠️ The rest is left out. Slack did not take {} ({}) as a file: {}. At most {MAX_INSTEAD_OF_FILE} messages \
             stand in for one.",
            self.code(name),
            count(bytes, "byte"),
            self.inline(reason),
        ))
    }

    pub fn file_lost(&self, name: &str, error: &io::Error) -> Piece {
        let cause = self.inline(&error.to_string());
        Line(format!("⚠️ I can't post {}, since my copy of it can't be read any more: {cause}.", self.code(name)))
    }

    /// One notice for all that is parked, in which files that were refused for the same reason share a line.
    pub fn undelivered(&self, all: &[Undelivered]) -> Vec<Piece> {
        let mut lines = Vec::new();
        let mut files: Vec<(&str, Vec<String>)> = Vec::new();
        let listed = |name: &str| self.code(&render::clipped(&self.redactor.text(name), LISTED_NAME_BYTES));
        for undelivered in all {
            match undelivered {
                Undelivered::File { name, reason } => {
                    let name = listed(name);
                    match files.iter_mut().find(|(other, _)| other == reason) {
                        Some((_, names)) => names.push(name),
                        None => files.push((reason, vec![name])),
                    }
                }
                Undelivered::Refused { reason } => {
                    let reason = self.inline(reason);
                    lines.push(format!("⚠️ Slack did not take a message of mine, even as plain text: {reason}."));
                }
                Undelivered::UnrenderableFile { name, cause } => {
                    lines.push(format!("⚠️ I could not send {}: {}.", listed(name), self.inline(cause)));
                }
                Undelivered::Unrenderable { cause } => {
                    lines.push(format!("⚠️ I could not post a message, even as a plain file: {}.", self.inline(cause)));
                }
            }
        }
        for (reason, names) in files {
            lines.push(format!("⚠️ Slack did not take {}: {}.", names.join(", "), self.inline(reason)));
        }
        let subject = if all.len() == 1 { "It is" } else { "They are" };
        vec![Line(format!("{} {subject} kept, and tried again when the bot restarts.", lines.join("\n")))]
    }
}
