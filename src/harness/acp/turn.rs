//! Folds the updates of one prompt into steps, open tool calls and an answer.

use serde_json::{Map, Value};
use tokio::time::Instant;

use super::content::Content;
use super::message::{ANSWER_LIMIT_MIB, StreamedMessage};
use crate::conversation::RunId;
use crate::conversation::agent::{AskSubject, Event, RunEnd, StopReport};
use crate::harness::errors::without_json;
use crate::harness::machine::{Effect, InlinePicture, MAX_INLINE_PICTURES, Out, count, items, label, words};

/// How many open tool calls are remembered. Beyond it the oldest is forgotten.
pub const CALL_LIMIT: usize = 64;
/// For each remembered field of a tool call. A request for approval usually repeats them anyway.
const FIELD_LIMIT: usize = 256 << 10;
/// How many kinds of content that cannot be shown are named in one turn.
const MAX_UNSHOWN: usize = 3;

pub struct Turn {
    pub id: RunId,
    pub message: StreamedMessage,
    message_id: Option<String>,
    /// codex-acp has said that the turn failed. It sends the error as the last message, and then `end_turn`.
    has_failed: bool,
    pictures: usize,
    /// The media types that the thread has been told it cannot be shown.
    unshown: Vec<String>,
    pub calls: Vec<Call>,
    /// Why the last thing that the agent did, a tool call, failed.
    tool_failure: Option<String>,
    step: String,
}

/// A tool call that has not finished.
pub struct Call {
    pub id: String,
    pub since: Instant,
    /// It waits for a person or was denied, so nothing of it runs.
    pub asking: bool,
    /// What a person has allowed it, which it need not ask for twice.
    pub allowed: Option<AskSubject>,
    /// Updates carry only what has changed.
    pub fields: Map<String, Value>,
}

impl Call {
    fn is(&self, kind: &str) -> bool {
        !self.asking && self.fields.get("kind").is_some_and(|own| own == kind)
    }

    pub fn runs_command(&self) -> bool {
        self.is("execute")
    }

    /// The protocol has no sub-agents. Agents show theirs as a call of this kind.
    pub fn runs_helper(&self) -> bool {
        self.is("think")
    }
}

impl Turn {
    pub fn new(id: RunId) -> Self {
        Self {
            id,
            message: StreamedMessage::default(),
            message_id: None,
            has_failed: false,
            pictures: 0,
            unshown: Vec::new(),
            calls: Vec::new(),
            tool_failure: None,
            step: String::new(),
        }
    }

    pub fn update(&mut self, update: &Value, out: &mut Out) {
        match update["sessionUpdate"].as_str().unwrap_or_default() {
            "agent_message_chunk" | "agent_thought_chunk" if is_aside(update) => out.progress(),
            "agent_message_chunk" => self.hear(update, out),
            "agent_thought_chunk" => self.think(update["content"]["text"].as_str().unwrap_or_default(), out),
            "tool_call" => {
                if !is_aside(update) {
                    self.pass_text_on(false, out);
                }
                self.track(update, out);
            }
            "tool_call_update" => self.track(update, out),
            "plan" => {
                let current = items(&update["entries"]).iter().find(|entry| entry["status"] == "in_progress");
                self.show(current.and_then(|entry| words(&entry["content"])), out);
            }
            "session_info_update" if tells_of_failure(update) && !self.has_failed => {
                self.has_failed = true;
                self.pass_text_on(true, out);
            }
            _ => {}
        }
    }

    /// Takes the last message again from a replay of the session, after [`Self::verdict`].
    pub fn reread(&mut self, update: &Value, out: &mut Out) {
        if update["sessionUpdate"] == "agent_message_chunk"
            && words(&update["messageId"]) == self.message_id.as_deref()
            && let Content::Markdown(text) = Content::read(&update["content"])
        {
            self.message.push(&text, out.now);
        }
    }

    /// What a Stop would end now.
    pub fn running(&self) -> StopReport {
        let commands = count(self.calls.iter().filter(|call| call.runs_command()));
        StopReport {
            commands,
            helpers: count(self.calls.iter().filter(|call| call.runs_helper())),
            ..StopReport::default()
        }
    }

    pub fn call(&mut self, id: &str) -> Option<&mut Call> {
        self.calls.iter_mut().find(|call| call.id == id)
    }

    /// How the turn ended, given the prompt's `stopReason`.
    pub fn verdict(&mut self, reason: &str, title: &str, out: &mut Out) -> RunEnd {
        let shortfall = match reason {
            "cancelled" => return RunEnd::Interrupted,
            "max_tokens" => Some(format!("{title} reached its limit of tokens.")),
            "max_turn_requests" => Some(format!("{title} reached its limit of model requests in one turn.")),
            "refusal" => Some(format!("{title} refused to go on.")),
            _ if self.has_failed => {
                let error = self.message.take_text().map(|text| text.trim().to_owned());
                return RunEnd::Failed(
                    error.unwrap_or_else(|| format!("{title} said that the turn failed, but not why.")),
                );
            }
            _ if self.message.is_truncated => Some(truncation_warning()),
            _ => None,
        };
        let Some(text) = self.message.take_text() else {
            return shortfall.or(self.tool_failure.take()).map_or(RunEnd::Silent, RunEnd::Failed);
        };
        if let Some(shortfall) = shortfall {
            out.emit(Event::Warning(shortfall));
        }
        RunEnd::Answered(text)
    }

