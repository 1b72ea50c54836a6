//! What can happen to a thread.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::agent::{Abilities, AgentExit, Event, Prompt};
use super::alerts::{Alert, SkipCount};
use super::notice::{DiffOutcome, Omission, StepLog, TurnFailure};
use super::pool::SlotUpdate;
use super::repo::RepoOutcome;
use super::schedule::Timetable;
use super::spending::Accounts;
use super::{
    AccessLoss, Actor, Body, ChannelId, Clocks, ConfigSummary, Generation, InstructionNumber, LinkPosition,
    OutgoingFile, PostId, PromptId, ReceiptKey, RepoJobId, Rule, TaskRowId, ToolCallId, Ts, TurnId, UserId,
};
use crate::calendar::Zone;
use crate::config::{ChannelConfig, Limits, SpendingConfig};

/// One thing that has happened to a thread.
#[derive(Clone, Debug)]
pub enum Input {
    /// A message that the thread has not seen before.
    Message(Message),
    /// A new version of a message that the thread has seen.
    Edited(Message),
    /// Another copy of a message that the thread has seen, with files or quotes that the first may have lacked.
    Copy(Message),
    /// A message was deleted.
    Deleted {
        message: Ts,
        /// By when it was gone. If that is unknown, nothing counts as having come after the deletion.
        at: Option<Ts>,
    },
    /// A Stop that has no receipt yet.
    Stop(Stop),
    Click(Click),
    /// A trigger or a schedule has fired.
    Rule(Box<RuleRequest>),
    /// An alert has been skipped, here or in another thread, and this thread has the count.
    AlertSkipped(Alert, SkipCount),
    /// The schedule that has opened this thread was due again while its run goes on.
    Overlap,
    /// Someone has pressed a button of the list of schedules in that post.
    SchedulesChanged {
        list: PostId,
        filter: String,
    },
    /// The result of [`super::RuntimeCommand::LookUpZone`].
    ZoneFound(ToolCallId, Option<Zone>),
    /// News of the agent process of that generation.
    Agent(Generation, AgentReport),
    /// The same, for news that its host keeps until the thread has saved that it got this far.
    Numbered(Generation, LinkPosition, AgentReport),
    /// The result of [`super::RuntimeCommand::Compose`], with what could not be passed on.
    Composed(Prompt, Vec<Omission>),
    /// Why a prompt could not be composed.
    ComposeFailed(PromptId, TurnFailure),
    /// Some of those whose work is in the thread may no longer use the bot here.
    AccessLost(Vec<AccessLoss>),
    /// A prompt never left the bot, since the commit before it failed.
    PromptWithheld(PromptId),
    /// The result of [`super::RuntimeCommand::Fetch`].
    Fetched(PostId, Result<FetchedItem, String>),
    /// The result of [`super::RuntimeCommand::Read`]: the text for the agent, or why there is none.
    Read(ToolCallId, Result<String, String>),
    /// The result of [`super::RuntimeCommand::Repo`].
    Repo(RepoJobId, Box<RepoOutcome>),
    Slot(SlotUpdate),
    /// The saved state is all that is left of the thread.
    Restored(Outage),
    /// The bot is going down, and the time for running turns is up.
    Shutdown(ShutdownKind),
    /// A deadline has come, or the policy has changed.
    Tick,
}

/// One version of a message in the thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub ts: Ts,
    /// When this version was written.
    pub revised: Ts,
    /// A second name for the message, since one send can surface under two timestamps.
    pub client_id: Option<String>,
    pub author: Author,
    /// Whether its author may instruct the bot here.
    pub allowed: bool,
    /// Whether its author may answer approvals here. That is looked up only for `!allow`.
    pub by_approver: bool,
    /// Its author's time zone. That is looked up only for `!schedule`.
    pub zone: Option<Zone>,
    pub audience: Audience,
    /// Whether it is a direct message to the bot.
    pub direct: bool,
    /// Whether a person had some app post it in their name.
    pub through_tool: bool,
    /// What this copy may lack.
    pub lacking: Option<MissingContent>,
    pub body: Body,
}

