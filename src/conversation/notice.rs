//! What a thread is told, as data. The words are in `slack::wording`.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::agent::{AskSubject, Goal, PauseOutcome, Question, RemainingTasks, Reply, StopReport, Task, Usage};
use super::{AccessLoss, AgentLocation, FetchRequest, Serial, SpooledFile, Ts, UserId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Notice {
    Placeholder(TurnProgress),
    /// The agent's Markdown. Only the last word of a turn has a footer.
    Answer(String, Option<Footer>),
    /// An answer that is too large for a commit.
    LongAnswer {
        text: SpooledFile,
        footer: Option<Footer>,
    },
    /// Stands in for a notice that another version stored, and that this one can't read.
    Unreadable,
    /// Something with a button that starts work, until someone has pressed it.
    Offer(OfferReason, Option<Acceptance>),
    /// For a placeholder that may not be deleted.
    Finished,
    Stopping,
    Stopped(Receipt),
    /// A message from before this person's Stop came after it.
    Overtaken(Ts, Option<UserId>),
    /// Only format 1 has it: `MessagesNotTaken` and `FilesNotTaken` have taken its place.
    QueueFull(usize),
    /// `count` messages, from `first` to `last`, found the queue full.
    MessagesNotTaken {
        limit: usize,
        count: usize,
        first: Ts,
        last: Ts,
    },
    /// These files, and `more` others, were asked for while `limit` were on their way.
    FilesNotTaken {
        limit: usize,
        named: Vec<FetchRequest>,
        more: usize,
    },
    Card(Card, Option<CardOutcome>),
    Tasks(Vec<TaskRow>),
    Goal(Option<Goal>),
    GoalRefused(String),
    BackgroundExpired(Duration),
    /// The agent exited between turns, with background work running.
    BackgroundLost(String),
    /// Background work that ended with the bot's process, or else with a fault of the bot's own.
    TasksCutOff {
        tasks: Vec<Task>,
        by_restart: bool,
    },
    SessionLost,
    ConfigChanged(ConfigChange),
    Warning(String),
    /// What the agent was not given.
    Omitted(Vec<Omission>),
    Screen(String),
    Diff(DiffOutcome),
    NotFetched(String),
    Status(ThreadStatus),
    Help,
    Setting(SettingChange),
}

/// What a thread can't keep of what it began with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConfigChange {
    AgentRenamed { old: String, new: String },
    AgentRemoved { old: String, new: String },
    FolderRemoved { old: PathBuf },
    Relocated { old: AgentLocation, new: AgentLocation },
}

