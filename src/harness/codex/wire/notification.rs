//! The notifications about a thread.

use serde::Deserialize;
use serde_json::Value;
use serde_with::apply;

use super::goal::CodexGoal;
use super::item::{CodexFileChange, CodexItem};
use super::turn::{CodexTurn, TurnError};
use crate::conversation::agent;
use crate::conversation::{RunId, SessionId};
use crate::harness::json::{self, or_default};

/// A notification about one of Codex's threads: the main one, or a helper's.
pub struct CodexNotification {
    pub thread: SessionId,
    pub turn: Option<RunId>,
    pub event: CodexEvent,
}

impl CodexNotification {
    /// Reads a notification. Returns `None` if it is about no thread, or is of a kind that we don't read.
    pub fn parse(method: String, params: Value) -> Option<Self> {
        let NotificationAddress { thread_id, turn_id: turn } = json::read(&params);
        let thread = thread_id?;
        let is_delta = ["/delta", "Delta", "/progress"].iter().any(|end| method.ends_with(end));
        let event = if is_delta && method.starts_with("item/") {
            CodexEvent::Delta
        } else {
            // Most notifications are of no use to us, so one that does not parse is no fault.
            serde_json::from_value(Value::from_iter([(method, params)])).ok()?
        };
        Some(Self { thread, turn, event })
    }
}

/// The fields that say what a notification is about.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct NotificationAddress {
    thread_id: Option<SessionId>,
    turn_id: Option<RunId>,
}

/// What a notification says.
#[derive(Deserialize)]
#[serde(rename_all_fields = "camelCase")]
pub enum CodexEvent {
    #[serde(rename = "turn/started")]
    TurnStarted { turn: CodexTurn },
    #[serde(rename = "turn/completed")]
    TurnCompleted { turn: CodexTurn },
    #[serde(rename = "thread/status/changed")]
    Status { status: CodexThreadStatus },
    #[serde(rename = "thread/closed")]
    Closed {},
    #[serde(rename = "item/started")]
    ItemStarted { item: CodexItem },
    #[serde(rename = "item/completed")]
    ItemCompleted { item: CodexItem },
    #[serde(rename = "item/fileChange/patchUpdated")]
    PatchUpdated { item_id: String, changes: Vec<CodexFileChange> },
    #[serde(rename = "turn/plan/updated")]
    Plan { plan: Vec<CodexPlanItem> },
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
    GoalUpdated { goal: CodexGoal },
    #[serde(rename = "thread/goal/cleared")]
    GoalCleared {},
    #[serde(rename = "serverRequest/resolved")]
    Resolved { request_id: Value },
    #[serde(rename = "hook/completed")]
    HookCompleted { run: HookRun },
    #[serde(rename = "mcpServer/startupStatus/updated")]
    ServerStatus { name: String, status: String, error: Option<String> },
    /// More of an item: a token, a thought, a command's output.
    #[serde(skip)]
    Delta,
}

/// Whether a thread is at work.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum CodexThreadStatus {
    Idle,
    SystemError,
    NotLoaded,
    #[serde(other)]
    Active,
}

/// One run of a hook.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HookRun {
    event_name: String,
    status: String,
    #[serde(default)]
    entries: Vec<HookOutput>,
}

impl HookRun {
    /// What the hook has said, if it has kept a prompt from the model.
    pub fn prompt_refusal(&self) -> Option<String> {
        let is_refusal = self.event_name == "userPromptSubmit" && matches!(self.status.as_str(), "blocked" | "stopped");
        if !is_refusal {
            return None;
        }
        let lines: Vec<_> = self.entries.iter().map(|entry| entry.text.trim()).collect();
        Some(lines.join("\n"))
    }
}

/// Something that a hook has said.
#[derive(Deserialize)]
struct HookOutput {
    text: String,
}

/// An item of the agent's checklist.
#[derive(Deserialize)]
pub struct CodexPlanItem {
    pub step: String,
    pub status: String,
}

/// The tokens of the whole thread, and of its last call to the model.
#[derive(Deserialize)]
pub struct TokenUsage {
    pub total: TokenCount,
    pub last: TokenCount,
}

/// A number of tokens.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TokenCount {
    pub total_tokens: u64,
    #[serde(default)]
    input_tokens: Option<u64>,
    #[serde(default)]
    cached_input_tokens: u64,
    #[serde(default)]
    output_tokens: u64,
}

impl TokenCount {
    /// What has been spent. After a compaction there is a total with no input, which is only the context's size.
    pub fn spent(&self) -> agent::Tokens {
        let total = self.input_tokens.map_or(self.total_tokens, |input| input.saturating_add(self.output_tokens));
        agent::Tokens::from_total(total, self.output_tokens, self.cached_input_tokens)
    }
}
