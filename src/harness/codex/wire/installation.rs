//! The replies about the installed Codex: its settings, hooks, skills, models, sign-in and sandbox.

use serde::Deserialize;
use serde_json::Value;
use serde_with::apply;

use crate::harness::json::{self, TextList, or_default};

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
