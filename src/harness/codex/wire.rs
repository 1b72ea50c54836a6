//! What the app-server sends, as far as we read it. Unknown fields and kinds are ignored.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::conversation::agent::{self, Passage, Question, RunEnd};
use crate::conversation::{PromptId, RunId, SessionId};
use crate::harness::draft::{Activity, Draft};

pub fn initialize() -> Value {
    json!({
        "clientInfo": {"name": "turnwatch", "version": env!("CARGO_PKG_VERSION")},
        // Background terminals are behind this.
        "capabilities": {"experimentalApi": true},
    })
}

/// A notification about one of Codex's threads: the main one, or a sub-agent's.
pub struct Notification {
    pub thread: SessionId,
    pub turn: Option<RunId>,
    pub news: News,
}

#[derive(Deserialize)]
#[serde(rename_all_fields = "camelCase")]
pub enum News {
    #[serde(rename = "turn/started")]
    TurnStarted { turn: Turn },
    #[serde(rename = "turn/completed")]
    TurnCompleted { turn: Turn },
    #[serde(rename = "thread/status/changed")]
    Status { status: ThreadStatus },
    #[serde(rename = "thread/closed")]
    Closed {},
    #[serde(rename = "item/started")]
    ItemStarted { item: Item },
    #[serde(rename = "item/completed")]
    ItemCompleted { item: Item },
    #[serde(rename = "item/fileChange/patchUpdated")]
    PatchUpdated { item_id: String, changes: Vec<Change> },
    #[serde(rename = "turn/plan/updated")]
    Plan { plan: Vec<PlanStep> },
    #[serde(rename = "thread/tokenUsage/updated")]
    Usage { token_usage: TokenUsage },
    #[serde(rename = "model/rerouted")]
    Rerouted { to_model: String },
    #[serde(rename = "error")]
    Error {
        error: TurnError,
        #[serde(default)]
        will_retry: bool,
    },
    #[serde(rename = "thread/goal/updated")]
    GoalUpdated { goal: Goal },
    #[serde(rename = "thread/goal/cleared")]
    GoalCleared {},
    #[serde(rename = "serverRequest/resolved")]
    Resolved { request_id: Value },
    /// More of an item: a token, a thought, a command's output.
    #[serde(skip)]
    Delta,
}

impl Notification {
    pub fn parse(method: String, params: Value) -> Option<Self> {
        let thread = params["threadId"].as_str()?.into();
        let turn = params["turnId"].as_str().map(RunId::from);
        let streamed = method.starts_with("item/") && ["elta", "/progress"].iter().any(|end| method.ends_with(end));
        let news = if streamed {
            News::Delta
        } else {
            // Most notifications are of no use to us, so one that does not parse is no fault.
            serde_json::from_value(Value::from_iter([(method, params)])).ok()?
        };
        Some(Self { thread, turn, news })
    }
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum ThreadStatus {
    Idle,
    SystemError,
    NotLoaded,
    #[serde(other)]
    Active,
}

#[derive(Deserialize)]
pub struct Turn {
    pub id: RunId,
    #[serde(default)]
    pub status: TurnStatus,
    #[serde(default)]
    pub items: Vec<Item>,
    pub error: Option<TurnError>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TurnStatus {
    InProgress,
    Interrupted,
    Failed,
    #[default]
    #[serde(other)]
    Completed,
}

impl Turn {
    pub fn last_answer(&self) -> Option<&str> {
        self.items.iter().rev().find_map(|item| match item {
            Item::AgentMessage(message) if message.is_answer() => Some(message.text.as_str()),
            _ => None,
        })
    }

    /// The passages and the end of a turn from the history, which has all of its items.
    pub fn recall(&self) -> (Vec<Passage>, RunEnd) {
        let mut draft = Draft::default();
        let activities = self.items.iter().flat_map(Item::activities);
        let mut passages: Vec<_> = activities.filter_map(|activity| draft.follow(activity)).collect();
        let (last, end) = draft.end(self.end(draft.text()));
        passages.extend(last);
        (passages, end)
    }

