//! Folds the updates of one prompt into steps, open tool calls and an answer.

use std::time::Duration;

use serde_json::{Map, Value};
use tokio::time::Instant;

use super::failure::unwrap_body;
use crate::conversation::RunId;
use crate::conversation::agent::{Event, RunEnd, Subject, Sweep};
use crate::harness::machine::{Out, count, items, label, words};

const ANSWER_LIMIT_MIB: usize = 4;
pub const ANSWER_LIMIT: usize = ANSWER_LIMIT_MIB << 20;
/// How many open tool calls are remembered. Beyond it the oldest is forgotten.
pub const CALL_LIMIT: usize = 64;
/// For each remembered field of a tool call. A request for approval usually repeats them anyway.
const FIELD_LIMIT: usize = 256 << 10;

/// Less than the shortest wait before a retry.
const PAUSE: Duration = Duration::from_millis(1500);

pub struct Turn {
    pub id: RunId,
    /// The newest message, unless a tool call has followed it, which makes it narration.
    text: String,
    message_id: Option<String>,
    /// When the newest part of `text` came.
    heard: Option<Instant>,
    /// `text` stood still for long enough that its stream may have been cut and begun again.
    pub paused: bool,
    overflowed: bool,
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
    pub allowed: Option<Subject>,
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
            text: String::new(),
            message_id: None,
            heard: None,
            paused: false,
            overflowed: false,
            calls: Vec::new(),
            tool_failure: None,
            step: String::new(),
        }
    }

    pub fn update(&mut self, update: &Value, out: &mut Out) {
        match update["sessionUpdate"].as_str().unwrap_or_default() {
            "agent_message_chunk" => self.hear(update, out),
            "agent_thought_chunk" => self.think(update["content"]["text"].as_str().unwrap_or_default(), out),
            "tool_call" => {
                self.forget_text();
                self.track(update, out);
            }
            "tool_call_update" => self.track(update, out),
            "plan" => {
                let current = items(&update["entries"]).iter().find(|entry| entry["status"] == "in_progress");
                self.show(current.and_then(|entry| words(&entry["content"])), out);
            }
            _ => {}
        }
    }

    /// Takes the last message again from a replay of the session, after [`Self::verdict`].
    pub fn reread(&mut self, update: &Value, out: &mut Out) {
        if update["sessionUpdate"] == "agent_message_chunk" && words(&update["messageId"]) == self.message_id.as_deref()
        {
            self.hear(update, out);
        }
    }

    pub fn take_text(&mut self) -> Option<String> {
        Some(std::mem::take(&mut self.text)).filter(|text| !text.trim().is_empty())
    }

    /// What a Stop would end now.
    pub fn running(&self) -> Sweep {
        let commands = count(self.calls.iter().filter(|call| call.runs_command()));
        Sweep { commands, helpers: count(self.calls.iter().filter(|call| call.runs_helper())), ..Sweep::default() }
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
            _ if self.overflowed => Some(format!("The answer is cut off at the limit of {ANSWER_LIMIT_MIB} MiB.")),
            _ => None,
        };
        let Some(text) = self.take_text() else {
            return shortfall.or(self.tool_failure.take()).map_or(RunEnd::Silent, RunEnd::Failed);
        };
        if let Some(shortfall) = shortfall {
            out.emit(Event::Warning(shortfall));
        }
        RunEnd::Answered(text)
    }

    fn hear(&mut self, chunk: &Value, out: &mut Out) {
        out.progress();
        if let Some(id) = words(&chunk["messageId"]).filter(|&id| self.message_id.as_deref() != Some(id)) {
            self.forget_text();
            self.message_id = Some(id.to_owned());
        }
        self.paused |= self.heard.replace(out.now).is_some_and(|last| out.now >= last + PAUSE);
        let content = &chunk["content"];
        let text = content["text"].as_str().or(content["resource"]["text"].as_str()).or(content["uri"].as_str());
        if let Some(text) = text.filter(|_| !self.overflowed) {
            let end = text.floor_char_boundary(ANSWER_LIMIT - self.text.len());
            self.overflowed = end < text.len();
            self.text.push_str(&text[..end]);
        }
    }

    /// Gemini CLI announces its retries as thoughts, and then streams the answer again from its start.
    fn think(&mut self, thought: &str, out: &mut Out) {
        if thought.starts_with("[Retry ") {
            self.forget_text();
            out.emit(Event::Retrying(label(&unwrap_body(thought))));
        } else if thought.starts_with("_[Stream interrupted") {
            self.forget_text();
        } else {
            out.progress();
        }
    }

    fn track(&mut self, update: &Value, out: &mut Out) {
        let id = label(update["toolCallId"].as_str().unwrap_or_default());
        if matches!(update["status"].as_str(), Some("completed" | "failed")) {
            // A denial is no failure, though it ends opencode's turn.
            let denied = self.calls.extract_if(.., |call| call.id == id).next().is_some_and(|call| call.asking);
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

    pub fn forget_text(&mut self) {
        self.text.clear();
        (self.heard, self.paused, self.overflowed) = (None, false, false);
    }
}

/// The text among a tool call's content.
pub fn text_of(call: &Value) -> Option<String> {
    let texts: Vec<_> = items(&call["content"]).iter().filter_map(|part| words(&part["content"]["text"])).collect();
    (!texts.is_empty()).then(|| texts.join("\n"))
}
