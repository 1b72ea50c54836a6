//! What a thread is told, as data. The words are in `slack::wording`.

mod card;
mod private;
mod receipt;
mod repo;
mod unattended;

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::card::*;
pub use self::private::*;
pub use self::receipt::*;
pub use self::repo::*;
pub use self::unattended::*;
use super::agent::{ChecklistItem, FinishedStep, Goal, Question, Skill, Task};
use super::alerts::SkipReason;
use super::spending::BudgetStanding;
use super::{Actor, AgentLocation, FetchRequest, Outage, RuleName, SpooledFile, TaskRowId, Time, Ts, UserId};

/// What one post shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Notice {
    #[serde(rename = "placeholder")]
    Placeholder(TurnProgress),
    /// The agent's Markdown. Only the last answer of a turn has a footer.
    #[serde(rename = "answer")]
    Answer {
        #[serde(rename = "text")]
        text: String,
        #[serde(rename = "footer")]
        footer: Option<Footer>,
    },
    /// An answer that is too large for a commit.
    #[serde(rename = "long_answer")]
    LongAnswer {
        #[serde(rename = "text")]
        text: SpooledFile,
        #[serde(rename = "footer")]
        footer: Option<Footer>,
    },
    /// Stands in for a notice that another version stored, and that this one can't read.
    #[serde(rename = "unreadable")]
    Unreadable,
    /// A post with a button that starts work, until someone has accepted it.
    #[serde(rename = "offer")]
    Offer {
        #[serde(rename = "reason")]
        reason: OfferReason,
        #[serde(rename = "acceptance")]
        acceptance: Option<Acceptance>,
    },
    /// Takes the place of a placeholder that may not be deleted.
    #[serde(rename = "finished")]
    Finished,
    #[serde(rename = "stopping")]
    Stopping,
    #[serde(rename = "stopped")]
    Stopped(Receipt),
    /// A message that was sent before a Stop arrived after it, and is withdrawn.
    #[serde(rename = "sent_before_stop")]
    SentBeforeStop {
        #[serde(rename = "message")]
        message: Ts,
        #[serde(rename = "stopped_by")]
        stopped_by: Actor,
    },
    /// Only format 1 has this. It stands for either `MessagesNotTaken` or `FilesNotTaken`.
    #[serde(rename = "queue_full")]
    QueueFull(usize),
    /// `count` messages, from `first` to `last`, found the queue full.
    #[serde(rename = "messages_not_taken")]
    MessagesNotTaken {
        #[serde(rename = "limit")]
        limit: usize,
        #[serde(rename = "count")]
        count: usize,
        #[serde(rename = "first")]
        first: Ts,
        #[serde(rename = "last")]
        last: Ts,
    },
    /// These files, and `more` others, were asked for while `limit` were on their way.
    #[serde(rename = "files_not_taken")]
    FilesNotTaken {
        #[serde(rename = "limit")]
        limit: usize,
        #[serde(rename = "named")]
        named: Vec<FetchRequest>,
        #[serde(rename = "more")]
        more: usize,
    },
    /// A card, which is open until it has an outcome.
    #[serde(rename = "card")]
    Card {
        #[serde(rename = "card")]
        card: Card,
        #[serde(rename = "outcome")]
        outcome: Option<CardOutcome>,
    },
    /// Several cards of one turn that people have answered, oldest first.
    #[serde(rename = "answered_cards")]
    AnsweredCards(Vec<AnsweredCard>),
    /// This person has allowed whatever the running turn asks to do.
    #[serde(rename = "turn_allowed")]
    TurnAllowed(UserId),
    #[serde(rename = "log")]
    Log(StepLog),
    #[serde(rename = "compacted")]
    Compacted,
    /// The agent's first skills, and how many more it has.
    #[serde(rename = "skills")]
    Skills {
        #[serde(rename = "skills")]
        skills: Vec<Skill>,
        #[serde(rename = "more")]
        more: usize,
    },
    /// What the agent lists for a setting, in answer to a name that is not among them, or to none.
    #[serde(rename = "choices")]
    Choices {
        #[serde(rename = "setting")]
        setting: ListedSetting,
        #[serde(rename = "refused")]
        refused: Option<String>,
        #[serde(rename = "choices")]
        choices: Vec<String>,
    },
    #[serde(rename = "tasks")]
    Tasks(Vec<TaskRow>),
    /// The thread's goal, or that it has none.
    #[serde(rename = "goal")]
    Goal(Option<Goal>),
    /// Why a goal command failed, in the harness's words.
    #[serde(rename = "goal_refused")]
    GoalRefused(String),
    /// The agent was ended, since only background work had run for this long.
    #[serde(rename = "background_expired")]
    BackgroundExpired(Duration),
    /// The agent exited between turns, with background work running. This is the cause, if it gave one.
    #[serde(rename = "background_lost")]
    BackgroundLost(Option<String>),
    /// Why the end of the agent's process could not be confirmed. The bot goes on trying.
    #[serde(rename = "end_unconfirmed")]
    EndUnconfirmed(String),
    /// That end has now been confirmed.
    #[serde(rename = "end_confirmed")]
    EndConfirmed,
    /// The agent no longer has the thread's session.
    #[serde(rename = "session_lost")]
    SessionLost,
    #[serde(rename = "config_changed")]
    ConfigChanged(ConfigChange),
    #[serde(rename = "warning")]
    Warning(String),
    /// What the agent was not given.
    #[serde(rename = "omitted")]
    Omitted(Vec<Omission>),
    /// A terminal agent's screen.
    #[serde(rename = "screen")]
    Screen(String),
    #[serde(rename = "diff")]
    Diff(DiffOutcome),
    /// Why files could not be fetched, one cause on each line.
    #[serde(rename = "not_fetched")]
    NotFetched(String),
    #[serde(rename = "status")]
    Status(ThreadStatus),
    /// Only format 1 has this. It stands for `Commands`.
    #[serde(rename = "help")]
    Help,
    /// The commands of a thread whose agent has these features.
    #[serde(rename = "commands")]
    Commands(Vec<Feature>),
    #[serde(rename = "setting")]
    Setting(SettingChange),
    #[serde(rename = "repo")]
    Repo(RepoNotice),
    #[serde(rename = "usage")]
    Usage(Box<UsageSummary>),
    #[serde(rename = "budget_warning")]
    BudgetWarning(BudgetStanding),
    #[serde(rename = "alerts_skipped")]
    AlertsSkipped {
        #[serde(rename = "trigger")]
        trigger: RuleName,
        #[serde(rename = "reason")]
        reason: SkipReason,
        #[serde(rename = "count")]
        count: u32,
    },
    /// The agent has found nothing to say, in a thread where silence would look like a failure.
    #[serde(rename = "nothing_to_say")]
    NothingToSay,
    /// The schedule that opened this thread was due again, and has skipped that.
    #[serde(rename = "overlap")]
    Overlap,
    /// The card of a proposal, with its first runs.
    #[serde(rename = "proposal")]
    Proposal {
        #[serde(rename = "proposal")]
        proposal: Proposal,
        #[serde(rename = "runs")]
        runs: Vec<Time>,
    },
    /// The one-offs that wait in the thread.
    #[serde(rename = "one_offs")]
    OneOffs(Vec<Proposal>),
    #[serde(rename = "schedules")]
    Schedules(ScheduleList),
}

