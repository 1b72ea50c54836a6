//! What a program writes down about its work, as JSON lines in a file. It is exact, where the screen is not.

use std::path::PathBuf;

use crate::conversation::SessionId;
use crate::conversation::agent::{AskSubject, RunEnd, Task, Tokens};
use crate::harness::draft::Activity;

/// One fact from a journal or a transcript, in terms that are the same for every program.
#[derive(Clone, Debug, PartialEq)]
pub enum JournalNote {
    Session(SessionId),
    RunBegan,
    RunEnded(RunEnd),
    /// Something that decides what becomes of the main agent's text.
    Activity(Activity),
    /// A message that the agent sent to people on purpose while it goes on working.
    InterimMessage(String),
    Picture(PathBuf),
    /// The agent's text is in a second file, which this command follows.
    FollowTranscript(Vec<String>),
    /// The transcript has reached a run's beginning.
    TranscriptBegan,
    /// The transcript has all of the run.
    TranscriptEnded,
    Progress,
    Step(String),
    Model(String),
    /// The tokens of one call to the model.
    Tokens(Tokens),
    /// The program may be about to show this dialog.
    DialogExpected(DialogDetails),
    /// The tool call with this key is over, so its dialog will not come.
    CallEnded(String),
    Tasks(Vec<Task>),
    /// A helper has started, whose end the program will not mention.
    HelperStarted,
}

impl JournalNote {
    /// Whether it is news of the agent's text, which a run's end may be waiting for.
    pub fn is_about_text(&self) -> bool {
        matches!(self, Self::Activity(_) | Self::TranscriptBegan | Self::TranscriptEnded)
    }
}

/// The whole of what a dialog asks for, which the dialog itself may cut short.
#[derive(Clone, Debug, PartialEq)]
pub struct DialogDetails {
    /// Names the tool call, for [`JournalNote::CallEnded`]. It is `None` for a dialog known only from the screen.
    pub call_key: Option<String>,
    /// What a dialog must show, apart from white space, to be this one.
    pub must_show: String,
    pub subject: AskSubject,
    /// The files that the tool changes, if that is all that it does.
    pub files: Vec<PathBuf>,
    pub helper: Option<String>,
    pub reason: Option<String>,
    /// The indices of the questions that have boxes to tick, rather than one choice.
    pub multi_select: Vec<usize>,
}

impl DialogDetails {
    pub fn new(subject: AskSubject) -> Self {
        Self {
            call_key: None,
            must_show: String::new(),
            subject,
            files: Vec::new(),
            helper: None,
            reason: None,
            multi_select: Vec::new(),
        }
    }
}
