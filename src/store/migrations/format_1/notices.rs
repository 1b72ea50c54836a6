//! The rows of the outbox and of history, as format 1 stored them. A [`Value`] is the same in both formats.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A row of the outbox.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
pub enum V1Write {
    Show {
        post: u32,
        notice: V1Notice,
    },
    Remove(u32),
    Upload {
        post: u32,
        file: V1File,
    },
    #[serde(rename(deserialize = "Mark"))]
    AddReaction {
        message: i64,
        reaction: V1Reaction,
    },
    #[serde(rename(deserialize = "Unmark"))]
    RemoveReaction {
        message: i64,
        reaction: V1Reaction,
    },
    Status(V1SessionStatus),
}

/// A file to upload. Its bytes stay in the row's `file` column.
#[derive(Clone, Deserialize, Serialize)]
#[serde(into = "Value")]
pub struct V1File {
    name: String,
}

impl From<V1File> for Value {
    fn from(file: V1File) -> Self {
        json!({"name": file.name, "content": "in_row"})
    }
}

/// A reaction of the bot.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
pub enum V1Reaction {
    Waiting,
    Withdrawn,
}

/// What Slack shows of an agent's thread.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
pub enum V1SessionStatus {
    Working,
    WaitingForPerson,
    Idle,
}

/// What a post shows.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
pub enum V1Notice {
    Placeholder(V1Progress),
    Answer {
        text: String,
        footer: Value,
    },
    Offer {
        reason: V1OfferReason,
        acceptance: Value,
    },
    Finished,
    Stopping,
    Stopped(V1Receipt),
    #[serde(rename(deserialize = "Overtaken"))]
    SentBeforeStop {
        message: i64,
        stopped_by: V1Actor,
    },
    QueueFull(u64),
    Card {
        card: V1Card,
        outcome: Option<V1CardOutcome>,
    },
    Tasks(Vec<V1TaskRow>),
    Goal(Option<V1Goal>),
    GoalRefused(String),
    BackgroundExpired(Value),
    BackgroundLost(String),
    SessionLost,
    Warning(String),
    Screen(String),
    Diff(V1Diff),
    NotFetched(String),
    Status(V1Status),
    Help,
    Setting(V1Setting),
}

/// Who caused something. Format 1 has a user's id, or null.
#[derive(Deserialize, Serialize)]
#[serde(from = "Option<String>", rename_all = "snake_case")]
pub enum V1Actor {
    Person(String),
    System,
}

impl From<Option<String>> for V1Actor {
    fn from(user: Option<String>) -> Self {
        user.map_or(Self::System, Self::Person)
    }
}

/// What a placeholder shows.
#[derive(Deserialize, Serialize)]
pub struct V1Progress {
    minutes: u64,
    #[serde(rename(deserialize = "doing"))]
    activity: V1Activity,
}

/// What a turn is doing.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
pub enum V1Activity {
    Working(Option<String>),
    Retrying(String),
    Quiet(Value),
    WaitingForPerson,
    WaitingForSlot,
    Recovering,
    Stopping,
}

/// Why a post offers a button.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
pub enum V1OfferReason {
    Failure(V1Failure),
    Restart { unconfirmed: bool },
    Unconfirmed(i64),
    Late { message: i64, age: Value },
    Question(Value),
}

/// Why a turn failed.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
pub enum V1Failure {
    Error(String),
    Empty,
    Interrupted,
    Denied,
    Hung(V1AgentStage),
    OnlyRetried { limit: Value, cause: String },
    Panic,
}

/// What a hung agent was last doing. Format 1 has only the words to show.
#[derive(Deserialize, Serialize)]
#[serde(from = "String", rename_all = "snake_case")]
pub enum V1AgentStage {
    Reported(String),
}

impl From<String> for V1AgentStage {
    fn from(words: String) -> Self {
        Self::Reported(words)
    }
}