/// A setting whose values the agent lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ListedSetting {
    #[serde(rename = "model")]
    Model,
    #[serde(rename = "effort")]
    Effort,
}

/// What `!log` shows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepLog {
    /// The turn's latest steps, oldest first.
    #[serde(rename = "steps")]
    pub steps: Vec<FinishedStep>,
    /// How many came before them, and are no longer stored.
    #[serde(rename = "earlier")]
    pub earlier: u32,
}

/// A change of the config that takes from a thread something that it began with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConfigChange {
    #[serde(rename = "agent_renamed")]
    AgentRenamed {
        #[serde(rename = "old")]
        old: String,
        #[serde(rename = "new")]
        new: String,
    },
    #[serde(rename = "agent_removed")]
    AgentRemoved {
        #[serde(rename = "old")]
        old: String,
        #[serde(rename = "new")]
        new: String,
    },
    #[serde(rename = "folder_removed")]
    FolderRemoved {
        #[serde(rename = "old")]
        old: PathBuf,
    },
    #[serde(rename = "relocated")]
    Relocated {
        #[serde(rename = "old")]
        old: AgentLocation,
        #[serde(rename = "new")]
        new: AgentLocation,
    },
}

/// Something that people sent and that could not be passed on to the agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Omission {
    #[serde(rename = "files")]
    Files {
        #[serde(rename = "names")]
        names: Vec<String>,
        #[serde(rename = "cause")]
        cause: String,
    },
    /// Clips of which Slack has no transcript, or only the beginning of one.
    #[serde(rename = "transcripts")]
    Transcripts {
        #[serde(rename = "names")]
        names: Vec<String>,
    },
    /// The earlier messages could not be read, or not all of them.
    #[serde(rename = "earlier_messages")]
    EarlierMessages {
        #[serde(rename = "cause")]
        cause: String,
    },
    /// A thread that the message links to was not read.
    #[serde(rename = "linked_thread")]
    LinkedThread {
        #[serde(rename = "cause")]
        cause: String,
    },
    /// A thread that the message links to was too long, and lost its middle.
    #[serde(rename = "linked_gap")]
    LinkedGap,
    /// The context was too long, and lost its middle.
    #[serde(rename = "gap")]
    Gap,
    /// This many messages were too long, and lost their ends.
    #[serde(rename = "ends")]
    Ends {
        #[serde(rename = "messages")]
        messages: usize,
    },
    /// The agent reads no prose, so it gets nothing but the typed words.
    #[serde(rename = "quotes")]
    Quotes,
    /// A goal is words alone, so its context, files and quotes were kept back.
    #[serde(rename = "beside_goal")]
    BesideGoal,
    /// A file or preview of this message came after the agent had the message.
    #[serde(rename = "came_late")]
    CameLate(Ts),
}