/// What a rule asks of a thread.
#[derive(Clone, Debug)]
pub struct RuleRequest {
    pub rule: Rule,
    /// The alert, or else the message with which the schedule has opened the thread.
    pub ts: Ts,
    pub author: Author,
    pub body: Body,
    pub alert: Option<Alert>,
}

/// Who wrote a message in Slack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Author {
    #[serde(rename = "person")]
    Person(UserId),
    /// Another app, by its name.
    #[serde(rename = "app")]
    App(String),
    /// The bot itself, in an answer that is read back from Slack.
    #[serde(rename = "agent")]
    Agent,
}

/// Whom a message addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// The message mentions the bot, or is a direct message.
    Bot,
    SomeoneElse,
    Unstated,
}

/// What a copy of a message may lack, and a later copy bring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissingContent {
    /// Its files and quotes. Slack sends two events for a mention, and only the one without them has come.
    Material,
    /// The preview of a link to a Slack message.
    Preview,
}

/// An order to end work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stop {
    pub key: ReceiptKey,
    pub by: Actor,
    pub source: StopSource,
    pub target: StopTarget,
}

impl Stop {
    /// A person's Stop. Within its thread it is known by its source, who made it, on which message and when.
    pub fn new(source: StopSource, by: &UserId, on: Ts, at: Option<Ts>, target: StopTarget) -> Self {
        let at = at.map(|at| at.to_string()).unwrap_or_default();
        let key = format!("{}:{on}:{by}:{at}", source.name()).into();
        Self { key, by: Actor::Person(by.clone()), source, target }
    }

    /// The Stop that the message at `ts` makes by saying only "stop".
    pub fn typed(by: &UserId, ts: Ts) -> Self {
        Self::new(StopSource::Typed, by, ts, Some(ts), StopTarget::Thread(ts))
    }

    /// The same Stop as Slack's history shows it. Only a reaction differs there, since it has no time.
    pub fn as_found_in_history(&self) -> Option<Self> {
        if self.source != StopSource::Reaction {
            return None;
        }
        let (without_time, _) = self.key.as_str().rsplit_once(':')?;
        Some(Self { key: format!("{without_time}:").into(), ..self.clone() })
    }
}

/// How a Stop was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopSource {
    /// A Stop button on one of the bot's posts.
    #[serde(rename = "button")]
    Button,
    #[serde(rename = "reaction")]
    Reaction,
    /// A message that says only "stop".
    #[serde(rename = "typed")]
    Typed,
    #[serde(rename = "shortcut")]
    Shortcut,
    #[serde(rename = "slash_command")]
    SlashCommand,
    /// Slack's own stop button for agents.
    #[serde(rename = "slack_button")]
    SlackButton,
    /// The thread's first message was deleted.
    #[serde(rename = "deletion")]
    Deletion,
    #[serde(rename = "access_lost")]
    AccessLost,
    #[serde(rename = "budget")]
    Budget,
    /// `turnwatch stop`.
    #[serde(rename = "command_line")]
    CommandLine,
}

impl StopSource {
    /// The word for it in `turnwatch log` and in the stored key of a receipt, which never changes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Button => "button",
            Self::Reaction => "reaction",
            Self::Typed => "typed",
            Self::Shortcut => "shortcut",
            Self::SlashCommand => "slash_command",
            Self::SlackButton => "slack_button",
            Self::Deletion => "deletion",
            Self::AccessLost => "access_lost",
            Self::Budget => "budget",
            Self::CommandLine => "command_line",
        }
    }
}

/// What a Stop is aimed at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopTarget {
    /// All work up to that moment.
    Thread(Ts),
    /// All work up to the newest request, for a Stop that has no timestamp.
    Newest,
    /// A placeholder's turn.
    Turn {
        turn: TurnId,
        /// When the Stop was made, if that is known. The requests that waited behind the turn then are covered too.
        at: Option<Ts>,
    },
    /// One message and its turn, for a reaction that was found in history.
    Message(Ts),
    /// One row of the task list.
    Task(TaskRowId),
}

