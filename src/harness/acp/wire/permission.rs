//! The `session/request_permission` request.

use serde::Deserialize;
use serde_json::Value;
use serde_with::apply;

use super::tool_call::ToolCallUpdate;
use crate::harness::json::{List, Text, or_default};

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