/// What a placeholder shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TurnProgress {
    /// How many whole minutes the turn has run.
    #[serde(rename = "minutes")]
    pub minutes: u64,
    #[serde(rename = "activity")]
    pub activity: TurnActivity,
    /// What the agent last said of its work.
    #[serde(rename = "narration", default)]
    pub narration: Option<String>,
    #[serde(rename = "checklist", default)]
    pub checklist: Option<ShownChecklist>,
}

/// As much of the agent's checklist as a placeholder has room for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShownChecklist {
    /// How many of all its items are done.
    #[serde(rename = "done")]
    pub done: usize,
    #[serde(rename = "total")]
    pub total: usize,
    /// How many items come before those that are shown.
    #[serde(rename = "skipped")]
    pub skipped: usize,
    #[serde(rename = "items")]
    pub items: Vec<ChecklistItem>,
}

/// What a turn is doing or waiting for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TurnActivity {
    /// The agent is at work, on this step if it has named one.
    #[serde(rename = "working")]
    Working(Option<String>),
    /// The agent is trying its model again, for this cause.
    #[serde(rename = "retrying")]
    Retrying(String),
    /// Nothing has been heard for this long.
    #[serde(rename = "quiet")]
    Quiet(Duration),
    #[serde(rename = "waiting_for_person")]
    WaitingForPerson,
    #[serde(rename = "waiting_for_slot")]
    WaitingForSlot,
    /// This keeps the agent's place from starting.
    #[serde(rename = "waiting_for_place")]
    WaitingForPlace(String),
    /// The agent's host can't be reached, for this cause.
    #[serde(rename = "out_of_contact")]
    OutOfContact(String),
    #[serde(rename = "recovering")]
    Recovering,
    #[serde(rename = "stopping")]
    Stopping,
}

