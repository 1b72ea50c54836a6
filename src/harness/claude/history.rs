//! What became of earlier prompts, by the session's transcript.

use serde_json::Value;

use super::activity::{MADE_UP, activities, is_api_error};
use super::report::text_of;
use crate::conversation::agent::{Passage, PromptFate, RunEnd};
use crate::conversation::{PromptId, RunId, SessionId};
use crate::harness::draft::Draft;
use crate::harness::machine::{items, words};
use crate::harness::{finished, probe};
use crate::process::Site;

/// For the part of a transcript that follows the prompts in question. A longer one settles nothing.
const LIMIT: u64 = 32 << 20;

/// Prints the transcript of session `$1` from the first row that has one of the lines of `$2`.
const SCRIPT: &str = r#"
for file in "${CLAUDE_CONFIG_DIR:-$HOME/.claude}"/projects/*/"$1".jsonl; do
    hit=$(grep -a -n -F -m 1 -e "$2" "$file")
    case $? in
        0) exec tail -n "+${hit%%:*}" "$file" ;;
        1) exit 0 ;;
    esac
done
exit 1"#;

#[derive(Default)]
pub struct History {
    pub fates: Vec<(PromptId, PromptFate)>,
    /// Those of the turns that hold the prompts, oldest first.
    pub passages: Vec<Passage>,
}

pub async fn inquire(site: &Site, session: &SessionId, prompts: Vec<PromptId>) -> History {
    let quoted: Vec<_> = prompts.iter().map(|prompt| Value::from(prompt.as_str()).to_string()).collect();
    let program = probe::program(&[], &["sh", "-c", SCRIPT, "sh", session.as_str(), &quoted.join("\n")]);
    match site.run(program, LIMIT).await {
        Ok(output) if output.ending.code == Some(0) => {
            return finished(tokio::task::spawn_blocking(move || read(&output.stdout, &prompts))).await;
        }
        Ok(_) => tracing::warn!("Claude Code's transcript was not found"),
        Err(error) => tracing::warn!(%error, "Claude Code's transcript could not be read"),
    }
    History::default()
}

struct Turn {
    /// The prompts in question that it holds.
    prompts: Vec<PromptId>,
    /// Its first prompt names it, as it did while it ran.
    id: Option<RunId>,
    end: RunEnd,
    draft: Draft,
    passages: Vec<Passage>,
}

impl Turn {
    fn new(id: Option<RunId>) -> Self {
        Self { prompts: Vec::new(), id, end: RunEnd::Interrupted, draft: Draft::default(), passages: Vec::new() }
    }

    fn closed(mut self) -> Self {
        let (passage, end) = self.draft.end(self.end);
        self.passages.extend(passage);
        Self { end, ..self }
    }
}

/// `transcript` must reach from before the first of `prompts` to the end.
pub fn read(transcript: &[u8], prompts: &[PromptId]) -> History {
    let mut turns = Vec::new();
    let mut turn = Turn::new(None);
    for row in transcript.split(|&byte| byte == b'\n').filter_map(|row| serde_json::from_slice::<Value>(row).ok()) {
        if row["isSidechain"] == true {
            continue;
        }
        let ids = prompt_ids(&row);
        let ours: Vec<_> = prompts.iter().filter(|prompt| ids.contains(&prompt.as_str())).cloned().collect();
        if row["type"] == "user" && (!ours.is_empty() || row["promptSource"].is_string()) {
            let next = Turn::new(ids.first().map(|&id| id.into()));
            turns.push(std::mem::replace(&mut turn, next).closed());
        }
        turn.passages.extend(activities(&row).into_iter().filter_map(|activity| turn.draft.follow(activity)));
        if !ours.is_empty() {
            turn.end = RunEnd::Interrupted;
            turn.passages.extend(turn.draft.take_as_finished());
            turn.prompts.extend(ours);
        } else if let Some(end) = ending(&row) {
            turn.end = end;
        }
    }
    turns.push(turn.closed());
    turns.retain(|turn| !turn.prompts.is_empty());

    let text = String::from_utf8_lossy(transcript);
    let fate = |prompt: &PromptId| match turns.iter().find(|turn| turn.prompts.contains(prompt)) {
        Some(turn) => {
            let id = turn.id.clone().unwrap_or_else(|| turn.prompts[0].as_str().into());
            Some(PromptFate::Ran(id, turn.end.clone()))
        }
        // Named in a row that is torn, or of a kind that we do not know.
        None if text.contains(&Value::from(prompt.as_str()).to_string()) => None,
        None => Some(PromptFate::NeverReceived),
    };
    let fates = prompts.iter().filter_map(|prompt| Some((prompt.clone(), fate(prompt)?))).collect();
    History { fates, passages: turns.into_iter().flat_map(|turn| turn.passages).collect() }
}

/// The messages that a row gives to the model, oldest first.
fn prompt_ids(row: &Value) -> Vec<&str> {
    match row["type"].as_str() {
        Some("user") => items(&row["mergedSendUuids"]).iter().chain([&row["uuid"]]).filter_map(words).collect(),
        Some("attachment") if row["attachment"]["type"] == "queued_command" => {
            words(&row["attachment"]["source_uuid"]).into_iter().collect()
        }
        _ => Vec::new(),
    }
}

/// How the turn stands if this row is its last, for a row that tells.
fn ending(row: &Value) -> Option<RunEnd> {
    let message = &row["message"];
    // A hook has sent the model back to work.
    if row["hookFeedback"].is_object() {
        return Some(RunEnd::Interrupted);
    }
    if row["type"] != "assistant" {
        return None;
    }
    if is_api_error(row) {
        return Some(RunEnd::Failed(text_of(message).unwrap_or_default().to_owned()));
    }
    // A resume closes a turn that was cut off with a made-up message.
    if message["model"] == MADE_UP {
        return None;
    }
    // A row has one block, so one without text may be the thinking before an answer that was never written.
    let answer = text_of(message).filter(|_| message["stop_reason"] == "end_turn");
    Some(answer.map_or(RunEnd::Interrupted, |text| RunEnd::Answered(text.to_owned())))
}
