//! Reads what became of earlier prompts from the session's transcript.

use serde_json::Value;

use super::activity::activities;
use super::wire::{ClaudeFrame, ModelStopReason, TranscriptRow};
use crate::conversation::agent::{Passage, PromptFate, RunEnd};
use crate::conversation::{PromptId, RunId, SessionId};
use crate::harness::draft::AnswerDraft;
use crate::harness::{json, off_thread};
use crate::process::{Program, Site};

/// The limit for the part of a transcript that follows the prompts in question. A longer one settles nothing.
const MAX_BYTES: u64 = 32 << 20;

/// Prints the transcript of session `$1` from the first row that has one of the lines of `$2`.
const PRINT_TRANSCRIPT: &str = r#"
for file in "${CLAUDE_CONFIG_DIR:-$HOME/.claude}"/projects/*/"$1".jsonl; do
    hit=$(grep -a -n -F -m 1 -e "$2" "$file")
    case $? in
        0) exec tail -n "+${hit%%:*}" "$file" ;;
        1) exit 0 ;;
    esac
done
exit 1"#;

/// What a transcript says of the prompts in question.
#[derive(Default)]
pub struct TranscriptFindings {
    pub fates: Vec<(PromptId, PromptFate)>,
    /// The passages of the runs that hold the prompts, oldest first.
    pub passages: Vec<Passage>,
}

/// Looks `prompts` up in the transcript of `session`. A transcript that can't be read settles none of them.
pub async fn look_up(site: &Site, session: &SessionId, prompts: Vec<PromptId>) -> TranscriptFindings {
    let patterns = prompts.iter().map(quoted).collect::<Vec<_>>().join("\n");
    let program = Program::new(["sh", "-c", PRINT_TRANSCRIPT, "sh", session.as_str(), &patterns]);
    match site.run(program, MAX_BYTES).await {
        Ok(output) if output.ending.success() => return off_thread(move || read(&output.stdout, &prompts)).await,
        Ok(_) => tracing::warn!("Claude Code's transcript was not found"),
        Err(error) => tracing::warn!(%error, "Claude Code's transcript could not be read"),
    }
    TranscriptFindings::default()
}

/// Looks `prompts` up in `transcript`, which must reach from before the first of them to the end.
pub fn read(transcript: &[u8], prompts: &[PromptId]) -> TranscriptFindings {
    let runs = runs_holding(prompts, transcript);
    let text = String::from_utf8_lossy(transcript);
    let mut fates = Vec::new();
    for prompt in prompts {
        match runs.iter().find(|run| run.prompts.contains(prompt)) {
            Some(run) => fates.push((prompt.clone(), run.fate())),
            // The prompt is named in a row that is torn, or of a kind that we do not know.
            None if text.contains(&quoted(prompt)) => {}
            None => fates.push((prompt.clone(), PromptFate::NeverReceived)),
        }
    }
    TranscriptFindings { fates, passages: runs.into_iter().flat_map(|run| run.passages).collect() }
}

/// A run as the transcript has it.
struct RecordedRun {
    /// The prompts in question that it holds.
    prompts: Vec<PromptId>,
    /// The id of its first prompt, which named it while it ran.
    id: Option<RunId>,
    /// How it ended, if no further row belongs to it.
    end: RunEnd,
    draft: AnswerDraft,
    passages: Vec<Passage>,
}

impl RecordedRun {
    fn new(id: Option<RunId>) -> Self {
        Self { prompts: Vec::new(), id, end: RunEnd::Interrupted, draft: AnswerDraft::default(), passages: Vec::new() }
    }

    fn closed(mut self) -> Self {
        let (passage, end) = self.draft.end(self.end);
        self.passages.extend(passage);
        Self { end, ..self }
    }

    /// The fate of each of its prompts, of which it must have one.
    fn fate(&self) -> PromptFate {
        let id = self.id.clone().unwrap_or_else(|| self.prompts[0].as_str().into());
        PromptFate::Ran(id, self.end.clone())
    }
}

/// The runs in `transcript` that hold any of `prompts`, oldest first.
fn runs_holding(prompts: &[PromptId], transcript: &[u8]) -> Vec<RecordedRun> {
    let mut runs = Vec::new();
    let mut run = RecordedRun::new(None);
    for line in transcript.split(|&byte| byte == b'\n') {
        let Ok(value) = serde_json::from_slice::<Value>(line) else { continue };
        let row: TranscriptRow = json::read(&value);
        if row.is_sidechain {
            continue;
        }
        let frame: ClaudeFrame = json::read(&value);
        let ids = prompt_ids(&row, &frame);
        let ours: Vec<_> = prompts.iter().filter(|prompt| ids.contains(&prompt.as_str())).cloned().collect();
        if matches!(frame, ClaudeFrame::User(_)) && (!ours.is_empty() || row.prompt_source.is_some()) {
            runs.push(run.closed());
            run = RecordedRun::new(ids.first().map(|&id| id.into()));
        }
        for activity in activities(&frame) {
            run.passages.extend(run.draft.follow(activity));
        }
        if !ours.is_empty() {
            run.end = RunEnd::Interrupted;
            run.passages.extend(run.draft.take_as_finished());
            run.prompts.extend(ours);
        } else if let Some(end) = end_if_last(&row, &frame) {
            run.end = end;
        }
    }
    runs.push(run.closed());
    runs.retain(|run| !run.prompts.is_empty());
    runs
}

/// The prompts that a row gives to the model, oldest first.
fn prompt_ids<'a>(row: &'a TranscriptRow, frame: &ClaudeFrame) -> Vec<&'a str> {
    match frame {
        ClaudeFrame::User(_) => row.merged_send_uuids.texts().chain(row.uuid.as_deref()).collect(),
        _ => Vec::from_iter(row.attachment.joined_prompt()),
    }
}

/// How the run ended if this row is its last. Returns `None` for a row that does not tell.
fn end_if_last(row: &TranscriptRow, frame: &ClaudeFrame) -> Option<RunEnd> {
    if row.hook_feedback.is_some() {
        return Some(RunEnd::Interrupted);
    }
    let ClaudeFrame::Assistant(frame) = frame else { return None };
    let message = &frame.message;
    if frame.is_api_error() {
        return Some(RunEnd::Failed(message.last_text().unwrap_or_default().to_owned()));
    }
    // A resume closes a run that was cut off with a message of Claude Code's own.
    if message.is_synthetic() {
        return None;
    }
    // A row has one block, so one without text may be the thinking before an answer that was never written.
    match message.last_text() {
        Some(text) if message.stop_reason == ModelStopReason::EndTurn => Some(RunEnd::Answered(text.to_owned())),
        _ => Some(RunEnd::Interrupted),
    }
}

/// A prompt's id as the transcript spells it.
fn quoted(prompt: &PromptId) -> String {
    Value::from(prompt.as_str()).to_string()
}
