//! Makes an agent's error fit to quote, and tells a context overflow from other failures.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::conversation::agent::RunEnd;

/// The longest error that is unwrapped. A longer one is quoted as it is.
const MAX_BYTES: usize = 64 << 10;
/// How many times a gateway may have wrapped an error in one of its own.
const MAX_DEPTH: usize = 4;
/// How many opening brackets of an error are tried as the start of a JSON body.
const MAX_ATTEMPTS: usize = 8;

/// How agents and the models' APIs say that their input is larger than the context.
static OVERFLOW: LazyLock<Regex> = LazyLock::new(|| {
    let signs = [
        "(prompt|input) is too long",
        "ran out of room in the model's context",
        "context_?(length|window)_?exceeded",
        "context ?overflow",
        "maximum (context|prompt) length",
        r"exceed(s|ed)?[ _](the |its |this )?(model'?s? )?(available |maximum )?context[ _](window|size|length|limit)",
        "context (window|size|length|limit) (was |is |has been )?exceeded",
        r"input token count[ (0-9)]* exceeds",
        "too large to compact",
    ];
    Regex::new(&format!("(?i-u){}", signs.join("|"))).expect("the pattern is valid")
});

/// Takes the JSON off the error of a failed run, and marks the failure as an overflow if it is one.
pub fn explain_failure(end: RunEnd) -> RunEnd {
    match end {
        RunEnd::Failed(error) if is_overflow(&error) => RunEnd::Overflowed(without_json(&error)),
        RunEnd::Failed(error) => RunEnd::Failed(without_json(&error)),
        RunEnd::Overflowed(error) => RunEnd::Overflowed(without_json(&error)),
        RunEnd::FailedToBegin(error) => RunEnd::FailedToBegin(without_json(&error)),
        other => other,
    }
}

/// Whether an error says that the context is full.
///
/// Ask this before [`without_json`], since the sign may be a code in the body.
pub fn is_overflow(error: &str) -> bool {
    OVERFLOW.is_match(&error[..error.floor_char_boundary(MAX_BYTES)])
}

/// Puts the message of an API's JSON error body in the place of that body.
pub fn without_json(error: &str) -> String {
    let mut error = error.to_owned();
    for _ in 0..MAX_DEPTH {
        let Some(unwrapped) = unwrap_once(&error) else { break };
        error = unwrapped;
    }
    error
}

/// Replaces the first JSON body in `error` that has a message.
fn unwrap_once(error: &str) -> Option<String> {
    if error.len() > MAX_BYTES {
        return None;
    }
    error.match_indices(['{', '[']).take(MAX_ATTEMPTS).find_map(|(start, _)| {
        let mut values = serde_json::Deserializer::from_str(&error[start..]).into_iter::<Value>();
        let body = values.next()?.ok()?;
        let end = start + values.byte_offset();
        Some(format!("{}{}{}", &error[..start], message_of(&body)?, &error[end..]))
    })
}

/// The message in an error body, wherever one API or another puts it.
fn message_of(body: &Value) -> Option<&str> {
    // Google's API sends a list of one.
    let body = body.get(0).unwrap_or(body);
    let places = ["/error/message", "/message", "/data/message", "/detail", "/errors/0/message", "/error"];
    places.iter().find_map(|place| body.pointer(place)?.as_str().filter(|text| !text.trim().is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_json_body_is_quoted_by_its_message() {
        for (raw, quoted) in [
            (r#"{"type":"error","error":{"type":"invalid_request_error","message":"no"}}"#, "no"),
            (r#"API Error: 400 {"error":{"message":"no {x}"}}, url: {y}"#, "API Error: 400 no {x}, url: {y}"),
            (r#"[Retry 1/10] [{"error":{"code":429,"message":"slow down"}}]"#, "[Retry 1/10] slow down"),
            (r#"{"error":{"message":"{\"error\":{\"message\":\"wrapped twice\"}}"}}"#, "wrapped twice"),
            (r#"{"detail":"Unsupported model"}"#, "Unsupported model"),
            (r#"{"error":"model not found"}"#, "model not found"),
            (r#"{"code":7}"#, r#"{"code":7}"#),
            ("expected `{` at [1]", "expected `{` at [1]"),
        ] {
            assert_eq!(without_json(raw), quoted);
        }
    }

    #[test]
    fn an_overflow_is_known_in_each_apis_words() {
        for error in [
            "Prompt is too long · the request is ~1250000 tokens (limit 1000000)",
            "Codex ran out of room in the model's context window.",
            "This model's maximum context length is 8192 tokens.",
            "Your input exceeds the context window of this model.",
            "request (2100 tokens) exceeds the available context size (2048 tokens), try increasing it",
            "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
            "Conversation history too large to compact - exceeds model context limit",
        ] {
            assert_eq!(explain_failure(RunEnd::Failed(error.into())), RunEnd::Overflowed(error.into()));
        }
        let by_code = r#"{"error":{"message":"Too much.","code":"context_length_exceeded"}}"#;
        assert_eq!(explain_failure(RunEnd::Failed(by_code.into())), RunEnd::Overflowed("Too much.".into()));
    }

    #[test]
    fn other_limits_are_no_overflow() {
        for error in ["context deadline exceeded", "exceeded retry limit", "Rate limit: 30000 tokens per min"] {
            assert_eq!(explain_failure(RunEnd::Failed(error.into())), RunEnd::Failed(error.into()));
        }
    }
}
