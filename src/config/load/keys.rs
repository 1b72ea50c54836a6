//! Every key that exists, and the variables that stand for some of them.

use super::error::{is_slack_token, nearest, suggestion};
use super::tree::{Node, Value};
use super::{Result, Variables};

/// Each section's header and its keys. `NAME` and `ID` stand for any name.
#[rustfmt::skip]
pub const SECTIONS: &[(&str, &[&str])] = &[
    ("slack", &["api_url", "stop_command", "stop_reactions", "placeholder_reactions", "agent_features"]),
    ("access", &["users", "groups", "approvers", "channels"]),
    ("storage", &["dir", "workspaces", "retention"]),
    ("limits", &[
        "agents", "agents_per_person", "idle", "background", "retrying", "quiet", "approval", "stale_message", "setup",
        "shutdown", "goal_tokens", "file_bytes",
    ]),
    ("git", &["name", "email", "pass_env", "branch_prefix"]),
    ("log", &["level", "format"]),
    ("health", &["listen"]),
    ("redact", &["variables", "values"]),
    ("defaults", &["agent", "agents", "workdir", "repo", "base", "setup", "follow_ups", "model", "instructions"]),
    ("channels.ID", &[
        "agent", "agents", "workdir", "repo", "base", "setup", "follow_ups", "model", "instructions",
        "users", "groups", "approvers",
    ]),
    ("agents.NAME", &[
        "kind", "command", "permissions", "network", "env", "pass_env", "runs_in", "user", "container", "profile",
        "ready", "busy", "approval", "error", "ignore", "interrupt_keys", "allow_keys", "deny_keys", "prose",
    ]),
    ("agents.NAME.container", &["image", "engine", "memory", "cpus", "processes", "options"]),
];

/// Each variable, with the section and the key that it fills in.
pub const VARIABLES: &[(&str, &str, &str)] = &[
    ("TURNWATCH_SLACK_API_URL", "slack", "api_url"),
    ("TURNWATCH_STOP_COMMAND", "slack", "stop_command"),
    ("TURNWATCH_USERS", "access", "users"),
    ("TURNWATCH_GROUPS", "access", "groups"),
    ("TURNWATCH_APPROVERS", "access", "approvers"),
    ("TURNWATCH_CHANNELS", "access", "channels"),
    ("TURNWATCH_STORAGE_DIR", "storage", "dir"),
    ("TURNWATCH_WORKSPACES", "storage", "workspaces"),
    ("TURNWATCH_MAX_AGENTS", "limits", "agents"),
    ("TURNWATCH_GIT_NAME", "git", "name"),
    ("TURNWATCH_GIT_EMAIL", "git", "email"),
    ("TURNWATCH_GIT_PASS_ENV", "git", "pass_env"),
    ("TURNWATCH_LOG", "log", "level"),
    ("TURNWATCH_LOG_FORMAT", "log", "format"),
    ("TURNWATCH_LISTEN", "health", "listen"),
    ("TURNWATCH_AGENT", "defaults", "agent"),
    ("TURNWATCH_WORKDIR", "defaults", "workdir"),
    ("TURNWATCH_REPO", "defaults", "repo"),
    ("TURNWATCH_BASE", "defaults", "base"),
    ("TURNWATCH_SETUP", "defaults", "setup"),
    ("TURNWATCH_MODEL", "defaults", "model"),
    ("TURNWATCH_AGENT_COMMAND", AGENT, "command"),
    ("TURNWATCH_AGENT_USER", AGENT, "user"),
    ("TURNWATCH_PERMISSIONS", AGENT, "permissions"),
    ("TURNWATCH_NETWORK", AGENT, "network"),
    ("TURNWATCH_PASS_ENV", AGENT, "pass_env"),
];

const AGENT: &str = "agents.NAME";

/// Refuses the first key that does not exist. This comes before all else, since a slip makes other things look wrong.
pub fn check(root: &Node) -> Result<()> {
    let headers = SECTIONS.iter().filter(|(header, _)| header.matches('.').count() < 2);
    let names: Vec<_> = headers.filter_map(|(header, _)| header.split('.').next()).collect();
    for (name, section) in root.entries() {
        if !names.contains(&name) {
            return Err(section.error(unknown(name, section, &names)));
        }
        match name {
            "channels" => section.expect_table().and_then(|()| check_each(section, "channels.ID"))?,
            "agents" => section.expect_table().and_then(|()| check_each(section, AGENT))?,
            _ => check_section(section, name)?,
        }
    }
    Ok(())
}

