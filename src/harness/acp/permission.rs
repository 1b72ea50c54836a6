//! Reads a `session/request_permission`, and builds its answer.

use std::path::{Component, Path, PathBuf};

use serde_json::{Value, json};

use super::wire::{PermissionKind, PermissionOption, RawCommand, RawToolInput, ToolCallUpdate, ToolKind};
use crate::conversation::agent::{AskClass, AskOption, AskSubject, Reply};
use crate::harness::slack_tools::is_own_tool;
use crate::harness::translate::command_class::command_class;
use crate::harness::translate::{label, subjects};

/// The files and folders to which a write always asks, since it can run a command later or change what asks.
const GUARDED_NAMES: [&str; 8] =
    [".git", ".claude", ".codex", ".gemini", ".opencode", ".qwen", "opencode.json", "opencode.jsonc"];
/// How many of a request's options are offered. A row of buttons has room for 25.
const MAX_OPTIONS: usize = 24;

/// An agent's request for permission to make a tool call.
pub struct PermissionRequest {
    pub subject: AskSubject,
    pub reason: Option<String>,
    /// The files that the call writes, if that is all that it does.
    pub writes: Vec<PathBuf>,
    pub class: Option<AskClass>,
    /// The options that decide this call alone, each with its id.
    options: Vec<(AskOption, Value)>,
}

/// Our answer to a [`PermissionRequest`].
pub struct PermissionAnswer {
    /// The result to send to the agent.
    pub result: Value,
    /// Whether the call then goes ahead.
    pub allows: bool,
}

impl PermissionRequest {
    /// Reads a request. `call` is all that is known of the tool call, from the request and from earlier updates.
    pub fn new(call: &ToolCallUpdate, options: &[PermissionOption]) -> Self {
        let for_once = options.iter().filter(|option| option.kind != PermissionKind::Other).take(MAX_OPTIONS);
        let options = for_once.map(|PermissionOption { option_id, name, kind }| {
            let label = label(name.as_deref().or(option_id.as_str()).unwrap_or_default());
            (AskOption { label, allows: *kind == PermissionKind::AllowOnce }, option_id.clone())
        });
        let input = call.input();
        let subject = subject(call, &input);
        Self {
            reason: if let AskSubject::Plan(_) = subject { None } else { reason(call, &input) },
            writes: if call.kind == Some(ToolKind::Edit) { touched_paths(call) } else { Vec::new() },
            class: match &subject {
                AskSubject::Command(command) if input.directories.is_none() => command_class(command),
                AskSubject::Tool { name, .. } if name.starts_with("mcp__") => Some(AskClass::Tool(name.clone())),
                _ => call.meta.mcp_tool().map(AskClass::Tool),
            },
            subject,
            options: options.collect(),
        }
    }

    pub fn can_be_allowed(&self) -> bool {
        self.ways_to_allow() > 0
    }

    /// Whether only a person can answer it, whatever is permitted: it is a plan, or there are several ways to go ahead.
    pub fn needs_person(&self) -> bool {
        matches!(self.subject, AskSubject::Plan(_)) || self.ways_to_allow() > 1
    }

    /// Whether it calls one of the tools that give the agent Slack, about which the bot decides.
    pub fn is_own_tool(&self) -> bool {
        match (&self.class, &self.subject) {
            (Some(AskClass::Tool(name)), _) | (_, AskSubject::Tool { name, .. }) => {
                is_own_tool(name) && self.writes.is_empty()
            }
            _ => false,
        }
    }

    /// The options to show, unless Allow and Deny say it all.
    pub fn choices(&self) -> Vec<AskOption> {
        if self.ways_to_allow() <= 1 && self.ways_to_deny() <= 1 {
            return Vec::new();
        }
        self.options.iter().map(|(option, _)| option.clone()).collect()
    }

    fn ways_to_allow(&self) -> usize {
        self.options.iter().filter(|(option, _)| option.allows).count()
    }

    fn ways_to_deny(&self) -> usize {
        self.options.len() - self.ways_to_allow()
    }

