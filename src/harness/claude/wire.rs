//! What Claude Code writes to its stream and its transcript, as far as we read it.
//!
//! Every type here is as tolerant as [`crate::harness::json`] describes.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use serde_with::apply;

use crate::conversation::agent::Tokens;
use crate::harness::json::{AnyObject, List, Text, TextList, or_default};
use crate::harness::machine::mcp_servers::ElicitationForm;

/// The model that Claude Code names in a message that it wrote itself.
const SYNTHETIC_MODEL: &str = "<synthetic>";

/// The fields that a frame of any kind may have.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct FrameHeader {
    pub uuid: Option<Text>,
    agent_id: Option<Text>,
    parent_tool_use_id: Option<Text>,
    /// The prompts that the frame answers.
    pub user_message_uuids: TextList,
}

impl FrameHeader {
    /// The helper whose frame this is, or `None` for the main agent.
    pub fn helper(&self) -> Option<&str> {
        self.agent_id.as_deref().or(self.parent_tool_use_id.as_deref())
    }
}

/// One line of the stream. A row of the transcript has the same shape.
#[derive(Default, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ClaudeFrame {
    ControlResponse(ControlResponseFrame),
    ControlRequest(ControlRequestFrame),
    /// Claude Code withdraws a control request of its own.
    ControlCancelRequest(ControlRequestFrame),
    CommandLifecycle(PromptLifecycle),
    System(SystemFrame),
    StreamEvent(StreamFrame),
    Assistant(MessageFrame),
    User(MessageFrame),
    Result(ResultFrame),
    /// Any other frame, such as `tool_progress`, which is only a heartbeat.
    #[default]
    #[serde(other)]
    Other,
}

/// The frame around a [`ControlResponse`].
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct ControlResponseFrame {
    pub response: ControlResponse,
}

/// The reply to one of our control requests.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct ControlResponse {
    pub request_id: String,
    subtype: String,
    pub error: Option<Text>,
    #[serde(rename = "response")]
    pub reply: ControlReply,
}

impl ControlResponse {
    pub fn is_error(&self) -> bool {
        self.subtype == "error"
    }
}

/// The content of a [`ControlResponse`]: what an interrupt did to the queued prompts, or what `initialize` lists.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct ControlReply {
    pub cancelled: TextList,
    pub still_queued: TextList,
    pub commands: List<ClaudeCommand>,
    pub models: List<ClaudeModel>,
}

/// A slash command.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct ClaudeCommand {
    pub name: String,
    pub description: String,
    /// Whose files define it, such as `project`.
    pub source: Option<Text>,
    pub builtin: bool,
}

/// A model that can be chosen.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaudeModel {
    value: Option<Text>,
    resolved_model: Option<Text>,
    pub supported_effort_levels: TextList,
}

impl ClaudeModel {
    /// Its short name and its full one.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.value.as_deref().into_iter().chain(self.resolved_model.as_deref())
    }
}

/// The frame around a [`ControlRequest`].
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct ControlRequestFrame {
    pub request_id: Option<Text>,
    pub request: Box<ControlRequest>,
}

/// A control request from Claude Code, which waits for our response. Each kind has only some of the fields.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct ControlRequest {
    /// Kept as it came, since the refusal of an unknown kind quotes it.
    pub subtype: Value,
    pub tool_name: Option<Text>,
    pub tool_use_id: String,
    /// Kept whole, since it is shown and sent back. [`ToolInput`] reads it.
    pub input: Value,
    pub decision_reason: Option<Text>,
    pub decision_reason_type: String,
    /// The path outside the working folder that a command names.
    pub blocked_path: Option<Text>,
    /// The text of an `elicitation`, or the JSON-RPC of an `mcp_message`.
    pub message: Value,
    pub mcp_server_name: String,
    pub requested_schema: Option<ElicitationForm>,
    /// The helper that asks.
    pub agent_id: Option<Text>,
}

/// How far one of our prompts has got.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct PromptLifecycle {
    pub command_uuid: String,
    pub state: LifecycleState,
}

