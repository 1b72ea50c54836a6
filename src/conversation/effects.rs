//! What a thread asks of the world.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::agent::{AskSubject, FinishedStep, Instruction, SessionSettings};
use super::alerts::{Alert, SkipCount};
use super::notice::{Advice, CardOutcome, DiffOutcome, Hint, Notice, Receipt};
use super::prompt::PromptDraft;
use super::reading::AgentRead;
use super::repo::RepoJob;
use super::schedule::Schedule;
use super::spending::{BudgetKey, Charge};
use super::{
    Actor, Author, Generation, InstructionNumber, PostId, PromptId, Reattachment, RepoJobId, SessionId, Stop, StopId,
    TaskId, Time, ToolCallId, Ts, TurnId, UserId,
};
use crate::config::{Folder, Permissions};

/// All that comes of one input, besides the new state.
#[derive(Clone, Debug, Default)]
pub struct Effects {
    /// What to add to the thread's history.
    pub records: Vec<HistoryRecord>,
    /// What to add to the outbox.
    pub writes: Vec<Write>,
    /// What to carry out once the rest is saved.
    pub commands: Vec<RuntimeCommand>,
    /// What to tell, in private, the person whose input this was.
    pub hint: Option<Hint>,
    /// When the next [`super::Input::Tick`] is due.
    pub wake: Option<Time>,
}

/// Work that the runtime does for a thread. Its result comes back as an input.
#[derive(Clone, Debug, PartialEq)]
pub enum RuntimeCommand {
    /// Start an agent process.
    Start(AgentStart),
    /// Attach to the host of an agent process that an earlier run of the bot has left.
    Reattach(Reattachment),
    /// Pass an instruction to the agent process that is running.
    Instruct(InstructionNumber, Instruction),
    /// Let go of that process, which works on for the next run of the bot.
    Detach,
    /// End that process and all that it started.
    End,
    /// Look up names, fetch files and earlier messages, and make the prompt. This only reads.
    Compose(PromptDraft),
    /// Fetch something for that post.
    Fetch(PostId, FetchRequest),
    /// Read from Slack for the agent.
    Read(AgentRead),
    /// Work on the thread's clone, or at its forge.
    Repo(RepoJobId, Box<RepoJob>),
    /// Tell a person something in private. It has no result.
    Advise(UserId, Advice),
    /// Tell a person in private how to take up this session at a terminal. It has no result.
    HandOff(UserId, SessionId),
    /// Find that person's time zone, for the agent's call of its tool.
    LookUpZone(ToolCallId, Option<UserId>),
    /// Have every thread look at its budgets, since one that they may share is spent. It has no result.
    CheckBudgets,
}

/// How to start an agent process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AgentStart {
    pub generation: Generation,
    /// The agent's name in the config.
    pub agent: String,
    pub folder: Folder,
    /// The thread's address in Slack, for the trailer of its commits.
    pub thread_link: Option<String>,
    pub model: Option<String>,
    /// What it may do without asking. For a rule's turn, that need not be what the config gives its agent.
    pub permissions: Permissions,
    pub settings: SessionSettings,
    /// The session to resume.
    pub session: Option<SessionId>,
    /// The prompts to look up in the agent's history, since an earlier process was lost with them.
    pub prompts_in_doubt: Vec<PromptId>,
    /// How long the process outlives the bot.
    pub lease: Duration,
}

/// Something to fetch from the working folder, or from the history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FetchRequest {
    /// A file, by the path that a person or the agent wrote.
    #[serde(rename = "file")]
    File(String),
    /// An image that the harness reported, which may lie outside the working folder.
    #[serde(rename = "picture")]
    Picture(PathBuf),
    #[serde(rename = "diff")]
    Diff,
    /// The steps of a turn.
    #[serde(rename = "log")]
    Log(TurnId),
}

