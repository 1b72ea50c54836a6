//! Reads Claude Code's journal, which holds the payloads of its hooks, and the rows of its transcript.

use serde::Deserialize;
use serde_json::Value;
use serde_with::apply;

use super::answer_or_silence;
use crate::conversation::agent::{AskSubject, Question, RunEnd, Task, TaskKind};
use crate::harness::claude::activity::activities;
use crate::harness::claude::wire::{ClaudeFrame, ToolInput, ToolQuestion, TranscriptRow};
use crate::harness::json::{self, List, Text, or_default};
use crate::harness::terminal::journal::{DialogDetails, JournalNote};

/// The hooks that write to the journal. Each is a [`HookEvent`].
pub const HOOKS: [&str; 8] = [
    "UserPromptSubmit",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "PostToolUseFailure",
    "Stop",
    "StopFailure",
    "Interrupt",
];

/// Follows the transcript `$1` from the first row of the prompt `$2`, which is written just after the prompt's hook.
const FOLLOW_TRANSCRIPT: &str = r#"
for _ in $(seq 100); do
    hit=$(grep -a -s -n -o -F -m 1 -e "$2" "$1") && exec tail -n "+${hit%%:*}" -f "$1"
    sleep 0.1
done
exit 1
"#;

/// What Claude Code gives a hook. Each kind of hook gets only some of the fields.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct HookPayload {
    /// `None` in a row of the transcript.
    hook_event_name: Option<HookEvent>,
    session_id: Option<Text>,
    prompt_id: Option<Text>,
    transcript_path: Option<Text>,
    model: Option<Text>,
    /// The helper that the hook is about.
    agent_id: Option<Text>,
    agent_type: Option<Text>,
    tool_name: Option<Text>,
    /// Kept whole, since it is shown. [`ToolInput`] reads it.
    tool_input: Value,
    /// The answer, or the sentence of an error.
    last_assistant_message: Option<Text>,
    /// The kind of an error.
    error: Option<Text>,
    background_tasks: List<HookTask>,
    /// A `Stop` hook of the user's has sent the agent back to work since the last `Stop`.
    stop_hook_active: bool,
}

/// The moments at which a hook runs.
#[derive(Clone, Copy, Deserialize)]
enum HookEvent {
    UserPromptSubmit,
    PreToolUse,
    PermissionRequest,
    PostToolUse,
    PostToolUseFailure,
    /// A run has ended normally.
    Stop,
    StopFailure,
    Interrupt,
    #[serde(other)]
    Other,
}

/// A background task, as the `Stop` hook lists it.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct HookTask {
    id: Option<Text>,
    #[serde(rename = "type")]
    kind: String,
    command: Option<Text>,
    description: Option<Text>,
}

/// What a hook's payload, or a row of the transcript, says.
pub fn notes(record: &Value) -> Vec<JournalNote> {
    let hook: HookPayload = json::read(record);
    let Some(event) = hook.hook_event_name else { return transcript_notes(record) };
    let model = hook.model.clone().map(|model| JournalNote::Model(model.into()));
    let mut notes = Vec::new();
    match event {
        HookEvent::PermissionRequest => notes.push(JournalNote::DialogExpected(hook.dialog())),
        HookEvent::PostToolUse | HookEvent::PostToolUseFailure => notes.push(JournalNote::CallEnded(hook.call_key())),
        HookEvent::PreToolUse => {
            let input: ToolInput = json::read(&hook.tool_input);
            notes.extend(input.command.or(hook.tool_name).map(|step| JournalNote::Step(step.into())));
            notes.extend(model);
        }
        // A helper's beginning and end are not the run's.
        _ if hook.agent_id.is_some() => {}
        HookEvent::UserPromptSubmit => {
            notes.extend(hook.session_id.as_deref().map(|id| JournalNote::Session(id.into())));
            notes.push(JournalNote::RunBegan);
            if let (Some(path), Some(prompt)) = (hook.transcript_path.as_deref(), hook.prompt_id.as_deref()) {
                let follower = ["sh", "-c", FOLLOW_TRANSCRIPT, "sh", path, prompt];
                notes.push(JournalNote::FollowTranscript(follower.map(String::from).into()));
            }
        }
        HookEvent::Stop => {
            if hook.stop_hook_active {
                notes.push(JournalNote::RunBegan);
            }
            notes.extend(model);
            notes.push(JournalNote::Tasks(hook.background_tasks.iter().filter_map(task).collect()));
            notes.push(JournalNote::RunEnded(answer_or_silence(hook.last_assistant_message)));
        }
        HookEvent::StopFailure => {
            let error = hook.last_assistant_message.or(hook.error);
            notes.push(JournalNote::RunEnded(error.map_or(RunEnd::Silent, |error| RunEnd::Failed(error.into()))));
        }
        HookEvent::Interrupt => notes.push(JournalNote::RunEnded(RunEnd::Interrupted)),
        HookEvent::Other => {}
    }
    notes
}

