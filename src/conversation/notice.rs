//! What a thread is told, as data. The words are in `slack::wording`.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::agent::{AskSubject, Goal, PauseOutcome, Question, RemainingTasks, Reply, StopReport, Task, Usage};
use super::{AccessLoss, Actor, AgentLocation, FetchRequest, Outage, SpooledFile, TaskRowId, Ts, UserId};

/// What one post shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Notice {
    Placeholder(TurnProgress),
    /// The agent's Markdown. Only the last answer of a turn has a footer.
    Answer {
        text: String,
        footer: Option<Footer>,
    },
    /// An answer that is too large for a commit.
    LongAnswer {
        text: SpooledFile,
        footer: Option<Footer>,
    },
    /// Stands in for a notice that another version stored, and that this one can't read.
    Unreadable,
    /// A post with a button that starts work, until someone has accepted it.
    Offer {
        reason: OfferReason,
        acceptance: Option<Acceptance>,
    },
    /// Takes the place of a placeholder that may not be deleted.
    Finished,
    Stopping,
    Stopped(Receipt),
    /// A message that was sent before a Stop arrived after it, and is withdrawn.
    SentBeforeStop {
        message: Ts,
        stopped_by: Actor,
    },
    /// Only format 1 has this. It stands for either `MessagesNotTaken` or `FilesNotTaken`.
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
    /// A card, which is open until it has an outcome.
    Card {
        card: Card,
        outcome: Option<CardOutcome>,
    },
    Tasks(Vec<TaskRow>),
    /// The thread's goal, or that it has none.
    Goal(Option<Goal>),
    /// Why a goal command failed, in the harness's words.
    GoalRefused(String),
    /// The agent was ended, since only background work had run for this long.
    BackgroundExpired(Duration),
    /// The agent exited between turns, with background work running. This is the cause, if it gave one.
    BackgroundLost(Option<String>),
    /// Background work that an outage has ended.
    TasksCutOff {
        tasks: Vec<Task>,
        outage: Outage,
    },
    /// The agent no longer has the thread's session.
    SessionLost,
    ConfigChanged(ConfigChange),
    Warning(String),
    /// What the agent was not given.
    Omitted(Vec<Omission>),
    /// A terminal agent's screen.
    Screen(String),
    Diff(DiffOutcome),
    /// Why files could not be fetched, one cause on each line.
    NotFetched(String),
    Status(ThreadStatus),
    Help,
    Setting(SettingChange),
}

/// A change of the config that takes from a thread something that it began with.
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

/// What a placeholder shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TurnProgress {
    /// How many whole minutes the turn has run.
    pub minutes: u64,
    pub activity: TurnActivity,
    /// What the agent last said of its work.
    #[serde(default)]
    pub narration: Option<String>,
}

/// What a turn is doing or waiting for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TurnActivity {
    /// The agent is at work, on this step if it has named one.
    Working(Option<String>),
    /// The agent is trying its model again, for this cause.
    Retrying(String),
    /// Nothing has been heard for this long.
    Quiet(Duration),
    WaitingForPerson,
    WaitingForSlot,
    Recovering,
    Stopping,
}

/// The figures under a turn's answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Footer {
    /// How long the turn took. That is unknown if it ended while the bot was down.
    pub took: Option<Duration>,
    pub usage: Usage,
}

/// Why the thread is offered a button that starts work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OfferReason {
    Failure(TurnFailure),
    /// A restart interrupted the work.
    Restart {
        /// The agent may never have got the message.
        unconfirmed: bool,
    },
    /// The agent may or may not have got this message.
    Unconfirmed(Ts),
    /// The message reached the bot `age` after it was sent.
    Late {
        message: Ts,
        age: Duration,
    },
    /// The agent asked something without waiting for the answer.
    Question(Question),
}

/// Why a turn ended without an answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TurnFailure {
    /// An error, in the harness's words.
    Error(String),
    /// The session no longer fits the model's context, in the harness's words.
    Overflow(String),
    /// The run ended with no message and no error.
    Empty,
    /// Something other than a Stop interrupted the run.
    Interrupted,
    /// The agent gave up its turn when one of its asks was denied.
    Denied,
    /// The agent never got past this stage.
    Hung(AgentStage),
    /// The agent did nothing but retry for as long as `limit` allows.
    OnlyRetried { limit: Duration, cause: String },
    /// The agent exited and gave no cause.
    AgentExited,
    /// The agent dropped the prompt each time that it was sent.
    PromptDropped { times: u8 },
    /// The message was only files, and none of them could be fetched.
    NothingToPassOn(Vec<Omission>),
    /// Slack would not say whether the requester still has access.
    AccessUnknown,
    /// The bot ran into a bug of its own.
    Panic,
}

/// What an agent has to get past before a run begins.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AgentStage {
    Starting,
    ReceivingPrompt,
    ContinuingGoal,
    /// A stage of its start, in the harness's words.
    Reported(String),
}

