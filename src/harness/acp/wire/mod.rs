//! What an ACP agent sends, as far as we read it, with the extensions of the agents that we know.
//!
//! Every type here is as tolerant as [`crate::harness::json`] describes. The crate `agent-client-protocol-schema` is
//! not: it rejects a whole message for a missing title or an unknown stop reason. It also changes the order of keys
//! in all the JSON that the program writes, by turning on `preserve_order` in `serde_json`.

mod config;
mod initialize;
mod meta;
mod permission;
mod prompt;
mod tool_call;
mod update;

pub use self::config::{ConfigNotification, SessionConfig};
pub use self::initialize::InitializeResponse;
pub use self::permission::{PermissionKind, PermissionOption, PermissionParams};
pub use self::prompt::{ErrorDetails, PromptResponse, PromptStopReason};
pub use self::tool_call::{RawCommand, RawToolInput, ToolCallStatus, ToolCallUpdate, ToolKind};
pub use self::update::{AgentNotice, AvailableCommand, ContentBlock, ContentChunk, SessionNotification, SessionUpdate};