/// How one thing in Slack should be. A later write about the same thing replaces an earlier one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "nearly every write is the large one")]
pub enum Write {
    /// Post the notice, or put it in the place of what that post shows.
    #[serde(rename = "show")]
    Show {
        #[serde(rename = "post")]
        post: PostId,
        #[serde(rename = "notice")]
        notice: Notice,
    },
    #[serde(rename = "remove")]
    Remove(PostId),
    #[serde(rename = "upload")]
    Upload {
        #[serde(rename = "post")]
        post: PostId,
        #[serde(rename = "file")]
        file: OutgoingFile,
    },
    #[serde(rename = "add_reaction")]
    AddReaction {
        #[serde(rename = "message")]
        message: Ts,
        #[serde(rename = "reaction")]
        reaction: StatusReaction,
    },
    #[serde(rename = "remove_reaction")]
    RemoveReaction {
        #[serde(rename = "message")]
        message: Ts,
        #[serde(rename = "reaction")]
        reaction: StatusReaction,
    },
    #[serde(rename = "status")]
    Status(SessionStatus),
}

impl Write {
    /// The post that the write is about, if it is about one.
    pub fn post(&self) -> Option<PostId> {
        match self {
            Self::Show { post, .. } | Self::Remove(post) | Self::Upload { post, .. } => Some(*post),
            Self::AddReaction { .. } | Self::RemoveReaction { .. } | Self::Status(_) => None,
        }
    }

    /// The file in the spool that the write carries, if any.
    pub fn spooled(&self) -> Option<&SpooledFile> {
        match self {
            Self::Upload { file: OutgoingFile { content: FileContent::Spooled(spooled), .. }, .. }
            | Self::Show { notice: Notice::Diff(DiffOutcome::Patch { patch: spooled, .. }), .. }
            | Self::Show { notice: Notice::LongAnswer { text: spooled, .. }, .. } => Some(spooled),
            _ => None,
        }
    }

    /// Names the thing that the write is about, within its thread.
    ///
    /// The name is stored, and `turnwatch status` prints it.
    pub fn subject(&self) -> String {
        match self {
            Self::Show { post, .. } | Self::Remove(post) | Self::Upload { post, .. } => format!("post {post}"),
            Self::AddReaction { message, reaction } | Self::RemoveReaction { message, reaction } => match reaction {
                StatusReaction::Waiting => format!("mark {message} Waiting"),
                StatusReaction::Withdrawn => format!("mark {message} Withdrawn"),
                StatusReaction::StopTaken => format!("mark {message} StopTaken"),
            },
            Self::Status(_) => "status".to_owned(),
        }
    }

    /// The post that a [`Self::subject`] names, if it names one.
    pub fn post_of_subject(subject: &str) -> Option<PostId> {
        subject.strip_prefix("post ")?.parse().ok().map(PostId)
    }
}

/// A file to upload to Slack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutgoingFile {
    #[serde(rename = "name")]
    pub name: String,
    #[serde(rename = "content")]
    pub content: FileContent,
}

/// Where the bytes of an outgoing file are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileContent {
    #[serde(rename = "spooled")]
    Spooled(SpooledFile),
    /// Format 1 kept a file, not yet redacted, in a column of its row.
    #[serde(rename = "in_row")]
    Blob(#[serde(skip)] std::sync::Arc<[u8]>),
}

/// A redacted file that waits on the bot's disk to be sent to Slack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SpooledFile {
    /// What the spool finds it by.
    #[serde(rename = "key")]
    pub key: String,
    #[serde(rename = "bytes")]
    pub bytes: u64,
    /// How many secrets were taken out of it.
    #[serde(rename = "redactions")]
    pub redactions: usize,
}

/// A reaction with which the bot shows where a person's message stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StatusReaction {
    #[serde(rename = "waiting")]
    Waiting,
    #[serde(rename = "withdrawn")]
    Withdrawn,
    /// It is a Stop, and has been saved. Its receipt may be far above it.
    #[serde(rename = "stop_taken")]
    StopTaken,
}

/// What Slack's own display for agents shows of the thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SessionStatus {
    #[serde(rename = "working")]
    Working,
    #[serde(rename = "waiting_for_person")]
    WaitingForPerson,
    #[serde(rename = "idle")]
    Idle,
}

