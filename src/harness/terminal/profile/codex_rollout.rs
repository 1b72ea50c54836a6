//! Reads Codex's journal, which is the session's rollout file.

use serde::Deserialize;
use serde_json::Value;
use serde_with::apply;

use super::answer_or_silence;
use crate::conversation::agent::{AskSubject, RunEnd, Tokens};
use crate::harness::codex::wire::message_activities;
use crate::harness::draft::Activity;
use crate::harness::json::{self, List, Text, or_default};
use crate::harness::terminal::journal::{DialogDetails, JournalNote};

/// How many characters of a command a dialog is sure to show.
const SHOWN_COMMAND_CHARS: usize = 1000;

/// One line of a rollout.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct RolloutLine {
    #[serde(rename = "type")]
    kind: RolloutLineKind,
    payload: RolloutPayload,
}

/// The kinds of line whose payload names no kind of its own.
#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum RolloutLineKind {
    SessionMeta,
    TurnContext,
    TokenUsageRecord,
    #[default]
    #[serde(other)]
    Other,
}

/// The content of a line. Each kind has only some of the fields.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct RolloutPayload {
    #[serde(rename = "type")]
    kind: RolloutPayloadKind,
    /// The id of the session.
    id: Option<Text>,
    model: Option<Text>,
    usage: RolloutUsage,
    last_agent_message: Option<Text>,
    error: RolloutError,
    call_id: Option<Text>,
    /// The tool of a call.
    name: String,
    /// The input of a call that takes free text.
    input: Option<Text>,
    /// The input of any other call, as JSON text. [`CommandArguments`] reads it.
    arguments: String,
    item: RolloutItem,
}

/// The kinds of payload that we read. A task here is a run.
#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum RolloutPayloadKind {
    TaskStarted,
    TaskComplete,
    TurnAborted,
    #[serde(alias = "custom_tool_call")]
    FunctionCall,
    #[serde(alias = "custom_tool_call_output")]
    FunctionCallOutput,
    ItemCompleted,
    #[default]
    #[serde(other)]
    Other,
}

/// The tokens of one call to the model.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct RolloutUsage {
    total_tokens: Option<u64>,
    cached_input_tokens: u64,
    output_tokens: u64,
}

/// Why a run failed.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct RolloutError {
    message: Option<Text>,
}

/// The arguments of a call that runs a command.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct CommandArguments {
    cmd: Option<Text>,
    justification: Option<Text>,
}

/// A part of a run that has been completed.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct RolloutItem {
    #[serde(rename = "type")]
    kind: RolloutItemKind,
    content: List<RolloutText>,
    phase: Option<String>,
    delivery: String,
    /// Where a generated image was saved.
    #[serde(alias = "savedPath")]
    saved_path: Option<Text>,
}

/// The kinds of [`RolloutItem`] that we tell apart.
#[derive(Default, Deserialize)]
enum RolloutItemKind {
    AgentMessage,
    /// What a `Stop` hook told the model as it sent it back to work.
    HookPrompt,
    CollabAgentToolCall,
    SubAgentActivity,
    #[default]
    #[serde(other)]
    Other,
}

/// A piece of a message.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct RolloutText {
    text: String,
}

/// What a line of the rollout says.
pub fn notes(record: &Value) -> Vec<JournalNote> {
    let RolloutLine { kind, payload } = json::read(record);
    let note = match (kind, &payload.kind) {
        (RolloutLineKind::SessionMeta, _) => payload.id.as_deref().map(|id| JournalNote::Session(id.into())),
        (RolloutLineKind::TurnContext, _) => payload.model.map(|model| JournalNote::Model(model.into())),
        (RolloutLineKind::TokenUsageRecord, _) => {
            let RolloutUsage { total_tokens, cached_input_tokens, output_tokens } = payload.usage;
            total_tokens.map(|total| JournalNote::Tokens(Tokens::from_total(total, output_tokens, cached_input_tokens)))
        }
        (_, RolloutPayloadKind::TaskStarted) => Some(JournalNote::RunBegan),
        (_, RolloutPayloadKind::TaskComplete) => Some(JournalNote::RunEnded(match payload.error.message {
            Some(error) => RunEnd::Failed(error.into()),
            None => answer_or_silence(payload.last_agent_message),
        })),
        (_, RolloutPayloadKind::TurnAborted) => Some(JournalNote::RunEnded(RunEnd::Interrupted)),
        (_, RolloutPayloadKind::FunctionCall) => return call_notes(payload),
        (_, RolloutPayloadKind::FunctionCallOutput) => payload.call_id.map(|id| JournalNote::CallEnded(id.into())),
        (_, RolloutPayloadKind::ItemCompleted) => return item_notes(payload.item),
        (_, RolloutPayloadKind::Other) => None,
    };
    Vec::from_iter(note)
}

fn item_notes(item: RolloutItem) -> Vec<JournalNote> {
    let mut notes = vec![JournalNote::Progress];
    match item.kind {
        RolloutItemKind::CollabAgentToolCall | RolloutItemKind::SubAgentActivity => {
            return vec![JournalNote::HelperStarted];
        }
        RolloutItemKind::AgentMessage => {
            let message: String = item.content.iter().map(|part| part.text.as_str()).collect();
            if item.delivery != "async" {
                let activities = message_activities(&message, item.phase.as_deref());
                notes.extend(activities.into_iter().map(JournalNote::Activity));
            } else if !message.trim().is_empty() {
                notes.push(JournalNote::InterimMessage(message));
            }
        }
        RolloutItemKind::HookPrompt => notes.push(JournalNote::Activity(Activity::SentBack)),
        RolloutItemKind::Other => {
            notes.extend(item.saved_path.as_deref().map(|path| JournalNote::Picture(path.into())))
        }
    }
    notes
}

/// The step of a tool call, and the dialogs that it may lead to.
fn call_notes(call: RolloutPayload) -> Vec<JournalNote> {
    let mut notes = vec![JournalNote::Activity(Activity::WentOn)];
    let arguments: CommandArguments = json::parse(call.arguments.as_bytes());
    let patch = if call.name == "apply_patch" { call.input } else { None };
    let Some(command) = patch.or(arguments.cmd).map(String::from) else {
        notes.push(if call.name == "spawn_agent" { JournalNote::HelperStarted } else { JournalNote::Progress });
        return notes;
    };
    let expect = |must_show: String, subject| {
        JournalNote::DialogExpected(DialogDetails {
            call_key: Some(call.call_id.as_deref().unwrap_or_default().to_owned()),
            must_show,
            reason: arguments.justification.clone().map(String::from),
            ..DialogDetails::new(subject)
        })
    };
    // The first option follows a whole command, so a longer command that begins alike is not mistaken for it.
    let must_show = match command.char_indices().nth(SHOWN_COMMAND_CHARS) {
        Some((cut, _)) => format!("$ {}", &command[..cut]),
        None => format!("$ {command} › 1."),
    };
    notes.push(expect(must_show, AskSubject::Command(command.clone())));
    match command.find("*** Begin Patch") {
        Some(start) => {
            notes.push(expect("make the following edits?".to_owned(), AskSubject::Diff(command[start..].to_owned())));
            notes.push(JournalNote::Step("Editing files".to_owned()));
        }
        None => notes.push(JournalNote::Step(command)),
    }
    notes
}
