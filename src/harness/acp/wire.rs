//! What an ACP agent sends, as far as we read it, with the extensions of the agents that we know.
//!
//! Every type here is as tolerant as [`crate::harness::json`] describes. The crate `agent-client-protocol-schema` is
//! not: it rejects a whole message for a missing title or an unknown stop reason. It also changes the order of keys
//! in all the JSON that the program writes, by turning on `preserve_order` in `serde_json`.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::apply;

use crate::conversation::agent::Event;
use crate::conversation::agent::Tokens;
use crate::harness::json::{self, AnyObject, List, Text, TextList, or_default};
use crate::harness::machine::work::{checklist, checklist_item};

/// The reply to `initialize`.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InitializeResponse {
    pub protocol_version: Option<u64>,
    pub agent_info: AgentInfo,
    pub agent_capabilities: AgentCapabilities,
}

/// What an agent calls itself.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct AgentInfo {
    pub name: Option<Text>,
    pub title: Option<Text>,
    pub version: Option<Text>,
}

impl AgentInfo {
    pub fn is_opencode(&self) -> bool {
        self.name.as_deref() == Some("OpenCode")
    }
}

/// The optional parts of the protocol that an agent has.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentCapabilities {
    pub load_session: bool,
    pub prompt_capabilities: PromptCapabilities,
    pub session_capabilities: SessionCapabilities,
}

/// What a prompt may hold besides text.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct PromptCapabilities {
    pub image: bool,
}

/// The optional methods for sessions.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct SessionCapabilities {
    pub resume: Option<AnyObject>,
}

/// What a reply or an update says of a session's mode and model.
///
/// Newer agents have a configuration option for each. Older ones have `modes` and `models`.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionConfig {
    /// Present in the reply to `session/new`.
    pub session_id: Option<Text>,
    config_options: List<ConfigOption>,
    pub modes: SessionModes,
    pub models: Option<SessionModels>,
    /// Present in a `current_mode_update`.
    current_mode_id: Option<Text>,
}

impl SessionConfig {
    pub fn mode_option(&self) -> Option<&ConfigOption> {
        self.option("mode")
    }

    pub fn model_option(&self) -> Option<&ConfigOption> {
        self.option("model")
    }

    pub fn effort_option(&self) -> Option<&ConfigOption> {
        self.option("thought_level")
    }

    pub fn offered_models(&self) -> Vec<&str> {
        let Some(option) = self.model_option() else {
            let models = self.models.iter().flat_map(|models| models.available_models.iter());
            return models.filter_map(|model| model.model_id.as_deref()).collect();
        };
        option.values()
    }

    pub fn current_mode(&self) -> Option<&str> {
        match self.mode_option() {
            Some(option) => option.current_value.as_deref(),
            None => self.modes.current_mode_id.as_deref().or(self.current_mode_id.as_deref()),
        }
    }

    pub fn current_model(&self) -> Option<&str> {
        match self.model_option() {
            Some(option) => option.current_value.as_deref(),
            None => self.models.as_ref()?.current_model_id.as_deref(),
        }
    }

    fn option(&self, category: &str) -> Option<&ConfigOption> {
        self.config_options.iter().find(|option| option.category == category || option.id == category)
    }
}

/// A setting of a session, with the values that it can take.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConfigOption {
    /// Kept as it came, since it is sent back.
    pub id: Value,
    category: String,
    current_value: Option<Text>,
    options: List<ConfigChoice>,
}

impl ConfigOption {
    /// The values that it can take, also those in groups.
    pub fn values(&self) -> Vec<&str> {
        let grouped = self.options.iter().flat_map(|group| group.options.iter());
        self.options.iter().chain(grouped).filter_map(|choice| choice.value.as_deref()).collect()
    }
}

/// A value that a [`ConfigOption`] can take, or a group of such values.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct ConfigChoice {
    pub value: Option<Text>,
    /// The members of a group.
    pub options: List<ConfigChoice>,
}

/// The modes of an older agent.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionModes {
    current_mode_id: Option<Text>,
    pub available_modes: List<AvailableMode>,
}

