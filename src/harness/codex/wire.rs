//! What the app-server sends, as far as we read it. Unknown fields and kinds are ignored.
//!
//! Codex has its own words. Its *thread* is a session, of the main agent or of a helper, and its *turn* is a run.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};
use serde_with::apply;

use crate::conversation::agent::{self, FinishedStep, Passage, Question, RunEnd, StepKind, StepOutcome};
use crate::conversation::{PromptId, RunId, SessionId};
use crate::harness::draft::{Activity, AnswerDraft};
use crate::harness::json::{self, TextList, or_default};
use crate::harness::machine::work::finished_step;

/// The parameters of `initialize`.
pub fn initialize_params() -> Value {
    json!({
        "clientInfo": {"name": "turnwatch", "version": env!("CARGO_PKG_VERSION")},
        // Background terminals are behind this.
        "capabilities": {"experimentalApi": true},
    })
}

/// A notification about one of Codex's threads: the main one, or a helper's.
pub struct CodexNotification {
    pub thread: SessionId,
    pub turn: Option<RunId>,
    pub event: CodexEvent,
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

/// The fields that say what a notification is about.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct NotificationAddress {
    thread_id: Option<SessionId>,
    turn_id: Option<RunId>,
}

impl CodexNotification {
    /// Returns `None` for a notification that is about no thread, or is of a kind that we don't read.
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

/// One run of a hook.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HookRun {
    event_name: String,
    status: String,
    #[serde(default)]
    entries: Vec<HookOutput>,
}

/// Something that a hook has said.
#[derive(Deserialize)]
struct HookOutput {
    text: String,
}

impl HookRun {
    /// What the hook has said, if it has kept a prompt from the model.
    pub fn prompt_refusal(&self) -> Option<String> {
        let is_refusal = self.event_name == "userPromptSubmit" && matches!(self.status.as_str(), "blocked" | "stopped");
        is_refusal.then(|| Vec::from_iter(self.entries.iter().map(|entry| entry.text.trim())).join("\n"))
    }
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

/// A turn, as a notification or the history gives it.
#[derive(Deserialize)]
pub struct CodexTurn {
    pub id: RunId,
    #[serde(default)]
    pub status: CodexTurnStatus,
    #[serde(default)]
    pub items: Vec<CodexItem>,
    pub error: Option<TurnError>,
}

/// How far a turn has got. An unknown status counts as a normal end.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CodexTurnStatus {
    InProgress,
    Interrupted,
    Failed,
    #[default]
    #[serde(other)]
    Completed,
}

impl CodexTurn {
    /// The last message among the turn's items that can be an answer.
    pub fn last_answer(&self) -> Option<&str> {
        self.items.iter().rev().find_map(|item| match item {
            CodexItem::AgentMessage(message) if message.is_answer() => Some(message.text.as_str()),
            _ => None,
        })
    }

    /// The passages and the end of a turn from the history, which has all of its items.
    pub fn passages_and_end(&self) -> (Vec<Passage>, RunEnd) {
        let mut draft = AnswerDraft::default();
        let activities = self.items.iter().flat_map(|item| match item {
            CodexItem::Plan { text } => message_activities(text, Some("final_answer")),
            item => item.activities(),
        });
        let mut passages: Vec<_> = activities.filter_map(|activity| draft.follow(activity)).collect();
        let (last, end) = draft.end(self.end(draft.text()));
        passages.extend(last);
        (passages, end)
    }

    /// How it ended, given its answer. One that history shows in progress was cut off with its process.
    pub fn end(&self, answer: Option<&str>) -> RunEnd {
        match (self.status, &self.error, answer) {
            (CodexTurnStatus::Interrupted | CodexTurnStatus::InProgress, ..) => RunEnd::Interrupted,
            (CodexTurnStatus::Failed, Some(error), _) | (_, Some(error), None) => RunEnd::Failed(error.in_full()),
            (CodexTurnStatus::Failed, None, _) => {
                RunEnd::Failed("Codex said that the turn failed, but not why.".to_owned())
            }
            (_, _, Some(answer)) => RunEnd::Answered(answer.to_owned()),
            (_, None, None) => RunEnd::Silent,
        }
    }

    /// The id of each prompt in the turn. One that came without an id is `None`.
    pub fn echoes(&self) -> impl Iterator<Item = Option<&PromptId>> {
        self.items.iter().filter_map(|item| match item {
            CodexItem::UserMessage { client_id } => Some(client_id.as_ref()),
            _ => None,
        })
    }
}

/// Why a turn failed, or is being retried.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TurnError {
    message: String,
    additional_details: Option<String>,
}

impl TurnError {
    /// The cause alone. While Codex retries, the message is only a count, and the details hold the cause.
    pub fn cause(&self) -> &str {
        self.additional_details.as_deref().filter(|details| !details.trim().is_empty()).unwrap_or(&self.message)
    }