/// One addition or change to a thread's history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HistoryRecord {
    /// The thread has seen a message. A second record for the same message changes nothing.
    Message {
        ts: Ts,
        client_id: Option<String>,
        author: Option<Author>,
        text: String,
        state: MessageState,
    },
    MessageMoved {
        ts: Ts,
        state: MessageState,
    },
    MessageEdited {
        ts: Ts,
        text: String,
    },
    TurnBegan {
        turn: TurnId,
        requester: Actor,
    },
    TurnEnded {
        turn: TurnId,
        outcome: MessageState,
    },
    /// The step is not redacted yet.
    StepFinished {
        turn: TurnId,
        step: FinishedStep,
    },
    CardOpened {
        post: PostId,
        subject: AskSubject,
    },
    CardClosed {
        post: PostId,
        outcome: CardOutcome,
    },
    /// A Stop was accepted. This record is never rewritten.
    StopSaved {
        id: StopId,
        stop: Stop,
        coverage: StopCoverage,
    },
    /// A Stop was carried out.
    StopSettled {
        id: StopId,
        receipt: Receipt,
    },
    /// A Stop was refused since it could not be saved. This record keeps a later copy of it from acting.
    StopRefused(Stop),
    Charged {
        turn: TurnId,
        charge: Charge,
    },
    BudgetWarned(BudgetKey),
    /// A trigger has fired for an alert, or has skipped it.
    AlertSeen {
        alert: Alert,
        skip: Option<SkipCount>,
    },
    /// The thread's first message is this post of the bot's.
    RootPosted(PostId),
    ScheduleMade(Box<Schedule>),
}

/// What a Stop was found to cover, when it was saved.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StopCoverage {
    /// Requests up to this moment are covered.
    #[serde(rename = "cut_off")]
    pub cut_off: Option<Ts>,
    #[serde(rename = "turn")]
    pub turn: Option<TurnId>,
    #[serde(rename = "tasks")]
    pub tasks: Vec<TaskId>,
    /// The requests that were withdrawn on the spot.
    #[serde(rename = "withdrawn")]
    pub withdrawn: Vec<Ts>,
}

/// Where a message stands. The first four states lead to one of the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MessageState {
    #[serde(rename = "queued")]
    Queued,
    #[serde(rename = "sent")]
    Sent,
    #[serde(rename = "received")]
    Received,
    /// The process that it was sent to is gone, and its outcome is not known yet.
    #[serde(rename = "in_doubt")]
    InDoubt,
    #[serde(rename = "answered")]
    Answered,
    /// The agent has concluded that there is nothing to say.
    #[serde(rename = "nothing_to_say")]
    NothingToSay,
    #[serde(rename = "failed")]
    Failed,
    #[serde(rename = "stopped")]
    Stopped,
    /// A Stop or a deletion took it back before the agent had it.
    #[serde(rename = "withdrawn")]
    Withdrawn,
    /// A restart, or the need for its agent slot, cut off the work on it.
    #[serde(rename = "interrupted")]
    Interrupted,
    /// Nobody can tell whether the agent got it.
    #[serde(rename = "unconfirmed")]
    Unconfirmed,
    /// The message came too late to run unasked, so a button offers to run it.
    #[serde(rename = "offered")]
    Offered,
    /// The message was a command, a Stop or the answer to a question.
    #[serde(rename = "handled")]
    Handled,
    /// The message was kept for the agent to read, not to obey.
    #[serde(rename = "context")]
    Context,
    #[serde(rename = "refused")]
    Refused,
}

impl MessageState {
    /// Whether it is a request that has no outcome yet.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Queued | Self::Sent | Self::Received | Self::InDoubt)
    }

    /// The word for it in `turnwatch log` and in the metrics, which never changes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Sent => "sent",
            Self::Received => "received",
            Self::InDoubt => "in_doubt",
            Self::Answered => "answered",
            Self::NothingToSay => "nothing_to_say",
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