/// One of [`SessionModes`].
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct AvailableMode {
    pub id: Option<Text>,
}

/// The models of an older agent.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionModels {
    current_model_id: Option<Text>,
    pub available_models: List<AvailableModel>,
}

/// One of [`SessionModels`].
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AvailableModel {
    pub model_id: Option<Text>,
}

/// The reply to `session/prompt`, which ends a run and holds none of its text.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PromptResponse {
    pub stop_reason: PromptStopReason,
    pub usage: PromptUsage,
    #[serde(rename = "_meta")]
    meta: PromptMeta,
}

impl PromptResponse {
    /// The model that Gemini CLI's "auto" came to.
    pub fn model_used(&self) -> Option<&str> {
        self.meta.quota.model_usage.last()?.model.as_deref()
    }
}

/// Why a run ended. An unknown reason counts as a normal end.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PromptStopReason {
    Cancelled,
    MaxTokens,
    MaxTurnRequests,
    Refusal,
    #[default]
    #[serde(other)]
    EndTurn,
}

/// The tokens that a run or one of its requests used.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PromptUsage {
    total_tokens: u64,
    input_tokens: u64,
    output_tokens: u64,
    cached_read_tokens: u64,
}

impl PromptUsage {
    /// Agents differ in whether their input includes the cache, so the total decides where there is one.
    pub fn tokens(&self) -> Tokens {
        let total = self.total_tokens.max(self.input_tokens.saturating_add(self.output_tokens));
        Tokens::from_total(total, self.output_tokens, self.cached_read_tokens)
    }
}

/// Gemini CLI's extension of a [`PromptResponse`].
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct PromptMeta {
    quota: GeminiQuota,
}

/// The models that a run of Gemini CLI used, oldest first.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct GeminiQuota {
    model_usage: List<GeminiModelUsage>,
}

/// One of [`GeminiQuota`].
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct GeminiModelUsage {
    model: Option<Text>,
}

/// The `data` of an error, where it is an object.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct ErrorDetails {
    pub details: Option<Text>,
    pub message: Option<Text>,
}

/// The parameters of `session/update`.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionNotification {
    pub session_id: Option<Text>,
    pub update: SessionUpdate,
}

/// The same parameters, read for the mode and the model, which an update of any kind may name.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct ConfigNotification {
    pub update: SessionConfig,
}

/// Something that has happened in a session.
#[derive(Default, Deserialize)]
#[serde(tag = "sessionUpdate", rename_all = "snake_case")]
pub enum SessionUpdate {
    AgentMessageChunk(ContentChunk),
    AgentThoughtChunk(ContentChunk),
    ToolCall(ToolCallUpdate),
    ToolCallUpdate(ToolCallUpdate),
    Plan(PlanUpdate),
    UsageUpdate(CostUpdate),
    /// [`ConfigNotification`] reads its content.
    ConfigOptionUpdate,
    SessionInfoUpdate(SessionInfoUpdate),
    Notice(AgentNotice),
    AvailableCommandsUpdate(CommandsUpdate),
    #[default]
    #[serde(other)]
    Other,
}

/// Every command that a prompt can run.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CommandsUpdate {
    pub available_commands: List<AvailableCommand>,
}

/// One of [`CommandsUpdate`].
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Clone, Default, Deserialize)]
pub struct AvailableCommand {
    pub name: String,
    pub description: String,
    #[serde(rename = "_meta")]
    meta: CommandMeta,
}

/// Qwen Code's extension of an [`AvailableCommand`].
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Clone, Default, Deserialize)]
struct CommandMeta {
    source: String,
}

impl AvailableCommand {
    /// Whether the agent says that it is part of its program.
    pub fn is_built_in(&self) -> bool {
        self.meta.source == "builtin-command"
    }
}

/// A piece of a message or of a thought.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ContentChunk {
    pub content: ContentBlock,
    pub message_id: Option<Text>,
    #[serde(rename = "_meta")]
    meta: UpdateMeta,
}

