//! Chooses the session mode in which an agent asks as `permissions` wants it to.
//!
//! Several agents start in a mode in which a model approves their writes, and no request ever reaches us.

use serde_json::{Value, json};

use super::failure::quote;
use super::start::config_option;
use crate::config::Permissions;
use crate::conversation::SessionId;
use crate::harness::machine::{items, label, words};
use crate::harness::rpc::Refusal;

/// A mode that an agent enters by itself to plan, in which it writes nothing unasked.
const PLANNING: &str = "plan";

/// The modes that suit `permissions`, best first.
///
/// `default` asks in Gemini CLI, claude-agent-acp and Qwen Code, and we allow what `permissions` allows. Their own modes
/// for edits would let a write reach `.git` or follow a link. `ask` is the protocol's example of a mode that asks. The
/// others are the sandboxes of codex-acp.
fn suitable(permissions: Permissions) -> &'static [&'static str] {
    match permissions {
        Permissions::Ask => &["default", "read-only", "ask"],
        Permissions::Edits => &["default", "workspace-write", "read-only", "ask"],
        Permissions::Full => &["agent-full-access", "default"],
    }
}

/// What to do about the mode of a session that has just been opened.
pub enum Plan {
    /// The agent has no modes, or any of them will do.
    Leave,
    /// The session is in the right mode.
    Keep(Mode),
    Set(Mode),
    /// None of the agent's modes is known to ask. This says so, as a sentence.
    Warn(String),
}

/// A mode that the session is to be in.
pub struct Mode {
    name: &'static str,
    /// Newer agents have a configuration option for the mode, and older ones a method.
    option_id: Option<Value>,
}

/// `opened` is the reply that opened the session. opencode's modes don't decide what asks, so never pass its reply.
pub fn plan(title: &str, opened: &Value, permissions: Permissions) -> Plan {
    let option = config_option(opened, "mode");
    let offered: Vec<_> = match option {
        Some(option) => {
            let groups = items(&option["options"]).iter().flat_map(|group| items(&group["options"]));
            items(&option["options"]).iter().chain(groups).filter_map(|mode| words(&mode["value"])).collect()
        }
        None => items(&opened["modes"]["availableModes"]).iter().filter_map(|mode| words(&mode["id"])).collect(),
    };
    let Some(&name) = suitable(permissions).iter().find(|name| offered.contains(name)) else {
        if offered.is_empty() || permissions == Permissions::Full {
            return Plan::Leave;
        }
        return Plan::Warn(format!(
            "{title} may write files and run commands without asking: none of its modes ({}) is known to ask first.",
            label(&offered.join(", "))
        ));
    };
    let mode = Mode { name, option_id: option.map(|option| option["id"].clone()) };
    if current(opened) == Some(name) { Plan::Keep(mode) } else { Plan::Set(mode) }
}

impl Mode {
    /// The method and the parameters that set it.
    pub fn request(&self, session: Option<&SessionId>) -> (&'static str, Value) {
        match &self.option_id {
            Some(id) => {
                ("session/set_config_option", json!({"sessionId": session, "configId": id, "value": self.name}))
            }
            None => ("session/set_mode", json!({"sessionId": session, "modeId": self.name})),
        }
    }

    /// Reads the reply to [`Self::request`]. The error is a sentence.
    pub fn confirm(&self, title: &str, reply: &Result<Value, Refusal>) -> Result<(), String> {
        let cause = match reply.as_ref().map(current) {
            Err(refusal) => quote(refusal),
            Ok(Some(other)) if other != self.name => format!("it stayed in the mode {}.", label(other)),
            Ok(_) => return Ok(()),
        };
        Err(format!("{title} could not be put in its mode {}, which `permissions` calls for: {cause}", self.name))
    }

    /// Whether an update says that the agent has gone over to a mode that may not ask.
    pub fn is_left_by(&self, update: &Value) -> bool {
        current(update).is_some_and(|current| current != self.name && current != PLANNING)
    }
}

/// The session's mode, if a reply or an update names it.
fn current(news: &Value) -> Option<&str> {
    match config_option(news, "mode") {
        Some(option) => words(&option["currentValue"]),
        None => words(&news["modes"]["currentModeId"]).or(words(&news["currentModeId"])),
    }
}
