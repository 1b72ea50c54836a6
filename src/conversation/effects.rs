//! What a thread asks of the world.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::agent::{Instruction, Subject};
use super::notice::{Closing, Diff, Hint, Notice, Receipt};
use super::prompt::Draft;
use super::{Author, File, FileContent, PromptId, Serial, SessionId, Spooled, Stop, TaskId, Time, Ts, UserId};
use crate::config::Folder;

#[derive(Clone, Debug, Default)]
pub struct Effects {
    /// For the thread's history.
    pub records: Vec<Record>,
    /// For the outbox.
    pub writes: Vec<Write>,
    /// To carry out once the rest is saved.
    pub commands: Vec<Command>,
    /// A private word for the person whose input this was.
    pub hint: Option<Hint>,
    /// When the next [`super::Input::Tick`] is due, and why.
    pub wake: Option<(Time, Wake)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wake {
    Placeholder,
    TurnWatch,
    RetryLimit,
    StopDeadline,
    CardDeadline,
    GoalAnswers,
    TaskList,
    Preview,
    IdleLimit,
    BackgroundLimit,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    Start(Start),
    /// For the agent process that is running.
    Instruct(Instruction),
    /// End that process and all that it started.
    End,
    /// Look up names, fetch files and earlier messages, and make the prompt. It only reads.
    Compose(Draft),
    Fetch(Serial, Wanted),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Start {
    pub generation: Serial,
    pub agent: String,
    pub folder: Folder,
    pub model: Option<String>,
    pub session: Option<SessionId>,
    pub inquire: Vec<PromptId>,
}

/// Something from the working folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wanted {
    File(String),
    /// An image that the harness reported, which may lie outside the working folder.
    Picture(PathBuf),
    Diff,
}

/// How one thing in Slack should be. A later write about the same thing replaces an earlier one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Write {
    /// Post the notice, or put it in the place of what that post shows.
    Show(Serial, Notice),
    Remove(Serial),
    Upload(Serial, File),
    Mark(Ts, Mark),
    Unmark(Ts, Mark),
    Status(SessionStatus),
}

impl Write {
    /// The post that it is about, if it is about one.
    pub fn post(&self) -> Option<Serial> {
        match self {
            Self::Show(post, _) | Self::Remove(post) | Self::Upload(post, _) => Some(*post),
            Self::Mark(..) | Self::Unmark(..) | Self::Status(_) => None,
        }
    }

    /// The file in the spool that it carries, if any.
    pub fn spooled(&self) -> Option<&Spooled> {
        match self {
            Self::Upload(_, File { content: FileContent::Spooled(spooled), .. })
            | Self::Show(_, Notice::Diff(Diff::Patch { patch: spooled, .. }))
            | Self::Show(_, Notice::LongAnswer { text: spooled, .. }) => Some(spooled),
            _ => None,
        }
    }

    /// Names the thing that it is about, within its thread.
    pub fn subject(&self) -> String {
        match self {
            Self::Show(post, _) | Self::Remove(post) | Self::Upload(post, _) => format!("post {post}"),
            Self::Mark(ts, mark) | Self::Unmark(ts, mark) => format!("mark {ts} {mark:?}"),
            Self::Status(_) => "status".to_owned(),
        }
    }
}

/// A reaction of the bot's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mark {
    Waiting,
    Withdrawn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SessionStatus {
    Working,
    WaitingForPerson,
    Idle,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Record {
    Message {
        ts: Ts,
        client_id: Option<String>,
        author: Option<Author>,
        text: String,
        state: MessageState,
    },
    MessageMoved(Ts, MessageState),
    MessageEdited(Ts, String),
    TurnBegan(Serial, UserId),
    TurnEnded(Serial, MessageState),
    CardOpened(Serial, Subject),
    CardClosed(Serial, Closing),
    /// Never rewritten.
    Receipt(Serial, Stop, Target),
    /// What came of it.
    StopSettled(Serial, Receipt),
}

/// What a Stop was found to be aimed at, when it was saved.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub cut_off: Option<Ts>,
    pub turn: Option<Serial>,
    pub tasks: Vec<TaskId>,
    pub withdrawn: Vec<Ts>,
}

/// Where a message stands. The first four are on the way to one of the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MessageState {
    Queued,
    Sent,
    Received,
    InDoubt,
    Answered,
    Failed,
    Stopped,
    Withdrawn,
    Interrupted,
    Unconfirmed,
    /// It came too late to run unasked.
    Offered,
    /// A command, a Stop or the answer to a question.
    Handled,
    Context,
    Refused,
}