    /// How it ended, given its answer. One that history shows in progress was cut off with its process.
    pub fn end(&self, answer: Option<&str>) -> RunEnd {
        match (self.status, &self.error, answer) {
            (TurnStatus::Interrupted | TurnStatus::InProgress, ..) => RunEnd::Interrupted,
            (TurnStatus::Failed, Some(error), _) | (_, Some(error), None) => RunEnd::Failed(error.in_full()),
            (TurnStatus::Failed, None, _) => RunEnd::Failed("Codex said that the turn failed, but not why.".to_owned()),
            (_, _, Some(answer)) => RunEnd::Answered(answer.to_owned()),
            (_, None, None) => RunEnd::Silent,
        }
    }

    /// The client id of each of its user messages.
    pub fn echoes(&self) -> impl Iterator<Item = Option<&PromptId>> {
        self.items.iter().filter_map(|item| match item {
            Item::UserMessage { client_id } => Some(client_id.as_ref()),
            _ => None,
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TurnError {
    message: String,
    additional_details: Option<String>,
}

impl TurnError {
    /// While Codex retries, the message is only a count, and the details hold the cause.
    pub fn cause(&self) -> &str {
        self.additional_details.as_deref().filter(|details| !details.trim().is_empty()).unwrap_or(&self.message)
    }

    pub fn in_full(&self) -> String {
        if self.message.contains(self.cause()) {
            self.message.clone()
        } else {
            format!("{}\n{}", self.message, self.cause())
        }
    }
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Item {
    UserMessage {
        client_id: Option<PromptId>,
    },
    AgentMessage(Message),
    CommandExecution {
        id: String,
        command: String,
        process_id: Option<String>,
    },
    FileChange {
        id: String,
        changes: Vec<Change>,
    },
    McpToolCall {
        server: String,
        tool: String,
    },
    /// What the first generation of sub-agents is started and awaited with.
    CollabAgentToolCall {
        tool: String,
        #[serde(default)]
        receiver_thread_ids: Vec<SessionId>,
    },
    /// How the second generation is announced.
    SubAgentActivity {
        kind: String,
        agent_thread_id: SessionId,
        agent_path: Option<String>,
    },
    WebSearch,
    ContextCompaction,
    /// What a `Stop` hook told the model as it sent it back to work.
    HookPrompt,
    ImageGeneration {
        saved_path: Option<PathBuf>,
        /// The image in base64. It may be empty.
        result: Option<String>,
    },
    DynamicToolCall,
    ImageView,
    Sleep,
    #[serde(other)]
    Other,
}

impl Item {
    /// What this item means for the text before it.
    pub fn activities(&self) -> Vec<Activity> {
        match self {
            Self::AgentMessage(message) if message.is_async() => Vec::new(),
            Self::AgentMessage(message) => message_activities(&message.text, message.phase.as_deref()),
            Self::UserMessage { .. } | Self::HookPrompt => vec![Activity::SentBack],
            // These can follow a run's last message.
            Self::SubAgentActivity { .. } | Self::ContextCompaction | Self::Other => Vec::new(),
            _ => vec![Activity::WentOn],
        }
    }

    /// What the agent is doing while this item is under way.
    pub fn step(&self) -> Option<String> {
        Some(match self {
            Self::CommandExecution { command, .. } => without_shell(command),
            Self::FileChange { changes, .. } => {
                let names = changes.iter().filter_map(|change| change.path.rsplit('/').next());
                format!("Editing {}", names.collect::<Vec<_>>().join(", "))
            }
            Self::McpToolCall { server, tool } => format!("{server}: {tool}"),
            Self::CollabAgentToolCall { tool, .. } if tool == "wait" => "Waiting for a helper".to_owned(),
            Self::ImageGeneration { .. } => "Generating an image".to_owned(),
            Self::WebSearch => "Searching the web".to_owned(),
            Self::ContextCompaction => "Compacting the conversation".to_owned(),
            _ => return None,
        })
    }
}

/// Commentary is never the answer. A message with no phase is narration if a tool call follows it.
pub fn message_activities(text: &str, phase: Option<&str>) -> Vec<Activity> {
    if text.trim().is_empty() {
        return Vec::new();
    }
    let wrote = Activity::Wrote { message: None, text: text.to_owned() };
    match phase {
        None => vec![wrote],
        Some("commentary") => vec![wrote, Activity::WentOn],
        Some(_) => vec![wrote, Activity::Finished],
    }
}

/// `sleep 1` for `/bin/bash -lc 'sleep 1'`.
pub fn without_shell(command: &str) -> String {
    match shlex::split(command).as_deref() {
        Some([shell, flag, script]) if shell.ends_with("sh") && matches!(flag.as_str(), "-c" | "-lc") => script.clone(),
        _ => command.to_owned(),
    }
}

#[derive(Deserialize)]
pub struct Message {
    #[serde(default)]
    pub text: String,
    /// Missing when the model does not tell narration from answers.
    pub phase: Option<String>,
    delivery: Option<String>,
    questions: Option<Vec<AsyncQuestion>>,
}

#[derive(Deserialize)]
struct AsyncQuestion {
    title: String,
    options: Option<Vec<String>>,
}

impl Message {
    /// Sent in the middle of a turn, whatever its phase says.
    pub fn is_async(&self) -> bool {
        self.delivery.as_deref() == Some("async")
    }

    pub fn is_answer(&self) -> bool {
        !self.is_async() && self.phase.as_deref() != Some("commentary") && !self.text.trim().is_empty()
    }

    pub fn questions(&self) -> Vec<Question> {
        let question = |asked: &AsyncQuestion| Question {
            text: asked.title.clone(),
            options: asked.options.clone().unwrap_or_default(),
        };
        self.questions.iter().flatten().map(question).collect()
    }
}

#[derive(Deserialize)]
pub struct Change {
    pub path: String,
    pub kind: ChangeKind,
    /// Hunks for an update, and otherwise the whole file.
    pub diff: String,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum ChangeKind {
    Add,
    Delete,
    Update {
        move_path: Option<String>,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub struct PlanStep {
    pub step: String,
    pub status: String,
}

#[derive(Deserialize)]
pub struct TokenUsage {
    pub total: Tokens,
    pub last: Tokens,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tokens {
    pub total_tokens: u64,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Goal {
    objective: String,
    #[serde(with = "GoalStatus")]
    pub status: agent::GoalStatus,
    #[serde(default)]
    tokens_used: u64,
    token_budget: Option<u64>,
    #[serde(default)]
    updated_at: i64,
}

#[derive(Deserialize)]
#[serde(remote = "agent::GoalStatus", rename_all = "camelCase")]
enum GoalStatus {
    Active,
    Paused,
    Complete,
    BudgetLimited,
    UsageLimited,
    #[serde(other)]
    Blocked,
}

impl Goal {
    pub fn is_older_than(&self, other: &Self) -> bool {
        self.objective == other.objective
            && self.updated_at <= other.updated_at
            && (self.updated_at < other.updated_at || self.tokens_used < other.tokens_used)
    }
}

impl From<&Goal> for agent::Goal {
    fn from(goal: &Goal) -> Self {
        let &Goal { ref objective, status, tokens_used, token_budget, .. } = goal;
        Self { objective: objective.clone(), status, tokens_used, token_budget }
    }
}

#[derive(Deserialize)]
pub struct GoalReply {
    pub goal: Option<Goal>,
}

#[derive(Deserialize)]
pub struct TurnReply {
    pub turn: Turn,
}

#[derive(Deserialize)]
pub struct ThreadReply {
    pub thread: Thread,
    pub model: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Thread {
    pub id: SessionId,
    pub parent_thread_id: Option<SessionId>,
    pub agent_nickname: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page<T> {
    pub data: Vec<T>,
    pub next_cursor: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Terminal {
    pub item_id: String,
    pub process_id: String,
    #[serde(default)]
    pub command: String,
}