fn check_each(sections: &Node, header: &str) -> Result<()> {
    sections.entries().try_for_each(|(_, section)| match section.value {
        Value::Table(_) => check_section(section, header),
        _ => Err(section.error(format!("keys go under a header with a name in it: [{header}]"))),
    })
}

fn check_section(section: &Node, header: &str) -> Result<()> {
    section.expect_table()?;
    let keys = SECTIONS.iter().find(|(name, _)| *name == header).map_or(&[][..], |(_, keys)| keys);
    section.entries().try_for_each(|(name, node)| match name {
        _ if !keys.contains(&name) => Err(node.error(unknown(name, node, keys))),
        "container" => check_section(node, "agents.NAME.container"),
        _ => Ok(()),
    })
}

fn unknown(name: &str, node: &Node, choices: &[&str]) -> String {
    let is_section = matches!(node.value, Value::Table(_));
    let is_slip = choices.iter().any(|choice| strsim::damerau_levenshtein(name, choice) == 1);
    let home = SECTIONS.iter().find(|(_, keys)| !is_section && !is_slip && keys.contains(&name));
    let advice = match home {
        _ if !is_slip && name.to_lowercase().ends_with("token")
            || node.text().is_ok_and(|text| is_slack_token(&text)) =>
        {
            "Slack's tokens go in SLACK_BOT_TOKEN and SLACK_APP_TOKEN, in the environment or a .env file.".to_owned()
        }
        Some((header, _)) => format!("`{name}` belongs under [{header}]."),
        None => suggestion(name, choices),
    };
    format!("unknown {}. {advice}", if is_section { "section" } else { "key" })
}

/// Gives the keys that the file leaves out their variables' values. An image can then preset variables without
/// overruling a file that is mounted into it.
pub fn fill_in(root: &mut Node, variables: &Variables) {
    for (name, header, key) in VARIABLES.iter().filter(|(_, header, _)| *header != AGENT) {
        let mut section = root.section(header);
        if let Some(node) = variables.node(name)
            && !overruled(&section, key)
        {
            section.set(key, node);
            root.set(header, section);
        }
    }
}

/// The same for one agent's section.
pub fn fill_in_agent(section: &mut Node, variables: &Variables) {
    let in_container = section.get("runs_in").is_some_and(|node| node.text().is_ok_and(|text| text == "container"));
    for (name, _, key) in VARIABLES.iter().filter(|(_, header, _)| *header == AGENT) {
        if let Some(node) = variables.node(name)
            && section.get(key).is_none()
            && !(in_container && *key == "user")
        {
            section.set(key, node);
        }
    }
}

fn overruled(section: &Node, key: &str) -> bool {
    let from_file = |key| section.get(key).is_some_and(|node| !node.key.starts_with("TURNWATCH_"));
    match key {
        // Logging is turned up for one run, without touching the file.
        "level" | "format" => false,
        "workdir" | "repo" => from_file("workdir") || from_file("repo"),
        _ => from_file(key),
    }
}

/// A sentence for each variable that the file overrules, or that is a slip for a real one.
pub fn idle_variables(root: &Node, variables: &Variables) -> Vec<String> {
    const PREFIX: &str = "TURNWATCH_";
    let remark = |name: &String| match VARIABLES.iter().find(|(known, ..)| known == name) {
        Some((_, header, key)) => overruled(&root.section(header), key)
            .then(|| format!("{name} has no effect, because the config file sets it under [{header}].")),
        None => nearest(name.strip_prefix(PREFIX)?, VARIABLES.iter().map(|(known, ..)| &known[PREFIX.len()..]))
            .map(|meant| format!("{name} means nothing. Did you mean {PREFIX}{meant}?")),
    };
    variables.environment.0.keys().filter(|name| variables.get(name).is_some()).filter_map(remark).collect()
}
