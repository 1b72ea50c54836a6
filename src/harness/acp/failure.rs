//! An agent's errors, as sentences.

use crate::conversation::agent::RunEnd;
use crate::harness::errors::{is_overflow, without_json};
use crate::harness::machine::words;
use crate::harness::rpc::Refusal;

pub const SIGN_IN_NEEDED: i64 = -32000;
const INTERNAL: &str = "Internal error";

/// The agent's own words, without the wrapping that JSON-RPC and the model's API put around them.
pub fn quote(refusal: &Refusal) -> String {
    let message = refusal.message.strip_prefix("Internal error: ").unwrap_or(&refusal.message);
    let message = without_json(message.trim());
    let data = &refusal.data;
    match words(data).or(words(&data["details"])).or(words(&data["message"])).map(without_json) {
        Some(details) if is_vague(&message) => details,
        Some(details) if !message.contains(&details) => format!("{message}: {details}"),
        _ if message.is_empty() => format!("{INTERNAL} ({})", refusal.code),
        _ => message,
    }
}

/// Whether an error names no cause, so that stderr may say more.
pub fn is_vague(error: &str) -> bool {
    error.is_empty() || error.starts_with(INTERNAL)
}

pub fn signed_out(title: &str, refusal: &Refusal) -> String {
    format!("{title} is not signed in: {}\n{}", quote(refusal), how_to_sign_in(title))
}

pub fn how_to_sign_in(title: &str) -> String {
    format!("Sign in to {title} in a terminal, as the user that it runs as, or give it a key with `env` or `pass_env`.")
}

/// The end of a turn whose prompt was refused.
pub fn failed_turn(title: &str, refusal: &Refusal) -> RunEnd {
    if refusal.code == SIGN_IN_NEEDED {
        RunEnd::Failed(signed_out(title, refusal))
    } else if is_overflow(&refusal.message) || is_overflow(&refusal.data.to_string()) {
        RunEnd::Overflowed(quote(refusal))
    } else {
        RunEnd::Failed(quote(refusal))
    }
}