/// What came of a Stop.
#[derive(Deserialize, Serialize)]
pub struct V1Receipt {
    #[serde(rename(deserialize = "by"))]
    cause: V1StopCause,
    after: Value,
    finished_first: bool,
    task: Option<V1Task>,
    withdrawn: u64,
    #[serde(rename(deserialize = "sweep"))]
    report: V1StopReport,
    pause: Option<V1PauseOutcome>,
    unconfirmed: bool,
    remedy: Option<V1Remedy>,
}

/// What caused a Stop. Format 1 has a user's id, or null if the thread was deleted.
#[derive(Deserialize, Serialize)]
#[serde(from = "Option<String>", rename_all = "snake_case")]
pub enum V1StopCause {
    OrderedBy(V1Actor),
    ThreadDeleted,
}

impl From<Option<String>> for V1StopCause {
    fn from(user: Option<String>) -> Self {
        match user {
            Some(user) => Self::OrderedBy(V1Actor::Person(user)),
            None => Self::ThreadDeleted,
        }
    }
}

/// What a Stop ended.
#[derive(Deserialize, Serialize)]
pub struct V1StopReport {
    commands: u32,
    helpers: u32,
    remains: V1Remains,
    unlisted: bool,
}

/// What a Stop left running.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
pub enum V1Remains {
    Nothing,
    StillRunning,
    Unknown,
}

/// What became of a Stop's pause of the goal.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
pub enum V1PauseOutcome {
    Paused,
    NoActiveGoal,
    Unsupported,
    Failed(String),
    Unknown,
}

/// What was done about a Stop that was not confirmed.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
pub enum V1Remedy {
    AgentEnded,
    AgentUnreachable(String),
    Restart,
}

/// An approval or a question.
#[derive(Deserialize, Serialize)]
pub struct V1Card {
    #[serde(rename(deserialize = "asker"))]
    requester: V1Actor,
    helper: Option<String>,
    reason: Option<String>,
    subject: V1Subject,
    #[serde(default)]
    files: Vec<String>,
    answers: Vec<String>,
}

/// What a card asks about.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
pub enum V1Subject {
    Command(String),
    Diff(String),
    Tool { name: String, input: String },
    Screen(String),
    Questions(Value),
}

/// How a card was closed.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
pub enum V1CardOutcome {
    Chosen { by: String, reply: V1Reply },
    Expired(Value),
    Stopped,
    TurnEnded,
    Restart,
    Dropped,
}

/// A person's reply to a card.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
pub enum V1Reply {
    Allow,
    AllowForThread,
    Deny,
    Answers(Vec<String>),
}

/// A row of the task list.
#[derive(Deserialize, Serialize)]
pub struct V1TaskRow {
    id: u32,
    task: V1Task,
    stopping: bool,
}

/// A helper or a background command.
#[derive(Deserialize, Serialize)]
pub struct V1Task {
    id: String,
    kind: V1TaskKind,
    title: String,
}

/// The kinds of task.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
pub enum V1TaskKind {
    Helper,
    Command,
}

/// The agent's goal.
#[derive(Deserialize, Serialize)]
pub struct V1Goal {
    objective: String,
    status: V1GoalStatus,
    tokens_used: u64,
    token_budget: Option<u64>,
}

/// Where a goal stands.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
pub enum V1GoalStatus {
    Active,
    Paused,
    Complete,
    Blocked,
    BudgetLimited,
    UsageLimited,
}

/// The answer to `!diff`.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
pub enum V1Diff {
    NoRepository,
    Unchanged,
    Changed { summary: String, patch: Option<String> },
}

/// The answer to `!status`.
#[derive(Deserialize, Serialize)]
pub struct V1Status {
    turn: Option<V1TurnStatus>,
    waiting: u64,
    draining: bool,
    tasks: u64,
    goal: Option<V1Goal>,
    agent: String,
    agent_running: bool,
    model: Option<String>,
    muted: bool,
}

/// The running turn in the answer to `!status`.
#[derive(Deserialize, Serialize)]
pub struct V1TurnStatus {
    age: Value,
    activity: V1Activity,
}

/// A setting that a command changed.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "snake_case"))]
pub enum V1Setting {
    NewSession,
    Agent(String),
    Model(Option<String>),
    Muted(bool),
}
