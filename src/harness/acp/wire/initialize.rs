//! The reply to `initialize`: who the agent is, and what it can do.

use serde::Deserialize;
use serde_with::apply;

use crate::harness::json::{AnyObject, Text, or_default};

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
