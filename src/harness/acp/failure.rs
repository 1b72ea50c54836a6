//! An agent's errors, as sentences.

use super::wire::ErrorDetails;
use crate::conversation::agent::RunEnd;
use crate::harness::errors::{is_overflow, without_json};
use crate::harness::json::{self, Text};
use crate::harness::rpc::RpcError;

/// The protocol's error code for an agent that is not signed in.
pub const SIGN_IN_NEEDED: i64 = -32000;
/// JSON-RPC's message for an error with no better one.
const INTERNAL: &str = "Internal error";

/// The agent's own words, without the wrapping that JSON-RPC and the model's API put around them.
pub fn quote(error: &RpcError) -> String {
    let message = error.message.strip_prefix("Internal error: ").unwrap_or(&error.message);
    let message = without_json(message.trim());
    match details(error).as_deref().map(without_json) {
        Some(details) if is_vague(&message) => details,
        Some(details) if !message.contains(&details) => format!("{message}: {details}"),
        _ if message.is_empty() => format!("{INTERNAL} ({})", error.code),
        _ => message,
    }
}

/// The text in an error's `data`, which is a string or an object.
fn details(error: &RpcError) -> Option<Text> {
    let object: ErrorDetails = json::read(&error.data);
    json::read::<Option<Text>>(&error.data).or(object.details).or(object.message)
}

/// Whether an error names no cause, so that stderr may say more.
pub fn is_vague(error: &str) -> bool {
    error.is_empty() || error.starts_with(INTERNAL)
}

pub fn signed_out(title: &str, error: &RpcError) -> String {
    format!("{title} is not signed in: {}\n{}", quote(error), how_to_sign_in(title))
}

pub fn how_to_sign_in(title: &str) -> String {
    format!("Sign in to {title} in a terminal, as the user that it runs as, or give it a key with `env` or `pass_env`.")
}

/// The end of a run whose prompt returned an error.
pub fn failed_run(title: &str, error: &RpcError) -> RunEnd {
    if error.code == SIGN_IN_NEEDED {
        RunEnd::Failed(signed_out(title, error))
    } else if is_overflow(&error.message) || is_overflow(&error.data.to_string()) {
        RunEnd::Overflowed(quote(error))
    } else {
        RunEnd::Failed(quote(error))
    }
}
