//! Reads a `session/request_permission`, and words its answer.

use std::path::{Component, Path, PathBuf};

use serde_json::{Value, json};

use super::wire::{PermissionKind, PermissionOption, RawCommand, RawToolInput, ToolCallUpdate, ToolKind};
use crate::conversation::agent::AskSubject;
use crate::harness::machine::subjects;

/// A write to one of these can run a command later or change what asks, so it is never a mere edit.
const GUARDED_NAMES: [&str; 8] =
    [".git", ".claude", ".codex", ".gemini", ".opencode", ".qwen", "opencode.json", "opencode.jsonc"];

/// An agent's request for leave to make a tool call.
pub struct PermissionRequest {
    pub subject: AskSubject,
    pub reason: Option<String>,
    /// The files that the call writes, if that is all that it does.
    pub writes: Vec<PathBuf>,
    /// The id of the option that allows the call once.
    allow_option: Option<Value>,
    /// The id of the option that rejects the call once.
    reject_option: Option<Value>,
}

impl PermissionRequest {
    /// `call` is all that is known of the tool call, from the request and from earlier updates.
    pub fn new(call: &ToolCallUpdate, options: &[PermissionOption]) -> Self {
        let option_id = |kind| options.iter().find(|option| option.kind == kind).map(|option| option.option_id.clone());
        let input = call.input();
        Self {
            subject: subject(call, &input),
            reason: reason(call, &input),
            writes: if call.kind == Some(ToolKind::Edit) { touched_paths(call) } else { Vec::new() },
            allow_option: option_id(PermissionKind::AllowOnce),
            reject_option: option_id(PermissionKind::RejectOnce),
        }
    }

    pub fn can_be_allowed(&self) -> bool {
        self.allow_option.is_some()
    }

    pub fn allow(&self) -> Value {
        selected(self.allow_option.as_ref())
    }

    pub fn reject(&self) -> Value {
        selected(self.reject_option.as_ref())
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

fn selected(option_id: Option<&Value>) -> Value {
    match option_id {
        Some(id) => json!({"outcome": {"outcome": "selected", "optionId": id}}),
        None => cancelled(),
    }
}

fn subject(call: &ToolCallUpdate, input: &RawToolInput) -> AskSubject {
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

fn command_line(call: &ToolCallUpdate, input: &RawToolInput) -> Option<String> {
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
fn touched_paths(call: &ToolCallUpdate) -> Vec<PathBuf> {
    let changed = call.content().iter().filter(|part| part.is_diff()).map(|part| &part.path);
    let located = call.locations.as_deref().unwrap_or_default().iter().map(|location| &location.path);
    let mut paths: Vec<_> = changed.chain(located).map(PathBuf::from).collect();
    paths.sort();
    paths.dedup();
    paths
}