    fn hear(&mut self, chunk: &Value, out: &mut Out) {
        out.progress();
        match Content::read(&chunk["content"]) {
            Content::Markdown(text) if text.is_empty() => {}
            Content::Markdown(text) => {
                if let Some(id) = words(&chunk["messageId"]).filter(|&id| self.message_id.as_deref() != Some(id)) {
                    self.message_id = Some(id.to_owned());
                    if !self.message.is_continued_by(&text) {
                        self.pass_text_on(true, out);
                    }
                }
                self.message.push(&text, out.now);
            }
            Content::Picture(picture) => self.show_picture(picture, out),
            Content::Other(media_type) => {
                if self.unshown.len() < MAX_UNSHOWN && !self.unshown.contains(&media_type) {
                    out.emit(Event::Warning(format!("The agent sent content that can't be shown here: {media_type}")));
                    self.unshown.push(media_type);
                }
            }
        }
    }

    fn show_picture(&mut self, picture: InlinePicture, out: &mut Out) {
        self.pictures += 1;
        if self.pictures <= MAX_INLINE_PICTURES {
            out.push(Effect::SavePicture(picture));
        } else if self.pictures == MAX_INLINE_PICTURES + 1 {
            out.emit(Event::Warning(format!("Only the first {MAX_INLINE_PICTURES} images of a turn are shown.")));
        }
    }

    /// The images of a tool that generates them are for people. Those that a tool reads or captures are for the model.
    fn show_generated(&mut self, update: &Value, title: &str, out: &mut Out) {
        if !title.to_lowercase().contains("generat") {
            return;
        }
        for part in items(&update["content"]) {
            if let Content::Picture(picture) = Content::read(&part["content"]) {
                self.show_picture(picture, out);
            }
        }
    }

    /// Gemini CLI announces its retries as thoughts, and then streams the answer again from its start.
    fn think(&mut self, thought: &str, out: &mut Out) {
        if thought.starts_with("[Retry ") {
            self.message = StreamedMessage::default();
            out.emit(Event::Retrying(label(&without_json(thought))));
        } else if thought.starts_with("_[Stream interrupted") {
            self.message = StreamedMessage::default();
        } else {
            out.progress();
        }
    }

    fn track(&mut self, update: &Value, out: &mut Out) {
        let id = label(update["toolCallId"].as_str().unwrap_or_default());
        if matches!(update["status"].as_str(), Some("completed" | "failed")) {
            let call = self.calls.extract_if(.., |call| call.id == id).next();
            let known = |key: &str| words(&update[key]).or_else(|| words(call.as_ref()?.fields.get(key)?));
            if known("kind") != Some("read") {
                self.show_generated(update, known("title").unwrap_or_default(), out);
            }
            // A denial is no failure, though it ends opencode's turn.
            let denied = call.is_some_and(|call| call.asking);
            let failure = text_of(update).filter(|_| update["status"] == "failed" && !denied);
            self.tool_failure = failure.map(|text| label(&text));
            return out.progress();
        }
        // A late update of a call that has finished does not open it again.
        if update["sessionUpdate"] == "tool_call" && self.call(&id).is_none() {
            if self.calls.len() == CALL_LIMIT {
                self.calls.remove(0);
            }
            self.calls.push(Call { id: id.clone(), since: out.now, asking: false, allowed: None, fields: Map::new() });
        }
        if let Some(call) = self.call(&id) {
            for key in ["kind", "title", "rawInput", "locations", "content"] {
                let Some(value) = update.get(key).filter(|value| !value.is_null()) else { continue };
                if value.to_string().len() <= FIELD_LIMIT {
                    call.fields.insert(key.to_owned(), value.clone());
                } else {
                    call.fields.remove(key);
                }
            }
        }
        // opencode keeps its plan in a tool.
        let todo = items(&update["rawInput"]["todos"]).iter().find(|todo| todo["status"] == "in_progress");
        self.show(todo.and_then(|todo| words(&todo["content"])).or(words(&update["title"])), out);
    }

    fn show(&mut self, step: Option<&str>, out: &mut Out) {
        match step.map(label).filter(|step| *step != self.step) {
            Some(step) => {
                self.step.clone_from(&step);
                out.emit(Event::Step(step));
            }
            None => out.progress(),
        }
    }

    /// Reports the text so far as a passage, because it is not the turn's last message.
    pub fn pass_text_on(&mut self, finished: bool, out: &mut Out) {
        let message = std::mem::take(&mut self.message);
        if message.is_truncated {
            out.emit(Event::Warning(truncation_warning()));
        }
        if !message.is_summary() {
            out.passage(message.into_passage(finished));
        }
    }
}

fn tells_of_failure(update: &Value) -> bool {
    update["_meta"]["codex"]["threadStatus"]["type"] == "systemError"
}

fn truncation_warning() -> String {
    format!("The answer is cut off at the limit of {ANSWER_LIMIT_MIB} MiB.")
}

/// Whether an update is not the main agent's own: a helper's, or a note from the agent's program.
///
/// claude-agent-acp and Qwen Code send a helper's updates in the main session, and name the call that runs it.
pub fn is_aside(update: &Value) -> bool {
    let meta = &update["_meta"];
    let is_from_helper = meta["claudeCode"]["parentToolUseId"].is_string() || meta["parentToolCallId"].is_string();
    let tells_of_mode = update["content"]["text"].as_str().is_some_and(|text| text.starts_with("[MODE_UPDATE]"));
    is_from_helper || tells_of_mode || meta["source"] == "background_task_completed"
}

/// The text among a tool call's content.
pub fn text_of(call: &Value) -> Option<String> {
    let texts: Vec<_> = items(&call["content"]).iter().filter_map(|part| words(&part["content"]["text"])).collect();
    (!texts.is_empty()).then(|| texts.join("\n"))
}