impl ContentChunk {
    /// The text, which is empty for any other content.
    pub fn text(&self) -> &str {
        self.content.text.as_deref().unwrap_or_default()
    }

    pub fn tokens(&self) -> Tokens {
        self.meta.usage.tokens()
    }

    /// Whether the main agent wrote this, and not a helper or the agent's program.
    pub fn is_from_main_agent(&self) -> bool {
        self.meta.is_from_main_agent() && !self.text().starts_with("[MODE_UPDATE]")
    }
}

/// Text, an image, a sound or a resource. Agents don't always name the kind, so the fields that are present decide.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ContentBlock {
    #[serde(rename = "type")]
    pub kind: String,
    pub text: Option<String>,
    pub mime_type: Option<Text>,
    /// An image or a sound, in base64.
    pub data: Option<Text>,
    /// The content of a resource, in base64.
    pub blob: Option<Text>,
    pub uri: Option<Text>,
    pub name: Option<Text>,
    /// An embedded resource, which has the same fields.
    pub resource: Option<Box<ContentBlock>>,
}

/// The extensions with which agents say where an update comes from.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UpdateMeta {
    claude_code: ClaudeCodeMeta,
    /// In Qwen Code, the tool call that runs the helper whose update this is.
    parent_tool_call_id: Option<String>,
    source: String,
    codex: CodexMeta,
    /// In Qwen Code, what one request to the model has used.
    usage: PromptUsage,
    /// How a command of codex-acp has ended.
    #[serde(rename = "terminal_exit")]
    pub terminal_exit: RawToolOutput,
    #[serde(rename = "gemini-cli")]
    gemini: GeminiMeta,
}

/// The extension of Gemini CLI.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct GeminiMeta {
    mcp: Option<McpToolName>,
}

/// Which tool of which MCP server a call is for.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct McpToolName {
    server_name: String,
    tool_name: String,
}

impl UpdateMeta {
    /// The MCP tool that is called, as Claude Code would name it, if the agent says so here.
    pub fn mcp_tool(&self) -> Option<String> {
        self.gemini.mcp.as_ref().map(|mcp| format!("mcp__{}__{}", mcp.server_name, mcp.tool_name))
    }

    /// Whether the update is neither a helper's nor a note from the agent's program.
    ///
    /// claude-agent-acp and Qwen Code send a helper's updates in the main session, and name the call that runs it.
    pub fn is_from_main_agent(&self) -> bool {
        let is_from_helper = self.claude_code.parent_tool_use_id.is_some() || self.parent_tool_call_id.is_some();
        !is_from_helper && self.source != "background_task_completed"
    }
}

/// The extension of claude-agent-acp.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaudeCodeMeta {
    parent_tool_use_id: Option<String>,
}

/// The extension of codex-acp.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct CodexMeta {
    thread_status: CodexMetaStatus,
}

/// The state of the Codex thread behind codex-acp.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct CodexMetaStatus {
    #[serde(rename = "type")]
    kind: String,
}

/// A change to a session's title or state.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct SessionInfoUpdate {
    #[serde(rename = "_meta")]
    meta: UpdateMeta,
}

impl SessionInfoUpdate {
    /// Whether codex-acp says that the run has failed.
    pub fn reports_failure(&self) -> bool {
        self.meta.codex.thread_status.kind == "systemError"
    }
}

/// A new tool call, or what has changed in one. A field that is absent is unchanged.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolCallUpdate {
    pub tool_call_id: String,
    pub status: ToolCallStatus,
    pub kind: Option<ToolKind>,
    pub title: Option<String>,
    /// Kept whole, since it is shown. [`RawToolInput`] reads it.
    pub raw_input: Option<Value>,
    pub raw_output: RawToolOutput,
    pub locations: Option<List<ToolLocation>>,
    pub content: Option<List<ToolContent>>,
    #[serde(rename = "_meta")]
    pub meta: UpdateMeta,
}

impl ToolCallUpdate {
    /// The title, unless it is blank.
    pub fn title(&self) -> Option<&str> {
        self.title.as_deref().filter(|title| !title.trim().is_empty())
    }

