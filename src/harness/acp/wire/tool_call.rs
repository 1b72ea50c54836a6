//! Tool calls, with the inputs and outputs of the tools that we know.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::apply;

use super::meta::UpdateMeta;
use super::update::{ContentBlock, PlanEntry};
use crate::harness::json::{self, List, Text, TextList, or_default};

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

/// A command, in either of the forms that agents give it.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum RawCommand {
    Line(Text),
    Arguments(Vec<String>),
}

/// The result of a command, in the forms that we know.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct RawToolOutput {
    #[serde(alias = "exitCode")]
    exit_code: Option<i32>,
    metadata: OutputMetadata,
}

impl RawToolOutput {
    pub fn exit_code(&self) -> Option<i32> {
        self.exit_code.or(self.metadata.exit)
    }
}

/// What opencode tells of a command.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct OutputMetadata {
    exit: Option<i32>,
}