fn transcript_notes(record: &Value) -> Vec<JournalNote> {
    let row: TranscriptRow = json::read(record);
    let frame: ClaudeFrame = json::read(record);
    let is_api_error = matches!(&frame, ClaudeFrame::Assistant(frame) if frame.is_api_error());
    if row.is_sidechain {
        Vec::new()
    } else if row.prompt_source.is_some() {
        vec![JournalNote::TranscriptBegan]
    } else if is_api_error || row.subtype == "turn_duration" {
        vec![JournalNote::TranscriptEnded]
    } else {
        activities(&frame).into_iter().map(JournalNote::Activity).collect()
    }
}

impl HookPayload {
    /// Names a tool call by its helper and its input, since a `PermissionRequest` carries no id.
    fn call_key(&self) -> String {
        // The answers are added to the input of a question once it is answered.
        let input = self.tool_input.get("questions").unwrap_or(&self.tool_input);
        format!("{} {input}", self.agent_id.as_deref().unwrap_or_default())
    }

    /// The dialog that a `PermissionRequest` announces. Every dialog has its hook, so it need show nothing special.
    fn dialog(&self) -> DialogDetails {
        let tool = self.tool_name.as_deref().unwrap_or_default();
        let input: ToolInput = json::read(&self.tool_input);
        let path = input.file_path.as_deref().unwrap_or_default();
        let subject = match tool {
            "Bash" => AskSubject::Command(input.command.as_deref().unwrap_or_default().to_owned()),
            "Write" => AskSubject::Diff(format!("+++ {path}\n{}", diff_lines('+', input.content.as_deref()))),
            "Edit" if !input.replace_all => {
                let removed = diff_lines('-', input.old_string.as_deref());
                let added = diff_lines('+', input.new_string.as_deref());
                AskSubject::Diff(format!("--- {path}\n+++ {path}\n{removed}{added}"))
            }
            "AskUserQuestion" if !input.questions.is_empty() => {
                AskSubject::Questions(input.questions.iter().map(question).collect())
            }
            _ => AskSubject::Tool { name: tool.to_owned(), input: format!("{:#}", self.tool_input) },
        };
        DialogDetails {
            call_key: Some(self.call_key()),
            files: if matches!(tool, "Write" | "Edit") { vec![path.into()] } else { Vec::new() },
            helper: self.agent_id.clone().map(|id| self.agent_type.clone().unwrap_or(id).into()),
            reason: input.description.clone().map(String::from),
            multi_select: (0..input.questions.len()).filter(|&index| input.questions[index].multi_select).collect(),
            ..DialogDetails::new(subject)
        }
    }
}

/// Each line of `text` after `sign`.
fn diff_lines(sign: char, text: Option<&str>) -> String {
    text.unwrap_or_default().lines().map(|line| format!("{sign}{line}\n")).collect()
}

/// An option without a label keeps its place, since options are chosen by their numbers.
fn question(asked: &ToolQuestion) -> Question {
    let labels = asked.options.iter().map(|option| option.label.as_deref().unwrap_or_default().to_owned());
    Question { text: asked.question.clone(), options: labels.collect() }
}

fn task(listed: &HookTask) -> Option<Task> {
    Some(Task {
        id: listed.id.as_deref()?.into(),
        kind: if listed.kind == "subagent" { TaskKind::Helper } else { TaskKind::Command },
        title: listed.command.as_deref().or(listed.description.as_deref())?.to_owned(),
    })
}