/// The states of a [`PromptLifecycle`].
#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LifecycleState {
    Started,
    Cancelled,
    Completed,
    Discarded,
    Refused,
    #[default]
    #[serde(other)]
    Other,
}

/// A report on Claude Code's own state.
#[derive(Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub enum SystemFrame {
    /// Opens every run.
    Init(InitFrame),
    ModelFallback(ModelFallback),
    SessionStateChanged(SessionStateFrame),
    ApiRetry(ApiRetry),
    Status(StatusFrame),
    BackgroundTasksChanged(BackgroundTasks),
    TaskStarted(TaskReport),
    TaskUpdated(TaskReport),
    /// A task has ended.
    TaskNotification(TaskReport),
    #[serde(other)]
    Other,
}

/// The session and the model with which a run begins.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct InitFrame {
    pub session_id: Option<Text>,
    pub model: Option<Text>,
    #[serde(rename = "permissionMode")]
    pub permission_mode: Option<Text>,
    pub mcp_servers: List<ServerStatus>,
    capabilities: TextList,
}

/// How the start of an MCP server has gone.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct ServerStatus {
    pub name: String,
    pub status: String,
}

impl InitFrame {
    /// Whether this version sends [`PromptLifecycle`] frames.
    pub fn has_lifecycles(&self) -> bool {
        self.capabilities.texts().any(|capability| capability == "msg_lifecycle_v1")
    }
}

/// Claude Code has gone over to another model.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct ModelFallback {
    pub trigger: String,
    /// The cause, as a sentence.
    pub content: Option<Text>,
}

/// Whether anything is under way or about to be.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct SessionStateFrame {
    pub state: SessionState,
}

/// The states of a [`SessionStateFrame`].
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionState {
    Idle,
    #[default]
    #[serde(other)]
    Busy,
}

/// Claude Code is about to try its model again.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct ApiRetry {
    /// The kind of error, such as `rate_limit`.
    pub error: Option<Text>,
    pub error_status: Option<u64>,
    pub attempt: Option<u64>,
    pub max_retries: Option<u64>,
}

/// What Claude Code is busy with apart from its model and tools.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct StatusFrame {
    pub status: String,
    /// Present when the mode has changed.
    #[serde(rename = "permissionMode")]
    pub permission_mode: Option<Text>,
}

/// Every live background task.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct BackgroundTasks {
    pub tasks: List<TaskReport>,
}

/// What one frame says of one task. Each kind of frame fills in only some of the fields.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct TaskReport {
    /// The id of the task, which a helper keeps when it starts again.
    pub task_id: Option<Text>,
    /// The id of this one start of the task.
    pub run_id: Option<Text>,
    task_type: String,
    pub description: Option<Text>,
    pub parent_task_id: Option<Text>,
    /// The tool call that started the task.
    pub tool_use_id: Option<Text>,
    pub is_backgrounded: bool,
    patch: TaskPatch,
    reason: String,
}

/// What a `task_updated` frame changes.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct TaskPatch {
    status: String,
}

impl TaskReport {
    pub fn is_command(&self) -> bool {
        self.task_type.contains("bash") || self.task_type.contains("monitor")
    }

    /// Whether this update says that the task is over.
    pub fn is_final_update(&self) -> bool {
        matches!(self.patch.status.as_str(), "completed" | "failed" | "killed")
    }

    /// Whether the task died with an earlier process of the session.
    pub fn was_unfinished_at_resume(&self) -> bool {
        self.reason == "unfinished_at_resume"
    }
}

/// The frame around a [`StreamEvent`].
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct StreamFrame {
    pub event: StreamEvent,
}

/// A piece of the model's streamed response.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct StreamEvent {
    /// The block that begins here.
    pub content_block: Box<MessageBlock>,
    pub delta: StreamDelta,
}

/// What a [`StreamEvent`] adds to its message.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct StreamDelta {
    pub stop_reason: ModelStopReason,
}