/// Something that people sent and that could not be passed on to the agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Omission {
    Files {
        names: Vec<String>,
        cause: String,
    },
    /// Clips of which Slack has no transcript, or only the beginning of one.
    Transcripts {
        names: Vec<String>,
    },
    /// The earlier messages could not be read, or not all of them.
    EarlierMessages {
        cause: String,
    },
    /// The context was too long, and lost its middle.
    Gap,
    /// This many messages were too long, and lost their ends.
    Ends {
        messages: usize,
    },
    /// The agent reads no prose, so it gets nothing but the typed words.
    Quotes,
    /// A goal is words alone, so its context, files and quotes were kept back.
    BesideGoal,
    /// A file or preview of this message came after the agent had the message.
    CameLate(Ts),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TurnProgress {
    pub minutes: u64,
    pub doing: TurnActivity,
    /// What the agent last said of its work.
    #[serde(default)]
    pub narration: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TurnActivity {
    /// With the current step.
    Working(Option<String>),
    Retrying(String),
    /// Nothing has been heard for this long.
    Quiet(Duration),
    WaitingForPerson,
    WaitingForSlot,
    Recovering,
    Stopping,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Footer {
    /// Unknown for a turn that ended while the bot was down.
    pub took: Option<Duration>,
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OfferReason {
    Failure(TurnFailure),
    Restart {
        /// The agent may never have got the message.
        unconfirmed: bool,
    },
    Unconfirmed(Ts),
    /// The message reached the bot this long after it was sent.
    Late(Ts, Duration),
    Question(Question),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TurnFailure {
    /// In the harness's words.
    Error(String),
    /// The session no longer fits the model's context, in the harness's words.
    Overflow(String),
    Empty,
    /// By something other than a Stop.
    Interrupted,
    /// The agent gave up its turn when a request of its own was denied.
    Denied,
    /// The agent was never seen to start on it. This is the stage that hung.
    Hung(String),
    OnlyRetried(Duration, String),
    /// The message was only files, and none of them could be fetched.
    NothingToPassOn(Vec<Omission>),
    /// Slack would not say whether whoever asked for it still has access.
    AccessUnknown,
    Panic,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Acceptance {
    pub by: UserId,
    pub option: Option<String>,
    /// What the button asked for was withdrawn before the agent had it.
    #[serde(default)]
    pub withdrawn: bool,
}

/// What a Stop came to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    pub by: Option<UserId>,
    /// Why the bot stopped the work by itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub access_lost: Option<AccessLoss>,
    /// How long the turn had run, if there was one.
    pub after: Option<Duration>,
    /// The turn reached its answer before the Stop reached it.
    pub finished_first: bool,
    /// The row that it was aimed at.
    pub task: Option<Task>,
    pub withdrawn: usize,
    pub sweep: StopReport,
    pub pause: Option<PauseOutcome>,
    pub unconfirmed: bool,
    pub remedy: Option<StopRemedy>,
}

impl Receipt {
    /// Whether the thread is told of the Stop. One whose first message was deleted is not.
    pub fn is_announced(&self) -> bool {
        self.by.is_some() || self.access_lost.is_some()
    }

    /// Whether there is anything to tell besides what became of the turn.
    pub fn has_more(&self) -> bool {
        self.withdrawn > 0
            || self.sweep.commands + self.sweep.helpers > 0
            || self.sweep.remains != RemainingTasks::Nothing
            || self.unconfirmed
            || !matches!(self.pause, None | Some(PauseOutcome::NoActiveGoal | PauseOutcome::Unsupported))
    }
}

/// What was done when asking the agent was not enough.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopRemedy {
    AgentEnded,
    /// Why it is not certain that the agent has ended.
    AgentUnreachable(String),
    Restart,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    /// Who is notified.
    pub asker: UserId,
    pub helper: Option<String>,
    pub reason: Option<String>,
    pub subject: AskSubject,
    #[serde(default)]
    pub files: Vec<PathBuf>,
    /// To the questions so far.
    pub answers: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CardOutcome {
    Chosen(UserId, Reply),
    Expired(Duration),
    Stopped,
    TurnEnded,
    Restart,
    /// The agent no longer asks.
    Dropped,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskRow {
    pub id: Serial,
    pub task: Task,
    pub stopping: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DiffOutcome {
    NoRepository,
    Unchanged,
    Patch {
        summary: String,
        patch: SpooledFile,
    },
    /// The patch is over the size limit, or, in format 1, it is here.
    Changed {
        summary: String,
        patch: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadStatus {
    pub turn: Option<(Duration, TurnActivity)>,
    pub waiting: usize,
    pub draining: bool,
    pub tasks: usize,
    pub goal: Option<Goal>,
    pub agent: String,
    pub agent_running: bool,
    pub model: Option<String>,
    pub muted: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SettingChange {
    NewSession,
    Agent(String),
    Model(Option<String>),
    Muted(bool),
}

/// Said to one person only.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hint {
    NotAllowed,
    NotAnApprover,
    NothingToStop,
    AlreadyStopped,
    CardClosed,
    OfferGone,
    UnknownCommand(String),
    /// The command needs more than its name.
    Usage(&'static str),
    Unable(Feature),
    /// The command must wait until nothing runs.
    Busy,
    NothingToRetry,
    /// A command ran, and the words or files beside it were of no use to it.
    RestNotPassedOn,
    NoScreen,
    /// The agent in use, and those to choose from.
    Agents(String, Vec<String>),
    Draining,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    Goals,
    Screen,
    Models,
}
