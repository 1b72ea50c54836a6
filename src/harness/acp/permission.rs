//! Reads a `session/request_permission`, and words its answer.

use std::path::{Component, Path, PathBuf};

use serde_json::{Map, Value, json};

use super::turn::text_of;
use crate::conversation::agent::AskSubject;
use crate::harness::machine::consent;
use crate::harness::machine::{items, words};

/// A write to one of these can run a command later or change what asks, so it is never a mere edit.
const GUARDED: [&str; 8] =
    [".git", ".claude", ".codex", ".gemini", ".opencode", ".qwen", "opencode.json", "opencode.jsonc"];

pub struct Request {
    pub subject: AskSubject,
    pub reason: Option<String>,
    /// The files that it writes, if that is all that it does.
    pub writes: Vec<PathBuf>,
    allow: Option<Value>,
    reject: Option<Value>,
}

impl Request {
    /// `known` is what earlier updates said of the tool call.
    pub fn read(params: &Value, mut known: Map<String, Value>) -> Self {
        let stated = params["toolCall"].as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        known.extend(stated.map(|(key, value)| (key.clone(), value.clone())));
        let call = Value::Object(known);
        let option = |kind: &str| {
            items(&params["options"]).iter().find(|option| option["kind"] == kind).map(|o| o["optionId"].clone())
        };
        Self {
            subject: subject(&call),
            reason: reason(&call),
            writes: if call["kind"] == "edit" { paths(&call) } else { Vec::new() },
            // Never the options that say "always": an agent may keep those in a settings file.
            allow: option("allow_once"),
            reject: option("reject_once"),
        }
    }

    pub fn can_be_allowed(&self) -> bool {
        self.allow.is_some()
    }

    pub fn answer(&self, allow: bool) -> Value {
        match if allow { &self.allow } else { &self.reject } {
            Some(option) => json!({"outcome": {"outcome": "selected", "optionId": option}}),
            None => cancelled(),
        }
    }

    /// If it only edits ordinary files in `folder`: each path on the way to them, none of which may be a link.
    pub fn edits_within(&self, folder: &Path) -> Option<Vec<String>> {
        let mut way = Vec::new();
        for file in &self.writes {
            let mut path = folder.to_owned();
            for part in file.strip_prefix(folder).ok()?.components() {
                let Component::Normal(name) = part else { return None };
                if GUARDED.iter().any(|guarded| name.eq_ignore_ascii_case(guarded)) {
                    return None;
                }
                path.push(name);
                way.push(path.to_str()?.to_owned());
            }
        }
        (!way.is_empty()).then_some(way)
    }
}

pub fn cancelled() -> Value {
    json!({"outcome": {"outcome": "cancelled"}})
}

fn subject(call: &Value) -> AskSubject {
    let (title, input) = (words(&call["title"]), &call["rawInput"]);
    // Gemini CLI sends no input, and has the whole command as the title.
    let command = || command(&input["command"]).or(title.filter(|_| input.is_null()).map(str::to_owned));
    // opencode asks first about the folders outside its own that a command names.
    if (call["kind"] == "execute" || input["directories"].is_array())
        && let Some(command) = command()
    {
        return AskSubject::Command(command);
    }
    let diff: String = diffs(call)
        .map(|part| {
            let path = Path::new(part["path"].as_str().unwrap_or_default());
            consent::diff(path, part["oldText"].as_str(), part["newText"].as_str().unwrap_or_default())
        })
        .collect();
    match words(&input["diff"]).filter(|_| call["kind"] == "edit") {
        _ if !diff.is_empty() => AskSubject::Diff(diff),
        Some(patch) => AskSubject::Diff(patch.to_owned()),
        None => consent::tool(title.unwrap_or("a tool"), input),
    }
}

fn reason(call: &Value) -> Option<String> {
    let input = &call["rawInput"];
    let folders: Vec<_> = items(&input["directories"]).iter().filter_map(words).collect();
    let outside =
        (!folders.is_empty()).then(|| format!("It reaches outside the working folder: {}", folders.join(", ")));
    outside.or_else(|| text_of(call)).or(words(&input["description"]).map(str::to_owned))
}

fn command(command: &Value) -> Option<String> {
    match command {
        Value::Array(arguments) => {
            shlex::try_join(arguments.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?).ok()
        }
        line => words(line).map(str::to_owned),
    }
}

fn diffs(call: &Value) -> impl Iterator<Item = &Value> {
    items(&call["content"]).iter().filter(|part| part["type"] == "diff")
}

fn paths(call: &Value) -> Vec<PathBuf> {
    let named = diffs(call).chain(items(&call["locations"]));
    let mut paths: Vec<_> = named.map(|part| PathBuf::from(part["path"].as_str().unwrap_or_default())).collect();
    paths.sort();
    paths.dedup();
    paths
}