/// A message from the model, or one to it in the user's voice.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct MessageFrame {
    pub message: ModelMessage,
    pub tool_use_result: Box<ToolOutput>,
    pub tool_result_meta: List<ToolResultMeta>,
    /// The message was cut off by an interrupt.
    pub aborted: bool,
    #[serde(rename = "is_api_error_message")]
    is_api_error_in_stream: bool,
    #[serde(rename = "isApiErrorMessage")]
    is_api_error_in_transcript: bool,
    #[serde(rename = "isSynthetic")]
    is_synthetic: bool,
    #[serde(rename = "isMeta")]
    is_meta: bool,
}

/// A tool's result as data. Each tool has only some of the fields.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolOutput {
    /// One item of the checklist.
    pub task: Option<TodoItem>,
    /// The whole checklist.
    pub tasks: Option<List<TodoItem>>,
    background_task_id: Option<Text>,
    /// Present if a command's exit code was not 0 and still no failure, as when `grep` finds nothing.
    return_code_interpretation: Option<Text>,
    interrupted: bool,
}

impl ToolOutput {
    /// Whether a command that did not fail may not have exited with 0.
    pub fn has_unknown_exit_code(&self) -> bool {
        self.background_task_id.is_some() || self.return_code_interpretation.is_some() || self.interrupted
    }
}

/// How a tool call was decided.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct ToolResultMeta {
    pub id: String,
    permission_decision: PermissionDecision,
}

/// The decision in a [`ToolResultMeta`].
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct PermissionDecision {
    decision: String,
}

impl ToolResultMeta {
    pub fn was_denied(&self) -> bool {
        self.permission_decision.decision == "reject"
    }
}

impl MessageFrame {
    /// Whether the text is an error of the model's API.
    pub fn is_api_error(&self) -> bool {
        self.is_api_error_in_stream || self.is_api_error_in_transcript
    }

    /// Whether Claude Code or a hook wrote this message in the user's voice.
    pub fn is_injected(&self) -> bool {
        self.is_synthetic || self.is_meta
    }
}

/// A message in the form of Anthropic's API.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct ModelMessage {
    pub id: Option<Text>,
    pub model: Option<Text>,
    pub content: List<MessageBlock>,
    pub stop_reason: ModelStopReason,
    /// What its request has used. The output is counted only up to the beginning of the message.
    pub usage: ModelUsage,
}

impl ModelMessage {
    /// Whether Claude Code wrote the message itself, in the model's voice.
    pub fn is_synthetic(&self) -> bool {
        self.model.as_deref() == Some(SYNTHETIC_MODEL)
    }

    /// The last text that is not blank.
    pub fn last_text(&self) -> Option<&str> {
        self.content.iter().filter_map(|block| block.text.as_deref()).rfind(|text| !text.trim().is_empty())
    }
}

/// Why the model stopped writing.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ModelStopReason {
    EndTurn,
    MaxTokens,
    #[default]
    #[serde(other)]
    Other,
}

/// One block of a message's content.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct MessageBlock {
    #[serde(rename = "type")]
    pub kind: MessageBlockKind,
    pub text: Option<String>,
    /// The id of a tool call.
    pub id: Option<Text>,
    /// The tool of a tool call.
    pub name: Option<Text>,
    pub input: ToolInput,
    /// The tool call that a result belongs to.
    pub tool_use_id: Option<Text>,
    pub is_error: bool,
    /// A result's content, if that is a plain text.
    pub content: Option<String>,
}

/// The kinds of [`MessageBlock`] that matter apart from their text.
#[derive(Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MessageBlockKind {
    ToolUse,
    ToolResult,
    #[default]
    #[serde(other)]
    Other,
}