    /// The answer that gives the agent this reply.
    pub fn answer(&self, reply: &Reply) -> PermissionAnswer {
        let first = |allows| self.options.iter().find(|(option, _)| option.allows == allows);
        let chosen = match reply {
            Reply::Allow | Reply::AllowForThread => first(true),
            Reply::Option(index) => self.options.get(*index),
            Reply::Deny | Reply::Answers(_) => first(false),
        };
        match chosen {
            Some((option, id)) => PermissionAnswer {
                result: json!({"outcome": {"outcome": "selected", "optionId": id}}),
                allows: option.allows,
            },
            None => PermissionAnswer { result: cancelled(), allows: false },
        }
    }

    /// Every path between `folder` and the edited files, if the call only edits ordinary files inside it.
    ///
    /// The edits stay inside only if none of these paths is a symbolic link.
    pub fn paths_to_edits_in(&self, folder: &Path) -> Option<Vec<String>> {
        let mut paths = Vec::new();
        for file in &self.writes {
            let mut path = folder.to_owned();
            for part in file.strip_prefix(folder).ok()?.components() {
                let Component::Normal(name) = part else { return None };
                if GUARDED_NAMES.iter().any(|guarded| name.eq_ignore_ascii_case(guarded)) {
                    return None;
                }
                path.push(name);
                paths.push(path.to_str()?.to_owned());
            }
        }
        if paths.is_empty() { None } else { Some(paths) }
    }
}

/// The answer to a request that nobody decided.
pub fn cancelled() -> Value {
    json!({"outcome": {"outcome": "cancelled"}})
}

fn subject(call: &ToolCallUpdate, input: &RawToolInput) -> AskSubject {
    if call.kind == Some(ToolKind::SwitchMode)
        && let Some(plan) = input.plan.clone().map(String::from).or_else(|| call.text())
    {
        return AskSubject::Plan(plan);
    }
    // opencode asks first about the folders outside its own that a command names.
    if (call.kind == Some(ToolKind::Execute) || input.directories.is_some())
        && let Some(command) = command_line(call, input)
    {
        return AskSubject::Command(command);
    }
    let changes = call.content().iter().filter(|part| part.is_diff());
    let diff: String =
        changes.map(|part| subjects::diff(Path::new(&part.path), part.old_text.as_deref(), &part.new_text)).collect();
    if !diff.is_empty() {
        return AskSubject::Diff(diff);
    }
    match input.diff.as_deref() {
        Some(patch) if call.kind == Some(ToolKind::Edit) => AskSubject::Diff(patch.to_owned()),
        _ => subjects::tool(call.title().unwrap_or("a tool"), call.raw_input.as_ref().unwrap_or(&Value::Null)),
    }
}

pub fn command_line(call: &ToolCallUpdate, input: &RawToolInput) -> Option<String> {
    match &input.command {
        Some(RawCommand::Line(line)) => Some(line.clone().into()),
        Some(RawCommand::Arguments(arguments)) => shlex::try_join(arguments.iter().map(String::as_str)).ok(),
        // Gemini CLI sends no input, and has the whole command as the title.
        None if call.raw_input.is_none() => call.title().map(str::to_owned),
        None => None,
    }
}

fn reason(call: &ToolCallUpdate, input: &RawToolInput) -> Option<String> {
    let folders: Vec<_> = input.directories.iter().flat_map(|folders| folders.texts()).collect();
    if !folders.is_empty() {
        return Some(format!("It reaches outside the working folder: {}", folders.join(", ")));
    }
    call.text().or_else(|| input.description.clone().map(String::from))
}

/// The paths that a call names. One that can't be read is empty, and so is inside no folder.
pub fn touched_paths(call: &ToolCallUpdate) -> Vec<PathBuf> {
    let changed = call.content().iter().filter(|part| part.is_diff()).map(|part| &part.path);
    let located = call.locations.as_deref().unwrap_or_default().iter().map(|location| &location.path);
    let mut paths: Vec<_> = changed.chain(located).map(PathBuf::from).collect();
    paths.sort();
    paths.dedup();
    paths
}