    /// The message, and the cause if the message lacks it.
    pub fn in_full(&self) -> String {
        if self.message.contains(self.cause()) {
            self.message.clone()
        } else {
            format!("{}\n{}", self.message, self.cause())
        }
    }
}

/// One part of a turn: a message or a tool call.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum CodexItem {
    UserMessage {
        client_id: Option<PromptId>,
    },
    AgentMessage(CodexMessage),
    CommandExecution {
        id: String,
        command: String,
        process_id: Option<String>,
        #[serde(default)]
        status: CallStatus,
        exit_code: Option<i32>,
    },
    FileChange {
        id: String,
        changes: Vec<CodexFileChange>,
        #[serde(default)]
        status: CallStatus,
    },
    McpToolCall {
        server: String,
        tool: String,
        #[serde(default)]
        status: CallStatus,
    },
    /// What the model has proposed in plan mode. It is cut out of the answer.
    Plan {
        #[serde(default)]
        text: String,
    },
    /// What the first generation of helpers is started and awaited with.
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
    DynamicToolCall {
        #[serde(default)]
        tool: String,
        #[serde(default)]
        status: CallStatus,
    },
    ImageView,
    Sleep,
    #[serde(other)]
    Other,
}

/// How a tool call has ended.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CallStatus {
    Failed,
    Declined,
    #[default]
    #[serde(other)]
    Completed,
}

impl From<CallStatus> for StepOutcome {
    fn from(status: CallStatus) -> Self {
        match status {
            CallStatus::Failed => Self::Failed,
            CallStatus::Declined => Self::Denied,
            CallStatus::Completed => Self::Done,
        }
    }
}

impl CodexItem {
    /// The steps that this item was, once it is complete.
    pub fn finished_steps(&self) -> Vec<FinishedStep> {
        let tool = |outcome| Vec::from_iter(self.step().map(|title| finished_step(StepKind::Tool, &title, outcome)));
        match self {
            Self::CommandExecution { command, status, exit_code, .. } => {
                let outcome = exit_code.map_or((*status).into(), StepOutcome::Exited);
                vec![finished_step(StepKind::Command, &without_shell(command), outcome)]
            }
            Self::FileChange { changes, status, .. } => {
                changes.iter().map(|change| finished_step(StepKind::Edit, &change.path, (*status).into())).collect()
            }
            Self::McpToolCall { status, .. } | Self::DynamicToolCall { status, .. } => tool((*status).into()),
            Self::WebSearch | Self::ImageGeneration { .. } => tool(StepOutcome::Done),
            _ => Vec::new(),
        }
    }

    /// What this item means for the text before it.
    pub fn activities(&self) -> Vec<Activity> {
        match self {
            Self::AgentMessage(message) if message.is_async() => Vec::new(),
            Self::AgentMessage(message) => message_activities(&message.text, message.phase.as_deref()),
            Self::UserMessage { .. } | Self::HookPrompt => vec![Activity::SentBack],
            // These can follow a run's last message.
            Self::SubAgentActivity { .. } | Self::ContextCompaction | Self::Plan { .. } | Self::Other => Vec::new(),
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
            Self::McpToolCall { server, tool, .. } => format!("{server}: {tool}"),
            Self::DynamicToolCall { tool, .. } => tool.clone(),
            Self::CollabAgentToolCall { tool, .. } if tool == "wait" => "Waiting for a helper".to_owned(),
            Self::ImageGeneration { .. } => "Generating an image".to_owned(),
            Self::WebSearch => "Searching the web".to_owned(),
            Self::ContextCompaction => "Compacting the conversation".to_owned(),
            _ => return None,
        })
    }
}

/// What a message means for the run's text.
///
/// Commentary is never the answer. A message with no phase is narration if a tool call follows it.
pub fn message_activities(text: &str, phase: Option<&str>) -> Vec<Activity> {
    if text.trim().is_empty() {
        return Vec::new();
    }
    let wrote = Activity::Wrote { message_id: None, text: text.to_owned() };
    match phase {
        None => vec![wrote],
        Some("commentary") => vec![wrote, Activity::WentOn],
        Some(_) => vec![wrote, Activity::Finished],
    }
}

/// Takes off the shell that Codex wraps a command in: `/bin/bash -lc 'sleep 1'` becomes `sleep 1`.
pub fn without_shell(command: &str) -> String {
    match shlex::split(command).as_deref() {
        Some([shell, flag, script]) if shell.ends_with("sh") && matches!(flag.as_str(), "-c" | "-lc") => script.clone(),
        _ => command.to_owned(),
    }
}

/// A message of the agent.
#[derive(Deserialize)]
pub struct CodexMessage {
    #[serde(default)]
    pub text: String,
    /// Missing when the model does not tell narration from answers.
    pub phase: Option<String>,
    delivery: Option<String>,
    questions: Option<Vec<AsyncQuestion>>,
}

/// A question that the agent asks without waiting for the answer.
#[derive(Deserialize)]
struct AsyncQuestion {
    title: String,
    options: Option<Vec<String>>,
}

