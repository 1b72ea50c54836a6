//! What a thread asks of the world.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::agent::{AskSubject, Instruction};
use super::notice::{CardOutcome, DiffOutcome, Hint, Notice, Receipt};
use super::prompt::PromptDraft;
use super::{
    Author, FileContent, OutgoingFile, PromptId, Serial, SessionId, SpooledFile, Stop, TaskId, Time, Ts, UserId,
};
use crate::config::Folder;

#[derive(Clone, Debug, Default)]
pub struct Effects {
    /// For the thread's history.
    pub records: Vec<HistoryRecord>,
    /// For the outbox.
    pub writes: Vec<Write>,
    /// To carry out once the rest is saved.
    pub commands: Vec<RuntimeCommand>,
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
pub enum RuntimeCommand {
    Start(AgentStart),
    /// For the agent process that is running.
    Instruct(Instruction),
    /// End that process and all that it started.
    End,
    /// Look up names, fetch files and earlier messages, and make the prompt. It only reads.
    Compose(PromptDraft),
    Fetch(Serial, FetchRequest),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AgentStart {
    pub generation: Serial,
    pub agent: String,
    pub folder: Folder,
    pub model: Option<String>,
    pub session: Option<SessionId>,
    pub inquire: Vec<PromptId>,
}

/// Something from the working folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FetchRequest {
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
    Upload(Serial, OutgoingFile),
    Mark(Ts, StatusReaction),
    Unmark(Ts, StatusReaction),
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
    pub fn spooled(&self) -> Option<&SpooledFile> {
        match self {
            Self::Upload(_, OutgoingFile { content: FileContent::Spooled(spooled), .. })
            | Self::Show(_, Notice::Diff(DiffOutcome::Patch { patch: spooled, .. }))
            | Self::Show(_, Notice::LongAnswer { text: spooled, .. }) => Some(spooled),
            _ => None,
        }
    }

    /// Names the thing that it is about, within its thread. The name is stored, and `turnwatch status` prints it.
    pub fn subject(&self) -> String {
        match self {
            Self::Show(post, _) | Self::Remove(post) | Self::Upload(post, _) => format!("post {post}"),
            Self::Mark(ts, reaction) | Self::Unmark(ts, reaction) => match reaction {
                StatusReaction::Waiting => format!("mark {ts} Waiting"),
                StatusReaction::Withdrawn => format!("mark {ts} Withdrawn"),
            },
            Self::Status(_) => "status".to_owned(),
        }
    }
}

/// A reaction of the bot's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StatusReaction {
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
pub enum HistoryRecord {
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
    CardOpened(Serial, AskSubject),
    CardClosed(Serial, CardOutcome),
    /// Never rewritten.
    Receipt(Serial, Stop, StopCoverage),
    /// What came of it.
    StopSettled(Serial, Receipt),
}

/// What a Stop was found to be aimed at, when it was saved.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StopCoverage {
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

impl MessageState {
    /// The word for it in `turnwatch log` and in the metrics, which never changes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Sent => "sent",
            Self::Received => "received",
            Self::InDoubt => "in_doubt",
            Self::Answered => "answered",
            Self::Failed => "failed",
            Self::Stopped => "stopped",
            Self::Withdrawn => "withdrawn",
            Self::Interrupted => "interrupted",
            Self::Unconfirmed => "unconfirmed",
            Self::Offered => "offered",
            Self::Handled => "handled",
            Self::Context => "context",
            Self::Refused => "refused",
        }
    }
}
