//! What a program writes down about its work, as JSON lines in a file. It is exact, where the screen is not.

use std::path::PathBuf;

use crate::conversation::SessionId;
use crate::conversation::agent::{AskSubject, RunEnd, Task};
use crate::harness::draft::Activity;

#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    Session(SessionId),
    Began,
    Ended(RunEnd),
    /// Something that decides what becomes of the main agent's text.
    Did(Activity),
    /// A message that the agent sent to people on purpose while it goes on working.
    Said(String),
    Picture(PathBuf),
    /// The agent's text is in a second file, which this command follows.
    Transcript(Vec<String>),
    /// The transcript has reached a run's beginning.
    TranscriptBegan,
    /// The transcript has all of the run.
    TranscriptEnded,
    Progress,
    Step(String),
    Model(String),
    /// Spent on one request to the model.
    Tokens(u64),
    /// Something that the program may be about to ask for.
    Wants(Request),
    /// The request with this key needs no answer any more.
    Settled(String),
    Tasks(Vec<Task>),
    /// A helper has started, whose end the program will not mention.
    Delegated,
}

impl Note {
    /// Whether it is news of the agent's text, which a run's end may be waiting for.
    pub fn is_about_text(&self) -> bool {
        matches!(self, Self::Did(_) | Self::TranscriptBegan | Self::TranscriptEnded)
    }
}

/// The whole of what a dialog asks for, which the dialog itself may cut short.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub key: String,
    /// What a dialog must show, white space aside, to be about this request.
    pub shown: String,
    pub subject: AskSubject,
    /// The files that it changes, if that is all that it does.
    pub files: Vec<PathBuf>,
    pub helper: Option<String>,
    pub reason: Option<String>,
    /// Which of its questions have boxes to tick, rather than one choice.
    pub ticked: Vec<usize>,
}

impl Request {
    pub fn new(subject: AskSubject) -> Self {
        Self {
            key: String::new(),
            shown: String::new(),
            subject,
            files: Vec::new(),
            helper: None,
            reason: None,
            ticked: Vec::new(),
        }
    }
}
