//! The variables that stand for keys of the config file.

use super::error::nearest;
use super::keys::AGENT;
use super::{ConfigDocument, Value, text};

const PREFIX: &str = "TURNWATCH_";

/// A variable, and the key that it fills in.
pub struct Binding {
    pub variable: &'static str,
    /// The header of the key's section.
    pub header: &'static str,
    pub key: &'static str,
}

const fn bind(variable: &'static str, header: &'static str, key: &'static str) -> Binding {
    Binding { variable, header, key }
}

/// Every variable that stands for a key.
pub const BINDINGS: &[Binding] = &[
    bind("TURNWATCH_SLACK_API_URL", "slack", "api_url"),
    bind("TURNWATCH_STOP_COMMAND", "slack", "stop_command"),
    bind("TURNWATCH_USERS", "access", "users"),
    bind("TURNWATCH_GROUPS", "access", "groups"),
    bind("TURNWATCH_APPROVERS", "access", "approvers"),
    bind("TURNWATCH_CHANNELS", "access", "channels"),
    bind("TURNWATCH_STORAGE_DIR", "storage", "dir"),
    bind("TURNWATCH_WORKSPACES", "storage", "workspaces"),
    bind("TURNWATCH_MAX_AGENTS", "limits", "agents"),
    bind("TURNWATCH_REATTACH", "limits", "reattach"),
    bind("TURNWATCH_SINGLE_CONTAINER", "limits", "single_container"),
    bind("TURNWATCH_GIT_NAME", "git", "name"),
    bind("TURNWATCH_GIT_EMAIL", "git", "email"),
    bind("TURNWATCH_GIT_PASS_ENV", "git", "pass_env"),
    bind("TURNWATCH_LOG", "log", "level"),
    bind("TURNWATCH_LOG_FORMAT", "log", "format"),
    bind("TURNWATCH_LISTEN", "health", "listen"),
    bind("TURNWATCH_AGENT", "defaults", "agent"),
    bind("TURNWATCH_WORKDIR", "defaults", "workdir"),
    bind("TURNWATCH_REPO", "defaults", "repo"),
    bind("TURNWATCH_BASE", "defaults", "base"),
    bind("TURNWATCH_SETUP", "defaults", "setup"),
    bind("TURNWATCH_MODEL", "defaults", "model"),
    bind("TURNWATCH_AFTER_RESTART", "defaults", "after_restart"),
    bind("TURNWATCH_AGENT_COMMAND", AGENT, "command"),
    bind("TURNWATCH_AGENT_USER", AGENT, "user"),
    bind("TURNWATCH_PERMISSIONS", AGENT, "permissions"),
    bind("TURNWATCH_NETWORK", AGENT, "network"),
    bind("TURNWATCH_PASS_ENV", AGENT, "pass_env"),
];

impl Binding {
    /// Whether the file's `section` leaves the variable without effect.
    ///
    /// The file usually wins, so that an image can preset variables without overruling a file that is mounted into it.
    pub fn is_overruled_by(&self, section: &Value) -> bool {
        let section = section.get_ref();
        let has = |key| section.get(key).is_some();
        match (self.header, self.key) {
            // Logging is turned up for one run, without touching the file.
            ("log", _) => false,
            ("defaults", "workdir" | "repo") => has("workdir") || has("repo"),
            (AGENT, "user") => {
                let runs_in = section.get("runs_in").and_then(|value| value.get_ref().as_str());
                has("user") || runs_in.is_some_and(|value| !text::trim(value).eq_ignore_ascii_case("local"))
            }
            (_, key) => has(key),
        }
    }
}

/// A sentence for each variable that the file overrules, or that is a typo for a real one.
pub fn variables_without_effect(document: &ConfigDocument) -> Vec<String> {
    let variables = document.variables;
    let set = variables.environment.0.keys().filter(|name| variables.get(name).is_some());
    set.filter_map(|name| why_without_effect(name, document)).collect()
}

fn why_without_effect(name: &str, document: &ConfigDocument) -> Option<String> {
    let Some(binding) = BINDINGS.iter().find(|binding| binding.variable == name) else {
        let known = BINDINGS.iter().filter_map(|binding| binding.variable.strip_prefix(PREFIX));
        let meant = nearest(name.strip_prefix(PREFIX)?, known)?;
        return Some(format!("{name} means nothing. Did you mean {PREFIX}{meant}?"));
    };
    // A variable that applies to every agent has no one section, and is never reported.
    let section = document.root.get_ref().get(binding.header)?;
    if binding.is_overruled_by(section) {
        Some(format!("{name} has no effect, because the config file sets it under [{}].", binding.header))
    } else {
        None
    }
}