impl CodexMessage {
    /// Whether the message was sent in the middle of a turn, whatever its phase says.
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

/// The change to one file.
#[derive(Deserialize)]
pub struct CodexFileChange {
    pub path: String,
    pub kind: ChangeKind,
    /// Hunks for an update, and otherwise the whole file.
    pub diff: String,
}

/// What a change does to its file.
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

/// The goal of a thread.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CodexGoal {
    objective: String,
    #[serde(with = "CodexGoalStatus")]
    pub status: agent::GoalStatus,
    #[serde(default)]
    tokens_used: u64,
    token_budget: Option<u64>,
    #[serde(default)]
    updated_at: i64,
}

/// Codex's spelling of a goal's status.
#[derive(Deserialize)]
#[serde(remote = "agent::GoalStatus", rename_all = "camelCase")]
enum CodexGoalStatus {
    Active,
    Paused,
    Complete,
    BudgetLimited,
    UsageLimited,
    #[serde(other)]
    Blocked,
}

impl CodexGoal {
    /// Whether this is an earlier state of the same goal.
    pub fn is_older_than(&self, other: &Self) -> bool {
        self.objective == other.objective
            && self.updated_at <= other.updated_at
            && (self.updated_at < other.updated_at || self.tokens_used < other.tokens_used)
    }
}

impl From<&CodexGoal> for agent::Goal {
    fn from(goal: &CodexGoal) -> Self {
        Self {
            objective: goal.objective.clone(),
            status: goal.status,
            tokens_used: goal.tokens_used,
            token_budget: goal.token_budget,
        }
    }
}

/// The reply to any call about the goal.
#[derive(Deserialize)]
pub struct GoalReply {
    pub goal: Option<CodexGoal>,
}

/// The reply to `turn/start`.
#[derive(Deserialize)]
pub struct TurnReply {
    pub turn: CodexTurn,
}

/// The reply to a call that starts, resumes or reads a thread.
#[derive(Deserialize)]
pub struct ThreadReply {
    pub thread: CodexThread,
    #[serde(flatten)]
    pub opened: OpenedThread,
}

/// The settings with which Codex has opened a thread.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenedThread {
    pub model: Option<String>,
    pub model_provider: Option<String>,
    pub reasoning_effort: Option<String>,
    /// Kept as it came, since it is sent back after a plan.
    pub sandbox: Value,
    collaboration_mode: CollaborationMode,
}

/// Whether a thread plans or works.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct CollaborationMode {
    mode: String,
}

impl OpenedThread {
    pub fn is_planning(&self) -> bool {
        self.collaboration_mode.mode == "plan"
    }
}

/// The reply to `config/read`.
#[derive(Deserialize)]
pub struct ConfigReply {
    pub config: CodexConfig,
}

/// The operator's settings that ours add to.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct CodexConfig {
    pub developer_instructions: Option<json::Text>,
    pub sandbox_workspace_write: WorkspaceWriteConfig,
}

/// The operator's settings for the sandbox that can write.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct WorkspaceWriteConfig {
    pub writable_roots: TextList,
}

/// An entry in the reply to `hooks/list`.
#[derive(Deserialize)]
pub struct HooksOfFolder {
    pub hooks: Vec<CodexHook>,
}

/// A hook that is configured.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CodexHook {
    pub key: String,
    pub source: String,
    pub current_hash: String,
}

/// An entry in the reply to `skills/list`.
#[derive(Deserialize)]
pub struct SkillsOfFolder {
    pub skills: Vec<CodexSkill>,
}

/// A skill that is installed.
#[derive(Deserialize)]
pub struct CodexSkill {
    pub name: String,
    pub description: String,
    pub path: String,
    pub enabled: bool,
}

/// A model of Codex's catalog.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CodexModel {
    pub model: String,
    #[serde(default)]
    pub supported_reasoning_efforts: Vec<EffortOption>,
}

/// A level of effort that a model has.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EffortOption {
    pub reasoning_effort: String,
}

/// A thread, with its parent and its name if it is a helper.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CodexThread {
    pub id: SessionId,
    pub parent_thread_id: Option<SessionId>,
    pub agent_nickname: Option<String>,
}

/// One page of a list.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CodexPage<T> {
    pub data: Vec<T>,
    pub next_cursor: Option<String>,
}

/// A command that is running.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BackgroundTerminal {
    pub item_id: String,
    pub process_id: String,
    #[serde(default)]
    pub command: String,
}

/// The reply to a call that terminates a command.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct TerminateReply {
    /// `Some(false)` if the command had ended by itself.
    pub terminated: Option<bool>,
}

/// The reply to `account/read`.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AccountReply {
    pub requires_openai_auth: Option<bool>,
    /// Null if nobody is signed in.
    pub account: Value,
}

/// The reply to `command/exec`.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CommandReply {
    pub exit_code: Option<i32>,
    pub stderr: Option<json::Text>,
}