/// The arguments of a tool call. Each tool has only some of them.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct ToolInput {
    pub command: Option<Text>,
    pub description: Option<Text>,
    pub file_path: Option<Text>,
    pub notebook_path: Option<Text>,
    pub pattern: Option<Text>,
    pub url: Option<Text>,
    pub query: Option<Text>,
    /// What `Write` puts in the file.
    pub content: Option<String>,
    pub old_string: Option<String>,
    pub new_string: Option<String>,
    pub replace_all: bool,
    pub questions: List<ToolQuestion>,
    pub run_in_background: bool,
    #[serde(rename = "dangerouslyDisableSandbox")]
    pub leaves_sandbox: bool,
    /// What `ExitPlanMode` proposes, as Markdown.
    pub plan: Option<Text>,
    /// The whole checklist, from `TodoWrite`.
    pub todos: List<TodoItem>,
    /// The item of the checklist that `TaskUpdate` changes, and its new status and text.
    #[serde(rename = "taskId")]
    pub task_id: String,
    pub status: String,
    pub subject: Option<Text>,
}

/// An item of the agent's checklist.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct TodoItem {
    pub id: String,
    pub status: String,
    pub content: Option<Text>,
    pub subject: Option<Text>,
}

/// A question of the `AskUserQuestion` tool.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct ToolQuestion {
    pub question: String,
    pub options: List<ToolQuestionOption>,
    #[serde(rename = "multiSelect")]
    pub multi_select: bool,
}

/// One of the answers that a [`ToolQuestion`] offers.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct ToolQuestionOption {
    pub label: Option<Text>,
    pub description: Option<Text>,
}

/// The end of a run, or of a start that failed.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct ResultFrame {
    pub subtype: Option<Text>,
    pub is_error: bool,
    pub terminal_reason: Option<Text>,
    /// The answer, or the error.
    pub result: Option<Text>,
    pub errors: TextList,
    /// What started the run, unless a prompt did.
    pub origin: Option<RunOrigin>,
    pub prompt_ending: PromptEnding,
    pub startup_failure_reason: String,
    /// The run's usage without its helpers'.
    pub usage: ModelUsage,
    /// The run's whole usage, by model. Older versions lack it.
    pub model_usage_since_last_result: Option<BTreeMap<String, ModelUsage>>,
}

/// Why a prompt never reached the model, if it did not.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct PromptEnding {
    pub kind: String,
}

/// What made the agent start a run by itself.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct RunOrigin {
    pub kind: String,
}

/// The tokens and the money that were spent. Claude Code spells the fields in two ways.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct ModelUsage {
    #[serde(alias = "inputTokens")]
    input_tokens: u64,
    #[serde(alias = "outputTokens")]
    output_tokens: u64,
    #[serde(alias = "cacheReadInputTokens")]
    cache_read_input_tokens: u64,
    #[serde(alias = "cacheCreationInputTokens")]
    cache_creation_input_tokens: u64,
    #[serde(rename = "costUSD")]
    pub cost_usd: f64,
}

impl ModelUsage {
    pub fn tokens(&self) -> Tokens {
        let input = self.input_tokens.saturating_add(self.cache_creation_input_tokens);
        Tokens { input, output: self.output_tokens, cached: self.cache_read_input_tokens }
    }
}

/// The fields that a row of the transcript has beside those of its [`ClaudeFrame`].
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TranscriptRow {
    pub uuid: Option<Text>,
    /// In the terminal interface, `turn_duration` is the last row of a run.
    pub subtype: String,
    /// The row is a helper's.
    pub is_sidechain: bool,
    /// Present in a row that begins a run.
    pub prompt_source: Option<String>,
    /// The earlier prompts that were joined into this row's message.
    pub merged_send_uuids: TextList,
    pub attachment: RowAttachment,
    /// Present if a hook has sent the model back to work.
    pub hook_feedback: Option<AnyObject>,
}

/// Something that a row adds to a run that is under way.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct RowAttachment {
    #[serde(rename = "type")]
    kind: String,
    source_uuid: Option<Text>,
}

impl RowAttachment {
    /// The prompt that joined the run here, if that is what the attachment is.
    pub fn joined_prompt(&self) -> Option<&str> {
        if self.kind == "queued_command" { self.source_uuid.as_deref() } else { None }
    }
}

/// What `claude auth status --json` prints.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct AuthStatus {
    #[serde(rename = "loggedIn")]
    pub logged_in: Option<bool>,
}