/// A person's acceptance of an offer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Acceptance {
    pub by: UserId,
    /// The option that they chose, if the offer was a question.
    pub option: Option<String>,
    /// Whether the request that it made was withdrawn before the agent had it.
    #[serde(default)]
    pub withdrawn: bool,
}

/// What a Stop came to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    pub cause: StopCause,
    /// How long the turn had run, if there was one.
    pub after: Option<Duration>,
    /// Whether the turn reached its answer before the Stop reached the agent.
    pub finished_first: bool,
    /// The task, if the Stop was aimed at one row of the task list.
    pub task: Option<Task>,
    /// How many requests were withdrawn.
    pub withdrawn: usize,
    pub report: StopReport,
    /// How pausing the goal went.
    pub pause: Option<PauseOutcome>,
    /// Whether the agent failed to confirm the Stop.
    pub unconfirmed: bool,
    pub remedy: Option<StopRemedy>,
}

impl Receipt {
    /// The receipt of a Stop that has done nothing yet.
    pub fn new(cause: StopCause) -> Self {
        Self {
            cause,
            after: None,
            finished_first: false,
            task: None,
            withdrawn: 0,
            report: StopReport::default(),
            pause: None,
            unconfirmed: false,
            remedy: None,
        }
    }

    /// Whether the thread is told of the Stop. A thread whose first message was deleted is not.
    pub fn is_announced(&self) -> bool {
        self.cause != StopCause::ThreadDeleted
    }

    /// Whether there is anything to tell besides what became of the turn.
    pub fn has_more(&self) -> bool {
        self.withdrawn > 0
            || self.report.commands + self.report.helpers > 0
            || self.report.remains != RemainingTasks::Nothing
            || self.unconfirmed
            || !matches!(self.pause, None | Some(PauseOutcome::NoActiveGoal | PauseOutcome::Unsupported))
    }
}

/// Why work was stopped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopCause {
    OrderedBy(Actor),
    AccessLost(AccessLoss),
    /// The thread's first message was deleted.
    ThreadDeleted,
}

/// What was done when asking the agent to stop was not enough.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopRemedy {
    /// The agent's process was ended.
    AgentEnded,
    /// Why it is not certain that the agent's process has ended.
    AgentUnreachable(String),
    /// The bot went down, which ended the agent.
    Restart,
}

/// An ask, as the thread sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    /// Whose work the ask came of. A person is notified.
    pub requester: Actor,
    /// The helper that asks, if it is not the main agent.
    pub helper: Option<String>,
    /// The agent's own explanation.
    pub reason: Option<String>,
    pub subject: AskSubject,
    /// The files that the action changes, if that is all that it does.
    #[serde(default)]
    pub files: Vec<PathBuf>,
    /// The answers to its questions so far.
    pub answers: Vec<String>,
}

/// Why a card is closed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CardOutcome {
    Chosen {
        by: UserId,
        reply: Reply,
    },
    /// Nobody answered for this long.
    Expired(Duration),
    Stopped,
    TurnEnded,
    Restart,
    /// The agent no longer asks.
    Dropped,
}

/// One row of the task list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskRow {
    pub id: TaskRowId,
    pub task: Task,
    /// Whether a Stop is ending the task.
    pub stopping: bool,
}

/// What `!diff` found.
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

/// What `!status` shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadStatus {
    pub turn: Option<TurnStatus>,
    /// How many requests wait.
    pub waiting: usize,
    pub draining: bool,
    /// How many tasks run.
    pub tasks: usize,
    pub goal: Option<Goal>,
    pub agent: String,
    pub agent_running: bool,
    pub model: Option<String>,
    pub muted: bool,
}

/// What `!status` shows of the running turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TurnStatus {
    pub age: Duration,
    pub activity: TurnActivity,
}

/// What a command has changed about the thread.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SettingChange {
    NewSession,
    Agent(String),
    /// The new model, or nothing for the agent's own choice.
    Model(Option<String>),
    Muted(bool),
}

/// What only one person is told, in reply to something that they did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hint {
    NotAllowed,
    NotAnApprover,
    NothingToStop,
    AlreadyStopped,
    CardClosed,
    OfferGone,
    UnknownCommand(String),
    /// The command needs this argument, and had none that will do.
    Usage(CommandArgument),
    /// The thread's agent lacks this feature.
    Unable(Feature),
    /// The command must wait until nothing runs.
    Busy,
    NothingToRetry,
    /// A command ran, and the words or files beside it were of no use to it.
    RestNotPassedOn,
    NoScreen,
    /// The agent in use, and those to choose from.
    Agents {
        current: String,
        choices: Vec<String>,
    },
    /// The request is saved, and runs after the restart.
    Draining,
}

/// An argument that a command can't do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommandArgument {
    QueueText,
    GetPath,
    ModelName,
}

/// Something that not every agent can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    Goals,
    Screen,
    Models,
}
