//! Puts single frames in the thread's terms: a run's end, a retry's cause, a tool call's step.

use super::wire::{ApiRetry, MessageBlock, ResultFrame, ToolInput};
use super::{HOW_TO_SIGN_IN, TITLE};
use crate::conversation::agent::RunEnd;
use crate::harness::json::Text;
use crate::harness::translate::label;
use crate::harness::translate::wording::blocked_by_hook;

/// How a run ended. `subtype` misleads: an API failure is a `success`, and so is a stream that was cut short.
pub fn run_end(result: &ResultFrame) -> RunEnd {
    let has_error_subtype = result.subtype.as_ref().is_some_and(|subtype| subtype.starts_with("error"));
    match (result.terminal_reason.as_deref(), result.result.as_deref()) {
        (Some(reason), _) if reason.starts_with("aborted_") => RunEnd::Interrupted,
        (_, Some(text)) if result.prompt_ending.kind == "blocked_by_hook" => {
            // After the hook's words comes the whole prompt, context and all.
            let said = text.split_once("\n\nOriginal prompt:").map_or(text, |(said, _)| said);
            RunEnd::Failed(blocked_by_hook(said.split_once("]: ").map_or(said, |(_command, said)| said)))
        }
        (Some("prompt_too_long"), _) => RunEnd::Overflowed(failure(result)),
        _ if result.is_error || has_error_subtype => RunEnd::Failed(failure(result)),
        (_, Some(text)) => RunEnd::Answered(text.to_owned()),
        (None | Some("completed"), None) => RunEnd::Silent,
        (Some(_), None) => RunEnd::Failed(failure(result)),
    }
}

/// The best words that a result has for why it failed.
pub fn failure(result: &ResultFrame) -> String {
    if let Some(text) = result.result.as_deref() {
        // Claude Code says to run `/login`, which nobody can do from a thread.
        return if text.contains("/login") { format!("{text}\n{HOW_TO_SIGN_IN}") } else { text.to_owned() };
    }
    let errors: Vec<_> = result.errors.texts().filter(|error| !error.starts_with("[ede_diagnostic]")).collect();
    if !errors.is_empty() {
        return errors.join("\n");
    }
    let reason = first_text([&result.terminal_reason, &result.subtype]).unwrap_or("an error");
    format!("{TITLE} ended the turn with: {}", reason.replace('_', " "))
}

/// The cause of a retry, as in "overloaded (HTTP 529), attempt 1 of 10".
pub fn retry_cause(retry: &ApiRetry) -> String {
    let mut cause = match retry.error.as_deref() {
        Some(kind) if kind != "unknown" => label(kind).replace('_', " "),
        _ if retry.error_status.is_some() => "API error".to_owned(),
        _ => "connection error".to_owned(),
    };
    if let Some(status) = retry.error_status {
        cause += &format!(" (HTTP {status})");
    }
    if let (Some(attempt), Some(most)) = (retry.attempt, retry.max_retries) {
        cause += &format!(", attempt {attempt} of {most}");
    }
    cause
}

/// The step for a tool call: the command, or the tool and what it works on.
pub fn step(call: &MessageBlock) -> String {
    let input = &call.input;
    if let Some(step) = input.command.as_deref() {
        return label(step);
    }
    let tool = call.name.as_deref().unwrap_or("A tool");
    let ToolInput { file_path, notebook_path, pattern, url, query, subject, description, .. } = input;
    match first_text([file_path, notebook_path, pattern, url, query, subject, description]) {
        Some(object) => label(&format!("{tool}: {}", label(object))),
        None => label(tool),
    }
}

fn first_text<const N: usize>(candidates: [&Option<Text>; N]) -> Option<&str> {
    candidates.into_iter().find_map(Option::as_deref)
}
