//! What Claude Code writes to its stream and its transcript, as far as we read it.
//!
//! Every type here is as tolerant as [`crate::harness::json`] describes.

mod control;
mod message;
mod result;
mod system;
mod tool;
mod transcript;

use serde::Deserialize;
use serde_with::apply;

use self::control::ControlResponseFrame;
pub use self::control::{
    ClaudeCommand, ClaudeModel, ControlReply, ControlRequest, ControlRequestFrame, ControlResponse,
};
pub use self::message::{MessageBlock, MessageBlockKind, MessageFrame, ModelMessage, ModelStopReason, StreamFrame};
pub use self::result::ResultFrame;
pub use self::system::{ApiRetry, InitFrame, ModelFallback, SessionState, SystemFrame, TaskReport};
pub use self::tool::{TodoItem, ToolInput, ToolQuestion};
pub use self::transcript::TranscriptRow;
use crate::harness::json::{Text, TextList, or_default};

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

/// What `claude auth status --json` prints.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct AuthStatus {
    #[serde(rename = "loggedIn")]
    pub logged_in: Option<bool>,
}