/// The figures under a turn's answer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Footer {
    /// How long the turn took. That is unknown if it ended while the bot was down.
    #[serde(rename = "took")]
    pub took: Option<Duration>,
    #[serde(rename = "usage")]
    pub usage: Usage,
    #[serde(rename = "steps", default)]
    pub steps: StepCounts,
}

/// What a run has used, as far as that is known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    #[serde(rename = "model")]
    pub model: Option<String>,
    #[serde(rename = "tokens")]
    pub tokens: Option<u64>,
    /// The cost, in millionths of a US dollar.
    #[serde(rename = "cost")]
    pub cost: Option<u64>,
}

/// How many commands a run has run, and how many files it has edited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepCounts {
    #[serde(rename = "commands")]
    pub commands: u32,
    #[serde(rename = "files")]
    pub files: u32,
    /// Whether the count of files has reached its limit.
    #[serde(rename = "has_more_files")]
    pub has_more_files: bool,
}

/// Why the thread is offered a button that starts work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OfferReason {
    #[serde(rename = "failure")]
    Failure(TurnFailure),
    /// A restart interrupted the work.
    #[serde(rename = "restart")]
    Restart {
        /// The agent may never have got the message.
        #[serde(rename = "unconfirmed")]
        unconfirmed: bool,
    },
    /// An outage has ended this background work.
    #[serde(rename = "tasks_cut_off")]
    TasksCutOff {
        #[serde(rename = "tasks")]
        tasks: Vec<Task>,
        #[serde(rename = "outage")]
        outage: Outage,
    },
    /// The agent may or may not have got this message.
    #[serde(rename = "unconfirmed")]
    Unconfirmed(Ts),
    /// The message reached the bot `age` after it was sent.
    #[serde(rename = "late")]
    Late {
        #[serde(rename = "message")]
        message: Ts,
        #[serde(rename = "age")]
        age: Duration,
    },
    /// The agent asked something without waiting for the answer.
    #[serde(rename = "question")]
    Question(Question),
    /// The agent has ended its turn with a plan. This is the card for it, with no ask behind it.
    #[serde(rename = "plan")]
    Plan(Box<Card>),
    /// The turn had waited this long for a person, and another thread needed its agent slot.
    #[serde(rename = "slot_given_up")]
    SlotGivenUp(Duration),
    /// The request did not run, since this budget is spent.
    #[serde(rename = "over_budget")]
    OverBudget(Box<BudgetStanding>),
    /// A one-off could not begin until this long after its time.
    #[serde(rename = "missed_one_off")]
    MissedOneOff(Duration),
}

/// Why a turn ended without an answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TurnFailure {
    /// An error, in the harness's words.
    #[serde(rename = "error")]
    Error(String),
    /// The session no longer fits the model's context, in the harness's words.
    #[serde(rename = "overflow")]
    Overflow(String),
    /// The run ended with no message and no error.
    #[serde(rename = "empty")]
    Empty,
    /// Something other than a Stop interrupted the run.
    #[serde(rename = "interrupted")]
    Interrupted,
    /// The agent gave up its turn when one of its asks was denied.
    #[serde(rename = "denied")]
    Denied,
    /// The agent never got past this stage.
    #[serde(rename = "hung")]
    Hung(AgentStage),
    /// The agent did nothing but retry for as long as `limit` allows.
    #[serde(rename = "only_retried")]
    OnlyRetried {
        #[serde(rename = "limit")]
        limit: Duration,
        #[serde(rename = "cause")]
        cause: String,
    },
    /// The agent exited and gave no cause.
    #[serde(rename = "agent_exited")]
    AgentExited,
    /// The agent dropped the prompt each time that it was sent.
    #[serde(rename = "prompt_dropped")]
    PromptDropped {
        #[serde(rename = "times")]
        times: u8,
    },
    /// The message was only files, and none of them could be fetched.
    #[serde(rename = "nothing_to_pass_on")]
    NothingToPassOn(Vec<Omission>),
    /// Slack would not say whether the requester still has access.
    #[serde(rename = "access_unknown")]
    AccessUnknown,
    /// The bot ran into a bug of its own.
    #[serde(rename = "panic")]
    Panic,
}