/// A press of a button on a card or an offer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Click {
    pub by: UserId,
    pub at: Ts,
    /// The card or offer that the button is on.
    pub post: PostId,
    pub choice: Choice,
}

/// Which button of a card or an offer was pressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    Allow,
    AllowForThread,
    /// Allow the ask's whole class for this thread.
    AllowClass,
    /// Allow, and drop this message of the person's unless the agent has it.
    AllowInsteadOf(Ts),
    Deny,
    /// Deny, with this message of the person's as the reason.
    DenyAndSend(Ts),
    /// One of an ask's own options, by its index.
    AskOption(usize),
    /// An option of a question, each by its index.
    Option {
        question: usize,
        option: usize,
    },
    /// Retry, Continue, Run it now or New session.
    Accept,
    /// Make a proposal a schedule or a one-off.
    Confirm,
    /// Drop a proposal, or a one-off that waits.
    Cancel,
}

/// What becomes known of one agent process.
#[derive(Clone, Debug)]
pub enum AgentReport {
    /// What is being done to make its folder ready.
    Preparing(String),
    /// What keeps its place from starting, for now.
    Blocked(String),
    /// The folder is ready, and the agent is starting.
    Launched,
    Event(Event),
    /// A new connection to the host is open. The host has had the instructions up to `received`, and no later one that
    /// was given before this report will reach it.
    Attached {
        received: InstructionNumber,
    },
    /// The connection to the host is lost, and a new one is being made.
    Detached,
    /// Why the last attempt to make one has failed.
    Unreachable(String),
    /// The host says that the process has exited by itself. [`Self::Gone`] follows once that is saved.
    Exited(AgentExit),
    /// The process is of no more use, and this is why its end can't be confirmed. The attempts go on until [`Self::Gone`].
    NotGone(AgentExit, String),
    /// The last report. An error says why it is not certain that all it started has ended too.
    Gone(AgentExit, Result<(), String>),
}

/// What the bot's own end means for the agents that are at work. The later kind overrules the earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ShutdownKind {
    /// Those that can outlive the bot work on.
    LeaveWorkingAgents,
    EndEverything,
}

/// What was fetched for a post.
#[derive(Clone, Debug)]
pub enum FetchedItem {
    File(OutgoingFile),
    Diff(DiffOutcome),
    Log(StepLog),
}

/// Why a thread lost all that it had not saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outage {
    #[serde(rename = "restart")]
    Restart,
    /// A bug in the bot ended the thread's async task.
    #[serde(rename = "panic")]
    Panic,
}

/// The settings and circumstances that a decision depends on.
pub struct Policy<'a> {
    pub channel_id: &'a ChannelId,
    pub channel: &'a ChannelConfig,
    pub spending: &'a SpendingConfig,
    pub accounts: &'a Accounts,
    pub timetable: &'a Timetable,
    pub limits: &'a Limits,
    /// The abilities of every configured agent, by its name.
    pub abilities: &'a BTreeMap<String, Abilities>,
    pub configured: &'a ConfigSummary,
    /// Whether Slack is told when the session is at work.
    pub session_status: bool,
    /// The thread's address in Slack, if the workspace's is known.
    pub thread_link: Option<Arc<str>>,
    pub gate: Gate,
    pub clocks: Clocks,
}

/// Whether new work may begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    Open,
    /// The thread's history may hold a Stop that the bot has missed.
    CatchingUp,
    /// The bot waits for its running turns, which still take messages.
    Draining,
    /// The bot is about to go down, so a message is better kept for its next run.
    ShuttingDown,
}

impl Gate {
    /// Whether no turn begins until the bot is back, or its drain is cancelled.
    pub fn awaits_restart(self) -> bool {
        matches!(self, Self::Draining | Self::ShuttingDown)
    }
}
