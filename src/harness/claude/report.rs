//! Reads single frames: a result's verdict and usage, a retry's cause, a tool call's name.

use serde_json::Value;

use super::{HOW_TO_SIGN_IN, TITLE};
use crate::conversation::agent::{RunEnd, Usage};
use crate::harness::machine::{items, label, microdollars, words};

/// `subtype` misleads: an API failure is a `success`, and so is a stream that was cut short on request.
pub fn verdict(result: &Value) -> RunEnd {
    let reason = words(&result["terminal_reason"]);
    if reason.is_some_and(|reason| reason.starts_with("aborted_")) {
        return RunEnd::Interrupted;
    }
    if reason == Some("prompt_too_long") {
        return RunEnd::Overflowed(failure(result));
    }
    let text = words(&result["result"]);
    if result["is_error"] == true || words(&result["subtype"]).is_some_and(|subtype| subtype.starts_with("error")) {
        return RunEnd::Failed(failure(result));
    }
    match (text, reason) {
        (Some(text), _) => RunEnd::Answered(text.to_owned()),
        (None, None | Some("completed")) => RunEnd::Silent,
        (None, Some(_)) => RunEnd::Failed(failure(result)),
    }
}

pub fn failure(result: &Value) -> String {
    if let Some(text) = words(&result["result"]) {
        // It says to run `/login`, which nobody can do from a thread.
        return if text.contains("/login") { format!("{text}\n{HOW_TO_SIGN_IN}") } else { text.to_owned() };
    }
    let errors = items(&result["errors"]).iter().filter_map(words);
    let errors: Vec<_> = errors.filter(|error| !error.starts_with("[ede_diagnostic]")).collect();
    if !errors.is_empty() {
        return errors.join("\n");
    }
    let reason = words(&result["terminal_reason"]).or(words(&result["subtype"])).unwrap_or("an error");
    format!("{TITLE} ended the turn with: {}", reason.replace('_', " "))
}

/// The turn's own share. `total_cost_usd` and `modelUsage` are running totals, and `usage` leaves out helpers.
pub fn usage(result: &Value, model: Option<String>) -> Usage {
    let sum =
        |of: &Value, keys: [&str; 4]| keys.iter().filter_map(|&key| of[key].as_u64()).fold(0, u64::saturating_add);
    let (tokens, cost) = match result["model_usage_since_last_result"].as_object() {
        Some(models) => {
            let keys = ["inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"];
            let tokens = models.values().map(|model| sum(model, keys)).fold(0, u64::saturating_add);
            (tokens, microdollars(models.values().filter_map(|model| model["costUSD"].as_f64()).sum()))
        }
        None => {
            let keys = ["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
            (sum(&result["usage"], keys), None)
        }
    };
    Usage { model, tokens: (tokens > 0).then_some(tokens), cost }
}

/// "overloaded (HTTP 529), attempt 1 of 10"
pub fn retry(frame: &Value) -> String {
    let status = frame["error_status"].as_u64();
    let kind = words(&frame["error"]).filter(|&kind| kind != "unknown").map(|kind| label(kind).replace('_', " "));
    let mut cause = kind.unwrap_or_else(|| if status.is_some() { "API error" } else { "connection error" }.into());
    if let Some(status) = status {
        cause += &format!(" (HTTP {status})");
    }
    if let (Some(attempt), Some(most)) = (frame["attempt"].as_u64(), frame["max_retries"].as_u64()) {
        cause += &format!(", attempt {attempt} of {most}");
    }
    cause
}

/// The command, the plan item, or the tool and what it works on.
pub fn step(call: &Value) -> String {
    let (tool, input) = (words(&call["name"]).unwrap_or("A tool"), &call["input"]);
    let mut plan = items(&input["todos"]).iter().chain([input]).filter(|item| item["status"] == "in_progress");
    let item = plan.find_map(|item| ["activeForm", "content", "subject"].iter().find_map(|&key| words(&item[key])));
    if let Some(step) = item.or(words(&input["command"])) {
        return label(step);
    }
    let keys = ["file_path", "notebook_path", "pattern", "url", "query", "subject", "description"];
    match keys.iter().find_map(|&key| words(&input[key])) {
        Some(object) => label(&format!("{tool}: {}", label(object))),
        None => label(tool),
    }
}

/// The last text in a message.
pub fn text_of(message: &Value) -> Option<&str> {
    items(&message["content"]).iter().rev().find_map(|block| words(&block["text"]))
}
