//! The `session/update` notification, and its smaller kinds.

use serde::{Deserialize, Serialize};
use serde_with::apply;

use super::meta::UpdateMeta;
use super::tool_call::ToolCallUpdate;
use crate::conversation::agent::{Event, Tokens};
use crate::harness::json::{List, Text, or_default};
use crate::harness::translate::checklist::{checklist, checklist_item};

/// The parameters of `session/update`.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionNotification {
    pub session_id: Option<Text>,
    pub update: SessionUpdate,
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
    /// `ConfigNotification` reads its content.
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

impl AvailableCommand {
    /// Whether the agent says that it is part of its program.
    pub fn is_built_in(&self) -> bool {
        self.meta.source == "builtin-command"
    }
}

/// Qwen Code's extension of an [`AvailableCommand`].
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Clone, Default, Deserialize)]
struct CommandMeta {
    source: String,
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

/// A change to a session's title or state.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct SessionInfoUpdate {
    #[serde(rename = "_meta")]
    pub meta: UpdateMeta,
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
