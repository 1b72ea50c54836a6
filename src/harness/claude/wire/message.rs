//! Messages from and to the model, whole or streamed.

use serde::Deserialize;
use serde_with::apply;

use super::result::ModelUsage;
use super::tool::{ToolInput, ToolOutput, ToolResultMeta};
use crate::harness::json::{List, Text, or_default};

/// The model that Claude Code names in a message that it wrote itself.
const SYNTHETIC_MODEL: &str = "<synthetic>";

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