/// What an agent has to get past before a run begins.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AgentStage {
    #[serde(rename = "starting")]
    Starting,
    #[serde(rename = "receiving_prompt")]
    ReceivingPrompt,
    #[serde(rename = "continuing_goal")]
    ContinuingGoal,
    /// A stage of its start, in the harness's words.
    #[serde(rename = "reported")]
    Reported(String),
}

/// The acceptance of an offer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Acceptance {
    /// Who accepted it, unless the bot did so itself.
    #[serde(rename = "by")]
    pub by: Option<UserId>,
    /// The option that they chose, if the offer was a question.
    #[serde(rename = "option")]
    pub option: Option<String>,
    /// Whether the request that it made was withdrawn before the agent had it.
    #[serde(rename = "withdrawn", default)]
    pub withdrawn: bool,
}

/// One row of the task list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskRow {
    #[serde(rename = "id")]
    pub id: TaskRowId,
    #[serde(rename = "task")]
    pub task: Task,
    /// Whether a Stop is ending the task.
    #[serde(rename = "stopping")]
    pub stopping: bool,
}

/// What `!diff` found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DiffOutcome {
    #[serde(rename = "no_repository")]
    NoRepository,
    #[serde(rename = "unchanged")]
    Unchanged,
    #[serde(rename = "patch")]
    Patch {
        #[serde(rename = "summary")]
        summary: String,
        #[serde(rename = "patch")]
        patch: SpooledFile,
    },
    /// The patch is over the size limit, or, in format 1, it is here.
    #[serde(rename = "changed")]
    Changed {
        #[serde(rename = "summary")]
        summary: String,
        #[serde(rename = "patch")]
        patch: Option<String>,
    },
}

/// What `!status` shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadStatus {
    #[serde(rename = "turn")]
    pub turn: Option<RunningTurnStatus>,
    /// How many requests wait.
    #[serde(rename = "waiting")]
    pub waiting: usize,
    #[serde(rename = "draining")]
    pub draining: bool,
    /// How many tasks run.
    #[serde(rename = "tasks")]
    pub tasks: usize,
    #[serde(rename = "goal")]
    pub goal: Option<Goal>,
    #[serde(rename = "agent")]
    pub agent: String,
    #[serde(rename = "agent_running")]
    pub agent_running: bool,
    #[serde(rename = "model")]
    pub model: Option<String>,
    #[serde(rename = "effort", default)]
    pub effort: Option<String>,
    #[serde(rename = "planning", default)]
    pub planning: bool,
    #[serde(rename = "muted")]
    pub muted: bool,
    #[serde(rename = "repo", default)]
    pub repo: Option<Box<RepoStatus>>,
}

/// What `!status` shows of the running turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunningTurnStatus {
    #[serde(rename = "age")]
    pub age: Duration,
    #[serde(rename = "activity")]
    pub activity: TurnActivity,
}

/// What a command has changed about the thread.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SettingChange {
    #[serde(rename = "new_session")]
    NewSession,
    #[serde(rename = "agent")]
    Agent(String),
    /// The new model, or nothing for the agent's own choice.
    #[serde(rename = "model")]
    Model(Option<String>),
    #[serde(rename = "effort")]
    Effort(Option<String>),
    /// The agent no longer has to plan first.
    #[serde(rename = "planning_off")]
    PlanningOff,
    #[serde(rename = "muted")]
    Muted(bool),
}

/// Something that not every agent can do, or that not every channel is set up for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Feature {
    #[serde(rename = "goals")]
    Goals,
    #[serde(rename = "screen")]
    Screen,
    #[serde(rename = "models")]
    Models,
    #[serde(rename = "effort")]
    Effort,
    #[serde(rename = "skills")]
    Skills,
    #[serde(rename = "compact")]
    Compact,
    #[serde(rename = "plans")]
    Plans,
    #[serde(rename = "steps")]
    Steps,
    #[serde(rename = "repos")]
    Repos,
    #[serde(rename = "pull_requests")]
    PullRequests,
}
