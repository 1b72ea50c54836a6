//! Chooses the session mode in which an agent asks as `permissions` wants it to.
//!
//! Several agents start in a mode in which a model approves their writes, and no ask ever reaches us.

use serde_json::{Value, json};

use super::failure::quote;
use super::session::AcpCall;
use super::wire::SessionConfig;
use crate::config::Permissions;
use crate::conversation::SessionId;
use crate::harness::json;
use crate::harness::rpc::RpcResult;
use crate::harness::translate::label;

/// A mode that an agent enters by itself to plan, in which it writes nothing unasked.
const PLANNING: &str = "plan";

/// The modes that suit `permissions`, best first.
///
/// `default` asks in Gemini CLI, claude-agent-acp and Qwen Code, and we allow what `permissions` allows. Their own
/// modes for edits would let a write reach `.git` or follow a symbolic link. `ask` is the protocol's example of a mode
/// that asks. The others are the sandboxes of codex-acp.
fn suitable(permissions: Permissions) -> &'static [&'static str] {
    match permissions {
        Permissions::Ask => &["default", "read-only", "ask"],
        Permissions::Edits => &["default", "workspace-write", "read-only", "ask"],
        Permissions::Full => &["agent-full-access", "default"],
    }
}

/// What to do about the mode of a session that has just been opened.
pub enum ModePlan {
    /// The agent has no modes, or any of them will do.
    Leave,
    /// The session is in the right mode.
    Keep(RequiredMode),
    Set(RequiredMode),
    /// None of the agent's modes is known to ask. This says so, as a sentence.
    Warn(String),
}

/// A mode that the session is to be in.
pub struct RequiredMode {
    name: &'static str,
    /// The id of the configuration option for the mode. Older agents have a method instead.
    option_id: Option<Value>,
}

/// Decides what to do about the mode, from the reply that opened the session.
///
/// This is not for opencode, whose modes don't decide what asks.
pub fn plan(title: &str, opened: &SessionConfig, permissions: Permissions) -> ModePlan {
    let offered = offered_modes(opened);
    let Some(&name) = suitable(permissions).iter().find(|name| offered.contains(name)) else {
        if offered.is_empty() || permissions == Permissions::Full {
            return ModePlan::Leave;
        }
        return ModePlan::Warn(format!(
            "{title} may write files and run commands without asking: none of its modes ({}) is known to ask first.",
            label(&offered.join(", "))
        ));
    };
    let mode = RequiredMode { name, option_id: opened.mode_option().map(|option| option.id.clone()) };
    if opened.current_mode() == Some(name) { ModePlan::Keep(mode) } else { ModePlan::Set(mode) }
}

fn offered_modes(opened: &SessionConfig) -> Vec<&str> {
    let Some(option) = opened.mode_option() else {
        return opened.modes.available_modes.iter().filter_map(|mode| mode.id.as_deref()).collect();
    };
    option.values()
}

impl RequiredMode {
    /// The call that puts `session` in this mode.
    pub fn set_call(&self, session: Option<&SessionId>) -> AcpCall {
        match &self.option_id {
            Some(id) => AcpCall::set_config_option(session, id, self.name),
            None => AcpCall { method: "session/set_mode", params: json!({"sessionId": session, "modeId": self.name}) },
        }
    }

    /// Reads the reply to [`Self::set_call`]. The error is a sentence.
    pub fn confirm(&self, title: &str, reply: &RpcResult) -> Result<(), String> {
        let cause = match reply {
            Err(error) => quote(error),
            Ok(reply) => match json::read::<SessionConfig>(reply).current_mode() {
                Some(other) if other != self.name => format!("it stayed in the mode {}.", label(other)),
                _ => return Ok(()),
            },
        };
        Err(format!("{title} could not be put in its mode {}, which `permissions` calls for: {cause}", self.name))
    }

    /// Whether an update says that the agent has gone over to a mode that may not ask.
    pub fn is_left_by(&self, update: &SessionConfig) -> bool {
        update.current_mode().is_some_and(|current| current != self.name && current != PLANNING)
    }
}