    pub fn input(&self) -> RawToolInput {
        self.raw_input.as_ref().map(json::read).unwrap_or_default()
    }

    pub fn content(&self) -> &[ToolContent] {
        self.content.as_deref().unwrap_or_default()
    }

    /// All the text among the content.
    pub fn text(&self) -> Option<String> {
        let texts = self.content().iter().filter_map(|part| part.content.text.as_deref());
        let texts: Vec<_> = texts.filter(|text| !text.trim().is_empty()).collect();
        if texts.is_empty() { None } else { Some(texts.join("\n")) }
    }
}

/// How far a tool call has got.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolCallStatus {
    Completed,
    Failed,
    #[default]
    #[serde(other)]
    Unfinished,
}

/// What a tool does.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolKind {
    Read,
    Edit,
    Execute,
    /// The protocol has no helpers, so agents show theirs as calls of this kind.
    Think,
    /// The agent wants to go from planning to working.
    SwitchMode,
    #[serde(other)]
    Other,
}

/// A file that a tool call touches.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ToolLocation {
    pub path: String,
}

/// One part of what a tool call shows: a content block, or the change to a file.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolContent {
    #[serde(rename = "type")]
    kind: String,
    pub content: ContentBlock,
    pub path: String,
    /// Absent for a new file.
    pub old_text: Option<String>,
    pub new_text: String,
}

impl ToolContent {
    pub fn is_diff(&self) -> bool {
        self.kind == "diff"
    }
}

/// The arguments of the tools that we know. The protocol does not define them.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct RawToolInput {
    pub command: Option<RawCommand>,
    pub description: Option<Text>,
    pub diff: Option<Text>,
    /// In opencode, the folders outside its own that a command names.
    pub directories: Option<TextList>,
    /// opencode keeps its checklist in a tool.
    pub todos: Option<List<PlanEntry>>,
    /// What the agent proposes as it leaves its plan mode.
    pub plan: Option<Text>,
}

/// The result of a command, in the forms that we know.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct RawToolOutput {
    #[serde(alias = "exitCode")]
    exit_code: Option<i32>,
    metadata: OutputMetadata,
}

/// What opencode tells of a command.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct OutputMetadata {
    exit: Option<i32>,
}

impl RawToolOutput {
    pub fn exit_code(&self) -> Option<i32> {
        self.exit_code.or(self.metadata.exit)
    }
}

/// A command, in either of the forms that agents give it.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum RawCommand {
    Line(Text),
    Arguments(Vec<String>),
}

/// The agent's whole checklist.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct PlanUpdate {
    pub entries: List<PlanEntry>,
}

/// An item of the agent's checklist.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct PlanEntry {
    content: Option<Text>,
    status: String,
}

impl List<PlanEntry> {
    /// The checklist, less the items that the agent has given up.
    pub fn checklist(&self) -> Event {
        let kept = self.iter().filter(|entry| entry.status != "cancelled");
        checklist(kept.filter_map(|entry| Some(checklist_item(entry.content.as_deref()?, &entry.status))))
    }
}

/// What the session has cost so far.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct CostUpdate {
    pub cost: Money,
}

/// An amount in a currency, which is named by its ISO code.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct Money {
    pub amount: Option<f64>,
    pub currency: String,
}

/// A note from the agent's program to its user.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct AgentNotice {
    pub severity: String,
    pub title: Option<Text>,
    pub description: Option<Text>,
}

/// The parameters of `session/request_permission`.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PermissionParams {
    pub session_id: Option<Text>,
    pub tool_call: ToolCallUpdate,
    pub options: List<PermissionOption>,
}

/// One of the answers that an agent offers to its ask.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PermissionOption {
    /// Kept as it came, since it is sent back.
    pub option_id: Value,
    pub name: Option<Text>,
    pub kind: PermissionKind,
}

/// What a [`PermissionOption`] means.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PermissionKind {
    AllowOnce,
    RejectOnce,
    /// Among these are the options that say "always". We never choose one, since an agent may keep it in a settings
    /// file.
    #[default]
    #[serde(other)]
    Other,
}
