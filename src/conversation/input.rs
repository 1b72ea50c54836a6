//! What can happen to a thread.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::agent::{Abilities, AgentExit, Event, Prompt};
use super::notice::{DiffOutcome, Omission, TurnFailure};
use super::pool::SlotUpdate;
use super::{AccessLoss, Body, Clocks, ConfigSummary, PromptId, ReceiptKey, Serial, Ts, UserId};
use crate::config::{ChannelConfig, Limits};

#[derive(Clone, Debug)]
pub enum Input {
    /// A message that the thread has not seen before.
    Message(Message),
    /// A new version of one that it has.
    Edited(Message),
    /// Another copy of one that it has, with files or quotes that the first may have lacked.
    Copy(Message),
    /// A message, and by when it was gone. Without a time, nothing can have come after it.
    Deleted(Ts, Option<Ts>),
    /// A Stop that has no receipt yet.
    Stop(Stop),
    Click(Click),
    /// From the agent process of that generation.
    Agent(Serial, AgentReport),
    /// The result of [`super::RuntimeCommand::Compose`], with what could not be passed on.
    Composed(Prompt, Vec<Omission>),
    /// Why a prompt could not be composed.
    ComposeFailed(PromptId, TurnFailure),
    /// Those whose work is in the thread, and who may no longer use the bot here.
    AccessLost(Vec<AccessLoss>),
    /// A prompt never left the bot, since the commit before it failed.
    PromptWithheld(PromptId),
    /// The result of [`super::RuntimeCommand::Fetch`].
    Fetched(Serial, Result<FetchedItem, String>),
    Slot(SlotUpdate),
    /// The saved state is all that is left of the thread.
    Restored(Outage),
    /// The bot is going down, and the time for running turns is up.
    Shutdown,
    /// A deadline has come, or the policy has changed.
    Tick,
}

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
    pub audience: Audience,
    /// It is in a direct message with the bot.
    pub direct: bool,
    /// A person had some app post it in their name.
    pub through_tool: bool,
    pub lacking: Option<MissingContent>,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Author {
    Person(UserId),
    /// Another app, by its name.
    App(String),
    /// The bot itself, in an answer that is read back from Slack.
    Agent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// It mentions the bot, or is a direct message.
    Bot,
    SomeoneElse,
    Unstated,
}

/// What a copy of a message may lack, and a later copy bring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissingContent {
    /// Its files and quotes, since only the poorer of a mention's two events has come.
    Material,
    /// The preview of a link to a Slack message.
    Preview,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stop {
    pub key: ReceiptKey,
    /// Nobody, when the thread's first message was deleted or access was lost.
    pub by: Option<UserId>,
    pub way: StopSource,
    pub aim: StopTarget,
}

impl Stop {
    /// Within its thread, a Stop is known by who made it, on which message and when.
    pub fn new(way: StopSource, by: &UserId, on: Ts, at: Option<Ts>, aim: StopTarget) -> Self {
        let at = at.map(|at| at.to_string()).unwrap_or_default();
        Self { key: format!("{}:{on}:{by}:{at}", way.name()).into(), by: Some(by.clone()), way, aim }
    }

    /// The message at `ts`, which says only "stop".
    pub fn typed(by: &UserId, ts: Ts) -> Self {
        Self::new(StopSource::Typed, by, ts, Some(ts), StopTarget::Thread(ts))
    }

    /// A reaction is in Slack's history too, where it has no time.
    pub fn as_found_in_history(&self) -> Option<Self> {
        let (untimed, _) = self.key.as_str().rsplit_once(':').filter(|_| self.way == StopSource::Reaction)?;
        Some(Self { key: format!("{untimed}:").into(), ..self.clone() })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopSource {
    Button,
    Reaction,
    Typed,
    Shortcut,
    SlashCommand,
    SlackButton,
    Deletion,
    AccessLost,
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
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopTarget {
    /// All work up to that moment.
    Thread(Ts),
    /// All work up to the newest message, for a Stop that has no timestamp.
    Newest,
    /// A placeholder's turn, with the messages that waited behind it at that moment, if the moment is known.
    Turn(Serial, Option<Ts>),
    /// One message and its turn, for a reaction that was found in history.
    Message(Ts),
    /// One row of the task list.
    Task(Serial),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Click {
    pub by: UserId,
    pub at: Ts,
    /// The card or offer that the button is on.
    pub post: Serial,
    pub choice: Choice,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Choice {
    Allow,
    AllowForThread,
    Deny,
    Option {
        question: usize,
        option: usize,
    },
    /// Retry, Continue or Run it now.
    Accept,
}

/// What becomes known of one agent process.
#[derive(Clone, Debug)]
pub enum AgentReport {
    /// A step in making its folder ready.
    Preparing(String),
    /// The folder is ready, and the agent is starting.
    Launched,
    Event(Event),
    /// The last report. An error says why it is not certain that all it started has ended too.
    Gone(AgentExit, Result<(), String>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutgoingFile {
    pub name: String,
    #[serde(default)]
    pub content: FileContent,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileContent {
    Spooled(SpooledFile),
    /// Format 1 kept a file, not yet redacted, in a column of its row.
    Blob(#[serde(skip)] std::sync::Arc<[u8]>),
}

/// What a file of format 1 reads as, until the store fills it in.
impl Default for FileContent {
    fn default() -> Self {
        Self::Blob([].into())
    }
}

/// A redacted file that waits on the bot's disk to be sent to Slack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SpooledFile {
    /// What the spool finds it by.
    pub key: String,
    pub bytes: u64,
    /// How many secrets were taken out of it.
    pub redactions: usize,
}

#[derive(Clone, Debug)]
pub enum FetchedItem {
    File(OutgoingFile),
    Diff(DiffOutcome),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outage {
    Restart,
    /// A bug in the bot ended the thread's task.
    Panic,
}

/// The settings and circumstances that a decision depends on.
pub struct Policy<'a> {
    pub channel: &'a ChannelConfig,
    pub limits: &'a Limits,
    /// Of every configured agent, by its name.
    pub abilities: &'a BTreeMap<String, Abilities>,
    pub configured: &'a ConfigSummary,
    /// Whether Slack is told when the session is at work.
    pub session_status: bool,
    pub gate: Gate,
    pub clocks: Clocks,
}

/// Whether new work may begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    Open,
    /// The thread's history may hold a Stop that the bot has missed.
    CatchingUp,
    /// The bot is about to go down.
    Draining,
}
